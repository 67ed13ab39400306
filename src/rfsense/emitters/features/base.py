"""What the feature extractors share: records in, one row each out, and what is known about the columns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import fft
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import validate_data

from rfsense.core.errors import InputError
from rfsense.core.types import Array

#: ``(records, samples)``, real or complex, or a list of records of any lengths.
Records: TypeAlias = Array | Sequence[Array]


@dataclass(frozen=True)
class Column:
    """A feature. An ``angle`` is in turns; ``crystal`` marks what follows the carrier or the clock.

    Noise can push an estimate past what is physically possible, so it is held within ``limits``. ``spread``
    is its usual deviation between transmitters, for a model of only one. Another channel can move it by
    ``least_drift``, however steady it is in recordings from one place. What is ``shared`` describes the waveform,
    and so is alike for every device of a kind.
    """

    name: str
    angle: bool = False
    crystal: bool = False
    limits: tuple[float, float] = (-np.inf, np.inf)
    spread: float = 0.0
    least_drift: float = 0.0
    shared: bool = False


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
        if not all(np.isfinite(record).all() for record in records):
            raise InputError("a record holds NaN or infinity; remove it")
        return records


def unit_power(record: Array) -> Array:
    """A record as complex single-precision samples of unit power. A real one becomes its analytic signal."""
    if record.dtype == np.complex64 and 1e-20 < (energy := float(np.vdot(record, record).real)) < 1e30:
        return np.asarray(record * (len(record) / energy) ** 0.5)
    samples = np.asarray(record, np.result_type(record.dtype, np.float32))
    samples = samples / (float(abs(samples).max()) or 1.0)
    if not np.iscomplexobj(samples):
        size = fft.next_fast_len(len(samples), real=True)
        samples = fft.ifft(fft.rfft(samples - samples.mean(), size), size)[: len(samples)]
    samples = samples.astype(np.complex64)
    scaled: Array = samples / (float(np.sqrt(np.vdot(samples, samples).real / len(samples))) or 1.0)
    return scaled


def at_least(record: Array, length: int) -> Array:
    """The record, padded with zeros if it is shorter than ``length``."""
    return record if len(record) >= length else np.pad(record, (0, length - len(record)))


def evenly(items: Iterable[Any], most: int) -> list[Any]:
    """At most ``most`` of ``items``, evenly spaced."""
    listed = list(items)
    return [listed[index] for index in np.linspace(0, len(listed), min(most, len(listed)), False, dtype=int)]


def each_record(function: Callable[[Array], Any] = np.ravel) -> FunctionTransformer:
    """A transformer that gives each record the vector that ``function`` returns for it."""

    def rows(records: Any) -> Array:
        vectors = [np.ravel(function(record)) for record in records]
        if len({len(vector) for vector in vectors}) > 1 or np.iscomplexobj(vectors[0]):
            raise InputError("features must be real, and equally many for every record")
        return np.array(vectors, float)

    return FunctionTransformer(rows)
