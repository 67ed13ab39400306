"""Sidebands that were fitted apart from their carrier, as those of speech are, go back to it."""

from collections.abc import Sequence

import numpy as np

from rfsense.spectrum.scanning.pieces import Piece, band_gap, distance
from rfsense.spectrum.scanning.relations import ALIKE, is_during, neighbours, slack
from rfsense.spectrum.scanning.settings import Settings
from rfsense.spectrum.scanning.spectrograms import Spectrogram, Spectrograms
from rfsense.spectrum.scanning.voice import is_word

#: The highest audio frequency of AM broadcasts and of two-way radios.
_AUDIO_HZ = 5000.0
#: A carrier is a line if it is this many times narrower than the reach of its sidebands.
_LINE = 16
#: The furthest, in cycles a sample, that a sideband reaches. Further out, its mirror image would wrap round.
_FURTHEST = 0.25
#: Only so many of the nearest lines are tried as a piece's carrier.
_TRIED = 3
#: The bins across a line, and across a band, in which its power is measured.
_LINE_BINS, _BAND_BINS = 2, 8
#: The power in two sidebands differs by less than this factor.
_EVEN = 2
#: Beyond what noise explains, their envelopes differ by less than this share of their energy.
_MISFIT = 0.1


def join_sidebands(pieces: list[Piece], window: Spectrograms) -> list[Piece]:
    """The pieces, with each sideband merged into its carrier."""
    lines: dict[Piece, list[Piece]] = {}
    for pair in neighbours(pieces, lambda _: 0):
        weak, strong = sorted(pair, key=lambda piece: piece.power)
        if _may_be_sideband(weak, strong, window.settings):
            lines.setdefault(weak, []).append(strong)
    carriers: dict[Piece, Piece] = {}
    for piece in sorted(lines, key=lambda piece: -piece.power):
        free = [line for line in lines[piece] if line not in carriers]
        free.sort(key=lambda line: distance(piece.centre, line.median))
        if carrier := next((line for line in free[:_TRIED] if _is_mirrored(piece, line, window)), None):
            carriers[piece] = carrier
    for piece, carrier in carriers.items():
        carrier.absorb(piece)
    return [piece for piece in pieces if piece not in carriers]


def _may_be_sideband(piece: Piece, carrier: Piece, settings: Settings) -> bool:
    """Whether a piece is placed and timed as a sideband of a stronger line could be."""
    reach = distance(piece.centre, carrier.median) + piece.width / 2
    if _LINE * carrier.line_width > reach or reach > _FURTHEST or not is_during(piece, carrier):
        return False
    if reach * settings.sample_rate < _AUDIO_HZ and _is_word_on(piece, carrier, settings):
        return True
    # Anything else must be plainly weaker than the line, and neither may be a whole transmission of its own.
    is_whole = carrier.is_constant or (piece.is_constant and not carrier.is_plain)
    gap = band_gap(piece, carrier)
    if is_whole or _EVEN * piece.power > carrier.power or gap <= 0:
        return False
    if piece.is_plain and ALIKE * piece.length < carrier.length:
        return carrier.width < piece.width  # it may lie far out, since so close a match in time is no chance
    return ALIKE * carrier.width < piece.width and gap < ALIKE * piece.width


def _is_word_on(piece: Piece, carrier: Piece, settings: Settings) -> bool:
    """Whether a piece is as short as a word, and comes or goes while the carrier stays."""
    is_shorter = piece.is_speech or piece.length + slack(piece, carrier) < carrier.length
    return is_shorter and is_word(piece, settings) and not all(piece.is_open)


def _is_mirrored(piece: Piece, carrier: Piece, window: Spectrograms) -> bool:
    """Whether there is as much power, at the same time, on the other side of the carrier."""
    sizes = [size for size in window.scales if size <= piece.length]
    if not sizes or sizes[-1] * piece.width < _LINE_BINS:
        return False
    bins = _LINE_BINS if piece.is_plain else _BAND_BINS
    scale = window[next((size for size in sizes if size * piece.width >= bins), sizes[-1])]
    frames = scale.frames_of(piece.start, piece.stop)

    def excess(low: float, high: float) -> float:
        power, _, cells = window.sums(scale.size, frames, scale.bins_of(low, high), np.inf, 1)
        return float(np.median(power / cells)) - piece.noise

    bands = (piece.low, piece.high), (2 * carrier.median - piece.high, 2 * carrier.median - piece.low)
    own, mirrored = (excess(*band) for band in bands)
    return own / _EVEN < mirrored < own * _EVEN and _keep_time(piece, bands, scale, window)


def _keep_time(
    piece: Piece, bands: Sequence[tuple[float, float]], scale: Spectrogram, window: Spectrograms
) -> bool:
    """Whether two bands have one envelope in and around a piece, as sidebands do and neighbouring stations do not."""
    frames = scale.frames_of(piece.start - piece.length / 2, piece.stop + piece.length / 2)
    powers = np.array([window.sums(scale.size, frames, scale.bins_of(*band), np.inf, 0)[0] for band in bands])
    # Noise moves an amplitude by about as much whatever its size, so its share of the misfit is known.
    own, mirrored = np.sqrt(powers / powers.sum(axis=1, keepdims=True))
    noise = piece.noise * len(own) / powers.sum(axis=1).min()
    return bool(np.sum((own - mirrored) ** 2) < _MISFIT + 2 * noise)
