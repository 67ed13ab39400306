"""A box that grows from a seed: its band and its span in turn, each at the scale that suits the other."""

import math
from dataclasses import dataclass, field

import numpy as np

from rfsense.core.types import Array
from rfsense.spectrum.scanning.cusum import grow
from rfsense.spectrum.scanning.settings import Settings
from rfsense.spectrum.scanning.spectrograms import Spectrogram, Spectrograms

#: A band is timed with at least this many bins, and measured with at least this many if frames can be so long.
TIMING_BINS, MEASURING_BINS = 4, 16
#: A notch of up to this share of a band, as multipath or an unused subcarrier leaves, does not end it.
_NOTCH = 0.1
#: Samples that clip have a power of about one. A signal under this share of that is suppressed by them.
_DROWNED = 0.01
#: A window is divided into this many stretches to find where a steady signal is alone.
_STRETCHES = 32
_MOST_ROUNDS = 24


@dataclass(frozen=True)
class Seed:
    """A box that passed its test in frames of `size` samples, and its mean density over the noise."""

    size: int
    start: float
    stop: float
    low: float
    high: float
    density: float


@dataclass
class Box:
    """A piece as it is fitted. Times are in samples of the window, and frequencies in cycles a sample.

    Attributes:
        power: Its power while it is on.
        band_size: The frame length in which its band was measured; `time_size` is that for its span.
        keyed_size: For a keyed signal, the longest frame that shows its pulses and not the lines of their
            rhythm; else 0.
        is_band_fixed: Whether its band holds tones that take turns, and so is not to be fitted again.
        bridge: The longest gap that its span may cross.
        quiet: For a steady signal, the part of its span that no stronger burst crosses.
        profile: The sums of its band in each frame of its span.
        snr: Its mean power over the background; `terms` independent values show that.
    """

    window: Spectrograms
    settings: Settings
    seed: Seed
    start: float
    stop: float
    low: float
    high: float
    power: float
    band_size: int
    time_size: int
    keyed_size: int = 0
    is_band_fixed: bool = False
    bridge: float = 0.0
    quiet: tuple[float, float] | None = None
    is_open: tuple[bool, bool] = (False, False)
    pulses: int = 1
    duty: float = 1.0
    longest: float = 0.0
    profile: Array = field(default_factory=lambda: np.empty((3, 0), np.float32))
    snr: float = 0.0
    terms: float = 0.0

    @classmethod
    def around(cls, seed: Seed, window: Spectrograms, settings: Settings) -> "Box":
        """The box of a seed."""
        power = seed.density * (seed.high - seed.low)
        return cls(
            window, settings, seed, seed.start, seed.stop, seed.low, seed.high, power, seed.size, seed.size
        )

    @property
    def length(self) -> float:
        """Samples from its start to its end."""
        return self.stop - self.start

    @property
    def width(self) -> float:
        """The width of its band."""
        return self.high - self.low

    @property
    def noise(self) -> float:
        """The density of the noise under it."""
        return self.window.noise.density(self.low, self.high) * self.window.noise.mean_gain(
            self.start, self.stop
        )

    @property
    def scales(self) -> list[int]:
        """The frame lengths that fit in the window."""
        return [size for size in self.settings.scales if size <= self.window.length]

    @property
    def is_resolved(self) -> bool:
        """Whether the signal sets the width of the band, and not the frames or the box's own length."""
        return (
            self.width * self.band_size >= MEASURING_BINS and self.width * self.length >= 2 * MEASURING_BINS
        )

    @property
    def view(self) -> tuple[float, float]:
        """The span in which its spectrum and level are measured."""
        start, stop = self.quiet or (self.start, self.stop)
        start, stop = max(start, self.start), min(stop, self.stop)
        return (start, stop) if start < stop else (self.start, self.stop)

    def sums(self, size: int, frames: tuple[int, int], bins: tuple[int, int], axis: int) -> Array:
        """The sums of the cells that no mask hides it in."""
        density = self.power / max(self.width, TIMING_BINS / size)
        share = min(self.length / size, 1) * self.duty if axis else 1
        return self.window.sums(size, frames, bins, share * density / 2, axis)

    def bins_around(self, size: int, band: tuple[int, int], reach: int) -> tuple[int, int]:
        """The bins of a band and `reach` more on each side, but none twice."""
        low, high = band[0] - reach, band[1] + reach
        if self.settings.is_real:
            return max(low, size // 2), min(high, size)
        if high - low >= size:
            low = (low + high - size) // 2
            return low, low + size
        return low, high


def settle(box: Box) -> bool:
    """Fit band and span in turn until they stay, and say whether anything is left in the box.

    While both keep growing, as they do along a sweep, each round looks further ahead.
    """
    longest, widest, ahead = box.length, box.width, 0.0
    visited: dict[tuple[float, ...], float] = {}
    for _ in range(_MOST_ROUNDS):
        before = box.length
        if not ((box.is_band_fixed or _grow_band(box)) and grow_span(box, ahead * box.width)):
            return False
        is_longer, is_wider = box.length > 1.05 * longest, box.width > 1.05 * widest
        is_still = not (is_longer or ahead) and box.length > 0.8 * before
        if is_still and (box.is_band_fixed or box.band_size == _measuring_size(box)):
            break
        state = box.start, box.stop, box.low, box.high, ahead
        if state in visited and box.width <= min(list(visited.values())[list(visited).index(state) :]):
            break  # it goes round, and this is its narrowest
        visited[state] = box.width
        ahead = 0.5 * (is_longer and is_wider and before > box.seed.stop - box.seed.start)
        longest, widest = max(longest, box.length), max(widest, box.width)
    return True


def _measuring_size(box: Box) -> int:
    """The seed's scale or a finer one that resolves the band, unless the box is shorter than its frames."""
    start, stop = box.view
    fitting = [size for size in box.scales if size <= (box.keyed_size or stop - start)] or box.scales[:1]
    for size in fitting:
        bins = box.width * size
        if bins >= MEASURING_BINS and (size >= box.seed.size or bins >= 8 * MEASURING_BINS):
            return size
    return fitting[-1]


def _anchor(seed: tuple[int, int], known: tuple[int, int]) -> tuple[int, int]:
    """Where growth starts: in the seed, unless the box has left that."""
    first, stop = max(seed[0], known[0]), min(seed[1], known[1])
    return (first, stop) if first < stop else known


def _shifted(steps: tuple[int, int], origin: int) -> tuple[int, int]:
    return steps[0] - origin, steps[1] - origin


def _grow_band(box: Box) -> bool:
    size = box.band_size = _measuring_size(box) if box.terms else box.seed.size
    scale = box.window[size]
    frames, known = scale.frames_of(*box.view), scale.bins_of(box.low, box.high)
    anchor = _anchor(scale.bins_of(box.seed.low, box.seed.high), known)
    reach = max(known[1] - known[0], MEASURING_BINS)
    while True:
        low, high = box.bins_around(size, known, reach)
        profile = box.sums(size, frames, (low, high), 1)
        first, stop, *is_open, level, _, _, _ = grow(
            profile, _shifted(anchor, low), _shifted(known, low), 0.0, _NOTCH
        )
        is_inside = not any(is_open) and min(first, high - low - stop) > _NOTCH * (stop - first)
        if is_inside or reach >= size or high - low == size:
            break
        reach *= 4
    if high - low == size and not is_inside and stop - first < size:
        # It reaches round to the far side of the band: look again from its middle.
        shift = (first + stop - size) // 2
        known, low = (first - shift, stop - shift), low + shift
        first, stop, _, _, level, *_ = grow(np.roll(profile, -shift, axis=1), known, known, 0.0, _NOTCH)
    box.low, box.high = scale.frequency(low + first), scale.frequency(low + stop)
    if box.width > 0.5 and max(-box.low, box.high) > 0.5 + 1 / size:  # so wide a band does not wrap round
        box.low, box.high = scale.frequency(0), scale.frequency(size)
    return level > 0


def grow_span(box: Box, padding: float = 0.0) -> bool:
    """Fit the span to the band, widened by `padding` on each side, and say whether anything is on in it."""
    # A line is timed in the seed's frames: longer ones would only be hidden by more of its neighbours.
    is_line = box.width * box.band_size < MEASURING_BINS
    longest = min(box.band_size, box.seed.size) if is_line else box.band_size
    size = min([longest, *(size for size in box.scales if box.width * size >= TIMING_BINS)])
    size = box.time_size = _clear_size(box, size, longest)
    scale = box.window[size]
    bins = scale.bins_of(box.low - padding, box.high + padding, 3)
    known = scale.frames_of(*box.view)
    anchor = _anchor(scale.frames_of(box.seed.start, box.seed.stop), known)
    walls = _walls(box, scale, anchor)
    known, bridge = (max(known[0], walls[0]), min(known[1], walls[1])), box.bridge / scale.hop
    reach = [max((known[1] - known[0]) // 4, 32) + math.ceil(bridge)] * 2
    while True:
        low, high = max(known[0] - reach[0], walls[0]), min(known[1] + reach[1], walls[1])
        profile = box.sums(size, (low, high), bins, 0)
        if _is_drowned(box):
            profile[:, box.window.are_clipped(size, low, high)] = 0
        first, stop, is_early, is_late, level, box.pulses, on, longest = grow(
            profile, _shifted(anchor, low), _shifted(known, low), bridge, 0.0
        )
        wants_more = (
            low > walls[0] and (is_early or first < bridge),
            high < walls[1] and (is_late or high - low - stop < bridge),
        )
        if not any(wants_more):
            break
        reach = [
            6 * frames if is_wanted else frames for frames, is_wanted in zip(reach, wants_more, strict=True)
        ]
    if level <= 0:
        return False
    is_early, is_late, seen = is_early and low == 0, is_late and high == scale.frames, stop - first
    # One end that is hidden for longer than the box was seen says nothing of its going on.
    box.is_open = is_early and (is_late or first < seen), is_late and (is_early or high - low - stop < seen)
    box.start, box.stop = (low + first) * scale.hop, min((low + stop) * scale.hop, box.window.length)
    box.duty, box.longest, box.profile = on / seen, longest * scale.hop, profile[:, first:stop]
    if box.quiet:
        if all(box.is_open):
            box.quiet = quietest(box.quiet, profile, low * scale.hop, scale.hop)
        first, stop = (max(edge - low, 0) for edge in scale.frames_of(*box.view))
    power, background, cells = profile[:, first:stop].sum(axis=1).tolist()
    if power <= background:
        return False
    box.snr, box.terms = power / background - 1, cells / 2
    box.power = (power - background) / cells * (bins[1] - bins[0]) / size / box.duty
    return True


def _clear_size(box: Box, size: int, longest: int) -> int:
    """`size`, or longer frames if in these a steady carrier's leakage hides most of the band."""
    while size < longest and box.window.is_crossed(size, box.low, box.high, box.power / box.width / 2):
        size = min(scale for scale in box.scales if scale > size)
    return size


def _is_drowned(box: Box) -> bool:
    """Whether the box is too weak to show while the receiver clips, and is not a product of that."""
    window, seed = box.window, box.seed
    if window.clipped is None or box.power > _DROWNED:
        return False
    return not window.are_clipped(seed.size, *window[seed.size].frames_of(seed.start, seed.stop)).all()


def _walls(box: Box, scale: Spectrogram, anchor: tuple[int, int]) -> tuple[int, int]:
    """The frames between the nearest earlier pieces of the same band, which the box cannot run through."""
    start, stop, low, high = box.window.boxes().T
    is_wall = (abs(low - box.low) + abs(high - box.high) < box.width) & (high - low > box.width / 2)
    before = stop[is_wall & (stop <= anchor[0] * scale.hop)].max(initial=0)
    after = start[is_wall & (start >= anchor[1] * scale.hop)].min(initial=scale.frames * scale.hop)
    return int(before // scale.hop), min(math.ceil(after / scale.hop), scale.frames)


def stretches(profile: Array) -> tuple[Array, Array]:
    """The first step of each of a profile's stretches, and their sums."""
    edges = np.arange(0, profile.shape[1], max(profile.shape[1] // _STRETCHES, 1))
    return edges, np.add.reduceat(profile, edges, axis=1)


def quietest(within: tuple[float, float], profile: Array, start: int, hop: int) -> tuple[float, float]:
    """The longest part of a span in which nothing far stronger crosses a profile that begins at `start`."""
    edges, (power, _, cells) = stretches(profile)
    density = np.where(
        cells > 0.9 * np.diff(edges, append=profile.shape[1]) * profile[2].max(),
        power / np.maximum(cells, 1),
        np.inf,
    )
    times = start + hop * np.append(edges, profile.shape[1])
    is_quiet = density <= 3 * np.sort(density)[len(density) // 4]
    is_quiet &= (times[1:] > within[0]) & (times[:-1] < within[1])
    runs = np.flatnonzero(np.diff(is_quiet, prepend=False, append=False)).reshape(-1, 2)
    if not len(runs):
        return within
    first, stop = runs[np.argmax(runs[:, 1] - runs[:, 0])]
    guard = (times[stop] - times[first]) / 8  # frames reach beyond their hops
    early, late = times[first] + guard * (first > 0), times[stop] - guard * (stop < len(density))
    return max(float(early), within[0]), min(float(late), within[1])
