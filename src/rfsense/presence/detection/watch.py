"""Keeping sight of someone who has stopped breathing.

A window that lies mostly in a pause shows nobody. So the frames of each person's last breaths are kept, and a
later window is read together with them.
"""

from dataclasses import dataclass, replace

import numpy as np

from rfsense.core.status import Status
from rfsense.core.types import Array
from rfsense.presence.detection.breaths import find_pauses
from rfsense.presence.detection.verdicts import Search, as_pause, stretch_of
from rfsense.presence.methods import DEFAULT_PFA
from rfsense.presence.result import Detection, Pause, Verdict
from rfsense.presence.sensors.gaps import blank_frames, bridged
from rfsense.signals.series import squared

_KEPT_S, _FEWEST_S = 45.0, 15.0


@dataclass(frozen=True)
class _Watched:
    """A person, the frames from `first` on in which they last breathed, and when they stopped, if they have."""

    person: Detection
    frames: Array
    first: int
    since_s: float | None
    #: How many of the frames, from the first, they breathed in.
    breathed: int


class Watch:
    """Carries people from each verdict of one recording to the next."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._watched: list[_Watched] = []

    def update(self, verdict: Verdict, frames: Array, first: int) -> Verdict:
        """`verdict`, on the `frames` from number `first` on, with those who have stopped breathing added."""
        rate, people, watched = self._search.frame_rate, list(verdict.detections), []
        for known in self._watched:
            here = next((found for found in people if self._search.is_near(found, known.person)), None)
            bins = [point.range_bin or 0 for point in here.track] if here else []
            has_walked = bool(bins) and max(bins) - min(bins) > 2 * self._search.reach
            is_known = here is not None and here.pauses is not None and known.since_s is None
            seen, is_there = (None, False) if has_walked or is_known else self._follow(known, frames, first)
            if seen is not None:
                people = [found for found in people if found is not here] + [seen]
                watched.append(replace(known, since_s=seen.stopped_s))
            elif is_there or (first < known.first + len(known.frames) and not has_walked):
                watched.append(known)
        for found in people:
            stop = min(round((found.stopped_s or verdict.end_s) * rate), first + len(frames))
            start = max(stop - round(_KEPT_S * rate), first)
            paused_s = sum(
                max(min(p.end_s, stop / rate) - max(p.start_s, start / rate), 0) for p in found.pauses or ()
            )
            if found.pauses is not None and (stop - start) / rate - paused_s >= _FEWEST_S:
                kept = frames[start - first : stop - first + round(_FEWEST_S * rate)].copy()
                watched = [known for known in watched if not self._search.is_near(found, known.person)]
                watched.append(_Watched(replace(found, track=()), kept, start, found.stopped_s, stop - start))
        self._watched = watched
        if people == list(verdict.detections):
            return verdict
        return replace(
            verdict, status=Status.DETECTED, detections=tuple(people), reason=None, weakest_breathing=None
        )

    def _follow(self, known: _Watched, frames: Array, first: int) -> tuple[Detection | None, bool]:
        """The person with any pauses that reach into `frames`, and whether their echo is still there."""
        rate, before = self._search.frame_rate, known.frames[: max(first - known.first, 0)]
        joined = np.concatenate([before, frames])
        if (blank := blank_frames(joined)).mean() > 0.3:
            return None, True
        stretch = stretch_of(
            bridged(joined, blank, hold=True) if blank.any() else joined, self._search, DEFAULT_PFA
        )
        moving, junction_s = stretch.cells.moving, len(before) / rate
        breathing = moving[
            : max(round((min(known.breathed, len(known.frames)) / rate - 4) * stretch.frame_rate), 1)
        ]
        movement = breathing.var(axis=0)
        cell = int(np.abs(stretch.cells.columns - (known.person.range_bin or 0)).argmin())
        cells = [cell] if stretch.front_end.has_range else [0, len(movement) - 1]
        rhythms = [rhythm for cell in cells if (rhythm := stretch.rhythm(stretch.body(cell, movement)))]
        rhythm = max(rhythms, key=lambda rhythm: rhythm.correlation, default=None)
        last = moving[-round(2 * stretch.frame_rate) :, cell].mean()
        has_gone = (
            stretch.front_end.has_range
            and squared(breathing[:, cell] - last).min() > 0.3 * movement[cell] + stretch.noise
        )
        readings = [rhythm.waveform] if rhythm else stretch.waveforms(stretch.body(cell, movement))
        if not readings or has_gone:
            return None, False
        period_s = 60 / (known.person.breaths_per_minute or 15)
        pauses: list[Pause] = []
        for start_s, end_s in find_pauses(readings[0], period_s) or ():
            if end_s > junction_s:
                pause = as_pause(start_s, end_s, first / rate - junction_s, stretch.duration_s)
                if start_s < junction_s + 1.5 * period_s:
                    began_s = known.first / rate + start_s if known.since_s is None else known.since_s
                    pause = replace(
                        pause, start_s=began_s if start_s < junction_s else min(began_s, pause.start_s)
                    )
                pauses.append(pause)
        person = replace(known.person, pauses=tuple(pauses), waveform=None, waveform_times_s=None)
        return person if pauses else None, True
