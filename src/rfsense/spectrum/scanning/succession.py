"""Whether a later piece carries on the transmission of an earlier one.

There is one test. A transmission may change its level by so many decibels: much if it goes on unbroken, and little
over a gap. A change of band uses up that allowance as a change of level does.
"""

import math

from rfsense.spectrum.scanning.cusum import OFF
from rfsense.spectrum.scanning.pieces import Piece, band_gap, distance, time_gap
from rfsense.spectrum.scanning.relations import ALIKE, are_concentric, are_like_pulses, decibels, slack
from rfsense.spectrum.scanning.settings import KEYING_GAP, MESSAGE, Settings
from rfsense.spectrum.scanning.trains import LEAST_PULSES

#: The decibels by which a transmission may change: in its band without a break, over a gap, and as it moves.
_UNBROKEN, _RESUMED, _MOVED = 30.0, 9.0, 5.0
#: The share of their spans that two tones of one packet have in common.
_COMMON = 0.6


def allowance(a: Piece, b: Piece, settings: Settings) -> float:
    """The decibels that are left of the allowance; negative if `b`, which starts later, is another transmission."""
    gap, change, wait = b.start - a.stop, abs(decibels(a.power / b.power)), settings.longest_wait
    if change > _UNBROKEN or (gap > wait and gap > wait + slack(a, b)):
        return -math.inf
    mismatch, apart = _mismatch(a, b), band_gap(a, b)
    if a.is_background or b.is_background:
        return 1 - mismatch if gap == 0 else -math.inf
    if a.period and b.period and (abs(a.period / b.period - 1) < 0.01 or min(a.width, b.width) > 0.8):
        # One train of which some pulses were missed, or more of the same clicks.
        return _UNBROKEN * (1 - mismatch)
    narrow, wide = (a, b) if a.width < b.width else (b, a)
    allowed = [-math.inf]
    if a.stop < b.stop and gap <= _longest_pause(a, b, settings):
        allowed.append((_RESUMED if settings.bridge is None else _UNBROKEN) * (1 - mismatch**4))
    # A constant envelope leaves no room for a second signal of the same power.
    if (
        gap < 0
        and wide.is_constant
        and not all(narrow.is_open)
        and distance(a.centre, b.centre) < wide.width / 2
    ):
        allowed.append(_MOVED)
    # The tones of a short packet cover nearly the same span, and neither carries a message alone.
    is_short = max(a.longest * a.width, b.longest * b.width) < MESSAGE and not all(a.is_open + b.is_open)
    if is_short and -time_gap(a, b) > _COMMON * max(a.length, b.length) and apart < 2 * wide.width:
        allowed.append(_RESUMED)
    may_change = wide.width * OFF < narrow.width or wide.may_gather or are_concentric(a, b)
    if may_change and _is_unbroken(a, b, wide, settings):
        allowed.append(_UNBROKEN * (1 - mismatch**2))
        # A hop or a sweep goes on from where the signal was last, not from anywhere that it has been.
        centre, width = a.latest or (a.centre, a.width)
        reach = min(KEYING_GAP / min(a.longest, b.longest), max(width, b.width) / 2)
        hop = max(KEYING_GAP / max(a.longest, b.longest), reach, min(width, b.width) / ALIKE)
        if distance(centre, b.centre) - (width + b.width) / 2 < hop:
            allowed.append(_MOVED)
        if gap == 0 and apart < narrow.width / ALIKE:  # the edge is only a window's
            allowed.append(_RESUMED)
    return max(allowed) - change


def longest_gap(piece: Piece, settings: Settings) -> float:
    """The longest silence after a piece that may still be part of its transmission."""
    if settings.bridge is not None:
        return max(settings.bridge, ALIKE * piece.period)
    is_keyed = piece.pulses >= LEAST_PULSES and piece.on / piece.pulses * piece.bandwidth < MESSAGE
    rhythm = settings.keying(ALIKE * piece.length / piece.pulses) if is_keyed else 0
    gap = settings.longest_gap(piece.bandwidth, piece.on / piece.pulses)
    return min(max(gap, rhythm, ALIKE * max(piece.period, piece.ramp)), settings.longest_wait)


def _mismatch(a: Piece, b: Piece) -> float:
    """How unlike two bands are: 1 if their widths differ `ALIKE` times, or they are a width apart."""
    widths = abs(math.log(a.width / b.width, ALIKE))
    if a.is_plain or b.is_plain:  # the band of a short pulse is wider than that of a long one
        widths /= 2
    return math.hypot(widths, 2 * distance(a.centre, b.centre) / (a.width + b.width))


def _is_unbroken(a: Piece, b: Piece, wide: Piece, settings: Settings) -> bool:
    """Whether one piece takes over as the other ends, or fades, or where no window saw an edge."""
    gap, margin = b.start - a.stop, slack(a, b)
    if gap <= 0 and ((b.is_open[0] and a.start < b.start) or (a.is_open[1] and a.stop < b.stop)):
        return gap == 0 or _mismatch(a, b) < 1 or are_concentric(a, b) or wide.is_constant
    is_sweep = min(a.length * a.width, b.length * b.width) < 2 * KEYING_GAP
    overlap = 0.75 * min(a.length, b.length) * (is_sweep and band_gap(a, b) < min(a.width, b.width) / ALIKE)
    fade = ALIKE * max(a.ramp, b.ramp) * (settings.bridge is None)
    return -margin - overlap <= gap <= min(margin + fade, settings.longest_wait)


def _longest_pause(a: Piece, b: Piece, settings: Settings) -> float:
    """The longest gap between two pieces of one band."""
    if (a.period or b.period) and not are_like_pulses(a, b):
        return -math.inf
    limits = longest_gap(a, settings), longest_gap(b, settings)
    if settings.bridge is None and _is_packet(a) and _is_packet(b):
        return min(limits) / 3
    is_keyed = max(a.pulses, b.pulses) >= LEAST_PULSES and are_like_pulses(a, b)
    return (limits[a.pulses < b.pulses] if is_keyed else min(limits)) + a.blur + b.blur


def _is_packet(piece: Piece) -> bool:
    """Whether its pulses are whole messages, in which no gap would be the doing of noise or of fading."""
    is_clear = piece.snr > 10 and piece.ramp * piece.bandwidth < ALIKE
    return is_clear and piece.on / piece.pulses * piece.bandwidth > MESSAGE
