"""The inner loops over one frame's ``(dopplers, beams, ranges)`` power. Doppler row 0 holds what stands still.

A list of tests is an array with a row for each, whose columns are named below.
"""

import math
from typing import NamedTuple

import numpy as np

from rfsense.core.jit import lean_kernel, routine
from rfsense.core.types import Array
from rfsense.radar.fmcw.levels import CLUTTER_CELLS, along_ridge, clutter_gain, rain_row

#: A test's place, its power over its level, and its evidence, −ln p.
DOPPLER, BEAM, CELL, RATIO, EVIDENCE, COLUMNS = range(6)
#: A test is on another's flank if a neighbour has more than twice its power.
_FLANK = 0.5
#: A still object stands this far above the valley that parts it from a stronger one.
_PROMINENCE = 4.0
#: What is left of a peak, once leakage is taken away, must reach this share of the threshold.
_CLEAR_SHARE = 0.6


class _Frame(NamedTuple):
    """A frame's powers and ``(beams, ranges)`` levels, and room for some `values`. Bits are a view as integers."""

    power: Array
    power_bits: Array
    floor: Array
    variance: Array
    sidelobes: Array
    values: Array
    value_bits: Array


def beam_powers(spectra: Array, untwist: Array, filters: Array) -> tuple[Array, Array]:
    """The power, and its greatest over the beams, from ``(dopplers, antennas, ranges)`` spectra."""
    dopplers, antennas, ranges = spectra.shape
    power, best = (
        np.empty((dopplers, len(filters), ranges), np.float32),
        np.zeros((dopplers, ranges), np.float32),
    )
    room = np.zeros((2, antennas + antennas % 2, ranges), np.float32), np.empty((2, ranges), np.float32)
    _form_beams(spectra, untwist, filters.astype(np.complex64), power, best, *room)
    return power, best


@lean_kernel
def _form_beams(
    spectra: Array, untwist: Array, filters: Array, power: Array, best: Array, parts: Array, sums: Array
) -> None:
    """Real and imaginary parts are kept apart, and antennas taken in pairs, so that the loops run in vector lanes."""
    dopplers, antennas, ranges = spectra.shape
    real, imag, sum_real, sum_imag = parts[0], parts[1], sums[0], sums[1]
    for d in range(dopplers):
        for a in range(antennas):
            turn, row = untwist[d, a], spectra[d, a]
            for r in range(ranges):
                value = row[r] * turn
                real[a, r], imag[a, r] = value.real, value.imag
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


@routine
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


def passing_tests(
    power: Array, best: Array, floor: Array, variance: Array, sidelobes: Array, cells: int, least: float
) -> Array:
    """The tests of range cells 1 to `cells` with an evidence above `least`, in order of Doppler and range.

    Tests on the flank of a stronger one, in any coordinate, are left out.
    """
    values = np.empty(2 * CLUTTER_CELLS + 2, np.float32)
    frame = _Frame(power, power.view(np.int32), floor, variance, sidelobes, values, values.view(np.int32))
    dopplers, ranges = np.divmod(np.flatnonzero(best > floor.min(axis=0) * np.float64(least)), best.shape[1])
    is_tested = (ranges >= 1) & (ranges <= cells)
    dopplers, ranges = dopplers[is_tested], ranges[is_tested]
    found = np.empty((len(ranges) * power.shape[1], COLUMNS))
    return found[: _test_cells(frame, dopplers, ranges, least, found)]


@routine
def _over_level(frame: _Frame, d: int, b: int, r: int, least: float) -> tuple[float, float]:
    """A test's power over its level, with any clutter beside it, and that level's relative variance."""
    power, floor = frame.power, frame.floor[b]
    gain, added, ratio = 1.0, 0.0, power[d, b, r] / floor[r]
    # What stands still in other cells is no clutter, but rain that reaches zero Doppler is.
    row = d if d else rain_row(power, b, r)
    if row:
        gain, added = clutter_gain(
            power[row, b], frame.power_bits[row, b], floor, r, frame.sidelobes, frame.values, frame.value_bits
        )
        if ratio > least * gain:
            gain, added = along_ridge(power, floor, d, b, r, gain, added)
    return ratio / gain, frame.variance[b, r] + added


