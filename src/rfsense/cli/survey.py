"""`rfsense spectrum survey`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rfsense.cli import options
from rfsense.cli.interrupts import interrupts
from rfsense.cli.output import BAD_INPUT, emit, say, say_row, show_result, tell, write_report
from rfsense.cli.spectrum import Bridge, Scheduler, open_live
from rfsense.cli.status import status
from rfsense.core.checks import parse_quantity
from rfsense.core.errors import InputError, naming
from rfsense.core.files import check_output
from rfsense.core.records import to_json

if TYPE_CHECKING:
    from rfsense.spectrum import Signal, SurveyResult

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...", help="Recordings or logs of sweeps, surveyed together; - reads standard input."
    ),
]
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
DbmOffset = Annotated[
    float | None,
    typer.Option(metavar="DB", help="Add this to dBFS to get dBm: the power of a full-scale tone."),
]
Model = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Name the senders with what `emitters enroll` wrote.")
]
Extract = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="Write a folder of bursts for each signal, which `emitters enroll` takes."
    ),
]
Events = Annotated[
    bool, typer.Option("--events", help="Print a JSON line for each signal as it is first heard.")
]
Csv = Annotated[Path | None, typer.Option("--csv", metavar="FILE", help="Also write the signals as a table.")]
OccupancyCsv = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Also write the occupancy, by channel and by hour, as a table."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object for all the inputs.")]
#: The columns that say nothing of one transmission.
_OF_MANY = ("signal", "count", "duty %")


def survey(
    files: Files,
    channels: Channels = None,
    save: Save = None,
    baseline: Baseline = None,
    pfa: options.Pfa = None,
    false_alarms_per_hour: options.FalseAlarmsPerHour = None,
    bridge: Bridge = "auto",
    min_snr_db: MinSnr = None,
    dbm_offset: DbmOffset = None,
    model: Model = None,
    rate: options.Rate = None,
    frequency: options.Frequency = None,
    format: options.Format = None,
    var: options.Var = None,
    as_json: Json = False,
    events: Events = False,
    csv: Csv = None,
    occupancy_csv: OccupancyCsv = None,
    extract: Extract = None,
    report: options.Report = None,
    jobs: options.Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """List a band's signals: modulation, symbol rate, period, duty, and what is new. --pfa is as for scan."""
    from rfsense import emitters, recordings, spectrum
    from rfsense.spectrum.archives import Opener, is_stream
    from rfsense.spectrum.surveying.baseline import BASELINE
    from rfsense.spectrum.surveying.export import OCCUPANCY_TABLE, SIGNAL_TABLE

    grid = None if channels is None else _grid(channels)
    writes = any((save, csv, occupancy_csv, report))
    inputs = [path for file in files if writes for path in recordings.input_paths(file)] + (
        [model] if model else []
    )
    kept = [*inputs, *filter(None, [baseline])]
    for path, kind in (
        (save, BASELINE),
        (csv, SIGNAL_TABLE),
        (occupancy_csv, OCCUPANCY_TABLE),
        (report, None),
    ):
        if path:
            check_output(path, inputs if kind is BASELINE else kept, kind)
    failures = 0

    def skip(error: InputError) -> None:
        nonlocal failures
        tell(f"error: {error}")
        if (failures := failures + 1) == len(files):
            raise typer.Exit(BAD_INPUT)

    identify = partial(emitters.identify, emitters.load_model(model), jobs=1) if model else None
    is_piped = len(files) == 1 and is_stream(files[0])
    with naming(files[0]):
        stream = open_live(files[0], Opener(rate, frequency, format, var)) if is_piped else None
    is_live = stream is not None and stream.samples is None
    result = spectrum.survey(
        stream or files,
        rate,
        channels=grid,
        baseline=baseline,
        pfa=pfa,
        false_alarms_per_hour=false_alarms_per_hour,
        bridge_s="auto" if bridge == "auto" else options.seconds(bridge),
        min_snr_db=min_snr_db,
        dbm_offset=dbm_offset,
        identify=identify,
        extract=extract,
        center_frequency=frequency,
        format=format,
        var=var,
        on_signal=partial(_show_live, events) if events or (is_live and not as_json) else None,
        on_error=skip,
        jobs=jobs,
        scheduler=scheduler,
        progress=status.progress,
    )
    interrupts.first_calls(None)
    # The files come first, since a reader such as `head` may end the command while it prints.
    for path, write in (
        (save, spectrum.save_baseline),
        (csv, spectrum.save_signals),
        (occupancy_csv, spectrum.save_occupancy),
    ):
        if path:
            write(result, path, inputs)
    write_report(report, "survey", [result], kept)
    emit(result, as_json and not events, _show_headline if events else show_result)
    if failures:
        raise typer.Exit(BAD_INPUT)


def _show_live(as_json: bool, signal: Signal) -> None:
    from rfsense.spectrum.surveying.result import signal_table

    if as_json:
        say(to_json(signal))
        return
    tuning = None if signal.absolute_low_hz is None else signal.absolute_low_hz - signal.low_hz
    table = signal_table([signal], tuning, 1)
    cells = {
        name: cell for name, cell in zip(table.header, table.rows[0], strict=True) if name not in _OF_MANY
    }
    say_row({"start s": f"{signal.first_s:.3f}", **cells})


def _show_headline(result: SurveyResult) -> None:
    tell(result.headline())


def _grid(text: str) -> tuple[float, float, float]:
    if text.count(":") != 2:
        raise InputError(f"--channels takes START:STOP:STEP, such as 433M:435M:25k, not {text!r}")
    start, stop, step = map(parse_quantity, text.split(":"))
    return start, stop, step
