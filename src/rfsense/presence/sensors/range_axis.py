"""The range axis, from what the caller and the file say of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfsense.core.checks import check_positive
from rfsense.core.errors import InputError
from rfsense.core.types import Array

#: What files call each bin's range, and the first one's. XeThru's scripts use all but the first of each.
_AXIS_NAMES, _START_NAMES = (
    ("range_m", "range_vector", "range_axis"),
    ("range_start", "frame_start", "range_offset"),
)


@dataclass(frozen=True)
class Layout:
    """What the file may not say about its frames. A value given here overrides the file's.

    Attributes:
        range_start: The range of the first bin, in metres.
        bin_length: The metres from one bin to the next.
        axes: ``frame,range`` or ``range,frame``. For FMCW it names each axis, as in ``frame,chirp,antenna,sample``.
    """

    range_start: float | None = None
    bin_length: float | None = None
    axes: str | None = None


def range_axis(bins: int, layout: Layout, metadata: Mapping[str, Any]) -> Array | None:
    """Each bin's range in metres, from the layout and then the metadata."""
    if layout.range_start is not None and not np.isfinite(layout.range_start):
        raise InputError(f"`range_start` must be a number of metres, not {layout.range_start}")
    stored = stored_ranges(metadata)
    stored = stored if stored is not None and len(stored) == bins else None
    start = next((value for name in _START_NAMES if (value := scalar(metadata, name)) is not None), None)
    # An axis that starts at zero beside a stated start counts from that start.
    start = stored[0] if stored is not None and (stored[0] or start is None) else start
    first = (start or 0.0) if layout.range_start is None else layout.range_start
    if stored is not None and layout.bin_length is None:
        return stored if first == stored[0] else np.asarray(stored - stored[0] + first)
    length = layout.bin_length
    if length is None:
        length, stop = scalar(metadata, "bin_length"), scalar(metadata, "frame_stop")
        # XeThru's scripts may state the length of a raw sample beside baseband bins, which are eight of those.
        spread = None if start is None or stop is None or stop <= start else (stop - start) / bins
        length = spread if spread and not (length and 0.8 < length / spread < 1.25) else length
    if length is None:
        if layout.range_start is not None:
            raise InputError("`range_start` alone does not place the bins; give `bin_length` too")
        return None
    check_positive(length, "`bin_length`")
    return np.asarray(first + length * np.arange(bins))


def stored_ranges(metadata: Mapping[str, Any]) -> Array | None:
    """The ranges that the file lists, if it does."""
    return next((value for name in _AXIS_NAMES if (value := vector(metadata, name)) is not None), None)


def vector(metadata: Mapping[str, Any], name: str) -> Array | None:
    """An entry of the metadata, if it is finite real numbers."""
    if name not in metadata:
        return None
    value = np.asarray(metadata[name])
    return value.astype(float).ravel() if value.dtype.kind in "iuf" and np.isfinite(value).all() else None


def scalar(metadata: Mapping[str, Any], name: str) -> float | None:
    """An entry of the metadata, if it is one finite number."""
    value = vector(metadata, name)
    return float(value[0]) if value is not None and value.size == 1 else None
