"""What `rfsense.radar.detect` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, overload

import numpy as np

from rfsense.core.files import write_csv
from rfsense.core.records import detail, public_fields, to_json
from rfsense.core.result import DetectionResult
from rfsense.core.tables import Table
from rfsense.core.types import Array, PathLike
from rfsense.core.units import to_db
from rfsense.radar.hits import TARGET
from rfsense.radar.pipeline.overview import Overview
from rfsense.radar.pipeline.units import Units
from rfsense.recordings.opening import input_paths
from rfsense.signals.steering_vectors import frequency_grid

_CHUNK = 1 << 14


@dataclass(frozen=True, slots=True)
class Detection:
    """One test over its threshold. A field that is unknown or does not apply is None.

    Indices and frequencies lie on the grid of tests. The physical units of a target lie between its points.

    Attributes:
        range: The range cell, counted from 0.
        block: The block of pulses, counted from 0.
        doppler: Cycles per pulse.
        spatial_frequency: Cycles per element.
        statistic: The method's statistic; after recalibration, −ln `p_value`.
        p_value: The probability of so large a statistic without a target.
        snr_db: The filter's output over that of its training cells.
        range_m: The distance.
        velocity_m_s: Radial speed, with the sign of `doppler`.
        angle_deg: Azimuth from broadside; None if no real direction has this spatial frequency.
        elevation_deg: Above the horizon, if the antennas stand at different heights.
        x_m: Across, to the side of positive angles.
        y_m: Along the broadside.
        z_m: Up.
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
    elevation_deg: float | None
    x_m: float | None
    y_m: float | None
    z_m: float | None
    start_s: float | None


class Detections(Sequence[Detection]):
    """A sequence of `Detection` that is stored as arrays, so that millions of them stay small."""

    def __init__(self, hits: Array, shape: tuple[int, int], units: Units) -> None:
        self._hits, self._shape, self._units = hits, shape, units

    def columns(self) -> dict[str, Array]:
        """Each field as an array, NaN where a `Detection` has None. `pandas.DataFrame` takes it as it is."""
        hits, units = self._hits, self._units
        doppler, across = (
            frequency_grid(size)[index] if size > 1 else np.full(len(hits), np.nan)
            for size, index in zip(self._shape, np.divmod(hits["steering"], self._shape[1]), strict=True)
        )
        fine = {"range_offset": np.zeros(len(hits)), "doppler": doppler, "across": across}
        if hits.dtype == TARGET:
            fine = {name: np.where(np.isnan(grid), grid, hits[name]) for name, grid in fine.items()}
        range_m = units.range_start + (hits["range"] + fine["range_offset"]) * (units.bin_length or np.nan)
        right, up = (
            each / (units.element_spacing or np.nan) for each in (fine["across"], hits["up"].astype(float))
        )
        with np.errstate(invalid="ignore"):
            ahead = np.sqrt(1 - right**2 - np.nan_to_num(up) ** 2)
            elevation = np.arcsin(up)
        return {
            "range": hits["range"],
            "block": hits["block"],
            "doppler": doppler,
            "spatial_frequency": across,
            "statistic": hits["statistic"].astype(float),
            "p_value": np.exp(-np.minimum(hits["evidence"], 700, dtype=float)),
            "snr_db": to_db(np.maximum(hits["snr"], 1e-30, dtype=float)).round(2),
            "range_m": range_m,
            "velocity_m_s": fine["doppler"] * (units.speed or np.nan),
            "angle_deg": np.rad2deg(np.arctan2(right, ahead)),
            "elevation_deg": np.rad2deg(elevation),
            "x_m": np.where(np.isnan(ahead), np.nan, range_m * right),
            "y_m": range_m * ahead,
            "z_m": range_m * up,
            "start_s": units.start_s(hits["block"]),
        }

    def in_time_order(self) -> "Detections":
        """The same, block after block."""
        return Detections(
            self._hits[np.argsort(self._hits["block"], kind="stable")], self._shape, self._units
        )

    def __len__(self) -> int:
        return len(self._hits)

    @overload
    def __getitem__(self, index: int) -> Detection: ...
    @overload
    def __getitem__(self, index: slice) -> "Detections": ...
    def __getitem__(self, index: int | slice) -> "Detection | Detections":
        if isinstance(index, slice):
            return Detections(self._hits[index], self._shape, self._units)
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
    """How the tests were made; `Processing` has the meanings. What does not apply is None.

    `chain` is ``frames`` for the default's FMCW chain, and ``cells`` where training cells are used.
    """

    chain: str
    cpi: int
    dimension: int
    doppler_bins: int | None = None
    beams: int | None = None
    training_cells: int | None = None
    guard_cells: int | None = None
    spacing: int | None = None
    shared_cells: int | None = None
    train_along: str | None = None
    estimator: str | None = None
    recalibrate: bool = False
    training: str | None = None
    window: str | None = None


@dataclass(frozen=True)
class MeasuredRate:
    """How many tests, targets included, passed the threshold for `pfa`."""

    pfa: float
    passed: int
    expected: float


@dataclass(frozen=True, kw_only=True)
class RadarResult(DetectionResult[Detection]):
    """Every test over its threshold, in order of block and range, and the targets that they make.

    Attributes:
        targets: One for each object and block, strongest first.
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

    def _method_name(self) -> str:
        return "FFT and CFAR" if self.setup.chain == "frames" else self.method

    def facts(self) -> dict[str, object]:
        return {"Targets": len(self.targets), "Detections": len(self.detections)}

    def display_tables(self, most: int) -> list[Table]:
        """The strongest targets, without the columns that cannot tell them apart."""
        idle = ["range", "range_m"] * (self.ranges == 1) + ["block", "start_s"] * (self.blocks == 1)
        columns = {
            name: cells.tolist() for name, cells in self.targets[:most].columns().items() if name not in idle
        }
        return (
            [Table.of_columns("Targets, strongest first", columns, len(self.targets))] if self.targets else []
        )

    def to_json(self) -> str:
        bare: Any = {"detections": (), "targets": ()}
        text, rest = to_json(replace(self, **bare)).split('"detections": [], "targets": [', 1)
        detections, targets = self.detections.json_parts(), self.targets.json_parts()
        for part in chain(['"detections": ['], detections, ['], "targets": ['], targets, [rest]):
            text += part  # grows in place, where a join would hold everything twice
        return text


#: The columns of `save_targets`.
CSV_HEADER = (
    "source",
    "block",
    "start_s",
    *(name for name in public_fields(Detection) if name not in ("block", "start_s")),
)


def save_targets(
    results: RadarResult | Sequence[RadarResult], path: PathLike, *, overwrite: bool = False
) -> None:
    """Write the targets as a CSV table in order of time, as a tracker reads them.

    Args:
        results: One result, or several, whose rows follow each other.
        path: The file. It has a row for each target: its source, and the fields of a `Detection`.
        overwrite: Replace a file that is not an earlier table of targets; False by default.
    """
    results = [results] if isinstance(results, RadarResult) else results
    rows = (
        (result.source, *(getattr(target, name) for name in CSV_HEADER[1:]))
        for result in results
        for target in result.targets.in_time_order()
    )
    inputs = [each for result in results if result.source for each in input_paths(result.source)]
    write_csv(path, CSV_HEADER, rows, inputs, overwrite)
