"""The page of a scan: the spectrogram with its events, the noise floor, occupancy, and the lists."""

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from rfsense.core.types import Array
from rfsense.report import page
from rfsense.report.page import Facts, Picture, Section, Table
from rfsense.spectrum.scanning.result import Event, ScanResult, carrier_table, event_table

#: More boxes than this would hide the picture; the strongest are drawn.
_MOST_BOXES = 5000


def section(result: ScanResult) -> Section:
    """Draw a scan."""
    facts = result.facts() | page.detection_facts(result)
    impulses = [
        (f"{i.start_s:.6f}", 1e6 * (i.end_s - i.start_s), i.snr_db) for i in result.impulses[: page.MOST_ROWS]
    ]
    blocks: list[str | Facts | Table | Picture] = [
        Facts(facts),
        Picture(
            "Transmissions are boxed in white, with a margin so that the smallest show; what was folded into "
            "one is dashed. Steady carriers are boxed in orange, and orange marks along the top are impulses.",
            spectrogram(result),
        ),
        *_close_ups(result),
        Picture(
            "What is there when nothing transmits, and how much of the time each band is in use.",
            _bands(result),
        ),
        event_table("Transmissions", result.detections, page.MOST_ROWS),
        carrier_table(result, page.MOST_ROWS),
        event_table("Folded into a stronger event", result.folded, page.MOST_ROWS),
        Table("Impulses", ("start s", "length µs", "SNR dB"), impulses, len(result.impulses)),
    ]
    return Section("Spectrum", blocks, result.source, result.warnings)


def spectrogram(result: ScanResult) -> Figure:
    """The spectrogram with the events boxed."""
    view, figure = result.overview, page.new_figure(10, 4.6)
    axes = figure.subplots()
    low, high = view.edges_hz[[0, -1]] / 1e3
    power = np.nan_to_num(view.spectrogram_db, neginf=-400)
    top = float(power.max())
    bottom = max(float(np.quantile(power, 0.15)), top - 70)
    image = axes.imshow(
        power.T,
        origin="lower",
        aspect="auto",
        extent=(0, result.duration_s, low, high),
        vmin=bottom,
        vmax=top + 1e-3,
    )
    margins = (result.duration_s / 400, (high - low) / 100)
    axes.add_collection(
        _boxes(result.folded, margins, edgecolors="#dddddd", linestyles="dashed", linewidths=0.5)
    )
    axes.add_collection(
        _boxes(
            result.detections,
            margins,
            edgecolors="white",
            linewidths=1.2 if len(result.detections) < 50 else 0.4,
        )
    )
    times = [impulse.start_s for impulse in result.impulses[:_MOST_BOXES]]
    for carrier in result.carriers[:_MOST_BOXES]:
        band = np.clip([carrier.low_hz / 1e3, carrier.high_hz / 1e3], low, high)
        axes.plot(
            [result.duration_s] * 2, band, "-", color=page.ORANGE, lw=3, solid_capstyle="butt", clip_on=False
        )
        axes.hlines(band, carrier.start_s, carrier.end_s, page.ORANGE, "dashed", lw=1)
        axes.plot(result.duration_s, band.mean(), "<", color=page.ORANGE, ms=5, clip_on=False)
    axes.plot(times, [high] * len(times), "v", color=page.ORANGE, ms=5, clip_on=False)
    axes.set(
        xlim=(0, result.duration_s), ylim=(low, high), xlabel="Time (s)", ylabel=_frequency_label(result)
    )
    figure.colorbar(image, label=_power_label(result), pad=0.015)
    return figure


