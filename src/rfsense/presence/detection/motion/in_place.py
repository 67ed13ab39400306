"""Someone who moves without going far: an echo that changes fast at one range.

H0: each cell holds noise of its own level, still echoes and machines, and the radar may move them all.
H1: for some seconds one place changes fast, far beyond the noise.

Each half second's variance has a Gamma law under H0. A mover's p-value is Fisher's combination over its windows,
each allowing for the search over the cells, and then for the search over the windows. A sensor without range has
one place only, so this is also its test for a walker.
"""

import math
from functools import cached_property

import numpy as np
from scipy import special

from rfsense.core.series import runs, squared
from rfsense.core.types import Array
from rfsense.presence.detection.budget import CLEAR, LEAST_LOG
from rfsense.presence.detection.clutter.ego_motion import MotionSource, motion_source
from rfsense.presence.detection.features import iq
from rfsense.presence.detection.features.activity import MANY_CELLS, interference_level
from rfsense.presence.detection.features.order import median
from rfsense.presence.detection.features.profile import climb, lobe_around
from rfsense.presence.detection.motion.mover import Mover
from rfsense.presence.detection.segment import Segment

#: Motion lasts this long, and holds this share of its echo's power.
_SHORTEST_S, _SHARE = 1.5, 0.1
#: It stands this far over the noise of the cells around it, or this far over that of the typical cell.
_OVER_NEIGHBOURS, _OVER_NOISE = 4, 100
_MOST_PLACES = 3
#: In most of a window's ten steps, motion changes by this share of its variance, as a sinusoid of 2 Hz does.
_STEPS, _BUSY = 10, 0.35
#: A machine repeats within this many windows. Without range, lags under two windows show only a Doppler shift.
_LONGEST_LAG, _SHORTEST_LAG = 6, 2
#: The power of an echo that moves is spread over at least this many frames for each window. A spike's is in one.
_FEWEST_FRAMES = 1.25
#: Motion in CSI has at least this correlation from one packet to the next.
_LEAST_SMOOTHNESS = 0.4


def find_motion(segment: Segment, searched: Array, noise: Array | None) -> Mover | None:
    """The strongest place where an echo changes fast, by a good share of itself, and is no machine.

    `noise` is each cell's noise power, where the sweeps within a frame have measured it.
    """
    return _MotionTest(segment, noise).run(searched)


