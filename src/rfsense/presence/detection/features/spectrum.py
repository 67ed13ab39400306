"""The slow-time spectrum of each range cell."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import fft

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.detection.features.order import median

#: Slow movement is breathing between these frequencies: 6 to 70 a minute, with a margin at each end.
LOWEST_HZ, HIGHEST_HZ = 0.09, 1.25
#: An infant breathes up to 120 times a minute. That fast, a rhythm is breathing only if it is not a machine's.
FASTEST_HZ = 2.05
#: The slowest and the fastest rate of a heart.
HEARTBEAT_HZ = 0.7, 3.0

#: The slow spectrum is kept up to here, and to at least this many coefficients.
_KEPT_HZ, _KEPT_COEFFICIENTS = 6.0, 129
#: Movement this far below the strongest cell's is rounding error, even in a recording with no noise.
_DYNAMIC_RANGE = 1e-11
#: A noise floor is the median of at most this many coefficients, which is exact enough.
FLOOR_COEFFICIENTS = 512
#: The median over the mean, for the power of complex and of real Gaussian noise.
_COMPLEX_MEDIAN, REAL_MEDIAN = np.log(2), 0.455


@dataclass(frozen=True)
class Spectrum:
    """The cosine transform of each cell along slow time, as (coefficients, cells).

    Coefficient k lies at k / (2 · duration) Hz. Coefficient 0 is the still echo, and the squares sum to the
    mean power. White noise and a random walk both have independent coefficients in this basis.
    """

    coefficients: Array
    duration_s: float
    frames: int

    @cached_property
    def power(self) -> Array:
        """The squared magnitude of each coefficient."""
        return squared(self.coefficients)

    @cached_property
    def profile(self) -> Array:
        """Each cell's mean power, still and moving together."""
        return np.asarray(self.power.sum(axis=0, dtype=float))

    @cached_property
    def floor(self) -> Array:
        """Each cell's noise power in one coefficient, from the median of the upper half."""
        upper = self.power[len(self.power) // 2 :][-FLOOR_COEFFICIENTS:]
        floor = median(upper) / (_COMPLEX_MEDIAN if self.is_complex else REAL_MEDIAN)
        return np.asarray(np.maximum(floor, _DYNAMIC_RANGE * self.power[1:].max() + 1e-18))

    @cached_property
    def typical_floor(self) -> float:
        """The floor of the median cell."""
        return float(median(self.floor))

    @cached_property
    def drifting_share(self) -> float:
        """The share of the cells whose four slowest coefficients hold 3.5 times the power that noise gives."""
        return np.count_nonzero(self.power[1:5].sum(axis=0) > 14 * self.floor) / len(self.floor)

    @cached_property
    def hz(self) -> Array:
        """The frequency of each coefficient."""
        return np.arange(len(self.coefficients)) / (2 * self.duration_s)

    @cached_property
    def slow_power(self) -> Array:
        """The power of each cell's movement up to the fastest breathing of an adult."""
        return np.asarray(self.power[1 : self.index(HIGHEST_HZ)].sum(axis=0))

    @property
    def is_complex(self) -> bool:
        """Whether the cells have a phase."""
        return self.coefficients.dtype.kind == "c"

    def index(self, hz: float) -> int:
        """The coefficient nearest to a frequency; at least 1, and at most one past the last."""
        return min(round(2 * hz * self.duration_s) or 1, len(self.coefficients))

    def band(self, low_hz: float, high_hz: float) -> slice:
        """The coefficients from one frequency to another, both included."""
        return slice(self.index(low_hz), self.index(high_hz) + 1)

    def series(self, cells: int | slice | Array = slice(None)) -> Array:
        """The history of some cells, low-passed to one sample for each coefficient."""
        return to_series(self.coefficients[:, cells])

    def with_coefficients(self, coefficients: Array) -> "Spectrum":
        """The same recording with other coefficients."""
        return Spectrum(coefficients, self.duration_s, self.frames)


def to_series(coefficients: Array) -> Array:
    """The history that has these cosine coefficients."""
    if len(coefficients) <= _KEPT_COEFFICIENTS:
        return real_product(_cosines(len(coefficients)), coefficients)
    return np.asarray(fft.idct(coefficients, axis=0, norm="ortho") * len(coefficients) ** 0.5)


@lru_cache(maxsize=8)
def _cosines(size: int) -> Array:
    """`to_series` as a matrix, which for short histories costs less than setting up a transform."""
    return np.asarray(fft.idct(np.eye(size), axis=0, norm="ortho") * size**0.5, np.float32)


def real_product(matrix: Array, values: Array) -> Array:
    """A real matrix times real or complex values, without making the matrix complex."""
    parts = np.ascontiguousarray(values).reshape(len(values), -1).view(values.real.dtype)
    return np.asarray((matrix @ parts).view(values.dtype).reshape(len(matrix), *values.shape[1:]))


def to_coefficients(series: Array) -> Array:
    """The inverse of `to_series`."""
    coefficients: Array = fft.dct(series, axis=0, norm="ortho")
    coefficients *= len(series) ** -0.5
    return coefficients


def upper_level(power: Array) -> Array:
    """Each cell's median power just above the middle of the spectrum, where little but noise is left."""
    return median(power[len(power) // 2 :][:FLOOR_COEFFICIENTS])


def slow_spectrum(moving: Array, still: Array, frame_rate: float) -> Spectrum:
    """The part of the coefficients `moving` that breathing can reach, with the still echo put back."""
    duration_s = len(moving) / frame_rate
    kept = moving[: max(_KEPT_COEFFICIENTS, round(2 * _KEPT_HZ * duration_s))].copy()
    kept[0] = still
    return Spectrum(kept, duration_s, len(moving))
