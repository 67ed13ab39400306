"""Gasps: an echo that leaves its place for about a second and comes back, twice or more.

They have no rhythm to test, so they never make a detection. They turn "not detected" into "cannot tell".
Rubble that slips does not come back, an impulse is far briefer, and interference reaches most cells.
"""

import math

import numpy as np

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.detection.features.activity import MANY_CELLS, Activity
from rfsense.presence.detection.features.order import median

#: A gasp is over within this time on either side of its crest.
_GASP_S = 1.5
#: What shows in this share of the cells at once is interference.
_WIDESPREAD = 0.25


def gasping_cells(activity: Activity) -> Array:
    """Which cells show gasps."""
    lag = max(round(_GASP_S / activity.step_s), 1)
    steps = activity.means[lag:] - activity.means[:-lag]
    cells = steps.shape[1]
    if len(steps) < 6 * lag:
        return np.zeros(cells, bool)
    # This is large where a step out is followed by the opposite step back.
    excursion = -(steps[lag:] * steps[:-lag].conj()).real
    # An impulse changes as much within a window as it does from one window to another.
    least = np.maximum(_threshold(steps, activity.noise / activity.size), activity.power[lag:-lag] / 1.5)
    is_away = excursion > least
    if cells >= MANY_CELLS:
        is_away &= is_away.mean(axis=1, keepdims=True) < _WIDESPREAD
    first, last = is_away.argmax(axis=0), len(is_away) - 1 - is_away[::-1].argmax(axis=0)
    return np.asarray(is_away.any(axis=0) & (last - first > 2 * lag))


def _threshold(steps: Array, noise: float) -> Array:
    """The excursion that an empty recording exceeds twice in any one cell about once in a thousand, by simulation."""
    usual = median(squared(steps))
    # Sway runs along a line, and so has longer tails than noise. What exceeds the noise counts four times.
    usual = np.maximum(np.maximum(usual, 4 * usual - 6 * noise), noise)
    tail = 1.9 if steps.dtype.kind == "c" else 3.6
    return np.asarray(tail * math.log(25 * len(steps) * len(usual) ** 0.5) * usual)
