"""`rfsense radar detect` and `rfsense simulate radar`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rfsense.cli import options
from rfsense.cli.options import quantity
from rfsense.cli.output import MOST_ROWS, run_each, save_scene, say, show_summary, show_table
from rfsense.cli.status import status
from rfsense.core.errors import InputError

if TYPE_CHECKING:
    from rfsense.radar.results import RadarResult

app = options.group("Find targets in clutter that changes from cell to cell.")

_METHODS = (
    "tyler-ace-power, tyler-ace, kelly, amf, ace, rao, residual-ratio, power-pooling, constrained-glrt, "
    "or an FFT with ca-cfar, go-cfar, so-cfar or os-cfar."
)


def _option(summary: str, metavar: str | None = None) -> Any:
    return typer.Option(help=summary, metavar=metavar)


Axes = Annotated[str | None, _option("The array's axes in order: range, pulse, antenna, frame.", "NAMES")]
Cpi = Annotated[int | None, _option("Pulses in a block; all by default, or 8 for a single cell.")]
Count = int | None


@app.command()
def detect(
    files: options.Files,
    axes: Axes = None,
    cpi: Cpi = None,
    pfa: options.Pfa = None,
    false_alarms_per_hour: options.FalseAlarmsPerHour = None,
    method: Annotated[str, _option(_METHODS)] = "tyler-ace-power",
    training: Annotated[str | None, _option("A recording without targets to train on.", "FILE")] = None,
    interferer: Annotated[
        list[str] | None, _option("Ignore a known source: 0.1, 0.1,-0.2 or ,-0.2.", "DOPPLER[,SPATIAL]")
    ] = None,
    waveform: Annotated[str | None, _option("The transmitted pulse, for pulse compression.", "FILE")] = None,
    fmcw: Annotated[bool, typer.Option("--fmcw", help="The range axis holds FMCW beat samples.")] = False,
    chirp_slope: Annotated[float | None, quantity("--chirp-slope", "FMCW slope in Hz a second.")] = None,
    transmitters: Annotated[int, _option("Transmitters that take turns along the antenna axis.")] = 1,
    prf: Annotated[float | None, quantity("--prf", "Pulses a second, per transmitter.")] = None,
    rate: Annotated[float | None, quantity("--rate", "Fast-time sample rate; a single cell's PRF.")] = None,
    frequency: options.Frequency = None,
    element_spacing: Annotated[float | None, _option("Antenna spacing in wavelengths.")] = None,
    bin_length: Annotated[float | None, _option("Metres per range cell.")] = None,
    range_start: Annotated[float, _option("Metres to range cell 0.")] = 0.0,
    training_cells: Annotated[Count, _option("Training vectors for each covariance.")] = None,
    guard_cells: Annotated[Count, _option("Cells left out on each side of the one under test.")] = None,
    spacing: Annotated[Count, _option("The step between training cells.")] = None,
    shared_cells: Annotated[Count, _option("Adjacent cells that share a training window.")] = None,
    train_along: Annotated[str | None, _option("Where training cells come from.", "range|time")] = None,
    doppler_bins: Annotated[Count, _option("Reduce each test to this many Doppler bins.")] = None,
    beams: Annotated[Count, _option("Reduce each test to this many beams.")] = None,
    estimator: Annotated[
        str | None, _option("Covariance estimator, such as sample, shrunk or tyler.")
    ] = None,
    recalibrate: Annotated[bool | None, _option("Fit each steering vector's tail to the scene.")] = None,
    format: options.Format = None,
    var: options.Var = None,
    as_json: options.Json = False,
    report: options.Report = None,
    jobs: options.Jobs = None,
) -> None:
    """Find targets by range, Doppler and angle. One test is one cell, block and steering vector.

    --pfa defaults to 1e-6. The training window and the dimension reduction are chosen from the data.
    """
    from rfsense import radar, recordings

    parameters = radar.Radar(
        waveform=None if waveform is None else recordings.open(waveform),
        fmcw=fmcw,
        chirp_slope=chirp_slope,
        transmitters=transmitters,
        prf=prf,
        element_spacing=element_spacing,
        bin_length=bin_length,
        range_start=range_start,
    )
    processing = radar.Processing(
        training_cells=training_cells,
        guard_cells=guard_cells,
        spacing=spacing,
        shared_cells=shared_cells,
        train_along=train_along,
        doppler_bins=doppler_bins,
        beams=beams,
        estimator=estimator,
        recalibrate=recalibrate,
    )
    known = _records(interferer, "--interferer", radar.Interferer, doppler=float, spatial_frequency=float)
    clean = None if training is None else recordings.open(training, format=format, var=var)

    def work(file: str) -> RadarResult:
        return radar.detect(
            recordings.open(file, format=format, sample_rate=rate, center_frequency=frequency, var=var),
            axes,
            cpi=cpi,
            pfa=pfa,
            false_alarms_per_hour=false_alarms_per_hour,
            method=method,
            training=clean,
            interferers=known,
            radar=parameters,
            processing=processing,
            jobs=jobs,
            progress=status.progress,
        )

    run_each(files, work, _show, as_json, report=report, job="radar", other_inputs=(training, waveform))


def _records(texts: list[str] | None, option: str, make: Callable[..., Any], **fields: type) -> list[Any]:
    """Build one object from each list of comma-separated numbers. An empty or missing one keeps its default."""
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


def _show(result: RadarResult) -> None:
    from rfsense.radar.results import target_table

    count = len(result.targets)
    show_summary(result, f"{count:,} target{'s' * (count != 1)} from {len(result.detections):,} detections")
    show_table(*target_table(result, MOST_ROWS), total=count)


def simulate(
    output: options.Output,
    ranges: Annotated[int, _option("Range cells; 1 makes a pulse series.")] = 512,
    pulses: Annotated[int | None, _option("Pulses; 16 by default, or 32,768 for a series.")] = None,
    antennas: Annotated[int, _option("Antennas of a uniform line.")] = 1,
    cpi: Cpi = None,
    clutter: Annotated[str, _option("gaussian, k, student or none.")] = "k",
    shape: Annotated[float, _option("The texture's shape; smaller is spikier.")] = 2.0,
    cnr_db: Annotated[float, _option("Clutter power over the receiver noise.")] = 20.0,
    clutter_doppler: Annotated[float, _option("The centre of its spectrum, in cycles per pulse.")] = 0.0,
    spread: Annotated[float, _option("The spectrum's standard deviation.")] = 0.05,
    ridge: Annotated[float, _option("Clutter Doppler per unit of spatial frequency.")] = 0.0,
    edge: Annotated[int | None, _option("The cell from which the clutter is --edge-db stronger.")] = None,
    edge_db: float = 20.0,
    jammer: Annotated[list[str] | None, _option("Add a noise jammer.", "SPATIAL[,JNR_DB]")] = None,
    target: Annotated[
        list[str] | None, _option("Place a target.", "RANGE,DOPPLER[,SNR_DB[,SPATIAL[,SWERLING[,BLOCK]]]]")
    ] = None,
    targets: Annotated[int | None, _option("Targets at random places; 3 unless --target is given.")] = None,
    snr_db: Annotated[float | None, _option("Their energy in a block over the noise; 25 by default.")] = None,
    swerling: Annotated[int, _option("Their Swerling case, 0 to 4.")] = 0,
    scene: Annotated[
        str | None,
        _option(
            "A scene of the paper instead: homogeneous, partially-homogeneous, non-stationary, heterogeneous."
        ),
    ] = None,
    trials: Annotated[int, _option("Trials of --scene.")] = 200,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Range × pulse × antenna data with clutter, jammers and targets."""
    from rfsense import radar

    level = {} if snr_db is None else {"snr_db": snr_db}
    if scene is not None:
        made = radar.simulate_paper_scene(scene, trials, seed=seed, **level)
    else:
        fields = {"range": int, "doppler": float, "snr_db": float, "spatial_frequency": float}
        placed = _records(target, "--target", radar.Target, **fields, swerling=int, block=int)
        count = targets if targets is not None else 0 if placed else 3
        made = radar.simulate(
            ranges,
            pulses if pulses is not None else 32_768 if ranges == 1 else 16,
            antennas,
            cpi=cpi,
            clutter=None
            if clutter == "none"
            else radar.Clutter(
                kind=clutter,
                shape=shape,
                cnr_db=cnr_db,
                doppler=clutter_doppler,
                spread=spread,
                ridge=ridge,
                edge=edge,
                edge_db=edge_db,
            ),
            targets=[*placed, radar.RandomTargets(count, swerling=swerling, **level)],
            jammers=_records(jammer, "--jammer", radar.Jammer, spatial_frequency=float, jnr_db=float),
            seed=seed,
        )
    save_scene(output, made.samples, made.truth, as_json)
    if not as_json:
        say(f"Try: rfsense radar detect {output} --axes {made.axes} --cpi {made.cpi}")
