"""How two pieces lie to each other."""

import math
from collections.abc import Callable, Iterator

from rfsense.spectrum.scanning.cusum import OFF
from rfsense.spectrum.scanning.pieces import Piece, distance

#: Widths or lengths within this factor of each other are alike.
ALIKE = 4
#: A correlation under this, as one that was found in only part of a long piece, counts for nothing.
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
    """One ratio of powers in decibels. `to_db` is for arrays, and too slow to call for every pair of pieces."""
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
