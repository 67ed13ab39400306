"""Holding the rate in each range cell, where the clutter is not that of its training cells.

Across an edge, on a slope, or in clutter far stronger than usual, the whitening is wrong, and the evidence is
stretched at the same Dopplers in all cells that are alike: those beside it in range, and those whose clutter is as
strong. A target lifts its own cell alone, so the stretch can be measured in the others and divided out.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rfsense.core.jit import inline, kernel, lean_kernel
from rfsense.core.types import Array
from rfsense.radar.pipeline.windows import Window
from rfsense.stats.lanes.numbers import ZERO

_RUN = 8
#: Evidence counts up to this, so that a neighbouring target counts for little.
_CAP = 4.0
#: No edge gives this much evidence: it is a target's, and counts as an ordinary cell.
_PLAIN = 40.0
#: Where the law holds, the greater mean of two runs seldom passes the first of these. At the ends of a line the
#: training cells lie on one side only, and the fit worsens outward, so less is let pass.
_USUAL, _USUAL_AT_ENDS = 1.6, 0.8
_LINES_TO_POOL = 8
#: The relative variance of a stretch: of the greater of two runs', which errs high already, and of like cells'.
_RUN_VARIANCE, _ORDER_VARIANCE = 0.03, 0.1
#: So many cells of like strength on each side count from the first of these standard errors, fully at the second.
_ALIKE, _SIGNIFICANT = (6, 16), (1.5, 3.0)
#: Only this share of the cells has clutter so much stronger than usual.
_STRONG_SHARE = 0.35


def level_runs(evidence: Array, length: int, window: Window, changes: Array) -> None:
    """Divide ``(..., cells)`` evidence, in lines of `length` cells, by the stretch of the runs beside each cell.

    Chance is allowed for, but not as far as the clutter plainly `changes`: there the stretch counts in full, with
    its error.
    """
    outer = min(window.training_cells // 2, 2 * _RUN) * window.spacing
    rows = evidence.reshape(-1, evidence.shape[-1] // length, length)
    lasting = np.ones((len(rows), length), np.float32)
    if rows.shape[1] >= _LINES_TO_POOL:
        lasting = _lasting_stretch(rows, window.spacing)
    _level(rows, lasting, changes.reshape(rows.shape), window.spacing, _RUN * window.spacing, outer)


class Likeness(NamedTuple):
    """The ``(lines, length)`` `strength` of the cells' clutter, the `rows` that have no part in it, and a guard."""

    strength: Array
    rows: Array
    guard_cells: int


def level_by_strength(evidence: Array, likeness: Likeness, least: float = 3.0) -> None:
    """Divide some rows of ``(..., cells)`` evidence by the stretch of the cells of their line nearest in strength.

    Evidence up to `least` is left as it is.
    """
    strength, chosen, guard = likeness
    rows = evidence.reshape(-1, *strength.shape)
    _level_in_order(rows, strength, np.argsort(strength, axis=1), np.flatnonzero(chosen), guard, least)


def _lasting_stretch(rows: Array, guard: int) -> Array:
    """The stretch that all of the ``(rows, lines, cells)`` share, which shows far more plainly than one line's."""
    lines, length = rows.shape[1:]
    means = np.pad(np.minimum(rows, _CAP).mean(axis=1), ((0, 0), (guard + 5, guard + 5)))
    # The median of five cells, so that a target that stays is not taken for a stretch.
    runs = np.sort(sliding_window_view(means, 5, axis=1), axis=-1)[..., 2]
    return np.asarray(np.maximum(np.maximum(runs[:, :length], runs[:, -length:]) - 1 / np.sqrt(lines), 1))


@inline
def _levelled(evidence: float, stretch: float, weight: float, variance: float) -> float:
    """What is left of the `evidence`, if a measured `stretch` counts with this `weight`."""
    return math.log1p(evidence / math.pow(stretch, weight) * weight * variance) / (weight * variance)


