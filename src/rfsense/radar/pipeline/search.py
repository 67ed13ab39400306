"""Run a plan over a whole cube, segment by segment."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.parallel import ordered_map, worker_count
from rfsense.core.types import Array, Progress
from rfsense.radar.pipeline.cube import Cube
from rfsense.radar.pipeline.diagnostics import Tally, measured_rates, rate_warnings
from rfsense.radar.pipeline.measurement import Cells
from rfsense.radar.pipeline.overview import Overview
from rfsense.radar.pipeline.peaks import find_peaks
from rfsense.radar.pipeline.plan import Plan
from rfsense.radar.pipeline.scoring import Scorer, Scores
from rfsense.radar.pipeline.segments import SEGMENT_TESTS, Segment, split
from rfsense.radar.pipeline.units import Units
from rfsense.radar.pipeline.windows import in_step
from rfsense.radar.results import HIT, Detections, RadarResult, Setup

MOST_DETECTIONS = 10_000_000
_SEGMENTS_AT_ONCE = 3


@dataclass(frozen=True)
class _Part:
    """A segment as `Segment.read` gives it, and the samples of a training recording that go with it."""

    segment: Segment
    samples: Array
    kept: Array
    training: Array | None


class Search:
    """One pass over `cube`, with windows from `training` if that is given."""

    def __init__(self, cube: Cube, training: Cube | None, plan: Plan, pfa: float, jobs: int | None) -> None:
        self.cube, self.training, self.plan, self.pfa = cube, training, plan, pfa
        self.planned = cube.ranges * cube.blocks * plan.beams.tested.size
        if self.planned > plan.method.most_tests:
            raise InputError(
                f"{plan.method.name} is slow, and takes up to {plan.method.most_tests:,.0f} tests, not "
                f"{self.planned:,}; give a part of the data, or another `method`"
            )
        _check_detections(self.planned * pfa)
        self.segments = split(cube, plan.along_time)
        workers, last = worker_count(jobs), self.segments[-1]
        small = len(last.ranges) * len(last.blocks) * plan.beams.tested.size <= 2 * SEGMENT_TESTS
        self.at_once = min(workers, len(self.segments), _SEGMENTS_AT_ONCE if small else 1)
        self.scorer = Scorer(plan, -(-workers // self.at_once))
        self.overview = Overview(cube.ranges, cube.blocks, plan.beams)

    def run(self, progress: Progress | None) -> RadarResult:
        found, tally = [], Tally()
        for hits, counted in ordered_map(self._search, self._parts(), self.at_once):
            found.append(hits)
            tally += counted
            _check_detections(sum(map(len, found)))
            if progress:
                progress(len(found), len(self.segments))
        tally.refuse_if_mostly_untested()
        return self._result(np.concatenate(found), tally)

    def _parts(self) -> Iterator[_Part]:
        sources = cycle(split(self.training or self.cube, self.plan.along_time))
        for segment, source in zip(self.segments, sources, strict=False):
            training = None if self.training is None else source.read(self.training)[0]
            yield _Part(segment, *segment.read(self.cube), training)

    def _search(self, part: _Part) -> tuple[Array, Tally]:
        beams, window = self.plan.beams, self.plan.window
        live = int(np.count_nonzero(part.samples.any(axis=(2, 3))))
        blank = len(part.segment.ranges) * len(part.segment.blocks) - live
        length = (part.samples if part.training is None else part.training).shape[1]
        if not live or not window.fits(length):
            return np.empty(0, HIT), Tally(blank_cells=blank, untested=live * beams.tested.size)
        cells = Cells.of(part.samples, beams)
        if part.training is None:
            scores = self.scorer.score(cells)
        else:
            together = in_step(part.samples, part.training, window, self.plan.along_time)
            scores = self.scorer.score_against(cells, Cells.of(part.training, beams), together)
        self.overview.add(part.segment, part.kept, cells, scores.evidence)
        tests = int(scores.found.valid.sum()) * beams.tested.shape[1]
        signals = 0
        if scores.training_evidence is not None:
            unheard_of = np.log(1e3 * max(self.planned, scores.training_evidence.size))
            signals = int((scores.training_evidence > unheard_of).any(axis=(0, 1)).sum())
        tally = Tally(tests, live * beams.tested.size - tests, blank, signals, scores.steady is not None)
        return self._hits(scores, part), tally

    def _hits(self, scores: Scores, part: _Part) -> Array:
        flat = np.flatnonzero(scores.evidence > np.float64(-np.log(self.pfa)))
        steering, cell = np.divmod(flat, scores.evidence.shape[-1])
        hits = np.empty(len(flat), HIT)
        hits["range"], hits["block"] = part.segment.locate(cell, part.kept)
        hits["steering"] = self.plan.beams.tested.ravel()[steering]
        hits["statistic"] = np.minimum(scores.statistic.take(flat), 1e30)
        hits["evidence"] = scores.evidence.take(flat)
        hits["snr"] = np.minimum(scores.found.signal.take(flat), 1e30)
        return hits

    def _result(self, hits: Array, tally: Tally) -> RadarResult:
        cube, plan, units = self.cube, self.plan, Units.of(self.cube)
        hits = hits[np.lexsort((hits["steering"], hits["range"], hits["block"]))]
        peaks = find_peaks(hits, plan.beams.grid.shape, 1 if plan.along_time else plan.window.spacing)
        setup, measured = self._setup(), measured_rates(self.overview, tally.tests)
        return RadarResult(
            source=cube.recording.source,
            method=plan.method.name,
            basis=plan.basis,
            pfa=self.pfa,
            tests=tally.tests,
            detections=Detections(hits, plan.beams.grid, units),
            targets=Detections(peaks, plan.beams.grid, units),
            ranges=cube.ranges,
            blocks=cube.blocks,
            steering_vectors=plan.beams.tested.size,
            setup=setup,
            measured_rates=measured,
            units=units,
            overview=self.overview,
            warnings=(
                *cube.recording.warnings,
                *plan.warnings,
                *tally.warnings(),
                *rate_warnings(measured, setup, plan.method.is_default),
            ),
        )

    def _setup(self) -> Setup:
        plan = self.plan
        doppler_bins, beams = plan.beams.bins or (None, None)
        return Setup(
            cpi=self.cube.pulses,
            dimension=plan.beams.dimension,
            doppler_bins=doppler_bins,
            beams=beams,
            **vars(plan.window),
            train_along="time" if plan.along_time else "range",
            estimator=plan.estimator,
            recalibrate=plan.recalibrate,
            training=None if self.training is None else self.training.recording.source,
        )


def _check_detections(count: float) -> None:
    if count > MOST_DETECTIONS:
        raise InputError(f"this gives over {MOST_DETECTIONS:,} detections; lower `pfa`")
