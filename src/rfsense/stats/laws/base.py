"""What every null law offers, and the machinery that derives it all from one tail formula."""

import math
from abc import ABC, abstractmethod
from functools import lru_cache
from numbers import Real
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rfsense.core.checks import check_pfa
from rfsense.core.errors import InputError
from rfsense.core.types import ScalarOrArray
from rfsense.core.units import from_db
from rfsense.stats.roots import solve_rising
from rfsense.stats.special import Floats
from rfsense.stats.tabulation import TailTable, tabulate

Basis = Literal["exact", "approximate", "calibrated"]

_SNR_LIMIT_DB = 400.0
_DIRECT_UP_TO = 32  # more values than this of a costly law are read from its table


class Law(ABC):
    """The distribution of a statistic under H0 (no signal), and where known under H1 (signal present).

    >>> from rfsense import stats
    >>> kelly = stats.law("kelly", n=8, k=32)
    >>> round(kelly.threshold(1e-4), 6), round(float(kelly.pd(1e-4, snr_db=13)), 4)
    (0.308169, 0.8119)
    >>> kelly.p_value([0.1, 0.4]).round(6)
    array([7.179e-02, 3.000e-06])
    """

    @property
    def basis(self) -> Basis:
        """Where the law comes from."""
        return "exact"

    @property
    def pd_basis(self) -> str:
        """Where the detection probability comes from."""
        return self.basis

    @property
    def lower_tail(self) -> bool:
        """Whether small values of the statistic, rather than large ones, mean a signal."""
        return False

    @abstractmethod
    def threshold(self, pfa: float) -> float:
        """The value that the statistic passes with probability `pfa` under H0."""

    @abstractmethod
    def log_p_value(self, statistic: ArrayLike) -> Floats:
        """The natural logarithm of `p_value`, which still ranks values whose p-value underflows."""

    def p_value(self, statistic: ArrayLike) -> Floats:
        """The probability under H0 of a statistic at least this extreme, for each value."""
        return np.exp(self.log_p_value(statistic))

    def detects(self, statistic: ArrayLike, pfa: float) -> NDArray[np.bool_]:
        """Which values are past the threshold, on the side that means a signal."""
        past = np.less if self.lower_tail else np.greater
        return np.asarray(past(statistic, self.threshold(pfa)))

    def pd(self, pfa: ArrayLike, snr_db: ArrayLike) -> ScalarOrArray:
        """The probability of passing the threshold under H1.

        Args:
            pfa: The false-alarm probability that sets the threshold: a number or an array.
            snr_db: The SNR as the law defines it: a number or an array.

        Returns:
            A float, or an array of the broadcast shape if either argument is one.
        """
        rates, levels = np.broadcast_arrays(np.asarray(pfa, dtype=float), np.asarray(snr_db, dtype=float))
        if not np.all(levels <= _SNR_LIMIT_DB):
            raise InputError(f"`snr_db` is {np.max(levels):g}; give a number up to {_SNR_LIMIT_DB:g} dB")
        pairs = zip(rates.flat, levels.flat, strict=True)
        values = np.array([self._pd(check_pfa(rate), float(from_db(level))) for rate, level in pairs])
        if np.isnan(values).any():
            raise InputError("these sizes are too large for this signal's detection probability; reduce them")
        result = np.clip(values.reshape(rates.shape), rates, 1)
        return result if result.ndim else float(result)

    def roc(self, snr_db: float, pfa: ArrayLike | None = None) -> tuple[Floats, Floats]:
        """The receiver operating characteristic at one SNR.

        Args:
            snr_db: The SNR as the law defines it.
            pfa: ``(rates,)``; by default 33 rates from 1e-8 to 0.9.

        Returns:
            The false-alarm and the detection probabilities, each ``(rates,)``.
        """
        rates = np.geomspace(1e-8, 0.9, 33) if pfa is None else np.asarray(pfa, dtype=float)
        return rates, self.pd(rates, snr_db)

    def required_snr_db(self, pd: float, pfa: float) -> float:
        """The SNR at which the detection probability reaches `pd`."""
        if not check_pfa(pfa) < pd < 1:
            raise InputError(f"pd is {pd:g}; give a probability above pfa ({pfa:g}) and below 1")
        within_db = 0.01 if self.pd_basis == "simulated" else 1e-8
        return solve_rising(lambda level: self.pd(pfa, level) - pd, 0.0, 5.0, within_db, _SNR_LIMIT_DB)

    def _pd(self, pfa: float, snr: float) -> float:
        raise InputError(
            "this law has no model of the signal, so it gives no detection probability; "
            "measure that on data with a signal, or with `rfsense study`"
        )


