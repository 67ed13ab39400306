"""Holding the rate in each range cell, where its training cells lie across an edge or on a slope.

There the whitening is wrong for a run of cells, and the evidence of all of them is stretched at the same
Dopplers. A target lifts its own cell alone, so the run's stretch can be measured beside it and divided out.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rfsense.core.jit import kernel
from rfsense.core.types import Array
from rfsense.radar.pipeline.windows import Window

_RUN = 8
#: Evidence counts up to this, so that a neighbouring target counts for little.
_CAP = 4.0
#: No edge gives this much evidence: it is a target's, and counts as an ordinary cell.
_PLAIN = 40.0
#: Where the law holds, the greater mean of two runs passes the first of these in one cell of five. At the ends of a
#: line the training cells lie on one side only, and the fit worsens outward, so less is let pass.
_USUAL, _USUAL_AT_ENDS = 1.4, 0.8
_LINES_TO_POOL = 8


def level_runs(evidence: Array, length: int, window: Window) -> None:
    """Divide ``(..., cells)`` evidence, in lines of `length` cells, by the stretch of the runs beside each cell."""
    outer = min(window.training_cells // 2, 2 * _RUN) * window.spacing
    rows = evidence.reshape(-1, evidence.shape[-1] // length, length)
    lasting = np.ones((len(rows), length), np.float32)
    if rows.shape[1] >= _LINES_TO_POOL:
        lasting = _lasting_stretch(rows, window.spacing)
    _level(rows, lasting, window.spacing, _RUN * window.spacing, outer)


def _lasting_stretch(rows: Array, guard: int) -> Array:
    """The stretch that all of the ``(rows, lines, cells)`` share, which shows far more plainly than one line's."""
    lines, length = rows.shape[1:]
    means = np.pad(np.minimum(rows, _CAP).mean(axis=1), ((0, 0), (guard + 5, guard + 5)))
    # The median of five cells, so that a target that stays is not taken for a stretch.
    runs = np.sort(sliding_window_view(means, 5, axis=1), axis=-1)[..., 2]
    return np.asarray(np.maximum(np.maximum(runs[:, :length], runs[:, -length:]) - 1 / np.sqrt(lines), 1))


@kernel
def _level(rows: Array, lasting: Array, guard: int, run: int, outer: int) -> None:
    length, reach = rows.shape[2], guard + run
    sums, usual, shares = np.zeros(length + 2 * reach + 1), np.empty(length), np.empty((2, length))
    for cell in range(length):
        inward = min(min(cell, length - 1 - cell) / outer, 1.0)
        usual[cell] = _USUAL_AT_ENDS + (_USUAL - _USUAL_AT_ENDS) * inward**2
        for side, room in enumerate((cell - guard, length - 1 - cell - guard)):
            shares[side, cell] = 1 / min(max(room, run / 2), run)
    for row, number in np.ndindex(rows.shape[:2]):
        line = rows[row, number]
        for cell in range(length):
            sums[reach + cell + 1] = sums[reach + cell] + (
                min(line[cell], _CAP) if line[cell] < _PLAIN else 1.0
            )
        sums[reach + length + 1 :] = sums[reach + length]
        for cell in range(length):
            before = (sums[cell + run] - sums[cell]) * shares[0, cell]
            after = (sums[cell + 2 * reach + 1] - sums[cell + reach + guard + 1]) * shares[1, cell]
            line[cell] /= max(1 + max(before, after) - usual[cell], lasting[row, cell])
