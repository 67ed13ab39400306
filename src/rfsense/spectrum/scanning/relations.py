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
    apart, wider, ratio = band_gap(a, b), max(a.width, b.width), short.power / long.power
    is_aligned = _are_aligned(a, b)
    is_on_carrier = all(long.is_open) and not any(short.is_open)
    if (correlation := dependence(a, b)) < 0 and not is_on_carrier:  # tones that take turns
        return _is_within(ratio, 1 / OFF) and (
            short.length > 0.75 * long.length or long.pulses > 1 or apart < wider
        )
    if a.is_background or b.is_background:  # its own edge, or itself in a window that saw it stop
        is_edge = apart < wider / 50 and all(a.is_open + b.is_open) and min(a.snr, b.snr) < 2
        return is_edge or (is_same_band(a, b, 1.5) and _is_within(ratio, 1 / RESUMED))
    if are_simultaneous(a, b):  # sidebands, or a band with a notch in it
        is_near = (is_aligned or apart > -min(a.width, b.width) / 2) and apart < (
            wider / ALIKE if _is_within(ratio, 1 / OFF) else 0
        )
        return is_near or (
            correlation > 0 and _is_within(ratio, 2 if long.is_clipped and apart > wider else _OCCUPIED)
        )
    if is_aligned and is_during(long, short) and a.is_open == b.is_open and _is_within(ratio, 1 / OFF):
        return True
    # What the mask of a signal did not cover: a moment at which its power gathers in one place.
    is_moment = short.longest * long.width < KEYING_GAP * PLAIN or short.width > long.width / ALIKE
    is_keyed = (short.is_plain or short.pulses > 1) and (
        long.is_restless or long.pulses > 1 or not is_on_carrier
    )
    if not (is_moment or is_keyed):
        return False
    is_inside = apart < short.is_plain * long.width / 10 and short.width < 1.5 * long.width
    is_minor = short.energy < long.energy and short.longest < ALIKE * long.longest
    return is_inside and is_minor and ratio < (1 / RESUMED if short.is_plain else 2)


def is_continued(a: Piece, b: Piece) -> bool:
    """Whether `b` is the rest of `a`, beyond the edge of a window."""
    is_alike = _is_within(a.width / b.width, ALIKE) and _is_within(a.power / b.power, 1 / OFF)
    return a.stop == b.start and is_alike and band_gap(a, b) < -min(a.width, b.width) / 2


def are_successive(a: Piece, b: Piece, settings: Settings) -> bool:
    """Whether `b`, which starts later, carries on the transmission of `a`."""
    gap, apart, narrower = b.start - a.stop, band_gap(a, b), min(a.width, b.width)
    is_level = _is_within(a.power / b.power, 1 / RESUMED)
    if gap == 0 and (
        is_same_band(a, b, ALIKE)
        or (is_level and apart < narrower / ALIKE and not (a.is_background or b.is_background))
    ):
        return True
    # An edge that no window saw is no edge: there the signal went on as the other piece.
    is_unseen = (b.is_open[0] and a.start < b.start) or (a.is_open[1] and a.stop < b.stop)
    if is_unseen and gap <= 0 and _are_aligned(a, b) and _is_within(a.power / b.power, 1 / OFF):
        return not (a.is_background or b.is_background)
    is_solid = a.on > a.length / 2 and b.on > b.length / 2 and not (a.is_background or b.is_background)
    fade = ALIKE * max(a.ramp, b.ramp) if settings.bridge is None else 0
    if (
        is_solid
        and _is_within(a.power / b.power, OFF**-2)
        and is_same_band(a, b, 2)
        and gap <= min(slack(a, b) + fade, settings.longest_wait)
    ):
        return True  # one signal, whose level changes
    is_one_train = (
        _is_within(a.period / (b.period or math.inf), 1.01) or max(a.longest, b.longest) < CLICK_SAMPLES
    )
    if a.period and b.period and is_one_train and is_same_band(a, b, ALIKE):  # some of its pulses were missed
        return gap <= settings.longest_wait
    # Frequency modulation keeps its power and its centre while its band swells and shrinks.
    is_concentric = distance(a.centre, b.centre) < max(a.width, b.width) / 10 and not (a.is_tone or b.is_tone)
    if is_solid and is_concentric and gap <= slack(a, b) and _is_within(a.power / b.power, 2):
        return True
    if (
        b.stop <= a.stop
        or not is_level
        or ((a.period or b.period) and not _is_within(a.longest / b.longest, 1 / OFF))
    ):
        return False
    # The band of a short pulse is far wider than that of a long one from the same transmitter.
    if is_same_band(a, b, ALIKE**2 if a.is_plain or b.is_plain else ALIKE):
        limits = longest_gap(a, settings), longest_gap(b, settings)
        is_keyed = max(a.pulses, b.pulses) >= LEAST_PULSES and _is_within(a.longest / b.longest, 1 / OFF)
        if (
            settings.bridge is None
            and min(p.on / p.pulses * p.bandwidth for p in (a, b)) > ALIKE * PLAIN
            and min(a.snr, b.snr) > 10
        ):
            return gap <= min(limits) / 3  # two whole packets
        return gap <= (limits[a.pulses < b.pulses] if is_keyed else min(limits)) + a.blur + b.blur
    # A hop, or the next stretch of a sweep: the same power goes on at once, close by.
    is_sweep = apart < narrower / ALIKE and min(a.length * a.width, b.length * b.width) < 2 * KEYING_GAP
    overlap = min(a.length, b.length) / 2 * is_sweep
    is_close = apart < KEYING_GAP / min(a.longest, b.longest) and _is_within(a.power / b.power, 3)
    return is_close and -overlap - slack(a, b) <= gap <= slack(a, b)


def _is_within(ratio: float, factor: float) -> bool:
    return 1 / factor < ratio < factor
