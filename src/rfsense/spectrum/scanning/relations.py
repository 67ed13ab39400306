"""How two pieces lie to each other."""

import math
from collections.abc import Callable, Iterator

from rfsense.spectrum.scanning.cusum import OFF
from rfsense.spectrum.scanning.pieces import Piece, distance

#: Widths or lengths within this factor of each other are alike.
ALIKE = 4
#: One length or width is far less than another under this share of it, and an SNR is clear from its inverse.
SMALL = 0.1
#: Besides its error, a piece may stick out of another's span by this share of that, and still lie within it.
_OVERHANG = 1 / 20
#: Besides their errors, two edges may differ by this share of the pieces' length, and still be simultaneous.
_SIMULTANEOUS = 1 / 100
#: Two bands are concentric if their centres are within this share of the wider.
_CONCENTRIC = 1 / 20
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
    margin = slack(inner, outer) + min(inner.length / 2, _OVERHANG * outer.length)
    return outer.start - margin <= inner.start and inner.stop <= outer.stop + margin


def are_simultaneous(a: Piece, b: Piece) -> bool:
    """Whether two pieces were seen to start together and to stop together."""
    margin = slack(a, a) + slack(b, b) + _SIMULTANEOUS * max(a.length, b.length)
    return max(abs(a.start - b.start), abs(a.stop - b.stop)) < margin and not any(a.is_open + b.is_open)


def decibels(ratio: float) -> float:
    """One ratio of powers in decibels. `to_db` is for arrays, and too slow to call for every pair of pieces."""
    return 10 * math.log10(ratio)


def are_alike(first: float, second: float) -> bool:
    """Whether two lengths, widths or powers are within a factor of `ALIKE` of each other."""
    return first < ALIKE * second and second < ALIKE * first


def are_concentric(a: Piece, b: Piece) -> bool:
    """Whether the narrower of two bands lies in the middle of the other."""
    return distance(a.centre, b.centre) < _CONCENTRIC * max(a.width, b.width)


def are_like_pulses(a: Piece, b: Piece) -> bool:
    """Whether the longest pulses of two pieces could be those of one code."""
    return OFF < a.longest / b.longest < 1 / OFF


def dependence(a: Piece, b: Piece) -> float:
    """The correlation of two envelopes over the shorter piece, or 0 if it is slight or was not found."""
    short, long = (a, b) if a.length < b.length else (b, a)
    correlation = short.dependents.get(long, 0.0)
    return correlation if abs(correlation) > _SLIGHT else 0.0
