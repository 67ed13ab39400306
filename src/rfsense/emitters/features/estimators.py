"""Feature extractors as scikit-learn transformers."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted, validate_data

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.emitters.features.base import Records, check_finite
from rfsense.emitters.features.columns import columns_with
from rfsense.emitters.features.hardware import HardwareExtractor


class RecordTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A transformer of ``(records, samples)``, real or complex, or of a list of records of any lengths."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _records(self, X: Any, reset: bool) -> Sequence[Array]:
        """Check the input. scikit-learn's own checks refuse complex and ragged data, so those bypass them."""
        is_ragged = isinstance(X, list | tuple) and {getattr(record, "ndim", None) for record in X} == {1}
        is_complex = getattr(getattr(X, "dtype", None), "kind", None) == "c" and X.ndim == 2
        records: Sequence[Array] = X
        if not (is_ragged or is_complex):
            records = validate_data(self, X, reset=reset)
        check_finite(records)
        return records


class HardwareFeatures(RecordTransformer):
    """Measure carrier offset, leakage, IQ imbalance, amplifier compression and clock on each record.

    `fit` finds out, without labels, which waveforms are present, and learns a template of any part that repeats
    from record to record. Each output row holds the features, then their standard errors. A feature that a
    record cannot show is NaN, which `DriftClassifier` accepts; put an imputer before other classifiers.
    Frequencies are in cycles per sample, and what is measured against a template is relative to it.

    Args:
        waveform: ``"single-carrier"``, or ``"ofdm:FFT:PREFIX"`` in samples. By default it is found blindly.
        reference: ``(samples,)``: the ideal samples of a part that every record holds, such as a preamble. Flaws
            are then measured against them, and no template is learnt. None by default.

    Attributes:
        waveforms_: The waveforms that the blind estimators assume.
        preambles_: The learnt templates, at most four.

    >>> from rfsense.emitters import simulate
    >>> records = simulate(transmitters=1, recordings=1, records=8).samples[0, 0]
    >>> HardwareFeatures().fit(records).waveforms_
    ['ofdm:128:16']
    """

    def __init__(self, waveform: str | None = None, reference: Array | None = None) -> None:
        self.waveform = waveform
        self.reference = reference

    def fit(self, X: Records, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> Self:
        """Find the waveforms and the templates in ``(records, samples)``, or in a list of records.

        ``y`` is ignored. ``groups`` names each record's recording; with it, the carrier offsets against two
        templates that occur in one recording are brought to one scale.
        """
        records = self._records(X, reset=True)
        self.extractor_ = HardwareExtractor.learn(records, groups, self.waveform, self.reference)
        self.waveforms_, self.preambles_ = self.extractor_.waveforms, self.extractor_.preambles
        return self

    def transform(self, X: Records) -> Array:
        """``(records, 2 × features)``: the features, then their standard errors."""
        check_is_fitted(self)
        return self.extractor_.transform(self._records(X, reset=False))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """The names of the output's columns; ``input_features`` is ignored."""
        columns = columns_with(len(self.preambles_))
        return np.array([column.name + suffix for suffix in ("", "_error") for column in columns], object)


def each_record(function: Callable[[Array], Any] = np.ravel) -> FunctionTransformer:
    """A transformer that gives each record the vector that ``function`` returns for it."""

    def rows(records: Any) -> Array:
        vectors = [np.ravel(function(record)) for record in records]
        if len({len(vector) for vector in vectors}) > 1 or np.iscomplexobj(vectors[0]):
            raise InputError("features must be real, and equally many for every record")
        return np.array(vectors, float)

    return FunctionTransformer(rows)