class FormulaLaw(Law):
    """A law given by a formula for its tail. Subclasses are frozen dataclasses of their parameters.

    The formula takes the statistic's *odds*, which run from 0 to infinity as the evidence for a signal
    grows: x − low for a statistic with no upper bound, else (x − low) / (high − x), inverted for a lower
    tail. Odds keep their precision when a threshold lies next to a bound.
    """

    name: ClassVar[str]

    @property
    def support(self) -> tuple[float, float]:
        """The bounds of the statistic."""
        return 0.0, math.inf

    @property
    def _costly(self) -> bool:
        """Whether the tail takes an integral or a matrix for each value."""
        return False

    @property
    def _bulk(self) -> tuple[float, float]:
        """A typical ln(odds) under H0 and its rough spread: where searches and tables start."""
        return 0.0, 1.0

    @abstractmethod
    def _log_tail(self, odds: Floats) -> Floats:
        """ln P(odds of the statistic > `odds`) under H0, for a vector of finite, positive odds."""

    @property
    def table(self) -> TailTable:
        """ln p against ln(odds), to about 1e-5. It is made on first use and kept."""
        return _table(self)

    def threshold(self, pfa: float) -> float:
        odds = self._threshold_odds(check_pfa(pfa))
        low, high = self.support
        if math.isinf(high):
            return low + odds
        return low + (high - low) * (1 if self.lower_tail else odds) / (1 + odds)

    def log_p_value(self, statistic: ArrayLike) -> Floats:
        odds = self._odds(np.asarray(statistic, dtype=float))
        inside = (odds > 0) & (odds < np.inf)
        if inside.all():
            return self._evaluate(odds.ravel()).reshape(odds.shape)
        result = np.where(odds > 0, -np.inf, odds)  # odds of 0 give 0, and NaN stays NaN
        result[inside] = self._evaluate(odds[inside])
        return result

    def _evaluate(self, odds: Floats) -> Floats:
        if self._costly and odds.size > _DIRECT_UP_TO:
            return self.table(np.log(odds))
        return np.minimum(self._log_tail(odds), 0) if odds.size else odds

    def _odds(self, statistic: Floats) -> Floats:
        low, high = self.support
        above = np.maximum(statistic - low, 0)
        if math.isinf(high):
            return above
        below = np.maximum(high - statistic, 0)
        with np.errstate(divide="ignore"):
            return below / above if self.lower_tail else above / below

    def _threshold_odds(self, pfa: float) -> float:
        return _solve_threshold(self, pfa)


@lru_cache(maxsize=4096)
def _solve_threshold(law: FormulaLaw, pfa: float) -> float:
    """Solve on the scale ln(−ln p), on which these tails are nearly straight lines in ln(odds)."""
    target = math.log(-math.log(pfa))

    def excess(u: float) -> float:
        return math.log(max(-law._log_tail(np.exp([u]))[0], 1e-20)) - target

    centre, spread = law._bulk
    return math.exp(solve_rising(excess, centre, 2 * spread, 1e-11 * spread, 300.0))


@lru_cache(maxsize=64)
def _table(law: FormulaLaw) -> TailTable:
    return tabulate(lambda u: law._log_tail(np.exp(u)), *law._bulk)


def check_size(law: FormulaLaw, name: str, low: float, high: float = 1e9, *, whole: bool = True) -> None:
    """Refuse a parameter outside [low, high], or a fraction where only a count makes sense."""
    value = getattr(law, name)
    if not isinstance(value, Real) or not low <= float(value) <= high or (whole and float(value) % 1):
        kind = "a whole number" if whole else "a number"
        shown = str(value).removesuffix(".0")
        raise InputError(f"{law.name}: `{name}` is {shown}; give {kind} from {low:,.10g} to {high:,.0f}")
    if not float(value) % 1:
        object.__setattr__(law, name, int(float(value)))
