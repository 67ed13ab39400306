"""The level of the noise among signals: the receiver's gain in each row, and the quiet rows of each band."""

import numpy as np

from rfsense.core.jit import kernel
from rfsense.core.types import Array
from rfsense.spectrum.scanning.grid import BINS

#: Bins averaged into one sub-band.
SUBBAND = 8
#: The relative spread of noise in one row of one sub-band.
SPREAD = 0.18
#: Rows averaged for a second, finer look.
STACK = 8


def subband_means(cells: Array) -> Array:
    """Average the last axis over each sub-band."""
    return np.asarray(
        cells.reshape(*cells.shape[:-1], -1, SUBBAND) @ np.full(SUBBAND, 1 / SUBBAND, cells.dtype)
    )


def row_gains(rows: Array, shape: Array, reference: Array, previous: float) -> Array:
    """The factor on `shape` that explains the quietest of each row's `reference` bins."""
    share = subband_means(reference.astype(float))
    used = np.flatnonzero(share >= min(0.6, share.max()))
    weights = reference / shape / np.maximum(SUBBAND * share, 1).repeat(SUBBAND)
    gains = np.empty(len(rows))
    _fill_gains(rows, weights.astype(np.float32), used, previous, gains)
    return gains


def quiet_cells(ratios: Array) -> Array:
    """Which cells hold only noise, given `(rows, bins)` power in which noise is the same in every row."""
    tiles = np.ascontiguousarray(subband_means(ratios).T, dtype=float)
    stacks = np.maximum(len(ratios) // STACK, 1)
    stack_of_row = np.minimum(np.arange(len(ratios)) // STACK, stacks - 1)
    quiet = np.empty(tiles.shape, bool)
    for band, values in enumerate(tiles):
        few = np.sort(values)[: max(len(values) // 25, 3)].mean()
        quiet[band] = values <= _settle(values, few, 0.0, SPREAD) * (1 + 3.5 * SPREAD)
        counts = np.bincount(stack_of_row, quiet[band])
        if np.count_nonzero(whole := counts > STACK / 2) > 1:  # a weak signal shows only over several rows
            means = np.bincount(stack_of_row, values * quiet[band]) / np.maximum(counts, 1)
            limit = _settle(means[whole], means[whole].min(), 0.0, SPREAD / 2) * (1 + 1.5 * SPREAD)
            quiet[band] &= (means <= limit)[stack_of_row]
    # Tiles next to a signal, in time or in frequency, hold some of it; leave them out where enough remain.
    for axis, enough in ((1, 3), (0, max(6, len(ratios) // 16))):
        inner = quiet & np.roll(quiet, 1, axis) & np.roll(quiet, -1, axis)
        quiet = np.where(inner.sum(axis=1, keepdims=True) >= enough, inner, quiet)
    cells = quiet.T.repeat(SUBBAND, axis=1)
    steady = cells & ~_faint_lines(ratios)
    return np.where(steady.sum(axis=0) >= STACK, steady, cells)


def _faint_lines(ratios: Array) -> Array:
    """Where a single bin stays raised for many rows: a signal too narrow and faint to lift its sub-band."""
    size = 2 * STACK
    if len(ratios) < 3 * size:
        return np.zeros(ratios.shape, bool)
    means = ratios[: len(ratios) // size * size].reshape(-1, size, BINS).mean(axis=1)
    raised = means > 1.55 * np.sort(means, axis=0)[len(means) // 6]
    return np.asarray(raised[np.minimum(np.arange(len(ratios)) // size, len(means) - 1)])


@kernel
def _settle(values: Array, level: float, lowest: float, spread: float) -> float:
    """Move `level` to the mean of the values near it, until it rests. From below, that finds the noise."""
    kept = -1
    for _ in range(12):
        total, count, low, high = 0.0, 0, lowest * level, level * (1 + 3 * spread)
        for i in range(len(values)):
            near = (values[i] >= low) & (values[i] <= high)
            total += values[i] if near else 0.0
            count += near
        if count == kept or count == 0:
            break
        level, kept = total / count, count
    return level


@kernel
def _noise_level(values: Array, expected: float, spread: float) -> float:
    """The level of the majority if it is where it was expected, else that of the lowest cluster."""
    agreeing = 0
    first = second = third = np.inf
    for i in range(len(values)):
        value = values[i]
        agreeing += abs(value - expected) < 1.5 * spread * expected
        third = min(third, max(second, value))
        second = min(second, max(first, value))
        first = min(first, value)
    if 2 * agreeing > len(values):
        return _settle(values, expected, 1 - 3 * spread, spread)
    level = _settle(values, second if len(values) > 2 else first, 0.0, spread)
    quietest = (first + second + third) / 3
    # A few sub-bands that stay behind while the rest rise show that the rest is a signal.
    return expected if 0.6 * expected < quietest < min(1.2 * expected, level / 2) else level


@kernel
def _fill_gains(rows: Array, weights: Array, used: Array, previous: float, gains: Array) -> None:
    tiles, stacked = np.empty((len(rows), len(used))), np.empty(len(used))
    weighted = np.empty(BINS, np.float32)
    for row in range(len(rows)):
        power = rows[row]
        for b in range(BINS):
            weighted[b] = power[b] * weights[b]
        for k in range(len(used)):
            part, total = weighted[used[k] * SUBBAND :], np.float32(0)
            for b in range(SUBBAND):
                total += part[b]
            tiles[row, k] = total
        gains[row] = max(_noise_level(tiles[row], previous, SPREAD), 1e-30)
        previous += 0.3 * (min(gains[row], 2 * previous) - previous)
    # A weak signal over most of the band passes for gain in a single row, but not in a stack of rows.
    factors = np.empty(len(rows))
    for row in range(len(rows)):
        factors[row] = 1.0
    for first in range(0, len(rows) - STACK + 1, STACK // 2):
        for k in range(len(used)):
            stacked[k] = 0.0
        for row in range(first, first + STACK):
            for k in range(len(used)):
                stacked[k] += tiles[row, k] / (gains[row] * STACK)
        factor = _noise_level(stacked, 0.0, SPREAD / 2.5)
        if factor < 0.72:
            for row in range(first, first + STACK):
                factors[row] = min(factors[row], factor)
    for row in range(len(rows)):
        gains[row] = max(gains[row] * factors[row], 1e-30)
