"""What a cell holds when nothing transmits: a steady spectrum, times a gain that changes from row to row."""

from dataclasses import dataclass

import numpy as np

from rfsense.core.jit import kernel
from rfsense.core.types import Array
from rfsense.signals.series import runs
from rfsense.spectrum.scanning.floor import find_floor
from rfsense.spectrum.scanning.gain import quiet_cells, row_gains
from rfsense.spectrum.scanning.grid import BINS, FRAMES, ROW_WORTH, Grid
from rfsense.spectrum.scanning.spectrogram import Window
from rfsense.spectrum.scanning.tracks import Track, is_dc

#: The rows that the steady spectrum remembers.
_MEMORY = 4096
#: Nothing this far under the strongest carrier can be told from that carrier's own sidebands.
_DYNAMIC_RANGE = 1e-7
#: The side, in rows and bins, of the tiles on which wobble is measured, and their variance in ideal noise.
_TILE = 16
_TILE_VARIANCE = 1 / 1000


@dataclass(frozen=True)
class Background:
    """A window's noise: `gains[row] * steady[bin]`, and the reciprocal of the most it can plausibly be."""

    gains: Array
    steady: Array
    floor: Array
    weights: Array
    #: The bins in which a narrow carrier hides weaker signals.
    blind: Array
    #: The gain at which `steady` was learnt.
    usual_gain: float = 1.0


def usable_rows(window: Window) -> Array:
    """The rows to learn from: neither clipped nor dead, unless there is hardly anything else."""
    for rows in (~window.clipped & ~window.dead, ~window.dead):
        if np.count_nonzero(rows) >= min(6, len(rows)):
            return rows
    return np.ones_like(window.dead)


def _disturbed(gains: Array, in_use: Array, idle_gain: float) -> Array:
    """Rows in which a signal's skirts may have lifted the whole band, or overload pressed it down."""
    return in_use & ((gains > 1.3 * idle_gain) | (gains < idle_gain / 1.3))


