"""Whether two pieces are one transmission."""

import math
from collections.abc import Callable, Iterator

from rfsense.spectrum.scanning.conditioning import CLICK_SAMPLES
from rfsense.spectrum.scanning.cusum import OFF, RESUMED
from rfsense.spectrum.scanning.pieces import Piece, band_gap, distance
from rfsense.spectrum.scanning.settings import KEYING_GAP, PLAIN, Settings
from rfsense.spectrum.scanning.trains import LEAST_PULSES

#: Widths or lengths within this factor of each other are alike.
ALIKE = 4
#: A part with less than the inverse of this share of the power lies outside the 90% band anyway.
_OCCUPIED = 10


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


def is_same_band(a: Piece, b: Piece, factor: float) -> bool:
    """Whether two bands overlap well, and their widths are within `factor` of each other."""
    return band_gap(a, b) < -min(a.width, b.width) / ALIKE and _is_within(a.width / b.width, factor)


def _are_aligned(a: Piece, b: Piece) -> bool:
    """Whether two bands overlap as one signal's do: they are alike, or the narrower is central."""
    narrow, wide = (a, b) if a.width < b.width else (b, a)
    is_central = distance(a.centre, b.centre) < wide.width / 10
    return band_gap(a, b) < 0 and (is_central or wide.width < ALIKE * narrow.width or wide.is_restless)


def dependence(a: Piece, b: Piece) -> float:
    """The correlation of two envelopes, or 0 if none was found."""
    return a.dependents.get(b, 0.0) or b.dependents.get(a, 0.0)


def longest_gap(piece: Piece, settings: Settings) -> float:
    """The longest silence after a piece that may still be part of its transmission."""
    if settings.bridge is not None:
        return max(settings.bridge, ALIKE * piece.period)
    is_keyed = piece.pulses >= LEAST_PULSES and piece.on / piece.pulses * piece.bandwidth < ALIKE * PLAIN
    rhythm = settings.keying(ALIKE * piece.length / piece.pulses) if is_keyed else 0
    gap = settings.longest_gap(piece.bandwidth, piece.on / piece.pulses)
    return min(max(gap, rhythm, ALIKE * max(piece.period, piece.ramp)), settings.longest_wait)


def are_parts(a: Piece, b: Piece) -> bool:
    """Whether two pieces, one during the other, are parts of one signal's spectrum."""
    short, long = (a, b) if a.length < b.length else (b, a)
    if not is_during(short, long):
        return False
    if dependence(a, b) < 0 and not _is_on_carrier(short, long):
        return _take_turns(short, long)
    if a.is_background or b.is_background:
        return _is_plateau_again(a, b)
    if are_simultaneous(a, b):
        return _share_a_band(a, b)
    is_as_long = is_during(long, short) and a.is_open == b.is_open
    return (is_as_long and _are_aligned(a, b) and _are_within(a, b, 1 / OFF)) or _is_leftover(short, long)


def _is_on_carrier(short: Piece, long: Piece) -> bool:
    return all(long.is_open) and not any(short.is_open)


def _take_turns(short: Piece, long: Piece) -> bool:
    """Whether two pieces with opposite envelopes are the tones of one signal."""
    is_near = band_gap(short, long) < max(short.width, long.width)
    return _are_within(short, long, 1 / OFF) and (
        is_near or long.pulses > 1 or short.length > 0.75 * long.length
    )


def _is_plateau_again(a: Piece, b: Piece) -> bool:
    """Whether a piece is the edge of a signal that is in the floor, or that signal where it was seen to stop."""
    is_edge = (
        band_gap(a, b) < max(a.width, b.width) / 50 and all(a.is_open + b.is_open) and min(a.snr, b.snr) < 2
    )
    return is_edge or (is_same_band(a, b, 1.5) and _are_within(a, b, 1 / RESUMED))


def _share_a_band(a: Piece, b: Piece) -> bool:
    """Whether two simultaneous pieces are a carrier and its sidebands, or one band with a notch in it."""
    narrow, wide = (a, b) if a.width < b.width else (b, a)
    apart = band_gap(a, b)
    is_apart_within = apart <= -narrow.width / 2 and narrow.power > wide.power and not _are_aligned(a, b)
    if not is_apart_within and apart < (wide.width / ALIKE if _are_within(a, b, 1 / OFF) else 0):
        return True
    is_distortion = (a.is_clipped or b.is_clipped) and apart > wide.width
    return dependence(a, b) > 0 and _are_within(a, b, 2 if is_distortion else _OCCUPIED)


