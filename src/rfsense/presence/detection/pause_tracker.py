"""Keeping sight of someone who has stopped breathing.

A window that lies mostly in a pause shows nobody. So the frames of each person's last breaths are kept, and a
later window is read together with them.
"""

from dataclasses import dataclass, replace

import numpy as np

from rfsense.core.series import squared
from rfsense.core.status import Status
from rfsense.core.types import Array
from rfsense.presence.detection.reporting import as_pause
from rfsense.presence.detection.search import Search
from rfsense.presence.detection.segment import Segment
from rfsense.presence.detection.vitals.pauses import find_pauses
from rfsense.presence.detection.vitals.waveform import Waveform
from rfsense.presence.methods import DEFAULT_PFA
from rfsense.presence.result import Detection, Pause, Verdict
from rfsense.presence.sensors.gaps import MOST_BLANK, blank_frames, bridged

#: At most this much of a person's breathing is kept, and it takes this much to follow them.
_KEPT_S, _FEWEST_S = 45.0, 15.0
#: The last seconds of the kept breathing may already belong to the pause.
_MARGIN_S = 4
#: The rate that is assumed for someone whose own is unknown.
_USUAL_PER_MINUTE = 15


@dataclass(frozen=True)
class _Tracked:
    """A person and the frames in which they last breathed.

    Attributes:
        person: As they were last detected.
        frames: Those frames, and a few seconds more.
        first: The number of the first of them in the recording.
        breathed: In how many of them, from the first, the person breathed.
        stopped_s: When their breathing stopped, if it has.
    """

    person: Detection
    frames: Array
    first: int
    breathed: int
    stopped_s: float | None


class PauseTracker:
    """Carries people from each verdict of one recording to the next."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._tracked: list[_Tracked] = []

    def update(self, verdict: Verdict, frames: Array, first: int) -> Verdict:
        """`verdict`, on the `frames` from number `first` on, with those who have stopped breathing added."""
        search, people, tracked = self._search, list(verdict.detections), []
        for known in self._tracked:
            here = next((found for found in people if search.is_near(found, known.person)), None)
            if here and self._has_walked(here):
                continue
            still_breathes = here is not None and here.pauses is not None and known.stopped_s is None
            pauses = None if still_breathes else self._pauses(known, frames, first)
            if pauses:
                person = replace(known.person, pauses=tuple(pauses), waveform=None, waveform_times_s=None)
                people = [found for found in people if found is not here] + [person]
                tracked.append(replace(known, stopped_s=person.stopped_s))
            elif pauses is not None or first < known.first + len(known.frames):
                tracked.append(known)
        for found in people:
            if latest := self._last_breaths(found, verdict.end_s, frames, first):
                tracked = [known for known in tracked if not search.is_near(found, known.person)] + [latest]
        self._tracked = tracked
        if people == list(verdict.detections):
            return verdict
        return replace(
            verdict, status=Status.DETECTED, detections=tuple(people), reason=None, weakest_breathing=None
        )

    def _has_walked(self, person: Detection) -> bool:
        bins = [point.range_bin or 0 for point in person.track]
        return bool(bins) and max(bins) - min(bins) > 2 * self._search.reach

    def _last_breaths(self, person: Detection, end_s: float, frames: Array, first: int) -> _Tracked | None:
        """What to keep of a person, if they breathed clearly and for long enough in these frames."""
        if person.pauses is None:
            return None
        rate = self._search.frame_rate
        stop = min(round((person.stopped_s or end_s) * rate), first + len(frames))
        start = max(stop - round(_KEPT_S * rate), first)
        paused_s = sum(pause.overlap_s(start / rate, stop / rate) for pause in person.pauses)
        if (stop - start) / rate - paused_s < _FEWEST_S:
            return None
        kept = frames[start - first : stop - first + round(_FEWEST_S * rate)].copy()
        return _Tracked(replace(person, track=()), kept, start, stop - start, person.stopped_s)

    def _pauses(self, known: _Tracked, frames: Array, first: int) -> list[Pause] | None:
        """A person's pauses that reach into `frames`; None if their echo has gone."""
        rate, before = self._search.frame_rate, known.frames[: max(first - known.first, 0)]
        joined = np.concatenate([before, frames])
        blank = blank_frames(joined)
        if blank.mean() > MOST_BLANK:
            return []
        segment = self._search.segment(
            bridged(joined, blank, hold=True) if blank.any() else joined, DEFAULT_PFA
        )
        if (waveform := self._waveform(known, segment)) is None:
            return None
        junction_s, period_s = len(before) / rate, 60 / (known.person.breaths_per_minute or _USUAL_PER_MINUTE)
        pauses = []
        for start_s, end_s in find_pauses(waveform, period_s) or ():
            if end_s <= junction_s:
                continue
            pause = as_pause(start_s, end_s, first / rate - junction_s, segment.duration_s)
            # Time may be missing at the junction, so a pause that starts by then goes by the earlier clock.
            began_s = known.first / rate + start_s if known.stopped_s is None else known.stopped_s
            if start_s < junction_s:
                pause = replace(pause, start_s=began_s)
            elif start_s < junction_s + 1.5 * period_s:
                pause = replace(pause, start_s=min(began_s, pause.start_s))
            pauses.append(pause)
        return pauses

    def _waveform(self, known: _Tracked, segment: Segment) -> Waveform | None:
        """A person's waveform in a segment that starts with their kept frames; None if their echo has gone."""
        moving, rate = segment.cells.moving, segment.frame_rate
        breathed_s = min(known.breathed, len(known.frames)) / self._search.frame_rate - _MARGIN_S
        breathing = moving[: max(round(breathed_s * rate), 1)]
        profile = breathing.var(axis=0)
        cell = int(np.abs(segment.cells.columns - (known.person.range_bin or 0)).argmin())
        # Without range, both the channel's shape and its gain are read.
        cells = [0, len(profile) - 1]
        if segment.front_end.has_range:
            # A chest at rest lies somewhere on the path that its breaths drew.
            last = moving[-round(2 * rate) :, cell].mean()
            if squared(breathing[:, cell] - last).min() > 0.3 * profile[cell] + segment.noise:
                return None
            cells = [cell]
        rhythms = [segment.rhythm(segment.body(each, profile)) for each in cells]
        best = max(filter(None, rhythms), key=lambda rhythm: rhythm.correlation, default=None)
        if best:
            return best.waveform
        return next(iter(segment.waveforms(segment.body(cell, profile))), None)
