"""An ordered-statistic CFAR on a bank of filters, which no strength or shape of target saturates.

A test's level is the median of its whole row, and moves to that of the cells beside it as far as they differ
significantly. So uniform noise costs no CFAR loss, and an edge or a slope is still followed.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d

from rfsense.core.jit import lean_kernel, routine
from rfsense.core.types import Array
from rfsense.radar.pipeline.windows import Window

#: A side's level is the `_RANK`-th smallest of `_SIDE` cells.
_SIDE, _RANK = 16, 10
#: For unit exponentials, the mean and the variance of that cell's logarithm.
_LOG_BIAS, _LOG_VARIANCE = -0.1257, 0.1116
#: The cells around a test start to count when they are this many standard errors over its level.
_PATCH = 2.0
#: Those on both sides start at this many, and the difference between the sides at this many.
_LOCAL, _EDGE = 1.5, 2.1
#: Each counts in full this many standard errors later.
_RAMP = 1.5
#: With more pulses than this, targets leave most of their own cell's Doppler bins free.
FEW_PULSES = 16
#: A cell's own level counts from this many times the usual one, so that a spread target does not raise it.
_OWN_SLACK = 1.7
#: A row holds clutter if its level is this many times the lowest, beyond its sampling error.
_ABOVE_NOISE = 1.15
#: Among at least so many range cells, one that is always this many times stronger than its neighbours is no clutter.
_FEWEST_LINES, _STEADY_HEIGHT = 8, 10.0
#: A row's median is taken from at most so many cells, and its relative variance is this over their number.
_BROAD_CELLS, _MEDIAN_VARIANCE = 4096, 2.1
#: Lines that are worked on together.
_LANES = 256


def filled_in(power: Array, live: Array) -> Array:
    """``(rows, cells)`` powers with each row's median in the cells that are not `live`."""
    return power if live.all() else np.where(live, power, np.median(power[:, live], axis=1, keepdims=True))


