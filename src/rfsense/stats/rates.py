"""Confidence intervals on counted rates."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from rfsense.core.errors import InputError

#: Half the width of a 95% interval, in standard deviations.
Z_95 = float(special.ndtri(0.975))


def rate_interval(hits: ArrayLike, trials: ArrayLike, confidence: float = 0.95) -> tuple[Any, Any]:
    """Clopper and Pearson's exact interval on a rate: two floats, or two arrays if a count is one.

    >>> from rfsense import stats
    >>> [round(bound, 4) for bound in stats.rate_interval(10, 1000)]
    [0.0048, 0.0183]
    """
    hits, trials = np.asarray(hits, dtype=float), np.asarray(trials, dtype=float)
    if not np.all((hits >= 0) & (hits <= trials)):
        raise InputError(f"{hits} hits in {trials} trials is impossible; give 0 ≤ hits ≤ trials")
    outside = tail_share(confidence)
    low = np.where(hits > 0, special.betaincinv(hits, trials - hits + 1, outside), 0.0)
    high = np.where(hits < trials, special.betainccinv(hits + 1, trials - hits, outside), 1.0)
    return (low, high) if low.ndim else (float(low), float(high))


def tail_share(confidence: float) -> float:
    """The probability left out on each side of an interval."""
    if not 0 < confidence < 1:
        raise InputError(f"confidence is {confidence:g}; give a fraction between 0 and 1, such as 0.95")
    return (1 - confidence) / 2
