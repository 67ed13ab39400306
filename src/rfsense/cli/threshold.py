"""`rfsense threshold`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rfsense.cli import options
from rfsense.cli.output import emit, say
from rfsense.core.errors import InputError, naming

if TYPE_CHECKING:
    from rfsense.stats import Calibration, Threshold

_DETECTOR = (
    "energy, estimated-energy, matched-subspace, ca-cfar, go-cfar, so-cfar, os-cfar, nmf, kelly, amf, ace, "
    "rao, tyler-ace-power, max-eigenvalue, scaled-max-eigenvalue, eigenvalue-ratio, roy, sphericity, "
    "hadamard, whitened-eigenvalue, ris-glrt, ris-energy; or calibrated, with --from."
)
_SIGNAL = "The signal for a Pd: constant, gaussian, or swerling0 to swerling4."
_FROM = "Target-free values of your statistic (.npy, .csv, .mat ...), or a saved calibration (.json)."


def threshold(
    detector: Annotated[str, typer.Argument(help=_DETECTOR)],
    pfa: options.Pfa = None,
    n: Annotated[float | None, options.quantity("--n", "Channels; for energy, samples or pulses.")] = None,
    m: Annotated[float | None, options.quantity("--m", "Snapshots in a test (or in a group).")] = None,
    k: Annotated[float | None, options.quantity("--k", "Training vectors or reference cells.")] = None,
    p: Annotated[int | None, typer.Option("--p", help="Rank of the signal subspace; 1 by default.")] = None,
    t: Annotated[int | None, typer.Option("--t", help="Rank of the interference; 0 by default.")] = None,
    r: Annotated[int | None, typer.Option("--r", help="Rank of the cell that os-cfar uses.")] = None,
    g: Annotated[int | None, typer.Option("--g", help="Groups of a reconfigurable surface.")] = None,
    cells: Annotated[float | None, options.quantity("--cells", "Cells in the scene.")] = None,
    pulses: Annotated[int | None, typer.Option("--pulses", help="Pulses summed in each CFAR cell.")] = None,
    signal: Annotated[str | None, typer.Option("--signal", help=_SIGNAL)] = None,
    snr_db: Annotated[float | None, typer.Option("--snr-db", help="Also give the Pd at this SNR.")] = None,
    pd: Annotated[float | None, typer.Option("--pd", help="Also give the SNR that this Pd needs.")] = None,
    false_alarms_per_hour: options.FalseAlarmsPerHour = None,
    rate: Annotated[float | None, options.quantity("--rate", "Tests a second, for a rate per hour.")] = None,
    values: Annotated[str | None, typer.Option("--from", metavar="FILE", help=_FROM)] = None,
    var: options.Var = None,
    lower_tail: Annotated[bool, typer.Option("--lower-tail", help="Small values mean a target.")] = False,
    save: Annotated[Path | None, typer.Option(metavar="FILE.json", help="Save the calibration.")] = None,
    as_json: options.Json = False,
) -> None:
    """The threshold for a false-alarm rate, with the Pd at an SNR or the SNR for a Pd."""
    from rfsense import stats
    from rfsense.core.checks import check_positive, resolve_pfa

    if rate is not None:
        check_positive(rate, "--rate")
    pfa = resolve_pfa(pfa, false_alarms_per_hour, rate, default=1e-3)
    given = dict(n=n, m=m, k=k, p=p, t=t, r=r, g=g, cells=cells, pulses=pulses, signal=signal)  # noqa: C408
    parameters: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if detector != "calibrated":
        if values or var or lower_tail or save:
            raise InputError("--from, --var, --lower-tail and --save go with `rfsense threshold calibrated`")
        result = stats.threshold(detector, pfa, snr_db=snr_db, pd=pd, **parameters)
    elif values is None:
        raise InputError("a calibrated threshold needs target-free values of the statistic; give --from FILE")
    else:
        with naming(values):
            calibration = _calibration(values, var, lower_tail)
            result = stats.threshold(calibration, pfa, snr_db=snr_db, pd=pd, **parameters)
        if save:
            _save(calibration, save, values)
    emit(result, as_json, _show)


def _calibration(file: str, var: str | None, lower_tail: bool) -> Calibration:
    import rfsense
    from rfsense import stats

    if Path(file).suffix.lower() != ".json":
        return stats.calibrate(rfsense.open(file, var=var), lower_tail=lower_tail)
    saved = stats.load_calibration(file)
    if lower_tail and not saved.lower_tail:
        raise InputError("this calibration was saved for large values; leave out --lower-tail")
    return saved


def _save(calibration: Calibration, path: Path, source: str) -> None:
    if path.suffix.lower() != ".json":
        raise InputError(f"a calibration is saved as JSON; give --save a name ending in .json, not {path}")
    calibration.save(path, inputs=(source,))


def _show(result: Threshold) -> None:
    say(result.headline())
    for label, value in result.facts().items():
        say(f"{label:<11}{value}")
