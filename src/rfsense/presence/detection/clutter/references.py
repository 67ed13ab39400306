"""Solid echoes: those of constant magnitude, on which the radar's own motion can be measured."""

from dataclasses import dataclass

import numpy as np

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.detection.features.profile import lobe_around, local_maxima
from rfsense.presence.detection.features.spectrum import HIGHEST_HZ, LOWEST_HZ, Spectrum
from rfsense.presence.sensors.cells import Cells

#: The most variance of a solid echo's magnitude over its squared mean. Complex noise has 0.27.
_SOLID_VARIATION = 0.04
#: An echo that keeps this share of its power still is no artefact of background subtraction, and may vary twice that.
_MOSTLY_STILL = 0.65
_MOST_ECHOES, _SAMPLED_FRAMES = 24, 64


@dataclass(frozen=True)
class Echo:
    """A peak of the range profile.

    Attributes:
        peak: Its cell.
        cells: Its lobe.
        power: Its power at the peak.
        fluctuation: Its slow movement, noise included, as a share of `power`.
        migrates: Whether it keeps its energy but moves from cell to cell.
    """

    peak: int
    cells: slice
    power: float
    fluctuation: float
    migrates: bool


def solid_echoes(cells: Cells, spectrum: Spectrum) -> list[Echo]:
    """The strongest echoes of constant magnitude, nearest first. Background subtraction leaves none."""
    profile, noise = spectrum.profile, spectrum.typical_floor
    peaks = local_maxima(profile)
    peaks = peaks[profile[peaks] > 10 * len(spectrum.power) * noise]
    if not len(peaks):
        return []
    if len(peaks) > _MOST_ECHOES:
        peaks = np.sort(peaks[np.argsort(-profile[peaks])[:_MOST_ECHOES]])
    heights = profile[peaks]
    frames = cells.moving[:: max(len(cells.moving) // _SAMPLED_FRAMES, 1)]
    # Noise disturbs the full-rate history most, and fast motion the low-passed one.
    full_rate, low_passed = frames[:, peaks] + cells.still[peaks], spectrum.series(peaks)
    variation = np.minimum(_variation(np.abs(full_rate)), _variation(np.abs(low_passed)))
    is_mostly_still = spectrum.power[0, peaks] > _MOSTLY_STILL * heights
    is_solid = variation < _SOLID_VARIATION * np.where(is_mostly_still, 2, 1)
    is_strong = heights > max(100 * spectrum.frames * noise, heights[1:].max(initial=0) / 3)
    may_migrate = is_strong & (variation > _SOLID_VARIATION / 6)
    echoes = []
    for index in (is_solid | may_migrate).nonzero()[0]:
        peak = int(peaks[index])
        lobe, migrates = lobe_around(profile, peak), False
        if may_migrate[index]:
            # An echo that migrates varies at its peak, but not over its lobe.
            magnitudes = np.sqrt(squared(frames[:, lobe] + cells.still[lobe]).sum(axis=1))
            migrates = bool(_variation(magnitudes) < min(variation[index], _SOLID_VARIATION) / 4)
        if is_solid[index] or migrates:
            own = lobe if migrates else _without_neighbours(spectrum, peak, lobe)
            echoes.append(Echo(peak, own, profile[peak], spectrum.slow_power[peak] / profile[peak], migrates))
    return echoes


def may_be_solid(history: Array) -> bool:
    """Whether one cell's magnitude varies as little as a solid echo's may."""
    return bool(_variation(np.abs(history)) < 2 * _SOLID_VARIATION)


def _variation(magnitudes: Array) -> Array:
    """The variance over the squared mean, along the first axis. It is infinite where all are zero."""
    with np.errstate(divide="ignore"):
        energy = (magnitudes**2).sum(axis=0) + 1e-30
        return np.asarray(energy * len(magnitudes) / magnitudes.sum(axis=0) ** 2 - 1)


def _without_neighbours(spectrum: Spectrum, peak: int, lobe: slice) -> slice:
    """A lobe, cut where movement grows though the echo fades: something else moves there, such as a person.

    An echo's own movement goes with its height and its slope, and both fall once it is down to a third.
    """
    slow = spectrum.power[spectrum.band(LOWEST_HZ, HIGHEST_HZ)]
    movement = slow.sum(axis=0)
    moves = (movement > 2 * len(slow) * spectrum.floor) | (slow.max(axis=0, initial=0) > 30 * spectrum.floor)
    may_be_other = moves & (spectrum.profile < spectrum.profile[peak] / 3)

    def end(step: int, last: int) -> int:
        for cell in range(peak, last, step):
            if may_be_other[cell + step] and movement[cell + step] > 1.5 * movement[cell]:
                return cell
        return last

    return slice(end(-1, lobe.start), end(1, lobe.stop - 1) + 1)
