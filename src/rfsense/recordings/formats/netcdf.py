"""Classic NetCDF, with its packing of values, and the layout in which McMaster's IPIX radar is published."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfsense.recordings import limits
from rfsense.recordings.faults import parsing
from rfsense.recordings.recording import Capture, Recording
from rfsense.recordings.source import Source
from rfsense.recordings.stores import Derived, Key, Store
from rfsense.recordings.variables import from_variables

_IPIX_SAMPLES = "adc_data"


def read(source: Source, var: str | None) -> Recording:
    """Open a NetCDF file of version 3. Version 4 is HDF5."""
    from scipy.io import netcdf_file

    limits.check_loadable(source.size)
    with parsing("NetCDF"), source.open() as file:
        document = netcdf_file(_Borrowed(file), mmap=False)
        variables: dict[str, Store] = {
            name: np.asarray(value) for name, value in document._attributes.items()
        }
        variables |= {
            name: unpacked(each.data, each._attributes) for name, each in document.variables.items()
        }
        samples = document.variables.get(_IPIX_SAMPLES)
        if samples is not None and samples.dimensions[-1:] == ("nadc",) and var in (None, "like", "cross"):
            return _ipix(variables, samples, var or "like")
    return from_variables(variables, var, "netcdf")


class _Borrowed:
    """A file that SciPy's reader cannot close."""

    closed = True

    def __init__(self, file: Any) -> None:
        self.read, self.seek, self.tell = file.read, file.seek, file.tell


def unpacked(store: Store, attributes: Mapping[str, Any]) -> Store:
    """The values that stored numbers stand for, under ``_Unsigned``, ``scale_factor`` and ``add_offset``."""
    is_unsigned = store.dtype.kind == "i" and attributes.get("_Unsigned") in (b"true", "true")
    stored = np.dtype(store.dtype.str.replace("i", "u")) if is_unsigned else store.dtype
    is_packed = is_unsigned or "scale_factor" in attributes or "add_offset" in attributes
    if store.dtype.kind not in "iuf" or not is_packed:
        return store
    scale = float(np.ravel(attributes.get("scale_factor", 1))[0])
    offset = float(np.ravel(attributes.get("add_offset", 0))[0])
    dtype = np.result_type(stored, np.float32)

    def read(key: Key) -> NDArray[Any]:
        return np.asarray(np.asarray(store[key]).view(stored).astype(dtype) * scale + offset)

    return Derived(store.shape, dtype, read)


def _ipix(variables: dict[str, Store], samples: Any, receiver: str) -> Recording:
    """``(pulses[, polarisations], ranges)`` of the like or cross receiver. Its bytes are unsigned, unmarked."""
    counts: NDArray[Any] = samples.data
    attributes = samples._attributes
    if counts.dtype.itemsize == 1 and _roughness(counts.view(np.uint8)) < _roughness(counts):
        attributes = attributes | {"_Unsigned": "true"}
    first = 2 * (receiver == "cross")
    columns = [
        int(np.ravel(variables.get(f"adc_{receiver}_{part}", first + n))[0])  # type: ignore[arg-type]
        for n, part in enumerate("IQ")
    ]
    variables = variables | {_IPIX_SAMPLES: unpacked(counts[..., columns], attributes)}
    recording = from_variables(variables, _IPIX_SAMPLES, "netcdf")
    known = recording.metadata
    known |= {
        "radar_configuration": "IPIX",
        "axes": "pulse,frame,range" if counts.ndim == 4 else "pulse,range",
    }
    if "PRF" in known:
        known["prf"] = known["PRF"]
    if np.size(known.get("range", 0)) > 1:
        known |= {
            "range_start": float(known["range"][0]),
            "bin_length": float(np.diff(known["range"]).mean()),
        }
    if "RF_frequency" in known:
        recording.captures = (Capture(0, known["RF_frequency"] * 1e9),)
    return recording


def _roughness(counts: NDArray[Any]) -> float:
    """The spread of the first counts, which is far larger if they are read with the wrong sign."""
    return float(counts[:1024].std())
