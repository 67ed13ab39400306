"""`rfsense spectrum scan` and `rfsense simulate spectrum`."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rfsense.cli import options
from rfsense.cli.interrupts import interrupts
from rfsense.cli.output import save_scene, say, say_row, show_each, show_result, tell
from rfsense.cli.status import status
from rfsense.core.errors import InputError, naming
from rfsense.core.files import check_output, write_csv
from rfsense.core.records import to_json

if TYPE_CHECKING:
    from rfsense.recordings import Recording
    from rfsense.spectrum.archives import Opener
    from rfsense.spectrum.scanning.result import Event, ScanResult

app = options.group("Find transmissions in a capture, or test whether a band is occupied.")

Bridge = Annotated[
    str, typer.Option(metavar="SECONDS", help="Shorter gaps do not split an event; auto follows the signal.")
]
Resolution = Annotated[
    float | None,
    options.quantity("--resolution", "Use only bins about this many hertz wide, not every scale."),
]
MinSnr = Annotated[float | None, typer.Option(help="Keep events with this SNR or more in their own band.")]
Band = Annotated[
    str | None,
    typer.Option(metavar="MIN:MAX", help="Keep events that touch this band: -50k:50k or 433.8M:434M."),
]
Duration = Annotated[
    str | None, typer.Option(metavar="MIN:MAX", help="Keep events of this length: 5ms:1s or 0.02:.")
]
Channel = Annotated[
    int | None, typer.Option(help="Scan one channel, counted from 0, instead of their average.")
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Read the files on the Dask cluster with this scheduler."),
]
Events = Annotated[bool, typer.Option("--events", help="Print a JSON line per event as it ends, for pipes.")]
Csv = Annotated[
    Path | None,
    typer.Option(
        "--csv",
        metavar="FILE",
        help="Also write the events as a table.",
    ),
]
Annotate = Annotated[
    Path | None, typer.Option(metavar="OUT", help="Write a SigMF copy with the events annotated.")
]
Extract = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Write each event as a filtered SigMF recording.")
]


@app.command()
def scan(
    files: options.Files,
    pfa: options.Pfa = None,
    false_alarms_per_hour: options.FalseAlarmsPerHour = None,
    bridge: Bridge = "auto",
    resolution: Resolution = None,
    band: Band = None,
    duration: Duration = None,
    min_snr_db: MinSnr = None,
    channel: Channel = None,
    rate: options.Rate = None,
    frequency: options.Frequency = None,
    format: options.Format = None,
    var: options.Var = None,
    as_json: options.Json = False,
    events: Events = False,
    csv: Csv = None,
    annotate: Annotate = None,
    extract: Extract = None,
    report: options.Report = None,
    jobs: options.Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Find each transmission's start, end, band and SNR. One test is 1,024 samples; --pfa defaults to 1e-6."""
    from rfsense import recordings, spectrum
    from rfsense.spectrum.archives import Opener, each_recording, is_stream
    from rfsense.spectrum.scanning.export import EVENT_TABLE
    from rfsense.spectrum.scanning.many import scan_one

    settings: dict[str, Any] = {
        "pfa": pfa,
        "false_alarms_per_hour": false_alarms_per_hour,
        "bridge_s": "auto" if bridge == "auto" else options.seconds(bridge),
        "resolution_hz": resolution,
        "min_snr_db": min_snr_db,
        "band_hz": options.interval(band, "--band"),
        "duration_s": options.interval(duration, "--duration", options.seconds),
        "channel": channel,
    }
    _check_outputs(files, annotate, extract)
    inputs = [path for file in files if csv for path in recordings.input_paths(file)]
    if csv:
        check_output(csv, inputs, EVENT_TABLE)
    opener, is_alone = Opener(rate, frequency, format, var), len(files) == 1 and not scheduler
    streamed: set[str | None] = set()

    def scan_here(file: Any, threads: int | None) -> ScanResult:
        recording = open_live(file, opener)
        if live := events or (recording.samples is None and not as_json):
            streamed.add(recording.source)
        _check_writable(recording, annotate, extract)
        result = spectrum.scan(
            recording,
            **settings,
            on_event=(lambda event: _show_live(event, file, events)) if live else None,
            keep=not live or any((csv, annotate, extract, report)),
            jobs=threads,
            progress=status.progress if is_alone else None,
        )
        interrupts.first_calls(None)
        _write_recordings(result, recording, annotate, extract)
        return result

    def outcomes() -> Iterator[ScanResult | InputError]:
        work = scan_here if is_alone else partial(scan_one, opener, settings)
        scans = each_recording(work, files, jobs, scheduler, scan_here)
        for done, (outcome, file) in enumerate(zip(scans, files, strict=True), 1):
            status.progress(done, len(files))
            if not (isinstance(outcome, InputError) or is_alone or is_stream(file)):
                outcome = finished(outcome, file)
            if csv and not isinstance(outcome, InputError):
                add_rows(outcome)
            yield outcome

    def finished(result: ScanResult, file: str) -> ScanResult | InputError:
        """Do for a file of many what `scan_here` does as it goes."""
        try:
            with naming(file):
                if annotate or extract:
                    _write_recordings(result, opener(file), annotate, extract)
        except InputError as error:
            return error
        for event in sorted(result.detections, key=lambda event: event.end_s) if events else ():
            _show_live(event, file, as_json=True)
        return result

    def show(result: ScanResult) -> None:
        if events or result.source in streamed:
            tell(f"{result.source}: {result.duration_s:.6g} s scanned; {_asides(result)}")
        else:
            show_result(result)

    with _event_rows(csv, inputs) as add_rows:
        show_each(files, outcomes(), show, as_json and not events, report=report, job="scan")


