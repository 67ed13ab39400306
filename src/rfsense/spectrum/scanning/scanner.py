"""`scan` for a whole recording, and `Scanner` for samples as they come."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime
from typing import Literal

import numpy as np

from rfsense.core.checks import check_positive
from rfsense.core.errors import InputError
from rfsense.core.parallel import ordered_map
from rfsense.core.types import Array, Progress
from rfsense.recordings import RecordingLike
from rfsense.recordings.formats.sweep_logs import SweepLog
from rfsense.recordings.opening import as_recording
from rfsense.recordings.recording import Capture, Recording
from rfsense.spectrum.scanning.result import Event, ScanResult
from rfsense.spectrum.scanning.running import SampleRun, Task, settings_of
from rfsense.spectrum.scanning.selection import Request, Selection
from rfsense.spectrum.scanning.steps import Run
from rfsense.spectrum.sweeping.running import SweepRun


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
        recording: Samples of shape `([channels,] samples)`, a path, or what `rfsense.open` returns. A log
            from `rtl_power` or `hackrf_sweep` will do, and one test is then 1,024 of its levels.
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
    selection = Selection(band_hz, duration_s, min_snr_db)
    request = Request(pfa, false_alarms_per_hour, bridge_s, resolution_hz, selection, channel, keep)
    run = start_scan(as_recording(recording, sample_rate, sweeps=True), request)
    for step in run.steps(jobs):
        for event in step.over:
            if on_event:
                on_event(event)
        if progress:
            progress(*step.done)
    return run.result()


def start_scan(recording: Recording, request: Request) -> Run:
    """The scan that suits a recording."""
    return SweepRun(recording, request) if isinstance(recording, SweepLog) else SampleRun(recording, request)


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
        selection = Selection(min_snr_db=min_snr_db)
        self._request = Request(pfa, false_alarms_per_hour, bridge_s, resolution_hz, selection, keep=keep)
        self._settings = settings_of(self._request, sample_rate)
        self._capture = Capture(0, center_frequency, start_time)
        self._run: SampleRun | None = None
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
            self._run = SampleRun(stream, self._request)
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

    def _started(self) -> SampleRun:
        if self._run is None:
            raise InputError("the scanner was given no samples; call feed first")
        return self._run

    def _follow(self, tasks: Iterable[Task]) -> list[Event]:
        run = self._started()
        return [event for findings in ordered_map(run.analyse, tasks, 1) for event in run.step(findings)]
