"""Whether a rhythm keeps time as a machine or the mains does. Breaths differ from one to the next."""

import numpy as np
from scipy import fft

from rfsense.core.series import squared
from rfsense.core.types import Array

#: Machines and the mains wander too, but little within this time.
_PART_S = 30.0
#: Breaths whose lengths scatter by 3% leave this share of their power beside a sinusoid, for each breath.
_LEFT_A_CYCLE, _MOST_LEFT = 0.0025, 0.2
_REACH, _OVERSAMPLING = 0.25, 16


def is_steady(series: Array, rate: float, hz: float) -> bool:
    """Whether one sinusoid holds nearly all that a history, of `rate` samples a second, has over noise near `hz`."""
    parts = max(int(len(series) / rate / _PART_S), 1)
    size = len(series) // parts
    rows = series[: parts * size].reshape(parts, size)
    power = squared(fft.fft(rows - rows.mean(axis=1, keepdims=True), _OVERSAMPLING * size))
    power = power + np.roll(power[:, ::-1], 1, axis=1)
    cycles, steps = hz * size / rate, np.arange(power.shape[1] // 2) / _OVERSAMPLING
    reach = max(_REACH * cycles, 2)
    near = power[:, : len(steps)][:, np.abs(steps - cycles) <= reach]
    noise = np.median(power[:, : len(steps) : _OVERSAMPLING]) / 0.7
    count, line = near.shape[1] / _OVERSAMPLING, near.max(axis=1)
    left = near.sum(axis=1) / _OVERSAMPLING - line - (count + 2 * count**0.5) * noise
    return bool(np.median(left / line) < min(_LEFT_A_CYCLE * cycles, _MOST_LEFT))
