"""The page of a survey: a waterfall, the signals and their pictures, activity over time, and occupancy."""

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import spectrogram

from rfsense.report import page
from rfsense.report.page import Facts, Picture, Section, Table
from rfsense.spectrum.surveying.result import Signal, SurveyResult

#: More signals than this would crowd a picture; the new ones and the strongest are drawn.
_MOST_DRAWN = 30
_MOST_MARKS = 5000


def section(result: SurveyResult) -> Section:
    """Draw a survey."""
    signals, *channels = result.display_tables(page.MOST_ROWS)
    first = "the recording" if len(result.sources) == 1 else "the first recording"
    blocks: list[str | Facts | Table | Picture] = [
        Facts(result.facts()),
        Picture(
            f"The waterfall of {first}, with the signals' numbers. New ones are red.", _waterfall(result)
        ),
        signals if result.signals else "No signal was heard.",
    ]
    if result.signals:
        blocks += [
            Picture(
                "The start of each signal's strongest transmission: its spectrogram, or its envelope where that "
                "shows the keying better.",
                _portraits(result),
            ),
            Picture("When each signal was on. New ones are red.", _activity(result)),
        ]
    if channels:
        blocks += [Picture("How much of the time each channel was in use.", _occupancy(result)), *channels]
    source = result.sources[0] if len(result.sources) == 1 else None
    return Section("Survey", blocks, source, result.warnings)


def _drawn(result: SurveyResult) -> list[tuple[int, Signal]]:
    ranked = sorted(enumerate(result.signals), key=lambda each: (not each[1].new, -(each[1].snr_db or 0)))
    return sorted(ranked[:_MOST_DRAWN])


def _colour(signal: Signal) -> str:
    return page.RED if signal.new else page.BLUE


def _name(number: int, signal: Signal) -> str:
    return f"{number + 1} {signal.modulation or 'unsure'}{', new' * bool(signal.new)}"


def _frequency_label(result: SurveyResult) -> str:
    centre = result.center_frequency
    return "Frequency (kHz)" if centre is None else f"Offset from {centre / 1e6:.9g} MHz (kHz)"


def _waterfall(result: SurveyResult) -> Figure:
    view, figure = result.views.overview, page.new_figure(10, 4.6)
    axes = figure.subplots()
    (low, high), (start, end) = view.edges_hz[[0, -1]] / 1e3, result.views.overview_span_s
    power = np.nan_to_num(view.spectrogram_db, neginf=-400)
    top = float(power.max())
    bottom = max(float(np.quantile(power, 0.15)), top - 70)
    image = axes.imshow(power, aspect="auto", extent=(low, high, end, start), vmin=bottom, vmax=top + 1e-3)
    shown = [(n, s) for n, s in _drawn(result) if low <= (s.low_hz + s.high_hz) / 2e3 <= high]
    for place, (number, signal) in enumerate(shown):
        height = 1.015 + 0.06 * (place % 3)  # neighbours, and signals that share a channel, stand apart
        band = np.clip([signal.low_hz / 1e3, signal.high_hz / 1e3], low, high)
        style = {"color": _colour(signal), "transform": axes.get_xaxis_transform(), "clip_on": False}
        axes.plot(band, [height] * 2, "|-", lw=2, ms=4)[0].set(**style)
        axes.text(band.mean(), height + 0.008, str(number + 1), ha="center", fontsize="small").set(**style)
    axes.set(xlim=(low, high), ylim=(end, start), xlabel=_frequency_label(result), ylabel="Time (s)")
    figure.colorbar(image, label=f"Power per bin ({'dBFS' if view.is_dbfs else 'dB'})", pad=0.015)
    return figure


def _portraits(result: SurveyResult) -> Figure:
    portraits = result.views.portraits
    columns = min(len(portraits), 4)
    rows = -(-len(portraits) // columns)
    figure = page.new_figure(max(2.5 * columns, 4), 2.1 * rows)
    for place, portrait in enumerate(portraits, 1):
        axes, signal = figure.add_subplot(rows, columns, place), result.signals[portrait.signal]
        samples, rate = portrait.samples, portrait.sample_rate
        if signal.symbol_rate:
            samples = samples[
                : round((8 if signal.modulation == "chirp" else 40) * rate / signal.symbol_rate)
            ]
        length_ms, size = 1e3 * len(samples) / rate, 24
        if signal.modulation in ("ook", "pulsed", "psk") or len(samples) < 2 * size:
            envelope = np.abs(samples) / (np.abs(samples).max() or 1)
            axes.plot(np.linspace(0, length_ms, len(samples)), envelope, color=page.BLUE, lw=0.8)
            axes.set(ylim=(0, 1.05), ylabel="Envelope")
        else:
            power = spectrogram(
                samples, 1, "hann", size, size - 2, 128, detrend=False, return_onesided=False
            )[2]
            extent = (0, length_ms, -rate / 2e3, rate / 2e3)
            axes.imshow(np.sqrt(np.fft.fftshift(power, 0)), origin="lower", aspect="auto", extent=extent)
            axes.set(ylabel="kHz")
        axes.set(xlabel="ms")
        axes.set_title(_name(portrait.signal, signal), fontsize="medium", color=_colour(signal))
    return figure


def _activity(result: SurveyResult) -> Figure:
    drawn = _drawn(result)
    figure = page.new_figure(10, 1 + 0.28 * len(drawn))
    axes = figure.subplots()
    for row, (number, signal) in enumerate(drawn):
        spans = result.views.activity[number]
        bars = [(start, end - start) for start, end in spans[:: -(-len(spans) // _MOST_MARKS)]]
        axes.broken_barh(bars, (row - 0.3, 0.6), color=_colour(signal), lw=0.7)
    zero = result.start_time
    axes.set_yticks(range(len(drawn)), [_name(*each) for each in drawn])
    axes.set(ylim=(len(drawn) - 0.5, -0.5), xlim=(0, max(result.duration_s, *(s.last_s for _, s in drawn))))
    axes.set_xlabel("Time (s)" if zero is None else f"Seconds after {zero:%Y-%m-%d %H:%M:%S %Z}")
    return figure


def _occupancy(result: SurveyResult) -> Figure:
    figure = page.new_figure(10, 2.8)
    axes = figure.subplots()
    edges = np.array([result.channels[0].low_hz, *(channel.high_hz for channel in result.channels)]) / 1e3
    used = 100 * np.array([channel.occupancy for channel in result.channels], float)
    axes.stairs(np.nan_to_num(used), edges, fill=True, color=page.BLUE)
    axes.set(xlim=edges[[0, -1]], ylim=(0, None), xlabel=_frequency_label(result), ylabel="Occupancy (%)")
    return figure
