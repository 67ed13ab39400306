"""Finding an OFDM record's phases blindly: the fourth power of a square constellation is free of the data.

``symbols`` is always complex64 (symbols, subcarriers), each subcarrier scaled to unit power, and is changed in
place.
"""

import cmath
import math

import numpy as np
from scipy import fft

from rfsense.core.jit import inline, kernel
from rfsense.core.types import Array

#: Signal-to-noise ratios of the fourth power: over a record, to trust it; per smoothed phase; and per
#: subcarrier, to follow the channel from one to the next.
_LOCK_SNR, _PHASE_SNR, _TRACKING_SNR = 25.0, 16.0, 8.0
#: Variances, for a channel of unit power: of its second difference across subcarriers, and of a measured gain.
_BENDING, _GAIN_NOISE = 0.004, 0.001
_TURN = 2 * math.pi


def trim_carrier(symbols: Array, times: Array, error: float) -> tuple[float, float]:
    """Remove the likeliest rest of the carrier offset, and return it with its error.

    It shows in the turning of the constellation and of the leakage.
    """
    step = 1 / (24 * (times[-1] - times[0]))
    count = min(int(4 * error / step), 40)
    if count < 1:
        return 0.0, error
    fourth, energy = _fourth_power(symbols, np.ones(symbols.shape[1], np.float32))
    sums = _turning(times, 4 * step, count) @ fourth
    spectra = fft.fft(sums, fft.next_fast_len(2 * fourth.shape[1]))
    return _trim(symbols, times, spectra, max(energy.sum(), 1e-30), step, error)


def lock(symbols: Array, weights: Array, gains: Array) -> bool:
    """Turn every subcarrier, then every symbol, until the constellation stands square; say if it can be seen.

    ``weights`` is each subcarrier's share of signal, zero for a pilot, and ``gains`` its signal's amplitude.
    """
    fourth, noises = _fourth_power(symbols, weights)
    across = fourth.sum(axis=0)
    return _lock(symbols, fourth, across, fft.fft(across, fft.next_fast_len(8 * len(across))), noises, gains)


