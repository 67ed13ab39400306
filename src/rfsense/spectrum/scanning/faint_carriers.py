"""Steady signals that are faint enough to stay in the noise floor, where no window's search can find them."""

import numpy as np

from rfsense.noise.plateaus import faint_bands, running
from rfsense.noise.spectrogram import BINS, NoiseModel
from rfsense.spectrum.scanning.analysis import Findings
from rfsense.spectrum.scanning.pieces import Piece, band_gap, flat_piece
from rfsense.spectrum.scanning.relations import SMALL


def faint_carriers(first: Findings, last: Findings, is_real: bool) -> list[Piece]:
    """The humps that the floor has in both the `first` window and the `last`, clear of any lasting signal's skirts."""
    if not (late := _humps(last.noise, last.stop, is_real)):
        return []
    early = _humps(first.noise, last.stop, is_real)
    humps = [hump for hump in late if any(band_gap(hump, other) < 0 for other in early)]
    lasting = [
        piece
        for window in (first, last)
        for piece in window.pieces
        if piece.length > SMALL * (window.stop - window.start)
    ]
    return [hump for hump in humps if all(band_gap(hump, piece) > piece.width for piece in lasting)]


def _humps(noise: NoiseModel, length: int, is_real: bool) -> list[Piece]:
    if noise.doubt or not noise.is_noise:
        return []
    # A floor is raised where the gain bends it, which the steady spectrum is not.
    floor, humps = np.minimum(noise.floor, running(noise.steady, 3, "mean")), []
    for start, stop, rise in faint_bands(floor, float(np.median(noise.error))):
        low, high = (start - 0.5) / BINS - 0.5, (stop - 0.5) / BINS - 0.5
        if not noise.fixed[start:stop].any() and (low > 0 or not is_real):
            beside = float(floor[start:stop].mean()) / (1 + rise)
            humps.append(flat_piece(0, length, low, high, rise * beside * (high - low), beside))
    return humps
