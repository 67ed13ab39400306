"""The Numba form of whitening: many small problems, ``WIDTH`` cells at a time across vector lanes.

Every lane runs the same arithmetic and stops changing once it has converged, so a cell's answer does not
depend on the cells beside it, except in the last digits where sums slide from one window to the next. A cell
with singular training data comes out as NaN. Nothing here checks its arguments: call these kernels through
`rfsense.stats.whitening`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rfsense.core.jit import lean_kernel, routine
from rfsense.stats.lanes.algebra import (
    Block,
    Upcoming,
    aligned,
    apply_lower,
    copy_from_lane,
    gram,
    inner,
    invert_factor,
    orthonormalise,
    remove_span,
)
from rfsense.stats.lanes.columns import Columns, bring, cell_of, fetch, locate
from rfsense.stats.lanes.numbers import (
    WIDTH,
    ZERO,
    add_product,
    conj,
    fill,
    gather,
    load,
    power,
    real,
    sqrt,
    store,
    where_above,
)


class Fit(NamedTuple):
    """The training vectors of ``cells`` cells and how to estimate a covariance from them."""

    training: Columns
    cells: int
    channels: int
    shrinkage: NDArray[np.float64]
    persymmetric: bool
    iterations: int
    tolerance: float


class _Work(NamedTuple):
    vectors: Block  # the training vectors, each times the root of its weight
    sums: Block  # Σ w·x·xᴴ
    covariance: Block
    whitener: Block
    weights: Block
    leverages: Block  # w·xᴴR⁻¹x, the same for all vectors at Tyler's fixed point
    steps: Block
    state: Block
    places: NDArray[np.int64]  # where this step's training vectors start, then the last step's
    changed: NDArray[np.int64]


# Rows of `state`. From _SUMMED on: each channel's power added to `sums` since they were last computed afresh.
_SHRINKAGE, _MOVING, _MEAN_LEVERAGE, _SUMMED = range(4)
#: Sliding sums start again once they have held this many times what they hold now, which bounds their error.
_MOST_CANCELLED = 16.0


def _allocate(fit: Fit) -> _Work:
    n, k = fit.channels, fit.training.places.shape[1]
    # An odd row length keeps the entries of one vector out of each other's cache sets.
    vectors, state = aligned(n, k | 1, 2), aligned(_SUMMED + n)
    places, changed = np.empty((2, k, WIDTH), np.int64), np.empty(k, np.int64)
    return _Work._make([vectors, *aligned(3, n, n, 2), *aligned(3, k), state, places, changed])


@routine
def _slide(source: Columns, work: _Work, places: NDArray[np.int64], before: NDArray[np.int64]) -> bool:
    """Update the sums if the windows have only moved along by one; return whether that could be done."""
    vectors, sums, state, count = work.vectors, work.sums, work.state, len(places)
    changes = 0
    for k in range(count):
        differs = 0
        for lane in range(WIDTH):
            differs |= places[k, lane] ^ before[k + 1 if k + 1 < count else 0, lane]
        work.changed[changes] = k
        changes += differs != 0
    if 4 * changes > count:
        return False
    for change_number in range(changes):
        k = work.changed[change_number]
        following = (k + 1) % count
        for i in range(len(sums)):
            entering = gather(source.numbers, places, k, i * source.channel_step)
            leaving = gather(source.numbers, before, following, i * source.channel_step)
            store(vectors, (i, 0), entering)
            store(vectors, (i, 1), leaving)
            store(state, _SUMMED + i, load(state, _SUMMED + i) + power(entering))
            for j in range(i + 1):
                change = entering * conj(load(vectors, (j, 0))) - leaving * conj(load(vectors, (j, 1)))
                store(sums, (i, j), load(sums, (i, j)) + change)
    accurate = True
    for i in range(len(sums)):
        for lane in range(WIDTH):
            accurate &= sums[i, i, 0, lane] * _MOST_CANCELLED > state[_SUMMED + i, lane]
    return accurate


@routine
def _factor(work: _Work, persymmetric: bool) -> None:
    """Turn the sums into a covariance, persymmetric and shrunk as asked, and that into a whitener."""
    sums, covariance = work.sums, work.covariance
    n, count = len(covariance), len(work.weights)
    trace = fill(0.0)
    for i in range(n):
        trace = trace + real(load(sums, (i, i)))
    shrinkage = load(work.state, _SHRINKAGE)
    kept, added = (fill(1.0) - shrinkage) / count, trace * shrinkage / (n * count)
    for i in range(n):
        for j in range(i + 1):
            entry = load(sums, (i, j))
            if persymmetric:
                entry = (entry + load(sums, (n - 1 - j, n - 1 - i))) * 0.5
            store(covariance, (i, j), entry * kept)
        store(covariance, (i, i), real(load(covariance, (i, i))) + added)
    invert_factor(covariance, work.whitener)


@routine
def _measure(whitener: Block, vectors: Block, leverages: Block) -> None:
    """Set ``leverages`` to the energy of each vector after whitening, two vectors at a time."""
    for k in range(0, len(leverages), 2):
        mate = min(k + 1, len(leverages) - 1)
        energy = mates_energy = fill(0.0)
        for i in range(len(whitener)):
            diagonal = real(load(whitener, (i, i)))
            first, second = load(vectors, (i, k)) * diagonal, load(vectors, (i, mate)) * diagonal
            for j in range(i):
                entry = load(whitener, (i, j))
                first = add_product(first, entry, load(vectors, (j, k)))
                second = add_product(second, entry, load(vectors, (j, mate)))
            energy, mates_energy = energy + power(first), mates_energy + power(second)
        store(leverages, k, energy)
        store(leverages, mate, mates_energy)


@routine
def _bounded(ratio: Any) -> Any:
    return where_above(ratio, 1.5, 1.5, where_above(ratio, 0.6, ratio, 0.6))


@routine
def _reweight(work: _Work, tolerance: float, overshoot: float, momentum: float) -> None:
    """Step the weights of the moving lanes towards 1 / xᴴR⁻¹x, and stop the lanes whose step was small.

    A bounded heavy-ball term lengthens the plain step: the fixed point is the same, in half the steps.
    """
    vectors, leverages, steps, state = work.vectors, work.leverages, work.steps, work.state
    used, total, squares, moving = fill(0.0), fill(0.0), fill(0.0), load(state, _MOVING)
    for k in range(len(leverages)):
        used = used + where_above(load(leverages, k), 0.0, 1.0, 0.0)
        total = total + load(leverages, k)
    mean = total / used
    for k in range(len(leverages)):
        step = where_above(load(leverages, k) * moving, 0.0, mean / load(leverages, k), 1.0)
        squares = squares + (step - 1.0) * (step - 1.0)
        extra = (_bounded(step) - 1.0) * overshoot + (_bounded(load(steps, k)) - 1.0) * momentum
        step = step * _bounded(extra * moving + 1.0)
        store(steps, k, step)
        store(work.weights, k, load(work.weights, k) * step)
        root = sqrt(step)
        for i in range(len(vectors)):
            store(vectors, (i, k), load(vectors, (i, k)) * root)
    store(state, _MEAN_LEVERAGE, where_above(moving, 0.0, mean, load(state, _MEAN_LEVERAGE)))
    store(state, _MOVING, where_above(squares, used * tolerance**2, 1.0, 0.0))


@routine
def _normalise(work: _Work) -> None:
    """Scale Tyler's estimate so that the geometric mean of xᴴR⁻¹x is N; blank the lanes still moving."""
    n = len(work.whitener)
    for lane in range(WIDTH):
        logarithm, product, used = 0.0, 1.0, 0
        for k in range(len(work.weights)):
            if work.leverages[k, lane] > 0:
                product *= work.weights[k, lane]
                used += 1
            if not 1e-100 < product < 1e100:
                logarithm, product = logarithm + math.log(product), 1.0
        work.steps[0, lane] = math.exp((logarithm + math.log(product)) / used) * n
    scale = load(work.state, _MEAN_LEVERAGE) / load(work.steps, 0)
    scale = where_above(load(work.state, _MOVING), 0.0, math.nan, scale)
    inverse_root = fill(1.0) / sqrt(scale)
    for i in range(n):
        for j in range(i + 1):
            store(work.covariance, (i, j), load(work.covariance, (i, j)) * scale)
            store(work.whitener, (i, j), load(work.whitener, (i, j)) * inverse_root)


