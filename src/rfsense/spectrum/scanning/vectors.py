"""Steps of a kernel written as vector instructions, which LLVM maps onto whatever unit the machine has.

A row is `LANES` complex numbers in single precision: their real parts, then their imaginary ones. A step exists
only inside kernels, takes contiguous arrays of single precision with a place in each, and checks nothing.
"""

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
class Vector:
    """Real lanes, whose operators emit instructions."""

    builder: Any
    value: Any

    def __add__(self, other: "Vector") -> "Vector":
        return Vector(self.builder, self.builder.fadd(self.value, other.value, flags=_FUSE))

    def __sub__(self, other: "Vector") -> "Vector":
        return Vector(self.builder, self.builder.fsub(self.value, other.value, flags=_FUSE))

    def __mul__(self, other: "Vector | float") -> "Vector":
        factor = other.value if isinstance(other, Vector) else _VECTOR([other] * LANES)
        return Vector(self.builder, self.builder.fmul(self.value, factor, flags=_FUSE))

    def __truediv__(self, other: "Vector") -> "Vector":
        return Vector(self.builder, self.builder.fdiv(self.value, other.value, flags=_FUSE))

    def at_least(self, other: "Vector") -> "Vector":
        """The greater of the two in each lane."""
        is_above = self.builder.fcmp_ordered(">", self.value, other.value)
        return Vector(self.builder, self.builder.select(is_above, self.value, other.value))

    def above(self, other: "Vector") -> Any:
        """A number with a bit for each lane in which this is the greater."""
        bits = self.builder.bitcast(
            self.builder.fcmp_ordered(">", self.value, other.value), ir.IntType(LANES)
        )
        return self.builder.zext(bits, ir.IntType(64))

    def paired(self, other: "Vector") -> "Vector":
        """The sums of each two lanes of this vector, then of the other."""
        return self.pick(other, range(0, ROW, 2)) + self.pick(other, range(1, ROW, 2))

    def pick(self, other: "Vector", lanes: Sequence[int]) -> "Vector":
        """Any `lanes` of this vector and, counting on, of the other."""
        picks = ir.VectorType(_INT, LANES)(list(lanes))
        return Vector(self.builder, self.builder.shuffle_vector(self.value, other.value, picks))


Row = tuple[Vector, Vector]


@dataclass(frozen=True)
class Place:
    """A place in an array, or a distance between places."""

    builder: Any
    value: Any

    def on(self, count: int, step: "Place | None" = None) -> "Place":
        """The place `count` numbers, or `count` steps, further on."""
        distance = ir.IntType(64)(count)
        distance = self.builder.mul(distance, step.value) if step else distance
        return Place(self.builder, self.builder.gep(self.value, [distance]))

    def _pointer(self) -> Any:
        return self.builder.bitcast(self.value, _VECTOR.as_pointer())

    def vector(self) -> Vector:
        """The `LANES` numbers from here on."""
        return Vector(self.builder, self.builder.load(self._pointer(), align=4))

    def number(self) -> Vector:
        """The one number here, in every lane."""
        first = self.builder.insert_element(_VECTOR(ir.Undefined), self.builder.load(self.value), _INT(0))
        return Vector(self.builder, first).pick(Vector(self.builder, first), [0] * LANES)

    def row(self) -> Row:
        """The two vectors from here on."""
        return self.vector(), self.on(LANES).vector()

    def store(self, *vectors: Vector) -> None:
        """Write vectors from here on."""
        for index, vector in enumerate(vectors):
            self.builder.store(vector.value, self.on(index * LANES)._pointer(), align=4)


def step(emit: Callable[..., Any]) -> Any:
    """Declare a step. A kernel passes one tuple, with an array and an index for each place, or else a distance.

    The step gives the number that `emit` returns, or 0.
    """

    def typer(typing: Any, arguments: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            places, array = [], None
            for index, kind in enumerate(arguments):
                value = builder.extract_value(values[0], index)
                if isinstance(kind, types.Array):
                    array = context.make_array(kind)(context, builder, value).data
                    continue
                value = context.cast(builder, value, kind, types.int64)
                places.append(Place(builder, value if array is None else builder.gep(array, [value])))
                array = None
            return emit(*places) or ir.IntType(64)(0)

        return types.int64(arguments), lower

    return intrinsic(typer)


@step
def clear(place: Place) -> None:
    """Write a vector of zeros."""
    place.store(Vector(place.builder, _VECTOR(None)))


@step
def prefetch(place: Place) -> None:
    """Ask for the memory at a place, which may lie beyond its array."""
    builder, address = place.builder, ir.IntType(8).as_pointer()
    kind = ir.FunctionType(ir.VoidType(), [address, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(place.value, address), _INT(0), _INT(2), _INT(1)])
