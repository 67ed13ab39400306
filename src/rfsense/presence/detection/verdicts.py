"""The verdict on one run of frames: check them, bridge their gaps, and run the stages."""

from dataclasses import replace

import numpy as np

from rfsense.core.series import runs
from rfsense.core.status import Status
from rfsense.core.types import Array
from rfsense.presence.detection.reporting import as_verdict, heartbeat_warnings
from rfsense.presence.detection.search import Search
from rfsense.presence.detection.stages import analyse
from rfsense.presence.result import Verdict
from rfsense.presence.sensors.gaps import MOST_BLANK, blank_frames, bridged, long_gaps

SHORTEST_S, _FEWEST_FRAMES, _SLOWEST_HZ = 5.0, 20, 1.0
#: Motion can show in less, and at frame rates that are too low for breathing.
_SHORTEST_FOR_MOTION_S, _FEWEST_FOR_MOTION = 2.0, 8
#: A longer gap hides part of a breath, and a line across it would break the rhythm.
_LONGEST_BRIDGE_S = 1.0


def judge(frames: Array, first_frame: int, search: Search, pfa: float) -> Verdict:
    """Look for people in `frames`, the first of which is frame `first_frame` of its recording."""
    if (blank := blank_frames(frames)).any():
        return _judge_with_gaps(frames, blank, first_frame, search, pfa)
    return _judge_unbroken(frames, first_frame, search, pfa)


def unusable(frames: Array, duration_s: float | None) -> str | None:
    """Why breathing cannot be sought in these frames, if so."""
    if len(frames) < _FEWEST_FRAMES or (duration_s is not None and duration_s < SHORTEST_S - 1e-9):
        length = (
            f"{len(frames)} frames" if duration_s is None else f"{len(frames)} frames, {duration_s:.1f} s"
        )
        reason = (
            f"the recording is too short ({length}); "
            f"record at least {SHORTEST_S:g} s and {_FEWEST_FRAMES} frames, and 30 s if you can"
        )
        if frames.shape[1] > len(frames):
            reason += "; if its columns are the frames, give `axes='range,frame'`"
        return reason
    if _is_frozen(frames):
        return "every frame is the same, without even noise; check that the radar was running"
    if duration_s is not None and len(frames) < _SLOWEST_HZ * duration_s * (1 - 1e-9):
        return "nothing moves, but breathing would not show at under one frame a second; record faster"
    return None


def _is_frozen(frames: Array) -> bool:
    return bool((frames[-1] == frames[0]).all() and (frames == frames[0]).all())


def _judge_unbroken(
    frames: Array, first_frame: int, search: Search, pfa: float, missing: Array | None = None
) -> Verdict:
    """Judge frames that have no gaps, or whose `missing` ones were filled in."""
    start_s, end_s = first_frame / search.frame_rate, (first_frame + len(frames)) / search.frame_rate
    reason = unusable(frames, end_s - start_s)
    is_too_short = len(frames) < _FEWEST_FOR_MOTION or end_s - start_s < _SHORTEST_FOR_MOTION_S
    if reason and (is_too_short or _is_frozen(frames)):
        return Verdict(start_s=start_s, end_s=end_s, status=Status.CANNOT_TELL, reason=reason)
    segment = search.segment(frames, pfa, missing)
    cells = segment.cells
    # Cells may be further apart than bins. If none lies among the bins searched, the nearest is searched.
    outside = np.maximum(search.bins[0] - cells.columns, cells.columns - search.bins[1])
    searched = outside <= max(outside.min(), 0)
    noise = None
    if search.noise is not None and len(search.noise) == len(cells.still):
        noise = search.noise / cells.unit**2
    analysis = analyse(segment, searched, noise, breathing=reason is None)
    if reason:
        analysis.doubts.insert(0, reason)
    return as_verdict(analysis, segment, search, start_s, end_s)


def _judge_with_gaps(frames: Array, blank: Array, first_frame: int, search: Search, pfa: float) -> Verdict:
    """Judge the longest part between gaps. Clear breathing, with its pauses, is read across the gaps too."""
    missing = long_gaps(blank, round(_LONGEST_BRIDGE_S * search.frame_rate))
    verdict = _judge_longest_part(frames, blank, missing, first_frame, search, pfa)
    was_all_judged = not missing.any() and blank.mean() <= MOST_BLANK
    if was_all_judged or blank.mean() > 2 * MOST_BLANK:
        return verdict
    whole = _judge_unbroken(_bridged(frames, blank, search), first_frame, search, pfa, missing)
    clear = [found for found in whole.detections if found.pauses is not None and (found.snr_db or 0) > 0]
    if not clear:
        return verdict
    others = [found for found in verdict.detections if not any(search.is_near(found, one) for one in clear)]
    warnings = (_dropped(blank), *heartbeat_warnings(clear, ()))
    return replace(whole, detections=(*clear, *others), warnings=warnings)


def _judge_longest_part(
    frames: Array, blank: Array, missing: Array, first_frame: int, search: Search, pfa: float
) -> Verdict:
    """Bridge the short gaps of the longest part that has no `missing` frame, and judge that part."""
    part = max(runs(~missing), key=lambda part: part.stop - part.start, default=slice(0, len(frames)))
    start_s, end_s = ((first_frame + at) / search.frame_rate for at in (part.start, part.stop))
    doubt = f"{_dropped(blank)}, and too little is left; check the link to the radar and record again"
    if end_s - start_s < SHORTEST_S or blank[part].mean() > MOST_BLANK:
        return Verdict(start_s=start_s, end_s=end_s, status=Status.CANNOT_TELL, reason=doubt)
    filled = _bridged(frames[part], blank[part], search)
    verdict = _judge_unbroken(filled, first_frame + part.start, search, pfa)
    if verdict.status == Status.NOT_DETECTED and 2 * len(filled) < len(frames):
        return replace(verdict, status=Status.CANNOT_TELL, reason=doubt, weakest_breathing=None)
    note = f"{_dropped(blank)}; the answer rests on {start_s:.0f} to {end_s:.0f} s"
    return replace(verdict, warnings=(note, *verdict.warnings))


def _bridged(frames: Array, blank: Array, search: Search) -> Array:
    return bridged(frames, blank, hold=search.front_end.sensor == "csi")


def _dropped(blank: Array) -> str:
    return f"{blank.sum():,} of {len(blank):,} frames are missing or all zero, probably dropped"
