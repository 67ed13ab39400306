"""Choosing range bins with a genetic algorithm."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from rfsense.core.types import Array
from rfsense.presence.paper.estimators import rbf_kernel, typical_distance

_SAMPLE_ROWS, _LANDMARKS = 1600, 96
_STARTING_DENSITY = 0.8


class KernelFitness:
    """A quick stand-in for an SVM's error on a subset of the features.

    It is kernel ridge regression with the SVM's kernel on a few landmark rows, fitted to one half of a sample
    and scored by squared hinge loss on the other. That is smoother than accuracy, and costs a millisecond.
    """

    def __init__(self, rows: Array, labels: Array, sharpness: float, rng: np.random.Generator) -> None:
        sample = rng.permutation(len(rows))[:_SAMPLE_ROWS]
        scaled = (rows[sample] - rows[sample].mean(axis=0)) / typical_distance(rows) ** 0.5
        self._columns = np.ascontiguousarray(scaled.T, dtype=np.float32)
        self._targets = np.where(labels[sample] == labels[0], 1, -1).astype(np.float32)
        self._sharpness = sharpness

    def __call__(self, mask: Array) -> float:
        """The loss with the features that `mask` keeps; lower is better."""
        if not mask.any():
            return np.inf
        rows, half = self._columns[mask].T, (len(self._targets) + 1) // 2
        features = rbf_kernel(rows, rows[: min(_LANDMARKS, half)], self._sharpness / float(mask.mean()))
        fitted, scored = features[:half].astype(float), features[half:]
        mean, offset = fitted.mean(axis=0), self._targets[:half].mean()
        fitted -= mean
        gram = fitted.T @ fitted + 0.01 * np.eye(len(mean))
        weights = linalg.cho_solve(linalg.cho_factor(gram, check_finite=False), self._targets[:half] @ fitted)
        margins = self._targets[half:] * (scored @ weights - mean @ weights + offset)
        return float(np.mean(np.maximum(1 - margins, 0) ** 2))


class GeneticSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Keep the features of the fittest of `population` bit strings after `generations` generations.

    The fitness is `KernelFitness` on the training rows, for an `RbfSvm` of the same `sharpness`.
    """

    def __init__(
        self,
        population: int = 50,
        generations: int = 40,
        sharpness: float = 5.0,
        random_state: int | None = 0,
    ) -> None:
        self.population = population
        self.generations = generations
        self.sharpness = sharpness
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Run the search."""
        from pymoo.algorithms.soo.nonconvex.ga import GA
        from pymoo.operators.crossover.pntx import TwoPointCrossover
        from pymoo.operators.mutation.bitflip import BitflipMutation
        from pymoo.optimize import minimize
        from pymoo.problems.functional import FunctionalProblem

        rows, labels = validate_data(self, X, y, dtype=float, ensure_min_samples=2)
        rng = np.random.default_rng(self.random_state)
        fitness = KernelFitness(rows, labels, self.sharpness, rng)
        first = rng.random((self.population, rows.shape[1])) < _STARTING_DENSITY
        first[0] = True
        search = GA(
            self.population, sampling=first, crossover=TwoPointCrossover(), mutation=BitflipMutation()
        )
        problem = FunctionalProblem(rows.shape[1], fitness, xl=0, xu=1, vtype=bool)
        best = minimize(problem, search, ("n_gen", self.generations), seed=int(rng.integers(2**31)))
        self.support_ = np.atleast_2d(best.X)[0].astype(bool)
        return self

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return np.asarray(self.support_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
