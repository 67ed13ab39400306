"""Each detector's threshold at each false-alarm probability: from its law, or measured on noise."""

import math
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.stats.laws.base import Law
from rfsense.stats.montecarlo.engine import Runner
from rfsense.stats.rates import Z_95
from rfsense.studies.counting import Scorer, largest_null_scores
from rfsense.studies.sweep import FEWEST_ALARMS, Sweep

if TYPE_CHECKING:
    from rfsense.stats.montecarlo.importance import GammaModel

#: Past this many trials, importance sampling takes over if every detector has a model for it.
_PLAIN_TRIALS = 4_000_000
#: A measured threshold gets at most this many times its first number of trials.
_MOST_EFFORT = 16


@dataclass(frozen=True)
class Plan:
    """One scene's measurement, checked and ready to run. A detector whose law is None gets measured."""

    label: str
    scorer: Scorer
    laws: tuple[Law | None, ...]
    sweep: Sweep
    models: tuple["GammaModel | None", ...]
    effort: int = 1

    def __post_init__(self) -> None:
        measured = [name for name, law in zip(self.scorer.statistics, self.laws, strict=True) if law is None]
        for pfa in self.sweep.pfa:
            if measured and not self.sweep.shows(pfa) and not self.is_rare(pfa):
                setting = "trials" if self.sweep.trials else "max_trials"
                raise InputError(
                    f"pfa {pfa:g} is out of reach: the threshold of {measured[0]!r} is measured, which takes "
                    f"{FEWEST_ALARMS / min(pfa, 1 - pfa):.3g} trials or more, but {setting} is "
                    f"{self.sweep.limit:,}; raise {setting} or pfa"
                )

    def is_rare(self, pfa: float) -> bool:
        """Whether this rate is found by importance sampling."""
        costly = self.sweep.trials is None and self.sweep.null_trials(pfa) > _PLAIN_TRIALS
        return all(self.models) and (costly or not self.sweep.shows(pfa))

    def sharpened(self) -> "Plan | None":
        """The plan with more trials behind its measured thresholds, if the limits allow any."""
        trials, effort = self.sweep.threshold_trials, 4 * self.effort
        room = any(self.is_rare(p) or trials(p, effort) > trials(p, self.effort) for p in self.sweep.pfa)
        if None in self.laws and room and effort <= _MOST_EFFORT:
            return replace(self, effort=effort)
        return None


def thresholds(runner: Runner, plan: Plan) -> Array:
    """Thresholds on the scores, `(detectors, pfas, 3)`: the value, then the ends of its 95% interval."""
    found = np.empty((len(plan.laws), len(plan.sweep.pfa), 3))
    for column, pfa in enumerate(plan.sweep.pfa):
        if None in plan.laws:
            found[:, column] = _measured(runner, plan, pfa)
        for row, law in enumerate(plan.laws):
            if law is not None:
                found[row, column] = plan.scorer.signs[row] * law.threshold(pfa)
    return found


def _measured(runner: Runner, plan: Plan, pfa: float) -> Array:
    label = f"{plan.label}: thresholds at pfa {pfa:g}"
    if plan.is_rare(pfa):
        found = sample_rare(runner, label, plan, pfa, [None] * len(plan.laws))
        return np.array([[one[f"threshold{end}"] for end in ("", "_low", "_high")] for one in found])
    trials = plan.sweep.threshold_trials(pfa, plan.effort)
    # The r-th largest of n null scores is exceeded with probability r / (n + 1) on average.
    rank, spread = round(pfa * (trials + 1)), math.ceil(Z_95 * math.sqrt(trials * pfa * (1 - pfa)))
    ranks = np.clip([rank, rank + spread, rank - spread], 1, trials)
    return np.asarray(largest_null_scores(runner, label, plan.scorer, trials, int(ranks.max()))[:, ranks - 1])


def sample_rare(runner: Runner, label: str, plan: Plan, pfa: float, check: list[Any]) -> list[dict[str, Any]]:
    """For each detector, the fields of `RareThreshold`; `rate` is that of its threshold in `check`."""
    precision = min(plan.sweep.threshold_precision, 0.05) / math.sqrt(plan.effort)
    return runner.map(label, partial(_sample_rare, pfa, precision), zip(plan.models, check, strict=True))


def _sample_rare(pfa: float, precision: float, rng: np.random.Generator, item: Any) -> dict[str, Any]:
    from rfsense.stats.montecarlo.importance import importance_threshold

    model, check = item
    return asdict(importance_threshold(model, pfa, precision=precision, check=check, seed=rng))
