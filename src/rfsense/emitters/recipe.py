"""The choices that `enroll` and `evaluate` share, and the estimators that they stand for."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.types import Array, Progress
from rfsense.emitters.classify.drift_model import DriftSettings
from rfsense.emitters.features.columns import columns_of, columns_with
from rfsense.emitters.features.templates import MOST_TEMPLATES
from rfsense.emitters.methods import CLASSIFIERS, METHODS, PAPER_METHODS
from rfsense.recordings import RecordingLike

# scikit-learn takes longer to import than `identify` takes to run, so only what needs it imports it.
if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

CUSTOM = "custom"
_COLUMNS = columns_with(MOST_TEMPLATES)
_HARDWARE_SETTINGS = DriftSettings(
    angles=tuple(at for at, column in enumerate(_COLUMNS) if column.angle),
    with_errors=True,
    usual_spread=tuple(column.spread for column in _COLUMNS),
    steady=tuple(at for at, column in enumerate(_COLUMNS) if column.crystal and column.spread),
    least_drift=tuple(column.least_drift for column in _COLUMNS),
    shared=tuple(at for at, column in enumerate(_COLUMNS) if column.shared),
)


class Options(TypedDict, total=False):
    """The keywords that `enroll` and `evaluate` share.

    Attributes:
        method: ``hardware`` by default, which turns to ``csi`` for CSI; ``given`` if each row of a file already
            is a feature vector; or one of the paper's, such as ``cib-aib`` or ``sib``.
        features: Your own instead of `method`: a function from one record to a vector, or a scikit-learn
            transformer of a list of records, which is fitted without labels. None by default.
        classifier: ``drift``, ``knn``, ``naive-bayes``, ``svm``, or any scikit-learn classifier. By default
            ``svm`` for the paper's methods and ``drift`` otherwise.
        waveform: What is sent, if known: ``ofdm:FFT:PREFIX``, ``single-carrier``, or the ideal samples (an
            array, a recording or a path) of a part of every record, such as a preamble. By default it is
            found blindly.
        record_length: Samples in each record cut from a signal that fills its file; 5,000 by default.
        sample_rate: Overrides what the files say, as do `format` and `var`; see `rfsense.open`.
        jobs: Processes for large sets; every core by default. The result does not depend on it.
        progress: Called with the records done and the total. None by default.
    """

    method: str | None
    features: "Callable[[Array], ArrayLike] | BaseEstimator | None"
    classifier: "str | BaseEstimator | None"
    waveform: RecordingLike | None
    record_length: int | None
    sample_rate: float | None
    format: str | None
    var: str | None
    jobs: int | None
    progress: Progress | None


@dataclass(frozen=True)
class Recipe:
    """A named ``method`` or `CUSTOM`, and a named classifier or an estimator."""

    method: str
    classifier: Any

    @classmethod
    def of(cls, options: Options) -> "Recipe":
        """Check what the user asked for."""
        if unknown := set(options) - set(Options.__annotations__):
            raise TypeError(f"unexpected keyword {min(unknown)!r}")
        method, classifier = options.get("method") or "hardware", options.get("classifier")
        if options.get("features") is not None:
            method = CUSTOM
        else:
            check_choice(method, METHODS, "method")
        if options.get("waveform") is not None and method != "hardware":
            raise InputError("only the method hardware uses `waveform`; leave one of them out")
        if classifier is None:
            classifier = "drift" if method == CUSTOM else METHODS[method].classifier
        if isinstance(classifier, str):
            check_choice(classifier, CLASSIFIERS, "classifier")
        return cls(method, classifier)

    @property
    def classifier_name(self) -> str:
        """The name, or the class of the user's estimator."""
        return self.classifier if isinstance(self.classifier, str) else type(self.classifier).__name__

    @property
    def drift_settings(self) -> DriftSettings:
        """Those of the model that tells strangers from known transmitters, and by default also names them."""
        return _HARDWARE_SETTINGS if self.method == "hardware" else DriftSettings(decorrelate=True)

    def make_extractor(self, features: Any = None) -> Any:
        """An unfitted transformer from records to rows; ``features`` is the user's own, for `CUSTOM`."""
        from sklearn.base import clone

        from rfsense.emitters.features.estimators import each_record

        if self.method == CUSTOM:
            return clone(features) if hasattr(features, "transform") else each_record(features)
        method = METHODS[self.method]
        make = resolve_name(f"rfsense.emitters.{method.extractor}")
        return make(self.method) if method.integrals else make()

    def make_classifier(self) -> Any:
        """An unfitted classifier of the extractor's rows."""
        from rfsense.emitters.classify.classifier import DriftClassifier

        if self.classifier == "drift":
            return DriftClassifier(**vars(self.drift_settings))
        from sklearn.base import clone
        from sklearn.pipeline import make_pipeline

        from rfsense.emitters.paper.pipelines import ESTIMATORS, paper_reduction

        final = ESTIMATORS[self.classifier]() if isinstance(self.classifier, str) else clone(self.classifier)
        if self.method in PAPER_METHODS:
            return make_pipeline(paper_reduction(self.method), final)
        if self.method in (CUSTOM, "given") and not isinstance(self.classifier, str):
            return final
        return make_pipeline(self.make_scaler(), final)

    def make_scaler(self) -> Any:
        """A transformer to what any classifier can take: standardised, with no angles, errors or gaps."""
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import FunctionTransformer, StandardScaler

        unrolled = FunctionTransformer(_unroll if self.method == "hardware" else None)
        return make_pipeline(unrolled, StandardScaler(), FunctionTransformer(np.nan_to_num))


def _unroll(features: Array) -> Array:
    """Hardware features without their errors, and with each angle as its cosine and sine."""
    values = features[:, : features.shape[1] // 2]
    is_angle = np.array([column.angle for column in columns_of(features)])
    angles = 2 * np.pi * values[:, is_angle]
    columns = np.hstack([values[:, ~is_angle], np.nan_to_num([*np.cos(angles).T, *np.sin(angles).T]).T])
    return np.where(np.isnan(columns).all(axis=0), 0, columns)
