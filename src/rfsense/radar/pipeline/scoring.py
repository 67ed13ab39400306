"""From the cells of a segment to the evidence, −ln p, of each of its tests."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.ndimage import uniform_filter1d

from rfsense.core.types import Array
from rfsense.radar.pipeline.beams import Beams
from rfsense.radar.pipeline.cfar_ratios import cfar_ratios
from rfsense.radar.pipeline.edges import level_runs
from rfsense.radar.pipeline.evidence import Sizes, energies_of, law_of, statistic_of
from rfsense.radar.pipeline.measurement import Cells, Measurement, Meter, Pairing
from rfsense.radar.pipeline.plan import Plan
from rfsense.radar.pipeline.power_rank import relative_to_neighbours
from rfsense.radar.pipeline.windows import Window
from rfsense.stats.calibration.scene import Tail, fit_tail
from rfsense.stats.covariance import ESTIMATORS

#: Cells this unlikely are taken out of the training windows, so that they mask no weaker target.
_CENSOR_EVIDENCE = np.log(1e4)
#: A steering vector whose median energy rises this much more than the others' holds a steady signal.
_STEADY_GAIN = 2.5
#: The lesser of two tests is biased low, so the second counts only where it is lower by this much evidence.
_OWN_SLACK = 2.0
#: A signal lasts if it has this much evidence in this share of a run of so many cells, and seldom strays.
_LASTING_EVIDENCE, _LASTING_SHARE, _LASTING_CELLS, _STRAYING = 6.0, 0.3, 97, 0.04
#: Within these bounds, a ratio of two recordings' energies is put down to targets and not to their gain.
_SAME_GAIN = (0.9, 1.6)
_CELLS_FOR_GAIN = 64
_CHUNK = 1 << 15
#: The default's law is tabulated at so many points a unit of its statistic, up to this value.
_TABLE_STEPS, _TABLE_END = 32, 80


@dataclass(frozen=True)
class Scores:
    """Each test's result, as ``(banks, steering vectors, cells)``.

    With a training recording there are also its own evidence, and which steering vectors hold a `steady`
    signal.
    """

    statistic: Array
    evidence: Array
    found: Measurement
    training_evidence: Array | None = None
    steady: Array | None = None
    trained: Measurement | None = None

    def corrected(self, tail: Tail | None) -> "Scores":
        """After recalibration, only the evidence itself has one threshold for all steering vectors."""
        if tail is None:
            return self
        evidence = tail.correct(self.evidence)
        return replace(self, statistic=evidence, evidence=evidence)


class Scorer:
    """Runs a plan on segment after segment, each on `jobs` threads."""

    def __init__(self, plan: Plan, jobs: int | None) -> None:
        self.plan, self.jobs = plan, jobs
        dimension = plan.beams.dimension - plan.beams.interference_rank
        self.sizes = Sizes(dimension, plan.window.training_cells, plan.estimator)
        self.law = law_of(plan.method, self.sizes)
        self._levels_runs = plan.recalibrate and not plan.along_time

    def score(self, cells: Cells) -> Scores:
        """Score cells that train each other."""
        found, _ = self._measure_own(cells, self.plan.window)
        judged = found
        if self.plan.along_time and self.plan.method.is_default:
            judged = relative_to_neighbours(found, cells.length)
        scores = replace(self._level(self._scores(judged, judged, cells), cells), found=found)
        return scores.corrected(self._tail(scores, cells))

    def score_against(self, test: Cells, training: Cells, in_step: bool) -> Scores:
        """Score cells against a `training` recording, whose clutter may rise and fall `in_step` with theirs.

        If it does not, nearby training cells would promise a better fit than a test cell gets, so windows
        are spread over the whole recording. A steering vector that plainly holds a signal throughout has no
        false alarms to guard against, and keeps the nearby windows and the plain law.
        """
        near = self.plan.window
        wide = near if in_step or not self.plan.recalibrate else near.spread_over(training.length)
        scores, trained = self._score_both(test, training, wide)
        tail = self._tail(trained, training)
        scores = replace(
            scores.corrected(tail), training_evidence=trained.corrected(tail).evidence, trained=trained.found
        )
        if wide == near:
            return scores
        if self.plan.method.is_default and near.fits(test.length):
            # The clutter may also come in bursts that the training never saw, and that only its neighbours show.
            own = self.score(test).evidence + _OWN_SLACK
            is_passing = ~_lasts(scores.evidence, self.plan.beams, test.length)
            np.minimum(scores.evidence, own, out=scores.evidence, where=is_passing)
        gains = _gains(scores.found, trained.found)
        if (steady := gains > _STEADY_GAIN * np.median(gains)).any():
            scores.evidence[steady] = self._score_both(test, training, near)[0].evidence[steady]
            return replace(scores, steady=steady)
        return scores

    def _score_both(self, test: Cells, training: Cells, window: Window) -> tuple[Scores, Scores]:
        reference, dropped = self._measure_own(training, window)
        pairing = Pairing(test, training, window)
        if self.plan.estimator is None:
            found = cfar_ratios(pairing, self.plan.method.name)
        else:
            meter = self._meter(pairing)
            found = meter.measure()
            found = found if dropped is None else meter.measure(dropped)
        judged = _at_gain_of(reference, found) if self.plan.method.is_default else found
        scores, trained = self._scores(judged, reference, test), self._scores(reference, reference, training)
        return replace(self._level(scores, test), found=found), self._level(trained, training)

    def _level(self, scores: Scores, cells: Cells) -> Scores:
        """Divide out the inflation at clutter edges; not along time, where a run of high evidence is a target."""
        if cells.clutter and self._levels_runs:
            changes = cells.clutter.changes[self.plan.beams.tested]
            level_runs(scores.evidence, cells.length, self.plan.window, changes)
        return scores

    def _measure_own(self, cells: Cells, window: Window) -> tuple[Measurement, Array | None]:
        """Measure cells that train each other, and give the ``(banks, cells)`` that windows must leave out."""
        pairing = Pairing(cells, cells, window)
        if self.plan.estimator is None:
            return cfar_ratios(pairing, self.plan.method.name), None
        meter = self._meter(pairing)
        found = meter.measure()
        if not (self.plan.method.is_default and ESTIMATORS[self.plan.estimator].robust):
            return found, None
        first = statistic_of(self.plan.method, found, found, self.sizes)
        dropped = self._evidence(first.max(axis=1)) > _CENSOR_EVIDENCE
        return meter.measure(dropped), dropped

    def _meter(self, pairing: Pairing) -> Meter:
        energies = partial(energies_of(self.plan.method), self.plan.estimator or "")
        return Meter(pairing, self.plan.beams, energies, self.jobs)

    def _scores(self, found: Measurement, reference: Measurement, cells: Cells) -> Scores:
        likeness = None
        if cells.clutter and self._levels_runs:
            likeness = cells.clutter.likeness(self.plan.beams.tested)
        statistic = statistic_of(self.plan.method, found, reference, self.sizes, likeness)
        evidence = self._evidence(statistic)
        if not (valid := found.valid).all():
            np.copyto(evidence, 0, where=~valid)
        return Scores(statistic, evidence, found)

    def _tail(self, scores: Scores, cells: Cells) -> Tail | None:
        if not self.plan.recalibrate:
            return None
        valid = scores.found.valid
        spiky = None
        if cells.clutter and cells.clutter.is_uneven:
            spiky = cells.clutter.core[self.plan.beams.tested]
        return fit_tail(scores.evidence, int(valid.sum()) // len(valid), spiky, self.plan.window.spacing)

    def _evidence(self, statistic: Array) -> Array:
        """−ln p, in pieces that stay in the cache."""
        evidence = np.empty(statistic.shape, np.float32)
        given, found = statistic.reshape(-1), evidence.reshape(-1)
        for start in range(0, len(given), _CHUNK):
            values = given[start : start + _CHUNK]
            if self.plan.method.is_default:
                slopes, offsets = self._table
                step = np.minimum(values * _TABLE_STEPS, len(slopes) - 1).astype(np.intp)
                found[start : start + _CHUNK] = slopes.take(step) * values + offsets.take(step)
            elif self.plan.method.name == "ca-cfar":  # its law, without the general one's overhead
                count = np.float32(self.sizes.training_cells)
                part = np.multiply(values, 1 / count, out=found[start : start + _CHUNK])
                np.log(np.add(part, 1, out=part), out=part)
                part *= count
            else:
                found[start : start + _CHUNK] = np.minimum(-self.law.log_p_value(values), 1e6)
        return evidence

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """The default's evidence as straight pieces of equal width, which need no search."""
        knots = np.arange(_TABLE_STEPS * _TABLE_END + 1) / _TABLE_STEPS
        evidence = -self.law.log_p_value(knots)
        slopes = np.diff(evidence) * _TABLE_STEPS
        return slopes.astype(np.float32), (evidence[:-1] - slopes * knots[:-1]).astype(np.float32)


