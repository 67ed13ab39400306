"""`rfsense study`."""

import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rfsense.cli import options
from rfsense.cli.bundles import bundled
from rfsense.cli.output import emit, say, show_table, tell
from rfsense.cli.status import status
from rfsense.core.errors import InputError

if TYPE_CHECKING:
    from rfsense.studies.findings import StudyResult
    from rfsense.studies.running import Source

_STAGE_GAP_S = 3.0
_MOST_ROWS = 40


def _check_option(summary: str) -> Any:
    return typer.Option(help=f"For false-alarms. {summary}")


@dataclass(frozen=True)
class RunOptions:
    """What every study takes."""

    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Recordings, for presence and false-alarms.")
    ] = None
    quick: Annotated[bool, typer.Option("--quick", help="Fewer trials and wider intervals.")] = False
    seed: Annotated[int | None, typer.Option(min=0, help="The study file's seed by default, else 0.")] = None
    jobs: options.Jobs = None
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
    ] = None
    device: Annotated[str, typer.Option(metavar="cpu|cuda", help="Where statistics are computed.")] = "cpu"


@dataclass(frozen=True)
class CheckOptions:
    """What only the false-alarms study takes."""

    pfa: Annotated[list[float] | None, _check_option("A rate to check; 1e-2 and 1e-3 by default.")] = None
    detector: Annotated[list[str] | None, _check_option("Only this job or method: 'radar kelly'.")] = None
    axes: Annotated[str | None, _check_option("The recordings are radar data with these axes.")] = None
    cpi: Annotated[int | None, _check_option("Pulses in a radar block.")] = None
    block: Annotated[int | None, _check_option("Snapshots in a sensing block.")] = None
    frame_rate: Annotated[float | None, _check_option("They are presence frames at this rate.")] = None
    rate: options.Rate = None
    format: options.Format = None
    var: options.Var = None


@bundled
def study(
    *,
    name: Annotated[
        str,
        typer.Argument(metavar="NAME", help="subspace, ris, presence, emitters, false-alarms or FILE.toml."),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Results go here, NAME-study by default."),
    ] = None,
    run: RunOptions,
    check: CheckOptions,
    as_json: options.Json = False,
) -> None:
    """Rerun a paper's experiments, or run your own. Run it again to resume."""
    from rfsense.studies.running import study as run_study

    source, folder, stages = _source(name, check), output or f"{Path(name).stem}-study", _Stages()
    result = run_study(source, folder, **asdict(run), progress=stages.progress, announce=stages.announce)
    emit(result, as_json, _show)


def _source(name: str, check: CheckOptions) -> "Source":
    given = {key: value for key, value in asdict(check).items() if value is not None}
    if not given:
        return name
    if name != "false-alarms":
        option = next(iter(given)).replace("_", "-")
        raise InputError(f"--{option} is for the false-alarms study; a study file holds its own settings")
    from rfsense.studies.false_alarms.check import FalseAlarmCheck
    from rfsense.studies.false_alarms.jobs import Reading

    rates, detectors = given.pop("pfa", FalseAlarmCheck.pfa), given.pop("detector", ())
    return FalseAlarmCheck(rates, detectors, Reading(sample_rate=given.pop("rate", None), **given))


class _Stages:
    """Names the stage that the percentage belongs to, but no more often than a person would read."""

    def __init__(self) -> None:
        self._unsaid: str | None = None
        self._said_at = time.monotonic()

    def announce(self, label: str) -> None:
        self._unsaid = label
        self.progress(0, None)

    def progress(self, done: int, total: int | None) -> None:
        status.progress(done, total)
        if self._unsaid and time.monotonic() - self._said_at > _STAGE_GAP_S:
            tell(self._unsaid)
            self._unsaid, self._said_at = None, time.monotonic()


def _show(result: "StudyResult") -> None:
    from rfsense.studies.record import REPORT

    say(f"{result.title}\n")
    for claim in result.claims:
        sides = {
            "paper": claim.paper,
            "its method": claim.method,
            "our default": claim.default,
            "verdict": claim.verdict,
        }
        lines = [f"  {side:<12} {text}" for side, text in sides.items() if text]
        say("\n".join([claim.what, *lines, ""]))
    tables = [] if result.claims else result.display_tables(_MOST_ROWS)
    for table in tables:
        show_table(table.header, table.rows)
        say(f"... and more in {table.caption}\n" if (table.total or 0) > _MOST_ROWS else "")
    resumed = f" ({result.resumed_chunks:,} finished chunks were reused)" if result.resumed_chunks else ""
    say(f"Wrote {Path(result.output or '') / REPORT}, with its tables and figures beside it{resumed}")
