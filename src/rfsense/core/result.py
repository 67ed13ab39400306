"""The base of every result: its JSON, its `repr`, and its tables for people, notebooks and pandas."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from types import ModuleType
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

from rfsense.core.checks import check_choice
from rfsense.core.records import JsonValue, columns_of, is_scalar, plain, public_fields, record_type, to_json
from rfsense.core.tables import Table

if TYPE_CHECKING:
    import pandas as pd

D = TypeVar("D")

_NOTEBOOK_ROWS = 20
_LONGEST_REPR = 500
_LONGEST_VALUE = 60


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """What every job returns: plain values, and `warnings` about how far to trust them.

    A result pickles, prints briefly, shows as tables in a notebook, and is drawn by `rfsense.plot`.
    """

    warnings: tuple[str, ...] = ()

    #: Whether `to_pandas` gives the single values by default, although the result has lists.
    _IS_ONE_ROW: ClassVar[bool] = False

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        # `dataclass` writes a `repr` of every field for a class that has none of its own.
        cls.__repr__ = cls.__repr__ if "__repr__" in vars(cls) else Result.__repr__  # type: ignore[method-assign]

    def to_dict(self) -> dict[str, JsonValue]:
        """The object that the command prints with `--json`."""
        return dict(plain(self))

    def to_json(self) -> str:
        """`to_dict` as one line of strict JSON."""
        return to_json(self)

    def to_pandas(self, name: str | None = None) -> pd.DataFrame:
        """One of the result's lists as a data frame. It needs pandas: ``pip install 'rfsense[pandas]'``.

        Args:
            name: The list, such as ``"detections"`` or ``"targets"``; the result's first by default.

        Returns:
            A row for each entry, and a column for each field that the entry has in JSON. A result without
            any list gives one row of its own values.
        """
        pandas = import_pandas()
        lists = self._lists()
        if name is None and (self._IS_ONE_ROW or not lists):
            return pandas.DataFrame([self._scalars()])  # type: ignore[no-any-return]
        name = check_choice(name or next(iter(lists)), lists, "list")
        return pandas.DataFrame(columns_of(getattr(self, name), lists[name]))  # type: ignore[no-any-return]

    def headline(self) -> str:
        """The answer in one line, which the terminal and the notebook show first."""
        return ": ".join(filter(None, (getattr(self, "source", None), self._answer())))

    def facts(self) -> dict[str, object]:
        """The result's single values, by their labels for people."""
        known = {name: value for name, value in self._scalars().items() if value is not None}
        return {_label(name): value for name, value in known.items() if name != "source"}

    def display_tables(self, most: int) -> list[Table]:
        """The tables that the terminal, the page and the notebook show.

        Args:
            most: The most rows of each table.

        Returns:
            A table for each list that is not empty, without the columns that hold no value.
        """
        return [
            Table.of_columns(_label(name), _simple(columns_of(records[:most], cls)), len(records))
            for name, cls in self._lists().items()
            if len(records := getattr(self, name))
        ]

    def _answer(self) -> str:
        return str(getattr(self, "status", type(self).__name__))

    def _names(self) -> tuple[str, ...]:
        cls: type = type(self)
        return public_fields(cls)

    def _scalars(self) -> dict[str, object]:
        values = {name: getattr(self, name) for name in self._names()}
        return {name: value for name, value in values.items() if is_scalar(value)}

    def _lists(self) -> dict[str, type]:
        return {name: cls for name in self._names() if (cls := record_type(self, name))}

    def __repr__(self) -> str:
        lists = [f"{name}=<{len(getattr(self, name)):,}>" for name in self._lists()]
        values = {name: value for name, value in self._scalars().items() if value is not None}
        first = [name for name in ("source", "status") if name in values]
        parts = [f"{name}={_brief(values.pop(name))}" for name in first] + lists
        parts += [f"warnings=<{len(self.warnings)}>"] * bool(self.warnings)
        text = ", ".join(parts + [f"{name}={_brief(value)}" for name, value in values.items()])
        if len(text) > _LONGEST_REPR:
            text = f"{text[:_LONGEST_REPR].rpartition(', ')[0]}, ..."
        return f"{type(self).__name__}({text})"

    def _repr_html_(self) -> str:
        facts = Table("", (), list(self.facts().items()))
        tables = [table.to_html() for table in (*self.display_tables(_NOTEBOOK_ROWS), facts) if table.rows]
        warnings = [f"<p><em>Warning:</em> {escape(warning)}</p>" for warning in self.warnings]
        return "\n".join([f"<p><strong>{escape(self.headline())}</strong></p>", *warnings, *tables])


@dataclass(frozen=True, kw_only=True)
class DetectionResult(Result, Generic[D]):
    """The outcome of `tests` tests, each with false-alarm probability `pfa`.

    `basis` says where the threshold came from: an `exact` law, an `approximate` one, or data (`calibrated`).
    """

    source: str | None
    method: str
    basis: str
    pfa: float
    tests: int
    expected_false_alarms: float = field(init=False)
    detections: Sequence[D]

    def __post_init__(self) -> None:
        object.__setattr__(self, "expected_false_alarms", self.pfa * self.tests)

    def found(self) -> str:
        """What was found, in a few words for the `headline`, such as "3 targets"."""
        return f"{len(self.detections):,} detection{'s' * (len(self.detections) != 1)}"

    def _method_name(self) -> str:
        return self.method

    def _answer(self) -> str:
        return (
            f"{self.found()} ({self._method_name()}, {self.basis} threshold; {self.tests:,} tests at "
            f"pfa {self.pfa:.3g}, {self.expected_false_alarms:.2g} false alarms expected)"
        )


def import_pandas() -> ModuleType:
    """The pandas module, which is an extra."""
    try:
        import pandas
    except ImportError as error:
        raise ImportError("to_pandas needs pandas; install it with: pip install 'rfsense[pandas]'") from error
    return pandas


def _label(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _simple(columns: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """The columns whose cells are single values."""
    return {name: cells for name, cells in columns.items() if all(map(is_scalar, cells))}


def _brief(value: object) -> str:
    value = plain(value)
    if isinstance(value, float):
        return f"{value:.6g}"
    shortener = reprlib.Repr()
    shortener.maxstring = _LONGEST_VALUE
    return shortener.repr(value)
