"""The constrained GLRT by the ADMM that Rekavandi prints (eq. 20 to 26), kept to show how it behaves.

Nothing in it holds the covariance positive definite, so it often ends on a matrix that is none. Detect with
`rfsense.radar.constrained_glrt`.
"""

from dataclasses import dataclass

import numpy as np

from rfsense.core.types import AnyArray, Array
from rfsense.radar.paper.glrt import flatten_cells
from rfsense.stats.covariance import adjoint, energy

#: The paper's penalty ρ and step η.
PENALTY, STEP = 2.0, 1e-4


@dataclass(frozen=True)
class AdmmOutcome:
    """Each cell's log likelihood ratio, and whether a fit ``failed``: then the ratio is NaN."""

    statistic: Array
    failed: Array


def _residual(test: Array, nulls: Array, inverse: Array) -> tuple[Array, Array]:
    """The residual after eq. 12, and its whitened energy, which is N·σ² by eq. 15."""
    weighted = adjoint(nulls) @ inverse
    residual = test - nulls @ np.linalg.solve(weighted @ nulls, weighted @ test)
    return residual, (adjoint(residual) @ (inverse @ residual)).real


def _excess(matrix: Array, limit: float) -> Array:
    return np.asarray(np.maximum(energy(matrix, (-2, -1)) - limit, 0)[:, None, None])


def _cost(test: Array, nulls: Array, centre: Array, epsilon: float, iterations: int, literal: bool) -> Array:
    """ln det R + N·ln q at the last R, or NaN where that R is not positive definite."""
    n = centre.shape[-1]
    covariance, twin, multiplier = centre, centre, np.zeros_like(centre)  # R, Z and U
    distance_pull = norm_pull = far = large = np.zeros((len(centre), 1, 1))  # λ, γ and the two excesses
    for _ in range(iterations):
        inverse = np.linalg.inv(covariance)
        residual, form = _residual(test, nulls, inverse)
        pull = multiplier.mT if literal else multiplier
        gradient = inverse + pull + PENALTY * (covariance - twin)
        gradient += 4 * far * (PENALTY * far * far + distance_pull) * (covariance - centre)
        gradient += 4 * large * (PENALTY * large * large + norm_pull) * covariance
        covariance = covariance - STEP * gradient  # eq. 21
        solved = np.linalg.solve(twin, residual)
        apart = covariance - twin
        twin = twin + STEP * ((n / form * solved) * adjoint(solved) + PENALTY * apart + pull)  # eq. 22
        multiplier = multiplier + PENALTY * (covariance - twin)  # eq. 23
        far, large = _excess(covariance - centre, epsilon), _excess(covariance, 1)
        norm_pull = norm_pull + PENALTY * large**2  # eq. 24
        distance_pull = distance_pull + PENALTY * far**2  # eq. 25
    finite = np.isfinite(covariance).all(axis=(-2, -1), keepdims=True)
    covariance = np.where(finite, covariance, -np.eye(n))
    form = _residual(test, nulls, np.linalg.inv(covariance))[1][:, 0, 0]
    return np.asarray(np.log(np.linalg.eigvalsh(covariance)).sum(axis=-1) + n * np.log(form))


def printed_admm(
    test: AnyArray,
    signal: AnyArray,
    covariance: AnyArray,
    *,
    interference: AnyArray = None,
    epsilon: float = 0.05,
    iterations: int = 2000,
    literal: bool = False,
) -> AdmmOutcome:
    """What `constrained_glrt` computes, for the same two hypotheses, by the paper's own iteration.

    It starts from R = Z = Rs and estimates the amplitudes and the noise power again at every step. The
    gradients hold the multiplier U, or with ``literal`` the Uᵀ on the page, which is wrong for complex data.

    Args:
        test: ``(..., N)`` vectors y.
        signal: H, ``(N,)`` or ``(..., N, p)``.
        covariance: ``(..., N, N)``, the training covariance Rs at any scale.
        interference: B, ``(N,)`` or ``(..., N, t)``; none by default.
        epsilon: The bound on ‖R − Rs‖²; 0.05 by default.
        iterations: The steps of eq. 21 to 25 under each hypothesis; 2,000 by default.
        literal: Transpose the multiplier U in the gradient, as printed; False by default.

    Returns:
        The ``(...)`` log likelihood ratios, and where a fit failed.

    >>> bool(printed_admm([3, 1, 0], [1, 0, 0], np.eye(3), iterations=10).failed)
    False
    """
    batch, (vectors, centres, signals, nulls) = flatten_cells(test, covariance, signal, interference)
    with np.errstate(all="ignore"):
        absent, present = (
            _cost(vectors, subspace, centres, epsilon, iterations, literal)
            for subspace in (nulls, np.concatenate([nulls, signals], axis=-1))
        )
    statistic = (absent - present).reshape(batch)
    return AdmmOutcome(statistic, np.isnan(statistic))
