"""Slow movement, with or without a rhythm: the breathing rates taken together.

With range, H0 is that a cell moves no more than the `NoiseModel` allows, and the ratio of the two has an F law.
A CW radar has no other echoes to fit that model to, and its test asks for the arc that only an echo draws.
"""

import math

import numpy as np
from scipy import special

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.detection.breathing.evidence import Evidence
from rfsense.presence.detection.budget import SHARES
from rfsense.presence.detection.clutter.noise_model import MAIN_BAND_HZ, SHORTEST_FOR_SLOW_S, NoiseModel
from rfsense.presence.detection.features.iq import along_main_axis, circle_centre
from rfsense.presence.detection.features.order import quantile
from rfsense.presence.detection.features.profile import nearby_maximum
from rfsense.presence.detection.features.spectrum import (
    HIGHEST_HZ,
    LOWEST_HZ,
    Spectrum,
    to_coefficients,
    to_series,
)

_FAST_BAND_HZ, _SLOW_BAND_HZ = (MAIN_BAND_HZ[1], HIGHEST_HZ), (0.08, 0.35)
#: Movement is of no interest unless it is this many times what is allowed.
_LEAST_RATIO = 2
#: The model is not exact enough for more degrees of freedom than these, in a band and in the fitted levels.
_MOST_IN_BAND, _MOST_IN_FIT = 20, 100
#: The weakest breathing is stated for 15 a minute. Uneven breaths put some of their power outside the band.
_TYPICAL_HZ, _WEAKEST_MARGIN = 0.25, 2
#: Movement this far over the noise leaves a doubt, whatever the model allows.
_LARGE = 1000
#: An echo that moves turns by this many radians at the breathing rates, and runs this many times along its arc.
_LEAST_TURN, _FEWEST_PASSES = 0.1, 4


def find_movement(noise: NoiseModel, searched: Array) -> list[Evidence]:
    """The cells and bands that hold more than the model allows."""
    scene, spectrum = noise.scene, noise.scene.spectrum
    searched = searched & ~(scene.ambiguous | scene.blind)
    bands = [
        band for band in (MAIN_BAND_HZ, _FAST_BAND_HZ) if spectrum.index(2 * band[1]) < len(spectrum.power)
    ]
    if scene.echoes and spectrum.duration_s >= SHORTEST_FOR_SLOW_S:
        bands.append(_SLOW_BAND_HZ)
    least = _LEAST_RATIO * (spectrum.typical_floor if noise.is_white else noise.least_flicker)
    if spectrum.power[2 : spectrum.index(HIGHEST_HZ) + 1, searched].max(initial=0) < least:
        return []
    tests, found = len(bands) * np.count_nonzero(searched), []
    for band in bands:
        ratio = _over_model(noise, band)
        (cells,) = (searched & (ratio > _LEAST_RATIO)).nonzero()
        if not cells.size:
            continue
        tails = special.fdtrc(*_degrees_of_freedom(noise, band), ratio[cells].astype(float))
        log_counts = np.log(np.maximum(tails, 1e-300) * tests)
        for cell, log_count in zip(cells.tolist(), log_counts.tolist(), strict=True):
            if log_count < math.log(SHARES["movement"]):
                found.append(Evidence("movement", cell, *band, log_count))
    return found


def is_one_change(noise: NoiseModel, found: Evidence, pfa: float) -> bool:
    """Whether movement is mostly a change in one direction, such as a step or a decay, and the rest is insignificant.

    A step has power at every breathing rate, but a chest comes back, given the time for a slow breath.
    """
    spectrum, rows = noise.scene.spectrum, noise.rows(found.band)
    if spectrum.duration_s < SHORTEST_FOR_SLOW_S:
        return False
    coefficients = spectrum.coefficients[:, found.cell]
    weights = spectrum.hz[rows] ** 0.5
    seen, one_way = weights * coefficients[rows], weights * _one_way_part(coefficients, spectrum.hz)[rows]
    left = squared(seen).sum() - squared(one_way @ seen) / (one_way @ one_way + 1e-30)
    if left > squared(seen).sum() / 2:
        return False
    share = left / (spectrum.hz[rows] @ noise.detrended_power[rows, found.cell])
    ratio = share * _over_model(noise, found.band)[found.cell]
    return bool(ratio < _threshold(noise, found.band, len(spectrum.floor), pfa))


def _one_way_part(coefficients: Array, hz: Array) -> Array:
    """The coefficients of the monotonic history that is nearest to a cell's own along its main axis."""
    # A Gaussian filter lessens the noise, and gives a step no overshoot.
    gain = np.exp(-0.5 * (hz / HIGHEST_HZ) ** 2) + 1e-30
    series = to_series(coefficients * gain)
    series = series - series.mean()
    path = along_main_axis(series, series).real
    path = path * np.sign(path @ np.arange(len(path)))
    rising = (np.maximum.accumulate(path) + np.minimum.accumulate(path[::-1])[::-1]) / 2
    return np.asarray(to_coefficients(rising) / gain)


def weakest_movement(noise: NoiseModel, searched: Array, pfa: float) -> float:
    """The power of the movement that `find_movement` shows nine times in ten, in three cells of four."""
    rows = noise.rows(MAIN_BAND_HZ)
    flicker, drift = noise.main_levels
    allowed = (rows.stop - rows.start) * (noise.white + flicker / _TYPICAL_HZ) + drift
    threshold = _threshold(noise, MAIN_BAND_HZ, int(np.count_nonzero(searched)), pfa)
    return float(_WEAKEST_MARGIN * threshold * quantile(allowed[searched], 0.75))


