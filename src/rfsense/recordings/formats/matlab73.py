"""The variables of a MATLAB file of version 7.3, which is HDF5 with column-major arrays.

A struct is a group. A cell array is a dataset of references, and so is each field of a struct array.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfsense.recordings import limits
from rfsense.recordings.formats.hdf5_datasets import child, dataset_store, holds_data
from rfsense.recordings.source import Source
from rfsense.recordings.stores import Store, as_vector, transposed, whole

CLASS = "MATLAB_class"
_DEEPEST = 50
_LONGEST_TEXT = 1 << 20


def variables(source: Source, file: Any) -> dict[str, Store]:
    """Every numeric array and text; those in structs and cells are named as in MATLAB."""
    walk = _Walk(source, file)
    names = [name for name in file if not name.startswith("#")]
    return dict(pair for name in names for pair in walk.arrays(child(file, name), name, 0))


@dataclass
class _Walk:
    source: Source
    file: Any
    visited: int = 0

    def arrays(self, item: Any, name: str, depth: int) -> Iterator[tuple[str, Store]]:
        """What an object holds. Sparse matrices and objects of classes hold nothing for us."""
        self._count(1)
        limits.check_limit("levels of cells and structs", depth, _DEEPEST, "save the recording by itself")
        if item is None or any(
            item.attrs.get(f"MATLAB_{mark}") for mark in ("empty", "sparse", "object_decode")
        ):
            return
        if hasattr(item, "keys"):
            for field in item:
                yield from self._field(child(item, field), name, field, depth + 1)
        elif _are_references(item):
            for index, cell in self._followed(item):
                yield from self.arrays(cell, f"{name}{{{index}}}", depth + 1)
        elif holds_data(item):
            store = dataset_store(self.source, item)
            if item.attrs.get(CLASS) not in (b"char", "char"):
                yield name, as_vector(transposed(store))
            elif item.size <= _LONGEST_TEXT:
                text = whole(store).astype("<u2").tobytes().decode("utf-16-le", errors="replace")
                yield name, np.array(text)

    def _field(self, item: Any, struct: str, field: str, depth: int) -> Iterator[tuple[str, Store]]:
        if _are_references(item) and CLASS not in item.attrs:
            for index, value in self._followed(item):
                prefix = f"{struct}({index})" if item.size > 1 else struct
                yield from self.arrays(value, f"{prefix}.{field}", depth)
        else:
            yield from self.arrays(item, f"{struct}.{field}", depth)

    def _followed(self, references: Any) -> Iterator[tuple[int, Any]]:
        """The objects referred to, each with its linear index in MATLAB."""
        self._count(0, ahead=references.size)
        for index, reference in enumerate(whole(dataset_store(self.source, references)).ravel(), 1):
            yield index, self.file[reference]

    def _count(self, more: int, ahead: int = 0) -> None:
        self.visited += more
        limits.check_limit(
            "variables", self.visited + ahead, limits.MAX_VARIABLES, "save the recording by itself"
        )


def _are_references(item: Any) -> bool:
    return holds_data(item) and "ref" in (item.dtype.metadata or ())
