"""Tracks that are taken for one signal, and what is typical of them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain
from statistics import median

import numpy as np

from rfsense.core.types import Array
from rfsense.spectrum.surveying.description import Description
from rfsense.spectrum.surveying.likeness import LENGTH_RATIO, NOISE, RATE_RATIO, Keying, Kind, within
from rfsense.spectrum.surveying.periods import period_of, period_of_gaps
from rfsense.spectrum.surveying.tracks import Member, Track

#: So many transmissions show when the next is due.
LEAST_BURSTS = 4
#: A steady signal is heard at this share of the times at which it is due.
_STEADY_SHARE = 0.7


class Group:
    """Tracks with what is typical of them. A hopper has its channels in `hops`."""

    def __init__(self, tracks: Iterable[Track], hops: Sequence["Group"] = ()) -> None:
        self.tracks, self.hops = list(tracks), hops
        self.count = sum(track.count for track in self.tracks)
        self.on_s = sum(track.on_s for track in self.tracks)
        self._fragments: list[float] = []
        self.first_s = min(track.first_s for track in self.tracks)
        self.last_s = max(track.last_s for track in self.tracks)
        self.is_carrier = all(track.carriers == track.count for track in self.tracks)

    def take_fragments(self, other: "Group") -> None:
        """Count those of another group's transmissions that are not on together with one of its own."""
        for member in other.members:
            starts = chain(self._fragments, (own.start for own in self.members))
            if not any(abs(start - member.start) < self.length / 2 for start in starts):
                self._fragments.append(member.start)
                self.count, self.on_s = self.count + 1, self.on_s + member.length
        self.first_s, self.last_s = min(self.first_s, other.first_s), max(self.last_s, other.last_s)

    @cached_property
    def members(self) -> list[Member]:
        """The latest transmissions, as far back as every track has kept them all, in order of starting."""
        since = max((t.members[0].serial for t in self.tracks if t.count > len(t.members)), default=0)
        return sorted(member for track in self.tracks for member in track.members if member.serial >= since)

    @cached_property
    def descriptions(self) -> list[Description]:
        """Those that name the modulation which most do, or all if there is none."""
        every = [description for track in self.tracks for description in track.descriptions]
        names = Counter(each.keying.modulation for each in every if each.keying.modulation)
        if "ofdm" in names:
            del names[NOISE]
        name, votes = names.most_common(1)[0] if names else (None, 0)
        is_sure = _carries_the_vote(votes, names.total(), len(every))
        return [each for each in every if each.keying.modulation == (name if is_sure else None)]

    @cached_property
    def kind(self) -> Kind:
        """The median band, and the keying that most descriptions agree on."""
        centre, width = median(m.centre for m in self.members), median(m.width for m in self.members)
        return Kind(centre, width, self._keying(), max(track.kind.resolution for track in self.tracks))

    def _keying(self) -> Keying:
        if not any(track.descriptions for track in self.tracks):
            return self.tracks[0].kind.keying
        if not (named := self.descriptions):
            return Keying()
        rates = sorted(each.keying.symbol_rate for each in named if each.keying.symbol_rate)
        agreeing = [rate for rate in rates if within(rate, rates[len(rates) // 2], RATE_RATIO)]
        is_sure = _carries_the_vote(len(agreeing), len(rates), len(named))
        return Keying(named[0].keying.modulation, median(agreeing) if is_sure else None)

    @cached_property
    def length(self) -> float:
        """The median length."""
        return median(member.length for member in self.members)

    @cached_property
    def period(self) -> float | None:
        """The interval at which it repeats."""
        if self.is_carrier or len(self.members) < 3:
            return None
        return period_of(*self._times(), self._tick)

    @property
    def is_steady(self) -> bool:
        """Whether it has a period, and was heard nearly each time that it was due."""
        if len(self.members) < LEAST_BURSTS:
            return False
        span = self.members[-1].start - self.members[0].start
        return (self.period or 0) * (len(self.members) - 1) >= _STEADY_SHARE * span

    @property
    def slot(self) -> float | None:
        """The step of the grid of times on which its transmissions start."""
        starts, watches = self._times()
        return period_of_gaps(np.diff(starts)[np.diff(watches) == 0], self._tick)

    @property
    def _tick(self) -> float:
        return max(member.frame.tick_s for member in self.members)

    def _times(self) -> tuple[Array, Array]:
        return np.array([m.start for m in self.members]), np.array([m.frame.watch for m in self.members])


def _carries_the_vote(votes: int, cast: int, voters: int) -> bool:
    """Whether an answer has a majority, and a tenth of all: among many bursts, a few get some answer by chance."""
    return 2 * votes > cast and 10 * votes >= voters


def joined(groups: Sequence[Group], hops: Sequence[Group] = ()) -> Group:
    """One group with the tracks of all."""
    if len(groups) == 1:
        return groups[0]
    return Group((track for group in groups for track in group.tracks), hops)


def partition(
    groups: Sequence[Group], belongs: Callable[[Group, Group], bool], is_local: bool = False
) -> list[list[Group]]:
    """Put each group in the first set whose first member it `belongs` with, or begin a set.

    Only sets in about the same band are tried if `is_local`, and else those of about the same width.
    """
    sets: list[list[Group]] = []
    bands = np.empty((len(groups), 2))
    for group in groups:
        kind, (centres, widths) = group.kind, bands[: len(sets)].T
        width = max(kind.width, kind.blur)
        if is_local:  # a bare carrier is far narrower than the keyed signal in whose band it lies
            is_near = np.abs(centres - kind.centre) <= np.maximum(kind.reach, widths / 2)
        else:
            is_near = np.abs(np.log2(widths / width)) <= 1
        for index in np.flatnonzero(is_near).tolist():
            if belongs(sets[index][0], group):
                sets[index].append(group)
                break
        else:
            bands[len(sets)] = kind.centre, width
            sets.append([group])
    return sets


def same_length(a: Group, b: Group) -> bool:
    """Whether two groups' transmissions are equally long, as far as the recording resolves that."""
    tick = a.members[0].frame.tick_s
    return within(a.length, b.length, LENGTH_RATIO) or abs(a.length - b.length) < 1.5 * tick
