"""A study's folder: tables as CSV, figures as PNG and PDF, one report, and the record of how it was run."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from rfsense.core.files import OutputKind, atomic_write, check_output, table_kind, write_csv
from rfsense.core.records import plain, to_json
from rfsense.report.page import Facts, Picture, Section, Table, write_page
from rfsense.studies.findings import Experiment, StudyResult, claim_table, header_of, readable_table
from rfsense.studies.record import RECORD, REPORT, leaves, read_record, write_record

#: Tables are rounded to this many digits, so that the last bits of a sum do not show as a difference.
_DIGITS = 8
_ROWS_ON_PAGE = 60
_MAKER = "rfsense study"
_FIGURE = OutputKind("a figure of an earlier study", lambda path: _MAKER.encode() in path.read_bytes())


def write_study(
    result: StudyResult, folder: Path, inputs: Sequence[Path] = (), overwrite: bool = False
) -> StudyResult:
    """Write every file of a finished study, and return the result with their names."""
    tables = result.tables
    if result.claims:
        tables["claims"] = [asdict(claim) for claim in result.claims]
    kinds = {f"{name}.csv": table_kind(header_of(rows)) for name, rows in tables.items()}
    kinds |= {f"{name}.{suffix}": _FIGURE for name in result.figures for suffix in ("png", "pdf")}
    recorded = set(read_record(folder).get("files", ()))
    for name, kind in kinds.items():
        check_output(folder / name, inputs, kind, overwrite or name in recorded)
    for name, rows in tables.items():
        header = header_of(rows)
        cells = ([_rounded(row.get(key)) for key in header] for row in rows)
        write_csv(folder / f"{name}.csv", header, cells, inputs, overwrite=True)
    for name, figure in result.figures.items():
        _write_figure(figure, folder, name, inputs)
    files = [REPORT, RECORD, *kinds]
    result = replace(result, output=str(folder), files=files)
    write_page(folder / REPORT, result.title, _sections(result), inputs, overwrite=overwrite)
    earlier = recorded - set(files)
    write_record(folder, result)
    if left_over := {name for name in earlier if (folder / name).exists()}:
        stale = f"{', '.join(sorted(left_over))} in {folder} are from an earlier study, not from this one"
        result = replace(result, warnings=(*result.warnings, stale))
    return result


def _write_figure(figure: Figure, folder: Path, name: str, inputs: Sequence[Path]) -> None:
    with atomic_write(folder / f"{name}.png", inputs) as temporary:
        figure.savefig(temporary, dpi=200, metadata={"Software": _MAKER})
    figure.set_layout_engine("none")  # laying out takes longer than drawing, and is now done
    # Journals ask for TrueType fonts; without a date, the same figure is the same file.
    with (
        atomic_write(folder / f"{name}.pdf", inputs) as temporary,
        matplotlib.rc_context({"pdf.fonttype": 42}),
    ):
        figure.savefig(temporary, metadata={"CreationDate": None, "Creator": _MAKER})


def _rounded(value: Any) -> Any:
    value = plain(value)
    return float(f"{value:.{_DIGITS}g}") if isinstance(value, float) else value


def _sections(result: StudyResult) -> Iterator[Section]:
    if result.claims:
        yield Section("Claims and findings", [claim_table(result.claims)], warnings=result.warnings)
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
