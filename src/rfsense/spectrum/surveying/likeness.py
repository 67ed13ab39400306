"""When two transmissions could be one transmitter's."""

import math
from typing import NamedTuple

#: The largest ratios between the widths, lengths and symbol rates of one signal's transmissions.
WIDTH_RATIO, LENGTH_RATIO, RATE_RATIO = 2.0, 1.15, 1.05
#: How far their centres may lie apart, in widths.
_CENTRE_WIDTHS = 0.4
#: A transmitter's oscillator wanders by up to this fraction of its frequency, however narrow its signal.
_WANDER = 2e-6
#: A band of under this many bins is unresolved.
_UNRESOLVED_BINS = 4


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
    if a.modulation and b.modulation and a.modulation != b.modulation:
        return False
    return not (a.symbol_rate and b.symbol_rate) or within(a.symbol_rate, b.symbol_rate, RATE_RATIO)


def same_kind(a: Kind, b: Kind) -> bool:
    """Whether band and keying both agree."""
    return same_band(a, b) and same_keying(a.keying, b.keying)


def band_cell(centre: float, width: float) -> tuple[int, int]:
    """A key that only bands of nearly one centre and width share."""
    third = round(3 * math.log2(max(width, 1e-6)))
    return third, round(centre / (_CENTRE_WIDTHS * 2 ** (third / 3)))
