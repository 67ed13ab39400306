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
from rfsense.recordings.formats.table_index import index_columns, row_rate
from rfsense.recordings.formats.table_layout import Layout, find_layout, is_blank, split
from rfsense.recordings.names import iq_pairs
from rfsense.recordings.recording import Recording
from rfsense.recordings.source import CHUNK_BYTES, Source
from rfsense.recordings.variables import from_array

_FOOTER_LINES = 10
_LEAST_LINES = 8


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
    recording = _recording(parts[0] if len(parts) == 1 else np.concatenate(parts), layout.names, var)
    if gaps := sorted(set(range(layout.columns[0], layout.columns[-1])) - set(layout.columns)):
        warnings.append(
            f"left out {len(gaps)} column(s) without numbers, the first being column {gaps[0] + 1}"
        )
    recording.warnings += warnings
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
        values = _parse_plain(rows, lines, layout)
        parts.append(_parse_cells(lines, layout, line) if values is None else values)
        line += len(lines)
    return layout, parts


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
    """Parse full rows of plain real numbers with NumPy's compiled reader; None if ``piece`` is anything else."""
    if layout.decimal == ",":
        if layout.delimiter == "," or "." in piece:
            return None
        lines = [line.replace(",", ".") for line in lines]
    columns = None if len(layout.columns) == layout.width else layout.columns
    if not piece or piece.isspace() or (columns and not _are_simple_rows(piece, lines, layout)):
        return None
    try:
        delimiter = layout.delimiter.strip(" ") or None
        values = np.loadtxt(lines, delimiter=delimiter, usecols=columns, comments=None, ndmin=2)
    except ValueError:
        return None
    return values if values.shape[1] == len(layout.columns) and np.isfinite(values).all() else None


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
            if value is None or not cmath.isfinite(value):
                found = (
                    f"holds {cells[column][:40]!r}{' (NaN or infinite)' * (value is not None)}"
                    if cells[column].strip()
                    else "is empty"
                )
                raise InputError(
                    f"line {line_number}, column {column + 1} {found}; put a finite number there"
                )
            values.append(value)
    return np.array(values).reshape(-1, len(layout.columns))


def _recording(values: NDArray[Any], names: list[str] | None, var: str | None) -> Recording:
    indices = index_columns(values, names)
    rate = row_rate(values, names, indices)
    if var is not None:
        values = values[:, [_column(name, names) for name in var.split(",", 1)]]
    else:
        if indices:
            values = np.delete(values, indices, axis=1)
            names = names and [name for column, name in enumerate(names) if column not in indices]
        if names and len(names) <= limits.MAX_CHANNELS and values.dtype.kind != "c":
            values = _with_pairs_joined(values, names)
    recording = from_array(values[0] if len(values) == 1 and values.shape[1] > 2 else values, "csv")
    if rate is not None:
        recording.metadata["frame_rate"] = rate
        recording.sample_rate = rate if recording.ndim == 1 else None
    return recording


def _column(name: str, names: list[str] | None) -> int:
    if not names or name.strip() not in names:
        known = (
            f"choose from {', '.join(names[:20])}" if names else "the table has no header, so leave it out"
        )
        raise InputError(f"`var={name!r}` is not a column of numbers; {known}")
    return names.index(name.strip())


def _with_pairs_joined(values: NDArray[Any], names: list[str]) -> NDArray[Any]:
    """Take the columns that are named as I and Q, if they are all of them or the only such pair of a few."""
    pairs = iq_pairs(names)
    if not pairs or (2 * len(pairs) != len(names) and (len(pairs) > 1 or len(names) > 8)):
        return values
    position = {name: column for column, name in enumerate(names)}
    joined = values[:, [[position[name] for name in pair] for pair in pairs]]
    return joined[:, 0] if len(pairs) == 1 else joined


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
