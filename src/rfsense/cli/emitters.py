"""`rfsense emitters enroll`, `identify`, `evaluate` and `discover`, and `rfsense simulate emitters`."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rfsense.cli import options
from rfsense.cli.output import BAD_INPUT, emit, run_each, save_truth, say, show_result, tell, write_report
from rfsense.cli.status import status
from rfsense.core.errors import InputError, naming
from rfsense.core.files import check_output
from rfsense.emitters.methods import CLASSIFIER_HELP, METHOD_HELP

if TYPE_CHECKING:
    from rfsense.emitters.identification import Identification

app = options.group("Which known transmitter sent this, or is it a stranger?")

Folder = Annotated[
    Path, typer.Argument(metavar="DIR", help="A folder per transmitter, with a file per recording.")
]
Method = Annotated[str | None, typer.Option(help=METHOD_HELP)]
Classifier = Annotated[str | None, typer.Option(help=CLASSIFIER_HELP)]
Waveform = Annotated[
    str | None,
    typer.Option(
        help="What is sent, if known: ofdm:FFT:PREFIX, single-carrier, or a file of its ideal samples."
    ),
]
RecordLength = Annotated[
    int | None, typer.Option(help="Samples per record, where a signal fills its file; 5000 by default.")
]
Rejection = Annotated[
    float | None,
    typer.Option("--pfa", help="Rate of calling a known transmitter a stranger; 0.01 by default."),
]


@app.command()
def enroll(
    folder: Folder,
    output: options.Output,
    add_to: Annotated[Path | None, typer.Option(metavar="MODEL", help="Extend this model.")] = None,
    method: Method = None,
    classifier: Classifier = None,
    waveform: Waveform = None,
    record_length: RecordLength = None,
    rate: options.Rate = None,
    format: options.Format = None,
    var: options.Var = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Learn known transmitters from their recordings, and save the model."""
    from rfsense import emitters
    from rfsense.learning.models import model_kind

    inputs = _check_outputs(folder, format, [add_to, waveform], output, report)
    check_output(output, kind=model_kind("emitters"))
    result = emitters.enroll(
        folder,
        add_to=add_to,
        seed=seed,
        method=method,
        classifier=classifier,
        waveform=waveform,
        record_length=record_length,
        sample_rate=rate,
        format=format,
        var=var,
        jobs=jobs,
        progress=status.progress,
    )
    result.model.save(output, inputs)
    emit(result, as_json)
    if not as_json:
        say(f"Wrote {output}")
    write_report(report, "emitters", [result], [*inputs, output])


@app.command()
def evaluate(
    folder: Folder,
    split: Annotated[
        str, typer.Option(help="Hold out by recording, at random, or by a manifest's column, such as day.")
    ] = "recording",
    manifest: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="A row per file; DIR/manifest.csv by default.")
    ] = None,
    method: Method = None,
    classifier: Classifier = None,
    waveform: Waveform = None,
    record_length: RecordLength = None,
    pfa: Rejection = None,
    rate: options.Rate = None,
    format: options.Format = None,
    var: options.Var = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Measure accuracy with whole recordings held out, and check that the labels do not leak."""
    from rfsense import emitters
    from rfsense.emitters.evaluation import REPORT_SNR_DB

    inputs = _check_outputs(folder, format, [manifest, waveform], report)
    with naming(folder):
        result = emitters.evaluate(
            folder,
            split=split,
            manifest=manifest,
            pfa=pfa,
            snr_db=REPORT_SNR_DB if report else (),
            seed=seed,
            method=method,
            classifier=classifier,
            waveform=waveform,
            record_length=record_length,
            sample_rate=rate,
            format=format,
            var=var,
            jobs=jobs,
            progress=status.progress,
        )
    emit(result, as_json)
    write_report(report, "emitters", [result], inputs)


@app.command()
def identify(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="What enroll wrote.")],
    files: options.Files,
    pfa: Rejection = None,
    annotate: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write a SigMF copy with each burst annotated.")
    ] = None,
    rate: options.Rate = None,
    format: options.Format = None,
    var: options.Var = None,
    jobs: options.Jobs = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Name the transmitter of each burst and of each file, or answer unsure or unknown."""
    import rfsense
    from rfsense import emitters

    if annotate and len(files) > 1:
        raise InputError("--annotate names one output; give one recording at a time")
    known = emitters.load_model(model)

    def work(file: str) -> Identification:
        recording = rfsense.open(file, format=format, sample_rate=rate, var=var)
        return emitters.identify(
            known, recording, pfa=pfa, annotate=annotate, jobs=jobs, progress=status.progress
        )

    run_each(files, work, show_result, as_json, report=report, job="emitters", other_inputs=[model])


