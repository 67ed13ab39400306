"""What a scan returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from rfsense.core.records import detail
from rfsense.core.result import DetectionResult
from rfsense.core.tables import Table
from rfsense.core.types import Array

#: A carrier that is heard for this share of a recording is on throughout.
_THROUGHOUT = 0.99


@dataclass(frozen=True, slots=True)
class Event:
    """A transmission or a carrier.

    Attributes:
        start_s: Seconds from the start of the recording, as is `end_s`.
        low_hz: With `high_hz`, the band that holds 90% of its power, as offsets from the centre frequency.
        snr_db: Its mean power over that of the noise in its own band; None if the recording has no noise.
        power_dbfs: Its mean power against a tone at full scale, if the file says what full scale is.
        absolute_low_hz: With `absolute_high_hz`, the band on the air, if the centre frequency is known.
        start_time: When it began, if the recording has a time. That of a log of sweeps has no zone.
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
    """A rise of the whole band, taken for the receiver's own."""

    start_s: float
    step_db: float


@dataclass(frozen=True)
class CloseUp:
    """An event's surroundings at its own scale: decibels over the noise, `(bins, frames)`.

    `extent` is their start and end in seconds, and their lower and upper edge in hertz.
    """

    event: Event
    extent: tuple[float, float, float, float]
    snr_db: Array


@dataclass(frozen=True)
class Overview:
    """A recording in at most a few thousand columns, for drawing. Powers are per bin, in decibels."""

    edges_hz: Array
    spectrogram_db: Array
    steady_db: Array
    floor_db: Array
    is_dbfs: bool
    close_ups: tuple[CloseUp, ...]


@dataclass(frozen=True, kw_only=True)
class ScanResult(DetectionResult[Event]):
    """The transmissions of a capture in order of starting, and everything that was seen but set apart.

    Attributes:
        sample_rate: Samples a second; None for a log of sweeps.
        carriers: What was never seen to start or stop, the receiver's DC offset and spurs included.
        folded: What a stronger event caused.
        impulses: Stray clicks.
        gain_steps: Rises of the whole band that were taken for the receiver's gain.
        filtered: How many events the band, duration and SNR filters left out.
        noise_dbfs: The noise in the whole band.
    """

    sample_rate: float | None
    center_frequency: float | None
    duration_s: float
    noise_dbfs: float | None
    carriers: Sequence[Event]
    folded: Sequence[Folded]
    impulses: Sequence[Impulse]
    gain_steps: Sequence[GainStep]
    filtered: int
    overview: Overview = detail()

    def found(self) -> str:
        """How many transmissions there are, and how many signals that never stop."""
        count, steady = len(self.detections), len(self.carriers)
        carriers = f" and {steady:,} carrier{'s' * (steady != 1)}" if steady else ""
        return f"{count:,} transmission{'s' * (count != 1)}{carriers} in {self.duration_s:.6g} s"

    def facts(self) -> dict[str, object]:
        """The recording's length, tuning and noise, and how many transmissions it holds."""
        return {
            "Transmissions": len(self.detections),
            "Length (s)": self.duration_s,
            "Sample rate (S/s)": self.sample_rate,
            "Centre (Hz)": self.center_frequency,
            "Noise (dBFS)": self.noise_dbfs,
        }

    def display_tables(self, most: int) -> list[Table]:
        """The transmissions, the carriers, and how much was set apart, in at most `most` rows each."""
        tables = [event_table("Transmissions", self.detections, most)]
        tables += [carrier_table(self, most)] * bool(self.carriers)
        counts = {
            "folded into a stronger event": len(self.folded),
            "impulses": len(self.impulses),
            "gain steps": len(self.gain_steps),
            "outside the filters": self.filtered,
        }
        asides = Table.of_columns("Set apart", {name: [count or None] for name, count in counts.items()})
        return tables + [asides] * bool(asides.header)


def carrier_table(result: ScanResult, most: int) -> Table:
    """The first `most` carriers, with times if any was heard for only a part of the recording."""
    is_partial = any(c.end_s - c.start_s < _THROUGHOUT * result.duration_s for c in result.carriers)
    caption = "Carriers, and when each was heard" if is_partial else "Carriers, on throughout"
    return event_table(caption, result.carriers, most, times=is_partial)


def event_table(caption: str, events: Sequence[Event], most: int, times: bool = True) -> Table:
    """The first `most` events for people, without the columns that the recording does not give."""
    columns: dict[str, Callable[[Any], str]] = {
        "UTC": lambda e: _stamp(e.start_time.astimezone(UTC)) if e.start_time and e.start_time.tzinfo else "",
        "logged at": lambda e: _stamp(e.start_time) if e.start_time and not e.start_time.tzinfo else "",
        "start s": lambda e: f"{e.start_s:.6f}",
        "length ms": lambda e: f"{1e3 * (e.end_s - e.start_s):.3f}",
        "low kHz": lambda e: f"{e.low_hz / 1e3:+.3f}",
        "high kHz": lambda e: f"{e.high_hz / 1e3:+.3f}",
        "centre MHz": lambda e: (
            "" if e.absolute_low_hz is None else f"{(e.absolute_low_hz + e.absolute_high_hz) / 2e6:.5f}"
        ),
        "SNR dB": lambda e: "" if e.snr_db is None else f"{e.snr_db:.1f}",
        "dBFS": lambda e: "" if e.power_dbfs is None else f"{e.power_dbfs:.1f}",
        "cause": lambda e: getattr(e, "cause", ""),
    }
    shown = list(columns.items())[0 if times else 4 :]
    cells = {name: [cell(event) or None for event in events[:most]] for name, cell in shown}
    return Table.of_columns(caption, cells, len(events))


def _stamp(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S.%f}"[:-3]
