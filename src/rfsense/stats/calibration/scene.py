"""Fit each steering vector's tail to the scene.

Where a law holds, the *evidence* z = −ln p is a unit exponential. Spiky clutter over receiver noise changes
the covariance's shape from cell to cell, which stretches that exponential at the clutter's Doppler. The tail
stays nearly straight, so a line through two quantiles corrects it far beyond them.
"""

from dataclasses import dataclass, replace

import numpy as np

from rfsense.core.types import Array

#: The shares of tests above the two quantiles. The first round stays below the targets, so as to find them.
_ROUNDS = ((0.2, 0.02), (0.05, 0.005))
_LEAST_ABOVE = 8
#: Large scenes use deeper quantiles, down to this share of the above, while so many tests lie beyond them.
_DEEPEST, _PLENTY_ABOVE = 0.2, 130
#: A stretched tail is S-shaped: past a deep quantile its slope falls by this share of its stretch, and past
#: a shallow one it grows as much.
_BEND = 0.1
#: The cells that a steering vector needs for a fit of its own, and that one in spiky clutter does.
_CELLS_FOR_OWN_FIT, _CELLS_FOR_SPIKY_FIT = 512, 96
_MOST_POOLED = 1 << 20
#: Clutter's tail falls at most this much more slowly than its fitted line; what lies above that is targets.
_ENVELOPE = 1.4
#: A fit's slope stays within these bounds, and its level moves up by at most this much or doubles.
_SLOPES = (0.5, 3.0)
_MOST_SHIFT = 3.0
#: Adjacent steering vectors overlap, so about this many make one independent test.
OVERLAP = 6


@dataclass(frozen=True)
class Tail:
    """For each steering vector, the evidence `level` that −ln p = `anchor` has, and the `slope` beyond it."""

    anchor: float
    span: float
    level: Array
    slope: Array
    bend: float = 0.0

    def correct(self, evidence: Array) -> Array:
        """Map ``(banks, steering vectors, cells)`` evidence to a unit exponential."""
        level, slope = self.level.astype(np.float32), self.slope.astype(np.float32)
        bend = 1 - 1 / (1 + self.bend * np.clip(slope - 1, 0, 1))
        corrected = np.minimum(evidence, level)
        beyond = evidence - corrected
        beyond /= slope
        beyond -= np.maximum(beyond - self.span, 0) * bend
        corrected *= self.anchor / level
        corrected += beyond
        return np.asarray(corrected)


