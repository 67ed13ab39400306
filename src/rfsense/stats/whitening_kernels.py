"""The Numba form of whitening: many small problems, ``WIDTH`` cells at a time across vector lanes.

Every lane runs the same arithmetic and stops changing once it has converged, so a cell's answer does not
depend on the cells beside it. A cell with singular training data comes out as NaN. Nothing here checks
its arguments: call these kernels through :mod:`rfsense.stats.whitening`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rfsense.core.jit import kernel
from rfsense.stats.lane_algebra import (
    Block,
    apply_lower,
    copy_lane,
    gram,
    inner,
    invert_factor,
    orthonormalise,
    remove_span,
)
from rfsense.stats.lanes import WIDTH, conj, fill, gather, load, power, real, sqrt, store, where_above


class Columns(NamedTuple):
    """Where each cell's vectors lie in a flat array.

    Entry n of vector k is ``numbers[cell * cell_step + places[cell, k] * place_step + n * channel_step]``.
    If ``places`` has one row, it serves all cells.
    """

    numbers: NDArray[np.complex128]
    places: NDArray[np.int64]
    cell_step: int
    place_step: int
    channel_step: int


def columns_of(vectors: NDArray[np.complex128], index: NDArray[np.int64] | None = None) -> Columns:
    """Describe ``(..., N, K)`` vectors, or the rows ``index`` of a ``(vectors, N)`` pool."""
    if index is not None:
        numbers, places, steps = vectors, index.reshape(-1, index.shape[-1]), (0, vectors.shape[-1], 1)
    else:
        n, k = vectors.shape[-2:]
        places, cell_step = np.arange(k)[None], n * k * (vectors.ndim > 2)
        transposed = vectors.mT.flags.c_contiguous
        numbers, steps = (vectors.mT, (cell_step, n, 1)) if transposed else (vectors, (cell_step, 1, k))
    numbers, places = numbers.ravel().view(), np.ascontiguousarray(places, np.int64).view()
    numbers.flags.writeable = places.flags.writeable = False  # or writable arrays would compile anew
    return Columns(numbers, places, *steps)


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
    covariance: Block
    whitener: Block
    weights: Block
    leverages: Block  # w·xᴴR⁻¹x, the same for all vectors at Tyler's fixed point
    steps: Block
    state: Block


_SHRINKAGE, _MOVING, _MEAN_LEVERAGE = range(3)


@kernel
def _allocate(fit: Fit) -> _Work:
    n, k = fit.channels, fit.training.places.shape[1]
    squares, lists = np.empty((2 * n, n, 2, WIDTH)), np.empty((3 * k + 3, WIDTH))
    # An odd row length keeps the entries of one vector out of each other's cache sets.
    vectors = np.empty((n, k | 1, 2, WIDTH))
    return _Work(
        vectors, squares[:n], squares[n:], lists[:k], lists[k : 2 * k], lists[2 * k : -3], lists[-3:]
    )


@kernel
def _fetch(source: Columns, first: int, cells: int, block: Block, start: int) -> None:
    """Copy the vectors of cells ``first`` onwards into ``block[:, start:]``; spare lanes repeat the last."""
    rows, count = source.places.shape
    places = np.empty((count, WIDTH), np.int64)
    for lane in range(WIDTH):
        cell = min(first + lane, cells - 1)
        for k in range(count):
            places[k, lane] = (
                cell * source.cell_step + source.places[min(cell, rows - 1), k] * source.place_step
            )
    for n in range(len(block)):
        for k in range(count):
            store(block, (n, start + k), gather(source.numbers, places, k, n * source.channel_step))


@kernel
def _accumulate(work: _Work, persymmetric: bool) -> None:
    """Fill the lower triangle of the covariance with the mean of w·x·xᴴ, persymmetric and shrunk as asked."""
    covariance = work.covariance
    n, count = len(covariance), len(work.weights)
    trace = gram(work.vectors, count, covariance)
    shrinkage = load(work.state, _SHRINKAGE)
    kept, added = (fill(1.0) - shrinkage) / count, trace * shrinkage / (n * count)
    for i in range(n):
        for j in range(i + 1):
            entry = load(covariance, (i, j))
            if persymmetric and i + j < n - 1:  # the mirror image lies later, and is still as summed
                entry = (entry + load(covariance, (n - 1 - j, n - 1 - i))) * 0.5
                store(covariance, (n - 1 - j, n - 1 - i), entry)
            store(covariance, (i, j), entry * kept)
        store(covariance, (i, i), real(load(covariance, (i, i))) + added)


@kernel
def _measure(whitener: Block, vectors: Block, leverages: Block) -> None:
    """Set ``leverages`` to the energy of each vector after whitening."""
    for k in range(len(leverages)):
        energy = fill(0.0)
        for i in range(len(whitener)):
            total = load(vectors, (i, k)) * real(load(whitener, (i, i)))
            for j in range(i):
                total = total + load(whitener, (i, j)) * load(vectors, (j, k))
            energy = energy + power(total)
        store(leverages, k, energy)


@kernel
def _bounded(ratio: Any) -> Any:
    return where_above(ratio, 1.5, 1.5, where_above(ratio, 0.6, ratio, 0.6))


@kernel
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


@kernel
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


@kernel
def _fit_block(fit: Fit, first: int, work: _Work) -> None:
    """Estimate the covariance and the whitener of cells ``first`` onwards."""
    count = len(work.weights)
    _fetch(fit.training, first, fit.cells, work.vectors, np.int64(0))
    for lane in range(WIDTH):
        work.state[_SHRINKAGE, lane] = fit.shrinkage[min(first + lane, len(fit.shrinkage) - 1)]
    if fit.iterations:  # start from R = I
        store(work.state, _MOVING, 1.0)
        for k in range(count):
            store(work.leverages, k, real(inner(work.vectors, k, k)))
            store(work.weights, k, 1.0)
            store(work.steps, k, 1.0)
        _reweight(work, 0.0, 0.0, 0.0)
        store(work.state, _MOVING, 1.0)
    # A plain step leaves about N/K of the error, on average over directions; this much more cancels that.
    left = min(fit.channels / (count * (1 + fit.persymmetric)), 0.4)
    overshoot = 1.2 * left / (1 - left)
    for iteration in range(fit.iterations + 1):
        _accumulate(work, fit.persymmetric)
        invert_factor(work.covariance, work.whitener)
        moving = 0.0
        for lane in range(WIDTH):
            moving += work.state[_MOVING, lane]
        if iteration == fit.iterations or not moving:
            break
        _measure(work.whitener, work.vectors, work.leverages)
        _reweight(work, fit.tolerance, overshoot, 0.16 * overshoot**2 * (iteration > 0))
    if fit.iterations:
        _normalise(work)


@kernel
def energies(fit: Fit, nulls: Columns, signal: Columns, test: Columns, rank: int, out: Block) -> None:
    """Write each test vector's whitened energy, then its part in each subspace of ``rank`` columns."""
    work = _allocate(fit)
    first_signal = nulls.places.shape[1]
    first_test = first_signal + signal.places.shape[1]
    vectors = np.empty((fit.channels, first_test + out.shape[1], 2, WIDTH))
    found = np.empty((out.shape[2], WIDTH))
    for first in range(0, fit.cells, WIDTH):
        _fit_block(fit, first, work)
        _fetch(nulls, first, fit.cells, vectors, np.int64(0))
        _fetch(signal, first, fit.cells, vectors, first_signal)
        _fetch(test, first, fit.cells, vectors, first_test)
        apply_lower(work.whitener, vectors)
        for column in range(first_signal):
            orthonormalise(vectors, column, column, column)
        for column in range(first_signal, first_test):
            orthonormalise(vectors, first_signal, column - (column - first_signal) % rank, column)
        for m in range(out.shape[1]):
            remove_span(vectors, np.int64(0), first_signal, first_test + m)
            store(found, 0, real(inner(vectors, first_test + m, first_test + m)))
            for subspace in range(len(found) - 1):
                energy = fill(0.0)
                for column in range(first_signal + subspace * rank, first_signal + (subspace + 1) * rank):
                    energy = energy + power(inner(vectors, column, first_test + m))
                store(found, 1 + subspace, energy)
            for lane in range(min(WIDTH, fit.cells - first)):
                for entry in range(len(found)):
                    out[first + lane, m, entry] = found[entry, lane]


@kernel
def whitened(fit: Fit, source: Columns, out: NDArray[np.complex128]) -> None:
    """Write each cell's whitened vectors."""
    work = _allocate(fit)
    vectors = np.empty((fit.channels, out.shape[2], 2, WIDTH))
    for first in range(0, fit.cells, WIDTH):
        _fit_block(fit, first, work)
        _fetch(source, first, fit.cells, vectors, np.int64(0))
        apply_lower(work.whitener, vectors)
        for lane in range(min(WIDTH, fit.cells - first)):
            copy_lane(vectors, lane, out[first + lane])


@kernel
def covariances(fit: Fit, out: NDArray[np.complex128]) -> None:
    """Write each cell's covariance estimate."""
    work = _allocate(fit)
    for first in range(0, fit.cells, WIDTH):
        _fit_block(fit, first, work)
        for i in range(fit.channels):
            blank = load(work.whitener, (i, i)) * 0.0  # NaN where the estimate is singular
            store(work.covariance, (i, i), load(work.covariance, (i, i)) + blank)
            for j in range(i):
                store(work.covariance, (j, i), conj(load(work.covariance, (i, j))))
        for lane in range(min(WIDTH, fit.cells - first)):
            copy_lane(work.covariance, lane, out[first + lane])
