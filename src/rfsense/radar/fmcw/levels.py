"""The level of each test in a frame's ``(dopplers, beams, ranges)`` power.

A test's *level* is the mean power that it would have without a target. It starts from a broad estimate, and moves
to a narrower, higher one as far as that is significant: so plain noise costs almost no CFAR loss, and clutter
still sets its own threshold.
"""

import math

import numpy as np

from rfsense.core.jit import lean_kernel, routine
from rfsense.core.types import Array

#: A trimmed mean leaves out powers above this many times itself, and so keeps this share of an exponential's mean.
_TRIM, _TRIMMED_MEAN = 4.0, 0.9254
#: The geometric mean of an exponential, over its mean.
_GEOMETRIC_MEAN = 0.5615
#: Under a Hann window and after trimming, this many cells are as good as one independent one.
CELLS_PER_SAMPLE = 2.7
#: On each side in range: the cells that show clutter, the nearer of those, the guard, and the fewest in a window.
CLUTTER_CELLS, _NEAR_CELLS, GUARD_CELLS, _FEWEST_CELLS = 40, 16, 3, 8
#: A ridge is followed at these Doppler bins in so many cells.
_SLOPES, _SLOPE_CELLS = (-20, -13, -9, -6, -4, -2, 2, 4, 6, 9, 13, 20), 20
#: It is measured in runs of so many cells that start this far from the test.
_RIDGE_CELLS, _RIDGE_RUNS = 5, (8, -12, 3, -7)
#: Each run lies this far over the level. Their mean, less the strongest, is this much too low and has so many samples.
_RIDGE_HEIGHT, _RIDGE_BIAS, _RIDGE_SAMPLES = 1.3, 1.2, 8.0
#: Clutter this far under a test cannot explain it.
_BEYOND_DOUBT = 100.0
#: With fewer independent Doppler bins, one target fills them all, and its cell can tell no floor of its own.
_FEWEST_SAMPLES = 4.5
#: An echo this far over the noise has a skirt.
_STRONG = 3000.0


def column_levels(power: Array) -> Array:
    """The trimmed mean of each column of exponential ``(rows, columns)`` powers, of which some hold targets."""
    level, total, count = np.zeros((3, power.shape[1]), np.float32)
    _geometric_means(power.view(np.int32), math.ceil(math.log2(len(power))), level.view(np.int32))
    level /= np.float32(_GEOMETRIC_MEAN)
    _trim_columns(power, level, total, count)
    return np.asarray(level)


@lean_kernel
def _geometric_means(bits: Array, shift: int, means: Array) -> None:
    """Average each column of floats' bits, which are nearly their logarithms. The `shift` keeps the sums in range."""
    rows, columns = bits.shape
    for row in range(rows):
        for j in range(columns):
            means[j] += bits[row, j] >> np.int32(shift)
    for j in range(columns):
        means[j] = (np.int64(means[j]) << shift) // rows


@lean_kernel
def _trim_columns(power: Array, level: Array, total: Array, count: Array) -> None:
    rows, columns = power.shape
    for _ in range(3):
        for j in range(columns):
            total[j], count[j], level[j] = 0, 1e-6, level[j] * np.float32(_TRIM)
        for row in range(rows):
            for j in range(columns):
                is_kept = np.float32(power[row, j] <= level[j])
                total[j] += power[row, j] * is_kept
                count[j] += is_kept
        for j in range(columns):
            level[j] = total[j] / (count[j] * np.float32(_TRIMMED_MEAN))


@routine
def _weight(log_ratio: float, samples: float, bar: float) -> float:
    """How far to trust a narrower level: from 0 at `bar` standard errors over the broad one, to 1 at 1.5 more."""
    return min(max((log_ratio * math.sqrt(samples) - bar) / 1.5, 0.0), 1.0)


