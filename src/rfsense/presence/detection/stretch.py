"""A stretch of cells with what every stage needs to know of it: its spectrum, its activity and who walks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfsense.core.types import Array
from rfsense.presence.detection.activity import Activity, measure_activity
from rfsense.presence.detection.echoes import lobe_around
from rfsense.presence.detection.evidence import SHARES
from rfsense.presence.detection.movers import Mover, is_on_circle, repeats, typical_spread
from rfsense.presence.detection.rhythm import Rhythm, find_rhythm
from rfsense.presence.detection.spectrum import (
    FASTEST_HZ,
    LOWEST_HZ,
    Spectrum,
    middle,
    slow_spectrum,
    to_coefficients,
)
from rfsense.presence.detection.walkers import find_walker
from rfsense.presence.detection.waveform import Waveform, circle_centre, read_waveforms
from rfsense.presence.sensors.cells import Cells
from rfsense.presence.sensors.front_ends import FrontEnd
from rfsense.presence.sensors.hum import sharing
from rfsense.presence.sensors.steadiness import is_steady
from rfsense.signals.series import runs, squared

#: Breaths are counted in a stay of this length or more.
SHORTEST_STAY_S = 9.5
_BODY_CELLS = 4
#: A spell is violent if the whole scene changes this many times more than it usually does, in power.
_VIOLENT = 12


@dataclass(frozen=True)
class Stretch:
    """Cells over some seconds. `fixed` says that the radar does not move, and `pfa` is the test's."""

    cells: Cells
    frame_rate: float
    front_end: FrontEnd
    fixed: bool
    pfa: float
    #: The frames that were lost and filled in, if any gap is too long to bridge.
    missing: Array | None = None

    @property
    def duration_s(self) -> float:
        """The length."""
        return len(self.cells.moving) / self.frame_rate

    @cached_property
    def coefficients(self) -> Array:
        """The cosine transform of each cell, as (coefficients, cells), with the still echo in the first row."""
        coefficients = to_coefficients(self.cells.moving)
        coefficients[0] = self.cells.still
        return coefficients

    @cached_property
    def power(self) -> Array:
        """The squared magnitudes of the `coefficients`."""
        return squared(self.coefficients)

    @cached_property
    def activity(self) -> Activity:
        """Each cell's fast change over time."""
        return measure_activity(self.cells.moving, self.frame_rate)

    @cached_property
    def spectrum(self) -> Spectrum:
        """The slow part of the `coefficients`."""
        return slow_spectrum(self.coefficients, self.cells.still, self.frame_rate)

    @cached_property
    def noise(self) -> float:
        """The noise power of one frame. A lone cell's activity is mostly its own motion, and will not do."""
        if self.front_end.has_range:
            return self.activity.noise
        return min(self.activity.noise, self.spectrum.typical_floor * self.spectrum.frames)

    @cached_property
    def traveller(self) -> Mover | None:
        """The echo that seems to travel through the ranges, if any."""
        return find_walker(self.activity, self.cells, self.fixed) if self.front_end.has_range else None

    @cached_property
    def walker(self) -> Mover | None:
        """The `traveller`, if that is significant."""
        walker = self.traveller
        return walker if walker and walker.p_value <= self.pfa * SHARES["motion"] else None

    @cached_property
    def violent(self) -> Array:
        """The windows of a short upheaval, such as the radar being put down, with a second on either side."""
        change = self.activity.power.sum(axis=1)
        violent = change > _VIOLENT * np.sort(change)[len(change) * 3 // 4]
        if self.duration_s < 2 * SHORTEST_STAY_S or not violent.any():
            return np.zeros(len(change), bool)
        return np.asarray(np.convolve(violent, np.ones(5))[2:-2] > 0)

    @cached_property
    def calm(self) -> slice:
        """The frames of the longest spell in which nobody walks and, if that leaves most, nothing is violent."""
        count = len(self.cells.moving)
        walking = np.zeros_like(self.violent)
        if self.walker is not None and self.walker.crossed is not None and self.walker.mover == "itself":
            walking = self.walker.crossed.sum(axis=1) > 0
        for busy in (walking | self.violent, walking):
            longest = max(runs(~busy), key=lambda run: run.stop - run.start, default=slice(0, 0))
            if 2 * (longest.stop - longest.start) >= np.count_nonzero(~walking):
                break
        return self.activity.frames(longest, count)

    def body(self, cell: int, movement: Array) -> slice:
        """The cells that hold most of the `movement` that peaks in `cell`."""
        if not self.front_end.has_range:
            # The gain of a channel is read apart from its shape.
            shapes = len(movement) - self.front_end.gain_cells
            return slice(0, shapes) if cell < shapes else slice(shapes, len(movement))
        lobe = lobe_around(movement, cell)
        return slice(max(lobe.start, cell - _BODY_CELLS), min(lobe.stop, cell + _BODY_CELLS + 1))

    def _usable(self, body: slice, violent: Array) -> Array | None:
        """The windows in which whoever rests in some cells is there and undisturbed; None if that is all."""
        usable, walker = ~violent, self.walker
        if self.missing is not None:
            usable[
                np.minimum(
                    np.flatnonzero(self.missing)
                    * len(self.cells.moving)
                    // len(self.missing)
                    // self.activity.size,
                    len(usable) - 1,
                )
            ] = False
        if walker is not None and walker.crossed is not None:
            usable &= ~walker.crossed[:, body].any(axis=1)
            for absent in self.absences(body):
                usable[absent] = False
        return None if usable.all() else usable

    def absences(self, body: slice) -> list[slice]:
        """The windows before the walker comes to rest in some cells, and after they get up from there."""
        if (walker := self.walker) is None or walker.crossed is None:
            return []
        activity, clear, found = self.activity, np.asarray(~walker.crossed[:, body].any(axis=1)), []
        change = (
            squared(np.diff(activity.means[:, body], axis=0, append=0))
            + activity.power[:, body] / activity.size
        )

        def level(windows: slice) -> float:
            seen = change[windows][clear[windows]].sum(axis=1)
            return float(np.quantile(seen, 0.6)) if len(seen) >= 6 else 0.0

        for windows in np.split(
            walker.windows, np.flatnonzero(np.diff(walker.windows) * activity.step_s > 5) + 1
        ):
            first, last = windows[0], windows[-1] + 1
            ends = (last - 1, slice(last, None), slice(0, last)), (first, slice(0, first), slice(first, None))
            for end, stay, absent in ends:
                # Someone else who lies there moves while the walker is away too.
                away = min(level(slice(first, last)), level(absent))
                if not clear[max(end - 1, 0) : end + 2].all() and level(stay) > 1.5 * away:
                    found.append(absent)
        return found

    def waveforms(self, body: slice, coefficients: Array | None = None) -> list[Waveform]:
        """The readings of some cells, from the stretch's own coefficients or from cleaned ones."""
        chosen = (self.coefficients if coefficients is None else coefficients)[:, body]
        if not self.front_end.has_range and chosen.shape[1] > 1:
            # Some components of a channel hold changes from packet to packet, far over the others' noise.
            level = middle(squared(chosen[len(chosen) // 2 :][:512]))
            chosen = chosen / np.sqrt(level / level.min(initial=np.inf, where=level > 0) + 1e-6)
        readings = []
        # Beside a pause that fills most of the stretch, the breathing itself looks violent.
        for violent in (self.violent, np.zeros_like(self.violent))[: 1 + bool(self.violent.any())]:
            usable = self._usable(body, violent)
            if usable is None or usable.sum() * self.activity.step_s >= SHORTEST_STAY_S:
                readings += read_waveforms(chosen, self.duration_s, usable)
        return readings

    def rhythm(self, body: slice, coefficients: Array | None = None) -> Rhythm | None:
        """The best rhythm among the `waveforms`."""
        return find_rhythm(self.waveforms(body, coefficients))

    def is_machine(self, cell: int) -> bool:
        """Whether a cell holds one echo that swings widely and fast. Its harmonics fold to any rate at all."""
        series = self.cells.moving[:, cell]
        # A machine's power changes within half a second by about as much as it ever does.
        is_fast = self.activity.power[:, cell].mean() > 0.4 * self.activity.variance[cell]
        if (
            series.dtype.kind != "c"
            or not is_fast
            or not repeats(series, slice(0, max(round(self.frame_rate / FASTEST_HZ), 1)))
        ):
            return False
        radius = np.abs(series - circle_centre(series))
        is_wide = series.var() > 0.3 * radius.mean() ** 2
        return bool(is_wide and radius.var() < self.noise + 0.003 * radius.mean() ** 2)

    def is_passed(self, cell: int) -> bool:
        """Whether a cell is mostly empty, and now and then an echo rushes through. Pacing has a rhythm too."""
        activity, series = self.activity, self.cells.moving[:, cell]
        if series.dtype.kind != "c" or not self.front_end.has_range:
            return False
        if activity.power[:, cell].mean() < max(0.6 * activity.variance[cell], 2 * self.noise):
            return False
        # Where a walker is known to cross, the cell may hold someone far weaker between the crossings.
        least = max(0.1 * activity.variance[cell] * (self.walker is None), 1.5 * self.noise)
        return typical_spread(series) < least and not is_on_circle(series)

    def is_everywhere(self, cell: int, hz: float | None) -> bool:
        """Whether most cells have a cell's history, and it is too steady at `hz` or too rough in range for an echo."""
        if not self.front_end.has_range:
            return False
        rows = slice(1, self.breathing_band().stop)
        history = self.coefficients[rows, cell]
        shares = history.conj() @ self.coefficients[rows] / np.linalg.norm(history)
        power, noise = squared(shares), np.full(len(shares), self.noise / len(self.coefficients))
        if not sharing(power * (power > 0.3 * self.power[rows].sum(axis=0)), noise, 1000):
            return False
        is_rough = abs(np.vdot(shares[1:], shares[:-1])) < 0.4 * power.sum()
        return bool(is_rough or (hz and is_steady(self.cells.moving[:, cell], self.frame_rate, hz)))

    def breathing_band(self) -> slice:
        """The coefficients of the breathing rates."""
        return slice(
            max(round(2 * LOWEST_HZ * self.duration_s), 1), round(2 * FASTEST_HZ * self.duration_s) + 1
        )
