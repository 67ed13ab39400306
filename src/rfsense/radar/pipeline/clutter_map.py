"""What a Hann-windowed FFT shows of a segment before any test: its clutter, and the echoes that would pass for it."""

from functools import cached_property

import numpy as np
from scipy.ndimage import minimum_filter1d

from rfsense.core.types import Array
from rfsense.radar.pipeline.beams import Beams, Grid
from rfsense.radar.pipeline.edges import Likeness
from rfsense.radar.pipeline.long_echoes import LongEchoes
from rfsense.radar.pipeline.power_test import (
    broad_levels,
    broad_variance,
    clutter_rows,
    filled_in,
    levels,
    with_steady_cells_exposed,
)
from rfsense.radar.pipeline.segments import live_cells
from rfsense.radar.pipeline.windows import Window
from rfsense.stats.calibration import is_uneven

#: The clutter starts to count as changed at the first of these times the lowest level in its training window, and
#: counts fully at the second.
_CHANGE = (4.0, 10.0)
_CORE = 0.1  # of the strongest row's level
_REGION_CELLS = 24  # the fewest that a tail is fitted to


class ClutterMap:
    """The map of ``(lines, length, pulses, antennas)`` samples.

    Attributes:
        blocks: ``(cells, pulses, antennas)`` at a scale near 1, without any known interferer.
        power: ``(points of the grid, cells)``. A blank cell has its row's median.
        echoes: The long echoes.
        usual: The cells that are not blank and hold none of those.
    """

    def __init__(self, samples: Array, beams: Beams, window: Window, along_time: bool) -> None:
        self.grid, self.window, self.along_time = beams.grid.shape, window, along_time
        self.length = samples.shape[1]
        blocks = samples.reshape(-1, *samples.shape[2:])
        self.usual = live = live_cells(blocks)
        scale = np.abs(blocks[:: 1 + len(blocks) // 1024]).max() or np.abs(blocks).max()
        self.blocks = beams.without_interferers(blocks / scale).astype(np.complex64, copy=False)
        power = np.abs(Grid.of(beams.grid.live, beams.grid.aperture, is_tapered=True).transform(self.blocks))
        self.power = filled_in(np.square(power, out=power), live)
        self._broad = broad_levels(self.power)
        self._in_clutter = clutter_rows(self._broad, self.grid, len(live))
        self.echoes = LongEchoes.none()
        if not along_time:
            self.echoes = LongEchoes.find(self.power, self._broad, self.grid, self.length, window.spacing)
            usual = live & ~self.echoes.filled(len(live))
            self.usual = usual if 2 * usual.sum() > live.sum() else live

    @cached_property
    def levels(self) -> tuple[Array, Array]:
        """Each power's level and its relative variance. No target that stays, and no long echo, sets its own."""
        cleared = self.echoes.without_bodies(self.power, self._broad, self.grid)
        level, variance = levels(cleared, self.length, self.window, self.along_time)
        if self.along_time:
            return with_steady_cells_exposed(level, self.power, self.length), variance
        if level.shape == self.power.shape:
            rows, cells = self.echoes.main_lobes(self.grid)
            level[rows, cells] = np.minimum(level[rows, cells], self._broad[rows, 0])
            variance[rows, cells] = broad_variance(level.shape[1])
        return level, variance

    @cached_property
    def changes(self) -> Array:
        """From 0 to 1 for each power: how plainly its clutter is stronger than that of some of its training cells."""
        level = self.levels[0]
        if self.along_time or level.shape != self.power.shape:
            return np.zeros_like(self.power)
        lines = level.reshape(-1, self.length)
        lowest = minimum_filter1d(lines, 2 * self.window.training_cells * self.window.spacing + 1)
        start, span = np.float32(_CHANGE[0]), np.float32(np.log(_CHANGE[1] / _CHANGE[0]))
        change = np.log(lines / (lowest * start)) / span
        return np.asarray(np.clip(change, 0, 1, out=change).reshape(level.shape))

    @cached_property
    def is_uneven(self) -> bool:
        """Whether the clutter's power varies from cell to cell."""
        return is_uneven(self.power.compress(self.usual, axis=1))

    @property
    def core(self) -> Array:
        """The rows in which the clutter is strongest."""
        return np.asarray(self._in_clutter & (self._broad[:, 0] > _CORE * self._broad.max()))

    def regions(self, ordinary: Array) -> list[Array]:
        """The range cells in clutter and those clear of it, if enough of each are `ordinary`; else all cells."""
        level = self.levels[0]
        if not self.along_time and level.shape == self.power.shape:
            is_raised = level.max(axis=0) * _CORE > self._broad.min()
            if min(np.sum(ordinary & is_raised), np.sum(ordinary & ~is_raised)) >= _REGION_CELLS:
                return [is_raised, ~is_raised]
        return [np.ones_like(ordinary)]

    def likeness(self, rows: Array | slice = slice(None)) -> Likeness | None:
        """What `level_by_strength` needs for these `rows` of the grid, unless the range cells are all alike."""
        if self.along_time or not self.core.any() or not self.is_uneven:
            return None
        strength = self.power[self.core].sum(axis=0).reshape(-1, self.length)
        return Likeness(strength, ~self.core[rows], self.window.guard_cells)
