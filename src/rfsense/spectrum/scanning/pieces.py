"""A piece: a box of time and frequency with its power. Pieces of one transmission merge into a larger one."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rfsense.core.types import Array
from rfsense.spectrum.scanning.settings import MESSAGE, PLAIN

#: A spectrum is kept as the frequencies under which these shares of its power lie.
SHARES = np.linspace(0, 1, 21)
#: A part with less than this share of the energy does not widen the band of the whole.
_SCRAP = 0.1
#: About the most samples in which a spectrum is measured. A line seems no narrower in more of them.
_SEEN = 1 << 17
#: A constant envelope has less than this share of a Gaussian signal's variance.
CONSTANT = 0.35


class Picture(NamedTuple):
    """Power over that of the noise, `(bins, frames)`, and the start, end, and lower and upper edge of that."""

    extent: tuple[float, float, float, float]
    cells: Array


@dataclass(eq=False, slots=True)
class Piece:
    """Times are in samples and frequencies in cycles a sample. A band may run over the edge at ±0.5.

    Attributes:
        low: With `high`, the band in which it is on.
        quantiles: Its spectrum, skirts included, as frequencies at `SHARES` of its power.
        energy: Its power over the noise, summed over its samples.
        on: For how many samples it is on, the gaps of keying left out.
        pulses: How many times it comes on.
        longest: The length of its longest pulse.
        bandwidth: The band of a single pulse. Its inverse is the signal's own unit of time.
        blur: How far its edges may be wrong.
        noise: The spectral density of the noise under it.
        ramp: How long it takes to fade in or out.
        swing: The variance of its envelope over that of a Gaussian signal in its band.
        latest: If it was merged from parts, the middle and the width of the one that ends last.
        period: The samples from pulse to pulse of a regular train; else 0.
        is_open: For its start and its end, whether it was not seen to be off beyond it.
        is_flat: Whether it is shaped like the noise, and so may be the receiver's gain.
        is_restless: Whether its power moves about, so that its by-products come and go.
        is_background: Whether it is steady and noise-like, and other signals are sought on top of it.
        is_tone: Whether it is a steady, pure tone, which has no envelope to compare.
        cause: How a stronger piece gave rise to it, if one did.
    """

    start: float
    stop: float
    low: float
    high: float
    quantiles: Array
    energy: float
    on: float
    pulses: int
    longest: float
    bandwidth: float
    blur: float
    noise: float
    ramp: float = 0.0
    swing: float = 1.0
    latest: tuple[float, float] | None = None
    period: float = 0.0
    is_open: tuple[bool, bool] = (False, False)
    is_flat: bool = False
    is_restless: bool = False
    is_background: bool = False
    is_tone: bool = False
    is_clipped: bool = False
    cause: str | None = None
    picture: Picture | None = None
    #: Pieces of the same window whose envelopes depend on this one's, with the sign of the dependence.
    dependents: dict["Piece", float] = field(default_factory=dict)

    @property
    def length(self) -> float:
        """Samples from its start to its end."""
        return self.stop - self.start

    @property
    def width(self) -> float:
        """The width of the band in which it is on."""
        return self.high - self.low

    @property
    def centre(self) -> float:
        """The middle of that band."""
        return (self.low + self.high) / 2

    @property
    def power(self) -> float:
        """Its power while it is on."""
        return self.energy / self.on

    @property
    def snr(self) -> float:
        """That power over the noise in its band."""
        return self.power / (self.noise * self.width)

    @property
    def is_plain(self) -> bool:
        """Whether its pulses are too simple to carry a message each."""
        return self.on / self.pulses * self.bandwidth < PLAIN

    @property
    def is_constant(self) -> bool:
        """Whether its envelope is constant, as that of frequency modulation is, and no part of a signal's."""
        low, high = self.occupied
        return self.swing < CONSTANT and min(self.longest, _SEEN) * (high - low) > MESSAGE

    @property
    def may_gather(self) -> bool:
        """Whether all of its power may for a time lie in any one part of its band."""
        return self.is_restless or self.swing < CONSTANT

    @property
    def occupied(self) -> tuple[float, float]:
        """The band that holds 90% of its power."""
        return float(self.quantiles[1]), float(self.quantiles[-2])

    def move(self, samples: int) -> None:
        """Count its times from `samples` earlier."""
        self.start, self.stop = self.start + samples, self.stop + samples
        if self.picture:
            start, stop, low, high = self.picture.extent
            self.picture = Picture((start + samples, stop + samples, low, high), self.picture.cells)

    def absorb(self, other: "Piece") -> None:
        """Become the union of this piece and another."""
        turn = round(self.centre - other.centre)
        share = other.energy / (self.energy + other.energy)
        theirs = other.quantiles + turn
        knots = np.sort(np.concatenate([self.quantiles, theirs]))
        below = (1 - share) * np.interp(knots, self.quantiles, SHARES) + share * np.interp(
            knots, theirs, SHARES
        )
        self.quantiles = np.interp(SHARES, below, knots)
        common = max(-time_gap(self, other), 0)
        inside = common / min(self.length, other.length)
        self._take_dependents(other, inside > 0.5, share)
        major = other if share > 0.5 else self
        is_scrap = inside > 0.5 and min(share, 1 - share) < _SCRAP**2
        if is_scrap:
            self.on, self.pulses, self.longest = major.on, major.pulses, major.longest
        elif inside > 0.5 and band_gap(self, other) < 0:  # parts of the same pulses
            self.on = max(self.on, other.on, (self.on + other.on) * (1 - inside))
            self.pulses = max(self.pulses, other.pulses)
        else:
            is_one_pulse = (
                self.pulses == other.pulses == 1 and time_gap(self, other) <= self.blur + other.blur
            )
            self.on, self.pulses = self.on + other.on, self.pulses + other.pulses - is_one_pulse
        self.is_restless = (
            (self.is_restless and share < 1 - _SCRAP)
            or (other.is_restless and share > _SCRAP)
            or (inside < 0.5 and band_gap(self, other) > 0 and 1 / 3 < self.power / other.power < 3)
        )
        first = major if is_scrap else self if self.start <= other.start else other
        last = major if is_scrap else self if self.stop >= other.stop else other
        self.latest = last.latest or (last.centre, last.width)
        self.is_open = (first.is_open[0], last.is_open[1])
        self.start, self.stop = first.start, last.stop
        self.on = min(self.on, self.length)
        # The minor part widens the band only as far as it holds a share of the power.
        (low, high), shift = self.occupied, turn * (major is other)
        self.low, self.high = (
            max(min(self.low, other.low + turn), min(major.low + shift, low - (high - low) * _SCRAP)),
            min(max(self.high, other.high + turn), max(major.high + shift, high + (high - low) * _SCRAP)),
        )
        self.longest = self.length if self.pulses == 1 else max(self.longest, other.longest * (not is_scrap))
        self.bandwidth += share * (other.bandwidth - self.bandwidth)
        if inside > 0.5 and share > _SCRAP and not self.period:
            self.bandwidth = max(self.bandwidth, self.occupied[1] - self.occupied[0])
        self.blur += share * (other.blur - self.blur)
        self.swing += share * (other.swing - self.swing)
        self.noise += share * (other.noise - self.noise)
        self.energy += other.energy
        self.period, self.ramp = self.period or other.period, max(self.ramp, other.ramp)
        self.is_flat, self.cause = major.is_flat, major.cause
        self.is_tone &= other.is_tone
        self.is_background &= other.is_background
        self.picture = other.picture if other.picture and (share > 0.5 or not self.picture) else self.picture
        self.is_clipped |= other.is_clipped

    def _take_dependents(self, other: "Piece", is_concurrent: bool, share: float) -> None:
        """Give `other` its `share` of the correlations, and turn those with it into ones with this piece."""
        for piece in [
            *self.dependents,
            *(piece for piece in other.dependents if piece not in self.dependents),
        ]:
            own, theirs = self.dependents.get(piece, 0.0), other.dependents.get(piece, 0.0)
            self.dependents[piece] = own + share * (theirs - own)
        for piece in list(other.dependents):
            own, theirs = piece.dependents.get(self, 0.0), piece.dependents.pop(other, 0.0)
            piece.dependents[self] = (own or theirs) if is_concurrent else own + theirs


def flat_piece(start: float, stop: float, low: float, high: float, power: float, noise: float) -> Piece:
    """One pulse with a flat spectrum."""
    length, width = stop - start, high - low
    return Piece(
        start, stop, low, high, low + SHARES * width, power * length, length, 1, length, width, 1, noise
    )


def time_gap(a: Piece, b: Piece) -> float:
    """The samples between two pieces, or minus those that they have in common."""
    return max(a.start, b.start) - min(a.stop, b.stop)


def band_gap(a: Piece, b: Piece) -> float:
    """The width between two bands, the shorter way round, or minus the width that they have in common."""
    return max(distance(a.centre, b.centre) - (a.width + b.width) / 2, -min(a.width, b.width))


def distance(first: float, second: float) -> float:
    """How far two frequencies are apart, the shorter way round."""
    return abs((first - second + 0.5) % 1 - 0.5)
