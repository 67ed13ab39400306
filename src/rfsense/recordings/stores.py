"""Arrays that are read only when sliced: on disk, in pieces, or rearranged from another store."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from rfsense.core.errors import InputError
from rfsense.recordings.source import CHUNK_BYTES, SHRANK, Source

Key = tuple[slice, ...]
#: Rows of at least this size are read in parts. Smaller ones are read whole, since that is faster than seeking.
_LONG_ROW_BYTES = 16 << 10


class Store(Protocol):
    """Stored numbers, sliced by one forward slice per axis. NumPy and HDF5 arrays are stores."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __getitem__(self, key: Key, /) -> NDArray[Any]: ...


def whole(store: Store) -> NDArray[Any]:
    """Read all of a store."""
    return np.asarray(store[(slice(None),) * len(store.shape)])


class Extents:
    """Stretches ``(offset, length)`` of a source, read as if they lay end to end."""

    def __init__(self, source: Source, stretches: Sequence[tuple[int, int]]) -> None:
        self.source = source
        self.stretches = list(stretches)
        self._ends = list(itertools.accumulate(length for _, length in self.stretches))
        self.size = self._ends[-1] if self._ends else 0

    @classmethod
    def of(cls, source: Source) -> Extents:
        """All of a source."""
        return cls(source, [(0, source.size)])

    def within(self, position: int, count: int) -> Extents:
        """``count`` bytes from ``position``, of extents that are one stretch."""
        ((offset, _),) = self.stretches
        return Extents(self.source, [(offset + position, count)])

    def pieces(self) -> Iterator[bytes]:
        """Yield all the bytes, a few megabytes at a time."""
        for position in range(0, self.size, CHUNK_BYTES):
            yield self.read(position, min(CHUNK_BYTES, self.size - position)).tobytes()

    def read(self, position: int, count: int) -> NDArray[np.uint8]:
        """Return ``count`` bytes from ``position``."""
        with self.source.open() as file:
            return self.read_from(file, position, count)

    def read_from(self, file: Any, position: int, count: int) -> NDArray[np.uint8]:
        """Like ``read``, with the source already open."""
        out = np.empty(count, np.uint8)
        index, done = bisect.bisect_right(self._ends, position), 0
        while done < count:
            offset, length = self.stretches[index]
            left = self._ends[index] - position - done
            piece = out[done : done + left]
            file.seek(offset + length - left)
            if file.readinto(piece.data) < piece.size:
                raise InputError(SHRANK)
            index, done = index + 1, done + piece.size
        return out