class _MotionTest:
    """The test on one segment."""

    def __init__(self, segment: Segment, noise: Array | None) -> None:
        self._segment, self._activity, self._cells = segment, segment.activity, segment.cells
        self._has_range, self._measured_noise = segment.front_end.has_range, noise
        self._count = len(segment.cells.still)
        # Where the noise was measured, two windows are proof enough.
        lasting = math.ceil(_SHORTEST_S / segment.activity.step_s - 0.01)
        self._fewest_windows = max(lasting, 2) if noise is None else 2

    def run(self, searched: Array) -> Mover | None:
        """The first sure mover among the strongest places; else the first strong one that is unsure."""
        activity = self._activity
        if (active := self._active(searched)) is None:
            return None
        strength = (activity.power * active).sum(axis=0)
        unsure = None
        for _ in range(_MOST_PLACES):
            cell = int(strength.argmax())
            if not strength[cell]:
                break
            lobe = self._lobe(cell)
            strength[lobe] = 0
            if (mover := self._mover(active, lobe, cell)) is None:
                continue
            if mover.source == "target" and mover.p_value < CLEAR:
                return mover
            if unsure is None and mover.power > _OVER_NOISE * activity.noise:
                unsure = mover
        return unsure

    @cached_property
    def _floor(self) -> Array:
        """Each cell's noise power."""
        activity = self._activity
        if self._measured_noise is not None:
            return self._measured_noise
        if self._has_range:
            return np.asarray(
                np.minimum(activity.local_noise, _OVER_NOISE / _OVER_NEIGHBOURS * activity.noise)
            )
        # A lone cell is its own floor, unless it holds the Doppler shift of someone who never stops.
        never_rests = self._count == 1 and iq.has_lasting_doppler(self._cells.moving[:, 0])
        return np.full(self._count, activity.noise / _OVER_NOISE if never_rests else activity.noise)

    @cached_property
    def _echo_power(self) -> Array:
        """Each cell's whole power. Without range, the still part is that of other echoes and is left out."""
        if not self._has_range:
            return self._activity.variance
        return np.asarray(self._activity.variance + squared(self._cells.still))

    @cached_property
    def _is_burst(self) -> Array:
        """The (windows, cells) that stand far over the quiet windows of their own cell."""
        activity = self._activity
        quiet = np.maximum(activity.quartiles[0], activity.noise)
        return np.asarray(activity.power > max(6, 3 + 25 / activity.terms) * quiet)

    def _loud(self) -> Array:
        """The (windows, cells) that stand clearly over the noise."""
        power, floor = self._activity.power, self._floor
        if self._measured_noise is not None:
            # What all the sweeps of a frame agree on is no spike of noise, so its fainter moments count too.
            return np.asarray((power > _OVER_NOISE * floor).any(axis=0) & (power > _OVER_NOISE / 10 * floor))
        if self._has_range and self._count >= 2 * MANY_CELLS:
            floor = floor * interference_level(power / self._activity.quartiles[0]) ** 2
        is_lone = not self._has_range and self._count == 1
        return np.asarray(power > (_OVER_NOISE / 5 if is_lone else _OVER_NEIGHBOURS) * floor)

    def _active(self, searched: Array) -> Array | None:
        """The (windows, cells) that may hold motion; None if there are too few."""
        activity, fewest = self._activity, self._fewest_windows
        power, is_measured = activity.power, self._measured_noise is not None
        if self._has_range and not is_measured and activity.fast_windows < fewest:
            return None
        active = self._loud() & searched
        if np.count_nonzero(active.any(axis=1)) < fewest:
            return None
        # One window of a random walk holds about one part in `len(power)` of its variance.
        least = np.maximum(_SHARE * self._echo_power, min(4 / len(power), 0.5) * activity.variance)
        active &= power > least
        if not is_measured and self._count > 1:
            # Near the noise, single windows prove little, and the share must hold on average.
            floor = self._floor
            holds = activity.profile > np.maximum(floor + 1.5 * least, 2 * _OVER_NEIGHBOURS * floor)
            active &= holds | (power > _OVER_NOISE * activity.noise) | (self._is_burst & self._has_range)
        if not self._has_range and active.any():
            active &= self._is_busy()
            if not any(run.stop - run.start >= fewest for run in runs(np.asarray(active.any(axis=1)))):
                return None
        return np.asarray(active)

    def _is_busy(self) -> Array:
        """The (windows, cells) that change fast throughout. Drift is too slow, and a step of gain too brief."""
        activity = self._activity
        samples = activity.by_window(self._cells.moving)[:, :: max(activity.size // _STEPS, 1)]
        steps = squared(np.diff(samples, axis=1))
        return np.asarray(np.median(steps, axis=1) > _BUSY * activity.power)

    def _lobe(self, cell: int) -> slice:
        """The cells of the echo that `cell` is part of."""
        if not self._has_range:
            return slice(0, self._count)
        lobe = lobe_around(self._activity.profile, climb(self._activity.profile, cell))
        return slice(min(lobe.start, cell), max(lobe.stop, cell + 1))

    def _mover(self, active: Array, lobe: slice, cell: int) -> Mover | None:
        """The mover in a `lobe` that is strongest in `cell`; None if it is too brief, or a machine."""
        power = self._activity.power
        windows = np.flatnonzero(active[:, lobe].any(axis=1))
        if len(windows) < self._fewest_windows:
            return None
        places = np.full(len(windows), cell)
        if self._has_range:
            places = lobe.start + power[windows, lobe].argmax(axis=1)
            cell = int(median(places))
        if self._is_machine(windows, places, cell):
            return None
        height = float(median(power[windows, places]))
        chances = self._activity.tail(power[windows, places] / self._floor[places]) * self._count
        p_value = max(_fisher_p_value(chances, len(power)), self._chance_of_noisy_cell(windows, cell, height))
        return Mover(windows, places, height, p_value, self._source(windows, lobe, cell))

    def _series(self, cell: int) -> Array:
        """A cell's history. The first two components of CSI are the I and Q of what moves most."""
        moving = self._cells.moving
        if self._has_range or self._count <= 2 or cell >= 2:
            return moving[:, cell]
        levelled = moving[:, :2] / moving[:, :2].std(axis=0)
        return np.asarray(levelled @ np.array([1, 1j]) * moving[:, cell].std())

    def _frames(self, windows: Array) -> Array:
        """The numbers of the frames in some windows."""
        size = self._activity.size
        return np.asarray(windows[:, None] * size + np.arange(size)).ravel()

    def _is_machine(self, windows: Array, places: Array, cell: int) -> bool:
        """Whether the echo stays put, keeps going and repeats. Someone who paces repeats too, but does not stay."""
        activity, series = self._activity, self._series(cell)
        if self._has_range:
            stays = bool(np.count_nonzero(np.abs(places - cell) > 1) <= len(places) / 4)
        else:
            stays = not iq.has_lasting_doppler(series)
        breaks = np.count_nonzero(np.diff(windows) > 2)
        if not stays or breaks > 2 + len(windows) / 20:
            return False
        lags = slice(0 if self._has_range else _SHORTEST_LAG * activity.size, _LONGEST_LAG * activity.size)
        return iq.repeats(series, lags, activity.noise if self._count > 1 else 0)

    def _source(self, windows: Array, lobe: slice, cell: int) -> MotionSource:
        """Whether the target moves or the radar. Only a rigid echo may be a wall."""
        activity = self._activity
        if not self._has_range or self._fluctuates(windows, lobe):
            return "target"
        movement = activity.power[windows].mean(axis=0)
        scatter = activity.noise / min(activity.terms * len(windows), 100) ** 0.5
        noise = activity.noise, scatter
        return motion_source(
            cell, self._echo_power, movement, movement - activity.noise, noise, self._segment.fixed
        )

    def _fluctuates(self, windows: Array, lobe: slice) -> bool:
        """Whether the echo's energy changes fast, as a body's does. Rigid echoes keep theirs, however they move."""
        if self._cells.moving.dtype.kind != "c":
            return False

        def varies(energy: Array) -> bool:
            return bool(energy.reshape(len(windows), -1).var(axis=1).mean() > 0.1 * energy.mean() ** 2)

        history = self._cells.moving[self._frames(windows), lobe]
        if not varies(squared(history + self._cells.still[lobe]).sum(axis=1)):
            return False
        # A still echo in the same cell, or background subtraction, moves the centre of a rigid echo's circle.
        strongest = history[:, int(squared(history).sum(axis=0).argmax())]
        return varies(squared(strongest.astype(complex) - iq.circle_centre(strongest)))

    def _chance_of_noisy_cell(self, windows: Array, cell: int, height: float) -> float:
        """The chance that the cell merely has more noise than the others. Noise is white, and motion is smooth."""
        series = self._series(cell)
        # CSI also jumps from packet to packet, with the receiver's timing and the sender's mode.
        is_csi = not self._has_range and self._count > 1
        if is_csi and _smoothness(self._activity.by_window(series)) < _LEAST_SMOOTHNESS:
            return 1.0
        if self._measured_noise is not None or self._is_undersampled_echo(series, windows, cell, height):
            return 0.0
        return min(_chance_of_white(series) * self._count, 1)

    def _is_undersampled_echo(self, series: Array, windows: Array, cell: int, height: float) -> bool:
        """Whether a history is an echo's even if it is white, as fast motion is at a low frame rate.

        It is if it keeps to a circle, or if it stands out of the noise and is coherent with the next cell.
        """
        frames = self._frames(windows)
        series = series[frames]
        # Interference hits single frames, and so few points lie on a circle or match the next cell by chance.
        power = squared(series).astype(float)
        if iq.is_on_line(series) or power.sum() ** 2 < _FEWEST_FRAMES * len(windows) * (power @ power):
            return False
        if iq.is_on_circle(series):
            return True
        is_brief = self._has_range and self._is_burst[windows, cell].mean() > 0.5
        if not (is_brief or height > _OVER_NOISE / 2 * self._floor[cell]):
            return False
        beside = self._cells.moving[:, [at for at in (cell - 1, cell + 1) if 0 <= at < self._count]][frames]
        coherent = squared(series.conj() @ beside) / squared(series).sum()
        least = np.maximum(0.4 * squared(beside).sum(axis=0), self._activity.noise * len(series))
        return bool((coherent > least).any())


def _fisher_p_value(chances: Array, windows: int) -> float:
    """Fisher's combination of the chances of some windows, times the ways to choose them from `windows`."""
    surprise, count = -np.log(np.clip(chances, 1e-300, 1)).sum(), len(chances)
    log_ways = (
        special.gammaln(windows + 1) - special.gammaln(count + 1) - special.gammaln(windows - count + 1)
    )
    # Motion comes in runs, of which there are fewer than there are subsets.
    log_ways = min(log_ways, math.log(windows) + 2 * count)
    # Chernoff's bound on the Gamma tail, which does not underflow.
    log_tail = count - surprise + count * math.log(surprise / count) if surprise > count else 0.0
    return math.exp(min(max(log_tail + log_ways, LEAST_LOG), 0))


def _smoothness(windows: Array) -> float:
    """The size of the correlation from one frame to the next in (windows, frames), less each window's mean."""
    fast = windows - windows.mean(axis=1, keepdims=True)
    products = fast[:, 1:].astype(complex) * fast[:, :-1].conj()
    # A Doppler shift changes its sign, so the windows add up in power, less what chance gives.
    excess = max(squared(products.sum(axis=1)).sum() - squared(products).sum(), 0)
    energies = squared(fast).sum(axis=1).astype(float)
    return float(np.sqrt(excess / (energies @ energies + 1e-300)))


def _chance_of_white(series: Array) -> float:
    """The chance that frames are as like their neighbours in white noise, however its level comes and goes."""
    products = series[1:].astype(complex) * series[:-1].conj()
    score = abs(products.sum()) ** 2 / (squared(products).sum() + 1e-300)
    log_p = -score if series.dtype.kind == "c" else -score / 2
    return math.exp(max(log_p, LEAST_LOG))
