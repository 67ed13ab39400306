"""A Numba number that holds ``WIDTH`` real or complex values, one for each of ``WIDTH`` problems.

Small matrices are too small for a processor's vector registers, so the kernels work on ``WIDTH`` of them
at once, one to a lane. With this type such a kernel reads like scalar code (``total + a * conj(b)``), and
its sums stay in registers. LLVM maps the lanes onto whatever vector unit the machine has.

In memory, a matrix of lanes is a float64 array ``(rows, columns, 2, WIDTH)``, real parts before imaginary
ones, and a real vector of lanes is ``(length, WIDTH)``. From a flat array, lanes are any ``WIDTH``
consecutive numbers. Every function here exists only inside kernels, and takes C-contiguous arrays.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
#: Pass this for 0 from one kernel to another: Numba compiles the callee again for each literal.
ZERO: Any = np.int64(0)

_DOUBLE = ir.DoubleType()
_VECTOR = ir.VectorType(_DOUBLE, WIDTH)
_INT = ir.IntType(32)
_FUSE = ("contract",)
# Any flag stops Numba from adding its own, which would fuse sums into chains of twice the latency.
_APART = ("nsz",)

# The LLVM vectors that make up a value: its real part and, if it is complex, its imaginary part.
Parts = list[Any]


class Lanes(types.Type):  # type: ignore[misc]
    """The Numba type of a value with one part (real) or two (complex)."""

    def __init__(self, parts: int) -> None:
        self.parts = parts
        super().__init__(name=f"lanes{parts}x{WIDTH}")


class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.ArrayType(_VECTOR, kind.parts))


register_model(Lanes)(_Model)


def _count_parts(kind: Any) -> int:
    return kind.parts if isinstance(kind, Lanes) else 1 + isinstance(kind, types.Complex)


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(picks)), list(picks)))


def _call(builder: Any, name: str, vectors: Parts) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, vectors)


def _unpack(context: Any, builder: Any, kind: Any, value: Any) -> Parts:
    """Split lanes into their parts, or repeat an ordinary number in every lane."""
    if isinstance(kind, Lanes | types.Complex):
        parts = [builder.extract_value(value, part) for part in range(_count_parts(kind))]
    else:
        parts = [context.cast(builder, value, kind, types.float64)]
    if isinstance(kind, Lanes):
        return parts
    firsts = [builder.insert_element(_VECTOR(ir.Undefined), part, _INT(0)) for part in parts]
    return [_shuffle(builder, first, first, [0] * WIDTH) for first in firsts]


def _operation(function: Any, emit: Callable[..., Parts], arity: int, parts: int | None = None) -> Any:
    """Make ``function`` of lanes compile to ``emit(builder, *operands)``; later operands may be numbers."""

    def result_type(*kinds: Any) -> Lanes | None:
        if not isinstance(kinds[0], Lanes):
            return None
        return Lanes(parts or max(map(_count_parts, kinds)))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [_unpack(context, builder, *pair) for pair in zip(signature.args, values, strict=True)]
        return cgutils.pack_array(builder, emit(builder, *operands))

    typers = [  # Numba reads the number of arguments from the signature
        lambda a: result_type(a),
        lambda a, b: result_type(a, b),
        lambda a, b, c: result_type(a, b, c),
        lambda a, b, c, d: result_type(a, b, c, d),
    ]
    type_callable(function)(lambda context: typers[arity - 1])
    lower_builtin(function, Lanes, *[types.Any] * (arity - 1))(lower)
    return function


def _function(arity: int, parts: int | None = None) -> Callable[[Callable[..., Parts]], Any]:
    """Declare a function of lanes by the code that emits it."""
    return lambda emit: _operation(emit, emit, arity, parts)


def _add(builder: Any, a: Parts, b: Parts) -> Parts:
    return [builder.fadd(x, y, flags=_APART) for x, y in zip(a, b, strict=True)]


def _subtract(builder: Any, a: Parts, b: Parts) -> Parts:
    return [builder.fsub(x, y, flags=_APART) for x, y in zip(a, b, strict=True)]


def _multiply(builder: Any, a: Parts, b: Parts) -> Parts:
    products = [builder.fmul(x, y, flags=_FUSE) for x in a for y in b]
    if len(products) < 4:
        return products
    return [builder.fsub(*products[::3], flags=_FUSE), builder.fadd(*products[1:3], flags=_FUSE)]


def _divide(builder: Any, a: Parts, b: Parts) -> Parts:
    (real,) = b
    return [builder.fdiv(x, real) for x in a]


for _operator, _emit in [
    (operator.add, _add),
    (operator.sub, _subtract),
    (operator.mul, _multiply),
    (operator.truediv, _divide),
]:
    _operation(_operator, _emit, 2)


@_function(3)
def add_product(builder: Any, total: Parts, a: Parts, b: Parts) -> Parts:
    """Complex ``total + a * b`` in fewer, slower instructions: quicker when a loop keeps two such sums."""
    pairs = [(a[0], b[0], builder.fneg(a[1], flags=_FUSE), b[1]), (a[0], b[1], a[1], b[0])]
    return [
        _call(builder, "fmuladd", [u, v, _call(builder, "fmuladd", [x, y, part])])
        for part, (x, y, u, v) in zip(total, pairs, strict=True)
    ]


@_function(1)
def conj(builder: Any, a: Parts) -> Parts:
    """The complex conjugate."""
    return [a[0], builder.fneg(a[1], flags=_FUSE)]


@_function(1, parts=1)
def real(builder: Any, a: Parts) -> Parts:
    """The real part."""
    return a[:1]


@_function(1, parts=1)
def power(builder: Any, a: Parts) -> Parts:
    """The squared modulus of a complex value."""
    return [builder.fadd(*[builder.fmul(x, x, flags=_FUSE) for x in a], flags=_FUSE)]


@_function(1)
def sqrt(builder: Any, a: Parts) -> Parts:
    """The square root of a real value."""
    return [_call(builder, "sqrt", a)]


@_function(4)
def where_above(builder: Any, a: Parts, limit: Parts, then: Parts, otherwise: Parts) -> Parts:
    """``then`` where real ``a`` exceeds ``limit``, and ``otherwise`` elsewhere or where it is NaN."""
    above = builder.fcmp_ordered(">", a[0], limit[0])
    return [builder.select(above, x, y) for x, y in zip(then, otherwise, strict=True)]


def _parts_held(array: Any) -> int:
    return 2 if array.ndim == 4 else 1


def _pointers(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Point at each part of ``array[index]``, given as the first two arguments of a call."""
    kind, index = signature.args[:2]
    array, parts = context.make_array(kind)(context, builder, values[0]), _parts_held(kind)
    given = (
        zip(cgutils.unpack_tuple(builder, values[1]), index, strict=True)
        if parts == 2
        else [(values[1], index)]
    )
    place, *column = (context.cast(builder, *each, types.intp) for each in given)
    if column:
        place = builder.add(builder.mul(place, builder.extract_value(array.shape, 1)), column[0])
    stride = 1 if kind.ndim == 1 else parts * WIDTH
    first = builder.gep(array.data, [builder.mul(place, place.type(stride))], inbounds=True)
    return [builder.gep(builder.bitcast(first, _VECTOR.as_pointer()), [_INT(part)]) for part in range(parts)]


