"""Finding an OFDM record's phases blindly: the fourth power of a square constellation is free of the data.

``symbols`` is always (symbols, subcarriers), each subcarrier scaled to unit power.
"""

import cmath

import numpy as np
from scipy import fft

from rfsense.core.types import Array
from rfsense.emitters.features.estimates import tone
from rfsense.signals.series import squared

#: Signal-to-noise ratios of the fourth power: over a record, to trust it; per smoothed phase; and per
#: subcarrier, to follow the channel from one to the next.
_LOCK_SNR, _PHASE_SNR, _TRACKING_SNR = 25.0, 16.0, 8.0
#: Variances, for a channel of unit power: of its second difference across subcarriers, and of a measured gain.
_BENDING, _GAIN_NOISE = 0.004, 0.001


def _fourth_power(symbols: Array) -> Array:
    """Four times the angle, with the magnitude held back so that noise peaks do not take over."""
    squares = symbols * symbols
    fourth: Array = squares * squares / (1 + squared(squares))
    return fourth


def trim_carrier(symbols: Array, times: Array, error: float) -> tuple[float, float]:
    """The likeliest rest of the carrier offset, from the turning of the constellation and of the leakage."""
    step = 1 / (24 * (times[-1] - times[0]))
    count = min(int(4 * error / step), 40)
    if count < 1:
        return 0.0, error
    trims = step * np.arange(-count, count + 1)
    turning = np.exp(-2j * np.pi * np.outer(trims, times))
    fourth = _fourth_power(symbols)
    sums = ((turning * turning) ** 2).astype(np.complex64) @ fourth
    size = fft.next_fast_len(2 * fourth.shape[1])
    constellation = squared(fft.fft(sums, size)).max(axis=1) / max(squared(fourth).sum(), 1e-30)
    leakage = squared(turning @ symbols[:, symbols.shape[1] // 2]) / len(times)
    evidence = constellation + leakage - 0.5 * (trims / error) ** 2
    belief = np.exp(evidence - evidence.max())
    mean = np.average(trims, weights=belief)
    return float(mean), float(np.sqrt(np.average((trims - mean) ** 2, weights=belief) + step**2 / 4))


def lock(symbols: Array, weights: Array, gains: Array) -> tuple[Array, bool]:
    """Turn every subcarrier, then every symbol, until the constellation stands square, if it can be seen.

    ``weights`` is each subcarrier's share of signal, zero for a pilot, and ``gains`` its signal's amplitude.
    """
    fourth = _fourth_power(symbols) * weights
    noises, across = squared(fourth).sum(axis=0) + 1e-30, fourth.sum(axis=0)
    delays = squared(fft.fft(across, fft.next_fast_len(8 * len(across))))
    if_bent = abs(np.vdot(across[:-1], across[1:])) * len(across) / noises.sum() - 3 * len(across) ** 0.5
    snr = max(delays.max() / noises.sum(), if_bent)
    if snr < _LOCK_SNR:
        return symbols, False
    ramp = tone(int(np.argmax(delays)) / len(delays), len(across))
    level, snrs = across * ramp.conj(), squared(across) / noises
    channel = _track(level, snrs, gains) if np.median(snrs) > _TRACKING_SNR else _smooth_phase(level, snr)
    channel = channel + np.unwrap(np.angle(ramp))
    wander = _smooth_phase(fourth @ np.exp(-1j * channel), snr / 2)
    return symbols * np.outer(np.exp(-0.25j * wander), np.exp(-0.25j * channel)).astype(np.complex64), True


def _track(fourth: Array, snrs: Array, gains: Array) -> Array:
    """Four times the channel's phase, from a Kalman filter on the complex channel and its slope.

    The phase leaps in a fade, and unwrapping it would slip by quarter turns. The channel itself passes by zero
    in a straight line, so its prediction picks the right one of the four roots beyond.
    """
    gains = gains / np.sqrt(np.mean(gains**2))
    measured = (gains * np.exp(0.25j * np.angle(fourth))).tolist()
    variances = np.where(snrs > 3, _GAIN_NOISE + gains**2 / (32 * np.maximum(snrs, 1)), np.inf).tolist()
    channel, slope, roots = 0j, 0j, []
    own, cross, of_slope = 100.0, 0.0, 0.02
    for value, variance in zip(measured, variances, strict=True):
        channel += slope
        own, cross, of_slope = own + 2 * cross + of_slope, cross + of_slope, of_slope + _BENDING
        roots.append(value * 1j ** round(cmath.phase(channel * value.conjugate()) / (np.pi / 2)))
        surprise = roots[-1] - channel
        gain, slope_gain = own / (own + variance), cross / (own + variance)
        channel, slope = channel + gain * surprise, slope + slope_gain * surprise
        own, cross, of_slope = own * (1 - gain), cross * (1 - gain), of_slope - slope_gain * cross
    sure = np.flatnonzero(snrs > 3)
    phase: Array = 4 * np.angle(np.interp(np.arange(len(roots)), sure, np.array(roots)[sure]))
    return phase


def _smooth_phase(values: Array, snr: float) -> Array:
    """The unwrapped phase of ``values``, averaged over as many neighbours as their total ``snr`` requires."""
    half = int(np.clip(np.ceil(len(values) * _PHASE_SNR / snr), 1, len(values)))
    smoothed = np.convolve(values, np.hanning(2 * half + 3)[1:-1])[half : half + len(values)]
    return np.unwrap(np.angle(smoothed))
