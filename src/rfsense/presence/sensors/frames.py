"""A recording as frames × range bins, with its frame rate and its range axis."""

import copy
import math
import re
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from rfsense.core.checks import check_choice, check_positive
from rfsense.core.errors import InputError
from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.methods import SENSORS
from rfsense.presence.sensors.front_ends import FrontEnd
from rfsense.presence.sensors.gaps import check_format, check_nan
from rfsense.presence.sensors.range_axis import Layout, range_axis, scalar, stored_ranges, vector
from rfsense.presence.sensors.timing import Timing, even_timing
from rfsense.recordings import RecordingLike
from rfsense.recordings.opening import as_recording
from rfsense.recordings.recording import Recording

MOST_BINS = 16_384
#: The most numbers in one second of frames, once sweeps and chirps are averaged.
MOST_VALUES_PER_SECOND = 4_000_000
FRAME_RATES_HZ = 0.5, 100_000.0

_AXES = {"frame,range": False, "range,frame": True}
_MOST_AXES = {"pulsed": 3, "cw": 2, "fmcw": 4, "csi": 4}
_CHIRP_AXES = {"frame": 0, "antenna": 1, "chirp": 2, "pulse": 2, "sample": 3, "range": 3}
_LIGHT_M_S = 299_792_458
_VALUES_AT_ONCE = 1 << 22
_ORIENTATION_NOTES = {
    False: (),
    True: ("the matrix is transposed, and its columns were read as the frames",),
    None: ("the rows were read as the frames; if the matrix is transposed, give `axes='range,frame'`",),
}


