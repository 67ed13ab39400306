"""Laws of det W over a product of powers, W being the sum of m outer products of n-channel snapshots.

Both statistics are products V of independent Beta(aⱼ, bⱼ) variables, and small values mean a signal.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from rfsense.stats.laws.eigenvalues import GramLaw
from rfsense.stats.special import Floats, log_beta_prime_tail

# The path of the inverse Laplace transform: a hyperbola's step, its nodes, and its angle from the vertical.
_STEP = 0.07
_PATH = np.arange(_STEP / 2, 6, _STEP)
_LEAN = math.pi / 8


class _BetaProduct(GramLaw):
    @property
    @abstractmethod
    def _b(self) -> Floats:
        """The factors' second parameters."""

    @property
    def _a(self) -> Floats:
        return self.m - np.arange(1.0, self.n)

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def lower_tail(self) -> bool:
        return True

    @property
    def _mean(self) -> float:
        """E(−ln V)."""
        return float(np.sum(special.digamma(self._a + self._b) - special.digamma(self._a)))

    @property
    def _bulk(self) -> tuple[float, float]:
        return math.log(math.expm1(self._mean)), max(1, self._mean) / math.sqrt(self._b.sum())

    def _log_tail(self, odds: Floats) -> Floats:
        """Invert the Laplace transform: P(−ln V > y) = ∫ E(V^−s) e^−sy / s ds / 2πi, with 0 < Re s < min a.

        Left of the pole at 0 the same integral is that probability less 1. The path crosses the real axis
        at the saddle point and leans to the right, where e^−sy makes the integrand vanish.
        """
        a, b = self._a, self._b
        if self.n == 2:
            return log_beta_prime_tail(b[0], a[0], odds)
        y = np.maximum(np.log1p(odds), 1e-6 * self._mean)
        saddle = self._saddle(y)
        gap = a - saddle[:, None]
        width = (np.sum(special.zeta(2, gap) - special.zeta(2, gap + b), axis=1) + saddle**-2) ** -0.5
        turn = np.sin(_LEAN + 1j * _PATH)
        s = saddle[:, None] + width[:, None] * (turn - math.sin(_LEAN))
        shifted = a - s[..., None]
        log_moment = np.sum(special.loggamma(shifted) - special.loggamma(shifted + b), axis=-1)
        exponent = log_moment + np.sum(special.gammaln(a + b) - special.gammaln(a)) - s * y[:, None]
        peak = exponent[:, 0].real
        integrand = np.exp(exponent - peak[:, None]) / s * np.cos(_LEAN + 1j * _PATH)
        log_mass = peak + np.log(np.abs(integrand.real.sum(axis=1)) * width * _STEP / np.pi)
        return np.asarray(np.where(saddle > 0, log_mass, np.log1p(-np.exp(np.minimum(log_mass, -0.1)))))

    def _saddle(self, y: Floats) -> Floats:
        """Where E(V^−s) e^−sy / |s| is least, by bisection: above 0 if y is above the mean, else below."""
        a, b = self._a, self._b
        upper = y >= self._mean
        low, high = np.where(upper, 0, -2 * (b.sum() + 1) / y), np.where(upper, a[-1], 0)
        for _ in range(30):
            s = (low + high) / 2
            gap = a - s[:, None]
            rising = np.sum(special.digamma(gap + b) - special.digamma(gap), axis=1) > y + 1 / s
            low, high = np.where(rising, low, s), np.where(rising, s, high)
        return np.asarray((low + high) / 2)


@dataclass(frozen=True)
class Sphericity(_BetaProduct):
    """The sphericity test, det W / (trace W / n)ⁿ. A signal makes it small.

    W is the sum of the snapshots' outer products. H0: white Gaussian noise of unknown power, so that W is a
    complex Wishart matrix. H1: a source as well. Under H0 the statistic is a product of independent Beta
    variables.

    Args:
        n: Channels.
        m: Snapshots.

    References:
        J. W. Mauchly, "Significance test for sphericity of a normal n-variate distribution", Annals of
        Mathematical Statistics 11, 1940.
    """

    name = "sphericity"

    @property
    def _b(self) -> Floats:
        return np.arange(1.0, self.n) * (1 + 1 / self.n)


@dataclass(frozen=True)
class Hadamard(_BetaProduct):
    """The Hadamard ratio, det W over the product of its diagonal. A signal makes it small.

    W is the sum of the snapshots' outer products. H0: independent Gaussian noise of any power in each
    channel. H1: a source as well. Under H0 the statistic is a product of independent Beta variables.

    Args:
        n: Channels.
        m: Snapshots.

    References:
        A. Leshem and A.-J. van der Veen, "Multichannel detection of Gaussian signals with uncalibrated
        receivers", IEEE Signal Processing Letters 8, 2001.
    """

    name = "hadamard"

    @property
    def _b(self) -> Floats:
        return np.arange(1.0, self.n)
