"""The echoes in a range profile, and which of them are solid enough to measure the radar's own motion on."""

from dataclasses import dataclass

import numpy as np

from rfsense.core.types import Array
from rfsense.presence.cells import HIGHEST_HZ, Cells, Spectrum, middle, squared

#: A solid reflector keeps its magnitude however its phase turns. Noise has 0.27 on this scale.
_STEADY_VARIATION = 0.04
_MOST_ECHOES = 24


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
    padded = np.concatenate([[-1.0], profile, [-1.0]])
    return np.flatnonzero((profile > padded[:-2]) & (profile >= padded[2:]))


def nearby_maximum(profile: Array) -> Array:
    """For each cell, the largest value among it and its two neighbours."""
    padded = np.concatenate([profile[:1], profile, profile[-1:]])
    return np.asarray(np.maximum(np.maximum(padded[:-2], padded[2:]), profile))


def solid_echoes(cells: Cells, spectrum: Spectrum) -> list[Echo]:
    """The strongest echoes of constant magnitude, nearest first. Background subtraction leaves none."""
    profile = spectrum.profile
    peaks = profile_peaks(profile)
    peaks = peaks[profile[peaks] > 10 * len(spectrum.power) * middle(spectrum.floor)]
    peaks = np.sort(peaks[np.argsort(-profile[peaks])[:_MOST_ECHOES]])
    if not len(peaks):
        return []
    # Noise disturbs the full-rate history most, and fast motion the low-passed one.
    variation = np.minimum(
        _variation(np.abs(cells.moving[:, peaks] + cells.still[peaks])),
        _variation(np.abs(spectrum.series(peaks))),
    )
    unrest = spectrum.power[1 : spectrum.index(HIGHEST_HZ), peaks].sum(axis=0) / profile[peaks]
    echoes = []
    for peak, changes, moves in zip(peaks.tolist(), variation, unrest.tolist(), strict=True):
        steady = changes < _STEADY_VARIATION
        if steady or profile[peak] > 0.1 * profile[peaks[1:]].max(initial=0):
            lobe = _lobe(profile, peak)
            if steady or _keeps_energy(cells, lobe, profile[peak] / spectrum.floor.min() / spectrum.frames):
                echoes.append(Echo(peak, lobe, float(profile[peak]), moves, not steady))
    return echoes


def _keeps_energy(cells: Cells, lobe: slice, snr: float) -> bool:
    if snr < 30:
        return False
    rows = cells.moving[:: max(len(cells.moving) // 64, 1), lobe] + cells.still[lobe]
    return bool(_variation(np.sqrt(squared(rows).sum(axis=1))) < _STEADY_VARIATION / 4)


def _variation(magnitudes: Array) -> Array:
    return np.asarray((magnitudes**2).sum(axis=0) * len(magnitudes) / magnitudes.sum(axis=0) ** 2 - 1)


def _lobe(profile: Array, peak: int) -> slice:
    """The cells around a peak while the profile keeps falling, and stays within 20 dB."""
    first = last = peak
    while first > 0 and profile[peak] / 100 < profile[first - 1] <= profile[first]:
        first -= 1
    while last < len(profile) - 1 and profile[peak] / 100 < profile[last + 1] <= profile[last]:
        last += 1
    return slice(first, last + 1)