@dataclass(frozen=True)
class Frames:
    """Frames that are read on demand, with sweeps or chirps averaged."""

    recording: Recording
    transposed: bool
    warnings: tuple[str, ...]
    front_end: FrontEnd
    #: The whole matrix, if it was small enough to be read to find its orientation.
    held: Array | None = None
    #: For each axis of the recording, where it goes in (frames, [antennas,] [sweeps or chirps,] samples).
    order: tuple[int, ...] | None = None

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The recording's shape, frames first."""
        shape = self.recording.shape
        return (
            shape[::-1] if self.transposed else tuple(shape[axis] for axis in self.order or range(len(shape)))
        )

    @property
    def count(self) -> int:
        """The number of frames."""
        return self.shape[0]

    @cached_property
    def bins(self) -> int:
        """The number of range bins; one for a sensor without range."""
        if not self.front_end.has_range or len(self.shape) == 1:
            return 1
        return self.front_end.range_bins(self.shape[-1], self.recording.dtype.kind == "c")

    @cached_property
    def timing(self) -> Timing | None:
        """The time base, if the frames have time stamps or a counter."""
        for name in ("frame_time_s", "frame_number"):
            if (stamps := vector(self.recording.metadata, name)) is not None and len(stamps) == self.count:
                return even_timing(stamps)
        return None

    @property
    def slots(self) -> int:
        """The number of frames, with those that are missing."""
        return self.count if self.timing is None or self.timing.rows is None else len(self.timing.rows)

    def read(self, start: int = 0, stop: int | None = None) -> Array:
        """Frames `start` to `stop`, as (frames, numbers)."""
        return check_nan(self.front_end.flattened(self._block(start, stop)), start)

    def arranged(self, block: Array) -> Array:
        """Frames that came from a pipe, as (frames, numbers)."""
        if self.transposed or (self.order and self.order[0]):
            raise InputError("from a pipe, the frames must be the first axis; check `axes`")
        block = check_format(block.transpose(self.order) if self.order else block)
        return check_nan(self.front_end.flattened(block))

    def read_slots(self, start: int, stop: int) -> Array:
        """The frames in some slots of the time base. Those that are missing are NaN."""
        if self.timing is None or self.timing.rows is None:
            return self._read_in_pieces(start, stop)
        rows = self.timing.rows[start:stop]
        present = rows[rows >= 0]
        first, last = (present[0], present[-1]) if present.size else (0, 0)
        block = self._read_in_pieces(first, last + 1)
        filled = np.full((len(rows), block.shape[1]), np.nan, block.dtype)
        filled[rows >= 0] = block[present - first]
        return filled

    def sweep_noise(self) -> Array | None:
        """Each bin's noise power in a frame, from the differences between its sweeps, if it has several."""
        if self.front_end.sensor != "pulsed" or len(self.shape) != 3 or self.shape[1] < 4 or not self.count:
            return None
        steps = np.diff(self._block(0, 64), axis=1).astype(complex)
        steps = steps[~np.isnan(steps).any(axis=(1, 2))]
        if not len(steps):
            return None
        noise = np.quantile(squared(steps).mean(axis=1), 0.3, axis=0) / (2 * self.shape[1])
        return np.asarray(noise) if (noise > 0).all() else None

    def frame_rate(self, given: float | None) -> float:
        """Slots of the time base a second, from the caller or else the file, and never guessed."""
        metadata, timing = self.recording.metadata, self.timing
        rate = scalar(metadata, "frame_rate") if given is None else given
        if timing is not None and "frame_time_s" in metadata and (rate is None or timing.is_thinned):
            rate = float(f"{1 / timing.period:.9g}")
        if rate is None and self.recording.ndim == 1:
            rate = self.recording.sample_rate
        if rate is None:
            hint = ", or name a time column with its unit, as in time_s" * (self.recording.format == "csv")
            raise InputError(f"the frame rate is unknown; give it in hertz with `frame_rate`{hint}")
        return check_frame_rate(rate, self.front_end.width(self.shape))

    def ranges(self, layout: Layout) -> Array | None:
        """Each bin's range in metres, if known."""
        if not self.front_end.has_range:
            return None
        metadata, rate = self.recording.metadata, self.recording.sample_rate
        if self.front_end.sensor == "fmcw" and rate and (slope := scalar(metadata, "chirp_slope")):
            metadata = metadata | {"bin_length": _LIGHT_M_S * rate / (2 * abs(slope) * self.shape[-1])}
        return range_axis(self.bins, layout, metadata)

    def _block(self, start: int, stop: int | None) -> Array:
        source = self.recording if self.held is None else self.held
        if self.transposed:
            block = source[:, start:stop].T
        elif self.order is None:
            block = source[start:stop]
        else:
            block = source[(*[slice(None)] * self.order[0], slice(start, stop))].transpose(self.order)
        return check_format(block)

    def _read_in_pieces(self, start: int, stop: int) -> Array:
        """`read`, without holding all the sweeps at once."""
        step = max(_VALUES_AT_ONCE // math.prod(self.shape[1:]), 1)
        if len(self.shape) < 3 or stop - start <= step:
            return self.read(start, stop)
        return np.concatenate([self.read(at, min(at + step, stop)) for at in range(start, stop, step)])


def _stated_sensor(recording: Recording, is_series: bool) -> str | None:
    """The sensor that a file names, in its metadata or as the name of its array."""
    if "radar_configuration" in recording.metadata:
        return "fmcw"
    if isinstance(stated := recording.metadata.get("sensor"), str) and stated in SENSORS:
        return stated
    words = re.findall("[a-z]+", (recording.variable or "").lower())
    return "csi" if "csi" in words and not is_series else None


def open_frames(
    data: RecordingLike,
    axes: str | None = None,
    sensor: str | None = None,
    live: bool = False,
    keeps_nan: bool = False,
) -> Frames:
    """Take a path, a recording or an array as frames, and find out its sensor and which way round it lies.

    A pipe is read to its end, unless it is to be followed `live`. NaN is refused, unless the caller `keeps_nan`
    and takes a whole frame of it for a lost one.
    """
    recording = as_recording(data)
    if keeps_nan:
        recording = copy.copy(recording)
        recording.keeps_nan = True
    if recording.samples is None and not live:
        store = np.concatenate(list(recording.blocks(_VALUES_AT_ONCE // math.prod(recording.shape[1:]) + 1)))
        known = {field.name: getattr(recording, field.name) for field in fields(Recording)}
        recording = replace(Recording(**known), store=store, is_iq=False, coding=None)
    shape, warnings = recording.shape, tuple(recording.warnings)
    is_series = sum(size != 1 for size in shape) <= 1 and recording.ndim <= 2
    stated = _stated_sensor(recording, is_series)
    sensor = sensor or stated or ("cw" if is_series else "pulsed")
    check_choice(sensor, SENSORS, "`sensor`")
    if recording.ndim > _MOST_AXES[sensor] or (sensor != "pulsed" and is_series != (sensor == "cw")):
        other = "; for a radar of another kind, give `sensor`" if stated != sensor else ""
        raise InputError(
            f"it is not a matrix of radar frames: the {sensor} sensor takes {SENSORS[sensor]}{other}"
        )
    if sensor == "fmcw" and recording.ndim > 2:
        order = _chirp_order(axes or recording.metadata.get("axes"), recording.ndim)
        antennas = shape[order[1]] if recording.ndim == 4 else 1
        frames = Frames(recording, False, warnings, FrontEnd(sensor, antennas), order=order)
    elif sensor == "csi" and recording.ndim > 2 and axes is None:
        frames = Frames(recording, False, warnings, FrontEnd(sensor, math.prod(shape[1:-1])))
    elif axes is not None:
        if axes.replace(" ", "") not in _AXES or recording.ndim != 2:
            raise InputError(f"`axes` must be frame,range or range,frame, for a matrix; not {axes!r}")
        frames = Frames(recording, _AXES[axes.replace(" ", "")], warnings, FrontEnd(sensor))
    elif (
        recording.ndim == 2
        and sensor == "pulsed"
        and shape[0] > 0
        and not {"frame_time_s", "frame_number"} & set(recording.metadata)
    ):
        corner = recording[:1024, :1024]
        transposed = _is_transposed(recording, corner)
        held = corner if corner.shape == shape else None
        frames = Frames(
            recording, bool(transposed), (*warnings, *_ORIENTATION_NOTES[transposed]), FrontEnd(), held
        )
    else:
        frames = Frames(
            recording, is_series and recording.ndim == 2 and shape[0] == 1, warnings, FrontEnd(sensor)
        )
    if frames.bins > MOST_BINS:
        raise InputError(
            f"{frames.bins:,} range bins are more than {MOST_BINS:,}; crop them, or check `axes`"
        )
    if sensor == "fmcw" and frames.bins < 2:
        raise InputError(f"a chirp of {frames.shape[-1]} samples gives no range; check `axes`")
    return frames


def _chirp_order(axes: object, count: int) -> tuple[int, ...]:
    """Where frames, antennas, chirps and samples lie among the `count` axes of an FMCW recording."""
    if not isinstance(axes, str):
        return tuple(range(count))
    names = [_CHIRP_AXES.get(name.strip(), -1) for name in axes.split(",")]
    if len(set(names)) != count or len(names) != count or -1 in names or not {0, 3} <= set(names):
        raise InputError(
            f"`axes` must name the {count} axes, from frame, antenna, chirp and sample; not {axes!r}"
        )
    return tuple(sorted(range(count), key=names.__getitem__))


def check_frame_rate(rate: float, values_per_frame: int) -> float:
    """Return a frame rate at which breathing can be seen, and a stretch of frames held in memory."""
    check_positive(rate, "`frame_rate`")
    if not FRAME_RATES_HZ[0] <= rate <= FRAME_RATES_HZ[1]:
        raise InputError(
            f"a frame rate of {rate:g} is outside {FRAME_RATES_HZ[0]:g} to {FRAME_RATES_HZ[1]:,g} a second; "
            "give `frame_rate` in hertz, not the time between frames"
        )
    if rate * values_per_frame > MOST_VALUES_PER_SECOND:
        raise InputError(
            f"a second holds more than {MOST_VALUES_PER_SECOND:,} values; thin them or check `frame_rate`"
        )
    return float(rate)


def _is_transposed(recording: Recording, corner: Array) -> bool | None:
    """Whether each row is one range bin's history, or None if it may be and nothing shows it.

    Echoes are confined in range and last through time: they make the power uneven from bin to bin, and
    neighbouring frames more alike than neighbouring bins.
    """
    rows, columns = recording.shape
    stored = stored_ranges(recording.metadata)
    if stored is not None and rows != columns and len(stored) in (rows, columns):
        return len(stored) == rows
    if min(rows, columns) < 8:
        return rows < columns and rows < 8 and columns > 1024
    if (is_nan := np.isnan(corner)).any():
        # Lost frames are whole rows or whole columns, and say nothing of the echoes.
        lost_rows, lost_columns = is_nan.all(axis=1), is_nan.all(axis=0)
        corner = corner[~lost_rows][:, ~lost_columns]
        if min(corner.shape) < 8 or np.isnan(corner).any():
            return False
    # Both directions are compared at the same places: every row, in a few columns.
    some = slice(0, corner.shape[1] - 1, max(corner.shape[1] // 12, 1))
    here, beside = corner[:, some].astype(np.result_type(corner, float)), corner[:, 1 :: some.step]
    down, along = (np.vdot(step, step).real / step.size for step in (here[1:] - here[:-1], beside - here))
    undecided = None if rows < columns and along < 1.3 * down else False
    if down <= 1.3 * along or (by_row := _unevenness(squared(here).sum(axis=1))) < 0.3:
        return undecided
    by_column = _unevenness(squared(corner[:: max(len(corner) // 64, 1)] / np.abs(here).max()).sum(axis=0))
    if by_row < 2 * by_column + 0.3:
        return undecided
    if down > (3 if rows < columns else 30) * along:
        return True
    raise InputError(
        f"its {rows} rows look like range bins rather than frames; give `axes='range,frame'` if they are, "
        "or `axes='frame,range'`"
    )


def _unevenness(power: Array) -> float:
    """The log of the arithmetic over the geometric mean: 0 for an even profile."""
    power = power / power.mean() + 1e-9
    return float(np.log(power.mean()) - np.log(power).mean())
