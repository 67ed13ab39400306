"""Where the numbers are in a text table: its delimiter, its titles and header, and its columns."""

from __future__ import annotations

import csv
import itertools
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from rfsense.core.errors import InputError
from rfsense.recordings import limits
from rfsense.recordings.formats.table_cells import decimal_mark, either_number, is_number, number
from rfsense.recordings.formats.table_index import rises_steadily

HEAD_LINES = 200
#: The delimiter is judged by the first characters of so many lines, from the later half of the head.
_PROBE_LINES, _PROBE_CHARACTERS = 7, 300
_COMMENT_MARKS = ("#", "%", "//")
_SPREADSHEET_ERROR = re.compile(r"#(N/?[ADV]\b|\w[\w/]*[!?]|#+[,;\t])")
_HALVED_NUMBERS = re.compile(r"(?:-?(?:0|[1-9]\d*+),\d++(?:,|$)){2,}+")
_STAMP = re.compile(r"(?<![\d:])([012]?\d):([0-5]\d):([0-6]\d(?:[.,]\d+)?)(?![\d:])")
#: A number with a unit or a mark around it, such as ``45°``, ``-3.2 dB`` or ``0.5-``.
_NEARLY_A_NUMBER = re.compile(r"\W{0,4}\d+([.,]\d+)?([eE][+-]?\d+)?\D{1,8}")
_JUDGED_COLUMNS = 32
_DELIMITERS = "\t;|, "


@dataclass(frozen=True)
class Layout:
    """The numbers start at character ``start``, on line ``line``, and lie in ``columns`` of ``width``."""

    delimiter: str
    decimal: str
    width: int
    columns: list[int]
    names: list[str] | None
    start: int
    line: int
    #: The column of dates or times of day, if there is one.
    stamps: int | None
    warnings: list[str]


@dataclass(frozen=True)
class _Line:
    number: int
    start: int
    text: str


def split(line: str, delimiter: str) -> list[str]:
    """The cells of a line. A space as the delimiter stands for any run of white space."""
    if '"' in line:
        try:
            return next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            return [line]
    if delimiter == " ":
        return line.replace(" + ", "+").replace(" - ", "-").split()
    return line.split(delimiter)


def is_blank(line: str) -> bool:
    """Whether a line is empty, a row of empty cells, or a comment."""
    is_comment = line.lstrip(" ").startswith(_COMMENT_MARKS) and not _SPREADSHEET_ERROR.match(line)
    return is_comment or not line.lstrip(_DELIMITERS + '"')


