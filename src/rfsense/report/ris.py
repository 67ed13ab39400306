"""Pages for the surface: its beam pattern, its setting, the tests made, and Pd against SNR."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rfsense.core.types import Array
from rfsense.core.units import to_db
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
    detection_facts,
    new_figure,
)
from rfsense.ris.designing.result import Design
from rfsense.ris.sensing.result import SenseResult
from rfsense.ris.settings import Setting
from rfsense.ris.simulation.probability import pd_curve
from rfsense.ris.simulation.scenarios import Scenario
from rfsense.ris.simulation.sizing import Size
from rfsense.stats.registry import law

TITLE = "Surface"
_FLOOR_DB = -40
_MOST_POINTS = 2000
_MOST_MATRIX_ROWS = 128
#: The test that a design's Pd is drawn for.
_SNAPSHOTS, _PFA = 1024, 1e-3


def section(result: Design | SenseResult | Size) -> Section:
    """The page of `design`, `sense`, `listen` or `size`."""
    if isinstance(result, Design):
        pictures = [*design_pictures(result), _design_pd(result)]
        return Section(TITLE, [Facts(result.facts()), *pictures], None, result.warnings)
    if isinstance(result, Size):
        return Section(TITLE, _size_blocks(result), None, result.warnings)
    return Section(TITLE, _sense_blocks(result), result.source, result.warnings)


def design_pictures(result: Design) -> list[Picture]:
    """The beam pattern and the setting, and a codebook's gains, as far as they are known."""
    pictures = []
    if result.setting is not None:
        pictures.append(_setting_picture(result, result.setting))
    if result.entry_gains_db is not None:
        pictures.append(_codebook_picture(result, result.entry_gains_db))
    return pictures


def _setting_picture(result: Design, setting: Setting) -> Picture:
    figure = new_figure(10, 3.6)
    left, right = figure.subplots(1, 2)
    if result.weights is None:
        receiver, weights = "a receiver at broadside", np.ones(len(setting.coefficients))
    else:
        receiver, weights = "the receiver", result.weights
    _draw_pattern(left, setting, weights, result.rows)
    _draw_setting(right, setting, result.rows)
    caption = (
        f"How well {receiver} hears a plane wave from each direction, "
        "for elements half a wavelength apart, and the setting."
    )
    return Picture(caption, figure)


def _codebook_picture(result: Design, gains: Array) -> Picture:
    figure = new_figure(10, 3.2)
    panels = 1 if result.measured_pattern is None else 2
    axes = figure.subplots(1, panels, sharey=True, squeeze=False)[0]
    axes[0].plot(gains, "o", color=GREY, markersize=4)
    axes[0].plot(result.entry, result.gain_db, "o", color=RED, markersize=8)
    axes[0].set(xlabel="codebook entry", ylabel="gain (dB)", title="Every entry")
    if result.measured_pattern is not None:
        axes[1].plot(*result.measured_pattern, color=BLUE)
        axes[1].set(xlabel="receiver angle (°)", title="Measured beam pattern of the best")
    return Picture("The gain of each entry; the best is red.", figure)


