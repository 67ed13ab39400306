"""Which tracks are one signal: a link's packets of many lengths, a hopper's channels, a drifting oscillator."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain, pairwise
from statistics import median

import numpy as np

from rfsense.core.types import Array
from rfsense.spectrum.surveying.description import Description
from rfsense.spectrum.surveying.likeness import (
    LENGTH_RATIO,
    NOISE,
    RATE_RATIO,
    Keying,
    Kind,
    is_bare_carrier,
    resonator_wander,
    same_band,
    same_keying,
    within,
)
from rfsense.spectrum.surveying.periods import JITTER, period_of, period_of_gaps
from rfsense.spectrum.surveying.tracks import Member, Track

_LEAST_HOPS, _LEAST_HOP_BURSTS = 3, 8
#: A hopper keeps to its channels far better than this share of their spacing.
_SCATTER = 0.12
#: So many transmissions show when the next is due.
_LEAST_BURSTS = 4
#: Channels take turns if independent senders would have overlapped this often, and they did a tenth as often.
_LEAST_COLLISIONS = 8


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
        # Among many bursts that show nothing, a few get a name by chance.
        is_sure = 2 * votes > names.total() and 10 * votes >= len(every)
        return [each for each in every if each.keying.modulation == (name if is_sure else None)]

    @cached_property
    def kind(self) -> Kind:
        """The median band, and the keying that most descriptions agree on."""
        named = self.descriptions
        rates = sorted(each.keying.symbol_rate for each in named if each.keying.symbol_rate)
        agreeing = [rate for rate in rates if within(rate, rates[len(rates) // 2], RATE_RATIO)]
        is_sure = 2 * len(agreeing) > len(rates) and 10 * len(agreeing) >= len(named)
        inherited = self.tracks[0].kind.keying if not any(t.descriptions for t in self.tracks) else Keying()
        keying = (
            Keying(named[0].keying.modulation, median(agreeing) if is_sure else None) if named else inherited
        )
        centre, width = median(m.centre for m in self.members), median(m.width for m in self.members)
        return Kind(centre, width, keying, max(track.kind.resolution for track in self.tracks))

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
        starts = [member.start for member in self.members]
        return len(starts) >= _LEAST_BURSTS and (self.period or 0) * (len(starts) - 1) >= 0.7 * (
            starts[-1] - starts[0]
        )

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


def gather(tracks: Iterable[Track]) -> list[Group]:
    """Gather tracks of one band and keying into signals, and the channels of a hopper into one.

    Lengths keep signals apart only where they repeat regularly: one link's packets have many lengths.
    """
    alike = sorted(
        (Group([track]) for track in tracks), key=lambda g: (-g.count, g.kind.keying.modulation is None)
    )
    signals = [_joined(each) for each in _sets(alike, _continues, is_local=True)]
    signals = [signal for channels in _sets(signals, _look_alike) for signal in _across_channels(channels)]
    # A hopper's packets may have many lengths, if their keying is known to be the same.
    clocked = _sets([group for group in signals if group.kind.keying.symbol_rate], _may_hop)
    others = [group for group in signals if not group.kind.keying.symbol_rate]
    return _without_fragments(
        [*(signal for channels in clocked for signal in _across_channels(channels)), *others]
    )


def _without_fragments(signals: list[Group]) -> list[Group]:
    """Count what the scan has left of a burst, such as each tone of FSK by itself, as that burst."""
    regular = [group for group in signals if group.count >= _LEAST_BURSTS and group.period]
    kept = []
    for small in signals:
        large = next((each for each in regular if _outweighs(each, small) and _holds(each, small)), None)
        if large:
            large.take_fragments(small)
        else:
            kept.append(small)
    return kept


def _outweighs(large: Group, small: Group) -> bool:
    """Whether a group is rare beside another, or has its very clock, as each tone of its FSK would."""
    rates = large.kind.keying.symbol_rate, small.kind.keying.symbol_rate
    return 4 * small.count <= large.count or bool(rates[0] and rates[1] and within(rates[0], rates[1], 1.01))


def _holds(large: Group, small: Group) -> bool:
    """Whether a small group lies in a regular signal's band, and fills most of each time that it is due."""
    if small.count > len(small.members) or not (period := large.period):
        return False
    centres = [part.kind.centre for part in large.hops or [large]]
    if not min(centres) - 0.6 * large.kind.width < small.kind.centre < max(centres) + 0.6 * large.kind.width:
        return False
    starts, lengths = np.array([(member.start, member.length) for member in large.members]).T
    slack = large.length * (LENGTH_RATIO - 1)

    def is_due(member: Member) -> bool:
        late = (member.start - starts[np.abs(starts - member.start).argmin()] + slack) % period - slack
        return bool(late + member.length < lengths.max() + slack and 2 * member.length > lengths.min())

    return small.kind.width < 0.75 * large.kind.width and all(map(is_due, small.members))


def _joined(groups: Sequence[Group], hops: Sequence[Group] = ()) -> Group:
    return (
        groups[0] if len(groups) == 1 else Group((track for group in groups for track in group.tracks), hops)
    )


