"""The overlapping windows in which a scan walks a recording."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rfsense.core.types import Array

#: The samples that count as one test of the false-alarm promise.
TEST_SAMPLES = 1024
#: The fewest samples that show their own noise.
LEAST_SAMPLES = 2 * TEST_SAMPLES


@dataclass(frozen=True)
class Excerpt:
    """The stored numbers of one window, `(channels, samples, components)`, from sample `first` of a tuning.

    The window answers for its samples in `core`; the others are context, which a neighbour answers for.
    """

    numbers: Array
    first: int
    core: range
    is_last: bool


class Cutter:
    """Cuts blocks of any size into windows at fixed positions, so that block size cannot change a result."""

    def __init__(self, sample_rate: float) -> None:
        #: About half a second, which sets how late a live event is, within what memory and statistics allow.
        self._step: int = 1 << min(max(round(math.log2(sample_rate / 2)), 16), 20)
        self._context = max(self._step // 32, 8192)
        #: A short step looks further back, which delays nothing.
        self._longest = max(self._step + 2 * self._context, 1 << 18)
        #: The blocks that a window may still need, each with the number of its first sample.
        self._blocks: deque[tuple[int, Array]] = deque()
        self._core_start = 0
        self.samples = 0

    def push(self, block: Array) -> Iterator[Excerpt]:
        """Take the next block and yield the windows that it completes."""
        self._blocks.append((self.samples, block))
        self.samples += block.shape[1]
        while self.samples >= (stop := self._core_start + self._step + self._context):
            yield self._excerpt(stop, self._core_start + self._step)
            self._core_start += self._step

    def rest(self) -> Excerpt:
        """The last window. It reaches back as far as any other, however little is left."""
        return self._excerpt(self.samples, self.samples)

    def _excerpt(self, stop: int, core_stop: int) -> Excerpt:
        start = max(stop - self._longest, 0)
        while len(self._blocks) > 1 and self._blocks[1][0] <= start:
            self._blocks.popleft()
        parts = [
            block[:, max(start - first, 0) : stop - first] for first, block in self._blocks if first < stop
        ]
        numbers = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        return Excerpt(numbers, start, range(self._core_start - start, core_stop - start), core_stop == stop)