@inline
def _power(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag


@kernel
def _fourth_power(symbols: Array, weights: Array) -> tuple[Array, Array]:
    """Four times the angle, with the magnitude held back so that noise peaks do not take over; and its energies."""
    fourth, energies = np.empty_like(symbols), np.full(len(weights), 1e-30, np.float32)
    for row in range(len(symbols)):
        for k in range(len(weights)):
            square = symbols[row, k] * symbols[row, k]
            power = _power(square)
            scale = weights[k] / (np.float32(1) + power)
            raised = square * square
            fourth[row, k] = complex(raised.real * scale, raised.imag * scale)
            energies[k] += (power * scale) * (power * scale)
    return fourth, energies


@kernel
def _turning(times: Array, step: float, count: int) -> Array:
    """``(2·count + 1, times)``: what undoes an offset of each multiple of ``step``."""
    turning = np.empty((2 * count + 1, len(times)), np.complex64)
    for row in range(len(times)):
        turn, value = cmath.rect(1.0, -_TURN * step * times[row]), 1 + 0j
        for trial in range(count + 1):
            turning[count + trial, row], turning[count - trial, row] = value, value.conjugate()
            value *= turn
    return turning


@kernel
def _trim(
    symbols: Array, times: Array, spectra: Array, energy: float, step: float, error: float
) -> tuple[float, float]:
    count, middle = len(spectra) // 2, symbols.shape[1] // 2
    turning, evidence, most = _turning(times, step, count), np.empty(len(spectra)), -1e300
    for trial in range(len(spectra)):
        constellation, leakage = 0.0, 0j
        for value in spectra[trial]:
            constellation = max(constellation, _power(value))
        for row in range(len(times)):
            leakage += turning[trial, row] * symbols[row, middle]
        prior = -0.5 * ((trial - count) * step / error) ** 2
        evidence[trial] = constellation / energy + _power(leakage) / len(times) + prior
        most = max(most, evidence[trial])
    total = first = second = 0.0
    for trial in range(len(spectra)):
        belief, trim = math.exp(evidence[trial] - most), (trial - count) * step
        total, first, second = total + belief, first + belief * trim, second + belief * trim * trim
    mean = first / total
    for row in range(len(times)):
        turn = np.complex64(cmath.rect(1.0, -_TURN * mean * times[row]))
        for k in range(symbols.shape[1]):
            symbols[row, k] *= turn
    return mean, math.sqrt(max(second / total - mean * mean, 0.0) + step * step / 4)


@kernel
def _lock(symbols: Array, fourth: Array, across: Array, delays: Array, noises: Array, gains: Array) -> bool:
    width, delay, noise, neighbours = len(across), 0, 0.0, 0j
    for index in range(len(delays)):
        delay = index if _power(delays[index]) > _power(delays[delay]) else delay
    for k in range(width):
        noise += noises[k]
        neighbours += across[k - 1].conjugate() * across[k] if k else 0j
    if_bent = abs(neighbours) * width / noise - 3 * math.sqrt(width)
    snr = max(_power(delays[delay]) / noise, if_bent)
    if snr < _LOCK_SNR:
        return False
    slope = _TURN * ((delay / len(delays) + 0.5) % 1 - 0.5)
    level, snrs, clear = np.empty(width, np.complex128), np.empty(width), 0
    for k in range(width):
        level[k], snrs[k] = across[k] * cmath.rect(1.0, -slope * k), _power(across[k]) / noises[k]
        clear += snrs[k] > _TRACKING_SNR
    channel = _track(level, snrs, gains) if 2 * clear > width else _smooth_phase(level, snr)
    undo, undo_fourth = np.empty(width, np.complex64), np.empty(width, np.complex64)
    for k in range(width):
        undo[k] = cmath.rect(1.0, -(channel[k] + slope * k) / 4)
        undo_fourth[k] = (undo[k] * undo[k]) * (undo[k] * undo[k])
    per_symbol = np.empty(len(symbols), np.complex128)
    for row in range(len(symbols)):
        total = np.complex64(0)
        for k in range(width):
            total += fourth[row, k] * undo_fourth[k]
        per_symbol[row] = total
    wander = _smooth_phase(per_symbol, snr / 2)
    for row in range(len(symbols)):
        turn = np.complex64(cmath.rect(1.0, -wander[row] / 4))
        for k in range(width):
            symbols[row, k] *= turn * undo[k]
    return True


@kernel
def _track(fourth: Array, snrs: Array, gains: Array) -> Array:
    """Four times the channel's phase, from a Kalman filter on the complex channel and its slope.

    The phase leaps in a fade, and unwrapping it would slip by quarter turns. The channel itself passes by zero
    in a straight line, so its prediction picks the right one of the four roots beyond. Subcarriers that are
    too noisy are interpolated.
    """
    power = 0.0
    for gain in gains:
        power += gain * gain / len(gains)
    phase, channel, slope, last, last_root = np.empty(len(fourth)), 0j, 0j, -1, 0j
    own, cross, of_slope = 100.0, 0.0, 0.02
    for k in range(len(fourth)):
        channel += slope
        own, cross, of_slope = own + 2 * cross + of_slope, cross + of_slope, of_slope + _BENDING
        if snrs[k] <= 3:
            continue
        size, angle = gains[k] / math.sqrt(power), cmath.phase(fourth[k]) / 4
        angle += _TURN / 4 * round((cmath.phase(channel) - angle) / (_TURN / 4)) if last >= 0 else 0.0
        root, variance = cmath.rect(size, angle), _GAIN_NOISE + size * size / (32 * snrs[k])
        surprise, gain, slope_gain = root - channel, own / (own + variance), cross / (own + variance)
        channel, slope = channel + gain * surprise, slope + slope_gain * surprise
        own, cross, of_slope = own * (1 - gain), cross * (1 - gain), of_slope - slope_gain * cross
        for between in range(last + 1, k + 1):
            share = (k - between) / (k - last) if last >= 0 else 0.0
            phase[between] = 4 * cmath.phase(root + share * (last_root - root))
        last, last_root = k, root
    for k in range(last + 1, len(fourth)):
        phase[k] = phase[last]
    return phase


@kernel
def _smooth_phase(values: Array, snr: float) -> Array:
    """The unwrapped phase of ``values``, averaged over as many neighbours as their total ``snr`` requires."""
    count = len(values)
    half = min(max(math.ceil(count * _PHASE_SNR / snr), 1), count)
    window, phase = np.empty(half + 1), np.empty(count)
    for step in range(half + 1):
        window[step] = 1 + math.cos(math.pi * step / (half + 1))
    for k in range(count):
        total = 0j
        for other in range(max(k - half, 0), min(k + half + 1, count)):
            total += values[other] * window[abs(other - k)]
        angle = cmath.phase(total)
        phase[k] = angle + _TURN * round((phase[k - 1] - angle) / _TURN) if k else angle
    return phase
