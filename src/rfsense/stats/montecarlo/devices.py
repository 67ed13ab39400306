"""Moving draws to the array library that computes the statistics, and the statistics back."""

from types import ModuleType
from typing import Any

import numpy as np

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.types import AnyArray, Array

#: ``cpu``, ``cuda``, or an Array API library itself.
Device = str | ModuleType


def resolve_device(device: Device) -> Any:
    """The Array API library behind "cpu" or "cuda". A library itself, such as `array_api_strict`, is kept."""
    if not isinstance(device, str):
        return device
    if check_choice(device, ("cpu", "cuda"), "device") == "cpu":
        return np
    try:
        import cupy
    except ImportError as error:
        raise InputError("`device='cuda'` needs CuPy; install it with: pip install 'rfsense[gpu]'") from error
    if not cupy.is_available():
        raise InputError("`device='cuda'` found no working GPU; check the driver, or use `device='cpu'`")
    return cupy


def to_device(data: Any, library: Any) -> Any:
    """Move a NumPy array, or those in a tuple, to `library`. Anything else is left as it is."""
    if isinstance(data, tuple):
        return tuple(to_device(part, library) for part in data)
    return library.asarray(data) if isinstance(data, np.ndarray) else data


def to_host(values: AnyArray) -> Array:
    """A NumPy array of `values`, wherever they are."""
    from array_api_compat import is_cupy_array

    return np.asarray(values.get() if is_cupy_array(values) else values)
