"""The rate of breathing that is too weak or too brief for single breaths to show: the peak of its periodogram."""

import numpy as np
from scipy import fft

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.detection.features.iq import along_main_axis, circle_centre
from rfsense.presence.detection.features.order import median, quantile
from rfsense.presence.detection.features.spectrum import (
    FASTEST_HZ,
    HIGHEST_HZ,
    LOWEST_HZ,
    Spectrum,
    to_coefficients,
    to_series,
)
from rfsense.presence.detection.vitals.rate import Rate

_PART_S = 30.0
_FEWEST_BREATHS = 1.6
_OVERSAMPLING = 8
#: The rate of breathing wanders by up to this share.
WANDER = 0.15
#: The 33rd percentile of an exponential variable over its mean.
_THIRD_TO_MEAN = 0.4


def displacement(spectrum: Spectrum, cell: int, follow_phase: bool = True) -> Array:
    """A cell's movement without what is slower than breathing: along its main axis, or as its angle."""
    coefficients = spectrum.coefficients[:, cell].astype(complex)
    band = coefficients[spectrum.index(0.7 * LOWEST_HZ) : spectrum.index(2 * HIGHEST_HZ)]
    along = _breathing_part(along_main_axis(coefficients, band).real, spectrum)
    elongation, noise = abs(band @ band), spectrum.typical_floor
    across = (squared(band).sum() - elongation - len(band) * noise) / 2
    if not (follow_phase and spectrum.is_complex) or across < max(
        0.1 * elongation, noise * len(coefficients)
    ):
        return along
    if (evenness := regularity(along, spectrum.duration_s)) > 0.85:
        return along
    series = to_series(coefficients)
    angles = [_angle(series - centre, spectrum) for centre in (0, circle_centre(series))]
    scores = [regularity(angle, spectrum.duration_s) for angle in angles]
    return angles[int(np.argmax(scores))] if max(scores) > 0.5 * evenness else along


def _breathing_part(coefficients: Array, spectrum: Spectrum) -> Array:
    kept = slice(spectrum.index(0.6 * LOWEST_HZ), spectrum.index(2 * HIGHEST_HZ))
    part = np.zeros(len(coefficients))
    part[kept] = coefficients[kept]
    return to_series(part)


def _angle(arm: Array, spectrum: Spectrum) -> Array:
    """The angle swept about zero. Steps count for less near it, where noise makes the angle jump."""
    steps = arm[1:] * arm[:-1].conj()
    size = np.abs(steps)
    angle = np.cumsum(np.angle(steps) * np.minimum(2 * size / (size.mean() + 1e-300), 1))
    return _breathing_part(to_coefficients(np.concatenate([[0], angle])), spectrum)


def fundamental(spectrum: Spectrum, cell: int, rate: Rate) -> Rate:
    """A half or a third of the rate, if that also has a line: deep breaths make a harmonic the strongest."""

    def power_at(hz: float) -> float:
        first = int(2 * hz * spectrum.duration_s)
        return float(spectrum.power[first - 1 : first + 3, cell].sum())

    for order in (3, 2):
        hz = rate.hz / order
        if hz > 0.95 * LOWEST_HZ and hz * spectrum.duration_s >= 2.5:
            around = spectrum.power[spectrum.index(0.3 * hz) : spectrum.index(1.7 * hz), cell]
            noise = max(float(median(around)) / 0.6, spectrum.floor[cell])
            if power_at(hz) > max(16 * noise, 0.3 * power_at(rate.hz)):
                return Rate(hz, rate.margin_hz)
    return rate


def regularity(waveform: Array, duration_s: float) -> float:
    """The share of a waveform's power above the noise that lies at its strongest rate and twice that."""
    hz, power = _periodogram(waveform, duration_s)
    peak_hz = hz[np.argmax(power * _is_breathing(hz))]
    kept = hz < 2 * HIGHEST_HZ
    hz, power = hz[kept], np.maximum(power[kept] - 4 * median(power[kept]), 0)
    reach = max(1.3 / duration_s, WANDER * peak_hz)
    near = (np.abs(hz - peak_hz) <= reach) | (np.abs(hz - 2 * peak_hz) <= reach)
    return float(power[near].sum() / (power.sum() + 1e-300))


def spectral_rate(waveform: Array, duration_s: float, line_hz: float) -> Rate | None:
    """The centre of the spectral peak, with its width and the effect of noise as the margin.

    `line_hz` is where a test has found a line. The waveform's own clear peak is used instead if the line is that
    peak or its harmonic.
    """
    hz, power = _periodogram(waveform, duration_s)
    own_hz = _clear_peak(waveform, duration_s)
    peak_hz = own_hz if own_hz and _is_harmonic(line_hz, own_hz, duration_s) else line_hz
    near = np.abs(hz - peak_hz) <= max(1.5 / duration_s, WANDER * peak_hz if own_hz else 0)
    around = power[(np.abs(hz - peak_hz) <= max(8 / duration_s, 0.3)) & (hz >= LOWEST_HZ)]
    noise = quantile(around, 1 / 3) / _THIRD_TO_MEAN
    weights = np.maximum(power[near] - noise, 1e-9 * power[near]) + 1e-300
    centre = np.average(hz[near], weights=weights**2)
    if centre * duration_s < _FEWEST_BREATHS or centre < 0.95 * LOWEST_HZ:
        return None
    spread = np.average((hz[near] - centre) ** 2, weights=weights)
    # The Cramér-Rao bound for a sinusoid's frequency, at two standard deviations.
    scatter = 4 * 6 / (2 * np.pi * duration_s) ** 2 * noise / (power[near].max() + 1e-300)
    return Rate(float(centre), float(np.sqrt(spread + scatter)))


def _is_harmonic(line_hz: float, peak_hz: float, duration_s: float) -> bool:
    """Whether a line is the peak itself or one of its harmonics."""
    order = max(round(line_hz / peak_hz), 1)
    tolerance = 0.2 if order == 1 else 0.04
    return abs(line_hz - order * peak_hz) < 1 / duration_s + tolerance * line_hz


def _clear_peak(waveform: Array, duration_s: float) -> float | None:
    """The clear peak of the median spectrum over overlapping parts, if any. A restless spell does not decide it."""
    size = min(round(len(waveform) * _PART_S / duration_s), len(waveform))
    count = round(3 * (len(waveform) / size - 1)) + 1
    starts = np.linspace(0, len(waveform) - size, count).astype(int)
    hz, power = _periodogram(waveform[starts[:, None] + np.arange(size)], duration_s * size / len(waveform))
    inside = _is_breathing(hz)
    typical = median(power[:, inside])
    if typical.max() <= (3 + 12 / count**0.5) * median(typical):
        return None
    return float(hz[inside][typical.argmax()])


def _is_breathing(hz: Array) -> Array:
    return (hz >= LOWEST_HZ) & (hz <= FASTEST_HZ)


def _periodogram(waveform: Array, duration_s: float) -> tuple[Array, Array]:
    """The frequencies, and the power of each row under a sine taper."""
    size = waveform.shape[-1]
    taper = np.sin(np.pi / size * (np.arange(size) + 0.5))
    centred = waveform - (waveform @ taper / taper.sum())[..., None]
    power = squared(fft.rfft(centred * taper, _OVERSAMPLING * size))
    return np.arange(power.shape[-1]) / (_OVERSAMPLING * duration_s), power
