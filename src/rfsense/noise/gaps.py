"""Where a spectrogram shows its noise: in its quietest cells, between packets, and between channels."""

import math

import numpy as np
from scipy.special import gammainc

from rfsense.core.jit import lean_kernel
from rfsense.core.types import Array
from rfsense.noise.plateaus import running
from rfsense.noise.tracking import ROW_TERMS

#: A gap between channels is seen if it is this many fine bins wide.
_VALLEY = 3
_LEAST_FRAMES = 16


def between_packets(brief: Array, bins: int) -> Array:
    """What each of `bins` falls to in gaps that keep coming. One dip alone may be the receiver's.

    `brief` is a spectrogram in rows of short frames, which fit into the gaps.
    """
    if len(brief) < 64:
        return np.full(bins, np.inf)
    rows, size = len(brief) // 4, brief.shape[1]
    parts = brief[: 4 * rows].reshape(4, rows, size).swapaxes(0, 1).reshape(rows, -1)
    lowest = np.sort(quietest(parts, ROW_TERMS, max(rows // 256, 2))[0].reshape(4, size), axis=0)[2]
    return spread_out(lowest, bins)


def spread_out(levels: Array, bins: int) -> Array:
    """A coarse spectrum at each of `bins`."""
    size = len(levels)
    logs = np.log(np.append(levels, levels[0]) + 1e-37)
    return np.asarray(np.exp(np.interp(np.arange(bins) * size / bins, np.arange(size + 1), logs)))


def between_channels(fine: Array, bins: int) -> Array:
    """The lowest level within each of `bins`, from the long frames of `fine` at a gain of one."""
    if len(fine) < _LEAST_FRAMES:
        return np.full(bins, np.inf)
    within = fine.shape[1] // bins
    spectrum = np.roll(running(fine.mean(axis=0, dtype=float), _VALLEY, "mean"), within // 2)
    # The lowest of many means lies some deviations under their level.
    return np.asarray(spectrum.reshape(bins, within).min(axis=1) * (1 + 2.3 / math.sqrt(len(fine))))


def quietest(cells: Array, terms: float, least: int) -> tuple[Array, Array, Array]:
    """The mean, size and relative variance of the lowest cluster in each column of `cells`.

    Each cell is a mean of `terms` independent powers. From the column's lowest cell, the cluster takes in
    whatever lies within 2.75 standard deviations of its mean, until that stops rising. It has `least` members
    or more.
    """
    reach = 1 + 2.75 / math.sqrt(terms)
    bias = gammainc(terms + 1, terms * reach) / gammainc(terms, terms * reach)
    cells, least = np.ascontiguousarray(cells, np.float32), min(least, len(cells))
    limit = np.maximum(cells.min(axis=0) * np.float32(reach / bias), np.float32(1e-30))
    sums = np.empty((3, cells.shape[1]), np.float32)
    for _ in range(100):
        sums.fill(0)
        _add_below(cells, limit, *sums)
        count, total, square = sums
        mean = np.maximum(total / count, np.float32(1e-9))
        rise = np.maximum(mean * np.float32(reach / bias), np.where(count < least, 2, 1), dtype=np.float32)
        if rise.max() < 1.01:
            break
        limit = limit * rise
    return (
        (mean * limit).astype(float) / bias,
        count.astype(float),
        np.maximum(square / count / mean**2 - 1, 0),
    )


@lean_kernel
def _add_below(cells: Array, limit: Array, count: Array, total: Array, square: Array) -> None:
    """Sum each column's cells that are under its `limit`, in units of that."""
    for row in range(np.uint64(len(cells))):
        for c in range(np.uint64(len(limit))):
            value = min(cells[row, c] / limit[c], np.float32(2))
            inside = np.float32(value <= 1)
            count[c] += inside
            total[c] += inside * value
            square[c] += inside * value * value
