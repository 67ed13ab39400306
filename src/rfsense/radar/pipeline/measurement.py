"""Whitened energies of every cell and steering vector of a segment."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rfsense.core.parallel import ordered_map
from rfsense.core.types import Array
from rfsense.radar.pipeline.beams import Beams
from rfsense.radar.pipeline.clutter_map import ClutterMap
from rfsense.radar.pipeline.plan import Plan
from rfsense.radar.pipeline.segments import live_cells
from rfsense.radar.pipeline.windows import Window
from rfsense.stats.subspace import Energies
from rfsense.stats.training import Windows

_PIECE_NUMBERS = 1 << 20  # training numbers in one call of the kernel
_LEAST_LIVE = 0.75  # a window with a smaller share of cells that are not blank tests nothing

#: Takes test vectors ``(groups, cells, N)``, steering vectors, training windows and any interference.
Measure = Callable[[Array, Array, Windows, Array | None], Energies]


@dataclass(frozen=True)
class Cells:
    """The blocks of a segment, `length` to a line, as `Beams.prepare` leaves them; for the default, also their map."""

    prepared: Array
    live: Array
    length: int
    clutter: ClutterMap | None

    @classmethod
    def of(cls, samples: Array, plan: Plan) -> "Cells":
        """From ``(lines, length, pulses, antennas)``."""
        blocks = samples.reshape(-1, *samples.shape[2:])
        clutter = None
        if plan.method.is_default:
            clutter = ClutterMap(samples, plan.beams, plan.window, plan.along_time)
        return cls(plan.beams.prepare(blocks), live_cells(blocks), samples.shape[1], clutter)

    @property
    def lines(self) -> int:
        return len(self.live) // self.length


@dataclass(frozen=True)
class Measurement:
    """Energies: `total` is ``(banks, 1, cells)`` and `signal` is ``(banks, steering vectors, cells)``."""

    total: Array
    signal: Array

    @property
    def valid(self) -> Array:
        """False where a cell is blank or its training data singular."""
        return self.total if self.total.dtype == bool else np.asarray(self.total > 0)

    def scaled(self, gain: Array | np.float32) -> "Measurement":
        return Measurement(self.total * gain, self.signal * gain)


@dataclass(frozen=True)
class Pairing:
    """Cells under `test`, and the `source` of their windows, which may be the same cells.

    A window lies around the cell's own place in the source, which repeats if it is the smaller.
    """

    test: Cells
    source: Cells
    window: Window

    def source_places(self, places: Array) -> tuple[Array, Array]:
        """The source's counterparts of places along a line, and of each line."""
        return places % self.source.length, np.arange(self.test.lines, dtype=np.int32) % self.source.lines


class Meter:
    """Measures the cells of a pairing, in pieces that run on `jobs` threads."""

    def __init__(self, pairing: Pairing, beams: Beams, energies: Measure, jobs: int | None) -> None:
        self.test, self.source, window = pairing.test, pairing.source, pairing.window
        self.beams, self.energies, self.jobs = beams, energies, jobs
        members = window.members(self.test.length)
        starts, lines = pairing.source_places(members[:, 0])
        firsts = np.arange(self.test.lines, dtype=np.int32) * self.test.length
        self.members = (members + firsts[:, None, None]).reshape(-1, window.shared_cells)
        index = window.around(starts, self.source.length) + lines[:, None, None] * self.source.length
        self.index = index.reshape(-1, window.training_cells)
        banks, count = beams.tested.shape
        shapes = [(banks, rows, len(self.test.live)) for rows in (1, count)]
        self.found = Measurement(*(np.empty(shape, np.float32) for shape in shapes))

    def measure(self, drop: Array | None = None) -> Measurement:
        """Measure every cell or, called again, those whose window holds any of the ``(banks, cells)`` `drop`."""
        for _ in ordered_map(lambda piece: self._measure_piece(*piece, drop), self._pieces(), self.jobs):
            pass
        if not self.source.live.all():
            starved = self.source.live[self.index].mean(axis=1) < _LEAST_LIVE
            self.found.total[..., self.members[starved]] = np.nan
        return self.found

    def _pieces(self) -> Iterator[tuple[slice, slice]]:
        """Runs of banks and of groups that make a call of convenient size."""
        groups, training_cells = self.index.shape
        size = max(64, _PIECE_NUMBERS // (training_cells * self.beams.dimension))
        banks = max(1, size // groups)
        for bank in range(0, len(self.beams.tested), banks):
            for group in range(0, groups, size):
                yield slice(bank, bank + banks), slice(group, group + size)

    def _measure_piece(self, banks: slice, groups: slice, drop: Array | None) -> None:
        beams, members, index = self.beams, self.members[groups], self.index[groups]
        tested, span = slice(members.min(), members.max() + 1), slice(index.min(), index.max() + 1)
        wanted = np.ones((len(beams.tested[banks]), len(members)), bool)
        if drop is not None:
            dropped = np.count_nonzero(drop[banks].take(index, axis=1), axis=2)
            wanted = (dropped > 0) & (dropped < (index.shape[1] - beams.dimension) // 2)
        bank, group = np.nonzero(wanted)
        if not len(bank):
            return
        pool = beams.vectors(self.source.prepared, banks, span)
        if drop is not None:
            pool = pool * ~drop[banks, span, None]  # Tyler's estimator ignores vectors of zeros
        rows = index[group] + (bank * pool.shape[1] - span.start)[:, None]
        test = beams.vectors(self.test.prepared, banks, tested)[bank[:, None], members[group] - tested.start]
        nulls = None if beams.interference is None else beams.interference[banks][bank]
        energies = self.energies(
            test, beams.steering, Windows(pool.reshape(-1, beams.dimension), rows), nulls
        )
        for stored, values in ((self.found.total, energies.total), (self.found.signal, energies.signal)):
            stored[banks][bank[:, None], :, members[group]] = np.minimum(values, 1e30)
