"""Frames that a logger dropped, or filled with zeros or NaN. Their edges would look like a moving person."""

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.series import runs
from rfsense.core.types import Array

#: With more than this share of its frames filled in, a part cannot show that nobody is there.
MOST_BLANK = 0.3
#: The square of a larger number does not fit single precision. A quarter of all bit patterns are larger.
_ABSURD = 1e19


def check_format(block: Array) -> Array:
    """Return a block, unless it has NaN among absurd numbers, as bytes that are read in the wrong format do."""
    if np.isnan(block).any():
        with np.errstate(invalid="ignore", over="ignore"):
            if (np.abs(block) > _ABSURD).any():
                raise InputError("it holds NaN and huge numbers; check that the format is right")
    return block


def check_nan(frames: Array, first: int | None = None) -> Array:
    """Return (frames, numbers) in which only whole frames are NaN. `first` is the first one's number, if known."""
    is_nan = np.isnan(frames)
    if is_nan.any() and (is_partial := is_nan.any(axis=1) & ~is_nan.all(axis=1)).any():
        row = int(is_partial.argmax())
        frame = "a frame" if first is None else f"frame {first + row}"
        raise InputError(
            f"number {is_nan[row].argmax()} of {frame} is NaN, and only a frame that is all NaN counts as lost; "
            "cut out or repair such samples, or check that the format is right"
        )
    return frames


def blank_frames(frames: Array) -> Array:
    """Which frames are missing (NaN), or zero in every bin. A lone bin may be zero by chance."""
    first = frames[:, 0].copy()
    blank: Array = (first == 0) & (frames.shape[1] > 1)
    blank[blank] = ~frames[blank].any(axis=1)
    return np.asarray(blank | np.isnan(first))


def long_gaps(blank: Array, longest: int) -> Array:
    """Which frames lie in a run of more than `longest` blank ones."""
    is_long = np.zeros_like(blank)
    for gap in runs(blank):
        is_long[gap] = gap.stop - gap.start > longest
    return is_long


def bridged(frames: Array, blank: Array, hold: bool) -> Array:
    """A copy with a straight line through each gap, which keeps the time base.

    Each end of a line is the mean of as many frames as the gap has. A line between two single frames would
    stretch their noise into a slow swell. Where each frame has a phase of its own, a mean is meaningless, and with
    `hold` the frames before the gap are played back instead.
    """
    filled = frames.astype(np.result_type(frames, np.float32))
    recorded = np.flatnonzero(~blank)
    for gap in runs(blank):
        length, at = gap.stop - gap.start, int(np.searchsorted(recorded, gap.start))
        before, after = recorded[max(at - length, 0) : at], recorded[at : at + length]
        if hold:
            filled[gap] = filled[np.resize(before[::-1] if before.size else after, length)]
            continue
        first, last = (
            filled[side if side.size else np.r_[before, after]].mean(axis=0) for side in (before, after)
        )
        filled[gap] = np.linspace(first, last, length + 2)[1:-1]
    return filled
