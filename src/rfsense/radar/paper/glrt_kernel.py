"""The optimiser behind the constrained GLRT, on ``WIDTH`` problems at a time.

In the eigenbasis of the training covariance D it minimises ln det R + N·ln q(R) subject to ‖R − D‖² ≤ ε,
‖R‖² ≤ 1 and R ⪰ floor. Writing R = Tᴴ·T + floor·I removes the last constraint, an augmented Lagrangian takes
the other two, and L-BFGS descends on the root T. A lane that finishes takes the next problem at once.

T has a row for each of the M eigenvalues that may lie above the floor. R itself is never formed: the M × M matrix
S = T·Tᴴ + floor·I has the same eigenvalues but for those at the floor, and Woodbury's identity gives R⁻¹.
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
    copy_to_lane,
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

_MEMORY = 4  # L-BFGS's pairs; more save fewer steps than they cost
_MOST_STEPS = 2000
# A descent ends when this much is left to gain, or the looser amount if it has not beaten an earlier one.
_TOLERANCE, _LOOSE_TOLERANCE = 1e-9, 1e-4
# It is given up when it lags an earlier one by this many times what any of its recent steps promised.
_HOPELESS = 50
_LONGEST_STEP = 0.3  # ‖T‖ is about 1
_NORM_PENALTY = 3  # the first penalty on the norm, over N


class Problems(NamedTuple):
    """Descents whose roots have the same number of rows; each array has an entry for each."""

    eigenvalues: Block  # (descents, N): the diagonal of D
    vectors: NDArray[np.complex128]  # (descents, N, t + 1): the columns to project out, then the test vector
    floors: Block
    multipliers: Block  # the first Lagrange multiplier of the distance, and its first penalty
    dampings: Block  # the factor that shortens steps along T·w, where the cost curves most sharply
    rivals: Block  # the cost to beat
    epsilon: float


# Rows of `state`. _VALUE and _PULL hold at the current point, and their _TRIAL twins at the point being tried.
_FLOOR, _DAMPING, _VALUE, _TRIAL_VALUE, _SLOPE, _PROMISE, _LENGTH, _STEP, _SCALE, _LAST_MISS, _COUNT = range(
    11
)
# Each of these has two rows, for the distance and for the norm. A pull is the multiplier's next estimate.
_MULTIPLIER, _PENALTY, _PULL, _TRIAL_PULL, _ROWS = range(11, 20, 2)


class _Work(NamedTuple):
    state: Block
    centre: Block  # (N,): the diagonal of D
    given: Block  # (N, t + 1)
    white: Block  # (N + M, t + 1)
    reduced: Block  # (M, t + 1)
    stiff: Block  # (M, 1)
    core: Block  # (M, M): S
    whitener: Block  # (M, M): the inverse of S's Cholesky factor
    point: Block  # (M, N), like the rest
    gradient: Block
    direction: Block
    trial: Block
    trial_gradient: Block
    upcoming: Upcoming  # nothing


class _Pairs(NamedTuple):
    """What L-BFGS remembers of its last steps."""

    moves: Block
    changes: Block  # of the gradient
    weights: Block  # one over each pair's curvature, and then room for the recursion's coefficients


@routine
def _form_core(work: _Work) -> tuple[Any, Any]:
    """Set S for the trial point, and return ‖R − D‖² and ‖R‖²."""
    core, root, floor = work.core, work.trial, load(work.state, _FLOOR)
    m, n = root.shape[:2]
    gram(root, n, core, work.upcoming)
    norm = floor * floor * (n - m)
    for i in range(m):
        for j in range(i):
            norm = norm + power(load(core, (i, j))) * 2.0
        diagonal = real(load(core, (i, i))) + floor
        store(core, (i, i), diagonal)
        norm = norm + diagonal * diagonal
    distance = norm
    for j in range(n):
        diagonal, centre = floor, load(work.centre, j)
        for i in range(m):
            diagonal = diagonal + power(load(root, (i, j)))
        distance = distance + centre * (centre - diagonal * 2.0)
    return distance, norm


@routine
def _whiten_residual(work: _Work) -> Any:
    """Return q(R), and leave the whitened residual r in the last column of ``white``.

    A vector x is whitened as (x − Tᴴ·c) / √floor on top of c = S⁻¹·T·x, whose energy is xᴴR⁻¹x. With w = R⁻¹·r,
    the two parts of the whitened residual are √floor·w and T·w.
    """
    white, reduced, whitener, root = work.white, work.reduced, work.whitener, work.trial
    m, n = root.shape[:2]
    last = white.shape[1] - 1
    for k in range(last + 1):
        for i in range(m):
            total = fill(0j)
            for j in range(n):
                total = total + load(root, (i, j)) * load(work.given, (j, k))
            store(reduced, (i, k), total)
    apply_lower(whitener, reduced)
    scale = fill(1.0) / sqrt(load(work.state, _FLOOR))
    for k in range(last + 1):
        for j in range(m):
            total = fill(0j)
            for i in range(j, m):
                total = total + load(reduced, (i, k)) * conj(load(whitener, (i, j)))
            store(white, (n + j, k), total)
        for j in range(n):
            total = load(work.given, (j, k))
            for i in range(m):
                total = total - load(white, (n + i, k)) * conj(load(root, (i, j)))
            store(white, (j, k), total * scale)
    for column in range(last):
        orthonormalise(white, column, column, column)
    remove_span(white, ZERO, last, last)
    return real(inner(white, last, last))


@routine
def _set_value(work: _Work, energy: Any, excesses: tuple[Any, Any]) -> None:
    """Set the augmented Lagrangian and the pulls, given q(R) and each constraint's relative excess."""
    state = work.state
    m, n = work.trial.shape[:2]
    product = fill(1.0)  # det R · q^N
    for i in range(m):
        product = product * energy / power(load(work.whitener, (i, i)))
    for _ in range(m, n):
        product = product * energy * load(state, _FLOOR)
    store(state, _TRIAL_VALUE, product)
    for lane in range(WIDTH):
        state[_TRIAL_VALUE, lane] = math.log(state[_TRIAL_VALUE, lane])
    for which in range(2):
        multiplier, penalty = load(state, _MULTIPLIER + which), load(state, _PENALTY + which)
        pull = multiplier + penalty * excesses[which]
        pull = where_above(pull, 0.0, pull, 0.0)
        store(state, _TRIAL_PULL + which, pull)
        added = (pull - multiplier) * (pull + multiplier) / (penalty * 2.0)
        store(state, _TRIAL_VALUE, load(state, _TRIAL_VALUE) + added)


