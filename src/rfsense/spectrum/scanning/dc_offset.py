"""The receiver's DC offset, which a signal close to the tuning must not move."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rfsense.core.types import Array

#: An estimate with this many times the variance or the power of another was disturbed by a signal.
_DISTURBED = 16
#: Two estimates agree within this many standard errors.
_ERRORS = 3
#: An offset has at most this many times the power of one of the weakest spans.
_MOST_POWER = 4


class Offset(NamedTuple):
    """The offset of each component of one channel.

    Attributes:
        variance: That of the estimate.
        least: The power of the mean of one of the weakest spans, which no signal has raised.
        noise: The power about that mean.
    """

    values: Array
    variance: float
    least: float
    noise: float

    def scaled(self, factor: float) -> "Offset":
        """The offset of samples that are `factor` times as large."""
        return Offset(self.values * factor, *(power * factor * factor for power in self[1:]))

    def is_outgrown(self, power: float, noise: float) -> bool:
        """Whether a later offset has risen so much more than the noise that no change of gain explains it."""
        gain = max(noise / self.noise, 1) if self.noise > 0 else math.inf
        return power / gain > _DISTURBED * self.least


def dc_offset(spans: Array, is_live: Array, earlier: Callable[[], Offset | None]) -> tuple[Offset, float]:
    """The median of the means of `(spans, components, samples)`, and a component's variance in the quieter spans.

    An offset that part of the window lacks is a signal at 0 Hz, and one within its error is none. The `earlier`
    window's offset stays while a signal scatters the means, or has moved them all.
    """
    _, components, size = spans.shape
    means, powers = spans.sum(axis=2) / size, np.vecdot(spans, spans).sum(axis=1) / size
    noise = max(float(np.sort(powers - np.vecdot(means, means))[len(spans) // 4]), 0.0)
    if 2 * np.count_nonzero(is_live) >= len(spans):
        means, powers = means[is_live], powers[is_live]
    middle, ordered = len(means) // 2, np.sort(means, axis=0)
    values = (ordered[middle] + ordered[~middle]) / 2
    variance = 2 * float(np.sort(np.vecdot(means - values, means - values))[middle]) / len(means)
    power = float(values @ values)
    # Asking for the earlier estimate means waiting for the thread that makes it, so a plain window does without.
    is_scattered, is_large = variance * size * len(means) > _DISTURBED * noise, power > _MOST_POWER * noise
    if (is_scattered or is_large) and (known := earlier()):
        change = values - known.values
        is_better = _DISTURBED * known.variance < variance and change @ change < _ERRORS**2 * variance
        if is_better or (is_large and known.is_outgrown(power, noise)):
            return known, noise / components
    weak = np.argsort(powers)[len(powers) // 20]
    least, is_offset = float(means[weak] @ means[weak]), 6 * variance <= power <= _MOST_POWER * powers[weak]
    return Offset(values * is_offset, variance, least, float(powers[weak]) - least), noise / components
