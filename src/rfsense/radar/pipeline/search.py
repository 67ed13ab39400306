"""Run a plan over a whole cube, segment by segment."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.parallel import ordered_map, worker_count
from rfsense.core.types import Array, Progress
from rfsense.radar.gathering import Gatherer
from rfsense.radar.hits import HIT, TARGET
from rfsense.radar.pipeline.combination import combine
from rfsense.radar.pipeline.cube import Cube
from rfsense.radar.pipeline.diagnostics import Tally, measured_rates, rate_warnings
from rfsense.radar.pipeline.extraction import Extraction
from rfsense.radar.pipeline.measurement import Cells
from rfsense.radar.pipeline.overview import Overview
from rfsense.radar.pipeline.peaks import link
from rfsense.radar.pipeline.plan import Plan
from rfsense.radar.pipeline.scoring import Scorer, Scores
from rfsense.radar.pipeline.segments import SEGMENT_TESTS, Segment, live_cells, split
from rfsense.radar.pipeline.staleness import is_stale
from rfsense.radar.pipeline.targets import TargetFinder
from rfsense.radar.pipeline.windows import in_step
from rfsense.radar.results import RadarResult, Setup

#: More segments at a time would take more memory and gain no speed.
_SEGMENTS_AT_ONCE = 3
#: A training cell holds a signal if clutter would give its evidence in one of so many recordings.
_RARELY = 1e3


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
        self.segments = split(cube, plan.along_time)
        workers, last = worker_count(jobs), self.segments[-1]
        small = len(last.ranges) * len(last.blocks) * plan.beams.tested.size <= 2 * SEGMENT_TESTS
        self.at_once = min(workers, len(self.segments), _SEGMENTS_AT_ONCE if small else 1)
        self.scorer = Scorer(plan, -(-workers // self.at_once))
        self.overview = Overview(cube.ranges, cube.blocks, plan.beams.grid.shape)
        self.finder = TargetFinder(cube, plan, pfa)

    def run(self, gatherer: Gatherer, progress: Progress | None) -> RadarResult:
        gatherer.check_rate(self.planned * self.pfa)
        hits, targets, tally = [], [], Tally()
        for found, peaks, counted in ordered_map(self._search, self._parts(), self.at_once):
            hits.append(found)
            targets.append(peaks)
            tally += counted
            gatherer.check_rate(sum(map(len, hits)))
            if progress:
                progress(len(hits), len(self.segments))
        tally.refuse_if_mostly_untested()
        cube, plan = self.cube, self.plan
        objects = link(np.concatenate(targets), cube.pulses, cube.aperture.extent, self.finder.reach + 0.5)
        gatherer.add(np.concatenate(hits), objects)
        setup, measured = self._setup(), measured_rates(self.overview, tally.tests)
        return gatherer.result(
            cube,
            blocks=cube.blocks,
            tests=tally.tests,
            warnings=[
                *plan.warnings,
                *tally.warnings(),
                *rate_warnings(measured, setup, plan.method.is_default),
            ],
            by="evidence",
            method=plan.method.name,
            basis=plan.basis,
            pfa=self.pfa,
            steering_vectors=plan.beams.tested.size,
            setup=setup,
            measured_rates=measured,
            overview=self.overview,
        )

    def _parts(self) -> Iterator[_Part]:
        sources = cycle(split(self.training or self.cube, self.plan.along_time))
        for segment, source in zip(self.segments, sources, strict=False):
            training = None if self.training is None else source.read(self.training)[0]
            yield _Part(segment, *segment.read(self.cube), training)

    def _search(self, part: _Part) -> tuple[Array, Array, Tally]:
        """The hits, the targets and the counts of one segment."""
        beams, window = self.plan.beams, self.plan.window
        live = int(np.count_nonzero(live_cells(part.samples.reshape(-1, *part.samples.shape[2:]))))
        tested = self.cube.tested_ranges
        ranges = min(part.segment.ranges.stop, tested.stop) - max(part.segment.ranges.start, tested.start)
        tally = Tally(blank_cells=ranges * len(part.segment.blocks) - live, untested=live * beams.tested.size)
        training = part.training
        if live and self._has_stale_training(part):
            if window.fits(part.samples.shape[1]):
                training, tally = None, replace(tally, retrained_segments=1)
            else:
                tally = replace(tally, stale_segments=1)
        if not live or not window.fits((part.samples if training is None else training).shape[1]):
            return np.empty(0, HIT), np.empty(0, TARGET), tally

        cells, source = Cells.of(part.samples, self.plan), None
        if training is None:
            scores = self.scorer.score(cells)
        else:
            source = Cells.of(training, self.plan)
            together = in_step(part.samples, training, window, self.plan.along_time)
            scores = self.scorer.score_against(cells, source, together)
        combined = None
        if cells.clutter and scores.found.valid.all(axis=(0, 1)).any():
            combined = combine(self.plan, scores, cells.clutter, source.clutter if source else None)
            evidence = combined.evidence.reshape(scores.evidence.shape)
            scores = replace(scores, statistic=evidence, evidence=evidence)
        self.overview.add(part.segment, part.kept, cells, beams, scores.evidence)

        tests = int(np.count_nonzero(scores.found.valid)) * beams.tested.shape[1]
        tally += Tally(
            tests=tests,
            untested=-tests,
            signals_in_training=self._signals_in_training(scores),
            steady_segments=scores.steady is not None,
        )
        extraction = Extraction(self.plan, self.finder, cells, scores, combined)
        return *extraction.run(part.segment, part.samples, part.kept), tally

    def _has_stale_training(self, part: _Part) -> bool:
        if part.training is None or not self.plan.method.is_default:
            return False
        return is_stale(part.samples, part.training, self.plan.beams.grid.live, len(part.segment.ranges))

    def _signals_in_training(self, scores: Scores) -> int:
        if scores.training_evidence is None:
            return 0
        bar = np.log(_RARELY * max(self.planned, scores.training_evidence.size))
        return int((scores.training_evidence > bar).any(axis=(0, 1)).sum())

    def _setup(self) -> Setup:
        plan = self.plan
        doppler_bins, beams = plan.beams.bins or (None, None)
        return Setup(
            chain="cells",
            window="hann" if plan.beams.grid.is_tapered else None,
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
