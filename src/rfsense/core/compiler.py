"""How Numba is driven, so that a first run is short.

Left to itself, Numba optimises every function and translates it to machine code, and does both again within each
function that calls it. Here a routine is only lowered, and LLVM works once, on a kernel with all of its routines.
"""

import gc
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any

from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes
from numba.extending import lower_builtin, type_callable

#: Every fast-math licence except assuming that NaN and infinity never occur.
FASTMATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
#: The passes for comprehensions and for expressions of whole arrays, which only code that allocates can use.
_ALLOCATING_PASSES = (InlineClosureLikes, NopythonRewrites)


class _RoutineLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A routine's code, left as it was lowered until a kernel takes it in."""

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@cache
def _routine_flags(allocates: bool, is_inlined: bool = False) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.forceinline, flags.fastmath, flags.error_model = allocates, is_inlined, FASTMATH, "numpy"
    return flags


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """A compilation makes many objects, and most of them live until it ends."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Passes(PassManager):  # type: ignore[misc]
    def run(self, state: Any) -> None:
        # Numba compiles its own `min`, `int` and the rest again for each set of flags that it finds on this stack.
        with ConfigStack().enter(_routine_flags(state.flags.nrt)), _without_garbage_collection():
            super().run(state)


class Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    """The `pipeline_class` of kernels and routines."""

    def define_pipelines(self) -> list[Any]:
        """Numba's own passes, less those that cannot apply."""
        state = self.state
        library = _RoutineLibrary if state.flags.no_compile else JITCodeLibrary
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        passes = _Passes("nopython")
        for step, description in compiler.DefaultPassBuilder.define_nopython_pipeline(state).passes:
            if state.flags.nrt or step not in _ALLOCATING_PASSES:
                passes.add_pass(step, description)
        passes.finalize()
        return [passes]


def register(function: Callable[..., Any], *, is_inlined: bool) -> None:
    """Let compiled code call a plain function, giving every argument.

    One that `is_inlined` may allocate where its caller may.
    """

    @cache
    def compiled(arguments: tuple[Any, ...], allocates: bool) -> Any:
        contexts = cpu_target.typing_context, cpu_target.target_context
        pipeline = Pipeline(*contexts, None, arguments, None, _routine_flags(allocates, is_inlined), {})
        return pipeline.compile_extra(function)

    def as_called(arguments: Any) -> Any:
        return compiled(tuple(map(types.unliteral, arguments)), is_inlined and ConfigStack().top().nrt)

    @wraps(function)  # Numba reads the parameters from here
    def signature(*arguments: Any, **named: Any) -> Any:
        return as_called(inspect.signature(function).bind(*arguments, **named).args).signature

    def call(context: Any, builder: Any, called: Any, values: Any) -> Any:
        callee = as_called(called.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, called, values)

    type_callable(function)(lambda _context: signature)
    lower_builtin(function, types.VarArg(types.Any))(call)
