"""The presence pages: a verdict with its pictures, or an evaluation."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rfsense.core.types import Array
from rfsense.core.units import to_db
from rfsense.presence.paper.model import Model
from rfsense.presence.result import Detection, Evaluation, Position, PresenceResult, View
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

_MOST_PIXELS = 600
_SHOWN_HZ = 2.1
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
            "Left: everything that moves, as recorded, with any track in red. Right: its spectrum, once the "
            "radar's own motion is cancelled. Marks show the people found."
        )
        if result.view.places is None:
            blocks.append(
                Picture(
                    "How much the signal moves over time, and its spectrum.", _curves(result, result.view)
                )
            )
        else:
            blocks.append(Picture(caption, _maps(result, result.view, result.view.places)))
    if any(found.waveform is not None for found in result.detections):
        blocks.append(Picture("The chest's movement, of either sign. Pauses are shaded.", _waveforms(result)))
    if result.timeline:
        blocks.append(
            Picture(
                "Each step is judged on its own, but one within a pause keeps its person.", _timeline(result)
            )
        )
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


def _maps(result: PresenceResult, view: View, places: Array) -> Figure:
    figure = new_figure(height=4.4)
    over_time, over_rate = figure.subplots(1, 2, sharey=True)
    _draw_map(over_time, places, view.movement, (view.start_s, view.end_s))
    per_minute, spectrum = _spectrum(view)
    _draw_map(over_rate, places, spectrum, (per_minute[0] / 2, per_minute[-1] + per_minute[0] / 2))
    over_time.set(
        title="Range and time", xlabel="Time (s)", ylabel="Range (m)" if view.in_metres else "Range bin"
    )
    over_rate.set(title="Range and frequency", xlabel="Cycles a minute")
    for found in result.detections:
        track = [point for point in found.track if view.start_s <= point.time_s <= view.end_s]
        over_time.plot(
            [point.time_s for point in track],
            [_place(point) for point in track],
            ".",
            color=RED,
            markersize=3,
        )
        if found.breaths_per_minute is not None:
            over_rate.plot(
                found.breaths_per_minute, _place(found), "o", color=RED, fillstyle="none", markersize=22
            )
        elif not track:
            over_rate.axhline(_place(found), color=RED, linestyle=":")
    return figure


def _curves(result: PresenceResult, view: View) -> Figure:
    """What `_maps` shows, for a sensor without range."""
    figure = new_figure(height=3.2)
    over_time, over_rate = figure.subplots(1, 2)
    times = np.linspace(view.start_s, view.end_s, 2 * len(view.movement) + 1)[1::2]
    over_time.plot(times, to_db(view.movement.max(axis=1) + 1e-3), color=BLUE)
    over_time.set(title="Movement", xlabel="Time (s)", ylabel="dB over the noise")
    per_minute, spectrum = _spectrum(view)
    over_rate.plot(per_minute, to_db(spectrum.max(axis=1) + 1e-3), color=BLUE)
    over_rate.set(title="Spectrum", xlabel="Cycles a minute", ylabel="dB over the noise")
    for found in result.detections:
        if found.breaths_per_minute is not None:
            over_rate.axvline(found.breaths_per_minute, color=RED, linestyle=":")
    return figure


def _spectrum(view: View) -> tuple[Array, Array]:
    """Cycles a minute, and the power over the noise at each as (rates, cells)."""
    spectrum = view.spectrum
    floor = spectrum.floor if view.places is None else np.median(spectrum.floor)
    count = max(spectrum.index(_SHOWN_HZ), 2)
    return 30 * np.arange(1, count) / spectrum.duration_s, spectrum.power[1:count] / floor


def _draw_map(axes: Axes, places: Array, power: Array, span: tuple[float, float]) -> None:
    """Draw (steps, cells) in decibels, keeping the peaks where there are more than pixels."""
    steps, cells = (np.arange(0, size, -(-size // _MOST_PIXELS)) for size in power.shape)
    level = to_db(np.maximum.reduceat(np.maximum.reduceat(power, steps), cells, axis=1) + 1e-3)
    places = places[cells]
    gaps = np.diff(places) if len(places) > 1 else np.ones(1)
    edges = np.r_[places[0] - gaps[0] / 2, (places[1:] + places[:-1]) / 2, places[-1] + gaps[-1] / 2]
    top = max(float(level.max()), 20)
    mesh = axes.pcolormesh(
        np.linspace(*span, len(steps) + 1), edges, level.T, vmin=max(top - 45, 0), vmax=top
    )
    axes.figure.colorbar(mesh, ax=axes, label="dB over the noise")


def _place(found: Detection | Position) -> float:
    return found.range_bin or 0 if found.range_m is None else found.range_m


def _waveforms(result: PresenceResult) -> Figure:
    shown = [found for found in result.detections if found.waveform is not None][:_MOST_WAVEFORMS]
    figure = new_figure(height=0.7 + 1.4 * len(shown))
    panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    for axes, found in zip(panels, shown, strict=True):
        axes.plot(found.waveform_times_s, found.waveform, color=BLUE)
        for pause in found.pauses or ():
            axes.axvspan(pause.start_s, pause.end_s, color=RED, alpha=0.15)
        place = f"Bin {found.range_bin}" if found.range_m is None else f"{found.range_m:.2f} m"
        axes.set(yticks=[], ylabel="" if found.range_bin is None else place)
    panels[0].set_title("Chest movement, in arbitrary units")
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
    if result.view and result.view.places is None:
        ranges.set(ylabel="", yticks=[])
    elif result.view and result.view.places is not None:
        ranges.set_ylim(result.view.places.min(), result.view.places.max() + 1e-6)
    ranges.legend(loc="upper right", ncols=3, fontsize="small")
    rates.set(xlabel="Time (s)", ylabel="Breaths a minute", ylim=(0, 1.15 * max(rates.get_ylim()[1], 20)))
    return figure