@lean_kernel
def _test_cells(frame: _Frame, dopplers: Array, ranges: Array, least: float, found: Array) -> int:
    """Test every beam at these places, write those that pass to `found`, and return their number."""
    power, beams, count = frame.power, frame.power.shape[1], 0
    for place in range(len(ranges)):
        d, r, leader = dopplers[place], ranges[place], 0
        for b in range(beams):
            leader = b if power[d, b, r] >= power[d, leader, r] else leader
        first, top = count, 0.0
        for step in range(beams):  # from the strongest beam on, so that its sidelobes cost nothing
            b = (leader + step) % beams
            if power[d, b, r] / frame.floor[b, r] <= max(least, _FLANK * top):
                continue
            if power[d, b, r] < _FLANK * _strongest_neighbour(power, d, b, r):
                continue
            ratio, variance = _over_level(frame, d, b, r, least)
            evidence, top = math.log1p(ratio * variance) / variance, max(top, ratio)
            if evidence > least:
                test = found[count]
                test[DOPPLER], test[BEAM], test[CELL], test[RATIO], test[EVIDENCE] = d, b, r, ratio, evidence
                count += 1
        last, count = count, first
        for k in range(first, last):
            if found[k, RATIO] >= _FLANK * top:
                for column in range(COLUMNS):
                    found[count, column] = found[k, column]
                count += 1
    return count


@routine
def _is_prominent(row: Array, cell: int) -> bool:
    """Whether every stronger cell of the row lies beyond a valley."""
    for step in (-1, 1):
        other = cell + step
        while 0 <= other < len(row) and row[other] * _PROMINENCE > row[cell]:
            if row[other] > row[cell]:
                return False
            other += step
    return True


@lean_kernel
def mark_peaks(
    power: Array,
    best: Array,
    tests: Array,
    sidelobes: Array,
    wraps: bool,
    resolves: bool,
    threshold: float,
    kept: Array,
) -> None:
    """Set `kept` for the `tests`, in the order of `passing_tests`, that are a cell's best and no echo of another cell.

    `sidelobes` has the most power that leaks so many bins from a peak. Range is periodic if it `wraps`. Unless the
    array `resolves` two directions, still objects must stand out from all beams. What is still in cell 1 is the
    transmitter's leakage.
    """
    dopplers, _, ranges = power.shape
    leader = 0
    for k in range(len(tests)):
        if tests[k, DOPPLER] != tests[leader, DOPPLER] or tests[k, CELL] != tests[leader, CELL]:
            leader = k
        elif tests[k, RATIO] > tests[leader, RATIO]:
            kept[leader], leader = False, k
        kept[leader] = True
    for k in range(len(tests)):
        if not kept[k]:
            continue
        d, b, r = int(tests[k, DOPPLER]), int(tests[k, BEAM]), int(tests[k, CELL])
        here, leak = power[d, b, r], 0.0
        is_object = d > 0 or (r > 1 and _is_prominent(power[0, b] if resolves else best[0], r))
        if not is_object or here < _strongest_neighbour(power, d, b, r):
            kept[k] = False
            continue
        for row in range(1, dopplers):
            leak = max(leak, best[row, r] * sidelobes[min(abs(row - d), dopplers - abs(row - d))])
        for cell in range(ranges):
            apart = min(abs(cell - r), ranges - abs(cell - r)) if wraps else abs(cell - r)
            leak = max(leak, power[d, b, cell] * sidelobes[apart])
        clear = max(1 - math.sqrt(leak / here), 0.0)
        kept[k] = tests[k, RATIO] * clear**2 > _CLEAR_SHARE * threshold
