"""Rises of the whole band. One that soon falls back is a transmission; one that stays is a change of gain."""

import math
from dataclasses import dataclass

import numpy as np

from rfsense.core.types import Array
from rfsense.spectrum.scanning.grid import FRAMES, Grid
from rfsense.spectrum.scanning.impulses import Pulse
from rfsense.spectrum.scanning.noise import Background
from rfsense.spectrum.scanning.spectrogram import Window
from rfsense.spectrum.scanning.tracks import Track, shaped_track

#: The least rise that counts, as a power ratio.
_RISE = 4.0
#: How many seconds a rise of at least each size may last and still be a transmission. Gain seldom jumps far.
_LONGEST_S = ((16.0, 2.0), (8.0, 0.1), (0.0, 0.02))


@dataclass
class _Plateau:
    start: float
    height: float
    rows: int = 1
    busy_rows: int = 0
    clipped: bool = False


class Plateaus:
    """Follows the gain from row to row."""

    def __init__(self, grid: Grid) -> None:
        self._row_s = FRAMES * grid.frame_s
        self._level = math.nan
        self._open: _Plateau | None = None
        self._has_fallen_before = False
        #: The frame and the ratio of each rise that stayed.
        self.steps: list[tuple[float, float]] = []

    def add(self, window: Window, background: Background, busy: Array) -> list[Track]:
        """The plateaus that end in this window; `busy` marks the cells that signals cover, and gains theirs."""
        core = window.core_rows
        gains = background.gains[core]
        if math.isnan(self._level):
            self._level = float(gains[:2].max())
        if self._open is None and gains.max() < _RISE * min(self._level, gains.min()):
            self._level = float(gains[-4:].mean())
            return []
        tracks, earlier = [], self._level
        for row, gain in enumerate(gains.tolist(), core.start):
            plateau = self._open
            if plateau is None and gain > _RISE * self._level:
                self._level = min(self._level, earlier)  # the row before may hold the start of the rise
                self._open = _Plateau(_edge(window, row, rising=True), gain)
            elif plateau is None:
                earlier = self._level
                self._level += (0.6 if gain < self._level / 2 else 0.3) * (gain - self._level)
            elif gain < max(2 * self._level, min(plateau.height / 40, self._level * _RISE)):
                stop = max(_edge(window, row, rising=False), plateau.start + 1)
                tracks.append(self._close(plateau, stop, background.floor))
            else:
                plateau.rows += 1
                plateau.height += (gain - plateau.height) / plateau.rows
                plateau.clipped |= bool(window.clipped[row])
                plateau.busy_rows += bool(busy[row].any())
                busy[row] = True
                longest_s = next(s for rise, s in _LONGEST_S if plateau.height >= rise * self._level)
                if plateau.rows * self._row_s > longest_s and plateau.rows > 8:
                    self._settle(plateau, gain)
        if window.is_last and (plateau := self._open):
            if self._has_fallen_before:  # cut off by the end of the recording, like the bursts before it
                tracks.append(self._close(plateau, window.first_frame + window.core.stop, background.floor))
            else:
                self._settle(plateau, plateau.height)
        return tracks

    def _close(self, plateau: _Plateau, stop: float, floor: Array) -> Track:
        noise, length = float(floor.sum()), stop - plateau.start
        power = (plateau.height - self._level) * noise * plateau.rows * FRAMES / length
        track = shaped_track(Pulse(plateau.start, stop, power, self._level * noise), floor)
        track.on, track.clipped = length, plateau.clipped
        self._open = None
        self._has_fallen_before |= plateau.rows > 1
        return track

    def _settle(self, plateau: _Plateau, gain: float) -> None:
        if plateau.busy_rows < plateau.rows / 2:  # the splatter of a strong event lifts the whole band too
            self.steps.append((plateau.start, plateau.height / self._level))
        self._level, self._open = gain, None


def _edge(window: Window, row: int, rising: bool) -> float:
    """The frame, in `row` or the row before, at which the whole band rises or falls."""
    first = max((row - 1) * FRAMES - (0 if rising else 4), 0)
    power: Array = np.median(window.octants[first : (row + 1) * FRAMES], axis=1)
    high = np.flatnonzero(power >= (power.min() + power.max()) / 2)
    return float(window.first_frame + first + (high[0] if rising else high[-1] + 1))
