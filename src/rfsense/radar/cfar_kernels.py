"""The noise levels of sliding-window CFAR, on ``(maps, rows, columns)``.

A window's rows, like its columns, are numbered: the first half of the reference, the guard, the second half.
The cells before the one under test are the first rows and, in the guard rows, the first columns. Sums are
never updated by subtraction, so a target 200 dB up leaves no trace once it is out of the window.
"""

from typing import NamedTuple

import numpy as np

from rfsense.core.jit import kernel, routine
from rfsense.core.types import Array
from rfsense.stats.lanes.numbers import WIDTH, ZERO, load, store


class Axis(NamedTuple):
    """An axis's length, the cells on each side of the one under test, and 1 if it wraps round."""

    length: int
    reference: int
    guard: int
    wraps: int


@routine
def _list_window(axis: Axis, cell: int, places: Array) -> None:
    """Write where the window of ``cell`` lies. At an edge the window and its guard both slide inward."""
    length, reference, guard, wraps = axis
    guarded = 2 * guard + 1
    first, first_guard = cell - reference - guard, cell - guard
    if not wraps:
        first = min(max(first, 0), length - len(places))
        first_guard = min(max(first_guard, 0), length - guarded)
    for k in range(guarded):
        places[reference + k] = first_guard + k
    for k in range(2 * reference):
        places[k + guarded * (k >= reference)] = first + k + guarded * (first + k >= first_guard)
    for k in range(len(places)):
        places[k] += length * ((places[k] < 0) - (places[k] >= length))


@routine
def _add_runs(out: Array, begin: int, end: int, numbers: Array, starts: Array, shift: int) -> None:
    """Add to each ``out[j]``, from ``begin`` to ``end``, the sum of ``numbers[starts + shift + j]``."""
    whole = end - (end - begin) % (2 * WIDTH)
    for j in range(begin, whole, 2 * WIDTH):
        left, right = load(out, j), load(out, j + WIDTH)
        for k in range(len(starts)):
            left = left + load(numbers, starts[k] + shift + j)
            right = right + load(numbers, starts[k] + shift + j + WIDTH)
        store(out, j, left)
        store(out, j + WIDTH, right)
    for j in range(whole, end):
        total = out[j]
        for k in range(len(starts)):
            total += numbers[np.uint64(starts[k] + shift + j)]
        out[j] = total


@routine
def _sum_rows(out: Array, numbers: Array, starts: Array) -> None:
    """Set ``out`` to the sum of the rows at ``starts``."""
    for j in range(len(out)):
        out[j] = 0.0
    _add_runs(out, ZERO, len(out), numbers, starts, ZERO)


@routine
def _add_windows(out: Array, line: Array, edges: Array, first: int, stop: int) -> None:
    """Add to each cell the sum of ``line`` over columns ``first:stop`` of its window."""
    reach = len(edges) // 2
    for edge in range(2 * reach):
        total = 0.0
        for k in range(first, stop):
            total += line[np.uint64(edges[edge, np.uint64(k)])]
        out[edge if edge < reach else len(out) - 2 * reach + edge] += total
    _add_runs(out, reach, len(out) - reach, line, edges[-1, first:stop], -reach)


