"""One window's spectrogram, with its impulses taken out. Nothing here depends on any other window."""

import weakref
from dataclasses import dataclass

import numpy as np
import scipy.fft

from rfsense.core.jit import kernel
from rfsense.core.types import Array
from rfsense.spectrum.scanning.grid import BINS, CONTEXT_ROWS, FRAMES, Excerpt, Grid
from rfsense.spectrum.scanning.impulses import OCTANTS, Clicks, remove_impulses

#: Frames transformed at a time: few enough to stay in cache, enough that threads seldom wait for each other.
_BATCH = 1024
#: Frames, spread over the window, that show which bins hold a steady carrier.
_PROBES = 32


@dataclass(frozen=True)
class Window:
    """Power per bin, such that the bins of a frame sum to its mean sample power."""

    first_row: int
    #: The frames that this window answers for; the others are context.
    core: range
    is_last: bool
    frames: Array
    rows: Array
    #: Each frame's power in eighths of the band, without its steady carriers.
    octants: Array
    #: Rows in which many samples sit at the window's extreme values.
    clipped: Array
    #: Rows with a constant stretch in them: dropped samples, or a closed squelch.
    dead: Array
    clicks: Clicks

    @property
    def first_frame(self) -> int:
        """The number in the recording of the first frame."""
        return self.first_row * FRAMES

    @property
    def core_rows(self) -> slice:
        """The rows of `core`."""
        return slice(self.core.start // FRAMES, -(-self.core.stop // FRAMES))


class Spectrometer:
    """Measures stored numbers which, less `zero` and times `factor`, are of a size that suits single precision."""

    def __init__(self, grid: Grid, zero: float = 0.0, factor: float = 1.0) -> None:
        self._grid, self._zero = grid, zero
        taper = np.sin(np.pi * np.arange(2 * grid.hop) / (2 * grid.hop)) ** 2
        taper *= factor / len(taper) * np.sqrt((2 if grid.is_real else 1) / np.mean(taper**2))
        if not grid.is_real:
            taper[1::2] *= -1  # puts 0 Hz in the middle bin
            taper = taper.repeat(2)
        self._taper = taper.astype(np.float32)
        #: The memory of windows that are gone. Fresh memory costs as much as filling it.
        self._spare: list[Array] = []

    def measure(self, excerpt: Excerpt) -> Window:
        """The Hann-windowed spectrogram of an excerpt, averaged over its channels."""
        grid, (channels, samples, components) = self._grid, excerpt.samples.shape
        count = samples // grid.hop - 1
        memory = self._memory()
        batch, frames = memory[: 2 * _BATCH].reshape(_BATCH, -1), memory[2 * _BATCH :][:count]
        rows = np.empty((-(-count // FRAMES), BINS), np.float32)
        octants = np.empty((count, OCTANTS), np.float32)
        clipped, dead = np.zeros((2, len(rows)), bool)
        taper = self._taper / np.float32(np.sqrt(channels))
        for channel, stored in enumerate(excerpt.samples):
            numbers = np.ascontiguousarray(stored).reshape(-1)
            numbers.flags.writeable = False  # one compiled form for every source
            _flag_rows(numbers, grid.hop * components, *_rails(numbers), clipped, dead)
            if channel == 0:
                weights = self._carrier_weights(numbers, count, batch)
            for first in range(0, count, _BATCH):
                part = batch[: count - first]
                _cut_frames(numbers, first, 1, self._zero, taper, part)
                _add_power(
                    self._transform(part).view(np.float32), first, channel > 0, weights, frames, rows, octants
                )

        stop = count if excerpt.core_stop is None else excerpt.core_stop * FRAMES
        core = range(excerpt.core_start * FRAMES, stop)
        clicks = remove_impulses(excerpt, grid, core, (frames, rows, octants), weights)
        if count % FRAMES:  # a last row that is cut short borrows frames from the one before
            rows[-1] = frames[-FRAMES:].mean(axis=0)
        window = Window(
            excerpt.first_row, core, excerpt.core_stop is None, frames, rows, octants, clipped, dead, clicks
        )
        weakref.finalize(window, self._spare.append, memory)
        return window

    def _memory(self) -> Array:
        try:
            return self._spare.pop()
        except IndexError:
            return np.empty(
                (2 * _BATCH + (self._grid.step_rows + 2 * CONTEXT_ROWS) * FRAMES, BINS), np.float32
            )

    def _transform(self, frames: Array) -> Array:
        if self._grid.is_real:
            return np.asarray(scipy.fft.rfft(frames))
        return np.asarray(scipy.fft.fft(frames.view(np.complex64), overwrite_x=True))

    def _carrier_weights(self, numbers: Array, count: int, batch: Array) -> Array:
        """Weights that bring steady carriers down to the noise, so that none blinds its octant to impulses."""
        probes = batch[: min(_PROBES, count // 4 * 4)]
        _cut_frames(numbers, 0, count // len(probes), self._zero, self._taper, probes)
        power = np.abs(self._transform(probes)[:, :BINS]) ** 2
        steady = power.reshape(-1, 4, BINS).sum(axis=1).min(axis=0) + np.float32(1e-37)
        return np.asarray(np.minimum(2 * np.sort(steady)[3 * BINS // 4], steady) / steady)


def _rails(numbers: Array) -> tuple[float, float]:
    lowest, highest = float(numbers.min()), float(numbers.max())
    is_faint = numbers.dtype.kind != "f" and highest - lowest < 16  # so few codes are noise, not clipping
    return (-np.inf, np.inf) if is_faint else (lowest, highest)


@kernel
def _cut_frames(numbers: Array, first: int, step: int, zero: float, taper: Array, out: Array) -> None:
    size = len(taper)
    offset = np.float32(zero)
    for frame in range(len(out)):
        start = (first + frame * step) * (size // 2)
        for i in range(size):
            out[frame, i] = (np.float32(numbers[np.uint64(start + i)]) - offset) * taper[i]


@kernel
def _add_power(
    spectra: Array, first: int, add: bool, weights: Array, frames: Array, rows: Array, octants: Array
) -> None:
    width = len(weights) // OCTANTS  # not a constant, which the compiler would unroll instead of vectorising
    for index in range(len(spectra)):
        frame = first + index
        row = frame // FRAMES
        if frame % FRAMES == 0:
            for b in range(BINS):
                rows[row, b] = 0
        for b in range(BINS):
            real, imaginary = spectra[index, 2 * b], spectra[index, 2 * b + 1]
            power = real * real + imaginary * imaginary
            if add:
                power += frames[frame, b]
            frames[frame, b] = power
            rows[row, b] += power * np.float32(1 / FRAMES)
        for octant in range(OCTANTS):
            total = np.float32(0)
            for offset in range(width):
                place = np.uint64(octant * width + offset)
                total += frames[frame, place] * weights[place]
            octants[frame, octant] = total


@kernel
def _flag_rows(numbers: Array, hop: int, lowest: float, highest: float, clipped: Array, dead: Array) -> None:
    low, high = np.float32(lowest), np.float32(highest)
    for row in range(len(clipped)):
        span = numbers[row * FRAMES * hop : (row * FRAMES + FRAMES + 1) * hop]
        for start in range(0, len(span) - hop + 1, hop):
            i = start + 2
            while i < start + hop and span[i] == span[i - 2]:
                i += 1
            dead[row] |= i == start + hop
        at_rail = np.int32(0)
        for i in range(len(span)):
            value = np.float32(span[i])
            at_rail = np.int32(at_rail + np.int32((value <= low) | (value >= high)))
        clipped[row] |= at_rail * 100 > len(span)
