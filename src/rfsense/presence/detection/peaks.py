"""Breathing as a peak in the slow spectrum: a line if it is regular, and a band if its rate wanders.

H0: along any direction of the IQ plane, a cell holds Gaussian noise whose spectrum does not rise with frequency.
H1: it also holds a sinusoid, or more power in one band.

Under each of some hundred such spectra, from white to drift that ends abruptly, a peak has an F test against the
rest of the cell. The p-value is the mean of those tests, each weighted by how well its spectrum fits that rest and
by whether the scene's `SlowNoise` allows it. White noise thus costs next to nothing, and a peak is not believed
where drift could as well have made it.
"""

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.presence.detection.echoes import nearby_maximum
from rfsense.presence.detection.evidence import Evidence
from rfsense.presence.detection.noise import SlowNoise
from rfsense.presence.detection.spectrum import FASTEST_HZ, HIGHEST_HZ, LOWEST_HZ, Spectrum, real_product
from rfsense.signals.series import squared

#: The widths of the bands, as shares of their middle frequency.
_WIDTHS = 0.12, 0.25, 0.5, 0.85
_ADULT_HZ = 0.14, 0.5
#: A line is sought in this many coefficients, and then fitted to twice as many at these offsets from their middle.
_LINE, _OFFSETS = 4, np.arange(-1.25, 2.3, 0.125) + 1e-4
#: The rest of a cell is summed in groups with these edges, as multiples of a peak's lower and upper edge.
_BELOW, _ABOVE = np.array([0.06, 0.13, 0.27, 0.5, 0.75, 1]), np.array([1, 1.3, 1.8, 2.8, 5, 12, 1e4])
#: Real spectra are not so smooth that more coefficients than this in one group or band would tell more.
_MOST_COUNTED, _FALLING_COUNTED = 64, 4
#: The log odds against a spectrum for each group whose level is free in it.
_FREE_COST = 1.7
#: Beforehand, a cell is as likely to be white as the others are. This many drift for each that is seen to.
_SEEN_DRIFT, _LEAST_WHITE, _MOST_WHITE = 2, 0.05, 0.98
#: A spectrum that exceeds the scene's bound by some factor is less likely by this power of that factor. The bound is
#: firmer in a quiet room than in one that stirs.
_FIRMNESS = {True: 12, False: 4}
#: A peak has a rate if its own flanks give it a p-value under this, before allowing for the search.
_CLEAR = 1e-3
#: One that white noise does not explain leaves a doubt if it has such a p-value against all that is slower.
_RISES = 0.02
_REACH = 4
_POOLING = np.exp(-0.5 * (np.arange(-_REACH, _REACH + 1) / 2) ** 2).astype(np.float32)


class _Peaks(NamedTuple):
    """Candidates by cell, coefficients from `low` up to `high`, and the energy in `terms` terms along one axis.

    `axis` is the square of that axis's unit vector, and `centre` a line's fractional coefficient.
    """

    cell: Array
    low: Array
    high: Array
    energy: Array
    terms: Array
    axis: Array
    centre: Array
    #: The inverse of each band's share of the false alarms.
    searches: Array


