"""The inner loops over one frame's ``(dopplers, beams, ranges)`` power. Doppler row 0 holds what stands still."""

import math

import numpy as np

from rfsense.core.jit import inline, kernel, lean_kernel
from rfsense.core.types import Array
from rfsense.radar.fmcw.levels import (
    CELLS_PER_SAMPLE,
    CLUTTER_CELLS,
    GUARD_CELLS,
    along_ridge,
    clutter_gain,
    rain_row,
)

#: The cell of an echo that fills its Dopplers has this many times the level of those beside it.
_SPREAD_HEIGHT = 6.0
#: A test is on another's flank if a neighbour has more than twice its power.
_FLANK = 0.5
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
def spread_echoes(power: Array, best: Array, own: Array, cells: int) -> Array:
    """Rows as of `passing_tests`, for the echoes that fill so many Dopplers that they set their `own` cell's level.

    A fan does, or limbs in a short frame. Such a cell stands far above the cells on both sides, and its strongest test
    is judged against those.
    """
    found, count = np.empty((cells, 5)), 0
    for r in range(2, cells + 1):
        b = int(own[:, r].argmax())
        beside = max(own[b, max(r - GUARD_CELLS, 1)], own[b, min(r + GUARD_CELLS, cells)])
        if own[b, r] > _SPREAD_HEIGHT * beside > 0 and own[b, r] >= own[b, r - 1 : r + 2].max():
            d = int(best[:, r].argmax())
            b = int(power[d, :, r].argmax())
            ratio = best[d, r] / beside
            found[count, 0], found[count, 1], found[count, 2] = d, b, r
            found[count, 3], found[count, 4] = (
                ratio,
                len(best) / CELLS_PER_SAMPLE * math.log1p(ratio * CELLS_PER_SAMPLE / len(best)),
            )
            count += int(d > 0)
    return found[:count]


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
    values = np.empty(2 * CLUTTER_CELLS + 2, np.float32)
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
                # What stands still in other cells is no clutter, but rain that reaches zero Doppler is.
                row, gain, added = d if d else rain_row(power, b, r), 1.0, 0.0
                if row:
                    gain, added = clutter_gain(power[row, b], floor[b], r, sidelobes, values, bits)
                    if ratio > least * gain:
                        gain, added = along_ridge(power, floor[b], d, b, r, gain, added)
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
