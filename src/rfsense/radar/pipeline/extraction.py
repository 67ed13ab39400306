"""From the scores of a segment to its hits, the tests over the threshold, and to the targets among them."""

from dataclasses import dataclass

import numpy as np

from rfsense.core.types import Array
from rfsense.radar.hits import HIT, TARGET
from rfsense.radar.pipeline.cfar_ratios import single_power
from rfsense.radar.pipeline.combination import Combination
from rfsense.radar.pipeline.measurement import Cells
from rfsense.radar.pipeline.plan import Plan
from rfsense.radar.pipeline.ridges import one_for_each_line
from rfsense.radar.pipeline.scoring import Scores
from rfsense.radar.pipeline.segments import Segment
from rfsense.radar.pipeline.targets import FilterOutputs, TargetFinder

#: A target is clear of the clutter if the FFT has this share of the adaptive filter's SNR, and this SNR.
_CLEAR_SHARE, _CLEAR_SNR = 0.25, 50.0
#: Hits are stored in single precision.
_LARGEST = 1e30


@dataclass(frozen=True)
class Extraction:
    """A segment's `cells` with their `scores` and, for the default method, the `combined` tests behind those."""

    plan: Plan
    finder: TargetFinder
    cells: Cells
    scores: Scores
    combined: Combination | None

    def run(self, segment: Segment, samples: Array, kept: Array) -> tuple[Array, Array]:
        """The hits and the targets, given what `Segment.read` returned."""
        tests = np.flatnonzero(self.scores.evidence > np.float64(self.finder.threshold))
        if not len(tests):
            return np.empty(0, HIT), np.empty(0, TARGET)
        steering, cell = np.divmod(tests, self.scores.evidence.shape[-1])
        hits = np.empty(len(tests), HIT)
        hits["range"], hits["block"] = segment.locate(cell, kept)
        hits["steering"], hits["up"] = self.plan.beams.tested.ravel()[steering], np.nan
        hits["statistic"] = np.minimum(self.scores.statistic.take(tests), _LARGEST)
        hits["evidence"] = self.scores.evidence.take(tests)
        hits["snr"] = np.minimum(self.scores.found.signal.take(tests), _LARGEST)

        powers = self._powers(tests)
        strength = self._restore_nulled(hits, tests, powers[0][hits["steering"], cell])
        peaks = self._clear_peaks(hits, tests, strength)
        peaks = peaks[self.finder.one_for_each_spread(hits[peaks], cell[peaks], strength[peaks], powers)]
        peaks = self._one_for_each_echo(hits, cell, peaks)
        found, cell = hits[peaks], cell[peaks]
        offsets = self._refine(found, tests[peaks], cell, powers)
        return hits, self.finder.placed(found, offsets, samples.reshape(-1, *samples.shape[2:])[cell])

    def _powers(self, tests: Array) -> list[Array]:
        """``(points of the grid, cells)``: the method's own power and, for the default, the windowed FFT's."""
        beams, prepared = self.plan.beams, self.cells.prepared
        if self.plan.estimator is None:
            return [single_power(prepared, 1 / float(np.abs(prepared.take(tests)).max()))]
        own = beams.on_grid(self.scores.found.signal)
        return [own, beams.on_grid(self.combined.windowed.power)] if self.combined else [own]

    def _restore_nulled(self, hits: Array, tests: Array, strength: Array) -> Array:
        """An echo that spills into its training cells is nulled by the adaptive filter, and takes the FFT's SNR."""
        if not self.combined:
            return strength
        power, snr = self.combined.windowed.power, self.combined.windowed.snr.take(tests)
        is_nulled = snr > np.maximum(strength / _CLEAR_SHARE, _CLEAR_SNR)
        if is_nulled.any():
            over_median = power.take(tests) / np.median(power[:, :: 1 + power.shape[1] // 256])
            strength = np.where(is_nulled, np.maximum(over_median * np.log(2), snr), strength)
            hits["snr"] = np.where(is_nulled, np.minimum(strength, _LARGEST), hits["snr"])
        return strength

    def _clear_peaks(self, hits: Array, tests: Array, strength: Array) -> Array:
        """The indices of the hits that are local peaks and no sidelobes."""
        finder, combined = self.finder, self.combined
        peaks = finder.peaks(hits, strength)
        if not combined:
            own = FilterOutputs(
                np.ones(len(hits), bool), strength, hits["snr"], self.plan.beams.grid.is_tapered
            )
            return np.asarray(peaks[finder.above_sidelobes(hits[peaks], [own.at(peaks)])])
        banks = [each.outputs(tests[peaks], finder.threshold) for each in combined.banks]
        is_clear = finder.above_sidelobes(hits[peaks], banks)
        if combined.line_evidence is not None:  # that test has seen to sidelobes itself
            is_clear |= combined.line_evidence.take(tests[peaks]) > finder.threshold
        return np.asarray(peaks[is_clear])

    def _one_for_each_echo(self, hits: Array, cell: Array, peaks: Array) -> Array:
        """Leave out the lesser peaks of long echoes and of wandering lines."""
        grid, clutter = self.plan.beams.grid, self.cells.clutter
        if clutter:
            peaks = peaks[
                ~clutter.echoes.are_parts(hits["steering"][peaks], cell[peaks], clutter.power, grid.shape)
            ]
        if self.combined and self.combined.lines:
            dopplers, evidence = grid.dopplers[hits["steering"][peaks]], hits["evidence"][peaks]
            threshold = np.float64(self.finder.threshold)
            peaks = peaks[one_for_each_line(self.combined.lines, dopplers, cell[peaks], evidence, threshold)]
        return peaks

    def _refine(self, found: Array, tests: Array, cell: Array, powers: list[Array]) -> Array:
        """The offsets from the grid. Clear of the clutter they are the FFT's, which other targets disturb less."""
        finder, length = self.finder, self.cells.length
        offsets = finder.offsets(found, cell, powers[0], length)
        if not self.combined:
            return offsets
        snr = self.combined.windowed.snr.take(tests)
        is_clear = (snr > _CLEAR_SHARE * powers[0][found["steering"], cell]) & (snr > _CLEAR_SNR)
        found["steering"][is_clear] = finder.nearest_peak(found[is_clear], cell[is_clear], powers[1])
        return np.where(is_clear, finder.offsets(found, cell, powers[1], length), offsets)
