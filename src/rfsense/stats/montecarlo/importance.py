"""Thresholds at rates that plain sampling cannot reach.

The statistic is written as a function of independent Gamma variables. The cross-entropy method (Rubinstein
and Kroese) finds the Gamma laws under which a false alarm is common; each draw from those laws is
then weighted by its likelihood ratio, so that the estimate of the rate stays unbiased.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from rfsense.core.checks import check_pfa, check_positive
from rfsense.core.errors import InputError
from rfsense.core.types import Array, Seed
from rfsense.stats.montecarlo.variates import gammas
from rfsense.stats.rates import Z_95

#: Trials in a batch, and the most extreme share of one, to which the next laws are fitted.
_BATCH, _ELITE = 10_000, 0.1
#: Limits on the batches that adapt the laws, and on those that then measure the rate.
_MOST_ROUNDS = 100
_MOST_BATCHES = 400


@dataclass(frozen=True)
class GammaModel:
    """A statistic under H0, as a function of independent Gamma variables of these `shapes` and of unit scale.

    `statistic` takes an array `(len(shapes), trials)`. The power of one complex Gaussian sample has shape 1.
    If the variables' true density is that of independent Gammas times a factor, `log_factor` gives its
    logarithm, and `scales` says where it is large.
    """

    shapes: Sequence[float]
    statistic: Callable[[Array], ArrayLike]
    log_factor: Callable[[Array], Array] | None = None
    scales: Sequence[float] | None = None


@dataclass(frozen=True)
class RareThreshold:
    """A threshold with its 95% interval, and the `trials` spent on it.

    `rate` is the estimated false-alarm probability of the threshold that was given to check, else of this
    one, and `rate_error` the half-width of its 95% interval.
    """

    threshold: float
    threshold_low: float
    threshold_high: float
    rate: float
    rate_error: float
    trials: int


def importance_threshold(
    model: GammaModel,
    pfa: float,
    *,
    precision: float = 0.02,
    check: float | None = None,
    seed: Seed = None,
) -> RareThreshold:
    """The value that a statistic exceeds with a very small probability under H0, by importance sampling.

    The method suits statistics whose false alarms come about in one way; where there are many, the interval
    can be too narrow.

    Args:
        model: The statistic as a function of independent Gamma variables.
        pfa: The false-alarm probability.
        precision: The half-width of the rate's 95% interval, as a fraction of `pfa`; 0.02 by default.
        check: A threshold from elsewhere, whose rate the result then gives; none by default.
        seed: An integer or a generator; fresh entropy by default.

    Returns:
        The threshold with its 95% interval, and the estimated rate.

    References:
        R. Y. Rubinstein and D. P. Kroese, The Cross-Entropy Method, Springer, 2004.

    A cell-averaging CFAR with 16 reference cells, whose exact threshold is 34.60:

    >>> found = importance_threshold(GammaModel([1, 16], lambda g: 16 * g[0] / g[1]), 1e-8, seed=1)
    >>> round(found.threshold, 1), found.trials < 1_000_000
    (34.6, True)
    """
    check_pfa(pfa)
    check_positive(precision, "precision")
    sampler = _Sampler(model, np.random.default_rng(seed))
    rounds = sampler.adapt(pfa)
    values, weights = np.empty(0), np.empty(0)
    batches, wanted = 0, 2
    while batches < wanted:
        drawn = [sampler.draw()[1:] for _ in range(wanted - batches)]
        values, weights = (np.concatenate(parts) for parts in zip((values, weights), *drawn, strict=True))
        batches = wanted
        level = _levels(values, weights, [pfa])[0]
        error = _rate(values, weights, level)[1] / pfa
        if error > precision:
            wanted = min(math.ceil(1.1 * batches * (error / precision) ** 2), 10 * batches, _MOST_BATCHES)
    low, high = _levels(values, weights, [pfa * (1 + error), pfa * (1 - error)])
    rate = _rate(values, weights, level if check is None else check)
    return RareThreshold(float(level), float(low), float(high), *rate, (rounds + batches) * _BATCH)


class _Sampler:
    """Draws from tilted laws, with the weights that undo the tilt. Variables of shape zero stay zero."""

    def __init__(self, model: GammaModel, rng: np.random.Generator) -> None:
        self._model, self._rng = model, rng
        self._live = np.asarray(model.shapes) > 0
        self._true_shapes = self._shapes = np.asarray(model.shapes, float)[self._live]
        self._scales = np.asarray(model.scales or np.ones(len(model.shapes)), float)[self._live]

    def draw(self) -> tuple[Array, Array, Array]:
        """A batch: the variables, the statistics and the weights."""
        tilted = gammas(self._rng, self._shapes, _BATCH) * self._scales[:, None]
        # The density of Gamma(a, 1) over that of Gamma(b, θ):  x^(a − b)·exp(x/θ − x)·θ^b·Γ(b)/Γ(a).
        log_weights = (self._true_shapes - self._shapes) @ np.log(tilted) + (1 / self._scales - 1) @ tilted
        log_weights += self._shapes @ np.log(self._scales)
        log_weights += np.sum(gammaln(self._shapes) - gammaln(self._true_shapes))
        variables = np.zeros((len(self._live), _BATCH))
        variables[self._live] = tilted
        if self._model.log_factor:
            log_weights += self._model.log_factor(variables)
        return tilted, np.asarray(self._model.statistic(variables), float), np.exp(log_weights)

    def adapt(self, pfa: float) -> int:
        """Fit the laws to the most extreme draws, until those are as rare as `pfa`."""
        for done in range(1, _MOST_ROUNDS):
            tilted, values, weights = self.draw()
            level, goal = np.quantile(values[weights > 0], 1 - _ELITE), _levels(values, weights, [pfa])[0]
            elite = weights * (values >= min(level, goal))
            self._fit(tilted, elite / elite.sum())
            if level > goal:
                return done
        raise InputError(
            f"importance sampling cannot reach pfa {pfa:g}: the statistic stops growing; give a larger pfa"
        )

    def _fit(self, draws: Array, weights: Array) -> None:
        """Maximum likelihood, by Thom's formula. A law never narrows, which keeps the weights tame."""
        means = draws @ weights
        gap = np.maximum(np.log(means) - np.log(draws) @ weights, 1e-300)
        self._shapes = np.minimum((1 + np.sqrt(1 + 4 * gap / 3)) / (4 * gap), self._true_shapes)
        self._scales = means / self._shapes


def _levels(values: Array, weights: Array, rates: Sequence[float]) -> Array:
    """The values above which the weights add up to each rate."""
    order = np.argsort(-values)
    tail = np.cumsum(weights[order]) / values.size
    return np.asarray(values[order][np.minimum(np.searchsorted(tail, rates), values.size - 1)])


def _rate(values: Array, weights: Array, level: float) -> tuple[float, float]:
    """The probability above `level`, and the half-width of its 95% interval."""
    terms = weights * (values > level)
    return float(terms.mean()), Z_95 * float(terms.std()) / math.sqrt(terms.size)
