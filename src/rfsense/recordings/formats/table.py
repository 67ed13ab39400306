"""Text tables: a row per sample or frame, with whatever titles, headers and indices people put around them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rfsense.core.errors import InputError
from rfsense.recordings import limits
from rfsense.recordings.formats.table_cells import Number, is_number, number
from rfsense.recordings.formats.table_layout import Layout, find_layout, is_blank, split
from rfsense.recordings.names import iq_pairs
from rfsense.recordings.recording import Recording
from rfsense.recordings.source import CHUNK_BYTES, Source
from rfsense.recordings.variables import from_array

# Below this size, importing Arrow takes longer than reading cell by cell.
_ARROW_WORTH_CHARACTERS = 256 << 10
_FOOTER_LINES = 10
_INDEX_NAME = re.compile(
    r"(|#|t|n|no|nr|id|idx|index|row|frame|pulse|sample|time|timestamp|unnamed: 0)"
    r"([ _]?(no|nr|number|index|id))?[ _]*[(\[/]?(?P<unit>s|sec|seconds|ms|us|µs|ns)?[)\]]?",
    re.IGNORECASE,
)
_SECONDS = {"ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}


def decoded(data: bytes) -> str:
    """The text of a table."""
    return data.decode(json.detect_encoding(data), errors="replace")


def read(source: Source, var: str | None) -> Recording:
    """Open a table as ``(rows, columns)``. One column or row is a vector, and two columns are I and Q."""
    limits.check_loadable(source.size)
    text = decoded(source.read(0, source.size))
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.endswith("\n"):
        text += "\n"
    layout = find_layout(text)
    warnings: list[str] = []
    parts = list(_parts(text, layout, warnings))
    values = parts[0] if len(parts) == 1 else np.concatenate(parts)
    recording = _recording(values, layout.names, var)
    recording.warnings += warnings
    return recording


def _parts(text: str, layout: Layout, warnings: list[str]) -> Iterator[NDArray[Any]]:
    """Parse the rows a few megabytes at a time."""
    start, line, end = layout.start, layout.line, _end_of_rows(text, layout, warnings)
    while start < end:
        stop = text.index("\n", min(start + CHUNK_BYTES, end - 1)) + 1
        piece = text[start:stop]
        values = _parse_plain(piece, layout) if len(text) > _ARROW_WORTH_CHARACTERS else None
        yield _parse_cells(piece, layout, line) if values is None else values
        start, line = stop, line + (piece.count("\n") if values is None else len(values))


def _end_of_rows(text: str, layout: Layout, warnings: list[str]) -> int:
    """Where the rows end: before any closing notes, totals, or a last row that was cut short."""
    end, skipped = len(text), []
    while len(skipped) < _FOOTER_LINES:
        start = text.rfind("\n", 0, end - 1) + 1
        line = text[start : end - 1]
        if start <= layout.start:
            break
        if not is_blank(line):
            cells = split(line, layout.delimiter)
            has_label = cells[layout.columns[0] :][:1] and re.search(r"[^\W\d_]{4}", cells[layout.columns[0]])
            if len(cells) > layout.columns[-1] and not has_label and is_number(cells[layout.columns[-1]]):
                break
            skipped.append(line)
        end = start
    if skipped:
        warnings.append(
            f"ignored the last {len(skipped)} line(s), cut short or not samples: {skipped[-1][:40]!r}"
        )
    return end


def _parse_plain(piece: str, layout: Layout) -> NDArray[Any] | None:
    """Parse full rows of plain real numbers at Arrow's speed; None if ``piece`` is anything else.

    The bytes are viewed as one column of strings in which every other entry, a delimiter, is null. That is
    several times as fast as a CSV reader that sets up each of some hundred columns.
    """
    import pyarrow as pa

    data = piece.encode()
    if layout.decimal == ",":
        if layout.delimiter == "," or (b"." in data and len(layout.columns) == layout.width):
            return None
        data = data.replace(b",", b".")
    codes = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero((codes == ord(layout.delimiter)) | (codes == ord("\n")))
    if ends.size % layout.width or len(data) >= 2**31:
        return None
    ends_line = (codes[ends] == ord("\n")).reshape(-1, layout.width)
    if not ends_line[:, -1].all() or ends_line[:, :-1].any():
        return None
    offsets = np.zeros(2 * ends.size + 1, np.int32)
    offsets[1::2], offsets[2::2] = ends, ends + 1
    wanted = np.zeros(2 * layout.width, bool)
    wanted[2 * np.array(layout.columns)] = True
    valid = np.packbits(np.tile(wanted, len(ends_line)), bitorder="little")
    cells = pa.Array.from_buffers(
        pa.string(), 2 * ends.size, [pa.py_buffer(b) for b in (valid, offsets, data)]
    )
    try:
        parsed = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    values = np.frombuffer(parsed.buffers()[1], np.float64, 2 * ends.size)
    return values.reshape(-1, 2 * layout.width).compress(wanted, axis=1)


def _parse_cells(piece: str, layout: Layout, first_line: int) -> NDArray[Any]:
    """Parse rows in any spelling, and name the first cell that is not a number."""
    values: list[Number] = []
    for line_number, line in enumerate(piece.split("\n"), first_line):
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
            if value is None:
                found = f"holds {cells[column][:40]!r}" if cells[column].strip() else "is empty"
                raise InputError(f"line {line_number}, column {column + 1} {found}; put a number there")
            values.append(value)
    return np.array(values).reshape(-1, len(layout.columns))


def _recording(values: NDArray[Any], names: list[str] | None, var: str | None) -> Recording:
    indices = _index_columns(values, names)
    row_rate = _row_rate(values[:, :indices].real, names)
    if var is not None:
        values = values[:, [_column(name, names) for name in var.split(",", 1)]]
    else:
        values, names = values[:, indices:], names and names[indices:]
        if names and len(names) <= limits.MAX_CHANNELS and values.dtype.kind != "c":
            values = _with_pairs_joined(values, names)
    recording = from_array(values[0] if len(values) == 1 and values.shape[1] > 2 else values, "csv")
    if row_rate is not None:
        recording.metadata["frame_rate"] = row_rate
        recording.sample_rate = row_rate if recording.ndim == 1 else None
    return recording


def _column(name: str, names: list[str] | None) -> int:
    if not names or name.strip() not in names:
        known = (
            f"choose from {', '.join(names[:20])}" if names else "the table has no header, so leave it out"
        )
        raise InputError(f"--var {name} is not a column of numbers; {known}")
    return names.index(name.strip())


def _with_pairs_joined(values: NDArray[Any], names: list[str]) -> NDArray[Any]:
    """Take the columns that are named as I and Q, if they are all of them or the only such pair of a few."""
    pairs = iq_pairs(names)
    if not pairs or (2 * len(pairs) != len(names) and (len(pairs) > 1 or len(names) > 8)):
        return values
    position = {name: column for column, name in enumerate(names)}
    joined = values[:, [[position[name] for name in pair] for pair in pairs]]
    return joined[:, 0] if len(pairs) == 1 else joined


def _index_columns(values: NDArray[Any], names: list[str] | None) -> int:
    """How many leading columns count rows or tell the time. Measurements never rise that steadily."""

    def counts_up(column: int) -> bool:
        series = values[:, column].real
        steps = np.diff(series)
        if not steps.size or not steps.min() >= 0:
            return False
        if names and _INDEX_NAME.fullmatch(names[column]):
            return True
        if steps.size < 8:
            return steps.size > 1 and series[0] in (0, 1) and bool(np.all(steps == 1))
        return bool(np.mean(np.abs(steps - np.median(steps)) < 0.5 * np.median(steps)) > 0.9)

    with np.errstate(all="ignore"):
        count = 0
        while count < min(3, values.shape[1] - 1) and counts_up(count):
            count += 1
        is_ramp = count and counts_up(count) and not (names and _INDEX_NAME.fullmatch(names[0]))
    return 0 if is_ramp else count


def _row_rate(indices: NDArray[Any], names: list[str] | None) -> float | None:
    """Rows per second, from a time column that states its unit and has no gaps."""
    for times, name in zip(indices.T, names or (), strict=False):
        found = _INDEX_NAME.fullmatch(name)
        if found and found["unit"] and name.lower().startswith("t") and np.isfinite(times).all():
            period = (times[-1] - times[0]) / (len(times) - 1)
            if period > 0 and np.abs(np.diff(times) - period).max() < 0.5 * period:
                return float(f"{1 / (period * _SECONDS.get(found['unit'].lower(), 1)):.9g}")
    return None


def write(file: IO[bytes], blocks: Iterable[NDArray[Any]]) -> None:
    """Write a vector as a column, with I and Q side by side, and a matrix as it is; complex cells as ``1+2i``."""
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
