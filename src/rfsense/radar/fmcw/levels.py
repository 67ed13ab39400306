"""The level of each test in a frame's ``(dopplers, beams, ranges)`` power.

A test's *level* is the mean power that it would have without a target. It starts from a broad estimate, and moves
to a narrower, higher one as far as that is significant: so plain noise costs almost no CFAR loss, and clutter
still sets its own threshold.
"""

import math

import numpy as np

from rfsense.core.jit import inline, kernel, lean_kernel
from rfsense.core.types import Array

#: A trimmed mean leaves out powers above this many times itself, and so keeps this share of an exponential's mean.
_TRIM, _TRIMMED_MEAN = 4.0, 0.9254
#: The geometric mean of an exponential, over its mean.
_GEOMETRIC_MEAN = 0.5615
#: Under a Hann window and after trimming, this many cells are as good as one independent one.
CELLS_PER_SAMPLE = 2.7
CLUTTER_CELLS, _NEAR_CELLS, GUARD_CELLS, _FEWEST_CELLS = 40, 16, 3, 8
#: A ridge is followed at these Doppler bins a cell, through runs of so many cells that start this far from the test.
_SLOPES = (-1.0, -0.65, -0.45, -0.3, -0.2, -0.1, 0.1, 0.2, 0.3, 0.45, 0.65, 1.0)
_RIDGE_CELLS, _RIDGE_RUNS, _FAR = 5, (8, -12, 3, -7), 16
#: Each run lies this far over the level. Their mean, less the strongest, is this much too low and has so many samples.
_RIDGE_HEIGHT, _RIDGE_BIAS, _RIDGE_SAMPLES = 1.3, 1.2, 8.0
#: Clutter this far under a test cannot explain it.
_BEYOND_DOUBT = 100.0
#: With fewer independent Doppler bins, one target fills them all, and its cell can tell no floor of its own.
_FEWEST_SAMPLES = 4.5
#: An echo this far over the noise has a skirt.
_STRONG = 3000.0


