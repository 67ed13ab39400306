"""What a study finds: experiments made of tables, figures and a paper's claims beside our measurements."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from rfsense.core.checks import choose
from rfsense.core.records import JsonValue, detail
from rfsense.core.result import Result, import_pandas
from rfsense.core.tables import Table, readable

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

#: One line of a table. The 95% interval of a column `x` is in the columns `x_low` and `x_high`.
Row: TypeAlias = dict[str, Any]

_CLAIM_HEADER = ("", "The paper claims", "Its method, here", "Our default", "Verdict")
_SUMMARY_TABLES = ("required-snr", "false-alarms")


@dataclass(frozen=True)
class Claim:
    """One statement of a paper, what its own method gives here, and what our default gives."""

    what: str
    paper: str
    method: str
    default: str = ""
    verdict: str = ""


@dataclass(frozen=True)
class Experiment:
    """One section of a study's report. Tables and figures are named by the stems of their files."""

    title: str
    text: str = ""
    tables: Mapping[str, Sequence[Row]] = field(default_factory=dict)
    figures: Mapping[str, "Figure"] = field(default_factory=dict)
    claims: Sequence[Claim] = ()
    warnings: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class StudyResult(Result):
    """A finished study. `settings` and `versions` are what it takes to repeat it."""

    study: str
    title: str
    settings: Mapping[str, JsonValue]
    versions: Mapping[str, str]
    claims: Sequence[Claim] = ()
    computed_chunks: int = 0
    resumed_chunks: int = 0
    output: str | None = None
    files: Sequence[str] = ()
    experiments: Sequence[Experiment] = detail(default=())

    @property
    def tables(self) -> dict[str, Sequence[Row]]:
        """Every table by name, as rows that `pandas.DataFrame` takes."""
        return {name: rows for experiment in self.experiments for name, rows in experiment.tables.items()}

    @property
    def figures(self) -> dict[str, "Figure"]:
        """Every figure by name, in the order of the report."""
        return {name: figure for one in self.experiments for name, figure in one.figures.items()}

    def to_pandas(self, name: str | None = None) -> "pd.DataFrame":
        """The table `name` of `tables` as a data frame; the first by default."""
        rows = choose(name or next(iter(self.tables)), self.tables, "table")
        return import_pandas().DataFrame(rows)  # type: ignore[no-any-return]

    def headline(self) -> str:
        return self.title

    def display_tables(self, most: int) -> list[Table]:
        if self.claims:
            return [claim_table(self.claims)]
        tables = self.tables
        return [
            readable_table(f"{name}.csv", tables[name], most) for name in _SUMMARY_TABLES if name in tables
        ]


def header_of(rows: Iterable[Row]) -> list[str]:
    """Every column that some row has."""
    return list(dict.fromkeys(key for row in rows for key in row))


def claim_table(claims: Sequence[Claim]) -> Table:
    """A paper's claims for people."""
    return Table("claims.csv", _CLAIM_HEADER, [astuple(claim) for claim in claims])


def readable_table(caption: str, rows: Sequence[Row], most: int) -> Table:
    """The first rows of a table for people, with each interval in brackets after its value."""
    header = header_of(rows)
    bounds = {key + end for key in header for end in ("_low", "_high")}
    shown = [key for key in header if key not in bounds]
    return Table(caption, shown, [[_cell(row, key) for key in shown] for row in rows[:most]], len(rows))


def _cell(row: Row, key: str) -> object:
    low, high = row.get(f"{key}_low"), row.get(f"{key}_high")
    if low is None and high is None:
        return row.get(key)
    return f"{readable(row.get(key))} [{readable(low)}, {readable(high)}]"
