"""The interval at which a signal repeats, although some of its transmissions were lost."""

import numpy as np
from scipy.special import bdtrc

from rfsense.core.types import Array

#: A gap is on time within this fraction of the period.
JITTER = 0.02
#: The jitters and roundings, in ticks, that are tried in turn, each with the chance that random gaps may fit as well.
#: The last is for senders that dither their interval on purpose.
_TOLERANCES = (JITTER, 0.5, 0.05), (JITTER, 1.5, 0.05), (0.1, 1.5, 1e-4)
#: The pauses between volleys of repeats are at least this many times the gaps within them.
_VOLLEY_RATIO = 5


def period_of(starts: Array, watches: Array, tick: float = 0.0) -> float | None:
    """The period of transmissions, or that of their volleys if each is sent several times in quick succession.

    Args:
        starts: Their times, in order.
        watches: The spell of unbroken watching that each lies in; negative where the time before is unknown.
        tick: The step to which the times are rounded, if any.
    """
    gaps, is_watched = np.diff(starts), np.diff(watches) == 0
    if is_watched.sum() < 2:  # as when each transmission triggers a capture of its own
        return period_of_gaps(gaps[is_watched | ((watches[1:] > 0) & (watches[:-1] > 0))], tick)
    ordered = np.sort(gaps[is_watched & (gaps > 0)])
    jumps = ordered[1:-1] / ordered[:-2]
    if len(jumps) and jumps.max() > _VOLLEY_RATIO:
        opens = np.concatenate([[True], ~is_watched | (gaps > ordered[jumps.argmax()])])
        between = np.diff(starts[opens])[np.diff(watches[opens]) == 0]
        # Where most volleys hold one transmission, the long gaps are outages and not the schedule.
        if len(starts) >= 1.5 * opens.sum() and (period := period_of_gaps(between, tick)):
            return period
    return period_of_gaps(gaps[is_watched], tick)


def period_of_gaps(gaps: Array, tick: float = 0.0) -> float | None:
    """The longest interval of which four gaps in five are a multiple, with no more than two in three lost."""
    gaps = gaps[gaps > 0]
    if len(gaps) < 2:
        return None
    candidates = np.unique(np.sort(gaps)[np.linspace(0, len(gaps) - 1, 33).round().astype(int)])[::-1, None]
    for jitter, ticks, most_chance in _TOLERANCES[:: 1 if tick else 2]:
        periods = candidates
        for _ in range(2):  # the second round has the mean of many gaps to go by
            multiples = np.maximum(np.round(gaps / periods), 1)
            tolerance = np.maximum(
                periods * (jitter * np.sqrt(multiples)).clip(max=max(4 * JITTER, 1.5 * jitter)), ticks * tick
            )
            on_time = np.abs(gaps - multiples * periods) < tolerance
            counted = (on_time * multiples).sum(axis=1, keepdims=True)
            periods = np.where(counted > 0, (on_time @ gaps)[:, None] / counted.clip(min=1), periods)
        hits, ones = on_time.sum(axis=1), (on_time & (multiples == 1)).sum(axis=1)
        # One gap is on time by construction, which leaves the others as evidence.
        share = 2 * (tolerance.min(axis=1) if jitter == JITTER else tolerance.mean(axis=1)) / periods[:, 0]
        chance = bdtrc(hits - 2, len(gaps) - 1, share.clip(max=1))
        is_filled = (ones >= 0.3 * len(gaps)) | ((counted[:, 0] <= 3 * hits) & (ones > 0) & (chance < 1e-3))
        fits = np.flatnonzero((hits >= 0.8 * len(gaps)) & is_filled & (chance < most_chance))
        if len(fits):
            return float(periods[fits[0], 0])
    return None
