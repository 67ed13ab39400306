"""Small spectrograms of single pieces, each at its own scale, for what an overview is too coarse to show."""

import math

import numpy as np

from rfsense.core.types import Array
from rfsense.spectrum.scanning.pieces import Picture, Piece
from rfsense.spectrum.scanning.spectrograms import Spectrograms

#: The most cells of a picture along either axis.
_CELLS = 96
#: The strongest pieces of a window that get one.
_PER_WINDOW = 4


def take_close_ups(pieces: list[Piece], window: Spectrograms) -> None:
    """Give the strongest pieces that start or stop a `picture` of themselves and their surroundings."""
    passing = [piece for piece in pieces if not all(piece.is_open)]
    for piece in sorted(passing, key=lambda piece: -piece.energy)[:_PER_WINDOW]:
        square = math.sqrt(2 * piece.length / piece.width)  # as many frames as bins
        sizes = [size for size in window.settings.scales if size <= window.length]
        scale = window[
            min(sizes, key=lambda size: abs(math.log(size / square)) - (size in window.settings.screened))
        ]
        first, stop = scale.frames_of(
            piece.start - piece.length / 2 - scale.size, piece.stop + piece.length / 2 + scale.size
        )
        low, high = scale.bins_of(piece.low - piece.width, piece.high + piece.width, 12)
        if high - low == scale.size:
            low, high = 0, scale.size
        cells = scale.power(first, stop).take(range(low, high), axis=1, mode="wrap")
        extent = first * scale.hop, stop * scale.hop, scale.frequency(low), scale.frequency(high)
        piece.picture = Picture(extent, _pooled(_pooled(cells).T) / np.float32(piece.noise))


def _pooled(cells: Array) -> Array:
    edges = np.unique(np.linspace(0, len(cells), _CELLS + 1).astype(int))
    return np.asarray(np.add.reduceat(cells, edges[:-1]) / np.diff(edges)[:, None].astype(np.float32))
