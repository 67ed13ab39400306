"""The inner loop of whitening in time, for inputs large enough to repay loading Numba.

Arrays of samples hold real and imaginary parts in turn, so that the loops use the processor's vector unit.
"""

import numpy as np

from rfsense.core.jit import inline, lean_kernel
from rfsense.core.types import Array

_TILE = 2048  # numbers of a row filtered at a time, so that they stay in cache


def filter_blocks(blocks: Array, filters: Array) -> Array:
    """`Colour.whiten`, for blocks longer than the filters' order."""
    by_antenna = blocks.swapaxes(0, 1)
    if by_antenna.flags.c_contiguous:  # as cut from one capture, so they need no copy
        captures = by_antenna.reshape(1, len(filters), -1)
    else:
        captures = np.ascontiguousarray(blocks)
    real, white = blocks.real.dtype, np.empty(blocks.shape, blocks.dtype)
    scratch = np.empty(_TILE + 2 * filters.shape[-1], real)
    _filter_captures(captures.view(real), filters, white.view(real), scratch)
    return white


@lean_kernel
def _filter_captures(captures: Array, filters: Array, out: Array, scratch: Array) -> None:
    """Filter ``(captures, antennas, samples)`` block by block into ``(blocks, antennas, length)``."""
    count, antennas, numbers = out.shape
    each = captures.shape[-1] // numbers
    lead = 2 * (filters.shape[-1] - 1)
    for block in range(count):
        first = block % each * numbers
        for antenna in range(antennas):
            x, y = captures[block // each, antenna, first : first + numbers], out[block, antenna]
            _filter_start(x, filters[antenna], y)
            for start in range(0, numbers - lead, _TILE):
                stop = start + lead + _TILE
                _filter_tile(x[start:stop], filters[antenna, -1], y[start + lead : stop], scratch)


@inline
def _filter_start(x: Array, rows: Array, y: Array) -> None:
    """The first samples of a block, each by the longest filter that fits."""
    for row in range(len(rows) - 1):
        total = 0j
        for tap in range(row + 1):
            total += rows[row, tap] * complex(x[2 * tap], x[2 * tap + 1])
        y[2 * row], y[2 * row + 1] = total.real, total.imag


@inline
def _filter_tile(x: Array, taps: Array, y: Array, turned: Array) -> None:
    """y = Σ taps·x, where the last tap is 1. `turned` is room for i·x."""
    order = len(taps) - 1
    for t in range(len(x) // 2):
        turned[2 * t], turned[2 * t + 1] = -x[2 * t + 1], x[2 * t]
    # An odd tap comes with the copy of the newest sample, and the others in pairs, to save passes over y.
    odd, newest = order % 2, x[2 * order :]
    weight = taps[0] if odd else taps[0] - taps[0]
    for t in range(len(y)):
        y[t] = newest[t] + weight.real * x[t] + weight.imag * turned[t]
    for tap in range(odd, order, 2):
        a, x_a, turned_a = taps[tap], x[2 * tap :], turned[2 * tap :]
        b, x_b, turned_b = taps[tap + 1], x_a[2:], turned_a[2:]
        for t in range(len(y)):
            y[t] += a.real * x_a[t] + a.imag * turned_a[t] + b.real * x_b[t] + b.imag * turned_b[t]
