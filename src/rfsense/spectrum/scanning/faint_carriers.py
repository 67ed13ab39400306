"""Steady signals that are faint enough to stay in the noise floor, where no window's search can find them."""

import numpy as np

from rfsense.noise.plateaus import faint_bands, running
from rfsense.noise.spectrogram import BINS
from rfsense.spectrum.scanning.analysis import Findings
from rfsense.spectrum.scanning.pieces import Piece, band_gap, flat_piece
from rfsense.spectrum.scanning.relations import SMALL


def faint_carriers(first: Findings, last: Findings, is_real: bool) -> list[Piece]:
    """The humps that the floor has in both the `first` window and the `last`, clear of any lasting signal's skirts."""
    noises = first.noise, last.noise
    if any(noise.doubt or not noise.is_noise for noise in noises):
        return []
    # A floor is raised where the gain bends it, which the steady spectrum is not.
    early, late = (np.minimum(noise.floor, running(noise.steady, 3, "mean")) for noise in noises)
    floor = np.minimum(late, early * np.median(late / early))
    humps = []
    for start, stop, rise in faint_bands(floor, float(np.median(last.noise.error))):
        low, high = (start - 0.5) / BINS - 0.5, (stop - 0.5) / BINS - 0.5
        if not last.noise.fixed[start:stop].any() and (low > 0 or not is_real):
            beside = float(floor[start:stop].mean()) / (1 + rise)
            humps.append(flat_piece(0, last.stop, low, high, rise * beside * (high - low), beside))
    lasting = [
        piece
        for window in (first, last)
        for piece in window.pieces
        if piece.length > SMALL * (window.stop - window.start)
    ]
    return [hump for hump in humps if all(band_gap(hump, piece) > piece.width for piece in lasting)]