@dataclass(frozen=True)
class DiskArray:
    """A C-ordered array on disk. Unlike a memory map, it leaves nothing resident after a read."""

    extents: Extents
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    def __getitem__(self, key: Key) -> NDArray[Any]:
        with self.extents.source.open() as file:
            return self._slice(file, 0, self.shape, key)

    def _slice(self, file: Any, position: int, shape: tuple[int, ...], key: Key) -> NDArray[Any]:
        wanted = tuple(len(range(size)[part]) for size, part in zip(shape, key, strict=True))
        if 0 in wanted:
            return np.empty(wanted, self.dtype)
        rows = range(shape[0])[key[0]] if shape else range(1)
        row_bytes = math.prod(shape[1:]) * self.dtype.itemsize

        def read_rows(first: int, count: int) -> NDArray[Any]:
            data = self.extents.read_from(file, position + first * row_bytes, count * row_bytes)
            return data.view(self.dtype).reshape(count, *shape[1:])

        if rows.step == 1 and wanted[1:] == shape[1:]:
            return read_rows(rows.start, len(rows)).reshape(wanted)
        out = np.empty(wanted, self.dtype)
        if row_bytes >= _LONG_ROW_BYTES:
            for index, row in enumerate(rows):
                out[index] = self._slice(file, position + row * row_bytes, shape[1:], key[1:])
            return out
        batch = max(1, CHUNK_BYTES // (row_bytes * rows.step))
        for index in range(0, len(rows), batch):
            some = rows[index : index + batch]
            span = read_rows(some[0], some[-1] - some[0] + 1)
            out[index : index + batch] = span[(slice(None, None, rows.step), *key[1:])]
        return out


@dataclass(frozen=True)
class Derived:
    """A store computed from others, slice by slice."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Key], NDArray[Any]]

    def __getitem__(self, key: Key) -> NDArray[Any]:
        return self.read(key)


def transposed(store: Store, axes: Sequence[int] | None = None) -> Store:
    """Permute the axes of a store; by default, reverse them."""
    order = list(range(len(store.shape))[::-1] if axes is None else axes)
    inverse = [order.index(axis) for axis in range(len(order))]
    shape = tuple(store.shape[axis] for axis in order)
    return Derived(shape, store.dtype, lambda key: store[tuple(key[i] for i in inverse)].transpose(order))


def without_axis(store: Store, axis: int) -> Store:
    """Drop an axis of length one."""
    shape = store.shape[:axis] + store.shape[axis + 1 :]
    return Derived(
        shape, store.dtype, lambda key: store[(*key[:axis], slice(None), *key[axis:])].squeeze(axis)
    )


class Column(Derived):
    """A vector that its file holds as ``(n, 1)``."""


def as_vector(store: Store) -> Store:
    """Give a matrix of one row or one column a single axis, since MATLAB has no other way to store a vector."""
    if len(store.shape) != 2 or 1 not in store.shape:
        return store
    if store.shape[0] == 1:
        return without_axis(store, 0)
    return Column(store.shape[:1], store.dtype, without_axis(store, 1).__getitem__)


def stacked(stores: Sequence[Store]) -> Store:
    """Join stores of one shape along a new first axis."""
    return concatenated([_with_first_axis(store) for store in stores], 0)


def _with_first_axis(store: Store) -> Store:
    return Derived((1, *store.shape), store.dtype, lambda key: store[key[1:]][np.newaxis][key[0]])


def _along(key: Key, axis: int, part: slice) -> Key:
    return (*key[:axis], part, *key[axis + 1 :])


def concatenated(stores: Sequence[Store], axis: int) -> Store:
    """Lay stores end to end along ``axis``. Only those that a slice touches are read."""
    starts = [0, *itertools.accumulate(store.shape[axis] for store in stores)]
    dtype = np.result_type(*{store.dtype for store in stores})

    def read(key: Key) -> NDArray[Any]:
        left, pieces = range(starts[-1])[key[axis]], []
        while left:
            index = bisect.bisect_right(starts, left[0]) - 1
            own = slice(left[0] - starts[index], min(left.stop, starts[index + 1]) - starts[index], left.step)
            pieces.append(stores[index][_along(key, axis, own)])
            left = left[pieces[-1].shape[axis] :]
        pieces = pieces or [stores[0][_along(key, axis, slice(0))]]
        return np.concatenate(pieces, axis, dtype=dtype)

    return Derived((*stores[0].shape[:axis], starts[-1], *stores[0].shape[axis + 1 :]), dtype, read)


def section(store: Store, axis: int, start: int, stop: int) -> Store:
    """The part of a store from ``start`` to ``stop`` along ``axis``."""
    span = range(store.shape[axis])[start:stop]

    def read(key: Key) -> NDArray[Any]:
        wanted = span[key[axis]]
        return store[_along(key, axis, slice(wanted.start, wanted.stop, wanted.step))]

    return Derived((*store.shape[:axis], len(span), *store.shape[axis + 1 :]), store.dtype, read)


def scaled(store: Store, factor: float) -> Store:
    """A store's numbers times ``factor``, as floats."""
    dtype = np.result_type(store.dtype, np.float32)

    def read(key: Key) -> NDArray[Any]:
        with np.errstate(all="ignore"):  # what overflows is refused as infinite
            return np.asarray(np.multiply(store[key], factor, dtype=dtype))

    return Derived(store.shape, dtype, read)


def paired(in_phase: Store, quadrature: Store) -> Store:
    """Join two stores of one shape into I/Q pairs along a new last axis."""
    dtype = np.result_type(in_phase.dtype, quadrature.dtype)
    return Derived(
        (*in_phase.shape, 2), dtype, lambda key: np.stack([in_phase[key[:-1]], quadrature[key[:-1]]], axis=-1)
    )


def paired_fields(store: Store, in_phase: str, quadrature: str) -> Store:
    """Turn two fields of a compound type into I/Q pairs along a new last axis."""

    def read(key: Key) -> NDArray[Any]:
        records = store[key[:-1]]
        return np.stack([records[in_phase], records[quadrature]], axis=-1)

    return Derived((*store.shape, 2), np.result_type(store.dtype[in_phase], store.dtype[quadrature]), read)


def interleaved(
    extents: Extents, dtype: np.dtype[Any], channels: int, is_iq: bool, warnings: list[str]
) -> Store:
    """View frames of interleaved channels as ``([channels,] samples[, 2])``, up to the last whole frame."""
    frame = (channels,) * (channels > 1) + (2,) * is_iq
    frames, spare = divmod(extents.size, math.prod(frame) * dtype.itemsize)
    if spare:
        warnings.append(cut_warning(spare))
    store = DiskArray(extents, dtype, (frames, *frame))
    return transposed(store, (1, 0, 2)[: 2 + is_iq]) if channels > 1 else store


def cut_warning(spare_bytes: int) -> str:
    """The warning for data that end inside a sample."""
    return f"the data are cut in the middle of a sample; read up to the cut, ignoring {spare_bytes} byte(s)"
