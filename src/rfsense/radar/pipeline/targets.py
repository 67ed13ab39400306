"""The targets of one segment: the peaks among its hits that are no sidelobes, placed between the grid's points."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfsense.core.jit import kernel
from rfsense.core.types import Array
from rfsense.radar.aperture import OVERSAMPLING
from rfsense.radar.directions import find_sources
from rfsense.radar.hits import HIT, TARGET
from rfsense.radar.pipeline.cube import Cube
from rfsense.radar.pipeline.peaks import SIDELOBE_MARGIN, find_peaks, hann_sidelobes, plain_sidelobes, unite
from rfsense.radar.pipeline.plan import Plan
from rfsense.signals.ranging import hann

#: Weaker peaks than this have no sidelobes that matter.
_LEAST_SOURCE_SNR = 20.0
#: A filter that is made from estimates has higher sidelobes than its steering vector.
_ADAPTIVE_MARGIN = 6.0
#: Nor do they fall below this, over the training cells that exceed the dimension.
_ESTIMATION_LOBES = 6.0
#: The peaks of one extended target lie no more than this many cells apart.
_LONGEST_GAP = 8
#: A lesser peak is a sidelobe if the window leaves it no more than this share of its height.
_UNSEEN = 0.03
#: Between two targets the power falls below this share of the weaker one's.
_VALLEY = 0.1


@dataclass(frozen=True)
class Witness:
    """One filter bank's view of the hits: which `passed` its test, with what `power` and `snr`.

    Without a `power`, the test has seen to sidelobes itself.
    """

    passed: Array
    power: Array | None = None
    snr: Array | None = None
    is_tapered: bool = False


class TargetFinder:
    """Finds the targets of segments of `cube`."""

    def __init__(self, cube: Cube, plan: Plan, pfa: float) -> None:
        self.cube, self.grid, self.threshold = cube, plan.beams.grid, -math.log(pfa)
        #: Echoes within this many cells of each other are one.
        self.reach = 1 if plan.along_time else plan.window.spacing
        margin, floor = SIDELOBE_MARGIN, 0.0
        if plan.estimator is not None:
            spare = max(plan.window.training_cells - plan.beams.dimension, 1)
            margin, floor = _ADAPTIVE_MARGIN, min(_ESTIMATION_LOBES / spare, 0.15)
        steps = np.arange(self.grid.shape[0])
        bins = np.minimum(steps, len(steps) - steps) / OVERSAMPLING
        #: Each is a pair: for the filters without a window, and with one.
        self.doppler_lobes = (
            np.maximum(plain_sidelobes(bins, cube.pulses, margin), floor),
            hann_sidelobes(bins, OVERSAMPLING),
        )
        self.angle_lobes = np.maximum(self._angle_lobes(margin), floor), self._angle_lobes(SIDELOBE_MARGIN)
        self.range_lobes = self._range_lobes()

    def _angle_lobes(self, margin: float) -> Array:
        """The array's own pattern, at its worst within half a step."""
        angles, live = self.grid.shape[1], self.grid.live.any(axis=0)
        if angles == 1:
            return np.ones(1, np.float32)
        steps = np.add.outer(np.arange(angles), [-0.5, 0, 0.5])
        pattern = np.abs(self.cube.aperture.response(steps.ravel() / angles) @ live / live.sum()) ** 2
        bound = np.minimum(margin * pattern.reshape(angles, 3).max(axis=1), 1)
        is_beyond = np.minimum(steps[:, 1], angles - steps[:, 1]) > OVERSAMPLING
        return np.where(is_beyond, bound, 1).astype(np.float32)

    def _range_lobes(self) -> Array:
        lobes = np.zeros(self.reach + 1, np.float32)
        if self.cube.radar.fmcw:
            lobes = hann_sidelobes(np.arange(self.cube.ranges))
        elif (pulse := self.cube.waveform) is not None:
            # Doppler and a delay between two samples fill the nulls of the autocorrelation.
            lags = np.abs(np.fft.ifft(np.abs(np.fft.fft(pulse, 2 * len(pulse))) ** 2)[: len(pulse)]) ** 2
            envelope = np.maximum.accumulate(np.r_[lags, np.zeros(self.reach + 1)][::-1])[::-1]
            lobes = np.minimum(SIDELOBE_MARGIN * np.r_[envelope[0], envelope] / lags[0], 1).astype(np.float32)
        lobes[: self.reach + 1] = 1
        return lobes

    def peaks(self, hits: Array, strength: Array, witnesses: Sequence[Witness]) -> Array:
        """The indices of the hits that are targets."""
        peaks = find_peaks(hits, strength, self.grid.shape, self.reach)
        places = np.column_stack(
            [
                hits["block"][peaks],
                hits["range"][peaks],
                *np.divmod(hits["steering"][peaks], self.grid.shape[1]),
            ]
        )
        is_clear = np.zeros(len(peaks), bool)
        seen = [
            (w, w.power[peaks].astype(float), w.snr[peaks])
            for w in witnesses
            if w.power is not None and w.snr is not None
        ]
        sources = np.flatnonzero(np.max([snr for _, _, snr in seen], axis=0) > _LEAST_SOURCE_SNR)

        def leaked(power: Array, snr: Array, is_tapered: bool) -> Array:
            """What leaks into each peak, in the units of its `snr`."""
            lobes = self.range_lobes, self.doppler_lobes[is_tapered], self.angle_lobes[is_tapered]
            return np.asarray(_leakage(places, power, sources, *lobes) * snr / np.maximum(power, 1e-300))

        def under_own_cell(power: Array) -> Array:
            """Each peak's power over that of the stronger ones in its range cell, or infinity."""
            flat = (np.ones(size, np.float32) for size in (1, *self.grid.shape))
            return np.asarray(
                power / np.maximum(_leakage(places, power, sources, *flat), 1e-30 * power + 1e-300)
            )

        for witness, power, snr in seen:
            leak = leaked(power, snr, witness.is_tapered)
            for other, windowed, windowed_snr in seen:
                if other.is_tapered and not witness.is_tapered:
                    # A source that lies in its own training cells looks weaker than it leaks.
                    leak = np.maximum(leak, leaked(windowed, windowed_snr, False))
                    share = under_own_cell(power)  # and a real echo shows under the window too
                    leak[(share < 0.5) & (under_own_cell(windowed) < _UNSEEN * share)] = np.inf
            left = np.maximum(np.sqrt(snr) - np.sqrt(leak), 0) ** 2
            is_clear |= witness.passed[peaks] & (left > 0.5 * np.minimum(self.threshold, snr))
        for witness in witnesses:
            is_clear |= witness.passed[peaks] & (witness.power is None)
        return np.asarray(peaks[is_clear])

    def whole(
        self, hits: Array, cells: Array, strength: Array, powers: Sequence[Array], along_time: bool
    ) -> Array:
        """Which peaks to keep, if those that no valley parts, in Doppler or range, are one spread target.

        The peaks are `hits` in `cells`, in order of block and range. The valley may lie in either of two `powers`,
        which are ``(points of the grid, cells)``.
        """
        kept, strong = np.ones(len(hits), bool), np.flatnonzero(hits["snr"] > _LEAST_SOURCE_SNR)
        places = np.column_stack([hits["block"], cells, *np.divmod(hits["steering"], self.grid.shape[1])])[
            strong
        ]
        first, last = (
            np.ascontiguousarray(powers[k], np.float32).reshape(*self.grid.shape, -1) for k in (0, -1)
        )
        kept[strong] = _join(
            places, strength[strong].astype(float), first, last, 0 if along_time else _LONGEST_GAP
        )
        return kept

    def climbed(self, hits: Array, cells: Array, power: Array) -> Array:
        """Each hit's steering vector, moved to the peak of `power` in Doppler if that lies within a bin."""
        dopplers, angles = self.grid.shape
        steps = np.c_[-OVERSAMPLING - 1 : OVERSAMPLING + 2]
        rows = (hits["steering"] + steps * angles) % (dopplers * angles)
        best = power[rows, cells].argmax(axis=0)
        return np.where(
            (best > 0) & (best < len(steps) - 1), rows[best, np.arange(len(hits))], hits["steering"]
        )

    def offsets(self, hits: Array, cells: Array, power: Array, length: int, along_time: bool) -> Array:
        """``(3, hits)``: steps from the grid to the peaks in Doppler, angle and range.

        The `hits` lie in these `cells` of the ``(points of the grid, cells)`` `power`, in lines of `length`.
        """
        dopplers, angles = self.grid.shape
        doppler, angle = np.divmod(hits["steering"], angles)
        cube, around = power.reshape(dopplers, angles, -1), np.arange(-1, 2)[:, None]
        lines = cube.shape[2] // length
        stride, place, count = (length, cells // length, lines) if along_time else (1, cells % length, length)
        is_inner = (place > 0) & (place < count - 1)
        values = np.stack(
            [
                cube[(doppler + around) % dopplers, angle, cells],
                cube[doppler, (angle + around) % angles, cells],
                cube[doppler, angle, cells + around * stride * is_inner],
            ],
            axis=1,
        )
        before, peak, after = np.log(np.maximum(values, 1e-36), dtype=float)
        bend = 2 * peak - before - after  # of a parabola through the logarithms
        steps = (after - before) / np.where((bend > 0) & values.all(axis=0), 2 * bend, np.inf)
        if self.cube.aperture.transmitters > 1:  # their phase jumps where the Doppler wraps
            steps[0, (doppler == 0) | (doppler == dopplers - 1)] = 0
        return np.where(np.abs(steps) < 0.8, steps, 0)

    def placed(self, hits: Array, offsets: Array, blocks: Array) -> Array:
        """Make targets of `hits`, given their `offsets` and their ``(hits, pulses, antennas)`` samples."""
        targets = np.zeros(len(hits), TARGET)
        for name in HIT.names or ():
            targets[name] = hits[name]
        doppler, angle = np.divmod(hits["steering"], self.grid.shape[1])
        targets["doppler"] = self.grid.dopplers[doppler] + offsets[0] / self.grid.shape[0]
        targets["across"] = self.grid.spatial_frequencies[angle] + offsets[1] / self.grid.shape[1]
        targets["range_offset"] = offsets[2]
        if self.cube.aperture.extent[1] > 1 and len(targets):
            self._elevate(targets, blocks)
        return targets

    def _elevate(self, targets: Array, blocks: Array) -> None:
        """The grid lies at the horizon, so both angles are fitted to the antennas' outputs at the Doppler."""
        aperture, pulses = self.cube.aperture, blocks.shape[1]
        filters = np.exp(-2j * np.pi * np.outer(targets["doppler"], np.arange(pulses))) * hann(pulses + 1)[1:]
        snapshots = np.einsum("tp,tpa->ta", filters, blocks) * aperture.transmit_phase(-targets["doppler"])
        snapshots /= np.abs(snapshots).max(axis=1, keepdims=True)
        sources = find_sources(aperture, snapshots, np.full(len(targets), np.inf), targets["doppler"])
        targets["across"], targets["up"] = sources.across, sources.up


@kernel
def _leakage(
    places: Array, power: Array, sources: Array, in_range: Array, in_doppler: Array, in_angle: Array
) -> Array:
    """The most power that the stronger `sources` leak into each of the sorted (block, range, ...) `places`."""
    leak = np.zeros(len(places))
    for source in sources:
        for step in (-1, 1):
            k = source + step
            while 0 <= k < len(places) and places[k, 0] == places[source, 0]:
                apart = abs(places[k, 1] - places[source, 1])
                if apart >= len(in_range):
                    break
                if power[k] < power[source]:
                    share = in_range[apart] * in_doppler[abs(places[k, 2] - places[source, 2])]
                    share *= in_angle[abs(places[k, 3] - places[source, 3])]
                    leak[k] += math.sqrt(share * power[source])
                k += step
    return leak**2


@kernel
def _join(places: Array, strength: Array, first: Array, last: Array, longest_gap: int) -> Array:
    """Which of the (block, cell, Doppler, angle) `places` lead their chains of peaks that no valley parts."""
    dopplers, leaders = len(first), np.arange(len(places))
    for one in range(len(places)):
        block, cell, doppler, angle = places[one]
        for other in range(one + 1, len(places)):
            cells = places[other, 1] - cell
            if places[other, 0] != block or not 0 <= cells <= longest_gap:
                break
            steps = (places[other, 2] - doppler + dopplers // 2) % dopplers - dopplers // 2
            is_joined = places[other, 3] == angle and abs(steps) <= (
                dopplers // 5 if cells < 2 else OVERSAMPLING
            )
            count = max(cells, abs(steps))
            for power in (first, last):
                valley = _VALLEY * min(
                    power[doppler, angle, cell], power[places[other, 2], angle, cell + cells]
                )
                for k in range(1, count * is_joined):
                    row = (doppler + round(k * steps / count)) % dopplers
                    is_joined &= power[row, angle, cell + round(k * cells / count)] > valley
            if is_joined:
                unite(leaders, strength, one, other)
    return np.asarray(leaders == np.arange(len(places)))
