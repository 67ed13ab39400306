"""Candidates for peaks in the slow spectrum: lines and bands that stand over the floor. `peaks` tests them."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.detection.features.profile import nearby_maximum
from rfsense.presence.detection.features.spectrum import FASTEST_HZ, HIGHEST_HZ, LOWEST_HZ, Spectrum

#: Real spectra are not so smooth that more coefficients than this in one band would tell more.
MOST_COUNTED = 64
#: A line is sought in this many coefficients, and has two terms: its amplitudes in the even and in the odd ones.
LINE_WIDTH, LINE_TERMS = 4, 2
#: It is then fitted to twice as many coefficients, at these offsets from their middle.
_OFFSETS = np.arange(-1.25, 2.3, 0.125) + 1e-4
#: The widths of the bands, as shares of their middle frequency. Each band overlaps its neighbour by two thirds.
_WIDTHS = 0.12, 0.25, 0.5, 0.85
#: An adult's usual rates, which get this many times the false alarms of any other rate.
_ADULT_HZ, _ADULT_WEIGHT = (0.14, 0.5), 5.0
#: The screen passes what falls short of the threshold by this much in log likelihood, since it is only rough.
_MARGIN = 6.5


class Candidates(NamedTuple):
    """Possible peaks, with an entry for each in every field. Lines come first.

    Attributes:
        cell: Its column.
        low: Its first coefficient.
        high: The coefficient after its last.
        energy: Its energy along its axis in the I/Q plane.
        terms: The real terms in that energy.
        axis: The square of that axis's unit vector.
        centre: Its middle, as a fractional coefficient.
        searches: For a band, the inverse of its share of the false alarms.
    """

    cell: Array
    low: Array
    high: Array
    energy: Array
    terms: Array
    axis: Array
    centre: Array
    searches: Array

    def first(self, count: int) -> "Candidates":
        """Views of the first so many."""
        return Candidates(*(values[:count] for values in self))


class _Bands(NamedTuple):
    """The bands that are searched, as in `Candidates`. Each of the `kinds` is the lines, or the bands of one width."""

    low: Array
    high: Array
    searches: Array
    kinds: list[slice]


def line_range(duration_s: float, count: int) -> tuple[float, float]:
    """The lowest and highest line sought among `count` coefficients, as fractional coefficient numbers."""
    return max(2 * LOWEST_HZ * duration_s, 2.5), min(2 * HIGHEST_HZ * duration_s, count - 3)


def running_sums(values: Array) -> Array:
    """The sum of the rows before each, without the still echo."""
    sums = np.zeros((len(values) + 1, values.shape[1]), np.result_type(values, float))
    sums[2:] = values[1:]
    return np.cumsum(sums, axis=0, out=sums)


def screen(coefficients: Array, floor: Array, spectrum: Spectrum, pfa: float) -> Candidates | None:
    """For each width, the best band of the columns where it stands highest, if it may reach `pfa` in one column."""
    bands = _bands(spectrum.duration_s, len(coefficients))
    low, high, is_complex = bands.low, bands.high, spectrum.is_complex
    slow, terms = coefficients[: high.max()], (high - low)[:, None]
    least, weight = max(math.log(len(low) / pfa) - _MARGIN, 1), np.minimum(terms, MOST_COUNTED) / 2
    sums = running_sums(squared(slow))
    energy = sums[high] - sums[low]
    # The ratio to the noise that gives the least likelihood, roughly.
    needed = 1 + np.sqrt(2 * least / weight) + 0.65 * least / weight
    if is_complex:
        needed = (needed + 0.6) / 2  # half of the noise lies across the peak's axis
    (live,) = ((energy / (needed * terms)).max(axis=0) > floor).nonzero()
    if not live.size:
        return None
    energy, sums = energy[:, live], sums[:, live]
    axes = np.ones(energy.shape)
    if is_complex:
        squares = running_sums(slow[:, live] ** 2)
        axes = squares[high] - squares[low]
        energy += np.abs(axes)
    # Drift falls from the flank below a band to the band, and a flank is high by chance too.
    start = np.maximum(np.maximum(low // 2, low - 24), 1)
    flank = (sums[low] - sums[start]) / np.maximum(low - start, 1)[:, None]
    ratio = np.maximum(energy / (terms * np.maximum(floor[live], flank / 3)), 1)
    log_likelihood = (ratio - 1 - np.log(ratio)) * weight
    most = 3 + min(int(spectrum.duration_s) // 4, 28)
    chosen, columns = _best(log_likelihood, bands.kinds, live, len(floor), least, most)
    if not chosen.size:
        return None
    low, high, axis = low[chosen], high[chosen], axes[chosen, columns]
    energy = energy[chosen, columns] / (2 if is_complex else 1)
    found = Candidates(
        live[columns], low, high, energy, high - low, axis, (low + high - 1) / 2, bands.searches[chosen]
    )
    if lines := int(np.count_nonzero(chosen < bands.kinds[0].stop)):
        _fit_lines(found.first(lines), coefficients, spectrum.duration_s)
    return found._replace(axis=axis / (np.abs(axis) + 1e-300))


def _best(
    scores: Array, kinds: list[slice], live: Array, count: int, least: float, most: int
) -> tuple[Array, Array]:
    """The rows and columns of `scores` that are the best of their kind, peak in range, and exceed `least`.

    The columns are the `live` ones of `count`. Each kind gives at `most` so many.
    """
    rows = np.array([kind.start + scores[kind].argmax(axis=0) for kind in kinds])
    heights = np.zeros((count, len(kinds)))
    heights[live] = scores[rows, np.arange(len(live))].T
    heights = (heights * (heights >= nearby_maximum(heights)))[live].T
    columns = (-heights).argsort()[:, :most]
    kind = np.indices(columns.shape)[0]
    passes = heights[kind, columns] > least
    return rows[kind[passes], columns[passes]], columns[passes]


@lru_cache(maxsize=16)
def _bands(duration_s: float, count: int) -> _Bands:
    """The bands for `count` coefficients. Each width has the same share of the false alarms."""
    first, last = line_range(duration_s, count)
    starts = np.arange(max(int(first) - 1, 2), int(last))
    edges = [np.array([starts, starts + LINE_WIDTH]).T]
    for width in _WIDTHS:
        steps = round(3 * math.log(FASTEST_HZ / LOWEST_HZ) / width)
        centres = 2 * duration_s * np.geomspace(1.1 * LOWEST_HZ, FASTEST_HZ, steps)
        exact = np.outer(centres, [1 - width / 2, 1 + width / 2])
        pairs = np.unique(np.rint(exact + 0.5).astype(int), axis=0)
        low, high = pairs.T
        edges.append(pairs[(low > 1) & (high - low >= 3) & (high <= count)])
    ends = np.cumsum([len(pairs) for pairs in edges]).tolist()
    kinds = [slice(end - len(pairs), end) for end, pairs in zip(ends, edges, strict=True) if len(pairs)]
    low, high = np.vstack(edges).T.copy()
    hz = (low + high) / (4 * duration_s)
    searches = np.where((hz > _ADULT_HZ[0]) & (hz < _ADULT_HZ[1]), 1, _ADULT_WEIGHT)
    for kind in kinds:
        searches[kind] *= (1 / searches[kind]).sum() * (len(kinds) - 1)
    return _Bands(low, high, searches, kinds)


def _fit_lines(lines: Candidates, coefficients: Array, duration_s: float) -> None:
    """Turn the narrowest bands, in place, into the sinusoids that fit them best."""
    window = lines.low[:, None] + np.arange(-LINE_WIDTH // 2, 3 * LINE_WIDTH // 2)
    inside = (window > 0) & (window < len(coefficients))
    values = coefficients[window * inside, lines.cell[:, None]].reshape(len(window), 1, -1, 2)
    first, last = line_range(duration_s, len(coefficients))
    trials = np.clip(lines.centre[:, None] + _OFFSETS, first + 1e-4, last + 1e-4)
    # A sinusoid's even and odd coefficients have this shape, each with an amplitude of its own.
    shapes = inside[:, None] / (window[:, None] ** 2 - trials[..., None] ** 2)
    shapes = shapes.reshape(*trials.shape, -1, 2)
    amplitudes = (shapes * values).sum(axis=2) / np.sqrt((shapes * shapes).sum(axis=2))
    axes = (amplitudes * amplitudes).sum(axis=2)
    energies = (squared(amplitudes).sum(axis=2) + np.abs(axes)) / 2
    best = np.arange(len(window)), energies.argmax(axis=1)
    lines.centre[:] = trials[best]
    lines.energy[:] = energies[best]
    lines.axis[:] = axes[best]
    lines.terms[:] = LINE_TERMS
    lines.low[:] = np.maximum(np.rint(lines.centre - 1.5), 1)
    lines.high[:] = lines.low + LINE_WIDTH
