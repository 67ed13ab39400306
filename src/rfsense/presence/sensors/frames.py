"""A recording as frames × range bins, with its frame rate and its range axis."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfsense.core.checks import check_positive
from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.recordings.formats import raw
from rfsense.recordings.opening import as_recording
from rfsense.recordings.recording import Recording
from rfsense.signals.series import squared

MOST_BINS = 16_384
#: The most numbers in one second of frames, sweeps included.
MOST_VALUES_PER_SECOND = 4_000_000
FRAME_RATES_HZ = 1.0, 100_000.0

_AXES = {"frame,range": False, "range,frame": True}
_ORIENTATION_NOTES = {
    False: (),
    True: ("the matrix is transposed, and its columns were read as the frames",),
    None: ("the rows were read as the frames; if the matrix is transposed, give `axes='range,frame'`",),
}


@dataclass(frozen=True)
class Layout:
    """What the file may not say about its frames. A value given here overrides the file's.

    `range_start` and `bin_length` are in metres. `axes` is ``frame,range`` or ``range,frame``.
    """

    range_start: float | None = None
    bin_length: float | None = None
    axes: str | None = None


@dataclass(frozen=True)
class Frames:
    """Frames that are read on demand, with sweeps averaged."""

    recording: Recording
    transposed: bool
    warnings: tuple[str, ...]
    #: The whole matrix, if it was small enough to be read to find its orientation.
    held: Array | None = None

    @property
    def count(self) -> int:
        """The number of frames."""
        return self.recording.shape[1 if self.transposed else 0]

    @property
    def bins(self) -> int:
        """The number of range bins."""
        return 1 if self.recording.ndim == 1 else self.recording.shape[0 if self.transposed else -1]

    def read(self, start: int = 0, stop: int | None = None) -> Array:
        """Frames `start` to `stop`, as (frames, range bins)."""
        source = self.recording if self.held is None else self.held
        if self.transposed:
            return source[:, start:stop].T
        block = source[start:stop]
        return np.asarray(block.mean(axis=1)) if block.ndim == 3 else block.reshape(len(block), -1)

    def frame_rate(self, given: float | None) -> float:
        """The frame rate from the caller or else the file, never guessed."""
        rate = _scalar(self.recording.metadata, "frame_rate") if given is None else given
        if rate is None:
            raise InputError("the frame rate is unknown; give it in hertz with `frame_rate`")
        return check_frame_rate(rate, math.prod(self.recording.shape) // self.count)

    def ranges(self, layout: Layout) -> Array | None:
        """Each bin's range in metres, if known."""
        return range_axis(self.bins, layout, self.recording.metadata)


def open_frames(data: Any, axes: str | None = None) -> Frames:
    """Take a path, a recording or an array as frames, and find out which way round it lies."""
    recording = as_recording(data)
    if recording.samples is None or recording.ndim > 3 or recording.format in raw.DTYPES:
        raise InputError(
            "it is not a matrix of radar frames; give (frames, range bins) or (frames, sweeps, range bins)"
        )
    if axes is not None and (axes.replace(" ", "") not in _AXES or recording.ndim != 2):
        raise InputError(f"`axes` must be frame,range or range,frame, for a matrix; not {axes!r}")
    if axes is not None:
        frames = Frames(recording, _AXES[axes.replace(" ", "")], tuple(recording.warnings))
    elif recording.ndim == 2:
        corner = recording[:1024, :1024]
        transposed = _is_transposed(recording, corner)
        warnings = (*recording.warnings, *_ORIENTATION_NOTES[transposed])
        frames = Frames(
            recording, bool(transposed), warnings, corner if corner.shape == recording.shape else None
        )
    else:
        frames = Frames(recording, False, tuple(recording.warnings))
    if frames.bins > MOST_BINS:
        raise InputError(
            f"{frames.bins:,} range bins are more than {MOST_BINS:,}; crop them, or check `axes`"
        )
    return frames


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


def range_axis(bins: int, layout: Layout, metadata: Mapping[str, Any]) -> Array | None:
    """Each bin's range in metres, from the layout and then the metadata."""
    stored = _stored_ranges(metadata)
    start = _scalar(metadata, "range_start") if layout.range_start is None else layout.range_start
    if start is not None and not np.isfinite(start):
        raise InputError(f"`range_start` must be a number of metres, not {start}")
    if stored is not None and len(stored) == bins:
        if layout.bin_length is None:
            return (
                stored if layout.range_start is None else np.asarray(stored - stored[0] + layout.range_start)
            )
        start = stored[0] if layout.range_start is None else start
    length = _scalar(metadata, "bin_length") if layout.bin_length is None else layout.bin_length
    if length is None:
        if layout.range_start is not None:
            raise InputError("`range_start` alone does not place the bins; give `bin_length` too")
        return None
    check_positive(length, "`bin_length`")
    return (start or 0.0) + length * np.arange(bins)


def _is_transposed(recording: Recording, corner: Array) -> bool | None:
    """Whether each row is one range bin's history, or None if it may be and nothing shows it.

    Echoes are confined in range and last through time: they make the power uneven from bin to bin, and
    neighbouring frames more alike than neighbouring bins.
    """
    rows, columns = recording.shape
    stored = _stored_ranges(recording.metadata)
    if stored is not None and rows != columns and len(stored) in (rows, columns):
        return len(stored) == rows
    if min(rows, columns) < 8:
        return rows < columns and rows < 8 and columns > 1024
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


def _stored_ranges(metadata: Mapping[str, Any]) -> Array | None:
    return _vector(metadata, "range_m" if "range_m" in metadata else "range_vector")


def _vector(metadata: Mapping[str, Any], name: str) -> Array | None:
    if name not in metadata:
        return None
    value = np.asarray(metadata[name])
    return value.astype(float).ravel() if value.dtype.kind in "iuf" and np.isfinite(value).all() else None


def _scalar(metadata: Mapping[str, Any], name: str) -> float | None:
    value = _vector(metadata, name)
    return float(value[0]) if value is not None and value.size == 1 else None
