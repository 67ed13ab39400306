"""MATLAB files: versions 4 to 7 through SciPy, and 7.3, which is HDF5."""

from __future__ import annotations

import struct
import warnings
import zlib
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from rfsense.recordings import limits
from rfsense.recordings.faults import parsing
from rfsense.recordings.formats import hdf5
from rfsense.recordings.recording import Recording
from rfsense.recordings.source import Source
from rfsense.recordings.stores import Store
from rfsense.recordings.variables import from_variables

_HEADER_BYTES = 128
_COMPRESSED = 15


def read(source: Source, var: str | None) -> Recording:
    """Open a ``.mat`` file. The fields of structs are named ``struct.field``; vectors have one axis."""
    if source.read(hdf5.MATLAB_USER_BLOCK, len(hdf5.MAGIC)) == hdf5.MAGIC:
        return hdf5.read(source, var)
    with parsing("MATLAB"):
        size = _unpacked_size(source)
        limits.check_expansion(source.size, size)
        limits.check_loadable(size)
        from scipy.io import loadmat

        with source.open() as file, warnings.catch_warnings(action="ignore"):
            contents = loadmat(file)
        variables = {
            name: array
            for top, value in contents.items()
            if not top.startswith("__")
            for name, array in _flatten(top, value)
        }
    return from_variables(variables, var, "mat")


def _unpacked_size(source: Source) -> int:
    """Add up the sizes that the variables declare, unpacking only the first tag of each."""
    order = {b"IM": "<", b"MI": ">"}.get(source.read(_HEADER_BYTES - 2, 2))
    if order is None:  # version 4 has no header and no compression
        return source.size
    position, total, count = _HEADER_BYTES, 0, 0
    with source.open() as file:
        while position + 8 <= source.size:
            file.seek(position)
            kind, length = struct.unpack(order + "II", file.read(8))
            position += 8 + length
            if position > source.size + 8:
                raise ValueError("it is cut short")
            if kind == _COMPRESSED:
                _, length = struct.unpack(order + "II", zlib.decompressobj().decompress(file.read(1024), 8))
            total, count = total + length, count + 1
            limits.check_limit("variables", count, limits.MAX_VARIABLES, "save the recording by itself")
    return total


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Store]]:
    """Yield the arrays inside structs and cells, under the names that MATLAB would use for them."""
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.names:
        for index, record in enumerate(value.ravel(order="F"), 1):
            prefix = name if value.size == 1 else f"{name}({index})"
            for field in value.dtype.names:
                yield from _flatten(f"{prefix}.{field}", record[field])
    elif value.dtype.hasobject:
        for index, cell in enumerate(value.ravel(order="F"), 1):
            yield from _flatten(f"{name}{{{index}}}", cell)
    else:
        yield name, value.ravel() if value.ndim == 2 and 1 in value.shape else value


def write(file: IO[bytes], variables: Mapping[str, Any]) -> None:
    """Write a version 5 file, which every MATLAB and Octave reads."""
    from scipy.io import savemat

    savemat(file, variables, long_field_names=True, oned_as="column")
