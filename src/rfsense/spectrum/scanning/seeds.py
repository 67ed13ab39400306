"""The tests that hold the false-alarm rate: boxes of every shape, against the noise and the masks."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import gammainccinv

from rfsense.core.jit import inline, lean_kernel
from rfsense.core.types import Array
from rfsense.spectrum.scanning.profiles import Cells
from rfsense.spectrum.scanning.spectrograms import Workspace
from rfsense.spectrum.scanning.vectors import LANES, Place, prefetch, step
from rfsense.spectrum.scanning.windows import TEST_SAMPLES

#: A mask counts this many times over, since a signal fluctuates about it.
MARGIN = 4.0
#: Boxes are 2, 4, 8 … frames long and 4, 8, 16 … bins wide.
_HEIGHTS, _WIDTHS = 13, 7
#: The largest eigenvalue of the correlation between cells, and the factor by which it raises a mean's variance.
_EIGENVALUE, _REDUNDANCY = 8 / 3, 19 / 9
#: Of the boxes that pass in one place within this many steps, only the densest is kept.
_THINNING = 16
#: The columns of a seed.
SIZE, FIRST, STOP, LOW, HIGH, THRESHOLD, DENSITY = range(7)


@lru_cache(maxsize=16)
def thresholds(pfa: float, scales: int) -> Array:
    """The mean, over that of the noise, which each shape `(heights, widths)` must exceed.

    Every shape of every scale gets an equal share of `pfa`, which it divides among its places. A box's sum has
    a lighter tail than the shifted gamma law with its mean and variance whose scale is `_EIGENVALUE`.
    """
    frames, bins = 2.0 ** np.arange(1, _HEIGHTS + 1)[:, None], 2.0 ** np.arange(2, _WIDTHS + 2)
    places = 2 * TEST_SAMPLES / (np.maximum(frames / 2, 2) * bins / 2)
    tail = np.minimum(pfa / (scales * _HEIGHTS * _WIDTHS) / places, 0.01)
    terms = frames * bins * _REDUNDANCY / _EIGENVALUE**2
    return np.asarray(1 + (gammainccinv(terms, tail) - terms) * _EIGENVALUE / (frames * bins))


def find_seeds(cells: Cells, first: int, stop: int, limits: Array, workspace: Workspace) -> Array:
    """The smallest boxes in the frames from `first` to `stop` that exceed `limits`, `(seeds, columns)`.

    A box that passes is left out of all larger ones, so a seed is never much larger than what fired it.
    """
    size = cells[0].shape[1]
    widths, cells_in, shapes = _layout(limits.shape[1], size)
    bars = limits.astype(np.float32).take(widths, axis=1) * cells_in
    sums = workspace.array("sums", (3 * _HEIGHTS + 1) * (size + LANES))
    latest = workspace.array("latest", _HEIGHTS, size)
    seeds = workspace.array("seeds", (stop - first) * size // 16 + latest.size, DENSITY + 1, is_sparse=True)
    count = _screen(cells, first - first % 2, stop, bars, shapes, sums, latest, seeds)
    return seeds[:count].copy()


@lru_cache(maxsize=8)
def _layout(widths: int, size: int) -> tuple[Array, Array, Array]:
    """The places along a row of sums: one for each two bins, then for each four, and so on.

    Returns:
        The width of each place's box, as a column of the limits; its cells at each `(height, place)`, infinite
        where there is no box; and its first bin and number of bins.
    """
    used = range(min(widths, size.bit_length() - 2))
    width = np.concatenate([np.full(size // 2 >> w, w) for w in used])
    low = np.concatenate([np.arange(0, size, 2 << w) for w in used])
    bins, spare = 4 << width, (0, -len(low) % LANES)
    across = np.pad(np.where(low + bins > size, np.inf, bins), spare, constant_values=np.inf)
    cells = np.outer(2 << np.arange(_HEIGHTS), across).astype(np.float32)
    return np.pad(width, spare), cells, np.array([low, bins])


@step
def _background(gains: Place, spectra: Place, size: Place, out: Place) -> None:
    level = gains.number().at_least(gains.on(1).number())
    noise = (level * spectra.vector()).at_least(spectra.on(1, size).vector())
    out.store(noise + spectra.on(2, size).vector() * MARGIN)


@step
def _add_mask(mask: Place, out: Place) -> None:
    out.store(out.vector() + mask.vector() * (MARGIN / 2))


@step
def _divide(power: Place, size: Place, out: Place) -> None:
    out.store((power.vector() + power.on(1, size).vector()) / out.vector())


@step
def _halve(sums: Place, out: Place) -> None:
    out.store(sums.vector().paired(sums.on(LANES).vector()))


@step
def _test(sums: Place, now: Place, before: Place, bars: Place) -> Any:
    """Note the sum of each two neighbours `now`, and say where it exceeds the bar with the one `before`."""
    boxes = sums.vector() + sums.vector().pick(sums.on(LANES).vector(), range(1, LANES + 1))
    now.store(boxes)
    return (boxes + before.vector()).above(bars.vector())


@step
def _add(first: Place, second: Place, out: Place) -> None:
    out.store(first.vector() + second.vector())


@inline
def _whiten(cells: Cells, frame: int, low: int, high: int, out: Array) -> None:
    """Two frames' power over the noise and the masks in them, in the vectors that hold bins `low` to `high`."""
    power, mask, rows, gain, spectra = cells
    size, b = power.shape[1], low - low % LANES
    upper, lower = rows[frame], rows[frame + 1]
    while b < high:
        at = frame * size + b
        _background((gain, frame, spectra, b, size, out, b))
        if upper >= 0:
            _add_mask((mask, upper * size + b, out, b))
        if lower >= 0:
            _add_mask((mask, lower * size + b, out, b))
        _divide((power, at, size, out, b))
        prefetch((power, at + 4 * size))
        prefetch((power, at + 5 * size))
        b += LANES


