"""The echoes in a range profile, and which of them are solid enough to measure the radar's own motion on."""

from dataclasses import dataclass

import numpy as np

from rfsense.core.types import Array
from rfsense.presence.detection.spectrum import HIGHEST_HZ, LOWEST_HZ, Spectrum
from rfsense.presence.sensors.cells import Cells
from rfsense.signals.series import squared

#: A solid reflector keeps its magnitude however its phase turns. Noise has 0.27 on this scale.
_STEADY_VARIATION = 0.04
_MOST_ECHOES = 24
#: An echo this near the start of the range axis may be leakage between the antennas, which does not shake.
LEAKAGE_ZONE = 0.08


@dataclass(frozen=True)
class Echo:
    """A peak of the range profile and the cells around it, down to the nearest valleys.

    `unrest` is the slow movement, noise included, as a share of `power`. A `wandering` echo keeps its energy
    but moves from cell to cell.
    """

    peak: int
    cells: slice
    power: float
    unrest: float
    wandering: bool


def profile_peaks(profile: Array) -> Array:
    """The cells that exceed their neighbours."""
    rises = np.ones(len(profile) + 1, bool)
    rises[1:-1], rises[-1] = profile[1:] > profile[:-1], False
    return (rises[:-1] > rises[1:]).nonzero()[0]


def nearby_maximum(profile: Array) -> Array:
    """For each cell, the largest value among it and its two neighbours."""
    padded = np.concatenate([profile[:1], profile, profile[-1:]])
    return np.asarray(np.maximum(np.maximum(padded[:-2], padded[2:]), profile))


def solid_echoes(cells: Cells, spectrum: Spectrum) -> list[Echo]:
    """The strongest echoes of constant magnitude, nearest first. Background subtraction leaves none."""
    profile, noise = spectrum.profile, spectrum.typical_floor
    peaks = profile_peaks(profile)
    peaks = peaks[profile[peaks] > 10 * len(spectrum.power) * noise]
    if not len(peaks):
        return []
    if len(peaks) > _MOST_ECHOES:
        peaks = np.sort(peaks[np.argsort(-profile[peaks])[:_MOST_ECHOES]])
    heights = profile[peaks]
    rows = cells.moving[:: max(len(cells.moving) // 64, 1)]
    # Noise disturbs the full-rate history most, and fast motion the low-passed one.
    full_rate, low_passed = rows[:, peaks] + cells.still[peaks], spectrum.series(peaks)
    variation = np.minimum(_variation(np.abs(full_rate)), _variation(np.abs(low_passed)))
    # An echo that mostly stands still is no artefact of background subtraction, and may be noisier.
    steady = variation < _STEADY_VARIATION * np.where(spectrum.power[0, peaks] > 0.65 * heights, 2, 1)
    strong = heights > max(100 * spectrum.frames * noise, heights[1:].max(initial=0) / 3)
    # An echo that slides from cell to cell varies at its peak, but not over its lobe.
    slides = strong & (variation > _STEADY_VARIATION / 6)
    echoes = []
    for index in (steady | slides).nonzero()[0]:
        peak = int(peaks[index])
        lobe, wandering = lobe_around(profile, peak), False
        if slides[index]:
            over_lobe = _variation(np.sqrt(squared(rows[:, lobe] + cells.still[lobe]).sum(axis=1)))
            wandering = bool(over_lobe < min(variation[index] / 4, _STEADY_VARIATION / 4))
        if steady[index] or wandering:
            own = lobe if wandering else _without_neighbours(spectrum, peak, lobe)
            unrest = slow_power(spectrum, peak) / profile[peak]
            echoes.append(Echo(peak, own, profile[peak], unrest, wandering))
    return echoes


def has_steady_size(history: Array) -> bool:
    """Whether one cell's magnitude varies as little as a solid echo's may."""
    return bool(_variation(np.abs(history)) < 2 * _STEADY_VARIATION)


def slow_power(spectrum: Spectrum, cell: int) -> float:
    """The power of a cell's movement up to the fastest breathing."""
    return float(spectrum.power[1 : spectrum.index(HIGHEST_HZ), cell].sum())


def _variation(magnitudes: Array) -> Array:
    return np.asarray((magnitudes**2).sum(axis=0) * len(magnitudes) / magnitudes.sum(axis=0) ** 2 - 1)


def climb(profile: Array, cell: int) -> int:
    """The peak that is reached by going uphill from a cell."""
    while True:
        before, after = max(cell - 1, 0), min(cell + 1, len(profile) - 1)
        higher = before if profile[before] >= profile[after] else after
        if profile[higher] <= profile[cell]:
            return cell
        cell = higher


def lobe_around(profile: Array, peak: int) -> slice:
    """The cells around a peak while the profile keeps falling, and stays within 20 dB."""
    first = last = peak
    least = profile[peak] / 100
    while first > 0 and least < profile[first - 1] <= profile[first]:
        first -= 1
    while last < len(profile) - 1 and least < profile[last + 1] <= profile[last]:
        last += 1
    return slice(first, last + 1)


def _without_neighbours(spectrum: Spectrum, peak: int, lobe: slice) -> slice:
    """A lobe, cut where movement grows though the echo fades: something else moves there, such as a person.

    An echo's own movement goes with its height and its slope, and both fall once it is down to a third.
    """
    slow = spectrum.power[spectrum.band(LOWEST_HZ, HIGHEST_HZ)]
    movement = slow.sum(axis=0)
    clear = (movement > 2 * len(slow) * spectrum.floor) | (slow.max(axis=0, initial=0) > 30 * spectrum.floor)
    foreign = clear & (spectrum.profile < spectrum.profile[peak] / 3)

    def end(step: int, last: int) -> int:
        cuts = (
            c for c in range(peak, last, step) if foreign[c + step] and movement[c + step] > 1.5 * movement[c]
        )
        return next(cuts, last)

    return slice(end(-1, lobe.start), end(1, lobe.stop - 1) + 1)
