"""The fraction of the time for which each channel, and the band as a whole, is in use, hour by hour."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.spectrum.scanning.steps import Stretch
from rfsense.spectrum.surveying.clock import Clock, Frame
from rfsense.spectrum.surveying.description import Heard
from rfsense.spectrum.surveying.hearing import BATCH_S, Batch
from rfsense.spectrum.surveying.result import ChannelUse, Hour

MOST_CHANNELS = 10_000
_HOUR_S = 3600
#: The latest seconds are left unsettled, since what is on in them may yet turn out to be a by-product.
_UNSETTLED_S = 5.0


def channel_edges(channels: tuple[float, float, float]) -> Array:
    """The edges of the whole channels that fit between a start and a stop."""
    if len(channels) != 3 or not all(map(math.isfinite, channels)):
        raise InputError("`channels` takes three numbers: the start, the stop and the step in hertz")
    start, stop, step = channels
    count = (stop - start) / step + 1e-6 if step > 0 else 0
    if not 1 <= count < MOST_CHANNELS + 1:
        raise InputError(
            f"`channels` must give 1 to {MOST_CHANNELS:,} channels, with a positive step from the start up to "
            f"the stop; {start:g} to {stop:g} in steps of {step:g} does not"
        )
    return np.asarray(start + step * np.arange(int(count) + 1), float)


class Occupancy:
    """Sums the seconds recorded and in use. Each hour has a column for each channel and a last for the band."""

    def __init__(self, edges: Array | None, clock: Clock) -> None:
        self._edges = np.zeros(1) if edges is None else edges
        self._clock = clock
        self._is_placed = edges is None
        self._hours: dict[int, Array] = {}
        self._stretches: list[tuple[Stretch, Frame]] = []
        self._heard: list[Heard] = []

    def add(self, batch: Batch, frames: Sequence[Frame]) -> None:
        """Take a batch, whose stretches lie in `frames`."""
        self._stretches += zip(batch.stretches, frames, strict=True)
        self._heard += batch.heard
        if not self._stretches:
            return
        if not self._is_placed:
            self._place(self._stretches[0][0])
        start, end = self._stretches[0][0].start_s, self._stretches[-1][0].end_s
        if batch.scan or end - start >= BATCH_S:
            self._settle(end if batch.scan else end - _UNSETTLED_S, batch.ongoing)

    def channels(self, tuning: float | None) -> list[ChannelUse]:
        """Each channel over the whole survey."""
        zero, shares = tuning or 0, _shares(sum(self._hours.values(), np.zeros((2, len(self._edges)))))
        return [
            ChannelUse(low - zero, high - zero, share, *((None, None) if tuning is None else (low, high)))
            for (low, high), share in zip(pairwise(self._edges.tolist()), shares, strict=False)
        ]

    def hours(self) -> list[Hour]:
        """Each hour in which something was recorded."""
        clock, hours = self._clock, []
        for number, sums in sorted(self._hours.items()):
            start = number * _HOUR_S - clock.past_the_hour_s
            *channels, band = _shares(sums)
            recorded = round(float(sums[0, -1]), 9)
            hours.append(
                Hour(
                    round(start - clock.earliest_s, 6), clock.time_at(start), recorded, band, tuple(channels)
                )
            )
        return hours

    def _place(self, first: Stretch) -> None:
        """The edges are offsets if that reading touches the first recording and the other is no nearer."""
        (low, high), tuning = self._edges[[0, -1]], first.tuning or 0
        middle = (low + high) / 2
        if low < first.bands[-1][1] and high > first.bands[0][0] and abs(middle) <= abs(middle - tuning):
            self._edges = self._edges + tuning
        self._is_placed = True

    def _settle(self, until: float, ongoing: Sequence[Heard]) -> None:
        rows = [
            (h.event.start_s, h.event.end_s, h.event.low_hz, h.event.high_hz, h.is_carrier)
            for h in (*self._heard, *ongoing)
        ]
        table = np.array(sorted(rows), float).reshape(-1, 5)
        for stretch, frame in _merged(self._stretches):
            offset = frame.shift_s + self._clock.past_the_hour_s
            start, end = stretch.start_s + offset, min(stretch.end_s, until) + offset
            middles = (self._edges[1:] + self._edges[:-1]) / 2 - frame.tuning
            is_held = np.append(
                np.any([(low <= middles) & (middles <= high) for low, high in stretch.bands], axis=0), True
            )
            for hour in (
                range(math.floor(start / _HOUR_S + 1e-9), math.ceil(end / _HOUR_S - 1e-9))
                if end > start
                else ()
            ):
                span = max(start, hour * _HOUR_S) - offset, min(end, (hour + 1) * _HOUR_S) - offset
                sums = self._hours.setdefault(hour, np.zeros((2, len(self._edges))))
                sums[0] += is_held * (span[1] - span[0])
                sums[1] += is_held * _in_use(table, span, self._edges - frame.tuning)
        self._stretches = [
            (s._replace(start_s=max(s.start_s, until)), f) for s, f in self._stretches if s.end_s > until
        ]
        self._heard = [heard for heard in self._heard if heard.event.end_s > until and self._stretches]


def _merged(stretches: Sequence[tuple[Stretch, Frame]]) -> Iterator[tuple[Stretch, Frame]]:
    for (frame, _), same in groupby(stretches, lambda each: (each[1], each[0].bands)):
        first, *others = (stretch for stretch, _ in same)
        yield first._replace(end_s=(others or [first])[-1].end_s), frame


def _in_use(table: Array, span: tuple[float, float], edges: Array) -> Array:
    """The seconds of `span` for which each channel is in use, and last those in which any burst is on.

    A transmission uses the channels that it half fills, or that hold half of it.
    """
    starts, ends, lows, highs, is_carrier = table[(table[:, 0] < span[1]) & (table[:, 1] > span[0])].T
    starts, ends, used = starts.clip(min=span[0]), ends.clip(max=span[1]), np.zeros(len(edges))
    bursts = is_carrier == 0
    reached = np.maximum.accumulate(np.concatenate([[span[0]], ends[bursts]]))
    used[-1] = (reached[1:] - np.maximum(starts[bursts], reached[:-1])).clip(min=0).sum()
    if len(edges) == 1:
        return used
    step = edges[1] - edges[0]
    least = np.minimum(highs - lows, step) / 2
    firsts = np.ceil((lows + least - edges[0]) / step - 1).clip(0, len(edges) - 1).astype(int)
    stops = np.floor((highs - least - edges[0]) / step + 1).clip(0, len(edges) - 1).astype(int)
    until = np.full(len(edges), span[0])
    for start, end, first, stop in zip(
        starts.tolist(), ends.tolist(), firsts.tolist(), stops.tolist(), strict=True
    ):
        if first < stop:
            before = np.maximum(until[first:stop], start)
            until[first:stop] = np.maximum(before, end)
            used[first:stop] += until[first:stop] - before
    return used


def _shares(sums: Array) -> list[float | None]:
    return [min(round(used / recorded, 9), 1.0) if recorded else None for recorded, used in sums.T.tolist()]