@kernel
def mean_levels(power: Array, rows: Axis, columns: Axis, count: int, prefer: int, levels: Array) -> None:
    """Fill zeroed ``levels`` with the reference's mean, or its greater (``prefer`` 1) or smaller half."""
    height, width = 2 * (rows.reference + rows.guard) + 1, 2 * (columns.reference + columns.guard) + 1
    n, reach = columns.length, width // 2
    edges = np.empty((width, width), np.int64)  # the windows of the cells near both edges, then an inner one
    for edge in range(width):
        cell = edge if edge < reach else n - 2 * reach + edge
        _list_window(columns, reach if edge == width - 1 else cell, edges[edge])
    numbers, starts = power.reshape(-1), np.empty(height, np.int64)
    side, above = columns.reference, rows.reference
    top, middle, bottom = np.empty(n * (height > 1)), np.empty(n * (height > 1)), np.empty(n * (height > 1))
    second_half = np.zeros(n * (prefer != 0))
    for line in range(len(power) * rows.length):
        row, out = line % rows.length, levels[line // rows.length, line % rows.length]
        after = second_half if prefer else out
        if height > 1:
            _list_window(rows, row, starts)
            for k in range(height):
                starts[k] = (line - row + starts[k]) * n
            _sum_rows(top, numbers, starts[:above])
            _sum_rows(middle, numbers, starts[above : height - above])
            _sum_rows(bottom, numbers, starts[height - above :])
            if prefer:
                _add_windows(out, top, edges, ZERO, width)
                _add_windows(after, bottom, edges, ZERO, width)
            else:  # the plain mean can add whole columns first
                for j in range(n):
                    top[j] += bottom[j]
                    middle[j] += top[j]
                _add_windows(out, top, edges, side, width - side)
        flanks = middle if height > 1 else numbers[line * n :]
        _add_windows(out, flanks, edges, ZERO, side)
        _add_windows(after, flanks, edges, width - side, width)
        for j in range(len(second_half)):
            out[j] = 2 * (out[j] if (out[j] > second_half[j]) == (prefer > 0) else second_half[j])
            second_half[j] = 0.0
        for j in range(n):
            out[j] /= count


@kernel
def exceeds(power: Array, levels: Array, factor: float) -> Array:
    """Compare flat arrays without storing the threshold."""
    found = np.empty(len(power), np.bool_)
    for j in range(len(power)):
        found[j] = power[j] > factor * levels[j]
    return found


@routine
def _select(values: Array, rank: int, guess: int) -> int:
    """The ``rank``-th smallest value, by stepping from a guess; neighbouring windows are few steps apart."""
    while True:
        below = up_to = 0
        lower, higher = np.int64(-(2**63)), np.int64(2**63 - 1)
        for k in range(len(values)):
            below += values[k] < guess
            up_to += values[k] <= guess
            lower = max(lower, values[k] if values[k] < guess else np.int64(-(2**63)))
            higher = min(higher, values[k] if values[k] > guess else np.int64(2**63 - 1))
        if below < rank <= up_to:
            return guess
        guess = lower if rank <= below else higher  # type: ignore[assignment]
        if rank in (below, up_to + 1):
            return guess


@kernel
def ranked_levels(power: Array, rows: Axis, columns: Axis, count: int, rank: int) -> Array:
    """The ``rank``-th smallest of each cell's ``count`` reference cells, for integer ``power``."""
    down = np.empty(2 * (rows.reference + rows.guard) + 1, np.int64)
    across = np.empty(2 * (columns.reference + columns.guard) + 1, np.int64)
    levels, values, level = np.empty(power.shape, np.int64), np.empty(count, np.int64), power[0, 0, 0]
    for line in range(len(power) * rows.length):
        image, row = divmod(line, rows.length)
        _list_window(rows, row, down)
        for column in range(columns.length):
            _list_window(columns, column, across)
            taken = 0
            for i in range(len(down)):
                source, whole = power[image, down[i]], abs(i - len(down) // 2) > rows.guard
                for k in range(len(across)):
                    if whole or abs(k - len(across) // 2) > columns.guard:
                        values[taken] = source[across[k]]
                        taken += 1
            level = levels[image, row, column] = _select(values, rank, level)
    return levels


def noise_levels(maps: Array, rows: Axis, columns: Axis, method: str, count: int, rank: int) -> Array:
    """The level of each cell of contiguous, read-only ``maps``, from its ``count`` reference cells."""
    if method == "os-cfar":
        # Non-negative floats sort like the integers with the same bits, which compare faster.
        return ranked_levels(maps.view(np.int64), rows, columns, count, rank).view(float)
    levels = np.zeros(maps.shape)  # NumPy asks for huge pages, which Numba does not
    mean_levels(maps, rows, columns, count, {"go-cfar": 1, "so-cfar": -1}.get(method, 0), levels)
    return levels
