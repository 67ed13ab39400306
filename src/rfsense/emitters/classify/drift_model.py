"""The model behind the default classifier: each transmitter's own values, a drift per recording, noise per record.

It needs no scikit-learn, which is slow to import. `DriftClassifier` presents it as an estimator.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from rfsense.core.jit import kernel
from rfsense.core.types import Array
from rfsense.emitters.classify.discriminants import discriminants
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
#: What it counts against a transmitter, in nepers, that a record shows features which its own never did.
_UNSEEN_COST = 0.5
#: Without two recordings of any transmitter, drift is guessed as this share of the deviation between them.
_ANY_DRIFT, _STEADY_DRIFT, _OTHER_DRIFT = 0.1, 0.04, 0.25
#: A record is another kind of signal if it lacks over this share of the features that this share of the transmitter's
#: records show, or if a feature of the waveform lies this many deviations off.
_MOST_LACKING, _HABITUAL, _OTHER_WAVEFORM = 0.25, 0.9, 4.0
_QUANTILES = (np.arange(256) + 0.5) / 512 + 0.5


@dataclass(frozen=True)
class DriftSettings:
    """What is known of the features beforehand. `DriftClassifier` describes each field."""

    angles: Sequence[int] = ()
    with_errors: bool = False
    decorrelate: bool = False
    usual_spread: Sequence[float] = ()
    steady: Sequence[int] = ()
    least_drift: Sequence[float] = ()
    shared: Sequence[int] = ()


class DriftModel:
    """The model of some transmitters, fitted to ``(rows, features)`` and each row's transmitter and recording.

    Attributes:
        classes: The transmitters, in the order of every table of scores.
        means: ``(classes, features)``: their centres.
        spare_recordings: The recordings beyond the first of each transmitter, which are what shows the drift.
    """

    def __init__(
        self, settings: DriftSettings, table: Array, labels: ArrayLike, groups: ArrayLike | None
    ) -> None:
        self._settings = settings
        self.classes, label = np.unique(labels, return_inverse=True)
        group = np.zeros_like(label) if groups is None else np.unique(groups, return_inverse=True)[1]
        pairs, recording = np.unique(label * len(label) + group, return_inverse=True)
        owner = pairs // len(label)
        self.spare_recordings = len(owner) - len(self.classes)
        self._drifts = None
        if settings.decorrelate:
            self._origin, self._axes = discriminants(table, label)
            if self.spare_recordings:
                self._drifts = Drifts.fit(table, recording, owner)
        values, errors = self._split(table)
        columns = np.arange(values.shape[1])
        self._is_angle, self._is_shared = np.isin(columns, settings.angles), np.isin(columns, settings.shared)
        shown = sum_by(np.isfinite(values), label, len(self.classes)) / np.bincount(label)[:, None]
        self._habitual = (shown >= _HABITUAL) & ~self._is_angle  # an angle is lost with the size of its flaw
        is_steady = np.isin(columns, settings.steady)
        guessed = np.where(is_steady, _STEADY_DRIFT, _OTHER_DRIFT) if len(settings.steady) else _ANY_DRIFT
        least = np.array(settings.least_drift[: len(columns)]) if len(settings.least_drift) else 0.0
        self._scatter, means, mean_variance = fit_scatter(
            values, errors, recording, owner, self._is_angle, guessed, least
        )
        self._shrink(means, mean_variance)

    def _shrink(self, means: Array, mean_variance: Array) -> None:
        """Keep the transmitters' centres, drawn together where they differ by no more than their own error."""
        self._middle, variance = spread(means, self._is_angle)
        usual_variance = column_quantile(mean_variance, 0.5)
        self._between = np.maximum(variance - 1.5 * usual_variance, 0)
        trust = np.where(self._is_angle, 1.0, self._between / (self._between + mean_variance))
        self.means = self._middle + trust * difference(means, self._middle, self._is_angle)
        # So are their errors, or each such feature would count against the transmitters with fewer recordings.
        self._mean_variance = trust * mean_variance + (1 - trust) * usual_variance
        if self.spare_recordings and len(usual_spread := self._settings.usual_spread):
            is_lone = np.isfinite(means).sum(axis=0) == 1
            self._between = np.where(is_lone, np.square(usual_spread[: means.shape[1]]), self._between)

    def compare(self, table: Array, group: Array | None = None) -> tuple[Array, Array, Array]:
        """Log-likelihoods, log p-values and log resolutions, each ``(rows, classes)``; or by ``group``, from zero.

        The resolution is how many transmitters a row's features could tell apart: the product, over the features
        that both the row and the transmitter show, of the spread between transmitters over the width that passes as
        this one. It is one for a row that is not the transmitter's kind of signal.
        """
        scatter, (values, errors) = self._scatter, self._split(table)
        noise = scatter.record_variance(errors)
        if group is not None:
            values, noise = pool(values, noise, group, int(group.max()) + 1, self._is_angle)
        per_feature = (
            self._middle,
            self._between,
            scatter.drift,
            scatter.drift_dof,
            scatter.outliers,
            self._is_shared,
        )
        likelihood, shape, statistic, resolution = _sum_costs(
            np.ascontiguousarray(values),
            np.ascontiguousarray(scatter.drift + noise),
            self.means,
            self._mean_variance,
            np.column_stack(per_feature),
            self._is_angle,
        )
        lacking = np.isnan(values) @ self._habitual.T.astype(float)
        resolution[lacking > _MOST_LACKING * self._habitual.sum(axis=1)] = 0
        if group is not None and self._drifts:
            return likelihood, self._drifts.log_p(table, group, len(values)), resolution
        return likelihood, np.log(np.maximum(special.gammaincc(shape, statistic), 1e-300)), resolution

    @property
    def separation(self) -> Array:
        """Per feature, the deviation between transmitters over that between records of one of them."""
        usual = self._scatter.record_variance(self._scatter.usual_error)
        return np.asarray(np.sqrt(self._between / (self._scatter.drift + usual)))

    def _split(self, table: Array) -> tuple[Array, Array]:
        """The values and their standard errors."""
        if self._settings.decorrelate:
            table = np.nan_to_num(table - self._origin) @ self._axes
        if self._settings.with_errors:
            values, errors = np.split(table, 2, axis=1)
            return values, errors
        return table, np.zeros_like(table)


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
