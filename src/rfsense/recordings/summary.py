"""What a recording holds, as `rfsense info` prints it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

from rfsense.core.result import Result
from rfsense.core.tables import Table
from rfsense.recordings.opening import RecordingLike, as_recording
from rfsense.recordings.recording import Capture

_BLOCK_SAMPLES = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Summary(Result):
    """A recording's description. ``samples`` is the length of the last axis, and ``metadata`` its scalars."""

    source: str
    format: str
    variable: str | None
    shape: tuple[int, ...]
    dtype: str
    stored_as: str
    samples: int
    sample_rate: float | None
    center_frequency: float | None
    duration_s: float | None
    start_time: datetime | None
    captures: tuple[Capture, ...]
    annotations: int | None
    metadata: dict[str, str | int | float]

    _IS_ONE_ROW: ClassVar[bool] = True

    def headline(self) -> str:
        return self.source

    def facts(self) -> dict[str, object]:
        tuning = self.center_frequency
        kind = f"real {self.dtype}" if self.dtype.startswith("float") else self.dtype
        facts = {
            "format": f"{self.format}, stored as {self.stored_as}",
            "variable": self.variable,
            "shape": f"{' x '.join(f'{size:,}' for size in self.shape)}, {kind}",
            "sample rate": f"{self.sample_rate:,.12g} Hz" if self.sample_rate else "unknown",
            "centre frequency": "unknown" if tuning is None else f"{tuning:,.12g} Hz",
            "duration": self.duration_s and f"{self.duration_s:.6g} s",
            "start": self.start_time and self.start_time.isoformat(),
            "captures": len(self.captures) if len(self.captures) > 1 else None,
            "annotations": self.annotations,
        }
        return {label: value for label, value in facts.items() if value}

    def display_tables(self, most: int) -> list[Table]:
        rows = list(self.metadata.items())
        return [Table("Metadata", ("name", "value"), rows[:most], len(rows))] if rows else []


def info(recording: RecordingLike) -> Summary:
    """Describe a recording. A pipe is read to its end, to count its samples.

    Args:
        recording: What `open` returns, a path, or an array ``(..., channels, samples)``.

    Returns:
        Its format, shape, rate and tuning, and the file's other single values.

    Example:
        >>> import numpy as np, rfsense
        >>> rfsense.recordings.info(np.zeros((4, 100), np.complex64)).samples
        100
    """
    recording = as_recording(recording, sweeps=True)
    shape = recording.shape
    if recording.samples is None:
        shape = (sum(len(block) for block in recording.blocks(_BLOCK_SAMPLES, raw=True)),)
    return Summary(
        source=recording.source,
        format=recording.format,
        variable=recording.variable,
        shape=shape,
        dtype=recording.dtype.name,
        stored_as=recording.store.dtype.name + " I/Q pairs" * recording.is_iq,
        samples=shape[-1],
        sample_rate=recording.sample_rate,
        center_frequency=recording.center_frequency,
        duration_s=shape[-1] / recording.sample_rate if recording.sample_rate else None,
        start_time=recording.start_time,
        captures=recording.captures,
        annotations=len(recording.sigmf["annotations"]) if recording.sigmf else None,
        metadata={
            name: value for name, value in recording.metadata.items() if isinstance(value, str | int | float)
        },
        warnings=tuple(recording.warnings),
    )
