"""The inner loops of the blind OFDM receiver, on complex64 ``(symbols, subcarriers)`` in ascending frequency."""

import cmath
import math

import numpy as np

from rfsense.core.jit import inline, kernel
from rfsense.core.types import Array

_TURN = 2 * math.pi


@inline
def _power(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag


@kernel
def cut_symbols(samples: Array, starts: Array, size: int, fraction: float) -> Array:
    """The FFT windows, shifted down by ``fraction`` of a subcarrier, and so that their FFTs come out centred."""
    ramp, windows = np.empty(size, np.complex64), np.empty((len(starts), size), np.complex64)
    turn, value = cmath.rect(1.0, _TURN * (size // 2 - fraction) / size), size**-0.5 + 0j
    for n in range(size):
        ramp[n], value = value, value * turn
    for row in range(len(starts)):
        phase, window = (
            np.complex64(cmath.rect(1.0, -_TURN * fraction * starts[row] / size)),
            samples[starts[row] :],
        )
        for n in range(size):
            windows[row, n] = window[n] * (ramp[n] * phase)
    return windows


@kernel
def mean_levels(values: Array) -> Array:
    """Each subcarrier's mean power."""
    sums, levels = np.zeros(values.shape[1], np.float32), np.empty(values.shape[1])
    for row in range(len(values)):
        for k in range(len(sums)):
            sums[k] += _power(values[row, k])
    for k in range(len(sums)):
        levels[k] = sums[k] / len(values) + 1e-12
    return levels


@kernel
def around(levels: Array, centre: int) -> float:
    """The mean level of the three subcarriers on either side."""
    total = 0.0
    for step in range(1, 4):
        total += levels[(centre - step) % len(levels)] + levels[(centre + step) % len(levels)]
    return total / 6


@kernel
def find_carrier(values: Array, levels: Array, times: Array, noise: float) -> int:
    """Weigh the band's edges, an empty subcarrier and a steady one, for the carrier's place from the middle."""
    count, size = values.shape
    middle, floor = size // 2, max(noise, 3e-3 * levels.mean())
    logs, rises = np.empty(size), np.zeros(size)
    for k in range(size):
        logs[k] = math.log(max(levels[k], floor))
    # How sharply, in nepers of power, the band starts at each subcarrier; negative just past its end.
    lowest, highest = 0, 0
    for k in range(size):
        for step in range(3):
            rises[k] += (logs[(k + step) % size] - logs[(k - 1 - step) % size]) / 3
    for k in range(size):
        lowest = k if rises[k] > rises[lowest] else lowest
        highest = k if rises[(k + 1) % size] < rises[(highest + 1) % size] else highest
    between = (lowest + highest + 1) // 2 - middle
    best, most = 0, -1e300
    for shift in range(min(between - 2, -1), max(between + 3, 2)):
        if abs(shift) > 1 and abs(shift - between) > 2:
            continue
        centre, symmetry, steady = (middle + shift) % size, -1e300, 0j
        for reach in range(4, size // 2 + 1):
            # A band of an even number of subcarriers has one more below the carrier than above it.
            end = min(rises[(centre + reach + 1) % size], rises[(centre + reach) % size])
            symmetry = max(symmetry, rises[(centre - reach) % size] - end)
        for row in range(count):
            steady += values[row, centre] * cmath.rect(1 / count, -_TURN * times[row] * shift)
        dip = min(max(levels[centre] / around(levels, centre), 0.02), 1.0)
        evidence = 0.7 * math.sqrt(count) * symmetry + 0.5 * count * (dip - 1 - math.log(dip))
        evidence += min(0.7 * count * _power(steady) / levels[centre], 8.0) + 2 * (shift == 0)
        if evidence > most:
            best, most = shift, evidence
    return best


@kernel
def occupied(values: Array, levels: Array, times: Array, noise: float, shift: int) -> tuple[Array, Array]:
    """The subcarriers that hold signal, around a carrier ``shift`` from the middle: at unit power, and their levels."""
    count, size = values.shape
    centre, most, mean = size // 2 + shift, (size - 1) // 2, 0.0
    paired = np.empty(most)
    for step in range(most):
        paired[step] = levels[(centre + step + 1) % size] + levels[(centre - step - 1) % size]
        mean += paired[step] / most
    floor = max(2 * noise * (1 + 2 / math.sqrt(count)), 0.02 * mean)
    reach, running, best = 0, 0.0, -1e300
    for step in range(most):
        running += min(max(paired[step] / floor - 1, -0.3), 1.0)
        if running > best:
            reach, best = step + 1, running
    width = 2 * max(reach, 3) + 1
    places, own, scales = np.empty(width, np.uint64), np.empty(width), np.empty(width, np.float32)
    for k in range(width):
        places[k] = (centre - width // 2 + k) % size
        own[k] = levels[places[k]]
        scales[k] = 1 / math.sqrt(own[k])
    symbols = np.empty((count, width), np.complex64)
    for row in range(count):
        turn = np.complex64(cmath.rect(1.0, -_TURN * shift * times[row]))
        for k in range(width):
            symbols[row, k] = values[row, places[k]] * turn * scales[k]
    return symbols, own


@kernel
def data_weights(symbols: Array, shares: Array) -> Array:
    """The ``shares``, but zero for the centre subcarrier and for pilots, whose values keep to one axis."""
    count, width = symbols.shape
    squares, weights, pilots = np.zeros(width, np.complex64), np.empty(width, np.float32), 0
    for row in range(count):
        for k in range(width):
            squares[k] += symbols[row, k] * symbols[row, k]
    limit = (count * (0.3 + 3 / math.sqrt(count))) ** 2
    for k in range(width):
        pilots += _power(squares[k]) > limit
    for k in range(width):
        is_pilot = _power(squares[k]) > limit and pilots < 0.4 * width
        weights[k] = 0 if is_pilot or k == width // 2 else shares[k]
    return weights


@kernel
def mirror_correlation(symbols: Array, scores: Array, weights: Array) -> tuple[complex, float]:
    """The weighted correlation of each subcarrier's scores with its mirror's symbols, and the weights' energy."""
    count, width = symbols.shape
    sums, correlation, energy = np.zeros(width, np.complex64), 0j, 0.0
    for row in range(count):
        mirrored = symbols[row, ::-1]
        for k in range(width):
            sums[k] += scores[row, k] * mirrored[k]
    for k in range(width):
        paired = weights[k] * weights[width - 1 - k]
        correlation, energy = correlation + sums[k] * math.sqrt(paired) / count, energy + paired
    return correlation, max(energy, 1e-6)


@kernel
def weighted(symbols: Array, weights: Array, size: int) -> Array:
    """The weighted symbols, padded with zeros to ``size`` subcarriers."""
    padded = np.zeros((len(symbols), size), np.complex64)
    for row in range(len(symbols)):
        for k in range(len(weights)):
            padded[row, k] = complex(symbols[row, k].real * weights[k], symbols[row, k].imag * weights[k])
    return padded


@kernel
def cube(waveform: Array) -> Array:
    """Replace each x by x·|x|²."""
    for row in range(len(waveform)):
        for n in range(waveform.shape[1]):
            value = waveform[row, n]
            waveform[row, n] = complex(value.real * _power(value), value.imag * _power(value))
    return waveform


@kernel
def mixing_correlation(kept: Array, cubic: Array, scores: Array, weights: Array) -> complex:
    """The weighted correlation of the scores with the part of ``cubic`` that mixes three other subcarriers."""
    correlation = 0j
    for row in range(len(scores)):
        energy, total = np.float32(0), np.complex64(0)
        for k in range(len(weights)):
            energy += _power(kept[row, k])
        for k in range(len(weights)):
            product = cubic[row, k] - kept[row, k] * (energy + energy - _power(kept[row, k]))
            total += scores[row, k] * product.conjugate() * weights[k]
        correlation += complex(total)
    return correlation / len(scores)