def find_peaks(noise: SlowNoise, searched: Array, pooled: Array, pfa: float) -> list[Evidence]:
    """The likeliest peaks in the `searched` cells, and in sums of neighbours among the `pooled` ones.

    Cells that are still the input's own bins may each hold only a part of the pulse, which the sums gather.
    """
    spectrum, count = noise.scene.spectrum, len(searched)
    centres = np.arange(_REACH, count - _REACH, 3)
    centres = centres[pooled[centres + np.arange(-_REACH, _REACH + 1)[:, None]].all(axis=0)]
    coefficients, floor = spectrum.coefficients, np.where(searched, spectrum.floor, np.inf)
    if len(centres) > 1:
        sums = spectrum.holding(_pooled(coefficients, centres))
        coefficients, floor = np.hstack([coefficients, sums.coefficients]), np.append(floor, sums.floor)
    tests = np.count_nonzero(searched), len(centres)
    if not tests[0] or (peaks := _screen(coefficients, floor, spectrum, pfa / (tests[0] + tests[1]))) is None:
        return []
    is_sum, per_hz, places = peaks.cell >= count, 2 * spectrum.duration_s, peaks.cell.copy()
    for at in np.flatnonzero(is_sum).tolist():
        first = centres[peaks.cell[at] - count] - 2
        near = spectrum.power[peaks.low[at] : peaks.high[at], first : first + 5]
        places[at] = first + near.sum(axis=0).argmax()
    bound = noise.bound(places, peaks.centre / per_hz, peaks.high - peaks.low) / spectrum.floor[places]
    white = min(max(1 - _SEEN_DRIFT * spectrum.drifting, _LEAST_WHITE), _MOST_WHITE)
    # What neighbouring cells have in common adds up in their sum.
    bound = np.where(is_sum, 1 + (bound - 1) * _POOLING.sum() ** 2 / (_POOLING @ _POOLING), bound)
    floor = floor[peaks.cell] / (1 + spectrum.is_complex)
    counts, means = _rest(peaks, coefficients)
    log_p, unbounded, plain = _log_p(peaks, counts, means, floor, white, bound, _FIRMNESS[noise.is_quiet])
    is_line = peaks.terms == 2
    searches = np.log(_searches(peaks, log_p, spectrum) * np.where(is_sum, tests[1], tests[0]))
    log_count = log_p + searches
    is_suspect = plain + searches < math.log(min(pfa, _CLEAR))
    if is_suspect.any():
        is_suspect &= _rises(
            peaks, counts, np.maximum(means, floor[:, None] / 2), noise.scene.removed[:, places]
        )
    half = np.where(is_line, 2, (peaks.high - peaks.low) / 2)
    lows, highs = ((peaks.centre + sign * half) / per_hz for sign in (-1, 1))
    return [
        Evidence(
            "wide " * bool(is_sum[at]) + ("line" if is_line[at] else "band"),
            int(places[at]),
            float(lows[at]),
            float(highs[at]),
            float(log_count[at]),
            is_peak=bool(unbounded[at] < math.log(_CLEAR)),
            is_suspect=bool(is_suspect[at]),
        )
        for at in np.flatnonzero((log_count < 0) | is_suspect)
    ]


def _pooled(coefficients: Array, centres: Array) -> Array:
    """Weighted sums of the cells around some `centres`."""
    by_cell = np.ascontiguousarray(coefficients.T)
    neighbours = by_cell[centres + np.arange(-_REACH, _REACH + 1)[:, None]]
    return np.asarray(real_product(_POOLING[None], neighbours)[0].T)


def _line_range(duration_s: float, count: int) -> tuple[float, float]:
    """The lowest and highest line sought, as fractional coefficient numbers."""
    return max(2 * LOWEST_HZ * duration_s, 2.5), min(2 * HIGHEST_HZ * duration_s, count - 3)


@lru_cache(maxsize=16)
def _bands(duration_s: float, count: int) -> tuple[Array, Array, Array, list[slice]]:
    """Each band's first coefficient, one past its last and its `searches`, and which are of one width.

    Lines come first. Each width has the same share of the false alarms, and most of that goes to an adult's rates.
    """
    first, last = _line_range(duration_s, count)
    starts = np.arange(max(int(first) - 1, 2), int(last))
    kinds = [np.array([starts, starts + _LINE]).T]
    for width in _WIDTHS:
        steps = round(3 * math.log(FASTEST_HZ / LOWEST_HZ) / width)
        centres = 2 * duration_s * np.geomspace(1.1 * LOWEST_HZ, FASTEST_HZ, steps)
        edges = np.unique(
            np.rint(np.outer(centres, [1 - width / 2, 1 + width / 2]) + 0.5).astype(int), axis=0
        )
        kinds.append(edges[(edges[:, 0] > 1) & (edges[:, 1] - edges[:, 0] >= 3) & (edges[:, 1] <= count)])
    ends = np.cumsum([len(kind) for kind in kinds]).tolist()
    low, high = np.vstack(kinds).T.copy()
    parts = [slice(end - len(kind), end) for end, kind in zip(ends, kinds, strict=True) if len(kind)]
    hz = (low + high) / (4 * duration_s)
    searches = np.where((hz > _ADULT_HZ[0]) & (hz < _ADULT_HZ[1]), 1, 5.0)
    for part in parts:
        searches[part] *= (1 / searches[part]).sum() * (len(parts) - 1)
    return low, high, searches, parts


def _sums(values: Array) -> Array:
    """The sum of the rows before each, without the still echo."""
    sums = np.zeros((len(values) + 1, values.shape[1]), np.result_type(values, float))
    sums[2:] = values[1:]
    return np.cumsum(sums, axis=0, out=sums)


