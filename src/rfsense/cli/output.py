"""What commands print and write. Everything on the terminal goes through here."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import typer

from rfsense.cli.status import status
from rfsense.core.errors import InputError
from rfsense.core.files import check_output, write_text
from rfsense.core.result import DetectionResult, Result, to_json

if TYPE_CHECKING:
    from rfsense.core.types import PathLike

R = TypeVar("R", bound=Result)

BAD_INPUT = 2
MOST_ROWS = 60
#: Results kept for `--report`; no page has room for more.
MOST_SECTIONS = 200


def say(text: str = "") -> None:
    """Print a line on standard output."""
    with status.paused():
        print(text, flush=True)


def tell(text: str) -> None:
    """Print a line on standard error."""
    with status.paused():
        print(f"rfsense: {text}", file=sys.stderr, flush=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[Any]], total: int | None = None) -> None:
    """Print a short table. With `total`, the number of rows, a long one is cut and says so."""
    from rich.console import Console
    from rich.table import Table

    from rfsense.core.units import readable

    table = Table(box=None, pad_edge=False)
    for name in header:
        table.add_column(name, justify="right")
    for row in rows if total is None else islice(rows, MOST_ROWS):
        table.add_row(*map(readable, row))
    if table.row_count:
        console = Console(width=1000, markup=False, emoji=False, highlight=False)
        with console.capture() as captured:
            console.print(table)
        say(captured.get().rstrip("\n"))
    if total is not None and total > MOST_ROWS:
        say(f"... and {total - MOST_ROWS:,} more; --json lists them all")


def show_summary(result: DetectionResult[Any], found: str) -> None:
    """Print the line that opens every detection result; `found` is like "3 targets"."""
    say(
        f"{result.source}: {found} ({result.method}, {result.basis} threshold; {result.tests:,} tests at "
        f"pfa {result.pfa:.3g}, {result.expected_false_alarms:.2g} false alarms expected)"
    )


def emit(result: R, as_json: bool, show: Callable[[R], None]) -> None:
    """Print one result, as JSON or for people, and its warnings on standard error."""
    if as_json:
        say(result.to_json())
    else:
        show(result)
    source = getattr(result, "source", None)
    for warning in result.warnings:
        tell(f"warning: {source}: {warning}" if source else f"warning: {warning}")


def write_report(
    path: Path | None, job: str, results: Iterable[Result], inputs: Iterable[PathLike | None] = ()
) -> None:
    """If a page was asked for, draw each result with `rfsense.report.<job>.section`."""
    if path is not None:
        from rfsense.report.page import write_page

        section = import_module(f"rfsense.report.{job}").section
        write_page(path, "rfsense report", map(section, results), inputs)


@contextmanager
def naming(file: PathLike) -> Iterator[None]:
    """Make sure that an input error inside the block names `file`."""
    try:
        yield
    except InputError as error:
        if Path(file).name in str(error) and file != "-":
            raise
        raise InputError(f"{'standard input' if file == '-' else file}: {error}") from error


def run_each(
    files: Sequence[str],
    work: Callable[[str], R],
    show: Callable[[R], None],
    as_json: bool,
    *,
    report: Path | None = None,
    job: str = "",
    other_inputs: Sequence[PathLike | None] = (),
) -> None:
    """Work on each file and print its result. A bad file does not stop the rest, but the exit status is 2."""
    from rfsense.recordings import input_paths

    inputs = [path for file in (*files, *other_inputs) if report and file for path in input_paths(file)]
    if report:
        check_output(report, inputs)
    kept: list[R] = []
    failed = False
    for file in files:
        try:
            with naming(file):
                result = work(file)
        except InputError as error:
            tell(f"error: {error}")
            failed = True
            continue
        emit(result, as_json, show)
        if report and len(kept) < MOST_SECTIONS:
            kept.append(result)
    if kept:
        write_report(report, job, kept, inputs)
    if failed:
        raise typer.Exit(BAD_INPUT)


def save_scene(path: Path, samples: Any, truth: Any, as_json: bool, **recording: Any) -> None:
    """Write a simulated recording and its truth. `recording` goes to `write_recording`."""
    from rfsense.recordings import open, write_recording

    write_recording(path, samples, **recording)
    if (rate := recording.get("sample_rate")) and open(path).sample_rate != rate:
        tell(f"{path} cannot hold the sample rate, so read it with --rate {rate:.12g}")
    save_truth(path, truth, as_json)


def save_truth(path: Path, truth: Any, as_json: bool) -> None:
    """Write the truth of the simulation at `path` beside it, as NAME.truth.json, and say where both are."""
    truth_path = path / "truth.json" if path.is_dir() else path.with_suffix(".truth.json")
    write_text(truth_path, to_json(truth, indent=1) + "\n")
    written = {"output": path, "truth_file": truth_path, "truth": truth, "warnings": []}
    say(to_json(written) if as_json else f"Wrote {path}, and its truth to {truth_path}")
