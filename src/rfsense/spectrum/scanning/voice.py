"""What a single-sideband transmitter sends: speech, or the tones of a modem, within one voice channel.

Neither has a band or a rhythm of its own by which to link its pieces. Each syllable fills other parts of the channel,
and each tone looks like a whole transmission.
"""

import numpy as np

from rfsense.spectrum.scanning.pieces import Piece, band_gap, distance, time_gap
from rfsense.spectrum.scanning.relations import are_alike
from rfsense.spectrum.scanning.settings import Settings
from rfsense.spectrum.scanning.spectrograms import Spectrograms

#: The width of a voice channel, with a margin for the error in a measured band.
_CHANNEL_HZ = 3300.0
#: A syllable is wider than this. Morse and the slow digital modes are narrower.
_NARROWEST_HZ = 250.0
#: The shortest syllable, and the longest run of them without a pause.
_SHORTEST_S, _LONGEST_S = 0.04, 1.0
#: In this share of its length at each end, a syllable has under that share of its mean power. A packet is level.
_END, _QUIET = 1 / 12, 0.4


def note_syllables(pieces: list[Piece], window: Spectrograms) -> None:
    """Mark the pieces that are as long and as wide as a syllable, and that swell and die away."""
    rate = window.settings.sample_rate
    for piece in pieces:
        is_sized = (
            _NARROWEST_HZ < piece.width * rate < _CHANNEL_HZ
            and _SHORTEST_S < piece.mean_pulse / rate < _LONGEST_S
        )
        if is_sized and not any(piece.is_open) and _swells(piece, window):
            piece.speech = 1.0


def is_word(piece: Piece, settings: Settings) -> bool:
    """Whether a piece is never on for longer than speech goes without a pause."""
    return piece.longest < _LONGEST_S * settings.sample_rate


def is_same_talker(a: Piece, b: Piece, settings: Settings) -> bool:
    """Whether one piece is speech, and the other is more of it."""
    if not (a.is_speech or b.is_speech):
        return False
    other = b if a.is_speech else a
    # Morse and short packets pause as speech does, so what is no syllable must touch the talker's band.
    is_more = other.is_speech or (is_word(other, settings) and band_gap(a, b) < min(a.width, b.width))
    pause = settings.longest_wait if settings.bridge is None else settings.bridge
    return is_more and time_gap(a, b) <= pause and _share_channel(a, b, settings)


def are_modem_tones(a: Piece, b: Piece, settings: Settings) -> bool:
    """Whether two neighbours in one channel are about as dense, and were keyed on and off at the same instants."""
    if not _share_channel(a, b, settings) or any(a.is_open + b.is_open):
        return False
    miss = max(abs(a.start - b.start), abs(a.stop - b.stop))
    is_keyed_together = miss < 2 * (a.blur + b.blur) + 1 / (a.bandwidth + b.bandwidth)
    return is_keyed_together and are_alike(a.snr, b.snr) and band_gap(a, b) < a.width + b.width


def _share_channel(a: Piece, b: Piece, settings: Settings) -> bool:
    span = max(distance(a.centre, b.centre) + (a.width + b.width) / 2, a.width, b.width)
    return span * settings.sample_rate < _CHANNEL_HZ


def _swells(piece: Piece, window: Spectrograms) -> bool:
    end = _END * piece.length
    sizes = [size for size in window.scales if size <= end]
    if not sizes:
        return False
    scale = window[sizes[-1]]
    frames, bins = scale.frames_of(piece.start, piece.stop), scale.bins_of(piece.low, piece.high, 3)
    power, _, cells = window.sums(scale.size, frames, bins, np.inf, 0)
    envelope, count = power / cells - piece.noise, round(end / scale.hop)
    return bool(max(envelope[:count].mean(), envelope[-count:].mean()) < _QUIET * envelope.mean())
