"""Fusing two feature vectors by canonical correlation analysis (CCA)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.types import Array


class CcaFusion(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Project two sets of columns on the directions in which they correlate most, and join the projections.

    Args:
        split: The first set is the columns before this one; by default, the first half.
        fusion: ``"concatenate"`` the canonical variates, or ``"sum"`` them.
        ridge: Added to the diagonal of each set's correlation matrix, which is otherwise near singular.

    Attributes:
        correlations_: The canonical correlations, largest first.

    >>> x = np.random.default_rng(0).normal(size=(50, 3))
    >>> CcaFusion(ridge=0).fit(np.column_stack([x, 2 * x[:, 0] - x[:, 1]])).correlations_[0].round(6)
    np.float64(1.0)
    """

    def __init__(self, split: int | None = None, fusion: str = "concatenate", ridge: float = 1e-3) -> None:
        self.split = split
        self.fusion = fusion
        self.ridge = ridge

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Whiten each set, and take the SVD of the covariance between them."""
        check_choice(self.fusion, ("concatenate", "sum"), "fusion")
        table = validate_data(self, X, dtype=float, ensure_min_samples=2, ensure_min_features=2)
        self.split_ = table.shape[1] // 2 if self.split is None else self.split
        if not 0 < self.split_ < table.shape[1]:
            raise InputError(f"split must leave columns on both sides, so lie from 1 to {table.shape[1] - 1}")
        self.mean_, self.scale_ = (
            table.mean(axis=0),
            np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), 1),
        )
        standard = (table - self.mean_) / self.scale_
        covariance, cut = standard.T @ standard / len(table), self.split_
        first, second = (
            _inverse_root(part, self.ridge) for part in (covariance[:cut, :cut], covariance[cut:, cut:])
        )
        left, self.correlations_, right = np.linalg.svd(first @ covariance[:cut, cut:] @ second, False)
        self.weights_ = first @ left, second @ right.T
        return self

    def transform(self, X: ArrayLike) -> Array:
        """The fused canonical variates."""
        check_is_fitted(self)
        standard = (validate_data(self, X, dtype=float, reset=False) - self.mean_) / self.scale_
        sets = np.split(standard, [self.split_], axis=1)
        first, second = (columns @ weights for columns, weights in zip(sets, self.weights_, strict=True))
        return first + second if self.fusion == "sum" else np.hstack([first, second])


def _inverse_root(covariance: Array, ridge: float) -> Array:
    """The symmetric inverse square root, with directions that hold nothing left out."""
    values, vectors = np.linalg.eigh(covariance)
    gains = np.where(values > 1e-12, 1 / np.sqrt(np.maximum(values, 1e-12) + ridge), 0)
    return (vectors * gains) @ vectors.T  # type: ignore[no-any-return]
