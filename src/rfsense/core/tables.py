"""Tables for people: the terminal, the page and the notebook show the same ones."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from numbers import Integral, Real


@dataclass(frozen=True)
class Table:
    """Rows of values under a header. `total` counts the rows that exist, if `rows` are only the first."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    total: int | None = None

    @classmethod
    def of_columns(
        cls, caption: str, columns: Mapping[str, Sequence[object]], total: int | None = None
    ) -> "Table":
        """A table of those `columns` that hold a value in some row.

        >>> Table.of_columns("Targets", {"range": [3, 9], "range_m": [None, None]}).header
        ['range']
        """
        known = {name: cells for name, cells in columns.items() if not all(map(_is_missing, cells))}
        return cls(caption, list(known), list(zip(*known.values(), strict=True)), total)

    def to_html(self) -> str:
        """The table as HTML, with every text escaped."""
        total = self.total or len(self.rows)
        cut = f" (the first {len(self.rows):,} of {total:,})" if total > len(self.rows) else ""
        head = f"<thead>{_row('th', self.header)}</thead>" if self.header else ""
        body = "\n".join(_row("td", row) for row in self.rows)
        return f"<table><caption>{escape(self.caption)}{cut}</caption>{head}<tbody>{body}</tbody></table>"


def readable(value: object) -> str:
    """A table cell: text as it is, numbers to four significant digits or whole, None as a dash."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()  # type: ignore[attr-defined]
    if _is_missing(value):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real):
        return f"{value:,.0f}" if 1e4 <= abs(float(value)) < 1e12 else f"{value:.4g}"
    if isinstance(value, tuple | list):
        return ", ".join(map(readable, value))
    return str(value)


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, Real) and value != value)


def _row(tag: str, cells: Iterable[object]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(readable(cell))}</{tag}>' for cell in cells)}</tr>"
