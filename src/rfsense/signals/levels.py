"""A series that dwells at two levels, as a keyed amplitude or frequency does."""

import numpy as np

from rfsense.core.types import Array


def two_levels(values: Array) -> tuple[float, float, float]:
    """The two levels that fit `values` best, and the share of the variance that they explain (Otsu)."""
    ordered = np.sort(values)
    below, sums = np.arange(1, len(ordered)), np.cumsum(ordered)
    above = len(ordered) - below
    low, high = sums[:-1] / below, (sums[-1] - sums[:-1]) / above
    between = below * above * (high - low) ** 2 / len(ordered) ** 2
    best = between.argmax()
    return float(low[best]), float(high[best]), float(between[best] / (ordered.var() or 1))


def crossings(values: Array, low: float, high: float) -> tuple[Array, bool]:
    """The samples at which `values` pass from one level to the other, and whether they begin high."""
    before, after, _, begins_high = _passages(values, low, high)
    return (before + after) // 2, begins_high


def fine_crossings(values: Array, low: float, high: float) -> tuple[Array, bool]:
    """`crossings`, interpolated between the samples."""
    before, after, side, begins_high = _passages(values, low, high)
    return before + (after - before) * side[before] / (side[before] - side[after]), begins_high


def _passages(values: Array, low: float, high: float) -> tuple[Array, Array, Array, bool]:
    """The last sample that is clearly on one side and the first on the other, for each passage."""
    side = (values - (low + high) / 2) / (high - low or 1)
    sure = np.flatnonzero(np.abs(side) > 0.15)
    is_high = side[sure] > 0
    changes = np.flatnonzero(np.diff(is_high))
    return sure[changes], sure[changes + 1], side, bool(is_high[:1].any())