def _sets(
    groups: Sequence[Group], belongs: Callable[[Group, Group], bool], is_local: bool = False
) -> list[list[Group]]:
    """Put each group with the first earlier leader that it belongs to, or make it a leader."""
    sets: list[list[Group]] = []
    leaders = np.empty((len(groups), 2))
    for group in groups:
        kind, (centres, widths) = group.kind, leaders[: len(sets)].T
        width = max(kind.width, kind.blur)
        is_near = (
            np.abs(centres - kind.centre) <= kind.reach if is_local else np.abs(np.log2(widths / width)) <= 1
        )
        for index in np.flatnonzero(is_near).tolist():
            if belongs(sets[index][0], group):
                sets[index].append(group)
                break
        else:
            leaders[len(sets)] = kind.centre, width
            sets.append([group])
    return sets


def _same_length(a: Group, b: Group) -> bool:
    tick = a.members[0].frame.tick_s
    return within(a.length, b.length, LENGTH_RATIO) or abs(a.length - b.length) < 1.5 * tick


def _continues(large: Group, small: Group) -> bool:
    """Whether a smaller group is more of a larger one: at another length, or with its keying misread."""
    if not same_band(large.kind, small.kind):
        is_keyed = is_bare_carrier(small.kind, large.kind) or is_bare_carrier(large.kind, small.kind)
        return is_keyed and _same_length(large, small) and not (large.is_steady and small.is_steady)
    if large.period and small.period and not _same_length(large, small):
        return False
    if same_keying(large.kind.keying, small.kind.keying):
        return True
    if small.period or not _same_length(large, small):
        return False
    # What has no clock to show for its name is likelier a bad copy than a stranger of just this band and length.
    if (
        6 * small.count <= large.count
        and small.kind.keying.modulation != NOISE
        and not small.kind.keying.symbol_rate
    ):
        return True
    both = _joined([large, small])
    if both.period is None or both.count <= 3:
        return False
    return large.period is None or within(both.period, large.period, 1 + JITTER)


def _look_alike(a: Group, b: Group) -> bool:
    return _same_length(a, b) and _may_hop(a, b)


def _may_hop(a: Group, b: Group) -> bool:
    return not (a.is_carrier or b.is_carrier) and same_keying(a.kind.keying, b.kind.keying)


def _across_channels(groups: list[Group]) -> list[Group]:
    """Join like signals in several channels that take turns: one transmitter that hops, or drifts."""
    if len(groups) == 1:
        return groups
    # A sender that fills a period of its own may merely look like the hopper beside it.
    restless = [group for group in groups if group.hops or not group.is_steady]
    has_hopper = any(group.hops for group in groups)
    for chosen in [restless] * (1 < len(restless) < len(groups)) + [groups] * (
        not has_hopper or restless == groups
    ):
        channels = [c for group in chosen for c in group.hops or [group]]
        others = [g for g in groups if g not in chosen]
        whole = _joined(channels)
        is_slotted = (whole.slot or whole.period or 0) >= whole.length / LENGTH_RATIO / 2
        if (is_slotted and _drifts(channels)) or _scatters(channels, whole, is_slotted):
            return [whole, *others]
        hops = [
            _joined(each) for each in _sets(channels, lambda a, b: same_band(a.kind, b.kind), is_local=True)
        ]
        if len(hops) >= _LEAST_HOPS and whole.count >= _LEAST_HOP_BURSTS and _take_turns(whole, is_slotted):
            return [_joined(hops, hops), *others]
    return groups


def _take_turns(whole: Group, is_slotted: bool) -> bool:
    """Whether its transmissions hardly overlap, and keep to a grid or are too many for that to be chance."""
    starts, lengths, channels = np.array([(m.start, m.length, m.centre) for m in whole.members]).T
    overlaps = np.count_nonzero(starts[1:] < (starts + 0.9 * lengths)[:-1])
    if is_slotted:
        return bool(overlaps <= len(starts) / 10)
    elsewhere = np.count_nonzero(np.abs(np.diff(channels)) > whole.kind.width / 2)
    expected = elsewhere * -np.expm1(-0.9 * lengths.sum() / (starts[-1] + lengths[-1] - starts[0]))
    return bool(expected >= _LEAST_COLLISIONS and overlaps <= expected / 10)


def _scatters(channels: Sequence[Group], whole: Group, is_slotted: bool) -> bool:
    """Whether the channels are only one sender's unsteady frequency: all close together, or not distinct."""
    if not all(_same_length(channel, whole) for channel in channels):
        return False
    centres = np.sort([channel.kind.centre for channel in channels])
    if centres[-1] - centres[0] <= resonator_wander(whole.kind):
        return not any(channel.is_steady for channel in channels)
    spacings = np.diff(centres)
    strays = [abs(m.centre - c.kind.centre) for c in channels if len(c.members) > 1 for m in c.members]
    is_close = np.median(spacings) < 2 * whole.kind.width
    return bool(is_slotted and is_close and strays and np.mean(strays) > _SCATTER * np.median(spacings))


def _drifts(channels: Sequence[Group]) -> bool:
    """Whether each channel is left for good, for one with no room for another between the two."""
    return all(
        left.last_s <= taken.first_s
        and abs(left.kind.centre - taken.kind.centre) < left.kind.width + taken.kind.width
        for left, taken in pairwise(sorted(channels, key=lambda channel: channel.first_s))
    )
