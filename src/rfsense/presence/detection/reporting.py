"""What the stages found, as a `Verdict` in the recording's own bins, metres and seconds, with its warnings."""

import math
from collections.abc import Sequence

import numpy as np

from rfsense.core.series import runs, squared
from rfsense.core.status import Status
from rfsense.core.units import to_db
from rfsense.presence.detection.breathing.weak import WeakBreathing
from rfsense.presence.detection.features.spectrum import HEARTBEAT_HZ
from rfsense.presence.detection.fusion import END_MARGIN_S
from rfsense.presence.detection.people import Finding
from rfsense.presence.detection.search import Search
from rfsense.presence.detection.segment import SHORTEST_STAY_S, Segment
from rfsense.presence.detection.stages import Analysis
from rfsense.presence.result import Detection, Machine, Pause, Position, Sensitivity, Verdict, View

#: Breathing shows if the segment holds this many breaths.
_FEWEST_BREATHS = 1.25


def as_verdict(analysis: Analysis, segment: Segment, search: Search, start_s: float, end_s: float) -> Verdict:
    """The verdict on a segment that lasts from `start_s` to `end_s` of its recording."""
    weak = analysis.weak
    detections = tuple(_detection(finding, segment, search, start_s) for finding in analysis.findings)
    reason = analysis.doubts[0] if analysis.doubts and not detections else None
    machines = _machines(weak, segment, search) if weak else ()
    warnings = [*_scene_warnings(analysis, segment, start_s), *heartbeat_warnings(detections, machines)]
    weakest = None
    if not (detections or reason):
        weakest = _sensitivity(weak, segment)
        if segment.duration_s < SHORTEST_STAY_S:
            slowest = math.ceil(60 * _FEWEST_BREATHS / segment.duration_s)
            warnings.append(
                f"in so short a time, breathing slower than {slowest} a minute may not show, however strong"
            )
        if weak and weakest and (places := _blind_ranges(weak, segment, search)):
            warnings.append(
                f"the echo at {places} was used to cancel the radar's own motion; someone there may not show"
            )
    return Verdict(
        start_s=start_s,
        end_s=end_s,
        status=Status.of(bool(detections), conclusive=not reason),
        detections=detections,
        reason=reason,
        weakest_breathing=weakest,
        machines=machines,
        warnings=tuple(warnings),
        view=_view(segment, weak, search, start_s),
    )


def as_pause(start_s: float, end_s: float, offset_s: float, duration_s: float) -> Pause:
    """A pause within a segment of `duration_s` that starts `offset_s` into the recording."""
    is_ongoing = end_s > duration_s - END_MARGIN_S
    return Pause(offset_s + start_s, offset_s + (duration_s if is_ongoing else end_s), is_ongoing)


def heartbeat_warnings(detections: Sequence[Detection], machines: Sequence[Machine]) -> list[str]:
    """Warnings of the rhythms that a heart alone could give."""
    if detections:
        return [
            f"the rhythm of {found.breaths_per_minute:.0f} a minute may be a heartbeat without any breathing"
            for found in detections
            if found.may_be_heartbeat
        ]
    return [
        f"the vibration of {60 * machine.hz:.0f} a minute may be the heartbeat of someone who is not breathing"
        for machine in machines
        if machine.hz < HEARTBEAT_HZ[1]
    ]


def _place(cell: float, segment: Segment, search: Search) -> tuple[int | None, float | None]:
    """The range bin and the range of a fractional cell."""
    if not segment.front_end.has_range:
        return None, None
    columns = segment.cells.columns
    column = float(np.interp(cell, np.arange(len(columns)), columns))
    column = min(max(column, search.bins[0]), search.bins[1])
    return round(column), search.range_m(column)


def _detection(finding: Finding, segment: Segment, search: Search, start_s: float) -> Detection:
    rate, interval, pauses = finding.rate, None, None
    if rate:
        interval = 60 * max(rate.hz - rate.margin_hz, 0), 60 * (rate.hz + rate.margin_hz)
    if finding.pauses is not None:
        pauses = tuple(as_pause(*pause, start_s, segment.duration_s) for pause in finding.pauses)
    range_bin, range_m = _place(finding.place, segment, search)
    return Detection(
        range_bin=range_bin,
        range_m=range_m,
        breaths_per_minute=60 * rate.hz if rate else None,
        breaths_per_minute_interval=interval,
        p_value=finding.p_value,
        snr_db=float(to_db(finding.power / segment.noise)),
        evidence=finding.evidence,
        pauses=pauses,
        track=_track(finding, segment, search, start_s),
        may_be_heartbeat=rate is not None and rate.hz >= HEARTBEAT_HZ[0],
        waveform=None if finding.waveform is None else finding.waveform[1],
        waveform_times_s=None if finding.waveform is None else start_s + finding.waveform[0],
    )


