"""A whole recording, judged in segments of bounded size and stitched into one verdict and a timeline."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.series import equal_parts
from rfsense.core.status import Status
from rfsense.core.types import Array, Progress
from rfsense.presence.detection.pause_tracker import PauseTracker
from rfsense.presence.detection.search import Search
from rfsense.presence.detection.verdicts import judge
from rfsense.presence.result import Detection, Pause, Verdict
from rfsense.presence.sensors.frames import Frames

#: A segment is at most this long and has about this many values at most, which bounds memory.
_LONGEST_S, _MOST_VALUES = 600.0, 1 << 24
#: However wide the frames, a segment may be this long.
_SHORTEST_S = 20
_TIMELINE_STEP_S = 30.0
#: This much on either side of the seam between two segments is judged again, for a pause that runs across it.
_SEAM_S = 45.0
#: Pauses that are no further apart than this are one.
_TOUCHING_S = 1
#: A waveform's samples are no further apart than this, even at the lowest frame rate.
_LONGEST_STEP_S = 1.5
#: The share of the false-alarm probability for someone who shows in one step of the timeline only.
_PASSING_SHARE = 0.05
#: A step of the timeline lies in a pause that covers this share of it.
_MOSTLY = 0.7


def judge_recording(
    frames: Frames, search: Search, pfa: float, progress: Progress | None
) -> tuple[Verdict, list[Verdict]]:
    """The verdict on a whole recording, and its timeline."""
    rate, total = search.frame_rate, frames.slots
    fitting = _MOST_VALUES / frames.front_end.width(frames.shape)
    count = math.ceil(total / max(min(_LONGEST_S * rate, fitting), _SHORTEST_S * rate))
    has_timeline = total >= 2 * _TIMELINE_STEP_S * rate
    tracker = PauseTracker(search)
    whole: Verdict | None = None
    timeline: list[Verdict] = []
    is_all_nan = total > 0
    for start, stop in equal_parts(total, count):
        block = frames.read_slots(start, stop)
        is_all_nan = is_all_nan and bool(np.isnan(block[:, 0]).all())
        steps = _judge_steps(block, start, search, pfa) if has_timeline else []
        timeline += map(_without_arrays, steps)
        verdict = judge(block, start, search, pfa / count)
        if not verdict.detections:
            verdict = _best_step(steps, pfa / count) or verdict
        if count > 1:
            verdict = tracker.update(_bonferroni(verdict, count, pfa), block, start)
        if whole is not None:
            verdict = _combined(_with_seam(whole, frames, start, search, pfa), verdict, search)
        whole = verdict
        if progress:
            progress(stop, total)
    if is_all_nan:
        raise InputError("every frame is NaN; check the logger, or that the format is right")
    assert whole is not None
    return whole, [_with_pauses(step, whole, search) for step in timeline]


def _judge_steps(block: Array, start: int, search: Search, pfa: float) -> list[Verdict]:
    """The steps of the timeline in a block that starts at frame `start`."""
    count = max(int(len(block) / (_TIMELINE_STEP_S * search.frame_rate)), 1)
    return [
        judge(block[first:last], start + first, search, pfa) for first, last in equal_parts(len(block), count)
    ]


def _best_step(steps: list[Verdict], pfa: float) -> Verdict | None:
    """The step that shows someone most clearly, if that is significant among so many."""
    corrected = [_bonferroni(step, len(steps) / _PASSING_SHARE, pfa) for step in steps]
    significant = [step for step in corrected if step.detections]
    if not significant:
        return None
    best = min(significant, key=lambda step: min(found.p_value or 0 for found in step.detections))
    note = f"seen best from {best.start_s:.0f} to {best.end_s:.0f} s, and not throughout"
    return replace(best, warnings=(*best.warnings, note))


def _bonferroni(verdict: Verdict, tests: float, pfa: float) -> Verdict:
    """A verdict with the detections that remain significant when it is one of so many `tests`."""
    if not verdict.detections:
        return verdict
    raised = [replace(found, p_value=(found.p_value or 0) * tests) for found in verdict.detections]
    kept = tuple(found for found in raised if (found.p_value or 0) <= pfa * (1 + 1e-9))
    return replace(verdict, detections=kept, status=Status.of(bool(kept), conclusive=True))


def _with_seam(verdict: Verdict, frames: Frames, seam: int, search: Search, pfa: float) -> Verdict:
    """`verdict`, which ends at frame `seam`, with any pause that runs across that frame."""
    reach, seam_s = round(_SEAM_S * search.frame_rate), seam / search.frame_rate
    if not verdict.detections or reach > seam:
        return verdict
    block = frames.read_slots(seam - reach, min(seam + reach, frames.slots))
    people = list(verdict.detections)
    for found in judge(block, seam - reach, search, pfa).detections:
        pauses = found.pauses or ()
        across = [pause for pause in pauses if pause.overlap_s(seam_s - _TOUCHING_S, seam_s + _TOUCHING_S)]
        for at, known in enumerate(people):
            if across and search.is_near(found, known):
                people[at] = replace(known, pauses=_joined_pauses(known.pauses or (), across))
    return replace(verdict, detections=tuple(people))


def _with_pauses(step: Verdict, whole: Verdict, search: Search) -> Verdict:
    """A step of the timeline, in which anyone who does not breathe for most of it is listed so, without a rate."""
    for person in whole.detections:
        for pause in person.pauses or ():
            if pause.overlap_s(step.start_s, step.end_s) > _MOSTLY * (step.end_s - step.start_s):
                others = [found for found in step.detections if not search.is_near(found, person)]
                still = Detection(
                    range_bin=person.range_bin,
                    range_m=person.range_m,
                    breaths_per_minute=None,
                    pauses=(pause,),
                )
                step = Verdict(
                    start_s=step.start_s,
                    end_s=step.end_s,
                    status=Status.DETECTED,
                    detections=(still, *others),
                )
    return step


def _joined_pauses(earlier: Sequence[Pause], later: Sequence[Pause]) -> tuple[Pause, ...]:
    """Two lists as one, with pauses that touch made one. Only one of the later list can be ongoing."""
    pauses: list[Pause] = []
    for pause in (*(replace(pause, ongoing=False) for pause in earlier), *later):
        if pauses and pause.start_s <= pauses[-1].end_s + _TOUCHING_S:
            last = pauses.pop()
            pause = Pause(min(last.start_s, pause.start_s), max(last.end_s, pause.end_s), pause.ongoing)
        pauses.append(pause)
    return tuple(pauses)


def _combined(earlier: Verdict, later: Verdict, search: Search) -> Verdict:
    """Two segments as one: everyone seen in either; else doubt; else the less sensitive of the two."""
    if not (earlier.detections and later.detections):
        return max(earlier, later, key=_precedence)
    people = list(earlier.detections)
    for found in later.detections:
        for at, known in enumerate(people):
            if search.is_near(found, known) or (found.track and known.track):
                people[at] = _continued(known, found)
                break
        else:
            people.append(found)
    people.sort(key=lambda found: -(found.snr_db or 0))
    warnings = tuple(dict.fromkeys((*earlier.warnings, *later.warnings)))
    return replace(earlier, detections=tuple(people), warnings=warnings)


def _precedence(verdict: Verdict) -> tuple[bool, bool, float]:
    weakest = verdict.weakest_breathing
    return bool(verdict.detections), verdict.reason is not None, weakest.amplitude if weakest else 0


def _continued(known: Detection, later: Detection) -> Detection:
    """One person over two segments: the clearer account, with the mean rate and all pauses, tracks and waveforms."""
    both = known, later
    clearer = max(later, known, key=lambda found: (found.breaths_per_minute is not None, found.snr_db or 0))
    traces = [np.array([each.waveform_times_s, each.waveform]) for each in both if each.waveform is not None]
    times, waveform = np.hstack(traces) if traces else (None, None)
    ends = [end for each in both for end in each.breaths_per_minute_interval or ()]
    rate, seconds = clearer.breaths_per_minute, [_counted_s(each) for each in both]
    if all(seconds):
        rate = float(np.average([each.breaths_per_minute or 0 for each in both], weights=seconds))
    pauses = None
    if known.pauses is not None or later.pauses is not None:
        pauses = _joined_pauses(known.pauses or (), later.pauses or ())
    return replace(
        clearer,
        breaths_per_minute=rate,
        breaths_per_minute_interval=(min(ends), max(ends)) if ends else None,
        pauses=pauses,
        track=(*known.track, *later.track),
        waveform=waveform,
        waveform_times_s=times,
    )


def _counted_s(person: Detection) -> float:
    """The time over which a person's rate was measured."""
    times = person.waveform_times_s
    if person.breaths_per_minute is None or times is None:
        return 0.0
    steps = np.diff(times)
    # Longer steps are gaps, in which the person was out of view.
    seen_s = steps[steps <= _LONGEST_STEP_S].sum()
    return float(max(seen_s - sum(pause.overlap_s(times[0], times[-1]) for pause in person.pauses or ()), 0))


def _without_arrays(verdict: Verdict) -> Verdict:
    detections = tuple(replace(found, waveform=None, waveform_times_s=None) for found in verdict.detections)
    return replace(verdict, view=None, detections=detections)