@app.command()
def discover(
    files: options.Files,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="DIR", help="Write a folder for each device, which enroll takes."
        ),
    ] = None,
    record_length: RecordLength = None,
    rate: options.Rate = None,
    format: options.Format = None,
    var: options.Var = None,
    jobs: options.Jobs = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Group unlabelled bursts into likely devices."""
    import rfsense
    from rfsense import emitters
    from rfsense.recordings import input_paths

    inputs, readable = [path for file in files for path in input_paths(file)], []
    if report:
        check_output(report, inputs)
    for file in files:
        try:
            with naming(file):
                if file != "-" and not Path(file).is_dir():
                    rfsense.open(file, format=format, sample_rate=rate, var=var)
            readable.append(file)
        except InputError as error:
            tell(f"error: {error}")
    if readable:
        result = emitters.discover(
            readable,
            rate,
            output=output,
            record_length=record_length,
            format=format,
            var=var,
            jobs=jobs,
            progress=status.progress,
        )
        emit(result, as_json)
        if output and not as_json:
            say(f"Wrote {output}")
        write_report(report, "emitters", [result], [*inputs, *result.measurements.paths])
    if len(readable) < len(files):
        raise typer.Exit(BAD_INPUT)


def simulate(
    output: options.Output,
    transmitters: int = 7,
    recordings: Annotated[int, typer.Option(help="Of each transmitter, each through a new channel.")] = 5,
    records: Annotated[int, typer.Option(help="In each recording.")] = 40,
    samples: Annotated[int, typer.Option(help="In each record.")] = 5000,
    snr_db: float = 12.0,
    waveform: Annotated[str, typer.Option(help="ofdm, gmsk, chirp or ook.")] = "ofdm",
    preamble: Annotated[
        int, typer.Option(help="Samples that are the same at the start of every record.")
    ] = 0,
    equal_carriers: Annotated[bool, typer.Option("--equal-carriers", help="Give all one crystal.")] = False,
    bursts: Annotated[bool, typer.Option("--bursts", help="Write raw SigMF captures, not records.")] = False,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Transmitters of one model that differ only in hardware flaws: a folder for each."""
    from rfsense import emitters
    from rfsense.recordings import write_recording

    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise InputError(f"{output} exists and is not an empty folder; remove it, or choose another name")
    scene = emitters.simulate(
        transmitters=transmitters,
        recordings=recordings,
        records=records,
        samples=samples,
        snr_db=snr_db,
        waveform=waveform,
        preamble=preamble,
        equal_carriers=equal_carriers,
        bursts=bursts,
        seed=seed,
    )
    try:
        for name, own in scene.recordings.items():
            for number, recorded in enumerate(own, 1):
                path = output / name / f"rec{number}.{'sigmf-meta' if bursts else 'npz'}"
                write_recording(
                    path, recorded, sample_rate=scene.sample_rate, center_frequency=scene.center_frequency
                )
    except BaseException:  # a part of the folder would pass for the whole
        for name in scene.recordings:
            shutil.rmtree(output / name, ignore_errors=True)
        raise
    save_truth(output, scene.truth, as_json)


def _check_outputs(
    folder: Path, format: str | None, others: list[Path | str | None], *outputs: Path | None
) -> list[Path]:
    """Refuse, before the long work, to write over anything that is read; return all of that."""
    from rfsense.emitters.sources import MANIFEST, list_sources
    from rfsense.recordings import input_paths

    files = [*(source.data for source in list_sources(folder, bool(format))), folder / MANIFEST, *others]
    inputs = [path for file in files if file for path in input_paths(file)]
    for output in filter(None, outputs):
        check_output(output, inputs)
    return inputs
