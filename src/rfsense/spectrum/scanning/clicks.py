"""Telling a click from a short pulse of a transmitter.

A spark rings in the receiver's filters, so it can be as narrow as a pulse. But it dies away, where a pulse is level.
"""

import numpy as np

from rfsense.core.types import Array
from rfsense.noise.spectrogram import NoiseModel
from rfsense.spectrum.scanning.conditioning import CLICK_SAMPLES
from rfsense.spectrum.scanning.pieces import Piece
from rfsense.spectrum.scanning.settings import LEAST_PULSES, SMEAR

#: The longest that a click can look in a spectrogram, in samples.
_LONGEST = CLICK_SAMPLES + SMEAR
#: A piece that covers more than this share of the band is broadband.
_BROAD = 0.5
#: A click is at most this many steps of its spectrogram long, however long the caller has made them.
_STEPS = 5
#: A level pulse is at least this many samples long.
_SHORTEST = 16
#: A pulse is on where it has this share of its highest power, and level if it then stays above that share.
_ON, _LEVEL = 0.3, 0.5
#: The envelope is averaged over this many samples.
_SMOOTHING = 6


def is_click(piece: Piece) -> bool:
    """Whether a piece is a click, or a few that happen to be close."""
    is_unresolved = piece.width > _BROAD and piece.longest <= _STEPS * piece.blur
    is_brief = piece.longest < _LONGEST and not piece.is_level
    return (is_unresolved or is_brief) and piece.pulses < LEAST_PULSES


def note_level_pulses(pieces: list[Piece], samples: Array, noise: NoiseModel) -> None:
    """Mark the narrow pieces that are as brief as clicks, but level. `samples` is `(channels, samples, 2)`."""
    for piece in pieces:
        if piece.length < _LONGEST and piece.width < _BROAD and not _fills_passband(piece, noise):
            around = samples[:, max(int(piece.start) - SMEAR, 0) : int(piece.stop) + SMEAR]
            piece.is_level = _is_level(np.square(around).sum(axis=(0, 2)))


def _fills_passband(piece: Piece, noise: NoiseModel) -> bool:
    """Whether the receiver's filter, and not the pulse, ends the band: the noise ends there too."""
    below, above = (
        noise.density(piece.low - piece.width, piece.low),
        noise.density(piece.high, piece.high + piece.width),
    )
    return max(below, above) < _LEVEL * noise.density(piece.low, piece.high)


def _is_level(power: Array) -> bool:
    """Whether the power of some samples rises once, stays level, and falls."""
    envelope = np.convolve(power, np.ones(_SMOOTHING), "valid")
    on = np.flatnonzero(envelope > envelope.max() * _ON)
    top = envelope[on[0] + _SMOOTHING // 2 : on[-1] + 1 - _SMOOTHING // 2]
    if on[0] == 0 or on[-1] == len(envelope) - 1 or len(top) + _SMOOTHING < _SHORTEST:
        return False
    return bool(top.min() > _LEVEL * top.max())
