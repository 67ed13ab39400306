"""From a path to a recording: find the format, read the header, and fill in what names and options give."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.types import PathLike
from rfsense.recordings import archives, identify, radar_files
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
from rfsense.recordings.names import format_of_name, hints_in_name, may_be_iq
from rfsense.recordings.pipe import Inflow, PipeRecording
from rfsense.recordings.recording import Recording
from rfsense.recordings.source import (
    Source,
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
_SAMPLED_WINDOWS = 16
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
        recording = radar_files.open_frames(
            Path(name), format, config, shape, board, lambda path, format: _open_path(path, format, var, live)
        )
        if recording.samples is not None:
            _check_not_empty(recording)
        if var is not None and recording.variable is None:
            recording.warnings.append(f"it holds a single recording, so `var={var!r}` was ignored")
        recording.source = name
        hints = hints_in_name(Path(name), recording.format in raw.DTYPES)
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
    if str(path) == "-":
        return _open_stream(getattr(sys.stdin.buffer, "raw", sys.stdin.buffer), path, format, var, live)
    if format in (None, "hdf5") and (channels := digital_rf.channels_at(path)):
        return digital_rf.read_channels(channels, var)
    if digital_rf.is_inside_channel(path):
        raise InputError("it is part of a Digital RF channel; give the folder above it, or one file")
    if not path.exists() or path.is_dir():
        found = path.name and (sigmf.find_part(path, sigmf.META) or sigmf.find_part(path, sigmf.ARCHIVE))
        if not found:
            raise InputError(
                "it is a folder; give a file" if path.is_dir() else "no such file; check the path"
            )
        path = found
    if not path.is_file():
        return _open_stream(path.open("rb", buffering=0), path, format or format_of_name(path), var, live)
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
    _check_samples(recording, stated, format, "core:datatype")
    if format in raw.DTYPES and format != stated:
        recording.warnings.append(f"read as {format}, as `format` says, although core:datatype is {datatype}")
    return recording


def _open_source(source: Source, format: str | None, var: str | None) -> Recording:
    if not source.size:
        raise InputError("the file is empty; record or copy it again")
    if source.path.suffix.lower() == ".coco":
        source = archives.only_member(source)
    head = source.read(0, identify.HEAD_BYTES)
    named = _named_format(source, format)
    evident = identify.container_format(head) or (sdriq.FORMAT if sdriq.has_header(head) else None)
    if evident in ("sigmf", "npz"):
        evident = _archive_format(source) or evident
    if evident is None and named not in raw.DTYPES and format not in raw.DTYPES:
        evident = csi_logs.format_of(source) or (xethru.FORMAT if xethru.record_type(source) else None)
    if evident is None and format != "csv" and (tool := sweep_logs.format_of(head)):
        evident = format if format in sweep_logs.FORMATS else tool
    if evident is None and named in (None, "csv", *raw.DTYPES) and identify.is_text(head):
        evident = "csv"
    identify.check_agreement(format, evident)
    chosen = evident or format or named
    if chosen is None:
        raise _unknown_format(source)
    if chosen in raw.DTYPES:
        recording = raw.read(source, chosen)
        _check_samples(recording, named, format, "the extension")
        return recording
    if evident is None and chosen not in (
        "csv",
        "mat",
        "hdf5",
        sdriq.FORMAT,
        csi_logs.ESP32,
    ):  # these check for themselves
        raise InputError(f"it does not start as {chosen} files do; if it is raw samples, give `format`")
    return READERS[chosen](source, var)


def _named_format(source: Source, given: str | None) -> str | None:
    """The format that the extension stands for, unless it could stand for another."""
    named = format_of_name(source.path)
    if source.path.suffix.lower() == ".data" and named not in _verdicts(source):  # not only rtl_433 uses it
        return None
    if given is None and named in raw.REAL and may_be_iq(source.path):
        raise InputError(
            f"the extension says real samples but the name suggests I/Q; give `format` c{named} for I/Q, or {named}"
        )
    return named


def _archive_format(source: Source) -> str | None:
    """What a tar or zip archive holds, by the names of its members."""
    suffixes = {Path(name).suffix.lower() for name in archives.members(source)}
    return (
        "sigmf"
        if sigmf.META in suffixes
        else iq_tar.FORMAT
        if ".xml" in suffixes and archives.is_tar(source)
        else None
    )


def _verdicts(source: Source) -> set[str]:
    return set(identify.raw_verdicts(source.read(0, _SAMPLED_WINDOWS * identify.WINDOW_BYTES)))


def _open_stream(stream: Any, path: Path, format: str | None, var: str | None, live: bool) -> Recording:
    """Raw samples stream, and so does a table if `live`. Any other format is collected to its end first."""
    inflow = Inflow(stream, closes=path.name != "-")
    if stream.isatty():
        raise InputError("it is a terminal; pipe a recording into the command, or give a file")
    if format in raw.DTYPES:
        return PipeRecording(**vars(raw.read(spooled(path, []), format)), inflow=inflow)
    if format in sweep_logs.FORMATS:
        return sweep_logs.open_pipe(inflow)
    warnings: list[str] = []
    if format is None:
        head = inflow.peek(identify.HEAD_BYTES)
        if sweep_logs.format_of(head):
            return sweep_logs.open_pipe(inflow)
        is_text = identify.is_text(head) or (live and bool(_HEADINGS.fullmatch(head)))
        format = "csv" if live and is_text and b"CSI_DATA" not in head else None
        if head and not (
            identify.container_format(head) or sdriq.has_header(head) or is_text or compression_of(head)
        ):
            raise InputError(f"raw samples do not tell their format; give `format` {', '.join(raw.DTYPES)}")
    if live and format == "csv":
        return table_pipe.open_table(inflow, var, str(path))
    recording = _open_source(decompressed(spooled(path, inflow.rest()), warnings), format, var)
    recording.warnings += warnings
    return recording


def _unknown_format(source: Source) -> InputError:
    likely = sorted(_verdicts(source))
    hint = ""
    if source.path.suffix.lower() == ".data":
        hint = " (rtl_433's .data is cu8)"
    if len(likely) == 1:
        hint = (
            f" (the samples look like {likely[0]} if they are I and Q, or {likely[0][1:]} if they are real)"
        )
    return InputError(
        f"neither name nor contents tell the format; give `format` {', '.join(raw.DTYPES)} or csv{hint}, "
        "or for a radar's capture its `config`"
    )


def _check_samples(recording: Recording, stated: str | None, given: str | None, origin: str) -> None:
    """Hold the samples against their format, unless the option confirms what the file states."""
    format = raw.format_of(recording.store.dtype, recording.is_iq)
    if format is None or given == format == stated:
        return
    count = identify.WINDOW_BYTES // ((1 + recording.is_iq) * recording.store.dtype.itemsize)
    step = max(count, recording.shape[-1] // _SAMPLED_WINDOWS // 8 * 8)
    starts = range(0, recording.shape[-1], step)[:_SAMPLED_WINDOWS]
    first_channel = (slice(1),) * (recording.ndim - 1)
    pair = (slice(None),) * recording.is_iq
    keys = ((*first_channel, slice(start, start + count), *pair) for start in starts)
    data = b"".join(recording.store[key].tobytes() for key in keys)
    identify.check_raw_format(data, format, "`format`" if given == format else origin)


def _check_not_empty(recording: Recording) -> None:
    if 0 in recording.shape:
        raise InputError("it is empty: there is not one whole sample; record or copy it again")
