"""The noise levels of sliding-window CFAR, on ``(maps, rows, columns)``.

A window's rows, like its columns, are numbered: the first half of the reference, the guard, the second half.
The cells before the one under test are the first rows and, in the guard rows, the first columns. Sums are
never updated by subtraction, so a target 200 dB up leaves no trace once it is out of the window.
"""

from typing import NamedTuple

import numpy as np

from rfsense.core.jit import kernel
from rfsense.core.types import Array

_TILE = 1024


class Axis(NamedTuple):
    """An axis's length, the cells on each side of the one under test, and 1 if it wraps round."""

    length: int
    reference: int
    guard: int
    wraps: int


@kernel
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


@kernel
def _add_runs(out: Array, numbers: Array, starts: Array, shift: int) -> None:
    """Add to ``out`` the run of ``numbers`` from each of ``starts + shift``, four runs to a pass."""
    whole = len(starts) // 4 * 4
    for k in range(0, whole, 4):
        a, b = numbers[starts[k] + shift :], numbers[starts[k + 1] + shift :]
        c, d = numbers[starts[k + 2] + shift :], numbers[starts[k + 3] + shift :]
        for j in range(len(out)):
            out[j] += (a[j] + b[j]) + (c[j] + d[j])
    for k in range(whole, len(starts)):
        a = numbers[starts[k] + shift :]
        for j in range(len(out)):
            out[j] += a[j]


@kernel
def _add_windows(out: Array, line: Array, edges: Array, first: int, stop: int) -> None:
    """Add to each cell the sum of ``line`` over columns ``first:stop`` of its window."""
    reach = len(edges) // 2
    for edge in range(2 * reach):
        total = 0.0
        for k in range(first, stop):
            total += line[edges[edge, k]]
        out[edge if edge < reach else len(out) - 2 * reach + edge] += total
    for start in range(reach, len(out) - reach, _TILE):
        _add_runs(
            out[start : min(start + _TILE, len(out) - reach)], line, edges[-1, first:stop], start - reach
        )


@kernel
def mean_levels(power: Array, rows: Axis, columns: Axis, count: int, prefer: int) -> Array:
    """The mean of the ``count`` reference cells, or of their greater (``prefer`` 1) or smaller (−1) half."""
    height, width = 2 * (rows.reference + rows.guard) + 1, 2 * (columns.reference + columns.guard) + 1
    n, reach, zero = columns.length, width // 2, np.int64(0)
    edges = np.empty((width, width), np.int64)  # the windows of the cells near both edges, then an inner one
    for edge in range(width):
        cell = reach if edge == width - 1 else edge if edge < reach else n - 2 * reach + edge
        _list_window(columns, cell, edges[edge])
    levels, numbers, starts = np.empty(power.shape), power.reshape(-1), np.empty(height, np.int64)
    band, flank, halves = np.empty(n), np.empty(n), np.empty((2, n))
    for line in range(len(power) * rows.length):
        row = line % rows.length
        _list_window(rows, row, starts)
        for k in range(height):
            starts[k] = (line - row + starts[k]) * n
        flank[:], halves[:] = 0.0, 0.0
        _add_runs(flank, numbers, starts[rows.reference : height - rows.reference], zero)
        for half in range(2):
            skip = half * (width - columns.reference)
            _add_windows(halves[half], flank, edges, skip, skip + columns.reference)
            if rows.reference:
                if prefer or not half:
                    band[:] = 0.0
                _add_runs(band, numbers, starts[half * (height - rows.reference) :][: rows.reference], zero)
                if prefer or half:  # the plain mean sums both bands along the row at once
                    _add_windows(halves[half], band, edges, zero, width)
        out, before, after = levels[line // rows.length, row], halves[0], halves[1]
        for j in range(n):
            chosen = before[j] if (before[j] - after[j]) * prefer > 0 else after[j]
            out[j] = (2 * chosen if prefer else before[j] + after[j]) / count
    return levels


@kernel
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
