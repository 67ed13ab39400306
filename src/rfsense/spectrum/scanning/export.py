"""A scan's events as a table, as SigMF annotations, and as recordings of their own."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.files import write_csv
from rfsense.core.result import public_fields
from rfsense.core.types import Array, PathLike
from rfsense.recordings.annotation import Annotation, annotate
from rfsense.recordings.opening import as_recording
from rfsense.recordings.recording import Recording
from rfsense.recordings.writing import write_recording
from rfsense.spectrum.scanning.grid import BINS
from rfsense.spectrum.scanning.result import Event, ScanResult

#: Taps of the extraction filter on each side of its centre, in output samples.
_HALF_TAPS = 10
_BLOCK = 1 << 20


def save_csv(results: Iterable[ScanResult], path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Write a row for each event of each result."""
    names = public_fields(Event)
    rows = ([r.source, *(getattr(e, name) for name in names)] for r in results for e in r.detections)
    write_csv(path, ["source", *names], rows, inputs)


def save_annotations(result: ScanResult, recording: Any, path: PathLike) -> None:
    """Write a SigMF copy of the scanned recording, with its own annotations and one for each event."""
    rate = result.sample_rate
    annotations = (
        Annotation(
            round(event.start_s * rate),
            round(event.end_s * rate) - round(event.start_s * rate),
            event.low_hz,
            event.high_hz,
            "transmission",
            None if event.snr_db is None else f"SNR {event.snr_db:.1f} dB",
        )
        for event in result.detections
    )
    annotate(as_recording(recording, rate), annotations, path)


def extract(result: ScanResult, recording: Any, folder: PathLike) -> list[Path]:
    """Write each event as a SigMF recording of its own, centred, filtered to twice its band and decimated.

    Returns the metadata files, named after the recording and the event's place in `result.detections`.
    """
    recording = as_recording(recording, result.sample_rate)
    check_extractable(recording)
    rate, stem = result.sample_rate, recording.paths[0].stem if recording.paths else "samples"
    paths = []
    for number, event in enumerate(result.detections, 1):
        offset = (event.low_hz + event.high_hz) / 2
        # The band holds 90% of the power; twice its width keeps the edges of the keying too.
        passband = 2 * (event.high_hz - event.low_hz) + 4 * rate / BINS
        factor = max(int(rate / passband / 1.25), 1)
        span = range(round(event.start_s * rate), round(event.end_s * rate), factor)
        paths.append(Path(folder, f"{stem}-event{number:04d}.sigmf-meta"))
        write_recording(
            paths[-1],
            _downconverted(recording, span, offset / rate, min(1.12 * passband / rate, 1)),
            sample_rate=rate / factor,
            center_frequency=offset
            if event.absolute_low_hz is None
            else event.absolute_low_hz - event.low_hz + offset,
            start_time=event.start_time,
            metadata={"start_s": event.start_s, "offset_hz": offset},
            inputs=recording.paths,
        )
    return paths


def check_extractable(recording: Recording) -> None:
    """Refuse a recording that cannot be read a second time."""
    if recording.samples is None:
        raise InputError(
            "a pipe's samples are not kept, so events cannot be extracted; save them to a file first"
        )


def _downconverted(recording: Recording, span: range, frequency: float, width: float) -> Iterator[Array]:
    """The samples at `span` of the band `width` wide around `frequency`, both in cycles per sample."""
    from scipy.signal import upfirdn

    margin = _HALF_TAPS * span.step
    taps = np.sinc(width * np.arange(-margin, margin + 1)) * np.kaiser(2 * margin + 1, 6)
    for index in range(0, len(span), _BLOCK // span.step):
        part = span[index : index + _BLOCK // span.step]
        first, stop = part.start - margin, part[-1] + margin + 1
        samples = recording.read(max(first, 0), stop)
        padding = (max(-first, 0), stop - max(first, 0) - samples.shape[-1])
        samples = np.pad(samples, [(0, 0)] * (samples.ndim - 1) + [padding])
        mixed = samples * np.exp(-2j * np.pi * frequency * np.arange(first, stop))
        yield upfirdn(taps / taps.sum(), mixed, down=span.step)[..., 2 * _HALF_TAPS :][
            ..., : len(part)
        ].astype("c8")
