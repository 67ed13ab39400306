"""Run a plan over a whole cube, and say how far its false-alarm rate can be trusted."""

from itertools import cycle

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array, Progress
from rfsense.radar.pipeline.cube import Cube
from rfsense.radar.pipeline.measurement import Cells
from rfsense.radar.pipeline.overview import STEPS_PER_DECADE, Overview
from rfsense.radar.pipeline.peaks import find_peaks
from rfsense.radar.pipeline.plan import Plan
from rfsense.radar.pipeline.scoring import Scorer, Scores
from rfsense.radar.pipeline.segments import Segment, split
from rfsense.radar.pipeline.units import Units
from rfsense.radar.pipeline.windows import in_step
from rfsense.radar.results import HIT, Detections, MeasuredRate, RadarResult, Setup

MOST_DETECTIONS = 10_000_000
#: A rate is measurable where this many false alarms are expected.
LEAST_EXPECTED = 10


class Survey:
    """One pass over `cube`, segment by segment, with windows from `training` if that is given."""

    def __init__(self, cube: Cube, training: Cube | None, plan: Plan, pfa: float, jobs: int | None) -> None:
        self.cube, self.training, self.plan, self.pfa = cube, training, plan, pfa
        self.planned = cube.ranges * cube.blocks * plan.beams.tested.size
        self._check_size(self.planned * pfa)
        self.scorer = Scorer(plan, jobs)
        self.overview = Overview(cube.ranges, cube.blocks, plan.beams)
        self.hits = [np.empty(0, HIT)]
        self.tests = self.blank = self.strong_in_training = 0

    def run(self, progress: Progress | None) -> RadarResult:
        segments = split(self.cube, self.plan.along_time)
        sources = cycle(split(self.training or self.cube, self.plan.along_time))
        for done, (segment, source) in enumerate(zip(segments, sources, strict=False), 1):
            self._survey(segment, source)
            if progress:
                progress(done, len(segments))
        if self.tests <= (self.planned - self.blank) / 2:
            raise InputError(
                "every sample is zero; check the file"
                if self.blank == self.planned
                else "the training cells are singular in most of the data: channels or cells repeat each "
                "other, too many are blank, or there is no noise; remove repeated channels, check --axes, or "
                "give --estimator regularised-tyler"
            )
        return self._result()

    def _check_size(self, detections: float) -> None:
        method = self.plan.method
        if self.planned > method.most_tests:
            raise InputError(
                f"{method.name} is slow, and takes up to {method.most_tests:,.0f} tests, not {self.planned:,}; "
                "give a part of the data, or another --method"
            )
        if detections > MOST_DETECTIONS:
            raise InputError(f"this gives over {MOST_DETECTIONS:,} detections; lower --pfa")

    def _survey(self, segment: Segment, source: Segment) -> None:
        beams, window = self.plan.beams, self.plan.window
        samples, kept = segment.read(self.cube)
        live = np.count_nonzero(samples.any(axis=(2, 3)))
        self.blank += (len(segment.ranges) * len(segment.blocks) - int(live)) * beams.tested.size
        trained = samples if self.training is None else source.read(self.training)[0]
        if not live or window.capacity(trained.shape[1]) < window.training_cells + (
            self.plan.estimator is None
        ):
            return
        if self.training is None:
            scores = self.scorer.score(Cells.of(samples, beams))
        else:
            together = in_step(samples, trained, window, self.plan.along_time)
            scores = self.scorer.score_against(Cells.of(samples, beams), Cells.of(trained, beams), together)
        if scores.training_evidence is not None:
            unheard_of = np.log(1e3 * self.planned)
            self.strong_in_training += int((scores.training_evidence > unheard_of).any(axis=(0, 1)).sum())
        self.tests += int(scores.found.valid.sum()) * beams.tested.shape[1]
        self.overview.add(segment, samples, kept, scores.evidence)
        self.hits.append(self._hits(scores, segment, kept))
        self._check_size(sum(map(len, self.hits)))

    def _hits(self, scores: Scores, segment: Segment, kept: Array) -> Array:
        flat = np.flatnonzero(scores.evidence > -np.log(self.pfa))
        steering, cell = np.divmod(flat, scores.evidence.shape[-1])
        hits = np.empty(len(flat), HIT)
        hits["range"], hits["block"] = segment.locate(cell, kept)
        hits["steering"] = self.plan.beams.tested.ravel()[steering]
        hits["statistic"] = np.minimum(scores.statistic.take(flat), 1e30)
        hits["evidence"] = scores.evidence.take(flat)
        hits["snr"] = np.minimum(scores.found.signal.take(flat), 1e30)
        return hits

    def _result(self) -> RadarResult:
        cube, plan, units = self.cube, self.plan, Units.of(self.cube)
        hits = np.concatenate(self.hits)
        hits = hits[np.lexsort((hits["steering"], hits["range"], hits["block"]))]
        reach = 1 if plan.along_time else plan.window.spacing
        rates, passed = (
            each[STEPS_PER_DECADE - 1 :: STEPS_PER_DECADE] for each in self.overview.exceedances()
        )
        measured = tuple(
            MeasuredRate(float(f"{rate:.0e}"), int(count), float(rate * self.tests))
            for rate, count in zip(rates, passed, strict=True)
            if rate * self.tests >= LEAST_EXPECTED
        )
        return RadarResult(
            source=cube.recording.source,
            method=plan.method.name,
            basis=self._basis(),
            pfa=self.pfa,
            tests=self.tests,
            detections=Detections(hits, plan.beams.grid, units),
            targets=Detections(find_peaks(hits, plan.beams.grid.shape, reach), plan.beams.grid, units),
            ranges=cube.ranges,
            blocks=cube.blocks,
            steering_vectors=plan.beams.tested.size,
            setup=self._setup(),
            measured_rates=measured,
            units=units,
            overview=self.overview,
            warnings=(*cube.recording.warnings, *plan.warnings, *self._warnings(), *self._misfit(measured)),
        )

    def _basis(self) -> str:
        method = self.plan.method
        if self.plan.recalibrate:
            return "calibrated"
        return "exact" if method.exact and self.plan.estimator == method.estimator else "approximate"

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

    def _warnings(self) -> list[str]:
        per_cell, found = self.plan.beams.tested.size, []
        if self.plan.along_time and self.training is None:
            found.append(
                "each cell is trained on its own earlier and later blocks, so a target that never leaves is "
                "taken for clutter; to find one, give a recording without it as --training"
            )
        if self.blank:
            found.append(f"{self.blank // per_cell:,} cells hold only zeros and were not tested")
        if singular := self.planned - self.blank - self.tests:
            found.append(
                f"{singular:,} tests were not made, because their training cells are singular or blank"
            )
        if self.strong_in_training:
            found.append(
                f"{self.strong_in_training:,} cells of --training seem to hold a signal; the default method "
                "leaves such cells out, but a target like one that fills the training data stays hidden"
            )
        return found

    def _misfit(self, measured: tuple[MeasuredRate, ...]) -> list[str]:
        """Compare the tail with its law, at rates that a few targets cannot upset."""
        for rate in measured[: 2 if self.plan.recalibrate else 3]:
            ratio, margin = rate.passed / rate.expected, 2 + 12 / np.sqrt(rate.expected)
            if not 1 / margin <= ratio <= margin:
                causes = "the clutter does not suit this method (try the default)"
                if self.training is not None:
                    causes = "--training does not match the recording"
                elif self.plan.method.is_default:
                    causes = "the data is not clutter and noise along these --axes"
                return [
                    f"{ratio:.2g} times the expected number of tests pass at pfa {rate.pfa:g}, so the "
                    f"false-alarm rate may be off: {causes}" + ", or targets are very many" * (ratio > 1)
                ]
        return []
