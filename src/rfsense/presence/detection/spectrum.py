"""The slow-time spectrum of each range cell."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy import fft

from rfsense.core.types import Array
from rfsense.signals.series import squared

#: Slow movement is breathing between these frequencies: 6 to 70 a minute, with a margin at each end.
LOWEST_HZ, HIGHEST_HZ = 0.09, 1.25
#: An infant breathes up to 120 times a minute. That fast, a rhythm is breathing only if it is not a machine's.
FASTEST_HZ = 2.05

#: The slow spectrum is kept up to here, and to at least this many coefficients.
_KEPT_HZ, _KEPT_COEFFICIENTS = 6.0, 129
#: Movement this far below the strongest cell's is rounding error, even in a recording with no noise.
_DYNAMIC_RANGE = 1e-11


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
        median_to_mean = 1 / np.log(2) if self.is_complex else 1 / 0.455
        floor = median_to_mean * middle(self.power[len(self.power) // 2 :][-512:])
        return np.asarray(np.maximum(floor, _DYNAMIC_RANGE * self.power[1:].max() + 1e-18))

    @cached_property
    def typical_floor(self) -> float:
        """The floor of the median cell."""
        return float(middle(self.floor))

    @cached_property
    def drifting(self) -> float:
        """The share of the cells whose slowest coefficients stand clearly over the floor."""
        return np.count_nonzero(self.power[1:5].sum(axis=0) > 14 * self.floor) / len(self.floor)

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

    def holding(self, coefficients: Array) -> "Spectrum":
        """The same recording with other coefficients."""
        return replace(self, coefficients=coefficients)


def middle(values: Array) -> Array:
    """The middle value along the first axis: a median, several times faster on small arrays."""
    ordered = values.T.copy()
    ordered.sort()
    return np.asarray(ordered.T[len(values) // 2])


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


def slow_spectrum(moving: Array, still: Array, frame_rate: float) -> Spectrum:
    """The part of the coefficients `moving` that breathing can reach, with the still echo put back."""
    duration_s = len(moving) / frame_rate
    kept = moving[: max(_KEPT_COEFFICIENTS, round(2 * _KEPT_HZ * duration_s))].copy()
    kept[0] = still
    return Spectrum(kept, duration_s, len(moving))
