"""From the cells of a segment to the evidence, −ln p, of each of its tests."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from rfsense.core.types import Array
from rfsense.radar.pipeline.measurement import Cells, Measurement, Meter, Pairing, cfar_ratios
from rfsense.radar.pipeline.methods import Sizes
from rfsense.radar.pipeline.plan import Plan
from rfsense.radar.pipeline.recalibration import Tail, fit_tail
from rfsense.stats.covariance import ESTIMATORS

#: Cells this unlikely are taken out of the training windows, so that they mask no weaker target.
_CENSOR_EVIDENCE = np.log(1e4)
#: A steering vector whose median energy rises this much more than the others' holds a target throughout.
_PERSISTENT_GAIN = 2.5
_TABLE_STEPS, _TABLE_END = 32, 80


@dataclass(frozen=True)
class Scores:
    """``(banks, steering vectors, cells)`` of each test, and the evidence in a training recording, if any."""

    statistic: Array
    evidence: Array
    found: Measurement
    training_evidence: Array | None = None


@dataclass(frozen=True)
class _Reference:
    """Cells that are mostly free of targets: their scores, those `dropped` from windows, and their tail."""

    scores: Scores
    dropped: Array | None
    tail: Tail | None


class Scorer:
    """Runs a plan on segment after segment."""

    def __init__(self, plan: Plan, jobs: int | None) -> None:
        self.plan, self.jobs = plan, jobs
        self.sizes = Sizes(
            plan.beams.dimension - plan.beams.interference_rank, plan.window.training_cells, plan.estimator
        )
        self.law = plan.method.law(self.sizes)

    def score(self, cells: Cells) -> Scores:
        """Score cells that train each other."""
        return self._reference(cells, displaced=False).scores

    def score_against(self, test: Cells, training: Cells, in_step: bool) -> Scores:
        """Score cells against a `training` recording, whose clutter may rise and fall `in_step` with theirs.

        If it does not, each test cell is a stranger to its window. The training cells that set the ranks
        and the tail then meet windows far from themselves too. That caution is wasted on a steering vector
        that plainly holds a target throughout, so there they keep their own windows.
        """
        window = self.plan.window
        roomy = training.length > 2 * (window.training_cells + window.guard_cells + 2) * window.spacing
        displaced = self.plan.recalibrate and roomy and not in_step
        reference = self._reference(training, displaced)
        found = self._measure(Pairing(test, training, window), reference.dropped)
        statistic, evidence = self._judge(found, reference.scores.found, reference.tail)
        if displaced and (persistent := _persistent(found, reference.scores.found)).any():
            near = self._reference(training, displaced=False)
            statistic_near, evidence_near = self._judge(found, near.scores.found, near.tail)
            statistic[persistent], evidence[persistent] = (
                statistic_near[persistent],
                evidence_near[persistent],
            )
        return Scores(statistic, evidence, found, reference.scores.evidence)

    def _reference(self, cells: Cells, displaced: bool) -> _Reference:
        pairing = Pairing(cells, cells, self.plan.window, displaced)
        dropped = None
        if self.plan.method.is_default and ESTIMATORS[self.plan.estimator or ""].robust:
            meter = self._meter(pairing)
            found = meter.measure()
            first = self.plan.method.statistic(found, found, self.sizes)
            dropped = self._evidence(first.max(axis=1)) > _CENSOR_EVIDENCE
            found = meter.measure(dropped)
        else:
            found = self._measure(pairing, None)
        statistic, evidence = self._judge(found, found, None)
        tail = (
            fit_tail(evidence, int(found.valid.sum()) // len(found.total)) if self.plan.recalibrate else None
        )
        return _Reference(Scores(*self._corrected(statistic, evidence, tail), found), dropped, tail)

    def _meter(self, pairing: Pairing) -> Meter:
        energies = partial(self.plan.method.energies, estimator=self.plan.estimator)  # type: ignore[call-arg]
        return Meter(pairing, self.plan.beams, energies, self.jobs)

    def _measure(self, pairing: Pairing, dropped: Array | None) -> Measurement:
        if self.plan.estimator is None:
            return cfar_ratios(pairing, self.plan.method.name)
        meter = self._meter(pairing)
        found = meter.measure()
        return found if dropped is None else meter.measure(dropped)

    def _judge(self, found: Measurement, reference: Measurement, tail: Tail | None) -> tuple[Array, Array]:
        statistic = self.plan.method.statistic(found, reference, self.sizes)
        evidence = self._evidence(statistic)
        if not (valid := found.valid).all():
            np.copyto(evidence, 0, where=~valid)
        return self._corrected(statistic, evidence, tail)

    def _corrected(self, statistic: Array, evidence: Array, tail: Tail | None) -> tuple[Array, Array]:
        """After recalibration one threshold fits all steering vectors only on the evidence itself."""
        if tail is None:
            return statistic, evidence
        evidence = tail.correct(evidence)
        return evidence, evidence

    def _evidence(self, statistic: Array) -> Array:
        if not self.plan.method.is_default:
            return np.minimum(-self.law.log_p_value(statistic), 1e6).astype(np.float32)
        slopes, offsets = self._table
        step = np.minimum(statistic * _TABLE_STEPS, len(slopes) - 1).astype(np.intp)
        evidence: Array = slopes.take(step)
        evidence *= statistic
        evidence += offsets.take(step)
        return evidence

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """The default's evidence as straight pieces of equal width, which need no search."""
        knots = np.arange(_TABLE_STEPS * _TABLE_END + 1) / _TABLE_STEPS
        evidence = -self.law.log_p_value(knots)
        slopes = np.diff(evidence) * _TABLE_STEPS
        return slopes.astype(np.float32), (evidence[:-1] - slopes * knots[:-1]).astype(np.float32)


def _persistent(found: Measurement, reference: Measurement) -> Array:
    """``(banks, steering vectors)``: where most cells under test hold more than the training cells do."""
    own, usual = (np.median(np.fmax(each.signal, 1e-30), axis=-1) for each in (found, reference))
    gain = own.astype(float) / usual
    return np.asarray(gain > _PERSISTENT_GAIN * np.median(gain))
