"""A window seen at every scale. Each spectrogram is computed only where the search looks at it."""

import math
import mmap
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from rfsense.core.types import Array
from rfsense.noise.spectrogram import NoiseModel
from rfsense.spectrum.scanning import profiles, transform
from rfsense.spectrum.scanning.box import Box
from rfsense.spectrum.scanning.masking import MASK, paint
from rfsense.spectrum.scanning.profiles import MASKS, SCALE, WANTED, Cells, MissingCellsError, View
from rfsense.spectrum.scanning.settings import SCREENED, Settings
from rfsense.spectrum.scanning.transform import TILE

T = TypeVar("T")
#: Missing cells are computed this many samples further each way, which takes as long as starting a fit again.
_AHEAD = 1 << 12


class Workspace:
    """Memory that one window after another uses. Fresh memory costs as much as filling it."""

    def __init__(self) -> None:
        self._arrays: dict[object, Array] = {}

    def array(self, key: object, *shape: int, is_sparse: bool = False) -> Array:
        """An array of single-precision numbers on a cache line, holding whatever was left in it.

        If it `is_sparse`, only what is written takes memory. NumPy's own arrays may take 2 MB for one cell.
        """
        size = math.prod(shape)
        if key not in self._arrays or len(self._arrays[key]) < size:
            length = 4 * (size + size // 16 + 16)
            memory = (
                mmap.mmap(-1, length, access=mmap.ACCESS_COPY)
                if is_sparse
                else np.empty(length, np.uint8).data
            )
            numbers = np.frombuffer(memory, np.float32)
            self._arrays[key] = numbers[-numbers.ctypes.data // 4 % 16 :]
        return self._arrays[key][:size].reshape(shape)


class Spectrogram:
    """One scale of a window, with the background that is expected in it."""

    def __init__(self, samples: Array, length: int, size: int, workspace: Workspace) -> None:
        self._samples, self._length, self._workspace = samples, length, workspace
        self.size, self.hop = size, size // 2
        self.frames = -(-length // self.hop)
        self._done = np.zeros(-(-self.frames // TILE), bool)
        self._power = workspace.array(
            ("power", size), len(self._done) * TILE, size, is_sparse=size not in SCREENED
        )
        self._means = workspace.array(("means", size), len(self._done), size)
        self.cells: Cells | None = None

    def power(self, first: int, stop: int) -> Array:
        """The cells of the frames from `first` to `stop`, `(frames, bins)`."""
        tiles = range(first // TILE, -(-stop // TILE))
        transform.compute(self._samples, self._length, self.size, tiles, self._done, self._power, self._means)
        return self._power[first:stop]

    def rows(self, frames: int) -> Array:
        """The means of each `TILE` of the first `frames` frames, `(rows, bins)`."""
        self.power(0, frames)
        return self._means[: frames // TILE]

    def expect(self, noise: NoiseModel) -> tuple[int, ...]:
        """Give the cells their background, and return their `SCALE`."""
        spectra = np.zeros((3, self.size), np.float32)
        spectra[:2] = noise.spectra(self.size)
        mask = self._workspace.array(("mask", self.size), self.frames, self.size, is_sparse=True)
        gain = np.ascontiguousarray(noise.frame_gain(self.hop, self.frames), np.float32)
        self.cells = self._power, mask, np.full(self.frames, -1, np.int32), gain, spectra
        return self.size, *(array.ctypes.data for array in (*self.cells, self._done)), 0

    def frames_of(self, start: float, stop: float) -> tuple[int, int]:
        """The frames that stand for the samples from `start` to `stop`: at least one."""
        return profiles.frames_of(self._length, self.size, start, stop)

    def bins_of(self, low: float, high: float, least: int = 1) -> tuple[int, int]:
        """The bins that stand for a band, widened to `least`. They count on past either edge."""
        return profiles.bins_of(self.size, low, high, least)

    def frequency(self, edge: float) -> float:
        """The frequency at the lower edge of a bin."""
        return profiles.frequency(self.size, edge)


class Spectrograms:
    """All the scales of a window, and the masks of the pieces found in it so far.

    Attributes:
        scales: The frame lengths that may be used and fit in the window.
        view: The same window for compiled code.
    """

    noise: NoiseModel
    settings: Settings
    scales: list[int]
    view: View

    def __init__(self, samples: Array, length: int, workspace: Workspace) -> None:
        self._samples, self.length, self.workspace = samples, length, workspace
        self._scales: dict[int, Spectrogram] = {}

    def __getitem__(self, size: int) -> Spectrogram:
        if size not in self._scales:
            self._scales[size] = Spectrogram(self._samples, self.length, size, self.workspace)
        return self._scales[size]

    def expect(self, noise: NoiseModel, is_clipped: Array, settings: Settings) -> None:
        """Take the noise, and whether the receiver clipped in each block of samples, which every fit needs."""
        self.noise, self.settings = noise, settings
        self.scales = [size for size in settings.scales if size <= self.length] or [settings.scales[0]]
        self.view = View(
            self.length,
            settings.is_real,
            self.scales[0],
            self.scales[-1],
            settings.screened[-1],
            np.zeros(len(settings.scales), SCALE),
            np.ascontiguousarray(noise.floor, float),
            np.ascontiguousarray(noise.gain, float),
            np.concatenate([[0], np.cumsum(is_clipped)]),
            np.zeros(16, MASK),
            np.zeros(WANTED + 3, np.int64),
            self.workspace.array(
                "profile", 4, max(2 * self.length // self.scales[0], self.scales[-1]) + 64, is_sparse=True
            ),
        )

    def cells(self, size: int) -> Cells:
        """One scale's cells with their background, masks included."""
        scale = self[size]
        if scale.cells is None:
            self.view.scales[self.settings.scales.index(size)] = scale.expect(self.noise)
        paint(self.view, size)
        assert scale.cells
        return scale.cells

    def add_mask(
        self, box: tuple[float, float, float, float], power: float, density: float, noise: float
    ) -> None:
        """Mask a signal with no skirts, given its start, end, and lower and upper edge."""
        self.make_room()
        self.view.masks[self.view.state[MASKS]] = *box, *box[2:], power, density, noise, 0, 1, 0, 0
        self.view.state[MASKS] += 1

    def make_room(self) -> None:
        """See that `view` can take one more mask."""
        if self.view.state[MASKS] == len(self.view.masks):
            self.view = self.view._replace(masks=np.tile(self.view.masks, 4))

    def run(self, step: Callable[..., T], box: Box, *arguments: Any) -> T:
        """Call a kernel on a box, and again from the same state whenever it lacks cells."""
        before, record = bytes(box), box.record()
        while True:
            try:
                return step(self.view, record, *arguments)
            except MissingCellsError:
                box.restore(before)
                size, first, stop = self.view.state[WANTED:].tolist()
                scale = self[size]
                ahead = _AHEAD // scale.hop * (stop > first)
                scale.power(max(first - ahead, 0), min(stop + ahead, scale.frames))
                self.cells(size)

    def sums(
        self, size: int, frames: tuple[int, int], bins: tuple[int, int], limit: float, axis: int
    ) -> Array:
        """Power, background and number of cells, summed for each frame (`axis` 0) or for each bin (1).

        Cells whose mask exceeds `limit` are left out; elsewhere the mask counts as background.
        """
        self[size].power(*frames)
        self.cells(size)
        (profiles.sum_frames, profiles.sum_bins)[axis](self.view, size, frames, bins, limit)
        first, stop = (frames, bins)[axis]
        return self.view.profile[:3, : stop - first].copy()
