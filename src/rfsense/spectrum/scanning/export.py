"""A scan's events as a table, as SigMF annotations, and as recordings of their own."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.files import check_output, table_kind, write_csv
from rfsense.core.records import public_fields
from rfsense.core.types import Array, PathLike
from rfsense.recordings import RecordingLike, sigmf_kind
from rfsense.recordings.annotation import Annotation, annotate
from rfsense.recordings.opening import as_recording
from rfsense.recordings.recording import Recording
from rfsense.recordings.writing import write_recording
from rfsense.spectrum.scanning.result import Event, ScanResult

EVENT_HEADER = ("source", *public_fields(Event))
#: What a table of events may replace.
EVENT_TABLE = table_kind(EVENT_HEADER)
_EXTRACTED = sigmf_kind(
    "an earlier extracted event", lambda document: "rfsense:offset_hz" in document["global"]
)
NO_SAMPLES = "a log of sweeps holds no samples to extract or to annotate; write its events as a table"
#: Taps of the extraction filter on each side of its centre, in output samples.
_HALF_TAPS = 10
_BLOCK = 1 << 20


def save_csv(
    results: Iterable[ScanResult], path: PathLike, inputs: Iterable[PathLike] = (), overwrite: bool = False
) -> None:
    """Write a table with a row for each event of each result.

    Args:
        results: The scans.
        path: The CSV file. It may replace an earlier table of events.
        inputs: Files that it must never replace; none by default.
        overwrite: Let it replace a file of another kind; False by default.
    """
    write_csv(
        path,
        EVENT_HEADER,
        (row for result in results for row in rows_of(result)),
        inputs,
        overwrite=overwrite,
    )


def rows_of(result: ScanResult) -> list[list[object]]:
    """A row under `EVENT_HEADER` for each event."""
    return [
        [result.source, *(getattr(event, name) for name in EVENT_HEADER[1:])] for event in result.detections
    ]


def save_annotations(
    result: ScanResult, recording: RecordingLike, path: PathLike, overwrite: bool = False
) -> None:
    """Write a SigMF copy of a scanned recording, with its own annotations and one for each event.

    Args:
        result: The scan.
        recording: What was scanned.
        path: The copy. It may replace an earlier annotated copy.
        overwrite: Let it replace another recording; False by default.
    """
    rate = _rate(result)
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
    annotate(as_recording(recording, rate), annotations, path, overwrite=overwrite)


def extract(
    result: ScanResult, recording: RecordingLike, folder: PathLike, overwrite: bool = False
) -> list[Path]:
    """Write each event as a SigMF recording of its own, centred, filtered to twice its band and decimated.

    Args:
        result: The scan.
        recording: What was scanned.
        folder: Where the events go. Those that an earlier call extracted from this recording are removed.
        overwrite: Let events replace other recordings of their names; False by default.

    Returns:
        The metadata files, named after the recording and the event's place in `result.detections`.
    """
    recording = as_recording(recording, _rate(result))
    for earlier in check_extractable(recording, folder, overwrite):
        earlier.unlink()
    rate, stem = _rate(result), _stem(recording)
    paths = []
    for number, event in enumerate(result.detections, 1):
        offset = (event.low_hz + event.high_hz) / 2
        # The band holds 90% of the power; twice its width keeps the edges of the keying too.
        passband = 2 * (event.high_hz - event.low_hz) + 256 / (event.end_s - event.start_s)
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


def _rate(result: ScanResult) -> float:
    if result.sample_rate is None:
        raise InputError(NO_SAMPLES)
    return result.sample_rate


def _stem(recording: Recording) -> str:
    return recording.paths[0].stem if recording.paths else "samples"


def check_extractable(recording: Recording, folder: PathLike, overwrite: bool = False) -> list[Path]:
    """Refuse a recording that cannot be read again, or a folder where its events would replace something else.

    Returns the files of the events that were extracted from it before.
    """
    if recording.samples is None:
        raise InputError(
            "a pipe's samples are not kept, so events cannot be extracted; save them to a file first"
        )
    check_output(Path(folder, "event"))
    name = re.compile(rf"{re.escape(_stem(recording))}-event\d{{4,}}\.sigmf-(meta|data)")
    earlier = [path for path in Path(folder).glob("*.sigmf-*") if name.fullmatch(path.name)]
    for path in earlier:
        check_output(path, recording.paths, _EXTRACTED, overwrite)
    return earlier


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
