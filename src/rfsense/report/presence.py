"""The presence pages: a verdict with its pictures, or an evaluation."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rfsense.core.types import Array
from rfsense.core.units import to_db
from rfsense.presence.detection.spectrum import Spectrum
from rfsense.presence.paper.model import Model
from rfsense.presence.result import Detection, Evaluation, PresenceResult, View
from rfsense.report.learning import draw_confusion, draw_roc
from rfsense.report.page import (
    BLUE,
    GREEN,
    GREY,
    MOST_ROWS,
    ORANGE,
    RED,
    Facts,
    Picture,
    Section,
    Table,
    new_figure,
)
from rfsense.signals.series import squared

_MOST_PIXELS = 600
_SHOWN_HZ = 1.5
_MOST_WAVEFORMS = 4


def section(result: PresenceResult | Evaluation | Model) -> Section:
    """The part of a page for one result."""
    if isinstance(result, Evaluation):
        return _evaluation(result)
    if isinstance(result, Model):
        return Section("Presence", [Facts(result.facts())], None, result.warnings)
    blocks: list[str | Facts | Table | Picture] = [
        Facts(result.facts()),
        f"{result.summary[0].upper()}{result.summary[1:]}.",
    ]
    tables = result.display_tables(MOST_ROWS)
    blocks += tables[:1]
    if result.view:
        caption = (
            "Left: everything that moves, as recorded. Right: its spectrum, once the "
            "radar's own motion is cancelled. Marks show the people found."
        )
        blocks.append(Picture(caption, _maps(result, result.view)))
        if any(found.waveform is not None for found in result.detections):
            blocks.append(Picture("The chest's movement, of either sign.", _waveforms(result, result.view)))
    if result.timeline:
        blocks.append(Picture("Each step of the timeline is judged on its own.", _timeline(result)))
    return Section("Presence", [*blocks, *tables[1:]], result.source, result.warnings)


def _evaluation(result: Evaluation) -> Section:
    figure = new_figure()
    left, right = figure.subplots(1, 2)
    draw_confusion(left, result.matrix)
    draw_roc(right, {result.method: result.roc})
    picture = Picture(f"The confusion matrix and the ROC, counted in {result.unit}s.", figure)
    return Section(
        "Presence", [Facts(result.scores()), f"{result.summary}.", picture], result.source, result.warnings
    )


def _maps(result: PresenceResult, view: View) -> Figure:
    figure = new_figure(height=4.4)
    over_time, over_rate = figure.subplots(1, 2, sharey=True)
    duration_s = view.recorded.duration_s
    _draw_map(over_time, view, _movement(view.recorded), (view.start_s, view.start_s + duration_s))
    count = view.steadied.index(_SHOWN_HZ)
    spectrum = view.steadied.power[1:count] / np.median(view.steadied.floor)
    _draw_map(over_rate, view, spectrum, (15 / duration_s, 30 * (count - 0.5) / duration_s))
    over_time.set(
        title="Range and time", xlabel="Time (s)", ylabel="Range (m)" if view.in_metres else "Range bin"
    )
    over_rate.set(title="Range and frequency", xlabel="Cycles a minute")
    for found in result.detections:
        if found.breaths_per_minute is None:
            over_rate.axhline(_place(found), color=RED, linestyle=":")
        else:
            over_rate.plot(
                found.breaths_per_minute, _place(found), "o", color=RED, fillstyle="none", markersize=22
            )
    return figure


def _movement(spectrum: Spectrum) -> Array:
    series = spectrum.series()
    return squared(series - series.mean(axis=0)) / float(np.median(spectrum.floor) * len(series))


def _draw_map(axes: Axes, view: View, power: Array, span: tuple[float, float]) -> None:
    """Draw (steps, cells) in decibels, keeping the peaks where there are more than pixels."""
    steps, cells = (np.arange(0, size, -(-size // _MOST_PIXELS)) for size in power.shape)
    level = to_db(np.maximum.reduceat(np.maximum.reduceat(power, steps), cells, axis=1) + 1e-3)
    places = view.places[cells]
    gaps = np.diff(places) if len(places) > 1 else np.ones(1)
    edges = np.r_[places[0] - gaps[0] / 2, (places[1:] + places[:-1]) / 2, places[-1] + gaps[-1] / 2]
    top = max(float(level.max()), 20)
    mesh = axes.pcolormesh(
        np.linspace(*span, len(steps) + 1), edges, level.T, vmin=max(top - 45, 0), vmax=top
    )
    axes.figure.colorbar(mesh, ax=axes, label="dB over the noise")


def _place(found: Detection) -> float:
    return found.range_bin if found.range_m is None else found.range_m


def _waveforms(result: PresenceResult, view: View) -> Figure:
    shown = [(found, found.waveform) for found in result.detections if found.waveform is not None][
        :_MOST_WAVEFORMS
    ]
    figure = new_figure(height=0.7 + 1.4 * len(shown))
    panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    for axes, (found, waveform) in zip(panels, shown, strict=True):
        axes.plot(
            view.start_s + np.linspace(0, view.recorded.duration_s, len(waveform)), waveform, color=BLUE
        )
        axes.set(yticks=[], ylabel=f"{found.range_m:.2f} m" if view.in_metres else f"Bin {found.range_bin}")
    panels[-1].set_xlabel("Time (s)")
    return figure


def _timeline(result: PresenceResult) -> Figure:
    figure = new_figure(height=3.2)
    ranges, rates = figure.subplots(2, sharex=True)
    colours = {"detected": GREEN, "not-detected": GREY, "cannot-tell": ORANGE}
    for status, colour in colours.items():
        if spans := [
            (step.start_s, step.end_s - step.start_s) for step in result.timeline if step.status == status
        ]:
            shade = {"color": colour, "alpha": 0.2, "label": status.replace("-", " ")}
            ranges.broken_barh(spans, (0, 1), transform=ranges.get_xaxis_transform(), **shade)
    seen = [((step.start_s + step.end_s) / 2, found) for step in result.timeline for found in step.detections]
    times = [time for time, _ in seen]
    ranges.plot(times, [_place(found) for _, found in seen], "o", color=BLUE)
    rates.plot(times, [found.breaths_per_minute or np.nan for _, found in seen], "o", color=BLUE)
    in_metres = result.view is not None and result.view.in_metres
    ranges.set(ylabel="Range (m)" if in_metres else "Range bin", xlim=(0, result.duration_s))
    if result.view:
        ranges.set_ylim(result.view.places.min(), result.view.places.max() + 1e-6)
    ranges.legend(loc="upper right", ncols=3, fontsize="small")
    rates.set(xlabel="Time (s)", ylabel="Breaths a minute", ylim=(0, 1.15 * max(rates.get_ylim()[1], 20)))
    return figure
