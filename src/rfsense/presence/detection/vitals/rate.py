"""The rate of breathing whose single breaths can be counted, with its interval."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.presence.detection.vitals.pauses import breathing_samples
from rfsense.presence.detection.vitals.rhythm import Rhythm
from rfsense.presence.detection.vitals.waveform import WAVEFORM_HZ

#: Whatever a few breaths happen to agree on, the next differ by about this share over their number.
_LEAST_ERROR = 0.25
#: No rate is known better than to this share.
_RESOLUTION = 0.015
#: The time from crest to crest spans halves of two breaths, so it scatters this many times less than a breath does.
_CREST_SMOOTHING = 1.6
#: Two crests are one breath apart if their distance is within this share of the period.
_TOLERANCE = 0.42


@dataclass(frozen=True)
class Rate:
    """A mean breathing frequency, and the half-width of its interval."""

    hz: float
    margin_hz: float


def count_rate(rhythm: Rhythm, pauses: list[tuple[float, float]]) -> Rate:
    """The rate from the mean time between breaths, with Student's interval for that mean.

    Where harmonics hide the single breaths, it is from the period of the autocorrelation instead.
    """
    period_s = rhythm.period_s
    # Breaths whose lengths scatter by this share of the period have that autocorrelation.
    scatter = math.sqrt(-2 * math.log(min(rhythm.correlation, 1))) / (2 * math.pi)
    error = math.hypot(3.5 * scatter / math.sqrt(rhythm.cycles), _RESOLUTION)
    if (lengths := _most_even_breaths(rhythm, pauses)) is not None:
        mean_s = float(lengths.mean())
        standard_error = lengths.std(ddof=1) / math.sqrt(len(lengths)) / mean_s
        counted_error = _CREST_SMOOTHING * special.stdtrit(len(lengths) - 1, 0.98) * standard_error
        apart = abs(mean_s / period_s - 1)
        if apart < error and (counted_error < error or rhythm.cycles < 8):
            # Counting is the more exact of the two, but a shift of posture adds crests.
            period_s = (2 * mean_s + period_s) / 3
            error = math.hypot(counted_error + apart / 3, _RESOLUTION)
    # A tracked clock takes a share out of each breath's deviation. That goes with what is left, so the two add.
    paces = rhythm.waveform.paces[breathing_samples(rhythm.waveform, pauses)]
    spread = float(paces.std()) if paces.size else 0.0
    error += float(special.stdtrit(rhythm.cycles, 0.98)) * spread / math.sqrt(rhythm.cycles)
    return Rate(1 / period_s, max(error, _LEAST_ERROR / (rhythm.cycles + 1)) / period_s)


def _most_even_breaths(rhythm: Rhythm, pauses: list[tuple[float, float]]) -> Array | None:
    """The breaths' lengths from crests or from troughs, whichever are more even; None if too many are missed."""
    waveform, period_s = rhythm.waveform, rhythm.period_s
    breathing = breathing_samples(waveform, pauses)
    values = waveform.filtered(0.5 / period_s, 2.2 / period_s)[:, 0]
    expected = breathing.sum() / WAVEFORM_HZ / period_s - 1
    both = [_breath_lengths(sign * values, breathing, period_s) for sign in (1, -1)]
    complete = [lengths for lengths in both if len(lengths) >= max(0.6 * expected, 2)]
    return min(complete, key=lambda lengths: lengths.std(ddof=1) / len(lengths), default=None)


def _breath_lengths(values: Array, breathing: Array, period_s: float) -> Array:
    """The seconds from each crest to the next, where they are about a period apart and nothing came between."""
    inner = values[1:-1]
    is_top = (inner >= values[:-2]) & (inner > np.maximum(values[2:], 0)) & breathing[1:-1]
    crests = is_top.nonzero()[0] + 1
    # A crest is the highest point within a third of a period.
    reach = max(round(0.35 * period_s * WAVEFORM_HZ), 1)
    crests = crests[(crests >= reach) & (crests < len(values) - reach)]
    crests = crests[values[crests + np.arange(-reach, reach + 1)[:, None]].max(axis=0) <= values[crests]]
    before, at, after = values[crests - 1], values[crests], values[crests + 1]
    times = (crests + (after - before) / np.maximum(4 * at - 2 * before - 2 * after, 1e-300)) / WAVEFORM_HZ
    lengths = np.diff(times)
    is_unbroken = np.diff(np.cumsum(~breathing)[crests]) == 0
    return np.asarray(lengths[is_unbroken & (np.abs(lengths / period_s - 1) < _TOLERANCE)])
