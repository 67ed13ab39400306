"""`rfsense radar detect` and `rfsense simulate radar`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rfsense.cli import options
from rfsense.cli.bundles import bundled
from rfsense.cli.interrupts import interrupts
from rfsense.cli.options import quantity
from rfsense.cli.output import run_each, save_scene, save_truth, say, show_result
from rfsense.cli.status import status
from rfsense.core.errors import InputError
from rfsense.core.files import check_output, table_kind
from rfsense.core.records import plain, to_json
from rfsense.radar.methods import CFAR_METHODS, DEFAULT_METHOD, METHODS

if TYPE_CHECKING:
    from rfsense.radar.results import Detections, RadarResult

app = options.group("Find targets in clutter that changes from cell to cell.")

_ADAPTIVE = ", ".join(name for name in METHODS if name not in CFAR_METHODS)
_METHODS = f"{_ADAPTIVE}, or an FFT with {', '.join(CFAR_METHODS)}."
_RANGE = "Keep these ranges: metres, or cells if their length is unknown."
_EVENTS = "Print a JSON line per target as each frame is done, for pipes."
_CSV = "Also write the targets as a table, in order of time."
_CENTRE = "The centre of its spectrum, in cycles per pulse."
_ROOM = "A room seen by a TI radar instead, as a .bin capture beside its .cfg."
_SCENES = "A scene of the paper instead: homogeneous, partially-homogeneous, non-stationary or heterogeneous."


def _option(summary: str, metavar: str | None = None) -> Any:
    return typer.Option(help=summary, metavar=metavar)


Cpi = Annotated[int | None, _option("Pulses in a block; all by default, or 8 for a single cell.")]
Axes = Annotated[str | None, _option("The array's axes in order: range, pulse, antenna, frame.", "NAMES")]
Interferers = Annotated[
    list[str] | None, _option("Ignore a known source: 0.1, 0.1,-0.2 or ,-0.2.", "DOPPLER[,SPATIAL]")
]
Targets = Annotated[
    list[str] | None, _option("Place a target.", "RANGE,DOPPLER[,SNR_DB[,SPATIAL[,SWERLING[,BLOCK]]]]")
]


@dataclass(frozen=True)
class RadarOptions:
    """The fields of `rfsense.radar.Radar`."""

    fmcw: Annotated[bool, typer.Option("--fmcw", help="The range axis holds FMCW beat samples.")] = False
    chirp_slope: Annotated[float | None, quantity("--chirp-slope", "FMCW slope in Hz a second.")] = None
    transmitters: Annotated[int, _option("Transmitters that take turns along the antenna axis.")] = 1
    prf: Annotated[float | None, quantity("--prf", "Pulses a second, per transmitter.")] = None
    center_frequency: options.Frequency = None
    element_spacing: Annotated[float | None, _option("Antenna spacing in wavelengths.")] = None
    bin_length: Annotated[float | None, _option("Metres per range cell.")] = None
    range_start: Annotated[float, _option("Metres to range cell 0.")] = 0.0
    frame_rate: Annotated[float | None, quantity("--frame-rate", "Frames a second.")] = None
    positions: Annotated[str | None, _option("Each antenna's wavelengths across and up.", "FILE")] = None
    calibration: Annotated[str | None, _option("A complex factor for each antenna.", "FILE")] = None
    swap_iq: Annotated[bool | None, _option("Swap I and Q; by default FMCW data are examined.")] = None


@dataclass(frozen=True)
class ProcessingOptions:
    """The fields of `rfsense.radar.Processing`."""

    training_cells: Annotated[int | None, _option("Training vectors for each covariance.")] = None
    guard_cells: Annotated[int | None, _option("Cells left out on each side of the one under test.")] = None
    spacing: Annotated[int | None, _option("The step between training cells.")] = None
    shared_cells: Annotated[int | None, _option("Adjacent cells that share a training window.")] = None
    train_along: Annotated[str | None, _option("Where training cells come from.", "range|time")] = None
    doppler_bins: Annotated[int | None, _option("Reduce each test to this many Doppler bins.")] = None
    beams: Annotated[int | None, _option("Reduce each test to this many beams.")] = None
    estimator: Annotated[str | None, _option("Covariance estimator: sample, shrunk, tyler, ...")] = None
    recalibrate: Annotated[bool | None, _option("Fit each steering vector's tail to the scene.")] = None
    window: Annotated[str | None, _option("The Doppler window of the CFAR methods.", "hann|none")] = None


@app.command()
@bundled
def detect(
    *,
    files: options.Files,
    axes: Axes = None,
    config: Annotated[str | None, _option("The radar's own .cfg or JSON configuration.", "FILE")] = None,
    board: Annotated[str | None, _option("The TI board, such as xwr1843 or xwr6843aop.")] = None,
    shape: Annotated[
        str | None, _option("The shape of a raw file or flat matrix, or of a frame.", "SIZES")
    ] = None,
    cpi: Cpi = None,
    range_m: Annotated[str | None, typer.Option("--range", metavar="MIN:MAX", help=_RANGE)] = None,
    moving_only: Annotated[bool, typer.Option("--moving-only", help="Leave out what stands still.")] = False,
    pfa: options.Pfa = None,
    false_alarms_per_hour: options.FalseAlarmsPerHour = None,
    method: Annotated[str, _option(_METHODS)] = DEFAULT_METHOD,
    training: Annotated[str | None, _option("A recording without targets to train on.", "FILE")] = None,
    interferer: Interferers = None,
    waveform: Annotated[str | None, _option("The transmitted pulse, for pulse compression.", "FILE")] = None,
    waveform_var: Annotated[str | None, _option("Its name, in a file of several arrays.")] = None,
    rate: Annotated[float | None, quantity("--rate", "Fast-time sample rate; a single cell's PRF.")] = None,
    parameters: RadarOptions,
    processing: ProcessingOptions,
    format: options.Format = None,
    var: options.Var = None,
    as_json: options.Json = False,
    events: Annotated[bool, typer.Option("--events", help=_EVENTS)] = False,
    csv: Annotated[Path | None, typer.Option("--csv", metavar="FILE", help=_CSV)] = None,
    report: options.Report = None,
    jobs: options.Jobs = None,
) -> None:
    """Find targets by range, Doppler and angle. One test is one cell, block and steering vector.

    --pfa defaults to 1e-6. The training window and the dimension reduction are chosen from the data.
    """
    from rfsense import radar, recordings
    from rfsense.radar.results import CSV_HEADER
    from rfsense.recordings.pipe import PipeRecording

    others = (training, waveform, config, parameters.positions, parameters.calibration)
    if csv:
        inputs = [path for file in (*files, *others) if file for path in recordings.input_paths(file)]
        check_output(csv, inputs, table_kind(CSV_HEADER))
    reading: dict[str, Any] = {
        "format": format,
        "var": var,
        "config": config,
        "board": board,
        "shape": _sizes(shape),
    }
    pulse = None if waveform is None else recordings.open(waveform, var=waveform_var)
    settings: dict[str, Any] = {
        "radar": radar.Radar(waveform=pulse, **vars(parameters)),
        "processing": radar.Processing(**vars(processing)),
        "interferers": _records(
            interferer, "--interferer", radar.Interferer, doppler=float, spatial_frequency=float
        ),
        "training": None if training is None else recordings.open(training, **reading),
        "range_m": options.interval(range_m, "--range"),
    }
    results: list[RadarResult] = []

    def work(file: str) -> "RadarResult":
        recording = recordings.open(file, sample_rate=rate, **reading)
        if isinstance(recording, PipeRecording):
            status.stop()
            interrupts.first_calls(recording.inflow.end)  # a radar never ends its pipe by itself
        result = radar.detect(
            recording,
            axes,
            cpi=cpi,
            pfa=pfa,
            false_alarms_per_hour=false_alarms_per_hour,
            method=method,
            moving_only=moving_only,
            on_targets=(lambda targets: _show_live(targets, file)) if events else None,
            keep=not events or bool(csv or report),
            jobs=jobs,
            progress=status.progress,
            **settings,
        )
        interrupts.first_calls(None)
        if csv:
            results.append(result)
        return result

    show = (lambda _: None) if events else show_result
    try:
        run_each(
            _captures(files, config),
            work,
            show,
            as_json and not events,
            report=report,
            job="radar",
            other_inputs=others,
        )
    finally:  # a bad input does not cost the others their table
        if csv and results:
            radar.save_targets(results, csv)


def _sizes(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(size) for size in text.lower().replace("x", ",").split(",")]
    except ValueError as error:
        raise InputError(f"--shape takes whole numbers such as 128,8,128, not {text!r}") from error


def _captures(files: list[str], config: str | None) -> list[str]:
    """The `files`, with the parts of a split capture counted once."""
    from rfsense.recordings import input_paths

    if config is None:
        return files
    captures: dict[frozenset[object], str] = {}
    for file in files:
        captures.setdefault(frozenset(input_paths(file)), file)
    return list(captures.values())


def _show_live(targets: "Detections", file: str) -> None:
    say("\n".join(to_json({"source": file, **plain(target)}) for target in targets))


def _records(texts: list[str] | None, option: str, make: Callable[..., Any], **fields: type) -> list[Any]:
    """Build one object from each list of comma-separated numbers. One left out keeps its default."""
    records = []
    for text in texts or ():
        parts = [part.strip() for part in text.split(",")]
        try:
            named = zip(list(fields.items())[: len(parts)], parts, strict=True)
            values = {name: kind(part) for (name, kind), part in named if part}
        except ValueError:
            values = {}
        if not values:
            raise InputError(f"{option} takes the numbers {','.join(fields)}, not {text!r}")
        records.append(make(**values))
    return records


@dataclass(frozen=True)
class ClutterOptions:
    """The fields of `rfsense.radar.Clutter`."""

    kind: Annotated[str, typer.Option("--clutter", help="gaussian, k, student or none.")] = "k"
    shape: Annotated[float, _option("The texture's shape; smaller is spikier.")] = 2.0
    cnr_db: Annotated[float, _option("Clutter power over the receiver noise.")] = 20.0
    doppler: Annotated[float, typer.Option("--clutter-doppler", help=_CENTRE)] = 0.0
    spread: Annotated[float, _option("The standard deviation of its spectrum.")] = 0.05
    ridge: Annotated[float, _option("Clutter Doppler per unit of spatial frequency.")] = 0.0
    edge: Annotated[int | None, _option("The cell from which the clutter is --edge-db stronger.")] = None
    edge_db: Annotated[float, _option("The step at --edge.")] = 20.0


@bundled
def simulate(
    *,
    output: options.Output,
    ranges: Annotated[int, _option("Range cells; 1 makes a pulse series.")] = 512,
    pulses: Annotated[int | None, _option("Pulses; 16 by default, or 32,768 for a series.")] = None,
    antennas: Annotated[int, _option("Antennas of a uniform line.")] = 1,
    cpi: Cpi = None,
    clutter: ClutterOptions,
    jammer: Annotated[list[str] | None, _option("Add a noise jammer.", "SPATIAL[,JNR_DB]")] = None,
    target: Targets = None,
    targets: Annotated[int | None, _option("Targets at random places; 3 unless --target is given.")] = None,
    snr_db: Annotated[float | None, _option("Their energy in a block over the noise; 25 by default.")] = None,
    swerling: Annotated[int, _option("Their Swerling case, 0 to 4.")] = 0,
    scene: Annotated[str | None, _option(_SCENES)] = None,
    trials: Annotated[int, _option("Trials of --scene.")] = 200,
    fmcw: Annotated[bool, typer.Option("--fmcw", help=_ROOM)] = False,
    frames: Annotated[int, _option("Frames of --fmcw.")] = 30,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Range × pulse × antenna data with clutter, jammers and targets."""
    from rfsense import radar

    if fmcw:
        from rfsense.radar.fmcw.simulation import ROOM

        configuration = radar.simulate_capture(output, ROOM, frames, seed=seed)
        save_truth(output, {"config": configuration, "reflectors": ROOM}, as_json)
        if not as_json:
            say(f"Try: rfsense radar detect {output} --config {configuration}")
        return
    level = {} if snr_db is None else {"snr_db": snr_db}
    if scene is not None:
        made = radar.simulate_paper_scene(scene, trials, seed=seed, **level)
    else:

        def place(**given: Any) -> radar.Target:
            return radar.Target(**{"swerling": swerling, **level, **given})

        fields = {"range": int, "doppler": float, "snr_db": float, "spatial_frequency": float}
        placed = _records(target, "--target", place, **fields, swerling=int, block=int)
        if targets is None:
            targets = 0 if placed else 3
        if pulses is None:
            pulses = 32_768 if ranges == 1 else 16
        made = radar.simulate(
            ranges,
            pulses,
            antennas,
            cpi=cpi,
            clutter=None if clutter.kind == "none" else radar.Clutter(**vars(clutter)),
            targets=[*placed, radar.RandomTargets(targets, swerling=swerling, **level)],
            jammers=_records(jammer, "--jammer", radar.Jammer, spatial_frequency=float, jnr_db=float),
            seed=seed,
        )
    save_scene(output, made.samples, made.truth, as_json)
    if not as_json:
        say(f"Try: rfsense radar detect {output} --axes {made.axes} --cpi {made.cpi}")