def has_large_movement(noise: NoiseModel, searched: Array) -> bool:
    """Whether one range moves far more than anything explains, however little that looks like breathing."""
    scene, spectrum = noise.scene, noise.scene.spectrum
    slow = spectrum.power[2 : spectrum.index(HIGHEST_HZ) + 1]
    movement = slow.sum(axis=0)
    candidates = movement * (searched & ~(scene.ambiguous | scene.blind))
    cell = candidates.argmax()
    if noise.is_rigid or candidates[cell] < _LARGE * len(slow) * spectrum.typical_floor:
        return False
    elsewhere = 100 * float(quantile(movement, 0.25))
    of_its_echo = 0.2 * nearby_maximum(spectrum.profile)[cell]
    return bool(candidates[cell] > max(noise.cancelled[cell], elsewhere, of_its_echo))


def exceeds_random_walk(noise: NoiseModel) -> bool:
    """Whether a signal without range moves more than a random walk, which is all that is known to be drift there."""
    spectrum = noise.scene.spectrum
    rows, slower = noise.rows((0.15, 0.5)), slice(1, spectrum.index(0.15))
    # A random walk shows both below and above the band.
    _, above = noise.upper_levels
    below = spectrum.hz[slower] ** 2 @ spectrum.power[slower] / max(slower.stop - 1, 1)
    walk = np.minimum(3 * above, 5 * below) * (spectrum.hz[rows] ** -2).mean()
    white = spectrum.floor * (1 + 7 / (rows.stop - rows.start) ** 0.5)
    return bool((spectrum.power[rows].mean(axis=0) > walk + white).any())


def find_arc(spectrum: Spectrum) -> list[Evidence]:
    """H0: a lone I/Q series drifts. H1: one echo in it moves to and fro while the rest stands still.

    Drift of the offset is Gaussian, and drift of the phase turns about zero. An echo keeps to an arc about the rest.
    The test is that of the arc against a straight line, on coefficients that are whitened by what the arc leaves.
    """
    if not spectrum.is_complex:
        return []
    band = spectrum.band(LOWEST_HZ, HIGHEST_HZ)
    series = to_series(spectrum.coefficients[: 2 * band.stop, 0].astype(complex))
    centre = circle_centre(series)
    radius = np.abs(series - centre)
    angle = to_coefficients(np.unwrap(np.angle(series - centre)))[: band.stop]
    is_arc = radius.std() <= 0.18 * radius.mean() and abs(centre) >= 0.5 * radius.mean()
    if not (is_arc and angle[band] @ angle[band] >= _LEAST_TURN**2 and _runs_to_and_fro(to_series(angle))):
        return []
    slow = to_coefficients(series)[band]
    off_line, off_arc = along_main_axis(slow, slow).imag ** 2, to_coefficients(radius)[band] ** 2
    weights = 1 / np.convolve(off_arc + off_line / 30, np.ones(min(9, len(slow))), "same")
    left = min((weights @ off_arc) / (weights @ off_line), 1)
    # Neighbouring coefficients of steep drift are far from independent, so only one in three counts.
    p_value = special.betainc(len(slow) / 6, 1, left)
    return [Evidence("movement", 0, LOWEST_HZ, HIGHEST_HZ, float(np.log(p_value + 1e-300)))]


def _runs_to_and_fro(path: Array) -> bool:
    """Whether a path covers its span several times, and spends time in its middle, as steps of the offset do not."""
    span, middle = np.ptp(path), (path.max() + path.min()) / 2
    is_long = np.abs(np.diff(path)).sum() >= _FEWEST_PASSES * span
    return bool(is_long and np.mean(np.abs(path - middle) < span / 4) >= 0.1)


def _degrees_of_freedom(noise: NoiseModel, band_hz: tuple[float, float]) -> tuple[int, int]:
    """Those of the power in a band, and of the fitted levels."""
    rows, fitted = noise.rows(band_hz), noise.upper_band
    return min(rows.stop - rows.start, _MOST_IN_BAND), min(fitted.stop - fitted.start, _MOST_IN_FIT)


def _threshold(noise: NoiseModel, band_hz: tuple[float, float], cells: int, pfa: float) -> float:
    """The ratio to the model that is significant among three bands of so many cells."""
    in_band, in_fit = _degrees_of_freedom(noise, band_hz)
    return float(1 / special.fdtri(in_fit, in_band, pfa * SHARES["movement"] / (3 * cells)))


def _over_model(noise: NoiseModel, band_hz: tuple[float, float]) -> Array:
    """Each cell's power in a band over what the model allows, weighted by frequency to level the flicker."""
    rows = noise.rows(band_hz)
    hz, power = noise.scene.spectrum.hz[rows], noise.detrended_power[rows]
    flicker, drift = noise.levels(band_hz)
    seen = hz @ power / len(hz)
    # The drift is taken to have the spectrum that is seen.
    allowed = hz.mean() * noise.white + flicker + drift * seen / (power.sum(axis=0) + 1e-30)
    return np.asarray(seen / allowed)
