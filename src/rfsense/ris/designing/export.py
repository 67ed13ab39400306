"""Writing a setting for the hardware that will apply it."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.files import OutputKind, atomic_write
from rfsense.core.types import Array, PathLike
from rfsense.ris.settings import Setting
from rfsense.ris.surfaces import MOST_ELEMENTS

FORMATS = (".npy", ".npz", ".mat", ".csv", ".txt")
_FORMAT_VERSION = 1
#: The arrays by which a compact file is recognised as a setting.
_MARKS = {"format_version", "coefficients"}
#: A matrix of this many elements takes 4 GiB on disk.
_MOST_MATRIX_ELEMENTS = 1 << 14


def save_setting(
    path: PathLike,
    setting: Setting | None,
    rows: int,
    entry: int | None,
    inputs: Iterable[PathLike | None],
    overwrite: bool,
) -> None:
    """Write `setting`, or the number of a codebook's `entry` where the codebook lists no settings."""
    suffix = check_choice(Path(path).suffix.lower(), FORMATS, "kind of output file")
    parts = vars(setting or Setting(np.empty(0))) | {"entry": entry, "format_version": _FORMAT_VERSION}
    arrays = {name: np.asarray(value) for name, value in parts.items() if value is not None}
    kind = OutputKind("an earlier setting", partial(_is_setting, new=setting))
    with atomic_write(path, inputs, kind, overwrite) as temporary, temporary.open("wb") as file:
        if suffix == ".npz":
            np.savez(file, allow_pickle=False, **arrays)
        elif suffix == ".mat":
            from scipy.io import savemat

            savemat(file, arrays)
        elif suffix == ".npy":
            _write_npy(file, setting, entry)
        else:
            np.savetxt(
                file, _grid(setting, rows, entry), fmt="%d", delimiter="," if suffix == ".csv" else " "
            )


def _grid(setting: Setting | None, rows: int, entry: int | None) -> Array:
    """Each element's state as it lies on the surface, or the entry's number."""
    if setting is None:
        return np.array([[entry]])
    if setting.codes is None:
        raise InputError("a grid lists each element's state; give `bits` or `states`, or write .npy")
    return setting.codes.reshape(rows, -1)


def _write_npy(file: BinaryIO, setting: Setting | None, entry: int | None) -> None:
    """The entry's number, a diagonal surface's coefficients, or any other's matrix, a few rows at a time."""
    if setting is None or setting.mirrors is None:
        np.save(file, np.asarray(entry if setting is None else setting.coefficients))
        return
    elements = len(setting.coefficients)
    if elements > _MOST_MATRIX_ELEMENTS:
        raise InputError(f"the matrix of {elements:,} elements is too large; write .npz, which is compact")
    npy.write_array_header_1_0(file, {"descr": "<c16", "fortran_order": False, "shape": (elements, elements)})
    for some in setting.rows():
        file.write(np.ascontiguousarray(some, "<c16").data)


def _is_setting(path: Path, new: Setting | None) -> bool:
    """Whether `save_setting` wrote this file. Bare numbers must also suit the surface of the `new` setting."""
    suffix = path.suffix.lower()
    if suffix == ".npz":
        with np.load(path) as stored:
            return set(stored) >= _MARKS
    if suffix == ".mat":
        from scipy.io import whosmat

        return {name for name, *_ in whosmat(path)} >= _MARKS
    if suffix == ".npy":
        return _is_bare_setting(np.load(path, mmap_mode="r"), new)
    elements = 1 if new is None else len(new.coefficients)
    if path.stat().st_size > 8 * elements + 16:
        return False
    numbers = path.read_text().replace(",", " ").split()
    return len(numbers) in (1, elements) and all(number.isdecimal() for number in numbers)


def _is_bare_setting(values: Array, new: Setting | None) -> bool:
    if values.ndim == 0:
        return values.dtype.kind == "i"
    if values.dtype != complex or len(values) > MOST_ELEMENTS:
        return False
    if values.ndim == 1:  # measured states are lossy, but few
        is_coded = new is not None and new.codes is not None and np.isin(values, new.coefficients).all()
        return bool(is_coded or np.allclose(np.abs(values), 1))
    rows = values[:8]
    return values.shape == (len(values),) * 2 and np.allclose(rows @ rows.conj().T, np.eye(len(rows)))
