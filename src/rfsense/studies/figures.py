"""Curves with their intervals, drawn from table rows."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from rfsense.core.tables import readable
from rfsense.core.types import Array
from rfsense.report.page import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, literal, new_figure
from rfsense.studies.findings import Row

_COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, GREY, "#56b4e9", "black")
_MARKERS = "os^vDPX<>"
_DASHES = ("-", "--", ":", "-.")
_MOST_PANELS_ACROSS = 3
_MOST_MARKERS = 25
_LABELS = {
    "snr_db": "SNR (dB)",
    "required_snr_db": "required SNR (dB)",
    "pd": "detection probability",
    "pfa": "false-alarm probability",
    "ratio": "achieved ÷ requested",
}

Keys = str | Sequence[str] | None


def curve_figure(
    rows: Sequence[Row],
    x: str,
    y: str,
    by: Keys = None,
    panels: Keys = None,
    *,
    log_x: bool = False,
    log_y: bool = False,
    labels: Mapping[str, str] | None = None,
) -> Figure:
    """Draw one column of a table against another, with its confidence band.

    Lines differ in marker and dashes too, so that they survive printing in grey.

    Args:
        rows: The table, as a dictionary for each row.
        x: The column along the horizontal axis.
        y: The column along the vertical axis. Its band is in `y_low` and `y_high`, where the rows have them.
        by: The column or columns whose values each get a line; one line by default.
        panels: The column or columns whose values each get a panel; one panel by default.
        log_x: Make the horizontal axis logarithmic; False by default.
        log_y: Make the vertical axis logarithmic; False by default.
        labels: The axes' labels by column; the columns' names by default.

    Returns:
        A figure that needs no display.
    """
    names = _LABELS | dict(labels or {})
    groups = _grouped(rows, panels)
    styles = {name: index for index, name in enumerate(_grouped(rows, by))}
    figure, grid = _panels(groups, 3.2, sharey=True)
    lines = {}
    for axes, group in zip(grid, groups.values(), strict=True):
        axes.set(xscale="log" if log_x else "linear", yscale="log" if log_y else "linear")
        for name, line in _grouped(group, by).items():
            lines[name] = _draw(axes, line, x, y, styles[name])
        axes.set_xlabel(literal(names.get(x, x.replace("_", " "))))
        if axes.get_subplotspec().is_first_col():
            axes.set_ylabel(literal(names.get(y, y.replace("_", " "))))
    if by:
        figure.legend(lines.values(), map(literal, lines), loc="outside right center", frameon=False)
    return figure


def ratio_figure(rows: Sequence[Row], panels: Keys = None) -> Figure:
    """Each detector's achieved ÷ requested rate with its interval, a marker for each `pfa`.

    A detector with no false alarm at all has only a bar, which ends at its upper bound.
    """
    groups, rates = _grouped(rows, panels), list(_grouped(rows, "pfa"))
    names = list(_grouped(rows, "detector"))
    figure, grid = _panels(groups, 0.7 + len(names) * (0.12 + 0.06 * len(rates)), sharex=True, sharey=True)
    figure.set_figwidth(figure.get_figwidth() + 0.05 * max(map(len, names)))
    least = min(0.5, *(row["ratio"] or row["ratio_high"] for row in rows)) / 1.5
    markers = {}
    for axes, group in zip(grid, groups.values(), strict=True):
        for rate, points in _grouped(group, "pfa").items():
            style = rates.index(rate)
            shift = 0.6 * ((style + 0.5) / len(rates) - 0.5)
            places = [names.index(row["detector"]) + shift for row in points]
            ratio, low, high = _with_interval(points, "ratio")
            colour, marker = _COLOURS[style % len(_COLOURS)], _MARKERS[style % len(_MARKERS)]
            axes.hlines(places, np.maximum(low, least), high, color=colour)
            (markers[rate],) = axes.plot(
                np.where(ratio > 0, ratio, np.nan), places, marker, color=colour, ms=4
            )
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_yticks(range(len(names)), map(literal, names))
        axes.set(xscale="log", xlabel=_LABELS["ratio"], ylim=(len(names) - 0.5, -0.5))
    grid[0].set_xlim(least, 1.2 * max(2, *(row["ratio_high"] for row in rows)))
    grid[0].xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    grid[0].xaxis.set_major_locator(
        LogLocator(subs=(1, 2, 5) if grid[0].get_xlim()[1] < 300 * least else (1,))
    )
    figure.legend(markers.values(), markers, loc="outside right center", frameon=False)
    return figure


def _panels(groups: Mapping[str, Any], height: float, **sharing: Any) -> tuple[Figure, list[Any]]:
    """A figure with a titled panel for each group."""
    across = 2 if len(groups) == 4 else min(len(groups), _MOST_PANELS_ACROSS)
    down = math.ceil(len(groups) / across)
    figure = new_figure(2.4 + 4.2 * across**0.75, 0.5 + (height + 0.3) * down)
    grid = list(figure.subplots(down, across, squeeze=False, **sharing).ravel())
    for axes, title in zip(grid, groups, strict=False):
        axes.set_title(literal(title), fontsize="medium")
        axes.tick_params(labelbottom=True)
        axes.grid(alpha=0.3)
    for axes in grid[len(groups) :]:
        axes.remove()
    return figure, grid[: len(groups)]


def _with_interval(rows: Sequence[Row], name: str) -> list[Array]:
    return [np.array([row.get(name + end) for row in rows], float) for end in ("", "_low", "_high")]


def _grouped(rows: Sequence[Row], keys: Keys) -> dict[str, list[Row]]:
    """Rows under a caption made of their values in the columns `keys`, in order of first appearance."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        captions = [_caption(key, row.get(key)) for key in ([keys] if isinstance(keys, str) else keys or ())]
        groups.setdefault(", ".join(filter(None, captions)), []).append(row)
    return groups


def _caption(key: str, value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if key.endswith("_db"):
        return f"{key.removesuffix('_db').replace('_', ' ').replace('snr', 'SNR')} {readable(value)} dB"
    return f"{key.replace('_', ' ')} = {readable(value)}"


def _draw(axes: Axes, rows: Sequence[Row], x: str, y: str, style: int) -> Any:
    if not isinstance(rows[0][x], str):
        rows = sorted(rows, key=lambda row: (row[x], row[y] or 0))
    along = [literal(row[x]) if isinstance(row[x], str) else row[x] for row in rows]
    value, low, high = _with_interval(rows, y)
    if axes.get_yscale() == "log":
        value[value <= 0] = low[low <= 0] = np.nan
    colour = _COLOURS[style % len(_COLOURS)]
    if np.isfinite(low + high).sum() > 1:
        axes.fill_between(along, low, high, color=colour, alpha=0.18, linewidth=0)
    else:
        axes.vlines(along, low, high, color=colour)
    (line,) = axes.plot(
        along,
        value,
        color=colour,
        linestyle=_DASHES[(style + style // len(_COLOURS)) % len(_DASHES)],
        marker=_MARKERS[style % len(_MARKERS)],
        markersize=4,
        markevery=math.ceil(len(rows) / _MOST_MARKERS),
    )
    return line
