"""Text tables: a row per sample or frame, with the titles, headers and indices that people add."""

from __future__ import annotations

import cmath
import io
import itertools
import json
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rfsense.core.errors import InputError
from rfsense.recordings import limits
from rfsense.recordings.formats.table_cells import Number, is_number, number
from rfsense.recordings.formats.table_columns import find_columns, widened
from rfsense.recordings.formats.table_index import Clock
from rfsense.recordings.formats.table_layout import Layout, find_layout, is_blank, split, stamped_seconds
from rfsense.recordings.recording import Recording
from rfsense.recordings.source import CHUNK_BYTES, Source
from rfsense.recordings.variables import from_array

#: At most this many last lines are taken for closing notes.
_FOOTER_LINES = 10
#: A piece has at least this many lines, however long, so that the layout can be judged from the first.
_LEAST_LINES = 8
_DAY_S = 86_400


def read(source: Source, var: str | None) -> Recording:
    """Open a table as ``(rows, columns)``. One column or row is a vector, and two columns are I and Q."""
    limits.check_loadable(source.size)
    warnings: list[str] = []
    encoding = json.detect_encoding(source.read(0, 4))
    with source.open() as file:
        text = io.TextIOWrapper(file, encoding, errors="replace")
        try:
            layout, parts = _parse(_pieces(text), warnings)
        finally:
            text.detach()
    recording = _recording(parts[0] if len(parts) == 1 else np.concatenate(parts), layout, var)
    recording.warnings += warnings + layout.warnings
    return recording


def _pieces(text: IO[str]) -> Iterator[tuple[str, bool]]:
    """Yield a few megabytes of whole lines at a time, and whether they are the last."""

    def read_piece() -> str:
        parts = [text.read(CHUNK_BYTES)]
        for _ in range(_LEAST_LINES):
            parts.append(text.readline(limits.MAX_LINE_CHARACTERS + 1))
            limits.check_limit(
                "characters in a line", len(parts[-1]), limits.MAX_LINE_CHARACTERS, "save it as .npy"
            )
        piece = "".join(filter(None, parts))
        return piece + "\n" if piece and not piece.endswith("\n") else piece

    piece = read_piece()
    while len(following := read_piece()) >= CHUNK_BYTES:
        yield piece, False
        piece = following
    yield piece + following, True


def _parse(pieces: Iterator[tuple[str, bool]], warnings: list[str]) -> tuple[Layout, list[NDArray[Any]]]:
    first, is_only = next(pieces)
    layout = find_layout(first)
    parts, line = [], layout.line
    for piece, is_last in itertools.chain([(first[layout.start :], is_only)], pieces):
        rows = _without_footer(piece, layout, warnings) if is_last else piece
        lines = rows.split("\n")[:-1]
        parts.append(parse_rows(rows, lines, layout, line))
        line += len(lines)
    return layout, parts


def parse_rows(piece: str, lines: list[str], layout: Layout, first_line: int) -> NDArray[Any]:
    """The numbers in the `lines` of `piece`, and last their time of day if the layout has a column for it."""
    values = _parse_plain(piece, lines, layout)
    values = _parse_cells(lines, layout, first_line) if values is None else values
    return values if layout.stamps is None else np.column_stack([values, stamped_seconds(lines, layout)])


def _without_footer(piece: str, layout: Layout, warnings: list[str]) -> str:
    """Drop closing notes, totals, or a last row that was cut short."""
    end, skipped = len(piece), list[str]()
    while len(skipped) < _FOOTER_LINES and (start := piece.rfind("\n", 0, end - 1) + 1):
        line = piece[start : end - 1]
        if not is_blank(line):
            cells = split(line, layout.delimiter)
            if len(cells) > layout.columns[-1] and all(is_number(cells[layout.columns[i]]) for i in (0, -1)):
                break
            skipped.append(line)
        end = start
    if skipped:
        warnings.append(
            f"ignored {len(skipped)} last line(s), cut short or not samples: {skipped[-1][:40]!r}"
        )
    return piece[:end]


def _parse_plain(piece: str, lines: list[str], layout: Layout) -> NDArray[Any] | None:
    """Parse full rows of plainly written numbers with NumPy's compiled reader; None for anything else."""
    reads_all = len(layout.columns) == layout.width
    if not piece or piece.isspace() or not (reads_all or _are_simple_rows(piece, lines, layout)):
        return None
    if layout.decimal == ",":
        if layout.delimiter == "," or "." in piece:
            return None
        lines = [line.replace(",", ".") for line in lines]
    is_complex = reads_all and lines[0].rstrip(') "').endswith(("i", "j"))
    if is_complex:
        lines = [line.replace("i", "j") for line in lines]
    try:
        values = np.loadtxt(
            lines,
            complex if is_complex else float,
            comments=None,
            delimiter=layout.delimiter.strip(" ") or None,
            usecols=None if reads_all else layout.columns,
            ndmin=2,
            quotechar='"',
        )
    except ValueError:
        return None
    if '"' in piece and len(values) != len(lines):  # an open quotation joins lines
        return None
    if is_complex and piece.count("i") + piece.count("j") != values.size:  # NumPy reads (0.5) as +0.5
        return None
    return values if values.shape[1] == len(layout.columns) and not np.isinf(values).any() else None


