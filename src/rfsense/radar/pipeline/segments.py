"""A cube cut into segments that fit in memory. Each is a scene of its own for windows, ranks and tails."""

import math
from dataclasses import dataclass

import numpy as np

from rfsense.core.series import equal_parts
from rfsense.core.types import Array
from rfsense.radar.pipeline.beams import grid_shape
from rfsense.radar.pipeline.cube import Cube

#: A test takes about 50 bytes while its segment is worked on.
SEGMENT_TESTS = 1 << 21
#: Given enough lines, segments are no longer than this, as a thin slice of a file is slow to read.
_AMPLE_LENGTH = 4096
#: Large blocks get longer segments than that allows, down to the shortest that still holds a window.
_LENGTHS, _MOST_TESTS = (80, 256), 1 << 23


@dataclass(frozen=True)
class Segment:
    """Lines of cells that train each other: range cells of one block, or `along_time` blocks of one range."""

    ranges: range
    blocks: range
    along_time: bool

    @property
    def length(self) -> int:
        return len(self.blocks if self.along_time else self.ranges)

    def read(self, cube: Cube) -> tuple[Array, Array]:
        """``(lines, cells, pulses, antennas)`` less the cells blank in all lines, and those kept."""
        if cube.first_segment and cube.first_segment[0] == self:
            return cube.first_segment[1]
        samples = cube.read(self.ranges, self.blocks)
        samples = np.ascontiguousarray(samples if self.along_time else samples.swapaxes(0, 1))
        live = live_cells(samples.reshape(-1, *samples.shape[2:]))
        kept = np.flatnonzero(live.reshape(-1, self.length).any(axis=0))
        if len(kept) < self.length:
            samples = np.ascontiguousarray(samples[:, kept])
        cube.first_segment = cube.first_segment or (self, (samples, kept))
        return samples, kept

    def locate(self, cell: Array, kept: Array) -> tuple[Array, Array]:
        """The range and block of cells that are counted through what `read` gave."""
        line, position = np.divmod(cell, len(kept))
        ranges, blocks = (line, kept[position]) if self.along_time else (kept[position], line)
        return self.ranges.start + ranges, self.blocks.start + blocks


def live_cells(blocks: Array) -> Array:
    """Which of the ``(cells, pulses, antennas)`` hold more than zeros."""
    live = blocks[:, 0, 0] != 0
    if not live.all():
        live[~live] = blocks[~live].any(axis=(1, 2))
    return np.asarray(live)


def split(cube: Cube, along_time: bool) -> list[Segment]:
    """Segments of nearly equal size, which depend on the cube's shape alone."""
    length, lines = (cube.blocks, cube.ranges) if along_time else (cube.ranges, cube.blocks)
    tests = math.prod(grid_shape(cube.pulses, cube.aperture))
    cells = max(SEGMENT_TESTS // tests, min(max(_MOST_TESTS // tests, _LENGTHS[0]), _LENGTHS[1]))
    runs = _even_runs(length, min(cells, max(_AMPLE_LENGTH, cells // lines)))
    bundles = _even_runs(lines, max(1, cells // len(runs[-1])))
    if along_time:
        return [Segment(bundle, run, True) for run in runs for bundle in bundles]
    return [Segment(run, bundle, False) for bundle in bundles for run in runs]


def _even_runs(total: int, size: int) -> list[range]:
    return [range(*ends) for ends in equal_parts(total, max(1, round(total / size)))]
