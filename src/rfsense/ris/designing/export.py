"""Writing a setting for the hardware that will apply it."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.files import atomic_write
from rfsense.core.types import PathLike
from rfsense.ris.settings import Setting

FORMATS = (".npy", ".npz", ".mat", ".csv", ".txt")
_FORMAT_VERSION = 1
#: A matrix of this many elements takes 4 GiB on disk.
_MOST_MATRIX_ELEMENTS = 1 << 14


def save_setting(
    path: PathLike, setting: Setting | None, rows: int, entry: int | None, inputs: Iterable[PathLike | None]
) -> None:
    """Write `setting`, or the number of a codebook's `entry` where the codebook lists no settings."""
    suffix = check_choice(Path(path).suffix.lower(), FORMATS, "kind of output file")
    parts = vars(setting or Setting(np.empty(0))) | {"entry": entry, "format_version": _FORMAT_VERSION}
    arrays = {name: np.asarray(value) for name, value in parts.items() if value is not None}
    with atomic_write(path, inputs) as temporary, temporary.open("wb") as file:
        if suffix == ".npz":
            np.savez(file, allow_pickle=False, **arrays)
        elif suffix == ".mat":
            from scipy.io import savemat

            savemat(file, arrays)
        elif suffix != ".npy":
            if setting is not None and setting.codes is None:
                raise InputError("a grid lists each element's state; give `bits` or `states`, or write .npy")
            grid = arrays["entry"].reshape(1, 1) if setting is None else arrays["codes"].reshape(rows, -1)
            np.savetxt(file, grid, fmt="%d", delimiter="," if suffix == ".csv" else " ")
        elif setting is None or setting.mirrors is None:
            np.save(file, arrays["entry" if setting is None else "coefficients"])
        else:
            if (elements := len(setting.coefficients)) > _MOST_MATRIX_ELEMENTS:
                raise InputError(
                    f"the matrix of {elements:,} elements is too large; write .npz, which is compact"
                )
            npy.write_array_header_1_0(
                file, {"descr": "<c16", "fortran_order": False, "shape": (elements,) * 2}
            )
            for some in setting.rows():
                file.write(np.ascontiguousarray(some, "<c16").data)
