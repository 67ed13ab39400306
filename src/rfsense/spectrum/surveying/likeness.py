"""When two transmissions could be one transmitter's."""

import math
from typing import NamedTuple

#: The largest ratios between the widths, lengths and symbol rates of one signal's transmissions.
WIDTH_RATIO, LENGTH_RATIO, RATE_RATIO = 2.0, 1.15, 1.05
#: How far their centres may lie apart, in widths.
_CENTRE_WIDTHS = 0.4
#: A transmitter's oscillator wanders by up to this fraction of its frequency, however narrow its signal.
_WANDER, _SAW_WANDER = 2e-6, 1e-4
#: A band of under this many bins is unresolved.
_UNRESOLVED_BINS = 4

#: Stands for the modulation of what is clear enough to show keying and has none. Results call it None.
NOISE = "noise"


class Keying(NamedTuple):
    """A modulation and its symbols a second, each None if unknown."""

    modulation: str | None = None
    symbol_rate: float | None = None


class Kind(NamedTuple):
    """A band and its keying. The centre is on the air if the tuning is known, and else an offset."""

    centre: float
    width: float
    keying: Keying
    resolution: float = 0.0

    @property
    def blur(self) -> float:
        """The width under which neither its centre nor its width means anything."""
        return max(_WANDER * abs(self.centre), _UNRESOLVED_BINS * self.resolution)

    @property
    def reach(self) -> float:
        """No kind of the same band has its centre further away."""
        return 4 * _CENTRE_WIDTHS * WIDTH_RATIO * max(self.width, self.blur)


class Known(NamedTuple):
    """What a baseline keeps of a signal, or of one of a hopper's channels.

    Attributes:
        level_db: Its power over the noise in one hertz, which does not depend on the receiver's gain.
        longest_s: The length of its longest transmission; None for a carrier.
        is_hopper: Whether the band is that of all a hopper's channels.
    """

    kind: Kind
    level_db: float | None
    longest_s: float | None
    is_hopper: bool = False


def within(first: float, second: float, ratio: float) -> bool:
    """Whether neither value is more than `ratio` times the other."""
    return max(first, second) <= ratio * min(first, second)


def same_band(a: Kind, b: Kind) -> bool:
    """Whether two bands could be one transmitter's. One symbol rate in both doubles what is tolerated."""
    first, second = a.keying.symbol_rate, b.keying.symbol_rate
    slack = 2 if first and second and within(first, second, RATE_RATIO) else 1
    resolution, wander = max(a.resolution, b.resolution), _WANDER * abs(a.centre)
    if abs(a.centre - b.centre) > max(slack * _CENTRE_WIDTHS * max(a.width, b.width), wander, resolution):
        return False
    blur = max(a.blur, b.blur)
    return within(max(a.width, blur), max(b.width, blur), slack * WIDTH_RATIO)


def same_keying(a: Keying, b: Keying) -> bool:
    """Whether two descriptions agree as far as both are known."""
    # OFDM too looks like noise, until enough of it shows the subcarriers.
    if (
        a.modulation
        and b.modulation
        and a.modulation != b.modulation
        and {a.modulation, b.modulation} != {"ofdm", NOISE}
    ):
        return False
    return not (a.symbol_rate and b.symbol_rate) or within(a.symbol_rate, b.symbol_rate, RATE_RATIO)


def same_kind(a: Kind, b: Kind) -> bool:
    """Whether band and keying both agree."""
    return same_band(a, b) and same_keying(a.keying, b.keying)


def is_bare_carrier(faint: Kind, keyed: Kind) -> bool:
    """Whether one kind could be the carrier of an on-off keyed one, with its sidebands under the noise."""
    is_line = faint.keying.modulation in ("tone", "ook", None) and faint.width < keyed.width
    is_inside = abs(faint.centre - keyed.centre) <= max(keyed.width / 4, keyed.blur)
    rates = Keying(None, faint.keying.symbol_rate), Keying(None, keyed.keying.symbol_rate)
    return is_line and is_inside and keyed.keying.modulation == "ook" and same_keying(*rates)


def resonator_wander(kind: Kind) -> float:
    """How far a sender with this keying may move: on-off keyed ones are often tuned by a SAW resonator."""
    return (
        _SAW_WANDER * abs(kind.centre) if kind.keying.modulation == "ook" and kind.keying.symbol_rate else 0.0
    )


def band_cell(centre: float, width: float) -> tuple[int, int]:
    """A key that only bands of nearly one centre and width share."""
    third = round(3 * math.log2(max(width, 1e-6)))
    return third, round(centre / (_CENTRE_WIDTHS * 2 ** (third / 3)))
