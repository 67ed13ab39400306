"""The tests that hold the false-alarm rate: boxes of every shape, against the noise and the masks."""

from functools import lru_cache

import numpy as np
from scipy.special import gammainccinv

from rfsense.core.jit import inline, kernel
from rfsense.core.types import Array
from rfsense.spectrum.scanning.spectrograms import Cells
from rfsense.spectrum.scanning.windows import TEST_SAMPLES

#: A mask counts this many times over, since a signal fluctuates about it.
MARGIN = 4.0
#: Boxes are 2, 4, 8 … frames long and 4, 8, 16 … bins wide.
_HEIGHTS, _WIDTHS = 13, 7
#: The largest eigenvalue of the correlation between cells. A mean of n cells has a lighter tail than one of
#: n / 8 × 3 independent cells.
_REDUNDANCY = 8 / 3
#: Of the boxes that pass in one place within this many steps, only the densest is kept.
_THINNING = 16
#: The columns of a seed.
SIZE, FIRST, STOP, LOW, HIGH, THRESHOLD, DENSITY = range(7)


@lru_cache(maxsize=16)
def thresholds(pfa: float, scales: int) -> Array:
    """The mean, over that of the noise, which each shape `(heights, widths)` must exceed.

    Every shape of every scale gets an equal share of `pfa`, which it divides among its places.
    """
    frames, bins = 2.0 ** np.arange(1, _HEIGHTS + 1)[:, None], 2.0 ** np.arange(2, _WIDTHS + 2)
    places = 2 * TEST_SAMPLES / (np.maximum(frames / 2, 2) * bins / 2)
    tail = np.minimum(pfa / (scales * _HEIGHTS * _WIDTHS) / places, 0.01)
    terms = frames * bins / _REDUNDANCY
    return np.asarray(gammainccinv(terms, tail) / terms)


@inline
def _whiten(cells: Cells, frame: int, low: int, high: int, out: Array) -> None:
    """Two frames' power from bin `low` to `high`, over the noise and the masks in them."""
    power, mask, is_masked, gain, spectra = cells
    level, margin = max(gain[frame], gain[frame + 1]), np.float32(MARGIN)
    first, second, target = power[frame, low:high], power[frame + 1, low:high], out[: high - low]
    floor, fixed, steady = spectra[0, low:high], spectra[1, low:high], spectra[2, low:high]
    for b in range(len(target)):
        target[b] = max(level * floor[b], fixed[b]) + margin * steady[b]
    for either in (frame, frame + 1):
        if is_masked[either]:
            row = mask[either, low:high]
            for b in range(len(target)):
                target[b] += np.float32(MARGIN / 2) * row[b]
    for b in range(len(target)):
        target[b] = (first[b] + second[b]) / target[b]


@kernel
def screen(cells: Cells, limits: Array, scratch: Array, seeds: Array) -> int:
    """List in `seeds` the smallest boxes that exceed `limits`, and return their number.

    A box that passes is left out of all larger ones, so a seed is never much larger than what fired it.
    """
    power, _, _, gain, spectra = cells
    size, rows = power.shape[1], len(gain) // 2
    columns = size // 2
    sums, narrowed = scratch[: (rows + 1) * columns + 1], scratch[(rows + 1) * columns + 1 :]
    line = np.empty(size, np.float32)
    for row in range(rows):
        _whiten(cells, 2 * row, 0, size, line)
        target = sums[row * columns : (row + 1) * columns]
        for c in range(columns):
            target[c] = line[2 * c] + line[2 * c + 1]
    count, pooled, has_passed = 0, 1, np.zeros(256, np.bool_)
    for height in range(len(limits)):
        if height > 1:  # the first two shapes are one and two rows of the same sums
            rows, pooled = rows // 2, 2 * pooled
            for row in range(rows):
                upper, lower = sums[2 * row * columns :], sums[(2 * row + 1) * columns :]
                for c in range(columns):
                    line[c] = upper[c] + lower[c]
                target = sums[row * columns :]
                for c in range(columns):
                    target[c] = line[c]
        tall = int(height > 0)
        if rows <= tall:
            break
        level, across = sums, columns
        for width in range(limits.shape[1]):
            if width:
                across //= 2
                halved = narrowed[(width % 2 == 0) * (len(narrowed) * 2 // 3) :]
                for i in range(rows * across):
                    halved[i] = level[2 * i] + level[2 * i + 1]
                level = halved
            if across < 2:
                break
            frames, bins = 2 * pooled * (1 + tall), 4 << width
            limit = np.float32(limits[height, width] * frames * bins * (2 - tall))
            latest = np.full(across // 2 + 1, -1)
            end, below = (rows - tall) * across - 1, level[tall * across :]
            for chunk in range(0, end, 256):
                here, there, passes = level[chunk:], below[chunk:], False
                for i in range(min(256, end - chunk)):
                    passes |= (here[i] + here[i + 1]) + (there[i] + there[i + 1]) > limit
                if not passes:
                    continue
                for i in range(chunk, min(chunk + 256, end)):
                    total = (level[i] + level[i + 1]) + (below[i] + below[i + 1])
                    row, column = divmod(i, across)
                    if not total > limit or column == across - 1:
                        continue
                    has_passed[i - chunk] = True
                    first, low = 2 * pooled * row, column * bins // 2
                    noise = gain[first] * spectra[0, low + bins // 2]
                    density = (total / limit * limits[height, width] - 1) * noise
                    slot = latest[column // 2]
                    if slot < 0 or first // (2 * pooled * _THINNING) > seeds[slot, FIRST] // (
                        2 * pooled * _THINNING
                    ):
                        if count == len(seeds):
                            return count
                        slot = latest[column // 2] = count
                        count += 1
                    elif density <= seeds[slot, DENSITY]:
                        continue
                    seeds[slot, SIZE], seeds[slot, FIRST], seeds[slot, STOP] = size, first, first + frames
                    seeds[slot, LOW], seeds[slot, HIGH] = low, low + bins
                    seeds[slot, THRESHOLD], seeds[slot, DENSITY] = limits[height, width], density
                for i in range(256):
                    if has_passed[i]:
                        has_passed[i], level[chunk + i] = False, -np.inf
    return count


@kernel
def next_unexplained(seeds: Array, index: int, coarse: Cells, fine: Cells) -> int:
    """The first seed from `index` on that still passes its test under the masks of now."""
    line = np.empty(4 << _WIDTHS, np.float32)
    while index < len(seeds):
        seed = seeds[index]
        cells = coarse if seed[SIZE] == coarse[0].shape[1] else fine
        total = 0.0
        for frame in range(int(seed[FIRST]), int(seed[STOP]) if seed[THRESHOLD] < np.inf else 0, 2):
            _whiten(cells, frame, int(seed[LOW]), int(seed[HIGH]), line)
            for b in range(int(seed[HIGH] - seed[LOW])):
                total += line[b]
        if total > seed[THRESHOLD] * (seed[STOP] - seed[FIRST]) * (seed[HIGH] - seed[LOW]):
            break
        index += 1
    return index
