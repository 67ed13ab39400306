"""Compiled inner loops. Importing this module loads Numba, so `--help` and `info` must not."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.sigutils import normalize_signature

F = TypeVar("F", bound=Callable[..., Any])

# Every fast-math licence except assuming that NaN and infinity never occur.
_FASTMATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


class _SharedCache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, made safe to share: whatever is wrong with it costs one compilation, not the run."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own method first imports and registers all that it could compile, which takes longer than most
        # commands. Compiled code needs only its runtime; a compilation does the rest for itself.
        rtsys.initialize(target_context)
        try:
            loaded = self._load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file can raise anything
            self._forget()
            return None
        # Two first runs with different sample types can each claim the same numbered file.
        is_right = loaded is not None and tuple(loaded.signature.args) == tuple(normalize_signature(sig)[0])
        return loaded if is_right else None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:  # the index is written first, and may now point at an earlier release's code
            self._forget()

    def _forget(self) -> None:
        with suppress(OSError):
            self.flush()


def kernel(function: F) -> F:
    """Compile on first use, cache on disk, and release the interpreter lock while running.

    Division by zero gives infinity or NaN, as in NumPy. The cache notices changes to the kernel's own file
    only, so kernels that call each other belong in one module.
    """
    compiled = numba.njit(nogil=True, fastmath=_FASTMATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder is writable: compile in every run
        compiled._cache = _SharedCache(function)  # what `enable_caching` does
    return cast(F, compiled)


def inline(function: F) -> F:
    """A small function that is pasted into the kernels that call it."""
    return cast(F, numba.njit(inline="always", fastmath=_FASTMATH, error_model="numpy")(function))
