"""Pages for an evaluation, an enrollment, an identification and a discovery of transmitters."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from rfsense.core.types import Array
from rfsense.core.units import to_db
from rfsense.emitters.classify import table
from rfsense.emitters.classify.discriminants import discriminants
from rfsense.emitters.discovery import Discovery
from rfsense.emitters.evaluation import Evaluation
from rfsense.emitters.features.base import evenly
from rfsense.emitters.features.columns import columns_of
from rfsense.emitters.identification import Identification
from rfsense.emitters.paper.bispectra import mean_magnitude
from rfsense.emitters.recipe import Recipe
from rfsense.learning.metrics import Confusion
from rfsense.report.learning import draw_confusion, draw_roc
from rfsense.report.page import BLUE, GREY, MOST_ROWS, Facts, Picture, Section, Table, literal, new_figure

_MOST_POINTS, _MOST_NAMED, _MOST_BISPECTRA = 4000, 20, 8
_MARKERS = "os^vD<>p"


def section(result: Evaluation | Identification | Discovery) -> Section:
    """The section for what `evaluate`, `enroll`, `identify` or `discover` returned."""
    if isinstance(result, Discovery):
        return Section("Emitters", _discovery(result), None, result.warnings)
    blocks = _evaluation(result) if isinstance(result, Evaluation) else _identification(result)
    return Section("Emitters", blocks, result.source, result.warnings)


def _discovery(result: Discovery) -> list[str | Facts | Table | Picture]:
    measured = result.measurements
    values, columns = measured.table.features, columns_of(measured.table.features)
    carriers = [at for at, column in enumerate(columns) if column.name.endswith("carrier_offset")]
    offsets = np.fmax.reduce(values[:, carriers], axis=1)
    rate = measured.instrument.tuning.sample_rate
    figure = new_figure(10, 4.2)
    axes = figure.subplots()
    for index, device in enumerate(result.devices):
        rows = np.flatnonzero(result.labels == index)
        axes.plot(rows, offsets[rows] * (rate or 1), ".", color=_colour(index), label=device.name)
    if len(rows := np.flatnonzero(result.labels < 0)):
        if result.devices:  # a stray burst must not set the scale
            axes.set_ylim(axes.get_ylim())
        axes.plot(rows, offsets[rows] * (rate or 1), "x", color=GREY, label="unassigned")
    unit = "Hz" if rate else "cycles per sample"
    axes.set(xlabel="Burst, in the order of the files", ylabel=f"Carrier offset ({unit})")
    if len(result.devices) <= _MOST_NAMED:
        figure.legend(loc="outside right upper")
    caption = "Each burst's carrier offset, by device."
    if len(result.sources) <= 2 * _MOST_NAMED:
        recordings = measured.table.recordings
        for first in np.flatnonzero(recordings[1:] != recordings[:-1]):
            axes.axvline(first + 0.5, color=GREY, linewidth=0.4, alpha=0.5)
        caption += " Thin lines separate the files." * (len(result.sources) > 1)
    if measured.instrument.templates:
        caption += " Against a learnt template, only differences have meaning."
    facts = {"Devices": len(result.devices), "Bursts": len(result.labels), "Recordings": len(result.sources)}
    return [Facts(facts), Picture(caption, figure), *result.display_tables(MOST_ROWS)]


def _colour(index: int) -> tuple[float, float, float, float]:
    return colormaps["tab20"]((2 * index + index // 10) % 20)


def _evaluation(result: Evaluation) -> list[str | Facts | Table | Picture]:
    blocks: list[str | Facts | Table | Picture] = [Facts(result.facts())]
    if result.confusion is not None:
        figure = new_figure(10, 4.4)
        left, right = figure.subplots(1, 2)
        draw_confusion(left, Confusion(tuple(result.classes), result.confusion))
        left.set_title("Confusion matrix")
        if result.stranger_curve:
            draw_roc(right, {"left-out transmitter": result.stranger_curve})
            right.set(
                xlabel="Known bursts called a stranger's",
                ylabel="Strangers' bursts caught",
                title="Strangers",
            )
        else:
            right.remove()
        blocks.append(Picture(f"How records were named, with a split by {result.split}.", figure))
    if result.accuracy_by_snr:
        blocks.append(_against_snr(result))
    measured = result.measurements
    blocks.append(_fingerprints(measured.instrument.recipe, measured.table))
    if result.separation:
        caption = "Each feature's deviation between transmitters over that within one; above 1 it is useful."
        blocks.append(Table(caption, ["feature", "separation"], list(result.separation.items())))
    return blocks + _bispectra(result)


def _against_snr(result: Evaluation) -> Picture:
    figure = new_figure(10, 3.2)
    axes, points = figure.subplots(), result.accuracy_by_snr or ()
    axes.plot(
        [p["snr_db"] for p in points], [p["accuracy"] for p in points], "o-", color=BLUE, label="held out"
    )
    axes.axhline(result.chance, color=GREY, linestyle=":", label="guessing")
    axes.set(xlabel="SNR over the sampled band (dB)", ylabel="Accuracy", ylim=(0, 1.03))
    axes.legend(loc="lower right")
    axes.grid(alpha=0.3)
    return Picture("Accuracy against SNR: noise is added to the test records only.", figure)


def _fingerprints(recipe: Recipe, known: table.Table, new: Array | None = None) -> Picture:
    plain = recipe.make_scaler().fit(known.features)
    names, label = np.unique(known.labels, return_inverse=True)
    origin, directions = discriminants(plain.transform(known.features), label)

    def project(features: Array) -> Array:
        points: Array = (plain.transform(features) - origin) @ directions[:, :2]
        return np.pad(points, ((0, 0), (0, 2 - points.shape[1])))

    figure = new_figure(10, 4.6)
    axes, shown = figure.subplots(), np.array(evenly(range(len(label)), _MOST_POINTS))
    for index, name in enumerate(names):
        rows = shown[label[shown] == index]
        if len(rows):
            _draw_transmitter(axes, project(known.features[rows]), known.recordings[rows], index, name)
    if new is not None:
        points = project(new[:: -(-len(new) // _MOST_POINTS)])
        axes.plot(*points.T, "x", color="black", markersize=6, label="this recording")
    axes.set(xlabel="First discriminant", ylabel="Second discriminant")
    if len(names) <= _MOST_NAMED:
        labelled = [line for line in axes.lines if line.get_gid() != "repeat"]
        figure.legend(labelled, [str(line.get_label()) for line in labelled], loc="outside right upper")
    caption = (
        "Fingerprints in two dimensions: a colour per transmitter, a shape per recording. The axes are "
        "fitted to these very points, so features that are many, or that follow the channel, look better than they are."
    )
    return Picture(caption, figure)


def _draw_transmitter(axes: Axes, points: Array, recordings: Array, index: int, name: str) -> None:
    shape = np.unique(recordings, return_inverse=True)[1] % len(_MARKERS)
    colour = _colour(index)
    for order, number in enumerate(np.unique(shape)):
        style: dict[str, Any] = {
            "color": colour,
            "markersize": 4,
            "alpha": 0.6,
            "gid": "repeat" if order else None,
        }
        axes.plot(*points[shape == number].T, _MARKERS[number], label=literal(name), **style)


def _bispectra(result: Evaluation, fft_size: int = 128) -> list[Picture]:
    measured, planes = result.measurements, {}
    for name in result.classes[:_MOST_BISPECTRA] if measured.instrument.kind in ("iq", "real") else ():
        own = [
            r
            for row, r in measured.examples.items()
            if measured.table.labels[row] == name and len(r) >= fft_size
        ]
        if own:
            planes[name] = to_db(np.mean([mean_magnitude(r[None], fft_size) for r in own], axis=0) + 1e-30)
    if not planes:
        return []
    across = min(len(planes), 4)
    down = -(-len(planes) // across)
    figure = new_figure(10, 0.6 + 2.2 * down)
    grid = figure.subplots(down, across, squeeze=False, sharex=True, sharey=True).ravel()
    low, high = np.nanquantile(list(planes.values()), [0.01, 1])
    for axes, (name, plane) in zip(grid, planes.items(), strict=False):
        image = axes.imshow(plane, origin="lower", extent=(0, 0.5, 0, 0.5), vmin=low, vmax=high)
        axes.set_title(literal(name), fontsize="medium")
    for axes in grid[len(planes) :]:
        axes.set_visible(False)
    figure.colorbar(image, ax=list(grid), label="|B| (dB)")
    figure.supxlabel("Frequency (cycles per sample)", fontsize="medium")
    signal = "envelope |x|²" if measured.instrument.kind == "iq" else "samples"
    return [
        Picture(
            f"Bispectra of each transmitter's {signal}. They show the waveform and the channel most.", figure
        )
    ]


def _identification(result: Identification) -> list[str | Facts | Table | Picture]:
    facts = {
        "Status": result.status,
        "Transmitter": result.emitter,
        "Nearest known": result.nearest,
        "p-value": result.p_value,
        "Unknown below": result.pfa,
        "Bursts": len(result.bursts),
        "Method": result.method,
    }
    if not result.bursts:
        return [Facts(facts)]
    ranked = sorted(result.scores.items(), key=lambda pair: -pair[1])
    bursts = [
        (burst.row, burst.start, burst.count, burst.status, burst.nearest, burst.p_value)
        for burst in result.bursts[:MOST_ROWS]
    ]
    header = ["row", "first sample", "samples", "status", "nearest", "p-value"]
    return [
        Facts(facts),
        _fingerprints(result.model.instrument.recipe, result.model.table, result.features),
        Table("Scores of the whole recording; higher is likelier.", ["transmitter", "score"], ranked),
        Table("Bursts", header, bursts, len(result.bursts)),
    ]