class NoiseModel:
    """The steady spectrum, learnt from the cells that no event covers.

    Noise need not follow the gain everywhere: DC, spurs and the quantisation noise that is left at the band's
    ends stay as they are. For those parts the model allows the larger of following and staying.
    """

    def __init__(self, window: Window, grid: Grid, least: float) -> None:
        """Learn from a first window, in which signals may be on nearly all the time. No bin is under `least`."""
        self._grid = grid
        rows = window.rows[usable_rows(window)].astype(float)
        self._least = max(least, 1e-12 * rows.max(), 1e-30)
        self._misfit = np.zeros(2)
        self._gain = self._idle_gain = 1.0
        low = np.sort(rows, axis=0)[: max(len(rows) // 12, 2)].mean(axis=0)
        self.steady = np.maximum(low, self._least)
        self.reference = np.ones(BINS, bool)
        for _ in range(3):
            gains = row_gains(rows.astype(np.float32), self.steady, self.reference, 1e-30)
            loudness = rows @ (1 / self.steady) / gains
            loud = loudness > 2 * np.quantile(loudness, 0.05)
            is_raised = gains > 4 * np.quantile(gains[~loud], 0.05)  # perhaps by a signal as wide as the band
            clean = ~is_raised & ~_disturbed(gains, loud, float(np.median(gains[~loud & ~is_raised])))
            if np.count_nonzero(clean) >= 6:
                rows, gains = rows[clean], gains[clean]
            gains /= np.median(gains)
            quiet = quiet_cells(rows / gains[:, None] / self.steady)
            self._sums = np.array([(rows * quiet).sum(0), (gains[:, None] * quiet).sum(0), quiet.sum(0)])
            self._refresh()
        for band in self._strong_carriers:  # one that fades was learnt at its lowest; take its mean instead
            rise = rows[:, band].sum(axis=1) / gains / self.steady[band].sum()
            if rise.mean() < min(max(10, 2 * np.median(rise)), 300):
                self._relearn(band, rows, gains)
        self._refresh()

    @property
    def wobble(self) -> float:
        """How far the noise strays from the model over many cells, as a relative standard deviation."""
        return float(np.sqrt(max(self._misfit[0] / (self._misfit[1] + 20) - 1.3 * _TILE_VARIANCE, 0.02**2)))

    def background(self, window: Window) -> Background:
        """Fit the gain of each row, and from it the noise of each cell."""
        usable, gains = usable_rows(window), np.zeros(len(window.rows))
        live = usable | ~window.dead
        gains[live] = row_gains(
            window.rows if live.all() else window.rows[live], self.steady, self.reference, self._gain
        )
        if window.dead.all():
            gains[:] = self._gain
        calm = usable & (window.rows @ (1 / self.steady).astype(np.float32) < 10 * BINS * gains)
        usable = calm if np.count_nonzero(calm) >= 6 else usable
        if not usable.all():  # overload and dropouts lower the noise, but not the carriers or their splatter
            known = np.flatnonzero(usable)
            bridged = np.interp(np.arange(len(gains)), known, gains[known])
            gains = np.where(usable, gains, np.maximum(gains, bridged))
        gains = np.maximum(gains, self._least / self.floor.level)
        self._gain = float(gains[window.core_rows][-1])
        weights = np.empty_like(window.rows)
        _fill_weights(gains, self._ceiling, weights)
        return Background(gains, self.steady, self.floor.power, weights, self._blind, self._usual_gain)

    def learn(self, window: Window, gains: Array, busy: Array) -> None:
        """Add the cells of the window's core that are not `busy`."""
        core = window.core_rows
        in_use = np.asarray(busy[core].any(axis=1))
        if not in_use.all():
            self._idle_gain = float(gains[core][~in_use].mean())
        clean = (usable_rows(window) & ~window.dead)[core] & ~_disturbed(gains[core], in_use, self._idle_gain)
        rows = np.flatnonzero(clean) + core.start
        weights = (self.reference / self.steady).astype(np.float32)
        self._misfit *= 0.9
        _accumulate(window.rows, gains, busy, rows, weights, self._sums, self._misfit)
        self._rows_to_refresh -= len(rows)
        if self._rows_to_refresh <= 0:
            self._refresh()

    def spectra(self) -> tuple[Array, Array]:
        """The steady spectrum and the floor under it, at the usual gain."""
        return self.steady * self._usual_gain, self.floor.power * self._usual_gain

    def carrier(self, band: slice, start: float, stop: float) -> Track:
        """The steady carrier in `band`, as a track from frame `start` to `stop`."""
        energy = np.zeros(BINS)
        energy[band] = (self.steady - self.floor.power)[band] * self._usual_gain * (stop - start)
        return Track(start, stop, band.start, band.stop, energy, self.floor.power * self._usual_gain)

    def drop_stopped_carriers(self, window: Window, gains: Array) -> list[Track]:
        """Unlearn the carriers that fall silent in this window, and return them as what they were: events."""
        stopped = []
        for band in self._strong_carriers:
            floor = gains * self.floor.power[band].sum()
            carrier = np.minimum(gains, self._usual_gain) * (self.steady - self.floor.power)[band].sum()
            off = (window.rows[:, band].sum(axis=1) < 1.5 * floor + carrier / 30) & (carrier > 2 * floor)
            if np.count_nonzero(off) < 4:
                continue
            off &= usable_rows(window)
            if gaps := [gap for gap in runs(off) if gap.stop - gap.start >= 4]:
                stop = window.first_frame + min(gaps[0].start * FRAMES, window.core.start)
                stopped.append(self.carrier(band, 0, max(stop, 1)))
                self._relearn(band, window.rows[off], gains[off])
        if stopped:
            self._refresh()
        return stopped

    def _relearn(self, band: slice, rows: Array, gains: Array) -> None:
        self._sums[0, band] = rows[:, band].sum(axis=0)
        self._sums[1:, band] = [[gains.sum()], [len(gains)]]

    def _swing(self, excess: Array, floor: Array) -> tuple[Array, Array]:
        """How far each bin's carrier may rise above its mean, and which bins hold a narrow carrier."""
        swing, is_narrow = np.zeros(BINS), np.zeros(BINS, bool)
        for band in (*self.floor.carriers, self._grid.dc_bins):
            is_narrow[band] |= band.stop - band.start <= 12
            # DC wanders after a burst, and a strong narrow carrier's fading and modulation show.
            varies = band == self._grid.dc_bins or (
                is_narrow[band].all() and (excess / floor)[band].max() > 30
            )
            swing[band] = np.maximum(excess[band] * (3 if varies else 1), 1e-37)
        beside = np.convolve(
            swing, [0.05, 0, 0.05], "same"
        )  # a carrier's outermost bin can hide in the floor
        return np.maximum(swing, np.minimum(beside, self.steady)), is_narrow

    def _refresh(self) -> None:
        self._sums *= np.minimum(_MEMORY / np.maximum(self._sums[2], 1), 1)
        power, gain, count = self._sums
        self._rows_to_refresh = min(int(count.max()), _MEMORY)
        self.steady = np.maximum(power / np.maximum(gain, 1e-30), self._least)
        error = 1 / np.sqrt(ROW_WORTH * np.maximum(count, 1))
        self.floor = find_floor(self.steady, error)
        floor, level = self.floor.power, self.floor.level
        learnt_at = gain / np.maximum(count, 1)
        self._usual_gain = float(np.median(learnt_at))

        excess = np.maximum(self.steady - floor, 0)
        swing, is_narrow = self._swing(excess, floor)
        self._blind = is_narrow & (excess + swing > floor / 2)
        self._strong_carriers = [
            band
            for band in self.floor.carriers
            if excess[band].sum() > 2 * floor[band].sum() and not is_dc(band.start, band.stop, self._grid)
        ]
        depth = np.clip(1 - floor / level, 0, 1)
        self.reference = (swing == 0) & (depth < 0.5)
        if not self.reference.any():
            self.reference = depth <= np.median(depth)

        lowest = max(level / 10, self.steady.max() * _DYNAMIC_RANGE)
        total = np.maximum(self.steady + swing, lowest) * (1 + 3 * error + 20 * error**2)
        spurs = excess + np.maximum(swing, excess) + 4 * error * self.steady  # seen or not
        fixed = np.minimum(spurs + floor.min() * depth / max(depth.max(), 0.5), total)
        self._ceiling = np.array([total, total - fixed, fixed * learnt_at, level * depth], np.float32)


def silent_background(window: Window, power: float) -> Background:
    """A stand-in for a window with no noise in it: a flat floor of `power` in every bin."""
    flat = np.full(BINS, power)
    return Background(
        np.ones(len(window.rows)), flat, flat, np.full_like(window.rows, 1 / power), np.zeros(BINS, bool)
    )


@kernel
def _fill_weights(gains: Array, ceiling: Array, weights: Array) -> None:
    total, following, fixed, missing = ceiling[0], ceiling[1], ceiling[2], ceiling[3]
    for row in range(len(gains)):
        # A rise in one row may be a faint click, which the receiver's filter did not shape.
        beside = min(gains[max(row - 1, 0)], gains[min(row + 1, len(gains) - 1)])
        gain, click, out = np.float32(gains[row]), np.float32(max(gains[row] - beside, 0.0)), weights[row]
        for b in range(BINS):
            out[b] = np.float32(1) / (
                max(gain * total[b], gain * following[b] + fixed[b]) + click * missing[b]
            )


@kernel
def _accumulate(
    power: Array, gains: Array, busy: Array, rows: Array, weights: Array, sums: Array, misfit: Array
) -> None:
    """Sum power, gain and count per bin. Tiles below the model measure its misfit; those above may be signals."""
    tile = np.empty((3, BINS), np.float32)
    powers, levels, counts = tile[0], tile[1], tile[2]
    for first in range(0, len(rows), _TILE):
        for b in range(BINS):
            powers[b] = levels[b] = counts[b] = 0
        for k in range(first, min(first + _TILE, len(rows))):
            cells, taken, gain = power[rows[k]], busy[rows[k]], np.float32(gains[rows[k]])
            for b in range(BINS):
                free = np.float32(0) if taken[b] else np.float32(1)
                powers[b] += free * cells[b]
                levels[b] += free * gain
                counts[b] += free
        for start in range(0, BINS, _TILE):
            seen = expected = cell_count = 0.0
            for b in range(start, start + _TILE):
                sums[0, b] += powers[b]
                sums[1, b] += levels[b]
                sums[2, b] += counts[b]
                if weights[b] > 0:
                    seen += powers[b] * weights[b]
                    expected += levels[b]
                    cell_count += counts[b]
            if cell_count > 0.8 * _TILE * _TILE and seen < expected:
                misfit[0] += (1 - seen / expected) ** 2
                misfit[1] += 1