def _screen(coefficients: Array, floor: Array, spectrum: Spectrum, pfa: float) -> _Peaks | None:
    """For each width, the best band of the cells where it stands highest, if it may reach `pfa` in one cell."""
    low, high, searches, kinds = _bands(spectrum.duration_s, len(coefficients))
    slow, terms, least = (
        coefficients[: high.max()],
        (high - low)[:, None],
        max(math.log(len(low) / pfa) - 6.5, 1),
    )
    powers = _sums(squared(slow))
    energy, weight = powers[high] - powers[low], np.minimum(terms, _MOST_COUNTED) / 2
    # The ratio to the noise that gives the least height, roughly. Complex noise also lies across the peak's axis.
    needed = 1 + np.sqrt(2 * least / weight) + 0.65 * least / weight
    needed = (needed + 0.6) / 2 if spectrum.is_complex else needed
    (live,) = ((energy / (needed * terms)).max(axis=0) > floor).nonzero()
    if not live.size:
        return None
    energy, powers, start = energy[:, live], powers[:, live], np.maximum(np.maximum(low // 2, low - 24), 1)
    flank = (powers[low] - powers[start]) / np.maximum(low - start, 1)[:, None]
    if spectrum.is_complex:
        squares = _sums(slow[:, live] ** 2)
        axes = squares[high] - squares[low]
        energy += np.abs(axes)
    # Drift falls from the flank to the band, and a flank is high by chance too.
    ratio = np.maximum(energy / (terms * np.maximum(floor[live], flank / 3)), 1)
    height = (ratio - 1 - np.log(ratio)) * weight
    best = np.array([kind.start + height[kind].argmax(axis=0) for kind in kinds])
    heights = np.zeros((len(floor), len(kinds)))
    heights[live] = height[best, np.arange(len(live))].T
    heights = (heights * (heights >= nearby_maximum(heights)))[live].T
    cells = (-heights).argsort()[:, : 3 + min(int(spectrum.duration_s) // 4, 28)]
    kind = np.indices(cells.shape)[0]
    hopeful = heights[kind, cells] > least
    if not hopeful.any():
        return None
    cells = cells[hopeful]
    at = best[kind[hopeful], cells]
    low, high, energy = low[at], high[at], energy[at, cells] / (1 + spectrum.is_complex)
    axis = axes[at, cells] if spectrum.is_complex else np.ones(len(at))
    peaks = _Peaks(live[cells], low, high, energy, high - low, axis, (low + high - 1) / 2, searches[at])
    if lines := np.count_nonzero(hopeful[0]):
        _fit_lines(_Peaks(*(field[:lines] for field in peaks)), coefficients, spectrum)
    return peaks._replace(axis=axis / (np.abs(axis) + 1e-300))


def _fit_lines(lines: _Peaks, coefficients: Array, spectrum: Spectrum) -> None:
    """Turn the narrowest bands, in place, into the sinusoids that fit them best."""
    window = lines.low[:, None] + np.arange(-_LINE // 2, 3 * _LINE // 2)
    inside = (window > 0) & (window < len(coefficients))
    values = coefficients[window * inside, lines.cell[:, None]].reshape(len(window), 1, -1, 2)
    first, last = _line_range(spectrum.duration_s, len(coefficients))
    trials = np.clip(lines.centre[:, None] + _OFFSETS, first + 1e-4, last + 1e-4)
    # A sinusoid's even and odd coefficients have this shape, each with an amplitude of its own.
    shapes = (inside[:, None] / (window[:, None] ** 2 - trials[..., None] ** 2)).reshape(*trials.shape, -1, 2)
    parts = (shapes * values).sum(axis=2) / np.sqrt((shapes * shapes).sum(axis=2))
    axes = (parts * parts).sum(axis=2)
    energies = (squared(parts).sum(axis=2) + np.abs(axes)) / 2
    best = np.arange(len(window)), energies.argmax(axis=1)
    lines.centre[:], lines.energy[:], lines.axis[:], lines.terms[:] = (
        trials[best],
        energies[best],
        axes[best],
        2,
    )
    lines.low[:] = np.maximum(np.rint(lines.centre - 1.5), 1)
    lines.high[:] = lines.low + _LINE


def _rest(peaks: _Peaks, coefficients: Array) -> tuple[Array, Array]:
    """The number of coefficients in each group around each peak, and their mean power along its axis."""
    cells = np.bincount(peaks.cell).nonzero()[0]
    column = cells.searchsorted(peaks.cell)
    edges = np.hstack([np.outer(peaks.low - 0.5, _BELOW), np.outer(peaks.high - 0.5, _ABOVE)])
    edges = np.minimum(np.ceil(edges).astype(int), len(coefficients))
    chosen, at = coefficients[:, cells], (edges, column[:, None])
    along = (_sums(squared(chosen))[at] + (_sums(chosen * chosen)[at] * peaks.axis.conj()[:, None]).real) / 2
    if lines := np.count_nonzero(peaks.terms == 2):
        skirts = _skirts(_Peaks(*(field[:lines] for field in peaks)), coefficients)
        along[:lines] -= np.take_along_axis(skirts, np.minimum(edges[:lines], skirts.shape[1] - 1), axis=1)
    is_group = np.arange(edges.shape[1] - 1) != len(_BELOW) - 1
    counts = np.diff(edges)[:, is_group]
    return counts, np.diff(along)[:, is_group] / np.maximum(counts, 1)


def _skirts(lines: _Peaks, coefficients: Array) -> Array:
    """The power that each line's own skirt adds to the first rows, summed up to each row.

    This matters for a line of a few cycles, which has only a few rows below it to show that there is no drift.
    """
    rows = np.arange(min(_MOST_COUNTED, len(coefficients)) // 2 * 2)
    values = (coefficients[: len(rows), lines.cell].T / np.sqrt(lines.axis)[:, None]).real.astype(float)
    shapes = (rows > 0) / (rows**2 - lines.centre[:, None] ** 2)
    near = shapes * (np.abs(rows - lines.centre[:, None]) < _LINE)
    overlap, norm = ((near * each).reshape(len(values), -1, 2).sum(axis=1) for each in (values, shapes))
    fitted = shapes * np.tile(overlap / (norm + 1e-300), len(rows) // 2)
    added = fitted * (2 * values - fitted) * (lines.high[:, None] < len(rows))
    return np.asarray(_sums(added.T).T)


def _rises(peaks: _Peaks, counts: Array, means: Array, removed: Array) -> Array:
    """Whether each peak stands over all that is slower. A hole that steadying left there does not count."""
    groups, slower = slice(len(_BELOW) - 1), np.arange(len(removed))[:, None] < peaks.low
    below = (counts * means)[:, groups].sum(axis=1) + (removed * slower).sum(axis=0) / 10
    terms = counts[:, groups].sum(axis=1) + 1e-3
    return np.asarray(
        _log_beta_tail(below / peaks.energy + 1e-12, peaks.terms / 2, terms / 2) < math.log(_RISES)
    )


def _log_p(
    peaks: _Peaks, counts: Array, means: Array, floor: Array, white: float, bound: Array, firmness: float
) -> tuple[Array, Array, Array]:
    """Each peak's log p-value where noise may be `bound` times the floor, where it may be anything, and if white."""
    counted, terms = np.minimum(counts, _MOST_COUNTED), np.minimum(peaks.terms, _MOST_COUNTED)
    # No table fits every way in which drift can fall off, so what stands over the floor there counts for little.
    is_falling = (means > 2 * floor[:, None]) & (np.arange(counts.shape[1]) >= len(_BELOW) - 1)
    counted[is_falling] = np.minimum(counted[is_falling], _FALLING_COUNTED)
    # The energies are in units of the peak's.
    groups = means * counted
    groups = np.maximum(groups / (peaks.energy * terms / peaks.terms)[:, None], 1e-12 * counted)
    inverse, logs, level, log_odds, softness = _noise_spectra()
    a, b = (np.float32(0.5) * n[:, None].astype(np.float32) for n in (terms, counted.sum(axis=1)))
    rest = groups.astype(np.float32) @ inverse
    # The likelihood of the rest, with its level integrated out.
    log_weight = log_odds - b * np.log(rest)
    log_weight[:, 0] += math.log(white / (1 - white))
    log_weight -= (counted / 2).astype(np.float32) @ logs
    log_tail = _log_beta_tail(rest * level, a, b)
    free_weight, free_tail, free_level = _free_spectrum(groups, counted, terms, means / floor[:, None])
    log_weight, log_tail = np.column_stack([log_weight, free_weight]), np.column_stack([log_tail, free_tail])
    log_level = np.column_stack([np.broadcast_to(np.log(level), rest.shape), np.log(free_level)])
    excess = np.maximum(log_level - np.log(np.maximum(bound, 1), dtype=np.float32)[:, None], 0) * softness
    weights = np.array([log_weight - firmness * excess, log_weight])
    bounded, unbounded = _log_sum(weights + log_tail) - _log_sum(weights)
    return bounded, unbounded, log_tail[:, 0]


def _free_spectrum(groups: Array, counted: Array, terms: Array, levels: Array) -> Array:
    """The log weight, the log tail and the level of a spectrum that is flat from just below a peak, and else free.

    It takes over where the table has nothing that fits, and pays for each group that it fits.
    """
    total = counted.sum(axis=1)
    fit = (counted * np.log(groups / np.maximum(counted, 1) + 1e-30)).sum(axis=1) + total * np.log(total)
    near = slice(len(_BELOW) - 3, len(_BELOW) - 1)
    count, energy = counted[:, near].sum(axis=1) + 1e-3, groups[:, near].sum(axis=1) + 1e-12
    level = np.maximum((counted * levels)[:, near].sum(axis=1) / count, 1)
    weight = -fit / 2 - _FREE_COST * (counted > 0).sum(axis=1)
    return np.array([weight, _log_beta_tail(energy, terms / 2, count / 2), level], np.float32)


def _log_beta_tail(rest: Array, a: Array, b: Array) -> Array:
    """The log chance that 2a terms of noise exceed 2b others by 1 : `rest`. Mills's bound, exact for two terms."""
    log_share = -np.log1p(rest)
    slope = (a + b - 1) / (1 + rest) - (a - 1)
    tail = (a + b) * log_share + b * np.log(rest) - np.log(np.abs(slope) + 1e-9) - special.betaln(a, b)
    return np.asarray(np.minimum(tail, 0) * (slope > 0))


@cache
def _noise_spectra() -> tuple[Array, Array, Array, Array, Array]:
    """The spectra of H0, white first, against frequency over the peak's.

    Returns their inverses and logs as (groups, spectra), their levels at the peak, the log odds of each among
    those of its kind, and how firmly a scene's bound holds it. Flicker and a random walk are likelier to exceed that.
    """
    above = np.minimum(_ABOVE, 25)
    u = np.sqrt(np.r_[_BELOW[1:] * _BELOW[:-1], above[1:] * above[:-1], 1])
    shapes = [u**-slope for slope in (1, 2, 4)]
    shapes += [1 / (1 + (u / knee) ** slope) for knee in (0.4, 1, 2.5) for slope in (2, 4)]
    shapes += [1 / (1 + (u / knee) ** 10) for knee in (0.3, 0.6, 1.1, 1.5, 2.2, 4)]
    shapes += [1 / (1 + (u / 1.5) ** 6) + (u / knee) ** -3 for knee in (0.25, 0.5)]
    shapes += [np.where(u <= 1, 1, tail * u**-4) for tail in (0, 0.001, 0.01, 0.1)] + [u < 1.8]
    levels = 10 ** (np.r_[-3:30:2, 30:80:3] / 10)
    table = 1 + np.vstack([0 * u, *(np.outer(levels, shape / shape[2]) for shape in shapes)])
    odds = np.repeat(np.where(np.arange(len(shapes)) < 3, 4.0, 1), len(levels))
    softness = np.where(np.arange(len(table) + 1) > 2 * len(levels), 1, 0.4).astype(np.float32)
    table = table.astype(np.float32).T
    return (
        1 / table[:-1],
        np.log(table[:-1]),
        table[-1],
        np.log(np.r_[1, odds / odds.sum()], dtype=np.float32),
        softness,
    )


def _searches(peaks: _Peaks, log_p: Array, spectrum: Spectrum) -> Array:
    """How many independent tests the search of one cell over frequency and direction comes to, at these heights."""
    first, last = _line_range(spectrum.duration_s, len(spectrum.coefficients))
    # In white noise the slowest few cycles are so easily put down to drift that they raise no false alarms.
    length = np.pi * max(last - first - 7 * (spectrum.drifting < 0.1), 0.4 * (last - first)) / 12**0.5
    height = np.maximum(-log_p, 1)
    # The Euler characteristic densities of a chi-square field with two degrees of freedom.
    along_one = np.sqrt(height / np.pi)
    lines = length * (height - 0.5) + np.pi * along_one if spectrum.is_complex else length * along_one + 1
    return np.where(peaks.terms == 2, lines, peaks.searches * (np.pi * along_one) ** spectrum.is_complex)


def _log_sum(logs: Array) -> Array:
    top = logs.max(axis=-1)
    return np.asarray(top + np.log(np.exp(np.maximum(logs - top[..., None], -50)).sum(axis=-1)))
