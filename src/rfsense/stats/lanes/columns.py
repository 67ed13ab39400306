"""Moving each cell's vectors from ordinary arrays into lanes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rfsense.core.jit import routine
from rfsense.stats.lanes.algebra import Block
from rfsense.stats.lanes.numbers import WIDTH, gather, store


class Columns(NamedTuple):
    """Where each cell's vectors lie in a flat array.

    Entry n of vector k is ``numbers[cell * cell_step + places[cell, k] * place_step + n * channel_step]``.
    If ``places`` has one row, it serves all cells.
    """

    numbers: NDArray[np.complex128]
    places: NDArray[np.int64]
    cell_step: int
    place_step: int
    channel_step: int


def columns_of(vectors: NDArray[np.complex128], index: NDArray[np.int64] | None = None) -> Columns:
    """Describe ``(..., N, K)`` vectors, or the rows ``index`` of a ``(vectors, N)`` pool."""
    if index is not None:
        numbers, places, steps = vectors, index.reshape(-1, index.shape[-1]), (0, vectors.shape[-1], 1)
    else:
        n, k = vectors.shape[-2:]
        places, cell_step = np.arange(k)[None], n * k * (vectors.ndim > 2)
        transposed = vectors.mT.flags.c_contiguous
        numbers, steps = (vectors.mT, (cell_step, n, 1)) if transposed else (vectors, (cell_step, 1, k))
    numbers, places = numbers.ravel().view(), np.ascontiguousarray(places, np.int64).view()
    numbers.flags.writeable = places.flags.writeable = False  # or writable arrays would compile anew
    return Columns(numbers, places, *steps)


@routine
def cell_of(cells: int, step: int, lane: int) -> int:
    """Each lane walks along its own run of cells; past the end it repeats the last."""
    return min(lane * ((cells + WIDTH - 1) // WIDTH) + step, cells - 1)


@routine
def locate(source: Columns, cells: int, step: int, places: NDArray[np.int64]) -> None:
    """Set ``places[k, lane]`` to where vector k of the lane's cell starts."""
    for lane in range(WIDTH):
        cell = cell_of(cells, step, lane)
        row = min(cell, len(source.places) - 1)
        for k in range(len(places)):
            places[k, lane] = cell * source.cell_step + source.places[row, k] * source.place_step


@routine
def fetch(source: Columns, places: NDArray[np.int64], block: Block, start: int) -> None:
    """Copy the vectors that start at ``places`` into ``block[:, start:]``."""
    for n in range(len(block)):
        for k in range(len(places)):
            store(block, (n, start + k), gather(source.numbers, places, k, n * source.channel_step))


@routine
def bring(
    source: Columns, cells: int, step: int, places: NDArray[np.int64], block: Block, start: int
) -> None:
    """Copy the vectors of each lane's cell into ``block[:, start:]``."""
    places = places[: source.places.shape[1]]
    locate(source, cells, step, places)
    fetch(source, places, block, start)
