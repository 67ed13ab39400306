"""Everything that a survey keeps while it runs. None of it grows with the number of transmissions."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from rfsense.core.types import Array
from rfsense.signals.modulation import commonest
from rfsense.spectrum.scanning.result import Event, GainStep, ScanResult
from rfsense.spectrum.scanning.steps import Stretch
from rfsense.spectrum.surveying.baseline import is_new
from rfsense.spectrum.surveying.clock import Clock
from rfsense.spectrum.surveying.description import Heard
from rfsense.spectrum.surveying.gathering import gather
from rfsense.spectrum.surveying.groups import Group
from rfsense.spectrum.surveying.hearing import Batch
from rfsense.spectrum.surveying.likeness import NOISE, Kind, Known
from rfsense.spectrum.surveying.occupancy import Occupancy
from rfsense.spectrum.surveying.result import Signal, SurveyResult, Views
from rfsense.spectrum.surveying.tracks import MOST_TRACKS, Member, Track, Tracks, member_of

#: A rise of the whole band by this many decibels is announced, since a wide jammer looks just like it.
_ANNOUNCED_RISE_DB = 6
_MOST_WARNINGS = 50


class Tally:
    """Takes the recordings' batches in order.

    Args:
        edges: Those of the channels, if any.
        baseline: The known signals, and whether their bands are on the air; None for no baseline.
        has_model: Whether senders are named.
        on_signal: Called with each signal when it is first heard.
    """

    def __init__(
        self,
        edges: Array | None,
        baseline: tuple[Sequence[Known], bool] | None,
        dbm_offset: float | None,
        has_model: bool,
        on_signal: Callable[[Signal], None] | None,
    ) -> None:
        self._known, on_air = baseline and baseline[0], baseline and baseline[1]
        self._dbm_offset, self._has_model, self._on_signal = dbm_offset, has_model, on_signal
        self.clock, self._tracks = Clock(on_air), Tracks()
        self._occupancy = Occupancy(edges, self.clock)
        self._announced: deque[Known] = deque(maxlen=MOST_TRACKS)
        self.sources: list[str] = []
        #: For each warning, the first recording that gave it and how many did.
        self._warnings: dict[str, tuple[str, int]] = {}
        self._tests, self._expected, self._has_risen = 0, 0.0, False
        #: The recording with the most transmissions: their number, its scan, its start and its tuning.
        self._busiest: tuple[int, ScanResult, float, float] | None = None

    def add(
        self, batches: Iterable[Batch], progress: Callable[[int, int | None], None] | None = None
    ) -> None:
        """Take one recording."""
        clock, count, first = self.clock, 0, None
        clock.next_recording()
        for batch in batches:
            clock.check(batch.stretches)
            frames = [clock.place(stretch) for stretch in batch.stretches]
            first = first or frames[0]
            for heard in batch.heard:
                self._tracks.add(heard, clock.frame_of(heard.event))
            self._occupancy.add(batch, frames)
            count += sum(not heard.is_carrier for heard in batch.heard)
            self._has_risen |= any(step.step_db >= _ANNOUNCED_RISE_DB for step in batch.gain_steps)
            self._announce(batch)
            if progress:
                progress(*batch.done)
            if scan := batch.scan:
                self._close(scan)
                if self._busiest is None or count > self._busiest[0]:
                    self._busiest = count, scan, first.shift_s, first.tuning

    def finish(self) -> tuple[SurveyResult, list[Group]]:
        """The result, and the group behind each of its signals."""
        clock = self.clock
        assert self._busiest and clock.first
        groups = sorted(gather(self._tracks), key=lambda group: (group.is_carrier, _whole(group).centre))
        (_, scan, start, tuned), tuning = self._busiest, clock.first.tuning
        channels, start = self._occupancy.channels(tuning), start - clock.earliest_s
        signals = tuple(self._signal(group, clock.earliest_s) for group in groups)
        usual = self._known or ()
        remarks = {
            "no recording holds any of the `channels`; check their frequencies": channels
            and all(channel.occupancy is None for channel in channels),
            "recordings without a time like the first one's were placed after the latest end": clock.has_guessed,
            "the whole band rose, perhaps through a jammer; occupancy leaves that out": self._has_risen,
            "some recordings were given more than once, and count each time": len(
                set(self.sources) - {"<array>"}
            )
            < len(self.sources) - self.sources.count("<array>"),
            f"there were over {MOST_TRACKS:,} kinds of transmission, so {self._tracks.dropped:,} transmissions of "
            "the rarest are counted in the occupancy alone": self._tracks.dropped,
        }
        warnings = [
            f"{source}{f' and {count - 1:,} more' * (count > 1)}: {text}"
            for text, (source, count) in self._warnings.items()
        ]
        portraits = (
            max(filter(None, (t.portrait for t in g.tracks)), key=lambda p: p[0], default=(0, None))
            for g in groups
        )
        activity = (np.array([span for t in g.tracks for span in t.spans]) - clock.earliest_s for g in groups)
        result = SurveyResult(
            signals=signals,
            channels=tuple(channels),
            hours=tuple(self._occupancy.hours()),
            sources=tuple(self.sources),
            center_frequency=tuning,
            start_time=clock.time_at(clock.earliest_s),
            duration_s=round(sum(clock.watched.values()), 9),
            pfa=scan.pfa,
            tests=self._tests,
            expected_false_alarms=self._expected,
            known=(*usual, *(each for group in groups for each in _entries(group) if is_new(each, usual))),
            views=Views(
                scan.overview,
                scan.source or "",
                (start, start + scan.duration_s),
                tuned - (tuning or 0),
                tuple(portrait for _, portrait in portraits),
                tuple(activity),
            ),
            warnings=(*warnings, *(text for text, holds in remarks.items() if holds)),
        )
        return result, groups

    def _close(self, scan: ScanResult) -> None:
        self.sources.append(scan.source or "")
        self._tests, self._expected = self._tests + scan.tests, self._expected + scan.expected_false_alarms
        for text in scan.warnings:
            if text not in self._warnings and len(self._warnings) >= _MOST_WARNINGS:
                text = "other warnings, which a scan of each recording shows"
            source, count = self._warnings.get(text, (self.sources[-1], 0))
            self._warnings[text] = source, count + 1

    def _announce(self, batch: Batch) -> None:
        if not self._on_signal:
            return
        rises = [
            _rise(step, batch.stretches[-1])
            for step in batch.gain_steps
            if step.step_db >= _ANNOUNCED_RISE_DB
        ]
        for heard in sorted(batch.begun + rises, key=lambda heard: heard.event.start_s):
            member, kind = member_of(heard, self.clock.frame_of(heard.event))
            known = _known(kind, [member], heard.is_carrier)
            if heard in rises or is_new(known, self._announced):
                track = Track(kind, member.length)
                track.add(member, heard)
                # What is still on may last any time, and a rise of the whole band explains nothing later.
                is_on = any(heard.event is each.event for each in batch.ongoing)
                self._announced += [known._replace(longest_s=None) if is_on else known] * (heard not in rises)
                self._on_signal(replace(self._signal(Group([track]), 0), whole_band=heard in rises))

    def _signal(self, group: Group, zero_s: float) -> Signal:
        assert self.clock.first
        tuning, whole, parts = self.clock.first.tuning, _whole(group), group.hops or [group]
        low, high, zero = whole.centre - whole.width / 2, whole.centre + whole.width / 2, tuning or 0
        described, events = group.descriptions, [member.event for member in group.members]
        below, above = (_median(d.band99_hz and d.band99_hz[side] for d in described) for side in (0, 1))
        centres = sorted(part.kind.centre for part in parts)
        power, on = _median(event.power_dbfs for event in events), group.on_s
        emitters = sum((track.emitters for track in group.tracks), Counter[str]()).most_common()
        strangers = sum(track.strangers for track in group.tracks)
        is_named = emitters and 2 * emitters[0][1] > strangers + sum(count for _, count in emitters)
        new = None
        if self._known is not None:  # a hopper is also known by most of its channels
            own, *channels = (is_new(each, self._known) for each in _entries(group))
            new = own and 2 * sum(channels) >= len(channels)
        return Signal(
            low_hz=round(low - zero, 3),
            high_hz=round(high - zero, 3),
            modulation=None if whole.keying.modulation == NOISE else whole.keying.modulation,
            symbol_rate=_figures(whole.keying.symbol_rate, 6),
            noise_like=whole.keying.modulation == NOISE,
            deviation_hz=_figures(_median(each.deviation_hz for each in described), 4),
            pulse_width_s=_figures(_commonest(each.pulse_width_s for each in described), 4),
            pulse_interval_s=_figures(_commonest(each.pulse_interval_s for each in described), 6),
            low99_hz=None if below is None else round(min(centres[0] + below, low) - zero, 3),
            high99_hz=None if above is None else round(max(centres[-1] + above, high) - zero, 3),
            count=group.count,
            period_s=group.period and round(group.period, 9),
            length_s=round(group.length, 9),
            duty=min(round(on / max(self.clock.watched_s(group.kind.centre), on), 9), 1.0),
            first_s=round(group.first_s - zero_s, 9),
            last_s=round(group.last_s - zero_s, 9),
            snr_db=_decibels(_median(event.snr_db for event in events), 0),
            power_dbfs=_decibels(power, 0),
            power_dbm=_decibels(power, self._dbm_offset),
            carrier=group.is_carrier,
            hops_hz=tuple(round(centre - zero, 3) for centre in centres if group.hops),
            absolute_low_hz=None if tuning is None else round(low, 3),
            absolute_high_hz=None if tuning is None else round(high, 3),
            first_time=self.clock.time_at(group.first_s),
            last_time=self.clock.time_at(group.last_s),
            new=new,
            emitter=emitters[0][0] if is_named else None,
            emitters=tuple(name for name, _ in emitters),
            strangers=strangers if self._has_model else None,
        )


def _whole(group: Group) -> Kind:
    """A group's kind, with the band of all its channels if it hops."""
    kinds = [part.kind for part in group.hops or [group]]
    low, high = min(k.centre - k.width / 2 for k in kinds), max(k.centre + k.width / 2 for k in kinds)
    return group.kind._replace(centre=(low + high) / 2, width=high - low)


