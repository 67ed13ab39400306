"""The variables of a MATLAB file of version 5 to 7, found without reading their values.

SciPy's reader loads every variable whole, and importing it would double the time of `rfsense info`.
"""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np

from rfsense.recordings import limits
from rfsense.recordings.coding import decode, decoded_dtype
from rfsense.recordings.source import CHUNK_BYTES, Source, spooled
from rfsense.recordings.stores import Column, Derived, DiskArray, Extents, Store, paired, transposed

HEADER_BYTES = 128
BYTE_ORDERS = {b"IM": "<", b"MI": ">"}
_MATRIX, _COMPRESSED = 14, 15
_CELL, _STRUCT, _CHAR = 1, 2, 4
_COMPLEX_FLAG = 0x800
_STORED_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_CLASS_TYPES = dict(enumerate(["f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], start=6))
_CODECS = {4: "utf-16-{}", 17: "utf-16-{}", 18: "utf-32-{}"}
_SMALL_BYTES = 1 << 20


class _Element(NamedTuple):
    kind: int
    start: int
    size: int


def variables(source: Source, order: str) -> dict[str, Store]:
    """Every numeric array and text; those in structs and cells are named as in MATLAB."""
    with source.open() as file:
        top = list(_Walk(source, file, order).elements(HEADER_BYTES, source.size))
    start = HEADER_BYTES
    if any(element.kind == _COMPRESSED for element in top):
        source, start = spooled(source.path, _unpacked(source, top, order)), 0
    with source.open() as file:
        walk = _Walk(source, file, order)
        return dict(
            pair for element in walk.elements(start, source.size) for pair in walk.arrays(element, "")
        )


def _unpacked(source: Source, top: list[_Element], order: str) -> Iterator[bytes]:
    """The file's elements as they would be without compression."""
    total = 0
    for element in top:
        if element.kind != _COMPRESSED:
            yield from Extents(source, [(element.start - 8, element.size + 8)]).pieces()
            yield bytes(-element.size % 8)
            continue
        tag = zlib.decompressobj().decompress(source.read(element.start, 1024), 8)
        left = 8 + struct.unpack(order + "II", tag)[1]
        limits.check_expansion(source.size, total := total + left)
        padding, stream = bytes(-left % 8), zlib.decompressobj()
        for packed in Extents(source, [(element.start, element.size)]).pieces():
            while left >= 0 and (data := stream.decompress(packed, CHUNK_BYTES)):
                packed, left = stream.unconsumed_tail, left - len(data)
                yield data
        if left:
            raise ValueError("a compressed variable does not have the size that it states")
        yield padding


@dataclass
class _Walk:
    source: Source
    file: IO[bytes]
    order: str
    matrices: int = 0

    def elements(self, position: int, end: int) -> Iterator[_Element]:
        """The tagged elements between two positions. One of up to four bytes may share its tag's eight."""
        while position + 8 <= end:
            self.file.seek(position)
            kind, size = struct.unpack(self.order + "II", self.file.read(8))
            if kind >> 16:
                element, position = _Element(kind & 0xFFFF, position + 4, kind >> 16), position + 8
            else:
                element = _Element(kind, position + 8, size)
                position += 8 + size + (0 if kind == _COMPRESSED else -size % 8)
            if not element.kind or element.start + element.size > min(position, end):
                raise ValueError("it is cut short" if element.kind else "a variable has no type")
            self.matrices += element.kind in (_MATRIX, _COMPRESSED)
            limits.check_limit(
                "variables", self.matrices, limits.MAX_VARIABLES, "save the recording by itself"
            )
            yield element

    def arrays(self, matrix: _Element, name: str) -> Iterator[tuple[str, Store]]:
        """What a matrix element holds. Sparse matrices, objects and functions hold nothing for us."""
        if matrix.kind != _MATRIX:
            raise ValueError(f"found an element of type {matrix.kind} where a variable should be")
        parts = self.elements(matrix.start, matrix.start + matrix.size)
        flags = self._integers(next(parts))[0] if matrix.size else 0
        kind = flags & 0xFF
        if kind not in (_CELL, _STRUCT, _CHAR, *_CLASS_TYPES):
            return
        shape, own_name = self._integers(next(parts)), self._bytes(next(parts))
        if not (name := name or own_name.decode(errors="replace")):  # MATLAB's own bookkeeping
            return
        if kind == _CELL:
            for index, cell in enumerate(parts, 1):
                yield from self.arrays(cell, f"{name}{{{index}}}")
        elif kind == _STRUCT:
            yield from self._fields(parts, name, is_single=math.prod(shape) == 1)
        elif kind == _CHAR:
            if shape[0] == 1 and (text := next(parts)).size <= _SMALL_BYTES:
                codec = _CODECS.get(text.kind, "utf-8").format("le" if self.order == "<" else "be")
                yield name, np.array(self._bytes(text).decode(codec, errors="replace"))
        else:
            real = self._numbers(next(parts), shape, kind)
            if flags & _COMPLEX_FLAG:
                yield name, _complex(paired(real, self._numbers(next(parts), shape, kind)))
            else:
                yield name, real

    def _fields(self, parts: Iterator[_Element], name: str, is_single: bool) -> Iterator[tuple[str, Store]]:
        (width,), table = self._integers(next(parts)), self._bytes(next(parts))
        fields = [table[start : start + width].split(b"\0")[0] for start in range(0, len(table), width or 1)]
        for count, value in enumerate(parts):
            index, field = divmod(count, len(fields))
            prefix = name if is_single else f"{name}({index + 1})"
            yield from self.arrays(value, f"{prefix}.{fields[field].decode(errors='replace')}")

    def _numbers(self, element: _Element, shape: tuple[int, ...], kind: int) -> Store:
        """MATLAB stores whole numbers in the smallest type that holds them, whatever their class."""
        stored, dtype = np.dtype(self.order + _STORED_TYPES[element.kind]), np.dtype(_CLASS_TYPES[kind])
        if math.prod(shape) * stored.itemsize != element.size:
            raise ValueError(f"an array of shape {shape} has {element.size} bytes")
        is_vector, is_column = len(shape) == 2 and 1 in shape, shape[1:] == (1,)
        if is_vector:
            shape = (math.prod(shape),)
        store = transposed(
            DiskArray(Extents(self.source, [(element.start, element.size)]), stored, shape[::-1])
        )
        made = Column if is_column else Derived
        return made(shape, dtype, lambda key: store[key].astype(dtype, copy=False))

    def _bytes(self, element: _Element) -> bytes:
        limits.check_limit("header bytes", element.size, _SMALL_BYTES, "save the recording again")
        self.file.seek(element.start)
        return self.file.read(element.size)

    def _integers(self, element: _Element) -> tuple[int, ...]:
        return struct.unpack(f"{self.order}{element.size // 4}I", self._bytes(element))


def _complex(pairs: Store) -> Store:
    return Derived(
        pairs.shape[:-1],
        decoded_dtype(pairs.dtype, True),
        lambda key: decode(pairs[(*key, slice(None))], True, None),
    )
