"""The verdict on one stretch of frames, in the recording's own bins, metres and seconds."""

from dataclasses import dataclass

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.core.units import to_db
from rfsense.presence.analysis import Analysis, analyse
from rfsense.presence.people import Finding
from rfsense.presence.result import Detection, Machine, Sensitivity, Verdict, View

SHORTEST_S, FEWEST_FRAMES = 5.0, 20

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
            "--range in metres needs the range axis; give --range-start and --bin-length, or whole bins"
        )
    places = np.arange(bins) if ranges is None else ranges
    inside = np.flatnonzero((places >= within[0] - 1e-9) & (places <= within[1] + 1e-9))
    if not inside.size:
        unit = "bins" if ranges is None else "m"
        raise InputError(
            f"--range leaves nothing of a recording that spans {places.min():g} to {places.max():g} {unit}"
        )
    return int(inside[0]), int(inside[-1])


def judge(frames: Array, first_frame: int, search: Search, pfa: float) -> Verdict:
    """Look for people in `frames`, the first of which is frame `first_frame` of its recording."""
    start_s, end_s = first_frame / search.frame_rate, (first_frame + len(frames)) / search.frame_rate
    if reason := unusable(frames, end_s - start_s):
        return Verdict(start_s=start_s, end_s=end_s, status="cannot-tell", reason=reason)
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
        status="detected" if analysis.findings else "cannot-tell" if reason else "not-detected",
        detections=tuple(_detection(finding, columns, search) for finding in analysis.findings),
        reason=reason,
        weakest_breathing=weakest,
        machines=_machines(analysis, search),
        warnings=_warnings(analysis),
        view=View(analysis.recorded, analysis.scene.spectrum, places, search.ranges is not None, start_s),
    )


def unusable(frames: Array, duration_s: float | None) -> str | None:
    """Why no method can judge these frames, if so."""
    if len(frames) < FEWEST_FRAMES or (duration_s is not None and duration_s < SHORTEST_S - 1e-9):
        length = f"{len(frames)} frames" + ("" if duration_s is None else f", {duration_s:.1f} s")
        reason = (
            f"the recording is too short ({length}); "
            f"record at least {SHORTEST_S:g} s and {FEWEST_FRAMES} frames, and 30 s if you can"
        )
        turned = frames.shape[1] > len(frames)
        return reason + ("; if its columns are the frames, give --axes range,frame" if turned else "")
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
