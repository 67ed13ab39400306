"""`scan` for a whole recording, and `Scanner` for samples as they come."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from typing import Any

import numpy as np

from rfsense.core.checks import check_positive, resolve_pfa
from rfsense.core.errors import InputError
from rfsense.core.parallel import ordered_map
from rfsense.core.types import Array, Progress
from rfsense.recordings.opening import as_recording
from rfsense.recordings.recording import Capture, Recording
from rfsense.spectrum.scanning.follower import Follower
from rfsense.spectrum.scanning.grid import BINS, TEST_SAMPLES, Cutter, Excerpt, Grid
from rfsense.spectrum.scanning.ledger import Ledger
from rfsense.spectrum.scanning.result import Event, ScanResult
from rfsense.spectrum.scanning.selection import Selection
from rfsense.spectrum.scanning.spectrogram import Spectrometer, Window

DEFAULT_PFA = 1e-6
DEFAULT_BRIDGE_S = 0.01
MOST_CHANNELS = 64
#: Bytes read at a time: several windows, so that most need no copying.
_BLOCK_BYTES = 1 << 23
_PIPE_BLOCK = 1 << 19


def scan(
    recording: Any,
    sample_rate: float | None = None,
    *,
    pfa: float | None = None,
    false_alarms_per_hour: float | None = None,
    bridge_s: float = DEFAULT_BRIDGE_S,
    band_hz: tuple[float, float] | None = None,
    duration_s: tuple[float, float] | None = None,
    channel: int | None = None,
    on_event: Callable[[Event], None] | None = None,
    keep: bool = True,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> ScanResult:
    """Find each transmission in a capture: its start, end, band and SNR.

    H0: a patch of the spectrogram holds the receiver's noise and steady carriers, at whatever gain the
    receiver has then. H1: it holds more. Under H0, at most `pfa` events are expected per 1,024 samples.

    Args:
        recording: Samples of shape `([channels,] samples)`, a path, or what `rfsense.open` returns.
        sample_rate: Samples per second, if the recording does not say.
        pfa: False events per 1,024 samples; 1e-6 by default.
        false_alarms_per_hour: The same promise in time, instead of `pfa`.
        bridge_s: Shorter gaps in one band do not split an event.
        band_hz: Keep only events that touch this band, given as offsets or as frequencies on the air.
        duration_s: Keep only events whose length lies between these limits.
        channel: The one channel to scan. By default the channels' spectrograms are averaged.
        on_event: Called with each event soon after it ends.
        keep: False leaves events out of the result, so that an endless stream needs no more memory.
        jobs: Threads; every core by default. The result does not depend on it.
        progress: Called with the samples done and the total.

    Example:
        >>> import rfsense
        >>> scene = rfsense.spectrum.simulate(duration_s=0.5, bursts=3, seed=1)
        >>> result = rfsense.spectrum.scan(scene.samples, scene.sample_rate)
        >>> len(result.detections)
        3
    """
    recording = as_recording(recording, sample_rate)
    rate = recording.require_sample_rate()
    pfa = resolve_pfa(pfa, false_alarms_per_hour, rate / TEST_SAMPLES, DEFAULT_PFA)
    run = _Run(recording, pfa, bridge_s, Selection(band_hz, duration_s), channel, keep)
    is_live = recording.samples is None  # reading ahead on a pipe would hold events back
    for start, blocks in _tunings(recording):
        run.tune(start)
        for window in ordered_map(run.measure, run.cut(blocks), 1 if is_live else jobs):
            for event in run.step(window):
                if on_event:
                    on_event(event)
            if progress:
                progress(start + (window.first_frame + window.core.stop) * run.grid.hop, recording.samples)
    return run.result()


class Scanner:
    """`scan` for blocks of any size. It finds the same events, each within about half a second of its end.

    Example:
        >>> import numpy as np, rfsense
        >>> scene = rfsense.spectrum.simulate(duration_s=0.5, bursts=3, seed=1)
        >>> scanner = rfsense.spectrum.Scanner(scene.sample_rate)
        >>> events = [event for block in np.array_split(scene.samples, 7) for event in scanner.feed(block)]
        >>> len(events + scanner.flush()), len(scanner.result().detections)
        (3, 3)
    """

    def __init__(
        self,
        sample_rate: float,
        *,
        pfa: float | None = None,
        false_alarms_per_hour: float | None = None,
        bridge_s: float = DEFAULT_BRIDGE_S,
        center_frequency: float | None = None,
        start_time: datetime | None = None,
        keep: bool = True,
    ) -> None:
        check_positive(sample_rate, "sample_rate")
        self._rate, self._bridge_s, self._keep = sample_rate, bridge_s, keep
        self._pfa = resolve_pfa(pfa, false_alarms_per_hour, sample_rate / TEST_SAMPLES, DEFAULT_PFA)
        self._capture = Capture(0, center_frequency, start_time)
        self._run: _Run | None = None
        self._is_flushed = False

    def feed(self, block: Array) -> list[Event]:
        """Take the next samples, `([channels,] samples)`, and return the events that are now over."""
        if self._is_flushed:
            raise InputError("this scanner has been flushed; make a new one for more samples")
        if np.size(block) == 0:
            return []
        part = as_recording(block, self._rate)
        if self._run is None:
            stream = replace(part, source="<stream>", captures=(self._capture,))
            self._run = _Run(stream, self._pfa, self._bridge_s, Selection(), None, self._keep)
            self._run.tune(0)
        return self._follow(self._run.push(np.array(part.read(raw=True))))  # a copy: callers reuse buffers

    def flush(self) -> list[Event]:
        """End the stream, and return the events that `feed` has not."""
        was_flushed, self._is_flushed = self._is_flushed, True
        return [] if was_flushed else self._follow(self._started().cut([]))

    def result(self) -> ScanResult:
        """End the stream, and return everything that was found in it."""
        self.flush()
        return self._started().result()

    def _started(self) -> "_Run":
        if self._run is None:
            raise InputError("the scanner was given no samples; call feed first")
        return self._run

    def _follow(self, excerpts: Iterable[Excerpt]) -> list[Event]:
        run = self._started()
        return [event for excerpt in excerpts for event in run.step(run.measure(excerpt))]


class _Run:
    """The stages of one scan. Only `measure` may run on several threads."""

    def __init__(
        self,
        recording: Recording,
        pfa: float,
        bridge_s: float,
        selection: Selection,
        channel: int | None,
        keep: bool,
    ) -> None:
        if not 0 <= bridge_s < math.inf:
            raise InputError(f"--bridge must be 0 or more seconds, not {bridge_s:g}")
        self._channels = _check_channels(recording, channel)
        self._recording, self._pfa, self._bridge_s, self._channel = recording, pfa, bridge_s, channel
        self.grid = Grid(recording.require_sample_rate(), is_real=recording.dtype.kind != "c")
        self._ledger = Ledger(recording, self.grid, selection, keep)
        self._spectrometer: Spectrometer | None = None
        self._samples = self._windows = 0
        if self._channels > 1 and channel is None:
            self._ledger.warn(
                f"the spectrograms of {self._channels} channels were averaged; --channel picks one"
            )

    def tune(self, start: int) -> None:
        """Begin a new tuning at sample `start`; its noise is learnt afresh."""
        least = (1 if self.grid.is_real else 2) / 12 / BINS / 4 if self._recording.coding else 0.0
        self._cutter = Cutter(self.grid)
        self._follower = Follower(self.grid, self._pfa, self._bridge_s, least)
        self._ledger.origin = start

    def push(self, block: Array) -> Iterator[Excerpt]:
        """The windows that a block of stored numbers completes."""
        components = 1 if self.grid.is_real else 2
        if block.ndim != self._recording.ndim + components - 1 or block.size % (self._channels * components):
            raise InputError("every block must be complex or real like the first, with as many channels")
        block = block.reshape(self._channels, -1, components)
        self._samples += block.shape[1]
        picked = block if self._channel is None else block[self._channel : self._channel + 1]
        return map(self._levelled, self._cutter.push(picked))

    def cut(self, blocks: Iterable[Array]) -> Iterator[Excerpt]:
        """All the windows of the rest of a tuning."""
        for block in blocks:
            yield from self.push(block)
        if self._cutter.samples >= 2 * self.grid.row_samples:
            yield self._levelled(self._cutter.rest())
        elif self._cutter.samples:
            self._ledger.warn(
                f"tunings of under {2 * self.grid.row_samples:,} samples were too short to scan"
            )

    def measure(self, excerpt: Excerpt) -> Window:
        """The window's spectrogram."""
        return (self._spectrometer or Spectrometer(self.grid)).measure(excerpt)

    def step(self, window: Window) -> list[Event]:
        """Search the next window, and return the events that it ends."""
        self._windows += 1
        self._ledger.thumbnail.add(window)
        return self._ledger.enter(self._follower.step(window), window, self._follower, self._cutter.samples)

    def result(self) -> ScanResult:
        """The result so far."""
        if not self._windows:
            raise InputError(
                f"{self._samples:,} samples are too few to learn the noise from; "
                f"record at least {2 * self.grid.row_samples:,} at one tuning"
            )
        return self._ledger.result(self._pfa, self._samples)

    def _levelled(self, excerpt: Excerpt) -> Excerpt:
        """Fix the scale at the first samples that are not zero, so that any scale suits single precision."""
        if self._spectrometer is None:
            coding, full_scale = self._recording.coding, self._recording.full_scale or 1.0
            if coding:
                self._spectrometer, unit = Spectrometer(self.grid, coding.zero), coding.scale
            elif peak := float(np.abs(excerpt.samples).max()):
                unit = 2.0 ** round(math.log2(peak))
                self._spectrometer = Spectrometer(self.grid, factor=1 / unit)
            else:
                return excerpt
            self._ledger.unit_db = 20 * math.log10(unit / full_scale) + (3.01 if self.grid.is_real else 0)
        return excerpt


