"""Order statistics without interpolation. On small arrays they are several times faster than NumPy's own."""

import numpy as np

from rfsense.core.types import Array


def quantile(values: Array, share: float) -> Array:
    """The value along the first axis that has this share of the values before it, once they are sorted."""
    ordered = values.T.copy()
    ordered.sort()
    return np.asarray(ordered.T[int(len(values) * share + 1e-9)])


def median(values: Array) -> Array:
    """The middle value along the first axis; of two middle values, the higher."""
    return quantile(values, 0.5)
