"""The optimiser behind the constrained GLRT, on ``WIDTH`` problems at a time.

In the eigenbasis of the training covariance D it minimises ln det R + N·ln q(R) subject to ‖R − D‖² ≤ ε,
‖R‖² ≤ 1 and R ⪰ floor. Writing R = Y·Yᴴ + floor·I removes the last constraint, an augmented Lagrangian takes
the other two, and L-BFGS descends on Y. A lane that finishes takes the next problem at once.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rfsense.core.jit import inline, kernel
from rfsense.stats.lanes.algebra import (
    Block,
    apply_lower,
    copy_lane,
    gram,
    inner,
    invert_factor,
    orthonormalise,
    remove_span,
)
from rfsense.stats.lanes.numbers import (
    WIDTH,
    ZERO,
    add_product,
    conj,
    fill,
    load,
    power,
    real,
    sqrt,
    store,
    where_above,
)

_MEMORY = 4
_MOST_STEPS = 2000
# A descent ends when this much is left to gain, or the looser amount if it will not beat an earlier one.
_TOLERANCE, _LOOSE_TOLERANCE = 3e-9, 1e-4
_LONGEST_STEP = 0.3


class Problems(NamedTuple):
    """One row for each cell, and the cells to descend in."""

    eigenvalues: Block
    vectors: NDArray[np.complex128]  # (cells, N, t + 1): the columns to project out, then the test vector
    floors: Block
    starts: Block  # the diagonal of the first Y
    epsilon: float
    stiffness: float  # the first penalty on leaving the ball, over the first multiplier
    cells: NDArray[np.int64]


# Rows of `state`. Each pair of rows from _MULTIPLIER on belongs to the two norm constraints.
_FLOOR, _VALUE, _TRIAL, _SLOPE, _LENGTH, _STEP, _SCALE, _LAST_MISS, _COUNT, _KICK = range(10)
_MULTIPLIER, _PENALTY, _PULL, _TRIAL_PULL, _ROWS = range(10, 19, 2)


class _Work(NamedTuple):
    state: Block
    centre: Block
    given: Block
    white: Block
    covariance: Block
    whitener: Block
    point: Block
    gradient: Block
    direction: Block
    trial: Block
    trial_gradient: Block


@kernel
def _combine(out: Block, a: Block, weight_a: Any, b: Block, weight_b: Any, probe: Block) -> Any:
    """Set ``out`` to a weighted sum and, in the same pass, return its inner product with ``probe``."""
    total = fill(0.0)
    for i in range(len(a)):
        for j in range(len(a)):
            entry = load(a, (i, j)) * weight_a + load(b, (i, j)) * weight_b
            store(out, (i, j), entry)
            total = total + real(entry * conj(load(probe, (i, j))))
    return total


@inline
def _residual(work: _Work) -> Any:
    """Return q(R), and leave w = R⁻¹·residual / σ in the last column of ``white``."""
    white, whitener = work.white, work.whitener
    n, last = len(white), white.shape[1] - 1
    for i in range(n):
        for k in range(last + 1):
            store(white, (i, k), load(work.given, (i, k)))
    apply_lower(whitener, white)
    for column in range(last):
        orthonormalise(white, column, column, column)
    remove_span(white, ZERO, last, last)
    energy = real(inner(white, last, last))
    scale = sqrt(fill(n) / energy)
    for j in range(n):
        total = fill(0j)
        for i in range(j, n):
            total = total + load(white, (i, last)) * conj(load(whitener, (i, j)))
        store(white, (j, last), total * scale)
    return energy


@inline
def _evaluate(work: _Work, epsilon: float) -> None:
    """Compute the augmented Lagrangian, its gradient and the constraints' pull at the trial point."""
    state, covariance, whitener = work.state, work.covariance, work.whitener
    n, last = len(covariance), work.white.shape[1] - 1
    gram(work.trial, n, covariance)
    apart = fill(0.0)
    for i in range(n):
        for j in range(i):
            apart = apart + power(load(covariance, (i, j))) * 2.0
    norm = apart
    for i in range(n):
        entry = real(load(covariance, (i, i))) + load(state, _FLOOR)
        store(covariance, (i, i), entry)
        norm = norm + entry * entry
        apart = apart + (entry - load(work.centre, i)) * (entry - load(work.centre, i))
    invert_factor(covariance, whitener)
    energy = _residual(work)
    product, added = fill(1.0), fill(0.0)
    for i in range(n):
        product = product * energy / power(load(whitener, (i, i)))
    for which, excess in enumerate((apart / epsilon - 1.0, norm - 1.0)):
        multiplier, penalty = load(state, _MULTIPLIER + which), load(state, _PENALTY + which)
        pull = multiplier + penalty * excess
        pull = where_above(pull, 0.0, pull, 0.0)
        store(state, _TRIAL_PULL + which, pull)
        added = added + (pull - multiplier) * (pull + multiplier) / (penalty * 2.0)
    store(state, _TRIAL, product)
    for lane in range(WIDTH):
        state[_TRIAL, lane] = math.log(state[_TRIAL, lane])
    store(state, _TRIAL, load(state, _TRIAL) + added)
    inward, shrink = load(state, _TRIAL_PULL) * (2 / epsilon), load(state, _TRIAL_PULL + 1) * 2.0
    for i in range(n):  # the gradient in R, R⁻¹ − w·wᴴ plus the pulls, replaces R
        for j in range(i + 1):
            total = load(covariance, (i, j)) * (inward + shrink)
            total = total - load(work.white, (i, last)) * conj(load(work.white, (j, last)))
            for m in range(i, n):
                total = total + load(whitener, (m, j)) * conj(load(whitener, (m, i)))
            store(covariance, (j, i), conj(total))
            store(covariance, (i, j), total)
        store(covariance, (i, i), real(load(covariance, (i, i))) - load(work.centre, i) * inward)
    for i in range(n):
        for j in range(0, n, 2):
            first = second = fill(0j)
            mate = min(j + 1, n - 1)
            for m in range(n):
                entry = load(covariance, (i, m))
                first = add_product(first, entry, load(work.trial, (m, j)))
                second = add_product(second, entry, load(work.trial, (m, mate)))
            store(work.trial_gradient, (i, j), first * 2.0)
            store(work.trial_gradient, (i, mate), second * 2.0)


