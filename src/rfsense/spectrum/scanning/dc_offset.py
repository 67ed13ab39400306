"""The receiver's DC offset, which a signal close to the tuning must not move."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rfsense.core.types import Array

#: An estimate with this many times the variance of another was disturbed by a signal.
_DISTURBED = 16
#: Two estimates agree within this many standard errors.
_ERRORS = 3


class Offset(NamedTuple):
    """The offset of each component of one channel, and the variance of that estimate."""

    values: Array
    variance: float

    def scaled(self, factor: float) -> "Offset":
        """The offset of samples that are `factor` times as large."""
        return Offset(self.values * factor, self.variance * factor * factor)


def dc_offset(spans: Array, is_live: Array, earlier: Callable[[], Offset | None]) -> tuple[Offset, float]:
    """The median of the means of `(spans, components, samples)`, and the variance within the quieter spans.

    An offset that part of the window lacks is a signal at 0 Hz, and one within its error is none. Where a signal
    scatters the means, the `earlier` window's estimate stays, if it is far better and the two agree.
    """
    _, components, size = spans.shape
    means, powers = spans.sum(axis=2) / size, np.vecdot(spans, spans).sum(axis=1) / size
    quiet = max(float(np.sort(powers - np.vecdot(means, means))[len(spans) // 4]) / components, 0.0)
    if 2 * np.count_nonzero(is_live) >= len(spans):
        means, powers = means[is_live], powers[is_live]
    middle, ordered = len(means) // 2, np.sort(means, axis=0)
    offset = (ordered[middle] + ordered[~middle]) / 2
    variance = 2 * float(np.sort(np.vecdot(means - offset, means - offset))[middle]) / len(means)
    # Asking for the earlier estimate means waiting for the thread that makes it.
    if variance * size * len(means) > _DISTURBED * components * quiet and (known := earlier()):
        change = offset - known.values
        if _DISTURBED * known.variance < variance and change @ change < _ERRORS**2 * variance:
            return known, quiet
    is_offset = 6 * variance <= offset @ offset <= 4 * np.sort(powers)[len(powers) // 20]
    return Offset(offset * is_offset, variance), quiet
