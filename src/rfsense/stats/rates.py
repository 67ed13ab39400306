"""Confidence intervals on counted rates."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from rfsense.core.errors import InputError
from rfsense.core.types import ScalarOrArray

#: Half the width of a 95% interval, in standard deviations.
Z_95 = float(special.ndtri(0.975))
#: The chance with which noise alone may pass for more than false alarms.
_SURPRISE = 1e-3


def rate_interval(
    hits: ArrayLike, trials: ArrayLike, confidence: float = 0.95
) -> tuple[ScalarOrArray, ScalarOrArray]:
    """The exact confidence interval on the probability behind a binomial count.

    Args:
        hits: How many trials succeeded: a number or an array.
        trials: How many independent trials were made; it broadcasts with `hits`.
        confidence: The least probability that the interval holds the true rate; 0.95 by default.

    Returns:
        The lower and the upper bound: floats, or arrays of the broadcast shape if a count is an array.

    References:
        C. J. Clopper and E. S. Pearson, "The use of confidence or fiducial limits illustrated in the case of
        the binomial", Biometrika 26, 1934.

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


def exceeds_chance(p_values: ArrayLike, tests: int, pfa: float) -> bool:
    """Whether detections with these p-values are too many, or the best too strong, to be false alarms.

    It allows for a law that is wrong by 2 times, and noise alone then passes about once in a thousand. A single
    test passes if it detects.

    >>> exceeds_chance([4e-4, 9e-4], 2000, 1e-3), exceeds_chance([1e-9], 2000, 1e-3)
    (False, True)
    """
    p_values = np.asarray(p_values)
    if not p_values.size or tests == 1:
        return bool(p_values.size)
    as_many = special.bdtrc(p_values.size - 1, tests, min(2 * pfa, (1 + pfa) / 2))
    return bool(min(as_many, 2 * tests * p_values.min()) < _SURPRISE)


def tail_share(confidence: float) -> float:
    """The probability left out on each side of an interval."""
    if not 0 < confidence < 1:
        raise InputError(f"confidence is {confidence:g}; give a fraction between 0 and 1, such as 0.95")
    return (1 - confidence) / 2