def fit_tail(evidence: Array, cells: int, spiky: Array | None = None, spacing: int = 1) -> Tail:
    """Fit ``(banks, steering vectors, cells)`` evidence, of which `cells` a row were tested.

    With few cells, one large target could pass for a row's whole tail, so all rows share one fit. Only the
    ``(banks, steering vectors)`` that are known to be `spiky` get their own, where that is heavier. A target
    fills about `spacing` cells.
    """
    rows = evidence.shape[0] * evidence.shape[1]
    if cells >= _CELLS_FOR_OWN_FIT:
        return _fit_rows(evidence, cells, 1.0)
    if cells * rows < _CELLS_FOR_OWN_FIT:
        return Tail(1.0, 1.0, np.ones(1), np.ones(1))
    if spiky is None or not spiky.any() or cells < _CELLS_FOR_SPIKY_FIT * spacing:
        return _fit_pooled(evidence.reshape(rows, -1), cells)
    tail = _fit_pooled(evidence.reshape(rows, -1) if spiky.all() else evidence[~spiky], cells)
    top = _largest(evidence[spiky][None], cells // 4)[0]
    own = _fit_line(top, (0.25, _LEAST_ABOVE * spacing / cells), cells, 1.0)
    level, slope = (np.broadcast_to(each, (*spiky.shape, 1)).copy() for each in (tail.level, tail.slope))
    level[spiky] = np.maximum(level[spiky], (own.level + own.slope * (tail.anchor - own.anchor))[0])
    slope[spiky] = np.maximum(slope[spiky], own.slope[0])
    return replace(tail, level=level, slope=slope)


def _fit_pooled(rows: Array, cells: int) -> Tail:
    pooled = rows[:: rows.size // _MOST_POOLED | 1]  # an odd step visits every angle
    return _fit_rows(pooled.reshape(1, 1, -1), cells * len(pooled), np.sqrt(min(len(rows), OVERLAP)))


def _fit_rows(evidence: Array, cells: int, error_factor: float) -> Tail:
    """Fit each row, whose quantiles are `error_factor` times as uncertain as those of independent cells."""
    top, where = _largest(evidence, cells // 4)
    bank = np.arange(len(top))[:, None, None]
    targets = plateau = _plateau(top)
    # Targets at all Dopplers are too few in any one row, and show only in each cell's best.
    best, best_where = _largest(evidence.max(axis=1, keepdims=True), cells // 4)
    scattered = _plateau(best)
    crowd = max(plateau.sum(axis=-1).max(), scattered.sum(axis=-1).max())  # the quantiles stay below it
    depth = np.clip(max(_PLENTY_ABOVE, crowd) / (_ROUNDS[1][1] * cells), _DEEPEST, 1)
    # Overcounting the targets must not take away the clutter's own tail.
    rare = np.log(5 / (depth * _ROUNDS[1][1]))
    for shares in (_ROUNDS[0], (depth * _ROUNDS[1][0], depth * _ROUNDS[1][1])):
        occupied = np.zeros((len(top), evidence.shape[-1]), bool)
        for marked, places in ((targets & (top > rare), where), (scattered & (best > rare), best_where)):
            occupied[np.nonzero(marked)[0], places[marked]] = True
        clear = -np.sort(np.where(occupied[bank, where], -top[..., -1:], -top), axis=-1)
        tail = _fit_line(clear, shares, cells, error_factor)
        targets = plateau | _excess(top, tail, cells)
    return replace(tail, bend=float(np.interp(depth, (_DEEPEST, 1), (-_BEND, _BEND))))


def _ranks(shares: tuple[float, float], cells: int) -> tuple[int, int]:
    """How many tests lie above each quantile. A small scene gets shallower ones."""
    outer = max(round(shares[1] * cells), _LEAST_ABOVE)
    return min(round(outer * shares[0] / shares[1]), cells // 4), outer


def _largest(evidence: Array, count: int) -> tuple[Array, Array]:
    """Each row's `count` largest values, descending, and their cells."""
    rows = evidence.reshape(-1, evidence.shape[-1])
    where = np.empty((len(rows), count), np.int32)
    step = max(1, (1 << 18) // rows.shape[1])
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        chosen = np.argpartition(part, -count, axis=1)[:, -count:]
        order = np.argsort(-np.take_along_axis(part, chosen, axis=1), axis=1)
        where[start : start + step] = np.take_along_axis(chosen, order, axis=1)
    where = where.reshape(*evidence.shape[:2], count)
    return np.take_along_axis(evidence, where, axis=2), where


def _plateau(top: Array) -> Array:
    """Mark the strongest tests of each row where their number falls more slowly than any clutter's would.

    Over one steepest slope of evidence, clutter's count falls to 1/e or less. What stays is a group of targets,
    of which about two thirds reach that far.
    """
    kept, group = np.exp(-1), np.zeros((*top.shape[:-1], 1))
    for rank in np.unique(np.geomspace(_LEAST_ABOVE, top.shape[-1] / 2, 16).astype(int)):
        further = np.sum(top[..., :rank] > top[..., rank - 1, None] + _SLOPES[1], axis=-1, keepdims=True)
        surplus = further - kept * rank - 2 * np.sqrt(rank * kept * (1 - kept))
        group = np.maximum(group, surplus / (1 - kept))
    return np.asarray(np.arange(top.shape[-1]) < 1.5 * group)


def _excess(top: Array, tail: Tail, cells: int) -> Array:
    """Mark the strongest tests of each row that even a heavy clutter tail cannot account for."""
    rank = np.arange(1, top.shape[-1] + 1, dtype=np.float32)
    beyond = np.maximum(top - tail.level, 0) / (_ENVELOPE * tail.slope)
    allowed = cells * np.exp(-tail.anchor - beyond)
    surplus = np.where(beyond > 1, rank - allowed - 2 * np.sqrt(allowed), 0).max(axis=-1, keepdims=True)
    return np.asarray(rank <= 1.2 * surplus)


def _fit_line(top: Array, shares: tuple[float, float], cells: int, error_factor: float) -> Tail:
    inner, outer = _ranks(shares, cells)
    # The i-th largest of n unit exponentials has mean ln((n + ½) / (i − ½)) and variance 1/(i − ½) − 1/n.
    anchor, span = np.log((cells + 0.5) / (inner - 0.5)), np.log((inner - 0.5) / (outer - 0.5))
    level = top[..., inner - 1 : inner].astype(float)
    slope = (top[..., outer - 1 : outer] - level) / span
    level = _shrink(level, anchor, error_factor * np.sqrt(1 / (inner - 0.5) - 1 / cells))
    slope = _shrink(slope, 1.0, error_factor * np.sqrt(1 / (outer - 0.5) - 1 / (inner - 0.5)) / span)
    return Tail(
        float(anchor),
        float(span),
        np.clip(level, anchor / 4, anchor + max(anchor, _MOST_SHIFT)),
        np.clip(slope, *_SLOPES),
    )


def _shrink(estimates: Array, nominal: float, error: float) -> Array:
    """Move from the law to the scene's mean, and from that to each row's own, as far as the data supports."""
    mean_error = error / np.sqrt(1 + estimates.size / OVERLAP)
    common = nominal + _significant(estimates.mean() - nominal, mean_error)
    return np.asarray(common + _significant(estimates - common, error * common / nominal))


def _significant(deviation: float | Array, error: float | Array) -> Array:
    """Breiman's garrote, which zeroes what noise explains. Lowering a threshold takes stronger proof."""
    bar = np.where(deviation > 0, 1.5, 2.0) * error
    return np.asarray(deviation * np.maximum(1 - bar**2 / np.maximum(deviation**2, 1e-30), 0))
