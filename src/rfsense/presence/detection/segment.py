"""A segment: the cells over some seconds, with the measurements that the stages share, each made once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfsense.core.series import runs, squared
from rfsense.core.types import Array
from rfsense.presence.detection.budget import SHARES
from rfsense.presence.detection.features.activity import Activity, measure_activity
from rfsense.presence.detection.features.order import quantile
from rfsense.presence.detection.features.profile import lobe_around
from rfsense.presence.detection.features.spectrum import (
    FASTEST_HZ,
    LOWEST_HZ,
    Spectrum,
    slow_spectrum,
    to_coefficients,
    upper_level,
)
from rfsense.presence.detection.motion.mover import Mover
from rfsense.presence.detection.motion.walking import find_walker
from rfsense.presence.detection.vitals.rhythm import Rhythm, find_rhythm
from rfsense.presence.detection.vitals.waveform import Waveform, read_waveforms
from rfsense.presence.sensors.cells import Cells
from rfsense.presence.sensors.front_ends import FrontEnd

#: Breaths are counted in someone who stays this long or longer.
SHORTEST_STAY_S = 9.5
#: A waveform is read from at most this many cells on either side of its peak.
_BODY_CELLS = 4
#: A window is disturbed if the whole scene changes this many times more than it usually does, in power.
_DISTURBANCE = 12
#: A track with a longer gap than this is two walks.
_LONGEST_GAP_S = 5


@dataclass(frozen=True)
class Segment:
    """Cells over some seconds.

    Attributes:
        cells: Their histories.
        frame_rate: Frames a second.
        front_end: The sensor.
        fixed: Whether the radar is known not to move.
        pfa: The false-alarm probability for the segment.
        missing: Flags the frames that were lost and filled in, where a gap was too long to bridge.
    """

    cells: Cells
    frame_rate: float
    front_end: FrontEnd
    fixed: bool
    pfa: float
    missing: Array | None = None

    @property
    def duration_s(self) -> float:
        """The length."""
        return len(self.cells.moving) / self.frame_rate

    @property
    def breathing_band(self) -> slice:
        """The coefficients of the breathing rates."""
        per_hz = 2 * self.duration_s
        return slice(max(round(LOWEST_HZ * per_hz), 1), round(FASTEST_HZ * per_hz) + 1)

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
    def spectrum(self) -> Spectrum:
        """The slow part of the `coefficients`."""
        return slow_spectrum(self.coefficients, self.cells.still, self.frame_rate)

    @cached_property
    def activity(self) -> Activity:
        """Each cell's fast change over time."""
        return measure_activity(self.cells.moving, self.frame_rate)

    @cached_property
    def noise(self) -> float:
        """The noise power of one frame. A lone cell's activity is mostly its own motion, and will not do."""
        if self.front_end.has_range:
            return self.activity.noise
        return min(self.activity.noise, self.spectrum.typical_floor * self.spectrum.frames)

    @property
    def coefficient_noise(self) -> float:
        """The noise power of one coefficient."""
        return self.noise / len(self.cells.moving)

    @cached_property
    def possible_walker(self) -> Mover | None:
        """The echo that seems to travel through the ranges, if any."""
        return find_walker(self.activity, self.cells, self.fixed) if self.front_end.has_range else None

    @cached_property
    def walker(self) -> Mover | None:
        """The `possible_walker`, if that is significant."""
        walker = self.possible_walker
        return walker if walker and walker.p_value <= self.pfa * SHARES["motion"] else None

    @cached_property
    def crossed(self) -> Array:
        """Flags the (windows, cells) that the `walker` disturbs."""
        if self.walker is None or self.walker.crossed is None:
            return np.zeros(self.activity.power.shape, bool)
        return self.walker.crossed

    @cached_property
    def disturbed(self) -> Array:
        """Flags the windows of a short disturbance, such as the radar being put down, and two on either side."""
        none = np.zeros(len(self.activity.power), bool)
        if self.duration_s < 2 * SHORTEST_STAY_S:
            return none
        change = self.activity.power.sum(axis=1)
        disturbed = change > _DISTURBANCE * quantile(change, 0.75)
        return np.convolve(disturbed, np.ones(5))[2:-2] > 0 if disturbed.any() else none

    @cached_property
    def is_calm(self) -> bool:
        """Whether nobody walks and nothing is disturbed."""
        return self.walker is None and not self.disturbed.any()

    @cached_property
    def calm_frames(self) -> slice:
        """The longest run of frames in which nobody walks and, if that leaves most of them, nothing is disturbed."""
        count = len(self.cells.moving)
        if self.is_calm:
            return slice(0, count)
        walking = np.zeros_like(self.disturbed)
        if self.walker is not None and self.walker.source == "target":
            walking = np.asarray(self.crossed.any(axis=1))
        longest = _longest_run(~(walking | self.disturbed))
        if 2 * (longest.stop - longest.start) < np.count_nonzero(~walking):
            longest = _longest_run(~walking)
        return self.activity.frames(longest, count)

    def body(self, cell: int, movement: Array) -> slice:
        """The cells that hold most of the `movement` that peaks in `cell`."""
        if not self.front_end.has_range:
            # The gain of a channel is read apart from its shape.
            shapes = len(movement) - self.front_end.gain_cells
            return slice(0, shapes) if cell < shapes else slice(shapes, len(movement))
        lobe = lobe_around(movement, cell)
        return slice(max(lobe.start, cell - _BODY_CELLS), min(lobe.stop, cell + _BODY_CELLS + 1))

    def absences(self, body: slice) -> list[slice]:
        """The windows before the walker comes to rest in some cells, and after they get up from there."""
        if self.walker is None:
            return []
        activity, windows = self.activity, self.walker.windows
        is_clear = np.asarray(~self.crossed[:, body].any(axis=1))
        steps = np.diff(activity.means[:, body], axis=0, append=0)
        change = (squared(steps) + activity.power[:, body] / activity.size).sum(axis=1)

        def level(part: slice) -> float:
            seen = change[part][is_clear[part]]
            return float(np.quantile(seen, 0.6)) if len(seen) >= 6 else 0.0

        absences = []
        for walk in np.split(
            windows, np.flatnonzero(np.diff(windows) * activity.step_s > _LONGEST_GAP_S) + 1
        ):
            first, last = walk[0], walk[-1] + 1
            arrival = last - 1, slice(last, None), slice(0, last)
            departure = first, slice(0, first), slice(first, None)
            for end, stay, absent in (arrival, departure):
                ends_here = not is_clear[max(end - 1, 0) : end + 2].all()
                # Someone else who lies there moves while the walker is away too.
                if ends_here and level(stay) > 1.5 * min(level(slice(first, last)), level(absent)):
                    absences.append(absent)
        return absences

    def waveforms(self, body: slice, coefficients: Array | None = None) -> list[Waveform]:
        """The readings of some cells, from the segment's own coefficients or from cleaned ones."""
        chosen = (self.coefficients if coefficients is None else coefficients)[:, body]
        if not self.front_end.has_range and chosen.shape[1] > 1:
            # Some components of a channel hold changes from packet to packet, far over the others' noise.
            level = upper_level(squared(chosen))
            chosen = chosen / np.sqrt(level / level.min(initial=np.inf, where=level > 0) + 1e-6)
        in_view = self._in_view(body)
        # Beside a pause that fills most of the segment, the breathing itself looks like a disturbance.
        choices = [in_view & ~self.disturbed, in_view] if self.disturbed.any() else [in_view]
        readings = []
        for usable in choices:
            if usable.all() or usable.sum() * self.activity.step_s >= SHORTEST_STAY_S:
                readings += read_waveforms(chosen, self.duration_s, None if usable.all() else usable)
        return readings

    def rhythm(self, body: slice) -> Rhythm | None:
        """The best rhythm among the `waveforms`."""
        return find_rhythm(self.waveforms(body))

    def _in_view(self, body: slice) -> Array:
        """Flags the windows in which whoever rests in some cells is there, is recorded, and is crossed by nobody."""
        in_view = np.asarray(~self.crossed[:, body].any(axis=1))
        for absent in self.absences(body):
            in_view[absent] = False
        if self.missing is not None:
            # The front end may have averaged the frames down since they were flagged.
            frames = np.flatnonzero(self.missing) * len(self.cells.moving) // len(self.missing)
            in_view[np.minimum(frames // self.activity.size, len(in_view) - 1)] = False
        return in_view


def _longest_run(flags: Array) -> slice:
    return max(runs(flags), key=lambda run: run.stop - run.start, default=slice(0, 0))
