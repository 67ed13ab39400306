"""What never stops. It is found before all else, so that no burst that crosses it is taken for part of it."""

import math
from functools import lru_cache

import numpy as np

from rfsense.core.types import Array
from rfsense.spectrum.scanning.box import Box
from rfsense.spectrum.scanning.fitting import fit_steady
from rfsense.spectrum.scanning.pieces import Piece, flat_piece
from rfsense.spectrum.scanning.seeds import MARGIN
from rfsense.spectrum.scanning.spectrograms import Spectrograms
from rfsense.spectrum.scanning.transform import TILE

#: A steady signal shows in every one of this many parts of the window.
_PARTS = 8
#: Half the frames of a steady signal exceed its median, and at least this share exceed that of half of it.
_LEAST_ON = 0.35
#: The variance, in square bins, of a pure tone under the Hann window, and how much more a tone may have.
_VARIANCE, _TOLERANCE = 1 / 3, 0.05
#: Over more frames than this, the noise scatters less and a fainter tone can be seen to be pure.
_FRAMES = 512
_BINS = np.arange(-2, 3)
#: The bins on each side in which the next line of a comb is sought.
_COMB = np.arange(4, 64)


def steady_pieces(window: Spectrograms, size: int, limits: Array) -> list[Piece]:
    """Mask and return the steady signals that frames of `size` samples show, the densest first."""
    scale, settings = window[size], window.settings
    if scale.frames < 2 * _PARTS:
        return []
    cells = scale.rows(scale.frames) if scale.frames >= 4 * TILE * _PARTS else scale.power(0, scale.frames)
    gain, spectra = window.cells(size)[3:]
    background = np.maximum(spectra[0] * (gain.sum() / len(gain)), spectra[1])
    parts = _parting(len(cells)) @ cells - background
    excess = parts.min(axis=0)
    excess[: size // 2 * settings.is_real] = 0
    peaks = np.flatnonzero(excess > background / 2)
    # Frequent packets show in every part too, but in few of its frames.
    frames = scale.power(0, scale.frames)[:: scale.frames // 128 + 1, peaks]
    is_on = frames > math.log(2) * (background[peaks] + excess[peaks] / 2)
    peaks = peaks[is_on.sum(axis=0) > _LEAST_ON * len(frames)]
    peaks = peaks[np.argsort(-excess[peaks], kind="stable")]
    limit = limits[min(scale.frames.bit_length() - 1, len(limits)) - 1, 0]
    may_skip_fit = settings.bridge is None and scale.frames > 8 * _PARTS
    boxes = np.minimum(np.maximum(peaks - 1, 0), size - 4)[:, None] + np.arange(4)
    noise = background[boxes]
    power, is_left = parts[:, boxes].sum(axis=0) / _PARTS + noise, np.ones(len(peaks), bool)
    pieces: list[Piece] = []
    while True:
        is_left &= (power / (noise + MARGIN * spectra[2, boxes])).sum(axis=1) > 4 * limit
        if not is_left.any():
            return pieces
        index = int(is_left.argmax())
        is_left[index], low = False, int(boxes[index, 0])
        band = scale.frequency(max(low, size // 2 * settings.is_real)), scale.frequency(low + 4)
        box = Box.around(size, 0, window.length, *band, float(excess[peaks[index]]) / 2)
        tone = _tone(window, size, parts, background, low + 1) if may_skip_fit else None
        if found := tone or fit_steady(window, box):
            pieces.append(found)
            window.cells(size)
        else:
            is_left &= ~_with_skirts(scale.bins_of(box.low, box.high), excess / background)[peaks]


@lru_cache(maxsize=8)
def _parting(rows: int) -> Array:
    """The weight of each row in the mean of each part, `(parts, rows)`."""
    is_in = np.arange(rows) * _PARTS // rows == np.arange(_PARTS)[:, None]
    return np.asarray(is_in / is_in.sum(axis=1, keepdims=True), np.float32)


def _with_skirts(band: tuple[int, int], snr: Array) -> Array:
    """Which bins lie in a band, or on the slopes that fall away from it, given each one's `snr`."""
    size, (low, high) = len(snr), band
    is_in = np.zeros(size, bool)
    is_in[np.arange(low - 2, high + 2) % size] = True
    for slope in np.arange(high, high + size // 8) % size, np.arange(low - 1, low - 1 - size // 8, -1) % size:
        is_off = snr[slope] + 1 > 2 * np.minimum.accumulate(snr[slope] + 1)
        is_off |= snr[slope] < 0
        is_in[slope[~np.logical_or.accumulate(is_off)]] = True
    return is_in


def _tone(window: Spectrograms, size: int, parts: Array, background: Array, peak: int) -> Piece | None:
    """Mask and return the tone at bin `peak`, if it is pure, clear, and on at both ends and in all `parts`.

    Every window has such spurs of the receiver, and they need no fitting.
    `parts` is the mean excess over the `background` of each `(part, bin)`.
    """
    scale, length = window[size], window.length
    bins = np.arange(peak - 4, peak + 5) % scale.size
    levels, noise = parts[:, bins].astype(float), float(background[peak])
    spectrum = np.sort(levels, axis=0)[len(levels) // 2]
    line = spectrum[2:-2]
    total = float(line.sum())
    scatter = noise * min(max(math.sqrt(_FRAMES / scale.frames), 0.25), 1)
    if total < 4 * scatter or max(spectrum[:2].max(), spectrum[-2:].max()) > max(total / 100, scatter / 2):
        return None
    beside = parts[0].take(peak + np.array([[-1], [1]]) * _COMB, mode="wrap")
    if (
        beside.max(axis=1).min() > line[2] / 4
    ):  # it may be one line of a waveform that repeats, which a fit shows
        return None
    offset = float(line @ _BINS) / total
    spread = float(line @ (_BINS - offset) ** 2) / total - _VARIANCE
    cells, count = scale.power(0, scale.frames)[:, peak], round((noise / scatter) ** 2) * 2 - 1
    ends = cells[:count].sum() / count, cells[-count:].sum() / count
    if (
        spread > _TOLERANCE + scatter / total / 2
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