def _lasts(evidence: Array, beams: Beams, length: int) -> Array:
    """Where a line is there for so long that the cells beside it would take it for clutter.

    A line peaks at the same two Dopplers of the grid block after block, and a burst of clutter does not.
    """
    cube = beams.on_grid(evidence).reshape(*beams.grid.shape, -1, length)
    is_peak = (cube > _LASTING_EVIDENCE) & (cube >= np.roll(cube, 1, 0)) & (cube >= np.roll(cube, -1, 0))
    shares = uniform_filter1d(is_peak.astype(np.float32), _LASTING_CELLS)
    pair = shares + np.roll(shares, -1, 0)
    beside = (np.roll(shares, 1, 0) + np.roll(shares, -2, 0)) * (len(shares) > 4)
    is_line = (pair > _LASTING_SHARE) & (beside < _STRAYING * pair)
    is_line |= np.roll(is_line, 1, 0)
    return np.asarray(is_line.reshape(-1, evidence.shape[-1])[beams.tested])


def _gains(found: Measurement, reference: Measurement) -> Array:
    """``(banks, steering vectors)``: the median energy under test over that of the training cells."""
    if found.signal.shape[-1] < _CELLS_FOR_GAIN:
        return np.ones(found.signal.shape[:2])
    own, usual = (np.median(np.fmax(each.signal, 1e-36), axis=-1) for each in (found, reference))
    return np.asarray(own.astype(float) / usual)


def _at_gain_of(reference: Measurement, found: Measurement) -> Measurement:
    """Undo a difference in the two recordings' gain, unless it is no more than many targets would cause."""
    gain = np.median(_gains(found, reference))
    return found if _SAME_GAIN[0] < gain < _SAME_GAIN[1] else found.scaled(np.float32(1 / gain))
