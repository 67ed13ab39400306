"""Following a recording at one tuning, window by window: learn the noise, search, link."""

import math
from dataclasses import dataclass, field

import numpy as np

from rfsense.core.types import Array
from rfsense.spectrum.scanning.boxes import thresholds
from rfsense.spectrum.scanning.grid import BINS, Grid
from rfsense.spectrum.scanning.impulses import Pulse
from rfsense.spectrum.scanning.linking import Linker
from rfsense.spectrum.scanning.noise import Background, NoiseModel, silent_background
from rfsense.spectrum.scanning.plateaus import Plateaus
from rfsense.spectrum.scanning.search import search
from rfsense.spectrum.scanning.spectrogram import Window
from rfsense.spectrum.scanning.tracks import Track, shaped_track
from rfsense.spectrum.scanning.trains import Trains

#: A pulse longer than this many frames is a transmission even on its own.
_LONGEST_IMPULSE = 1.25


@dataclass
class Findings:
    """What one window settles."""

    events: list[Track] = field(default_factory=list)
    folded: list[tuple[Track, str]] = field(default_factory=list)
    impulses: list[Pulse] = field(default_factory=list)
    carriers: list[Track] = field(default_factory=list)


class Follower:
    """The state that one window hands to the next."""

    def __init__(self, grid: Grid, pfa: float, bridge_s: float, least: float) -> None:
        """`least` is the power per bin under which noise cannot lie: that of the rounding to integers."""
        self._grid, self._pfa, self._least = grid, pfa, least
        self._bridge = bridge_s / grid.frame_s
        self._linker = Linker(grid, self._bridge)
        self._clicks, self._blips = Trains(grid, pfa, jitter=0.4), Trains(grid, pfa, jitter=2)
        self._loudest = 0.0
        self.plateaus = Plateaus(grid)
        #: None while the recording has shown no noise.
        self.model: NoiseModel | None = None

    def step(self, window: Window) -> Findings:
        """Take the next window."""
        if self.model is None:
            self.model = self._first_model(window)
        pieces = self._search_noisy(window, self.model) if self.model else self._search_silent(window)
        horizon = window.first_frame + window.core.stop
        pulses, spectrum = window.clicks
        pieces += [shaped_track(p, spectrum) for p in pulses if p.stop - p.start > _LONGEST_IMPULSE]
        clicks = [p for p in pulses if p.stop - p.start <= _LONGEST_IMPULSE]
        trains, strays = self._clicks.add(clicks, horizon, spectrum, window.is_last)
        closed = self._link(pieces + trains, window)
        # Pulses too narrow to light the whole band are found as tracks; alone, they are impulses too.
        blips = [track for track, cause in closed if not cause and _is_blip(track)]
        shape = np.maximum(sum((track.energy for track in blips), np.zeros(BINS)), 0)
        trains, lone = self._blips.add([_as_pulse(track) for track in blips], horizon, shape, window.is_last)
        closed += self._link(trains, window) if trains else []

        findings = Findings(impulses=strays + lone)
        for track, cause in closed:
            margin = max(min(self._bridge, horizon / 100), track.reach, 4)
            if cause:
                findings.folded.append((track, cause))
            elif window.is_last and track.start <= margin and track.stop >= horizon - margin:
                findings.carriers.append(track)
            elif not _is_blip(track):
                findings.events.append(track)
        if window.is_last and self.model:
            steady = [self.model.carrier(band, 0, horizon) for band in self.model.floor.carriers]
            findings.carriers = _combined(findings.carriers + steady)
        return findings

    def _link(self, pieces: list[Track], window: Window) -> list[tuple[Track, str | None]]:
        self._linker.add(pieces)
        return self._linker.close(math.inf if window.is_last else window.first_frame + window.core.stop)

    def _search_noisy(self, window: Window, model: NoiseModel) -> list[Track]:
        background = model.background(window)
        if stopped := model.drop_stopped_carriers(window, background.gains):
            background = model.background(window)
        pieces, busy = self._search(window, background, model.wobble)
        pieces += self.plateaus.add(window, background, busy)
        model.learn(window, background.gains, busy)
        return stopped + pieces

    def _search_silent(self, window: Window) -> list[Track]:
        """With no noise to measure, anything within 50 dB of the loudest frame is a signal."""
        dc = self._grid.dc_bins
        offset = window.frames[:, dc].min(axis=0)  # silence in unsigned bytes is half a step from zero
        window.frames[:, dc] -= offset
        window.rows[:, dc] -= offset
        self._loudest = max(self._loudest, float(window.frames.max()))
        background = silent_background(window, max(self._loudest * 1e-5, self._least, 1e-30))
        return self._search(window, background, 0.02)[0]

    def _search(self, window: Window, background: Background, wobble: float) -> tuple[list[Track], Array]:
        wobble = 2 ** (math.ceil(4 * math.log2(wobble)) / 4)  # in steps, so that thresholds are reused
        return search(window, background, thresholds(self._pfa, wobble), self._bridge)

    def _first_model(self, window: Window) -> NoiseModel | None:
        """Learn the noise, unless the window is signals between stretches of exact silence."""
        dead, is_gated = window.dead.mean(), self._loudest > 0
        if dead >= 0.5 and window.dead[np.argmin(window.dead) :].any():
            return None
        model = NoiseModel(window, self._grid, self._least)
        is_signal = np.delete(model.steady, self._grid.dc_bins).sum() > 10 * model.floor.power.sum()
        return None if is_signal and (dead >= 0.2 or is_gated) else model


def _is_blip(track: Track) -> bool:
    return track.is_spiky and track.stretches < 4 and track.width >= BINS // 24


def _as_pulse(track: Track) -> Pulse:
    return Pulse(track.start, track.stop, track.power, float(track.noise.sum()))


def _combined(carriers: list[Track]) -> list[Track]:
    """In order of frequency, with carriers whose bands overlap made one."""
    combined: list[Track] = []
    for carrier in sorted(carriers, key=lambda track: track.low):
        if combined and carrier.low < combined[-1].high:
            high = max(combined[-1].high, carrier.high)
            combined[-1].absorb(carrier)
            combined[-1].high = high
        else:
            combined.append(carrier)
    return combined
