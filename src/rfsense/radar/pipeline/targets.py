"""The targets of one segment: the peaks among its hits that are no sidelobes, placed between the grid's points."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfsense.core.jit import lean_kernel, routine
from rfsense.core.types import Array
from rfsense.radar.aperture import OVERSAMPLING
from rfsense.radar.directions import find_sources
from rfsense.radar.hits import HIT, TARGET
from rfsense.radar.pipeline.cube import Cube
from rfsense.radar.pipeline.peaks import (
    SIDELOBE_MARGIN,
    find_peaks,
    hann_sidelobes,
    places_of,
    plain_sidelobes,
    unite,
)
from rfsense.radar.pipeline.plan import Plan
from rfsense.signals.ranging import hann

#: Weaker peaks than this have no sidelobes that matter.
_LEAST_SOURCE_SNR = 20.0
#: A filter that is made from estimates has higher sidelobes than its steering vector.
_ADAPTIVE_MARGIN = 6.0
#: Nor do they fall below this, over the training cells that exceed the dimension, or below the second figure.
_ESTIMATION_LOBES, _HIGHEST_FLOOR = 6.0, 0.15
#: The peaks of one extended target lie no more than this many cells apart.
_LONGEST_GAP = 8
#: A lesser peak is a sidelobe if the window leaves it no more than this share of its height.
_UNSEEN = 0.03
#: Between two targets the power falls below this share of the weaker one's.
_VALLEY = 0.1
#: The parts of a target that is spread in Doppler lie within one of so many bands.
_SPREAD_BANDS = 5
#: A peak that seems to lie more steps than this from its grid point is left on the grid.
_MOST_OFFSET = 0.8


@dataclass(frozen=True)
class FilterOutputs:
    """One filter bank's outputs at some hits: which `passed` its test, with what `power` and `snr`."""

    passed: Array
    power: Array
    snr: Array
    is_tapered: bool

    def at(self, chosen: Array) -> "FilterOutputs":
        power = self.power[chosen].astype(float)
        return FilterOutputs(self.passed[chosen], power, self.snr[chosen], self.is_tapered)


class TargetFinder:
    """Finds the targets of segments of `cube`."""

    def __init__(self, cube: Cube, plan: Plan, pfa: float) -> None:
        self.cube, self.grid, self.threshold = cube, plan.beams.grid, -math.log(pfa)
        self.along_time = plan.along_time
        #: Echoes within this many cells of each other are one.
        self.reach = 1 if plan.along_time else plan.window.spacing
        margin, floor = SIDELOBE_MARGIN, 0.0
        if plan.estimator is not None:
            spare = max(plan.window.training_cells - plan.beams.dimension, 1)
            margin, floor = _ADAPTIVE_MARGIN, min(_ESTIMATION_LOBES / spare, _HIGHEST_FLOOR)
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

    def peaks(self, hits: Array, strength: Array) -> Array:
        """The indices of the hits that are local peaks of `strength`, in order of block and range."""
        return find_peaks(hits, strength, self.grid.shape, self.reach)

    def above_sidelobes(self, peaks: Array, banks: Sequence[FilterOutputs]) -> Array:
        """Which of the `peaks` pass in some filter bank by more than what stronger ones leak into them."""
        places = places_of(peaks, self.grid.shape[1])
        sources = np.flatnonzero(np.max([bank.snr for bank in banks], axis=0) > _LEAST_SOURCE_SNR)

        def leaked(bank: FilterOutputs, is_tapered: bool) -> Array:
            """What leaks into each peak, in the units of its SNR."""
            lobes = self.range_lobes, self.doppler_lobes[is_tapered], self.angle_lobes[is_tapered]
            leak = _leakage(places, bank.power, sources, *lobes)
            return np.asarray(leak * bank.snr / np.maximum(bank.power, 1e-300))

        def share_of_cell(bank: FilterOutputs) -> Array:
            """Each peak's power over that of the stronger ones in its range cell, or infinity."""
            flat = (np.ones(size, np.float32) for size in (1, *self.grid.shape))
            stronger = _leakage(places, bank.power, sources, *flat)
            return np.asarray(bank.power / np.maximum(stronger, 1e-30 * bank.power + 1e-300))

        windowed = next((bank for bank in banks if bank.is_tapered), None)
        is_clear = np.zeros(len(peaks), bool)
        for bank in banks:
            leak = leaked(bank, bank.is_tapered)
            if windowed and not bank.is_tapered:
                # A source that lies in its own training cells looks weaker than it leaks.
                leak = np.maximum(leak, leaked(windowed, is_tapered=False))
                share = share_of_cell(bank)  # and a real echo shows under the window too
                leak[(share < 0.5) & (share_of_cell(windowed) < _UNSEEN * share)] = np.inf
            left = np.maximum(np.sqrt(bank.snr) - np.sqrt(leak), 0) ** 2
            is_clear |= bank.passed & (left > 0.5 * np.minimum(self.threshold, bank.snr))
        return is_clear

    def one_for_each_spread(
        self, peaks: Array, cells: Array, strength: Array, powers: Sequence[Array]
    ) -> Array:
        """Which `peaks` to keep, if those that no valley parts, in Doppler or range, are one spread target.

        They lie in these `cells`, in order of block and range. The valley may lie in either of one or two
        `powers`, which are ``(points of the grid, cells)``.
        """
        kept, strong = np.ones(len(peaks), bool), np.flatnonzero(peaks["snr"] > _LEAST_SOURCE_SNR)
        if len(strong) < 2:
            return kept
        places, leaders = places_of(peaks[strong], self.grid.shape[1]), np.arange(len(strong))
        places[:, 1] = cells[strong]
        first, last = (
            np.ascontiguousarray(powers[k], np.float32).reshape(*self.grid.shape, -1) for k in (0, -1)
        )
        longest_gap = 0 if self.along_time else _LONGEST_GAP
        _unite_spread(places, strength[strong].astype(float), first, last, longest_gap, leaders)
        kept[strong] = leaders == np.arange(len(strong))
        return kept

    def nearest_peak(self, hits: Array, cells: Array, power: Array) -> Array:
        """Each hit's steering vector, moved to the peak of `power` in Doppler if that lies within a bin."""
        dopplers, angles = self.grid.shape
        steps = np.c_[-OVERSAMPLING - 1 : OVERSAMPLING + 2]
        rows = (hits["steering"] + steps * angles) % (dopplers * angles)
        best = power[rows, cells].argmax(axis=0)
        is_inside = (best > 0) & (best < len(steps) - 1)
        return np.where(is_inside, rows[best, np.arange(len(hits))], hits["steering"])

    def offsets(self, hits: Array, cells: Array, power: Array, length: int) -> Array:
        """``(3, hits)``: steps from the grid to the peaks in Doppler, angle and range.

        The `hits` lie in these `cells` of the ``(points of the grid, cells)`` `power`, in lines of `length`.
        """
        dopplers, angles = self.grid.shape
        doppler, angle = np.divmod(hits["steering"], angles)
        cube, around = power.reshape(dopplers, angles, -1), np.arange(-1, 2)[:, None]
        lines = cube.shape[2] // length
        if self.along_time:  # the next range is the next line
            stride, place, count = length, cells // length, lines
        else:
            stride, place, count = 1, cells % length, length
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
        return np.where(np.abs(steps) < _MOST_OFFSET, steps, 0)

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


