"""Telling a train of pulses, which is a signal, from stray impulses."""

import numpy as np
from scipy.special import gammainc

from rfsense.core.types import Array
from rfsense.signals.series import runs
from rfsense.spectrum.scanning.grid import BINS, FRAMES, Grid
from rfsense.spectrum.scanning.impulses import Pulse
from rfsense.spectrum.scanning.tracks import Track, shaped_track

_LONGEST_PERIOD_S = 0.1
_CROWD_GAP_S = 0.01
#: The pulses kept from one window for the next.
_KEPT = 32


class Trains:
    """Pulses make a train if they are too regular, or too crowded, for impulses that strike at random."""

    def __init__(self, grid: Grid, pfa: float, jitter: float) -> None:
        """`jitter` is how far, in frames, two intervals of a regular train may differ."""
        self._jitter = jitter
        self._grid = grid
        self._pfa = pfa
        self._pulses: list[Pulse] = []
        self._used = np.zeros(0, bool)
        #: The pulses so far that are in no train, and the frames that trains have filled.
        self._count, self._train_frames = 0, 0.0
        self._shape = np.ones(BINS)

    def add(
        self, pulses: list[Pulse], horizon: float, shape: Array, is_last: bool
    ) -> tuple[list[Track], list[Pulse]]:
        """Take the pulses up to frame `horizon`, whose spectrum has the given `shape`.

        Returns new pieces of signal, and the pulses that are now known to be stray.
        """
        if pulses:
            self._shape = shape
        elif not is_last:
            return [], []
        self._count += len(pulses)
        held = self._pulses + pulses
        used = np.concatenate([self._used, np.zeros(len(pulses), bool)])
        gaps = np.diff([pulse.start for pulse in held])
        tracks = []
        for links in runs(self._links(gaps, used, horizon)):
            members = slice(links.start, links.stop + 1)
            if new := [pulse for pulse, old in zip(held[members], used[members], strict=True) if not old]:
                tracks.append(_track(new, float(np.median(gaps[links])), self._shape))
                self._count -= len(new)
                self._train_frames += new[-1].start - new[0].start
            used[members] = True
        keep = len(held) if is_last else max(len(held) - _KEPT, 0)
        self._pulses, self._used = held[keep:], used[keep:]
        return tracks, [pulse for pulse, old in zip(held[:keep], used, strict=False) if not old]

    def _links(self, gaps: Array, used: Array, horizon: float) -> Array:
        """Which gaps lie within a train; `used` marks the pulses that are in one already."""
        linked = np.zeros(len(gaps), bool)

        def rate_beside(first: int, stop: int) -> float:
            """Impulses per frame outside gaps `first` to `stop`, or overall if little time is left."""
            count, frames = (
                np.count_nonzero(~used[first : stop + 1]),
                gaps[first:stop][~used[first:stop]].sum(),
            )
            free = horizon - self._train_frames
            if free - frames < horizon / 5:
                return float((self._count + 1) / max(free, horizon / 5))
            return float((self._count - count + 5) / (free - frames))

        chance = self._pfa / 100  # of the budget, for each pulse that might begin a train
        short = gaps * self._grid.frame_s <= _LONGEST_PERIOD_S
        for run in runs((np.abs(np.diff(gaps)) <= self._jitter) & short[1:]):
            repeats, rate = run.stop - run.start, rate_beside(run.start, run.stop + 1)
            if repeats >= 2 and min(2 * self._jitter * rate, 0.5) ** repeats * rate * FRAMES <= chance:
                linked[run.start : run.stop + 1] = True
        for run in runs(gaps * self._grid.frame_s <= _CROWD_GAP_S):
            count, rate = run.stop - run.start, rate_beside(run.start, run.stop)
            if count >= 6 and gammainc(count, 1.5 * rate * gaps[run].sum()) * rate * FRAMES <= chance:
                linked[run] = True
        return linked


def _track(pulses: list[Pulse], period: float, shape: Array) -> Track:
    start, stop = pulses[0].start, pulses[-1].stop
    power = sum(pulse.power * (pulse.stop - pulse.start) for pulse in pulses) / (stop - start)
    track = shaped_track(
        Pulse(start, stop, power, float(np.median([pulse.noise for pulse in pulses]))), shape
    )
    track.reach, track.seen = 2.5 * period, len(pulses) * period
    return track
