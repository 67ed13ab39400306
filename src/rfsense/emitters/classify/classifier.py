"""The default classifier: it weighs each feature by how well it holds from one recording to the next."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from rfsense.core.jit import kernel
from rfsense.core.types import Array
from rfsense.emitters.classify.drift_covariance import Drifts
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
#: A record is another kind of signal if it lacks over this share of the features that this share of the transmitter's
#: records show, or if a feature of the waveform lies this many deviations off.
_MOST_LACKING, _HABITUAL, _OTHER_WAVEFORM = 0.25, 0.9, 4.0
_QUANTILES = (np.arange(256) + 0.5) / 512 + 0.5


class DriftClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A feature is the transmitter's own value, plus a drift per recording, plus noise per record.

    All three are learnt, so a feature that only tells recordings apart, as the channel does, counts for little.
    Residuals follow a Student law, so that one failed estimate does not decide. NaN marks a missing feature.
    `typicality` tests H0, the record is from the likeliest known transmitter, against H1, it is a stranger's.

    Args:
        angles: The columns that are angles, in turns; none by default.
        with_errors: The second half of each row holds the standard errors of the first half. False by default.
        decorrelate: First rotate to uncorrelated discriminants, and test a whole recording against the covariance
            of its transmitter's own drift; for many correlated features, as of CSI. False by default.
        usual_spread: Each feature's deviation between transmitters, to assume if only one shows it, and drift
            is measured. By default none is assumed.
        steady: The columns that usually drift least, as a crystal does, for where drift cannot be measured. By
            default all are alike.
        least_drift: The least deviation of each feature between recordings, whatever those at hand show; none by
            default.
        shared: The columns that every device of a kind shares, such as the bandwidth. They can rule a transmitter
            out, but add nothing to the resolution. None by default.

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
        shared: Sequence[int] = (),
    ) -> None:
        self.angles = angles
        self.with_errors = with_errors
        self.decorrelate = decorrelate
        self.usual_spread = usual_spread
        self.steady = steady
        self.least_drift = least_drift
        self.shared = shared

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
        self.drifts_ = None
        if self.decorrelate:
            self.origin_, self.axes_ = discriminants(table, label)
            if len(pairs) > len(self.classes_):
                self.drifts_ = Drifts.fit(table, recording, pairs // len(label))
        values, errors = self._split(table)
        self.is_angle_ = np.isin(np.arange(values.shape[1]), self.angles)
        self.is_shared_ = np.isin(np.arange(values.shape[1]), self.shared)
        shown = sum_by(np.isfinite(values), label, len(self.classes_)) / np.bincount(label)[:, None]
        self.habitual_ = (shown >= _HABITUAL) & ~self.is_angle_  # an angle is lost with the size of its flaw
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
        if self.spare_recordings_ and len(self.usual_spread):
            is_lone = np.isfinite(means).sum(axis=0) == 1
            self.between_ = np.where(is_lone, np.square(self.usual_spread[: len(middle)]), self.between_)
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
        check_is_fitted(self)
        table = validate_data(self, X, reset=False, dtype=float, ensure_all_finite="allow-nan")
        return self.compare(table, None if groups is None else np.unique(groups, return_inverse=True)[1])[:2]

    def compare(self, table: Array, group: Array | None = None) -> tuple[Array, Array, Array]:
        """`assess` without the checks, for groups numbered from zero; and the logarithm of the resolution.

        That is how many transmitters a row's features could tell apart: the product, over the features that both
        the row and the transmitter show, of the spread between transmitters over the width that passes as this one.
        It is one for a row that is not the transmitter's kind of signal.
        """
        values, errors = self._split(table)
        variance = self.scatter_.record_variance(errors)
        if group is not None:
            values, variance = pool(values, variance, group, int(group.max()) + 1, self.is_angle_)
        likelihood, log_p, resolution = self._assess(values, variance)
        if group is not None and self.drifts_:
            log_p = self.drifts_.log_p(table, group, len(values))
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
        likelihood, shape, statistic, resolution = _sum_costs(
            np.ascontiguousarray(values),
            np.ascontiguousarray(scatter.drift + noise),
            self.means_,
            self.mean_variance_,
            np.column_stack(
                [
                    self.middle_,
                    self.between_,
                    scatter.drift,
                    scatter.drift_dof,
                    scatter.outliers,
                    self.is_shared_,
                ]
            ),
            self.is_angle_,
        )
        resolution[
            np.isnan(values) @ self.habitual_.T.astype(float) > _MOST_LACKING * self.habitual_.sum(axis=1)
        ] = 0
        return likelihood, np.log(np.maximum(special.gammaincc(shape, statistic), 1e-300)), resolution


@kernel
def _sum_costs(
    values: Array, variances: Array, means: Array, mean_variances: Array, features: Array, is_angle: Array
) -> Array:
    """``(4, rows, classes)``: the log-likelihood, the shape of the statistic's Gamma law, the statistic in units of
    that law's scale, and the log resolution. A residual's cost is minus its Student log-density, up to a constant.
    """
    (rows, width), classes = values.shape, len(means)
    sums, spare = np.zeros((4, rows, classes)), min(_SPARE_WEIGHT / width, 1)
    law = np.empty(3)
    for row in range(rows):
        means_of_law, variances_of_law, unmatched = np.zeros(classes), np.zeros(classes), np.zeros(classes)
        for at in range(width):
            value, own = values[row, at], variances[row, at]
            if np.isnan(value + own):
                continue
            middle, between, drift = features[at, 0], features[at, 1], features[at, 2]
            drift_dof, outliers, is_shared = features[at, 3], features[at, 4], features[at, 5]
            # Satterthwaite: a variance that is mostly drift is known only as well as the drift is.
            place = min(
                math.log(drift_dof / max(drift / own, 1e-3) ** 2) / _LOG_DOF_STEP, _NULL_LAW.shape[1] - 1
            )
            below = min(int(place), _NULL_LAW.shape[1] - 2)
            for term in range(3):
                law[term] = _NULL_LAW[term, below] * (1 + below - place) + _NULL_LAW[term, below + 1] * (
                    place - below
                )
            null_mean, null_variance, widening = law[0], law[1], law[2]
            dearest = 3 - math.log(max(outliers, 1e-300))
            for k in range(classes):
                # A feature that a transmitter's own records never showed could have any transmitter's value.
                is_unseen = np.isnan(means[k, at])
                total = own + (between if is_unseen else mean_variances[k, at])
                residual = value - (middle if is_unseen else means[k, at])
                if np.isnan(residual + total):
                    continue
                residual -= np.rint(residual) if is_angle[at] else 0.0
                cost = min((TAIL + 1) / 2 * math.log1p(residual * residual / total / TAIL), dearest)
                sums[0, row, k] -= cost + 0.5 * math.log(total / own)
                if is_unseen:
                    unmatched[k] = _UNSEEN_COST
                    continue
                weight = max(between / (between + total), spare)
                means_of_law[k] += weight * null_mean
                variances_of_law[k] += weight * weight * null_variance
                sums[2, row, k] += weight * cost
                if is_shared and residual * residual > _OTHER_WAVEFORM**2 * total:
                    sums[3, row, k] = -np.inf
                if cost < dearest and not is_shared:  # an estimate that is excused as failed resolves nothing
                    sums[3, row, k] += 0.5 * math.log1p(between / (total * widening * widening))
        for k in range(classes):
            mean = max(means_of_law[k], 1e-12)
            scale = max(variances_of_law[k], 1e-24) / mean
            sums[0, row, k], sums[3, row, k] = sums[0, row, k] - unmatched[k], max(sums[3, row, k], 0)
            sums[1, row, k], sums[2, row, k] = mean / scale, sums[2, row, k] / scale
    return sums


def _null_law(dof: Array) -> tuple[Array, Array, Array]:
    """For a Gaussian residual whose variance is known with ``dof``: the cost's mean and variance, and the factor
    by which that widens the 99% interval.
    """
    costs = (TAIL + 1) / 2 * np.log1p(special.stdtrit(dof[:, None], _QUANTILES) ** 2 / TAIL)
    return costs.mean(axis=1), costs.var(axis=1), special.stdtrit(dof, 0.995) / special.ndtri(0.995)


_LOG_DOF_STEP = 0.5
_NULL_LAW = np.array(_null_law(np.exp(_LOG_DOF_STEP * np.arange(13))))


def discriminants(table: Array, label: Array) -> tuple[Array, Array]:
    """An origin, and axes along which each class scatters alike, the most discriminating first."""
    from sklearn.covariance import (
        ledoit_wolf_shrinkage,
    )  # slow to import, and the default features never need it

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
