"""Whether a later piece carries on the transmission of an earlier one.

A transmission may change its level by so many decibels: by much if it goes on unbroken, and by little over a gap. A
change of band uses up that allowance as a change of level does.
"""

import math

from rfsense.spectrum.scanning.cusum import OFF
from rfsense.spectrum.scanning.pieces import Piece, band_gap, distance, time_gap
from rfsense.spectrum.scanning.relations import (
    ALIKE,
    are_concentric,
    are_like_pulses,
    are_simultaneous,
    decibels,
    slack,
)
from rfsense.spectrum.scanning.settings import KEYING_GAP, LEAST_PULSES, MESSAGE, Settings
from rfsense.spectrum.scanning.voice import are_modem_tones, is_same_talker

#: The decibels by which a transmission may change: in its band without a break, over a gap, and as it moves.
_UNBROKEN_DB, _RESUMED_DB, _MOVED_DB = 30.0, 9.0, 5.0
#: The share of their spans that two tones of one packet have in common.
_TONES_IN_COMMON = 0.6
#: Two stretches of one sweep overlap by up to this share of the shorter.
_SWEEP_OVERLAP = 0.75
#: Above this SNR a signal seldom fades into the noise, and where it does, its edges show that.
_CLEAR_SNR = 100
#: Whole packets join across only this share of the gap that keying may leave.
_PACKET_GAP = 1 / 3
#: Two trains are one if their periods differ by less than this share, or if one is clicks as wide as that.
_SAME_PERIOD, _CLICK_WIDTH = 0.01, 0.8


def allowance(a: Piece, b: Piece, settings: Settings) -> float:
    """The decibels that are left of the allowance; negative if `b`, which starts later, is another transmission."""
    gap, change, wait = b.start - a.stop, abs(decibels(a.power / b.power)), settings.longest_wait
    if change > _UNBROKEN_DB or (gap > wait and gap > wait + slack(a, b)):
        return -math.inf
    mismatch = _mismatch(a, b)
    if a.is_background or b.is_background:
        return 1 - mismatch if gap == 0 else -math.inf
    if _are_one_train(a, b):
        return _UNBROKEN_DB * (1 - mismatch)
    if is_same_talker(a, b, settings) or are_modem_tones(a, b, settings):
        return _UNBROKEN_DB - change
    allowed = _unbroken_allowance(a, b, mismatch, settings)
    if a.stop < b.stop and gap <= _longest_pause(a, b, settings):
        most = _RESUMED_DB if settings.bridge is None else _UNBROKEN_DB
        allowed = max(allowed, most * (1 - mismatch**4))
    if gap < 0:
        allowed = max(allowed, _concurrent_allowance(a, b))
    return allowed - change


def longest_gap(piece: Piece, settings: Settings) -> float:
    """The longest silence after a piece that may still be part of its transmission."""
    if settings.bridge is not None:
        return _keying_gap(piece, settings)
    if piece.is_speech:
        return settings.longest_wait
    return min(max(_keying_gap(piece, settings), ALIKE * piece.slowest_fade), settings.longest_wait)


def _mismatch(a: Piece, b: Piece) -> float:
    """How unlike two bands are: 1 if their widths differ `ALIKE` times, or they are a width apart."""
    widths = abs(math.log(a.width / b.width, ALIKE))
    if a.is_plain or b.is_plain:  # the band of a short pulse is wider than that of a long one
        widths /= 2
    return math.hypot(widths, 2 * distance(a.centre, b.centre) / (a.width + b.width))


def _are_one_train(a: Piece, b: Piece) -> bool:
    """Whether two trains are one of which some pulses were missed, or more of the same clicks."""
    if not (a.period and b.period):
        return False
    return abs(a.period / b.period - 1) < _SAME_PERIOD or min(a.width, b.width) > _CLICK_WIDTH


def _concurrent_allowance(a: Piece, b: Piece) -> float:
    """The allowance for two pieces that are on together."""
    narrow, wide = (a, b) if a.width < b.width else (b, a)
    # The tones of a short packet cover nearly the same span, and neither carries a message alone.
    is_short = not (a.is_message or b.is_message or all(a.is_open + b.is_open))
    is_same_span = -time_gap(a, b) > _TONES_IN_COMMON * max(a.length, b.length)
    # Two codes of many pulses are messages too, unless they were keyed on and off together.
    are_codes = max(a.pulses, b.pulses) >= LEAST_PULSES and not are_simultaneous(a, b)
    # One keying makes both tones about as wide, so the narrower also limits how far apart they can be.
    is_near = band_gap(a, b) < 2 * min(wide.width, ALIKE * narrow.width)
    if is_short and is_same_span and is_near and not are_codes:
        return _RESUMED_DB
    # A constant envelope leaves no room in its band for a second signal of the same power.
    if wide.is_constant and not all(narrow.is_open) and distance(a.centre, b.centre) < wide.width / 2:
        return _MOVED_DB
    return -math.inf


