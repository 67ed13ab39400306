"""`rfsense ris design`, `sense` and `size`, and `rfsense simulate ris`."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rfsense.cli.bundles import bundled
from rfsense.cli.options import (
    FalseAlarmsPerHour,
    Files,
    Format,
    Jobs,
    Json,
    Output,
    Pfa,
    Rate,
    Report,
    Seed,
    Var,
    group,
)
from rfsense.cli.output import (
    emit,
    run_each,
    save_truth,
    show_result,
    tell,
    write_report,
)
from rfsense.cli.ris_options import (
    Channel,
    LevelOptions,
    NoiseOptions,
    SceneOptions,
    SurfaceOptions,
    array_option,
    file_of,
    opened,
)
from rfsense.cli.status import status
from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.files import check_output
from rfsense.ris.methods import DETECTORS, SCHEMES, listed

if TYPE_CHECKING:
    from rfsense.ris.designing.result import Design
    from rfsense.ris.sensing.result import SenseResult
    from rfsense.ris.surfaces import Surface

app = group("Set a reconfigurable surface to hear a weak transmitter, test for one, or size the system.")


@dataclass(frozen=True)
class Measurements:
    """The files that a setting can be designed from."""

    channel: Channel = None
    incident: Annotated[str | None, array_option("--incident", "h, from transmitter to surface.")] = None
    direct: Annotated[str | None, array_option("--direct", "d, from transmitter straight to receiver.")] = (
        None
    )
    phase1: Annotated[
        str | None, array_option("--phase1", "Recordings in place of h: (settings, antennas, snapshots).")
    ] = None
    patterns: Annotated[
        str | None, array_option("--patterns", "The settings of --phase1 or --powers: (settings, elements).")
    ] = None
    powers: Annotated[str | None, array_option("--powers", "Without G: the power with each pattern.")] = None
    powers_db: Annotated[str | None, array_option("--powers-db", "The same in decibels.")] = None
    codebook: Annotated[
        str | None,
        array_option("--codebook", "Entries to pick from: measured gains in dB, or with G settings."),
    ] = None


@app.command()
@bundled
def design(
    *,
    given: Measurements,
    surface: SurfaceOptions,
    noise: NoiseOptions,
    tx_deg: Annotated[
        float | None, typer.Option(help="The transmitter's angle in a measured codebook.")
    ] = None,
    rx_deg: Annotated[float | None, typer.Option(help="The receiver's angle in a measured codebook.")] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="The setting: .npy, compact .npz or .mat, or a .csv or .txt grid."
        ),
    ] = None,
    var: Var = None,
    jobs: Jobs = None,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Find the best setting from channels, phase-1 recordings, power readings or a codebook.

    The surface is diagonal unless --surface says otherwise. FILE:NAME picks one of a file's arrays.
    """
    from rfsense.recordings.opening import input_paths
    from rfsense.ris.designing.export import FORMATS

    arrays = [*asdict(given).values(), noise.noise, surface.states]
    files = filter(None, map(file_of, arrays))
    inputs = tuple(path for file in files for path in input_paths(file))
    for path in filter(None, (output, report)):
        check_output(path, inputs)
    if output:
        check_choice(output.suffix.lower(), FORMATS, "kind of output file")
    if surface.groups is not None and surface.surface not in (None, "group"):
        raise InputError("--groups are those of --surface group; phase-1 groups are counted in the recording")
    chosen = surface.load("diagonal" if surface.groups is None else "group")
    result = _design(given, chosen, noise.load(), (tx_deg, rx_deg), var)
    if output:
        result.save(output, inputs)
    emit(result, as_json)
    write_report(report, "ris", [result], inputs)


def _design(
    given: Measurements,
    surface: "Surface",
    noise: Any,
    angles: tuple[float | None, float | None],
    var: str | None,
) -> "Design":
    from rfsense import ris
    from rfsense.core.units import from_db
    from rfsense.ris.inputs import read_values

    named = {name for name, text in asdict(given).items() if text is not None}
    if named == {"codebook"}:
        gains = opened(given.codebook, var or _gains_in(given.codebook))
        return ris.design_from_codebook(gains, tx_deg=angles[0], rx_deg=angles[1], surface=surface)
    if angles != (None, None):
        raise InputError("--tx-deg and --rx-deg belong to a measured --codebook given by itself")
    arrays = {name: opened(getattr(given, name), var if name == "phase1" else None) for name in sorted(named)}
    if named == {"patterns", "powers"}:
        return ris.design_from_powers(**arrays, surface=surface)
    if named == {"patterns", "powers_db"}:
        powers = from_db(read_values(arrays["powers_db"], "`powers_db`").real)
        return ris.design_from_powers(arrays["patterns"], powers, surface=surface)
    if "channel" not in named or named & {"powers", "powers_db"}:
        raise InputError(
            "give --channel with --incident or --phase1; or --patterns with --powers; "
            "or a measured --codebook"
        )
    if "incident" in named and "phase1" not in named and arrays["incident"].ndim == 3:
        arrays["phase1"] = arrays.pop("incident")
    return ris.design(**arrays, surface=surface, noise=noise)


