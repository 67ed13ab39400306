"""Laws of the eigenvalues of W, the sum of m outer products of n-channel snapshots of white noise."""

import math
from dataclasses import dataclass

import numpy as np

from rfsense.stats.laws.base import FormulaLaw, check_size
from rfsense.stats.laws.share import log_share_tail
from rfsense.stats.laws.wishart import jacobi_overlaps, laguerre_overlaps, log_any_above
from rfsense.stats.quadrature import log_integrate
from rfsense.stats.special import Floats, log_beta_prime_tail

MOST_CHANNELS = 128
MOST_SNAPSHOTS = 1e8


@dataclass(frozen=True)
class GramLaw(FormulaLaw):
    """The law of a function of W.

    Its Pd is simulated, with a fixed seed, for one Gaussian source that has the same SNR in every channel.
    """

    n: int
    m: int

    def __post_init__(self) -> None:
        check_size(self, "n", 2, MOST_CHANNELS)
        check_size(self, "m", self.n, MOST_SNAPSHOTS)

    @property
    def _costly(self) -> bool:
        return self.n > 2

    @property
    def pd_basis(self) -> str:
        return "simulated"

    def _pd(self, pfa: float, snr: float) -> float:
        from rfsense.stats.laws.spiked import simulate_statistic

        reference = getattr(self, "k", None)  # the laws that whiten have this parameter
        values = simulate_statistic(self.statistic, self.n, self.m, reference, snr)
        return float(self.detects(values, pfa).mean())

    @property
    def statistic(self) -> str:
        """The function of W, or of W₀⁻¹W, by its name in `rfsense.stats.gram.STATISTICS`."""
        return self.name

    @property
    def _edge(self) -> tuple[float, float]:
        """Tracy and Widom's rough centre of the largest eigenvalue, and its spread as a fraction of that."""
        roots = math.sqrt(self.n) + math.sqrt(self.m)
        spread = (self.n**-0.5 + self.m**-0.5) ** (1 / 3) / roots
        return roots**2 * math.exp(-1.7 * spread), spread


def log_imbalance_tail(m: float, odds: Floats) -> Floats:
    """For two channels: ln P(D / (1 − D) > odds), with D = ((λ₁ − λ₂) / (λ₁ + λ₂))² ~ Beta(3/2, m − 1)."""
    return log_beta_prime_tail(1.5, m - 1, odds)


@dataclass(frozen=True)
class MaxEigenvalue(GramLaw):
    """The largest eigenvalue of W over the noise power.

    W is the sum of the snapshots' outer products. H0: white Gaussian noise of known power, so that W is a
    complex Wishart matrix. H1: a source as well.

    Args:
        n: Channels.
        m: Snapshots.
    """

    name = "max-eigenvalue"

    def __post_init__(self) -> None:
        check_size(self, "n", 1, MOST_CHANNELS)
        check_size(self, "m", 1, MOST_SNAPSHOTS)

    @property
    def _costly(self) -> bool:
        return True

    @property
    def _bulk(self) -> tuple[float, float]:
        return math.log(self._edge[0]), self._edge[1]

    def _log_tail(self, odds: Floats) -> Floats:
        above = laguerre_overlaps(min(self.n, self.m), max(self.n, self.m), np.minimum(odds, 1e100))
        return log_any_above(above.log_scale, above.matrix)


@dataclass(frozen=True)
class Roy(MaxEigenvalue):
    """Roy's largest root: the largest eigenvalue of W₀⁻¹W, with W₀ summed over k noise-only snapshots."""

    name = "roy"
    k: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_size(self, "k", self.n, 1e10)

    @property
    def statistic(self) -> str:
        return MaxEigenvalue.name

    @property
    def _bulk(self) -> tuple[float, float]:
        spare = self.k - self.n + 1
        return math.log(self._edge[0] / spare), math.hypot(self._edge[1], 0.5 / math.sqrt(spare))

    def _log_tail(self, odds: Floats) -> Floats:
        # With fewer snapshots than channels, the non-zero roots are those of a smaller problem.
        few, many = sorted((self.n, self.m))
        above = jacobi_overlaps(few, many, self.k - self.n + few, odds)
        return log_any_above(above.log_scale, above.matrix)


