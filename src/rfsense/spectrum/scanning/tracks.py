"""Tracks: pieces of signal, in frames and bins, and the rules by which pieces become one transmission."""

from dataclasses import dataclass, field

import numpy as np

from rfsense.core.types import Array
from rfsense.spectrum.scanning.fitting import EDGE
from rfsense.spectrum.scanning.grid import BINS, Grid
from rfsense.spectrum.scanning.impulses import Pulse
from rfsense.spectrum.scanning.spectrogram import Window

#: The furthest, in bins, that a transmitter hops and is still followed.
_HOP = BINS // 8


@dataclass(slots=True, eq=False)
class Track:
    """A signal from frame `start` to `stop`, lately in bins `low` to `high` (exclusive)."""

    start: float
    stop: float
    low: int
    high: int
    #: Per bin: the power above the background summed over the frames, and the noise floor.
    energy: Array
    noise: Array
    #: How many frames were on, in how many separate stretches.
    on: float = np.inf
    stretches: int = 1
    clipped: bool = False
    #: Its level over the skirt of a stronger signal; infinite if it lies in none.
    over_skirt: float = np.inf
    #: The gap, in frames, that this signal has between its own pulses.
    reach: float = 0.0
    #: A window in which its envelope can be seen.
    window: Window | None = None
    #: All its energy, and the frames over which that was counted.
    total: float = field(init=False)
    seen: float = field(init=False)

    def __post_init__(self) -> None:
        self.total = max(float(self.energy.sum()), 1e-37)
        self.seen = self.length

    @property
    def length(self) -> float:
        """Frames from start to stop."""
        return max(self.stop - self.start, 1e-3)

    @property
    def power(self) -> float:
        """The mean power, without the gaps between the pieces that it was joined from."""
        return self.total / self.seen

    @property
    def width(self) -> int:
        """Bins from low to high."""
        return self.high - self.low

    @property
    def is_spiky(self) -> bool:
        """Whether it is nothing but spikes of a frame or two."""
        return self.on <= 2.5 * self.stretches and (self.on < self.length / 4 or self.length <= 4)

    def occupied_bins(self) -> tuple[float, float]:
        """The edges of the band that holds the middle 90% of the energy."""
        sums = np.zeros(BINS + 1)
        np.maximum(self.energy, 0).cumsum(out=sums[1:])
        if sums[-1] == 0:
            return self.low, self.high
        low, high = np.interp((0.05 * sums[-1], 0.95 * sums[-1]), sums, np.arange(BINS + 1))
        return float(low), float(high)

    def absorb(self, other: "Track") -> None:
        """Make `other` part of this track."""
        if other.length > 64 and other.stop > self.stop + other.length / 2:  # follow a drifting band
            self.low, self.high, self.window = other.low, other.high, other.window
        elif other.total > self.total / 20:
            self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        if other.total > self.total:
            self.noise, self.over_skirt, self.window = other.noise, other.over_skirt, other.window
        self.start, self.stop = min(self.start, other.start), max(self.stop, other.stop)
        self.energy = self.energy + other.energy
        self.total += other.total
        self.seen = min(self.seen + other.seen, self.length)
        self.on += other.on
        self.stretches += other.stretches
        self.clipped |= other.clipped
        self.reach = max(self.reach, other.reach)


def shaped_track(pulse: Pulse, spectrum: Array) -> Track:
    """The track of a pulse whose power is spread in proportion to `spectrum`, over flat noise."""
    energy = spectrum / spectrum.sum() * pulse.power * (pulse.stop - pulse.start)
    track = Track(pulse.start, pulse.stop, 0, BINS, energy, np.full(BINS, pulse.noise / BINS))
    low, high = track.occupied_bins()
    track.low, track.high = int(low), int(np.ceil(high))
    return track


def is_dc(low: int, high: int, grid: Grid) -> bool:
    """Whether a band is just the receiver's own offset at 0 Hz."""
    return grid.zero_bin - 4 <= low <= grid.zero_bin < high <= grid.zero_bin + 5


def time_gap(a: Track, b: Track) -> float:
    """The frames between two tracks; negative if they overlap."""
    return max(a.start, b.start) - min(a.stop, b.stop)


def band_gap(a: Track, b: Track) -> int:
    """The bins between two tracks; negative if they overlap."""
    return max(a.low, b.low) - min(a.high, b.high)


def continues(a: Track, b: Track, bridge: float) -> bool:
    """Whether two tracks are parts of one transmission."""
    gap, apart = time_gap(a, b), band_gap(a, b)
    if apart > _HOP or gap > max(bridge, a.reach, b.reach, 0.5):
        return False
    ratio = a.power / b.power
    if not EDGE < ratio < 1 / EDGE:
        return False
    narrow, wide = (a, b) if a.width <= b.width else (b, a)
    alike = 1 / 4 < ratio < 4 and wide.width <= 3 * narrow.width + 2
    if apart <= -narrow.width / 2:  # one band, unless a narrow signal stands on a much wider one
        contrast = narrow.power * wide.width / (wide.power * narrow.width)
        return contrast < 10 or wide.width <= 4 * narrow.width + 4
    if abs(gap) <= 3 and alike:  # a hop: one stops just as the other starts
        return True
    if apart <= 8 and 1 / 6 < ratio < 6 and -max(min(a.length, b.length) / 6, 6) < gap <= 24:  # a sweep
        return True
    small, large = (a, b) if a.total < b.total else (b, a)
    return (
        apart <= 1 and gap < -small.length / 2 and small.total < large.total / 8 and small.width < large.width
    )
