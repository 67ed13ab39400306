"""Many one-humped integrals at once, in logarithms, to a relative accuracy however small they are."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from rfsense.stats.special import Floats

LogIntegrand = Callable[[Floats, Floats], Floats]

#: The relative error of one panel.
_TOLERANCE = 1e-8
#: Panels whose ends are this far under the peak, in natural logarithms, are left out.
_NEGLIGIBLE = 36.0
_MAX_ROUNDS = 40
#: The grid on which the peak is sought, and the first panels' edges in steps of that grid from the peak.
_ZOOM = np.linspace(0, 1, 13)
_REACH = 3.0 ** np.arange(1, 13)


def _clenshaw_curtis(intervals: int) -> tuple[Floats, Floats]:
    """Nodes and weights on [0, 1]. The ends are nodes, so a step near one cannot be missed."""
    nodes = -np.cos(np.pi * np.arange(intervals + 1) / intervals)
    moments = np.array([0 if degree % 2 else 1 / (1 - degree**2) for degree in range(intervals + 1)])
    weights = np.linalg.solve(np.polynomial.chebyshev.chebvander(nodes, intervals).T, moments)
    return (nodes + 1) / 2, np.asarray(weights, dtype=float)


_NODES, _FINE = _clenshaw_curtis(16)
_COARSE = _clenshaw_curtis(8)[1]


def log_integrate(log_f: LogIntegrand, x: Floats, low: ArrayLike, high: ArrayLike) -> Floats:
    """ln ∫ exp(log_f(u, x)) du from `low` to `high`, for each element of the vector `x`.

    `log_f` gets a matrix of u and a column of x. In u it should rise to one peak and fall; kinks and steps
    are allowed.
    """
    low, high = np.broadcast_to(low, x.shape).astype(float), np.broadcast_to(high, x.shape).astype(float)
    mode, width, peak = _find_peak(log_f, x, low, high)
    reach = np.concatenate([-_REACH[::-1], [0], _REACH])
    edges = np.clip(mode[:, None] + width[:, None] * reach, low[:, None], high[:, None])
    edges[:, 0], edges[:, -1] = low, high
    matters = log_f(edges, x[:, None]) > peak[:, None] - _NEGLIGIBLE
    owner, panel = np.nonzero((matters[:, :-1] | matters[:, 1:]) & (np.diff(edges) > 0))
    start, length = edges[owner, panel], np.diff(edges)[owner, panel]
    total = np.zeros(x.size)
    for _ in range(_MAX_ROUNDS):
        if not owner.size:
            break
        values = np.exp(log_f(start[:, None] + length[:, None] * _NODES, x[owner, None]) - peak[owner, None])
        fine, coarse = values @ _FINE * length, values[:, ::2] @ _COARSE * length
        # The logarithm itself carries a rounding error in proportion to its size.
        allowed = (total + np.bincount(owner, fine, x.size)) * (_TOLERANCE + 1e-13 * np.abs(peak))
        split = np.abs(fine - coarse) > allowed[owner]
        total += np.bincount(owner[~split], fine[~split], x.size)
        half = length[split] / 2
        owner, length = np.tile(owner[split], 2), np.tile(half, 2)
        start = np.concatenate([start[split], start[split] + half])
    return peak + np.log(total, out=np.zeros_like(total), where=total > 0)


def _find_peak(log_f: LogIntegrand, x: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    """Zoom in on each peak until the grid resolves it: its position, the grid's step and its height."""
    mode, width, peak = np.empty((3, x.size))
    rows = np.arange(x.size)
    for _ in range(_MAX_ROUNDS // 3):
        grid = low[:, None] + (high - low)[:, None] * _ZOOM
        values = log_f(grid, x[rows, None])
        best, each = values.argmax(axis=1), np.arange(rows.size)
        left, right = np.maximum(best - 1, 0), np.minimum(best + 1, _ZOOM.size - 1)
        mode[rows], width[rows], peak[rows] = grid[each, best], grid[:, 1] - grid[:, 0], values[each, best]
        steep = np.minimum(values[each, left], values[each, right]) < peak[rows] - 1
        rows, low, high = rows[steep], grid[each, left][steep], grid[each, right][steep]
        if not rows.size:
            break
    return mode, width, peak
