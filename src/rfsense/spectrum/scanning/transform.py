"""Hann spectrograms of any power of two from 16 up.

Frames overlap by half. Frame j stands for the samples from j·hop to (j + 1)·hop, and bin b for the frequency
(b − size/2) / size. A cell is a spectral density: white noise of unit power gives cells of mean one.

A frame is laid out in rows of 16 samples, one to a vector lane. It is transformed down the columns, turned, and
transformed along the rows, which leaves its bins in order (Bailey's four steps).
"""

from functools import cache

import numpy as np

from rfsense.core.jit import inline, lean_kernel
from rfsense.core.types import Array
from rfsense.spectrum.scanning.butterflies import (
    add_powers,
    radix_four,
    radix_two,
    taper_row,
    turn_row,
)
from rfsense.spectrum.scanning.vectors import LANES, ROW, Place, clear, prefetch, step

#: Frames are computed in tiles of this many.
TILE = 8
#: Short frames are transformed together, up to this many samples.
_BATCH = 2048


@cache
def _plan(size: int, channels: int) -> tuple[Array, Array, Array]:
    """The taper; the turns of each row, then those of the columns; and where the columns leave each row."""
    taper = np.sin(np.pi * np.arange(size) / size) ** 2
    taper /= np.sqrt(channels * np.sum(taper**2))
    taper[1::2] *= -1  # puts 0 Hz in the middle bin
    rows = np.arange(size // LANES)
    across = np.exp(-2j * np.pi * np.outer(rows, np.arange(LANES)) / size)
    down = np.exp(-2j * np.pi * np.outer(rows, np.arange(4)) / len(rows))
    turns = np.concatenate([np.hstack([across.real, across.imag]).ravel(), down.view(float).ravel()])
    places = np.zeros(1, np.uint32)
    while len(places) < len(rows):
        places = np.concatenate([2 * places, 2 * places + 1])
    return taper.astype(np.float32), turns.astype(np.float32), places


@inline
def frame_start(frame: int, size: int, length: int) -> int:
    """A frame's first sample. The outer frames are moved inside the samples, so that none is cut."""
    return max(min(frame * (size // 2) - size // 4, length - size), 0)


@step
def _add_share(cells: Place, mean: Place) -> None:
    mean.store(mean.vector() + cells.vector() * (1 / TILE))


def compute(
    samples: Array, length: int, size: int, tiles: range, done: Array, out: Array, means: Array
) -> None:
    """Fill the `tiles` of `out` that are not `done`, with the mean over the channels.

    `means` gets the mean of each tile's frames.
    """
    if done[tiles.start : tiles.stop].all():
        return
    # It holds a batch, a square of turned rows, and the cells of frames so short that they come out interleaved.
    work = np.zeros(2 * max(size, _BATCH) + 4 * LANES * ROW, np.float32)
    work = work[-work.ctypes.data // 4 % LANES :]
    cells = work if size < LANES * LANES else out.reshape(-1)
    _compute(
        samples, length, _plan(size, len(samples)), tiles.start, tiles.stop, done, work, cells, out, means
    )


@lean_kernel
def _compute(
    samples: Array,
    length: int,
    tables: tuple[Array, Array, Array],
    first: int,
    stop: int,
    done: Array,
    work: Array,
    cells: Array,
    out: Array,
    means: Array,
) -> None:
    taper, turns, places = tables
    size, channels, height = len(taper), len(samples), len(places)
    batch = min(max(_BATCH // size, 1), TILE)
    rows = batch * height
    square, is_short = rows * ROW, height < LANES
    count = max(rows, LANES) * LANES
    for frame in range(first * TILE, stop * TILE, batch):
        if done[frame // TILE]:
            continue
        done[frame // TILE] = (frame + batch) % TILE == 0
        origin = square + LANES * ROW if is_short else frame * size
        for i in range(0, count, LANES):
            clear((cells, origin + i))
        for channel in range(channels):
            at = 0
            for index in range(batch):
                at = 2 * (channel * samples.shape[1] + frame_start(frame + index, size, length))
                to = index * height * ROW
                for row in range(height):
                    taper_row((samples, at + row * ROW, taper, row * LANES, work, to + row * ROW))
            ahead = at + 2 * size
            span, stride = height, 8
            while span >= 4:
                at = 0
                while at < square:
                    for k in range(span // 4):
                        radix_four((work, at + k * ROW, span // 4 * ROW, turns, 2 * size + k * stride))
                    at += span * ROW
                span, stride = span // 4, 4 * stride
            for row in range(rows // 2 if span == 2 else 0):
                radix_two((work, 2 * row * ROW))
            for top in range(0, rows, LANES):
                for row in range(top, min(top + LANES, rows)):
                    k = row & (height - 1)
                    at = (row - k + places[np.uint64(k)]) * ROW
                    turn_row((work, at, turns, k * ROW, work, square + (row - top) * ROW))
                    prefetch((samples, ahead + row * LANES))  # the next batch's, while this one is worked on
                    prefetch((out, (frame + batch) * size + row * LANES))
                k = top & (height - 1)
                add_powers((work, square, cells, origin + (top - k) * LANES + k, max(height, LANES)))
        for row in range(rows if is_short else 0):
            at = origin + (row - row % LANES) * LANES + row % LANES
            to, k = frame + row // height, row & (height - 1)
            for b in range(LANES):
                out[np.uint64(to), np.uint64(b * height + k)] = work[np.uint64(at + b * LANES)]
        tile = frame // TILE * size
        for b in range(0, size if frame % TILE == 0 else 0, LANES):
            clear((means, tile + b))
        for index in range(frame, frame + batch):
            for b in range(0, size, LANES):
                _add_share((out, index * size + b, means, tile + b))
