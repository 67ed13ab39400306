"""What `rfsense.radar.detect` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, overload

import numpy as np

from rfsense.core.result import DetectionResult, detail, public_fields, to_json
from rfsense.core.tables import Table
from rfsense.core.types import Array
from rfsense.core.units import to_db
from rfsense.radar.pipeline.beams import Grid
from rfsense.radar.pipeline.overview import Overview
from rfsense.radar.pipeline.units import Units

#: How a detection is stored: `steering` is a flat index into the grid, and `evidence` is −ln p.
HIT = np.dtype(
    [
        ("block", "i8"),
        ("range", "i8"),
        ("steering", "i4"),
        ("statistic", "f4"),
        ("evidence", "f4"),
        ("snr", "f4"),
    ]
)
_CHUNK = 1 << 14


@dataclass(frozen=True, slots=True)
class Detection:
    """One test over its threshold. A field that is unknown or does not apply is None.

    Attributes:
        range: The range cell, counted from 0.
        block: The block of pulses, counted from 0.
        doppler: Cycles per pulse.
        spatial_frequency: Cycles per element.
        statistic: The method's statistic; after recalibration, −ln `p_value`.
        p_value: The probability of so large a statistic without a target.
        snr_db: The filter's output over that of its training cells.
        velocity_m_s: Radial speed, with the sign of `doppler`.
        angle_deg: From broadside; None if no real direction has this spatial frequency.
        start_s: When the block starts.
    """

    range: int
    block: int
    doppler: float | None
    spatial_frequency: float | None
    statistic: float
    p_value: float
    snr_db: float
    range_m: float | None
    velocity_m_s: float | None
    angle_deg: float | None
    start_s: float | None


class Detections(Sequence[Detection]):
    """A sequence of `Detection` that is stored as arrays, so that millions of them stay small."""

    def __init__(self, hits: Array, grid: Grid, units: Units) -> None:
        self._hits, self._grid, self._units = hits, grid, units

    def columns(self) -> dict[str, Array]:
        """Each field as an array, NaN where a `Detection` has None. `pandas.DataFrame` takes it as it is."""
        hits, grid, units = self._hits, self._grid, self._units
        doppler, angle = (
            values[index] if len(values) > 1 else np.full(len(hits), np.nan)
            for values, index in zip(
                (grid.dopplers, grid.spatial_frequencies),
                np.unravel_index(hits["steering"], grid.shape),
                strict=True,
            )
        )
        with np.errstate(invalid="ignore"):
            angle_deg = np.rad2deg(np.arcsin(angle / (units.element_spacing or np.nan)))
        return {
            "range": hits["range"],
            "block": hits["block"],
            "doppler": doppler,
            "spatial_frequency": angle,
            "statistic": hits["statistic"].astype(float),
            "p_value": np.exp(-np.minimum(hits["evidence"], 700, dtype=float)),
            "snr_db": to_db(np.maximum(hits["snr"], 1e-30, dtype=float)).round(2),
            "range_m": units.range_start + hits["range"] * (units.bin_length or np.nan),
            "velocity_m_s": doppler * (units.speed or np.nan),
            "angle_deg": angle_deg,
            "start_s": hits["block"] * (units.block_s or np.nan),
        }

    def __len__(self) -> int:
        return len(self._hits)

    @overload
    def __getitem__(self, index: int) -> Detection: ...
    @overload
    def __getitem__(self, index: slice) -> "Detections": ...
    def __getitem__(self, index: int | slice) -> "Detection | Detections":
        if isinstance(index, slice):
            return Detections(self._hits[index], self._grid, self._units)
        position = range(len(self))[index]
        return next(iter(self[position : position + 1]))

    def __iter__(self) -> Iterator[Detection]:
        for start in range(0, len(self), _CHUNK):
            columns = self[start : start + _CHUNK].columns().values()
            yield from map(Detection, *(np.where(np.isnan(c), None, c).tolist() for c in columns))  # type: ignore[call-overload]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self)) if len(self) < 4 else f"<{len(self):,} detections, first {self[0]}>"

    def json_parts(self) -> Iterator[str]:
        """The members of a JSON array, in runs. Going through dictionaries would take five times as long."""
        for start in range(0, len(self), _CHUNK):
            columns = self[start : start + _CHUNK].columns()
            known = {name: values for name, values in columns.items() if not np.isnan(values).all()}
            fields = (f'"{name}": {"%r" if name in known else "null"}' for name in public_fields(Detection))
            row = "{" + ", ".join(fields) + "}"
            rows = zip(*(values.tolist() for values in known.values()), strict=True)
            yield ", " * bool(start) + ", ".join(map(row.__mod__, rows)).replace(": nan", ": null")


@dataclass(frozen=True)
class Setup:
    """How the tests were made; `Processing` has the meanings. Bins and beams are None at full dimension."""

    cpi: int
    dimension: int
    doppler_bins: int | None
    beams: int | None
    training_cells: int
    guard_cells: int
    spacing: int
    shared_cells: int
    train_along: str
    estimator: str | None
    recalibrate: bool
    training: str | None


@dataclass(frozen=True)
class MeasuredRate:
    """How many tests, targets included, passed the threshold for `pfa`."""

    pfa: float
    passed: int
    expected: float


@dataclass(frozen=True, kw_only=True)
class RadarResult(DetectionResult[Detection]):
    """Every test over its threshold, in order of block and range, and their peaks.

    Attributes:
        targets: The detections that beat their neighbours in range, Doppler and angle, strongest first.
        ranges: Range cells in the data.
        blocks: Blocks of pulses in the data.
        steering_vectors: Tests of each cell and block.
        measured_rates: The measured tail at each power of ten for which the data expects ten tests or more.
        overview: Maps and the finer tail, for drawing.
    """

    detections: Detections
    targets: Detections
    ranges: int
    blocks: int
    steering_vectors: int
    setup: Setup
    measured_rates: tuple[MeasuredRate, ...]
    units: Units = detail()
    overview: Overview = detail()

    def found(self) -> str:
        targets, detections = len(self.targets), len(self.detections)
        return (
            f"{targets:,} target{'s' * (targets != 1)} from {detections:,} detection{'s' * (detections != 1)}"
        )

    def display_tables(self, most: int) -> list[Table]:
        """The strongest targets, without the columns that cannot tell them apart."""
        idle = ["range", "range_m"] * (self.ranges == 1) + ["block", "start_s"] * (self.blocks == 1)
        columns = {
            name: cells.tolist() for name, cells in self.targets[:most].columns().items() if name not in idle
        }
        return [Table.of_columns("Targets, strongest first", columns, len(self.targets))] * bool(self.targets)

    def to_json(self) -> str:
        bare: Any = {"detections": (), "targets": ()}
        text, rest = to_json(replace(self, **bare)).split('"detections": [], "targets": [', 1)
        detections, targets = self.detections.json_parts(), self.targets.json_parts()
        for part in chain(['"detections": ['], detections, ['], "targets": ['], targets, [rest]):
            text += part  # grows in place, where a join would hold everything twice
        return text
