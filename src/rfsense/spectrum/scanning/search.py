"""The search of one window: short boxes first, each signal taken off the map before taller ones are tried."""

import numpy as np

from rfsense.core.types import Array
from rfsense.spectrum.scanning.boxes import HEIGHTS, find_boxes
from rfsense.spectrum.scanning.fitting import COLUMNS, fit_hits
from rfsense.spectrum.scanning.grid import BINS, FRAMES
from rfsense.spectrum.scanning.noise import Background
from rfsense.spectrum.scanning.spectrogram import Window
from rfsense.spectrum.scanning.tracks import Track


def search(window: Window, background: Background, limits: Array, bridge: float) -> tuple[list[Track], Array]:
    """The pieces of signal that touch the window's core, and which cells they or their skirts cover."""
    cells = window.rows * background.weights
    busy = np.zeros(cells.shape, bool)
    maps = (window.frames, background.weights, cells, busy, background.blind)
    hits, fitted = np.empty((len(cells) + 1, 5)), np.empty((len(cells) + 1, COLUMNS))
    reach = int(min(bridge, len(window.frames)))
    tracks: list[Track] = []
    for height, limit in zip(HEIGHTS, limits, strict=True):
        if height > len(cells):
            break
        pending = np.ones(-((height - len(cells)) // max(height // 2, 1)) + 1, bool)
        while count := find_boxes(cells, height, limit, pending, hits):
            strongest_first = hits[np.argsort(-hits[:count, 3], kind="stable")]
            sums = np.zeros((count, 2, BINS), np.float32)
            count = fit_hits(strongest_first, height, reach, maps, fitted, sums)
            if count == 0:  # the hits were over their limits by a rounding error
                break
            tracks += _tracks(window, background, fitted[:count], sums[:count])
    return tracks, busy


def _tracks(window: Window, background: Background, pieces: Array, sums: Array) -> list[Track]:
    tracks, origin = [], window.first_frame
    for piece, (power, cells) in zip(pieces.tolist(), sums, strict=True):
        start, stop, first, last, low, high, on, stretches, over_skirt = piece
        # Each window sees its neighbours' edges too, and counts only its own share of what crosses them.
        share = (min(last + 1, window.core.stop) - max(first, window.core.start)) / (last + 1 - first)
        rows, band = slice(int(first) // FRAMES, int(last) // FRAMES + 1), slice(int(low), int(high) + 1)
        gain = float(background.gains[rows].sum()) / (rows.stop - rows.start)
        # A narrow carrier may or may not have followed the gain, so only what exceeds both counts there.
        over_carrier = np.maximum(power - cells * background.steady * max(gain, background.usual_gain), 0)
        energy = np.where(background.blind, over_carrier, power - cells * background.steady * gain) * max(
            share, 0
        )
        noise = background.floor * min(gain, _gain_around(background.gains, rows))
        track = Track(origin + start, origin + stop, band.start, band.stop, energy, noise)
        track.seen = share * track.length
        if share <= 0 or track.power <= 0.02 * gain * background.floor[band].sum():
            continue  # a neighbour's, or only the ragged rim of something already explained
        track.on, track.stretches, track.over_skirt = on * share, int(stretches), over_skirt
        track.clipped, track.window = bool(window.clipped[rows].any()), window
        tracks.append(track)
    return tracks


def _gain_around(gains: Array, rows: slice) -> float:
    """The gain beside a signal, whose own splatter may pass for gain while it is on."""
    beside = [gains[row] for row in (rows.start - 2, rows.stop + 1) if 0 <= row < len(gains)]
    return 1.2 * float(max(beside, default=np.inf))