def _is_leftover(short: Piece, long: Piece) -> bool:
    """Whether a piece is what the mask of a signal did not cover: a moment when its power gathers in one place."""
    is_moment = short.longest * long.width < KEYING_GAP * PLAIN or short.width > long.width / ALIKE
    may_gather = long.is_restless or long.pulses > 1 or not _is_on_carrier(short, long)
    if not (is_moment or (may_gather and (short.is_plain or short.pulses > 1))):
        return False
    is_inside = band_gap(short, long) < short.is_plain * long.width / 10 and short.width < 1.5 * long.width
    is_minor = short.energy < long.energy and short.longest < ALIKE * long.longest
    return is_inside and is_minor and short.power < (1 / RESUMED if short.is_plain else 2) * long.power


def is_continued(a: Piece, b: Piece) -> bool:
    """Whether `b` is the rest of `a`, beyond the edge of a window."""
    is_alike = _is_within(a.width / b.width, ALIKE) and _are_within(a, b, 1 / OFF)
    return a.stop == b.start and is_alike and band_gap(a, b) < -min(a.width, b.width) / 2


def are_successive(a: Piece, b: Piece, settings: Settings) -> bool:
    """Whether `b`, which starts later, carries on the transmission of `a`."""
    if a.is_background or b.is_background:
        return a.stop == b.start and is_same_band(a, b, ALIKE)
    if _goes_on(a, b) or _changes(a, b, settings) or _resumes_train(a, b, settings):
        return True
    are_like_pulses = _is_within(a.longest / b.longest, 1 / OFF)
    if (
        b.stop <= a.stop
        or not _are_within(a, b, 1 / RESUMED)
        or ((a.period or b.period) and not are_like_pulses)
    ):
        return False
    # The band of a short pulse is far wider than that of a long one from the same transmitter.
    if not is_same_band(a, b, ALIKE**2 if a.is_plain or b.is_plain else ALIKE):
        return _hops(a, b)
    gap, limits = b.start - a.stop, (longest_gap(a, settings), longest_gap(b, settings))
    if settings.bridge is None and _is_packet(a) and _is_packet(b):
        return gap <= min(limits) / 3
    is_keyed = max(a.pulses, b.pulses) >= LEAST_PULSES and are_like_pulses
    return gap <= (limits[a.pulses < b.pulses] if is_keyed else min(limits)) + a.blur + b.blur


def _goes_on(a: Piece, b: Piece) -> bool:
    """Whether the edge between two pieces is a window's, or one that no window saw, and so no edge."""
    is_touching = band_gap(a, b) < min(a.width, b.width) / ALIKE and _are_within(a, b, 1 / RESUMED)
    if a.stop == b.start and (is_touching or is_same_band(a, b, ALIKE)):
        return True
    is_unseen = (b.is_open[0] and a.start < b.start) or (a.is_open[1] and a.stop < b.stop)
    return is_unseen and b.start <= a.stop and _are_aligned(a, b) and _are_within(a, b, 1 / OFF)


def _changes(a: Piece, b: Piece, settings: Settings) -> bool:
    """Whether one unbroken signal changes its level in its band, or its width about its centre, as FM does."""
    if a.on <= a.length / 2 or b.on <= b.length / 2:
        return False
    gap, fade = b.start - a.stop, ALIKE * max(a.ramp, b.ramp) * (settings.bridge is None)
    if (
        is_same_band(a, b, 2)
        and _are_within(a, b, OFF**-2)
        and gap <= min(slack(a, b) + fade, settings.longest_wait)
    ):
        return True
    is_concentric = distance(a.centre, b.centre) < max(a.width, b.width) / 10 and not (a.is_tone or b.is_tone)
    return is_concentric and gap <= slack(a, b) and _are_within(a, b, 2)


def _resumes_train(a: Piece, b: Piece, settings: Settings) -> bool:
    """Whether two trains are one, of which some pulses were missed."""
    if not (a.period and b.period and is_same_band(a, b, ALIKE)):
        return False
    is_alike = _is_within(a.period / b.period, 1.01) or max(a.longest, b.longest) < CLICK_SAMPLES
    return is_alike and b.start - a.stop <= settings.longest_wait


def _hops(a: Piece, b: Piece) -> bool:
    """Whether the same power goes on at once, close by: a hop, or the next stretch of a sweep."""
    apart = band_gap(a, b)
    is_sweep = (
        apart < min(a.width, b.width) / ALIKE and min(a.length * a.width, b.length * b.width) < 2 * KEYING_GAP
    )
    overlap = min(a.length, b.length) / 2 * is_sweep
    is_close = apart < KEYING_GAP / min(a.longest, b.longest) and _are_within(a, b, 3)
    return is_close and -overlap - slack(a, b) <= b.start - a.stop <= slack(a, b)


def _is_packet(piece: Piece) -> bool:
    """Whether its pulses are whole messages, and clear enough that a gap in one would not be the noise's doing."""
    return piece.on / piece.pulses * piece.bandwidth > ALIKE * PLAIN and piece.snr > 10


def _are_within(a: Piece, b: Piece, factor: float) -> bool:
    return _is_within(a.power / b.power, factor)


def _is_within(ratio: float, factor: float) -> bool:
    return 1 / factor < ratio < factor
