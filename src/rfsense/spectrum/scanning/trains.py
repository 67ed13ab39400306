"""Telling a train of pulses, which is a signal, from stray impulses."""

import numpy as np
from scipy.special import gammainc

from rfsense.core.types import Array
from rfsense.spectrum.scanning.floor import runs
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
        self._count = 0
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
        for links in runs(self._links(gaps, self._count / horizon)):
            members = slice(links.start, links.stop + 1)
            if new := [pulse for pulse, old in zip(held[members], used[members], strict=True) if not old]:
                tracks.append(_track(new, float(np.median(gaps[links])), self._shape))
            used[members] = True
        keep = len(held) if is_last else max(len(held) - _KEPT, 0)
        self._pulses, self._used = held[keep:], used[keep:]
        return tracks, [pulse for pulse, old in zip(held[:keep], used, strict=False) if not old]

    def _links(self, gaps: Array, rate: float) -> Array:
        """Which gaps lie within a train, if impulses strike at `rate` per frame."""
        linked = np.zeros(len(gaps), bool)
        chance = (
            self._pfa / max(rate * FRAMES, 1e-2) / 100
        )  # a hundredth of the budget, shared among the pulses
        short = gaps * self._grid.frame_s <= _LONGEST_PERIOD_S
        for run in runs((np.abs(np.diff(gaps)) <= self._jitter) & short[1:]):
            repeats = run.stop - run.start
            if repeats >= 2 and min(2 * self._jitter * rate, 0.5) ** repeats <= chance:
                linked[run.start : run.stop + 1] = True
        for run in runs(gaps * self._grid.frame_s <= _CROWD_GAP_S):
            if run.stop - run.start >= 4 and gammainc(run.stop - run.start, rate * gaps[run].sum()) <= chance:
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