def _track(finding: Finding, segment: Segment, search: Search, start_s: float) -> tuple[Position, ...]:
    if finding.mover is None:
        return ()
    times = start_s + (finding.mover.windows + 0.5) * segment.activity.step_s
    cells = finding.mover.cells.tolist()
    places = {cell: _place(cell, segment, search) for cell in set(cells)}
    return tuple(Position(time_s, *places[cell]) for time_s, cell in zip(times.tolist(), cells, strict=True))


def _sensitivity(weak: WeakBreathing | None, segment: Segment) -> Sensitivity | None:
    if weak is None or weak.weakest is None:
        return None
    spectrum = weak.noise.scene.spectrum
    snr = weak.weakest / (spectrum.typical_floor * spectrum.frames)
    return Sensitivity(segment.cells.unit * (2 * weak.weakest) ** 0.5, float(to_db(snr)))


def _machines(weak: WeakBreathing, segment: Segment, search: Search) -> tuple[Machine, ...]:
    """The strongest vibration at each range."""
    strongest: dict[tuple[int | None, float | None], float] = {}
    for vibration in weak.vibrations:
        strongest.setdefault(_place(int(vibration.power.argmax()), segment, search), vibration.hz)
    return tuple(Machine(*place, hz) for place, hz in strongest.items())


def _view(segment: Segment, weak: WeakBreathing | None, search: Search, start_s: float) -> View:
    activity, places = segment.activity, None
    if segment.front_end.has_range:
        noise: float | np.ndarray = segment.noise
        places = segment.cells.columns
        if search.ranges is not None:
            places = np.interp(places, np.arange(len(search.ranges)), search.ranges)
    else:
        # The components of a channel each have a noise of their own.
        noise = segment.spectrum.floor * segment.spectrum.frames
    return View(
        movement=(activity.power + squared(activity.means)) / noise,
        spectrum=weak.noise.scene.spectrum if weak else segment.spectrum,
        places=places,
        in_metres=search.ranges is not None,
        start_s=start_s,
        end_s=start_s + len(activity.power) * activity.step_s,
    )


def _scene_warnings(analysis: Analysis, segment: Segment, start_s: float) -> list[str]:
    weak, findings, notes = analysis.weak, analysis.findings, []
    if hz := segment.cells.hum_hz:
        notes.append(
            f"a line of {60 * hz:.0f} a minute in nearly every range bin was taken for hum, and subtracted"
        )
    if weak is None:
        if segment.walker and findings:
            notes.append("weak breathing cannot show beside someone who walks about")
        return notes
    scene = weak.noise.scene
    if scene.spectrum.frames < len(segment.cells.moving):
        first_s = start_s + weak.start_s
        notes.append(
            "the scene was disturbed, so weak breathing was sought only from "
            f"{first_s:.0f} to {first_s + scene.spectrum.duration_s:.0f} s"
        )
    if not findings and weak.noise.is_rigid:
        notes.append(
            "the whole scene moves as one, as it does when the radar moves; only clear breathing would have shown"
        )
    if {found.evidence for found in findings} == {"movement"} and not (scene.echoes or segment.fixed):
        notes.append(
            "the movement has no clear rhythm, and there is no solid echo to measure the radar's own motion on; "
            "if the radar is in the hand, rest it and record for 30 s"
        )
    return notes


def _blind_ranges(weak: WeakBreathing, segment: Segment, search: Search) -> str:
    """Where `weakest_breathing` does not hold, in words: in the references of the motion compensation and the gain."""
    columns = segment.cells.columns
    is_hidden = weak.noise.scene.blind.copy()
    if segment.cells.gain_witness:
        is_hidden[segment.cells.gain_witness] = True
    is_hidden &= (columns >= search.bins[0]) & (columns <= search.bins[1])
    spans = [(columns[run.start], columns[run.stop - 1]) for run in runs(is_hidden)]
    if search.ranges is None:
        return " and ".join(f"bins {near:.0f} to {far:.0f}" for near, far in spans)
    return " and ".join(f"{search.range_m(near):.2f} to {search.range_m(far):.2f} m" for near, far in spans)
