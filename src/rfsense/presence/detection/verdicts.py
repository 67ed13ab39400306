"""The verdict on one stretch of frames, in the recording's own bins, metres and seconds."""

from dataclasses import dataclass, replace

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.status import Status
from rfsense.core.types import Array
from rfsense.core.units import to_db
from rfsense.presence.detection.analysis import Analysis, analyse
from rfsense.presence.detection.people import Finding
from rfsense.presence.result import Detection, Machine, Sensitivity, Verdict, View
from rfsense.presence.sensors.gaps import blank_frames, bridged, longest_part
from rfsense.signals.series import runs

SHORTEST_S, FEWEST_FRAMES = 5.0, 20
#: A longer gap hides part of a breath, and a line across it would break the rhythm.
_LONGEST_BRIDGE_S, _MOST_BLANK = 1.0, 0.3

_UNCHECKED_MOTION = (
    "the movement has no clear rhythm, and there is no solid echo to measure the radar's own motion on; "
    "if the radar is in the hand, rest it and record for 30 s"
)
_LONE_MOTION = "one echo moves without rhythm, which was put down to the radar; no other echo confirms that"
_RIGID = (
    "the whole scene moves as one, as it does when the radar moves; only clear breathing would have shown"
)


@dataclass(frozen=True)
class Search:
    """Where to look. `ranges` has each bin's range in metres, and `bins` the first and last searched."""

    frame_rate: float
    ranges: Array | None
    bins: tuple[float, float]

    def range_m(self, column: float) -> float | None:
        """The range of a fractional column."""
        if self.ranges is None:
            return None
        return float(np.interp(column, np.arange(len(self.ranges)), self.ranges))


def searched_bins(within: tuple[float, float] | None, bins: int, ranges: Array | None) -> tuple[int, int]:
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
    if (blank := blank_frames(frames)).any() and not blank.all():
        return _judge_around(blank, frames, first_frame, search, pfa)
    return _judge_whole(frames, first_frame, search, pfa)


def _judge_whole(frames: Array, first_frame: int, search: Search, pfa: float) -> Verdict:
    start_s, end_s = first_frame / search.frame_rate, (first_frame + len(frames)) / search.frame_rate
    if reason := unusable(frames, end_s - start_s):
        return Verdict(start_s=start_s, end_s=end_s, status=Status.CANNOT_TELL, reason=reason)
    analysis = analyse(frames, search.frame_rate, pfa, search.bins)
    reason = None if analysis.findings else analysis.scene.doubt
    weakest = None
    if analysis.weakest is not None and reason is None:
        weakest = Sensitivity(analysis.weakest[0], float(to_db(analysis.weakest[1])))
    columns = analysis.cells.columns
    places = (
        columns if search.ranges is None else np.interp(columns, np.arange(len(search.ranges)), search.ranges)
    )
    return Verdict(
        start_s=start_s,
        end_s=end_s,
        status=Status.of(bool(analysis.findings), conclusive=not reason),
        detections=tuple(_detection(finding, columns, search) for finding in analysis.findings),
        reason=reason,
        weakest_breathing=weakest,
        machines=_machines(analysis, search),
        warnings=_warnings(analysis) + (_unsearched(analysis, search) if weakest else ()),
        view=View(analysis.recorded, analysis.scene.spectrum, places, search.ranges is not None, start_s),
    )


def _judge_around(blank: Array, frames: Array, first_frame: int, search: Search, pfa: float) -> Verdict:
    """Bridge the short gaps of the longest part that has no long one, and judge that part."""
    part = longest_part(blank, round(_LONGEST_BRIDGE_S * search.frame_rate))
    start_s, end_s = ((first_frame + at) / search.frame_rate for at in (part.start, part.stop))
    note = f"{blank.sum():,} of {len(frames):,} frames are all zero, probably dropped"
    doubt = f"{note}, and too little is left; check the link to the radar and record again"
    if end_s - start_s < SHORTEST_S or blank[part].mean() > _MOST_BLANK:
        return Verdict(start_s=start_s, end_s=end_s, status=Status.CANNOT_TELL, reason=doubt)
    verdict = _judge_whole(bridged(frames[part], blank[part]), first_frame + part.start, search, pfa)
    if verdict.status == "not-detected" and 2 * (part.stop - part.start) < len(frames):
        return replace(verdict, status=Status.CANNOT_TELL, reason=doubt, weakest_breathing=None)
    note += f"; the answer rests on {start_s:.0f} to {end_s:.0f} s"
    return replace(verdict, warnings=(note, *verdict.warnings))


def unusable(frames: Array, duration_s: float | None) -> str | None:
    """Why no method can judge these frames, if so."""
    if len(frames) < FEWEST_FRAMES or (duration_s is not None and duration_s < SHORTEST_S - 1e-9):
        length = f"{len(frames)} frames" + ("" if duration_s is None else f", {duration_s:.1f} s")
        reason = (
            f"the recording is too short ({length}); "
            f"record at least {SHORTEST_S:g} s and {FEWEST_FRAMES} frames, and 30 s if you can"
        )
        turned = frames.shape[1] > len(frames)
        return reason + ("; if its columns are the frames, give `axes='range,frame'`" if turned else "")
    if (frames[-1] == frames[0]).all() and (frames == frames[0]).all():
        return "every frame is the same, without even noise; check that the radar was running"
    return None


def _detection(finding: Finding, columns: Array, search: Search) -> Detection:
    rate = finding.rate
    column = float(np.interp(finding.place, np.arange(len(columns)), columns))
    column = min(max(column, search.bins[0]), search.bins[1])
    return Detection(
        range_bin=round(column),
        range_m=search.range_m(column),
        breaths_per_minute=60 * rate.hz if rate else None,
        breaths_per_minute_interval=(60 * (rate.hz - rate.margin_hz), 60 * (rate.hz + rate.margin_hz))
        if rate
        else None,
        p_value=finding.p_value,
        snr_db=float(to_db(finding.snr)),
        evidence="rhythm" if finding.rhythmic else "movement",
        waveform=finding.waveform,
    )


def _machines(analysis: Analysis, search: Search) -> tuple[Machine, ...]:
    """The strongest vibration at each range."""
    strongest: dict[int, float] = {}
    for vibration in analysis.vibrations:
        strongest.setdefault(round(analysis.cells.columns[vibration.power.argmax()]), vibration.hz)
    return tuple(Machine(column, search.range_m(column), hz) for column, hz in strongest.items())


def _warnings(analysis: Analysis) -> tuple[str, ...]:
    if not analysis.findings:
        return (_RIGID,) if analysis.rigid else (_LONE_MOTION,) if analysis.scene.unconfirmed else ()
    if analysis.scene.echoes or any(finding.rhythmic for finding in analysis.findings):
        return ()
    return (_UNCHECKED_MOTION,)


def _unsearched(analysis: Analysis, search: Search) -> tuple[str, ...]:
    """Where `weakest_breathing` does not hold: in the echoes that served to steady the radar."""
    columns = analysis.cells.columns
    hidden = analysis.scene.blind & (columns >= search.bins[0]) & (columns <= search.bins[1])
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
