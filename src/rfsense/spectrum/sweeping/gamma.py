"""The law of a logged level.

A level is the mean of some number of exponential variables, so it follows a gamma law. That number, the law's
shape, is learnt from the log, because a log's own count of samples means something else in each tool.
"""

from functools import cache

import numpy as np
from scipy import special

from rfsense.core.types import Array

_SHAPES = np.geomspace(0.3, 1e6, 200)
#: One standard deviation below the median, in a normal law.
LOW_SHARE = 0.16
#: Smaller differences are a value that was written twice, and fewer of them tell nothing.
_SAME_DB, _FEWEST_DIFFERENCES = 1e-4, 8
#: The spread is taken from this share of the differences, the smallest, since signals add large ones.
_SMALL_SHARE = 0.4


def quantile(shape: Array | float, share: Array | float) -> Array:
    """The value under which `share` of a gamma law of mean one lies."""
    return np.asarray(special.gammaincinv(shape, share) / shape)


def spread_db(shape: float) -> float:
    """The standard deviation of a gamma variable in decibels."""
    return float(10 / np.log(10) * np.sqrt(special.polygamma(1, shape)))


def shape_of_differences(differences: Array, cells: int) -> float:
    """The shape that explains `differences` in decibels, each of which adds or subtracts `cells` levels.

    It errs towards a wider spread, by 5% and by three times the estimate's relative error.
    """
    sizes = np.abs(differences[np.abs(differences) > _SAME_DB])
    if len(sizes) < _FEWEST_DIFFERENCES:
        return 1.0
    spread = np.quantile(sizes, _SMALL_SHARE) / special.ndtri((1 + _SMALL_SHARE) / 2) / np.sqrt(cells)
    margin = 1.05 + 3 / np.sqrt(len(sizes))
    return float(np.interp(-spread * margin, -_spreads_db(), _SHAPES))


def shape_of_lower_half(ratio: float) -> float:
    """The shape whose quantile `LOW_SHARE` is `ratio` times its median."""
    return float(np.interp(ratio, _lower_ratios(), _SHAPES))


@cache
def _spreads_db() -> Array:
    return np.array([spread_db(shape) for shape in _SHAPES])


@cache
def _lower_ratios() -> Array:
    return np.asarray(quantile(_SHAPES, LOW_SHARE) / quantile(_SHAPES, 0.5))
