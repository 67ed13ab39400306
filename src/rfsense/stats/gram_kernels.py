"""Gram matrices of many small blocks, and their eigenvalues."""

import numpy as np

from rfsense.core.jit import inline, kernel
from rfsense.core.types import Array
from rfsense.stats.lanes.numbers import WIDTH, conj, fill, load, power, real, sqrt, store, where_above

_TILE = 4096  # numbers of a row summed at a time, so that they stay in cache
_MAX_SWEEPS = 30
#: Jacobi's method stops at this sum of squared coherences. Even the weakest eigenvalue errs about as little.
_SETTLED = 1e-14


@kernel
def sum_outer_products(blocks: Array, out: Array) -> None:
    """Add ``blocks[b] @ blocks[b]ᴴ`` to ``out[b]``. Rows of `blocks` hold real and imaginary parts in turn.

    A tile is summed in the precision of the samples, and the tiles in double precision.
    """
    count, n, numbers = blocks.shape
    turned = np.zeros(_TILE, blocks.dtype)
    zero = turned[0]
    for b in range(count):
        for start in range(0, numbers, _TILE):
            for i in range(n):
                x = blocks[b, i, start : start + _TILE]
                for t in range(len(x) // 2):
                    turned[2 * t], turned[2 * t + 1] = x[2 * t + 1], -x[2 * t]
                for j in range(0, i + 1, 2):  # two rows at a time share the loads of this one
                    k = min(j + 1, i)
                    y, z = blocks[b, j, start : start + _TILE], blocks[b, k, start : start + _TILE]
                    y_along = y_across = z_along = z_across = zero
                    for t in range(len(x)):
                        y_along += x[t] * y[t]
                        y_across += turned[t] * y[t]
                        z_along += x[t] * z[t]
                        z_across += turned[t] * z[t]
                    out[b, i, j] += complex(y_along, y_across)
                    if k > j:
                        out[b, i, k] += complex(z_along, z_across)
        for i in range(n):
            out[b, i, i] = out[b, i, i].real
            for j in range(i):
                out[b, j, i] = out[b, i, j].conjugate()


@kernel
def diagonalise(matrices: Array, out: Array) -> None:
    """The eigenvalues of each Hermitian matrix, unsorted, by Jacobi rotations of one matrix to a lane."""
    count, n, _ = matrices.shape
    work, diagonal = np.zeros((n, n, 2, WIDTH)), np.zeros((n, WIDTH))
    traces, left = np.empty(WIDTH), np.empty((1, WIDTH))
    for first in range(0, count, WIDTH):
        lanes = min(WIDTH, count - first)
        for lane in range(lanes):
            matrix, traces[lane] = matrices[first + lane], 1e-300
            for i in range(n):
                traces[lane] += matrix[i, i].real
            scale = 1 / traces[lane]
            for i in range(n):
                diagonal[i, lane] = matrix[i, i].real * scale
                for j in range(n):
                    work[i, j, 0, lane] = matrix[i, j].real * scale
                    work[i, j, 1, lane] = matrix[i, j].imag * scale
        for _ in range(_MAX_SWEEPS):
            for p in range(n - 1):
                for q in range(p + 1, n):
                    _rotate(work, diagonal, p, q)
            off = fill(0.0)
            for p in range(n - 1):
                for q in range(p + 1, n):
                    both = load(diagonal, p) * load(diagonal, q)
                    off = off + power(load(work, (p, q))) / sqrt(both * both + 1e-32)
            store(left, 0, off)
            if not left.max() > _SETTLED:
                break
        for lane in range(lanes):
            for i in range(n):
                out[first + lane, i] = diagonal[i, lane] * traces[lane]


@inline
def _rotate(work: Array, diagonal: Array, p: int, q: int) -> None:
    """Make entry (p, q) zero. The diagonal of `work` is not kept up."""
    entry = load(work, (p, q))
    gap, size = (load(diagonal, q) - load(diagonal, p)) * 0.5, power(entry)
    entry = where_above(size, 1e-60, entry, fill(0j))  # keeps clear of slow subnormal numbers
    radius = sqrt(gap * gap + size + 1e-100)
    ratio = fill(1.0) / (gap + where_above(gap, 0.0, radius, radius * -1.0))  # tan θ / |entry|
    shift = real(ratio * power(entry))
    cosine = fill(1.0) / sqrt(ratio * shift + 1.0)
    sine = entry * (ratio * cosine)
    store(diagonal, p, load(diagonal, p) - shift)
    store(diagonal, q, load(diagonal, q) + shift)
    store(work, (p, q), fill(0j))
    store(work, (q, p), fill(0j))
    for i in range(len(work)):
        if i != p and i != q:
            a, b = load(work, (i, p)), load(work, (i, q))
            a, b = a * cosine - b * conj(sine), b * cosine + a * sine
            store(work, (i, p), a)
            store(work, (i, q), b)
            store(work, (p, i), conj(a))
            store(work, (q, i), conj(b))
