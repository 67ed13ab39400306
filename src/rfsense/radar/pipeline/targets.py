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
from rfsense.radar.pipeline.beams import Grid
from rfsense.radar.pipeline.cube import Cube
from rfsense.radar.pipeline.peaks import SIDELOBE_MARGIN, find_peaks, hann_sidelobes, plain_sidelobes
from rfsense.signals.ranging import hann

#: Weaker peaks than this have no sidelobes that matter.
_LEAST_SOURCE_SNR = 20.0
#: A filter that is made from estimates has higher sidelobes than its steering vector.
_ADAPTIVE_MARGIN = 6.0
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
    """Finds the targets of segments of `cube`. Echoes within `reach` cells of each other are one."""

    def __init__(self, cube: Cube, grid: Grid, reach: int, pfa: float, is_adaptive: bool) -> None:
        self.cube, self.grid, self.reach, self.threshold = cube, grid, reach, -math.log(pfa)
        dopplers, angles = grid.shape
        margin = _ADAPTIVE_MARGIN if is_adaptive else SIDELOBE_MARGIN
        bins = np.minimum(np.arange(dopplers), dopplers - np.arange(dopplers)) / OVERSAMPLING
        self.doppler_lobes = plain_sidelobes(bins, cube.pulses, margin), hann_sidelobes(bins, OVERSAMPLING)
        self.angle_lobes = self._angle_lobes(angles, margin)
        self.range_lobes = self._range_lobes()

    def _angle_lobes(self, angles: int, margin: float) -> Array:
        """The array's own pattern, at its worst within half a step."""
        steps = np.add.outer(np.arange(angles), [-0.5, 0, 0.5])
        live = self.grid.live.any(axis=0)
        pattern = np.abs(self.cube.aperture.response(steps.ravel() / angles) @ live / live.sum()) ** 2
        bound = np.minimum(margin * pattern.reshape(angles, 3).max(axis=1), 1)
        return np.where(np.minimum(steps[:, 1], angles - steps[:, 1]) > OVERSAMPLING, bound, 1).astype(
            np.float32
        )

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
        peaks = peaks[np.lexsort((hits["range"][peaks], hits["block"][peaks]))]
        places = np.column_stack(
            [
                hits["block"][peaks],
                hits["range"][peaks],
                *np.divmod(hits["steering"][peaks], self.grid.shape[1]),
            ]
        )
        is_clear = np.zeros(len(peaks), bool)
        for witness in witnesses:
            if witness.power is None or witness.snr is None:
                is_clear |= witness.passed[peaks]
                continue
            power, snr = witness.power[peaks].astype(float), witness.snr[peaks]
            lobes = self.range_lobes, self.doppler_lobes[witness.is_tapered], self.angle_lobes
            leak = _leakage(places, power, np.flatnonzero(snr > _LEAST_SOURCE_SNR), *lobes)
            left = snr * np.maximum(1 - np.sqrt(leak / np.maximum(power, 1e-300)), 0) ** 2
            is_clear |= witness.passed[peaks] & (left > 0.5 * np.minimum(self.threshold, snr))
        return np.asarray(peaks[is_clear])

    def whole(self, hits: Array, cells: Array, strength: Array, powers: Sequence[Array]) -> Array:
        """Which peaks to keep, if those that no valley parts in any of the `powers` are one spread target.

        The peaks are `hits` in `cells`, and each power is ``(points of the grid, cells)``.
        """
        dopplers, angles = self.grid.shape
        doppler, angle = np.divmod(hits["steering"], angles)
        kept, lines = np.ones(len(hits), bool), cells * angles + angle
        strong = np.flatnonzero(hits["snr"] > _LEAST_SOURCE_SNR)
        strong = strong[np.lexsort((doppler[strong], lines[strong]))]
        for group in np.split(strong, np.flatnonzero(np.diff(lines[strong])) + 1):
            leader = group[0] if len(group) else 0
            for one, other in zip(group, np.roll(group, -1), strict=True) if len(group) > 1 else ():
                steps = np.arange((doppler[other] - doppler[one]) % dopplers + 1)
                rows = (doppler[one] + steps) % dopplers * angles + angle[one]
                paths = (power[rows, cells[one]] for power in powers)
                if len(steps) <= dopplers // 5 and all(p.min() > _VALLEY * min(p[0], p[-1]) for p in paths):
                    weaker, stronger = sorted((leader, other), key=strength.__getitem__)
                    kept[weaker], other = weaker == stronger, stronger
                leader = other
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
        cube, around = power.reshape(dopplers, angles, -1), np.c_[-1:2]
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
