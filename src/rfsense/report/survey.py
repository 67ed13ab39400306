"""The page of a survey: a waterfall, the signals with a picture of each, activity over time, and occupancy."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy import fft

from rfsense.core.types import Array
from rfsense.report import page
from rfsense.report.page import Facts, Picture, Section, Table, Thumbnail
from rfsense.spectrum.surveying.result import Portrait, Signal, SurveyResult, clock_time

#: More signals than this would crowd a picture; the new ones and the strongest are drawn.
_MOST_DRAWN, _LABEL_ROWS = 30, 4
_FEW_ROWS = 12
_ROWS, _COLUMNS = 40, 128
_MOST_HOURS = 2000


def section(result: SurveyResult) -> Section:
    """Draw a survey."""
    signals, *occupancy = result.display_tables(page.MOST_ROWS)
    which = "the recording" if len(result.sources) == 1 else f"the busiest recording, {result.views.source}"
    red = " New ones are orange." * any(signal.new for signal in result.signals)
    blocks: list[str | Facts | Table | Picture] = [
        Facts({label: value for label, value in result.facts().items() if value is not None}),
        Picture(f"The waterfall of {which}, under the signals' numbers.{red}", _waterfall(result)),
    ]
    rows = [(row[0], _thumbnail(result, number), *row[1:]) for number, row in enumerate(signals.rows)]
    signals = replace(signals, header=[*signals.header[:1], "picture", *signals.header[1:]], rows=rows)
    # A cheap receiver has dozens of spurs, which would push everything else down the page.
    ahead = sum(not signal.carrier for signal in result.signals)
    carriers = [
        replace(
            signals,
            caption="Carriers, the receiver's spurs among them",
            rows=rows[ahead:],
            total=len(result.signals) - ahead,
        )
    ]
    if len(rows) <= max(ahead, _FEW_ROWS) or not ahead:
        carriers = []
    if result.signals:
        blocks.append(replace(signals, rows=rows[:ahead], total=ahead) if carriers else signals)
        blocks.append(Picture(f"When each signal was on.{red}", _activity(result)))
    else:
        blocks.append("No signal was heard.")
    if result.channels:
        blocks.append(Picture("How much of the time each channel was in use.", _by_channel(result)))
    elif result.signals:
        blocks.append(Picture("How much of the time each signal's band was in use.", _by_signal(result)))
    if len(result.hours) > 1:
        blocks.append(
            Picture("Occupancy hour by hour. Hours that were not recorded are blank.", _by_hour(result))
        )
    names = ", ".join(result.left_out[:_FEW_ROWS]) + ", ..." * (len(result.left_out) > _FEW_ROWS)
    left_out = [f"These could not be surveyed, and are left out: {names}"] * bool(names)
    source = result.sources[0] if len(result.sources) == 1 else None
    return Section("Survey", [*blocks, *carriers, *occupancy], source, [*result.warnings, *left_out])


def _drawn(result: SurveyResult) -> list[tuple[int, Signal]]:
    ranked = sorted(
        enumerate(result.signals), key=lambda each: (not each[1].new, each[1].carrier, -(each[1].snr_db or 0))
    )
    usual_carriers = [each for each in ranked if each[1].carrier and not each[1].new]
    return sorted(ranked[: min(len(ranked) - len(usual_carriers[_FEW_ROWS:]), _MOST_DRAWN)])


def _colour(signal: Signal) -> str:
    return page.RED if signal.new else page.GREY if signal.carrier else page.BLUE


def _frequency_axis(tuning: float | None) -> tuple[Callable[[ArrayLike], Array], str]:
    """What turns offsets into places on the axis, which is on the air if the tuning is known, and its label."""
    if tuning is None:
        return lambda offsets: np.asarray(offsets, float) / 1e3, "Frequency (kHz)"
    return lambda offsets: (np.asarray(offsets, float) + tuning) / 1e6, "Frequency (MHz)"


def _colour_limits(decibels: Array) -> tuple[float, float]:
    known = decibels[np.isfinite(decibels)]
    top = float(known.max(initial=-400))
    return max(float(np.quantile(known, 0.15)) if len(known) else top, top - 70), top + 1e-3


def _waterfall(result: SurveyResult) -> Figure:
    view, figure = result.views.overview, page.new_figure(10, 4.6)
    unit, time = _time_unit(result, result.views.span_s[1] - result.views.span_s[0])
    axes, (place, label) = figure.subplots(), _frequency_axis(result.center_frequency)
    (low, high) = place(view.edges_hz[[0, -1]] + result.views.shift_hz)
    (start, end) = np.array(result.views.span_s) / unit
    bottom, top = _colour_limits(view.spectrogram_db)
    image = axes.imshow(
        view.spectrogram_db.clip(min=bottom),
        aspect="auto",
        extent=(low, high, end, start),
        vmin=bottom,
        vmax=top,
    )
    bands = [(number, signal, place([signal.low_hz, signal.high_hz])) for number, signal in _drawn(result)]
    ends, room = np.full(_LABEL_ROWS, -np.inf), (high - low) / 70
    for number, signal, band in sorted(bands, key=lambda each: each[2][0]):
        starts, stops = result.views.activity[number].T / unit
        if not (low <= band.mean() <= high and ((starts < end - 1e-6) & (stops > start + 1e-6)).any()):
            continue
        # Neighbours, and signals that share a channel, stand in rows of their own.
        is_free = ends < min(band[0], band.mean() - room)
        row = int(is_free.argmax() if is_free.any() else ends.argmin())
        ends[row], height = max(band[1], band.mean() + room, ends[row]), 1.015 + 0.06 * row
        style = {"color": _colour(signal), "transform": axes.get_xaxis_transform(), "clip_on": False}
        axes.plot(band.clip(low, high), [height] * 2, "|-", lw=2, ms=4)[0].set(**style)
        axes.text(band.mean(), height + 0.008, str(number + 1), ha="center", fontsize="small").set(**style)
    axes.set(xlim=(low, high), ylim=(end, start), xlabel=label, ylabel=time)
    axes.ticklabel_format(useOffset=False)
    figure.colorbar(image, label=f"Power per bin ({'dBFS' if view.is_dbfs else 'dB'})", pad=0.015)
    return figure


def _thumbnail(result: SurveyResult, number: int) -> Thumbnail | None:
    signal, portrait = result.signals[number], result.views.portraits[number]
    return _of_samples(portrait, signal) if portrait else _of_waterfall(result, signal)


def _of_samples(portrait: Portrait, signal: Signal) -> Thumbnail:
    """The first symbols: their envelope where that shows the keying, and else their spectrogram."""
    samples, rate, size = portrait.samples, portrait.sample_rate, 24
    if signal.symbol_rate:
        samples = samples[
            : round((6 if signal.modulation in ("chirp", "pulsed") else 40) * rate / signal.symbol_rate)
        ]
    length = f"its first {1e3 * len(samples) / rate:.3g} ms"
    samples = samples / (np.abs(samples).max() or 1)
    if signal.modulation in ("ook", "pulsed", "psk") or len(samples) < 2 * size:
        tops = np.maximum.reduceat(np.abs(samples), np.arange(_COLUMNS) * len(samples) // _COLUMNS)
        return Thumbnail(
            f"The envelope of {length}", 0.8 * (0.92 * _ROWS * tops - np.arange(_ROWS)[:, None]).clip(0, 1)
        )
    starts = np.linspace(0, len(samples) - size, _COLUMNS).astype(int)
    frames = samples[starts[:, None] + np.arange(size)] * np.hanning(size)
    cells = fft.fftshift(np.abs(fft.fft(frames, _ROWS)), axes=1).T
    return Thumbnail(f"The spectrogram of {length}, {rate / 1e3:.3g} kHz high", cells / (cells.max() or 1))


def _of_waterfall(result: SurveyResult, signal: Signal) -> Thumbnail | None:
    """The signal's surroundings over the whole recording, where there are no samples."""
    view = result.views.overview
    first, stop = (
        (view.edges_hz + result.views.shift_hz).searchsorted([signal.low_hz, signal.high_hz]).tolist()
    )
    if not 0 < (first + stop) / 2 < len(view.edges_hz):
        return None
    margin = max(stop - first, 4)
    cells = view.spectrogram_db[:, max(first - 1 - margin, 0) : stop + margin]
    bottom, top = _colour_limits(cells)
    for axis, count in enumerate((_COLUMNS, _ROWS)):
        cells = np.maximum.reduceat(cells, np.arange(count) * cells.shape[axis] // count, axis=axis)
    return Thumbnail("Its band over time", ((cells.T - bottom) / (top - bottom)).clip(0, 1))


def _time_unit(result: SurveyResult, span_s: float) -> tuple[float, str]:
    size, name = next(
        (unit for unit in ((86400, "Days"), (3600, "Hours"), (60, "Minutes")) if span_s > 3 * unit[0]),
        (1, "Seconds"),
    )
    return size, f"{name} after {clock_time(result.start_time) if result.start_time else 'the start'}"


def _activity(result: SurveyResult) -> Figure:
    drawn = _drawn(result)
    figure = page.new_figure(10, 1 + 0.26 * len(drawn))
    axes, end = figure.subplots(), max(result.views.span_s[1], *(signal.last_s for signal in result.signals))
    unit, label = _time_unit(result, end)
    for row, (number, signal) in enumerate(drawn):
        bars = [(start, stop - start) for start, stop in result.views.activity[number] / unit]
        axes.broken_barh(bars, (row - 0.3, 0.6), color=_colour(signal), lw=0.7)
    names = [
        f"{n + 1} {s.modulation or 'carrier' * s.carrier}{', new' * bool(s.new)}".replace(" ,", ",").strip()
        for n, s in drawn
    ]
    axes.set_yticks(range(len(drawn)), names)
    axes.set(ylim=(len(drawn) - 0.5, -0.5), xlim=(0, end / unit), xlabel=label)
    return figure


def _occupancy_axes(label: str) -> tuple[Figure, Axes]:
    figure = page.new_figure(10, 2.8)
    axes = figure.subplots()
    axes.set(xlabel=label, ylabel="Occupancy (%)")
    axes.ticklabel_format(useOffset=False)
    return figure, axes


def _channel_edges(result: SurveyResult) -> tuple[Array, str]:
    place, label = _frequency_axis(result.center_frequency)
    return place([result.channels[0].low_hz, *(channel.high_hz for channel in result.channels)]), label


def _by_channel(result: SurveyResult) -> Figure:
    edges, label = _channel_edges(result)
    figure, axes = _occupancy_axes(label)
    used = 100 * np.array([channel.occupancy for channel in result.channels], float)
    axes.stairs(np.nan_to_num(used), edges, fill=True, color=page.BLUE)
    axes.set(xlim=edges[[0, -1]], ylim=(0, None))
    return figure


def _by_signal(result: SurveyResult) -> Figure:
    place, label = _frequency_axis(result.center_frequency)
    figure, axes = _occupancy_axes(label)
    signals = sorted(result.signals, key=lambda signal: -signal.duty)[: page.MOST_ROWS]
    lows, highs = place([(signal.low_hz, signal.high_hz) for signal in signals]).T
    colours = [_colour(signal) for signal in signals]
    axes.bar(
        lows,
        [100 * s.duty for s in signals],
        highs - lows,
        align="edge",
        color=colours,
        ec=colours,
        alpha=0.7,
    )
    return figure


def _by_hour(result: SurveyResult) -> Figure:
    starts = np.array([hour.start_s for hour in result.hours])
    every = result.hours[:: -(-len(starts) // 8)]
    ticks = [hour.start_s for hour in every]
    names = [clock_time(h.start_time)[5:16] if h.start_time else f"{h.start_s / 3600:.0f} h" for h in every]
    label = "Hour (UTC)" if result.start_time and result.start_time.tzinfo else "Hour"
    if not result.channels or starts[-1] > 3600 * _MOST_HOURS:
        figure, axes = _occupancy_axes(label)
        used = [100 * (hour.occupancy or 0) for hour in result.hours]
        axes.bar(starts, used, 3600, align="edge", color=page.BLUE, ec=page.BLUE)
        axes.set_xticks(ticks, names)
        return figure
    rows, (edges, frequency) = ((starts - starts[0]) / 3600).round().astype(int), _channel_edges(result)
    cells = np.full((rows[-1] + 1, len(result.channels)), np.nan, np.float32)
    cells[rows] = 100 * np.array([hour.channels for hour in result.hours], float)
    figure = page.new_figure(10, 3.6)
    axes, extent = figure.subplots(), (edges[0], edges[-1], starts[-1] + 3600, starts[0])
    figure.colorbar(
        axes.imshow(cells, aspect="auto", extent=extent, vmin=0), label="Occupancy (%)", pad=0.015
    )
    axes.set(xlabel=frequency, ylabel=label)
    axes.ticklabel_format(useOffset=False)
    axes.set_yticks(ticks, names)
    return figure
