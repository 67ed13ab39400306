"""Compiled inner loops. Importing this module loads Numba, so `--help` and `info` must not."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.sigutils import normalize_signature
from numba.extending import intrinsic

from rfsense.core.compiler import FASTMATH, Pipeline, register

F = TypeVar("F", bound=Callable[..., Any])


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

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        files = {function.__code__.co_filename for function in _reached(self._py_func, set())}
        return super()._index_key(sig, codegen), tuple(Path(file).stat().st_mtime for file in sorted(files))

    def _forget(self) -> None:
        with suppress(OSError):
            self.flush()


def _reached(function: Any, seen: set[Any]) -> set[Any]:
    """`seen`, with a function and all of this package's that it calls: their code is compiled into its own."""
    seen.add(function)
    for name in function.__code__.co_names:
        named = function.__globals__.get(name)
        called = getattr(named, "py_func", named)
        if hasattr(called, "__code__") and called.__module__.startswith("rfsense.") and called not in seen:
            _reached(called, seen)
    return seen


def kernel(function: F, *, allocates: bool = True) -> F:
    """Compile on first use, cache on disk, and release the interpreter lock while running.

    Division by zero gives infinity or NaN, as in NumPy. The cache notices changes to the kernel's own file, and
    to those of the functions that it calls by name.
    """
    options = {"nogil": True, "no_cfunc_wrapper": True, "_nrt": allocates}
    compiled = numba.njit(fastmath=FASTMATH, error_model="numpy", pipeline_class=Pipeline, **options)(
        function
    )
    with suppress(RuntimeError):  # no folder is writable: compile in every run
        compiled._cache = _SharedCache(function)  # what `enable_caching` does
    return cast(F, compiled)


def lean_kernel(function: F) -> F:
    """A kernel that makes no arrays. It counts no references to those it is given, so it compiles and runs faster."""
    return kernel(function, allocates=False)


def routine(function: F) -> F:
    """A function that makes no arrays. It is compiled into the kernels that call it, and interpreted elsewhere."""
    register(function, is_inlined=False)
    return function


def inline(function: F) -> F:
    """A small routine that is always inlined, and may make arrays if its caller may."""
    register(function, is_inlined=True)
    return function


def _array_at(_context: Any, address: Any, shape: Any, dtype: Any) -> Any:
    """In a kernel, the array of this shape and type whose ``ctypes.data`` is `address`. Its owner must outlive it."""
    kind = numba.types.Array(dtype.instance_type, len(shape), "C")

    def lower(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        from numba.np.arrayobj import populate_array  # slow to import, and cached code does without

        array = context.make_array(kind)(context, builder)
        sizes = [builder.extract_value(arguments[1], axis) for axis in range(kind.ndim)]
        strides = [context.get_constant(numba.intp, context.get_abi_sizeof(array.data.type.pointee))]
        for size in sizes[:0:-1]:
            strides.insert(0, builder.mul(size, strides[0]))
        populate_array(
            array, builder.inttoptr(arguments[0], array.data.type), sizes, strides, strides[-1], None
        )
        return array._getvalue()

    return kind(address, shape, dtype), lower


array_at: Callable[[int, tuple[int, ...], type], Any] = intrinsic(_array_at)
