"""Numbers as programs and spreadsheets spell them, in any locale."""

from __future__ import annotations

import re
from collections.abc import Iterable

from rfsense.core.errors import InputError

Number = float | complex

_SPELLINGS = str.maketrans({"−": "-", "–": "-", "٫": ",", "\u200e": None, "\u200f": None})
_THOUSANDS = {".": "[,'’ \u00a0\u202f]", ",": "[.'’ \u00a0\u202f]"}
_GROUPED = {
    decimal: re.compile(rf"[+-]?[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}}(\{decimal}\d*)?")
    for decimal, mark in _THOUSANDS.items()
}
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def number(cell: str, decimal: str) -> Number | None:
    """Read ``1.5``, ``1.234,5``, ``(0.5)``, ``1+2i`` or ``(1+2j)`` with this decimal mark; None for text."""
    if "_" in cell:  # Python alone reads 1_2 as twelve
        return None
    if decimal == "." or "." not in cell:
        try:
            return float(cell if decimal == "." else cell.replace(",", "."))
        except ValueError:
            pass
    text = cell.strip().translate(_SPELLINGS)
    if _GROUPED[decimal].fullmatch(text.strip("()")):
        text = re.sub(_THOUSANDS[decimal], "", text)
    if ("," if decimal == "." else ".") in text or not any(character.isdigit() for character in text):
        return None
    text = re.sub(r" *([+-]) *", r"\1", text.replace(",", ".")).replace("+-", "-")
    try:
        value = complex(re.sub(r"\*?[iIjJ](?=\)?$)", "j", text))
    except ValueError:
        return None
    if text.rstrip(")")[-1] in "iIjJ":
        return value
    if text.startswith("("):  # a spreadsheet's way to write a negative number
        return None if text.startswith(("(-", "(+")) else -value.real
    return value.real


def either_number(cell: str) -> Number | None:
    """Read ``cell`` with whichever decimal mark makes it a number."""
    value = number(cell, ".")
    return number(cell, ",") if value is None else value


def is_number(cell: str) -> bool:
    """Whether ``cell`` is a number with either decimal mark."""
    return either_number(cell) is not None


def decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """The decimal mark that ``cells`` show, or None if they are all whole numbers.

    ``1,234`` could be either. Beside plain integers such as ``987`` it is refused, not guessed at.
    """
    doubtful, has_integers = None, False
    for cell in map(str.strip, cells):
        if _EITHER.fullmatch(bare := cell.strip("()")):
            doubtful = doubtful or bare
            continue
        readings = [mark for mark in ".," if number(cell, mark) is not None]
        if len(readings) == 1:
            return readings[0]
        has_integers |= bool(readings) and len(cell.lstrip("+-")) > 1
    if doubtful is None:
        return None
    mark = doubtful[-4]
    if has_integers and (mark == "," or delimiter == ";"):
        raise InputError(
            f"{doubtful!r} could hold a decimal mark or a thousands separator; "
            "save the table without thousands separators"
        )
    return mark
