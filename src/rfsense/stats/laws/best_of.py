"""The law of the largest of several values of one statistic, as in a search over timing."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rfsense.core.checks import check_pfa
from rfsense.stats.laws.base import Basis, Law
from rfsense.stats.special import Floats


@dataclass(frozen=True)
class BestOf(Law):
    """The most extreme of `count` values that each follow `single`, taken as independent (Šidák).

    Values that are correlated pass the threshold less often than it promises.
    """

    single: Law
    count: int

    @property
    def basis(self) -> Basis:
        return self.single.basis if self.count == 1 else "approximate"

    @property
    def lower_tail(self) -> bool:
        return self.single.lower_tail

    def threshold(self, pfa: float) -> float:
        return self.single.threshold(-math.expm1(math.log1p(-check_pfa(pfa)) / self.count))

    def log_p_value(self, statistic: ArrayLike) -> Floats:
        return log_any_of(self.single.log_p_value(statistic), self.count)


def log_any_of(log_p: Floats, count: float) -> Floats:
    """ln of the chance that any of `count` independent tests reaches `log_p`."""
    with np.errstate(divide="ignore"):
        exact = np.log(-np.expm1(count * np.log1p(-np.exp(log_p))))
    return np.where(log_p < -100, log_p + math.log(count), exact)  # where p might underflow
