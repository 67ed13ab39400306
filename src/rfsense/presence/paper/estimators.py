"""The steps of the trained pipelines, as scikit-learn estimators.

Whatever they learn is a plain array or number in an attribute that ends in an underscore, and that is all
that a model file holds.
"""

import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from rfsense.core.types import Array
from rfsense.presence.paper.ahpd import ahpd_filter, ahpd_peak

_ROWS_AT_ONCE = 1024


def typical_distance(rows: Array) -> float:
    """The median squared distance between two rows, which sets a kernel's width at any scale."""
    first, second = rows[np.random.default_rng(0).integers(len(rows), size=(2, 2000))]
    return float(np.median(((first - second) ** 2).sum(axis=1))) or 1.0


def rbf_kernel(rows: Array, centres: Array, gamma: float) -> Array:
    """exp(-gamma · squared distance) between each row and each centre."""
    exponent = rows @ (2 * gamma * centres).T
    exponent -= gamma * np.einsum("ij,ij->i", rows, rows)[:, None]
    exponent -= gamma * np.einsum("ij,ij->i", centres, centres)
    return np.asarray(np.exp(np.maximum(exponent, -40, out=exponent), out=exponent))


class Ahpd(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The paper's detector as a classifier of whole recordings. It learns nothing.

    >>> wave = np.sin(2 * np.pi * 0.3 * 0.014 * np.arange(512))[:, None] * np.eye(8)[3]
    >>> Ahpd(corrected=True).fit([wave]).predict([wave, 1e-3 * wave]).tolist()
    [True, False]
    """

    def __init__(self, frame_rate: float = 1 / 0.014, corrected: bool = False) -> None:
        self.frame_rate = frame_rate
        self.corrected = corrected

    def fit(self, X: Iterable[ArrayLike], y: object = None) -> Self:
        """Do nothing."""
        self.classes_ = np.array([False, True])
        return self

    def predict(self, X: Iterable[ArrayLike]) -> Array:
        """Whether each recording in `X`, a matrix of frames × range bins, holds a person."""
        return np.array([ahpd_peak(np.asarray(x), self.frame_rate, self.corrected).is_person for x in X])


class AhpdFilter(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The paper's noise filter. It learns nothing; the rows it is given must be those of one recording."""

    def __init__(self, noise_threshold: float = 0.3) -> None:
        self.noise_threshold = noise_threshold

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Note the number of range bins."""
        validate_data(self, X)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Subtract row and column means, and the median of quiet columns."""
        check_is_fitted(self)
        return ahpd_filter(validate_data(self, X, reset=False), self.noise_threshold)


class Ica(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Independent components by FastICA, each of unit variance."""

    def __init__(self, components: int = 30, random_state: int | None = 0) -> None:
        self.components = components
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the unmixing matrix."""
        rows = validate_data(self, X, ensure_min_samples=2, dtype=float)
        rank = int(np.linalg.matrix_rank(np.atleast_2d(np.cov(rows.T)), rtol=1e-10, hermitian=True))
        ica = FastICA(max(min(self.components, rank), 1), max_iter=100, random_state=self.random_state)
        with warnings.catch_warnings():
            # Gaussian components never settle, and a radial kernel is blind to the rotation that is left.
            warnings.simplefilter("ignore", ConvergenceWarning)
            ica.fit(rows)
        self.mean_, self.unmixing_ = ica.mean_, ica.components_
        return self

    def transform(self, X: ArrayLike) -> Array:
        """The components of each row."""
        check_is_fitted(self)
        return np.asarray((validate_data(self, X, reset=False) - self.mean_) @ self.unmixing_.T)


class Envelope(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A pulse as its log energy in each of `zones` ranges, and the principal components of its shape.

    Echoes span 60 dB, so a kernel on raw samples is too wide for the weak ones or too narrow for the strong.
    """

    def __init__(self, zones: int = 32, components: int = 24) -> None:
        self.zones = zones
        self.components = components

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the noise level, the components, and the weight of each half."""
        energies, shapes = self._parts(validate_data(self, X, dtype=float))
        self.floor_ = float(np.median(energies)) or 1.0
        self.energy_weight_ = typical_distance(np.log(energies + self.floor_)) ** -0.5
        directions = np.linalg.eigh(shapes.T @ shapes)[1][:, ::-1][:, : self.components]
        self.directions_ = 0.6 * directions / typical_distance(shapes @ directions) ** 0.5
        return self

    def transform(self, X: ArrayLike) -> Array:
        """The features of each row."""
        check_is_fitted(self)
        energies, shapes = self._parts(validate_data(self, X, reset=False, dtype=float))
        return np.hstack([self.energy_weight_ * np.log1p(energies / self.floor_), shapes @ self.directions_])

    def _parts(self, rows: Array) -> tuple[Array, Array]:
        # Differences along range drop the receiver's slow baseline and keep the carrier.
        steps = np.diff(rows, axis=1, prepend=0)
        starts = np.unique(np.arange(self.zones) * rows.shape[1] // self.zones)
        energies = np.add.reduceat(steps**2, starts, axis=1)
        return energies, steps / np.sqrt(energies.sum(axis=1, keepdims=True) + 1e-300)


class RbfSvm(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A two-class support vector machine whose kernel is exp(-sharpness · distance² / typical distance²).

    Training time grows faster than the square of the rows, so at most `max_rows`, drawn at random, are used.
    """

    def __init__(
        self, C: float = 10.0, sharpness: float = 2.0, max_rows: int = 16_000, random_state: int | None = 0
    ) -> None:
        self.C = C
        self.sharpness = sharpness
        self.max_rows = max_rows
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the support vectors and their weights."""
        rows, labels = validate_data(self, X, y, dtype=float)
        check_classification_targets(labels)
        if type_of_target(labels) != "binary":
            raise ValueError("Only binary classification is supported.")
        if len(rows) > self.max_rows:
            chosen = np.random.default_rng(self.random_state).permutation(len(rows))[: self.max_rows]
            rows, labels = rows[chosen], labels[chosen]
        self.gamma_ = self.sharpness / typical_distance(rows)
        svm = SVC(C=self.C, gamma=self.gamma_, cache_size=400).fit(rows, labels)
        self.classes_, self.support_vectors_ = svm.classes_, svm.support_vectors_
        self.weights_, self.intercept_ = svm.dual_coef_[0], float(svm.intercept_[0])
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """The margin of each row, positive for the second class."""
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False, dtype=float)
        blocks = (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))
        margins = [rbf_kernel(block, self.support_vectors_, self.gamma_) @ self.weights_ for block in blocks]
        return np.asarray(np.concatenate(margins) + self.intercept_)

    def predict(self, X: ArrayLike) -> Array:
        """The class of each row."""
        second = self.decision_function(X) > 0
        return np.asarray(self.classes_[second.astype(int)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
