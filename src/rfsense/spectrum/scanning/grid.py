"""The time-frequency grid of a scan, and the overlapping windows in which it walks a recording."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rfsense.core.types import Array

BINS = 256
#: Spectrogram frames averaged into one row. Boxes are tested on rows; edges are found on frames.
FRAMES = 8
#: Rows that a window shares with each neighbour.
CONTEXT_ROWS = 16
#: The samples that count as one test of the false-alarm promise.
TEST_SAMPLES = 1024
#: The independent values that the mean of a row's frames is worth, in one bin.
ROW_WORTH = 7.6


@dataclass(frozen=True)
class Grid:
    """Half-overlapping frames of `BINS` bins. Real samples fill them with their positive frequencies."""

    sample_rate: float
    is_real: bool = False

    @property
    def hop(self) -> int:
        """Samples from one frame to the next."""
        return BINS if self.is_real else BINS // 2

    @property
    def row_samples(self) -> int:
        """Samples from one row to the next."""
        return FRAMES * self.hop

    @property
    def frame_s(self) -> float:
        """Seconds from one frame to the next."""
        return self.hop / self.sample_rate

    @property
    def bin_hz(self) -> float:
        """The width of a bin."""
        return self.sample_rate / (2 * self.hop)

    @property
    def zero_bin(self) -> int:
        """The bin of 0 Hz."""
        return 0 if self.is_real else BINS // 2

    @property
    def dc_bins(self) -> slice:
        """The bins over which the window spreads 0 Hz."""
        return slice(max(self.zero_bin - 1, 0), self.zero_bin + 2)

    @property
    def step_rows(self) -> int:
        """Rows from one window to the next: about half a second, which is how late a live event can be."""
        return 1 << min(max(round(math.log2(0.4 * self.sample_rate / self.row_samples)), 6), 10)

    def seconds(self, frame: float) -> float:
        """The time of a frame boundary. Frame f stands for the hop around its centre."""
        return (frame + 0.5) * self.frame_s

    def hertz(self, edge: float) -> float:
        """The offset from the centre frequency of a bin boundary; bin b spans b to b + 1."""
        return max(edge - 0.5 - self.zero_bin, -self.zero_bin) * self.bin_hz


@dataclass(frozen=True)
class Excerpt:
    """The samples of one window, `(channels, samples, components)`, and the rows it answers for."""

    samples: Array
    first_row: int
    core_start: int
    #: None in the last window, which answers for all that is left.
    core_stop: int | None


class Cutter:
    """Cuts blocks of any size into windows at fixed positions, so that block size cannot change a result."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        #: The blocks that a window still needs, each with the number of its first sample.
        self._blocks: deque[tuple[int, Array]] = deque()
        self._core_row = 0
        self.samples = 0

    def push(self, block: Array) -> Iterator[Excerpt]:
        """Take the next block and yield the windows that it completes."""
        grid = self._grid
        self._blocks.append((self.samples, block))
        self.samples += block.shape[1]
        while self.samples >= (
            stop := (self._core_row + grid.step_rows + CONTEXT_ROWS) * grid.row_samples + grid.hop
        ):
            yield self._excerpt(stop, grid.step_rows)
            self._core_row += grid.step_rows

    def rest(self) -> Excerpt:
        """The last window."""
        return self._excerpt(self.samples, None)

    def _excerpt(self, stop: int, core_rows: int | None) -> Excerpt:
        first_row = max(self._core_row - CONTEXT_ROWS, 0)
        start, core_start = first_row * self._grid.row_samples, self._core_row - first_row
        while len(self._blocks) > 1 and self._blocks[1][0] <= start:
            self._blocks.popleft()
        parts = [
            block[:, max(start - first, 0) : stop - first] for first, block in self._blocks if first < stop
        ]
        samples = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        return Excerpt(samples, first_row, core_start, core_rows and core_start + core_rows)
