"""Rekavandi's constrained GLRT, whose test cell has a covariance of its own near that of the training data.

With the amplitudes and the noise power profiled out (eq. 12 and 15), each hypothesis is left with
min ln det R + N·ln q(R), q being the whitened residual energy, over the set of eq. 18. That is unbounded once
ε reaches the square of the smallest training eigenvalue, so the eigenvalues of R also get a floor.
"""

from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace, device

from rfsense.core.errors import InputError
from rfsense.core.parallel import ordered_map
from rfsense.core.types import AnyArray, Array
from rfsense.stats.covariance import adjoint, energy
from rfsense.stats.montecarlo.devices import to_host
from rfsense.stats.subspace import DEPENDENT, check_subspaces, extend_basis, project_out, subspace_energies
from rfsense.stats.training import as_columns, as_complex, check_cells
from rfsense.stats.whitening import inverse_root

FLOOR = 0.01
MOST_CHANNELS = 64
_SMALLEST_EPSILON = 1e-4
_CHUNK_NUMBERS = 1 << 16
_LEAST_DAMPING = 0.2  # with less, more descents end in the wrong local minimum


@dataclass(frozen=True)
class ConstrainedFit:
    """The most likely covariance of each test vector under one hypothesis.

    Attributes:
        cost: The minimum of ln det R + N·ln q(R); minus infinity if the vector leaves no residual.
        covariance: The R that attains it, ``(..., N, N)``, on the scale of a unit-norm training covariance.
    """

    cost: Array
    covariance: Array


def unit_norm(covariance: Array) -> Array:
    """Scale each covariance to a Frobenius norm of 1, as eq. 11 asks."""
    return np.asarray(covariance / np.sqrt(energy(covariance, (-2, -1)))[..., None, None])


def check_settings(epsilon: float, floor: float, channels: int) -> None:
    """Refuse settings for which the constrained fit has no meaning."""
    if epsilon and not _SMALLEST_EPSILON <= epsilon < 1:
        raise InputError(f"epsilon is {epsilon:g}; give 0, or at least {_SMALLEST_EPSILON:g} and less than 1")
    if not 1e-4 <= floor <= 0.5 / channels**0.5:
        raise InputError(f"the eigenvalue floor is {floor:g}; give 1e-4 to {0.5 / channels**0.5:.3g}")
    if channels > MOST_CHANNELS:
        raise InputError(f"the constrained GLRT takes up to {MOST_CHANNELS} channels; reduce the {channels}")


def _starting_roots(excess: Array, kept: Array, floored: int) -> Array:
    """Roots T of R − floor·I, for an R that is the training covariance D with ``floored`` directions at the floor.

    These lie among D's ``floored + 1`` weakest eigenvectors, orthogonal to ``kept``. Where that vector has no part
    there, they are the weakest eigenvectors themselves.
    """
    n = excess.shape[-1]
    roots = np.sqrt(excess[:, floored:, None]) * np.eye(n, dtype=complex)[floored:]
    part = kept[:, : floored + 1].conj()
    part[np.linalg.norm(part, axis=-1) < DEPENDENT, -1] = 1
    part /= np.linalg.norm(part, axis=-1, keepdims=True)
    variance = np.sum(abs(part) ** 2 * excess[:, : floored + 1], axis=-1, keepdims=True)
    roots[:, 0, : floored + 1] = np.sqrt(variance) * part
    return np.asarray(roots)


