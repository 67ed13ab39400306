"""`detect`: a whole recording, from its file to one answer and a timeline."""

import math
from dataclasses import replace

import numpy as np

from rfsense.core.checks import check_choice, resolve_pfa
from rfsense.core.errors import InputError
from rfsense.core.types import Array, PathLike, Progress
from rfsense.presence.detection.spectrum import HIGHEST_HZ
from rfsense.presence.detection.verdicts import Search, judge, searched_bins
from rfsense.presence.methods import AHPD_METHODS, DEFAULT_METHOD, DEFAULT_PFA, METHODS
from rfsense.presence.paper.ahpd import ahpd_presence
from rfsense.presence.paper.model import Model, load_model
from rfsense.presence.result import Detection, PresenceResult, Verdict
from rfsense.presence.sensors.frames import Frames, Layout, open_frames
from rfsense.recordings import RecordingLike
from rfsense.signals.series import equal_parts

#: Frames are analysed in stretches of at most this long and about this many values, which bounds memory.
_LONGEST_S, _MOST_VALUES = 600.0, 1 << 24
_TIMELINE_STEP_S = 30.0
#: The share of the false-alarm probability for someone who shows in one step of the timeline only.
_PASSING_SHARE = 0.05


def detect(
    recording: RecordingLike,
    frame_rate: float | None = None,
    *,
    pfa: float | None = None,
    false_alarms_per_hour: float | None = None,
    within: tuple[float, float] | None = None,
    layout: Layout | None = None,
    method: str = DEFAULT_METHOD,
    model: Model | PathLike | None = None,
    progress: Progress | None = None,
) -> PresenceResult:
    """Say whether someone is breathing in a radar recording, where, and how fast.

    H0: the frames hold still echoes, machines and noise, and the radar may drift, shake or change its gain.
    H1: some range also holds breathing of 6 to 70 a minute. One test is one recording.

    Args:
        recording: A path, a recording or an array: (frames, range bins), real or complex, or
            (frames, sweeps, range bins).
        frame_rate: Frames a second. Needed unless the file states it.
        pfa: The chance of a detection in an empty recording; 1e-3 by default.
        false_alarms_per_hour: The same, for recordings like this one made end to end.
        within: The nearest and farthest range to search: metres if the range axis is known, else bins.
        layout: The range axis and the order of the axes, where the file does not tell.
        method: ``breathing``, or the published ``ahpd`` or ``ahpd-corrected``, which set no false-alarm rate.
        model: What `train` returned, or its file, to use in place of `method`.
        progress: Called with the frames done and their total.

    Returns:
        The status, the people found, and for a recording of a minute or more a timeline.

    Example:
        >>> from rfsense import presence
        >>> scene = presence.simulate([presence.Person(range_m=2.4, breaths_per_minute=12)], seed=1)
        >>> layout = presence.Layout(bin_length=scene.bin_length)
        >>> result = presence.detect(scene.samples, scene.frame_rate, layout=layout)
        >>> result.status, [(round(d.range_m, 1), round(d.breaths_per_minute)) for d in result.detections]
        ('detected', [(2.4, 12)])
    """
    layout = layout or Layout()
    check_choice(method, METHODS, "`method`")
    frames = open_frames(recording, layout.axes)
    if model is not None:
        if method != DEFAULT_METHOD or within is not None:
            raise InputError("a model judges whole frames in its own way; leave out `method` and `within`")
        trained = model if isinstance(model, Model) else load_model(model)
        known_rate = frames.frame_rate(frame_rate) if frame_rate is not None else None
        return trained.detect(frames, known_rate, frames.ranges(layout))
    rate, ranges = frames.frame_rate(frame_rate), frames.ranges(layout)
    search = Search(rate, ranges, searched_bins(within, frames.bins, ranges))
    if method in AHPD_METHODS:
        return ahpd_presence(frames, search, method)
    pfa = resolve_pfa(pfa, false_alarms_per_hour, rate / frames.count, DEFAULT_PFA)
    verdict, timeline = _survey(frames, search, pfa, progress)
    warnings = [*frames.warnings, *verdict.warnings]
    if within is not None and ranges is None:
        warnings.append(
            "the range axis is unknown, so `within` was read as bins {} to {}".format(*search.bins)
        )
    if rate < 2 * HIGHEST_HZ:
        warnings.append(f"at this frame rate, breathing faster than {28 * rate:.0f} a minute is miscounted")
    return PresenceResult(
        source=frames.recording.source,
        method=method,
        basis="approximate",
        pfa=pfa,
        tests=1,
        detections=verdict.detections,
        status=verdict.status,
        reason=verdict.reason,
        weakest_breathing=verdict.weakest_breathing,
        frame_rate=rate,
        duration_s=frames.count / rate,
        machines=verdict.machines,
        timeline=timeline,
        view=verdict.view,
        warnings=tuple(warnings),
    )


