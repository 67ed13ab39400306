"""The radar page: where the targets are, and whether the false-alarm rate holds on this data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rfsense.core.types import Array
from rfsense.core.units import to_db
from rfsense.radar.pipeline.diagnostics import LEAST_EXPECTED
from rfsense.radar.results import RadarResult
from rfsense.report.page import (
    BLUE,
    GREY,
    MOST_ROWS,
    ORANGE,
    RED,
    Facts,
    Picture,
    Section,
    Table,
    detection_facts,
    new_figure,
)
from rfsense.stats.rates import rate_interval

_MOST_MARKED, _MOST_POINTS = 200, 50_000
_DYNAMIC_RANGE_DB = 70


def section(result: RadarResult) -> Section:
    """Facts, maps, the measured tail and the strongest targets."""
    facts = result.facts() | detection_facts(result)
    position = "Time" if result.overview.over_time else "Range"
    reading = "Rings mark the targets"
    reading += f", the first {_MOST_MARKED}." if len(result.targets) > _MOST_MARKED else "."
    blocks: list[str | Facts | Table | Picture] = [Facts(facts), _setup_text(result)]
    if result.setup.chain == "frames" and np.isfinite(result.targets[:_MOST_POINTS].columns()["x_m"]).any():
        blocks.append(Picture("The targets of all frames, seen from above.", cloud_figure(result)))
    if result.targets and result.blocks > 1 and result.ranges > 1:
        blocks.append(Picture("The targets' range against time.", history_figure(result)))
    blocks.append(Picture(f"{position}-Doppler maps. {reading}", range_doppler_figure(result)))
    if len(result.overview.angle_power) > 1:
        blocks.append(Picture("Angle-Doppler maps, over all range cells.", angle_doppler_figure(result)))
    blocks.append(Picture(_tail_text(result), tail_figure(result)))
    blocks += result.display_tables(MOST_ROWS)
    return Section("Radar", blocks, result.source, result.warnings)


def _setup_text(result: RadarResult) -> str:
    setup = result.setup
    if setup.chain == "frames":
        return (
            f"Range cells: {result.ranges:,}. Frames of {setup.cpi} chirps and {setup.dimension} antennas: "
            f"{result.blocks:,}. Steering vectors: {result.steering_vectors:,}. Each test is judged against the "
            "noise at its range and angle, and against any clutter beside it."
        )
    space = f"all {setup.dimension} channels"
    if setup.doppler_bins is not None:
        space = f"{setup.doppler_bins} × {setup.beams} Doppler bins and beams"
    return (
        f"Range cells: {result.ranges:,}. Blocks of {setup.cpi} pulses: {result.blocks:,}. Steering vectors: "
        f"{result.steering_vectors:,}. Each test uses {space}, and {setup.training_cells} "
        f"training cells{' of ' + setup.training if setup.training else ''}, {setup.spacing} apart in "
        f"{setup.train_along}, beyond {setup.guard_cells} guard cells."
    )


def cloud_figure(result: RadarResult) -> Figure:
    """The point cloud from above, with the radar at the origin."""
    figure, targets = new_figure(7, 5.5), result.targets[:_MOST_POINTS].columns()
    axes = figure.subplots()
    _draw_points(axes, result, targets["x_m"], targets["y_m"], targets)
    axes.plot(0, 0, "^", color="black", markersize=9, label="Radar")
    axes.set(xlabel="x, across (m)", ylabel="y, ahead (m)")
    axes.set_aspect("equal", "datalim")
    axes.legend(loc="lower right")
    return figure


def history_figure(result: RadarResult) -> Figure:
    """Each target's range against its frame's time."""
    figure, targets = new_figure(11, 4), result.targets[:_MOST_POINTS].columns()
    axes = figure.subplots()
    times, across = targets["start_s"], "Time (s)"
    if not np.isfinite(times).all():
        times, across = targets["block"], "Block"
    ranges, up = targets["range_m"], "Range (m)"
    if not np.isfinite(ranges).all():
        ranges, up = targets["range"], "Range cell"
    _draw_points(axes, result, times, ranges, targets)
    axes.set(xlabel=across, ylabel=up)
    return figure


def _draw_points(axes: Axes, result: RadarResult, x: Array, y: Array, targets: dict[str, Array]) -> None:
    """Movers coloured by their speed, and what stands still in grey. Strong targets are larger."""
    speed = targets["velocity_m_s"] if result.units.speed else targets["doppler"]
    moves, sizes = np.nan_to_num(targets["doppler"]) != 0, np.clip(targets["snr_db"] - 5, 6, 45)
    if not moves.all():
        axes.scatter(x[~moves], y[~moves], sizes[~moves], color=GREY, alpha=0.5, linewidths=0, label="Still")
    if moves.any():
        fastest = np.quantile(np.abs(speed[moves]), 0.98)
        style: dict[str, Any] = {"cmap": "coolwarm", "vmin": -fastest, "vmax": fastest, "linewidths": 0.3}
        points = axes.scatter(x[moves], y[moves], sizes[moves], speed[moves], edgecolors="black", **style)
        label = "Velocity (m/s)" if result.units.speed else "Doppler (cycles per pulse)"
        axes.figure.colorbar(points, pad=0.01, label=label)


def range_doppler_figure(result: RadarResult) -> Figure:
    """Power and evidence over range (or time, for a single cell) and Doppler."""
    view, units, marked = result.overview, result.units, result.targets[:_MOST_MARKED].columns()
    if view.over_time:
        start, step, label = 0.0, units.block_s, "Time (s)" if units.block_s else "Block"
    else:
        start, step = units.range_start if units.bin_length else 0.0, units.bin_length
        label = "Range (m)" if step else "Range cell"
    ends = start + (step or 1) * np.array([-0.5, view.positions - 0.5])
    places = start + (step or 1) * marked["block" if view.over_time else "range"]
    return _maps(result, view.power, view.evidence, ends, places, label)


def angle_doppler_figure(result: RadarResult) -> Figure:
    """Power and evidence over spatial frequency and Doppler."""
    view, marked = result.overview, result.targets[:_MOST_MARKED].columns()
    ends, label = _frequency_ends(len(view.angle_power)), "Spatial frequency (cycles per element)"
    return _maps(result, view.angle_power, view.angle_evidence, ends, marked["spatial_frequency"], label)


def _frequency_ends(pixels: int) -> Array:
    return np.asarray(np.array([-0.5, 0.5]) - (0.5 / pixels if pixels > 1 else 0))


def _maps(
    result: RadarResult, power: Array, evidence: Array, ends: Array, places: Array, label: str
) -> Figure:
    speed = result.units.speed or 1
    extent = (*ends, *(speed * _frequency_ends(power.shape[1])))
    dopplers = speed * np.nan_to_num(result.targets[:_MOST_MARKED].columns()["doppler"])
    level = np.maximum(to_db(power / power.max()), -_DYNAMIC_RANGE_DB)
    decades, threshold = evidence / np.log(10), 1 - np.log10(result.pfa)
    darkest = np.clip(decades.max(), threshold, 3 * threshold)
    power_title = "Power (dB)" if result.setup.chain == "frames" else "Power before adaptation (dB)"
    panels: list[tuple[Array, str, dict[str, Any]]] = [
        (level, power_title, {"cmap": "viridis"}),
        (decades, "Strongest test (−log₁₀ p)", {"cmap": "Greys", "vmin": 0, "vmax": darkest}),
    ]
    figure = new_figure(11, 4)
    for axes, (values, title, style) in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        image = axes.imshow(
            values.T, origin="lower", aspect="auto", extent=extent, interpolation="nearest", **style
        )
        figure.colorbar(image, pad=0.01)
        axes.scatter(
            places, dopplers, s=130, facecolors="none", edgecolors=RED, linewidths=1.3, clip_on=False
        )
        axes.set(title=title, xlabel=label, xlim=extent[:2], ylim=extent[2:])
    figure.axes[0].set_ylabel("Velocity (m/s)" if result.units.speed else "Doppler (cycles per pulse)")
    return figure


def _tail_text(result: RadarResult) -> str:
    fitted = " The law was fitted to this data's bulk; below about 5e-3 it is extrapolated."
    return (
        "The share of all tests that pass each threshold, with a 95% band for independent tests. Where the rate "
        "holds the curve follows the diagonal, until targets lift it. This data can show rates down to "
        f"{_floor(result):.1g}, where {LEAST_EXPECTED} false alarms are expected.{fitted * result.setup.recalibrate}"
    )


def _floor(result: RadarResult) -> float:
    return min(LEAST_EXPECTED / result.tests, 0.5)


def tail_figure(result: RadarResult) -> Figure:
    """The measured tail of the statistic against its law."""
    figure = new_figure(7, 4)
    _draw_tail(figure.subplots(), result)
    return figure


def _draw_tail(axes: Axes, result: RadarResult) -> None:
    rates, passed = result.overview.exceedances()
    lowest = min(result.pfa, 1 / result.tests) / 3
    shown = (rates >= lowest) & (passed > 0)
    rates, passed = rates[shown], passed[shown]
    axes.plot([1, lowest], [1, lowest], color=GREY, linestyle="--", label="The law")
    axes.fill_between(rates, *rate_interval(passed, result.tests), color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(rates, passed / result.tests, color=BLUE, label="Measured, targets included")
    axes.axvline(result.pfa, color=ORANGE, label="Requested")
    axes.axvspan(lowest, _floor(result), color=GREY, alpha=0.12, linewidth=0, label="Too few tests to show")
    axes.set(xscale="log", yscale="log", xlim=(1, lowest), ylim=(lowest, 1))
    axes.set(xlabel="False-alarm rate of the threshold", ylabel="Share of tests that pass")
    axes.legend(loc="lower left")
