"""Echoes that fill a run of range cells: a ship or a train, or the range sidelobes of a strong point.

Such an echo lies in its own reference cells, and its cells would pass for the tail of spiky clutter. What tells it
from clutter is its shape. Sidelobes lie around a peak that towers over them. An extended target moves as one body, so
it is as narrow in Doppler as a point, where rain is spread. A long echo that stands still is terrain.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rfsense.core.jit import kernel, lean_kernel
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
        return cls(*_find(power.reshape(*grid, -1), level.reshape(grid), length, spacing, _reach(grid)).T)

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

    def summits(self, grid: tuple[int, int]) -> tuple[Array, Array]:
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


class _Run(NamedTuple):
    """So many `cells` of a row from the `first` on, of which some are `raised`."""

    doppler: int
    angle: int
    first: int
    cells: int
    raised: int
    may_be_body: bool


def _reach(grid: tuple[int, int]) -> int:
    """The steps in Doppler that a body's spectrum takes to fall away."""
    return max(2 * OVERSAMPLING, round(_BODY_SPREAD * grid[0]))


@lean_kernel
def _excess(power: Array, level: Array, doppler: int, angle: int, first: int, cells: int) -> float:
    """A run's power over its row's level, less what chance adds."""
    doppler, angle = doppler % level.shape[0], angle % level.shape[1]
    return float(
        power[doppler, angle, first : first + cells].sum() - level[doppler, angle] * (cells + 2 * cells**0.5)
    )


@lean_kernel
def _judge(power: Array, level: Array, run: _Run, length: int, reach: int) -> int:
    """The kind of a `run`."""
    doppler, angle, first, cells, raised, may_be_body = run
    excess, skirt = _excess(power, level, doppler, angle, first, cells), 0.0
    for step in (-1, 1):
        aside = _excess(power, level, doppler, angle + step, first, cells) * (level.shape[1] > 1)
        if max(_excess(power, level, doppler + step, angle, first, cells), aside) > excess:
            return _CLUTTER
        skirt = max(skirt, _excess(power, level, doppler + step * reach, angle, first, cells))
    powers, rivals = power[doppler, angle, first : first + cells], 0
    peak = powers.argmax()
    is_alone = True
    for cell, value in enumerate(powers):
        rivals += value * _PEAK > powers[peak]
        is_alone &= bool(abs(cell - peak) <= _MAIN_LOBE or 2 * powers[peak] > value * _PEAK)
    is_cut = first % length <= _GAP or first % length + cells >= length - _GAP
    is_centred = is_cut or abs(2 * peak - cells) < cells / 2
    has_sidelobes = raised >= _SIDELOBE_CELLS and 4 * rivals <= cells and is_centred
    is_body = may_be_body and not is_cut and _BODY_SHARE * cells <= raised and cells <= _LONGEST * length
    if (has_sidelobes or is_body) and abs(doppler - len(power) // 2) > 1 and skirt < _SKIRT * excess:
        return _SIDELOBES if has_sidelobes else _BODY
    return _DOUBTFUL if has_sidelobes and is_alone else _CLUTTER


@kernel
def _find(power: Array, level: Array, length: int, spacing: int, reach: int) -> Array:
    found, echoes = np.empty((16, 5), np.int64), 0
    lowest = level.min()
    for doppler, angle in np.ndindex(level.shape):
        row, bar = power[doppler, angle], _HEIGHT * level[doppler, angle]
        is_quiet = level[doppler, angle] < _QUIET * lowest
        for start in range(0, len(row), length):
            first = last = raised = 0
            for cell in range(start, start + length + _GAP + 1):
                if cell < start + length and row[cell] > bar:
                    first, last, raised = first if raised else cell, cell, raised + 1
                elif raised and cell - last > _GAP:
                    if raised >= (_BODY_CELLS if is_quiet else _SIDELOBE_CELLS):
                        run = _Run(
                            doppler,
                            angle,
                            first,
                            last + 1 - first,
                            raised,
                            is_quiet and raised >= _BODY_CELLS * spacing,
                        )
                        kind = _judge(power, level, run, length, reach)
                        peak = first + row[first : last + 1].argmax()
                        found = np.concatenate((found, found)) if echoes == len(found) else found
                        echo = (doppler * level.shape[1] + angle, first, last, peak, kind)
                        for column in range(len(echo)):
                            found[echoes, column] = echo[column]
                        echoes += kind != _CLUTTER
                    raised = 0
    return found[:echoes]
