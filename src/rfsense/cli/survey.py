"""`rfsense spectrum survey`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rfsense.cli import options
from rfsense.cli.output import BAD_INPUT, emit, tell, write_report
from rfsense.cli.status import status
from rfsense.core.checks import parse_quantity
from rfsense.core.errors import InputError, naming
from rfsense.core.files import check_output

if TYPE_CHECKING:
    from rfsense.recordings import Recording

Files = Annotated[list[str], typer.Argument(metavar="FILE...", help="Recordings, surveyed together.")]
Channels = Annotated[
    str | None,
    typer.Option(
        metavar="START:STOP:STEP", help="Measure these channels' occupancy: -100k:100k:25k or 433M:435M:25k."
    ),
]
Save = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Keep the signals, and those of --baseline, as a baseline."),
]
Baseline = Annotated[Path | None, typer.Option(metavar="FILE", help="Mark the signals that this one lacks.")]
MinSnr = Annotated[float | None, typer.Option(help="Leave out what is under this SNR in their own band.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object for all the inputs.")]


def survey(
    files: Files,
    channels: Channels = None,
    save: Save = None,
    baseline: Baseline = None,
    pfa: options.Pfa = None,
    false_alarms_per_hour: options.FalseAlarmsPerHour = None,
    min_snr_db: MinSnr = None,
    rate: options.Rate = None,
    frequency: options.Frequency = None,
    format: options.Format = None,
    var: options.Var = None,
    as_json: Json = False,
    report: options.Report = None,
    jobs: options.Jobs = None,
) -> None:
    """List a band's signals: modulation, symbol rate, period, duty, and what is new. --pfa is as for scan."""
    from rfsense import recordings, spectrum
    from rfsense.spectrum.surveying.baseline import BASELINE

    inputs = [path for file in files for path in recordings.input_paths(file)]
    if save:
        check_output(save, inputs, BASELINE)
    if report:
        check_output(report, [*inputs, baseline])
    failures: list[InputError] = []

    def skip(error: InputError) -> None:
        tell(f"error: {error}")
        failures.append(error)
        if len(failures) == len(files):
            raise typer.Exit(BAD_INPUT)

    def opened() -> Iterator[Recording]:
        for file in files:
            try:
                with naming(file):
                    recording = recordings.open(
                        file, format=format, sample_rate=rate, center_frequency=frequency, var=var
                    )
            except InputError as error:
                skip(error)
            else:
                yield recording

    result = spectrum.survey(
        opened(),
        channels=None if channels is None else _grid(channels),
        baseline=baseline,
        pfa=pfa,
        false_alarms_per_hour=false_alarms_per_hour,
        min_snr_db=min_snr_db,
        on_error=skip,
        jobs=jobs,
        progress=status.progress,
    )
    emit(result, as_json)
    if save:
        spectrum.save_baseline(result, save, inputs)
    write_report(report, "survey", [result], [*inputs, baseline])
    if failures:
        raise typer.Exit(BAD_INPUT)


def _grid(text: str) -> tuple[float, float, float]:
    if text.count(":") != 2:
        raise InputError(f"--channels takes START:STOP:STEP, such as 433M:435M:25k, not {text!r}")
    start, stop, step = map(parse_quantity, text.split(":"))
    return start, stop, step
