"""A piece: a box of time and frequency with its power. Pieces of one transmission merge into a larger one."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rfsense.core.types import Array
from rfsense.spectrum.scanning.settings import MESSAGE, PLAIN

#: A spectrum is kept as the frequencies under which these shares of its power lie.
SHARES = np.linspace(0, 1, 21)
#: A part with less than this share of the energy is minor, and with less than its square a scrap.
_MINOR = 0.1
#: Pieces are concurrent if the shorter has more than this share of its span in common with the other.
_CONCURRENT = 0.5
#: A signal that moves to another band keeps its power within this factor.
_MOVED_POWER = 3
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
        fades: How long it takes to fade in at its start, and out at its end; 0 for an edge that is abrupt.
        slowest_fade: The longest fade of any piece that it was merged from.
        swing: The variance of its envelope over that of a Gaussian signal in its band.
        speech: The share of its energy that lies in syllables.
        latest: If it was merged from parts, the middle and the width of the one that ends last.
        period: The samples from pulse to pulse of a regular train; else 0.
        is_open: For its start and its end, whether it was not seen to be off beyond it.
        is_flat: Whether it is shaped like the noise, and so may be the receiver's gain.
        is_restless: Whether its power moves about, so that its by-products come and go.
        is_background: Whether it is steady and noise-like, and other signals are sought on top of it.
        is_tone: Whether it is a steady, pure tone, which has no envelope to compare.
        is_level: Whether it is as brief as a click, but was seen to be a level pulse.
        is_clipped: Whether the receiver clipped while it was on.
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
    fades: tuple[float, float] = (0.0, 0.0)
    slowest_fade: float = 0.0
    swing: float = 1.0
    speech: float = 0.0
    latest: tuple[float, float] | None = None
    period: float = 0.0
    is_open: tuple[bool, bool] = (False, False)
    is_flat: bool = False
    is_restless: bool = False
    is_background: bool = False
    is_tone: bool = False
    is_level: bool = False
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
    def duty(self) -> float:
        """The share of its span in which it is on."""
        return self.on / self.length

    @property
    def mean_pulse(self) -> float:
        """The mean length of its pulses."""
        return self.on / self.pulses

    @property
    def snr(self) -> float:
        """Its power over the noise in its band."""
        return self.power / (self.noise * self.width)

    @property
    def is_plain(self) -> bool:
        """Whether its pulses are too simple to carry a message each."""
        return self.mean_pulse * self.bandwidth < PLAIN

    @property
    def is_message(self) -> bool:
        """Whether its longest pulse is long and wide enough to be a message of its own."""
        return self.longest * self.width > MESSAGE

    @property
    def is_constant(self) -> bool:
        """Whether its envelope is constant, as that of frequency modulation is, and no part of a signal's."""
        low, high = self.occupied
        return self.swing < CONSTANT and min(self.longest, _SEEN) * (high - low) > MESSAGE

    @property
    def is_speech(self) -> bool:
        """Whether a good share of it is syllables."""
        return self.speech > _MINOR

    @property
    def may_gather(self) -> bool:
        """Whether all of its power may for a time lie in any one part of its band."""
        return self.is_restless or self.swing < CONSTANT

    @property
    def occupied(self) -> tuple[float, float]:
        """The band that holds 90% of its power."""
        return float(self.quantiles[1]), float(self.quantiles[-2])

    @property
    def median(self) -> float:
        """The frequency that halves its power. That is its carrier's, if it has one."""
        return float(self.quantiles[len(SHARES) // 2])

    @property
    def line_width(self) -> float:
        """The width of the band that holds the middle fifth of its power."""
        return float(self.quantiles[12] - self.quantiles[8])

    def move(self, samples: int) -> None:
        """Count its times from `samples` earlier."""
        self.start, self.stop = self.start + samples, self.stop + samples
        if self.picture:
            start, stop, low, high = self.picture.extent
            self.picture = Picture((start + samples, stop + samples, low, high), self.picture.cells)

    def absorb(self, other: "Piece") -> None:
        """Become the union of this piece and another."""
        share = other.energy / (self.energy + other.energy)
        major = other if share > 0.5 else self
        overlap = max(-time_gap(self, other), 0) / min(self.length, other.length)
        is_concurrent = overlap > _CONCURRENT
        # A scrap within the span of the other changes nothing but the energy and the spectrum.
        is_scrap = is_concurrent and min(share, 1 - share) < _MINOR**2
        self._take_dependents(other, is_concurrent, share)
        self.is_restless = self._is_restless_with(other, is_concurrent, share)
        if is_scrap:
            self.on, self.pulses, self.longest = major.on, major.pulses, major.longest
            self._take_span(major, major)
        else:
            self._take_pulses(other, overlap)
            first = self if self.start <= other.start else other
            self._take_span(first, self if self.stop >= other.stop else other)
        self._take_spectrum(other, major, share)
        self.bandwidth += share * (other.bandwidth - self.bandwidth)
        if is_concurrent and share > _MINOR and not self.period:
            self.bandwidth = max(self.bandwidth, self.occupied[1] - self.occupied[0])
        self._take_traits(other, major, share)

    def _is_restless_with(self, other: "Piece", is_concurrent: bool, share: float) -> bool:
        if (self.is_restless and share < 1 - _MINOR) or (other.is_restless and share > _MINOR):
            return True
        has_moved = not is_concurrent and band_gap(self, other) > 0
        return has_moved and 1 / _MOVED_POWER < self.power / other.power < _MOVED_POWER

    def _take_pulses(self, other: "Piece", overlap: float) -> None:
        if overlap > _CONCURRENT and band_gap(self, other) < 0:  # parts of the same pulses
            self.on = max(self.on, other.on, (self.on + other.on) * (1 - overlap))
            self.pulses = max(self.pulses, other.pulses)
        else:
            self.on += other.on
            if not (self.pulses == other.pulses == 1 and time_gap(self, other) <= self.blur + other.blur):
                self.pulses += other.pulses
        self.longest = max(self.longest, other.longest)

    def _take_span(self, first: "Piece", last: "Piece") -> None:
        """Start as `first` does, and end as `last` does."""
        self.latest = last.latest or (last.centre, last.width)
        self.is_open = first.is_open[0], last.is_open[1]
        self.fades = first.fades[0], last.fades[1]
        self.start, self.stop = first.start, last.stop
        self.on = min(self.on, self.length)
        if self.pulses == 1:
            self.longest = self.length

    def _take_spectrum(self, other: "Piece", major: "Piece", share: float) -> None:
        """Mix the spectra. The minor piece widens the band only as far as it holds a share of the power."""
        turn = round(self.centre - other.centre)  # the two may lie on either side of the edge at ±0.5
        theirs = other.quantiles + turn
        knots = np.sort(np.concatenate([self.quantiles, theirs]))
        own_below, their_below = np.interp(knots, self.quantiles, SHARES), np.interp(knots, theirs, SHARES)
        self.quantiles = np.interp(SHARES, (1 - share) * own_below + share * their_below, knots)
        low, high = self.occupied
        padding, shift = _MINOR * (high - low), turn if major is other else 0
        lowest, highest = min(major.low + shift, low - padding), max(major.high + shift, high + padding)
        self.low = max(min(self.low, other.low + turn), lowest)
        self.high = min(max(self.high, other.high + turn), highest)

    def _take_traits(self, other: "Piece", major: "Piece", share: float) -> None:
        self.energy += other.energy
        self.blur += share * (other.blur - self.blur)
        self.swing += share * (other.swing - self.swing)
        self.speech += share * (other.speech - self.speech)
        self.noise += share * (other.noise - self.noise)
        self.period = self.period or other.period
        self.slowest_fade = max(self.slowest_fade, other.slowest_fade)
        self.is_flat, self.is_level, self.cause = major.is_flat, major.is_level, major.cause
        self.is_tone &= other.is_tone
        self.is_background &= other.is_background
        self.is_clipped |= other.is_clipped
        self.picture = major.picture or self.picture or other.picture

    def _take_dependents(self, other: "Piece", is_concurrent: bool, share: float) -> None:
        """Give `other` its `share` of the correlations, and turn those with it into ones with this piece."""
        for piece in self.dependents | other.dependents:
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
