"""Laws of the eigenvalues of W, the sum of m outer products of n-channel snapshots of white noise."""

import math
from dataclasses import dataclass

import numpy as np

from rfsense.stats.laws.base import FormulaLaw, check_size
from rfsense.stats.laws.wishart import jacobi_overlaps, laguerre_overlaps, log_any_above
from rfsense.stats.quadrature import log_integrate
from rfsense.stats.special import Floats, log_beta_prime_tail, log_poisson

MOST_CHANNELS = 128
MOST_SNAPSHOTS = 1e8
_SURELY_ABOVE = 3.3  # where this many eigenvalues are expected above a value, p is 1 to nine places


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

        values = simulate_statistic(self.statistic, self.n, self.m, getattr(self, "k", None), snr)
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
        return np.array([_log_share_tail(few, many, (1 - 1 / few) / (1 + each)) for each in odds])


def _log_share_tail(n: int, m: int, rest: float) -> float:
    """ln P(λ_max / trace > T) for T = 1 − rest.

    The trace is Gamma(N), N = nm, and independent of the ratio. Undoing its Laplace transform gives
    Γ(N) / 2πi · ∮ e^z z^−N Σ_r (−1)^(r+1) e_r(A(Tz)) dz around 0, where e_r is the r-th symmetric polynomial
    of A's eigenvalues, and r < 1 / T because no more eigenvalues can hold that share. On the circle through
    the first term's saddle point the integrand does not cancel, so the trapezoidal rule converges at once.
    """
    order = (n - 1) * (m - 1)
    if rest < (nearest := min(1e-8 * order, 0.01)):  # so near the bound, the tail is a power of 1 − T
        return _log_share_tail(n, m, nearest) + order * math.log(rest / nearest)
    share = 1 - rest
    radius = _saddle_radius(n, m, rest)
    sharpness = math.sqrt(radius * rest)
    points = math.ceil(7 * min(math.sqrt(radius), 2 * sharpness) + 20)
    angles = np.pi * (np.arange(min(points, math.ceil(13 / sharpness * points / np.pi))) + 0.5) / points
    z = radius * np.exp(1j * angles)
    above = laguerre_overlaps(n, m, share * z)
    log_weight = -log_poisson(n * m - 1, z)
    log_peak = float(log_weight[0].real + above.log_scale[0])
    scale = math.exp(above.log_scale[0])
    trace = np.einsum("kii->k", above.matrix)
    if scale * trace[0].real > _SURELY_ABOVE:
        return 0.0
    tail, symmetric, product = 0.0, trace, above.matrix
    size = np.linalg.norm(above.matrix, axis=(1, 2))
    for r in range(1, n):
        term = np.sum(np.exp(log_weight + r * above.log_scale - log_peak) * symmetric).real / points
        tail += term if r % 2 else -term
        # Faddeev and LeVerrier's recursion gives each symmetric polynomial from the one before.
        product = symmetric[:, None, None] * above.matrix - above.matrix @ product
        symmetric = np.einsum("kii->k", product) / (r + 1)
        symmetric[np.abs(symmetric) < 1e-14 * size ** (r + 1)] = 0  # rounding error alone
        if (r + 1) * share >= 1 or abs(symmetric[0]) * scale**r < 1e-11 * abs(trace[0]):
            break
    return log_peak + math.log(tail)


def _saddle_radius(n: int, m: int, rest: float) -> float:
    """Where z − N·ln z + ln trace A(Tz) is least, by zooming in on a grid."""
    low, high = math.log(n * m - 1), math.log(n * m / rest)
    while True:
        grid = np.linspace(low, high, 17)
        above = laguerre_overlaps(n, m, (1 - rest) * np.exp(grid))
        height = above.log_scale + np.log(np.einsum("kii->k", above.matrix))
        best = int(np.argmin(height - log_poisson(n * m - 1, np.exp(grid))))
        if grid[1] - grid[0] < (n * m) ** -0.5:
            return math.exp(grid[best])
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, 16)]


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