@routine
def _set_gradient(work: _Work, energy: Any, epsilon: float) -> None:
    """Set the gradient 2·[(S⁻¹ + (a + b)·S)·T − a·T·D − (N / q)·T·w·wᴴ], a and b following from the pulls."""
    state, core, whitener, white, root = work.state, work.core, work.whitener, work.white, work.trial
    m, n = root.shape[:2]
    last = white.shape[1] - 1
    a, b = load(state, _TRIAL_PULL) * (2 / epsilon), load(state, _TRIAL_PULL + 1) * 2.0
    for i in range(m):  # S⁻¹ + (a + b)·S replaces S
        for j in range(i + 1):
            total = load(core, (i, j)) * (a + b)
            for k in range(i, m):
                total = total + load(whitener, (k, j)) * conj(load(whitener, (k, i)))
            store(core, (j, i), conj(total))
            store(core, (i, j), total)
    weight = fill(-1.0 * n) / (energy * sqrt(load(state, _FLOOR)))
    for j in range(0, n, 2):  # two sums at a time, so that neither waits for itself
        mate = min(j + 1, n - 1)
        for i in range(m):
            along = load(white, (n + i, last)) * weight
            first = along * conj(load(white, (j, last))) - load(root, (i, j)) * (load(work.centre, j) * a)
            second = along * conj(load(white, (mate, last)))
            second = second - load(root, (i, mate)) * (load(work.centre, mate) * a)
            for k in range(m):
                entry = load(core, (i, k))
                first = add_product(first, entry, load(root, (k, j)))
                second = add_product(second, entry, load(root, (k, mate)))
            store(work.trial_gradient, (i, j), first * 2.0)
            store(work.trial_gradient, (i, mate), second * 2.0)