def _close_ups(result: ScanResult) -> list[Picture]:
    views = result.overview.close_ups
    if not views:
        return []
    columns = min(len(views), 4)
    rows = -(-len(views) // columns)
    figure = page.new_figure(max(2.5 * columns, 4), 2.3 * rows)
    for place, view in enumerate(views, 1):
        axes, event = figure.add_subplot(rows, columns, place), view.event
        start, end, low, high = view.extent
        time, time_unit = _unit(end - start, {"s": 1, "ms": 1e-3, "µs": 1e-6})
        band, band_unit = _unit(high - low, {"MHz": 1e6, "kHz": 1e3, "Hz": 1})
        centre = (event.low_hz + event.high_hz) / 2
        boxes = np.array([view.extent, (event.start_s, event.end_s, event.low_hz, event.high_hz)])
        limits, (left, right, bottom, top) = (boxes - np.repeat([event.start_s, centre], 2)) / np.repeat(
            [time, band], 2
        )
        power = np.nan_to_num(view.snr_db, neginf=-400)
        axes.imshow(
            power,
            origin="lower",
            aspect="auto",
            extent=tuple(limits),
            vmin=max(-3, power.max() - 60),
            vmax=max(power.max(), 6),
        )
        axes.add_patch(Rectangle((left, bottom), right - left, top - bottom, fill=False, ec="white"))
        axes.set(xlim=limits[:2], ylim=limits[2:], xlabel=time_unit, ylabel=band_unit)
        axes.set_title(f"{event.start_s:.6g} s, {centre / 1e3:+.6g} kHz", fontsize="small")
    return [
        Picture(
            "Some of the strongest transmissions, each at its own scale, from its start and its centre.",
            figure,
        )
    ]


def _unit(span: float, units: dict[str, float]) -> tuple[float, str]:
    name = next((name for name, size in units.items() if span >= 2 * size), list(units)[-1])
    return units[name], name


def occupancy(result: ScanResult) -> Array:
    """The fraction of the time for which a transmission or a carrier covers each bin."""
    edges = result.overview.edges_hz
    covered, until = np.zeros((2, len(edges) - 1))
    for event in sorted([*result.detections, *result.carriers], key=lambda e: e.start_s):
        band = slice(
            max(int(edges.searchsorted(event.low_hz)) - 1, 0), int(edges.searchsorted(event.high_hz))
        )
        covered[band] += np.maximum(event.end_s - np.maximum(until[band], event.start_s), 0)
        until[band] = np.maximum(until[band], event.end_s)
    return np.asarray(covered / result.duration_s)


def _bands(result: ScanResult) -> Figure:
    view, figure = result.overview, page.new_figure(10, 3.2)
    left, right = figure.subplots(1, 2, sharex=True)
    edges = view.edges_hz / 1e3
    centres = (edges[1:] + edges[:-1]) / 2
    left.plot(centres, view.steady_db, color=page.ORANGE, lw=1, label="steady spectrum")
    left.plot(centres, view.floor_db, color=page.BLUE, label="noise floor")
    left.set(xlabel=_frequency_label(result), ylabel=_power_label(result), xlim=edges[[0, -1]])
    left.legend(loc="upper left", fontsize="small")
    right.stairs(100 * occupancy(result), edges, fill=True, color=page.BLUE)
    right.set(xlabel=_frequency_label(result), ylabel="Occupancy (%)", ylim=(0, None))
    return figure


def _boxes(events: Sequence[Event], margins: tuple[float, float], **style: object) -> PolyCollection:
    corners = []
    for event in sorted(events, key=lambda e: -(e.snr_db or 0))[:_MOST_BOXES]:
        left, right = event.start_s - margins[0], event.end_s + margins[0]
        low, high = event.low_hz / 1e3 - margins[1], event.high_hz / 1e3 + margins[1]
        corners.append([(left, low), (right, low), (right, high), (left, high)])
    boxes = PolyCollection(corners, facecolors="none")
    boxes.set(**style)
    return boxes


def _frequency_label(result: ScanResult) -> str:
    centre = result.center_frequency
    return "Frequency (kHz)" if centre is None else f"Offset from {centre / 1e6:.9g} MHz (kHz)"


def _power_label(result: ScanResult) -> str:
    return f"Power per bin ({'dBFS' if result.overview.is_dbfs else 'dB'})"
