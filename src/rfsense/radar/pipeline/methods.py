"""The detectors that `--method` names: each is a statistic of the measured energies, and its null law."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rfsense.core.types import Array
from rfsense.radar import statistics
from rfsense.radar.cfar_maps import CFAR_METHODS, cfar
from rfsense.radar.detector_laws import OddsLaw
from rfsense.radar.glrt import constrained_glrt
from rfsense.radar.pipeline.measurement import Measurement
from rfsense.radar.pipeline.power_rank import ace_power
from rfsense.stats.covariance import ESTIMATORS
from rfsense.stats.laws.base import Law
from rfsense.stats.registry import law
from rfsense.stats.subspace import Energies
from rfsense.stats.training import Windows
from rfsense.stats.whitening import estimate_covariance, whitened_energies

DEFAULT_METHOD = "tyler-ace-power"
#: Persymmetry acts on a law like this many times the training vectors.
_PERSYMMETRY_GAIN = 1.45
#: Shrinkage acts like at least this many training vectors per dimension.
_SHRINKAGE_WORTH = 3
_POOLED_OFFSETS = (-2, -1, 1, 2)


@dataclass(frozen=True)
class Sizes:
    """The dimension left once any interference is projected out, the training cells and their estimator."""

    dimension: int
    training_cells: int
    estimator: str | None

    @property
    def worth(self) -> float:
        """How many training vectors they count as. Only the sample estimator's law is exact."""
        if self.estimator is None or self.estimator == "sample":
            return self.training_cells
        estimator = ESTIMATORS[self.estimator]
        least = self.dimension * _SHRINKAGE_WORTH if estimator.shrinkage else self.dimension + 2
        return max(self.training_cells * (_PERSYMMETRY_GAIN if estimator.persymmetric else 1), least)

    def law(self, name: str) -> Law:
        """A subspace detector's law. K vectors are worth K·N/(N + 1) to Tyler's estimator."""
        robust = self.estimator is not None and ESTIMATORS[self.estimator].robust
        return law(name, n=self.dimension, k=self.worth * self.dimension / (self.dimension + robust))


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
        ratio = constrained_glrt(test[usable], vector, covariance, interference=nulls)
        share[usable, :, column] = -np.expm1(-np.maximum(ratio, 0) / len(vector))
    return Energies(plain.total, share * plain.total, plain.valid)


@dataclass(frozen=True)
class Method:
    """A detector. `statistic` takes the energies under test, those that set any ranks, and the sizes.

    One without an `estimator` is an FFT followed by CFAR. One whose law is not `exact` is recalibrated.
    """

    name: str
    estimator: str | None
    statistic: Callable[[Measurement, Measurement, Sizes], Array]
    law: Callable[[Sizes], Law]
    exact: bool = True
    energies: Callable[[str, Array, Array, Windows, Array | None], Energies] = plain_energies
    most_tests: float = np.inf

    @property
    def is_default(self) -> bool:
        return self.name == DEFAULT_METHOD


def _of_energies(
    formula: Callable[[Array, Array], Array],
) -> Callable[[Measurement, Measurement, Sizes], Array]:
    def statistic(found: Measurement, reference: Measurement, sizes: Sizes) -> Array:
        signal, total = (np.fmax(each, 0, dtype=float) / sizes.worth for each in (found.signal, found.total))
        return formula(signal, total)

    return statistic


def _classical(name: str, formula: Callable[[Array, Array], Array]) -> Method:
    return Method(name, "sample", _of_energies(formula), lambda sizes: sizes.law(name))


def _fft_cfar(name: str) -> Method:
    def null_law(sizes: Sizes) -> Law:
        return cfar(np.ones(sizes.training_cells + 1), name, reference=sizes.training_cells // 2, guard=0).law

    return Method(name, None, lambda found, reference, sizes: found.signal, null_law)


def _pooled(signal: Array, total: Array) -> Array:
    neighbours = sum(np.roll(total, offset, axis=-1) for offset in _POOLED_OFFSETS)
    return np.asarray(statistics.signal_to_rest(signal, total + neighbours))


_METHODS = [
    Method(
        DEFAULT_METHOD,
        "tyler",
        lambda found, reference, sizes: ace_power(found, reference, sizes.dimension),
        # The rank continues past the scene's strongest cell, so the number of cells does not bound it.
        lambda sizes: law(DEFAULT_METHOD, n=sizes.dimension, k=sizes.worth, cells=10**9),
        exact=False,
    ),
    Method("tyler-ace", "tyler", _of_energies(statistics.ace), lambda sizes: sizes.law("ace"), exact=False),
    _classical("kelly", statistics.kelly),
    _classical("amf", statistics.amf),
    _classical("ace", statistics.ace),
    _classical("rao", statistics.rao),
    Method(
        "residual-ratio",
        "sample",
        _of_energies(statistics.residual_ratio),
        lambda sizes: OddsLaw(sizes.law("ace"), 1),
    ),
    Method(
        "power-pooling",
        "tyler",
        _of_energies(_pooled),
        lambda sizes: OddsLaw(law("nmf", n=sizes.dimension * (1 + len(_POOLED_OFFSETS))), 0),
        exact=False,
    ),
    Method(
        "constrained-glrt",
        "tyler",
        _of_energies(statistics.ace),
        lambda sizes: sizes.law("ace"),
        exact=False,
        energies=_glrt_energies,
        most_tests=2e6,
    ),
    *map(_fft_cfar, CFAR_METHODS),
]
METHODS = {method.name: method for method in _METHODS}