class _Search:
    """The best fits so far to ``(cells, ...)`` problems in the training eigenbasis.

    The last of the ``vectors`` is the test vector's residual, at unit length.
    """

    def __init__(self, eigenvalues: Array, vectors: Array, epsilon: float, floor: float) -> None:
        cells, n = eigenvalues.shape
        self.eigenvalues, self.vectors, self.epsilon = eigenvalues, vectors, float(epsilon)
        radius, reach = np.sqrt(epsilon), np.sqrt(epsilon / n)
        self.floors = np.minimum(floor, eigenvalues[:, 0] + reach / 2)  # no higher than a small ε can reach
        excess = np.maximum(eigenvalues - self.floors[:, None], 0)
        self.affordable = np.sum(np.cumsum(excess[:, :-1] ** 2, axis=-1) < epsilon, axis=-1)
        self.excess = excess + 0.02 * reach  # a root's row of zeros would have no gradient
        # The multiplier is about √ε times the cost's slope, which is N over R's variance along the residual.
        variance = np.sum(eigenvalues * abs(vectors[..., -1]) ** 2, axis=-1) + radius / 2
        self.multipliers = 1.5 * n * radius / variance
        # The cost curves by N over R's least eigenvalue where the residual turns, and by about 6·N/√ε elsewhere.
        least = np.maximum(eigenvalues[:, 0] - radius, self.floors)
        self.dampings = np.maximum(1 / (1 + radius / (6 * least)), _LEAST_DAMPING)
        self.costs, self.covariances = np.full(cells, np.inf), np.zeros((cells, n, n), complex)

    def improve(self, floored: Array, kept: Array, chosen: Array) -> Array:
        """Descend from `_starting_roots` in the chosen cells, and return where that lowered the cost."""
        from rfsense.radar.paper.glrt_kernel import Problems, descend

        before = self.costs.copy()
        given = self.eigenvalues, self.vectors, self.floors, self.multipliers, self.dampings, self.costs
        for count in np.unique(floored[chosen]):
            cells = np.flatnonzero(chosen & (floored == count))
            roots = _starting_roots(self.excess[cells], kept[cells], count)
            costs = descend(Problems._make([*(each[cells] for each in given), self.epsilon]), roots)
            better = np.isfinite(costs)
            cells, roots = cells[better], roots[better]
            self.costs[cells] = costs[better]
            floors = self.floors[cells, None, None] * np.eye(roots.shape[-1])
            self.covariances[cells] = adjoint(roots) @ roots + floors
        return np.asarray(self.costs < before)


def _minimise(eigenvalues: Array, vectors: Array, epsilon: float, floor: float) -> tuple[Array, Array]:
    """The least costs and their covariances.

    The local minima differ in how many eigenvalues lie at the floor. The search starts at one fewer than ε can
    afford, in directions orthogonal to the residual, and goes on to fewer for as long as that helps. Last it tries
    the most, which ε can afford only along D's own weakest eigenvectors.
    """
    search = _Search(eigenvalues, vectors, epsilon, floor)
    floored, residual = search.affordable - 1, vectors[..., -1]
    chosen = floored >= 0
    while chosen.any():
        improved = search.improve(floored, residual, chosen)
        floored = floored - 1
        chosen = (improved | np.isinf(search.costs)) & (floored >= 0)
    search.improve(search.affordable, np.zeros_like(residual), np.ones_like(chosen))
    return search.costs, search.covariances


def _fit(test: Array, nulls: Array, eigenvalues: Array, epsilon: float, floor: float) -> ConstrainedFit:
    """Fit ``(cells, N, 1)`` test vectors that, like ``nulls``, are given in the training eigenbasis."""
    n = eigenvalues.shape[-1]
    residual = project_out(test, extend_basis(None, nulls))
    size = energy(residual)[:, 0]
    has_residual = size > DEPENDENT * energy(test)[:, 0]
    eigenvalues, nulls, size = eigenvalues[has_residual], nulls[has_residual], size[has_residual]
    unit = residual[has_residual] / np.sqrt(size[:, None, None])

    scale = eigenvalues[..., None] ** -0.5
    whitened_energy = subspace_energies(unit * scale, unit, nulls * scale)[:, 0, 0]
    cost = np.log(eigenvalues).sum(-1) + n * np.log(whitened_energy)
    covariance = eigenvalues[..., None] * np.eye(n)
    if epsilon:  # R = Rs stands in should no descent end inside the constraints
        lowest, fitted = _minimise(eigenvalues, np.concatenate([nulls, unit], axis=-1), epsilon, floor)
        ended = np.isfinite(lowest)
        cost, covariance = np.where(ended, lowest, cost), np.where(ended[:, None, None], fitted, covariance)

    costs, covariances = np.full(len(test), -np.inf), np.full((len(test), n, n), np.nan, complex)
    costs[has_residual], covariances[has_residual] = cost + n * np.log(size), covariance
    return ConstrainedFit(costs, covariances)


def flatten_cells(
    test: AnyArray, covariance: AnyArray, *subspaces: AnyArray
) -> tuple[tuple[int, ...], list[Array]]:
    """Check and broadcast the arguments: the batch shape, then each as a ``(cells, N, ...)`` NumPy array."""
    covariance = to_host(as_complex(covariance))
    inverse_root(covariance)
    n = covariance.shape[-1]
    test = as_columns(np.atleast_1d(to_host(as_complex(test)))[..., None], "the test data", covariance, n)
    if not np.isfinite(test).all():
        raise InputError("the test data holds NaN or infinity; remove or repair those samples")
    columns = [
        np.zeros((n, 0), complex) if each is None else as_columns(to_host(each), "a subspace", covariance, n)
        for each in subspaces
    ]
    if len(columns) == 2:
        check_subspaces(columns[0], columns[1], spare=1)
    arrays = [test, unit_norm(covariance), *columns]
    for each in arrays[1:]:
        check_cells(test, each.shape[:-2], "the test data")
    batch = np.broadcast_shapes(*(each.shape[:-2] for each in arrays))
    cells = int(np.prod(batch))
    return batch, [np.broadcast_to(a, batch + a.shape[-2:]).reshape(cells, *a.shape[-2:]) for a in arrays]


