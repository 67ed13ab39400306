"""Element positions and channel calibrations, from arrays or from small files with a row for each antenna."""

import os
import re
from pathlib import Path

import numpy as np

from rfsense.core.errors import InputError, naming
from rfsense.core.types import AnyArray, Array
from rfsense.recordings.identify import HEAD_BYTES, container_format
from rfsense.recordings.opening import open as open_recording

_MOST_BYTES = 1 << 20


def checked_positions(given: AnyArray) -> Array:
    """``(antennas, 1 or 2)`` wavelengths across and up, from an array or a file."""
    places = _rows(given)
    if places.dtype.kind == "c":
        places = np.column_stack([places.real, places.imag])
    if places.shape[1] == 3:  # a flat array has one coordinate that does not change
        flat = [axis for axis in (2, 1) if not np.ptp(places[:, axis])]
        places = np.delete(places, flat[:1], axis=1)
    if places.shape[1] > 2 or not np.isfinite(places).all():
        raise InputError(
            f"`positions` has shape {places.shape}, or is not finite; give a row for each antenna of a flat array: "
            "wavelengths across, and up"
        )
    return places.astype(float)


def checked_calibration(given: AnyArray) -> Array:
    """``(antennas,)`` complex factors, from an array or a file, which may hold them as two real columns."""
    rows = _rows(given)
    is_paired = rows.shape[1] == 2 and rows.dtype.kind != "c"
    factors = rows[:, 0] + 1j * rows[:, 1] if is_paired else rows.astype(complex).ravel()
    if not (np.isfinite(factors).all() and factors.all()):
        raise InputError("`calibration` holds NaN, infinity or zero; give a complex factor for each antenna")
    return np.asarray(factors)


def _rows(given: AnyArray) -> Array:
    values = np.asarray(_read(given) if isinstance(given, str | os.PathLike) else given)
    if values.dtype.kind not in "iufc" or not values.size:
        raise InputError("`positions` and `calibration` take numbers; give a row of them for each antenna")
    return values.reshape(-1, 1) if values.ndim < 2 or len(values) == 1 else values.reshape(len(values), -1)


def _read(path: str | os.PathLike[str]) -> Array:
    with naming(path), Path(path).open("rb") as file:
        data = file.read(_MOST_BYTES)
        if container_format(data[:HEAD_BYTES]):
            return open_recording(path).read()
        lines = [line.partition("#")[0].strip() for line in data.decode("utf-8-sig", "replace").splitlines()]
        cells = [re.split(r"\s*[,;\s]\s*", line) for line in lines if line]
        if cells and not re.match(r"[-+(]*\.?\d", cells[0][0]):  # a header
            del cells[0]
        try:
            values = np.array([[complex(cell.replace("i", "j")) for cell in row] for row in cells])
        except ValueError as error:
            raise InputError("it is not a table of numbers; give a row for each antenna") from error
        return values if values.imag.any() else values.real
