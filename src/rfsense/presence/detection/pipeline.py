"""`detect`: a whole recording, from its file to one answer and a timeline."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from rfsense.core.checks import check_choice, resolve_pfa
from rfsense.core.errors import InputError
from rfsense.core.status import Status
from rfsense.core.types import Array, PathLike, Progress
from rfsense.presence.detection.spectrum import HIGHEST_HZ
from rfsense.presence.detection.verdicts import Search, judge, make_search
from rfsense.presence.detection.watch import Watch
from rfsense.presence.methods import AHPD_METHODS, DEFAULT_METHOD, DEFAULT_PFA, METHODS
from rfsense.presence.paper.ahpd import ahpd_presence
from rfsense.presence.paper.model import Model, load_model
from rfsense.presence.result import Detection, Pause, PresenceResult, Verdict
from rfsense.presence.sensors.frames import Frames, open_frames
from rfsense.presence.sensors.range_axis import Layout
from rfsense.recordings import RecordingLike
from rfsense.recordings import open as open_recording
from rfsense.signals.series import equal_parts

#: Frames are analysed in stretches of at most this long and about this many values, which bounds memory.
_LONGEST_S, _MOST_VALUES = 600.0, 1 << 24
_TIMELINE_STEP_S, _SEAM_S = 30.0, 45.0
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
    sensor: str | None = None,
    fixed: bool = False,
    method: str = DEFAULT_METHOD,
    model: Model | PathLike | None = None,
    progress: Progress | None = None,
) -> PresenceResult:
    """Say whether someone breathes or moves in a recording, where, and how fast they breathe.

    H0: the frames hold still echoes, machines, hum and noise, and the radar may drift, shake or change its gain.
    H1: some range also holds breathing of 6 to 120 a minute, or someone who moves. One test is one recording.

    Several statistics share the false-alarm probability. A walk is a count of even strides (a binomial law), and other
    motion the variance within half a second (a Gamma law). Strong breathing is the autocorrelation of the chest's
    waveform (a simulated law). Weak breathing is a spectral line or band over a model of the noise (F laws).

    Args:
        recording: A path, a recording or an array, real or complex, with the axes that `sensor` names.
        frame_rate: Frames a second. Needed unless the file states it or has time stamps.
        pfa: The chance of a detection in an empty recording; 1e-3 by default.
        false_alarms_per_hour: The same, for recordings like this one made end to end. None by default.
        within: The nearest and farthest range to search: metres if the range axis is known, else bins. All by
            default.
        layout: The range axis and the order of the axes, where the file does not tell. By default the file alone
            does.
        sensor: ``pulsed`` for (frames, [sweeps,] range bins), ``cw`` for one series, ``fmcw`` for
            (frames, [[antennas,] chirps,] beat samples), or ``csi`` for (packets, [antennas,] subcarriers). By
            default it is what the file says, else ``cw`` for a vector and ``pulsed`` for anything else.
        fixed: The radar does not move, so an echo that moves alone is no wall; False by default.
        method: ``breathing`` (the default), or the published ``ahpd`` or ``ahpd-corrected``, which set no
            false-alarm rate.
        model: What `train` returned, or its file, to use in place of `method`; none by default.
        progress: Called with the frames done and their total; none by default.

    Returns:
        The status, the people found, and for a recording of a minute or more a timeline.

    References:
        For ``ahpd``: Jiya, Oluwafemi and Ajisegiri, "Optimized human detection in NLOS scenarios using hybrid
        dimensionality reduction and SVM with UWB signals", TELKOMNIKA 23(5), 2025. The default is rfsense's own,
        and the manual's page on presence describes it.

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
    is_default = model is None and method == DEFAULT_METHOD
    if not is_default and sensor not in (None, "pulsed"):
        raise InputError("the paper's methods take a pulsed radar's frames; leave out `sensor`")
    frames = open_frames(recording, layout.axes, sensor if is_default else "pulsed")
    if model is not None:
        if method != DEFAULT_METHOD or within is not None:
            raise InputError("a model judges whole frames in its own way; leave out `method` and `within`")
        trained = model if isinstance(model, Model) else load_model(model)
        known_rate = frames.frame_rate(frame_rate) if frame_rate is not None else None
        return trained.detect(frames, known_rate, frames.ranges(layout))
    rate, ranges = frames.frame_rate(frame_rate), frames.ranges(layout)
    search = make_search(rate, frames.bins, ranges, within, frames.front_end, fixed)
    if method in AHPD_METHODS:
        return ahpd_presence(frames, search, method)
    pfa = resolve_pfa(pfa, false_alarms_per_hour, rate / frames.slots, DEFAULT_PFA)
    others = list(frames.recording.metadata.get("other_frames", ())) if frames.recording.paths else []
    search, share = replace(search, noise=frames.sweep_noise()), pfa / (1 + len(others))
    verdict, timeline = _judge_recording(frames, search, share, progress)
    # A file of several sessions or sensors is not empty if only its largest is.
    for name in others * (not verdict.detections):
        other = open_recording(frames.recording.source, var=str(name))
        with suppress(InputError):  # its frames may be too slow, or lie outside `within`
            found = detect(other, frame_rate, pfa=share, within=within, layout=layout, fixed=fixed)
            if found.present:
                return replace(found, pfa=pfa, warnings=(f"this is the answer for {name}", *found.warnings))
    warnings = [*frames.warnings, *verdict.warnings]
    if within is not None and ranges is None:
        warnings.append(
            "the range axis is unknown, so `within` was read as bins {} to {}".format(*search.bins)
        )
    if 1 <= rate < 2 * HIGHEST_HZ:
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
        duration_s=frames.slots / rate,
        sensor=frames.front_end.sensor,
        machines=verdict.machines,
        timeline=timeline,
        view=verdict.view,
        warnings=tuple(warnings),
    )


