"""Compiled inner loops. Importing this module loads Numba, so `--help` and `info` must not."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Every fast-math licence except assuming that NaN and infinity never occur.
_FASTMATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def kernel(function: F) -> F:
    """Compile on first use, cache on disk, and release the interpreter lock while running.

    Division by zero gives infinity or NaN, as in NumPy. The cache notices changes to the kernel's own file
    only, so kernels that call each other belong in one module.
    """
    compiled = numba.njit(nogil=True, fastmath=_FASTMATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder is writable: compile in every run
        compiled.enable_caching()
    return cast(F, compiled)


def inline(function: F) -> F:
    """A small helper that is pasted into the kernels that call it."""
    return cast(F, numba.njit(inline="always", fastmath=_FASTMATH, error_model="numpy")(function))
