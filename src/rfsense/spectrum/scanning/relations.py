"""Whether two pieces are one transmission."""

import math
from collections.abc import Callable, Iterator

from rfsense.spectrum.scanning.cusum import OFF
from rfsense.spectrum.scanning.pieces import Piece, band_gap, distance
from rfsense.spectrum.scanning.settings import KEYING_GAP, MESSAGE, Settings
from rfsense.spectrum.scanning.trains import LEAST_PULSES

#: Widths or lengths within this factor of each other are alike.
ALIKE = 4
#: The decibels by which a transmission may change: in its band without a break, as it hops, and over a gap.
_UNBROKEN, _HOP, _RESUMED = 30.0, 5.0, 9.0
_SLIGHT = 0.25


def neighbours(pieces: list[Piece], reach: Callable[[Piece], float]) -> Iterator[tuple[Piece, Piece]]:
    """Each pair, the earlier first, in which the later starts within `reach` of the earlier's end."""
    active: list[tuple[float, Piece]] = []
    for piece in sorted(pieces, key=lambda piece: piece.start):
        active = [(until, other) for until, other in active if until >= piece.start]
        for _, other in active:
            yield other, piece
        active.append((piece.stop + reach(piece), piece))


def slack(a: Piece, b: Piece) -> float:
    """How far apart two edges can be measured that are really one."""
    return 2 * (a.blur + b.blur) + 2 / math.sqrt(a.bandwidth * b.bandwidth)


def is_during(inner: Piece, outer: Piece) -> bool:
    """Whether a piece lies within the span of another."""
    margin = slack(inner, outer) + min(inner.length / 2, outer.length / 20)
    return outer.start - margin <= inner.start and inner.stop <= outer.stop + margin


def are_simultaneous(a: Piece, b: Piece) -> bool:
    """Whether two pieces were seen to start together and to stop together."""
    margin = slack(a, a) + slack(b, b) + max(a.length, b.length) / 100
    return max(abs(a.start - b.start), abs(a.stop - b.stop)) < margin and not any(a.is_open + b.is_open)


def decibels(ratio: float) -> float:
    """A ratio of powers in decibels."""
    return 10 * math.log10(ratio)


def are_concentric(a: Piece, b: Piece) -> bool:
    """Whether the narrower of two bands lies in the middle of the other."""
    return distance(a.centre, b.centre) < max(a.width, b.width) / 20


def are_like_pulses(a: Piece, b: Piece) -> bool:
    """Whether the longest pulses of two pieces could be those of one code."""
    return OFF < a.longest / b.longest < 1 / OFF


def dependence(a: Piece, b: Piece) -> float:
    """The correlation of two envelopes over the shorter piece, or 0 if it is slight or was not found."""
    short, long = (a, b) if a.length < b.length else (b, a)
    correlation = short.dependents.get(long, 0.0)
    return correlation if abs(correlation) > _SLIGHT else 0.0


def longest_gap(piece: Piece, settings: Settings) -> float:
    """The longest silence after a piece that may still be part of its transmission."""
    if settings.bridge is not None:
        return max(settings.bridge, ALIKE * piece.period)
    is_keyed = piece.pulses >= LEAST_PULSES and piece.on / piece.pulses * piece.bandwidth < MESSAGE
    rhythm = settings.keying(ALIKE * piece.length / piece.pulses) if is_keyed else 0
    gap = settings.longest_gap(piece.bandwidth, piece.on / piece.pulses)
    return min(max(gap, rhythm, ALIKE * max(piece.period, piece.ramp)), settings.longest_wait)


def allowance(a: Piece, b: Piece, settings: Settings) -> float:
    """By how many more decibels the level of `b` could differ from that of `a`, and `b` still carry it on.

    An unbroken signal may change much, and one that resumes after a gap little. A change of band uses up as much
    of that as a change of level. The result is negative if `b`, which starts later, is another transmission.
    """
    gap, change = b.start - a.stop, abs(decibels(a.power / b.power))
    if change > _UNBROKEN or (gap > settings.longest_wait and gap > settings.longest_wait + slack(a, b)):
        return -math.inf
    mismatch, apart = _mismatch(a, b), band_gap(a, b)
    if a.is_background or b.is_background:
        return 1 - mismatch if gap == 0 else -math.inf
    if a.period and b.period and (abs(a.period / b.period - 1) < 0.01 or min(a.width, b.width) > 0.8):
        return _UNBROKEN * (
            1 - mismatch
        )  # one train of which some pulses were missed, or more of the same clicks
    narrow, wide = (a, b) if a.width < b.width else (b, a)
    is_within = (
        gap < 0
        and wide.is_constant
        and not all(narrow.is_open)
        and distance(a.centre, b.centre) < wide.width / 2
    )
    allowed = _HOP if is_within else -math.inf
    may_change = wide.width * OFF < narrow.width or wide.may_gather or are_concentric(a, b)
    if may_change and _is_unbroken(a, b, settings):
        reach = max(KEYING_GAP / max(a.longest, b.longest), wide.width / 2)
        is_hop = apart < min(KEYING_GAP / min(a.longest, b.longest), reach)
        allowed = max(allowed, _UNBROKEN - _UNBROKEN * mismatch**2, _HOP if is_hop else -math.inf)
        if gap == 0 and apart < min(a.width, b.width) / ALIKE:  # the edge is a window's
            allowed = max(allowed, _RESUMED)
    if a.stop < b.stop and gap <= _longest_pause(a, b, settings):
        allowed = max(allowed, _RESUMED * (1 - mismatch**4))
    return allowed - change


def _mismatch(a: Piece, b: Piece) -> float:
    """How unlike two bands are: 1 if their widths differ `ALIKE` times, or they are a width apart."""
    widths = abs(math.log(a.width / b.width, ALIKE))
    if a.is_plain or b.is_plain:  # the band of a short pulse is wider than that of a long one
        widths /= 2
    return math.hypot(widths, 2 * distance(a.centre, b.centre) / (a.width + b.width))


def _is_unbroken(a: Piece, b: Piece, settings: Settings) -> bool:
    """Whether one piece takes over as the other ends, or fades, or where no window saw an edge."""
    gap, margin, wide = b.start - a.stop, slack(a, b), a if a.width > b.width else b
    if gap <= 0 and ((b.is_open[0] and a.start < b.start) or (a.is_open[1] and a.stop < b.stop)):
        return gap == 0 or _mismatch(a, b) < 1 or are_concentric(a, b) or wide.is_constant
    is_sweep = min(a.length * a.width, b.length * b.width) < 2 * KEYING_GAP
    fade = ALIKE * max(a.ramp, b.ramp) * (settings.bridge is None)
    return (
        -margin - 0.75 * min(a.length, b.length) * is_sweep
        <= gap
        <= min(margin + fade, settings.longest_wait)
    )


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
    """Whether its pulses are whole messages, and clear enough that a gap in one would not be the noise's doing."""
    return piece.on / piece.pulses * piece.bandwidth > MESSAGE and piece.snr > 10
