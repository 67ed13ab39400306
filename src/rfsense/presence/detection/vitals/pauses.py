"""Pauses in breathing (apnoea): spells in which the waveform stays far shallower than a usual breath."""

import numpy as np

from rfsense.core.series import runs
from rfsense.core.types import Array
from rfsense.presence.detection.vitals.waveform import WAVEFORM_HZ, Waveform, running_mean

#: Apnoea, as clinicians count it, lasts this long.
_SHORTEST_PAUSE_S = 10.0
#: In a pause the movement is under this share of a usual breath's, in power.
_PAUSE_SHARE = 0.04
#: Under this share it is a pause even if it repeats.
_RESIDUE_SHARE = 0.005
#: A pause can show if a usual breath has this many times the power of the noise.
_LEAST_SNR = 10
#: Movement is measured over a breath, but no longer than this, or a slow breather's pause would show late.
_LONGEST_SPAN_S = 4.5
#: A filter passes a frequency nearly whole if its edge is this many times higher.
_EDGE_MARGIN = 1.3
#: A pause goes on through a shorter spell that was lost or disturbed, if it is quiet on both sides.
_LONGEST_UNKNOWN_S = 15


def find_pauses(
    waveform: Waveform, period_s: float, fastest_hz: float = 0.0
) -> list[tuple[float, float]] | None:
    """The start and end in seconds of each spell without a breath; None if noise would hide one.

    Breaths usually take `period_s`, but may come at up to `fastest_hz`.
    """
    span = round(min(period_s, _LONGEST_SPAN_S) * WAVEFORM_HZ)
    # Harmonics can hold all of the movement. A phase has none, so a heartbeat can be left out of it.
    top_hz = max((2 if waveform.is_phase else 3) / period_s, _EDGE_MARGIN * fastest_hz)
    values = waveform.filtered(0, top_hz)
    movement = _detrended_variance(values, span)
    noise = waveform.noise * 2 * waveform.duration_s * top_hz * values.shape[1]
    usual = _usual_breath(movement[waveform.usable], span)
    if usual < _LEAST_SNR * noise:
        return None
    limit = max(_PAUSE_SHARE * usual, 0.1 * noise) + 3 * noise
    is_quiet = running_mean(movement, span // 2 + 1) < limit
    pauses, margin = [], span // 2
    for run in runs(_across_unknown(is_quiet, waveform.usable, span)):
        # A quiet span is quiet to its edges, less the rest that follows every breath.
        first = max(run.start - margin, 0)
        last = min(run.stop + margin, len(values))
        if last - first < max(_SHORTEST_PAUSE_S * WAVEFORM_HZ, 1.6 * span):
            continue
        still_moves = np.median(movement[run]) > _RESIDUE_SHARE * usual + 3 * noise
        if not (still_moves and _repeats(values[run], round(period_s * WAVEFORM_HZ))):
            pauses.append((first / WAVEFORM_HZ, min(last / WAVEFORM_HZ, waveform.duration_s)))
    return pauses


def breathing_samples(waveform: Waveform, pauses: list[tuple[float, float]] | None) -> Array:
    """Flags the usable samples that lie in no pause."""
    breathing, times_s = waveform.usable.copy(), waveform.times_s
    if times_s is None:
        times_s = (np.arange(len(breathing)) + 0.5) / WAVEFORM_HZ
    for start_s, end_s in pauses or ():
        breathing &= (times_s < start_s) | (times_s > end_s)
    return breathing


def _usual_breath(movement: Array, span: int) -> float:
    """The median movement outside pauses, which are told from the depth that two breaths or more reached."""
    ordered = np.sort(movement)
    deep = ordered[-min(2 * span, len(ordered))]
    first_breathing = ordered.searchsorted(_PAUSE_SHARE * deep)
    return float(ordered[(first_breathing + len(ordered)) // 2])


def _across_unknown(is_quiet: Array, usable: Array, span: int) -> Array:
    """The quiet samples, with the short unusable spells between them."""
    is_quiet = is_quiet & usable
    is_unknown = running_mean(~usable, 3 * span // 2 + 2) > 0
    for run in runs(~is_quiet):
        is_inner = run.start > 0 and run.stop < len(is_quiet)
        is_short = run.stop - run.start < _LONGEST_UNKNOWN_S * WAVEFORM_HZ
        is_quiet[run] = is_inner and is_short and is_unknown[run].all()
    return is_quiet


def _detrended_variance(values: Array, length: int) -> Array:
    """The variance about a straight line in the `length` samples around each, summed over the components."""
    length = min(length, len(values))
    steps = np.arange(len(values))[:, None]
    sums = np.zeros((3, len(values) + 1, values.shape[1]))
    np.cumsum([values, values * values, values * steps], axis=1, out=sums[:, 1:])
    mean, square, moment = (sums[:, length:] - sums[:, :-length]) / length
    covariance = moment - mean * (steps[: len(mean)] + (length - 1) / 2)
    of_line = covariance * covariance * 12 / (length**2 - 1)
    variance = np.maximum((square - mean * mean - of_line).sum(axis=1), 0)
    return np.asarray(variance[np.clip(steps[:, 0] - length // 2, 0, len(variance) - 1)])


def _repeats(values: Array, period: int) -> bool:
    """Whether a quiet spell still repeats at about the period: shallow breathing is no pause."""
    if len(values) <= 2 * period:
        return False
    speed = np.diff(values[:, 0])
    speed -= speed.mean()
    correlation = np.correlate(speed, speed, "full")[len(speed) - 1 :] / (speed @ speed + 1e-300)
    trough, crest = correlation[:period].min(), correlation[period * 4 // 5 : period * 4 // 3 + 1].max()
    return bool(trough < -0.3 and crest > 0.2)
