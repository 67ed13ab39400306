"""The pieces of one window: fit the densest seed, mask what it accounts for, and go on with what is left."""

import math

import numpy as np

from rfsense.core.types import Array
from rfsense.spectrum.scanning.box import Box
from rfsense.spectrum.scanning.fitting import fit
from rfsense.spectrum.scanning.pieces import Piece
from rfsense.spectrum.scanning.seeds import (
    DENSITY,
    FIRST,
    HIGH,
    LOW,
    SIZE,
    STOP,
    THRESHOLD,
    find_seeds,
    next_unexplained,
    thresholds,
)
from rfsense.spectrum.scanning.settings import NOISE_UNCERTAINTY
from rfsense.spectrum.scanning.spectrograms import Spectrograms
from rfsense.spectrum.scanning.steady import steady_pieces

#: The window is screened again around new pieces, for what their seeds hid, at most this many times.
_MOST_ROUNDS = 4
#: The widths of box at the finer scale. Wider ones are as well seen at the coarser.
_FINE_WIDTHS = 3


def search(window: Spectrograms) -> list[Piece]:
    """Every piece in a window whose noise is known."""
    settings = window.settings
    sizes = [size for size in settings.screened if 2 * size <= window.length]
    if not sizes:
        return []
    # The floor is known less well where the gain moves, which bends it.
    swing = math.log(window.noise.gain.max() / window.noise.gain.min())
    limits = 1 + np.hypot(
        thresholds(settings.pfa, len(settings.screened)) - 1, NOISE_UNCERTAINTY * (1 + swing)
    )
    for size in sizes:
        window[size].power(0, window[size].frames)
    pieces = steady_pieces(window, sizes[-1], limits)
    rejected: list[Box] = []
    narrow = limits[:, :_FINE_WIDTHS].copy()
    start, stop = 0.0, float(window.length)
    for _ in range(_MOST_ROUNDS):
        seeds = np.concatenate(
            [_seeds(window, size, limits if size == sizes[0] else narrow, start, stop) for size in sizes]
        )
        if settings.is_real:
            seeds = seeds[seeds[:, HIGH] > seeds[:, 0] / 2]
        found = _fit_all(window, sizes, seeds[np.argsort(-seeds[:, DENSITY], kind="stable")], rejected)
        pieces += found
        passing = [piece for piece in found if not all(piece.is_open)]
        if not passing:
            break
        start = min(piece.start - piece.length for piece in passing) - 4 * sizes[-1]
        stop = max(piece.stop + piece.length for piece in passing) + 4 * sizes[-1]
    return pieces


def _seeds(window: Spectrograms, size: int, limits: Array, start: float, stop: float) -> Array:
    return find_seeds(window.cells(size), *window[size].frames_of(start, stop), limits, window.workspace)


def _fit_all(window: Spectrograms, sizes: list[int], seeds: Array, rejected: list[Box]) -> list[Piece]:
    """Fit the seeds in their order. A box that is `rejected` takes the seeds within it along."""
    times = (seeds[:, FIRST] + seeds[:, STOP]) * seeds[:, SIZE] / 4
    frequencies = (seeds[:, LOW] + seeds[:, HIGH] - 1) / 2 / seeds[:, SIZE] - 0.5

    def retire(box: Box) -> None:
        later = np.flatnonzero((times >= box.start) & (times <= box.stop))
        seeds[later[(frequencies[later] - box.low) % 1 <= box.high - box.low], THRESHOLD] = np.inf

    for box in rejected:
        retire(box)
    pieces, index, tried = [], 0, -1
    coarse, fine = window.cells(sizes[0]), window.cells(sizes[-1])
    while (index := next_unexplained(seeds, index, coarse, fine)) < len(seeds):
        if found := fit(window, box := _box(window, seeds[index])):
            pieces.append(found)
        else:
            retire(box)
            rejected.append(box)
        # A fit may settle on a stronger neighbour. Its seed then has one more try, with that neighbour masked.
        if tried == index or not found:
            index += 1
        else:
            tried = index
    return pieces


def _box(window: Spectrograms, seed: Array) -> Box:
    size, first, stop, low, high, _, density = seed.tolist()
    scale = window[int(size)]
    low = max(low, size / 2) if window.settings.is_real else low
    box = (
        first * scale.hop,
        min(stop * scale.hop, window.length),
        scale.frequency(low),
        scale.frequency(high),
    )
    return Box.around(scale.size, *box, density)
