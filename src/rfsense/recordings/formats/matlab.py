"""MATLAB files of any version: 4 through SciPy, 5 to 7 in place, and 7.3, which is HDF5."""

from __future__ import annotations

from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from rfsense.recordings import limits
from rfsense.recordings.faults import parsing
from rfsense.recordings.formats import hdf5, matlab5, pulson
from rfsense.recordings.recording import Recording
from rfsense.recordings.source import Source
from rfsense.recordings.stores import Store, as_vector
from rfsense.recordings.variables import from_variables


def read(source: Source, var: str | None) -> Recording:
    """Open a ``.mat`` file. The fields of structs are named ``struct.field``; vectors have one axis."""
    if source.read(hdf5.MATLAB_USER_BLOCK, len(hdf5.MAGIC)) == hdf5.MAGIC:
        return hdf5.read(source, var)
    order = matlab5.BYTE_ORDERS.get(source.read(matlab5.HEADER_BYTES - 2, 2))
    with parsing("MATLAB"):
        variables = matlab5.variables(source, order) if order else _version_4(source)
        if (scans := pulson.scans_in(variables)) and var in (None, scans):
            return pulson.from_scans(variables, scans)
    return from_variables(variables, var, "mat")


def _version_4(source: Source) -> dict[str, Store]:
    from scipy.io import loadmat

    limits.check_loadable(source.size)
    with source.open() as file:
        arrays = {name: value for name, value in loadmat(file).items() if isinstance(value, np.ndarray)}
    return {name: as_vector(array) for name, array in arrays.items()}


def write(file: IO[bytes], variables: Mapping[str, Any]) -> None:
    """Write a version 5 file, which every MATLAB and Octave reads."""
    from scipy.io import savemat

    savemat(file, variables, long_field_names=True, oned_as="column")
