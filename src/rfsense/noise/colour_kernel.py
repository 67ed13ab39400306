"""The inner loop of whitening in time, for inputs large enough to repay loading Numba."""

import numpy as np

from rfsense.core.jit import kernel
from rfsense.core.types import Array

_TILE = 2048  # numbers of a row filtered at a time, so that they stay in cache


@kernel
def filter_blocks(blocks: Array, filters: Array, out: Array) -> None:
    """`Colour.whiten`, for blocks longer than the filters' order. Rows hold real and imaginary parts in turn."""
    count, antennas, numbers = blocks.shape
    order = filters.shape[-1] - 1
    turned = np.zeros(_TILE + 2 * order, blocks.dtype)
    for b in range(count):
        for a in range(antennas):
            x, y = blocks[b, a], out[b, a]
            for row in range(order):
                total = 0j
                for tap in range(row + 1):
                    total += filters[a, row, tap] * complex(x[2 * tap], x[2 * tap + 1])
                y[2 * row], y[2 * row + 1] = total.real, total.imag
            for start in range(0, numbers - 2 * order, _TILE):
                given = x[start : start + _TILE + 2 * order]
                made = y[start + 2 * order : start + _TILE + 2 * order]
                for t in range(len(given) // 2):
                    turned[2 * t], turned[2 * t + 1] = -given[2 * t + 1], given[2 * t]
                newest = given[2 * order :]
                for t in range(len(made)):
                    made[t] = newest[t]
                for tap in range(order):
                    along, across = filters[a, order, tap].real, filters[a, order, tap].imag
                    straight, crossed = given[2 * tap :], turned[2 * tap :]
                    for t in range(len(made)):
                        made[t] += along * straight[t] + across * crossed[t]
