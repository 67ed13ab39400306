"""Laws of sliding-window CFAR: the cell under test over a noise level Z taken from k reference cells.

Each cell is the sum of `pulses` independent powers, and the SNR is per pulse.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from rfsense.core.errors import InputError
from rfsense.stats.laws.base import FormulaLaw, check_size
from rfsense.stats.laws.fluctuation import Target, snr_shape
from rfsense.stats.quadrature import log_integrate
from rfsense.stats.special import Floats, log_beta_prime_tail, log_gamma_tail, log_poisson


@dataclass(frozen=True)
class _Cfar(FormulaLaw):
    k: int
    pulses: int = field(default=1, kw_only=True)
    signal: str = field(default="gaussian", kw_only=True)

    def __post_init__(self) -> None:
        check_size(self, "k", 1, 1e6)
        check_size(self, "pulses", 1, 1e5)
        snr_shape(self.signal, self.pulses)

    @property
    def _bulk(self) -> tuple[float, float]:
        return 0.0, self.pulses**-0.5

    def _target(self, snr: float) -> Target:
        return Target(self.pulses * snr, snr_shape(self.signal, self.pulses))


@dataclass(frozen=True)
class CellAveraging(_Cfar):
    """Cell-averaging CFAR: the cell's power over the mean of its reference cells.

    H0: the cell and its reference cells hold independent Gaussian noise of one unknown power. H1: the cell
    holds a target as well. The SNR is per pulse. For one pulse, P(statistic > x) = (1 + x/k)^−k under H0.

    Args:
        k: Reference cells, on both sides together.
        pulses: Powers that are summed in each cell; 1 by default.
        signal: The signal's fluctuation, for a detection probability: ``constant``, ``gaussian``, or
            ``swerling0`` to ``swerling4``; ``gaussian`` by default.

    References:
        P. P. Gandhi and S. A. Kassam, "Analysis of CFAR processors in nonhomogeneous background", IEEE Trans.
        Aerospace and Electronic Systems 24, 1988.
    """

    name = "ca-cfar"

    def _log_tail(self, odds: Floats) -> Floats:
        return log_beta_prime_tail(self.pulses, self.k * self.pulses, odds / self.k)

    def _pd(self, pfa: float, snr: float) -> float:
        ratio = self._threshold_odds(pfa) / self.k
        return float(self._target(snr).beta_prime_tail(self.pulses, self.k * self.pulses, ratio))


class _OrderedCfar(_Cfar):
    """Z is one of several equal groups' means, picked by its rank."""

    @property
    @abstractmethod
    def _rank(self) -> tuple[int, int]:
        """Which group counts, from the smallest, and how many groups there are."""

    @abstractmethod
    def _single_pulse_log_tail(self, threshold: Floats) -> Floats:
        """The closed form that exists when nothing is integrated."""

    @property
    def _costly(self) -> bool:
        return self.pulses > 1

    def _log_tail(self, odds: Floats) -> Floats:
        if self.pulses == 1:
            return self._single_pulse_log_tail(odds)
        return self._average(None, odds)

    def _pd(self, pfa: float, snr: float) -> float:
        return math.exp(self._average(self._target(snr), np.array([self._threshold_odds(pfa)]))[0])

    def _average(self, target: Target | None, threshold: Floats) -> Floats:
        """ln E_Z P(cell > threshold · Z), integrated over u = ln Z."""

        def log_integrand(u: Floats, threshold: Floats) -> Floats:
            level = threshold * np.exp(u)
            log_tail = log_gamma_tail(self.pulses, level)
            if target is not None:
                tail = target.gamma_tail(self.pulses, np.minimum(level, 1e20))
                with np.errstate(divide="ignore"):
                    log_tail = np.maximum(log_tail, np.log(tail))
            return self._log_density(u) + log_tail

        return log_integrate(log_integrand, threshold, -np.log1p(threshold) - 40, math.log(self.pulses) + 4.5)

    def _log_density(self, u: Floats) -> Floats:
        rank, groups = self._rank
        cells = self.k // groups
        shape, total = cells * self.pulses, cells * np.exp(u)
        below = special.xlogy(rank - 1, special.gammainc(shape, total))
        above = (groups - rank) * log_gamma_tail(shape, total)
        own = log_poisson(shape, total) + math.log(shape)
        return np.asarray(below + own + above - special.betaln(rank, groups - rank + 1))