def _fill(typing: Any, number: Any) -> Any:
    """``fill(x)``: a real or complex number in every lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, _unpack(context, builder, number, values[0]))

    return Lanes(_count_parts(number))(number), lower


def _load(typing: Any, array: Any, index: Any) -> Any:
    """``load(matrix, (i, j))``, ``load(real_vector, i)`` or ``load(flat, start)``, unchecked."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = _pointers(context, builder, signature, values)
        return cgutils.pack_array(builder, [builder.load(pointer, align=8) for pointer in pointers])

    return Lanes(_parts_held(array))(array, index), lower


def _store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """``store(array, index, value)``: the reverse of ``load``."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [*_unpack(context, builder, value, values[2]), _VECTOR(None)]  # a real value has no second
        for part, pointer in enumerate(_pointers(context, builder, signature, values)):
            builder.store(parts[part], pointer, align=8)
        return context.get_dummy_value()

    return types.void(array, index, value), lower


def _gather(typing: Any, numbers: Any, places: Any, row: Any, shift: Any) -> Any:
    """``gather(numbers, places, row, shift)``: complex ``numbers[places[row] + shift]``, unchecked."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data, index = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:2], values, strict=False)
        )
        index = builder.gep(index, [builder.mul(values[2], values[2].type(WIDTH))])
        first = builder.bitcast(builder.gep(data, [values[3]]), ir.VectorType(_DOUBLE, 2).as_pointer())
        pieces = [
            builder.load(builder.gep(first, [builder.load(builder.gep(index, [_INT(lane)]))]), align=8)
            for lane in range(WIDTH)
        ]
        # Joining every other number leaves real and imaginary parts one in-register interleave apart.
        even, odd = (_join(builder, pieces[start::2]) for start in range(2))
        picks = [lane // 2 * 2 + lane % 2 * WIDTH for lane in range(WIDTH)]
        parts = [_shuffle(builder, even, odd, [pick + part for pick in picks]) for part in range(2)]
        return cgutils.pack_array(builder, parts)

    return Lanes(2)(numbers, places, types.intp, types.intp), lower


def _prefetch(typing: Any, numbers: Any, place: Any) -> Any:
    """``prefetch(numbers, place)``: ask for ``numbers[place]`` to be brought to the cache. Any place will do."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(numbers)(context, builder, values[0]).data
        pointer = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, second_level, as_data = _INT(0), _INT(2), _INT(1)
        builder.call(function, [pointer, to_read, second_level, as_data])
        return context.get_dummy_value()

    return types.void(numbers, types.intp), lower


def _join(builder: Any, pieces: Parts) -> Any:
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [_shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return pieces[0]


fill = intrinsic(_fill)
load = intrinsic(_load)
store = intrinsic(_store)
gather = intrinsic(_gather)
prefetch = intrinsic(_prefetch)
