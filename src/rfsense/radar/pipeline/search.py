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
from rfsense.radar.pipeline.cfar_ratios import single_power
from rfsense.radar.pipeline.combination import (
    Combination,
    combine,
)
from rfsense.radar.pipeline.cube import Cube
from rfsense.radar.pipeline.diagnostics import Tally, measured_rates, rate_warnings
from rfsense.radar.pipeline.measurement import Cells
from rfsense.radar.pipeline.overview import Overview
from rfsense.radar.pipeline.peaks import link
from rfsense.radar.pipeline.plan import Plan
from rfsense.radar.pipeline.ridges import one_for_each_line
from rfsense.radar.pipeline.scoring import Scorer, Scores
from rfsense.radar.pipeline.segments import SEGMENT_TESTS, Segment, live_cells, split
from rfsense.radar.pipeline.staleness import is_stale
from rfsense.radar.pipeline.targets import TargetFinder, Witness
from rfsense.radar.pipeline.windows import in_step
from rfsense.radar.results import RadarResult, Setup

_SEGMENTS_AT_ONCE = 3
#: A target is clear of the clutter if the FFT has this share of the adaptive filter's SNR, and this SNR.
_CLEAR_SHARE, _CLEAR_SNR = 0.25, 50.0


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
        beams, window = self.plan.beams, self.plan.window
        live = int(np.count_nonzero(live_cells(part.samples.reshape(-1, *part.samples.shape[2:]))))
        tested = self.cube.tested_ranges
        ranges = min(part.segment.ranges.stop, tested.stop) - max(part.segment.ranges.start, tested.start)
        blank = ranges * len(part.segment.blocks) - live
        training, is_outdated = part.training, False
        if training is not None and live and self.plan.method.is_default:
            is_outdated = is_stale(part.samples, training, beams.grid.live, len(part.segment.ranges))
            training = None if is_outdated and window.fits(part.samples.shape[1]) else training
        if not live or not window.fits((part.samples if training is None else training).shape[1]):
            return (
                np.empty(0, HIT),
                np.empty(0, TARGET),
                Tally(blank_cells=blank, untested=live * beams.tested.size),
            )
        cells = Cells.of(part.samples, self.plan)
        source = None if training is None else Cells.of(training, self.plan)
        if training is None or source is None:
            scores = self.scorer.score(cells)
        else:
            together = in_step(part.samples, training, window, self.plan.along_time)
            scores = self.scorer.score_against(cells, source, together)
        combined = Combination([])
        if cells.clutter:
            combined = combine(self.plan, scores, cells.clutter, source.clutter if source else None)
            evidence = combined.evidence.reshape(scores.evidence.shape)
            scores = replace(scores, statistic=evidence, evidence=evidence)
        self.overview.add(part.segment, part.kept, cells, beams, scores.evidence)
        tests = int(np.count_nonzero(scores.found.valid)) * beams.tested.shape[1]
        signals = 0
        if scores.training_evidence is not None:
            unheard_of = np.log(1e3 * max(self.planned, scores.training_evidence.size))
            signals = int((scores.training_evidence > unheard_of).any(axis=(0, 1)).sum())
        tally = Tally(
            tests,
            live * beams.tested.size - tests,
            blank,
            signals,
            scores.steady is not None,
            is_outdated and training is None,
            is_outdated and training is not None,
        )
        return *self._hits(scores, combined, cells, part), tally

    def _hits(self, scores: Scores, combined: Combination, cells: Cells, part: _Part) -> tuple[Array, Array]:
        """The tests over the threshold, and the targets among them."""
        beams, threshold = self.plan.beams, np.float64(-np.log(self.pfa))
        flat = np.flatnonzero(scores.evidence > threshold)
        steering, cell = np.divmod(flat, scores.evidence.shape[-1])
        hits = np.empty(len(flat), HIT)
        hits["range"], hits["block"] = part.segment.locate(cell, part.kept)
        hits["steering"], hits["up"] = beams.tested.ravel()[steering], np.nan
        hits["statistic"] = np.minimum(scores.statistic.take(flat), 1e30)
        hits["evidence"] = scores.evidence.take(flat)
        hits["snr"] = np.minimum(scores.found.signal.take(flat), 1e30)
        if not len(hits):
            return hits, np.empty(0, TARGET)
        if self.plan.estimator is None:
            power = single_power(cells.prepared, 1 / float(np.abs(cells.prepared.take(flat)).max()))
        else:
            power = beams.on_grid(scores.found.signal)
        strength, tapered = power[hits["steering"], cell], combined.tapered
        if (
            tapered is not None
        ):  # an echo that spills into its own training cells is nulled by the adaptive filter
            plain = tapered[1].take(flat)
            if (is_nulled := plain > np.maximum(strength / _CLEAR_SHARE, _CLEAR_SNR)).any():
                height = tapered[0].take(flat) / np.median(tapered[0][:, :: 1 + len(cells.live) // 256])
                strength = np.where(is_nulled, np.maximum(height * np.log(2), plain), strength)
                hits["snr"] = np.where(is_nulled, np.minimum(strength, 1e30), hits["snr"])
        witnesses = [verdict.witness(flat, float(threshold)) for verdict in combined.verdicts] or [
            Witness(np.ones(len(hits), bool), strength, hits["snr"], beams.grid.is_tapered)
        ]
        peaks = self.finder.peaks(hits, strength, witnesses)
        powers = [power] if tapered is None else [power, beams.on_grid(tapered[0])]
        peaks = peaks[
            self.finder.whole(hits[peaks], cell[peaks], strength[peaks], powers, self.plan.along_time)
        ]
        if cells.clutter:
            parts = cells.clutter.echoes.are_parts(
                hits["steering"][peaks], cell[peaks], cells.clutter.power, beams.grid.shape
            )
            peaks = peaks[~parts]
        if combined.lines is not None:
            dopplers = beams.grid.dopplers[hits["steering"][peaks]]
            peaks = peaks[
                one_for_each_line(combined.lines, dopplers, cell[peaks], hits["evidence"][peaks], threshold)
            ]
        found, cell, line = hits[peaks], cell[peaks], (cells.length, self.plan.along_time)
        offsets = self.finder.offsets(found, cell, power, *line)
        if tapered is not None:  # clear of the clutter, a fixed filter is less disturbed by other targets
            plain = tapered[1].take(flat[peaks])
            moves = (plain > _CLEAR_SHARE * power[found["steering"], cell]) & (plain > _CLEAR_SNR)
            found["steering"][moves] = self.finder.climbed(found[moves], cell[moves], powers[1])
            offsets = np.where(moves, self.finder.offsets(found, cell, powers[1], *line), offsets)
        return hits, self.finder.placed(
            found, offsets, part.samples.reshape(-1, *part.samples.shape[2:])[cell]
        )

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
