"""A quick search for the few cells and frequencies that are worth the full test for a line."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from rfsense.core.types import Array
from rfsense.presence.detection.echoes import nearby_maximum
from rfsense.presence.detection.spectrum import HIGHEST_HZ, LOWEST_HZ, Spectrum, real_product, to_series

#: The coefficients around a line that judge it.
WINDOW = 128
_OVERSAMPLING = 4
#: Four neighbouring coefficients hold well over this share of a line's energy.
_COMPACT_SHARE = 0.65


class Candidates(NamedTuple):
    """Lines by cell, fractional coefficient and direction in the IQ plane, with a column of noise for each."""

    cells: Array
    indices: Array
    directions: Array
    noise: Array


def search_band(spectrum: Spectrum) -> tuple[float, float]:
    """The lowest and highest line sought, as fractional coefficient numbers."""
    per_hz = 2 * spectrum.duration_s
    return max(LOWEST_HZ * per_hz, 1.25), min(HIGHEST_HZ * per_hz, 0.95 * spectrum.frames)


def screen(spectrum: Spectrum, searched: Array, pfa: float) -> Candidates | None:
    """The lines that may reach `pfa` over the whole search, if there are any."""
    low, high = search_band(spectrum)
    count = min(round(1.5 * high) + 8, len(spectrum.coefficients))
    length = fft.next_fast_len(_OVERSAMPLING * count)
    step = 2 * count / length
    grid = np.arange(math.ceil(low / step), math.ceil(high / step))
    # In white noise, a line's height is about minus the log of its p-value in a search of one.
    # A long recording's line is judged by its own neighbours, which may be quieter than the floor.
    slack = 2 if count < WINDOW else 4
    height = max(math.log(len(grid) * (int(np.count_nonzero(searched)) or 1) / pfa) - slack, 0)
    hopeful = searched & _may_hold(spectrum, height, int(high))
    if not (hopeful.any() and grid.size):
        return None
    (near,) = nearby_maximum(hopeful).nonzero()
    floor = spectrum.floor[near]
    noise = _smooth_noise(spectrum.power[:count, near], floor)
    whitened = spectrum.coefficients[:count].take(near, axis=1) * (1 / np.sqrt(noise))
    whitened[0] = 0
    upper, lower = _sidebands(whitened, int(grid[0]), len(grid))
    # Along its best direction, a line holds the sum of its two sidebands' magnitudes.
    score = (np.abs(upper) + np.abs(lower)) * np.float32(0.5**0.5) if spectrum.is_complex else np.abs(upper)
    plain = score * np.sqrt(noise / floor)[np.minimum(np.rint(grid * step).astype(int), count - 1)]
    least, most = count * height**0.5, 3 + min(int(spectrum.duration_s) // 4, 28)
    # Whitening finds a weak line beside drift; the plain spectrum a strong one, whose skirts look like drift.
    on_peak = _peaks_in_range(plain * searched[near]) & hopeful[near]
    peaks = _highest(score, on_peak, least, most) | _highest(plain, on_peak, 3 * least, most - 2)
    if not peaks:
        return None
    rows, cells = np.array(sorted(peaks)).T
    at = grid[rows]
    if spectrum.is_complex:
        directions = np.exp(0.5j * np.angle(upper[rows, cells] * lower[rows, cells]))
    else:
        directions = np.ones(len(cells))
    return Candidates(near[cells], at * step, directions, noise[:, cells])


def _transform(coefficients: Array) -> Array:
    """The oversampled Fourier transform of the history that has these cosine coefficients."""
    length = fft.next_fast_len(_OVERSAMPLING * len(coefficients))
    return np.asarray(fft.fft(to_series(coefficients), length, axis=0))


def _sidebands(coefficients: Array, first: int, count: int) -> tuple[Array, Array]:
    """`_transform` at `count` frequencies from number `first` on, and at their negatives."""
    if len(coefficients) >= WINDOW:
        transform = _transform(coefficients)
        return transform[first : first + count], transform[-np.arange(first, first + count)]
    cosines, sines = real_product(_short_transform(len(coefficients), first, count), coefficients).reshape(
        2, count, -1
    )
    sines = sines * np.complex64(1j)
    return cosines + sines, cosines - sines


@lru_cache(maxsize=8)
def _short_transform(size: int, first: int, count: int) -> Array:
    """Some rows of `_transform` as a matrix, real parts over imaginary, which is quicker for short histories."""
    rows = _transform(np.eye(size, dtype=np.float32))[first : first + count]
    return np.vstack([rows.real, rows.imag])


def _may_hold(spectrum: Spectrum, height: float, highest: int) -> Array:
    """The cells with enough energy in some four neighbouring coefficients for a line of this height."""
    power = spectrum.power[1 : highest + 4]
    pairs = power[1:] + power[:-1]
    least = _COMPACT_SHARE * height * (1 if spectrum.is_complex else 2)
    return np.asarray((pairs[2:] + pairs[:-2]).max(axis=0) > least * spectrum.floor)


def _peaks_in_range(score: Array) -> Array:
    """Where a score of (frequencies, cells) is no lower than in the cells on either side."""
    on_peak = np.ones(score.shape, bool)
    on_peak[:, 1:] = score[:, 1:] >= score[:, :-1]
    on_peak[:, :-1] &= score[:, :-1] >= score[:, 1:]
    return on_peak


def _highest(score: Array, allowed: Array, least: float, most: int) -> set[tuple[int, int]]:
    """The frequency and cell of the highest peaks of `score`, one a cell, where they are allowed."""
    rows, cells = score.argmax(axis=0), np.arange(score.shape[1])
    heights = score[rows, cells] * allowed[rows, cells]
    return {(rows[cell], cell) for cell in (-heights).argsort()[:most].tolist() if heights[cell] > least}


def _smooth_noise(power: Array, floor: Array) -> Array:
    """A rough noise spectrum that ignores lines: the running geometric mean, or else the floor."""
    logs = np.log(power / floor + np.float32(0.1))
    logs[0] = 0
    sums = np.cumsum(logs, axis=0)
    k = np.arange(len(power))
    reach = np.minimum(np.maximum(k // 2, 3), WINDOW // 2)
    first, last = np.maximum(k - reach - 1, 0), np.minimum(k + reach, len(power) - 1)
    level = np.exp((sums[last] - sums[first]) / (last - first)[:, None].astype(np.float32))
    return np.asarray(floor * np.maximum(1.4 * level - 1, 1))
