"""HDF5, including MATLAB 7.3. Large datasets are read in blocks."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np

from rfsense.recordings import limits
from rfsense.recordings.faults import parsing
from rfsense.recordings.formats import acconeer, netcdf
from rfsense.recordings.recording import Recording
from rfsense.recordings.source import Source
from rfsense.recordings.stores import Derived, Key, Store, as_vector, transposed, whole
from rfsense.recordings.variables import from_variables

MAGIC = b"\x89HDF\r\n\x1a\n"
MATLAB_USER_BLOCK = 512
_CLASS = "MATLAB_class"
_EAGER_BYTES = 1024


def read(source: Source, var: str | None) -> Recording:
    """Open an HDF5 file. Datasets and attributes are named by their path, such as ``run1/iq``."""
    with parsing("HDF5"):
        with _opened(source) as file:
            items = _items(file)
            is_matlab = source.read(0, 6) == b"MATLAB" or any(_CLASS in item.attrs for item in items.values())
            variables = dict((_matlab_variables if is_matlab else _variables)(source, items))
        if acconeer.is_session(variables):
            recording = acconeer.from_session(variables, var)
        else:
            recording = from_variables(variables, var, "mat" if is_matlab else "hdf5")
        recording.store[
            (slice(0),) * len(recording.store.shape)
        ]  # meets the limits now, not on the first read
    return recording


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    import h5py

    with source.open() as stream, h5py.File(stream, "r") as file:
        yield file


def _items(file: Any) -> dict[str, Any]:
    """Every group and dataset by its path. Links that leave the file are not followed."""
    names: list[str] = []

    def collect(name: str) -> None:
        names.append(name)
        limits.check_limit("objects", len(names), limits.MAX_VARIABLES, "save the recording by itself")

    file.visit(collect)
    return {"": file["/"]} | {name: file[name] for name in names}


def _holds_data(item: Any) -> bool:
    """Whether ``item`` is a dataset whose values are in this file."""
    return getattr(item, "shape", None) is not None and not (item.external or item.is_virtual)


def _variables(source: Source, items: Mapping[str, Any]) -> Iterator[tuple[str, Store]]:
    for name, item in items.items():
        if _holds_data(item):
            yield name, netcdf.unpacked(_dataset(source, item), item.attrs)
        for key in item.attrs:
            with suppress(OSError, TypeError):  # a type that NumPy lacks is no setting of ours
                if (value := np.asarray(item.attrs[key])).size == 1:
                    yield f"{name}/{key}".lstrip("/"), value.reshape(())


def _matlab_variables(source: Source, items: Mapping[str, Any]) -> Iterator[tuple[str, Store]]:
    for name, item in items.items():
        if _holds_data(item) and not name.startswith("#") and not item.attrs.get("MATLAB_empty"):
            yield name.replace("/", "."), _as_in_matlab(_dataset(source, item), item.attrs.get(_CLASS))


def _dataset(source: Source, dataset: Any) -> Store:
    """A store that opens the file for each read, so that holding a recording holds no file."""
    name, dtype, axes = dataset.name, dataset.dtype, dataset.ndim
    packed = min(dataset.id.get_storage_size(), source.size)
    unpacked = max(dataset.nbytes, math.prod(dataset.chunks or ()) * dtype.itemsize)
    if unpacked <= _EAGER_BYTES:
        return np.asarray(dataset[()])

    def read(key: Key) -> Any:
        if unpacked > packed:
            limits.check_expansion(packed, unpacked)
        with parsing("HDF5"), _opened(source) as file:
            return file[name][key[:axes]][(slice(None),) * axes + key[axes:]]

    return Derived(dataset.shape + dtype.shape, dtype.base, read)


def _as_in_matlab(store: Store, matlab_class: bytes | str | None) -> Store:
    """Undo the transposition of column-major arrays, and give vectors one axis."""
    if matlab_class in (b"char", "char"):
        return np.array(whole(store).astype("<u2").tobytes().decode("utf-16-le", errors="replace"))
    return as_vector(transposed(store))


def write(file: IO[bytes], variables: Mapping[str, Any]) -> None:
    """Write each variable as a dataset."""
    import h5py

    with h5py.File(file, "w") as root:
        root.update(variables)
