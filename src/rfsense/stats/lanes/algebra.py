"""Linear algebra on ``WIDTH`` small complex matrices at once."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rfsense.core.jit import routine
from rfsense.stats.covariance import SINGULAR
from rfsense.stats.lanes.numbers import (
    WIDTH,
    ZERO,
    add_product,
    conj,
    fill,
    load,
    power,
    prefetch,
    real,
    sqrt,
    store,
    where_above,
)
from rfsense.stats.subspace import DEPENDENT

Block = NDArray[np.float64]


class Upcoming(NamedTuple):
    """What `gram` brings to the cache as it works: the `numbers` from `ahead` of each lane's `starts` on, unless 0."""

    numbers: NDArray[np.complex128]
    starts: NDArray[np.int64]
    ahead: int


def aligned(*shape: int) -> Block:
    """Zeros of shape ``(*shape, WIDTH)`` in which no lanes straddle two cache lines: that would halve the speed."""
    size = math.prod(shape) * WIDTH
    room = np.zeros(size + WIDTH)
    start = -(room.ctypes.data // room.itemsize) % WIDTH
    return room[start : start + size].reshape(*shape, WIDTH)


@routine
def gram(vectors: Block, count: int, out: Block, upcoming: Upcoming) -> None:
    """Set the lower triangle of ``out`` to Σ x·xᴴ over the first ``count`` columns."""
    numbers, starts, ahead = upcoming
    n = len(out)
    for i in range(0, n, 2):  # two rows by two columns at a time, so that no sum waits for the one before
        below = min(i + 1, n - 1)
        for j in range(0, i, 2):
            first = second = third = fourth = fill(0j)
            for k in range(count):
                if ahead:
                    place = starts[k & WIDTH - 1] + ahead + (k & -WIDTH)
                    prefetch(numbers, place)
                    prefetch(numbers, place + WIDTH // 2)
                upper, lower = load(vectors, (i, k)), load(vectors, (below, k))
                left, right = conj(load(vectors, (j, k))), conj(load(vectors, (j + 1, k)))
                first, second = add_product(first, upper, left), add_product(second, upper, right)
                third, fourth = add_product(third, lower, left), add_product(fourth, lower, right)
            ahead += count * (ahead > 0)
            store(out, (i, j), first)
            store(out, (i, j + 1), second)
            store(out, (below, j), third)
            store(out, (below, j + 1), fourth)
        top, corner, bottom = fill(0.0), fill(0j), fill(0.0)
        for k in range(count):
            upper, lower = load(vectors, (i, k)), load(vectors, (below, k))
            top, corner, bottom = top + power(upper), corner + lower * conj(upper), bottom + power(lower)
        store(out, (below, i), corner)
        store(out, (i, i), top)
        store(out, (below, below), bottom)


@routine
def invert_factor(covariance: Block, whitener: Block) -> None:
    """Set the lower triangle of ``whitener`` to the inverse of the covariance's Cholesky factor, or NaN."""
    n = len(covariance)
    for j in range(n):
        pivot = real(load(covariance, (j, j)))
        for m in range(j):
            pivot = pivot - power(load(whitener, (j, m)))
        scale = fill(1.0) / sqrt(pivot)
        store(whitener, (j, j), scale)
        for i in range(j + 1, n):
            total = load(covariance, (i, j))
            for m in range(j):
                total = total - load(whitener, (i, m)) * conj(load(whitener, (j, m)))
            store(whitener, (i, j), total * scale)
    inflation = fill(0.0)
    for i in range(n):
        for j in range(i):
            total = fill(0j)
            for m in range(j, i):
                total = total - load(whitener, (i, m)) * load(whitener, (m, j))
            store(whitener, (i, j), total * real(load(whitener, (i, i))))
        for j in range(i + 1):
            inflation = inflation + power(load(whitener, (i, j))) * real(load(covariance, (j, j)))
    blank = where_above(fill(1 / SINGULAR), inflation, 0.0, math.nan)
    for i in range(n):
        store(whitener, (i, i), real(load(whitener, (i, i))) + blank)


@routine
def apply_lower(whitener: Block, vectors: Block) -> None:
    """Multiply the vectors by the whitener in place."""
    for i in range(len(whitener) - 1, -1, -1):
        for k in range(vectors.shape[1]):
            total = load(vectors, (i, k)) * real(load(whitener, (i, i)))
            for j in range(i):
                total = total + load(whitener, (i, j)) * load(vectors, (j, k))
            store(vectors, (i, k), total)


@routine
def inner(vectors: Block, unit: int, column: int) -> Any:
    """The inner product uᴴx of two columns."""
    total = fill(0j)
    for i in range(len(vectors)):
        total = total + load(vectors, (i, column)) * conj(load(vectors, (i, unit)))
    return total


@routine
def remove_span(vectors: Block, start: int, stop: int, column: int) -> None:
    """Remove from one column its part along the orthonormal columns ``start:stop``."""
    for unit in range(start, stop):
        amount = inner(vectors, unit, column)
        for i in range(len(vectors)):
            store(vectors, (i, column), load(vectors, (i, column)) - load(vectors, (i, unit)) * amount)


@routine
def orthonormalise(vectors: Block, nulls: int, start: int, column: int) -> None:
    """Make a column a unit vector orthogonal to columns ``:nulls`` and ``start:column``, or else zero."""
    before = real(inner(vectors, column, column))
    remove_span(vectors, ZERO, nulls, column)
    remove_span(vectors, start, column, column)
    after = real(inner(vectors, column, column)) if nulls or start < column else before
    scale = where_above(after, before * DEPENDENT, fill(1.0) / sqrt(after), 0.0)
    for i in range(len(vectors)):
        store(vectors, (i, column), load(vectors, (i, column)) * scale)


@routine
def copy_from_lane(block: Block, lane: int, out: NDArray[np.complex128]) -> None:
    """Copy one lane's matrix into an ordinary one."""
    for i in range(out.shape[0]):
        for k in range(out.shape[1]):
            out[i, k] = complex(block[i, k, 0, lane], block[i, k, 1, lane])


@routine
def copy_to_lane(matrix: NDArray[np.complex128], block: Block, lane: int) -> None:
    """Copy an ordinary matrix into one lane."""
    for i in range(matrix.shape[0]):
        for k in range(matrix.shape[1]):
            block[i, k, 0, lane], block[i, k, 1, lane] = matrix[i, k].real, matrix[i, k].imag
