"""Steady pure tones, such as a receiver's spurs. Every window has them, and they need no fitting."""

import math

import numpy as np

from rfsense.core.types import Array
from rfsense.spectrum.scanning.pieces import Piece, flat_piece
from rfsense.spectrum.scanning.spectrograms import Spectrograms

#: The variance, in square bins, of a pure tone under the Hann window, and how much more a tone may have.
_VARIANCE, _TOLERANCE = 1 / 3, 0.05
_BINS = np.arange(-2, 3)


def steady_tone(window: Spectrograms, size: int, parts: Array, background: Array, peak: int) -> Piece | None:
    """Mask and return the tone at bin `peak`, if it is pure, clear, and on at both ends and in all `parts`.

    `parts` is the mean excess over the `background` of each `(part, bin)`.
    """
    scale, length = window[size], window.length
    bins = np.arange(peak - 4, peak + 5) % scale.size
    levels, noise = parts[:, bins].astype(float), float(background[peak])
    spectrum = np.sort(levels, axis=0)[len(levels) // 2]
    line = spectrum[2:-2]
    total = float(line.sum())
    if total < 4 * noise or max(spectrum[:2].max(), spectrum[-2:].max()) > max(total / 100, noise / 2):
        return None
    offset = float(line @ _BINS) / total
    spread = float(line @ (_BINS - offset) ** 2) / total - _VARIANCE
    ends = [scale.power(frame, frame + 1)[0, peak] for frame in (0, scale.frames - 1)]
    if (
        spread > _TOLERANCE + noise / total / 2
        or min(*ends, levels[:, 4].min() + noise) < noise + line[2] / 8
    ):
        return None
    centre, power = scale.frequency(peak + 0.5 + offset), total / scale.size
    half = max(math.sqrt(3 * max(spread, 0)), 0.25) / scale.size
    piece = flat_piece(0, length, centre - half, centre + half, power, noise)
    piece.low, piece.high = centre - 2 / scale.size, centre + 2 / scale.size
    piece.is_open, piece.blur, piece.is_tone = (True, True), scale.hop, True
    window.add_mask((0, length, centre - half, centre + half), power, np.inf, noise)
    return piece