def _draw_pattern(axes: Axes, setting: Setting, weights: Array, rows: int) -> None:
    def pattern(response: Array) -> tuple[Array, list[Array]]:
        shape = (rows, len(response) // rows)
        least = 1024 if rows == 1 else 128
        grid = [max(least, 2 * side) if side > 1 else 1 for side in shape]
        power = abs(np.fft.fftshift(np.fft.fft2(response.reshape(shape).conj(), grid))) ** 2
        return power, [2 * np.fft.fftshift(np.fft.fftfreq(count)) for count in grid]

    power, (up, across) = pattern(setting.receive(weights))
    level = np.maximum(to_db(power / power.max()), _FLOOR_DB)
    axes.set_title("Beam pattern")
    if rows > 1:
        level[np.hypot(up[:, None], across) > 1] = np.nan
        image = axes.imshow(level, origin="lower", extent=(-1, 1, -1, 1))
        axes.set(xlabel="sin(azimuth)·cos(elevation)", ylabel="sin(elevation)")
        axes.figure.colorbar(image, label="dB")
        return
    angles, mirror = np.degrees(np.arcsin(across)), to_db(pattern(weights)[0][0] / power.max())
    axes.plot(angles, np.maximum(mirror, _FLOOR_DB), color=GREY, linewidth=0.7, label="all elements alike")
    axes.plot(angles, level[0], color=BLUE, label="this setting")
    axes.set(xlabel="direction of arrival at the surface (°)", ylabel="gain (dB)", ylim=(_FLOOR_DB, 9))
    axes.legend(loc="upper center", ncols=2, frameon=False)


def _draw_setting(axes: Axes, setting: Setting, rows: int) -> None:
    if setting.mirrors is not None:
        shown = min(len(setting.coefficients), _MOST_MATRIX_ROWS)
        corner = np.array(
            [setting.receive(np.eye(1, len(setting.coefficients), row)[0])[:shown] for row in range(shown)]
        )
        image = axes.imshow(np.maximum(to_db(abs(corner) ** 2), 1.5 * _FLOOR_DB))
        axes.set(title=f"Setting: |Φ|², first {shown} elements", xlabel="from element", ylabel="to element")
        axes.figure.colorbar(image, label="dB")
        return
    phases = np.angle(setting.coefficients, deg=True)
    values, label = (phases, "phase (°)") if setting.codes is None else (setting.codes, "state")
    axes.set_title("Setting")
    if rows == 1:
        axes.plot(values, "s", color=BLUE, markersize=3 if len(values) < 600 else 1)
        axes.set(xlabel="element", ylabel=label)
        axes.locator_params(integer=True)
    else:
        image = axes.imshow(values.reshape(rows, -1), cmap="twilight" if setting.codes is None else "cividis")
        axes.set(xlabel="column", ylabel="row")
        axes.locator_params(integer=True)
        axes.figure.colorbar(image, label=label, ticks=MaxNLocator(integer=True))


def _pd_axes(label: str) -> Axes:
    axes = new_figure(10, 3.4).subplots()
    axes.set(xlabel=label, ylabel="detection probability", ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    return axes


def _pd_picture(caption: str, axes: Axes) -> Picture:
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    figure = axes.get_figure(root=True)
    assert figure is not None
    return Picture(caption, figure)


def _design_pd(result: Design) -> Picture:
    levels = np.linspace(-20, -5, 40)
    pd = law("ris-glrt", g=1, m=_SNAPSHOTS).pd(_PFA, levels)
    axes = _pd_axes("SNR of a snapshot with a random setting (dB)")
    axes.plot(levels - result.improvement_db, pd, color=BLUE, label="this setting")
    axes.plot(levels, pd, "--", color=GREY, label="a random setting's mean gain")
    return _pd_picture(
        f"Pd of the GLRT with {_SNAPSHOTS:,} snapshots at a false-alarm rate of {_PFA:g}.", axes
    )


def _sense_blocks(result: SenseResult) -> list[str | Facts | Table | Picture]:
    blocks: list[str | Facts | Table | Picture] = [Facts(result.facts() | detection_facts(result))]
    if result.tests > 1:
        blocks.append(_tests_picture(result))
    if result.beam_snr is not None:
        blocks.append(_search_picture(result.beam_snr))
    levels = np.linspace(-8, 16, 40) - to_db(math.sqrt(result.snapshots))
    axes = _pd_axes("SNR of a snapshot after whitening, all antennas together (dB)")
    axes.plot(
        levels,
        law("ris-glrt", g=1, m=result.snapshots).pd(result.pfa, levels),
        color=BLUE,
        label="GLRT, direction known",
    )
    energy = law("ris-energy", g=1, m=result.snapshots, n=result.antennas)
    axes.plot(levels, energy.pd(result.pfa, levels), "--", color=ORANGE, label="energy detector")
    blocks.append(_pd_picture("What a test of this size can detect, if the noise is known exactly.", axes))
    return [*blocks, *result.display_tables(MOST_ROWS)]


def _tests_picture(result: SenseResult) -> Picture:
    starts = np.arange(0, result.tests, -(-result.tests // _MOST_POINTS))
    evidence = np.minimum(np.maximum.reduceat(-result.log_p_values, starts) / math.log(10), 300)
    figure = new_figure(10, 3)
    axes = figure.subplots()
    axes.plot(starts, evidence, ".", color=BLUE)
    axes.axhline(-math.log10(result.pfa), color=RED, linewidth=1)
    axes.set(xlabel="test", ylabel="−log₁₀ p", yscale="symlog", ylim=(0, None))
    return Picture(
        "Each test's evidence against the threshold (red); the strongest where tests crowd.", figure
    )


def _search_picture(beam_snr: Array) -> Picture:
    """What the search measured in each beam."""
    figure = new_figure(10, 3)
    axes = figure.subplots()
    if len(beam_snr) > 1:
        figure.colorbar(axes.imshow(beam_snr), label="measured SNR")
        axes.set(xlabel="beam across", ylabel="beam up")
    else:
        axes.plot(beam_snr[0], ".", color=BLUE)
        axes.set(xlabel="beam", ylabel="measured SNR")
    return Picture("The SNR, as a ratio, that the search measured in each beam it tried.", figure)


def schemes_picture(scenario: Scenario, snapshots: int, pfa: float, start_db: float, method: str) -> Picture:
    """Pd against SNR for `method`, the default, the paper's scheme and a known channel."""
    axes = _pd_axes("SNR (dB): one group of elements, all antennas")
    colours = {"known-channel": GREY, "beam-search": BLUE, "group-wise": ORANGE}
    for name, colour in ({method: GREEN} | colours).items():
        if name != "group-wise" or snapshots >= 2 * scenario.group_count:
            levels, pd = pd_curve(scenario, snapshots, name, pfa, start_db)
            axes.plot(levels, pd, "o-", color=colour, markersize=3, label=name)
    caption = (
        f"Simulated Pd with {snapshots:,} snapshots at a false-alarm rate of {pfa:g}; "
        "group-wise is the paper's scheme."
    )
    return _pd_picture(caption, axes)


def _size_blocks(result: Size) -> list[Facts | Picture]:
    facts = {
        "Solved for": result.solved_for,
        "Elements": result.elements,
        "Snapshots": result.snapshots,
        "SNR (dB)": result.snr_db,
        "Element SNR (dB)": result.element_snr_db,
        "Antennas": result.antennas,
        "Pd": result.pd,
        "False-alarm rate": result.pfa,
        "Method": result.method,
    }
    return [
        Facts(facts),
        schemes_picture(result.scenario, result.snapshots, result.pfa, result.snr_db, result.method),
    ]
