"""Single breaths in a waveform: their rate with its interval, and the pauses between them."""

import math

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.presence.detection.breathing import Rate
from rfsense.presence.detection.rhythm import Rhythm, running_mean
from rfsense.presence.detection.waveform import WAVEFORM_HZ, Waveform
from rfsense.signals.series import runs

#: Apnoea, as clinicians count it, lasts this long.
SHORTEST_PAUSE_S = 10.0
#: In a pause the movement is under this share of a usual breath's, in power.
_PAUSE_SHARE = 0.04
#: Movement is measured over a breath, but no longer than this, or a slow breather's pause would show late.
_LONGEST_SPAN_S = 4.5
#: Whatever a few breaths happen to agree on, the next differ by about this share over their number.
_LEAST_ERROR = 0.25


def count_rate(rhythm: Rhythm, pauses: list[tuple[float, float]]) -> Rate:
    """The rate from the mean time between breaths, with Student's interval for that mean.

    Where harmonics hide the single breaths, it is from the period of the autocorrelation instead.
    """
    waveform, period_s = rhythm.waveform, rhythm.period_s
    breathing = waveform.usable.copy()
    for start_s, end_s in pauses:
        breathing[round(start_s * WAVEFORM_HZ) : round(end_s * WAVEFORM_HZ)] = False
    values = waveform.filtered(0.5 / period_s, 2.2 / period_s)[:, 0]
    counts = [_breath_lengths(sign * values, breathing, period_s) for sign in (1, -1)]
    expected = breathing.sum() / WAVEFORM_HZ / period_s - 1
    counts = [lengths for lengths in counts if len(lengths) >= max(0.6 * expected, 2)]
    # Breaths whose lengths scatter by this share of the period have that autocorrelation.
    scatter = math.sqrt(-2 * math.log(min(rhythm.correlation, 1))) / (2 * math.pi)
    error = math.hypot(3.5 * scatter / math.sqrt(rhythm.cycles), 0.015)
    if counts:
        lengths = min(counts, key=lambda lengths: lengths.std(ddof=1) / len(lengths))
        mean = float(lengths.mean())
        # The time from crest to crest spans halves of two breaths, so it scatters less than a breath does.
        counted = (
            1.6
            * special.stdtrit(len(lengths) - 1, 0.98)
            * lengths.std(ddof=1)
            / math.sqrt(len(lengths))
            / mean
        )
        if abs(mean / period_s - 1) < error and (counted < error or rhythm.cycles < 8):
            # Counting is the more exact of the two, but a shift of posture adds crests.
            apart = abs(mean / period_s - 1)
            period_s, error = (2 * mean + period_s) / 3, math.hypot(counted + apart / 3, 0.015)
    return Rate(1 / period_s, max(error, _LEAST_ERROR / (rhythm.cycles + 1)) / period_s)


def find_pauses(waveform: Waveform, period_s: float) -> list[tuple[float, float]] | None:
    """The start and end in seconds of each spell without a breath; None if noise would hide one."""
    breath, period = (round(span_s * WAVEFORM_HZ) for span_s in (period_s, min(period_s, _LONGEST_SPAN_S)))
    # Harmonics can hold all of the movement. An angle has none, so a heartbeat can be left out of it.
    top_hz = (2 if waveform.angle else 3) / period_s
    values = waveform.filtered(0, top_hz)
    movement = _unrest(values, period)
    noise = waveform.noise * 2 * waveform.duration_s * top_hz * values.shape[1]
    seen = np.sort(movement[waveform.usable])
    # A usual breath is the depth that was reached for two breaths or more, and half the time they went on.
    deep = seen[-min(2 * period, len(seen))]
    usual = float(seen[(seen.searchsorted(_PAUSE_SHARE * deep) + len(seen)) // 2])
    if usual < 10 * noise:
        return None
    limit = max(_PAUSE_SHARE * usual, 0.1 * noise) + 3 * noise
    pauses = []
    quiet = (running_mean(movement, period // 2 + 1) < limit) & waveform.usable
    # A pause goes on through a short spell that was lost or disturbed, if it is quiet on both sides.
    unknown = running_mean(~waveform.usable, 3 * period // 2 + 2) > 0
    for run in runs(~quiet):
        quiet[run] = (
            unknown[run].all() and run.start > 0 and run.stop < len(quiet) and run.stop - run.start < 150
        )
    for run in runs(quiet):
        # A quiet window is quiet to its edges, less the rest that follows every breath.
        first = run.start - period // 2 if run.start > period // 2 else 0
        last = run.stop + period // 2 if run.stop < len(values) - period // 2 else len(values)
        is_long = last - first >= max(SHORTEST_PAUSE_S * WAVEFORM_HZ, 1.6 * period)
        is_faint = np.median(movement[run]) > usual / 200 + 3 * noise and _goes_on(values[run], breath)
        if is_long and not is_faint:
            pauses.append((first / WAVEFORM_HZ, min(last / WAVEFORM_HZ, waveform.duration_s)))
    return pauses


def _unrest(values: Array, length: int) -> Array:
    """The variance about a straight line in the `length` samples around each, summed over the components."""
    length = min(length, len(values))
    steps = np.arange(len(values))[:, None]
    sums = np.zeros((3, len(values) + 1, values.shape[1]))
    np.cumsum([values, values * values, values * steps], axis=1, out=sums[:, 1:])
    mean, square, moment = (sums[:, length:] - sums[:, :-length]) / length
    slope = moment - mean * (steps[: len(mean)] + (length - 1) / 2)
    variance = np.maximum((square - mean * mean - slope * slope * 12 / (length**2 - 1)).sum(axis=1), 0)
    return np.asarray(variance[np.minimum(np.maximum(steps[:, 0] - length // 2, 0), len(variance) - 1)])


def _goes_on(values: Array, period: int) -> bool:
    """Whether a quiet spell still repeats at about the period: shallow breathing is no pause."""
    if len(values) <= 2 * period:
        return False
    speed = np.diff(values[:, 0])
    speed -= speed.mean()
    likeness = np.correlate(speed, speed, "full")[len(speed) - 1 :] / (speed @ speed + 1e-300)
    return bool(
        likeness[:period].min() < -0.3 and likeness[period * 4 // 5 : period * 4 // 3 + 1].max() > 0.2
    )


def _breath_lengths(values: Array, breathing: Array, period_s: float) -> Array:
    """The seconds from each crest to the next, where they are about a period apart and nothing came between."""
    reach = max(round(0.35 * period_s * WAVEFORM_HZ), 1)
    is_top = (values[1:-1] >= values[:-2]) & (values[1:-1] > np.maximum(values[2:], 0)) & breathing[1:-1]
    crests = is_top.nonzero()[0] + 1
    crests = crests[(crests >= reach) & (crests < len(values) - reach)]
    crests = crests[values[crests + np.arange(-reach, reach + 1)[:, None]].max(axis=0) <= values[crests]]
    before, at, after = values[crests - 1], values[crests], values[crests + 1]
    times = (crests + (after - before) / np.maximum(4 * at - 2 * before - 2 * after, 1e-300)) / WAVEFORM_HZ
    lengths, unbroken = np.diff(times), np.diff(np.cumsum(~breathing)[crests]) == 0
    return np.asarray(lengths[unbroken & (np.abs(lengths / period_s - 1) < 0.42)])
