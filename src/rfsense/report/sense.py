"""The page of `spectrum sense`: the statistic over time against its threshold, and the occupancy."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rfsense.core.types import Array
from rfsense.report.page import (
    BLUE,
    GREY,
    MOST_ROWS,
    RED,
    Facts,
    Picture,
    Section,
    Table,
    detection_facts,
    new_figure,
)
from rfsense.spectrum.sensing.result import SenseResult

_MOST_POINTS = 4000
_OCCUPANCY_BINS = 100
_NOISE = {
    "known": "The noise power was given.",
    "reference": "The noise was taken from a separate noise-only recording.",
    "learnt": "The noise was learnt from the quietest blocks, so the occupancy counts only what changes.",
    "blind": "The test needs no noise level, and takes the noise to be white.",
}


def section(result: SenseResult) -> Section:
    """Draw a sensing result."""
    side = "below" if result.lower_tail else "above"
    blocks: list[str | Facts | Table | Picture] = [
        Facts(result.facts() | detection_facts(result)),
        f"One test is a block of {result.block:,} snapshots. {_NOISE[result.noise]}",
        Picture(f"Blocks {side} the threshold are flagged. Underneath, the share flagged.", _figure(result)),
    ]
    blocks += result.display_tables(MOST_ROWS)
    return Section("Sensing", blocks, result.source, result.warnings)


def _figure(result: SenseResult) -> Figure:
    figure = new_figure(10, 5.2)
    top, bottom = figure.subplots(2, 1, sharex=True, height_ratios=(3, 1))
    values, several = result.statistics.ravel(), len(result.statistics) > 1
    flagged = result.law.detects(values, result.pfa)
    if several:
        step, label = 1.0, "Block, captures end to end"
    elif result.sample_rate:
        step, label = result.block / result.sample_rate, "Time (s)"
    else:
        step, label = 1.0, "Block"
    _draw_statistic(top, result, values, step)
    edges = np.linspace(0, values.size, min(_OCCUPANCY_BINS, values.size) + 1).round().astype(int)
    shares = np.add.reduceat(flagged, edges[:-1], dtype=int) / np.diff(edges)
    bottom.stairs(shares, edges * step, fill=True, color=RED)
    bottom.yaxis.set_major_formatter(PercentFormatter(1))
    bottom.set(xlabel=label, ylabel="Occupancy", ylim=(0, 1.05), xlim=(0, values.size * step))
    return figure


def _draw_statistic(axes: Axes, result: SenseResult, values: Array, step: float) -> None:
    """Every block, or for a long recording the least and greatest of each stretch."""
    places = np.arange(values.size) + 0.5
    if values.size > _MOST_POINTS:
        starts = np.linspace(0, values.size, _MOST_POINTS // 2, endpoint=False).astype(int)
        values = np.concatenate([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)])
        places = np.tile(places[starts], 2)
    flagged = result.law.detects(values, result.pfa)
    for chosen, colour, label in ((~flagged, BLUE, "not flagged"), (flagged, RED, "flagged")):
        axes.plot(places[chosen] * step, values[chosen], ".", markersize=4, color=colour, label=label)
    axes.axhline(result.threshold, color=GREY, linestyle="--", label=f"threshold, pfa {result.pfa:.3g}")
    shown = np.append(values[values > 0], result.threshold)
    if result.method == "whitened-energy":  # −ln p, which in noise comes close to zero
        axes.set(yscale="symlog", ylim=(0, 2 * shown.max()))
    elif shown.max() > 30 * shown.min() > 0:
        axes.set_yscale("log")
    axes.set_ylabel(f"Statistic ({result.method})")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False)
