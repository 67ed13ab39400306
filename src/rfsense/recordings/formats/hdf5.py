"""HDF5, including MATLAB 7.3. Large datasets are read in blocks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import IO, Any

import numpy as np

from rfsense.recordings import limits
from rfsense.recordings.faults import parsing
from rfsense.recordings.formats import acconeer, digital_rf, matlab73, netcdf, sm2117
from rfsense.recordings.formats.hdf5_datasets import dataset_store, holds_data, opened
from rfsense.recordings.recording import Recording
from rfsense.recordings.source import Source
from rfsense.recordings.stores import Store
from rfsense.recordings.variables import from_variables

MAGIC = b"\x89HDF\r\n\x1a\n"
MATLAB_USER_BLOCK = 512


def read(source: Source, var: str | None) -> Recording:
    """Open an HDF5 file. Datasets and attributes are named by their path, such as ``run1/iq``."""
    with parsing("HDF5"):
        recording = _recording(source, var)
        nothing = (slice(0),) * len(recording.store.shape)
        recording.store[nothing]  # meets the limits now, and not on the first read
    return recording


def _recording(source: Source, var: str | None) -> Recording:
    with opened(source) as file:
        if digital_rf.is_data_file(file):
            return digital_rf.read_file(source)
        items = _items(file)
        if monitoring := sm2117.datasets_in(items):
            return sm2117.read(source, monitoring, var)
        is_matlab = source.read(0, 6) == b"MATLAB" or any(
            matlab73.CLASS in item.attrs for item in items.values()
        )
        variables = matlab73.variables(source, file) if is_matlab else dict(_variables(source, items))
    if acconeer.is_session(variables):
        return acconeer.from_session(variables, var)
    return from_variables(variables, var, "mat" if is_matlab else "hdf5")


def _items(file: Any) -> dict[str, Any]:
    """Every group and dataset by its path. Links that leave the file are not followed."""
    names: list[str] = []

    def collect(name: str) -> None:
        names.append(name)
        limits.check_limit("objects", len(names), limits.MAX_VARIABLES, "save the recording by itself")

    file.visit(collect)
    return {"": file["/"]} | {name: file[name] for name in names}


def _variables(source: Source, items: Mapping[str, Any]) -> Iterator[tuple[str, Store]]:
    for name, item in items.items():
        if holds_data(item):
            yield name, netcdf.unpacked(dataset_store(source, item), item.attrs)
        for key in item.attrs:
            with suppress(OSError, TypeError):  # a type that NumPy lacks is no setting of ours
                if (value := np.asarray(item.attrs[key])).size == 1:
                    yield f"{name}/{key}".lstrip("/"), value.reshape(())


def write(file: IO[bytes], variables: Mapping[str, Any]) -> None:
    """Write each variable as a dataset."""
    import h5py

    with h5py.File(file, "w") as root:
        root.update(variables)
