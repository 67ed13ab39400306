"""Which tracks are one signal: a link's packets of many lengths, a hopper's channels, the fragments of a burst."""

from collections.abc import Iterable

import numpy as np

from rfsense.spectrum.surveying.groups import LEAST_BURSTS, Group, joined, partition, same_length
from rfsense.spectrum.surveying.hopping import across_channels
from rfsense.spectrum.surveying.likeness import (
    LENGTH_RATIO,
    NOISE,
    is_bare_carrier,
    same_band,
    same_keying,
    within,
)
from rfsense.spectrum.surveying.periods import JITTER
from rfsense.spectrum.surveying.tracks import Member, Track


def gather(tracks: Iterable[Track]) -> list[Group]:
    """Gather tracks of one band and keying into signals, and the channels of a hopper into one.

    Lengths keep signals apart only where they repeat regularly: one link's packets have many lengths.
    """
    alike = sorted(
        (Group([track]) for track in tracks), key=lambda g: (-g.count, g.kind.keying.modulation is None)
    )
    signals = [joined(each) for each in partition(alike, _continues, is_local=True)]
    signals = [signal for channels in partition(signals, _look_alike) for signal in across_channels(channels)]
    # A hopper's packets may have many lengths, if their keying is known to be the same.
    clocked = partition([group for group in signals if group.kind.keying.symbol_rate], _may_hop)
    others = [group for group in signals if not group.kind.keying.symbol_rate]
    return _without_fragments(
        [*(signal for channels in clocked for signal in across_channels(channels)), *others]
    )


def _without_fragments(signals: list[Group]) -> list[Group]:
    """Count what the scan has left of a burst, such as each tone of FSK by itself, as that burst."""
    regular = [group for group in signals if group.count >= LEAST_BURSTS and group.period]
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


def _continues(large: Group, small: Group) -> bool:
    """Whether a smaller group is more of a larger one: at another length, or with its keying misread."""
    if not same_band(large.kind, small.kind):
        is_keyed = is_bare_carrier(small.kind, large.kind) or is_bare_carrier(large.kind, small.kind)
        return is_keyed and same_length(large, small) and not _keep_separate_clocks(large, small)
    if large.period and small.period and not same_length(large, small):
        return False
    if same_keying(large.kind.keying, small.kind.keying):
        return True
    if small.period or not same_length(large, small):
        return False
    # What has no clock to show for its name is likelier a bad copy than a stranger of just this band and length.
    is_unproven = small.kind.keying.modulation != NOISE and not small.kind.keying.symbol_rate
    if is_unproven and 6 * small.count <= large.count:
        return True
    both = joined([large, small])
    if both.period is None or both.count <= 3:
        return False
    return large.period is None or within(both.period, large.period, 1 + JITTER)


def _keep_separate_clocks(a: Group, b: Group) -> bool:
    """Whether each is heard whenever it is due, or one has a period that the other's bursts would spoil."""
    has_period = any(group.count >= LEAST_BURSTS and group.period for group in (a, b))
    return (a.is_steady and b.is_steady) or (has_period and joined([a, b]).period is None)


def _look_alike(a: Group, b: Group) -> bool:
    return same_length(a, b) and _may_hop(a, b)


def _may_hop(a: Group, b: Group) -> bool:
    return not (a.is_carrier or b.is_carrier) and same_keying(a.kind.keying, b.kind.keying)
