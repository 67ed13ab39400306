"""What to measure, and how precisely."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from rfsense.core.checks import SMALLEST_PFA, check_choice
from rfsense.core.errors import InputError
from rfsense.core.types import Numbers
from rfsense.stats.rates import Z_95

MOST_POINTS = 1000
MOST_TRIALS = 10**12
SNR_LIMIT_DB = 200

#: With fewer false alarms to expect than this, a rate is not measured and a threshold not set.
FEWEST_ALARMS = 10
#: A threshold is never set from more false alarms than this, which bounds memory.
MOST_ALARMS = 100_000
#: Pd usually rises by less than this for each factor e in Pfa.
_ROC_SLOPE = 0.15


@dataclass(frozen=True)
class Sweep:
    """The SNRs and false-alarm probabilities to test, and the detection probabilities to find the SNR for.

    A run stops once every 95% interval on a detection probability is within ±`precision`, and that on a
    false-alarm probability within ±`pfa_precision` times the rate asked, or at `max_trials`. `trials` fixes
    the count instead. `threshold` is "law" to take thresholds from the detectors' laws where they have one,
    or "measured" to set them all from noise-only trials, which compares detectors at equal real rates.
    `model` is "fastest" to use a scene's low-dimensional equivalent where it has one, or "samples".
    """

    snr_db: Numbers = ()
    pfa: Numbers = 1e-3
    pd: Numbers = 0.9
    precision: float = 0.01
    pfa_precision: float = 0.1
    trials: int | None = None
    max_trials: int = 10**7
    threshold: str = "law"
    model: str = "fastest"

    def __post_init__(self) -> None:
        limits = {"snr_db": (-SNR_LIMIT_DB, SNR_LIMIT_DB), "pfa": (SMALLEST_PFA / 2, 1), "pd": (0, 1)}
        for name, (low, high) in limits.items():
            object.__setattr__(self, name, _points(name, getattr(self, name), low, high))
        if not self.pfa:
            raise InputError("pfa is empty; give at least one false-alarm probability, such as 1e-3")
        if self.snr_db and self.pd and self.pd[0] <= self.pfa[0]:
            raise InputError(f"pd cannot be {self.pd[0]:g}, which noise alone reaches; give one above pfa")
        number("precision", self.precision, 0, 0.5)
        number("pfa_precision", self.pfa_precision, 0, 1)
        object.__setattr__(self, "max_trials", whole("max_trials", self.max_trials, 100, MOST_TRIALS))
        if self.trials is not None:
            object.__setattr__(self, "trials", whole("trials", self.trials, 100, MOST_TRIALS))
        check_choice(self.threshold, ("law", "measured"), "threshold")
        check_choice(self.model, ("fastest", "samples"), "model")

    def quickened(self) -> "Sweep":
        """The same sweep at a rough precision."""
        trials = self.trials and min(self.trials, self._needed(min(self.pfa), 0.3))
        rough = {"precision": max(self.precision, 0.03), "pfa_precision": max(self.pfa_precision, 0.3)}
        return replace(self, trials=trials, **rough)  # type: ignore[arg-type]

    @property
    def limit(self) -> int:
        """The most trials of one kind."""
        return self.trials or self.max_trials

    def shows(self, pfa: float) -> bool:
        """Whether plain sampling can see enough false alarms at this rate."""
        return min(pfa, 1 - pfa) * self.limit >= FEWEST_ALARMS * (1 - 1e-9)

    def null_trials(self, pfa: float) -> int:
        """The noise-only trials that measure the rate `pfa`."""
        return self.trials or min(self._needed(pfa, self.pfa_precision), self.max_trials)

    @property
    def threshold_precision(self) -> float:
        """The relative error in rate at which a threshold takes up about half the variance allowed in Pd."""
        return min(self.pfa_precision, self.precision / (math.sqrt(2) * _ROC_SLOPE))

    def threshold_trials(self, pfa: float, effort: int) -> int:
        """The noise-only trials that set a threshold. A steep ROC calls for an `effort` above 1."""
        wanted = self.trials or effort * self._needed(pfa, self.threshold_precision)
        return min(wanted, self.limit, math.ceil(MOST_ALARMS / pfa))

    @staticmethod
    def _needed(pfa: float, precision: float) -> int:
        return math.ceil(max((Z_95 / precision) ** 2, FEWEST_ALARMS) / min(pfa, 1 - pfa))


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """Return a setting if it is a number strictly between the limits."""
    if not (_is_number(value) and low < float(value) < high):
        limits = f" above {low:g} and below {high:g}" if math.isfinite(low) else ""
        raise InputError(f"{name} cannot be {value!r}; give a number{limits}")
    return float(value)


def whole(name: str, value: Any, least: int, most: int) -> int:
    """Return a setting if it is a whole number within the limits. 1e6 counts as one."""
    if not (_is_number(value) and least <= float(value) <= most and value % 1 == 0):
        raise InputError(f"{name} cannot be {value!r}; give a whole number from {least:,} to {most:,}")
    return value if isinstance(value, int) else int(float(value))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _points(name: str, given: Any, low: float, high: float) -> tuple[float, ...]:
    several = isinstance(given, Sequence | np.ndarray) and not isinstance(given, str)
    values = given if several else [given]
    if len(values) > MOST_POINTS:
        raise InputError(f"{name} has {len(values):,} values; give at most {MOST_POINTS:,}")
    return tuple(sorted({number(name, value, low, high) for value in values}))