def _gains_in(codebook: str | None) -> str | None:
    """Files that name their arrays hold a codebook's gains as gain_db."""
    return "gain_db" if Path(codebook or "").suffix.lower() in (".npz", ".mat", ".h5", ".hdf5") else None


@app.command()
@bundled
def sense(
    *,
    files: Files,
    noise: NoiseOptions,
    channel: Channel = None,
    direction: Annotated[
        str | None,
        array_option("--direction", "Or the antennas' response from phase 1, a row for each group."),
    ] = None,
    groups: Annotated[int | None, typer.Option(help="The recording has an axis of this many groups.")] = None,
    block: Annotated[
        int | None, typer.Option(help="Snapshots in one test; by default a whole capture.")
    ] = None,
    method: Annotated[str | None, typer.Option(help=listed(DETECTORS))] = None,
    pfa: Pfa = None,
    false_alarms_per_hour: FalseAlarmsPerHour = None,
    rate: Rate = None,
    format: Format = None,
    var: Var = None,
    jobs: Jobs = None,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Test phase-2 recordings, ([captures,] [groups,] antennas, snapshots), for a transmitter.

    NAME.noise.npy and NAME.channel.npy beside a recording stand for --noise and --channel.
    """
    import rfsense

    known = {"noise": noise.load(), "channel": opened(channel), "direction": opened(direction)}

    def work(file: str) -> "SenseResult":
        return rfsense.ris.sense(
            rfsense.open(file, format=format, sample_rate=rate, var=var),
            **known,
            groups=groups,
            block=block,
            method=method,
            pfa=pfa,
            false_alarms_per_hour=false_alarms_per_hour,
            progress=status.progress,
        )

    others = [file_of(text) for text in (noise.noise, channel, direction)]
    run_each(files, work, show_result, as_json, report=report, job="ris", other_inputs=others)


@app.command()
@bundled
def size(
    *,
    elements: Annotated[int | None, typer.Option(help="Elements of the surface, L.")] = None,
    snapshots: Annotated[int | None, typer.Option(help="Snapshots of both phases together.")] = None,
    pd: Annotated[float, typer.Option(help="The detection probability to reach.")] = 0.9,
    pfa: Pfa = None,
    method: Annotated[str, typer.Option(help=listed(SCHEMES))] = "beam-search",
    level: LevelOptions,
    surface: SurfaceOptions,
    scene: SceneOptions,
    seed: Seed = 0,
    jobs: Jobs = None,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Solve for whichever of elements, snapshots and SNR is left out.

    The surface is fully connected, like the paper's, unless --surface or --bits says otherwise.
    """
    from rfsense.ris.sensing.pipeline import DEFAULT_PFA
    from rfsense.ris.simulation import sizing

    if report:
        check_output(report, [file_of(surface.states)])
    result = sizing.size(
        scene.load(surface, elements),
        elements=elements,
        snapshots=snapshots,
        snr_db=level.snr_db,
        element_snr_db=level.element_level(),
        pd=pd,
        pfa=DEFAULT_PFA if pfa is None else pfa,
        method=method,
        seed=seed,
    )
    result = replace(result, warnings=result.warnings + level.warnings)
    emit(result, as_json)
    write_report(report, "ris", [result])


@bundled
def simulate(
    *,
    output: Output,
    elements: Annotated[int, typer.Option(help="Elements of the surface, L.")] = 64,
    snapshots: Annotated[int, typer.Option(help="Snapshots in the recording.")] = 1024,
    absent: Annotated[bool, typer.Option("--absent", help="Keep the transmitter silent.")] = False,
    level: LevelOptions,
    surface: SurfaceOptions,
    scene: SceneOptions,
    rate: Rate = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """A phase-2 recording through a surface, at an SNR of -20 dB unless told otherwise.

    Beside it go NAME.noise.npy, .channel.npy, .incident.npy, .direct.npy, .phase1.npy and .patterns.npy.
    """
    from rfsense.recordings.writing import write_recording
    from rfsense.ris.sensing.pipeline import companion
    from rfsense.ris.simulation import scene as simulation

    scenario, element = scene.load(surface, elements), level.element_level()
    snr_db = level.snr_db if element is None else element - scenario.element_snr_db(0)
    snr_db = simulation.DEFAULT_SNR_DB if snr_db is None else snr_db
    made = simulation.simulate(scenario, snr_db=None if absent else snr_db, snapshots=snapshots, seed=seed)
    write_recording(output, made.samples, sample_rate=rate)
    for role in ("noise", "channel", "incident", "direct", "phase1", "patterns"):
        write_recording(companion(output, role), getattr(made, role))
    save_truth(output, made.truth, as_json)
    for warning in level.warnings:
        tell(f"warning: {warning}")