@inline
def _aim(work: _Work, moves: Block, changes: Block, weights: Block, newest: int) -> None:
    """Multiply the gradient by L-BFGS's inverse Hessian, with the two-loop recursion."""
    direction, one = work.direction, fill(1.0)
    overlap = _combine(direction, work.gradient, one, work.gradient, fill(0.0), moves[newest])
    for age in range(_MEMORY):
        slot, oldest = (newest - age) % _MEMORY, age == _MEMORY - 1
        share, scale = overlap * load(weights, slot), load(work.state, _SCALE) if oldest else one
        store(weights, _MEMORY + slot, share)
        probe = changes[slot] if oldest else moves[(slot - 1) % _MEMORY]
        overlap = _combine(direction, direction, scale, changes[slot], share * scale * -1.0, probe)
    for age in range(_MEMORY - 1, -1, -1):
        slot = (newest - age) % _MEMORY
        share = load(weights, _MEMORY + slot) - overlap * load(weights, slot)
        probe = changes[(slot + 1) % _MEMORY] if age else work.gradient
        overlap = _combine(direction, direction, one, moves[slot], share, probe)
    store(work.state, _SLOPE, overlap)
    length = fill(0.0)
    for j in range(len(direction)):
        length = length + real(inner(direction, j, j))
    store(work.state, _LENGTH, sqrt(length))


@kernel
def _begin(work: _Work, problems: Problems, job: int, lane: int) -> None:
    """Put a new problem in a lane. A step of zero makes the next evaluation the starting point."""
    cell, n = problems.cells[job], len(work.point)
    for i in range(n):
        work.centre[i, lane] = problems.eigenvalues[cell, i]
        for k in range(work.given.shape[1]):
            work.given[i, k, 0, lane] = problems.vectors[cell, i, k].real
            work.given[i, k, 1, lane] = problems.vectors[cell, i, k].imag
        for j in range(n):
            work.point[i, j, 0, lane] = problems.starts[cell, i] * (i == j)
            work.point[i, j, 1, lane] = 0.0
    state, radius = work.state[:, lane], math.sqrt(problems.epsilon)
    state[:] = 0.0
    state[_FLOOR], state[_LAST_MISS], state[_SCALE] = problems.floors[cell], math.inf, radius / (4 * n)
    state[_MULTIPLIER], state[_PENALTY], state[_PENALTY + 1] = (
        n * radius,
        problems.stiffness * n * radius,
        3 * n,
    )


@kernel
def _plan(state: Block, best: float, epsilon: float) -> bool:
    """Choose a lane's next step, or update its multipliers and stay; return whether it is done."""
    gap = miss = 0.0  # what the constraints still add to the value, and their squared excess
    for which in range(2):
        excess = (state[_PULL + which] - state[_MULTIPLIER + which]) / state[_PENALTY + which]
        gap, miss = gap + state[_PENALTY + which] * excess**2, miss + excess**2
    state[_COUNT], state[_KICK] = state[_COUNT] + 1, 0.0
    tolerance = _LOOSE_TOLERANCE if state[_VALUE] > best - _LOOSE_TOLERANCE else _TOLERANCE
    if state[_COUNT] > _MOST_STEPS or not state[_SLOPE] + gap > tolerance:
        if not gap < _LOOSE_TOLERANCE:  # cut short outside the constraints, where the value means nothing
            state[_VALUE] = math.inf
        return True
    if state[_SLOPE] * (10 + (state[_COUNT] / 15) ** 2) > gap:  # a long descent settles more between updates
        state[_STEP] = min(state[_STEP], _LONGEST_STEP / state[_LENGTH])
        return False
    for which in range(2):
        pull, outside = state[_PULL + which], state[_PULL + which] > state[_MULTIPLIER + which]
        if miss > 0.25 * state[_LAST_MISS] and pull > 0:
            state[_PENALTY + which] = max(
                min(3 * state[_PENALTY + which], 3000 * pull), state[_PENALTY + which]
            )
        # A column of Y that has shrunk to zero has no gradient, so it must be pushed out again.
        if miss > 0.7 * state[_LAST_MISS] and outside:
            state[_KICK] = math.sqrt(min(gap, 1.0) * min(epsilon, 0.05) / 5)
        state[_MULTIPLIER + which] = pull
    state[_LAST_MISS], state[_STEP] = miss, 0.0
    return False