def broad_levels(power: Array) -> Array:
    """``(rows, 1)``: the mean that each row's median implies."""
    sample = power[:, :: 1 + power.shape[1] // _BROAD_CELLS]
    median = np.partition(sample, sample.shape[1] // 2, axis=1)[:, sample.shape[1] // 2, None]
    return np.asarray(np.maximum(median / np.float32(np.log(2)), np.float32(1e-30)))


def broad_variance(cells: int) -> np.float32:
    """The relative variance of the broad level of so many cells."""
    return np.float32(_MEDIAN_VARIANCE * (1 + cells // _BROAD_CELLS) / cells)


def levels(power: Array, length: int, window: Window, along_time: bool) -> tuple[Array, Array]:
    """The level of each of the ``(rows, cells)`` powers, in lines of `length` cells, and its relative variance.

    A patch of clutter that is too short to fill either side shows in the cells around the one under test. But so
    would a target that lasts, or a point that is sampled several times over.
    """
    broad, least_variance, guard = broad_levels(power), broad_variance(power.shape[1]), window.guard_cells + 1
    if length < 2 * (_SIDE + guard) + 1:
        return broad, np.full_like(broad, least_variance)
    logs = np.log(np.maximum(power / broad, np.float32(1e-30)))
    columns = np.ascontiguousarray(logs.reshape(-1, length).T)
    shift, variance = np.empty_like(columns), np.empty_like(columns)
    has_patches = not along_time and window.spacing < 3
    sides = np.empty((length - _SIDE + 1, _LANES), np.float32)
    for first in range(0, columns.shape[1], _LANES):
        lanes = min(_LANES, columns.shape[1] - first)
        ranked = np.full((_SIDE + 2, _LANES), 1e30, np.float32)
        ranked[0] = -1e30
        _rank_windows(columns, first, lanes, ranked, sides)
        _weigh_windows(sides, first, lanes, guard, has_patches, least_variance, shift, variance)
    level = broad * np.exp(np.clip(shift, -60, 60, out=shift), out=shift).T.reshape(power.shape)
    return np.maximum(level, np.float32(1e-30), out=level), variance.T.reshape(power.shape)


def with_steady_cells_exposed(level: Array, power: Array, length: int) -> Array:
    """For lines that run along time: where one is always far stronger than the ranges beside it, their level.

    A target that stays sets its own line's level, and shows only along range.
    """
    lines = power.shape[1] // length
    if lines < _FEWEST_LINES:
        return level
    sample = power.reshape(len(power), lines, length)[..., :: 1 + length // 256]
    usual = np.median(sample, axis=-1) / np.log(2)
    padded = np.pad(usual, ((0, 0), (4, 4)))
    runs_of_three = np.sort(sliding_window_view(padded, 3, axis=1), axis=-1)[..., 1]
    beside = np.maximum(runs_of_three[:, :lines], runs_of_three[:, -lines:])
    beside = np.maximum(beside, np.median(usual, axis=1, keepdims=True))
    is_steady = (usual > _STEADY_HEIGHT * beside) & (beside > 0)
    exposed = np.where(is_steady[..., None], beside[..., None].astype(np.float32), np.inf)
    own = np.broadcast_to(level, power.shape).reshape(-1, lines, length)
    return np.asarray(np.minimum(own, exposed)).reshape(power.shape)


def clutter_rows(broad: Array, grid: tuple[int, int], cells: int) -> Array:
    """Which rows of a windowed FFT hold clutter or lie beside it, given their `broad` levels over so many `cells`."""
    bar = broad.min() * _ABOVE_NOISE * np.exp(7 / np.sqrt(min(cells, _BROAD_CELLS)))
    is_raised = broad.reshape(grid) > bar
    is_raised = maximum_filter1d(is_raised, 5, axis=0, mode="wrap")
    return np.asarray(is_raised | (is_raised.mean() > 0.75)).ravel()


def over_own_level(power: Array, level: Array, grid: tuple[int, int]) -> Array:
    """``(steering vectors, cells)`` powers over their levels, which rise in a cell that is raised at every Doppler.

    An impulse or a burst of noise adds the same power to every Doppler of its cell.
    """
    cube, levels = power.reshape(*grid, -1), level.reshape(*grid, -1)
    if grid[0] > 2 * FEW_PULSES:
        some = np.s_[:: max(grid[0] // 32, 2)]
        rank = round(0.6 * len(cube[some]))
        own = np.sort(cube[some] / levels[some], axis=0)[rank] / _OWN_SLACK
        usual = np.sort(levels[some], axis=0)[rank]
    elif grid[0] >= 8:
        own, usual = (cube / levels).min(axis=0) / 2, levels.min(axis=0)
    else:
        return np.asarray(power / level)
    return np.asarray(cube / (levels + np.maximum(own - 1, 0) * usual)).reshape(power.shape)


def gaussian_evidence(ratio: Array, variance: Array | np.float32) -> Array:
    """−ln p in Gaussian clutter, of powers over levels that have this relative `variance`."""
    evidence = ratio * variance
    np.log1p(evidence, out=evidence)
    evidence /= variance
    return np.asarray(evidence)


@lean_kernel
def _rank_windows(logs: Array, first: int, lanes: int, ranked: Array, sides: Array) -> None:
    """Set `sides` to the level of each window of `_SIDE` cells, for some lines of ``(cells, lines)`` logarithms.

    The window stays sorted in `ranked`, between two sentinels, without a branch and in all lanes at once.
    """
    for cell in range(len(logs)):
        entering = logs[cell, first : first + lanes]
        if cell >= _SIDE:
            leaving = logs[cell - _SIDE, first : first + lanes]
            for k in range(1, _SIDE + 1):
                for j in range(lanes):
                    here, above = ranked[k, j], ranked[k + 1, j]
                    ranked[k, j] = here if here < leaving[j] else above
        for k in range(_SIDE, 0, -1):
            for j in range(lanes):
                ranked[k, j] = max(ranked[k - 1, j], min(ranked[k, j], entering[j]))
        if cell >= _SIDE - 1:
            for j in range(lanes):
                sides[cell - _SIDE + 1, j] = ranked[_RANK, j] - np.float32(_LOG_BIAS)


@routine
def _weight(difference: np.float32, variance: float, start: float) -> np.float32:
    """From 0 to 1: how far a difference of this variance lies past `start` standard errors."""
    weight = difference * np.float32(1 / (_RAMP * math.sqrt(variance))) - np.float32(start / _RAMP)
    return min(max(weight, np.float32(0)), np.float32(1))


@lean_kernel
def _weigh_windows(
    sides: Array,
    first: int,
    lanes: int,
    guard: int,
    has_patches: bool,
    least_variance: np.float32,
    shift: Array,
    variance: Array,
) -> None:
    """Write how far each cell's logarithmic level moves towards that of its windows, and its variance."""
    windows, zero, half, window_variance = (
        len(sides),
        np.float32(0),
        np.float32(0.5),
        np.float32(_LOG_VARIANCE),
    )
    for cell in range(len(shift)):
        before, after = cell - guard - _SIDE, cell + guard + 1
        is_outer = np.float32(before < 0 or after >= windows)
        if before < 0:  # near an end, both windows lie on the inner side, and a rise goes on beyond them
            before, after = after, min(after + _SIDE, windows - 1)
        elif after >= windows:
            after = max(before - _SIDE, 0)
        left, right = sides[before], sides[after]
        moved, spread = shift[cell, first : first + lanes], variance[cell, first : first + lanes]
        for j in range(lanes):
            mean, gap = (left[j] + right[j]) * half, abs(left[j] - right[j]) * half
            edge = _weight(gap, _LOG_VARIANCE / 2, _EDGE)
            local = max(_weight(abs(mean), _LOG_VARIANCE / 2, _LOCAL), edge)
            moved[j] = local * mean + edge * (gap + is_outer * max(left[j] - right[j], zero))
            spread[j] = least_variance + (local * local + edge * edge) * window_variance * half
        middle = sides[min(max(cell - _SIDE // 2, 0), windows - 1)]
        for j in range(lanes * has_patches):
            patch = _weight(middle[j] - max(moved[j], zero), _LOG_VARIANCE, _PATCH)
            moved[j] += patch * (middle[j] - moved[j])
            spread[j] += patch * patch * max(window_variance - spread[j], zero)
