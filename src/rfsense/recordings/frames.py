"""Headerless data that repeat one frame: from a file, from several end to end, or from a pipe."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfsense.core.errors import InputError
from rfsense.recordings.coding import count_coding
from rfsense.recordings.faults import reading
from rfsense.recordings.limits import check_dimensions, check_limit
from rfsense.recordings.pipe import Inflow, PipeRecording
from rfsense.recordings.recording import Recording
from rfsense.recordings.source import SHRANK, Source, spooled
from rfsense.recordings.stores import Derived, Key, Store

_MOST_FRAME_BYTES = 1 << 30


@dataclass(frozen=True)
class Framing:
    """How `size` bytes become one frame. `arrange` turns ``(frames, numbers)`` into ``(frames, *shape[, 2])``."""

    size: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    is_iq: bool
    arrange: Callable[[NDArray[Any]], NDArray[Any]] | None = None

    def __post_init__(self) -> None:
        check_limit("bytes in a frame", self.size, _MOST_FRAME_BYTES, "check the frame's shape")

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return self.shape + (2,) * self.is_iq

    def unpack(self, data: bytes | bytearray) -> NDArray[Any]:
        """The stored numbers of whole frames."""
        numbers = np.frombuffer(data, self.dtype).reshape(-1, self.size // self.dtype.itemsize)
        return self.arrange(numbers) if self.arrange else numbers.reshape(-1, *self.stored_shape)


def read_joined(parts: Sequence[Source], offset: int, count: int) -> bytes:
    """Bytes of files that lie end to end."""
    pieces = []
    for part in parts:
        pieces.append(part.read(max(offset, 0), min(count, count + offset)))
        offset -= part.size
    return b"".join(pieces)


def cut_frame_warning(spare: int, size: int, unit: str = "bytes") -> str:
    """The warning for data that end inside a frame."""
    return f"the last frame is cut short, at {spare:,} of its {size:,} {unit}, and was left out"


def from_parts(parts: Sequence[Source], framing: Framing, format: str) -> Recording:
    """A recording of shape ``(frames, *framing.shape)``."""
    frames, spare = divmod(sum(part.size for part in parts), framing.size)

    def read(key: Key) -> NDArray[Any]:
        rows = range(frames)[key[0]]
        count = rows[-1] - rows[0] + 1 if rows else 0
        data = read_joined(parts, rows.start * framing.size, count * framing.size)
        if len(data) < count * framing.size:
            raise InputError(SHRANK)
        return framing.unpack(data)[(slice(None, None, rows.step), *key[1:])]

    return Recording(
        format=format,
        store=Derived((frames, *framing.stored_shape), framing.dtype, read),
        is_iq=framing.is_iq,
        coding=count_coding(framing.dtype, framing.is_iq),
        metadata={"frame_axis": 0},
        warnings=[cut_frame_warning(spare, framing.size)] if spare else [],
    )


@dataclass(eq=False, repr=False, kw_only=True)
class FramePipe(PipeRecording):
    """Frames of shape ``shape[1:]`` from a pipe, which can be read once, from the front."""

    framing: Framing

    @classmethod
    def of(cls, inflow: Inflow, framing: Framing, format: str) -> FramePipe:
        return cls(**vars(from_parts([], framing, format)), inflow=inflow, framing=framing)

    def first_frame(self) -> NDArray[Any]:
        """Wait for the first frame, and return it as ``(1, *shape[1:])`` without consuming it."""
        data = self.inflow.peek(self.framing.size)
        if len(data) < self.framing.size:
            raise InputError(
                f"{len(data):,} bytes arrived, and a frame has {self.framing.size:,}; check the program that "
                "writes to the pipe, and `config` or `shape`"
            )
        return self._deliver(self.framing.unpack(data), [range(1), *map(range, self.shape[1:])], raw=False)

    def collected(self) -> Recording:
        """Wait for the end of the pipe, and return its frames as a recording that can be read in any order."""
        self.first_frame()
        whole = from_parts([spooled(Path(self.source), self.inflow.rest())], self.framing, self.format)
        known: dict[str, Any] = {each.name: getattr(self, each.name) for each in fields(Recording)}
        return replace(Recording(**known), store=whole.store, warnings=self.warnings + whole.warnings)

    def blocks(self, size: int, raw: bool = False) -> Iterator[NDArray[Any]]:
        """Yield what has arrived, up to ``size`` whole frames at a time, until the writer closes the pipe."""
        with reading(self.source):
            self.first_frame()
            while len(data := self.inflow.take(self.framing.size, size * self.framing.size)):
                if len(data) < self.framing.size:
                    self.warnings.append(cut_frame_warning(len(data), self.framing.size))
                    break
                stored = self.framing.unpack(data)
                start, self.position = self.position, self.position + len(stored)
                yield self._deliver(stored, [range(start, self.position), *map(range, self.shape[1:])], raw)


def frame_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """`shape` without a first entry of −1, which stands for any number of frames."""
    sizes = tuple(shape[1:] if len(shape) > 1 and shape[0] == -1 else shape)
    if not sizes or any(size % 1 or size < 1 for size in sizes):
        raise InputError(
            f"`shape` is {tuple(shape)}; give positive whole numbers, of which the first may be -1 for the frames"
        )
    check_dimensions(len(sizes) + 1)
    return tuple(map(int, sizes))


def reshaped(recording: Recording, shape: Sequence[int], may_be_cut: bool) -> Recording:
    """The same samples in C order. If they fill `shape` several times, a first axis counts the frames."""
    sizes = frame_shape(shape)
    have, frame = math.prod(recording.shape), math.prod(sizes)
    frames, spare = divmod(have, frame)
    if not frames or (spare and not may_be_cut):
        raise InputError(
            f"it holds {have:,} samples, in shape {recording.shape}, and `shape` {sizes} needs {frame:,} "
            "or a multiple of that; check `shape` and `format`"
        )
    warnings, metadata = list(recording.warnings), dict(recording.metadata)
    if spare:
        warnings.append(cut_frame_warning(spare, frame, "samples"))
    if frames > 1 or len(sizes) < len(shape):
        sizes, metadata["frame_axis"] = (frames, *sizes), 0
    store = _in_shape(recording.store, sizes + (2,) * recording.is_iq)
    return replace(recording, store=store, warnings=warnings, metadata=metadata)


def _in_shape(old: Store, shape: tuple[int, ...]) -> Store:
    old_row, new_row = math.prod(old.shape[1:]), math.prod(shape[1:])

    def read(key: Key) -> NDArray[Any]:
        rows = range(shape[0])[key[0]]
        start, stop = rows.start * new_row, (rows[-1] + 1 if rows else rows.start) * new_row
        covering = (slice(start // old_row, -(-stop // old_row)), *[slice(None)] * (len(old.shape) - 1))
        flat = np.asarray(old[covering]).reshape(-1)[start % old_row :][: stop - start]
        return flat.reshape(-1, *shape[1:])[(slice(None, None, rows.step), *key[1:])]

    return Derived(shape, old.dtype, read)
