"""Collect the detections and targets that the caller wants, and hand them over as they come."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.radar.hits import HIT, TARGET
from rfsense.radar.pipeline.cube import Cube
from rfsense.radar.pipeline.units import Units
from rfsense.radar.results import Detections, RadarResult
from rfsense.signals.steering_vectors import frequency_grid

MOST_DETECTIONS = 10_000_000
_FAR_ECHOES = 3


@dataclass(frozen=True)
class Gate:
    """The range `cells` and the Dopplers of interest: at least `slowest` cycles per pulse from zero."""

    cells: range
    slowest: float

    @classmethod
    def of(cls, cube: Cube, units: Units, span: tuple[float, float] | None, moving_only: bool) -> "Gate":
        """`span` is in metres or, if a cell's length is unknown, in cells."""
        cells = cube.tested_ranges
        if span is not None:
            start, step = (units.range_start, units.bin_length) if units.bin_length else (0, 1)
            low, high = (min(max((end - start) / step, -1), cube.ranges) for end in span)
            cells = range(max(math.ceil(low), cells.start), min(math.floor(high) + 1, cells.stop))
            if not cells:
                raise InputError(
                    f"no range cell lies from {span[0]:g} to {span[1]:g}; give a `range_m` that meets {start:g} to "
                    f"{start + step * (cube.ranges - 1):g} {'m' if units.bin_length else 'cells'}"
                )
        if moving_only and cube.pulses == 1:
            raise InputError(
                "a block of one pulse shows no movement; leave out `moving_only`, or check `axes`"
            )
        return cls(cells, 0.51 / cube.pulses * moving_only)


class Gatherer:
    """Takes hits on a grid of `shape`. Without `keep`, only `on_targets` sees them, and memory stays flat."""

    def __init__(
        self,
        shape: tuple[int, int],
        units: Units,
        gate: Gate,
        on_targets: Callable[[Detections], None] | None,
        keep: bool,
    ) -> None:
        self.shape, self.units, self.gate, self.on_targets, self.keep = shape, units, gate, on_targets, keep
        self._is_wanted = np.abs(frequency_grid(shape[0])) >= gate.slowest
        self._hits, self._targets = [np.empty(0, HIT)], [np.empty(0, TARGET)]
        self._count = 0

    def check_rate(self, expected: float) -> None:
        """Refuse a rate at which the false alarms alone could not be listed."""
        if expected > MOST_DETECTIONS:
            raise InputError(f"this gives over {MOST_DETECTIONS:,} detections; lower `pfa`")

    def add(self, hits: Array, targets: Array) -> None:
        """Take the hits and the targets of whole blocks, in the order of the blocks."""
        hits, targets = (each[self._inside(each)] for each in (hits, targets))
        if self.on_targets and len(targets):
            order = np.lexsort((-targets["snr"], targets["block"]))
            self.on_targets(Detections(targets[order], self.shape, self.units))
        if self.keep:
            self._hits.append(hits[: max(MOST_DETECTIONS - self._count, 0)])
            self._targets.append(targets)
            self._count += len(hits)

    def _inside(self, hits: Array) -> Array:
        cells = self.gate.cells
        is_near = (hits["range"] >= cells.start) & (hits["range"] < cells.stop)
        return np.asarray(is_near & self._is_wanted[hits["steering"] // self.shape[1]])

    def result(
        self, cube: Cube, *, tests: int, warnings: Sequence[str], by: str, **fields: Any
    ) -> RadarResult:
        """The result, with its targets in falling order of the field `by`, and only the gate's share of `tests`."""
        hits, targets = (np.concatenate(each, dtype=each[0].dtype) for each in (self._hits, self._targets))
        hits = hits.take(np.lexsort((hits["steering"], hits["range"], hits["block"])))
        targets = targets.take(np.lexsort((-targets["snr"], -targets[by])))
        notes = [*cube.recording.warnings, *cube.warnings, *warnings, *_mirror_warning(cube, targets)]
        if self._count > MOST_DETECTIONS:
            notes.append(
                f"only the first {MOST_DETECTIONS:,} detections are listed; the targets are complete"
            )
        return RadarResult(
            source=cube.recording.source,
            tests=round(tests * self.share(cube)),
            detections=Detections(hits, self.shape, self.units),
            targets=Detections(targets, self.shape, self.units),
            ranges=cube.ranges,
            units=self.units,
            warnings=tuple(notes),
            **fields,
        )

    def share(self, cube: Cube) -> float:
        """The share of the cube's tests that lie inside the gate."""
        return float(len(self.gate.cells) / len(cube.tested_ranges) * self._is_wanted.mean())


def _mirror_warning(cube: Cube, targets: Array) -> list[str]:
    """Echoes weaken with range, so several that all lie in the far half hint at swapped I and Q."""
    if not cube.may_be_mirrored or not len(targets) or targets["range"].min() < cube.ranges / 2:
        return []
    if cube.recording.format != "dca1000" and len(np.unique(targets["range"] // 4)) < _FAR_ECHOES:
        return []
    return [
        "every target lies in the far half of the range axis; if they should be near, I and Q are swapped, "
        "which mirrors the range: give `swap_iq=True`"
    ]
