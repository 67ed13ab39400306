"""`rfsense presence`, and `rfsense simulate presence`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rfsense.cli import options
from rfsense.cli.flags import with_flags
from rfsense.cli.interrupts import interrupts
from rfsense.cli.output import BAD_INPUT, emit, run_each, save_scene, say, show_result, tell, write_report
from rfsense.cli.status import status
from rfsense.core.checks import parse_quantity
from rfsense.core.errors import InputError, naming
from rfsense.core.files import check_output, table_kind
from rfsense.core.records import plain, to_json
from rfsense.presence.methods import (
    DEFAULT_METHOD,
    DEFAULT_PIPELINE,
    DEFAULT_STEP_S,
    DEFAULT_WINDOW_S,
    METHODS,
    PIPELINES,
    SENSORS,
    SPLITS,
)

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from rfsense.presence.result import PresenceResult, Verdict
    from rfsense.recordings import Recording

app = options.group("Find a person who breathes or moves, behind a wall too.")

_PIPELINES, _SENSORS = ", ".join(PIPELINES), ", ".join(SENSORS)
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder of labelled recordings.")]
FrameRate = Annotated[
    float | None, options.quantity("--frame-rate", "Frames a second; overrides the file.", "--rate")
]
Labels = Annotated[Path | None, typer.Option(metavar="FILE.csv", help="A table of file, label and obstacle.")]


def _seconds(help: str) -> Any:
    return typer.Option(parser=options.seconds, metavar="SECONDS", help=help)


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
    axes: Annotated[
        str | None,
        typer.Option(help="frame,range or range,frame; for FMCW, such as frame,chirp,antenna,sample."),
    ] = None,
    sensor: Annotated[
        str | None, typer.Option(help=f"{_SENSORS}. By default the file tells, and a vector is cw.")
    ] = None,
    fixed: Annotated[bool, typer.Option("--fixed", help="The radar does not move.")] = False,
    method: Annotated[str, typer.Option(help=f"{', '.join(METHODS)}.")] = DEFAULT_METHOD,
    model: Annotated[Path | None, typer.Option(help="Use a model from presence train.")] = None,
    format: options.Format = None,
    var: options.Var = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A TI or Infineon radar's configuration.")
    ] = None,
    board: Annotated[str | None, typer.Option(help="The TI board, if --config does not show it.")] = None,
    shape: Annotated[
        str | None, typer.Option(metavar="N[,N...]", help="The shape of one frame of raw samples.")
    ] = None,
    events: Annotated[
        bool, typer.Option("--events", help="Print a JSON line for each window as it ends, for pipes.")
    ] = False,
    window: Annotated[float, _seconds("With --events, the length of a window.")] = DEFAULT_WINDOW_S,
    step: Annotated[float, _seconds("With --events, the time from one window to the next.")] = DEFAULT_STEP_S,
    waveform: Annotated[
        Path | None,
        typer.Option("--csv", metavar="FILE", help="Also write each chest's movement as a table."),
    ] = None,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Say whether someone breathes or moves, at what range, and how fast they breathe. One test is one recording."""
    from rfsense import presence, recordings
    from rfsense.recordings.pipe import PipeRecording

    if events and (report or waveform or model or method != DEFAULT_METHOD):
        raise InputError(
            "--events prints the default method's verdicts only; leave out --report, --csv, --model and --method"
        )
    settings: dict[str, Any] = {
        "pfa": pfa,
        "false_alarms_per_hour": false_alarms_per_hour,
        "within": options.interval(within, "--range"),
        "layout": presence.Layout(range_start, bin_length, axes),
        "sensor": sensor,
        "fixed": fixed,
    }
    sizes = (
        None
        if shape is None
        else [-1, *(round(size) for size in map(parse_quantity, shape.split(",")) if size != -1)]
    )
    trained = presence.load_model(model) if model else None
    inputs = [
        path for file in (*files, model, config) if waveform and file for path in recordings.input_paths(file)
    ]
    if waveform:
        from rfsense.presence.export import WAVEFORM_COLUMNS

        check_output(waveform, inputs, table_kind(WAVEFORM_COLUMNS))
    results: list[PresenceResult] = []

    def opened(file: str) -> "Recording":
        recording = recordings.open(
            file, format=format, var=var, config=config, board=board, shape=sizes, live=events
        )
        # A radar never ends its pipe by itself.
        interrupts.first_calls(recording.inflow.end if isinstance(recording, PipeRecording) else None)
        return recording

    def work(file: str) -> "PresenceResult":
        result = presence.detect(
            opened(file), frame_rate, method=method, model=trained, progress=status.progress, **settings
        )
        results.extend([result] if waveform else [])
        return result

    if events:
        _print_events(
            files,
            opened,
            lambda recording: presence.follow(
                recording, frame_rate, window_s=window, step_s=step, **settings
            ),
        )
        return
    try:
        run_each(
            files, work, show_result, as_json, report=report, job="presence", other_inputs=[model, config]
        )
    finally:  # a bad input does not cost the others their table
        if waveform and results:
            presence.save_waveforms(results, waveform, inputs)


