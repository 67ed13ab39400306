"""The settings of a search, in the recording's own bins and metres."""

from dataclasses import dataclass, replace

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.presence.detection.clutter.carrier import with_locked_carrier
from rfsense.presence.detection.clutter.gain import with_steady_gain
from rfsense.presence.detection.segment import Segment
from rfsense.presence.result import Detection
from rfsense.presence.sensors.cells import Cells
from rfsense.presence.sensors.frames import Frames
from rfsense.presence.sensors.front_ends import FrontEnd
from rfsense.presence.sensors.hum import has_lost_line
from rfsense.presence.sensors.range_axis import Layout

#: A continuous-wave series is averaged down to between once and twice this rate, which keeps a walker's Doppler.
_CW_HZ = 500


@dataclass(frozen=True)
class Search:
    """Where and how to look.

    Attributes:
        frame_rate: Frames a second.
        ranges: Each bin's range in metres, if known.
        bins: The first and the last bin searched.
        front_end: The sensor.
        fixed: Whether the radar is known not to move.
        noise: Each bin's noise power in one frame, where the sweeps within frames have measured it.
    """

    frame_rate: float
    ranges: Array | None
    bins: tuple[int, int]
    front_end: FrontEnd
    fixed: bool = False
    noise: Array | None = None

    @property
    def reach(self) -> int:
        """The bins by which one person's place may differ from one segment to the next."""
        return max(self.bins[1] // 30, 2)

    def range_m(self, column: float) -> float | None:
        """The range of a fractional column."""
        if self.ranges is None:
            return None
        return float(np.interp(column, np.arange(len(self.ranges)), self.ranges))

    def is_near(self, one: Detection, other: Detection) -> bool:
        """Whether two detections at different times lie where one person would."""
        return abs((one.range_bin or 0) - (other.range_bin or 0)) <= self.reach

    def segment(self, frames: Array, pfa: float, missing: Array | None = None) -> Segment:
        """Frames without gaps, through their sensor's front end. `missing` flags those that were filled in."""
        rate, front_end = self.frame_rate, self.front_end
        if front_end.sensor == "cw" and (group := int(rate / _CW_HZ)) > 1:
            frames = frames[: len(frames) // group * group].reshape(-1, group, 1).mean(axis=1)
            rate /= group
        # Without range, the radar's own motion could not be measured anyway.
        fixed = self.fixed or not front_end.has_range
        cells = (
            _steadied_cells(front_end, frames, rate) if front_end.has_range else front_end.cells(frames, rate)
        )
        return Segment(cells, rate, front_end, fixed, pfa, missing)


def _steadied_cells(front_end: FrontEnd, frames: Array, rate: float) -> Cells:
    """Range cells without hum, and without the phase and the gain that the receiver gives them all."""
    cells = front_end.cells(frames, rate)
    if cells.hum_hz:
        # Where echoes fill the range axis, their gain passes for hum. Then the line goes when the gain does.
        plain = front_end.cells(frames, rate, keep_hum=True)
        steadied = with_steady_gain(plain, rate)
        if has_lost_line(plain, steadied, cells.hum_hz / rate):
            return steadied
    return with_steady_gain(with_locked_carrier(cells, rate), rate)


def search_of(
    frames: Frames, frame_rate: float | None, layout: Layout, within: tuple[float, float] | None, fixed: bool
) -> Search:
    """The search of a recording, with what its file says."""
    rate = frames.frame_rate(frame_rate)
    search = make_search(rate, frames.bins, frames.ranges(layout), within, frames.front_end, fixed)
    noise = frames.sweep_noise()
    return search if noise is None else replace(search, noise=noise)


def make_search(
    frame_rate: float,
    bins: int,
    ranges: Array | None,
    within: tuple[float, float] | None,
    front_end: FrontEnd,
    fixed: bool,
) -> Search:
    """The search of the part `within` of so many range `bins`."""
    if within is not None and not front_end.has_range:
        raise InputError(f"the {front_end.sensor} sensor measures no range; leave out `within`")
    return Search(frame_rate, ranges, _searched_bins(within, bins, ranges), front_end, fixed)


def _searched_bins(within: tuple[float, float] | None, bins: int, ranges: Array | None) -> tuple[int, int]:
    """The first and last bin in a range, which is in metres if the range axis is known and else in bins."""
    if within is None:
        return 0, bins - 1
    if ranges is None and any(np.isfinite(end) and end != round(end) for end in within):
        raise InputError(
            "`within` in metres needs the range axis; give `range_start` and `bin_length`, or whole bins"
        )
    places = np.arange(bins) if ranges is None else ranges
    inside = np.flatnonzero((places >= within[0] - 1e-9) & (places <= within[1] + 1e-9))
    if not inside.size:
        unit = "bins" if ranges is None else "m"
        raise InputError(
            f"`within` leaves nothing of a recording that spans {places.min():g} to {places.max():g} {unit}"
        )
    return int(inside[0]), int(inside[-1])