def _are_simple_rows(piece: str, lines: list[str], layout: Layout) -> bool:
    """Whether the cells that are not read hide no quotation, comment or surplus of cells."""
    if layout.delimiter == " " or any(mark in piece for mark in ('"', "#", "%", "//")):
        return False
    return all(line.count(layout.delimiter) == layout.width - 1 for line in lines)


def _parse_cells(lines: list[str], layout: Layout, first_line: int) -> NDArray[Any]:
    """Parse rows in any spelling, and name the first cell that is not a number."""
    values: list[Number] = []
    for line_number, line in enumerate(lines, first_line):
        if is_blank(line):
            continue
        cells = split(line, layout.delimiter)
        if len(cells) <= layout.columns[-1] or any(map(str.strip, cells[layout.width :])):
            raise InputError(
                f"line {line_number} has {len(cells)} column(s) where the others have {layout.width}; "
                "complete or remove that line"
            )
        for column in layout.columns:
            value = number(cells[column], layout.decimal)
            if value is None or cmath.isinf(value):
                found = f"holds {cells[column][:40]!r}" if cells[column].strip() else "is empty"
                raise InputError(
                    f"line {line_number}, column {column + 1} {found}; put a finite number there"
                )
            values.append(value)
    return np.array(values).reshape(-1, len(layout.columns))


def without_nan(values: NDArray[Any]) -> NDArray[Any]:
    """The rows by which columns are judged. Loggers write a lost frame as a row of NaN."""
    is_nan = np.isnan(values)
    complete = values[~is_nan.any(axis=1)] if is_nan.any() else values
    if not len(complete):
        raise InputError("every row holds a NaN; remove the columns that have no numbers")
    return complete


def _recording(values: NDArray[Any], layout: Layout, var: str | None) -> Recording:
    values, stamps = (values, None) if layout.stamps is None else (values[:, :-1], values[:, -1].real)
    names, metadata, complete = layout.names, dict[str, Any](), without_nan(values)
    if var is None and (wide := widened(complete, names)):
        values, names, metadata = wide
        complete, stamps = values, None
    columns = find_columns(complete, names, var)
    times, in_seconds = _row_times(values, columns.clock, stamps)
    if times is not None and (np.diff(times) < 0).any():
        # Rows with the same time keep their order, which in a table that has the newest first is backwards.
        rows = np.arange(len(times))[:: 1 if times[-1] >= times[0] else -1]
        rows = rows[np.argsort(times[rows], kind="stable")]
        values, times = values[rows], times[rows]
    samples = columns.samples(values)
    recording = from_array(samples[0] if len(samples) == 1 and samples.shape[1] > 2 else samples, "csv")
    recording.metadata, recording.variable = metadata, var
    if columns.left_out:
        recording.warnings.append(f"left out as no samples: {', '.join(columns.left_out[:10])}")
    if times is not None:
        _add_times(recording, times - times[0], in_seconds)
    return recording


def _row_times(
    values: NDArray[Any], clock: Clock | None, stamps: NDArray[Any] | None
) -> tuple[NDArray[Any] | None, bool]:
    """What orders the rows, and whether it is in seconds. A time with a unit comes first, then the time of day."""
    in_seconds = bool(clock and clock.seconds)
    if stamps is not None and not in_seconds and np.isfinite(stamps).all() and np.ptp(stamps):
        return np.unwrap(stamps, period=_DAY_S), True
    return None if clock is None else clock.read(values), in_seconds


def _add_times(recording: Recording, times: NDArray[Any], in_seconds: bool) -> None:
    """Keep the rows' times. If they have a unit and no gaps, they give the rate."""
    recording.metadata["frame_time_s" if in_seconds else "frame_number"] = times
    period = times[-1] / (len(times) - 1)
    if in_seconds and np.abs(np.diff(times) - period).max() < period / 2:
        recording.metadata["frame_rate"] = rate = float(f"{1 / period:.9g}")
        recording.sample_rate = rate if recording.ndim == 1 else None


def write(file: IO[bytes], blocks: Iterable[NDArray[Any]]) -> None:
    """Write a vector as a column, or as I and Q side by side, and a matrix with cells such as ``1+2i``."""
    samples = np.concatenate(list(blocks), axis=-1)
    if samples.ndim > 2:
        raise InputError(f"a table has two axes, not {samples.ndim}; write .npz or .mat")
    digits = "%.9g" if np.can_cast(samples.dtype, np.complex64) else "%.17g"
    if samples.dtype.kind != "c":
        np.savetxt(file, samples, digits, ",")
    elif samples.ndim == 1:
        np.savetxt(file, samples, f"{digits},{digits}", header="I,Q", comments="")
    else:
        np.savetxt(file, samples, ",".join([f"{digits}%+{digits[1:]}i"] * samples.shape[1]))
