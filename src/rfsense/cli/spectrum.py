"""`rfsense spectrum scan` and `rfsense simulate spectrum`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rfsense.cli import options
from rfsense.cli.interrupts import interrupts
from rfsense.cli.output import run_each, save_scene, say, show_result, tell
from rfsense.cli.status import status
from rfsense.core.errors import InputError
from rfsense.core.files import check_output
from rfsense.core.result import to_json

if TYPE_CHECKING:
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
) -> None:
    """Find each transmission's start, end, band and SNR. One test is 1,024 samples; --pfa defaults to 1e-6."""
    from rfsense import recordings, spectrum
    from rfsense.recordings.pipe import PipeRecording
    from rfsense.spectrum.scanning.export import EVENT_TABLE, check_extractable

    band_hz, duration_s = (
        options.interval(band, "--band"),
        options.interval(duration, "--duration", options.seconds),
    )
    bridge_s: float | Literal["auto"] = "auto" if bridge == "auto" else options.seconds(bridge)
    _check_outputs(files, annotate, extract)
    inputs = [path for file in files if csv for path in recordings.input_paths(file)]
    if csv:
        check_output(csv, inputs, EVENT_TABLE)
    results: list[ScanResult] = []
    streamed: set[str | None] = set()

    def work(file: str) -> ScanResult:
        recording = recordings.open(
            file, format=format, sample_rate=rate, center_frequency=frequency, var=var
        )
        if annotate:
            recordings.check_annotatable(recording, annotate)
        if extract:
            check_extractable(recording, extract)
        if isinstance(recording, PipeRecording):
            status.stop()
            interrupts.first_calls(recording.inflow.end)  # a receiver never ends its pipe by itself
        live = events or (recording.samples is None and not as_json)
        if live:
            streamed.add(recording.source)
        result = spectrum.scan(
            recording,
            pfa=pfa,
            false_alarms_per_hour=false_alarms_per_hour,
            bridge_s=bridge_s,
            resolution_hz=resolution,
            min_snr_db=min_snr_db,
            band_hz=band_hz,
            duration_s=duration_s,
            channel=channel,
            on_event=(lambda event: _show_live(event, file, events)) if live else None,
            keep=not live or any((csv, annotate, extract, report)),
            jobs=jobs,
            progress=status.progress,
        )
        interrupts.first_calls(None)
        if annotate:
            spectrum.save_annotations(result, recording, annotate)
        if extract:
            spectrum.extract(result, recording, extract)
        if csv:
            results.append(result)
        return result

    def show(result: ScanResult) -> None:
        if result.source in streamed:
            tell(f"{result.source}: {result.duration_s:.6g} s scanned; {_asides(result)}")
        else:
            show_result(result)

    try:
        run_each(files, work, show, as_json and not events, report=report, job="scan")
    except typer.Exit:  # a bad input does not cost the others their table
        _save_table(results, csv, inputs)
        raise
    _save_table(results, csv, inputs)


def _check_outputs(files: list[str], annotate: Path | None, extract: Path | None) -> None:
    if annotate and len(files) > 1:
        raise InputError("--annotate writes one recording; give it one input at a time")
    if extract and len({Path(file).stem for file in files}) < len(files):
        raise InputError(
            "--extract names its files after the inputs, and two share a name; use a folder for each"
        )


def _save_table(results: list[ScanResult], path: Path | None, inputs: list[Path]) -> None:
    if path and results:
        from rfsense.spectrum import save_csv

        save_csv(results, path, inputs)


def _show_live(event: Event, file: str, as_json: bool) -> None:
    from rfsense.core.result import plain
    from rfsense.spectrum.scanning.result import event_table

    if as_json:
        say(to_json({"source": file, **plain(event)}))
    else:
        table = event_table("", [event], 1)
        say("  ".join(f"{name} {cell!s:>9}" for name, cell in zip(table.header, table.rows[0], strict=True)))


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
