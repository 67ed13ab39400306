"""The approximate law of the largest eigenvalue's share of the trace, after whitening by estimated noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfsense.stats.laws.base import Basis, check_size
from rfsense.stats.laws.eigenvalues import MaxEigenvalue, Roy, ScaledMaxEigenvalue, log_imbalance_tail
from rfsense.stats.special import Floats
from rfsense.stats.tabulation import TailTable

_LEVELS = -np.geomspace(1e-4, 600, 4000)


@dataclass(frozen=True)
class WhitenedEigenvalue(ScaledMaxEigenvalue):
    """λ_max / trace of W₀⁻¹W, with W₀ summed over k noise-only snapshots at any gain.

    The eigenvalues spread like those of a Wishart matrix of about 1 / (1/m + 1/k) snapshots, but the largest
    has a heavier tail. So each quantile of λ_max over the other eigenvalues is that Wishart matrix's,
    stretched by the ratio of Roy's quantile to the Wishart matrix's own. With few channels the trace takes
    up much of that tail, so the stretch is damped by an exponent chosen in simulation, which is 0 for two.
    """

    name = "whitened-eigenvalue"
    k: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_size(self, "k", 4 * self.n, 1e10)

    @property
    def basis(self) -> Basis:
        return "approximate"

    @property
    def statistic(self) -> str:
        return ScaledMaxEigenvalue.name

    @property
    def _costly(self) -> bool:
        return False

    @property
    def _pooled(self) -> float:
        return self.m * self.k / (self.m + self.k - min(self.n, self.m))

    @cached_property
    def _curve(self) -> TailTable:
        rank = min(self.n, self.m)
        pooled = round(self._pooled)
        share, root, largest = (
            law.table.invert(_LEVELS)
            for law in (
                ScaledMaxEigenvalue(self.n, pooled),
                Roy(self.n, self.m, self.k),
                MaxEigenvalue(self.n, pooled),
            )
        )
        stretch = (np.exp(root - largest) * pooled * (self.k - self.n + 1) / self.m) ** (1 - (2 / rank) ** 3)
        # λ_max over the mean of the others is 1 + rank · odds.
        odds = ((1 + rank * np.exp(share)) * stretch - 1) / rank
        rising = odds > np.maximum.accumulate(np.append(0, odds[:-1]))
        return TailTable(np.log(odds[rising]), _LEVELS[rising])

    def _log_tail(self, odds: Floats) -> Floats:
        if self.n == 2:
            return log_imbalance_tail(self._pooled, odds**2 / (1 + 2 * odds))
        return self._curve(np.log(odds))