def open_live(file: str, opener: Opener) -> Recording:
    """Open an input. If it is a pipe, Ctrl-C then ends it, since a receiver never does so by itself."""
    recording = opener(file)
    if inflow := getattr(recording, "inflow", None):
        status.stop()
        interrupts.first_calls(inflow.end)
    return recording


@contextmanager
def _event_rows(path: Path | None, inputs: list[Path]) -> Iterator[Callable[[ScanResult], None]]:
    """Collect the scans' rows in a temporary file, so that memory does not grow, and then write their table."""
    from rfsense.spectrum.scanning.export import EVENT_HEADER, rows_of

    with TemporaryFile() if path else BytesIO() as spool:
        sizes: list[int] = []
        bad_input = None
        try:
            yield lambda result: sizes.append(spool.write(to_json(rows_of(result)).encode() + b"\n"))
        except typer.Exit as error:  # a bad input does not cost the others their table
            bad_input = error
        spool.seek(0)
        if path and sizes:
            write_csv(path, EVENT_HEADER, (row for line in spool for row in json.loads(line)), inputs)
        if bad_input:
            raise bad_input


def _check_writable(recording: Recording, annotate: Path | None, extract: Path | None) -> None:
    from rfsense.recordings import check_annotatable
    from rfsense.recordings.formats.sweep_logs import SweepLog
    from rfsense.spectrum.scanning.export import NO_SAMPLES, check_extractable

    if isinstance(recording, SweepLog) and (annotate or extract):
        raise InputError(NO_SAMPLES)
    if annotate:
        check_annotatable(recording, annotate)
    if extract:
        check_extractable(recording, extract)


def _write_recordings(
    result: ScanResult, recording: Recording, annotate: Path | None, extract: Path | None
) -> None:
    from rfsense import spectrum

    if annotate:
        spectrum.save_annotations(result, recording, annotate)
    if extract:
        spectrum.extract(result, recording, extract)


def _check_outputs(files: list[str], annotate: Path | None, extract: Path | None) -> None:
    if annotate and len(files) > 1:
        raise InputError("--annotate writes one recording; give it one input at a time")
    if extract and len({Path(file).stem for file in files}) < len(files):
        raise InputError(
            "--extract names its files after the inputs, and two share a name; use a folder for each"
        )


def _show_live(event: Event, file: str, as_json: bool) -> None:
    from rfsense.core.records import plain
    from rfsense.spectrum.scanning.result import event_table

    if as_json:
        say(to_json({"source": file, **plain(event)}))
    else:
        table = event_table("", [event], 1)
        say_row(dict(zip(table.header, table.rows[0], strict=True)))


def _asides(result: ScanResult) -> str:
    counts = {
        "steady carriers": len(result.carriers),
        "folded into stronger events": len(result.folded),
        "impulses": len(result.impulses),
        "outside the filters": result.filtered,
    }
    return ", ".join(f"{name}: {count:,}" for name, count in counts.items() if count) or "no steady carriers"


def simulate(
    output: options.Output,
    duration: Annotated[float, typer.Option(parser=options.seconds, metavar="SECONDS", help="Length.")] = 1.0,
    rate: options.Rate = None,
    frequency: options.Frequency = None,
    bursts: Annotated[int, typer.Option(help="How many transmissions.")] = 12,
    snr_db: Annotated[float | None, typer.Option(help="Burst power over the whole band's noise.")] = None,
    burst_duration: Annotated[
        float | None, typer.Option(parser=options.seconds, metavar="SECONDS", help="Length of each burst.")
    ] = None,
    flaws: Annotated[
        str,
        typer.Option(
            help="all, none, or a list of rolloff,drift,steps,dc,spurs,impulses,image,quantisation."
        ),
    ] = "all",
    scene: Annotated[
        str | None,
        typer.Option(help="Instead of bursts: wifi, transponders, hopper, calls, broadcast or radar."),
    ] = None,
    passband: Annotated[
        float, typer.Option(help="The share of the band that the receiver's filter passes.")
    ] = 1.0,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """A capture with bursts of several kinds, through a flawed receiver. The rate is 2M unless the name says."""
    from rfsense.recordings.names import hints_in_name
    from rfsense.spectrum import simulation

    capture = simulation.simulate(
        duration_s=duration,
        sample_rate=hints_in_name(output).sample_rate if rate is None else rate,
        scene=scene,
        passband=passband,
        bursts=bursts,
        snr_db=snr_db,
        burst_s=burst_duration,
        flaws={"all": simulation.FLAWS, "none": ()}.get(flaws, flaws.split(",")),
        seed=seed,
    )
    save_scene(
        output,
        capture.blocks(),
        capture.truth,
        as_json,
        sample_rate=capture.sample_rate,
        center_frequency=frequency,
    )
