"""A window seen at every scale. Each spectrogram is computed only where the search looks at it."""

import math

import numpy as np

from rfsense.core.jit import kernel
from rfsense.core.types import Array
from rfsense.noise.spectrogram import NoiseModel
from rfsense.spectrum.scanning import transform
from rfsense.spectrum.scanning.conditioning import BLOCK
from rfsense.spectrum.scanning.masking import Mask, paint
from rfsense.spectrum.scanning.transform import TILE

#: The frame lengths, in samples.
SCALES = (16, 64, 256, 1024, 4096, 16384, 65536)
#: What kernels take of a spectrogram: its cells; the mask's cells, and which frames have any; each frame's
#: gain; and the spectra of the noise that follows the gain, the noise that does not, and the steady masks.
Cells = tuple[Array, Array, Array, Array, Array]


class Workspace:
    """Memory that one window after another uses. Fresh memory costs as much as filling it."""

    def __init__(self) -> None:
        self._arrays: dict[object, Array] = {}

    def array(self, key: object, *shape: int) -> Array:
        """An array of single-precision numbers, holding whatever was left in it."""
        size = math.prod(shape)
        if key not in self._arrays or len(self._arrays[key]) < size:
            memory = np.empty(size + size // 16 + 16, np.float32)
            self._arrays[key] = memory[-memory.ctypes.data // 4 % 16 :]  # on a cache line
        return self._arrays[key][:size].reshape(shape)


class Spectrogram:
    """One scale of a window, with the background that is expected in it."""

    def __init__(self, samples: Array, length: int, size: int, workspace: Workspace) -> None:
        self._samples, self._length, self._workspace = samples, length, workspace
        self.size, self.hop = size, size // 2
        self.frames = -(-length // self.hop)
        self._done = np.zeros(-(-self.frames // TILE), bool)
        self._power = workspace.array(("power", size), len(self._done) * TILE, size)
        self._masked = 0
        self._cells: Cells | None = None

    def power(self, first: int, stop: int) -> Array:
        """The cells of the frames from `first` to `stop`, `(frames, bins)`."""
        tables = transform.plan(self.size)
        transform.compute(
            self._samples, self._length, tables, first // TILE, -(-stop // TILE), self._done, self._power
        )
        return self._power[first:stop]

    def cells(self, noise: NoiseModel, masks: list[Mask]) -> Cells:
        """The cells with their background, brought up to date with `masks`."""
        if self._cells is None:
            spectra = np.zeros((3, self.size), np.float32)
            spectra[:2] = noise.spectra(self.size)
            mask = self._workspace.array(("mask", self.size), self.frames, self.size)
            gain = noise.frame_gain(self.hop, self.frames)
            self._cells = self._power, mask, np.zeros(self.frames, bool), gain, spectra
        for new in masks[self._masked :]:
            paint(self._cells, self._length, *new)
        self._masked = len(masks)
        return self._cells

    def frames_of(self, start: float, stop: float) -> tuple[int, int]:
        """The frames that stand for the samples from `start` to `stop`: at least one."""
        first = min(max(round(start / self.hop), 0), self.frames - 1)
        return first, min(max(round(stop / self.hop), first + 1), self.frames)

    def bins_of(self, low: float, high: float, least: int = 1) -> tuple[int, int]:
        """The bins that stand for a band, widened to `least`. They count on past either edge."""
        count = min(max(round((high - low) * self.size), least), self.size)
        first = round(((low + high) / 2 + 0.5) * self.size + 0.5 - count / 2)
        return first, first + count

    def frequency(self, edge: float) -> float:
        """The frequency at the lower edge of a bin."""
        return (edge - 0.5) / self.size - 0.5


class Spectrograms:
    """All the scales of a window, and the masks of the pieces found in it so far."""

    noise: NoiseModel
    #: For each block of samples, whether the receiver clipped; None if it never did.
    clipped: Array | None = None

    def __init__(self, samples: Array, length: int, workspace: Workspace) -> None:
        self._samples, self.length, self.workspace = samples, length, workspace
        self._scales: dict[int, Spectrogram] = {}
        self.masks: list[Mask] = []
        self._boxes = np.empty((0, 4))

    def __getitem__(self, size: int) -> Spectrogram:
        if size not in self._scales:
            self._scales[size] = Spectrogram(self._samples, self.length, size, self.workspace)
        return self._scales[size]

    def cells(self, size: int) -> Cells:
        """One scale's cells with their background."""
        return self[size].cells(self.noise, self.masks)

    def boxes(self) -> Array:
        """The start, end, and lower and upper edge of every mask, `(masks, 4)`."""
        if len(self._boxes) < len(self.masks):
            self._boxes = np.concatenate([self._boxes, [mask.box for mask in self.masks[len(self._boxes) :]]])
        return self._boxes

    def is_crossed(self, size: int, low: float, high: float, limit: float) -> bool:
        """Whether steady masks exceed `limit` in over half of a band."""
        steady = self.cells(size)[-1][2].take(range(*self[size].bins_of(low, high)), mode="wrap")
        return bool(2 * np.count_nonzero(steady > limit) > len(steady))

    def are_clipped(self, size: int, first: int, stop: int) -> Array:
        """Whether the receiver clipped in each of the frames from `first` to `stop`."""
        assert self.clipped is not None
        below = np.concatenate([[0], np.cumsum(self.clipped)])
        starts = np.arange(first, stop) * (size // 2) - size // 4
        blocks = np.clip([starts // BLOCK - 1, (starts + size) // BLOCK + 2], 0, len(self.clipped))
        return np.asarray(below[blocks[1]] > below[blocks[0]])

    def sums(
        self, size: int, frames: tuple[int, int], bins: tuple[int, int], limit: float, axis: int
    ) -> Array:
        """Power, background and number of cells, summed for each frame (`axis` 0) or for each bin (1).

        Cells whose mask exceeds `limit` are left out; elsewhere the mask counts as background.
        """
        self[size].power(*frames)
        return _sums(self.cells(size), *frames, *bins, limit, axis)


@kernel
def _sums(cells: Cells, first: int, stop: int, low: int, high: int, limit: float, axis: int) -> Array:
    power, mask, is_masked, gain, spectra = cells
    size, most = power.shape[1], np.float32(limit)
    out = np.zeros((3, high - low if axis else stop - first), np.float32)
    begin = low
    while begin < high:
        at = begin % size
        count = min(high - begin, size - at)
        column, offset = np.uint64(at), np.uint64(begin - low)
        for frame in range(first, stop):
            level, has_mask = gain[frame], is_masked[frame]
            total = background = used = np.float32(0)
            for i in range(np.uint64(count)):
                b = column + i
                masked = spectra[2, b] + (mask[frame, b] if has_mask else np.float32(0))
                weight = np.float32(masked <= most)
                cell = weight * power[frame, b]
                expected = weight * (max(level * spectra[0, b], spectra[1, b]) + masked)
                if axis:
                    out[0, offset + i] += cell
                    out[1, offset + i] += expected
                    out[2, offset + i] += weight
                else:
                    total, background, used = total + cell, background + expected, used + weight
            if not axis:
                out[0, frame - first] += total
                out[1, frame - first] += background
                out[2, frame - first] += used
        begin += count
    return out
