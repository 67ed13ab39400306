"""From a path to a recording: find the format, read the header, and fill in what names and options give."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.types import PathLike
from rfsense.recordings import archives, identify, radar_files, recognition
from rfsense.recordings.captures import completed, overridden, timed
from rfsense.recordings.faults import reading
from rfsense.recordings.formats import (
    csi_logs,
    digital_rf,
    hdf5,
    iq_tar,
    matlab,
    netcdf,
    numpy_files,
    portapack,
    raw,
    sdriq,
    sigmf,
    sigmf_sets,
    sweep_logs,
    table,
    table_pipe,
    wav,
    xethru,
)
from rfsense.recordings.names import format_of_name, hints_in_name
from rfsense.recordings.pipe import Inflow, PipeRecording, is_pipe
from rfsense.recordings.recording import Recording
from rfsense.recordings.source import (
    Source,
    check_is_file,
    compression_of,
    decompressed,
    file_source,
    spooled,
    without_compression_suffix,
)
from rfsense.recordings.variables import from_array

RecordingLike: TypeAlias = Recording | PathLike | ArrayLike
"""What a job takes: what `open` returns, the path of a file, or an array."""

READERS: dict[str, Callable[[Source, str | None], Recording]] = {
    "sigmf": sigmf_sets.read_archive,
    sdriq.FORMAT: sdriq.read,
    iq_tar.FORMAT: iq_tar.read,
    "wav": wav.read,
    "npy": numpy_files.read_npy,
    "npz": numpy_files.read_npz,
    "mat": matlab.read,
    "hdf5": hdf5.read,
    "netcdf": netcdf.read,
    "csv": table.read,
    **dict.fromkeys(sweep_logs.FORMATS, sweep_logs.read),
    xethru.FORMAT: xethru.read,
    csi_logs.INTEL: csi_logs.read_intel,
    csi_logs.NEXMON: csi_logs.read_nexmon,
    csi_logs.ESP32: csi_logs.read_esp32,
}
_ALIASES = {
    "acconeer": "hdf5",
    "sm2117": "hdf5",
    digital_rf.FORMAT: "hdf5",
    **{sigmf.datatype_of(dtype, name in raw.COMPLEX): name for name, dtype in raw.DTYPES.items()},
    "ci16": "cs16",
}
#: The header of a wide table, which can fill all that is peeked at and has few digits.
_HEADINGS = re.compile(rb"(?=(.*?[,;\t]){8})[\t\n\r -~]+", re.DOTALL)
_NOT_A_RECORDING = re.compile(
    r"^\.|\.sigmf-(data|collection)|^(readme|licen[cs]e|notes?)\b.*\.txt$", re.IGNORECASE
)


def open(
    path: PathLike,
    *,
    format: str | None = None,
    sample_rate: float | None = None,
    center_frequency: float | None = None,
    var: str | None = None,
    config: PathLike | None = None,
    board: str | None = None,
    shape: Sequence[int] | None = None,
    live: bool = False,
) -> Recording:
    """Open a recording in any supported format, without reading its samples where the format allows.

    Metadata come from the file, then from its name; an argument overrides both.

    Args:
        path: A file, either half or the stem of a SigMF pair, a Digital RF folder, or ``-`` for standard input.
        format: Such as ``cu8``, ``cs16``, ``cf32``, ``f32`` (real), ``sigmf``, ``wav``, ``mat`` or ``csv``; by
            default what the contents or the extension tell.
        sample_rate: Samples per second; by default what the file or its name says.
        center_frequency: The tuning in hertz; by default what the file or its name says.
        var: The array to read from a file that holds several, or ``"I,Q"`` to join two. By default it is the only
            complex one, else one ten times larger than any other.
        config: A radar's own configuration: TI's ``.cfg``, mmWave Studio's JSON or Infineon's ``config.json``.
            None by default; an Infineon folder brings its own.
        board: The TI board, such as ``xwr6843aop``; by default the one that `config` shows.
        shape: The shape to give the samples, in C order; by default the file's own. If they fill it several
            times, a first axis counts the frames.
        live: Hand on the rows of a table in a pipe as they arrive, and do not wait for its end; False by default.

    Returns:
        The recording, of shape ``(..., channels, samples)``, whose samples are read on demand.

    Raises:
        InputError: The file cannot be used. The message names the file, the cause and the fix.

    Example:
        >>> import tempfile, numpy as np, rfsense
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     np.ones(1000, np.complex64).tofile(f"{folder}/door_433.92M_250k.cf32")
        ...     recording = rfsense.open(f"{folder}/door_433.92M_250k.cf32")
        >>> recording.shape, recording.sample_rate, recording.center_frequency
        ((1000,), 250000.0, 433920000.0)
    """
    name = os.fspath(path)
    with reading(name):
        if format is not None:
            format = _known_format(format)
        open_plain = functools.partial(_open_path, var=var, live=live)
        recording = radar_files.open_frames(Path(name), format, config, shape, board, open_plain)
        if recording.samples is not None:
            _check_not_empty(recording)
        if var is not None and recording.variable is None:
            recording.warnings.append(f"it holds a single recording, so `var={var!r}` was ignored")
        recording.source = name
        hints = hints_in_name(
            Path(name), recording.format in raw.DTYPES, recording.sample_rate or sample_rate
        )
        if wav.is_audio(recording):
            hints = replace(hints, center_frequency=None)
        return timed(overridden(completed(recording, hints), sample_rate, center_frequency))


def as_recording(data: RecordingLike, sample_rate: float | None = None, *, sweeps: bool = False) -> Recording:
    """Accept whatever a job may be given.

    Args:
        data: A recording, a path, or an array ``(..., channels, samples)``. A real array's last axis of 2 is
            I and Q.
        sample_rate: Samples per second; by default the recording's own, if it has one.
        sweeps: Accept a log of sweeps too, which holds levels and no samples; False by default.

    Returns:
        An open recording. An array is not copied.
    """
    if isinstance(data, str | os.PathLike):
        data = open(data, sample_rate=sample_rate)
    if isinstance(data, sweep_logs.SweepLog) and not sweeps:
        raise InputError(
            f"{data.source}: a log of sweeps holds no samples; give it to `rfsense spectrum scan` or "
            "`rfsense spectrum survey`"
        )
    if not isinstance(data, Recording):
        data = from_array(np.asarray(data), "array", drop_single_column=False)
        _check_not_empty(data)
    return overridden(data, sample_rate, None)


def input_paths(path: PathLike) -> list[Path]:
    """Every file that a path stands for, so that no output replaces one.

    Args:
        path: What `open` takes.

    Returns:
        The path itself, and the other files of a recording that has several. They need not exist.
    """
    paths = [Path("/dev/stdin" if path == "-" else path)]  # which may be a redirected file
    with contextlib.suppress(OSError, ValueError, InputError):
        if _is_half_of_pair(paths[0]) or not paths[0].is_file():
            paths += sigmf.files_of(paths[0])
        paths += radar_files.files_of(paths[0]) + portapack.files_of(paths[0]) + digital_rf.files_of(paths[0])
        if without_compression_suffix(paths[0]).suffix.lower() == sigmf.COLLECTION:
            paths += sigmf_sets.files_of_collection(paths[0])
    return list(dict.fromkeys(paths))


def is_recording(path: PathLike, any_name: bool = False) -> bool:
    """Whether a file in a folder is named like a recording.

    Args:
        path: The file, which is not opened.
        any_name: Rule out only notes, reports and models, as when the format is given; False by default.

    Returns:
        Whether to read it. A SigMF pair counts once, as its metadata.
    """
    file = Path(path)
    may_be = any_name and file.suffix.lower() not in (".json", ".md", ".html", ".skops")
    if file.suffix.lower() == ".txt" and portapack.files_of(file):
        return False
    return (may_be or format_of_name(file) is not None) and not _NOT_A_RECORDING.search(file.name)


def _known_format(format: str) -> str:
    spelling = format.lower().removeprefix(".")
    name = _ALIASES.get(spelling) or format_of_name(Path(f"x.{spelling}")) or spelling
    return check_choice(name, [*raw.DTYPES, *READERS, *radar_files.FORMATS], "`format`")


def _is_half_of_pair(path: Path) -> bool:
    return sigmf.stem_of(path) != path and any(part in path.name.lower() for part in (sigmf.META, sigmf.DATA))


def _open_path(path: Path, format: str | None, var: str | None, live: bool) -> Recording:
    if is_pipe(path):
        return _open_pipe(path, format, var, live)
    if format in (None, "hdf5") and (channels := digital_rf.channels_at(path)):
        return digital_rf.read_channels(channels, var)
    if digital_rf.is_inside_channel(path):
        raise InputError("it is part of a Digital RF channel; give the folder above it, or one file")
    if path.name and not path.is_file():  # it may be the stem of a SigMF recording
        path = sigmf.find_part(path, sigmf.META) or sigmf.find_part(path, sigmf.ARCHIVE) or path
    check_is_file(path)
    if _is_half_of_pair(path) and (format not in raw.DTYPES or sigmf.find_part(path, sigmf.META)):
        return _open_pair(path, format, var)
    if without_compression_suffix(path).suffix.lower() == sigmf.COLLECTION:
        return sigmf_sets.read_collection(path, var)
    path, *notes = portapack.files_of(path) or [path]
    warnings: list[str] = []
    recording = _open_source(file_source(path, warnings), format, var)
    recording = replace(recording, paths=(path, *notes), warnings=warnings + recording.warnings)
    return completed(recording, portapack.settings(notes[0])) if notes else recording


def _open_pair(path: Path, format: str | None, var: str | None) -> Recording:
    if format in READERS and format != "sigmf":
        raise InputError(f"`format` says {format} but it is a SigMF recording; leave `format` out")
    recording = sigmf.read_pair(path, format if format in raw.DTYPES else None, var)
    datatype = str(recording.metadata.get("core:datatype"))
    stated = _ALIASES.get(datatype, datatype)
    recognition.check_samples(recording, stated, format, "core:datatype")
    if format in raw.DTYPES and format != stated:
        recording.warnings.append(f"read as {format}, as `format` says, although core:datatype is {datatype}")
    return recording


def _open_source(source: Source, format: str | None, var: str | None) -> Recording:
    if not source.size:
        raise InputError("the file is empty; record or copy it again")
    if source.path.suffix.lower() == ".coco":
        source = archives.only_member(source)
    named = recognition.named_format(source, format)
    chosen = recognition.format_of(source, format, named)
    if chosen not in raw.DTYPES:
        return READERS[chosen](source, var)
    recording = raw.read(source, chosen)
    recognition.check_samples(recording, named, format, "the extension")
    return recording


def _open_pipe(path: Path, format: str | None, var: str | None, live: bool) -> Recording:
    """Raw samples and sweeps stream, and so does a table if `live`. Any other format is collected to its end first."""
    inflow = Inflow.of(path)
    format = format or format_of_name(path) or _streamed_format(inflow.peek(identify.HEAD_BYTES), live)
    if format in raw.DTYPES:
        return PipeRecording(**vars(raw.read(spooled(path, []), format)), inflow=inflow)
    if format in sweep_logs.FORMATS:
        return sweep_logs.open_pipe(inflow)
    if live and format == "csv":
        return table_pipe.open_table(inflow, var, str(path))
    warnings: list[str] = []
    recording = _open_source(decompressed(spooled(path, inflow.rest()), warnings), format, var)
    recording.warnings += warnings
    return recording


def _streamed_format(head: bytes, live: bool) -> str | None:
    """The format of a pipe that starts with `head`, if it is read as it arrives; None if it is collected."""
    if tool := sweep_logs.format_of(head):
        return tool
    if identify.is_text(head) or (live and _HEADINGS.fullmatch(head)):
        return "csv" if live and b"CSI_DATA" not in head else None
    if head and not (recognition.header_format(head) or compression_of(head)):
        raise InputError(f"raw samples do not tell their format; give `format` {', '.join(raw.DTYPES)}")
    return None


def _check_not_empty(recording: Recording) -> None:
    if 0 in recording.shape:
        raise InputError("it is empty: there is not one whole sample; record or copy it again")
