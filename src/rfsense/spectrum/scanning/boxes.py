"""The tests: the mean of whitened power over boxes of every size, against thresholds that share out `pfa`."""

from functools import lru_cache

import numpy as np
from scipy.special import betaincinv

from rfsense.core.jit import kernel
from rfsense.core.types import Array
from rfsense.spectrum.scanning.grid import BINS, FRAMES

#: Box sizes in rows and in bins. A box lies at every bin, and at every half of its own height.
HEIGHTS = (1, 2, 4, 8, 16, 32, 64)
WIDTHS = (1, 2, 4, 8, 16, 32, 64, 128)
#: The independent values behind one row's gain, when only a quarter of the band is free.
_GAIN_WORTH = 250


@lru_cache
def _tail_scale(width: int) -> float:
    """How many cells of a box count as one independent value, far out in the tail.

    Overlap and taper correlate the cells, so a box's sum is a weighted sum of exponentials whose weights λ
    are the eigenvalues of the cells' covariance. The Gamma law of the same mean and scale Σλ³ / Σλ² has the
    same skew per unit variance and a little more variance, so it errs on the safe side.
    """
    time = np.arange(BINS)
    tones = np.sin(np.pi * time / BINS) ** 2 * np.exp(2j * np.pi * np.outer(range(width), time) / BINS)
    filters = np.zeros((FRAMES, width, (FRAMES + 1) * BINS // 2), complex)
    for frame in range(FRAMES):
        filters[frame, :, frame * BINS // 2 :][:, :BINS] = tones / np.linalg.norm(tones[0])
    flat = filters.reshape(FRAMES * width, -1)
    covariance = flat @ flat.conj().T
    square = covariance @ covariance
    return float(np.vdot(covariance, square).real / np.trace(square).real)


@lru_cache
def thresholds(pfa: float, wobble: float) -> Array:
    """The mean that each `(height, width)` of box must exceed, for at most `pfa` false boxes per row.

    The noise is itself estimated, so the law is F rather than Gamma: its denominator stands for the error of
    the gain and for the floor's `wobble`, which is what keeps large boxes from firing on drift.
    """
    heights, widths = np.array(HEIGHTS)[:, None], np.array(WIDTHS)
    worth = FRAMES * heights * widths / np.array([_tail_scale(min(width, 16)) for width in WIDTHS])
    known = 1 / (1 / (_GAIN_WORTH * heights) + wobble**2)
    per_row = (BINS + 1 - widths) / np.maximum(heights // 2, 1)
    rest = betaincinv(known, worth, pfa / worth.size / per_row)
    return np.asarray((1 - rest) / rest * known / worth)


@kernel
def find_boxes(cells: Array, height: int, limits: Array, pending: Array, hits: Array) -> int:
    """Write the highest box over its limit at each `pending` position to `hits`, and return their number.

    A hit is (first row, first bin, width, mean, limit). Positions with none stop being pending.
    """
    count, stride = 0, max(height // 2, 1)
    # A line of sums for each width. Zeros beyond the band let every loop run over all bins, in vectors.
    sums, line = np.zeros(2 * BINS * (len(WIDTHS) + 1), np.float32), 2 * BINS
    for position in range(len(pending)):
        if not pending[position]:
            continue
        first = min(position * stride, len(cells) - height)
        for b in range(BINS):
            sums[b] = cells[first, b]
        for row in range(first + 1, first + height):
            for b in range(BINS):
                sums[b] += cells[row, b]
        best = 0.0
        for size in range(len(WIDTHS)):
            width, here = 1 << size, size * line
            limit, highest = np.float32(limits[size] * height * width), np.int32(0)
            for b in range(BINS):
                value = sums[np.uint64(here + b)]
                highest = max(highest, np.float32(value).view(np.int32))  # positive floats sort like integers
                sums[np.uint64(here + line + b)] = value + sums[np.uint64(here + b + width)]
            for b in range(BINS + 1 - width if highest > np.float32(limit).view(np.int32) else 0):
                if sums[here + b] > max(limit, best * height * width):
                    best = sums[here + b] / (height * width)
                    hits[count, 0], hits[count, 1], hits[count, 2] = first, b, width
                    hits[count, 3], hits[count, 4] = best, limits[size]
        pending[position] = best > 0
        count += best > 0
    return count
