"""Small operations on records that the feature extractors share."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import fft

from rfsense.core.errors import InputError
from rfsense.core.types import Array

#: ``(records, samples)``, real or complex, or a list of records of any lengths.
Records: TypeAlias = Array | Sequence[Array]
#: The fewest samples in which a band can be measured.
SHORTEST_RECORD = 32


def check_finite(records: Iterable[Array]) -> None:
    """Refuse records that hold NaN or infinity."""
    if not all(np.isfinite(record).all() for record in records):
        raise InputError("a record holds NaN or infinity; remove it")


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
