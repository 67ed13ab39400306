"""The verdict on one stretch of frames, in the recording's own bins, metres and seconds."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.status import Status
from rfsense.core.types import Array
from rfsense.core.units import to_db
from rfsense.presence.detection.analysis import Analysis, analyse
from rfsense.presence.detection.people import Finding
from rfsense.presence.detection.stretch import SHORTEST_STAY_S, Stretch
from rfsense.presence.detection.weak import WeakSearch
from rfsense.presence.result import Detection, Machine, Pause, Position, Sensitivity, Verdict, View
from rfsense.presence.sensors.front_ends import FrontEnd
from rfsense.presence.sensors.gaps import blank_frames, bridged, longest_part
from rfsense.signals.series import runs, squared

SHORTEST_S, FEWEST_FRAMES = 5.0, 20
#: Motion can show in less, and at frame rates that are too low for breathing.
_SHORTEST_FOR_MOTION_S, _FEWEST_FOR_MOTION, _SLOWEST_FOR_BREATHING_HZ = 2.0, 8, 1.0
#: A longer gap hides part of a breath, and a line across it would break the rhythm.
_LONGEST_BRIDGE_S, _MOST_BLANK = 1.0, 0.3
#: A continuous-wave series is averaged down to between once and twice this rate, which keeps a walker's Doppler.
_CW_HZ = 500
#: The rates of a heart, in hertz.
_HEARTBEAT_HZ = 0.7, 3.0

_UNCHECKED_MOTION = (
    "the movement has no clear rhythm, and there is no solid echo to measure the radar's own motion on; "
    "if the radar is in the hand, rest it and record for 30 s"
)
_RIGID = (
    "the whole scene moves as one, as it does when the radar moves; only clear breathing would have shown"
)


@dataclass(frozen=True)
class Search:
    """Where and how to look. `ranges` has each bin's range in metres, and `bins` the first and last searched.

    `noise` is each bin's noise power in one frame, where the sweeps within frames have measured it.
    """

    frame_rate: float
    ranges: Array | None
    bins: tuple[float, float]
    front_end: FrontEnd
    fixed: bool = False
    noise: Array | None = None

    def range_m(self, column: float) -> float | None:
        """The range of a fractional column."""
        if self.ranges is None:
            return None
        return float(np.interp(column, np.arange(len(self.ranges)), self.ranges))

    @property
    def reach(self) -> float:
        """The bins by which one person's place may differ from one stretch to the next."""
        return max(self.bins[1] // 30, 2)

    def is_near(self, one: Detection, other: Detection) -> bool:
        """Whether two detections at different times lie where one person would."""
        return abs((one.range_bin or 0) - (other.range_bin or 0)) <= self.reach


def make_search(
    frame_rate: float,
    bins: int,
    ranges: Array | None,
    within: tuple[float, float] | None,
    front_end: FrontEnd,
    fixed: bool,
) -> Search:
    """The search of the part `within` of so many range `bins`."""
    if within is not None and not front_end.has_range:
        raise InputError(f"the {front_end.sensor} sensor measures no range; leave out `within`")
    return Search(frame_rate, ranges, _searched_bins(within, bins, ranges), front_end, fixed)


def _searched_bins(within: tuple[float, float] | None, bins: int, ranges: Array | None) -> tuple[int, int]:
    """The first and last bin in a range, which is in metres if the range axis is known and else in bins."""
    if within is None:
        return 0, bins - 1
    if ranges is None and any(np.isfinite(end) and end != round(end) for end in within):
        raise InputError(
            "`within` in metres needs the range axis; give `range_start` and `bin_length`, or whole bins"
        )
    places = np.arange(bins) if ranges is None else ranges
    inside = np.flatnonzero((places >= within[0] - 1e-9) & (places <= within[1] + 1e-9))
    if not inside.size:
        unit = "bins" if ranges is None else "m"
        raise InputError(
            f"`within` leaves nothing of a recording that spans {places.min():g} to {places.max():g} {unit}"
        )
    return int(inside[0]), int(inside[-1])


def judge(frames: Array, first_frame: int, search: Search, pfa: float) -> Verdict:
    """Look for people in `frames`, the first of which is frame `first_frame` of its recording."""
    if (blank := blank_frames(frames)).any():
        return _judge_around(blank, frames, first_frame, search, pfa)
    return _judge_whole(frames, first_frame, search, pfa)


def stretch_of(frames: Array, search: Search, pfa: float) -> Stretch:
    """Frames without gaps, through their sensor's front end."""
    rate, front_end = search.frame_rate, search.front_end
    if front_end.sensor == "cw" and (group := int(rate / _CW_HZ)) > 1:
        frames, rate = frames[: len(frames) // group * group].reshape(-1, group, 1).mean(axis=1), rate / group
    return Stretch(
        front_end.cells(frames, rate), rate, front_end, search.fixed or not front_end.has_range, pfa
    )


def as_pause(start_s: float, end_s: float, offset_s: float, duration_s: float) -> Pause:
    """A pause within a stretch of `duration_s` that starts `offset_s` into the recording."""
    is_ongoing = end_s > duration_s - 0.2
    return Pause(offset_s + start_s, offset_s + (duration_s if is_ongoing else end_s), is_ongoing)


def unusable(frames: Array, duration_s: float | None) -> str | None:
    """Why breathing cannot be sought in these frames, if so."""
    if len(frames) < FEWEST_FRAMES or (duration_s is not None and duration_s < SHORTEST_S - 1e-9):
        length = f"{len(frames)} frames" + ("" if duration_s is None else f", {duration_s:.1f} s")
        reason = (
            f"the recording is too short ({length}); "
            f"record at least {SHORTEST_S:g} s and {FEWEST_FRAMES} frames, and 30 s if you can"
        )
        turned = frames.shape[1] > len(frames)
        return reason + ("; if its columns are the frames, give `axes='range,frame'`" if turned else "")
    if _is_frozen(frames):
        return "every frame is the same, without even noise; check that the radar was running"
    if duration_s is not None and len(frames) < _SLOWEST_FOR_BREATHING_HZ * duration_s * (1 - 1e-9):
        return "nothing moves, but breathing would not show at under one frame a second; record faster"
    return None


def _is_frozen(frames: Array) -> bool:
    return bool((frames[-1] == frames[0]).all() and (frames == frames[0]).all())


def _judge_whole(
    frames: Array, first_frame: int, search: Search, pfa: float, missing: Array | None = None
) -> Verdict:
    start_s, end_s = first_frame / search.frame_rate, (first_frame + len(frames)) / search.frame_rate
    reason = unusable(frames, end_s - start_s)
    if reason and (
        len(frames) < _FEWEST_FOR_MOTION or end_s - start_s < _SHORTEST_FOR_MOTION_S or _is_frozen(frames)
    ):
        return Verdict(start_s=start_s, end_s=end_s, status=Status.CANNOT_TELL, reason=reason)
    stretch = replace(stretch_of(frames, search, pfa), missing=missing)
    cells = stretch.cells
    outside = np.maximum(search.bins[0] - cells.columns, cells.columns - search.bins[1])
    has_noise = search.noise is not None and len(search.noise) == len(cells.still)
    noise = search.noise / cells.unit**2 if search.noise is not None and has_noise else None
    analysis = analyse(stretch, outside <= max(outside.min(), 0), pfa, noise, breathing=reason is None)
    reason = None if analysis.findings else reason or analysis.doubt
    weak, weakest = analysis.weak, None
    if weak is not None and weak.weakest is not None and not (reason or analysis.findings):
        weakest = Sensitivity(weak.weakest[0], float(to_db(weak.weakest[1])))
    detections = tuple(_detection(finding, stretch, search, start_s) for finding in analysis.findings)
    machines = _machines(weak, stretch, search) if weak else ()
    warnings = (*_warnings(analysis, stretch, start_s), *_heartbeats(detections, machines))
    if not (detections or reason) and stretch.duration_s < SHORTEST_STAY_S:
        slowest = math.ceil(75 / stretch.duration_s)
        warnings += (
            f"in so short a time, breathing slower than {slowest} a minute may not show, however strong",
        )
    return Verdict(
        start_s=start_s,
        end_s=end_s,
        status=Status.of(bool(detections), conclusive=not reason),
        detections=detections,
        reason=reason,
        weakest_breathing=weakest,
        machines=machines,
        warnings=warnings + (_unsearched(weak, cells.columns, search) if weak and weakest else ()),
        view=_view(stretch, weak, search, start_s),
    )


def _judge_around(blank: Array, frames: Array, first_frame: int, search: Search, pfa: float) -> Verdict:
    """Judge the longest part between gaps. Clear breathing, with its pauses, is read across the gaps too."""
    verdict = _judge_longest(blank, frames, first_frame, search, pfa)
    missing = np.zeros_like(blank)
    for gap in runs(blank):
        missing[gap] = gap.stop - gap.start > round(_LONGEST_BRIDGE_S * search.frame_rate)
    if blank.mean() > 2 * _MOST_BLANK or not (missing.any() or blank.mean() > _MOST_BLANK):
        return verdict
    filled = bridged(frames, blank, hold=search.front_end.sensor == "csi")
    whole = _judge_whole(filled, first_frame, search, pfa, missing)
    clear = [found for found in whole.detections if found.pauses is not None and (found.snr_db or 0) > 0]
    if not clear:
        return verdict
    others = [found for found in verdict.detections if not any(search.is_near(found, one) for one in clear)]
    note = f"{blank.sum():,} of {len(frames):,} frames are missing or all zero, probably dropped"
    return replace(whole, detections=(*clear, *others), warnings=(note, *_heartbeats(tuple(clear), ())))


def _judge_longest(blank: Array, frames: Array, first_frame: int, search: Search, pfa: float) -> Verdict:
    """Bridge the short gaps of the longest part that has no long one, and judge that part."""
    longest_gap = round(_LONGEST_BRIDGE_S * search.frame_rate)
    part = slice(0, len(frames)) if blank.all() else longest_part(blank, longest_gap)
    start_s, end_s = ((first_frame + at) / search.frame_rate for at in (part.start, part.stop))
    note = f"{blank.sum():,} of {len(frames):,} frames are missing or all zero, probably dropped"
    doubt = f"{note}, and too little is left; check the link to the radar and record again"
    if end_s - start_s < SHORTEST_S or blank[part].mean() > _MOST_BLANK:
        return Verdict(start_s=start_s, end_s=end_s, status=Status.CANNOT_TELL, reason=doubt)
    filled = bridged(frames[part], blank[part], hold=search.front_end.sensor == "csi")
    verdict = _judge_whole(filled, first_frame + part.start, search, pfa)
    if verdict.status == "not-detected" and 2 * (part.stop - part.start) < len(frames):
        return replace(verdict, status=Status.CANNOT_TELL, reason=doubt, weakest_breathing=None)
    note += f"; the answer rests on {start_s:.0f} to {end_s:.0f} s"
    return replace(verdict, warnings=(note, *verdict.warnings))


def _place(cell: float, stretch: Stretch, search: Search) -> tuple[int | None, float | None]:
    """The range bin and the range of a fractional cell."""
    if not stretch.front_end.has_range:
        return None, None
    columns = stretch.cells.columns
    column = min(
        max(float(np.interp(cell, np.arange(len(columns)), columns)), search.bins[0]), search.bins[1]
    )
    return round(column), search.range_m(column)


def _detection(finding: Finding, stretch: Stretch, search: Search, start_s: float) -> Detection:
    rate, mover, step_s = finding.rate, finding.mover, stretch.activity.step_s
    range_bin, range_m = _place(finding.place, stretch, search)
    points = zip(mover.windows.tolist(), mover.cells.tolist(), strict=True) if mover else ()
    pauses = finding.pauses
    return Detection(
        range_bin=range_bin,
        range_m=range_m,
        breaths_per_minute=60 * rate.hz if rate else None,
        breaths_per_minute_interval=(60 * max(rate.hz - rate.margin_hz, 0), 60 * (rate.hz + rate.margin_hz))
        if rate
        else None,
        p_value=finding.p_value,
        snr_db=float(to_db(finding.power / stretch.noise)),
        evidence=finding.evidence,
        pauses=None
        if pauses is None
        else tuple(as_pause(*pause, start_s, stretch.duration_s) for pause in pauses),
        track=tuple(
            Position(start_s + (at + 0.5) * step_s, *_place(cell, stretch, search)) for at, cell in points
        ),
        may_be_heartbeat=rate is not None and rate.hz >= _HEARTBEAT_HZ[0],
        waveform=None if finding.waveform is None else finding.waveform[1],
        waveform_times_s=None if finding.waveform is None else start_s + finding.waveform[0],
    )


def _view(stretch: Stretch, weak: WeakSearch | None, search: Search, start_s: float) -> View:
    columns, activity = stretch.cells.columns, stretch.activity
    places = (
        columns if search.ranges is None else np.interp(columns, np.arange(len(search.ranges)), search.ranges)
    )
    # The components of a channel each have a noise of their own.
    noise = stretch.noise if stretch.front_end.has_range else stretch.spectrum.floor * stretch.spectrum.frames
    return View(
        (activity.power + squared(activity.means)) / noise,
        weak.scene.spectrum if weak else stretch.spectrum,
        places if stretch.front_end.has_range else None,
        search.ranges is not None,
        start_s,
        start_s + len(activity.power) * activity.step_s,
    )


def _machines(weak: WeakSearch, stretch: Stretch, search: Search) -> tuple[Machine, ...]:
    """The strongest vibration at each range."""
    strongest: dict[tuple[int | None, float | None], float] = {}
    for vibration in weak.vibrations:
        strongest.setdefault(_place(int(vibration.power.argmax()), stretch, search), vibration.hz)
    return tuple(Machine(*place, hz) for place, hz in strongest.items())


def _heartbeats(detections: tuple[Detection, ...], machines: tuple[Machine, ...]) -> list[str]:
    notes = [
        f"the rhythm of {found.breaths_per_minute:.0f} a minute may be a heartbeat without any breathing"
        for found in detections
        if found.may_be_heartbeat
    ]
    return notes + [
        f"the vibration of {60 * machine.hz:.0f} a minute may be the heartbeat of someone who is not breathing"
        for machine in machines
        if machine.hz < _HEARTBEAT_HZ[1] and not detections
    ]


def _warnings(analysis: Analysis, stretch: Stretch, start_s: float) -> list[str]:
    weak, findings, notes = analysis.weak, analysis.findings, []
    if hz := stretch.cells.hum_hz:
        notes.append(
            f"a line of {60 * hz:.0f} a minute in nearly every range bin was taken for hum, and subtracted"
        )
    if weak is None:
        return notes + ["weak breathing cannot show beside someone who walks about"] * bool(
            stretch.walker and findings
        )
    if weak.scene.spectrum.frames < len(stretch.cells.moving):
        first_s = start_s + weak.start_s
        notes.append(
            "the scene was restless, so weak breathing was sought only from "
            f"{first_s:.0f} to {first_s + weak.scene.spectrum.duration_s:.0f} s"
        )
    if not findings:
        return notes + [_RIGID] * weak.rigid
    is_checked = weak.scene.echoes or stretch.fixed
    return notes + [_UNCHECKED_MOTION] * (
        not is_checked and all(found.evidence == "movement" for found in findings)
    )


def _unsearched(weak: WeakSearch, columns: Array, search: Search) -> tuple[str, ...]:
    """Where `weakest_breathing` does not hold: in the echoes that served to steady the radar."""
    hidden = weak.scene.blind & (columns >= search.bins[0]) & (columns <= search.bins[1])
    spans = [(columns[run.start], columns[run.stop - 1]) for run in runs(hidden)]
    places = " and ".join(
        f"bins {near:.0f} to {far:.0f}"
        if search.ranges is None
        else f"{search.range_m(near):.2f} to {search.range_m(far):.2f} m"
        for near, far in spans
    )
    return (
        (f"the echo at {places} was used to steady the radar; someone there may not show",) if spans else ()
    )