@inline
def _try_step(work: _Work, epsilon: float, move: Block, change: Block) -> Any:
    """Step, record the move and the gradient's change, and return the weight of that pair in L-BFGS."""
    state, n = work.state, len(move)
    step = load(state, _STEP) * -1.0
    for i in range(n):
        for j in range(n):
            store(move, (i, j), load(work.direction, (i, j)) * step)
            store(work.trial, (i, j), load(work.point, (i, j)) + load(move, (i, j)))
        store(work.trial, (i, i), load(work.trial, (i, i)) + fill(1 + 0j) * load(state, _KICK))
    _evaluate(work, epsilon)
    wanted = load(state, _VALUE) + step * load(state, _SLOPE) * 1e-4  # Armijo's rule
    accept = where_above(load(state, _STEP), 0.0, where_above(wanted, load(state, _TRIAL), 1.0, 0.0), 1.0)
    curvature = size = fill(0.0)
    for i in range(n):
        for j in range(n):
            old, new = load(work.gradient, (i, j)), load(work.trial_gradient, (i, j))
            store(change, (i, j), new - old)
            curvature = curvature + real((new - old) * conj(load(move, (i, j))))
            size = size + power(new - old)
            store(work.gradient, (i, j), where_above(accept, 0.0, new, old))
            store(
                work.point,
                (i, j),
                where_above(accept, 0.0, load(work.trial, (i, j)), load(work.point, (i, j))),
            )
    store(state, _SCALE, where_above(curvature, 0.0, curvature / size, load(state, _SCALE)))
    for row, trial in ((_VALUE, _TRIAL), (_PULL, _TRIAL_PULL), (_PULL + 1, _TRIAL_PULL + 1)):
        store(state, row, where_above(accept, 0.0, load(state, trial), load(state, row)))
    # Where the cost curves downwards L-BFGS learns nothing, so the step grows instead.
    longer = where_above(curvature, 0.0, 1.0, where_above(load(state, _STEP), 0.0, step * -3.0, 1.0))
    store(state, _STEP, where_above(accept, 0.0, longer, step * -0.4))
    return where_above(curvature, 0.0, fill(1.0) / curvature, 0.0)


@kernel
def descend(problems: Problems, values: Block, roots: NDArray[np.complex128]) -> None:
    """Where a descent ends below a cell's entry in ``values``, replace it, and write its Y to ``roots``."""
    n, columns = problems.vectors.shape[1:]
    squares, tall = np.zeros((7 + 2 * _MEMORY, n, n, 2, WIDTH)), np.zeros((2, n, columns, 2, WIDTH))
    state, weights = np.zeros((_ROWS, WIDTH)), np.zeros((2 * _MEMORY, WIDTH))
    a, b, c, d, e, f, g = squares[0], squares[1], squares[2], squares[3], squares[4], squares[5], squares[6]
    work = _Work(state, np.zeros((n, WIDTH)), tall[0], tall[1], a, b, c, d, e, f, g)
    moves, changes = squares[7 : 7 + _MEMORY], squares[7 + _MEMORY :]
    cells, jobs = np.full(WIDTH, -1), len(problems.cells)
    taken = finished = slot = ZERO
    while finished < jobs:
        for lane in range(WIDTH):
            cell = cells[lane]
            if cell >= 0 and _plan(state[:, lane], values[cell], problems.epsilon):
                if state[_VALUE, lane] < values[cell] - _LOOSE_TOLERANCE:
                    values[cell] = state[_VALUE, lane]
                    copy_lane(work.point, lane, roots[cell])
                cells[lane], finished = -1, finished + 1
            if cells[lane] < 0:  # once the problems run out, idle lanes keep restarting the last
                _begin(work, problems, min(taken, jobs - 1), lane)
                for each in range(_MEMORY):
                    weights[each, lane] = 0.0
                if taken < jobs:
                    cells[lane], taken = problems.cells[taken], taken + 1
        slot = (slot + 1) % _MEMORY
        store(weights, slot, _try_step(work, problems.epsilon, moves[slot], changes[slot]))
        _aim(work, moves, changes, weights, slot)
