"""The fraction of the time for which a signal or a channel is in use."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.spectrum.surveying.hearing import Heard, Stretch

MOST_CHANNELS = 10_000


def channel_edges(channels: tuple[float, float, float]) -> Array:
    """The edges of the whole channels that fit between a start and a stop."""
    if len(channels) != 3 or not all(map(math.isfinite, channels)):
        raise InputError("`channels` takes three numbers: the start, the stop and the step in hertz")
    start, stop, step = channels
    count = (stop - start) / step + 1e-6 if step > 0 else 0
    if not 1 <= count < MOST_CHANNELS + 1:
        raise InputError(
            f"`channels` must give 1 to {MOST_CHANNELS:,} channels, with a positive step from the start up to "
            f"the stop; {start:g} to {stop:g} in steps of {step:g} does not"
        )
    return np.asarray(start + step * np.arange(int(count) + 1), float)


def time_on(heard: Sequence[Heard]) -> float:
    """The seconds for which at least one of the transmissions is on, summed over the recordings."""
    total, until = 0.0, dict[Stretch, float]()
    for each in sorted(heard, key=lambda each: each.event.start_s):
        start = max(each.event.start_s, until.get(each.stretch, 0))
        until[each.stretch] = max(each.event.end_s, start)
        total += until[each.stretch] - start
    return total


def occupancies(edges: Array, heard: Sequence[Heard], stretches: Sequence[Stretch]) -> list[float | None]:
    """Each channel's occupancy. A transmission uses those that it half fills, or that hold half of it."""
    centres, widths = np.array([(each.centre, each.width) for each in heard]).reshape(-1, 2).T
    covered = np.array([(each.stretch.low, each.stretch.high) for each in heard]).reshape(-1, 2).T
    lows, highs, durations = np.array([(each.low, each.high, each.duration_s) for each in stretches]).T
    fractions: list[float | None] = []
    for low, high in pairwise(edges):
        middle = (low + high) / 2
        common = np.minimum(centres + widths / 2, high) - np.maximum(centres - widths / 2, low)
        uses = (
            (2 * common >= np.minimum(widths, high - low)) & (covered[0] <= middle) & (middle <= covered[1])
        )
        watched = float(durations[(lows <= middle) & (middle <= highs)].sum())
        busy = time_on([heard[index] for index in np.flatnonzero(uses).tolist()])
        fractions.append(min(busy / watched, 1.0) if watched else None)
    return fractions
