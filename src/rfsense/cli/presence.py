"""`rfsense presence`, and `rfsense simulate presence`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rfsense.cli import options
from rfsense.cli.output import emit, run_each, save_scene, say, show_result, write_report
from rfsense.cli.status import status
from rfsense.core.checks import parse_quantity
from rfsense.core.errors import InputError
from rfsense.core.files import check_output
from rfsense.presence.methods import DEFAULT_METHOD, DEFAULT_PIPELINE, METHODS, PIPELINES, SPLITS

if TYPE_CHECKING:
    from rfsense.presence.result import PresenceResult

app = options.group("Find a breathing person behind a wall.")

_PIPELINES = ", ".join(PIPELINES)
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder of labelled recordings.")]
FrameRate = Annotated[
    float | None, options.quantity("--frame-rate", "Frames a second; overrides the file.", "--rate")
]
Labels = Annotated[Path | None, typer.Option(metavar="FILE.csv", help="A table of file, label and obstacle.")]


@app.command()
def detect(
    files: options.Files,
    frame_rate: FrameRate = None,
    pfa: options.Pfa = None,
    false_alarms_per_hour: options.FalseAlarmsPerHour = None,
    within: Annotated[
        str | None,
        typer.Option(
            "--range", metavar="MIN:MAX", help="Search only here: metres, or bins if those are unknown."
        ),
    ] = None,
    range_start: Annotated[float | None, typer.Option(help="Range of the first bin, in metres.")] = None,
    bin_length: Annotated[float | None, typer.Option(help="Metres from one bin to the next.")] = None,
    axes: Annotated[str | None, typer.Option(help="frame,range or range,frame.")] = None,
    method: Annotated[str, typer.Option(help=f"{', '.join(METHODS)}.")] = DEFAULT_METHOD,
    model: Annotated[Path | None, typer.Option(help="Use a model from presence train.")] = None,
    format: options.Format = None,
    var: options.Var = None,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Say whether someone is breathing, at what range and how fast. One test is one recording."""
    from rfsense import presence, recordings

    limits, layout = options.interval(within, "--range"), presence.Layout(range_start, bin_length, axes)
    trained = presence.load_model(model) if model else None

    def work(file: str) -> "PresenceResult":
        return presence.detect(
            recordings.open(file, format=format, var=var),
            frame_rate,
            pfa=pfa,
            false_alarms_per_hour=false_alarms_per_hour,
            within=limits,
            layout=layout,
            method=method,
            model=trained,
            progress=status.progress,
        )

    run_each(files, work, show_result, as_json, report=report, job="presence", other_inputs=[model])


@app.command()
def train(
    folder: Folder,
    output: options.Output,
    method: Annotated[str, typer.Option(help=f"{_PIPELINES}.")] = DEFAULT_PIPELINE,
    labels: Labels = None,
    format: options.Format = None,
    var: options.Var = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Train a classifier of single frames, for presence detect --model."""
    from rfsense import learning, presence

    inputs = _inputs(folder, labels, format)
    check_output(output, inputs, learning.model_kind("presence"))
    model = presence.train(
        folder, method=method, labels=labels, format=format, var=var, seed=seed, progress=status.progress
    )
    model.save(output, inputs)
    emit(model, as_json, lambda _: say(f"Wrote {output}: {model.headline()}"))


@app.command()
def evaluate(
    folder: Folder,
    method: Annotated[str, typer.Option(help=f"{_PIPELINES}; or a method of detect.")] = DEFAULT_PIPELINE,
    split: Annotated[str, typer.Option(help=f"What is held out: {', '.join(SPLITS)}.")] = "recording",
    folds: Annotated[int, typer.Option(min=2, help="Folds; each obstacle is a fold of its own.")] = 5,
    labels: Labels = None,
    format: options.Format = None,
    var: options.Var = None,
    frame_rate: FrameRate = None,
    pfa: options.Pfa = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Cross-validate a method on labelled recordings."""
    from rfsense import presence

    inputs = _inputs(folder, labels, format)
    if report:
        check_output(report, inputs)
    result = presence.evaluate(
        folder,
        method=method,
        split=split,
        folds=folds,
        labels=labels,
        format=format,
        var=var,
        frame_rate=frame_rate,
        pfa=pfa,
        seed=seed,
        jobs=jobs,
        progress=status.progress,
    )
    emit(result, as_json)
    write_report(report, "presence", [result], inputs)


def simulate(
    output: options.Output,
    person: Annotated[
        list[str] | None,
        typer.Option(
            metavar="METRES[:PER_MINUTE]", help="A person's range and rate; repeat it for more. [2:15]"
        ),
    ] = None,
    empty: Annotated[bool, typer.Option("--empty", help="Leave the room empty.")] = False,
    duration: Annotated[float, typer.Option(help="Seconds.")] = 30.0,
    frame_rate: Annotated[float, typer.Option(help="Frames a second.")] = 20.0,
    snr_db: Annotated[float, typer.Option(help="A person's echo over the noise of one frame.")] = 10.0,
    wall: Annotated[
        list[float] | None, typer.Option(help="A wall's range in metres; repeatable. [0.6]")
    ] = None,
    drift_mm: Annotated[float, typer.Option(help="Drift of every delay.")] = 0.1,
    gain_wander: Annotated[float, typer.Option(help="Wander of the gain, as a fraction.")] = 0.005,
    shake_mm: Annotated[float, typer.Option(help="Shake of a hand-held radar.")] = 0.0,
    fan_hz: Annotated[float | None, typer.Option(help="Add a fan at 2.8 m that vibrates this fast.")] = None,
    baseband: Annotated[bool, typer.Option("--baseband", help="Complex samples instead of real.")] = False,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """A radar that looks through a wall. .npz, .mat and .h5 keep the frame rate and the range axis."""
    from rfsense import presence

    if empty and person:
        raise InputError("--empty and --person contradict each other; give only one")
    places = [] if empty else [text.partition(":") for text in person or ["2"]]
    scene = presence.simulate(
        [
            presence.Person(parse_quantity(m), parse_quantity(rate or "15"), snr_db=snr_db)
            for m, _, rate in places
        ],
        duration_s=duration,
        frame_rate=frame_rate,
        room=presence.Room(wall) if wall else presence.Room(),
        flaws=presence.Flaws(drift_mm, gain_wander, shake_mm),
        fan=None if fan_hz is None else presence.Fan(hz=fan_hz),
        baseband=baseband,
        seed=seed,
    )
    metadata = {"frame_rate": scene.frame_rate, "bin_length": scene.bin_length}
    save_scene(output, scene.samples, scene.truth, as_json, metadata=metadata)


def _inputs(folder: Path, labels: Path | None, format: str | None) -> list[Path | None]:
    """The files that an output must not replace."""
    from rfsense.learning import recordings_under

    return [labels, folder / "labels.csv", *recordings_under(folder, bool(format))]