@lean_kernel
def _censored_mean(values: Array, start: int, stop: int) -> float:
    """The mean of exponential values, estimated without the size of the two largest, which may be targets."""
    if stop - start < _RUN // 2:
        return 0.0
    total = first = second = third = 0.0
    for value in values[start:stop]:
        total += value
        third, second = max(third, min(second, value)), max(second, min(first, value))
        first = max(first, value)
    return (total - first - second + 2 * third) / (stop - start - 2)


@kernel
def _level(rows: Array, lasting: Array, changes: Array, guard: int, run: int, outer: int) -> None:
    length, reach = rows.shape[2], guard + run
    sums, usual, shares = np.zeros(length + 2 * reach + 1), np.empty(length), np.empty((2, length))
    given = np.empty(length, np.float32)
    for cell in range(length):
        inward = min(min(cell, length - 1 - cell) / outer, 1.0)
        usual[cell] = _USUAL_AT_ENDS + (_USUAL - _USUAL_AT_ENDS) * inward**2
        for side, room in enumerate((cell - guard, length - 1 - cell - guard)):
            shares[side, cell] = 1 / min(max(room, run / 2), run)
    for row, number in np.ndindex(rows.shape[:2]):
        line, doubts = rows[row, number], changes[row, number]
        for cell in range(length):
            given[cell] = line[cell]
            sums[reach + cell + 1] = sums[reach + cell] + (
                min(line[cell], _CAP) if line[cell] < _PLAIN else 1.0
            )
        sums[reach + length + 1 :] = sums[reach + length]
        for cell in range(length):
            before = (sums[cell + run] - sums[cell]) * shares[0, cell]
            after = (sums[cell + 2 * reach + 1] - sums[cell + reach + guard + 1]) * shares[1, cell]
            line[cell] /= max(1 + max(before, after) - usual[cell], lasting[row, cell])
        for cell in range(length):
            if doubts[cell] > 0 and line[cell] > _CAP / 2:
                before = _censored_mean(given, max(cell - reach, 0), max(cell - guard, 0))
                after = _censored_mean(given, cell + guard + 1, min(cell + reach + 1, length))
                line[cell] = min(
                    line[cell], _levelled(given[cell], max(before, after, 1.0), doubts[cell], _RUN_VARIANCE)
                )


@kernel
def _level_in_order(
    rows: Array, strength: Array, orders: Array, chosen: Array, guard: int, least: float
) -> None:
    length = rows.shape[2]
    given, alike = np.empty(length, np.float32), np.empty(2 * _ALIKE[-1] + 1, np.float32)
    for number, order in enumerate(orders):
        ordered = strength[number][order]
        for row in chosen:
            line = rows[row, number]
            for place in range(length):
                given[place] = line[order[place]]
            for place in range(int((1 - _STRONG_SHARE) * length), length):
                if given[place] > least:
                    for side in _ALIKE:
                        left = _among_alike(given, ordered, order, place, side, guard, alike)
                        line[order[place]] = min(line[order[place]], left)


@lean_kernel
def _among_alike(
    given: Array, strength: Array, order: Array, place: int, side: int, guard: int, alike: Array
) -> float:
    """What is left of the evidence at one `place` in the `order`, by so many places on each `side`."""
    start = max(min(place - side, len(given) - 2 * side - 1), 0)
    stop, count = min(start + 2 * side + 1, len(given)), 0
    for other in range(start, stop):
        alike[count] = given[other]
        count += other == place or abs(order[other] - order[place]) > guard
    # The strongest cells have none that are as strong, and their stretch is taken to grow in proportion.
    rise = max(strength[place] / max(strength[(start + stop) // 2], 1e-30), 1.0)
    stretch = 1 + max(_censored_mean(alike, ZERO, count) - 1, 0.0) * rise
    weight = (math.log(stretch) * math.sqrt(count) - _SIGNIFICANT[0]) / (_SIGNIFICANT[1] - _SIGNIFICANT[0])
    return (
        _levelled(given[place], stretch, min(weight, 1.0), _ORDER_VARIANCE)
        if weight > 0
        else float(given[place])
    )
