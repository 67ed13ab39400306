"""Transmissions and carriers, in the log's own powers, and how they continue from one block to the next."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from rfsense.core.types import Array
from rfsense.spectrum.sweeping.search import Box

#: A carrier's sidebands reach no further than a band of so many bins would.
_WIDEST_SKIRT = 32


class Sweeps(NamedTuple):
    """Sweeps without a pause between them.

    Attributes:
        ratios: Power over each bin's steady level, `(sweeps, bins)`.
        gains: Each sweep's gain, as a factor of power.
        starts: When each starts, in seconds of the scan.
        ends: When each ends.
        time: The time of day at which the first starts.
    """

    ratios: Array
    gains: Array
    starts: Array
    ends: Array
    time: datetime


@dataclass(eq=False)
class Track:
    """A transmission or a carrier so far. `excess` and `noise` are powers in each bin, summed over `sweeps`."""

    start_s: float
    end_s: float
    time: datetime
    sweeps: int
    first: int
    excess: Array
    noise: float
    is_carrier: bool

    @property
    def stop(self) -> int:
        return self.first + len(self.excess)

    def is_continued_by(self, other: "Track") -> bool:
        """Whether two bands share half of the narrower, and neither is far wider."""
        narrow, wide = sorted([len(self.excess), len(other.excess)])
        return (
            2 * (min(self.stop, other.stop) - max(self.first, other.first)) >= narrow
            and wide <= 4 * narrow + 4
        )

    def absorb(self, other: "Track") -> None:
        """Take in the track that follows this one."""
        first = min(self.first, other.first)
        excess = np.zeros(max(self.stop, other.stop) - first)
        for part in (self, other):
            excess[part.first - first : part.stop - first] += part.excess
        self.first, self.excess, self.end_s = first, excess, other.end_s
        self.sweeps, self.noise = self.sweeps + other.sweeps, self.noise + other.noise
        self.is_carrier &= other.is_carrier


def new_tracks(
    sweeps: Sweeps, boxes: list[Box], carriers: list[tuple[int, int]], level: Array, floor: Array
) -> list[Track]:
    """The carriers, and then the transmissions. `level` is each bin's steady power and `floor` its noise."""
    level = np.nan_to_num(level)

    def track(box: Box, is_carrier: bool) -> Track:
        gain = float(sweeps.gains[box.start : box.stop].mean())
        start_s, count = float(sweeps.starts[box.start]), box.stop - box.start
        noise = float(np.nanmean(floor[box.bins])) * count
        return Track(
            start_s=start_s,
            end_s=float(sweeps.ends[box.stop - 1]),
            time=sweeps.time + timedelta(seconds=start_s - float(sweeps.starts[0])),
            sweeps=count,
            first=box.first_bin,
            excess=gain * box.excess,
            noise=gain * noise,
            is_carrier=is_carrier,
        )

    steady = []
    for first, stop in carriers:
        excess = (sweeps.ratios[:, first:stop] * level[first:stop] - floor[first:stop]).sum(axis=0)
        steady.append(track(Box(0, len(sweeps.starts), first, excess), is_carrier=True))
    passing = [track(box._replace(excess=box.excess * level[box.bins]), is_carrier=False) for box in boxes]
    return steady + _without_skirts(passing, steady)


def joined(
    ongoing: list[Track], found: list[Track], start_s: float, end_s: float
) -> tuple[list[Track], list[Track]]:
    """Join what was `found` between two times to what was on before. Return what is still on, and what is over."""
    waiting = [track for track in ongoing if track.is_carrier or track.end_s == start_s]
    over = [track for track in ongoing if not (track.is_carrier or track.end_s == start_s)]
    still_on: list[Track] = []
    for track in found:
        earlier = None
        if track.start_s == start_s:
            earlier = next((each for each in waiting if each.is_continued_by(track)), None)
        if earlier and (track.is_carrier or earlier.end_s == start_s):
            waiting.remove(earlier)
            earlier.absorb(track)
            track = earlier
        (still_on if track.end_s == end_s else over).append(track)
    for track in waiting:  # a faint carrier does not show in every block
        (still_on if track.is_carrier else over).append(track)
    return still_on, over


def _without_skirts(passing: list[Track], carriers: list[Track]) -> list[Track]:
    """Leave out what is only a carrier's sidebands coming and going: touching it, narrow, and weaker."""
    if not carriers:
        return passing
    firsts, stops, powers = np.array([(c.first, c.stop, c.excess.sum() / c.sweeps) for c in carriers]).T
    reach = 1.5 * (stops - firsts).clip(max=_WIDEST_SKIRT) + 1

    def is_skirt(track: Track) -> bool:
        touches = (track.first <= stops + 2) & (track.stop >= firsts - 2)
        is_within_reach = (track.first >= firsts - reach) & (track.stop <= stops + reach)
        return bool((touches & is_within_reach & (track.excess.sum() / track.sweeps < powers)).any())

    return [track for track in passing if not is_skirt(track)]
