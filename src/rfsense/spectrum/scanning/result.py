"""What a scan returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from rfsense.core.result import DetectionResult, detail
from rfsense.core.types import Array


@dataclass(frozen=True, slots=True)
class Event:
    """A transmission or a carrier.

    Attributes:
        start_s: Seconds from the start of the recording, as is `end_s`.
        low_hz: With `high_hz`, the band that holds 90% of its power, as offsets from the centre frequency.
        snr_db: Its mean power over that of the noise in its own band; None if the recording has no noise.
        power_dbfs: Its mean power against a tone at full scale, if the file says what full scale is.
        absolute_low_hz: With `absolute_high_hz`, the band on the air, if the centre frequency is known.
        start_time: When it began, if the recording has a time.
        clipped: Whether the receiver was overloaded meanwhile.
    """

    start_s: float
    end_s: float
    low_hz: float
    high_hz: float
    snr_db: float | None
    power_dbfs: float | None
    absolute_low_hz: float | None
    absolute_high_hz: float | None
    start_time: datetime | None
    clipped: bool


@dataclass(frozen=True, slots=True)
class Folded(Event):
    """A by-product of a stronger event. `cause` is clipping, image, harmonic, splatter or tail."""

    cause: str


@dataclass(frozen=True, slots=True)
class Impulse:
    """A click that belongs to no train, and its power over the background's."""

    start_s: float
    end_s: float
    snr_db: float


@dataclass(frozen=True, slots=True)
class GainStep:
    """A lasting rise of the whole band, taken for the receiver's own."""

    start_s: float
    step_db: float


@dataclass(frozen=True)
class Overview:
    """A recording in at most a few thousand columns, for drawing. Powers are per bin, in decibels."""

    edges_hz: Array
    spectrogram_db: Array
    steady_db: Array
    floor_db: Array
    is_dbfs: bool


@dataclass(frozen=True, kw_only=True)
class ScanResult(DetectionResult[Event]):
    """The transmissions of a capture in order of starting, and everything that was seen but set apart.

    Attributes:
        carriers: What is on throughout, the receiver's DC offset and spurs included.
        folded: What a stronger event caused.
        impulses: Stray clicks.
        gain_steps: Lasting rises of the whole band by 6 dB or more.
        filtered: How many events the band and duration filters left out.
        noise_dbfs: The noise in the whole band.
    """

    sample_rate: float
    center_frequency: float | None
    duration_s: float
    noise_dbfs: float | None
    carriers: Sequence[Event]
    folded: Sequence[Folded]
    impulses: Sequence[Impulse]
    gain_steps: Sequence[GainStep]
    filtered: int
    overview: Overview = detail()


def event_table(events: Sequence[Event], times: bool = True) -> tuple[list[str], list[list[str]]]:
    """A header and rows of text for people, without the columns that the recording does not give."""
    columns: dict[str, Callable[[Any], str]] = {
        "UTC": lambda e: f"{e.start_time.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}"[:-3] if e.start_time else "",
        "start s": lambda e: f"{e.start_s:.6f}",
        "length ms": lambda e: f"{1e3 * (e.end_s - e.start_s):.3f}",
        "low kHz": lambda e: f"{e.low_hz / 1e3:+.2f}",
        "high kHz": lambda e: f"{e.high_hz / 1e3:+.2f}",
        "centre MHz": lambda e: (
            "" if e.absolute_low_hz is None else f"{(e.absolute_low_hz + e.absolute_high_hz) / 2e6:.5f}"
        ),
        "SNR dB": lambda e: "" if e.snr_db is None else f"{e.snr_db:.1f}",
        "dBFS": lambda e: "" if e.power_dbfs is None else f"{e.power_dbfs:.1f}",
        "cause": lambda e: getattr(e, "cause", ""),
    }
    cells = {
        name: [cell(event) for event in events] for name, cell in list(columns.items())[0 if times else 3 :]
    }
    header = [name for name, column in cells.items() if any(column)]
    return header, [list(row) for row in zip(*(cells[name] for name in header), strict=True)]
