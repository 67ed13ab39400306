"""Covariance estimators, written against the Array API.

All of them are a weighted sum Σ w·x·xᴴ of the training vectors, optionally made persymmetric and shrunk
towards the identity. `rfsense.stats.whitening` is their public face.
"""

import math
from dataclasses import dataclass
from typing import Literal

from array_api_compat import array_namespace, device

from rfsense.core.checks import choose
from rfsense.core.errors import InputError
from rfsense.core.types import AnyArray

#: A covariance is singular once the inverse of its correlation matrix has a trace above 1 / SINGULAR.
SINGULAR = 1e-12


@dataclass(frozen=True)
class Estimator:
    """How to estimate a covariance from K training vectors of N channels.

    Attributes:
        robust: Use Tyler's estimator, which ignores the power of each vector, in place of the sample
            covariance. It is scaled so that the geometric mean of xᴴR⁻¹x over the training vectors is N.
        shrinkage: ρ in (1 − ρ)·R + ρ·(tr R / N)·I, from 0 to 1, or ``"auto"`` to take the
            oracle-approximating value from the data. Any shrinkage allows K < N.
        persymmetric: Average with the flipped conjugate. Right for evenly spaced pulses or antennas, where
            it is worth twice the training vectors.
        groups: The sizes of runs of consecutive training vectors that share one unknown power. With it a
            robust estimate is the weighted covariance of Rekavandi's eq. 9 and 16.
        tolerance: Tyler's iteration stops after a step that moves its weights by less than this, relative
            and RMS. At K = 4N the default leaves an error near 1e-4 in R.
        max_iterations: Training data that has not converged by then counts as singular.

    >>> Estimator(robust=True, persymmetric=True).fewest_vectors(8)
    5
    """

    robust: bool = False
    shrinkage: float | Literal["auto"] = 0.0
    persymmetric: bool = False
    groups: tuple[int, ...] | None = None
    tolerance: float = 1e-3
    max_iterations: int = 1000

    def __post_init__(self) -> None:
        if self.shrinkage != "auto" and (isinstance(self.shrinkage, str) or not 0 <= self.shrinkage <= 1):
            raise InputError(f"shrinkage must lie between 0 and 1, or be 'auto', not {self.shrinkage!r}")
        if not self.tolerance >= 1e-14 or self.max_iterations < 1:
            raise InputError("an estimator needs a tolerance of at least 1e-14 and at least one iteration")
        if self.groups is not None and not (self.robust and min(self.groups, default=0) > 0):
            raise InputError("groups need robust=True and at least one vector each")

    def fewest_vectors(self, channels: int) -> int:
        """The smallest K that gives an invertible estimate."""
        if self.shrinkage:
            return 1
        needed = channels + (self.robust and self.groups is None and channels > 1)
        return math.ceil(needed / 2) if self.persymmetric else needed


ESTIMATORS = {
    "sample": Estimator(),
    "loaded": Estimator(shrinkage=0.01),
    "shrunk": Estimator(shrinkage="auto"),
    "persymmetric": Estimator(persymmetric=True),
    "tyler": Estimator(robust=True),
    "regularised-tyler": Estimator(robust=True, shrinkage="auto"),
    "persymmetric-tyler": Estimator(robust=True, persymmetric=True),
}


def as_estimator(estimator: str | Estimator) -> Estimator:
    """Look an estimator up by name, or pass one through."""
    return estimator if isinstance(estimator, Estimator) else choose(estimator, ESTIMATORS, "estimator")


def adjoint(matrix: AnyArray) -> AnyArray:
    """The conjugate transpose of the last two axes."""
    return array_namespace(matrix).conj(matrix.mT)


def energy(vectors: AnyArray, axis: int | tuple[int, ...] = -2) -> AnyArray:
    """The summed squared modulus of each complex column, or along ``axis``."""
    xp = array_namespace(vectors)
    return xp.sum(xp.real(vectors) ** 2 + xp.imag(vectors) ** 2, axis=axis)


def identity_like(matrix: AnyArray) -> AnyArray:
    """The identity with as many rows as ``matrix``, on its device."""
    return array_namespace(matrix).eye(matrix.shape[-2], dtype=matrix.dtype, device=device(matrix))


def reciprocal(values: AnyArray) -> AnyArray:
    """1 / values where they are positive, and 0 elsewhere."""
    xp = array_namespace(values)
    return xp.where(values > 0, 1 / xp.where(values > 0, values, 1.0), 0.0)


