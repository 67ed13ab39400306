"""`rfsense spectrum sense` and `rfsense simulate sense`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rfsense.cli import options
from rfsense.cli.output import run_each, save_scene, show_result
from rfsense.cli.status import status
from rfsense.core.errors import InputError
from rfsense.core.files import check_output
from rfsense.spectrum.sensing.methods import HELP

if TYPE_CHECKING:
    from rfsense import Recording
    from rfsense.spectrum import SenseResult

_NOISE = "A noise-only recording from the same receiver. Without it, only changes are tested."
_OFDM = "Samples in an OFDM symbol and in its prefix, such as 64:16, for cyclic-prefix."

Block = Annotated[int, typer.Option("--block", metavar="M", help="Snapshots in one test.")]


def sense(
    files: options.Files,
    block: Block = 256,
    noise: Annotated[str | None, typer.Option("--noise", metavar="FILE", help=_NOISE)] = None,
    noise_var: Annotated[str | None, typer.Option(help="The array to use in the noise file.")] = None,
    noise_power: Annotated[float | None, typer.Option(help="The power of white noise, if known.")] = None,
    method: Annotated[str | None, typer.Option("--method", help=HELP)] = None,
    pfa: options.Pfa = None,
    false_alarms_per_hour: options.FalseAlarmsPerHour = None,
    template: Annotated[str | None, typer.Option(metavar="FILE", help="A waveform to look for.")] = None,
    ofdm: Annotated[str | None, typer.Option(metavar="SYMBOL:PREFIX", help=_OFDM)] = None,
    calibrate: Annotated[bool, typer.Option("--calibrate", help="Measure the threshold on --noise.")] = False,
    rate: options.Rate = None,
    file_format: options.Format = None,
    var: options.Var = None,
    jobs: options.Jobs = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Test whether each block of snapshots, from one antenna or several, holds a signal."""
    import rfsense

    symbol = _parse_ofdm(ofdm)
    if noise == "-":
        raise InputError("the noise reference cannot come from a pipe; save it to a file")

    def open_reference(path: str, file: str) -> Recording:
        """A noise file of the recording's kind is read in the same way."""
        alike = Path(path).suffix.lower() == Path(file).suffix.lower()
        own_format = not alike and rfsense.recordings.is_recording(path)
        array = noise_var or (var if alike else None)
        return rfsense.open(path, format=None if own_format else file_format, var=array, sample_rate=rate)

    def work(file: str) -> SenseResult:
        return rfsense.spectrum.sense(
            rfsense.open(file, format=file_format, sample_rate=rate, var=var),
            block,
            noise=None if noise is None else open_reference(noise, file),
            noise_power=noise_power,
            method=method,
            pfa=pfa,
            false_alarms_per_hour=false_alarms_per_hour,
            template=template,
            ofdm=symbol,
            calibrate=calibrate,
            jobs=jobs,
            progress=status.progress,
        )

    run_each(files, work, show_result, as_json, report=report, job="sense", other_inputs=(noise, template))


def _parse_ofdm(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    try:
        useful, prefix = map(int, text.split(":"))
    except ValueError:
        raise InputError(f"--ofdm takes two whole numbers, such as 64:16, not {text!r}") from None
    return useful, prefix


def simulate(
    output: options.Output,
    antennas: Annotated[int, typer.Option(help="Receiving antennas.")] = 4,
    block: Block = 256,
    blocks: Annotated[int, typer.Option(help="Blocks in the recording.")] = 400,
    snr_db: Annotated[float, typer.Option(help="Signal over noise at each antenna.")] = -5.0,
    occupancy: Annotated[float, typer.Option(help="The share of blocks with the transmitter on.")] = 0.3,
    gain_db: Annotated[float, typer.Option(help="The recording's gain over the noise reference's.")] = 0.0,
    ideal: Annotated[bool, typer.Option("--ideal", help="White, independent noise of unit power.")] = False,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """A transmitter that comes and goes, for `spectrum sense`, and a noise reference in NAME.noise.EXT."""
    from rfsense.recordings import write_recording
    from rfsense.spectrum import simulate_sensing

    check_output(output)
    scene = simulate_sensing(
        antennas, block, blocks, snr_db=snr_db, occupancy=occupancy, gain_db=gain_db, ideal=ideal, seed=seed
    )
    noise_path = output.with_suffix(f".noise{output.suffix or '.sigmf-meta'}")
    write_recording(noise_path, scene.noise, sample_rate=1e6)
    save_scene(
        output, scene.samples, {**scene.truth, "noise_file": noise_path.name}, as_json, sample_rate=1e6
    )
