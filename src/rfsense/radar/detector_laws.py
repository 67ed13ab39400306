"""Null laws for the subspace detectors that have no formula of their own."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import ArrayLike

from rfsense.core.errors import InputError
from rfsense.core.types import Array, Seed
from rfsense.signals.noise import complex_noise
from rfsense.stats.calibration import calibrate
from rfsense.stats.covariance import Estimator
from rfsense.stats.laws.base import Basis, Law
from rfsense.stats.montecarlo.devices import to_host
from rfsense.stats.training import Windows, as_complex, as_training, cells_of, stored
from rfsense.stats.whitening import estimate_covariance, inverse_root

_CHUNK_NUMBERS = 1 << 18
_POOLED_CELLS = 256


@dataclass(frozen=True)
class OddsLaw(Law):
    """The law of ``offset + x / (1 − x)``, where x follows ``base``."""

    base: Law
    offset: float

    def threshold(self, pfa: float) -> float:
        share = self.base.threshold(pfa)
        return self.offset + share / (1 - share) if share < 1 else math.inf

    def log_p_value(self, statistic: ArrayLike) -> Array:
        return self.base.log_p_value(1 - 1 / (1 + np.asarray(statistic, dtype=float) - self.offset))

    def _pd(self, pfa: float, snr: float) -> float:
        return self.base._pd(pfa, snr)


@dataclass(frozen=True)
class BorrowedLaw(Law):
    """Another statistic's law, standing in as an approximation."""

    base: Law

    @property
    def basis(self) -> Basis:
        return "approximate"

    def threshold(self, pfa: float) -> float:
        return self.base.threshold(pfa)

    def log_p_value(self, statistic: ArrayLike) -> Array:
        return self.base.log_p_value(statistic)


def check_assumptions(test: Any, training: Any) -> None:
    """Refuse data for which a law of K complex noise vectors would silently give the wrong rate."""
    remedy = "or give law=stats.calibrate(target_free_statistics)"
    samples = as_complex(test if training is None else stored(training))
    xp = array_namespace(samples)
    if bool(xp.any(xp.real(samples) != 0)) != bool(xp.any(xp.imag(samples) != 0)):
        raise InputError(f"the data is real-valued, and the laws hold for complex noise; use I/Q, {remedy}")
    if isinstance(training, Windows):
        rows = np.sort(to_host(training.index), axis=-1)
        if np.any(rows[..., 1:] == rows[..., :-1]):
            raise InputError(f"a window holds one vector twice; slide it inward at the edges, {remedy}")
        live = bool(to_host(xp.any(samples != 0, axis=-1))[rows].all())
    else:
        live = training is None or xp.all(xp.any(samples != 0, axis=-2))
    if not live:
        raise InputError(f"some training vectors are all zero; leave them out, {remedy}")


def typical_covariance(training: Any, covariance: Any) -> Array:
    """One covariance for all cells: the mean of the known ones, or Tyler's of a spread of the training."""
    if training is None:
        known = to_host(as_complex(covariance))
        known = known.reshape(-1, *known.shape[-2:])
        return np.asarray(np.mean(known / np.trace(known, axis1=1, axis2=2)[:, None, None], axis=0))
    training = as_training(training, Estimator(shrinkage="auto"))
    cells = math.prod(training.shape[:-2])
    chosen = range(0, cells, math.ceil(cells / _POOLED_CELLS))
    pooled = np.concatenate([to_host(cells_of(training, cell, cell + 1))[0] for cell in chosen], axis=-1)
    distinct = np.unique(pooled, axis=-1)  # windows overlap
    # The least load that keeps dead or repeated channels from stopping the simulation.
    shrinkage: Any = 1e-9 if distinct.shape[1] >= 2 * len(distinct) else "auto"
    return np.asarray(estimate_covariance(distinct, Estimator(robust=True, shrinkage=shrinkage)))


def simulated_law(
    statistic: Callable[..., Any],
    covariance: Array,
    shape: tuple[int, ...],
    k: int | None,
    trials: int,
    seed: Seed,
) -> Law:
    """Calibrate on Gaussian ``(*shape, N)`` test data, with ``k`` training vectors or a known covariance."""
    rng, n = np.random.default_rng(seed), len(covariance)
    root = np.linalg.inv(inverse_root(covariance))
    step = max(_CHUNK_NUMBERS // (n * ((k or n) + math.prod(shape))), 1)
    values = []
    for start in range(0, max(trials, 1), step):
        count = max(min(step, trials - start), 1)
        test = complex_noise(rng, (count, *shape, n)) @ root.T
        if k is None:
            values.append(statistic(test, covariance=covariance))
        else:
            values.append(statistic(test, root @ complex_noise(rng, (count, n, k))))
    return calibrate(np.concatenate(values))