@routine
def _tyler(fit: Fit, work: _Work) -> None:
    count = len(work.weights)
    for k in range(count):  # start from R = I
        store(work.leverages, k, real(inner(work.vectors, k, k)))
        store(work.weights, k, 1.0)
        store(work.steps, k, 1.0)
    store(work.state, _MOVING, 1.0)
    _reweight(work, 0.0, 0.0, 0.0)
    store(work.state, _MOVING, 1.0)
    # A plain step leaves about N/K of the error, on average over directions; this much more cancels that.
    left = min(fit.channels / (count * (1 + fit.persymmetric)), 0.4)
    overshoot = 1.2 * left / (1 - left)
    for iteration in range(fit.iterations + 1):
        gram(work.vectors, count, work.sums, Upcoming(fit.training.numbers, work.changed, ZERO))
        _factor(work, fit.persymmetric)
        moving = 0.0
        for lane in range(WIDTH):
            moving += work.state[_MOVING, lane]
        if iteration == fit.iterations or not moving:
            break
        _measure(work.whitener, work.vectors, work.leverages)
        _reweight(work, fit.tolerance, overshoot, 0.16 * overshoot**2 * (iteration > 0))
    _normalise(work)


@routine
def _estimate(fit: Fit, step: int, work: _Work) -> None:
    """Compute the covariance and the whitener of each lane's cell."""
    places, before = work.places[step % 2], work.places[1 - step % 2]
    locate(fit.training, fit.cells, step, places)
    for lane in range(WIDTH):
        cell = cell_of(fit.cells, step, lane)
        work.state[_SHRINKAGE, lane] = fit.shrinkage[min(cell, len(fit.shrinkage) - 1)]
    shares_vectors = not fit.training.cell_step
    may_slide = step > 0 and shares_vectors and not fit.iterations
    if not may_slide or not _slide(fit.training, work, places, before):
        fetch(fit.training, places, work.vectors, ZERO)
        if fit.iterations:
            _tyler(fit, work)
            return
        next_cells = Upcoming(fit.training.numbers, places[0], fit.training.cell_step)
        gram(work.vectors, len(places), work.sums, next_cells)
        for i in range(fit.channels):
            store(work.state, _SUMMED + i, real(load(work.sums, (i, i))))
    _factor(work, fit.persymmetric)


