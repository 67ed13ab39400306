"""A spectrogram of bounded size, however long the recording grows."""

import numpy as np

from rfsense.core.jit import kernel
from rfsense.core.types import Array
from rfsense.spectrum.scanning.grid import BINS, FRAMES
from rfsense.spectrum.scanning.spectrogram import Window

_COLUMNS = 2048


class Thumbnail:
    """Averages frames into columns, and merges pairs of columns whenever they run out."""

    def __init__(self) -> None:
        self._sums = np.zeros((_COLUMNS, BINS), np.float32)
        self._counts = np.zeros(_COLUMNS)
        self._frames = 0
        self._column_frames = 1

    def add(self, window: Window) -> None:
        """Append the window's core."""
        while self._frames + len(window.core) > _COLUMNS * self._column_frames:
            self._column_frames *= 2
            for array in (self._sums, self._counts):
                array[: _COLUMNS // 2] = array[::2] + array[1::2]
                array[_COLUMNS // 2 :] = 0
        if self._column_frames < FRAMES:
            cells, size = window.frames[window.core.start : window.core.stop], 1
        else:
            cells, size = window.rows[window.core_rows], FRAMES
        _pool(cells, self._frames, size, self._column_frames, self._sums, self._counts)
        self._frames += len(window.core)

    def power(self) -> Array:
        """The mean power of each `(column, bin)`."""
        used = self._counts > 0
        return np.asarray(self._sums[used] / self._counts[used, None].astype(np.float32))


@kernel
def _pool(cells: Array, frame: int, size: int, column_frames: int, sums: Array, counts: Array) -> None:
    for index in range(len(cells)):
        column = min((frame + index * size) // column_frames, _COLUMNS - 1)
        counts[column] += size
        for b in range(BINS):
            sums[column, b] += np.float32(size) * cells[index, b]
