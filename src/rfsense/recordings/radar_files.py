"""Opening radar data that need a configuration or a shape beside their samples."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from rfsense.core.checks import choose
from rfsense.core.errors import InputError
from rfsense.core.types import PathLike
from rfsense.recordings import identify
from rfsense.recordings.coding import full_scale_coding
from rfsense.recordings.faults import reading
from rfsense.recordings.formats import dca1000, infineon, mmwave_config, raw
from rfsense.recordings.frames import FramePipe, Framing, frame_shape, from_parts, reshaped
from rfsense.recordings.limits import check_limit
from rfsense.recordings.names import format_of_name
from rfsense.recordings.pipe import Inflow, is_pipe
from rfsense.recordings.recording import Recording
from rfsense.recordings.source import check_is_file, file_source

#: The names that `format` takes here, besides those of other recordings.
FORMATS = (dca1000.FORMAT, infineon.FORMAT)
_MOST_CONFIGURATION_BYTES = 1 << 22


def files_of(path: Path) -> list[Path]:
    """The files that `path` stands for, if it is a vendor's recording."""
    samples = infineon.samples_in(path)
    return [samples, samples.with_name(infineon.CONFIGURATION)] if samples else dca1000.parts_of(path)


def open_frames(
    path: Path,
    format: str | None,
    config: PathLike | None,
    shape: Sequence[int] | None,
    board: str | None,
    open_plain: Callable[[Path, str | None], Recording],
) -> Recording:
    """Open `path` by its `config` and `shape`, if it has any. `open_plain` opens a file that describes itself."""
    if samples := infineon.samples_in(path):
        path, config = samples, config or samples.with_name(infineon.CONFIGURATION)
    if config is None:
        if format in FORMATS or board:
            raise InputError("a vendor's capture needs its configuration; give `config`")
        return _open_shaped(path, format, shape, open_plain)
    with reading(str(config)):
        check_limit("bytes", Path(config).stat().st_size, _MOST_CONFIGURATION_BYTES, "give a configuration")
        text = Path(config).read_text("utf-8-sig", "replace")
        setup = None if infineon.is_configuration(text) else mmwave_config.parse(text)
    if setup is None:
        format = None if format == infineon.FORMAT else format
        recording = infineon.described(_open_shaped(path, format, shape, open_plain), text)
    else:
        ti_board = setup.board(board)
        if shape is not None or _is_container(path):
            recording = _open_shaped(path, format, shape, open_plain)
        else:
            recording = _open_capture(path, setup, ti_board)
        recording = dca1000.described(recording, setup, ti_board)
    return replace(recording, paths=(*recording.paths, Path(config)))


def _is_container(path: Path) -> bool:
    if not path.is_file():
        return False
    return identify.container_format(file_source(path, []).read(0, identify.HEAD_BYTES)) is not None


def _open_capture(path: Path, setup: mmwave_config.Configuration, board: mmwave_config.Board) -> Recording:
    if is_pipe(path):
        inflow = Inflow.of(path)
        framing = dca1000.framing(setup, board, inflow.peek(identify.HEAD_BYTES))
        return FramePipe.of(inflow, framing, dca1000.FORMAT)
    check_is_file(path)
    warnings: list[str] = []
    paths = dca1000.parts_of(path)
    recording = dca1000.read([file_source(part, warnings) for part in paths], setup, board)
    return replace(recording, paths=tuple(paths), warnings=warnings + recording.warnings)


def _open_shaped(
    path: Path,
    format: str | None,
    shape: Sequence[int] | None,
    open_plain: Callable[[Path, str | None], Recording],
) -> Recording:
    if shape is None:
        return open_plain(path, format)
    if not is_pipe(path) and (format or format_of_name(path)) not in raw.REAL:
        recording = open_plain(path, format)
        return reshaped(recording, shape, may_be_cut=recording.format in raw.DTYPES)
    format = format or format_of_name(path) or "none"
    dtype, is_iq = choose(format, raw.DTYPES, "`format` of raw frames"), format in raw.COMPLEX
    sizes = frame_shape(shape)
    framing = Framing(math.prod(sizes) * dtype.itemsize * (1 + is_iq), dtype, sizes, is_iq)
    if is_pipe(path):
        return replace(FramePipe.of(Inflow.of(path), framing, format), coding=full_scale_coding(dtype))
    check_is_file(path)
    source = file_source(path, [])
    if source.size < framing.size:
        raise InputError(
            f"it has {source.size:,} bytes, and `shape` {sizes} needs {framing.size:,}; check `shape` and `format`"
        )
    return replace(from_parts([source], framing, format), paths=(path,))
