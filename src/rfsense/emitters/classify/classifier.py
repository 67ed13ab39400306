"""The default classifier: it weighs each feature by how well it holds from one recording to the next."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from rfsense.core.types import Array
from rfsense.emitters.classify.drift_model import DriftModel, DriftSettings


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
        self.model_ = DriftModel(DriftSettings(**self.get_params()), table, y, groups)
        self.classes_ = self.model_.classes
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
        group = None if groups is None else np.unique(groups, return_inverse=True)[1]
        return self.model_.compare(table, group)[:2]

    @property
    def separation_(self) -> Array:
        """Per feature, the deviation between transmitters over that between records of one of them."""
        return self.model_.separation
