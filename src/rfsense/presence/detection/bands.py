"""Breathing that is not one sinusoid: a rate that wanders, and a few uneven breaths.

Both tests compare mean powers by an F law: the first with the neighbouring frequencies, the second with the
model of the noise in `noise`.
"""

import math

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.presence.detection.echoes import nearby_maximum
from rfsense.presence.detection.evidence import Evidence
from rfsense.presence.detection.noise import SlowNoise
from rfsense.presence.detection.spectrum import HIGHEST_HZ, LOWEST_HZ, Spectrum
from rfsense.presence.detection.steadying import Steadied

_SHORTEST_FOR_BUMPS_S, _LEAST_RATIO = 20, 2
_MOVEMENT_BANDS_HZ = ((0.1, 0.7), (0.7, HIGHEST_HZ))
#: One more, for recordings long enough to tell slow breathing from drift.
_SLOW_BAND_HZ, _SHORTEST_FOR_SLOW_BAND_S = (0.08, 0.35), 14
#: Movement this far over the noise is well beyond the stirring of real empty rooms.
_RESTLESS = 1000


def find_bumps(spectrum: Spectrum, searched: Array) -> list[Evidence]:
    """H0: the spectrum is smooth. H1: a narrow band exceeds the greater of its two flanks."""
    if spectrum.duration_s < _SHORTEST_FOR_BUMPS_S or not searched.any():
        return []
    per_hz, end = 2 * spectrum.duration_s, len(spectrum.power)
    centres = np.geomspace(0.1, 1.17, 40)
    centres = centres[1.2 * centres * per_hz + 6 < end]
    half = np.maximum(0.1 * centres, max(0.025, 1.5 / per_hz))
    offsets = np.array([[-8], [-1.5], [-1], [1], [1.5], [10]])
    edges = np.clip(np.rint((centres + offsets * half) * per_hz).astype(int), 1, end)
    edges[0] = np.maximum(edges[0], edges[1] // 3)
    edges[1] = np.maximum(edges[1], edges[0] + 1)
    counts = (edges[1::2] - edges[::2])[..., None]

    def means(values: Array) -> Array:
        sums = np.cumsum(values[1 : edges.max()], axis=0, dtype=np.result_type(values, float))
        sums = np.vstack([np.zeros_like(sums[:1]), sums])
        return np.asarray((sums[edges[1::2] - 1] - sums[edges[::2] - 1]) / counts)

    below, inside, above = means(spectrum.power) + 1e-3 * spectrum.floor
    # Noise along one line of the IQ plane has one degree of freedom a coefficient, and circular noise two.
    flatness = np.abs(means(spectrum.coefficients**2)[::2]).sum(axis=0) / (below + above)
    freedom = 2 / (1 + flatness**2)
    greater = np.maximum(below, above)
    # The lesser flank supports the estimate as far as it agrees with it.
    flank_count = (counts[0] * below + counts[2] * above) / greater
    # Drift rises steeply towards zero, and a lower flank of a few coefficients can miss it by chance.
    ratio = inside / (1.3 * greater) * (counts[0] >= (8 if spectrum.drifts else 4))
    log_count = _log_f_tail(ratio, freedom * counts[1], freedom * flank_count) + np.log(
        len(centres) * searched.sum()
    )
    bands = zip(np.maximum(centres - half, LOWEST_HZ).tolist(), (centres + half).tolist(), strict=True)
    return _best_in_each_cell("bump", log_count, searched, list(bands))


def find_movement(scene: Steadied, noise: SlowNoise, searched: Array) -> list[Evidence]:
    """H0: a cell's slow movement is no more than the model of the noise expects. H1: it is more."""
    spectrum = scene.spectrum
    searched = searched & ~(scene.suspect | scene.blind)
    bands = [band for band in _MOVEMENT_BANDS_HZ if spectrum.index(2 * band[1]) < len(spectrum.power)]
    if scene.echoes and spectrum.duration_s >= _SHORTEST_FOR_SLOW_BAND_S:
        bands.append(_SLOW_BAND_HZ)
    if (
        not bands
        or spectrum.power[2 : spectrum.index(HIGHEST_HZ) + 1, searched].max(initial=0) < 2 * noise.faint
    ):
        return []
    parts = [slice(max(spectrum.index(low), 2), spectrum.index(high) + 1) for low, high in bands]
    if (ratio := np.array([noise.excess(part) for part in parts])).max() <= _LEAST_RATIO:
        return []
    counts = np.array([[min(part.stop - part.start, 20)] for part in parts])
    log_count = _log_f_tail(ratio, counts, noise.freedom) + math.log(len(bands) * np.count_nonzero(searched))
    return _best_in_each_cell("movement", log_count, searched, bands)


def is_restless(scene: Steadied, noise: SlowNoise, searched: Array) -> bool:
    """Whether one place moves far more than anything explains, however little that looks like breathing."""
    slow = scene.spectrum.power[2 : scene.spectrum.index(HIGHEST_HZ) + 1]
    movement = slow.sum(axis=0) * (searched & ~(scene.suspect | scene.blind))
    if movement.max() < _RESTLESS * len(slow) * scene.spectrum.typical_floor:
        return False
    cell = movement.argmax()
    elsewhere = 100 * np.sort(slow.sum(axis=0))[len(movement) // 4]
    echo = 0.2 * nearby_maximum(scene.spectrum.profile)[cell]
    return not noise.is_rigid and bool(movement[cell] > max(noise.cancelled[cell], elsewhere, echo))


def _log_f_tail(ratio: Array, numerator: Array, denominator: Array | int) -> Array:
    """The log tail of the F law; small ratios are of no interest and get 0."""
    tail = special.fdtrc(
        numerator, denominator, ratio.astype(float), out=np.ones(ratio.shape), where=ratio > _LEAST_RATIO
    )
    return np.asarray(np.log(np.maximum(tail, 1e-300)))


def _best_in_each_cell(
    test: str, log_count: Array, searched: Array, bands: list[tuple[float, float]]
) -> list[Evidence]:
    best, least = log_count.argmin(axis=0).tolist(), log_count.min(axis=0)
    cells = (searched & (least < 0)).nonzero()[0].tolist()
    lows, highs = zip(*bands, strict=True)
    return [Evidence(test, cell, lows[best[cell]], highs[best[cell]], float(least[cell])) for cell in cells]