def noise_floor(own: Array, samples: float, reach: int, least: float) -> tuple[Array, Array]:
    """Each beam and range's level and its relative variance, given its `own` from so many independent `samples`."""
    level, variance = np.empty((2, *own.shape), np.float32)
    _smooth_levels(own, samples, reach, least, level, variance, *np.zeros((2, own.shape[1] + 1)))
    return level, variance


@lean_kernel
def _smooth_levels(
    own: Array,
    samples: float,
    reach: int,
    least: float,
    level: Array,
    variance: Array,
    sums: Array,
    broad: Array,
) -> None:
    beams, ranges = own.shape
    width, cap = min(2 * reach + 1, ranges), 1 + 3.5 / math.sqrt(samples)
    for b in range(beams):
        for r in range(ranges):
            broad[r] = math.inf
        for _ in range(4):  # each round cuts the cells that stand out down to size
            for r in range(ranges):
                sums[r + 1] = sums[r] + min(own[b, r], cap * broad[r])
            for r in range(ranges):
                first = min(max(r - reach, 0), ranges - width)
                broad[r] = max((sums[first + width] - sums[first]) / width, least)
        for r in range(ranges):
            level[b, r], variance[b, r] = broad[r], 2 / (width * samples)
            if samples >= _FEWEST_SAMPLES and own[b, r] > broad[r] * (1 + 1 / math.sqrt(samples)):
                log_ratio = math.log(own[b, r] / broad[r])
                weight = _weight(log_ratio, samples, 1 + 3 / samples)
                level[b, r] *= math.exp(weight * log_ratio)
                variance[b, r] += weight**2 / samples


@routine
def _trimmed_mean(values: Array, bits: Array, start: int, stop: int) -> float:
    """That of ``values[start:stop]``. `bits` views them as integers, and the last value is room to convert back."""
    logs = 0
    for k in range(np.uint64(start), np.uint64(stop)):
        logs += bits[k]
    bits[-1] = logs // (stop - start)
    # Twice the mean, as from too low a start a mixture would lose its clutter.
    level = values[-1] * np.float32(2 / _GEOMETRIC_MEAN)
    for _ in range(2):
        total, count, limit = np.float32(0), np.float32(1e-6), level * np.float32(_TRIM)
        for k in range(np.uint64(start), np.uint64(stop)):
            is_kept = np.float32(values[k] <= limit)
            total += values[k] * is_kept
            count += is_kept
        level = total / (count * np.float32(_TRIMMED_MEAN))
    return np.float64(level)


@routine
def _reference_cells(
    row: Array, row_bits: Array, floor: Array, cell: int, sidelobes: Array, values: Array
) -> tuple[int, int]:
    """Write the powers beside a cell, over their floor, to `values`; return how many lie before it, and in all."""
    first = max(cell - GUARD_CELLS - CLUTTER_CELLS, 1)
    last = min(cell + GUARD_CELLS + 1 + CLUTTER_CELLS, len(row))
    powers, floors = row[first:last], floor[first:last]
    heights = row_bits[first:last]  # they sort like the powers, and the greatest is found in vector lanes
    highest, peak = heights[0], 0
    for k in range(len(heights)):
        highest = max(highest, heights[k])
    for k in range(len(heights)):
        peak = max(peak, k * (heights[k] == highest))
    guard_start, guard_stop = (
        max(cell - GUARD_CELLS - first, 0),
        min(cell + GUARD_CELLS + 1 - first, len(powers)),
    )
    if powers[peak] <= _STRONG * floors[peak]:
        before, after = np.uint64(guard_start), np.uint64(guard_stop)
        for k in range(before):
            values[k] = powers[k] / floors[k]
        for k in range(np.uint64(len(powers) - guard_stop)):
            values[before + k] = powers[after + k] / floors[after + k]
        return guard_start, guard_start + len(powers) - guard_stop
    earlier = count = 0
    for k in range(len(powers)):  # a strong target's skirt is no clutter, and is seen to as leakage
        values[count], apart = powers[k] / floors[k], abs(k - peak)
        skirt = 2 * powers[peak] * (sidelobes[apart] if apart > 1 else 1)
        count += (k < guard_start or k >= guard_stop) and powers[k] > skirt
        earlier = count if k < guard_start else earlier
    return earlier, count


