"""The approximate law of Tyler-whitened ACE combined with the rank of the cell's power in its scene."""

from dataclasses import dataclass

import numpy as np

from rfsense.stats.laws.base import Basis, FormulaLaw, check_size
from rfsense.stats.quadrature import log_integrate
from rfsense.stats.special import Floats, log_beta_prime_tail, log_logit_density


@dataclass(frozen=True)
class TylerAcePower(FormulaLaw):
    """−(n − 1)·ln(1 − ACE) − ln r, with r the share of the scene's `cells` at least as strong as this one.

    Tyler's estimator from k vectors is taken for a Wishart matrix of k·n / (n + 1), which it tends to as k
    grows. The whitened power q is then Beta-prime(n, L), with L = k·n / (n + 1) − n + 1.
    """

    name = "tyler-ace-power"
    n: int
    k: float
    cells: int

    def __post_init__(self) -> None:
        check_size(self, "n", 2, 1e4)
        check_size(self, "k", self.n + 1, 1e7, whole=False)
        check_size(self, "cells", 1, 1e15)

    @property
    def basis(self) -> Basis:
        return "approximate"

    @property
    def _costly(self) -> bool:
        return True

    @property
    def _bulk(self) -> tuple[float, float]:
        return 1.0, 0.5

    def _log_tail(self, odds: Floats) -> Floats:
        return log_integrate(self._log_integrand, odds, -40.0, 50 + odds / (self.n - 1))

    def _log_integrand(self, log_q: Floats, threshold: Floats) -> Floats:
        """The density of ln q times P(statistic > threshold | q) = [w(1 + q) / (1 + wq)]^(n − 1)."""
        freedom = self.k * self.n / (self.n + 1) - self.n + 1
        # Past e^−200 the rank is 1 / cells whatever the power.
        log_stronger = log_beta_prime_tail(self.n, freedom, np.exp(np.minimum(log_q, 600)))
        stronger = np.exp(np.maximum(log_stronger, -200))
        with np.errstate(divide="ignore"):
            rank_score = np.log(-np.expm1(self.cells * np.log1p(-stronger)) / stronger)
        log_w = np.minimum((rank_score - threshold) / (self.n - 1), 0)
        log_ratio = np.logaddexp(0, -log_q) - np.logaddexp(0, -log_q - log_w)
        return np.asarray(log_logit_density(self.n, freedom, log_q) + (self.n - 1) * log_ratio)
