"""NumPy's ``.npy`` and ``.npz``, read in place and never unpickled."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from rfsense.core.errors import InputError
from rfsense.recordings import archives, limits
from rfsense.recordings.faults import parsing
from rfsense.recordings.recording import Recording
from rfsense.recordings.source import Source
from rfsense.recordings.stores import Derived, DiskArray, Extents, Key, Store, transposed
from rfsense.recordings.variables import from_array, from_variables


def read_npy(source: Source, var: str | None) -> Recording:
    """Open a ``.npy`` file. One that was cut short gives its whole samples or rows, with a warning."""
    with source.open() as file, parsing(".npy"):
        shape, is_fortran, dtype = _header(file)
        start = file.tell()
    if dtype.hasobject:
        raise InputError("it holds pickled Python objects, which are not safe to load; save a plain array")
    warnings = []
    stated, present = math.prod(shape) * dtype.itemsize, source.size - start
    if present < stated:
        cause = f"the header promises {stated:,} bytes of shape {shape} but {present:,} follow"
        if is_fortran or not shape or shape[1:] not in ((), (2,)) or stated > 100 * present:
            raise InputError(f"{cause}: the header is wrong or the file is cut short; copy it again")
        shape = (present // (stated // shape[0]), *shape[1:])
        warnings.append(f"{cause}; read up to the cut")
    recording = from_array(_array(Extents(source, [(start, present)]), shape, is_fortran, dtype), "npy")
    recording.warnings += warnings
    return recording


def read_npz(source: Source, var: str | None) -> Recording:
    """Open a ``.npz`` file. A compressed array is unpacked when it is first read."""
    import zipfile

    with source.open() as file, parsing(".npz"), zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        if not members:
            raise InputError(
                "it is a zip archive without NumPy arrays; unpack it, or save a spreadsheet as CSV"
            )
        limits.check_limit("arrays", len(members), limits.MAX_VARIABLES, "save the recording by itself")
        limits.check_expansion(source.size, sum(member.file_size for member in members))
        variables = {}
        for member in members:
            with archive.open(member) as stream:
                header = _header(stream)
                start = stream.tell()
            if not header[2].hasobject:
                variables[member.filename.removesuffix(".npy")] = _member(source, member, start, header)
    return from_variables(variables, var, "npz")


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    version = npy.read_magic(file)
    position = file.tell()
    length = int.from_bytes(file.read(2 if version == (1, 0) else 4), "little")
    limits.check_limit("header bytes", length, limits.MAX_ARRAY_HEADER_BYTES, "save a plain array")
    file.seek(position)
    read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(file)
    limits.check_dimensions(len(shape))
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape is {shape}")
    return shape, is_fortran, dtype


def _array(extents: Extents, shape: tuple[int, ...], is_fortran: bool, dtype: np.dtype[Any]) -> Store:
    return (
        transposed(DiskArray(extents, dtype, shape[::-1])) if is_fortran else DiskArray(extents, dtype, shape)
    )


def _member(
    source: Source, member: Any, start: int, header: tuple[tuple[int, ...], bool, np.dtype[Any]]
) -> Store:
    shape, _, dtype = header
    size = math.prod(shape) * dtype.itemsize
    if start + size > member.file_size:
        raise ValueError(f"{member.filename} is too short for its shape {shape}")

    @functools.cache
    def contents() -> Store:
        return _array(archives.zip_member(source, member).within(start, size), *header)

    def read(key: Key) -> Any:
        with parsing(".npz"):
            return contents()[key]

    return Derived(shape, dtype, read)


def write_npy(file: IO[bytes], blocks: Iterator[NDArray[Any]]) -> None:
    """Write blocks as one array. Several blocks go in Fortran order, in which the last axis can grow."""
    first, second = next(blocks), next(blocks, None)
    if second is None:
        np.save(file, first, allow_pickle=False)
        return

    def write_header(length: int) -> None:  # NumPy pads it, so that its size does not depend on the length
        shape = (*first.shape[:-1], length)
        npy.write_array_header_1_0(
            file, {"descr": first.dtype.str, "fortran_order": first.ndim > 1, "shape": shape}
        )

    write_header(length := 0)
    for block in itertools.chain([first, second], blocks):
        file.write(np.ascontiguousarray(block.T).data)
        length += block.shape[-1]
    file.seek(0)
    write_header(length)


def write_npz(file: IO[bytes], variables: Mapping[str, Any]) -> None:
    """Write each variable as an uncompressed array."""
    np.savez(file, **variables)
