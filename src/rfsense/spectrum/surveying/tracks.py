"""Transmissions of one band, keying and length, counted in bounded memory however many there are."""

import math
from bisect import bisect_left, insort
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from rfsense.spectrum.scanning.result import Event
from rfsense.spectrum.surveying.clock import Frame
from rfsense.spectrum.surveying.description import Description, Heard
from rfsense.spectrum.surveying.likeness import LENGTH_RATIO, Keying, Kind, same_kind
from rfsense.spectrum.surveying.result import Portrait

#: A track keeps its latest transmissions and descriptions; medians and periods are theirs.
_MOST_MEMBERS, _MOST_DESCRIPTIONS = 200, 32
MOST_TRACKS = 5000
#: Its activity is kept in at most this many spans.
_MOST_SPANS = 600
_LENGTH_STEP = math.log(LENGTH_RATIO)


class Member(NamedTuple):
    """A transmission on the survey's clock. `serial` counts all of them in order of arrival."""

    start: float
    length: float
    centre: float
    width: float
    serial: int
    event: Event
    frame: Frame


class Track:
    """Like transmissions: the sums of all, and the latest one by one."""

    def __init__(self, kind: Kind, length: float) -> None:
        self.kind, self.length = kind, length
        self.members: deque[Member] = deque(maxlen=_MOST_MEMBERS)
        self.descriptions: deque[Description] = deque(maxlen=_MOST_DESCRIPTIONS)
        self.count = self.carriers = self.strangers = 0
        self.on_s, self.first_s, self.last_s = 0.0, math.inf, -math.inf
        self.emitters: Counter[str] = Counter()
        self.spans: list[tuple[float, float]] = []
        #: The picture of its strongest described transmission, and that one's SNR.
        self.portrait: tuple[float, Portrait] | None = None

    def add(self, member: Member, heard: Heard) -> None:
        """Count one more transmission."""
        start, end = member.start, member.start + member.length
        self.members.append(member)
        self.count = self.count + 1
        self.carriers = self.carriers + heard.is_carrier
        self.on_s = self.on_s + member.length
        self.first_s, self.last_s = min(self.first_s, start), max(self.last_s, end)
        self.spans.append((start, end))
        if len(self.spans) > _MOST_SPANS:
            self.spans = coarsened(self.spans, _MOST_SPANS // 2)
        if description := heard.description:
            self.descriptions.append(replace(description, portrait=None))
            self.emitters.update(filter(None, [description.emitter]))
            self.strangers += description.is_stranger
            if description.portrait and (
                self.portrait is None or (member.event.snr_db or 0) > self.portrait[0]
            ):
                self.portrait = member.event.snr_db or 0, description.portrait
            mine, theirs = self.kind.keying, heard.keying
            keying = Keying(mine.modulation or theirs.modulation, mine.symbol_rate or theirs.symbol_rate)
            self.kind = self.kind._replace(keying=keying)


def coarsened(spans: list[tuple[float, float]], most: int) -> list[tuple[float, float]]:
    """At most `most` spans, with the gaps closed that a picture so many columns wide could not show."""
    ordered = sorted(spans)
    merged, gap = ordered[:1], (ordered[-1][0] - ordered[0][0]) / (most - 1)
    for start, end in ordered[1:]:
        if start - merged[-1][1] <= gap:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


class Tracks:
    """Sorts transmissions into tracks. Past `MOST_TRACKS`, the one with the fewest and oldest is `dropped`."""

    def __init__(self) -> None:
        #: For each step of length, the tracks' centres and numbers in order.
        self._centres: defaultdict[int, list[tuple[float, int]]] = defaultdict(list)
        self._tracks: dict[int, Track] = {}
        self._serial = 0
        self.dropped = 0

    def __iter__(self) -> Iterator[Track]:
        return iter(self._tracks.values())

    def add(self, heard: Heard, frame: Frame) -> None:
        """Put a transmission with the nearest track of its kind and length, or begin one."""
        self._serial += 1
        member, kind = member_of(heard, frame, self._serial)
        step, reach = _step(member.length), kind.reach
        best, best_misfit = None, math.inf
        for centres in (self._centres[step + side] for side in (-1, 0, 1)):
            near = centres[
                bisect_left(centres, (kind.centre - reach,)) : bisect_left(centres, (kind.centre + reach,))
            ]
            for _, number in near:
                track = self._tracks[number]
                misfit = abs(math.log(track.length / member.length))
                if misfit <= _LENGTH_STEP and same_kind(track.kind, kind):
                    misfit += abs(track.kind.centre - kind.centre) / reach - (
                        track.kind.keying[0] == kind.keying[0]
                    )
                    if misfit < best_misfit:
                        best, best_misfit = track, misfit
        if best is None:
            if len(self._tracks) >= MOST_TRACKS:
                self._drop()
            best = self._tracks[self._serial] = Track(kind, member.length)
            insort(self._centres[step], (kind.centre, self._serial))
        best.add(member, heard)

    def _drop(self) -> None:
        ranked = sorted(self._tracks.items(), key=lambda each: (each[1].count, each[1].members[-1].serial))
        for number, track in ranked[: MOST_TRACKS // 10]:
            self._centres[_step(track.length)].remove((track.kind.centre, number))
            self.dropped += self._tracks.pop(number).count


def member_of(heard: Heard, frame: Frame, serial: int = 0) -> tuple[Member, Kind]:
    """A transmission on the survey's scales, and its kind."""
    event = heard.event
    centre, width = frame.tuning + (event.low_hz + event.high_hz) / 2, event.high_hz - event.low_hz
    length = max(event.end_s - event.start_s, 1e-12)
    member = Member(event.start_s + frame.shift_s, length, centre, width, serial, event, frame)
    return member, Kind(centre, width, heard.keying, frame.resolution_hz)


def _step(length: float) -> int:
    return math.floor(math.log(length) / _LENGTH_STEP)
