"""What is on in every sweep: the bands in which the steady spectrum stands above its own surroundings."""

from itertools import pairwise

import numpy as np
from scipy import ndimage

from rfsense.core.types import Array
from rfsense.core.units import to_db
from rfsense.recordings.formats.sweep_logs import Plan
from rfsense.spectrum.sweeping.gamma import quantile, shape_of_differences, spread_db

#: A receiver's ripple reaches this far over its smooth floor, and its broad humps this far.
_RIPPLE_DB, _HUMP_DB = 1.0, 3.0
#: A band that fills most of the range must stand this high.
_FILLING_DB = 6.0
#: Anything wider is a range of the receiver's with a gain of its own.
_WIDEST_HZ = 50e6
#: Neighbours are told apart by a valley this deep.
_VALLEY_DB = 6.0
#: The floor is followed no more closely than over this many bins.
_NARROWEST_WINDOW = 12
#: The spectrum is smoothed until it scatters by this much. More would only close the gaps between bands.
_SMOOTH_DB = 0.3
#: So many hops show which shape is the passband, and so many show it bin by bin.
_LEAST_HOPS, _MANY_HOPS = 3, 16


def find_carriers(
    level: Array, plan: Plan, shape: float, bin_pfa: float
) -> tuple[list[tuple[int, int]], Array]:
    """The first and the stop bin of each carrier, and the floor under everything.

    A floor is the spectrum opened with a window, from the widest down. What stands above it is a carrier if it
    has sharp edges, and is else a hump of the floor, on which narrower windows look again.

    Args:
        level: The steady power in each bin.
        shape: That of the gamma law which a level follows, at most.
        bin_pfa: The chance that noise may give a carrier, for each bin.
    """
    known = np.flatnonzero(np.isfinite(level))
    if len(known) < _NARROWEST_WINDOW // 2:
        return [], level
    spectrum = np.interp(np.arange(len(level)), known, to_db(level[known]))
    ripple = _ripple(spectrum, plan.hops)
    spectrum -= ripple
    shape = min(shape, shape_of_differences(spectrum[2:] - spectrum[:-2], 2))
    needed = int(3 * (spread_db(shape) / _SMOOTH_DB) ** 2)  # a median of n bins averages about n / 3
    floor, is_taken, found = spectrum.copy(), np.zeros(len(level), bool), []
    widest_bins = _WIDEST_HZ / plan.step
    windows = _windows(max(min(len(level) // 2, int(widest_bins)), _NARROWEST_WINDOW))
    pfa = max(bin_pfa / 2 / len(windows), 1e-15)
    for window in windows:
        span, is_filling = max(window // 8 | 1, 3), window == windows[0]
        if is_filling:
            under = _lowest(ndimage.median_filter(spectrum, min(needed, span) | 1), int(2 * widest_bins))
        else:
            under = _opened(spectrum, span, window, shape)
        floor[~is_taken] = under[~is_taken]
        for smoothing in sorted({1, min(window // 16, needed) | 1}, reverse=True):
            smooth = ndimage.median_filter(spectrum, smoothing, mode="reflect")
            smooth_shape = shape * max(smoothing / 3, 1)
            margin = _RIPPLE_DB + float(to_db(quantile(smooth_shape, 1 - pfa)))
            margin += 3 * spread_db(shape * max(span / 3, 1))  # the opening follows the lowest noise
            if is_filling:
                margin = max(margin, _FILLING_DB)
            above = smooth - under
            # A band reaches as far as it is half as high as it must be somewhere.
            for first, stop in _runs((above > margin / 2) & ~is_taken):
                heights = above[first:stop]
                if is_filling and not (
                    np.median(heights) > margin and window / 32 < len(heights) < widest_bins
                ):
                    continue
                if heights.max() > margin and _is_sharp(smooth, first, stop, heights, plan.hops):
                    is_taken[first:stop] = True
                    found += _split(heights, first, _VALLEY_DB + 5 * spread_db(smooth_shape))
    return sorted(found), 10 ** ((floor + ripple) / 10)


def _windows(widest: int) -> list[int]:
    """Each a quarter of the one before. The first is for bands that fill most of the range, and so lie under all."""
    windows = [4 * widest]
    while windows[-1] // 4 > 2 * _NARROWEST_WINDOW:
        windows.append(windows[-1] // 4)
    return [*windows, _NARROWEST_WINDOW]


def _opened(spectrum: Array, span: int, window: int, shape: float) -> Array:
    """The spectrum without what is narrower than `window`. In a noisy one that lies too low, and is raised."""
    opened = ndimage.grey_opening(ndimage.median_filter(spectrum, span, mode="reflect"), window)
    if spread_db(shape) > _RIPPLE_DB:
        opened += max(float(np.median(spectrum - opened)), 0)
    return np.asarray(opened)


def _lowest(spectrum: Array, window: int) -> Array:
    """The level under which a twentieth of each bin's surroundings lies."""
    middles = np.arange(0, len(spectrum) + 1, max(window // 4, 1))
    lows = [
        np.quantile(spectrum[max(middle - window, 0) : middle + window + 1], 0.05)
        for middle in middles.tolist()
    ]
    return np.asarray(np.interp(np.arange(len(spectrum)), middles, lows))


def _runs(holds: Array) -> list[list[int]]:
    """The first and the stop index of each run in which `holds` is true."""
    edges = np.flatnonzero(np.diff(holds, prepend=False, append=False))
    return list(edges.reshape(-1, 2).tolist())


def _ripple(spectrum: Array, hops: Array) -> Array:
    """The shape that most hops share, which is the receiver's passband."""
    sizes, ripple = np.diff(hops), np.zeros(len(spectrum))
    size = np.bincount(sizes).argmax()
    bins = hops[:-1][sizes == size, None] + np.arange(size)
    if len(bins) >= _LEAST_HOPS:
        shapes = spectrum[bins] - np.median(spectrum[bins], axis=1, keepdims=True)
        shared = np.median(shapes, axis=0)
        if len(bins) < _MANY_HOPS:  # the median of each place is as noisy as a bin, or may be a signal's
            shared = ndimage.median_filter(shared, size // 8 | 1, mode="nearest").clip(max=0)
        ripple[bins] = shared
    return ripple


def _is_sharp(smooth: Array, first: int, stop: int, heights: Array, hops: Array) -> bool:
    """Whether a band is narrow, or is high and falls off at its edges, and is not just one hop's passband."""
    if stop - first <= _NARROWEST_WINDOW // 2:
        return True
    hop = int(hops.searchsorted(first, "right"))
    low, high = hops[hop - 1 : hop + 1]
    least_db = _HUMP_DB
    if low < first and stop < high and stop - first > 0.6 * (high - low):  # it may be the hop's passband
        least_db *= 6 if len(hops) <= _LEAST_HOPS else 2
    height, reach = float(heights.max()), max((stop - first) // 8, 3)
    if height < least_db:
        return False
    sides = (
        (smooth[first : first + reach], smooth[max(first - reach, 0) : first]),
        (smooth[stop - reach : stop], smooth[stop : stop + reach]),
    )
    fall = min(max(height / 2.5, _HUMP_DB / 2), _HUMP_DB)
    return all(np.median(inside) - outside.min() > fall for inside, outside in sides if len(outside))


def _split(heights: Array, first: int, depth: float) -> list[tuple[int, int]]:
    """Cut a band at the valleys that lie `depth` under a peak on either side."""
    cuts, peak, valley = [0], -np.inf, 0
    for index, height in enumerate(heights.tolist()):
        if min(peak, height) - heights[valley] > depth:
            cuts.append(valley)
            peak = -np.inf
        if height > peak:
            peak, valley = height, index
        elif height < heights[valley]:
            valley = index
    return [(first + start, first + stop) for start, stop in pairwise([*cuts, len(heights)])]
