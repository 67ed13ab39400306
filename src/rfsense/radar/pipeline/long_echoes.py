"""Echoes that fill a run of range cells: a ship or a train, or the range sidelobes of a strong point.

Such an echo lies in its own reference cells, and its cells would pass for the tail of spiky clutter. What tells it
from clutter is its shape. Sidelobes lie around a peak that towers over them. An extended target moves as one body, so
it is as narrow in Doppler as a point, where rain is spread. A long echo that stands still is terrain.
"""

import math
from dataclasses import dataclass

import numpy as np

from rfsense.core.jit import lean_kernel, routine
from rfsense.core.types import Array
from rfsense.radar.aperture import OVERSAMPLING

#: A run's cells lie this far over their row's level, with at most so many others between them.
_HEIGHT, _GAP = 6.0, 2
#: A body fills at least so many cells and this share of its run, and at most this share of its line.
_BODY_CELLS, _BODY_SHARE, _LONGEST = 5, 0.6, 0.3
#: A row holds no clutter if its level, which the body itself raises, is under this many times the lowest.
_QUIET = 3.0
#: Sidelobes fill at least so many cells, under a peak that is this far over three quarters of them.
_SIDELOBE_CELLS, _PEAK = 10, 50.0
#: Spiky terrain has such peaks too, but also others of some height, more than so many cells away.
_MAIN_LOBE = 3
#: Two Doppler bins from its peak, or this many cycles if that is more, a body has at most this share of its power.
_BODY_SPREAD, _SKIRT = 0.03, 0.02
#: Another target within a run stands this far over three quarters of the cells within so many of it.
_APART, _NEAR_CELLS = 30.0, 8
#: Each run is a row of its Doppler, angle, first cell, last cell and number of raised cells.
_RUN_COLUMNS = 5
#: The kinds of run: clutter; sidelobes that might be a patch of spiky clutter too; sidelobes; an extended target.
_CLUTTER, _DOUBTFUL, _SIDELOBES, _BODY = range(4)


