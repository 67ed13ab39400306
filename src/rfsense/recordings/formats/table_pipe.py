"""A text table from a pipe, handed over row by row as it is written."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfsense.core.errors import InputError
from rfsense.recordings import limits
from rfsense.recordings.faults import reading
from rfsense.recordings.formats.table import parse_rows, without_nan
from rfsense.recordings.formats.table_columns import find_columns, widened
from rfsense.recordings.formats.table_layout import find_layout
from rfsense.recordings.pipe import Inflow, PipeRecording
from rfsense.recordings.variables import from_array

#: The lines from which the layout and the meaning of the columns are judged.
_FIRST_LINES = 40
_READ_BYTES = 1 << 18


@dataclass(eq=False, repr=False, kw_only=True)
class TablePipe(PipeRecording):
    """Rows of shape ``shape[1:]``. `rows` yields some at a time, with their times or numbers if they have any.

    `tick` is the usual step of those from one row to the next. `rows` passes NaN on, and `blocks` refuses it.
    """

    rows: Iterator[tuple[NDArray[Any], NDArray[Any] | None]]
    tick: float | None

    def blocks(self, size: int, raw: bool = False) -> Iterator[NDArray[Any]]:
        """Yield the rows that have arrived, however many, until the writer closes the pipe."""
        for samples, _ in self.rows:
            start, self.position = self.position, self.position + len(samples)
            with reading(self.source):
                self._check_finite(samples, [range(start, self.position), *map(range, samples.shape[1:])])
            yield samples


def open_table(inflow: Inflow, var: str | None, name: str) -> TablePipe:
    """Wait for the first rows, and settle from them how all are read."""
    warnings: list[str] = []
    pieces, head = _pieces(inflow, warnings), ""
    while head.count("\n") < _FIRST_LINES and (piece := next(pieces, None)) is not None:
        head += piece
    layout = find_layout(head)
    body = head[layout.start :]
    first = parse_rows(body, body.split("\n")[:-1], layout, layout.line)
    numbers = without_nan(first[:, : len(layout.columns)])
    if var is None and widened(numbers, layout.names):
        raise InputError(
            "a table with a row for each frame and bin cannot be read live; write a row for each frame"
        )
    columns = find_columns(numbers, layout.names, var)
    clock = columns.clock
    is_stamped = layout.stamps is not None and not (clock and clock.seconds)

    def times_of(values: NDArray[Any]) -> NDArray[Any] | None:
        if is_stamped:
            return values[:, -1].real
        return None if clock is None else clock.ticks(values) * (clock.seconds or 1)

    def rows() -> Iterator[tuple[NDArray[Any], NDArray[Any] | None]]:
        line = layout.line
        with reading(name):
            for piece in itertools.chain([body], pieces):
                lines = piece.split("\n")[:-1]
                values, line = parse_rows(piece, lines, layout, line), line + len(lines)
                if len(values):
                    samples = columns.samples(values[:, : len(layout.columns)])
                    yield replace(from_array(samples, "csv"), keeps_nan=True).read(), times_of(values)

    tick = _tick(times_of(first))
    described = from_array(columns.samples(numbers)[:0], "csv")
    if tick and (is_stamped or (clock and clock.seconds)):
        described.metadata["frame_rate"] = 1 / tick
    warnings += layout.warnings
    described.warnings, described.variable = warnings, var
    return TablePipe(**vars(described), inflow=inflow, rows=rows(), tick=tick)


def _tick(times: NDArray[Any] | None) -> float | None:
    """The mean step between rows that follow one another, if the clock is fine enough to show it."""
    if times is None or len(times) < 3 or not (usual := np.median(steps := np.diff(times))) > 0:
        return None
    return float(steps[np.abs(steps - usual) < 0.6 * usual].mean())


def _pieces(inflow: Inflow, warnings: list[str]) -> Iterator[str]:
    """The whole lines that have arrived."""
    rest = b""
    while data := inflow.take(1, _READ_BYTES):
        whole, end, rest = (rest + data).rpartition(b"\n")
        limits.check_limit(
            "characters in a line", len(rest), limits.MAX_LINE_CHARACTERS, "end each row with a line feed"
        )
        if end:
            yield (whole + end).decode("utf-8-sig", "replace").replace("\r", "")
    if rest.strip():
        warnings.append("the last row has no end of line, and was left out")
