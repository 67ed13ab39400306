"""Holding the rate in each range cell, where the clutter is not that of its training cells.

Across an edge, on a slope, or in clutter far stronger than usual, the whitening is wrong. The evidence is then
too high by some factor, its *inflation*, at the same Dopplers in all cells that are alike: those beside it in range,
and those whose clutter is as strong. A target lifts its own cell alone, so the inflation can be measured in the
others and divided out.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rfsense.core.jit import lean_kernel, routine
from rfsense.core.types import Array
from rfsense.radar.pipeline.windows import Window
from rfsense.stats.lanes.numbers import ZERO

#: The cells on each side that measure a cell's inflation.
_RUN = 8
#: Evidence counts up to this, so that a neighbouring target counts for little.
_CAP = 4.0
#: No edge gives this much evidence: it is a target's, and counts as an ordinary cell.
_SURELY_TARGET = 40.0
#: Where the law holds, the greater mean of two runs seldom passes the first of these. At the ends of a line the
#: training cells lie on one side only, and the fit worsens outward, so less is let pass.
_USUAL, _USUAL_AT_ENDS = 1.6, 0.8
#: From so many blocks on, an inflation that they share is measured too, in a median over so many cells.
_LINES_TO_POOL, _POOLED_RUN = 8, 5
#: The relative variance of an inflation: of the greater of two runs', which errs high already, and of like cells'.
_RUN_VARIANCE, _ORDER_VARIANCE = 0.03, 0.1
#: So many cells of like strength on each side count from the first of these standard errors, fully at the second.
_ALIKE, _SIGNIFICANT = (6, 16), (1.5, 3.0)
#: Only this share of the cells has clutter so much stronger than usual.
_STRONG_SHARE = 0.35


def level_runs(evidence: Array, length: int, window: Window, changes: Array) -> None:
    """Divide ``(..., cells)`` evidence, in lines of `length` cells, by the inflation of the runs beside each cell.

    Chance is allowed for, but not as far as the clutter plainly `changes`: there the inflation counts in full, with
    its error.
    """
    outer = min(window.training_cells // 2, 2 * _RUN) * window.spacing
    rows = evidence.reshape(-1, evidence.shape[-1] // length, length)
    shared = np.ones((len(rows), length), np.float32)
    if rows.shape[1] >= _LINES_TO_POOL:
        shared = _shared_inflation(rows, window.spacing)
    guard, run, cells = window.spacing, _RUN * window.spacing, np.arange(length)
    inward = np.minimum(np.minimum(cells, cells[::-1]) / outer, 1)
    usual = _USUAL_AT_ENDS + (_USUAL - _USUAL_AT_ENDS) * inward**2
    shares = 1 / np.clip(np.stack([cells, cells[::-1]]) - guard, run / 2, run)
    room = np.empty(length, np.float32), np.zeros(length + 2 * (guard + run) + 1)
    _deflate_runs(rows, shared, changes.reshape(rows.shape), usual, shares, guard, run, *room)


class Likeness(NamedTuple):
    """The ``(lines, length)`` `strength` of the cells' clutter, the `rows` that have no part in it, and a guard."""

    strength: Array
    rows: Array
    guard_cells: int


def level_by_strength(evidence: Array, clutter: Likeness, least: float = 3.0) -> None:
    """Divide some rows of ``(..., cells)`` evidence by the inflation of the cells of their line nearest in strength.

    Evidence up to `least` is left as it is.
    """
    strength, chosen, guard = clutter
    rows = evidence.reshape(-1, *strength.shape)
    orders = np.argsort(strength, axis=1)
    ascending = np.take_along_axis(strength, orders, axis=1)
    room = np.empty(strength.shape[1], np.float32), np.empty(2 * _ALIKE[-1] + 1, np.float32)
    _deflate_in_order(rows, ascending, orders, np.flatnonzero(chosen), guard, least, *room)