@routine
def _dot(a: Block, b: Block) -> Any:
    """The real inner product of two matrices."""
    total = fill(0.0)
    for i in range(len(a)):
        for j in range(a.shape[1]):
            total = total + real(load(a, (i, j)) * conj(load(b, (i, j))))
    return total


@routine
def _add_multiple(out: Block, a: Block, weight: Any, b: Block, probe: Block) -> Any:
    """Set ``out`` to a + weight·b and, in the same pass, return its inner product with ``probe``."""
    total = fill(0.0)
    for i in range(len(a)):
        for j in range(a.shape[1]):
            entry = load(a, (i, j)) + load(b, (i, j)) * weight
            store(out, (i, j), entry)
            total = total + real(entry * conj(load(probe, (i, j))))
    return total


@routine
def _set_stiff(work: _Work) -> None:
    """Set ``stiff`` to the s along T·w for which I − s·sᴴ damps a step."""
    stiff, white, n = work.stiff, work.white, len(work.centre)
    for i in range(len(stiff)):
        store(stiff, (i, 0), load(white, (n + i, white.shape[1] - 1)))
    size = real(inner(stiff, ZERO, ZERO))
    scale = where_above(size, 0.0, sqrt((fill(1.0) - load(work.state, _DAMPING)) / size), 0.0)
    for i in range(len(stiff)):
        store(stiff, (i, 0), load(stiff, (i, 0)) * scale)


@routine
def _precondition(work: _Work, probe: Block) -> Any:
    """Damp and scale the direction, and return its inner product with ``probe``."""
    direction, stiff, scale = work.direction, work.stiff, load(work.state, _SCALE)
    total = fill(0.0)
    for j in range(direction.shape[1]):
        along = fill(0j)
        for i in range(len(direction)):
            along = along + load(direction, (i, j)) * conj(load(stiff, (i, 0)))
        for i in range(len(direction)):
            entry = (load(direction, (i, j)) - along * load(stiff, (i, 0))) * scale
            store(direction, (i, j), entry)
            total = total + real(entry * conj(load(probe, (i, j))))
    return total


@routine
def _aim(work: _Work, pairs: _Pairs, newest: int) -> None:
    """Multiply the gradient by L-BFGS's inverse Hessian, with the two-loop recursion."""
    direction, (moves, changes, weights) = work.direction, pairs
    overlap = _dot(work.gradient, moves[newest])
    for age in range(_MEMORY):
        slot = (newest - age) % _MEMORY
        share = overlap * load(weights, slot)
        store(weights, _MEMORY + slot, share)
        source = direction if age else work.gradient
        probe = moves[(slot - 1) % _MEMORY] if age < _MEMORY - 1 else direction  # the last is not used
        overlap = _add_multiple(direction, source, share * -1.0, changes[slot], probe)
    overlap = _precondition(work, changes[(newest + 1) % _MEMORY])
    for age in range(_MEMORY - 1, -1, -1):
        slot = (newest - age) % _MEMORY
        share = load(weights, _MEMORY + slot) - overlap * load(weights, slot)
        probe = changes[(slot + 1) % _MEMORY] if age else work.gradient
        overlap = _add_multiple(direction, direction, share, moves[slot], probe)
    store(work.state, _SLOPE, overlap)
    store(work.state, _LENGTH, sqrt(_dot(direction, direction)))