def _judge_recording(
    frames: Frames, search: Search, pfa: float, progress: Progress | None
) -> tuple[Verdict, list[Verdict]]:
    """The verdict on a whole recording, and its timeline."""
    rate, total = search.frame_rate, frames.slots
    longest = max(min(_LONGEST_S * rate, _MOST_VALUES / frames.front_end.width(frames.shape)), 20 * rate)
    count = math.ceil(total / longest)
    watch = Watch(search)
    best: Verdict | None = None
    timeline: list[Verdict] = []
    for start, stop in equal_parts(total, count):
        block = frames.read_slots(start, stop)
        parts = (
            max(int(len(block) / (_TIMELINE_STEP_S * rate)), 1) if total >= 2 * _TIMELINE_STEP_S * rate else 0
        )
        moments = []
        for first, last in equal_parts(len(block), parts):
            moments.append(judge(block[first:last], start + first, search, pfa))
            timeline.append(_without_pictures(moments[-1]))
        verdict = _discounted(_judge_stretch(block, start, search, pfa / count, moments), count, pfa)
        if count > 1:
            verdict = watch.update(verdict, block, start)
        best = (
            verdict
            if best is None
            else _combined(_with_seam(best, frames, start, search, pfa), verdict, search)
        )
        if progress:
            progress(stop, total)
    assert best is not None
    return best, [_within_pauses(step, best, search) for step in timeline]


def _with_seam(verdict: Verdict, frames: Frames, seam: int, search: Search, pfa: float) -> Verdict:
    """`verdict`, which ends at frame `seam`, with any pause that runs across that frame."""
    reach, seam_s = round(_SEAM_S * search.frame_rate), seam / search.frame_rate
    if not verdict.detections or reach > seam:
        return verdict
    around = judge(
        frames.read_slots(seam - reach, min(seam + reach, frames.slots)), seam - reach, search, pfa
    )
    people = list(verdict.detections)
    for found in around.detections:
        across = tuple(pause for pause in found.pauses or () if pause.start_s < seam_s + 1 < pause.end_s + 2)
        for at, known in enumerate(people):
            if across and search.is_near(found, known):
                people[at] = replace(known, pauses=_joined_pauses(known.pauses or (), across))
    return replace(verdict, detections=tuple(people))


