"""An HDF5 dataset as a store, for every format that is built on HDF5."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rfsense.recordings import limits
from rfsense.recordings.faults import parsing
from rfsense.recordings.source import Source
from rfsense.recordings.stores import Derived, Key, Store

#: A dataset of up to this size is read at once.
_EAGER_BYTES = 1024
#: Unpacked chunks of up to this size are kept in memory.
_KEPT_BYTES = 256 << 20
_HEAP = b"GCOL\x01"
_HEAP_ENTRY = struct.Struct("<H6xQ")


class _Guarded:
    """A file that refuses a heap of texts whose entries do not advance, on which the HDF5 library loops for ever."""

    def __init__(self, file: Any) -> None:
        self._file, self.read, self.seek, self.tell = file, file.read, file.seek, file.tell

    def readinto(self, buffer: Any) -> int:
        start, count = self.tell(), int(self._file.readinto(buffer))
        if bytes(memoryview(buffer)[: len(_HEAP)]) == _HEAP:
            self._check_heap(start)
            self.seek(start + count)
        return count

    def _check_heap(self, start: int) -> None:
        def entry(position: int) -> tuple[int, ...]:
            self.seek(position)
            return _HEAP_ENTRY.unpack(self.read(_HEAP_ENTRY.size))

        position, end = start + _HEAP_ENTRY.size, start + entry(start)[1]
        while position + _HEAP_ENTRY.size <= end:
            index, size = entry(position)
            step = _HEAP_ENTRY.size + size + -size % 8 if index else size  # entry 0 is the free space
            if not 0 < step <= end - position:
                raise ValueError("its heap of texts is broken")
            position += step


@contextmanager
def opened(source: Source) -> Iterator[Any]:
    """The source as an `h5py.File`."""
    import h5py

    with source.open() as stream, h5py.File(_Guarded(stream), "r") as file:
        yield file


def holds_data(item: Any) -> bool:
    """Whether ``item`` is a dataset whose values are in this file."""
    return getattr(item, "shape", None) is not None and not (item.external or item.is_virtual)


def child(group: Any, name: str) -> Any:
    """A group's member; None if it has none of that name, or only a link, which might leave the file."""
    import h5py

    return group[name] if isinstance(group.get(name, getlink=True), h5py.HardLink) else None


def dataset_store(source: Source, dataset: Any) -> Store:
    """A store that opens the file for each read, so that holding a recording holds no file."""
    reference, dtype, axes = dataset.ref, dataset.dtype, dataset.ndim
    packed = min(dataset.id.get_storage_size(), source.size)
    unpacked = max(dataset.nbytes, math.prod(dataset.chunks or ()) * dtype.itemsize)
    if unpacked <= _EAGER_BYTES:
        return np.asarray(dataset[()])

    def read(key: Key) -> Any:
        if unpacked > packed:
            limits.check_expansion(packed, unpacked)
        with parsing("HDF5"), opened(source) as file:
            return file[reference][key]

    store: Store = Derived(dataset.shape, dtype, read)
    if dataset.compression:
        store = _by_whole_chunks(store, dataset.chunks)
    # The axes of an array type, such as a pair of I and Q, follow those of the dataset.
    return Derived(
        dataset.shape + dtype.shape,
        dtype.base,
        lambda key: store[key[:axes]][(slice(None),) * axes + key[axes:]],
    )


def _by_whole_chunks(store: Any, chunks: tuple[int, ...]) -> Store:
    """HDF5 unpacks a whole chunk to read any part of it, so the chunks of a small read are kept for the next."""

    def read(key: Key) -> Any:
        wanted = [range(size)[part] for size, part in zip(store.shape, key, strict=True)]
        if not all(wanted):
            return store[key]
        bounds = tuple(
            (span[0] // chunk * chunk, (span[-1] // chunk + 1) * chunk)
            for span, chunk in zip(wanted, chunks, strict=True)
        )
        covered = math.prod(stop - start for start, stop in bounds)
        if not 2 * math.prod(map(len, wanted)) < covered <= _KEPT_BYTES // store.dtype.itemsize:
            return store[key]
        within = tuple(
            slice(span[0] - start, span[-1] + 1 - start, span.step)
            for span, (start, _) in zip(wanted, bounds, strict=True)
        )
        return _kept(store, bounds)[within].copy()

    return Derived(store.shape, store.dtype, read)


@functools.lru_cache(maxsize=2)  # I and Q may be two datasets
def _kept(store: Any, bounds: tuple[tuple[int, int], ...]) -> Any:
    return store[tuple(slice(*each) for each in bounds)]
