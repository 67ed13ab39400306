"""Breathing that is not one sinusoid: a rate that wanders, and a few uneven breaths.

Both tests compare mean powers by an F law. Their null hypotheses are bounds on the noise rather than models
of it, so they err towards too few false alarms.
"""

import math
from functools import lru_cache

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.presence.detection.echoes import nearby_maximum, profile_peaks
from rfsense.presence.detection.evidence import Evidence
from rfsense.presence.detection.spectrum import HIGHEST_HZ, LOWEST_HZ, Spectrum, middle
from rfsense.presence.detection.steadying import Steadied
from rfsense.signals.series import squared

_SHORTEST_FOR_BUMPS_S, _LEAST_RATIO = 20, 2
_MOVEMENT_BANDS_HZ = ((0.1, 0.7), (0.7, HIGHEST_HZ))
#: One more, for recordings long enough to tell slow breathing from drift.
_SLOW_BAND_HZ, _SHORTEST_FOR_SLOW_BAND_S = (0.08, 0.35), 14
#: Real rooms stir faintly and without rhythm: up to a 1/f spectrum that meets the noise floor here.
#: The bound is lower where solid echoes have let the radar's own part of it be cancelled.
_FAINT_HZ = {False: 12.0, True: 4.0}
#: The share of an echo's power that may be drift, and of cancelled motion that may be left behind.
_DRIFT_SHARE, _LEFT_BEHIND_SHARE = 0.003, 0.05
#: Cells that share a drift differ by less than this in its power.
_ALIKE = 25
#: Movement this far over the noise is well beyond the stirring of real empty rooms.
_RESTLESS = 1000
#: A scene is rigid if one history explains all of it to within this share of the strongest cell's movement.
_RIGID_SHARE = 0.014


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


