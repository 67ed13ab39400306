"""Boxes of sweeps and bins that stand above the noise, each grown to the whole of its transmission.

A box's edges are an array of its first sweep, its stop sweep, its first bin and its stop bin. `owners` has the
number of the box that each cell belongs to, or −1 for a free cell. A box that joins another has it as its parent.
"""

from typing import NamedTuple

import numpy as np

from rfsense.core.jit import kernel, routine
from rfsense.core.types import Array

#: A box stops growing where the log-likelihood ratio has fallen this far under its best.
_GIVE_UP = 8.0
#: No signal is taken to be weaker than this over the noise, so that a box does not grow into drift.
_WEAKEST = 1.5
#: What is this many times over a carrier's level is another signal.
_OVER_CARRIER = 30.0


class Box(NamedTuple):
    """The sweeps from `start` to `stop`, and their power over the noise, summed in each bin from `first_bin` on."""

    start: int
    stop: int
    first_bin: int
    excess: Array

    @property
    def bins(self) -> slice:
        return slice(self.first_bin, self.first_bin + len(self.excess))


@routine
def _evidence(ratios: Array, owners: Array, shape: float, level: float) -> float:
    """The log-likelihood ratio of free cells between a signal at `level` and noise. No cell counts for much."""
    even = np.log(level) / (1 - 1 / level)
    most, total = even * (1 + 3 / np.sqrt(shape)), 0.0
    for row in range(ratios.shape[0]):
        for column in range(ratios.shape[1]):
            if owners[row, column] < 0:
                total += min(ratios[row, column], most) - even
    return float(total * shape * (1 - 1 / level))


@routine
def _best_edge(ratios: Array, owners: Array, box: Array, side: int, shape: float, level: float) -> int:
    """Where a cumulative-sum test puts the edge `box[side]`.

    It starts at the opposite edge, so that a box that was too large shrinks too.
    """
    axis, is_stop = side // 2, side % 2
    first, stop = box[2 * axis], box[2 * axis + 1]
    line, step, limit = (first, 1, ratios.shape[axis]) if is_stop else (stop - 1, -1, -1)
    best, running, edge = -np.inf, 0.0, line
    while line != limit:
        r0, r1 = (line, line + 1) if axis == 0 else (box[0], box[1])
        c0, c1 = (line, line + 1) if axis == 1 else (box[2], box[3])
        running += _evidence(ratios[r0:r1, c0:c1], owners[r0:r1, c0:c1], shape, level)
        if running > best:
            best, edge = running, line
        elif running < best - _GIVE_UP and not first <= line < stop:
            break
        line += step
    return int(edge + is_stop)


@routine
def _grow(ratios: Array, owners: Array, box: Array, shape: float) -> None:
    """Move each edge of `box` in turn, bins first, until they rest."""
    # A strong signal's skirts are part of it, as far as one cell shows them beyond doubt.
    strongest = max(np.exp(2 * _GIVE_UP / shape + 5 / shape**0.5), _WEAKEST)
    for _ in range(4):
        total, count, has_moved = 0.0, 0, False
        for row in range(box[0], box[1]):
            for column in range(box[2], box[3]):
                if owners[row, column] < 0:
                    total, count = total + ratios[row, column], count + 1
        level = min(max(total / max(count, 1), _WEAKEST), strongest)
        for side in (2, 3, 0, 1):
            edge = _best_edge(ratios, owners, box, side, shape, level)
            has_moved |= edge != box[side]
            box[side] = edge
        if not has_moved:
            break


@routine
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
    test: tuple[int, int, float],
    single: float,
    shape: float,
    tables: tuple[Array, Array, Array],
    count: int,
) -> int:
    """Grow each seed that still passes its `test`, a size and a threshold, and return the new number of boxes.

    `single` is the threshold of one cell. `tables` are the edges, sums and parents of the `count` boxes so far.
    """
    boxes, sums, parents = tables
    rows, bins, threshold = test
    for first, low in seeds:
        total = 0.0
        for row in range(first, first + rows):
            for column in range(low, low + bins):
                total += ratios[row, column] if owners[row, column] < 0 else 1.0
        if total > threshold * rows * bins:
            box = boxes[count]
            box[0], box[1], box[2], box[3] = first, first + rows, low, low + bins
            _grow(ratios, owners, box, shape)
            _claim(ratios, owners, boxes, sums, parents, count, single)
            count += 1
    return count


def find_boxes(
    ratios: Array, tests: list[tuple[tuple[int, int], float]], shape: float, carriers: list[tuple[int, int]]
) -> list[Box]:
    """The box of each transmission.

    Args:
        ratios: Power over the steady level, `(sweeps, bins)`.
        tests: The sizes of the boxes, a single cell first, each with its threshold.
        shape: That of the noise's gamma law.
        carriers: Their bins. The fading of a carrier is no transmission.
    """
    owners, count, single = np.full(ratios.shape, -1), len(carriers), tests[0][1]
    for number, (first, stop) in enumerate(carriers):
        owners[:, first:stop][ratios[:, first:stop] < max(_OVER_CARRIER, 2 * single)] = number
    boxes = np.array([(0, len(ratios), *bins) for bins in carriers], np.int64).reshape(-1, 4)
    sums, parents = np.full(count, np.inf), np.arange(count)
    for (rows, bins), threshold in tests:
        if rows > len(ratios) or threshold == np.inf:
            continue
        found = _passing(ratios, owners, rows, bins, threshold)
        if not len(found):
            continue
        seeds = found[np.argsort(-found[:, 2], kind="stable"), :2].astype(np.int64)
        boxes, sums, parents = (_with_room(table[:count], len(seeds)) for table in (boxes, sums, parents))
        count = _take(
            ratios, owners, seeds, (rows, bins, threshold), single, shape, (boxes, sums, parents), count
        )
    return _merged(ratios, owners, boxes[:count], parents[:count], len(carriers))


def _with_room(table: Array, rows: int) -> Array:
    return np.concatenate([table, np.zeros((rows, *table.shape[1:]), table.dtype)])


def _merged(ratios: Array, owners: Array, boxes: Array, parents: Array, carriers: int) -> list[Box]:
    """Each box together with those that joined it. The first boxes are the `carriers`, and are left out."""
    roots = parents
    while (roots[roots] != roots).any():
        roots = roots[roots]
    for side, outermost in enumerate((np.minimum, np.maximum) * 2):
        outermost.at(boxes[:, side], roots, boxes[:, side].copy())
    roots = np.append(roots, -1)  # which is what the owner of a free cell indexes
    merged = []
    for root in np.unique(roots[roots >= carriers]).tolist():
        r0, r1, c0, c1 = boxes[root].tolist()
        is_own = roots[owners[r0:r1, c0:c1]] == root
        excess = ((ratios[r0:r1, c0:c1] - 1) * is_own).sum(axis=0, dtype=float)
        if excess.sum() > 0:
            merged.append(Box(r0, r1, c0, excess))
    return merged