@routine
def _try_step(work: _Work, epsilon: float, move: Block) -> None:
    """Record the move along the direction, and compute the value and the gradient where it ends."""
    step = load(work.state, _STEP) * -1.0
    for i in range(len(move)):
        for j in range(move.shape[1]):
            store(move, (i, j), load(work.direction, (i, j)) * step)
            store(work.trial, (i, j), load(work.point, (i, j)) + load(move, (i, j)))
    distance, norm = _form_core(work)
    invert_factor(work.core, work.whitener)
    energy = _whiten_residual(work)
    _set_value(work, energy, (distance / epsilon - 1.0, norm - 1.0))
    _set_gradient(work, energy, epsilon)
    _set_stiff(work)


@routine
def _judge_step(work: _Work, move: Block, change: Block) -> Any:
    """Accept or shorten the step, record the gradient's change, and return that pair's weight in L-BFGS."""
    state, point, gradient = work.state, work.point, work.gradient
    step = load(state, _STEP)
    wanted = load(state, _VALUE) - step * load(state, _SLOPE) * 1e-4  # Armijo's rule
    is_lower = where_above(wanted, load(state, _TRIAL_VALUE), 1.0, 0.0)
    accept = where_above(step, 0.0, is_lower, 1.0)
    curvature = size = fill(0.0)  # the change's inner product with the move, and with its damped self
    for j in range(move.shape[1]):
        along = fill(0j)
        for i in range(len(move)):
            old, new = load(gradient, (i, j)), load(work.trial_gradient, (i, j))
            store(change, (i, j), new - old)
            curvature = curvature + real((new - old) * conj(load(move, (i, j))))
            size = size + power(new - old)
            along = along + (new - old) * conj(load(work.stiff, (i, 0)))
            store(gradient, (i, j), where_above(accept, 0.0, new, old))
            store(point, (i, j), where_above(accept, 0.0, load(work.trial, (i, j)), load(point, (i, j))))
        size = size - power(along)
    store(state, _SCALE, where_above(curvature, 0.0, curvature / size, load(state, _SCALE)))
    for row, trial in ((_VALUE, _TRIAL_VALUE), (_PULL, _TRIAL_PULL), (_PULL + 1, _TRIAL_PULL + 1)):
        store(state, row, where_above(accept, 0.0, load(state, trial), load(state, row)))
    # Where the cost curves downwards L-BFGS learns nothing, so the step grows instead.
    longer = where_above(step, 0.0, step * 3.0, 1.0)
    store(state, _STEP, where_above(accept, 0.0, where_above(curvature, 0.0, 1.0, longer), step * 0.4))
    return where_above(curvature, 0.0, fill(1.0) / curvature, 0.0)


@routine
def _begin(work: _Work, problems: Problems, job: int, start: NDArray[np.complex128], lane: int) -> None:
    """Put a new problem in a lane. A step of zero makes the next evaluation the starting point."""
    n, state, radius = len(work.centre), work.state[:, lane], math.sqrt(problems.epsilon)
    copy_to_lane(start, work.point, lane)
    copy_to_lane(problems.vectors[job], work.given, lane)
    for i in range(n):
        work.centre[i, lane] = problems.eigenvalues[job, i]
    for row in range(_ROWS):
        state[row] = 0.0
    state[_FLOOR], state[_DAMPING] = problems.floors[job], problems.dampings[job]
    state[_MULTIPLIER] = problems.multipliers[job]
    state[_PENALTY], state[_PENALTY + 1] = problems.multipliers[job], _NORM_PENALTY * n
    state[_LAST_MISS], state[_SCALE] = math.inf, radius / (4 * n)


@routine
def _update_multipliers(state: Block, miss: float) -> None:
    """Make the pulls the multipliers, and stiffen the penalties unless the constraints' miss has halved."""
    for which in range(2):
        pull, penalty = state[_PULL + which], state[_PENALTY + which]
        if miss > state[_LAST_MISS] / 2:
            state[_PENALTY + which] = max(penalty, min(3 * penalty, 3000 * pull))
        state[_MULTIPLIER + which] = pull
    state[_LAST_MISS], state[_STEP] = miss, 0.0