def constrained_fit(
    test: AnyArray,
    covariance: AnyArray,
    subspace: AnyArray = None,
    *,
    epsilon: float = 0.05,
    floor: float = FLOOR,
) -> ConstrainedFit:
    """Fit a covariance near ``covariance`` to ``(..., N)`` vectors whose mean lies in ``subspace``.

    Args:
        test: ``(..., N)`` vectors.
        covariance: ``(..., N, N)``, the training covariance Rs at any scale.
        subspace: ``(N,)`` or ``(..., N, t)``; by default the mean is zero.
        epsilon: The bound on ‖R − Rs‖²; 0.05 by default.
        floor: The least eigenvalue of R; 0.01 by default.

    Returns:
        The minimum of ln det R + N·ln q(R) for each vector, q being its whitened residual energy, and that R.

    >>> fit = constrained_fit([1, 0], np.eye(2), epsilon=0.02)
    >>> fit.covariance.real.round(3).diagonal().tolist()
    [0.792, 0.594]
    """
    batch, (vectors, centres, nulls) = flatten_cells(test, covariance, subspace)
    check_settings(epsilon, floor, centres.shape[-1])
    eigenvalues, basis = np.linalg.eigh(centres)
    fit = _fit(adjoint(basis) @ vectors, adjoint(basis) @ nulls, eigenvalues, epsilon, floor)
    rotated = basis @ fit.covariance @ adjoint(basis)
    return ConstrainedFit(fit.cost.reshape(batch), rotated.reshape(batch + centres.shape[1:]))


def constrained_glrt(
    test: AnyArray,
    signal: AnyArray,
    covariance: AnyArray,
    *,
    interference: AnyArray = None,
    epsilon: float = 0.05,
    floor: float = FLOOR,
    jobs: int | None = None,
) -> AnyArray:
    """The log likelihood ratio of eq. 26, with its exponent corrected to N, for ``(..., N)`` test vectors.

    H0: y = Bφ + noise. H1: y = Hθ + Bφ + noise. The noise has an unknown power and a covariance R with
    ‖R − Rs‖² ≤ ``epsilon`` and eigenvalues of at least ``floor``, Rs being ``covariance`` at unit norm. The
    optimiser runs on the host whatever device the arrays are on. `SubspaceDetector` adds the
    estimation of Rs and a threshold.

    Args:
        test: ``(..., N)`` vectors y.
        signal: H, ``(N,)`` or ``(..., N, p)``.
        covariance: ``(..., N, N)``, the training covariance Rs at any scale.
        interference: B, ``(N,)`` or ``(..., N, t)``; none by default.
        epsilon: The bound on ‖R − Rs‖²; 0.05 by default.
        floor: The least eigenvalue of R; 0.01 by default.
        jobs: The number of threads; by default one for each core.

    Returns:
        ``(...)`` ratios, none negative. Their null law has no formula, and is simulated.

    References:
        Rekavandi, "Towards Adaptive Subspace Detection in Heterogeneous Environment", eq. 18 and 26.

    >>> round(float(constrained_glrt([3, 1, 0], [1, 0, 0], np.eye(3), epsilon=0.05)), 3)
    6.908
    """
    batch, (vectors, centres, signals, nulls) = flatten_cells(test, covariance, signal, interference)
    check_settings(epsilon, floor, centres.shape[-1])
    ratios, step = np.zeros(len(vectors)), _CHUNK_NUMBERS // centres.shape[-1] ** 2

    def fill(start: int) -> None:
        part = slice(start, start + step)
        eigenvalues, basis = np.linalg.eigh(centres[part])
        turned = adjoint(basis) @ np.concatenate([nulls[part], signals[part], vectors[part]], axis=-1)
        absent, present = (
            _fit(turned[..., -1:], turned[..., :rank], eigenvalues, epsilon, floor).cost
            for rank in (nulls.shape[-1], -1)
        )
        # H1 contains H0, so the ratio is never negative.
        np.subtract(absent, present, out=ratios[part], where=absent > present)

    list(ordered_map(fill, range(0, len(vectors), step), jobs))
    like = as_complex(test)
    return array_namespace(like).asarray(ratios.reshape(batch), device=device(like))
