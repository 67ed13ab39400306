"""`rfsense demo`."""

from pathlib import Path
from typing import Annotated

import typer

from rfsense.cli import options
from rfsense.cli.output import emit
from rfsense.cli.status import status

Page = Annotated[
    Path,
    typer.Option(
        "--report",
        "--output",
        "-o",
        metavar="FILE.html",
        help="Where to write the page.",
    ),
]


def demo(
    report: Page = Path("rfsense-demo.html"),
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Simulate a scene for each job, run the job, and write one report."""
    from rfsense.studies.demo import tour

    result = tour.demo(report, seed=seed, jobs=jobs, progress=status.progress)
    emit(result, as_json)
