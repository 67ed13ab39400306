"""One window's spectrogram, with its impulses taken out. Nothing here depends on any other window."""

from dataclasses import dataclass

import numpy as np

from rfsense.core.jit import kernel
from rfsense.core.types import Array
from rfsense.spectrum.scanning.grid import BINS, FRAMES, Excerpt, Grid
from rfsense.spectrum.scanning.impulses import Clicks, remove_impulses

#: Frames transformed at a time; they stay in the processor's cache.
_BATCH = 192


@dataclass(frozen=True)
class Levels:
    """Stored numbers, less `zero` and times `factor`, are of a size that suits single precision."""

    zero: float
    factor: float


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


def measure(excerpt: Excerpt, grid: Grid, levels: Levels) -> Window:
    """The Hann-windowed spectrogram of an excerpt, averaged over its channels."""
    channels, samples, components = excerpt.samples.shape
    size, count = 2 * grid.hop, samples // grid.hop - 1
    row_count = -(-count // FRAMES)
    taper = np.sin(np.pi * np.arange(size) / size) ** 2
    taper *= levels.factor * np.sqrt((2 if grid.is_real else 1) / channels / np.mean(taper**2))
    if not grid.is_real:
        taper[1::2] *= -1  # puts 0 Hz in the middle bin
    taper = np.repeat(taper, components).astype(np.float32)

    frames = np.empty((count, BINS), np.float32)
    rows = np.empty((row_count, BINS), np.float32)
    clipped, dead = np.zeros((2, row_count), bool)
    batch = np.empty((_BATCH, size * components), np.float32)
    for channel, stored in enumerate(excerpt.samples):
        numbers = np.ascontiguousarray(stored).reshape(-1)
        numbers.flags.writeable = False  # one compiled form for every source
        lowest, highest = float(numbers.min()), float(numbers.max())
        if numbers.dtype.kind != "f" and highest - lowest < 16:  # so few codes are faint noise, not clipping
            lowest, highest = -np.inf, np.inf
        _flag_rows(numbers, grid.hop * components, lowest, highest, clipped, dead)
        for first in range(0, count, _BATCH):
            part = batch[: count - first]
            _cut_frames(numbers, first, levels.zero, taper, part)
            # Only with norm="forward" does NumPy keep to its fast single-precision path.
            if grid.is_real:
                spectra = np.fft.rfft(part, norm="forward")
            else:
                spectra = np.fft.fft(part.view(np.complex64), norm="forward", out=part.view(np.complex64))
            _add_power(spectra.view(np.float32), first, channel > 0, frames, rows)

    stop = count if excerpt.core_stop is None else excerpt.core_stop * FRAMES
    core = range(excerpt.core_start * FRAMES, stop)
    clicks, octants = remove_impulses(excerpt, grid, core, frames, rows)
    rows[-1] = frames[-FRAMES:].mean(
        axis=0
    )  # a last row that is cut short borrows frames from the one before
    is_last = excerpt.core_stop is None
    return Window(excerpt.first_row, core, is_last, frames, rows, octants, clipped, dead, clicks)


@kernel
def _cut_frames(numbers: Array, first: int, zero: float, taper: Array, out: Array) -> None:
    size = len(taper)
    offset = np.float32(zero)
    for frame in range(len(out)):
        source, target = numbers[(first + frame) * (size // 2) :], out[frame]
        for i in range(size):
            target[i] = (np.float32(source[i]) - offset) * taper[i]


@kernel
def _add_power(spectra: Array, first: int, add: bool, frames: Array, rows: Array) -> None:
    for index in range(len(spectra)):
        frame = first + index
        parts, power, row = spectra[index], frames[frame], rows[frame // FRAMES]
        if add:
            for b in range(BINS):
                power[b] += parts[2 * b] * parts[2 * b] + parts[2 * b + 1] * parts[2 * b + 1]
        else:
            for b in range(BINS):
                power[b] = parts[2 * b] * parts[2 * b] + parts[2 * b + 1] * parts[2 * b + 1]
        if frame % FRAMES == 0:
            for b in range(BINS):
                row[b] = 0
        for b in range(BINS):
            row[b] += power[b] * np.float32(1 / FRAMES)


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
