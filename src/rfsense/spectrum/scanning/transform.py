"""Hann spectrograms of any power of two, several frames at a time, one to a vector lane.

Frames overlap by half. Frame j stands for the samples from j·hop to (j + 1)·hop, and bin b for the frequency
(b − size/2) / size. A cell is a spectral density: white noise of unit power gives cells of mean one.
"""

from functools import cache

import numpy as np

from rfsense.core.jit import inline, kernel
from rfsense.core.types import Array
from rfsense.stats.lanes.numbers import WIDTH, fill, load, power, store

#: Frames are computed in tiles of this many.
TILE = WIDTH


@cache
def plan(size: int) -> tuple[Array, Array, Array]:
    """The taper, the twiddle factors, and where the transform leaves each bin."""
    taper = np.sin(np.pi * np.arange(size) / size) ** 2
    taper /= np.sqrt(np.sum(taper**2))
    taper[1::2] *= -1  # puts 0 Hz in the middle bin
    places = np.zeros(1, np.uint32)
    while len(places) < size:
        places = np.concatenate([2 * places, 2 * places + 1])
    return taper, np.exp(-2j * np.pi * np.arange(size) / size), places


@inline
def frame_start(frame: int, size: int, length: int) -> int:
    """A frame's first sample. The outer frames are moved inside the samples, so that none is cut."""
    return max(min(frame * (size // 2) - size // 4, length - size), 0)


@kernel
def compute(
    samples: Array,
    length: int,
    tables: tuple[Array, Array, Array],
    first: int,
    stop: int,
    done: Array,
    out: Array,
) -> None:
    """Fill the tiles `first` to `stop` of `out` that are not `done`, with the mean over the channels."""
    taper, twiddles, places = tables
    size, channels = len(taper), len(samples)
    memory = np.empty((2 * size + 1) * WIDTH)
    aligned = (-memory.ctypes.data // 8) % WIDTH
    flat = memory[aligned : aligned + 2 * size * WIDTH]
    work = flat.reshape(size, 1, 2, WIDTH)
    starts = np.empty(WIDTH, np.uint64)
    for tile in range(first, stop):
        if done[tile]:
            continue
        done[tile] = True
        for lane in range(WIDTH):
            starts[lane] = frame_start(tile * TILE + lane, size, length)
        for channel in range(channels):
            pairs = samples[channel]
            for i in range(size):
                for lane in range(WIDTH):
                    at = starts[lane] + np.uint64(i)
                    work[i, 0, 0, lane], work[i, 0, 1, lane] = pairs[at, 0], pairs[at, 1]
            for i in range(size):
                store(work, (i, 0), load(work, (i, 0)) * taper[i])
            _transform(work, twiddles)
            for i in range(size):
                store(flat, 2 * WIDTH * i, power(load(work, (i, 0))) * (1 / channels))
            cells = out[tile * TILE : (tile + 1) * TILE]
            for b in range(size):
                at = places[b]
                for lane in range(WIDTH):
                    earlier = cells[lane, b] if channel else np.float32(0)
                    cells[lane, b] = earlier + np.float32(work[at, 0, 0, lane])


@inline
def _transform(work: Array, twiddles: Array) -> None:
    """Decimation in frequency, two binary stages at a time, which leaves the bins in bit-reversed order."""
    size = span = len(work)
    while span >= 4:
        quarter, stride = span // 4, size // span
        for base in range(0, size, span):
            for k in range(quarter):
                i = base + k
                a, b = load(work, (i, 0)), load(work, (i + quarter, 0))
                c, d = load(work, (i + 2 * quarter, 0)), load(work, (i + 3 * quarter, 0))
                even, odd, turned = a + c, b + d, (b - d) * fill(-1j)
                turn = np.uint64(k * stride)
                store(work, (i, 0), even + odd)
                store(work, (i + quarter, 0), (even - odd) * twiddles[turn + turn])
                store(work, (i + 2 * quarter, 0), (a - c + turned) * twiddles[turn])
                store(work, (i + 3 * quarter, 0), (a - c - turned) * twiddles[turn + turn + turn])
        span = quarter
    if span == 2:
        for i in range(0, size, 2):
            a, b = load(work, (i, 0)), load(work, (i + 1, 0))
            store(work, (i, 0), a + b)
            store(work, (i + 1, 0), a - b)