@routine
def _plan(state: Block, rival: float) -> bool:
    """Choose a lane's next step, or update its multipliers and stay; return whether it is done."""
    gap = miss = 0.0  # what the constraints still add to the value, and their squared excess
    for which in range(2):
        excess = (state[_PULL + which] - state[_MULTIPLIER + which]) / state[_PENALTY + which]
        gap += state[_PENALTY + which] * excess**2
        miss += excess**2
    state[_COUNT] += 1
    lag = state[_VALUE] - rival
    state[_PROMISE] = max(state[_SLOPE], state[_PROMISE] / 2)
    if state[_COUNT] > 2 * _MEMORY and lag > _HOPELESS * state[_PROMISE]:
        return True
    tolerance = _LOOSE_TOLERANCE if lag > -_LOOSE_TOLERANCE else _TOLERANCE
    if state[_COUNT] > _MOST_STEPS or not state[_SLOPE] + gap > tolerance:
        if not gap < _LOOSE_TOLERANCE:  # cut short outside the constraints, where the value means nothing
            state[_VALUE] = math.inf
        return True
    if state[_SLOPE] * (10 + (state[_COUNT] / 15) ** 2) > gap:  # a long descent settles more between updates
        state[_STEP] = min(state[_STEP], _LONGEST_STEP / state[_LENGTH])
    else:
        _update_multipliers(state, math.sqrt(miss))
    return False


@lean_kernel
def _descend(
    problems: Problems,
    roots: NDArray[np.complex128],
    costs: Block,
    work: _Work,
    pairs: _Pairs,
    jobs: NDArray[np.int64],
) -> None:
    """`jobs` holds each lane's problem, or −1."""
    moves, changes, weights = pairs
    taken = finished = slot = ZERO
    while finished < len(roots):
        for lane in range(WIDTH):
            job = jobs[lane]
            if job >= 0 and _plan(work.state[:, lane], problems.rivals[job]):
                if work.state[_VALUE, lane] < problems.rivals[job] - _LOOSE_TOLERANCE:
                    costs[job] = work.state[_VALUE, lane]
                    copy_from_lane(work.point, lane, roots[job])
                jobs[lane] = -1
                finished += 1
            if jobs[lane] < 0:  # once the problems run out, idle lanes keep restarting the last
                job = min(taken, len(roots) - 1)
                _begin(work, problems, job, roots[job], lane)
                for pair in range(_MEMORY):
                    weights[pair, lane] = 0.0
                if taken < len(roots):
                    jobs[lane] = taken
                    taken += 1
        slot = (slot + 1) % _MEMORY
        _try_step(work, problems.epsilon, moves[slot])
        store(weights, slot, _judge_step(work, moves[slot], changes[slot]))
        _aim(work, pairs, slot)


def descend(problems: Problems, roots: NDArray[np.complex128]) -> Block:
    """Move each of the ``(descents, M, N)`` roots to a local minimum, and return the costs there.

    The cost is infinite, and the root unchanged, where a descent does not beat its rival.
    """
    count, m, n = roots.shape
    columns = problems.vectors.shape[-1]
    tall = [aligned(rows, columns, 2) for rows in (n, n + m, m)]
    nothing = Upcoming(np.empty(0, complex), np.empty(0, np.int64), 0)
    work = _Work._make(
        [
            aligned(_ROWS),
            aligned(n),
            *tall,
            aligned(m, 1, 2),
            *aligned(2, m, m, 2),
            *aligned(5, m, n, 2),
            nothing,
        ]
    )
    pairs = _Pairs(aligned(_MEMORY, m, n, 2), aligned(_MEMORY, m, n, 2), aligned(2 * _MEMORY))
    costs = np.full(count, np.inf)
    _descend(problems, roots, costs, work, pairs, np.full(WIDTH, -1))
    return costs
