"""Where along one axis a signal is on: cumulative-sum tests outward from a point inside it.

A profile is what `Spectrograms.sums` returns. Each of its steps is weighed by the log-likelihood ratio of
"on at the signal's level" against "off", under the Gaussian model.
"""

import math

import numpy as np

from rfsense.core.jit import inline, kernel
from rfsense.core.types import Array

#: A signal is off under this share of its level.
OFF = 1 / 30
#: After the longest gap that it may have, it must come back at this share of its level.
RESUMED = 1 / 6
#: The evidence, in nats, that proves a gap or a return.
PROOF = 15.0
#: Correlated cells to one independent cell.
_CELLS_PER_TERM = 2.0


@inline
def _score(profile: Array, i: int, level: float, share: float) -> float:
    cells = float(profile[2, i])
    if cells == 0:
        return 0.0
    noise = float(profile[1, i]) / cells
    snr = level / noise
    nats = math.log1p(snr)
    boundary = max((1 + snr) * nats / snr, 1 + share * snr)
    ratio = float(profile[0, i]) / (noise * cells)
    return cells / _CELLS_PER_TERM * min(nats, -math.log(OFF)) * (ratio / boundary - 1)


@inline
def _level(profile: Array, first: int, stop: int) -> float:
    excess = cells = 0.0
    for i in range(max(first, 0), min(stop, profile.shape[1])):
        excess += profile[0, i] - profile[1, i]
        cells += profile[2, i]
    return excess / cells if cells else 0.0


@kernel
def grow(
    profile: Array, anchor: tuple[int, int], known: tuple[int, int], bridge: float, notch: float
) -> tuple[int, int, bool, bool, float, int, int, int]:
    """The run of a profile that holds the best of the steps `anchor`, at the level of the steps `known`.

    A proven gap is crossed if it is under `bridge` steps, or under the share `notch` of the run.

    Returns:
        The run's first step and its end; for each, whether the profile ended before the run was seen to;
        the mean density while it is on; and its number of pulses, of steps on, and of steps in its longest pulse.
    """
    steps = profile.shape[1]
    first, stop = max(anchor[0], 0), min(anchor[1], steps)
    level = _level(profile, known[0], known[1])
    if not level > 0:
        level = _level(profile, first, stop)
    if not level > 0:
        return first, stop, False, False, 0.0, 0, 0, 0
    origin = peak = first
    best = total = 0.0
    for i in range(first, stop):  # the highest step of the best run within the anchor
        score = _score(profile, i, level, OFF)
        if total <= 0 or score > _score(profile, peak, level, OFF):
            peak = i
        total = max(total, 0.0) + score
        if total > best:
            best, origin = total, peak
    ends, is_open = np.empty(2, np.int64), np.zeros(2, np.bool_)
    ends[0] = ends[1] = origin
    pulses, gaps, longest, pulse_start = 1, 0, 0, origin
    for side in range(2):
        step = 2 * side - 1
        i, total, best = origin, 0.0, 0.0
        first_pulse_end, is_first = origin, True
        while True:
            i += step
            if not 0 <= i < steps:
                is_open[side] = True
                break
            total += _score(profile, i, level, OFF)
            if total > best:
                best, ends[side] = total, i
            if best - total < PROOF:
                continue
            allowed = max(bridge, notch * max(ends[1] - ends[0] + 1, (known[1] - known[0]) // 2))
            rise, comes_on = 0.0, i + step
            while rise <= PROOF and (rise > 0 or abs(i - ends[side]) <= allowed):
                i += step
                if not 0 <= i < steps:
                    break
                rise += _score(
                    profile,
                    i,
                    level,
                    OFF + (RESUMED - OFF) * min(abs(comes_on - ends[side]) / (allowed + 1), 1),
                )
                if rise <= 0:
                    rise, comes_on = 0.0, i + step
            if rise <= PROOF:
                break
            longest = max(longest, abs(ends[side] - pulse_start) + 1)
            if is_first:
                first_pulse_end, is_first = ends[side], False
            pulses, gaps = pulses + 1, gaps + abs(comes_on - ends[side]) - 1
            ends[side], pulse_start, total, best = i, comes_on, 0.0, 0.0
        longest = max(longest, abs(ends[side] - pulse_start) + 1)
        pulse_start = ends[side] if is_first else first_pulse_end
    first, stop = ends[0], ends[1] + 1
    on = stop - first - gaps
    return (
        first,
        stop,
        is_open[0],
        is_open[1],
        _level(profile, first, stop) * (stop - first) / on,
        pulses,
        on,
        longest,
    )


@kernel
def lead_in(profile: Array, level: float, share: float, backwards: bool) -> tuple[int, float]:
    """How many steps at the start of a profile, or at its end, come before a signal reaches `share` of its
    `level`, and the evidence that it is off in them."""
    steps = profile.shape[1]
    count, total, lowest = 0, 0.0, 0.0
    for k in range(steps):
        total += _score(profile, steps - 1 - k if backwards else k, level, share)
        if total < lowest:
            count, lowest = k + 1, total
        elif total > lowest + PROOF:
            break
    return count, -lowest
