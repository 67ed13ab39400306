"""Which transmissions belong to one signal, and how often it repeats."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from statistics import median

import numpy as np

from rfsense.core.types import Array
from rfsense.spectrum.surveying.hearing import Heard

#: The largest ratios between the widths, lengths and symbol rates of one signal's transmissions.
_WIDTH_RATIO, _LENGTH_RATIO, _RATE_RATIO = 2.0, 1.15, 1.05
#: How far their centres may lie apart, in widths.
_CENTRE_WIDTHS = 0.4
#: A transmitter's oscillator wanders by up to this fraction of its frequency, however narrow its signal.
_WANDER = 2e-6
#: A gap is on time within this fraction of the period.
_JITTER = 0.02
_LEAST_HOPS, _LEAST_HOP_BURSTS = 3, 8


class Group:
    """Transmissions in order of starting, with what is typical of them. A hopper has its channels in `hops`."""

    def __init__(self, members: Iterable[Heard], is_timed: bool, hops: Sequence["Group"] = ()) -> None:
        self.members = sorted(members, key=lambda heard: heard.start)
        self.is_timed, self.hops = is_timed, hops
        self.is_carrier = all(heard.is_carrier for heard in self.members)
        self.centre = median(heard.centre for heard in self.members)
        self.width = median(heard.width for heard in self.members)
        self.length = median(heard.length for heard in self.members)
        names = Counter(heard.modulation for heard in self.members if heard.modulation)
        name, votes = names.most_common(1)[0] if names else (None, 0)
        # Among many bursts that show nothing, a few get a name by chance.
        self.modulation = name if 2 * votes > names.total() and 10 * votes >= len(self.members) else None
        named = [heard for heard in self.members if self.modulation and heard.modulation == name]
        rates = sorted(heard.symbol_rate for heard in named if heard.symbol_rate)
        agreeing = [rate for rate in rates if _within(rate, rates[len(rates) // 2], _RATE_RATIO)]
        is_sure = 2 * len(agreeing) > len(rates) and 10 * len(agreeing) >= len(named)
        self.symbol_rate = median(agreeing) if is_sure else None

    @cached_property
    def period(self) -> float | None:
        """The interval at which it repeats. Recordings without times say nothing of the gaps between them."""
        gaps = [
            later.start - earlier.start
            for earlier, later in pairwise(heard for heard in self.members if not heard.is_carrier)
            if self.is_timed or earlier.stretch is later.stretch
        ]
        return period_of(np.array(gaps))


def period_of(gaps: Array) -> float | None:
    """The longest interval of which four gaps in five are a multiple, and at least a third of them one only."""
    gaps = gaps[gaps > 0]
    if len(gaps) < 2:
        return None
    for candidate in np.quantile(gaps, np.linspace(1, 0, 33), method="nearest"):
        period = candidate
        for _ in range(2):  # the second round has the mean of many gaps to go by
            multiples = np.maximum(np.round(gaps / period), 1)
            on_time = np.abs(gaps / period - multiples) < _JITTER * np.sqrt(multiples).clip(max=4)
            if not on_time.any():
                break
            period = gaps[on_time].sum() / multiples[on_time].sum()
        if on_time.mean() >= 0.8 and np.mean(on_time & (multiples == 1)) >= 0.3:
            return float(period)
    return None


def same_band(
    centres: tuple[float, float], widths: tuple[float, float], rates: tuple[float | None, float | None]
) -> bool:
    """Whether two bands could be one transmitter's. One symbol rate in both doubles what is tolerated."""
    first, second = rates
    slack = 2 if first and second and _within(first, second, _RATE_RATIO) else 1
    wander = _WANDER * abs(centres[0])
    is_near = abs(centres[0] - centres[1]) <= max(slack * _CENTRE_WIDTHS * max(widths), wander)
    return is_near and _within(max(widths[0], wander), max(widths[1], wander), slack * _WIDTH_RATIO)


