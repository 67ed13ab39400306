"""The default classifier: it weighs each feature by how well it holds from one recording to the next."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from rfsense.core.types import Array
from rfsense.emitters.classify.variance_components import (
    TAIL,
    column_quantile,
    difference,
    fit_scatter,
    pool,
    spread,
    sum_by,
)

#: Features in which the known transmitters do not differ share this much weight, for a stranger may.
_SPARE_WEIGHT = 4.0
#: Ledoit and Wolf take rows as independent. Those of one recording are not, so a covariance is shrunk more.
_LEAST_SHRINKAGE = 0.1
#: What it counts against a transmitter, in nepers, that a record shows features which its own never did.
_UNSEEN_COST = 0.5
#: Without two recordings of any transmitter, drift is guessed as this share of the deviation between them.
_ANY_DRIFT, _STEADY_DRIFT, _OTHER_DRIFT = 0.1, 0.04, 0.25
_QUANTILES = (np.arange(256) + 0.5) / 512 + 0.5
_CHUNK_VALUES = 1 << 20


class DriftClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A feature is the transmitter's own value, plus a drift per recording, plus noise per record.

    All three are learnt, so a feature that only tells recordings apart, as the channel does, counts for little.
    Residuals follow a Student law, so that one failed estimate does not decide. NaN marks a missing feature.
    `typicality` tests H0, the record is from the likeliest known transmitter, against H1, it is a stranger's.

    Args:
        angles: The columns that are angles, in turns; none by default.
        with_errors: The second half of each row holds the standard errors of the first half. False by default.
        decorrelate: First rotate to uncorrelated discriminants; for many correlated features, as of CSI. False by
            default.
        usual_spread: Each feature's deviation between transmitters, to assume if only one is known, from two
            recordings or more. By default none is assumed.
        steady: The columns that usually drift least, as a crystal does, for where drift cannot be measured. By
            default all are alike.
        least_drift: The least deviation of each feature between recordings, whatever those at hand show; none by
            default.

    >>> x = [[0.0, 1.0], [0.1, 1.2], [0.1, 7.0], [0.2, 7.1], [5.0, 6.0], [5.1, 6.2], [5.1, 0.0], [5.2, 0.1]]
    >>> model = DriftClassifier().fit(x, list("aaaabbbb"), groups=[0, 0, 1, 1, 2, 2, 3, 3])
    >>> model.predict([[0.1, -9.0]]).tolist(), bool(model.typicality([[2.5, 3.0]]) < np.log(0.01))
    (['a'], True)
    """

    def __init__(
        self,
        angles: Sequence[int] = (),
        with_errors: bool = False,
        decorrelate: bool = False,
        usual_spread: Sequence[float] = (),
        steady: Sequence[int] = (),
        least_drift: Sequence[float] = (),
    ) -> None:
        self.angles = angles
        self.with_errors = with_errors
        self.decorrelate = decorrelate
        self.usual_spread = usual_spread
        self.steady = steady
        self.least_drift = least_drift

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from ``(rows, features)`` and each row's transmitter.

        ``groups`` names each row's recording; without it, each transmitter counts as recorded once.
        """
        table, y = validate_data(self, X, y, dtype=float, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        self.classes_, label = np.unique(y, return_inverse=True)
        group = np.zeros_like(label) if groups is None else np.unique(groups, return_inverse=True)[1]
        pairs, recording = np.unique(label * len(label) + group, return_inverse=True)
        if self.decorrelate:
            self.origin_, self.axes_ = discriminants(table, label)
        values, errors = self._split(table)
        self.is_angle_ = np.isin(np.arange(values.shape[1]), self.angles)
        is_steady = np.isin(np.arange(values.shape[1]), self.steady)
        guessed = np.where(is_steady, _STEADY_DRIFT, _OTHER_DRIFT) if len(self.steady) else _ANY_DRIFT
        least = np.array(self.least_drift[: values.shape[1]]) if len(self.least_drift) else 0.0
        self.scatter_, means, mean_variance = fit_scatter(
            values, errors, recording, pairs // len(label), self.is_angle_, guessed, least
        )
        middle, variance = spread(means, self.is_angle_)
        self.between_ = np.maximum(variance - 1.5 * column_quantile(mean_variance, 0.5), 0)
        # Where the centres differ by no more than their own error, they are drawn together.
        trust = np.where(self.is_angle_, 1.0, self.between_ / (self.between_ + mean_variance))
        self.middle_, self.spare_recordings_ = middle, len(pairs) - len(self.classes_)
        self.means_ = middle + trust * difference(means, middle, self.is_angle_)
        # So are their errors, or each such feature would count against the transmitters with fewer recordings.
        self.mean_variance_ = trust * mean_variance + (1 - trust) * column_quantile(mean_variance, 0.5)
        if len(self.classes_) == 1 and len(pairs) > 1 and len(self.usual_spread):
            self.between_ = np.square(self.usual_spread[: len(middle)])
        return self

    def predict(self, X: ArrayLike) -> Array:
        """The likeliest known transmitter for each row."""
        best = self.assess(X)[0].argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: ArrayLike) -> Array:
        """Each transmitter's probability, given that the row is from a known one."""
        return special.softmax(self.assess(X)[0], axis=1)  # type: ignore[no-any-return]

    def typicality(self, X: ArrayLike, groups: ArrayLike | None = None) -> Array:
        """The logarithm of the p-value of each row, or of each group, under its likeliest transmitter."""
        likelihood, log_p = self.assess(X, groups)
        return np.take_along_axis(log_p, likelihood.argmax(axis=1, keepdims=True), axis=1).ravel()

    def assess(self, X: ArrayLike, groups: ArrayLike | None = None) -> tuple[Array, Array]:
        """Log-likelihoods and log p-values, each ``(rows, classes)``; or of whole recordings, by ``groups``."""
        return self.compare(X, groups)[:2]

    def compare(self, X: ArrayLike, groups: ArrayLike | None = None) -> tuple[Array, Array, Array]:
        """`assess`, and the logarithm of the resolution: how many transmitters a row's features could tell apart.

        That is the product, over the features that both the row and the transmitter show, of the spread between
        transmitters over the width that passes as this one.
        """
        check_is_fitted(self)
        table = validate_data(self, X, reset=False, dtype=float, ensure_all_finite="allow-nan")
        values, errors = self._split(table)
        variance = self.scatter_.record_variance(errors)
        if groups is not None:
            names, group = np.unique(groups, return_inverse=True)
            values, variance = pool(values, variance, group, len(names), self.is_angle_)
        step = max(_CHUNK_VALUES // self.means_.size, 1)
        parts = [
            self._assess(values[i : i + step], variance[i : i + step]) for i in range(0, len(values), step)
        ]
        likelihood, log_p, resolution = map(np.concatenate, zip(*parts, strict=True))
        return likelihood, log_p, resolution

    @property
    def separation_(self) -> Array:
        """Per feature, the deviation between transmitters over that between records of one of them."""
        usual = self.scatter_.record_variance(self.scatter_.usual_error)
        return np.sqrt(self.between_ / (self.scatter_.drift + usual))  # type: ignore[no-any-return]

    def _split(self, table: Array) -> tuple[Array, Array]:
        if self.decorrelate:
            table = np.nan_to_num(table - self.origin_) @ self.axes_
        if self.with_errors:
            values, errors = np.split(table, 2, axis=1)
            return values, errors
        return table, np.zeros_like(table)

    def _assess(self, values: Array, noise: Array) -> tuple[Array, Array, Array]:
        scatter = self.scatter_
        own = (scatter.drift + noise)[:, None]
        # A feature that a transmitter's own records never showed could have any transmitter's value.
        is_unseen = np.isnan(self.means_)
        total = own + np.where(is_unseen, self.between_, self.mean_variance_)
        means = np.where(is_unseen, self.middle_, self.means_)
        squares = difference(values[:, None], means, self.is_angle_) ** 2 / total
        costs = np.minimum(_cost(squares), 3 - np.log(np.maximum(scatter.outliers, 1e-300)))
        unmatched = np.any(np.isfinite(costs) & is_unseen, axis=2)
        likelihood = -np.nansum(costs + 0.5 * np.log(total / own), axis=2) - _UNSEEN_COST * unmatched
        costs[:, is_unseen] = np.nan

        spare = min(_SPARE_WEIGHT / values.shape[1], 1)
        weights = np.where(np.isnan(costs), 0, np.maximum(self.between_ / (self.between_ + total), spare))
        # Satterthwaite: a variance that is mostly drift is known only as well as the drift is.
        dof = scatter.drift_dof / np.maximum(np.nan_to_num(scatter.drift / own), 1e-3) ** 2
        null_mean, null_variance, widening = (np.interp(np.log(dof), _LOG_DOF, x) for x in _NULL_LAW)
        mean = np.maximum(np.sum(weights * null_mean, axis=2), 1e-12)
        scale = np.maximum(np.sum(weights**2 * null_variance, axis=2), 1e-24) / mean
        p_value = special.gammaincc(mean / scale, np.nansum(weights * costs, axis=2) / scale)
        log_p = np.log(np.maximum(p_value, 1e-300))
        narrowness = np.where(np.isnan(costs), 0, self.between_ / (total * widening**2))
        return likelihood, log_p, 0.5 * np.log1p(narrowness).sum(axis=2)


def _cost(squares: Array) -> Array:
    """Minus the log-density of a Student law, from squared standard residuals, up to a constant."""
    return (TAIL + 1) / 2 * np.log1p(squares / TAIL)


def _null_law(dof: Array) -> tuple[Array, Array, Array]:
    """For a Gaussian residual whose variance is known with ``dof``: the cost's mean and variance, and the factor
    by which that widens the 99% interval.
    """
    costs = _cost(special.stdtrit(dof[:, None], _QUANTILES) ** 2)
    return costs.mean(axis=1), costs.var(axis=1), special.stdtrit(dof, 0.995) / special.ndtri(0.995)


_LOG_DOF = np.linspace(0, 6, 13)
_NULL_LAW = _null_law(np.exp(_LOG_DOF))


def discriminants(table: Array, label: Array) -> tuple[Array, Array]:
    """An origin, and axes along which each class scatters alike, the most discriminating first."""
    one = np.zeros(len(table), int)
    origin = sum_by(table, one, 1)[0] / np.maximum(np.isfinite(table).sum(axis=0), 1)
    centred = np.nan_to_num(table - origin)
    means = sum_by(centred, label, int(label.max()) + 1) / np.bincount(label)[:, None]
    within = centred - means[label]
    scale = np.maximum(within.std(axis=0), 1e-6 * centred.std(axis=0)) + 1e-150
    within /= scale
    shrinkage = ledoit_wolf_shrinkage(within, assume_centered=True) if len(table) > 1 else 1.0
    shrinkage = max(shrinkage, _LEAST_SHRINKAGE)
    variances, axes = np.linalg.eigh(within.T @ within / len(within))
    whitening = axes / np.sqrt((1 - shrinkage) * np.maximum(variances, 0) + shrinkage) / scale[:, None]
    return origin, whitening @ np.linalg.svd(means @ whitening)[2].T
