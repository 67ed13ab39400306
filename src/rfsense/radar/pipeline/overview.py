"""What a report draws, gathered segment by segment in bounded memory: maps, and the measured tail."""

from threading import Lock

import numpy as np

from rfsense.core.types import Array
from rfsense.radar.pipeline.beams import Beams
from rfsense.radar.pipeline.measurement import Cells
from rfsense.radar.pipeline.segments import Segment

_MOST_PIXELS = 384
#: The tail is counted at p = 10^(−step / STEPS_PER_DECADE).
STEPS_PER_DECADE = 8
_DECADES = 16
_CHUNK_TESTS = 1 << 17


class Overview:
    """Maps over position (range, or time for a single cell), Doppler and angle, and a count of the evidence.

    Attributes:
        power: ``(positions, dopplers)`` before any adaptation: the mean over blocks, strongest over angles.
        evidence: ``(positions, dopplers)``, the greatest −ln p.
        angle_power: ``(angles, dopplers)``, the mean over all cells.
        angle_evidence: ``(angles, dopplers)``, the greatest −ln p.
        over_time: Whether positions are blocks, not range cells.
        positions: How many range cells or blocks the maps' rows cover.
        highest_rate: The measured tail starts at this rate.
    """

    def __init__(self, ranges: int, blocks: int, shape: tuple[int, int], highest_rate: float = 1.0) -> None:
        self.highest_rate = highest_rate
        self.over_time = ranges == 1
        self.positions = blocks if self.over_time else ranges
        dopplers, angles = (min(size, _MOST_PIXELS) for size in shape)
        self.power, self.evidence = np.zeros((2, min(self.positions, _MOST_PIXELS), dopplers))
        self.angle_power, self.angle_evidence = np.zeros((2, angles, dopplers))
        self._counts = np.zeros(STEPS_PER_DECADE * _DECADES + 1, np.int64)
        self._lock = Lock()

    def __getstate__(self) -> dict[str, object]:
        """What drawing needs; the lock serves only `add`."""
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def exceedances(self) -> tuple[Array, Array]:
        """False-alarm probabilities, falling from just under 1, and how many tests passed each; −1 if unknown."""
        steps = np.arange(1, len(self._counts))
        rates, passed = 10.0 ** (-steps / STEPS_PER_DECADE), np.cumsum(self._counts[::-1])[::-1][1:]
        return rates, np.where(rates <= self.highest_rate * (1 + 1e-9), passed, -1)

    def add(self, segment: Segment, kept: Array, cells: Cells, beams: Beams, evidence: Array) -> None:
        """Take in a segment's `kept` cells, with their ``(banks, steering vectors, cells)`` evidence."""
        shape = (cells.lines, cells.length)
        by_line = segment.along_time != self.over_time
        first = (segment.blocks if self.over_time else segment.ranges).start
        rows = first + (np.arange(cells.lines) if by_line else kept)
        grid, others = beams.grid.shape, 2 if by_line else 1
        level: Array = np.zeros((grid[0] * grid[1], len(rows)), np.float32)  # RMS, as a power could overflow
        best: Array = np.zeros_like(level)
        spectra, evidence = beams.spectra(cells.prepared), evidence.reshape(-1, *shape)
        step, tested = max(1, _CHUNK_TESTS // len(cells.live)), beams.tested.ravel()
        for start in range(0, len(spectra), step):
            part = slice(start, start + step)
            amplitudes = np.abs(spectra[part]).reshape(-1, *shape)
            level[part] = np.sqrt(np.square(amplitudes, dtype=float).mean(axis=others))
            best[tested[part]] = evidence[part].max(axis=others)
            self.count(evidence[part])
        level, best = level.reshape(*grid, -1), best.reshape(*grid, -1)
        self.hold_maps(rows, np.square(level.max(axis=1).T, dtype=float), best.max(axis=1).T)
        rows = np.arange(grid[1]) * len(self.angle_power) // grid[1]
        self._hold(
            self.angle_power, rows, np.einsum("dap,dap->ad", level, level, dtype=float) / level.shape[2]
        )
        self._hold(self.angle_evidence, rows, best.max(axis=2).T)

    def hold_maps(self, positions: Array, power: Array, evidence: Array) -> None:
        """Keep the greatest of ``(positions, dopplers)`` maps, whose `positions` ascend."""
        rows = positions * len(self.power) // self.positions
        self._hold(self.power, rows, power)
        self._hold(self.evidence, rows, evidence)

    def count(self, evidence: Array) -> None:
        """Add tests to the measured tail."""
        steps = np.minimum(
            evidence.ravel() * np.float32(STEPS_PER_DECADE / np.log(10)), len(self._counts) - 1
        )
        counts = np.bincount(steps.astype(np.intp), minlength=len(self._counts))
        with self._lock:
            self._counts += counts

    def _hold(self, picture: Array, rows: Array, values: Array) -> None:
        """Keep the greatest of the `values` that fall on each pixel; `rows` ascend."""
        columns = np.arange(values.shape[1]) * picture.shape[1] // values.shape[1]
        for axis, pixels in enumerate((rows, columns)):
            if not np.diff(pixels).all():
                values = np.maximum.reduceat(values, np.flatnonzero(np.diff(pixels, prepend=-1)), axis=axis)
        rows = np.unique(rows)
        with self._lock:
            picture[rows] = np.maximum(picture[rows], values)