def _print_events(
    files: list[str], opened: "Callable[[str], Recording]", follow: "Callable[[Recording], Iterable[Verdict]]"
) -> None:
    """Print each input's verdicts as they come. A bad input does not stop the rest."""
    status.stop()
    failed = False
    for file in files:
        try:
            with naming(file):
                recording = opened(file)
                for verdict in follow(recording):
                    words = {
                        "reason": verdict.reason and with_flags(verdict.reason),
                        "summary": with_flags(verdict.summary),
                    }
                    say(to_json({"source": file, **plain(verdict), **words, "warnings": verdict.warnings}))
            for warning in recording.warnings:
                tell(f"warning: {file}: {warning}")
        except InputError as error:
            tell(f"error: {error}")
            failed = True
    if failed:
        raise typer.Exit(BAD_INPUT)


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
    unevenness: Annotated[
        float, typer.Option(help="How far breaths differ in length, as a share: 0 to 0.45.")
    ] = 0.0,
    pause: Annotated[
        str | None,
        typer.Option(metavar="START:END", help="Seconds in which the first person does not breathe."),
    ] = None,
    walk: Annotated[
        str | None,
        typer.Option(metavar="METRES[:M/S]", help="The first person paces between here and their range."),
    ] = None,
    rests: Annotated[
        bool, typer.Option("--rests", help="With --walk, they stop when they get there.")
    ] = False,
    sensor: Annotated[str, typer.Option(help=f"{_SENSORS}.")] = "pulsed",
    baseband: Annotated[bool, typer.Option("--baseband", help="Complex samples instead of real.")] = False,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """A radar that looks through a wall. .npz, .mat and .h5 keep the frame rate, the range axis and the sensor."""
    from rfsense import presence

    if empty and person:
        raise InputError("--empty and --person contradict each other; give only one")
    places = [] if empty else [text.partition(":") for text in person or ["2"]]
    people = [
        presence.Person(parse_quantity(m), parse_quantity(rate or "15"), snr_db=snr_db, unevenness=unevenness)
        for m, _, rate in places
    ]
    if people:
        start, _, speed = (walk or "").partition(":")
        route = presence.Walk(parse_quantity(start), parse_quantity(speed or "0.5"), rests) if walk else None
        held = options.interval(pause, "--pause")
        people[0] = replace(
            people[0], walk=route, pauses=[(max(held[0], 0), min(held[1], duration))] if held else ()
        )
    scene = presence.simulate(
        people,
        duration_s=duration,
        frame_rate=frame_rate,
        room=presence.Room(wall) if wall else presence.Room(),
        flaws=presence.Flaws(drift_mm, gain_wander, shake_mm),
        fan=None if fan_hz is None else presence.Fan(hz=fan_hz),
        baseband=baseband,
        sensor=sensor,
        seed=seed,
    )
    metadata: dict[str, object] = {"frame_rate": scene.frame_rate}
    metadata |= {"bin_length": scene.bin_length} if scene.bin_length else {}
    metadata |= {"sensor": sensor} if sensor != "pulsed" else {}
    save_scene(output, scene.samples, scene.truth, as_json, metadata=metadata)


def _inputs(folder: Path, labels: Path | None, format: str | None) -> list[Path | None]:
    """The files that an output must not replace."""
    from rfsense.learning import recordings_under

    return [labels, folder / "labels.csv", *recordings_under(folder, bool(format))]
