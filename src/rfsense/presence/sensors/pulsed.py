"""A pulsed radar's frames as range cells. Real samples of a carrier are matched-filtered into complex ones."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy import fft

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.sensors.cells import Cells

_CELLS_AT_ONCE = 8


def demodulated(cells: Cells, frame_rate: float) -> Cells:
    """Complex cells if the range bins are real samples of a carrier; else the cells as they are."""
    moving, still, bins = cells.moving, cells.still, len(cells.still)
    band = None if moving.dtype.kind == "c" else _pulse_band(moving, still, frame_rate)
    if band is None:
        return cells
    columns, filters = _filter_bank(band.start, band.stop, bins)
    filtered = np.empty((len(moving), len(columns)), np.complex64)
    echo = np.empty(len(columns), complex)
    for part, span, weights in filters:
        np.matmul(moving[:, span], weights.view(np.float32), out=filtered[:, part].view(np.float32))
        echo[part] = still[span] @ weights
    return replace(cells, moving=filtered, still=echo, columns=columns)


@lru_cache(maxsize=64)
def _filter_bank(start: int, stop: int, bins: int) -> tuple[Array, list[tuple[slice, slice, Array]]]:
    """The cells' places for a band of fast-time frequencies, and for some cells at a time their bins and weights."""
    columns, carrier = np.arange(0, bins - 0.5, bins / (stop - start)), (start + stop - 1) / (2 * bins)
    parts = [slice(first, first + _CELLS_AT_ONCE) for first in range(0, len(columns), _CELLS_AT_ONCE)]
    return columns, [(part, *_matched_filters(columns[part], columns[1], carrier, bins)) for part in parts]


def _matched_filters(columns: Array, spacing: float, carrier: float, bins: int) -> tuple[slice, Array]:
    """The bins that some cells draw on, and their weights: Gaussian pulses, which have no sidelobes."""
    width = 0.5 * spacing
    span = slice(max(int(columns[0] - 5.5 * width), 0), min(int(columns[-1] + 5.5 * width) + 1, bins))
    positions = np.arange(span.start, span.stop)
    offsets = positions.astype(np.float32)[:, None] - columns.astype(np.float32)
    envelope = np.exp(np.maximum(offsets**2 * np.float32(-0.5 / width**2), -30))
    # An echo of the same shape keeps its height.
    wave = np.exp(-2j * np.pi * carrier * positions) * (2 / (np.pi**0.5 * width))
    return span, envelope * wave.astype(np.complex64)[:, None]


def _pulse_band(moving: Array, still: Array, frame_rate: float) -> slice | None:
    """The fast-time frequencies that hold the pulse, or None if the samples do not ride on a carrier."""
    frames, bins = moving.shape
    if bins < 32:
        return None
    group = min(max(round(frame_rate / 2), 1), frames)
    slow_rows = np.full(group, 1 / group, np.float32) @ moving[: frames - frames % group].reshape(
        -1, group, bins
    )
    pairs = np.arange(0, frames - 1, max(frames // 16, 1))
    rows = np.concatenate([still[None], slow_rows, moving[pairs + 1] - moving[pairs]], dtype=np.float32)
    power = squared(fft.rfft(rows)[:, 1:]).astype(float)
    width = bins // 64 * 2 + 3
    smoothing = np.full(width, 1 / width)
    slow = np.correlate(power[0] + power[1 : -len(pairs)].sum(axis=0) / len(slow_rows), smoothing, "same")
    fast = np.correlate(power[-len(pairs) :].sum(axis=0) / len(pairs), smoothing, "same")
    noise = fast / (2 * group) + (1e-12 * fast.max() + 1e-30)
    # Receiver noise is often strongest at low fast-time frequencies, so the ratio to it is tried first.
    return _pass_band(slow / noise, width) or _pass_band(slow, width)


def _pass_band(score: Array, smoothing: int) -> slice | None:
    """The run within 13 dB of the peak, if it stands clear of zero frequency and holds most of the score."""
    rises = score > 8 * np.minimum.accumulate(score)
    peak = int((score * rises).argmax())
    background = np.sort(score)[len(score) // 4]
    if not (rises[peak] and score[peak] > 16 * background):
        return None
    (outside,) = (score < max(score[peak] / 20, 2 * background)).nonzero()
    below, above = outside[outside < peak], outside[outside > peak]
    if not below.size:
        return None
    start, stop = int(below[-1]) + 1, int(above[0]) if above.size else len(score)
    excess = np.maximum(score - 2 * background, 0)
    if stop - start < smoothing + 2 or excess[start:stop].sum() < 0.5 * excess[smoothing:].sum():
        return None
    return slice(start + 1, stop + 1)
