"""Where a spectrogram shows its noise: in its quietest cells, between packets, and between channels."""

import math

import numpy as np
from scipy.special import gammainc

from rfsense.core.jit import kernel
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
    mean, count, square = _cluster(
        np.ascontiguousarray(cells, np.float32), reach / bias, min(least, len(cells))
    )
    return mean / bias, count, square - 1


@kernel
def _cluster(cells: Array, reach: float, least: int) -> Array:
    rows, columns = cells.shape
    limit = np.full(columns, np.inf, np.float32)
    for row in range(rows):
        for c in range(columns):
            limit[c] = min(limit[c], max(cells[row, c] * np.float32(reach), np.float32(1e-30)))
    total, count, square = np.empty((3, columns), np.float32)
    for _ in range(100):
        for c in range(columns):
            total[c] = count[c] = square[c] = 0
        for row in range(rows):
            for c in range(columns):
                value = min(cells[row, c] / limit[c], np.float32(2))
                inside = np.float32(value <= 1)
                total[c] += inside * value
                square[c] += inside * value * value
                count[c] += inside
        out, is_settled = np.empty((3, columns)), True
        for c in range(columns):
            mean = total[c] / count[c]
            out[0, c], out[1, c], out[2, c] = mean * limit[c], count[c], square[c] / count[c] / (mean * mean)
            rise = mean * reach if count[c] >= least else max(mean * reach, 2.0)
            is_settled &= rise < 1.01
            limit[c] *= max(rise, 1)
        if is_settled:
            break
    return out
