"""Frames on an even time base, from the time stamps or the counter that a logger gave them."""

from dataclasses import dataclass

import numpy as np

from rfsense.core.types import Array

#: A pause in a log is shortened to this many times the frames that it has.
_MOST_MISSING = 4


@dataclass(frozen=True)
class Timing:
    """The row that falls in each slot of the time base, or -1; None if every row has a slot of its own."""

    rows: Array | None
    period: float
    #: Whether a slot is longer than the time between frames, because these come unevenly.
    is_thinned: bool = False


def even_timing(times: Array) -> Timing | None:
    """The time base of frames with these stamps, in their unit. None if they do not rise."""
    steps = np.diff(times)
    if len(times) < 3 or not np.isfinite(times).all() or (steps < 0).any() or times[-1] == times[0]:
        return None
    times = times - times[0]
    mean = float(times[-1] / len(steps))
    tick = float(np.median(steps[steps > 0]))
    counts = np.rint(steps / tick)
    is_regular = np.mean((counts >= 1) & (np.abs(steps / tick - counts) < 0.25)) > 0.95
    # A coarse clock, or a host that stamps frames late, leaves them near an even time base all the same.
    numbers = np.arange(len(times)) - len(steps) / 2
    slope = float(numbers @ times / (numbers @ numbers))
    if is_regular and counts.max() <= 1:
        return Timing(None, mean)
    if not is_regular and np.ptp(times - slope * numbers) < max(3 * mean, 1.5 * tick):
        return Timing(None, slope)
    if is_regular:
        # A late frame is made up for by an early one, so the counts are not held to one or more.
        slots = np.concatenate([[0], np.cumsum(counts)])
        period = float(times[-1] / slots[-1])
    else:
        # Packets come in bursts. Slots are made long enough for most to have one.
        period = float(np.quantile(steps[steps > 0], 0.8))
        slots = np.floor(times / period)
    longest = _MOST_MISSING * len(times)
    slots = np.concatenate([[0], np.cumsum(np.minimum(np.diff(slots), longest))])
    if slots[-1] > 4 * longest:
        return None
    filled, first = np.unique(slots.astype(int), return_index=True)
    rows = np.full(filled[-1] + 1, -1)
    rows[filled] = first
    return Timing(rows, period, not is_regular)
