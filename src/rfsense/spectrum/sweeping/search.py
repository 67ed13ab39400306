"""Boxes of sweeps and bins that stand above the noise, each grown to the whole of its transmission."""

import numpy as np

from rfsense.core.jit import inline, kernel
from rfsense.core.types import Array

#: A box stops growing where the log-likelihood ratio has fallen this far under its best.
_GIVE_UP = 8.0
#: No signal is taken to be weaker than this over the noise, so that a box does not grow into drift.
_WEAKEST = 1.5
#: What is this many times over a carrier's level is another signal.
_OVER_CARRIER = 30.0


@inline
def _evidence(ratios: Array, owners: Array, shape: float, level: float) -> float:
    """The log-likelihood ratio of free cells between a signal at `level` and noise. No cell counts for much."""
    even = np.log(level) / (1 - 1 / level)
    most, total = even * (1 + 3 / np.sqrt(shape)), 0.0
    for row in range(ratios.shape[0]):
        for column in range(ratios.shape[1]):
            if owners[row, column] < 0:
                total += min(ratios[row, column], most) - even
    return float(total * shape * (1 - 1 / level))


@kernel
def _grown(ratios: Array, owners: Array, box: Array, shape: float) -> None:
    """Move the edges of `box`, (first sweep, stop, first bin, stop), outwards by cumulative-sum tests and inwards."""
    for _ in range(4):
        total, count, before = 0.0, 0, box.copy()
        for row in range(box[0], box[1]):
            for column in range(box[2], box[3]):
                if owners[row, column] < 0:
                    total, count = total + ratios[row, column], count + 1
        # A strong signal's skirts are part of it, as far as one cell shows them beyond doubt.
        level = min(
            max(total / max(count, 1), _WEAKEST), max(np.exp(2 * _GIVE_UP / shape + 5 / shape**0.5), _WEAKEST)
        )
        for side in (2, 3, 0, 1):
            # From the best line within the box, so that a seed that was too large shrinks too.
            step, limit = (1, ratios.shape[side // 2]) if side % 2 else (-1, -1)
            line = box[side ^ 1] - (side % 2 == 0)
            best, running, edge, is_inside = -np.inf, 0.0, line, True
            while line != limit:
                is_inside = is_inside and box[side & 2] <= line < box[side | 1]
                r0, r1, c0, c1 = (
                    (line, line + 1, box[2], box[3]) if side < 2 else (box[0], box[1], line, line + 1)
                )
                running += _evidence(ratios[r0:r1, c0:c1], owners[r0:r1, c0:c1], shape, level)
                if running > best:
                    best, edge = running, line
                elif running < best - _GIVE_UP and not is_inside:
                    break
                line += step
            box[side] = edge + side % 2
        if (box == before).all():
            break


@kernel
def _claim(
    ratios: Array, owners: Array, boxes: Array, sums: Array, parents: Array, new: int, single: float
) -> None:
    """Give box `new` its free cells. It takes in its own peaks, found earlier, or joins the box whose skirt it is."""
    r0, r1, c0, c1 = boxes[new]
    parents[new], sums[new] = new, 0.0
    for row in range(r0, r1):
        for column in range(c0, c1):
            if owners[row, column] < 0:
                owners[row, column], sums[new] = new, sums[new] + ratios[row, column] - 1
    density, last = 1 + sums[new] / ((r1 - r0) * (c1 - c0)), new
    for row in range(r0, r1):
        for column in range(max(c0 - 1, 0), min(c1 + 1, owners.shape[1])):
            other = owners[row, column]
            if other < 0 or other == last:
                continue
            last = other
            while parents[other] != other:
                other = parents[other]
            if other == new or parents[new] != new:
                continue
            o0, o1, p0, p1 = boxes[other]
            is_within = o0 >= r0 and o1 <= r1 and p0 >= c0 - 1 and p1 <= c1 + 1
            if is_within and sums[other] / ((o1 - o0) * (p1 - p0)) < density * single:
                parents[other] = new
            elif r0 >= o0 and r1 <= o1 and c1 - c0 <= max(p1 - p0, 2) and 4 * sums[new] < sums[other]:
                parents[new] = other


@kernel
def _passing(ratios: Array, owners: Array, rows: int, bins: int, threshold: float) -> Array:
    """The first sweep, first bin and mean of each box of this size that passes. Boxes overlap by half."""
    found = [(0.0, 0.0, 0.0)]  # which tells the compiler its type
    sums = np.zeros(ratios.shape[1] + 1)
    for top in range(0, len(ratios) - rows + max(rows // 2, 1), max(rows // 2, 1)):
        first = min(top, len(ratios) - rows)
        sums[:] = 0
        for row in range(first, first + rows):
            for column in range(ratios.shape[1]):
                sums[column + 1] += ratios[row, column] if owners[row, column] < 0 else 1.0
        for column in range(ratios.shape[1]):
            sums[column + 1] += sums[column]
        for left in range(0, ratios.shape[1] - bins + max(bins // 2, 1), max(bins // 2, 1)):
            low = min(left, ratios.shape[1] - bins)
            mean = (sums[low + bins] - sums[low]) / (rows * bins)
            if mean > threshold:
                found.append((float(first), float(low), mean))
    return np.array(found)[1:]


@kernel
def _take(
    ratios: Array,
    owners: Array,
    seeds: Array,
    size: Array,
    limits: Array,
    tables: tuple[Array, Array, Array],
    count: int,
) -> int:
    """Grow each seed that still passes. `limits` are its threshold, that of one cell, and the noise's shape."""
    boxes, sums, parents = tables
    for first, low in seeds:
        total = 0.0
        for row in range(first, first + size[0]):
            for column in range(low, low + size[1]):
                total += ratios[row, column] if owners[row, column] < 0 else 1.0
        if total > limits[0] * size[0] * size[1]:
            box = boxes[count]
            box[0], box[1], box[2], box[3] = first, first + size[0], low, low + size[1]
            _grown(ratios, owners, box, limits[2])
            _claim(ratios, owners, boxes, sums, parents, count, limits[1])
            count += 1
    return count


def find_boxes(
    ratios: Array, tests: list[tuple[tuple[int, int], float]], shape: float, carriers: list[tuple[int, int]]
) -> list[tuple[int, int, int, Array]]:
    """Each transmission's first sweep, stop sweep and first bin, and its excess summed over time in each bin.

    Args:
        ratios: Power over the steady level, `(sweeps, bins)`.
        tests: The sizes of the boxes, a single cell first, each with its threshold.
        shape: That of the noise's gamma law.
        carriers: Their bins. A carrier's wavering is no transmission.
    """
    owners, count = np.full(ratios.shape, -1), len(carriers)
    for number, (first, stop) in enumerate(carriers):
        owners[:, first:stop][ratios[:, first:stop] < max(_OVER_CARRIER, 2 * tests[0][1])] = number
    boxes = np.array([(0, len(ratios), *bins) for bins in carriers], np.int64).reshape(-1, 4)
    tables = boxes, np.full(count, np.inf), np.arange(count)
    for size, threshold in tests:
        if (
            size[0] > len(ratios)
            or threshold == np.inf
            or not len(found := _passing(ratios, owners, *size, threshold))
        ):
            continue
        seeds = found[np.argsort(-found[:, 2], kind="stable"), :2].astype(np.int64)
        tables = tuple(
            np.concatenate([t[:count], np.zeros((len(seeds), *t.shape[1:]), t.dtype)]) for t in tables
        )  # type: ignore[assignment]
        count = _take(
            ratios, owners, seeds, np.array(size), np.array([threshold, tests[0][1], shape]), tables, count
        )
    boxes, roots = tables[0][:count], tables[2][:count]
    while (roots[roots] != roots).any():
        roots = roots[roots]
    for side, widest in enumerate((np.minimum, np.maximum) * 2):
        widest.at(boxes[:, side], roots, boxes[:, side].copy())
    roots, pieces = np.append(roots, -1), []
    for root in np.unique(roots[roots >= len(carriers)]).tolist():
        r0, r1, c0, c1 = boxes[root].tolist()
        excess = ((ratios[r0:r1, c0:c1] - 1) * (roots[owners[r0:r1, c0:c1]] == root)).sum(axis=0, dtype=float)
        if excess.sum() > 0:
            pieces.append((r0, r1, c0, excess))
    return pieces
