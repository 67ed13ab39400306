"""`scan` for a whole recording, and `Scanner` for samples as they come."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from typing import Literal

import numpy as np

from rfsense.core.checks import check_positive, resolve_pfa
from rfsense.core.errors import InputError
from rfsense.core.parallel import ordered_map, worker_count
from rfsense.core.types import Array, Progress
from rfsense.noise.spectrogram import NoiseModel
from rfsense.recordings import RecordingLike
from rfsense.recordings.opening import as_recording
from rfsense.recordings.recording import Capture, Recording
from rfsense.spectrum.scanning.analysis import Findings, analyse
from rfsense.spectrum.scanning.linking import Linker
from rfsense.spectrum.scanning.listing import Listing
from rfsense.spectrum.scanning.result import Event, ScanResult
from rfsense.spectrum.scanning.selection import Selection
from rfsense.spectrum.scanning.settings import Settings
from rfsense.spectrum.scanning.spectrograms import Workspace
from rfsense.spectrum.scanning.windows import LEAST_SAMPLES, TEST_SAMPLES, Cutter, Excerpt

DEFAULT_PFA = 1e-6
MOST_CHANNELS = 64
#: Each thread holds a window's spectrograms, and more of them would only wait for the interpreter.
_USUAL_THREADS = 4
#: Bytes read at a time: several windows, so that most need no copying.
_BLOCK_BYTES = 1 << 23
_PIPE_BLOCK = 1 << 19

#: A window, with the noise of the one before it and the place for its own.
_Task = tuple[Excerpt, Future[NoiseModel | None], Future[NoiseModel | None]]


def scan(
    recording: RecordingLike,
    sample_rate: float | None = None,
    *,
    pfa: float | None = None,
    false_alarms_per_hour: float | None = None,
    bridge_s: float | Literal["auto"] = "auto",
    resolution_hz: float | None = None,
    band_hz: tuple[float, float] | None = None,
    duration_s: tuple[float, float] | None = None,
    min_snr_db: float | None = None,
    channel: int | None = None,
    on_event: Callable[[Event], None] | None = None,
    keep: bool = True,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> ScanResult:
    """Find each transmission in a capture, at whatever scale it has: its start, end, band and SNR.

    H0: a box of time and frequency holds the receiver's noise, and whatever stronger signals spill into it.
    H1: it holds more. The statistic is the box's mean power over that background, which is the energy
    detector. Under H0 its tail lies under that of a gamma law, and `pfa` is shared among boxes of every shape
    and place, so that at most `pfa` events are expected per 1,024 samples.

    Args:
        recording: Samples of shape `([channels,] samples)`, a path, or what `rfsense.open` returns.
        sample_rate: Samples per second. By default the recording must say.
        pfa: False events per 1,024 samples; 1e-6 by default.
        false_alarms_per_hour: The same promise in time, instead of `pfa`; not used by default.
        bridge_s: Shorter gaps in one band do not split an event. The default, ``"auto"``, bridges 60 times
            the inverse of the signal's own bandwidth, up to 0.3 s, and joins regular trains of pulses.
        resolution_hz: Use only the spectrogram whose bins are nearest this width. By default every scale from
            16 to 65,536 bins is used.
        band_hz: Keep only events that touch this band, given as offsets or as frequencies on the air;
            all by default.
        duration_s: Keep only events whose length lies between these limits; all by default.
        min_snr_db: Keep only events with at least this SNR in their own band; all by default.
        channel: The one channel to scan. By default the channels' spectrograms are averaged.
        on_event: Called with each event soon after it ends; nothing is by default.
        keep: False leaves events out of the result, so that an endless stream needs no more memory;
            True by default.
        jobs: Threads; one for each core, up to four, by default. The result does not depend on it.
        progress: Called with the samples done and the total; nothing is by default.

    Returns:
        The transmissions, and beside them the carriers, by-products, clicks and steps of gain.

    References:
        H. Urkowitz, "Energy detection of unknown deterministic signals", Proc. IEEE 55(4), 1967.
        E. S. Page, "Continuous inspection schemes", Biometrika 41, 1954, for the tests that find the edges.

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
    settings = Settings.of(rate, pfa, bridge_s, resolution_hz)
    run = _Run(recording, settings, Selection(band_hz, duration_s, min_snr_db), channel, keep)
    threads = worker_count(jobs) if jobs else min(worker_count(jobs), _USUAL_THREADS)
    is_live = recording.samples is None  # reading ahead on a pipe would hold events back
    for start, blocks in _tunings(recording):
        run.tune(start)
        for findings in ordered_map(run.analyse, run.cut(blocks), 1 if is_live else threads):
            for event in run.step(findings):
                if on_event:
                    on_event(event)
            if progress:
                progress(start + findings.stop, recording.samples)
    return run.result()


