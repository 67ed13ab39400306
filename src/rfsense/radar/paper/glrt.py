"""Rekavandi's constrained GLRT, whose test cell has a covariance of its own near that of the training data.

With the amplitudes and the noise power profiled out (eq. 12 and 15), each hypothesis is left with
min ln det R + N·ln q(R), q being the whitened residual energy, over the set of eq. 18. That is unbounded once
ε reaches the square of the smallest training eigenvalue, so the eigenvalues of R also get a floor.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace, device

from rfsense.core.errors import InputError
from rfsense.core.types import AnyArray, Array
from rfsense.stats.covariance import adjoint, energy
from rfsense.stats.montecarlo.devices import to_host
from rfsense.stats.subspace import DEPENDENT, check_subspaces, extend_basis, project_out, subspace_energies
from rfsense.stats.training import as_columns, as_complex, check_cells
from rfsense.stats.whitening import inverse_root

FLOOR = 0.01
MOST_CHANNELS = 64
_SMALLEST_EPSILON = 1e-4
_CHUNK_NUMBERS = 1 << 17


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


def _descents(eigenvalues: Array, floors: Array, epsilon: float) -> Iterator[tuple[Array, float, Array]]:
    """For each descent: how many eigenvalues start at the floor, its stiffness, and the cells that make it.

    The local minima differ in that number, and the best lies within one of the most that ε could pay for.
    A soft descent may leave the ball on its way, and so reaches the floor; a stiff one stays inside.
    """
    prices = np.maximum(eigenvalues - floors[:, None], 0) ** 2
    spent = np.cumsum(prices, axis=-1)
    most = np.minimum(np.sum(spent < epsilon, axis=-1), eigenvalues.shape[-1] - 1)
    halfway = np.take_along_axis(spent - prices / 2, most[:, None], axis=-1)[:, 0] < epsilon
    yield most, 3.0, most >= 0
    yield most - 1, 12.0, most >= 1
    yield most + 1, 3.0, halfway & (most < eigenvalues.shape[-1] - 1)


def _minimise(eigenvalues: Array, vectors: Array, epsilon: float, floor: float) -> tuple[Array, Array]:
    """Solve ``(cells, ...)`` problems in the training eigenbasis; the test vector is the last one."""
    from rfsense.radar.paper.glrt_kernel import Problems, descend

    cells, n = eigenvalues.shape
    reach = np.sqrt(epsilon / n)
    floors = np.minimum(floor, eigenvalues[:, 0] + reach / 2)  # no higher than a small ε can reach
    above = np.maximum(eigenvalues - floors[:, None], 0) + 0.02 * reach
    costs, roots = np.full(cells, np.inf), np.zeros((cells, n, n), complex)
    for count, stiffness, chosen in _descents(eigenvalues, floors, epsilon):
        starts = np.sqrt(np.where(np.arange(n) < count[:, None], 0.03 * above, above))
        problems = Problems(
            eigenvalues, vectors, floors, starts, float(epsilon), stiffness, np.flatnonzero(chosen)
        )
        descend(problems, costs, roots)
    return costs, roots @ adjoint(roots) + floors[:, None, None] * np.eye(n)


def _fit(test: Array, nulls: Array, eigenvalues: Array, epsilon: float, floor: float) -> ConstrainedFit:
    """Fit ``(cells, N, 1)`` test vectors that, like ``nulls``, are given in the training eigenbasis."""
    n = eigenvalues.shape[-1]
    residual = project_out(test, extend_basis(None, nulls))
    size = energy(residual)[:, 0]
    left = size > DEPENDENT * energy(test)[:, 0]
    eigenvalues, nulls, unit = (
        eigenvalues[left],
        nulls[left],
        residual[left] / np.sqrt(size[left, None, None]),
    )
    costs, covariances = np.full(len(test), -np.inf), np.full((len(test), n, n), np.nan, complex)
    scale = eigenvalues[..., None] ** -0.5
    forms = subspace_energies(unit * scale, unit, nulls * scale)[:, 0, 0]
    cost, covariance = np.log(eigenvalues).sum(-1) + n * np.log(forms), eigenvalues[..., None] * np.eye(n)
    if epsilon:  # R = Rs stands in should no descent end inside the constraints
        lowest, fitted = _minimise(eigenvalues, np.concatenate([nulls, unit], axis=-1), epsilon, floor)
        ended = np.isfinite(lowest)
        cost, covariance = np.where(ended, lowest, cost), np.where(ended[:, None, None], fitted, covariance)
    costs[left], covariances[left] = cost + n * np.log(size[left]), covariance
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
    for start in range(0, len(vectors), step):
        part = slice(start, start + step)
        eigenvalues, basis = np.linalg.eigh(centres[part])
        turned = adjoint(basis) @ np.concatenate([nulls[part], signals[part], vectors[part]], axis=-1)
        absent, present = (
            _fit(turned[..., -1:], turned[..., :rank], eigenvalues, epsilon, floor).cost
            for rank in (nulls.shape[-1], -1)
        )
        # H1 contains H0, so the ratio is never negative.
        np.subtract(absent, present, out=ratios[part], where=absent > present)
    like = as_complex(test)
    return array_namespace(like).asarray(ratios.reshape(batch), device=device(like))