def _leakage(places: Array, power: Array, sources: Array, *lobes: Array) -> Array:
    """The most power that the stronger `sources` leak into each of the sorted `places`.

    The `lobes` hold the share that leaks to each distance in range, in Doppler and in angle.
    """
    amplitudes = np.zeros(len(places))
    if len(sources) and len(places) > 1:
        _add_leakage(amplitudes, places, power, sources, *lobes)
    return amplitudes**2


@lean_kernel
def _add_leakage(
    amplitudes: Array,
    places: Array,
    power: Array,
    sources: Array,
    in_range: Array,
    in_doppler: Array,
    in_angle: Array,
) -> None:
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
                    amplitudes[k] += math.sqrt(share * power[source])
                k += step


@routine
def _has_valley(power: Array, doppler: int, angle: int, cell: int, steps: int, cells: int) -> bool:
    """Whether the power dips on the straight way from one peak to another, so many Doppler `steps` and `cells` on."""
    dopplers, count = len(power), max(cells, abs(steps))
    valley = _VALLEY * min(
        power[doppler, angle, cell], power[(doppler + steps) % dopplers, angle, cell + cells]
    )
    for k in range(1, count):
        row = (doppler + round(k * steps / count)) % dopplers
        if not power[row, angle, cell + round(k * cells / count)] > valley:
            return True
    return False


@lean_kernel
def _unite_spread(
    places: Array, strength: Array, first: Array, last: Array, longest_gap: int, leaders: Array
) -> None:
    """Unite the near `places` that have no valley between them in either the `first` or the `last` power."""
    dopplers = len(first)
    for one in range(len(places)):
        cell, doppler, angle = places[one, 1], places[one, 2], places[one, 3]
        for other in range(one + 1, len(places)):
            cells = places[other, 1] - cell
            if places[other, 0] != places[one, 0] or not 0 <= cells <= longest_gap:
                break
            steps = (places[other, 2] - doppler + dopplers // 2) % dopplers - dopplers // 2
            most_steps = dopplers // _SPREAD_BANDS if cells < 2 else OVERSAMPLING
            if places[other, 3] != angle or abs(steps) > most_steps:
                continue
            way = doppler, angle, cell, steps, cells
            if not (_has_valley(first, *way) or _has_valley(last, *way)):
                unite(leaders, strength, one, other)