class Scanner:
    """`scan` for blocks of any size. It finds the same events, each within a second of its end.

    Args:
        sample_rate: Samples per second.
        pfa: False events per 1,024 samples; 1e-6 by default.
        false_alarms_per_hour: The same promise in time, instead of `pfa`; not used by default.
        bridge_s: Shorter gaps in one band do not split an event; ``"auto"`` by default, as for `scan`.
        resolution_hz: Use only the spectrogram whose bins are nearest this width; every scale by default.
        min_snr_db: Keep only events with at least this SNR in their own band; all by default.
        center_frequency: The tuning in hertz, if it is known.
        start_time: When the first sample was taken, if that is known.
        keep: False leaves events out of `result`, so that an endless stream needs no more memory.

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
        bridge_s: float | Literal["auto"] = "auto",
        resolution_hz: float | None = None,
        min_snr_db: float | None = None,
        center_frequency: float | None = None,
        start_time: datetime | None = None,
        keep: bool = True,
    ) -> None:
        check_positive(sample_rate, "`sample_rate`")
        pfa = resolve_pfa(pfa, false_alarms_per_hour, sample_rate / TEST_SAMPLES, DEFAULT_PFA)
        self._settings = Settings.of(sample_rate, pfa, bridge_s, resolution_hz)
        self._selection, self._keep = Selection(min_snr_db=min_snr_db), keep
        self._capture = Capture(0, center_frequency, start_time)
        self._run: _Run | None = None
        self._is_flushed = False

    def feed(self, block: Array) -> list[Event]:
        """Take the next samples, `([channels,] samples)`, and return the events that are now over."""
        if self._is_flushed:
            raise InputError("this scanner has been flushed; make a new one for more samples")
        if np.size(block) == 0:
            return []
        part = as_recording(block, self._settings.sample_rate)
        if self._run is None:
            stream = replace(part, source="<stream>", captures=(self._capture,))
            self._run = _Run(stream, self._settings, self._selection, None, self._keep)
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

    def _follow(self, tasks: Iterable[_Task]) -> list[Event]:
        run = self._started()
        return [event for task in tasks for event in run.step(run.analyse(task))]


class _Run:
    """The stages of one scan. Only `analyse` may run on several threads."""

    def __init__(
        self, recording: Recording, settings: Settings, selection: Selection, channel: int | None, keep: bool
    ) -> None:
        self._channels = _check_channels(recording, channel)
        self._recording, self._channel = recording, channel
        self._settings = replace(settings, is_real=recording.dtype.kind != "c")
        self._listing = Listing(recording, self._settings, selection, keep)
        self._workspaces: list[Workspace] = []
        self._samples = self._windows = 0
        if self._channels > 1 and channel is None:
            self._listing.warn(
                f"the spectrograms of {self._channels} channels were averaged; `channel` picks one"
            )

    def tune(self, start: int) -> None:
        """Begin a new tuning at sample `start`; its noise is learnt afresh."""
        self._cutter, self._linker = Cutter(self._settings.sample_rate), Linker(self._settings)
        self._noise: Future[NoiseModel | None] = Future()
        self._noise.set_result(None)
        self._listing.tune(start)

    def push(self, block: Array) -> Iterator[_Task]:
        """The windows that a block of stored numbers completes."""
        components = 1 if self._settings.is_real else 2
        if block.ndim != self._recording.ndim + components - 1 or block.size % (self._channels * components):
            raise InputError("every block must be complex or real like the first, with as many channels")
        block = block.reshape(self._channels, -1, components)
        self._samples += block.shape[1]
        picked = block if self._channel is None else block[self._channel : self._channel + 1]
        return map(self._task, self._cutter.push(picked))

    def cut(self, blocks: Iterable[Array]) -> Iterator[_Task]:
        """All the windows of the rest of a tuning."""
        for block in blocks:
            yield from self.push(block)
        if self._cutter.samples >= LEAST_SAMPLES:
            yield self._task(self._cutter.rest())
        elif self._cutter.samples:
            self._listing.warn(f"tunings of under {LEAST_SAMPLES:,} samples were too short to scan")

    def analyse(self, task: _Task) -> Findings:
        """Find the pieces of a window."""
        try:
            workspace = self._workspaces.pop()
        except IndexError:
            workspace = Workspace()
        findings = analyse(task[0], self._settings, self._recording.coding, workspace, *task[1:])
        self._workspaces.append(workspace)
        return findings

    def step(self, findings: Findings) -> list[Event]:
        """Link the next window's pieces, and return the events that it ends."""
        self._windows += 1
        until = math.inf if findings.is_last else findings.stop
        return self._listing.enter(findings, self._linker.add(findings.pieces, findings.clicks, until))

    def result(self) -> ScanResult:
        """The result so far."""
        if not self._windows:
            raise InputError(
                f"{self._samples:,} samples are too few to learn the noise from; "
                f"record at least {LEAST_SAMPLES:,} at one tuning"
            )
        return self._listing.result(self._samples)

    def _task(self, excerpt: Excerpt) -> _Task:
        before, self._noise = self._noise, Future()
        return excerpt, before, self._noise


def _check_channels(recording: Recording, channel: int | None) -> int:
    channels = math.prod(recording.shape[:-1])
    if channels > MOST_CHANNELS:
        raise InputError(
            f"an array of shape {recording.shape} is not one capture of up to {MOST_CHANNELS} channels; "
            "save it as (samples,) or (channels, samples), with time along the last axis"
        )
    if channel is not None and not 0 <= channel < channels:
        raise InputError(f"there is no channel {channel}; give `channel` from 0 to {channels - 1}")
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