def _shared_inflation(rows: Array, guard: int) -> Array:
    """The inflation that all of the ``(rows, lines, cells)`` share, which shows far more plainly than one line's."""
    lines, length = rows.shape[1:]
    means = np.pad(np.minimum(rows, _CAP).mean(axis=1), ((0, 0), (guard + _POOLED_RUN, guard + _POOLED_RUN)))
    # A median, so that a target that stays is not taken for an inflation.
    runs = np.sort(sliding_window_view(means, _POOLED_RUN, axis=1), axis=-1)[..., _POOLED_RUN // 2]
    return np.asarray(np.maximum(np.maximum(runs[:, :length], runs[:, -length:]) - 1 / np.sqrt(lines), 1))


@routine
def _deflated(evidence: float, inflation: float, weight: float, variance: float) -> float:
    """What is left of the `evidence`, if a measured `inflation` counts with this `weight`."""
    return math.log1p(evidence / math.pow(inflation, weight) * weight * variance) / (weight * variance)


@routine
def _censored_mean(values: Array, start: int, stop: int) -> float:
    """The mean of exponential values, estimated without the size of the two largest, which may be targets."""
    if stop - start < _RUN // 2:
        return 0.0
    total = first = second = third = 0.0
    for k in range(start, stop):
        value = np.float64(values[k])
        total += value
        third, second = max(third, min(second, value)), max(second, min(first, value))
        first = max(first, value)
    return (total - first - second + 2 * third) / (stop - start - 2)


@lean_kernel
def _deflate_runs(
    rows: Array,
    shared: Array,
    changes: Array,
    usual: Array,
    shares: Array,
    guard: int,
    run: int,
    given: Array,
    sums: Array,
) -> None:
    """`shares` is one over the cells of the run before, and after, each cell. `given` and `sums` are room to work."""
    length, reach = rows.shape[2], guard + run
    for row in range(len(rows)):
        for number in range(rows.shape[1]):
            line, weights = rows[row, number], changes[row, number]
            for cell in range(length):
                given[cell] = line[cell]
                counted = min(np.float64(line[cell]), _CAP) if line[cell] < _SURELY_TARGET else 1.0
                sums[reach + cell + 1] = sums[reach + cell] + counted
            for beyond in range(reach + length + 1, len(sums)):
                sums[beyond] = sums[reach + length]
            for cell in range(length):
                before = (sums[cell + run] - sums[cell]) * shares[0, cell]
                after = (sums[cell + 2 * reach + 1] - sums[cell + reach + guard + 1]) * shares[1, cell]
                line[cell] /= max(1 + max(before, after) - usual[cell], np.float64(shared[row, cell]))
            for cell in range(length):
                if weights[cell] > 0 and line[cell] > _CAP / 2:
                    before = _censored_mean(given, max(cell - reach, ZERO), max(cell - guard, ZERO))
                    after = _censored_mean(given, cell + guard + 1, min(cell + reach + 1, length))
                    left = _deflated(given[cell], max(max(before, after), 1.0), weights[cell], _RUN_VARIANCE)
                    if left < line[cell]:
                        line[cell] = left


@lean_kernel
def _deflate_in_order(
    rows: Array,
    ascending: Array,
    orders: Array,
    chosen: Array,
    guard: int,
    least: float,
    given: Array,
    alike: Array,
) -> None:
    """`orders` sorts each line's cells by their `ascending` strengths. `given` and `alike` are room to work."""
    length = rows.shape[2]
    for number in range(len(orders)):
        order = orders[number]
        for row in chosen:
            line = rows[row, number]
            for place in range(length):
                given[place] = line[order[place]]
            for place in range(int((1 - _STRONG_SHARE) * length), length):
                if given[place] > least:
                    for side in _ALIKE:
                        left = _among_alike(given, ascending[number], order, place, side, guard, alike)
                        if left < line[order[place]]:
                            line[order[place]] = left


@routine
def _among_alike(
    given: Array, strength: Array, order: Array, place: int, side: int, guard: int, alike: Array
) -> float:
    """What is left of the evidence at one `place` in the `order`, by so many places on each `side`."""
    start = max(min(place - side, len(given) - 2 * side - 1), 0)
    stop, count = min(start + 2 * side + 1, len(given)), 0
    for other in range(start, stop):
        alike[count] = given[other]
        count += other == place or abs(order[other] - order[place]) > guard
    # The strongest cells have none that are as strong, and their inflation is taken to grow in proportion.
    rise = max(strength[place] / max(strength[(start + stop) // 2], 1e-30), 1.0)
    inflation = 1 + max(_censored_mean(alike, ZERO, count) - 1, 0.0) * rise
    weight = (math.log(inflation) * math.sqrt(count) - _SIGNIFICANT[0]) / (_SIGNIFICANT[1] - _SIGNIFICANT[0])
    if weight > 0:
        return _deflated(given[place], inflation, min(weight, 1.0), _ORDER_VARIANCE)
    return float(given[place])