def energies(fit: Fit, nulls: Columns, signal: Columns, test: Columns, rank: int, out: Block) -> None:
    """Write each test vector's whitened energy, then its part in each subspace of ``rank`` columns."""
    columns = nulls.places.shape[1] + signal.places.shape[1] + out.shape[1]
    room = aligned(fit.channels, columns, 2), np.empty((columns, WIDTH), np.int64), aligned(out.shape[2])
    _energies(fit, _allocate(fit), (nulls, signal, test), rank, *room, out)


def whitened(fit: Fit, source: Columns, out: NDArray[np.complex128]) -> None:
    """Write each cell's whitened vectors."""
    room = aligned(fit.channels, out.shape[2], 2), np.empty((out.shape[2], WIDTH), np.int64)
    _whitened(fit, _allocate(fit), source, *room, out)


def covariances(fit: Fit, out: NDArray[np.complex128]) -> None:
    """Write each cell's covariance estimate."""
    _covariances(fit, _allocate(fit), out)


@lean_kernel
def _energies(
    fit: Fit,
    work: _Work,
    sources: tuple[Columns, Columns, Columns],
    rank: int,
    vectors: Block,
    places: NDArray[np.int64],
    found: Block,
    out: Block,
) -> None:
    """`vectors` is room for the columns of all `sources`: the interference, the signal, and the test vectors."""
    cells, first_signal = fit.cells, sources[0].places.shape[1]
    first_test = first_signal + sources[1].places.shape[1]
    for step in range((cells + WIDTH - 1) // WIDTH):
        _estimate(fit, step, work)
        start = ZERO
        for source in sources:
            bring(source, cells, step, places, vectors, start)
            start += source.places.shape[1]
        apply_lower(work.whitener, vectors)
        for column in range(first_signal):
            orthonormalise(vectors, column, column, column)
        for column in range(first_signal, first_test):
            orthonormalise(vectors, first_signal, column - (column - first_signal) % rank, column)
        for m in range(out.shape[1]):
            remove_span(vectors, ZERO, first_signal, first_test + m)
            store(found, 0, real(inner(vectors, first_test + m, first_test + m)))
            for subspace in range(len(found) - 1):
                energy = fill(0.0)
                for column in range(first_signal + subspace * rank, first_signal + (subspace + 1) * rank):
                    energy = energy + power(inner(vectors, column, first_test + m))
                store(found, 1 + subspace, energy)
            for lane in range(WIDTH):
                cell = cell_of(cells, step, lane)
                for entry in range(len(found)):
                    out[cell, m, entry] = found[entry, lane]


@lean_kernel
def _whitened(
    fit: Fit,
    work: _Work,
    source: Columns,
    vectors: Block,
    places: NDArray[np.int64],
    out: NDArray[np.complex128],
) -> None:
    for step in range((fit.cells + WIDTH - 1) // WIDTH):
        _estimate(fit, step, work)
        bring(source, fit.cells, step, places, vectors, ZERO)
        apply_lower(work.whitener, vectors)
        for lane in range(WIDTH):
            copy_from_lane(vectors, lane, out[cell_of(fit.cells, step, lane)])


@lean_kernel
def _covariances(fit: Fit, work: _Work, out: NDArray[np.complex128]) -> None:
    for step in range((fit.cells + WIDTH - 1) // WIDTH):
        _estimate(fit, step, work)
        for i in range(fit.channels):
            blank = load(work.whitener, (i, i)) * 0.0  # NaN where the estimate is singular
            store(work.covariance, (i, i), load(work.covariance, (i, i)) + blank)
            for j in range(i):
                store(work.covariance, (j, i), conj(load(work.covariance, (i, j))))
        for lane in range(WIDTH):
            copy_from_lane(work.covariance, lane, out[cell_of(fit.cells, step, lane)])