def _entries(group: Group) -> list[Known]:
    """What a baseline keeps of a signal: the whole, and then each of a hopper's channels, which may be heard alone."""
    whole = _known(_whole(group), group.members, group.is_carrier)
    longest = whole.longest_s and max(track.length for track in group.tracks)
    whole = whole._replace(longest_s=longest, is_hopper=bool(group.hops))
    return [
        whole,
        *(
            whole._replace(kind=hop.kind._replace(keying=whole.kind.keying), is_hopper=False)
            for hop in group.hops
        ),
    ]


def _known(kind: Kind, members: Sequence[Member], is_carrier: bool) -> Known:
    level = _median(
        m.event.snr_db + 10 * math.log10(max(m.width, 1e-9)) for m in members if m.event.snr_db is not None
    )
    return Known(kind, _decibels(level, 0), None if is_carrier else max(member.length for member in members))


def _rise(step: GainStep, stretch: Stretch) -> Heard:
    band = stretch.bands[0][0], stretch.bands[-1][1]
    return Heard(
        Event(step.start_s, stretch.end_s, *band, step.step_db, None, None, None, None, False), False
    )


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def _commonest(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value]
    return commonest(np.array(known)) if known else None


def _figures(value: float | None, count: int) -> float | None:
    return value and float(f"{value:.{count}g}")


def _decibels(value: float | None, offset: float | None) -> float | None:
    return None if value is None or offset is None else round(value + offset, 2)
