"""The stages of a scan of samples, window after window."""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import fields, replace
from datetime import timedelta
from itertools import pairwise

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.parallel import ordered_map, worker_count
from rfsense.core.types import Array
from rfsense.recordings.recording import Recording
from rfsense.spectrum.scanning.analysis import Findings, Learnt, analyse
from rfsense.spectrum.scanning.linking import Linker
from rfsense.spectrum.scanning.listing import Listing
from rfsense.spectrum.scanning.result import Event, ScanResult
from rfsense.spectrum.scanning.selection import Request
from rfsense.spectrum.scanning.settings import SCALES, Settings
from rfsense.spectrum.scanning.spectrograms import Workspace
from rfsense.spectrum.scanning.steps import Step, Stretch
from rfsense.spectrum.scanning.windows import LEAST_SAMPLES, TEST_SAMPLES, Cutter, Excerpt

MOST_CHANNELS = 64
#: Each thread holds a window's spectrograms, and more of them would only wait for the interpreter.
_USUAL_THREADS = 4
#: Bytes read at a time: several windows, so that most need no copying.
_BLOCK_BYTES = 1 << 23
_PIPE_BLOCK = 1 << 19
#: How much of a pipe stays at hand beyond the latest windows, so that an event can be looked at again.
_RECENT_S, _MOST_RECENT = 2.0, 1 << 24

#: A window, with what the one before it learnt and the place for what it learns.
Task = tuple[Excerpt, Future[Learnt], Future[Learnt]]


class SampleRun:
    """The stages of one scan. Only `analyse` may run on several threads."""

    def __init__(self, recording: Recording, request: Request) -> None:
        settings, channel = settings_of(request, recording.require_sample_rate()), request.channel
        self._channels = _check_channels(recording, channel)
        self._recording, self._channel = recording, channel
        self._settings = replace(settings, is_real=recording.dtype.kind != "c")
        self._listing = Listing(recording, self._settings, request.selection, request.keep)
        self._workspaces: list[Workspace] = []
        self._samples = self._windows = 0
        self._recent: deque[Array] = deque()
        self._forgotten = 0
        self._capture_starts = [capture.sample_start for capture in recording.captures]
        if self._channels > 1 and channel is None:
            self._listing.warn(
                f"the spectrograms of {self._channels} channels were averaged; `channel` picks one"
            )

    def steps(self, jobs: int | None) -> Iterator[Step]:
        """Scan the whole recording, a window at a time."""
        recording, listing = self._recording, self._listing
        threads = worker_count(jobs) if jobs else min(worker_count(jobs), _USUAL_THREADS)
        is_live = recording.samples is None  # reading ahead on a pipe would hold events back
        for start, blocks in [(0, self._arrivals())] if is_live else _tunings(recording):
            self.tune(start)
            for findings in ordered_map(self.analyse, self.cut(blocks), 1 if is_live else threads):
                carriers, gain_steps = len(listing.carriers), len(listing.gain_steps)
                over = self.step(findings)
                yield Step(
                    self._stretches(start + findings.start, start + findings.stop),
                    over,
                    listing.carriers[carriers:],
                    listing.gain_steps[gain_steps:],
                    list if findings.is_last else lambda: listing.ongoing(self._linker.ongoing()),
                    (start + findings.stop, recording.samples),
                )

    def samples(self) -> tuple[Recording, int]:
        """The samples that can be read again, and the number of the first: a file's all, a pipe's latest."""
        recording = self._recording
        if recording.samples is not None:
            return recording, 0
        known = {field.name: getattr(recording, field.name) for field in fields(Recording)}
        known["store"] = np.concatenate(self._recent)
        return Recording(**known), self._forgotten

    def _arrivals(self) -> Iterator[Array]:
        kept = min(_RECENT_S * self._settings.sample_rate, _MOST_RECENT) + 2 * _PIPE_BLOCK
        for block in self._recording.blocks(_PIPE_BLOCK, raw=True):
            self._recent.append(block)
            while self._samples - self._forgotten - len(self._recent[0]) > kept:
                self._forgotten += len(self._recent.popleft())
            yield block

    def _stretches(self, start: int, stop: int) -> list[Stretch]:
        rate, starts, stretches = self._settings.sample_rate, self._capture_starts, []
        bands = ((0 if self._settings.is_real else -rate / 2, rate / 2),)
        while start < stop:
            following = bisect_right(starts, start)
            capture = self._recording.captures[max(following - 1, 0)]
            end = min([stop, *starts[following : following + 1]])
            time = capture.start_time and capture.start_time + timedelta(
                seconds=(start - capture.sample_start) / rate
            )
            lost = capture.lost_samples if start == capture.sample_start else 0
            stretches.append(
                Stretch(
                    start / rate,
                    end / rate,
                    bands,
                    capture.center_frequency,
                    time,
                    rate / SCALES[-1],
                    lost_s=lost / rate,
                )
            )
            start = end
        return stretches

    def tune(self, start: int) -> None:
        """Begin a new tuning at sample `start`; its noise is learnt afresh."""
        self._cutter, self._linker = Cutter(self._settings.sample_rate), Linker(self._settings)
        self._learnt: Future[Learnt] = Future()
        self._learnt.set_result(Learnt())
        self._listing.tune(start)

    def push(self, block: Array) -> Iterator[Task]:
        """The windows that a block of stored numbers completes."""
        components = 1 if self._settings.is_real else 2
        if block.ndim != self._recording.ndim + components - 1 or block.size % (self._channels * components):
            raise InputError("every block must be complex or real like the first, with as many channels")
        block = block.reshape(self._channels, -1, components)
        self._samples += block.shape[1]
        picked = block if self._channel is None else block[self._channel : self._channel + 1]
        return map(self._task, self._cutter.push(picked))

    def cut(self, blocks: Iterable[Array]) -> Iterator[Task]:
        """All the windows of the rest of a tuning."""
        for block in blocks:
            yield from self.push(block)
        if self._cutter.samples >= LEAST_SAMPLES:
            yield self._task(self._cutter.rest())
        elif self._cutter.samples:
            self._listing.warn(f"tunings of under {LEAST_SAMPLES:,} samples were too short to scan")

    def analyse(self, task: Task) -> Findings:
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

    def _task(self, excerpt: Excerpt) -> Task:
        before, self._learnt = self._learnt, Future()
        return excerpt, before, self._learnt


def settings_of(request: Request, sample_rate: float) -> Settings:
    """What a caller asks for, checked and in samples."""
    pfa = request.pfa_at(sample_rate / TEST_SAMPLES)
    return Settings.of(sample_rate, pfa, request.bridge_s, request.resolution_hz)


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
    """The first sample and the stored blocks of each stretch at one centre frequency, without lost samples."""
    starts = [
        later.sample_start
        for earlier, later in pairwise(recording.captures)
        if later.center_frequency != earlier.center_frequency or later.lost_samples
    ]
    for start, stop in zip([0, *starts], [*starts, recording.shape[-1]], strict=True):
        yield start, _blocks(recording, start, stop)


def _blocks(recording: Recording, start: int, stop: int) -> Iterator[Array]:
    size = _BLOCK_BYTES // recording.read(0, 1, raw=True).nbytes
    for first in range(start, stop, size):
        yield recording.read(first, min(first + size, stop), raw=True)
