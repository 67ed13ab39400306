"""The approximate law of the largest eigenvalue's share of the trace, after whitening by estimated noise."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from rfsense.stats.laws.base import Basis, check_size
from rfsense.stats.laws.eigenvalues import MaxEigenvalue, Roy, ScaledMaxEigenvalue, log_imbalance_tail
from rfsense.stats.special import Floats
from rfsense.stats.tabulation import TailTable

#: The values of ln p at which quantiles are matched.
_LOG_P = -np.geomspace(1e-4, 600, 4000)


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

    def _log_tail(self, odds: Floats) -> Floats:
        if self.n == 2:
            return log_imbalance_tail(self._pooled, odds**2 / (1 + 2 * odds))
        return _stretched_table(self.n, self.m, self.k, round(self._pooled))(np.log(odds))


@lru_cache(maxsize=64)
def _stretched_table(n: int, m: int, k: int, pooled: int) -> TailTable:
    """The table of the Wishart matrix of `pooled` snapshots, with its quantiles stretched towards Roy's."""
    rank = min(n, m)
    share = ScaledMaxEigenvalue(n, pooled).table.invert(_LOG_P)
    root = Roy(n, m, k).table.invert(_LOG_P)
    largest = MaxEigenvalue(n, pooled).table.invert(_LOG_P)
    stretch = (np.exp(root - largest) * pooled * (k - n + 1) / m) ** (1 - (2 / rank) ** 3)
    # λ_max over the mean of the others is 1 + rank · odds.
    odds = ((1 + rank * np.exp(share)) * stretch - 1) / rank
    rising = odds > np.maximum.accumulate(np.append(0, odds[:-1]))
    return TailTable(np.log(odds[rising]), _LOG_P[rising])
