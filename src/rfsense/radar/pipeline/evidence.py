"""A method of the registry applied to a cube: its energies, its statistic and its null law."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from rfsense.core.types import Array
from rfsense.radar.cfar_maps import cfar_law
from rfsense.radar.detector_laws import OddsLaw
from rfsense.radar.methods import Method
from rfsense.radar.paper.glrt import constrained_glrt
from rfsense.radar.pipeline.edges import Likeness
from rfsense.radar.pipeline.measurement import Measurement
from rfsense.radar.pipeline.power_rank import ace_power
from rfsense.stats.covariance import ESTIMATORS
from rfsense.stats.laws.base import Law
from rfsense.stats.registry import law
from rfsense.stats.subspace import Energies
from rfsense.stats.training import Windows
from rfsense.stats.whitening import estimate_covariance, whitened_energies

#: Persymmetry acts on a law like this many times the training vectors.
_PERSYMMETRY_GAIN = 1.45
#: Shrinkage acts like at least this many training vectors per dimension.
_SHRINKAGE_GAIN = 3
_POOLED_OFFSETS = (-2, -1, 1, 2)


@dataclass(frozen=True)
class Sizes:
    """The dimension left once any interference is projected out, the training cells and their estimator."""

    dimension: int
    training_cells: int
    estimator: str | None

    @property
    def effective(self) -> float:
        """The effective number of training vectors. Only the sample estimator's law is exact."""
        if self.estimator is None or self.estimator == "sample":
            return self.training_cells
        estimator = ESTIMATORS[self.estimator]
        least = self.dimension * _SHRINKAGE_GAIN if estimator.shrinkage else self.dimension + 2
        return max(self.training_cells * (_PERSYMMETRY_GAIN if estimator.persymmetric else 1), least)

    def law(self, name: str) -> Law:
        """A subspace detector's law. K vectors are worth K·N/(N + 1) to Tyler's estimator."""
        robust = self.estimator is not None and ESTIMATORS[self.estimator].robust
        return law(name, n=self.dimension, k=self.effective * self.dimension / (self.dimension + robust))


def plain_energies(
    estimator: str, test: Array, steering: Array, windows: Windows, nulls: Array | None
) -> Energies:
    return whitened_energies(test, steering, windows, estimator, interference=nulls, scan=True, strict=False)


def _glrt_energies(
    estimator: str, test: Array, steering: Array, windows: Windows, nulls: Array | None
) -> Energies:
    """Energies whose ACE gives the constrained GLRT as −N·ln(1 − ACE), which is what it is at ε = 0."""
    plain = plain_energies(estimator, test, steering, windows, nulls)
    usable = plain.valid.all(axis=1)
    covariance = estimate_covariance(Windows(windows.pool, windows.index[usable]), estimator)[:, None]
    nulls = None if nulls is None else nulls[usable][:, None]
    share = np.zeros(plain.signal.shape)
    for column, vector in enumerate(steering.T):
        ratio = constrained_glrt(test[usable], vector, covariance, interference=nulls, jobs=1)
        share[usable, :, column] = -np.expm1(-np.maximum(ratio, 0) / len(vector))
    return Energies(plain.total, share * plain.total, plain.valid)


def energies_of(method: Method) -> Callable[[str, Array, Array, Windows, Array | None], Energies]:
    """How the method's two energies are measured."""
    return _glrt_energies if method.name == "constrained-glrt" else plain_energies


def statistic_of(
    method: Method,
    found: Measurement,
    reference: Measurement,
    sizes: Sizes,
    likeness: Likeness | None = None,
) -> Array:
    """The statistic of every test of `found`. The cells of `reference` set any ranks; `likeness` is `ace_power`'s."""
    if method.estimator is None:
        return found.signal
    if method.is_default:
        return ace_power(found, reference, sizes.dimension, likeness)
    signal, total = (np.fmax(each, 0, dtype=float) / sizes.effective for each in (found.signal, found.total))
    if method.name == "power-pooling":
        total = total + sum(np.roll(total, offset, axis=-1) for offset in _POOLED_OFFSETS)
    return np.asarray(method.statistic(signal, total))


@lru_cache(maxsize=32)
def law_of(method: Method, sizes: Sizes) -> Law:
    """The statistic's null law in Gaussian clutter."""
    if method.estimator is None:
        return cfar_law(method.name, sizes.training_cells)
    if method.is_default:
        # The rank continues past the scene's strongest cell, so the number of cells does not bound it.
        return law(method.name, n=sizes.dimension, k=sizes.effective, cells=10**9)
    if method.name == "power-pooling":
        base: Law = law("nmf", n=sizes.dimension * (1 + len(_POOLED_OFFSETS)))
    else:
        base = sizes.law(method.trained_law or "ace")
    return base if method.odds_offset is None else OddsLaw(base, method.odds_offset)
