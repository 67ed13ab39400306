"""A picture of a log of sweeps, of bounded size however long and wide the log is."""

import numpy as np

from rfsense.core.types import Array
from rfsense.core.units import to_db
from rfsense.recordings.formats.sweep_logs import Plan
from rfsense.spectrum.scanning.result import Overview

_ROWS, _COLUMNS = 1024, 1024


class Waterfall:
    """Averages sweeps into rows of equal time over the first plan's range, and merges pairs when they run out."""

    def __init__(self, plan: Plan, middle: float) -> None:
        low, high = plan.bands[0][0], plan.bands[-1][1]
        self._edges = np.linspace(low, high, min(round((high - low) / plan.step), _COLUMNS) + 1)
        self._middle, self._row_s, self._end_s = middle, 0.0, 0.0
        self._sums = np.zeros((_ROWS, 2, len(self._edges) - 1))
        self._noise = np.zeros((2, 2, len(self._edges) - 1))

    def add(self, plan: Plan, levels: Array, starts: Array, ends: Array) -> None:
        """Take `(sweeps, bins)` in decibels, with the seconds at which each starts and ends."""
        self._row_s, self._end_s = self._row_s or float(np.median(ends - starts)) / 4, float(ends[-1])
        while self._end_s >= _ROWS * self._row_s:
            self._row_s *= 2
            self._sums[: _ROWS // 2] = self._sums[::2] + self._sums[1::2]
            self._sums[_ROWS // 2 :] = 0
        pooled = self._pooled(plan, np.exp(levels * (np.log(10) / 10)))
        for sums, start, end in zip(pooled, starts / self._row_s, ends / self._row_s, strict=True):
            first = min(round(start), _ROWS - 1)
            self._sums[first : max(round(end), first + 1)] += sums

    def keep_noise(self, plan: Plan, steady: Array, floor: Array) -> None:
        """Take the latest steady spectrum and the floor under it."""
        pooled = self._pooled(plan, np.array([steady, floor]))
        self._noise = np.where(pooled[:, 1:] > 0, pooled, self._noise)

    def overview(self) -> Overview:
        """The picture. What was never swept is minus infinity."""
        picture = _means_db(self._sums[: max(round(self._end_s / self._row_s), 1)])
        steady, floor = _means_db(self._noise)
        return Overview(self._edges - self._middle, picture, steady, floor, False, ())

    def _pooled(self, plan: Plan, power: Array) -> Array:
        """The sums and the counts of each row's known cells in each column, `(rows, 2, columns)`."""
        bounds = plan.centres.searchsorted(self._edges)
        used, pooled = np.flatnonzero(np.diff(bounds)), np.zeros((len(power), 2, len(bounds) - 1))
        if len(used):
            power = power[:, : bounds[-1]]
            for kind, cells in enumerate((np.nan_to_num(power), ~np.isnan(power))):
                pooled[:, kind, used] = np.add.reduceat(cells, bounds[used], axis=1, dtype=float)
        return pooled


def _means_db(pooled: Array) -> Array:
    return np.asarray(to_db(pooled[:, 0] / pooled[:, 1].clip(min=1)), np.float32)
