"""Where along one axis a signal is on: cumulative-sum tests outward from a point inside it.

Each step of a profile is weighed by the log-likelihood ratio of "on at the signal's level" against "off",
under the Gaussian model.
"""

import math
from typing import NamedTuple

import numpy as np

from rfsense.core.jit import routine
from rfsense.core.types import Array
from rfsense.spectrum.scanning.profiles import totals

#: A signal is off under this share of its level.
OFF = 1 / 30
#: After the longest gap that it may have, it must come back at this share of its level.
RESUMED = 1 / 6
#: The evidence, in nats, that proves a gap or a return.
PROOF = 15.0
#: Correlated cells to one independent cell.
_CELLS_PER_TERM = 2.0
#: The most evidence that one independent cell gives.
_MOST_NATS = -math.log(OFF)


class Run(NamedTuple):
    """The steps in which a signal is on.

    Attributes:
        is_early: Whether the profile ended before the run was seen to start; `is_late` is that for its end.
        level: The mean density while it is on.
        on: Its steps, the gaps left out.
        longest: The steps of its longest pulse.
    """

    first: int
    stop: int
    is_early: bool
    is_late: bool
    level: float
    pulses: int
    on: int
    longest: int


@routine
def _score(profile: Array, step: int, level: float, share: float) -> float:
    i = np.uint64(step)
    power, background, cells = profile[0, i], profile[1, i], profile[2, i]
    if cells == 0:
        return 0.0
    snr = level * cells / background
    nats = math.log(np.float32(1 + snr)) if snr > 1e-3 else snr * (1 - snr / 2)
    boundary = max((1 + snr) * nats / snr, 1 + share * snr)
    return float(cells / _CELLS_PER_TERM * min(nats, _MOST_NATS) * (power / (background * boundary) - 1))


@routine
def _level(profile: Array, first: int, stop: int) -> float:
    power, background, cells = totals(profile, first, stop)
    return (power - background) / cells if cells else 0.0


@routine
def _peak(profile: Array, first: int, stop: int, level: float) -> int:
    """The highest step of the best run among some steps."""
    origin = peak = first
    best = total = highest = 0.0
    for i in range(first, stop):
        score = _score(profile, i, level, OFF)
        if total <= 0 or score > highest:
            peak, highest = i, score
        total = max(total, 0.0) + score
        if total > best:
            best, origin = total, peak
    return origin


@routine
def _return(
    profile: Array, steps: int, end: int, i: int, way: int, level: float, allowed: float
) -> tuple[int, int]:
    """Where, beyond step `i`, a signal that was last on at `end` comes on again and where that is proven.

    Both are -1 if it does not within `allowed` steps.
    """
    rise, comes_on = 0.0, i + way
    while 0 <= i + way < steps and (rise > 0 or abs(i - end) <= allowed):
        i += way
        share = OFF + (RESUMED - OFF) * min(abs(comes_on - end) / (allowed + 1), 1.0)
        rise += _score(profile, i, level, share)
        if rise > PROOF:
            return comes_on, i
        if rise <= 0:
            rise, comes_on = 0.0, i + way
    return -1, -1


@routine
def grow(
    profile: Array,
    extent: tuple[int, int],
    anchor: tuple[int, int],
    known: tuple[int, int],
    bridge: float,
    notch: float,
) -> Run:
    """The run that holds the best of the steps `anchor`, at the level of the steps `known`.

    The profile holds the steps `extent`. A proven gap is crossed if it is under `bridge` steps, or under the
    share `notch` of the longest pulse, which is taken for at least a quarter of `known`.
    """
    zero, steps = extent[0], extent[1] - extent[0]
    first, stop = max(anchor[0] - zero, 0), min(anchor[1] - zero, steps)
    level = _level(profile, max(known[0] - zero, 0), min(known[1] - zero, steps))
    if not level > 0:
        level = _level(profile, first, stop)
    if not level > 0:
        return Run(zero + first, zero + stop, False, False, 0.0, 0, 0, 0)
    origin = first = end = pulse_start = _peak(profile, first, stop, level)
    pulses, gaps, longest, is_early, is_open = 1, 0, 0, False, False
    for way in range(-1, 2, 2):
        first, is_early = end, is_open  # what the way back found, once the way forward begins
        i = end = origin
        total, best, first_pulse_end, is_open = 0.0, 0.0, -1, True
        while 0 <= i + way < steps:
            i += way
            total += _score(profile, i, level, OFF)
            if total > best:
                best, end = total, i
            elif best - total >= PROOF:
                allowed = max(
                    bridge, notch * max(longest, abs(end - pulse_start) + 1, (known[1] - known[0]) // 4)
                )
                comes_on, i = _return(profile, steps, end, i, way, level, allowed)
                if i < 0:
                    is_open = False
                    break
                longest = max(longest, abs(end - pulse_start) + 1)
                first_pulse_end = end if first_pulse_end < 0 else first_pulse_end
                pulses, gaps = pulses + 1, gaps + abs(comes_on - end) - 1
                end, pulse_start, total, best = i, comes_on, 0.0, 0.0
        longest = max(longest, abs(end - pulse_start) + 1)
        pulse_start = end if first_pulse_end < 0 else first_pulse_end
    on = end + 1 - first - gaps
    level = _level(profile, first, end + 1) * (on + gaps) / on
    return Run(zero + first, zero + end + 1, is_early, is_open, level, pulses, on, longest)


@routine
def lead_in(profile: Array, steps: int, level: float, share: float, backwards: bool) -> tuple[int, float]:
    """How many `steps` at the start of a profile, or at its end, come before a signal reaches `share` of its
    `level`, and the evidence that it is off in them."""
    count, total, lowest = 0, 0.0, 0.0
    for k in range(steps):
        total += _score(profile, steps - 1 - k if backwards else k, level, share)
        if total < lowest:
            count, lowest = k + 1, total
        elif total > lowest + PROOF:
            break
    return count, -lowest
