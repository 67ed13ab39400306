"""The steps of the transform, written as vector instructions that LLVM maps onto whatever unit the machine has.

A row is `LANES` complex numbers in single precision: their real parts, then their imaginary ones. Each step
exists only inside kernels, takes contiguous arrays of single precision with a place in each, and checks nothing.
"""

import cmath
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
#: The numbers in a row.
ROW = 2 * LANES

_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FUSE = ("contract",)


@dataclass(frozen=True)
class _Vector:
    """Real lanes, whose operators emit instructions."""

    builder: Any
    value: Any

    def __add__(self, other: "_Vector") -> "_Vector":
        return _Vector(self.builder, self.builder.fadd(self.value, other.value, flags=_FUSE))

    def __sub__(self, other: "_Vector") -> "_Vector":
        return _Vector(self.builder, self.builder.fsub(self.value, other.value, flags=_FUSE))

    def __mul__(self, other: "_Vector | float") -> "_Vector":
        factor = other.value if isinstance(other, _Vector) else _VECTOR([other] * LANES)
        return _Vector(self.builder, self.builder.fmul(self.value, factor, flags=_FUSE))

    def pick(self, other: "_Vector", lanes: Sequence[int]) -> "_Vector":
        """Any `lanes` of this vector and, counting on, of the other."""
        picks = ir.VectorType(_INT, LANES)(list(lanes))
        return _Vector(self.builder, self.builder.shuffle_vector(self.value, other.value, picks))


_Row = tuple[_Vector, _Vector]


@dataclass(frozen=True)
class _Place:
    """A place in an array, or a distance between places."""

    builder: Any
    value: Any

    def on(self, count: int, step: "_Place | None" = None) -> "_Place":
        """The place `count` numbers, or `count` steps, further on."""
        distance = ir.IntType(64)(count)
        distance = self.builder.mul(distance, step.value) if step else distance
        return _Place(self.builder, self.builder.gep(self.value, [distance]))

    def _pointer(self) -> Any:
        return self.builder.bitcast(self.value, _VECTOR.as_pointer())

    def vector(self) -> _Vector:
        return _Vector(self.builder, self.builder.load(self._pointer(), align=4))

    def number(self) -> _Vector:
        """The one number here, in every lane."""
        first = self.builder.insert_element(_VECTOR(ir.Undefined), self.builder.load(self.value), _INT(0))
        return _Vector(self.builder, first).pick(_Vector(self.builder, first), [0] * LANES)

    def row(self) -> _Row:
        return self.vector(), self.on(LANES).vector()

    def store(self, *vectors: _Vector) -> None:
        for index, vector in enumerate(vectors):
            self.builder.store(vector.value, self.on(index * LANES)._pointer(), align=4)


def _step(emit: Callable[..., None]) -> Any:
    """Declare a step. A kernel passes one tuple, with an array and an index for each place, or else a distance."""

    def typer(typing: Any, arguments: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            places, array = [], None
            for index, kind in enumerate(arguments):
                value = builder.extract_value(values[0], index)
                if isinstance(kind, types.Array):
                    array = context.make_array(kind)(context, builder, value).data
                    continue
                value = context.cast(builder, value, kind, types.int64)
                places.append(_Place(builder, value if array is None else builder.gep(array, [value])))
                array = None
            emit(*places)
            return context.get_dummy_value()

        return types.void(arguments), lower

    return intrinsic(typer)


def _times(a: _Row, b: "_Row | tuple[float, float]") -> _Row:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _two(a: _Row, b: _Row) -> tuple[_Row, _Row]:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


def _four(rows: Sequence[_Row]) -> list[_Row]:
    """The transform of four rows."""
    (even, a), (odd, b) = _two(rows[0], rows[2]), _two(rows[1], rows[3])
    first, third = _two(even, odd)
    return [first, (a[0] + b[1], a[1] - b[0]), third, (a[0] - b[1], a[1] + b[0])]


def _sixteen(rows: Sequence[_Row]) -> list[_Row]:
    """The transform of sixteen rows."""
    inner = [_four(rows[n::4]) for n in range(4)]
    for n in range(1, 4):
        for k in range(1, 4):
            turn = cmath.exp(-2j * cmath.pi * n * k / 16)
            inner[n][k] = _times(inner[n][k], (turn.real, turn.imag))
    outer = [_four([inner[n][k] for n in range(4)]) for k in range(4)]
    return [outer[k % 4][k // 4] for k in range(16)]


def _transposed(vectors: Sequence[_Vector]) -> list[_Vector]:
    """Swap the blocks off the diagonal, at each size in turn."""
    out = list(vectors)
    for bit in (8, 4, 2, 1):
        low = [lane - bit + LANES if lane & bit else lane for lane in range(LANES)]
        for i in (i for i in range(LANES) if not i & bit):
            a, b = out[i], out[i + bit]
            out[i], out[i + bit] = a.pick(b, low), a.pick(b, [lane + bit for lane in low])
    return out


@_step
def taper_row(pairs: _Place, taper: _Place, row: _Place) -> None:
    """Make a row of `LANES` samples, each times its weight."""
    first, second = pairs.row()
    weights = taper.vector()
    row.store(*(first.pick(second, range(part, ROW, 2)) * weights for part in range(2)))


@_step
def radix_two(rows: _Place) -> None:
    """Transform two neighbouring rows in place."""
    first, second = _two(rows.row(), rows.on(ROW).row())
    rows.store(*first, *second)


@_step
def radix_four(rows: _Place, apart: _Place, turns: _Place) -> None:
    """Transform four rows in place, and turn the last three. The middle two change places, as their bits do."""
    out = _four([rows.on(k, apart).row() for k in range(4)])
    for k, place in enumerate((0, 2, 1, 3)):
        turn = turns.on(2 * k).number(), turns.on(2 * k + 1).number()
        rows.on(place, apart).store(*(_times(out[k], turn) if k else out[k]))


@_step
def turn_row(row: _Place, turns: _Place, out: _Place) -> None:
    """Multiply two rows."""
    out.store(*_times(row.row(), turns.row()))


@_step
def add_powers(rows: _Place, out: _Place, apart: _Place) -> None:
    """Transform each of `LANES` rows along itself. Vector k of `out` gains the power of bin k in each."""
    parts = [_transposed([rows.on(k * ROW + part).vector() for k in range(LANES)]) for part in (0, LANES)]
    for k, (real, imaginary) in enumerate(_sixteen(list(zip(*parts, strict=True)))):
        cells = out.on(k, apart)
        cells.store(cells.vector() + real * real + imaginary * imaginary)


@_step
def prefetch(place: _Place) -> None:
    """Ask for the memory at a place, which may lie beyond its array."""
    builder, address = place.builder, ir.IntType(8).as_pointer()
    kind = ir.FunctionType(ir.VoidType(), [address, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(place.value, address), _INT(0), _INT(2), _INT(1)])
