"""ROC, Pd against SNR, required SNR and achieved Pfa of several detectors on the same draws."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.stats.detector import Detector
from rfsense.stats.montecarlo.engine import Runner
from rfsense.stats.rates import Z_95, rate_interval
from rfsense.studies.counting import Scorer, final_counts, largest_null_scores, running_counts
from rfsense.studies.crossings import find_crossings, points_to_add
from rfsense.studies.estimates import columns, rate_columns, ratio_columns, roc_thresholds
from rfsense.studies.findings import Row
from rfsense.studies.operating_points import Plan, sample_rare, thresholds
from rfsense.studies.scenes.base import NOISE_ONLY, FunctionScene, Scene, SceneFunction, Statistic
from rfsense.studies.sweep import Sweep

#: Names that the scene knows, or a mapping of labels to such names, to statistics or to `Detector`s.
Detectors = Mapping[str, str | Statistic | Detector] | Iterable[str]

#: The thresholds of an ROC: so many from a pilot run on noise, and so many more out to those asked for.
_ROC_POINTS, _ROC_TAIL_POINTS = 40, 6
_PILOT_TRIALS = 10_000
_MOST_REFINEMENTS = 8


@dataclass
class Curves:
    """Tables, each a list of rows with 95% intervals."""

    pd: list[Row] = field(default_factory=list)
    roc: list[Row] = field(default_factory=list)
    required_snr: list[Row] = field(default_factory=list)
    false_alarms: list[Row] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def measure(
    runner: Runner,
    scene: Scene | SceneFunction,
    detectors: Detectors,
    sweep: Sweep,
    label: str = "scene",
) -> Curves:
    """Measure detectors that decide between H0, the scene at an SNR of minus infinity, and H1, with a signal.

    Args:
        runner: Runs the trials, and holds the seed.
        scene: A built-in scene, or a function ``(rng, trials, snr_db)`` that returns the data of `trials`
            trials.
        detectors: Names that the scene knows, or a mapping of labels to such names, to `Detector`s, or to
            statistics that turn the data into ``(trials,)``.
        sweep: The SNRs, the rates and the precision.
        label: Measurements with the same label see the same random numbers; ``scene`` by default.

    Returns:
        Rows of Pd against SNR, the ROC, the required SNR and the achieved false-alarm rate, with 95%
        intervals.

    >>> def tone(rng, trials, snr_db):
    ...     return rng.standard_normal(trials) + 10 ** (snr_db / 20)
    >>> sweep = Sweep(snr_db=range(0, 16, 3), pfa=0.01, pd=0.5)
    >>> with Runner(jobs=1) as runner:
    ...     (found,) = measure(runner, tone, {"level": lambda x: x}, sweep).required_snr
    >>> found["required_snr_db_low"] < 7.33 < found["required_snr_db_high"]
    True
    """
    return run_plan(runner, prepare(scene, detectors, sweep, label, runner.device))


def prepare(
    scene: Scene | SceneFunction, detectors: Detectors, sweep: Sweep, label: str, device: Any
) -> Plan:
    """Check a measurement without starting it."""
    scene = scene if isinstance(scene, Scene) else FunctionScene(scene)
    given = detectors if isinstance(detectors, Mapping) else {name: name for name in detectors}
    if not given:
        raise InputError("detectors is empty; name at least one")
    names = [one for one in given.values() if isinstance(one, str)]
    if sweep.model == "fastest" and len(names) == len(given):
        scene = scene.reduced(names)
    chosen = {name: _named(scene, one) if isinstance(one, str) else one for name, one in given.items()}
    laws = [one.law if isinstance(one, Detector) else None for one in chosen.values()]
    statistics = {name: one.statistic if isinstance(one, Detector) else one for name, one in chosen.items()}
    signs = [-1 if law and law.lower_tail else 1 for law in laws]
    scorer = Scorer(scene, statistics, signs, scene.numbers, device)
    models = tuple(scene.tail_model(one) if isinstance(one, str) else None for one in given.values())
    plan = Plan(
        label, scorer, tuple(law if sweep.threshold == "law" else None for law in laws), sweep, models
    )
    scorer.try_out(sweep.snr_db)
    return plan


def _named(scene: Scene, name: str) -> Detector | Statistic:
    try:
        return scene.detector(name)
    except InputError as error:
        # The laws take parameters that are keys of the scene here, and no options of the command.
        raise InputError(f"detectors, {name}: {str(error).replace('`', '')}") from error


def run_plan(runner: Runner, plan: Plan) -> Curves:
    """Make a prepared measurement."""
    measurement = _Measurement(runner, plan)
    if plan.sweep.snr_db:
        is_precise, sharper = measurement.count_detections(), plan.sharpened()
        if sharper and not is_precise:  # the thresholds' own errors are too large
            return run_plan(runner, sharper)
    measurement.count_false_alarms()
    if plan.sweep.snr_db:
        measurement.tabulate()
        measurement.solve_for_snr()
    return measurement.curves


class _Measurement:
    """The counts of one plan, from which its tables are made.

    Counts are taken at every threshold in `levels`, ``(detectors, thresholds)``. Each pfa has three, its
    threshold and the ends of that threshold's interval; those of the ROC follow from `roc_start`. `alarms`
    holds the counts in noise, and `hits` those at each SNR.
    """

    def __init__(self, runner: Runner, plan: Plan) -> None:
        self.runner, self.plan, self.sweep = runner, plan, plan.sweep
        self.names = list(plan.scorer.statistics)
        self.curves = Curves()
        self.plain_rates = [pfa for pfa in self.sweep.pfa if self.sweep.shows(pfa) and not plan.is_rare(pfa)]
        self.null_trials = self.sweep.null_trials(min(self.plain_rates, default=0.01))
        self.operating = thresholds(runner, plan)
        self.levels = self.operating.reshape(len(self.names), -1)
        self.roc_start = self.levels.shape[1]
        if self.sweep.snr_db:
            self.levels = np.hstack([self.levels, self._roc_levels()])
        self.alarms = np.zeros(self.levels.shape, np.int64)
        self.trials = 0
        self.hits: dict[float, Array] = {}

    def _roc_levels(self) -> Array:
        size = min(self.null_trials, _PILOT_TRIALS)
        pilot = largest_null_scores(self.runner, f"{self.plan.label}: pilot", self.plan.scorer, size, size)
        levels = []
        for scores, asked in zip(pilot, self.operating[..., 0], strict=True):
            body = roc_thresholds(scores, _ROC_POINTS)
            top = np.nan_to_num([body[-1], max(body[-1], asked.max())])
            levels.append(
                [*np.resize(body, _ROC_POINTS), *np.linspace(top[0], top[1], _ROC_TAIL_POINTS), *asked]
            )
        return np.sort(levels)

    def _final_counts(self, kind: str, snr_db: list[float], trials: int) -> Array:
        return final_counts(
            self.runner, f"{self.plan.label}: {kind}", self.plan.scorer, snr_db, self.levels, trials
        )

    def count_false_alarms(self) -> None:
        """Measure each threshold's rate on draws that had no part in setting it."""
        self.alarms = self._final_counts("noise only", [NOISE_ONLY], self.null_trials)[0]
        for column, pfa in enumerate(self.sweep.pfa):
            for row, achieved in enumerate(self._achieved(column, pfa)):
                law = self.plan.laws[row]
                ratio = ratio_columns(achieved, pfa)
                threshold = float(self.plan.scorer.signs[row] * self.operating[row, column, 0])
                setting = {"threshold": threshold, "basis": law.basis if law else "measured"}
                self.curves.false_alarms.append(
                    {"detector": self.names[row], "pfa": pfa, **setting, **achieved, **ratio}
                )

    def _achieved(self, column: int, pfa: float) -> list[Row]:
        if self.plan.is_rare(pfa):
            label = f"{self.plan.label}: rate at pfa {pfa:g}"
            found = sample_rare(self.runner, label, self.plan, pfa, self.operating[:, column, 0].tolist())
            rates = [(one["rate"], one["rate_error"], one["trials"]) for one in found]
            return [
                {"trials": trials, "sampling": "importance"}
                | columns("achieved", rate, max(rate - error, 0), rate + error)
                for rate, error, trials in rates
            ]
        if self.sweep.trials is None and self.null_trials * pfa < (Z_95 / self.sweep.pfa_precision) ** 2:
            self.curves.warnings.append(
                f"measuring the rate at pfa {pfa:g} to ±{self.sweep.pfa_precision:.0%} takes more than "
                f"max_trials ({self.sweep.max_trials:,}), so its interval is wider; raise max_trials"
            )
        sampling = {"trials": self.null_trials, "sampling": "plain"}
        return [sampling | rate_columns("achieved", n, self.null_trials) for n in self.alarms[:, 3 * column]]

    def count_detections(self) -> bool:
        """Add trials at every SNR until the intervals are narrow enough, and tell whether they are."""
        precision, fixed = self.sweep.precision, self.sweep.trials
        # At this count, sampling takes up a ninth of the variance allowed; the rest is the thresholds'.
        most = fixed or min(math.ceil((1.5 * Z_95 / precision) ** 2), self.sweep.max_trials)
        label = f"{self.plan.label}: with a signal"
        counts = running_counts(self.runner, label, self.plan.scorer, self.sweep.snr_db, self.levels, most)
        for trials, hits in counts:
            self.trials, self.hits = trials, dict(zip(self.sweep.snr_db, hits, strict=True))
            if not fixed and self._widest(hits) <= precision:
                return True
            if not fixed and self._thresholds_too_rough(hits) and self.plan.sharpened():
                return False
        if not fixed:
            self.curves.warnings.append(
                f"detection probabilities are known to ±{self._widest(hits):.3g}, not ±{precision:g}; "
                "raise max_trials"
            )
        return bool(fixed)

    def tabulate(self) -> None:
        """Fill the tables of Pd and of the ROC."""
        self.curves.pd, self.curves.roc = list(self._pd_rows()), list(self._roc_rows())

    def _widest(self, hits: Array) -> float:
        """The half-width of the widest interval on a Pd, the ROC's included."""
        _, low, high = self._pd(hits)
        roc_low, roc_high = rate_interval(hits.flat[np.argmin(abs(2 * hits - self.trials))], self.trials)
        return float(max(np.max(high - low), roc_high - roc_low) / 2)

    def _thresholds_too_rough(self, hits: Array) -> bool:
        """Whether the thresholds' errors alone plainly use up the precision."""
        between = np.max(hits[..., 1 : self.roc_start : 3] - hits[..., 2 : self.roc_start : 3])
        return bool(between - math.sqrt(between) > 2 * self.sweep.precision * self.trials)

    def _pd(self, hits: Array) -> Array:
        """Pd and its interval, `(3, ..., detectors, pfas)`, allowing for a measured threshold's error."""
        counts = hits[..., : self.roc_start].reshape(*hits.shape[:-1], -1, 3)
        pd, at_lower, at_higher = np.moveaxis(counts / self.trials, -1, 0)
        low, high = rate_interval(counts[..., 0], self.trials)
        ends = pd - np.hypot(pd - low, pd - at_higher), pd + np.hypot(high - pd, at_lower - pd)
        return np.stack([pd, *ends]).clip(0, 1)

    def _pd_rows(self) -> Iterator[Row]:
        estimates = self._pd(np.array(list(self.hits.values())))
        for row, column, place in np.ndindex(len(self.names), len(self.sweep.pfa), len(self.hits)):
            yield {
                "detector": self.names[row],
                "pfa": self.sweep.pfa[column],
                "snr_db": self.sweep.snr_db[place],
                **columns("pd", *estimates[:, place, row, column]),
                "trials": self.trials,
            }

    def _roc_rows(self) -> Iterator[Row]:
        for row, name in enumerate(self.names):
            points = self.roc_start + np.unique(self.levels[row, self.roc_start :], return_index=True)[1]
            points = points[self.alarms[row, points] > 0][::-1]
            rates = [rate_columns("pfa", alarms, self.null_trials) for alarms in self.alarms[row, points]]
            for snr_db, hits in self.hits.items():
                found = hits[row, points]
                detections = zip(found / self.trials, *rate_interval(found, self.trials), strict=True)
                for level, rate, pd in zip(self.levels[row, points], rates, detections, strict=True):
                    point = {"threshold": float(self.plan.scorer.signs[row] * level), **rate}
                    yield {"detector": name, "snr_db": snr_db, **point, **columns("pd", *pd)}

    def solve_for_snr(self) -> None:
        """Find where each curve reaches each Pd, on the same draws at further SNRs close to that place."""
        if not self.sweep.pd:
            return
        for _ in range(_MOST_REFINEMENTS):
            crossings = self._crossings()
            wanted = points_to_add(crossings[:, 0], np.array(sorted(self.hits)))
            if not wanted:
                break
            self.hits.update(
                zip(wanted, self._final_counts("with a signal", wanted, self.trials), strict=True)
            )
        for row, column, goal in np.ndindex(len(self.names), len(self.sweep.pfa), len(self.sweep.pd)):
            # The lower edge of the band reaches a given Pd at the higher SNR.
            value, high, low = crossings[goal, :, row, column]
            point = {"detector": self.names[row], "pfa": self.sweep.pfa[column], "pd": self.sweep.pd[goal]}
            ends = (None if math.isnan(end) else end for end in (value, low, high))
            self.curves.required_snr.append(point | columns("required_snr_db", *ends))
        missed = [row["detector"] for row in self.curves.required_snr if row["required_snr_db"] is None]
        if missed:
            self.curves.warnings.append(
                f"a required SNR of {', '.join(dict.fromkeys(missed))} lies outside the sweep; widen snr_db"
            )

    def _crossings(self) -> Array:
        """Where Pd and the ends of its interval reach each goal: ``(goals, 3, detectors, pfas)``."""
        snr_db = np.array(sorted(self.hits))
        curves = self._pd(np.array([self.hits[level] for level in snr_db])).swapaxes(0, 1)
        return np.array([find_crossings(snr_db, curves, goal, self.trials) for goal in self.sweep.pd])