def _within_pauses(step: Verdict, whole: Verdict, search: Search) -> Verdict:
    """A step of the timeline, in which anyone who does not breathe for most of it is listed so, without a rate."""
    for person in whole.detections:
        for pause in person.pauses or ():
            if min(pause.end_s, step.end_s) - max(pause.start_s, step.start_s) > 0.7 * (
                step.end_s - step.start_s
            ):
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
        if pauses and pause.start_s <= pauses[-1].end_s + 1:
            last = pauses.pop()
            pause = Pause(min(last.start_s, pause.start_s), max(last.end_s, pause.end_s), pause.ongoing)
        pauses.append(pause)
    return tuple(pauses)


def _judge_stretch(block: Array, start: int, search: Search, pfa: float, moments: list[Verdict]) -> Verdict:
    """Judge a stretch. If nobody shows in the whole, someone may still show in one of its `moments`."""
    verdict = judge(block, start, search, pfa)
    if verdict.detections:
        return verdict
    passing = [
        _discounted(moment, len(moments) / _PASSING_SHARE, pfa) for moment in moments if moment.detections
    ]
    seen = min((moment for moment in passing if moment.detections), key=_least_p_value, default=None)
    if seen is None:
        return verdict
    note = f"seen best from {seen.start_s:.0f} to {seen.end_s:.0f} s, and not throughout"
    return replace(seen, warnings=(*seen.warnings, note))


def _discounted(verdict: Verdict, looks: float, pfa: float) -> Verdict:
    """A verdict's detections that remain significant when it is one of many looks (Bonferroni)."""
    if looks == 1 or not verdict.detections:
        return verdict
    raised = [replace(found, p_value=(found.p_value or 0) * looks) for found in verdict.detections]
    kept = tuple(found for found in raised if (found.p_value or 0) <= pfa * (1 + 1e-9))
    return replace(verdict, detections=kept, status=Status.of(bool(kept), conclusive=True))


def _least_p_value(verdict: Verdict) -> float:
    return min(found.p_value or 0 for found in verdict.detections)


def _combined(one: Verdict, later: Verdict, search: Search) -> Verdict:
    """Two stretches as one: everyone seen in either; else doubt; else the less sensitive of the two."""
    if one.detections and later.detections:
        people = list(one.detections)
        for found in later.detections:
            same = (
                at
                for at, known in enumerate(people)
                if search.is_near(found, known) or (found.track and known.track)
            )
            if (at := next(same, None)) is None:
                people.append(found)
            else:
                people[at] = _continued(people[at], found)
        people.sort(key=lambda found: -(found.snr_db or 0))
        warnings = tuple(dict.fromkeys((*one.warnings, *later.warnings)))
        return replace(one, detections=tuple(people), warnings=warnings)

    def weight(verdict: Verdict) -> tuple[bool, bool, float]:
        weakest = verdict.weakest_breathing
        return bool(verdict.detections), verdict.reason is not None, weakest.amplitude if weakest else 0

    return max(one, later, key=weight)


def _continued(known: Detection, later: Detection) -> Detection:
    """One person over two stretches: the clearer of the two accounts, with all pauses, tracks and waveforms."""
    clearer = max(later, known, key=lambda found: (found.breaths_per_minute is not None, found.snr_db or 0))
    traced = [
        np.array([each.waveform_times_s, each.waveform])
        for each in (known, later)
        if each.waveform is not None
    ]
    times, waveform = np.hstack(traced) if traced else (None, None)
    intervals = [end for found in (known, later) for end in found.breaths_per_minute_interval or ()]
    return replace(
        clearer,
        breaths_per_minute_interval=(min(intervals), max(intervals)) if intervals else None,
        pauses=None
        if known.pauses is None and later.pauses is None
        else _joined_pauses(known.pauses or (), later.pauses or ()),
        track=(*known.track, *later.track),
        waveform=waveform,
        waveform_times_s=times,
    )


def _without_pictures(verdict: Verdict) -> Verdict:
    detections = tuple(replace(found, waveform=None, waveform_times_s=None) for found in verdict.detections)
    return replace(verdict, view=None, detections=detections)