@kernel
def column_levels(power: Array) -> Array:
    """The trimmed mean of each column of exponential ``(rows, columns)`` powers, of which some hold targets."""
    rows, columns = power.shape
    bits, sums = power.view(np.int32), np.zeros(columns, np.int32)
    shift = np.int32(math.ceil(math.log2(rows)))
    for row in range(rows):  # a float's bits are nearly its logarithm
        for j in range(columns):
            sums[j] += bits[row, j] >> shift
    for j in range(columns):
        sums[j] = np.int32((np.int64(sums[j]) << shift) // rows)
    level = sums.view(np.float32) / np.float32(_GEOMETRIC_MEAN)
    total, count = np.empty(columns, np.float32), np.empty(columns, np.float32)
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
    return level


@inline
def _weight(log_ratio: float, samples: float, bar: float) -> float:
    """How far to trust a narrower level: from 0 at `bar` standard errors over the broad one, to 1 at 1.5 more."""
    return min(max((log_ratio * math.sqrt(samples) - bar) / 1.5, 0.0), 1.0)


@kernel
def noise_floor(own: Array, samples: float, reach: int, least: float) -> tuple[Array, Array]:
    """Each beam and range's level and its relative variance, given its `own` from so many independent `samples`."""
    beams, ranges = own.shape
    width = min(2 * reach + 1, ranges)
    level, variance = np.empty((beams, ranges), np.float32), np.empty((beams, ranges), np.float32)
    sums = np.zeros(ranges + 1)
    broad, cap = np.empty(ranges), 1 + 3.5 / math.sqrt(samples)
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
    return level, variance


@lean_kernel
def _trimmed_mean(values: Array, bits: Array, start: int, stop: int) -> float:
    logs = 0
    for k in range(np.uint64(start), np.uint64(stop)):
        logs += bits[k]
    bits[-1] = logs // (stop - start)
    level = values[-1] * np.float32(
        2 / _GEOMETRIC_MEAN
    )  # from too low a start, a mixture would lose its clutter
    for _ in range(2):
        total, count, limit = np.float32(0), np.float32(1e-6), level * np.float32(_TRIM)
        for k in range(np.uint64(start), np.uint64(stop)):
            is_kept = np.float32(values[k] <= limit)
            total += values[k] * is_kept
            count += is_kept
        level = total / (count * np.float32(_TRIMMED_MEAN))
    return float(level)


@lean_kernel
def clutter_gain(
    row: Array, floor: Array, cell: int, sidelobes: Array, values: Array, bits: Array
) -> tuple[float, float]:
    """How far the cells beside this one in range raise its level, and the variance that this adds."""
    first, last = (
        max(cell - GUARD_CELLS - CLUTTER_CELLS, 1),
        min(cell + GUARD_CELLS + 1 + CLUTTER_CELLS, len(row)),
    )
    powers, floors = row[first:last], floor[first:last]
    heights = powers.view(np.int32)  # they sort like the powers, and the greatest is found in vector lanes
    highest, peak = heights[0], 0
    for k in range(len(heights)):
        highest = max(highest, heights[k])
    for k in range(len(heights)):
        peak = max(peak, k * (heights[k] == highest))
    before, after = max(cell - GUARD_CELLS - first, 0), min(cell + GUARD_CELLS + 1 - first, len(powers))
    count = before + len(powers) - after
    if (
        powers[peak] > _STRONG * floors[peak]
    ):  # a strong target's skirt is no clutter, and is seen to as leakage
        source, guarded, before, count = 2 * powers[peak], before, 0, 0
        for k in range(len(powers)):
            values[count], apart = powers[k] / floors[k], abs(k - peak)
            count += (k < guarded or k >= after) and powers[k] > source * (
                sidelobes[apart] if apart > 1 else 1
            )
            before = count if k < guarded else before
    else:
        for k in range(np.uint64(before)):
            values[k] = powers[k] / floors[k]
        for k in range(np.uint64(count - before)):
            values[np.uint64(before) + k] = powers[np.uint64(after) + k] / floors[np.uint64(after) + k]
    gain, variance = 1.0, 0.0
    near = max(before - _NEAR_CELLS, 0), min(before + _NEAR_CELLS, count)
    # Each narrower window counts only for what it has over the wider ones.
    for start, stop, bar in (
        (0, count, 0.5),
        (0, before, 1.5),
        (before, count, 1.5),
        (near[0], near[1], 2.0),
        (near[0], before, 2.5),
        (before, near[1], 2.5),
    ):
        samples, capped, limit = (stop - start) / CELLS_PER_SAMPLE, np.float32(0), np.float32(_TRIM * gain)
        for k in range(np.uint64(start), np.uint64(stop)):
            capped += min(values[k], limit)
        if stop - start < _FEWEST_CELLS or capped < gain * (stop - start) * (
            1 + 0.8 * bar / math.sqrt(samples)
        ):
            continue
        level = _trimmed_mean(values, bits, start, stop)
        if level > gain:
            weight = _weight(math.log(level / gain), samples, bar)
            gain *= (level / gain) ** weight
            variance += weight**2 * (1 / samples - variance)
    return gain, variance


@lean_kernel
def rain_row(power: Array, b: int, r: int) -> int:
    """The stronger of the two nearest rows that hold nothing still; or 0 if both are too weak to matter."""
    faster = slower = np.float32(0)
    first, stop = max(r - _NEAR_CELLS // 2, 0), min(r + _NEAR_CELLS // 2, power.shape[2])
    for cell in range(first, stop):
        faster, slower = faster + power[2, b, cell], slower + power[len(power) - 2, b, cell]
    if max(faster, slower) * _BEYOND_DOUBT < power[0, b, r] * (stop - first):
        return 0
    return 2 if faster > slower else len(power) - 2


@lean_kernel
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
                    row = d + int(slope * step + _FAR + 0.5) - _FAR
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