@lean_kernel
def _screen(
    cells: Cells, first: int, stop: int, bars: Array, shapes: Array, flat: Array, latest: Array, seeds: Array
) -> int:
    """Take two frames at a time, and test each box as it is completed. Every second row completes a higher one.

    `flat` starts with the bins of two frames. For each height it then holds a row of sums, and the sums of its
    boxes in this row and in the one before. `latest` is the seed that each place gave last.
    """
    power, _, _, gain, spectra = cells
    size, used, places, apart = power.shape[1], shapes.shape[1], bars.shape[1], power.shape[1] + LANES
    count, crowd, zeros = 0, 0, size + 2 * apart
    for newest in range((stop - first) // 2):
        if newest % _THINNING == 0:
            crowd = count + max(size // 8, 32)
        _whiten(cells, first + 2 * newest, 0, size, flat)
        # The last vector holds several widths, and each pass gets one more of them right.
        for c in range(0, places + 2 * LANES, LANES):
            at = min(c, places - LANES)
            _halve((flat, 2 * at, flat, size + at))
        for height in range(len(bars)):
            pooling = max(height - 1, 0)  # the first two heights are one and two of the same rows
            row, here = newest >> pooling, size + 3 * pooling * apart
            now = size + (3 * height + 1 + (row % 2 if height else 0)) * apart
            before = size + (3 * height + 2 - (row % 2 if height else 0)) * apart
            for c in range(np.uint64(0 if row else places)):
                flat[np.uint64(before) + c], latest[height, c] = -np.inf if height else 0.0, -1
            for c in range(0, places, LANES):
                if not _test((flat, here + c, flat, now + c, flat, before + c, bars, height * places + c)):
                    continue
                for place in range(c, c + LANES):
                    total = flat[here + place] + flat[here + place + 1] + flat[before + place]
                    if not total > bars[height, place]:
                        continue
                    wider = place
                    while wider < used and flat[here + wider] > -np.inf:
                        flat[here + wider], wider = -np.inf, size // 2 + wider // 2
                    frames, low, bins = 2 << height, shapes[0, place], shapes[1, place]
                    start = first + (row + 1 << pooling + 1) - frames
                    density = (total / (frames * bins) - 1) * gain[start] * spectra[0, low + bins // 2]
                    # Where signals fill the band, one seed stands for a whole vector of places.
                    column = c if count > crowd else place - place % 2
                    slot, span = int(latest[height, column]), _THINNING << pooling + 1
                    if slot < 0 or (start - first) // span > (int(seeds[slot, FIRST]) - first) // span:
                        slot = latest[height, column] = count
                        count += 1
                    elif density <= seeds[slot, DENSITY]:
                        continue
                    seeds[slot, SIZE], seeds[slot, FIRST], seeds[slot, STOP] = size, start, start + frames
                    seeds[slot, LOW], seeds[slot, HIGH], seeds[slot, DENSITY] = low, low + bins, density
                    seeds[slot, THRESHOLD] = bars[height, place] / (frames * bins)
            if height:
                higher = here + 3 * apart
                earlier = higher if row % 2 else zeros
                for c in range(0, places, LANES):
                    _add((flat, here + c, flat, earlier + c, flat, higher + c))
                if not row % 2:
                    break
    return count


def next_unexplained(seeds: Array, index: int, coarse: Cells, fine: Cells) -> int:
    """The first seed from `index` on that still passes its test under the masks of now."""
    line = np.empty(max(coarse[0].shape[1], fine[0].shape[1]), np.float32)
    return _next_unexplained(seeds, index, coarse, fine, line)


@lean_kernel
def _next_unexplained(seeds: Array, index: int, coarse: Cells, fine: Cells, line: Array) -> int:
    while index < len(seeds):
        first, stop = int(seeds[index, FIRST]), int(seeds[index, STOP])
        low, high = int(seeds[index, LOW]), int(seeds[index, HIGH])
        if seeds[index, THRESHOLD] < np.inf:
            cells = coarse if seeds[index, SIZE] == coarse[0].shape[1] else fine
            total = 0.0
            for frame in range(first, stop, 2):
                _whiten(cells, frame, low, high, line)
                for b in range(low, high):
                    total += line[np.uint64(b)]
            if total > seeds[index, THRESHOLD] * (stop - first) * (high - low):
                break
        index += 1
    return index