def _unbroken_allowance(a: Piece, b: Piece, mismatch: float, settings: Settings) -> float:
    """The allowance for a piece that takes over from the other without a break, in its band or close by."""
    narrow, wide = (a, b) if a.width < b.width else (b, a)
    may_change = OFF * wide.width < narrow.width or wide.may_gather or are_concentric(a, b)
    if not (may_change and _is_unbroken(a, b, wide, settings)):
        return -math.inf
    allowed = _UNBROKEN_DB * (1 - mismatch**2)
    if b.start == a.stop and band_gap(a, b) < narrow.width / ALIKE:  # the edge is only a window's
        return max(allowed, _RESUMED_DB)
    return max(allowed, _MOVED_DB) if _is_within_a_hop(a, b) else allowed


def _is_unbroken(a: Piece, b: Piece, wide: Piece, settings: Settings) -> bool:
    """Whether one piece takes over as the other ends, or fades, or where no window saw an edge."""
    gap, margin = b.start - a.stop, slack(a, b)
    has_unseen_edge = (b.is_open[0] and a.start < b.start) or (a.is_open[1] and a.stop < b.stop)
    if gap <= 0 and has_unseen_edge:
        return gap == 0 or _mismatch(a, b) < 1 or are_concentric(a, b) or wide.is_constant
    if gap >= 0:
        fade = ALIKE * _fade_between(a, b) if settings.bridge is None else 0
        return gap <= min(margin + fade, settings.longest_wait)
    is_stretch = min(a.length * a.width, b.length * b.width) < 2 * KEYING_GAP
    is_sweep = is_stretch and band_gap(a, b) < min(a.width, b.width) / ALIKE
    return -gap <= margin + (_SWEEP_OVERLAP * min(a.length, b.length) if is_sweep else 0)


def _fade_between(a: Piece, b: Piece) -> float:
    """How long the signal takes to fade at the gap. In noise not every fade shows, so any other will do."""
    if max(a.snr, b.snr) > _CLEAR_SNR:
        return max(a.fades[1], b.fades[0])
    return max(a.slowest_fade, b.slowest_fade)


def _is_within_a_hop(a: Piece, b: Piece) -> bool:
    """Whether a hop or a sweep could reach `b` from where the signal was last."""
    centre, width = a.latest or (a.centre, a.width)
    narrowest, widest = sorted((width, b.width))
    shortest, longest = sorted((a.longest, b.longest))
    hop = max(KEYING_GAP / longest, min(KEYING_GAP / shortest, widest / 2), narrowest / ALIKE)
    return distance(centre, b.centre) - (width + b.width) / 2 < hop


def _longest_pause(a: Piece, b: Piece, settings: Settings) -> float:
    """The longest gap that keying may leave between two pieces of one band."""
    if (a.period or b.period) and not are_like_pulses(a, b):
        return -math.inf
    if settings.bridge is None and _is_packet(a) and _is_packet(b):
        return _PACKET_GAP * min(_keying_gap(a, settings), _keying_gap(b, settings))
    if max(a.pulses, b.pulses) >= LEAST_PULSES and are_like_pulses(a, b):  # the longer code shows the rhythm
        gap = _keying_gap(b if a.pulses < b.pulses else a, settings)
    else:
        gap = min(_keying_gap(a, settings), _keying_gap(b, settings))
    return gap + a.blur + b.blur


def _keying_gap(piece: Piece, settings: Settings) -> float:
    """The longest gap that the band, the pulses and the rhythm of a piece allow."""
    if settings.bridge is not None:
        return max(settings.bridge, ALIKE * piece.period)
    gap = max(settings.longest_gap(piece.bandwidth, piece.mean_pulse), ALIKE * piece.period)
    if piece.pulses >= LEAST_PULSES and piece.mean_pulse * piece.bandwidth < MESSAGE:
        gap = max(gap, settings.keying(ALIKE * piece.length / piece.pulses))
    return min(gap, settings.longest_wait)


def _is_packet(piece: Piece) -> bool:
    """Whether its pulses are whole messages, in which no gap would be the doing of noise or of fading."""
    is_clear = piece.snr > _CLEAR_SNR and piece.slowest_fade * piece.bandwidth < ALIKE
    return is_clear and piece.mean_pulse * piece.bandwidth > MESSAGE