@dataclass(frozen=True)
class ScaledMaxEigenvalue(GramLaw):
    """The largest eigenvalue of W over its trace: the likelihood-ratio test for one source.

    W is the sum of the snapshots' outer products. H0: white Gaussian noise of unknown power, so that W is a
    complex Wishart matrix. H1: a source as well.

    Args:
        n: Channels.
        m: Snapshots.

    References:
        P. Bianchi, M. Debbah, M. Maida and J. Najim, "Performance of statistical tests for single-source
        detection using random matrix theory", IEEE Trans. Information Theory 57, 2011.
    """

    name = "scaled-max-eigenvalue"

    def __post_init__(self) -> None:
        check_size(self, "n", 2, MOST_CHANNELS)
        check_size(self, "m", 2, MOST_SNAPSHOTS)

    @property
    def support(self) -> tuple[float, float]:
        return 1 / min(self.n, self.m), 1.0

    @property
    def _bulk(self) -> tuple[float, float]:
        few, many = sorted((self.n, self.m))
        return math.log(2 / math.sqrt(few * many)), 0.6 * few ** (-2 / 3)

    def _log_tail(self, odds: Floats) -> Floats:
        few, many = sorted((self.n, self.m))
        if few == 2:
            return log_imbalance_tail(many, odds**2 / (1 + 2 * odds))
        return log_share_tail(few, many, (1 - 1 / few) / (1 + odds))


@dataclass(frozen=True)
class EigenvalueRatio(GramLaw):
    """The largest eigenvalue of W over the smallest.

    W is the sum of the snapshots' outer products. H0: white Gaussian noise of unknown power, so that W is a
    complex Wishart matrix. H1: a source as well.

    Args:
        n: Channels.
        m: Snapshots.

    References:
        Y. Zeng and Y.-C. Liang, "Eigenvalue-based spectrum sensing algorithms for cognitive radio", IEEE
        Trans. Communications 57, 2009.
    """

    name = "eigenvalue-ratio"

    def __post_init__(self) -> None:
        check_size(self, "n", 2, 64)
        super().__post_init__()

    @property
    def support(self) -> tuple[float, float]:
        return 1.0, math.inf

    @property
    def _smallest(self) -> float:
        """The rough size of the smallest eigenvalue."""
        return (math.sqrt(self.m + 1) - math.sqrt(self.n - 1)) ** 2

    @property
    def _bulk(self) -> tuple[float, float]:
        spread = 0.4 * self.n ** (-2 / 3) + 1 / (self.m - self.n + 1)
        return math.log(max(self._edge[0] / self._smallest - 1, math.sqrt(self.n / self.m))), spread

    def _log_tail(self, odds: Floats) -> Floats:
        if self.n == 2:
            return log_imbalance_tail(self.m, odds / 4 * (odds / (1 + odds)))
        # The integrand peaks where λ_min is the ratio's inverse of a value that λ_max can reach.
        reach = 1 + 20 / math.sqrt(self.m)
        low = np.log(self._smallest / (reach + odds)) - 40 / math.sqrt(self.m - self.n + 1)
        high = np.minimum(math.log(self.m * reach), np.log(40 * self._edge[0] * reach / (1 + odds)))
        return log_integrate(self._log_integrand, 1 + odds, low, high)

    def _log_integrand(self, u: Floats, ratio: Floats) -> Floats:
        """The density of ln λ_min at u, times the chance that another eigenvalue is `ratio` times larger."""
        x = np.exp(u).ravel()
        near = laguerre_overlaps(self.n, self.m, x)
        sign, log_all_above = np.linalg.slogdet(near.matrix)
        log_all_above += self.n * near.log_scale
        result = np.full(x.size, -np.inf)
        possible = (sign > 0) & (log_all_above > -28)
        if possible.any():
            inverse, f = np.linalg.inv(near.matrix[possible]), near.values[possible]
            g = np.einsum("kij,kj->ki", inverse, f)
            hazard = np.einsum("ki,ki->k", f, g)
            # Given an eigenvalue at x and none below, the others form a determinantal process of this kernel.
            others = inverse - g[:, :, None] * g[:, None, :] / hazard[:, None, None]
            far = laguerre_overlaps(self.n, self.m, (np.exp(u) * ratio).ravel()[possible])
            log_far = log_any_above(far.log_scale - near.log_scale[possible], others @ far.matrix)
            log_density = (log_all_above + near.log_value_scale - near.log_scale)[possible] + np.log(hazard)
            result[possible] = log_density + log_far
        return result.reshape(u.shape)
