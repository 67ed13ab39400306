"""The ``.dat`` recordings of Novelda's XeThru radars: a short header before every frame."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from rfsense.core.errors import InputError
from rfsense.recordings import limits
from rfsense.recordings.frames import cut_frame_warning
from rfsense.recordings.recording import Capture, Recording
from rfsense.recordings.source import Source

FORMAT = "xethru"
_MOST_NUMBERS = 1 << 13
_BASEBAND = [
    ("counter", "<u4"),
    ("count", "<u4"),
    ("bin_length", "<f4"),
    ("rate", "<f4"),
    ("carrier", "<f4"),
    ("start", "<f4"),
]
_FLOATS = [("content", "<u4"), ("counter", "<u4"), ("count", "<u4")]


def record_type(source: Source) -> np.dtype[np.void] | None:
    """The type of one frame with its header, if the first three headers agree as XeThru's do."""
    for header, per_bin in ((_BASEBAND, 2), (_FLOATS, 1)):
        if len(head := source.read(0, 4 * len(header))) < 4 * len(header):
            continue
        count = int(np.frombuffer(head, header)["count"][0])
        if not 4 <= count <= _MOST_NUMBERS:
            continue
        record = np.dtype([*header, ("values", "<f4", count * per_bin)])
        if len(data := source.read(0, 3 * record.itemsize)) == 3 * record.itemsize:
            first = np.frombuffer(data, record)
            steps = np.diff(first["counter"].astype(int))
            if (first["count"] == count).all() and ((steps > 0) & (steps < 100)).all():
                return record
    return None


def read(source: Source, var: str | None) -> Recording:
    """Return ``(frames, range bins)``. The file states no frame rate, and only baseband files their ranges."""
    if (record := record_type(source)) is None:
        raise InputError("it does not start with three XeThru frames; check `format`")
    limits.check_loadable(source.size)
    count, spare = divmod(source.size, record.itemsize)
    frames = np.frombuffer(source.read(0, count * record.itemsize), record)
    if (changed := np.flatnonzero(frames["count"] != frames["count"][0])).size:
        raise InputError(
            f"frame {changed[0]} has another length than the first; cut the file where the settings change"
        )
    recording = Recording(
        format=FORMAT, store=frames["values"], metadata={"frame_number": frames["counter"].astype(float)}
    )
    if spare:
        recording.warnings.append(cut_frame_warning(spare, record.itemsize))
    is_baseband = "bin_length" in (record.names or ())
    if is_baseband or _is_two_halves(frames["values"][:64]):
        first, second = np.split(frames["values"], 2, axis=1)
        is_polar = is_baseband and _is_polar(first, second)
        with np.errstate(invalid="ignore"):  # what is not finite is refused with its index
            recording.store = first * np.exp(1j * second) if is_polar else first + 1j * second
    if is_baseband:
        start, length = float(frames["start"][0]), float(frames["bin_length"][0])
        recording.metadata |= {
            "bin_length": length,
            "range_m": start + length * np.arange(recording.shape[1]),
        }
        recording.captures = (Capture(0, float(frames["carrier"][0])),)
    return recording


def _is_polar(first: NDArray[np.float32], second: NDArray[np.float32]) -> bool:
    """Whether the halves are amplitudes, which are never negative, and phases, which reach π and no further."""
    return bool((first >= 0).all() and 3 < np.abs(second).max() < 3.15)


def _is_two_halves(values: NDArray[np.float32]) -> bool:
    """Whether frames of plain numbers are I and then Q. Samples of the carrier swing from one to the next."""
    steps = np.nan_to_num(values).astype(float)
    steps -= steps.mean(axis=1, keepdims=True)
    return values.shape[1] % 2 == 0 and bool((steps[:, 1:] * steps[:, :-1]).sum() > -0.1 * (steps**2).sum())
