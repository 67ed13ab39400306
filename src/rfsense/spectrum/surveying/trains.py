"""Sorting interleaved bursts into trains that each keep to a period, by the sequence search of radar deinterleaving."""

from bisect import bisect_left

import numpy as np

from rfsense.core.types import Array
from rfsense.spectrum.surveying.periods import JITTER

#: The time to each of so many later bursts is tried as the period, so about as many senders can be told apart.
_CANDIDATES = 8
#: A burst is on time within at most this share of the usual gap between any two, so that few are by chance.
_MOST_TOLERANCE = 0.1
#: A train ends after more than this many bursts in a row are missing.
_MOST_MISSED = 2


def periodic_trains(starts: Array, least: int) -> list[list[int]]:
    """The indices of each train of at least `least` evenly spaced times, among `starts` in ascending order.

    >>> periodic_trains(np.array([0, 0.3, 1, 1.7, 2, 3, 3.1, 4.5]), least=4)
    [[0, 2, 4, 5], [1, 3, 6, 7]]
    """
    if len(starts) < least:
        return []
    widest = _MOST_TOLERANCE * float(np.median(starts[2:] - starts[:-2])) / 2
    times, indices, trains = starts.tolist(), list(range(len(starts))), []
    while len(times) >= least:
        periods = [later - times[0] for later in times[1 : 1 + _CANDIDATES] if later > times[0]]
        train = max((_follow(times, period, widest) for period in periods), key=len, default=[0])
        if len(train) >= least:
            trains.append([indices[place] for place in train])
        for place in reversed(train if len(train) >= least else [0]):
            del times[place], indices[place]
    return trains


def _follow(times: list[float], period: float, widest: float) -> list[int]:
    """The places of the times that follow the first at about this period, which is refined on the way."""
    train, slot, last_heard = [0], 0, 0
    while slot - last_heard <= _MOST_MISSED:
        slot += 1
        due, tolerance = times[0] + slot * period, min(JITTER * period, widest)
        place = bisect_left(times, due - tolerance, lo=train[-1] + 1)
        if place < len(times) and times[place] <= due + tolerance:
            train.append(place)
            period, last_heard = (times[place] - times[0]) / slot, slot
    return train