def find_movement(scene: Steadied, searched: Array, vibration: Array) -> list[Evidence]:
    """H0: flicker, drift, machines and the radar's own motion explain a cell's slow movement. H1: not so.

    `vibration` is the power in each cell that machines, or a scene that moves as one, may leave in the band.
    """
    spectrum = scene.spectrum
    searched = searched & ~(scene.suspect | scene.blind)
    bands = [band for band in _MOVEMENT_BANDS_HZ if spectrum.index(2 * band[1]) < len(spectrum.power)]
    if scene.echoes and spectrum.duration_s >= _SHORTEST_FOR_SLOW_BAND_S:
        bands.append(_SLOW_BAND_HZ)
    faint = _FAINT_HZ[bool(scene.echoes)] * spectrum.typical_floor
    if not bands or spectrum.power[2 : spectrum.index(HIGHEST_HZ) + 1, searched].max(initial=0) < 2 * faint:
        return []
    hz = np.arange(len(spectrum.power)) / (2 * spectrum.duration_s)
    above = slice(min(spectrum.index(1.5), len(hz) * 3 // 4), spectrum.index(6))
    power = _without_ramp(spectrum)
    allowed = _LEFT_BEHIND_SHARE * nearby_maximum(scene.removed[2:].sum(axis=0)) + vibration + 1e-30
    reference = hz[above, None] * power[above]
    # Clipping keeps a weak machine out of the reference.
    reference = np.minimum(reference, 12 * middle(reference))
    ratios, counts = [], []
    for low, high in bands:
        band = slice(max(spectrum.index(low), 2), spectrum.index(high) + 1)
        ratio = _movement_ratio(scene, band, power[band], (reference, hz[above]), faint)
        ratios.append(np.minimum(ratio, power[band].sum(axis=0) / allowed))
        counts.append([min(band.stop - band.start, 20)])
    if (ratio := np.array(ratios)).max() <= _LEAST_RATIO:
        return []
    log_count = _log_f_tail(ratio, np.array(counts), min(above.stop - above.start, 100))
    log_count += math.log(len(bands) * np.count_nonzero(searched))
    return _best_in_each_cell("movement", log_count, searched, bands)


def is_restless(scene: Steadied, searched: Array, vibration: Array) -> bool:
    """Whether one place moves far more than anything explains, however little that looks like breathing."""
    slow = scene.spectrum.power[2 : scene.spectrum.index(HIGHEST_HZ) + 1]
    movement = slow.sum(axis=0) * (searched & ~(scene.suspect | scene.blind))
    if movement.max() < _RESTLESS * len(slow) * scene.spectrum.typical_floor:
        return False
    explained = nearby_maximum(scene.removed[2:].sum(axis=0)) + vibration
    elsewhere = 4 * _ALIKE * np.sort(slow.sum(axis=0))[len(movement) // 4]
    cell = movement.argmax()
    return bool(
        movement[cell] > max(explained[cell], elsewhere, 0.2 * nearby_maximum(scene.spectrum.profile)[cell])
    )


def rigid_movement(scene: Steadied) -> float:
    """The power of the movement if separate echoes all follow one history, as when the radar moves; else 0.

    This stands in for `motion.steady` where background subtraction has left no solid echo. A person's
    multipath also follows one history, but it comes after the person and is weaker.
    """
    spectrum = scene.spectrum
    band = slice(1, spectrum.index(HIGHEST_HZ))
    total = spectrum.power[band].sum(axis=0)
    strongest = int(total.argmax())
    if total[strongest] < 100 * band.stop * spectrum.typical_floor:
        return 0.0
    peaks = profile_peaks(total)
    peaks = peaks[total[peaks] > total[strongest] / 15]
    if len(peaks) < 4 and (scene.echoes or peaks[0] == strongest):
        return 0.0
    slow = spectrum.coefficients[band] / total[strongest] ** 0.5
    history = slow @ (slow.conj().T @ slow[:, strongest])
    followed = total[strongest] * squared(history.conj() @ slow) / squared(history).sum()
    left = total - followed - 2 * len(slow) * spectrum.floor
    return float(total[strongest]) if left.max() < _RIGID_SHARE * total[strongest] else 0.0


def _movement_ratio(
    scene: Steadied, band: slice, power: Array, faster: tuple[Array, Array], faint: float
) -> Array:
    """Each cell's `power` in a band, over the most that flicker and drift account for.

    `faster` has the faster coefficients' power times frequency, level for flicker (1/f), and the frequencies.
    """
    spectrum, (above, above_hz) = scene.spectrum, faster
    hz = np.arange(band.start, band.start + len(power)) / (2 * spectrum.duration_s)
    flicker = hz @ power / len(hz)
    # What stirred nearly every cell is no person, even where it could not be cancelled.
    stirred = flicker + hz @ scene.removed[band] / len(hz)
    elsewhere = 4 * np.sort(stirred)[len(flicker) // 4] if len(flicker) >= 8 else 0
    # Flicker is seldom exactly 1/f, and the upper band is where it steepens.
    flicker_above = above.sum(axis=0) * ((1 if hz[0] < 0.5 else 2) / len(above))
    ratio = flicker / np.maximum(flicker_above, max(faint, elsewhere))
    if ratio.max() < _LEAST_RATIO:
        return np.asarray(ratio)
    # Movement that is small beside its echo must also beat a random walk, and the other solid echoes.
    share = power.sum(axis=0) / (nearby_maximum(spectrum.profile) + 1e-30)
    walk = hz**2 @ power / len(hz) / (above_hz @ above / len(above) + 1e-30)
    if scene.echoes and elsewhere > 5 * hz.mean() * spectrum.typical_floor:
        # Where everything drifts, a cell with next to no echo of its own drifts about as much.
        ratio = np.where(flicker > _ALIKE * elsewhere, ratio, np.minimum(ratio, walk))
    unrest = sorted(max((power[:, e.peak] - spectrum.floor[e.peak]).sum(), 0) / e.power for e in scene.echoes)
    beside_drift = np.minimum(walk, share / (4 * unrest[(len(unrest) - 1) // 2] + 1e-30)) if unrest else walk
    return np.asarray(np.minimum(ratio, np.maximum(share / _DRIFT_SHARE if elsewhere else 0, beside_drift)))


def _without_ramp(spectrum: Spectrum) -> Array:
    """The power of each coefficient once a straight line through the history is subtracted."""
    ramp = _ramp(len(spectrum.coefficients))
    return squared(spectrum.coefficients - ramp[:, None] * (ramp @ spectrum.coefficients))


@lru_cache(maxsize=4)
def _ramp(size: int) -> Array:
    """The cosine transform of a straight line, at unit length."""
    k = np.arange(size)
    ramp = k % 2 / np.maximum(k, 1) ** 2
    return np.asarray(ramp / np.linalg.norm(ramp), np.float32)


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
