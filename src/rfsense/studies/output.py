"""A study's folder: tables as CSV, figures as PNG and PDF, one report, and the record of how it was run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, astuple, replace
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from rfsense.core.files import atomic_write, write_csv
from rfsense.core.result import plain, to_json
from rfsense.core.units import readable
from rfsense.report.page import Facts, Picture, Section, Table, write_page
from rfsense.studies.findings import Claim, Experiment, Row, StudyResult
from rfsense.studies.record import RECORD, leaves, read_record, write_record

REPORT = "report.html"

#: Tables are rounded to this many digits, so that the last bits of a sum do not show as a difference.
_DIGITS = 8
_ROWS_ON_PAGE = 60
_CLAIM_HEADER = ("", "The paper claims", "Its method, here", "Our default", "Verdict")


def write_study(result: StudyResult, folder: Path, inputs: Sequence[Path] = ()) -> StudyResult:
    """Write every file of a finished study, and return the result with their names."""
    tables = result.tables | ({"claims": [asdict(claim) for claim in result.claims]} if result.claims else {})
    files = [REPORT, RECORD]
    for name, rows in tables.items():
        header = _header(rows)
        files.append(f"{name}.csv")
        write_csv(
            folder / files[-1], header, ([_rounded(row.get(k)) for k in header] for row in rows), inputs, True
        )
    for experiment in result.experiments:
        for name, figure in experiment.figures.items():
            files += _write_figure(figure, folder, name, inputs)
    result = replace(result, output=str(folder), files=files)
    write_page(folder / REPORT, result.title, _sections(result), inputs)
    earlier = set(read_record(folder).get("files", ())) - set(files)
    write_record(folder, result)
    if left_over := {name for name in earlier if (folder / name).exists()}:
        stale = f"{', '.join(sorted(left_over))} in {folder} are from an earlier study, not from this one"
        result = replace(result, warnings=(*result.warnings, stale))
    return result


def _write_figure(figure: Figure, folder: Path, name: str, inputs: Sequence[Path]) -> list[str]:
    with atomic_write(folder / f"{name}.png", inputs) as temporary:
        figure.savefig(temporary, dpi=200, metadata={"Software": None})
    figure.set_layout_engine("none")  # laying out takes longer than drawing, and is now done
    # Journals ask for TrueType fonts; without a date, the same figure is the same file.
    with (
        atomic_write(folder / f"{name}.pdf", inputs) as temporary,
        matplotlib.rc_context({"pdf.fonttype": 42}),
    ):
        figure.savefig(temporary, metadata={"CreationDate": None})
    return [f"{name}.png", f"{name}.pdf"]


def _header(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def _rounded(value: Any) -> Any:
    value = plain(value)
    return float(f"{value:.{_DIGITS}g}") if isinstance(value, float) else value


def _sections(result: StudyResult) -> Iterator[Section]:
    if result.claims:
        yield Section("Claims and findings", [_claim_table(result.claims)], warnings=result.warnings)
    for experiment in result.experiments:
        yield _section(experiment)
    settings = [(key, v if isinstance(v, str) else to_json(v)) for key, v in leaves(plain(result.settings))]
    blocks = Table("Settings", ("setting", "value"), settings), Facts(result.versions)
    yield Section("To repeat this study", [f"These settings and versions are also in {RECORD}.", *blocks])


def _section(experiment: Experiment) -> Section:
    paragraphs = [text for text in experiment.text.split("\n\n") if text]
    pictures = [Picture(f"{name}.png, {name}.pdf", figure) for name, figure in experiment.figures.items()]
    tables = [readable_table(f"{name}.csv", rows, _ROWS_ON_PAGE) for name, rows in experiment.tables.items()]
    return Section(experiment.title, [*paragraphs, *pictures, *tables], warnings=experiment.warnings)


def _claim_table(claims: Sequence[Claim]) -> Table:
    return Table("claims.csv", _CLAIM_HEADER, [astuple(claim) for claim in claims])


def readable_table(caption: str, rows: Sequence[Row], most: int) -> Table:
    """The first rows of a table for people, with each interval in brackets after its value."""
    header = _header(rows)
    bounds = {key + end for key in header for end in ("_low", "_high")}
    shown = [key for key in header if key not in bounds]
    return Table(caption, shown, [[_cell(row, key) for key in shown] for row in rows[:most]], len(rows))


def _cell(row: Row, key: str) -> Any:
    low, high = row.get(f"{key}_low"), row.get(f"{key}_high")
    if low is None and high is None:
        return row.get(key)
    return f"{readable(row.get(key))} [{readable(low)}, {readable(high)}]"
