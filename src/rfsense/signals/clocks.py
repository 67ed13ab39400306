"""The spectral line of a keyed signal's symbol clock, in cycles per sample."""

import math
from itertools import pairwise

import numpy as np
from scipy import fft

from rfsense.core.types import Array

#: The chance that noise alone is taken for a spectral line, in one search.
LINE_PFA = 1e-5
_PADDING = 2
#: The shortest runs, as far as they take this share of the time, are noise.
_GLITCHES = 0.02
_PER_RUN = 8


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


def clock_of_runs(edges: Array) -> float | None:
    """The edges' line near the shortest common run, or near half of it. Repeated data puts stronger ones elsewhere."""
    if len(edges) < 8:
        return None
    runs, cycles = np.sort(np.diff(edges)), edges[2:] - edges[:-2]
    runs = runs[np.cumsum(runs) >= _GLITCHES * runs.sum()]
    run = max(float(runs[len(runs) // 5]), 1)
    # An impulse for each edge, on a grid that is as fine as the run needs, however the signal was sampled.
    places = ((edges - edges[0]) * (_PER_RUN / run)).round().astype(int)
    spectrum = ClockSpectrum(np.bincount(places).astype(np.float32))
    found = (spectrum.line(0.7 * parts / _PER_RUN, 1.35 * parts / _PER_RUN, pfa=1e-2) for parts in (1, 2))
    lines = [line * _PER_RUN / run for line in found if line]
    best, best_fit = None, max(0.3, 3 / math.sqrt(len(cycles)) - 0.4)
    for clock in sorted([*lines, *(line / 2 for line in lines if line * run > 1.5)]):
        # From one edge to the next of its kind is a whole number of symbols, wherever the threshold lies.
        fit = float(np.mean(np.cos(2 * np.pi * clock * cycles)))
        if fit > best_fit:
            best, best_fit = clock, fit + 0.1
    return best
