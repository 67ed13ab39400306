"""The blind GLRT's statistic and its null law."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from rfsense.stats.laws.base import FormulaLaw
from rfsense.stats.registry import law
from rfsense.stats.special import Floats


def group_likelihood(largest: Floats, snapshots: int) -> Floats:
    """T·(λ − 1 − ln λ), λ clipped at 1: one group's log-likelihood ratio at the estimates of eqs. 9 to 12."""
    excess = np.maximum(largest - 1, 0)
    return np.asarray(snapshots * (excess - np.log1p(excess)))


@dataclass(frozen=True)
class GroupLikelihood(FormulaLaw):
    """The sum of `group_likelihood` over g groups of m white n-antenna snapshots.

    One group's law follows from that of the largest eigenvalue, and their sum from a saddlepoint.
    """

    name = "group-likelihood"
    n: int
    m: int
    g: int

    @property
    def _bulk(self) -> tuple[float, float]:
        return float(np.log(self.n * self.g)), 0.5

    def _one_group(self, value: Floats) -> Floats:
        deviance = np.maximum(value / self.m, 1e-20)
        excess = np.sqrt(2 * deviance) + deviance
        for _ in range(6):  # Newton's method undoes `group_likelihood`
            excess -= (excess - np.log1p(excess) - deviance) * (1 + 1 / excess)
        return law("max-eigenvalue", n=self.n, m=self.m).log_p_value(self.m * (1 + excess))

    @cached_property
    def _tail(self) -> tuple[Floats, Floats]:
        """Values of the sum and their ln p: one group's law is put in bins, and tilted exponentially."""
        edges = np.linspace(1e-3, np.sqrt(4 * self.n + 400), 2000) ** 2
        above = np.exp(self._one_group(edges))
        values = np.r_[0, (edges[1:] + edges[:-1]) / 2]
        log_mass = np.log(np.maximum(-np.diff(above, prepend=1), 1e-300))
        reach = np.geomspace(0.003, 1, 150)
        tilts = np.r_[-3 * reach[::-1], reach[:100], np.linspace(reach[100], 0.999, 200)]
        exponents = log_mass + np.outer(tilts, values)
        cumulant = special.logsumexp(exponents, axis=1) - special.logsumexp(log_mass)
        tilted = special.softmax(exponents, axis=1)
        mean = tilted @ values
        variance = np.sum(tilted * (values - mean[:, None]) ** 2, axis=1)
        root = np.sign(tilts) * np.sqrt(2 * self.g * (tilts * mean - cumulant))
        deviate = root + np.log(tilts * np.sqrt(self.g * variance) / root) / root  # Barndorff-Nielsen's r*
        return self.g * mean, special.log_ndtr(-deviate)

    def _log_tail(self, odds: Floats) -> Floats:
        if self.g == 1:
            return self._one_group(odds)
        sums, log_tail = self._tail
        return np.asarray(
            np.interp(odds, np.r_[0, sums], np.r_[0, log_tail]) - np.maximum(odds - sums[-1], 0)
        )
