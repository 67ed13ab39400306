"""What a study finds: experiments made of tables, figures and a paper's claims beside our measurements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from rfsense.core.result import Result, detail

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: One line of a table. The 95% interval of a column `x` is in the columns `x_low` and `x_high`.
Row: TypeAlias = dict[str, Any]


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
    settings: Mapping[str, Any]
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
