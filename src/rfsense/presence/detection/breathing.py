"""The breathing waveform of one cell, and its rate."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from rfsense.core.types import Array
from rfsense.presence.detection.spectrum import (
    FASTEST_HZ,
    HIGHEST_HZ,
    LOWEST_HZ,
    Spectrum,
    middle,
    to_coefficients,
    to_series,
)
from rfsense.presence.detection.waveform import circle_centre
from rfsense.signals.series import squared

_SEGMENT_S = 30.0
_FEWEST_BREATHS = 1.6


@dataclass(frozen=True)
class Rate:
    """A breathing frequency, and the half-width of its interval."""

    hz: float
    margin_hz: float


def displacement(spectrum: Spectrum, cell: int, follow_phase: bool = True) -> Array:
    """The chest's movement, in arbitrary units and of either sign, without what is slower than breathing.

    A small movement draws a short arc in the IQ plane, and is read along it. One that nears a wavelength
    draws circles, whose coordinates hold mostly harmonics, and is read as the angle if `follow_phase`.
    """
    coefficients = spectrum.coefficients[:, cell].astype(complex)
    band = coefficients[max(spectrum.index(0.7 * LOWEST_HZ), 1) : spectrum.index(2 * HIGHEST_HZ)]
    axis = (band**2).sum()
    along = _breathing_part((coefficients * np.exp(-0.5j * np.angle(axis))).real, spectrum)
    noise = len(band) * spectrum.typical_floor
    across = (squared(band).sum() - abs(axis) - noise) / 2
    if not (follow_phase and spectrum.is_complex) or across < max(
        0.1 * abs(axis), noise * len(coefficients) / len(band)
    ):
        return along
    if (rhythm := regularity(along, spectrum.duration_s)) > 0.85:
        return along
    series = to_series(coefficients)
    turns = [_angle_about(series, centre, spectrum) for centre in (0, circle_centre(series))]
    rhythms = [regularity(turn, spectrum.duration_s) for turn in turns]
    return turns[int(np.argmax(rhythms))] if max(rhythms) > 0.5 * rhythm else along


def regularity(waveform: Array, duration_s: float) -> float:
    """The share of a waveform's power above the noise that lies at its strongest rate and twice that."""
    hz, power = _periodogram(waveform, duration_s)
    peak = hz[np.argmax(power * _in_band(hz))]
    kept = hz < 2 * HIGHEST_HZ
    hz, power = hz[kept], np.maximum(power[kept] - 4 * middle(power[kept]), 0)
    reach = max(1.3 / duration_s, 0.15 * peak)
    near = (np.abs(hz - peak) <= reach) | (np.abs(hz - 2 * peak) <= reach)
    return float(power[near].sum() / (power.sum() + 1e-300))


def estimate_rate(waveform: Array, duration_s: float, line_hz: float | None = None) -> Rate | None:
    """The centre of the spectral peak, with its width and the effect of noise as the margin.

    The peak is the one that most segments agree on, so that a spell of restlessness does not decide it.
    `line_hz`, where a test has found a line, is used if the waveform is too noisy to show a peak by itself.
    """
    hz, power = _periodogram(waveform, duration_s)
    typical, peak = _typical_peak(waveform, duration_s)
    if line_hz is not None and not (typical and _is_related(peak, line_hz, duration_s)):
        peak = line_hz
    near = np.abs(hz - peak) <= max(1.5 / duration_s, 0.15 * peak if typical else 0)
    around = power[(np.abs(hz - peak) <= max(8 / duration_s, 0.3)) & (hz >= LOWEST_HZ)]
    noise = np.sort(around)[len(around) // 3] / 0.4
    weights = np.maximum(power[near] - noise, 1e-9 * power[near]) + 1e-300
    centre = np.average(hz[near], weights=weights**2)
    spread = np.average((hz[near] - centre) ** 2, weights=weights)
    # The Cramér-Rao bound for a sinusoid's frequency, at two standard deviations.
    scatter = 4 * 6 / (2 * np.pi * duration_s) ** 2 * noise / (power[near].max() + 1e-300)
    if centre * duration_s < _FEWEST_BREATHS or centre < 0.95 * LOWEST_HZ or not (typical or line_hz):
        return None
    return Rate(float(centre), float(np.sqrt(spread + scatter)))


def fundamental(spectrum: Spectrum, cell: int, rate: Rate) -> Rate:
    """A half or a third of the rate, if that also has a line: deep breaths make a harmonic the strongest."""

    def power_at(hz: float) -> float:
        first = int(2 * hz * spectrum.duration_s)
        return float(spectrum.power[first - 1 : first + 3, cell].sum())

    for order in (3, 2):
        hz = rate.hz / order
        if hz > 0.95 * LOWEST_HZ and hz * spectrum.duration_s >= 2.5:
            around = spectrum.power[spectrum.index(0.3 * hz) : spectrum.index(1.7 * hz), cell]
            noise = max(float(middle(around)) / 0.6, spectrum.floor[cell])
            if power_at(hz) > max(16 * noise, 0.3 * power_at(rate.hz)):
                return Rate(hz, rate.margin_hz)
    return rate


def _is_related(peak_hz: float, line_hz: float, duration_s: float) -> bool:
    """Whether a line is the peak itself or one of its harmonics."""
    order = max(round(line_hz / peak_hz), 1)
    return abs(line_hz - order * peak_hz) < 1 / duration_s + (0.2 if order == 1 else 0.04) * line_hz


def _typical_peak(waveform: Array, duration_s: float) -> tuple[bool, float]:
    """Whether the median spectrum over segments has a clear peak, and where."""
    size = min(round(len(waveform) * _SEGMENT_S / duration_s), len(waveform))
    starts = np.linspace(0, len(waveform) - size, round(3 * (len(waveform) / size - 1)) + 1).astype(int)
    hz, power = _periodogram(waveform[starts[:, None] + np.arange(size)], duration_s * size / len(waveform))
    inside = _in_band(hz)
    typical = np.sort(power[:, inside], axis=0)[len(starts) // 2]
    clear = typical.max() > (3 + 12 / len(starts) ** 0.5) * np.sort(typical)[len(typical) // 2]
    return bool(clear), float(hz[inside][typical.argmax()])


def _in_band(hz: Array) -> Array:
    return (hz >= LOWEST_HZ) & (hz <= FASTEST_HZ)


def _periodogram(waveform: Array, duration_s: float) -> tuple[Array, Array]:
    size = waveform.shape[-1]
    taper = np.sin(np.pi / size * (np.arange(size) + 0.5))
    centred = waveform - (waveform @ taper / taper.sum())[..., None]
    power = squared(fft.rfft(centred * taper, 8 * size))
    return np.arange(power.shape[-1]) / (8 * duration_s), power


def _breathing_part(coefficients: Array, spectrum: Spectrum) -> Array:
    kept = slice(spectrum.index(0.6 * LOWEST_HZ), spectrum.index(2 * HIGHEST_HZ))
    part = np.zeros(len(coefficients))
    part[kept] = coefficients[kept]
    return to_series(part)


def _angle_about(series: Array, centre: complex, spectrum: Spectrum) -> Array:
    """The angle swept about a point. Steps count for less near it, where noise makes the angle jump."""
    arm = series.astype(complex) - centre
    steps = arm[1:] * arm[:-1].conj()
    size = np.abs(steps)
    angle = np.cumsum(np.angle(steps) * np.minimum(2 * size / (size.mean() + 1e-300), 1))
    return _breathing_part(to_coefficients(np.concatenate([[0], angle])), spectrum)
