"""One recording's events, each described, and the stretches of time and frequency that it covers."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from rfsense.core.types import Array
from rfsense.recordings.recording import Recording
from rfsense.signals.modulation import describe
from rfsense.spectrum.scanning.export import _downconverted
from rfsense.spectrum.scanning.result import Event, ScanResult

#: Samples of a described burst for each hertz and second of its band.
_OVERSAMPLING = 4
#: A burst is described from its start, by at most this many samples after and before decimation.
_MOST_KEPT, _MOST_READ = 1 << 15, 1 << 21
#: A steady line at 0 Hz that is narrower than this share of the sample rate is the receiver's DC offset.
_DC_WIDTH = 1 / 2048


@dataclass(eq=False)
class Stretch:
    """A part of a recording at one tuning. Its band is on the air if `tuning` is known, and else in offsets.

    `start_s` is its place in the recording, and `clock_s` its place on the survey's clock.
    """

    recording: Recording
    start_s: float
    duration_s: float
    tuning: float | None
    time: datetime | None
    low: float
    high: float
    clock_s: float = 0.0


@dataclass(frozen=True, eq=False, slots=True)
class Heard:
    """An event with its description. Its band is counted as that of its stretch."""

    event: Event
    stretch: Stretch
    is_carrier: bool
    modulation: str | None
    symbol_rate: float | None

    @property
    def centre(self) -> float:
        """The middle of its band."""
        return (self.stretch.tuning or 0) + (self.event.low_hz + self.event.high_hz) / 2

    @property
    def width(self) -> float:
        """The band that holds 90% of its power."""
        return self.event.high_hz - self.event.low_hz

    @property
    def length(self) -> float:
        """Its length in seconds."""
        return self.event.end_s - self.event.start_s

    @property
    def start(self) -> float:
        """Its start on the survey's clock."""
        return self.stretch.clock_s + self.event.start_s - self.stretch.start_s


def stretches_of(recording: Recording, scan: ScanResult) -> list[Stretch]:
    """The stretches between the recording's retunings."""
    rate, stretches = scan.sample_rate, []
    starts = [capture.sample_start / rate for capture in recording.captures]
    lowest = -rate / 2 if recording.dtype.kind == "c" else 0
    for capture, start, end in zip(recording.captures, starts, [*starts[1:], scan.duration_s], strict=True):
        tuning = capture.center_frequency
        band = (tuning or 0) + lowest, (tuning or 0) + rate / 2
        stretches.append(Stretch(recording, start, end - start, tuning, capture.start_time, *band))
    return stretches


def hear(scan: ScanResult, stretches: list[Stretch], min_snr_db: float | None) -> list[Heard]:
    """Describe each transmission, and each carrier that is strong enough and is not the DC offset."""
    carriers = [
        carrier
        for carrier in scan.carriers
        if max(abs(carrier.low_hz), abs(carrier.high_hz)) > _DC_WIDTH * scan.sample_rate / 2
        and (min_snr_db is None or carrier.snr_db is None or carrier.snr_db >= min_snr_db)
    ]
    starts, heard = [stretch.start_s for stretch in stretches], []
    for is_carrier, events in ((False, scan.detections), (True, carriers)):
        for event in events:
            stretch = stretches[max(bisect_right(starts, (event.start_s + event.end_s) / 2) - 1, 0)]
            samples, rate = baseband(stretch.recording, event)
            width = max((event.high_hz - event.low_hz) / rate, 1 / len(samples))
            snr = math.inf if event.snr_db is None else 10 ** (event.snr_db / 10)
            modulation, symbols = describe(samples, width, snr)
            heard.append(Heard(event, stretch, is_carrier, modulation, symbols and symbols * rate))
    return heard


def baseband(recording: Recording, event: Event) -> tuple[Array, float]:
    """The start of an event on its strongest channel, centred on 0 Hz, and the sample rate that it then has."""
    from scipy.signal import resample

    rate = recording.require_sample_rate()
    first = round(event.start_s * rate)
    count = min(max(round(event.end_s * rate) - first, 1), _MOST_READ)
    wanted = _OVERSAMPLING * max((event.high_hz - event.low_hz) / rate, 128 / count)
    step = max(int(1 / wanted), 1)
    span = range(first, first + count, step)[:_MOST_KEPT]
    centre = (event.low_hz + event.high_hz) / 2 / rate
    channels = np.concatenate(list(_downconverted(recording, span, centre, 1 / step)), axis=-1)
    channels = channels.reshape(-1, len(span)).astype(complex)
    samples = channels[np.linalg.norm(channels, axis=1).argmax()]
    up = min(math.ceil(wanted), _OVERSAMPLING)  # a signal that fills the recording's band is interpolated
    samples = samples[: _MOST_KEPT // up]
    return resample(samples, up * len(samples)) if up > 1 else samples, rate * up / step
