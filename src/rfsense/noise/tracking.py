"""A receiver's gain from row to row of a spectrogram, read from the quietest parts of the band."""

import numpy as np

from rfsense.core.types import Array
from rfsense.noise.plateaus import running

#: The independent powers in one bin of a row: eight Hann frames that overlap by half.
ROW_TERMS = 7.6
_PARTS = 32
#: The gain is a median over this many rows, so it keeps steps and passes over bursts and dips.
_SMOOTHING = 15
#: A rise of the whole band by more than this factor is the gain's only if it lasts a quarter of the window.
MOST_SWING = 3.0


def track_gain(rows: Array, floor: Array, bins: Array) -> tuple[Array, Array]:
    """The gain of each row over `floor`, judged in `bins`, and whether the row shows the floor's shape."""
    parts = min(_PARTS, len(bins) // 8)
    if parts < 2:
        return np.ones(len(rows)), np.ones(len(rows), bool)
    weights = np.zeros((rows.shape[1], parts), np.float32)
    part = np.arange(len(bins)) * parts // len(bins)
    weights[bins, part] = 1 / floor[bins] / np.bincount(part)[part]
    ratios = np.sort(rows @ weights, axis=1)
    deviation = np.sqrt(2 * parts / len(bins) / ROW_TERMS)
    is_quiet = (ratios <= ratios[:, 1:2] * np.float32(1 + 6 * deviation)).astype(np.float32)
    level = np.maximum(
        np.einsum("ij,ij->i", ratios, is_quiet) / (is_quiet @ np.ones(parts, np.float32)), 1e-12
    )
    level = level.astype(float)
    is_gain = _are_gain(level, ratios, deviation)
    if not is_gain.any():
        return np.ones(len(rows)), np.ones(len(rows), bool)
    smooth = running(level[is_gain], _SMOOTHING, "median", "mirror")
    places = np.arange(len(rows)), np.flatnonzero(is_gain)
    gain = np.interp(*places, smooth)
    is_usual = level > gain / 2
    # If many rows without a signal stray from that by more than chance, the level swings quickly. Follow its peaks.
    chance = 1 + 3 * deviation / np.sqrt(parts)
    ratio = (level / gain)[is_gain & (ratios[:, -1] < 10 * level)]
    if np.count_nonzero((ratio > chance) | (ratio < 1 / chance)) > max(len(ratio) / 4, 2 * _SMOOTHING):
        quick = np.interp(*places, running(level[is_gain], 3, "median", "mirror"))
        gain, is_usual = np.maximum(gain, quick), level * chance > gain
    # The shape is best learnt where nothing wide is on: skirts that pass for gain would dent it.
    is_clear = is_usual & (ratios[:, 3 * parts // 4] < ratios[:, parts // 8] * (1 + 3 * deviation))
    return gain, is_clear if is_clear.sum() > max(len(rows) / 4, _SMOOTHING) else is_usual


def _are_gain(level: Array, ratios: Array, deviation: float) -> Array:
    """Which rows' `level` is the receiver's gain, and not a signal. `ratios` holds each row's parts, in order."""
    if level.max() < MOST_SWING * min(level.min(), 1):
        return np.ones(len(level), bool)
    upper = ratios[:, 3 * ratios.shape[1] // 4]
    keeps_shape = upper < np.minimum(2 * level, MOST_SWING * ratios[:, 0]) * (1 + deviation)
    span = max(len(level) // 4, 2 * _SMOOTHING) | 1
    lasting = (
        running(running(level, span, "min", 1.0), span, "max", 0.0) if len(level) > span else level.min()
    )
    swing = level / np.where(keeps_shape, lasting, np.minimum(lasting, 1))
    # Where wide packets fill most rows, many of the others hold part of one.
    return np.asarray(swing < (MOST_SWING if np.mean(swing < MOST_SWING) > 0.7 else MOST_SWING / 2))


def find_compression(rows: Array) -> Array:
    """The rows in which a strong signal presses the noise down, as it does in an overloaded receiver."""
    if len(rows) < 2 * _SMOOTHING:
        return np.zeros(len(rows), bool)
    totals = rows @ np.ones(rows.shape[1], np.float32)
    calm = np.argsort(totals)[: len(rows) // 10 + 1]
    parts = rows.reshape(len(rows), _PARTS // 2, -1) @ np.ones(2 * rows.shape[1] // _PARTS, np.float32)
    ratios = parts / (parts[calm].mean(axis=0) + 1e-30)
    is_lower = np.count_nonzero(ratios < 0.75, axis=1) > parts.shape[1] / 2
    is_pressed = running(is_lower & (totals > 3 * totals[calm[-1]]), 3, "max", "nearest")
    is_pressed[calm] = False
    return is_pressed