def _survey(
    frames: Frames, search: Search, pfa: float, progress: Progress | None
) -> tuple[Verdict, list[Verdict]]:
    """The verdict on a whole recording, and its timeline."""
    per_frame = math.prod(frames.recording.shape) // frames.count
    longest = max(min(_LONGEST_S * search.frame_rate, _MOST_VALUES / per_frame), 20 * search.frame_rate)
    count = math.ceil(frames.count / longest)
    is_long = frames.count >= 2 * _TIMELINE_STEP_S * search.frame_rate
    best: Verdict | None = None
    timeline: list[Verdict] = []
    for start, stop in equal_parts(frames.count, count):
        block = frames.read(start, stop)
        steps = max(int(len(block) / (_TIMELINE_STEP_S * search.frame_rate)), 1) if is_long else 0
        moments = [judge(block[a:b], start + a, search, pfa) for a, b in equal_parts(len(block), steps)]
        verdict = _discounted(_judge_stretch(block, start, search, pfa / count, moments), count, pfa)
        best = verdict if best is None else _combined(best, verdict, frames.bins)
        timeline += [_without_pictures(moment) for moment in moments]
        if progress:
            progress(stop, frames.count)
    assert best is not None
    return best, timeline


def _judge_stretch(block: Array, start: int, search: Search, pfa: float, moments: list[Verdict]) -> Verdict:
    """Judge the calm part of a stretch. If nobody shows there, someone may still show in a part of it."""
    first, last = _calm_part(block, search.frame_rate)
    verdict = judge(block[first:last], start + first, search, pfa)
    if last - first < len(block):
        note = (
            f"the scene was restless, so the answer rests on {verdict.start_s:.0f} to {verdict.end_s:.0f} s"
        )
        verdict = replace(verdict, warnings=(*verdict.warnings, note))
        if not (verdict.detections or moments):
            moments = [judge(block, start, search, pfa)]
    if verdict.detections:
        return verdict
    passing = [
        _discounted(moment, len(moments) / _PASSING_SHARE, pfa) for moment in moments if moment.detections
    ]
    seen = min((moment for moment in passing if moment.detections), key=_least_p_value, default=None)
    if seen is None:
        return verdict
    return replace(
        seen,
        warnings=(
            *seen.warnings,
            f"seen best from {seen.start_s:.0f} to {seen.end_s:.0f} s, and not throughout",
        ),
    )


def _calm_part(block: Array, frame_rate: float) -> tuple[int, int]:
    """The longest run of frames without a violent change, such as the operator walking off, if it is most."""
    second = round(frame_rate)
    seconds = (len(block) - 1) // second
    if seconds < 19:
        return 0, len(block)
    stride = max(second // 8, 1)
    changes = [
        np.abs(block[at + 1 : at + second + 1 : stride] - block[at : at + second : stride]).mean()
        for at in range(0, seconds * second, second)
    ]
    restless = np.flatnonzero(np.array(changes) > 3 * np.median(changes))
    starts, stops = np.r_[0, (restless + 2) * second], np.r_[(restless - 1) * second, len(block)]
    longest = np.argmax(stops - starts)
    first, last = int(starts[longest]), int(stops[longest])
    return (first, last) if 2 * (last - first) >= len(block) else (0, len(block))


def _discounted(verdict: Verdict, looks: float, pfa: float) -> Verdict:
    """A verdict's detections that remain significant when it is one of many looks (Bonferroni)."""
    if looks == 1:
        return verdict
    raised = [replace(found, p_value=(found.p_value or 0) * looks) for found in verdict.detections]
    return replace(
        verdict, detections=tuple(found for found in raised if (found.p_value or 0) <= pfa * (1 + 1e-9))
    )


def _least_p_value(verdict: Verdict) -> float:
    return min(found.p_value or 0 for found in verdict.detections)


def _combined(one: Verdict, other: Verdict, bins: int) -> Verdict:
    """Two stretches as one: everyone seen in either; else doubt; else the less sensitive of the two."""
    if one.detections and other.detections:
        people: list[Detection] = []
        for found in sorted((*one.detections, *other.detections), key=lambda found: -(found.snr_db or 0)):
            if all(
                abs((found.range_bin or 0) - (known.range_bin or 0)) > max(bins // 30, 2) for known in people
            ):
                people.append(found)
        return replace(one if people[0] in one.detections else other, detections=tuple(people))

    def weight(verdict: Verdict) -> tuple[bool, bool, float]:
        weakest = verdict.weakest_breathing
        return bool(verdict.detections), verdict.reason is not None, weakest.amplitude if weakest else 0

    return max(one, other, key=weight)


def _without_pictures(verdict: Verdict) -> Verdict:
    detections = tuple(replace(found, waveform=None) for found in verdict.detections)
    return replace(verdict, view=None, detections=detections)