@dataclass(frozen=True)
class LongEchoes:
    """For each echo: its row of the grid, its first, last and strongest cell, and its kind."""

    rows: Array
    first: Array
    last: Array
    peaks: Array
    kinds: Array

    @classmethod
    def none(cls) -> "LongEchoes":
        return cls(*np.empty((5, 0), np.int64))

    @classmethod
    def find(
        cls, power: Array, level: Array, grid: tuple[int, int], length: int, spacing: int
    ) -> "LongEchoes":
        """Search ``(points of the grid, cells)`` powers, whose rows have this `level`.

        The lines have `length` cells, of which a point fills about `spacing`.
        """
        if grid[0] <= 4 * OVERSAMPLING:
            return cls.none()
        power, level = power.reshape(*grid, -1), level.reshape(grid)
        is_quiet = level < _QUIET * float(level.min())
        runs = np.empty((power.size // _BODY_CELLS + 1, _RUN_COLUMNS), np.int64)
        runs = runs[: _find_runs(power, level, is_quiet, length, runs)]
        doppler, angle, first, last, raised = runs.T
        may_be_body = is_quiet[doppler, angle] & (raised >= _BODY_CELLS * spacing)
        peaks, kinds = np.empty((2, len(runs)), np.int64)
        _classify(power, level, runs, may_be_body, length, _reach(grid), peaks, kinds)
        columns = doppler * grid[1] + angle, first, last, peaks, kinds
        return cls(*(column[kinds != _CLUTTER] for column in columns))

    def filled(self, cells: int) -> Array:
        """Which of so many `cells` hold one."""
        steps = np.bincount(self.first, minlength=cells + 1) - np.bincount(self.last + 1, minlength=cells + 1)
        return np.asarray(np.cumsum(steps[:-1]) > 0)

    def without_bodies(self, power: Array, level: Array, grid: tuple[int, int]) -> Array:
        """`power` with no more than its rows' `level` where an extended target lies."""
        bodies = np.flatnonzero(self.kinds == _BODY)
        cleared = power.copy() if len(bodies) else power
        near = np.arange(-_reach(grid) * grid[1], (_reach(grid) + 1) * grid[1])
        for body in bodies:
            rows = (self.rows[body] // grid[1] * grid[1] + near) % len(power)
            cleared[rows, self.first[body] : self.last[body] + 1] = level[rows]
        return cleared

    def main_lobes(self, grid: tuple[int, int]) -> tuple[Array, Array]:
        """The rows and cells of the main lobes of the echoes that are surely no clutter."""
        chosen = self.kinds >= _SIDELOBES
        steps = np.c_[-_reach(grid) : _reach(grid) + 1] * grid[1]
        return (self.rows[chosen] + steps) % (grid[0] * grid[1]), self.peaks[chosen]

    def are_parts(self, rows: Array, cells: Array, power: Array, grid: tuple[int, int]) -> Array:
        """Which of the peaks in these `rows` and ascending `cells` of `power` are lesser parts of an echo."""
        is_part = np.zeros(len(rows), bool)
        starts, stops = np.searchsorted(cells, self.first), np.searchsorted(cells, self.last, "right")
        for echo in np.flatnonzero(stops - starts > 1):
            inside = np.arange(starts[echo], stops[echo])
            steps = np.subtract(np.divmod(rows[inside], grid[1]), np.c_[[*divmod(self.rows[echo], grid[1])]])
            steps = np.minimum(np.abs(steps), np.c_[[*grid]] - np.abs(steps))
            inside = inside[(steps[0] <= _reach(grid)) & (steps[1] <= 1)]
            near = np.clip(
                cells[inside] + np.c_[-_NEAR_CELLS : _NEAR_CELLS + 1], self.first[echo], self.last[echo]
            )
            own = power[rows[inside], cells[inside]]
            around = np.sort(power[rows[inside], near], axis=0)[3 * _NEAR_CELLS // 2]
            is_part[inside] |= (own < own.max(initial=0)) & (own < _APART * around)
        return is_part


def _reach(grid: tuple[int, int]) -> int:
    """The steps in Doppler that a body's spectrum takes to fall away."""
    return max(2 * OVERSAMPLING, round(_BODY_SPREAD * grid[0]))


@lean_kernel
def _find_runs(power: Array, level: Array, is_quiet: Array, length: int, runs: Array) -> int:
    """Fill `runs` with the runs of raised cells that are long enough to be an echo, and return their number."""
    count = 0
    for row in range(level.size):
        doppler, angle = row // level.shape[1], row % level.shape[1]
        powers, bar = power[doppler, angle], _HEIGHT * level[doppler, angle]
        fewest = _BODY_CELLS if is_quiet[doppler, angle] else _SIDELOBE_CELLS
        for start in range(0, len(powers), length):
            first = last = raised = 0
            for cell in range(start, start + length + _GAP + 1):
                if cell < start + length and powers[cell] > bar:
                    if not raised:
                        first = cell
                    last = cell
                    raised += 1
                elif raised and cell - last > _GAP:
                    if raised >= fewest:
                        run = runs[count]
                        run[0], run[1], run[2], run[3], run[4] = doppler, angle, first, last, raised
                        count += 1
                    raised = 0
    return count


@routine
def _excess(power: Array, level: Array, doppler: int, angle: int, first: int, cells: int) -> float:
    """A run's power over its row's level, less what chance adds."""
    doppler, angle = doppler % level.shape[0], angle % level.shape[1]
    total = 0.0
    for cell in range(first, first + cells):
        total += power[doppler, angle, cell]
    chance: float = level[doppler, angle] * (cells + 2 * math.sqrt(cells))
    return total - chance


@lean_kernel
def _classify(
    power: Array,
    level: Array,
    runs: Array,
    may_be_body: Array,
    length: int,
    reach: int,
    peaks: Array,
    kinds: Array,
) -> None:
    """Write each run's strongest cell and its kind."""
    for k in range(len(runs)):
        doppler, angle, first, last, raised = runs[k, 0], runs[k, 1], runs[k, 2], runs[k, 3], runs[k, 4]
        powers, cells = power[doppler, angle], last + 1 - first
        peak = first
        for cell in range(first, last + 1):
            if powers[cell] > powers[peak]:
                peak = cell
        rivals, is_alone = 0, True
        for cell in range(first, last + 1):
            rivals += powers[cell] * _PEAK > powers[peak]
            if abs(cell - peak) > _MAIN_LOBE and powers[cell] * _PEAK >= 2 * powers[peak]:
                is_alone = False

        excess, beside, skirt = _excess(power, level, doppler, angle, first, cells), -math.inf, 0.0
        for step in (-1, 1):
            in_angle = _excess(power, level, doppler, angle + step, first, cells) * (level.shape[1] > 1)
            beside = max(beside, max(_excess(power, level, doppler + step, angle, first, cells), in_angle))
            skirt = max(skirt, _excess(power, level, doppler + step * reach, angle, first, cells))
        is_narrow_mover = abs(doppler - len(power) // 2) > 1 and skirt < _SKIRT * excess

        is_cut = first % length <= _GAP or first % length + cells >= length - _GAP
        is_centred = is_cut or abs(2 * (peak - first) - cells) < cells / 2
        has_sidelobes = raised >= _SIDELOBE_CELLS and 4 * rivals <= cells and is_centred
        is_body = (
            may_be_body[k] and not is_cut and _BODY_SHARE * cells <= raised and cells <= _LONGEST * length
        )
        peaks[k], kinds[k] = peak, _CLUTTER
        if beside > excess:  # the echo, if it is one, belongs to a neighbouring row
            continue
        if has_sidelobes and is_narrow_mover:
            kinds[k] = _SIDELOBES
        elif is_body and is_narrow_mover:
            kinds[k] = _BODY
        elif has_sidelobes and is_alone:
            kinds[k] = _DOUBTFUL