def find_layout(text: str) -> Layout:
    """Work out the layout from the first lines of ``text``, whose lines end in a line feed."""
    head = _head(text)
    if not head:
        raise InputError("the table has no rows; save it again with its numbers")
    later = head[len(head) // 2 :]
    probes = [line.text for line in later[:: -(-len(later) // _PROBE_LINES)]]
    delimiter = _delimiter(probes, [line.text for line in head])
    widest = max(head, key=lambda line: len(line.text)).text.count(delimiter)
    limits.check_limit("columns", widest, limits.MAX_COLUMNS, "save it as .npy")
    rows = [split(probe, delimiter) for probe in probes]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    rows = [row for row in rows if len(row) == width]
    columns = [column for column, cells in enumerate(zip(*rows, strict=True)) if any(map(is_number, cells))]
    if not columns:
        raise InputError(
            f"found no columns of numbers in its first {HEAD_LINES} lines; save the samples as a table"
        )
    first = _first_row(head, delimiter, columns)
    decimal = _decimal(text, head[first:], delimiter, columns)
    if first + 2 < len(head) and _is_numbered_header(head[first : first + 2], delimiter, decimal, columns):
        first += 1
    names = _names(head[:first], delimiter, width, columns)
    stamps = next((at for at, cell in enumerate(rows[0]) if at not in columns and _STAMP.search(cell)), None)
    warnings = _warnings(rows[0], columns, stamps)
    return Layout(
        delimiter, decimal, width, columns, names, head[first].start, head[first].number, stamps, warnings
    )


def _warnings(row: list[str], columns: list[int], stamps: int | None) -> list[str]:
    """Name the unread columns that may be samples: those among the numbers, and those that nearly are numbers."""
    unread = sorted(set(range(len(row))).difference(columns, [stamps]))
    doubtful = [at for at in unread if columns[0] < at < columns[-1] or _NEARLY_A_NUMBER.fullmatch(row[at])]
    if not doubtful:
        return []
    return [
        f"left out {len(doubtful)} column(s) without plain numbers, the first being column {doubtful[0] + 1}, "
        f"which holds {row[doubtful[0]].strip()[:40]!r}"
    ]


def stamped_seconds(lines: list[str], layout: Layout) -> list[float]:
    """The time of day of each row, in seconds; NaN where it has none."""
    assert layout.stamps is not None
    cells = (
        split(line, layout.delimiter)[layout.stamps : layout.stamps + 1]
        for line in lines
        if not is_blank(line)
    )
    found = (_STAMP.search("".join(cell)) for cell in cells)
    return [
        3600 * int(time[1]) + 60 * int(time[2]) + float(time[3].replace(",", ".")) if time else np.nan
        for time in found
    ]


def _head(text: str) -> list[_Line]:
    lines: list[_Line] = []
    start, count = 0, 0
    while start < len(text) and len(lines) < HEAD_LINES and count < limits.MAX_CHUNKS:
        end, count = text.index("\n", start), count + 1
        if not is_blank(line := text[start:end]):
            lines.append(_Line(count, start, line))
        start = end + 1
    return lines


def _delimiter(probes: list[str], lines: list[str]) -> str:
    """The delimiter under which the largest share of the cells are numbers."""

    def share_of_numbers(delimiter: str) -> float:
        cells: list[str] = []
        for probe in probes:
            row = split(probe[:_PROBE_CHARACTERS], delimiter)
            cells += filter(str.strip, row[:-1] if len(probe) > _PROBE_CHARACTERS else row)
        return sum(map(is_number, cells)) / max(1, len(cells))

    present = [mark for mark in _DELIMITERS if mark == "," or any(mark in probe for probe in probes)]
    delimiter = max(present, key=share_of_numbers) if len(present) > 1 else ","
    if delimiter == "," and _is_one_column_with_decimal_commas(probes, lines):
        return ";"
    if (
        delimiter == ","
        and all(map(_HALVED_NUMBERS.fullmatch, probes))
        and any(re.search(r",0\d", line) for line in lines)
    ):
        raise InputError(
            "its commas seem to mark both decimals and columns; save it with semicolons between columns"
        )
    return delimiter


def _is_one_column_with_decimal_commas(probes: list[str], lines: list[str]) -> bool:
    """Tell ``17,08`` in one column from ``17,8`` in two, by what integers never look like."""
    real = r"\d+(,\d+)?([eE][+-]?\d+)?"
    pattern = re.compile(rf"\s*[+−-]?{real}( ?[+−-] ?{real}[ij])?\s*")
    if not all(map(pattern.fullmatch, probes)):
        return False
    numeric = [line for line in lines if pattern.fullmatch(line)]
    if any(re.search(r",0\d|^\s*-0,|,\d+[eE]|,\d{11}|,.*,", line) for line in numeric):
        return True
    whole_numbers = sum("," not in line for line in numeric[1:-1])
    return whole_numbers > 1 or (len(numeric) == len(lines) - 1 and "," not in lines[0] and len(numeric) < 30)


def _first_row(head: list[_Line], delimiter: str, columns: list[int]) -> int:
    """The first line that is a row of samples. One with a few bad cells counts, so that it is reported.

    A label followed by ordered numbers, such as the range of each column, is a header.
    """
    for index, line in enumerate(head):
        cells = split(line.text, delimiter)
        if len(cells) <= columns[-1] and 2 * len(cells) <= max(columns[-1], _JUDGED_COLUMNS // 2):
            continue
        judged = [cells[column] for column in columns[:_JUDGED_COLUMNS] if column < len(cells)]
        numbers = [value.real for cell in judged if (value := either_number(cell)) is not None]
        is_header = not is_number(judged[0] if judged else "") and numbers == sorted(numbers)
        if 2 * len(numbers) > len(judged) and not is_header:
            return index
    raise InputError("found no complete row of numbers; check that every row has the same columns")


def _decimal(text: str, body: list[_Line], delimiter: str, columns: list[int]) -> str:
    if delimiter == "," and text.find('"', body[0].start) < 0:
        return "."
    rows = (split(line.text, delimiter) for line in body)
    # The first of several columns may be an index or a time, which says nothing about the others.
    values = columns[1:] or columns
    cells = (row[column] for row in rows if len(row) > columns[-1] for column in values)
    mark = decimal_mark(itertools.islice(cells, 5_000), delimiter)
    return mark or ("," if delimiter != "," and text.find(",", body[0].start) >= 0 else ".")


def _is_numbered_header(lines: list[_Line], delimiter: str, decimal: str, columns: list[int]) -> bool:
    """Whether the first row is column numbers or an axis: evenly spaced, as the next row is not."""
    first, second = (split(line.text, delimiter) for line in lines)
    if min(len(first), len(second)) <= columns[-1]:
        return False
    if first == ["0", "1"]:  # what pandas calls two unnamed columns
        return not all(cell.strip().lstrip("-").isdigit() for cell in second)

    def is_axis(cells: list[str]) -> bool:
        values = [number(cells[column], decimal) for column in columns[:: 1 + len(columns) // 256]]
        return rises_steadily(np.array(values, complex).real)

    return is_axis(first) and not is_axis(second)


def _names(above: list[_Line], delimiter: str, width: int, columns: list[int]) -> list[str] | None:
    """The column names, in the row above the numbers, or above a row of units."""
    names = None
    for line in above[:-3:-1]:
        cells = [cell.strip() for cell in split(line.text, delimiter)]
        if len(cells) == width - 1 and columns[-1] == width - 1:  # R writes no name for its row numbers
            cells.insert(0, "")
        if len(cells) <= columns[-1] or not cells[columns[-1]] or (names and width == 1):
            break
        names = [cells[column] for column in columns]
    return names