@routine
def clutter_gain(
    row: Array, row_bits: Array, floor: Array, cell: int, sidelobes: Array, values: Array, bits: Array
) -> tuple[float, float]:
    """How far the cells beside this one in range raise its level, and the variance that this adds."""
    before, count = _reference_cells(row, row_bits, floor, cell, sidelobes, values)
    gain, variance = 1.0, 0.0
    near_start, near_stop = max(before - _NEAR_CELLS, 0), min(before + _NEAR_CELLS, count)
    # Each narrower window counts only for what it has over the wider ones, from `bar` standard errors on.
    for start, stop, bar in (
        (0, count, 0.5),
        (0, before, 1.5),
        (before, count, 1.5),
        (near_start, near_stop, 2.0),
        (near_start, before, 2.5),
        (before, near_stop, 2.5),
    ):
        cells, capped, limit = stop - start, np.float32(0), np.float32(_TRIM * gain)
        if cells < _FEWEST_CELLS:
            continue
        samples = cells / CELLS_PER_SAMPLE
        for k in range(np.uint64(start), np.uint64(stop)):
            capped += min(values[k], limit)
        if capped < gain * cells * (1 + 0.8 * bar / math.sqrt(samples)):  # too low to be worth trimming
            continue
        level = _trimmed_mean(values, bits, start, stop)
        if level > gain:
            weight = _weight(math.log(level / gain), samples, bar)
            gain *= (level / gain) ** weight
            variance += weight**2 * (1 / samples - variance)
    return gain, variance


@routine
def rain_row(power: Array, b: int, r: int) -> int:
    """The stronger of the two nearest rows that hold nothing still; or 0 if both are too weak to matter."""
    faster = slower = np.float32(0)
    first, stop = max(r - _NEAR_CELLS // 2, 0), min(r + _NEAR_CELLS // 2, power.shape[2])
    for cell in range(first, stop):
        faster, slower = faster + power[2, b, cell], slower + power[len(power) - 2, b, cell]
    if max(faster, slower) * _BEYOND_DOUBT < power[0, b, r] * (stop - first):
        return 0
    return 2 if faster > slower else len(power) - 2


@routine
def along_ridge(
    power: Array, floor: Array, d: int, b: int, r: int, gain: float, variance: float
) -> tuple[float, float]:
    """Raise the `gain` of a test's level to that of any clutter whose Doppler changes with range."""
    dopplers, _, ranges = power.shape
    highest, least = gain, max(_RIDGE_HEIGHT * gain, power[d, b, r] / (_BEYOND_DOUBT * floor[r]))
    for slope in _SLOPES:
        total, top, runs = 0.0, 0.0, 0
        for start in _RIDGE_RUNS:
            if 1 <= r + start <= ranges - _RIDGE_CELLS:
                level = 0.0
                for step in range(start, start + _RIDGE_CELLS):
                    row = d + (slope * step + _SLOPE_CELLS // 2) // _SLOPE_CELLS
                    row = row % dopplers if not 0 < row < dopplers else row
                    level += power[row if row else 1, b, r + step]
                level /= _RIDGE_CELLS * floor[r]
                if level < least:  # a ridge has no gap
                    runs = 0
                    break
                total, top, runs = total + level, max(top, level), runs + 1
        if runs > 1:  # the strongest run may hold a target
            highest = max(highest, (total - top) / (runs - 1) * _RIDGE_BIAS)
    weight = _weight(math.log(highest / gain), _RIDGE_SAMPLES, 2.0)
    return gain * (highest / gain) ** weight, variance + weight**2 * max(1 / _RIDGE_SAMPLES - variance, 0.0)
