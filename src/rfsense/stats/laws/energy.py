"""Laws of sums of squares: against a known noise power, or one estimated from noise-only samples."""

from abc import abstractmethod
from dataclasses import dataclass

from scipy import special

from rfsense.stats.laws.base import FormulaLaw, check_size
from rfsense.stats.laws.fluctuation import Target, snr_shape
from rfsense.stats.special import Floats, log_beta_prime_tail, log_gamma_tail


class GammaLaw(FormulaLaw):
    """A statistic that is a sum of unit exponentials in noise."""

    @property
    @abstractmethod
    def _terms(self) -> float:
        """How many exponentials."""

    @abstractmethod
    def _target(self, snr: float) -> Target:
        """What a signal of this SNR adds to the sum."""

    def _log_tail(self, odds: Floats) -> Floats:
        return log_gamma_tail(self._terms, odds)

    def _threshold_odds(self, pfa: float) -> float:
        return float(special.gammainccinv(self._terms, pfa))

    def _pd(self, pfa: float, snr: float) -> float:
        return float(self._target(snr).gamma_tail(self._terms, self._threshold_odds(pfa)))


@dataclass(frozen=True)
class Energy(GammaLaw):
    """The energy detector, Σ|x|² / σ², in noise of known power σ².

    H0: white Gaussian noise. H1: a signal as well. Under H0 the statistic is Gamma(n, 1). The SNR is per
    sample.

    Args:
        n: Complex samples or pulses that are summed.
        signal: The signal's fluctuation, for a detection probability: ``constant``, ``gaussian``, or
            ``swerling0`` to ``swerling4``; ``gaussian`` by default.

    References:
        H. Urkowitz, "Energy detection of unknown deterministic signals", Proc. IEEE 55, 1967.
    """

    name = "energy"
    n: float
    signal: str = "gaussian"

    def __post_init__(self) -> None:
        check_size(self, "n", 1, whole=False)
        snr_shape(self.signal, self.n)

    @property
    def _terms(self) -> float:
        return self.n

    def _target(self, snr: float) -> Target:
        return Target(self.n * snr, snr_shape(self.signal, self.n))


@dataclass(frozen=True)
class MatchedSubspace(GammaLaw):
    """The whitened energy in a known subspace.

    H0: Gaussian noise of known covariance. H1: a signal in the subspace as well. Under H0 the statistic is
    Gamma(p, 1). The SNR is the signal's whole energy after whitening.

    Args:
        p: The rank of the subspace; 1, the default, is the matched filter.
        signal: The signal's fluctuation, for a detection probability: ``constant``, ``gaussian``, or
            ``swerling0`` to ``swerling4``; ``constant`` by default.

    References:
        L. L. Scharf and B. Friedlander, "Matched subspace detectors", IEEE Trans. Signal Processing 42, 1994.
    """

    name = "matched-subspace"
    p: int = 1
    signal: str = "constant"

    def __post_init__(self) -> None:
        check_size(self, "p", 1)
        snr_shape(self.signal, 1)

    @property
    def _terms(self) -> float:
        return self.p

    def _target(self, snr: float) -> Target:
        return Target(snr, snr_shape(self.signal, 1))


@dataclass(frozen=True)
class RisGlrt(GammaLaw):
    """Σ|uᴴy|² over g groups of m whitened snapshots, along known directions. The SNR is per snapshot."""

    name = "ris-glrt"
    g: int
    m: int

    def __post_init__(self) -> None:
        check_size(self, "g", 1)
        check_size(self, "m", 1, 1e9 // self.g)

    @property
    def _terms(self) -> float:
        return self.g * self.m

    def _target(self, snr: float) -> Target:
        return Target(self.g * self.m * snr, self.g * self.m)


@dataclass(frozen=True)
class RisEnergy(RisGlrt):
    """Σ‖y‖² over g groups of m whitened n-channel snapshots. The SNR is per snapshot, over all channels."""

    name = "ris-energy"
    n: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_size(self, "n", 1, 1e9 // (self.g * self.m))

    @property
    def _terms(self) -> float:
        return self.n * self.g * self.m


@dataclass(frozen=True)
class EstimatedEnergy(FormulaLaw):
    """The energy detector, Σ|x|² over the mean power of noise-only samples.

    H0: white Gaussian noise. H1: a signal as well. Under H0 the statistic is k times Beta-prime(n, k). The
    SNR is per sample.

    Args:
        n: Complex samples that are summed.
        k: Noise-only samples.
        signal: The signal's fluctuation, for a detection probability: ``constant``, ``gaussian``, or
            ``swerling0`` to ``swerling4``; ``gaussian`` by default.
    """

    name = "estimated-energy"
    n: float
    k: float
    signal: str = "gaussian"

    def __post_init__(self) -> None:
        check_size(self, "n", 1, whole=False)
        check_size(self, "k", 1, 1e12, whole=False)
        snr_shape(self.signal, self.n)

    def _log_tail(self, odds: Floats) -> Floats:
        return log_beta_prime_tail(self.n, self.k, odds / self.k)

    def _pd(self, pfa: float, snr: float) -> float:
        target = Target(self.n * snr, snr_shape(self.signal, self.n))
        return float(target.beta_prime_tail(self.n, self.k, self._threshold_odds(pfa) / self.k))
