"""An HDF5 dataset as a store, for every format that is built on HDF5."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rfsense.recordings import limits
from rfsense.recordings.faults import parsing
from rfsense.recordings.source import Source
from rfsense.recordings.stores import Derived, Key, Store

_EAGER_BYTES = 1024


@contextmanager
def opened(source: Source) -> Iterator[Any]:
    """The source as an `h5py.File`."""
    import h5py

    with source.open() as stream, h5py.File(stream, "r") as file:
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
            return file[reference][key[:axes]][(slice(None),) * axes + key[axes:]]

    return Derived(dataset.shape + dtype.shape, dtype.base, read)