@dataclass(frozen=True)
class _TwoSided(_OrderedCfar):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.k % 2:
            raise InputError(f"{self.name}: k is {self.k}; it counts both sides, so give an even number")

    def _single_pulse_log_tail(self, threshold: Floats) -> Floats:
        half = self.k // 2
        tilt = 1 + threshold / half
        side = log_beta_prime_tail(half, half, tilt if self._rank[0] == 2 else 1 / tilt)
        return np.asarray(math.log(2) - half * np.log1p(threshold / half) + side)


@dataclass(frozen=True)
class GreatestOf(_TwoSided):
    """Greatest-of CFAR: the cell's power over the larger of the two sides' means.

    H0: the cell and its reference cells hold independent Gaussian noise of one unknown power. H1: the cell
    holds a target as well. The SNR is per pulse. Under H0 the statistic is a Gamma variable over the larger
    of two others.

    Args:
        k: Reference cells, on both sides together.
        pulses: Powers that are summed in each cell; 1 by default.
        signal: The signal's fluctuation, for a detection probability: ``constant``, ``gaussian``, or
            ``swerling0`` to ``swerling4``; ``gaussian`` by default.

    References:
        P. P. Gandhi and S. A. Kassam, "Analysis of CFAR processors in nonhomogeneous background", IEEE Trans.
        Aerospace and Electronic Systems 24, 1988.
    """

    name = "go-cfar"

    @property
    def _rank(self) -> tuple[int, int]:
        return 2, 2


@dataclass(frozen=True)
class SmallestOf(_TwoSided):
    """Smallest-of CFAR: the cell's power over the smaller of the two sides' means.

    H0: the cell and its reference cells hold independent Gaussian noise of one unknown power. H1: the cell
    holds a target as well. The SNR is per pulse. Under H0 the statistic is a Gamma variable over the smaller
    of two others.

    Args:
        k: Reference cells, on both sides together.
        pulses: Powers that are summed in each cell; 1 by default.
        signal: The signal's fluctuation, for a detection probability: ``constant``, ``gaussian``, or
            ``swerling0`` to ``swerling4``; ``gaussian`` by default.

    References:
        P. P. Gandhi and S. A. Kassam, "Analysis of CFAR processors in nonhomogeneous background", IEEE Trans.
        Aerospace and Electronic Systems 24, 1988.
    """

    name = "so-cfar"

    @property
    def _rank(self) -> tuple[int, int]:
        return 1, 2


@dataclass(frozen=True)
class OrderedStatistic(_OrderedCfar):
    """Ordered-statistic CFAR: the cell's power over the r-th smallest reference cell.

    H0: the cell and its reference cells hold independent Gaussian noise of one unknown power. H1: the cell
    holds a target as well. The SNR is per pulse. For one pulse, P(statistic > x) is the product of (k − i) /
    (k − i + x) for i from 0 to r − 1 under H0.

    Args:
        r: The rank of the reference cell that is used, counted from 1.
        k: Reference cells, on both sides together.
        pulses: Powers that are summed in each cell; 1 by default.
        signal: The signal's fluctuation, for a detection probability: ``constant``, ``gaussian``, or
            ``swerling0`` to ``swerling4``; ``gaussian`` by default.

    References:
        H. Rohling, "Radar CFAR thresholding in clutter and multiple target situations", IEEE Trans. Aerospace
        and Electronic Systems 19, 1983.
    """

    name = "os-cfar"
    r: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_size(self, "r", 1, self.k)

    @property
    def _rank(self) -> tuple[int, int]:
        return self.r, self.k

    def _single_pulse_log_tail(self, threshold: Floats) -> Floats:
        # Rohling's product of (k − i) / (k − i + T) over i < r, as a ratio of beta functions.
        rest = self.k - self.r + 1
        return np.asarray(special.betaln(rest + threshold, self.r) - special.betaln(rest, self.r))
