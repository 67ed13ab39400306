"""The figure of a threshold: the false-alarm probability that each threshold gives, and the Pd at this one."""

import numpy as np
from matplotlib.axes import Axes

from rfsense.report.page import BLUE, RED, Facts, Picture, Section, literal, new_figure
from rfsense.stats import Calibration, Threshold

_POINTS = 25


def section(result: Threshold) -> Section:
    """Draw a threshold."""
    figure = new_figure(6 if result.snr_db is None else 10, 3.8)
    panels = figure.subplots(1, 1 if result.snr_db is None else 2, squeeze=False)[0]
    _draw_tail(panels[0], result)
    if result.snr_db is not None:
        _draw_pd(panels[1], result, result.snr_db)
    picture = Picture("The law of the statistic. The dot is the answer.", figure)
    return Section("Threshold", [Facts(result.facts()), picture], warnings=result.warnings)


def _draw_tail(axes: Axes, result: Threshold) -> None:
    least = result.pfa
    if not isinstance(result.law, Calibration):  # a calibration may not reach any further
        least = max(least / 100, min(least, 1e-12))
    rates = np.geomspace(least, max(0.5, result.pfa), _POINTS)
    axes.semilogy([result.law.threshold(rate) for rate in rates], rates, color=BLUE)
    axes.plot(result.threshold, result.pfa, "o", color=RED)
    axes.set(xlabel=f"Threshold ({literal(result.detector)})", ylabel="False-alarm probability")
    axes.grid(alpha=0.3)


def _draw_pd(axes: Axes, result: Threshold, snr_db: float) -> None:
    levels = snr_db + np.linspace(-12, 12, _POINTS)
    axes.plot(levels, result.law.pd(result.pfa, levels), color=BLUE)
    axes.plot(snr_db, result.pd or 0, "o", color=RED)
    axes.set(xlabel="SNR (dB)", ylabel=f"Detection probability at pfa {result.pfa:.3g}", ylim=(0, 1.03))
    axes.grid(alpha=0.3)
