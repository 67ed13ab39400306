"""The inner loops over one frame's ``(dopplers, beams, ranges)`` power. Doppler row 0 holds what stands still.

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
_CLUTTER_CELLS, _NEAR_CELLS, _GUARD_CELLS, _FEWEST_CELLS = 40, 16, 3, 8
#: A test is on another's flank if a neighbour has more than twice its power.
_FLANK = 0.5
#: With fewer independent Doppler bins, one target fills them all, and its cell can tell no floor of its own.
_FEWEST_SAMPLES = 4.5
#: An echo this far over the noise has a skirt.
_STRONG = 3000.0
#: A still object stands this far above the valley that parts it from a stronger one.
_PROMINENCE = 4.0


@kernel
def beam_powers(spectra: Array, untwist: Array, filters: Array, power: Array, best: Array) -> None:
    """Fill `power`, and `best` with its greatest over the beams, from ``(dopplers, antennas, ranges)`` spectra."""
    dopplers, antennas, ranges = spectra.shape
    pairs = antennas + antennas % 2
    real, imag = np.zeros((pairs, ranges), np.float32), np.zeros((pairs, ranges), np.float32)
    sum_real, sum_imag = np.empty(ranges, np.float32), np.empty(ranges, np.float32)
    for d in range(dopplers):
        for a in range(antennas):
            turn, row = untwist[d, a], spectra[d, a]
            for r in range(ranges):
                value = row[r] * turn
                real[a, r], imag[a, r] = value.real, value.imag
        for r in range(ranges):
            best[d, r] = 0
        for b in range(len(filters)):
            for r in range(ranges):
                sum_real[r] = sum_imag[r] = 0
            for a in range(0, antennas, 2):
                one, two = filters[b, a], filters[b, min(a + 1, antennas - 1)]
                p, q, s, t = one.real, one.imag, two.real, two.imag
                for r in range(ranges):
                    sum_real[r] += p * real[a, r] - q * imag[a, r] + s * real[a + 1, r] - t * imag[a + 1, r]
                    sum_imag[r] += p * imag[a, r] + q * real[a, r] + s * imag[a + 1, r] + t * real[a + 1, r]
            for r in range(ranges):
                value = sum_real[r] * sum_real[r] + sum_imag[r] * sum_imag[r]
                power[d, b, r] = value
                best[d, r] = max(best[d, r], value)


@kernel
def quiet_covariance(spectra: Array, step: int) -> tuple[Array, int]:
    """The antennas' Σ x·xᴴ over the quiet cells of every `step`-th moving Doppler, and how many those are."""
    rows = spectra[2:-1:step]
    _, antennas, ranges = rows.shape
    parts, energy = np.empty((2, antennas, len(rows) * ranges)), np.zeros(len(rows) * ranges)
    for d, a in np.ndindex(len(rows), antennas):
        for r in range(ranges):
            parts[0, a, d * ranges + r], parts[1, a, d * ranges + r] = rows[d, a, r].real, rows[d, a, r].imag
    for a, k in np.ndindex(antennas, len(energy)):
        energy[k] += parts[0, a, k] ** 2 + parts[1, a, k] ** 2
    is_quiet = energy <= 4 * np.median(energy)
    covariance = np.empty((antennas, antennas), np.complex128)
    for a in range(antennas):
        for k in range(len(energy)):
            parts[0, a, k], parts[1, a, k] = parts[0, a, k] * is_quiet[k], parts[1, a, k] * is_quiet[k]
        for b in range(a + 1):
            real = imag = 0.0
            for k in range(len(energy)):
                real += parts[0, a, k] * parts[0, b, k] + parts[1, a, k] * parts[1, b, k]
                imag += parts[1, a, k] * parts[0, b, k] - parts[0, a, k] * parts[1, b, k]
            covariance[a, b], covariance[b, a] = complex(real, imag), complex(real, -imag)
    return covariance, int(is_quiet.sum())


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
def _clutter(
    row: Array, floor: Array, cell: int, sidelobes: Array, values: Array, bits: Array
) -> tuple[float, float]:
    """How far the cells beside this one in range raise its level, and the variance that this adds."""
    first, last = (
        max(cell - _GUARD_CELLS - _CLUTTER_CELLS, 1),
        min(cell + _GUARD_CELLS + 1 + _CLUTTER_CELLS, len(row)),
    )
    powers, floors = row[first:last], floor[first:last]
    heights = powers.view(np.int32)  # they sort like the powers, and the greatest is found in vector lanes
    highest, peak = heights[0], 0
    for k in range(len(heights)):
        highest = max(highest, heights[k])
    for k in range(len(heights)):
        peak = max(peak, k * (heights[k] == highest))
    before, after = max(cell - _GUARD_CELLS - first, 0), min(cell + _GUARD_CELLS + 1 - first, len(powers))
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
def _strongest_neighbour(power: Array, d: int, b: int, r: int) -> float:
    """In the same beam. What stands still does not hide a mover in the next row, as it was taken out of it."""
    dopplers, _, ranges = power.shape
    here, strongest = power[d, b, r], np.float32(0)
    is_apart = d in (1, dopplers - 1) and power[0, b, r] > 2 * here > 10 * power[dopplers - d, b, r]
    for row in (d - 1 if d else dopplers - 1, d, d + 1 if d + 1 < dopplers else 0):
        if row or not is_apart:
            for cell in range(max(r - 1, 0), min(r + 2, ranges)):
                strongest = max(strongest, power[row, b, cell])
    return float(strongest)


