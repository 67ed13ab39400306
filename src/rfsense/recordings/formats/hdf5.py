"""HDF5, including MATLAB 7.3. Large datasets are read in blocks."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from rfsense.recordings import limits
from rfsense.recordings.faults import parsing
from rfsense.recordings.formats import acconeer
from rfsense.recordings.recording import Recording
from rfsense.recordings.source import Source
from rfsense.recordings.stores import Derived, Key, Store, transposed, whole, without_axis
from rfsense.recordings.variables import SMALL_ARRAY_VALUES, from_variables

MAGIC = b"\x89HDF\r\n\x1a\n"
MATLAB_USER_BLOCK = 512


def read(source: Source, var: str | None) -> Recording:
    """Open an HDF5 file. Datasets and attributes are named by their path, such as ``run1/iq``."""
    is_matlab = source.read(0, 6) == b"MATLAB"
    with parsing("HDF5"):
        with _opened(source) as file:
            variables = dict(_variables(source, file, is_matlab))
        if acconeer.is_session(variables):
            return acconeer.from_session(variables, var)
        return from_variables(variables, var, "mat" if is_matlab else "hdf5")


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    import h5py

    with source.open() as stream, h5py.File(stream, "r") as file:
        yield file


def _variables(source: Source, file: Any, is_matlab: bool) -> Iterator[tuple[str, Store]]:
    import h5py

    names: list[str] = []

    def collect(name: str) -> None:
        names.append(name)
        limits.check_limit("objects", len(names), limits.MAX_VARIABLES, "save the recording by itself")

    file.visit(collect)  # follows no link that leaves the file
    for name in ["", *names]:
        item = file[name or "/"]
        if (
            isinstance(item, h5py.Dataset)
            and item.shape is not None
            and not (item.external or item.is_virtual)
        ):
            store = _dataset(source, item)
            if not is_matlab:
                yield name, store
            elif not name.startswith("#") and not item.attrs.get("MATLAB_empty"):
                yield name.replace("/", "."), _as_in_matlab(store, item.attrs.get("MATLAB_class"))
        if not is_matlab:
            yield from _attributes(name, item)


def _attributes(name: str, item: Any) -> Iterator[tuple[str, Store]]:
    for key in item.attrs:
        value = np.asarray(item.attrs[key])
        if value.size == 1:
            yield f"{name}/{key}".lstrip("/"), value.reshape(())


def _dataset(source: Source, dataset: Any) -> Store:
    """A store that opens the file for each read, so that holding a recording holds no file."""
    name, dtype = dataset.name, dataset.dtype
    limits.check_expansion(dataset.id.get_storage_size(), dataset.nbytes)
    if dataset.size <= 1 and dataset.nbytes <= SMALL_ARRAY_VALUES:
        return np.asarray(dataset[()])
    return Derived(dataset.shape + dtype.shape, dtype.base, functools.partial(_read, source, name))


def _read(source: Source, name: str, key: Key) -> Any:
    with parsing("HDF5"), _opened(source) as file:
        dataset = file[name]
        return dataset[key[: dataset.ndim]][(slice(None),) * dataset.ndim + key[dataset.ndim :]]


def _as_in_matlab(store: Store, matlab_class: bytes | None) -> Store:
    """Undo the transposition of column-major arrays, and give vectors one axis."""
    if matlab_class == b"char":
        return np.array(whole(store).astype("<u2").tobytes().decode("utf-16-le", errors="replace"))
    store = transposed(store)
    return without_axis(store, store.shape.index(1)) if len(store.shape) == 2 and 1 in store.shape else store


def write(file: IO[bytes], variables: Mapping[str, Any]) -> None:
    """Write each variable as a dataset."""
    import h5py

    with h5py.File(file, "w") as root:
        root.update(variables)