def invert_root(covariance: AnyArray) -> AnyArray:
    """The inverse Cholesky factor of each complex Hermitian matrix; NaN where it is singular."""
    xp = array_namespace(covariance)
    identity = identity_like(covariance)
    finite = xp.all(xp.isfinite(covariance), axis=(-2, -1), keepdims=True)
    covariance = xp.where(finite, covariance, 0 * identity)
    scale = xp.sqrt(reciprocal(xp.real(xp.linalg.diagonal(covariance))))[..., None, :]
    # A load the size of the rounding error lets one singular matrix through without failing its batch.
    load = 2 * covariance.shape[-1] * xp.finfo(scale.dtype).eps
    inverse = xp.linalg.inv(xp.linalg.cholesky(scale.mT * covariance * scale + load * identity))
    regular = energy(inverse, (-2, -1)) < 1 / SINGULAR
    return xp.where(regular[..., None, None], inverse * scale, math.nan * identity[0, 0])


def shrinkage_of(training: AnyArray, estimator: Estimator) -> AnyArray:
    """Each cell's ρ. ``"auto"`` is the oracle-approximating rule of Chen and co-authors, for complex data."""
    xp = array_namespace(training)
    if estimator.shrinkage != "auto":
        return xp.asarray(estimator.shrinkage, dtype=xp.float64, device=device(training))
    n, k = training.shape[-2:]
    if estimator.robust:
        training = training * xp.sqrt(reciprocal(energy(training)))[..., None, :]
    training = training * xp.sqrt(reciprocal(energy(training, (-2, -1))))[..., None, None]
    gram = adjoint(training) @ training if k < n else training @ adjoint(training)
    squares = energy(gram, (-2, -1))
    spread = (k * (1 + estimator.persymmetric) - 1 / n) * (squares - 1 / n)
    return xp.where(spread > 1 - squares / n, (1 - squares / n) * reciprocal(spread), 1.0)


def _weighted_sum(training: AnyArray, weights: AnyArray, shrinkage: AnyArray, persymmetric: bool) -> AnyArray:
    xp = array_namespace(training)
    total = (training * weights) @ adjoint(training)
    if persymmetric:
        total = (total + xp.conj(xp.flip(total, axis=(-2, -1)))) / 2
    level = xp.linalg.trace(total)[..., None, None] / total.shape[-1]
    return total + shrinkage[..., None, None] * (level * identity_like(total) - total)


def _group_means(forms: AnyArray, groups: tuple[int, ...] | None) -> AnyArray:
    """Give every vector the mean of its group (Rekavandi's eq. 16)."""
    if groups is None:
        return forms
    xp = array_namespace(forms)
    means, start = [], 0
    for size in groups:
        run = forms[..., start : start + size]
        means.append(xp.broadcast_to(xp.mean(run, axis=-1, keepdims=True), run.shape))
        start += size
    return xp.concat(means, axis=-1)


def _tyler(training: AnyArray, shrinkage: AnyArray, estimator: Estimator) -> AnyArray:
    xp = array_namespace(training)
    weights = reciprocal(_group_means(energy(training), estimator.groups))
    used = weights > 0
    share = reciprocal(xp.sum(xp.astype(used, xp.float64), axis=-1, keepdims=True))
    moving = xp.ones_like(share, dtype=xp.bool)
    for _ in range(estimator.max_iterations + 1):
        covariance = _weighted_sum(training, weights[..., None, :], shrinkage, estimator.persymmetric)
        forms = _group_means(energy(invert_root(covariance) @ training), estimator.groups)
        if not xp.any(moving):
            break
        leverages = weights * forms
        steps = xp.sum(leverages, axis=-1, keepdims=True) * share * reciprocal(leverages)
        steps = xp.where(moving & (steps > 0), steps, 1.0)
        weights = weights * steps
        moving = xp.sum((steps - 1) ** 2, axis=-1, keepdims=True) * share > estimator.tolerance**2
    scale = xp.exp(xp.sum(xp.log(xp.where(used, forms, 1.0)), axis=-1, keepdims=True) * share)
    return covariance * xp.where(moving, math.nan, scale / training.shape[-2])[..., None]


def estimate(training: AnyArray, estimator: Estimator) -> AnyArray:
    """The covariance of complex ``(..., N, K)`` training vectors, unchecked."""
    shrinkage = shrinkage_of(training, estimator)
    if estimator.robust:
        return _tyler(training, shrinkage, estimator)
    return _weighted_sum(training, 1 / training.shape[-1], shrinkage, estimator.persymmetric)
