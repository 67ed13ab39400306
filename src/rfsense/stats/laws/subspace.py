"""Laws of subspace detectors: n channels, a rank-p signal, a rank-t interferer and k training vectors.

After whitening by the *sum* of the training outer products and projecting the interferer out, q is the
energy left and d its part in the signal subspace. The loss factor b = 1 / (1 + q − d) is
Beta(L + p, n − t − p) with L = k − n + t + 1, and τ = b·d is independent of it and Beta-prime(p, L).
Each detector compares τ with a function of b. The SNR is the whitened signal energy, sᴴR⁻¹s.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from rfsense.stats.laws.base import FormulaLaw, check_size
from rfsense.stats.laws.fluctuation import Target, snr_shape
from rfsense.stats.quadrature import log_integrate
from rfsense.stats.special import Floats, log_beta_prime_tail, log_logit_density

_MAX_CHANNELS = 1e5
_UNLIKELY = -100.0  # loss factors of a lower log density cannot add to any detection probability


def _check_ranks(law: "_Adaptive | NormalisedMatched", spare: int) -> None:
    """Require `spare` dimensions outside the signal and interference subspaces."""
    check_size(law, "n", 1 + spare, _MAX_CHANNELS)
    check_size(law, "p", 1, law.n - spare)
    check_size(law, "t", 0, law.n - law.p - spare)
    snr_shape(law.signal, 1)


@dataclass(frozen=True)
class NormalisedMatched(FormulaLaw):
    """The normalised matched filter: the share of the whitened energy that lies in the signal subspace.

    H0: Gaussian noise whose covariance is known but for its scale. H1: a signal in the subspace as well.
    Under H0 the statistic is Beta(p, n − t − p). The SNR is the signal's energy after whitening.

    Args:
        n: Channels.
        p: The rank of the signal subspace; 1 by default.
        t: The rank of the known interference, which is projected out first; 0 by default.
        signal: The signal's fluctuation, for a detection probability: ``constant``, ``gaussian``, or
            ``swerling0`` to ``swerling4``; ``constant`` by default.

    References:
        L. L. Scharf and B. Friedlander, "Matched subspace detectors", IEEE Trans. Signal Processing 42, 1994.
    """

    name = "nmf"
    n: int
    p: int = 1
    t: int = 0
    signal: str = "constant"

    def __post_init__(self) -> None:
        _check_ranks(self, spare=1)

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    def _log_tail(self, odds: Floats) -> Floats:
        return log_beta_prime_tail(self.p, self.n - self.t - self.p, odds)

    def _pd(self, pfa: float, snr: float) -> float:
        target = Target(snr, snr_shape(self.signal, 1))
        return float(target.beta_prime_tail(self.p, self.n - self.t - self.p, self._threshold_odds(pfa)))


@dataclass(frozen=True)
class _Adaptive(FormulaLaw):
    n: int
    k: float
    p: int = 1
    t: int = 0
    signal: str = "constant"

    def __post_init__(self) -> None:
        _check_ranks(self, spare=int(isinstance(self, Ace)))
        check_size(self, "k", self.n, 1e7, whole=False)

    @abstractmethod
    def _level(self, odds: Floats, loss: Floats, rest: Floats) -> Floats:
        """The threshold on τ at a loss factor b = `loss`; `rest` is 1 − b."""

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def _freedom(self) -> float:
        return self.k - self.n + self.t + 1

    @property
    def _costly(self) -> bool:
        return True

    @property
    def _bulk(self) -> tuple[float, float]:
        return math.log(self.p / self._freedom), 1.0

    def _log_tail(self, odds: Floats) -> Floats:
        return self._average(None, odds)

    def _pd(self, pfa: float, snr: float) -> float:
        target = Target(snr, snr_shape(self.signal, 1))
        return math.exp(self._average(target, np.array([self._threshold_odds(pfa)]))[0])

    def _average(self, target: Target | None, odds: Floats) -> Floats:
        """ln E_b P(τ > level), integrated over the logit of b."""
        spare = self.n - self.t - self.p

        def log_integrand(u: Floats, odds: Floats) -> Floats:
            log_density = log_logit_density(self._freedom + self.p, spare, u) if spare else np.zeros_like(u)
            loss = special.expit(u)
            level = self._level(odds, loss, special.expit(-u))
            log_tail = log_beta_prime_tail(self.p, self._freedom, level)
            if target is not None and (likely := log_density > _UNLIKELY).any():
                tail = target.beta_prime_tail(self.p, self._freedom, level[likely], loss[likely])
                log_tail[likely] = np.maximum(log_tail[likely], np.log(np.maximum(tail, 1e-300)))
            return log_density + log_tail

        if not spare:  # b is 1
            return log_integrand(np.full_like(odds, np.inf), odds)
        reach = 55 + np.log1p(odds)
        return log_integrate(log_integrand, odds, -reach, reach)


@dataclass(frozen=True)
class Kelly(_Adaptive):
    """Kelly's generalised likelihood-ratio test.

    H0: the test vector y and the training vectors are Gaussian, with one unknown covariance R. H1: y also
    holds a signal along the steering vector v. With S the sum of the training vectors' outer products, q =
    yᴴS⁻¹y is the whitened energy, and d = |vᴴS⁻¹y|² / vᴴS⁻¹v its part along v, or in the signal subspace. The
    statistic is d / (1 + q). Under H0 it is Beta(p, k − n + t + 1), whatever R is. The SNR is sᴴR⁻¹s for a
    signal s.

    Args:
        n: Channels.
        k: Training vectors.
        p: The rank of the signal subspace; 1 by default.
        t: The rank of the known interference, which is projected out first; 0 by default.
        signal: The signal's fluctuation, for a detection probability: ``constant``, ``gaussian``, or
            ``swerling0`` to ``swerling4``; ``constant`` by default.

    References:
        E. J. Kelly, "An adaptive detection algorithm", IEEE Trans. Aerospace and Electronic Systems 22, 1986.
    """

    name = "kelly"

    @property
    def _costly(self) -> bool:
        return False

    def _level(self, odds: Floats, loss: Floats, rest: Floats) -> Floats:
        return odds * np.ones_like(loss)

    def _log_tail(self, odds: Floats) -> Floats:
        return log_beta_prime_tail(self.p, self._freedom, odds)


@dataclass(frozen=True)
class Amf(_Adaptive):
    """The adaptive matched filter. Multiply its threshold by k if your covariance is S / k.

    H0: the test vector y and the training vectors are Gaussian, with one unknown covariance R. H1: y also
    holds a signal along the steering vector v. With S the sum of the training vectors' outer products, q =
    yᴴS⁻¹y is the whitened energy, and d = |vᴴS⁻¹y|² / vᴴS⁻¹v its part along v, or in the signal subspace. The
    statistic is d. Given the loss factor b = 1 / (1 + q − d), which is Beta(L + p, n − t − p) with L = k − n
    + t + 1, b·d is Beta-prime(p, L) under H0; the tail is an integral over b. The SNR is sᴴR⁻¹s for a signal
    s.

    Args:
        n: Channels.
        k: Training vectors.
        p: The rank of the signal subspace; 1 by default.
        t: The rank of the known interference, which is projected out first; 0 by default.
        signal: The signal's fluctuation, for a detection probability: ``constant``, ``gaussian``, or
            ``swerling0`` to ``swerling4``; ``constant`` by default.

    References:
        F. C. Robey, D. R. Fuhrmann, E. J. Kelly and R. Nitzberg, "A CFAR adaptive matched filter detector",
        IEEE Trans. Aerospace and Electronic Systems 28, 1992.
    """

    name = "amf"

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    def _level(self, odds: Floats, loss: Floats, rest: Floats) -> Floats:
        return odds * loss


@dataclass(frozen=True)
class Ace(_Adaptive):
    """The adaptive coherence estimator, which does not depend on the test vector's scale.

    H0: the test vector y and the training vectors are Gaussian, with one unknown covariance R. H1: y also
    holds a signal along the steering vector v. With S the sum of the training vectors' outer products, q =
    yᴴS⁻¹y is the whitened energy, and d = |vᴴS⁻¹y|² / vᴴS⁻¹v its part along v, or in the signal subspace. The
    statistic is d / q. Given the loss factor b = 1 / (1 + q − d), which is Beta(L + p, n − t − p) with L = k
    − n + t + 1, b·d is Beta-prime(p, L) under H0; the tail is an integral over b. The SNR is sᴴR⁻¹s for a
    signal s.

    Args:
        n: Channels.
        k: Training vectors.
        p: The rank of the signal subspace; 1 by default.
        t: The rank of the known interference, which is projected out first; 0 by default.
        signal: The signal's fluctuation, for a detection probability: ``constant``, ``gaussian``, or
            ``swerling0`` to ``swerling4``; ``constant`` by default.

    References:
        S. Kraut and L. L. Scharf, "The CFAR adaptive subspace detector is a scale-invariant GLRT", IEEE
        Trans. Signal Processing 47, 1999.
    """

    name = "ace"

    def _level(self, odds: Floats, loss: Floats, rest: Floats) -> Floats:
        return odds * rest


@dataclass(frozen=True)
class Rao(_Adaptive):
    """Rao's test, which rejects signals that lie off the steering vector.

    H0: the test vector y and the training vectors are Gaussian, with one unknown covariance R. H1: y also
    holds a signal along the steering vector v. With S the sum of the training vectors' outer products, q =
    yᴴS⁻¹y is the whitened energy, and d = |vᴴS⁻¹y|² / vᴴS⁻¹v its part along v, or in the signal subspace. The
    statistic is d / ((1 + q)(1 + q − d)). Given the loss factor b = 1 / (1 + q − d), which is Beta(L + p, n −
    t − p) with L = k − n + t + 1, b·d is Beta-prime(p, L) under H0; the tail is an integral over b. The SNR
    is sᴴR⁻¹s for a signal s.

    Args:
        n: Channels.
        k: Training vectors.
        p: The rank of the signal subspace; 1 by default.
        t: The rank of the known interference, which is projected out first; 0 by default.
        signal: The signal's fluctuation, for a detection probability: ``constant``, ``gaussian``, or
            ``swerling0`` to ``swerling4``; ``constant`` by default.

    References:
        A. De Maio, "Rao test for adaptive detection in Gaussian interference with unknown covariance matrix",
        IEEE Trans. Signal Processing 55, 2007.
    """

    name = "rao"

    def _level(self, odds: Floats, loss: Floats, rest: Floats) -> Floats:
        # b·τ / (1 + τ) > T needs b > T, and then τ > T / (b − T).
        with np.errstate(divide="ignore"):
            return odds / np.maximum(loss - odds * rest, 0)
