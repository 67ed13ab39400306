"""The sections and figures of a measured design."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rfsense.studies.curves import Curves
from rfsense.studies.findings import Experiment, Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PANELS = 12


def report_curves(curves: Curves, keys: Sequence[str]) -> list[Experiment]:
    """One experiment for each table. `keys` are the columns that tell the cases apart."""
    from rfsense.studies.figures import curve_figure, ratio_figure

    experiments = []
    if curves.required_snr:
        text = (
            "The SNR in dB at which each detector reaches the detection probability, with its 95% interval."
        )
        figures = _required_snr_figures(curves.required_snr, keys)
        experiments.append(Experiment("Required SNR", text, {"required-snr": curves.required_snr}, figures))
    if curves.pd:
        shown, note = _first_panels(curves.pd, [*keys, "pfa"])
        figure = curve_figure(shown, "snr_db", "pd", "detector", [*keys, "pfa"])
        text = f"All detectors and SNRs see the same draws. Bands are 95% intervals.{note}"
        experiments.append(Experiment("Detection against SNR", text, {"pd": curves.pd}, {"pd": figure}))
    if curves.roc:
        shown, note = _first_panels(_at_middling_snr(curves, keys), keys)
        figure = curve_figure(shown, "pfa", "pd", "detector", [*keys, "snr_db"], log_x=True)
        text = (
            f"Both rates are measured. The figure takes the SNR nearest to Pd 0.5; the table has all.{note}"
        )
        experiments.append(Experiment("ROC", text, {"roc": curves.roc}, {"roc": figure}))
    shown, note = _first_panels(curves.false_alarms, keys)
    text = f"The rate of each threshold on noise-only trials that had no part in setting it.{note}"
    tables, figures = {"false-alarms": curves.false_alarms}, {"false-alarms": ratio_figure(shown, keys)}
    return [*experiments, Experiment("Achieved false-alarm rate", text, tables, figures, (), curves.warnings)]


def _required_snr_figures(rows: Sequence[Row], keys: Sequence[str]) -> dict[str, "Figure"]:
    """Required SNR against the last varied setting, if there is one."""
    from rfsense.studies.figures import curve_figure

    if not keys or all(row["required_snr_db"] is None for row in rows):
        return {}
    panels = [*keys[:-1], "pfa", "pd"]
    shown = _first_panels(rows, panels)[0]
    return {"required-snr": curve_figure(shown, keys[-1], "required_snr_db", "detector", panels)}


def _case(row: Row, keys: Sequence[str]) -> str:
    return repr([row[key] for key in keys])


def _first_panels(rows: Sequence[Row], keys: Sequence[str]) -> tuple[list[Row], str]:
    cases = list(dict.fromkeys(_case(row, keys) for row in rows))
    note = f" The figure shows {_MOST_PANELS} of {len(cases)} cases." if len(cases) > _MOST_PANELS else ""
    return [row for row in rows if _case(row, keys) in cases[:_MOST_PANELS]], note


def _at_middling_snr(curves: Curves, keys: Sequence[str]) -> list[Row]:
    """The ROC rows of each case at the SNR where its detectors are, taken together, nearest to Pd 0.5."""
    distances: dict[str, dict[float, float]] = {}
    for row in curves.pd:
        by_snr = distances.setdefault(_case(row, keys), {})
        by_snr[row["snr_db"]] = by_snr.get(row["snr_db"], 0) + (row["pd"] - 0.5) ** 2
    chosen = {case: min(by_snr, key=by_snr.__getitem__) for case, by_snr in distances.items()}
    return [row for row in curves.roc if row["snr_db"] == chosen[_case(row, keys)]]
