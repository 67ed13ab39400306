"""What commands print and write. Everything on the terminal goes through here."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import typer

from rfsense.cli.flags import reworded, with_flags
from rfsense.cli.status import status
from rfsense.core.errors import InputError, naming
from rfsense.core.files import check_output, write_text
from rfsense.core.records import to_json
from rfsense.core.result import Result
from rfsense.core.tables import readable

if TYPE_CHECKING:
    from rfsense.core.types import PathLike

R = TypeVar("R", bound=Result)

BAD_INPUT = 2
#: What a shell reports for any program whose reader has left.
PIPE_CLOSED = 141
MOST_ROWS = 60
#: Results kept for `--report`; no page has room for more.
MOST_SECTIONS = 200
#: What a terminal would obey in a file's name or metadata, instead of showing it.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str = "") -> None:
    """Print a line on standard output."""
    _print_line(_CONTROLS.sub("?", text))


def say_row(cells: Mapping[str, object]) -> None:
    """Print one row by itself, each cell after its heading, as a live stream's rows are."""
    say("  ".join(f"{name} {cell!s:>9}" for name, cell in cells.items()))


def _print_line(text: str) -> None:
    """End the command if standard output takes no more: quietly if its reader has left, as `head` does."""
    try:
        with status.paused():
            print(text, flush=True)
    except BrokenPipeError:
        sys.exit(PIPE_CLOSED)
    except OSError as error:
        tell(f"error: cannot write standard output: {error.strerror}; send it to a place with free space")
        sys.exit(BAD_INPUT)


def tell(text: str) -> None:
    """Print a line on standard error. The work goes on if nobody is reading."""
    with suppress(OSError), status.paused():
        print(f"rfsense: {_CONTROLS.sub('?', with_flags(text))}", file=sys.stderr, flush=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[Any]], total: int | None = None) -> None:
    """Print a short table. With `total`, the number of rows, a long one is cut and says so."""
    from rich.cells import cell_len  # its tables take longer to load than many commands to run

    shown = rows if total is None else islice(rows, MOST_ROWS)
    lines = [list(header), *([_CONTROLS.sub("?", readable(cell)) for cell in row] for row in shown)]
    if len(lines) > 1:
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            cells = (" " * (width - cell_len(cell)) + cell for cell, width in zip(line, widths, strict=True))
            say("  ".join(cells))
    if total is not None and total > MOST_ROWS:
        say(f"... and {total - MOST_ROWS:,} more; --json lists them all")


def show_result(result: Result) -> None:
    """Print a result's headline and tables. Each table after the first is introduced by its caption."""
    say(result.headline())
    for number, table in enumerate(result.display_tables(MOST_ROWS)):
        if number:
            say(f"{table.caption}:")
        show_table(table.header, table.rows, table.total)


def emit(result: R, as_json: bool, show: Callable[[R], None] = show_result) -> None:
    """Print one result, as JSON or for people, and its warnings on standard error."""
    result = reworded(result)
    if as_json:
        _print_line(result.to_json())
    else:
        show(result)
    source = getattr(result, "source", None)
    for warning in result.warnings:
        tell(f"warning: {source}: {warning}" if source else f"warning: {warning}")


def write_report(
    path: Path | None,
    job: str,
    results: Iterable[Result],
    inputs: Iterable[PathLike | None] = (),
    total: int = 1,
) -> None:
    """If a page was asked for, draw with `rfsense.report.<job>.section` as many of `total` results as fit."""
    if path is not None:
        from rfsense.report.page import write_page

        section = import_module(f"rfsense.report.{job}").section
        shown = write_page(path, "rfsense report", map(section, map(reworded, results)), inputs, total)
        if shown < total:
            tell(f"warning: {path} has room for only the first {shown:,} of {total:,} results")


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

    def attempt(file: str) -> R | InputError:
        try:
            with naming(file):
                return work(file)
        except InputError as error:
            return error

    show_each(files, map(attempt, files), show, as_json, report=report, job=job, other_inputs=other_inputs)


def show_each(
    files: Sequence[str],
    outcomes: Iterable[R | InputError],
    show: Callable[[R], None],
    as_json: bool,
    *,
    report: Path | None = None,
    job: str = "",
    other_inputs: Sequence[PathLike | None] = (),
) -> None:
    """Print each file's result or error as it comes, then write the page. Any error makes the exit status 2."""
    from rfsense.recordings import input_paths

    inputs = [path for file in (*files, *other_inputs) if report and file for path in input_paths(file)]
    if report:
        check_output(report, inputs)
    kept: list[R] = []
    failed = 0
    for result in outcomes:
        if isinstance(result, InputError):
            tell(f"error: {result}")
            failed += 1
            continue
        emit(result, as_json, show)
        if report and len(kept) < MOST_SECTIONS:
            kept.append(result)
    if kept:
        write_report(report, job, kept, inputs, len(files) - failed)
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