@kernel
def passing_tests(
    power: Array, best: Array, floor: Array, variance: Array, sidelobes: Array, cells: int, least: float
) -> Array:
    """Rows of (Doppler, beam, range, power over level, evidence) for the tests with an evidence above `least`.

    Range cells 1 to `cells` are tested. Tests on the flank of a stronger one, in any coordinate, are left out.
    """
    dopplers, beams, _ = power.shape
    found, count = np.empty((1024, 5)), 0
    values = np.empty(2 * _CLUTTER_CELLS + 2, np.float32)
    bits, lowest = values.view(np.int32), floor[0] * least
    for b in range(1, beams):
        lowest = np.minimum(lowest, floor[b] * least)
    for d in range(dopplers):
        for r in range(1, cells + 1):
            if best[d, r] <= lowest[r]:
                continue
            if count + beams > len(found):
                found = np.concatenate((found, np.empty((len(found) + beams, 5))))
            leader = 0
            for b in range(beams):
                leader = b if power[d, b, r] == best[d, r] else leader
            first, top = count, 0.0
            for step in range(beams):  # from the strongest beam on, so that its sidelobes cost nothing
                b = (leader + step) % beams
                ratio, spread = power[d, b, r] / floor[b, r], float(variance[b, r])
                if ratio <= max(least, _FLANK * top):
                    continue
                if power[d, b, r] < _FLANK * _strongest_neighbour(power, d, b, r):
                    continue
                if d:
                    gain, added = _clutter(power[d, b], floor[b], r, sidelobes, values, bits)
                    ratio, spread = ratio / gain, spread + added
                evidence, top = math.log1p(ratio * spread) / spread, max(top, ratio)
                if evidence > least:
                    found[count, 0], found[count, 1], found[count, 2] = d, b, r
                    found[count, 3], found[count, 4] = ratio, evidence
                    count += 1
            last, count = count, first
            for k in range(first, last):
                if found[k, 3] >= _FLANK * top:
                    for column in range(5):
                        found[count, column] = found[k, column]
                    count += 1
    return found[:count]


@inline
def _is_prominent(row: Array, cell: int) -> bool:
    """Whether every stronger cell of the row lies beyond a valley."""
    for step in (-1, 1):
        other = cell + step
        while 0 <= other < len(row) and row[other] * _PROMINENCE > row[cell]:
            if row[other] > row[cell]:
                return False
            other += step
    return True


@kernel
def are_peaks(
    power: Array, best: Array, tests: Array, sidelobes: Array, wraps: bool, resolves: bool, threshold: float
) -> Array:
    """Which of the `tests`, in the order of `passing_tests`, are a cell's best and no echo of another cell.

    `sidelobes` has the most power that leaks so many bins from a peak. Range is periodic if it `wraps`. Unless the
    array `resolves` two directions, still objects must stand out from all beams. What is still in cell 1 is the
    transmitter's leakage.
    """
    dopplers, _, ranges = power.shape
    kept = np.zeros(len(tests), np.bool_)
    leader = 0
    for k in range(len(tests)):
        if tests[k, 0] != tests[leader, 0] or tests[k, 2] != tests[leader, 2]:
            leader = k
        elif tests[k, 3] > tests[leader, 3]:
            kept[leader], leader = False, k
        kept[leader] = True
    for k in range(len(tests)):
        if not kept[k]:
            continue
        d, b, r = int(tests[k, 0]), int(tests[k, 1]), int(tests[k, 2])
        here, leak = power[d, b, r], 0.0
        if here < _strongest_neighbour(power, d, b, r) or not (
            d or (r > 1 and _is_prominent(power[0, b] if resolves else best[0], r))
        ):
            kept[k] = False
            continue
        for row in range(1, dopplers):
            leak = max(leak, best[row, r] * sidelobes[min(abs(row - d), dopplers - abs(row - d))])
        for cell in range(ranges):
            apart = min(abs(cell - r), ranges - abs(cell - r)) if wraps else abs(cell - r)
            leak = max(leak, power[d, b, cell] * sidelobes[apart])
        clear = max(1 - math.sqrt(leak / here), 0.0)
        kept[k] = tests[k, 3] * clear**2 > 0.6 * threshold
    return kept
