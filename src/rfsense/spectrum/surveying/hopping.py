"""Which like signals in several channels are one transmitter that hops, or whose frequency is unsteady."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rfsense.spectrum.surveying.groups import Group, joined, partition, same_length
from rfsense.spectrum.surveying.likeness import LENGTH_RATIO, resonator_wander, same_band
from rfsense.spectrum.surveying.trains import periodic_trains

_LEAST_HOPS, _LEAST_HOP_BURSTS = 3, 8
#: A hopper keeps to its channels far better than this share of their spacing.
_SCATTER = 0.12
#: Channels take turns if independent senders would have overlapped this often, and they did a tenth as often.
_LEAST_COLLISIONS = 8
#: Several hoppers are told apart on this many of the latest bursts, which bounds the time.
_MOST_BURSTS = 2000


def across_channels(groups: list[Group]) -> list[Group]:
    """Join those of some like signals that are one transmitter's, and leave the others as they are."""
    if len(groups) == 1:
        return groups
    # A sender that fills a period of its own may merely look like the hopper beside it.
    unsteady = [group for group in groups if group.hops or not group.is_steady]
    steady = [group for group in groups if group not in unsteady]
    if len(unsteady) > 1 and (sender := _one_sender(unsteady)):
        return [sender, *steady]
    if steady and not any(group.hops for group in groups) and (sender := _one_sender(groups)):
        return [sender]
    return _several_hoppers(groups)


def _one_sender(groups: Sequence[Group]) -> Group | None:
    """All the groups as one, if they drift, scatter about one frequency, or take turns."""
    channels = [channel for group in groups for channel in group.hops or [group]]
    whole = joined(channels)
    is_slotted = (whole.slot or whole.period or 0) >= whole.length / LENGTH_RATIO / 2
    if (is_slotted and _drifts(channels)) or _scatters(channels, whole, is_slotted):
        return whole
    hops = _hops(channels)
    if len(hops) >= _LEAST_HOPS and whole.count >= _LEAST_HOP_BURSTS and _take_turns(whole, is_slotted):
        return joined(hops, hops)
    return None


def _hops(channels: Sequence[Group]) -> list[Group]:
    """One group for each band."""
    return [
        joined(each) for each in partition(channels, lambda a, b: same_band(a.kind, b.kind), is_local=True)
    ]


def _several_hoppers(groups: list[Group]) -> list[Group]:
    """Join the channels of hoppers that are on together, and so do not take turns, but each keep to a period.

    Hoppers that share channels become one signal, as like senders in one channel do.
    """
    channels = [group for group in groups if not group.hops]
    if len(channels) < _LEAST_HOPS:
        return groups
    bursts = sorted((member.start, index) for index, own in enumerate(channels) for member in own.members)
    starts, channel = (np.array(column) for column in zip(*bursts[-_MOST_BURSTS:], strict=True))
    trains = [channel[train] for train in periodic_trains(starts, _LEAST_HOP_BURSTS)]
    trains = [train for train in trains if len(set(train)) >= _LEAST_HOPS]
    if not trains:
        return groups
    from scipy.sparse.csgraph import connected_components  # slow to import, and seldom needed

    visits = np.array([np.bincount(train, minlength=len(channels)) for train in trains])
    # A few bursts of any channel fall in step by chance.
    visits *= 2 * visits.sum(axis=0) > np.bincount(channel, minlength=len(channels))
    count, hopper = connected_components(visits.T @ visits, directed=False)
    signals = [group for group in groups if group.hops]
    for number in range(count):
        own = [channels[index] for index in np.flatnonzero(hopper == number)]
        hops = _hops(own)
        signals += [joined(hops, hops)] if len(hops) >= _LEAST_HOPS else own
    return signals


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
    if not all(same_length(channel, whole) for channel in channels):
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