def _check_channels(recording: Recording, channel: int | None) -> int:
    channels = math.prod(recording.shape[:-1])
    if channels > MOST_CHANNELS:
        raise InputError(
            f"an array of shape {recording.shape} is not one capture of up to {MOST_CHANNELS} channels; "
            "save it as (samples,) or (channels, samples), with time along the last axis"
        )
    if channel is not None and not 0 <= channel < channels:
        raise InputError(f"there is no channel {channel}; give --channel from 0 to {channels - 1}")
    return channels


def _tunings(recording: Recording) -> Iterator[tuple[int, Iterator[Array]]]:
    """The first sample and the stored blocks of each stretch at one centre frequency."""
    if recording.samples is None:
        yield 0, recording.blocks(_PIPE_BLOCK, raw=True)
        return
    starts = [
        next(same).sample_start for _, same in groupby(recording.captures, lambda c: c.center_frequency)
    ]
    for start, stop in zip([0, *starts[1:]], [*starts[1:], recording.samples], strict=True):
        yield start, _blocks(recording, start, stop)


def _blocks(recording: Recording, start: int, stop: int) -> Iterator[Array]:
    size = _BLOCK_BYTES // recording.read(0, 1, raw=True).nbytes
    for first in range(start, stop, size):
        yield recording.read(first, min(first + size, stop), raw=True)