def same_keying(names: tuple[str | None, str | None], rates: tuple[float | None, float | None]) -> bool:
    """Whether two descriptions agree as far as both are known."""
    first, second = rates
    return (None in names or names[0] == names[1]) and not (
        first and second and not _within(first, second, _RATE_RATIO)
    )


def gather(heard: Sequence[Heard], is_timed: bool) -> list[Group]:
    """Gather transmissions of one band and keying into signals, and the channels of a hopper into one.

    Lengths keep signals apart only where they repeat regularly: one link's packets have many lengths.
    """
    singles = [Group([each], is_timed) for each in heard]
    singles.sort(key=lambda one: (one.modulation is None, -(one.members[0].event.snr_db or 0)))
    alike = _joined(
        _sets(singles, lambda a, b: _same_band(a, b) and _same_keying(a, b) and _same_length(a, b))
    )
    alike.sort(key=lambda group: (-len(group.members), group.modulation is None))
    return _across_channels(_joined(_sets(alike, _continues)))


def _within(first: float, second: float, ratio: float) -> bool:
    return max(first, second) <= ratio * min(first, second)


def _same_length(a: Group, b: Group) -> bool:
    return _within(a.length, b.length, _LENGTH_RATIO)


def _same_keying(a: Group, b: Group) -> bool:
    return same_keying((a.modulation, b.modulation), (a.symbol_rate, b.symbol_rate))


def _same_band(a: Group, b: Group) -> bool:
    return same_band((a.centre, b.centre), (a.width, b.width), (a.symbol_rate, b.symbol_rate))


def _continues(large: Group, small: Group) -> bool:
    """Whether a smaller group is more of a larger one: at another length, or with its keying misread."""
    if not _same_band(large, small):
        return False
    if large.period and small.period and not _same_length(large, small):
        return False
    if _same_keying(large, small):
        return True
    if small.period or not _same_length(large, small):
        return False
    both = Group([*large.members, *small.members], large.is_timed)
    if both.period is None or len(both.members) <= 3:
        return False
    return large.period is None or _within(both.period, large.period, 1 + _JITTER)


def _sets(groups: Sequence[Group], belongs: Callable[[Group, Group], bool]) -> list[list[Group]]:
    """Put each group with the first earlier leader that it belongs to, or make it a leader."""
    sets: list[list[Group]] = []
    for group in groups:
        if (home := next((each for each in sets if belongs(each[0], group)), None)) is None:
            sets.append([group])
        else:
            home.append(group)
    return sets


def _joined(sets: Iterable[list[Group]]) -> list[Group]:
    return [Group((heard for group in each for heard in group.members), each[0].is_timed) for each in sets]


def _across_channels(groups: list[Group]) -> list[Group]:
    """Join like signals in several channels that take turns on one grid of time slots: hopping, or drifting."""

    def look_alike(a: Group, b: Group) -> bool:
        return _same_length(a, b) and _same_keying(a, b) and _within(a.width, b.width, _WIDTH_RATIO)

    signals = []
    for channels in _sets(groups, look_alike):
        whole = Group((heard for each in channels for heard in each.members), channels[0].is_timed, channels)
        if len(channels) == 1 or (whole.period or 0) < whole.length / _LENGTH_RATIO:
            signals += channels
        elif _drifts(channels):
            signals.append(Group(whole.members, whole.is_timed))
        else:
            is_hopper = len(channels) >= _LEAST_HOPS and len(whole.members) >= _LEAST_HOP_BURSTS
            signals += [whole] if is_hopper else channels
    return signals


def _drifts(channels: Sequence[Group]) -> bool:
    """Whether each channel is left for good, for one with no room for another between the two."""
    return all(
        left.members[-1].start < taken.members[0].start
        and abs(left.centre - taken.centre) < left.width + taken.width
        for left, taken in pairwise(sorted(channels, key=lambda channel: channel.members[0].start))
    )
