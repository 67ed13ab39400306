"""A keyed signal's levels, its edges, and the spectral line of its symbol clock, in cycles per sample."""

import math
from itertools import pairwise

import numpy as np
from scipy import fft

from rfsense.core.types import Array

#: The chance that noise alone is taken for a spectral line, in one search.
LINE_PFA = 1e-5
_PADDING = 2


class ClockSpectrum:
    """The periodogram of a series that repeats with the symbols, in which to look for their clock."""

    def __init__(self, series: Array) -> None:
        self._size = fft.next_fast_len(_PADDING * len(series), real=True)
        transform = fft.fft if series.dtype.kind == "c" else fft.rfft
        self._power = np.abs(transform(series - series.mean(), self._size)[: self._size // 2]) ** 2

    def line(self, low: float, high: float, pfa: float = LINE_PFA) -> float | None:
        """The strongest peak between two frequencies that stands out from the spectrum on both its sides."""
        first = max(int(low * self._size), 3 * _PADDING)
        stop = min(math.ceil(high * self._size) + 1, len(self._power) - 1)
        if stop <= first:
            return None
        # The floor slopes, so each eighth of an octave has its own candidate.
        count = 1 + int(8 * math.log2(stop / first))
        parts = sorted({round(first * (stop / first) ** (part / count)) for part in range(count + 1)})
        peaks = [int(start + self._power[start:end].argmax()) for start, end in pairwise(parts)]
        threshold = math.log(max((stop - first) / _PADDING, 1) / pfa) / math.log(2)
        for peak in sorted(peaks, key=lambda peak: -self._power[peak]):
            reach = max(32 * _PADDING, peak // 10)
            sides = self._power[max(peak - reach, 0) : peak], self._power[peak : peak + reach]
            if all(2 * np.count_nonzero(threshold * side < self._power[peak]) > len(side) for side in sides):
                before, top, after = np.sqrt(self._power[peak - 1 : peak + 2]).tolist()
                between = (
                    (after - before) / (4 * top - 2 * before - 2 * after) if top > max(before, after) else 0
                )
                return float((peak + between) / self._size)
        return None


def two_levels(values: Array) -> tuple[float, float, float]:
    """The two levels that fit `values` best, and the share of the variance that they explain (Otsu)."""
    ordered = np.sort(values[:: 1 + len(values) // 4096 | 1]).astype(float)
    below, sums = np.arange(1.0, len(ordered)), np.cumsum(ordered)
    above = len(ordered) - below
    low, high = sums[:-1] / below, (sums[-1] - sums[:-1]) / above
    between = below * above * (high - low) ** 2
    best = between.argmax()
    return (
        float(low[best]),
        float(high[best]),
        float(between[best] / len(ordered) ** 2 / (ordered.var() or 1)),
    )


def crossings(values: Array, low: float, high: float) -> tuple[Array, bool]:
    """Where `values` pass from one level to the other, with hysteresis, and whether they begin high."""
    side = (values - (low + high) / 2) / (high - low or 1)
    sure = np.flatnonzero(np.abs(side) > 0.15)
    is_high = side[sure] > 0
    changes = np.flatnonzero(np.diff(is_high))
    before, after = sure[changes], sure[changes + 1]
    edges = before + (after - before) * side[before] / (side[before] - side[after])
    return edges, bool(is_high[:1].any())


def clock_of_runs(edges: Array, steps: ClockSpectrum) -> float | None:
    """The line near the shortest common run, or near half of it. Repeated data puts stronger lines elsewhere."""
    if len(edges) < 8:
        return None
    run = max(float(np.sort(np.diff(edges))[(len(edges) - 1) // 5]), 1)
    best, best_fit = None, 0.3
    for parts in (1, 2):
        if clock := steps.line(0.75 * parts / run, 1.25 * parts / run, pfa=1e-2):
            # From one edge to the next of its kind is a whole number of symbols, wherever the threshold lies.
            fit = float(np.mean(np.cos(2 * np.pi * clock * (edges[2:] - edges[:-2]))))
            if fit > best_fit:
                best, best_fit = clock, fit + 0.05
        if best_fit > 1:
            break
    return best
