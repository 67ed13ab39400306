"""What a survey returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from rfsense.core.result import Result, detail
from rfsense.core.tables import Table
from rfsense.core.types import Array
from rfsense.spectrum.scanning.result import Overview


@dataclass(frozen=True, slots=True)
class Signal:
    """Transmissions that look alike, or a carrier.

    Attributes:
        low_hz: With `high_hz`, the band that holds 90% of a transmission's power, as offsets from the survey's
            centre frequency. A hopper's band spans all its channels.
        modulation: tone, ook, fsk, psk (with QAM), chirp, ofdm, fm or pulsed; None when unsure.
        symbol_rate: Symbols a second: sweeps for a chirp, pulses for pulsed. None when unsure.
        count: How many transmissions were heard.
        period_s: The interval at which it repeats, even if some transmissions were lost; None if irregular.
        length_s: The median length of a transmission.
        duty: The fraction of the time for which it was on, while its band was being recorded.
        first_s: Its first start on the survey's clock, as `last_s` is its last end.
        snr_db: The median over its transmissions, in their own band, as is `power_dbfs`.
        carrier: Whether it was on throughout each recording that it is in.
        hops_hz: The centres of a hopper's channels; empty for any other signal.
        absolute_low_hz: With `absolute_high_hz`, the band on the air, if the centre frequency is known.
        new: Whether the baseline lacks it; None without a baseline.
    """

    low_hz: float
    high_hz: float
    modulation: str | None
    symbol_rate: float | None
    count: int
    period_s: float | None
    length_s: float
    duty: float
    first_s: float
    last_s: float
    snr_db: float | None
    power_dbfs: float | None
    carrier: bool
    hops_hz: tuple[float, ...]
    absolute_low_hz: float | None
    absolute_high_hz: float | None
    new: bool | None


@dataclass(frozen=True, slots=True)
class ChannelUse:
    """A channel, and the fraction of the time for which it was in use; None if no recording holds its centre."""

    low_hz: float
    high_hz: float
    occupancy: float | None
    absolute_low_hz: float | None
    absolute_high_hz: float | None


@dataclass(frozen=True, slots=True)
class KnownSignal:
    """What a baseline keeps of a signal. Its band is on the air if the tuning was known, and else in offsets."""

    low_hz: float
    high_hz: float
    modulation: str | None
    symbol_rate: float | None


@dataclass(frozen=True)
class Portrait:
    """The start of a signal's strongest transmission, centred on 0 Hz. `signal` is its place in the list."""

    signal: int
    samples: Array
    sample_rate: float


@dataclass(frozen=True)
class Views:
    """What the page draws: the first recording, some signals, and each signal's `(starts and ends, 2)`."""

    overview: Overview
    overview_span_s: tuple[float, float]
    portraits: tuple[Portrait, ...]
    activity: tuple[Array, ...]


@dataclass(frozen=True, kw_only=True)
class SurveyResult(Result):
    """The signals of one or many recordings, in order of frequency.

    Attributes:
        channels: The occupancy of the channels that were asked for.
        sources: The recordings that were surveyed.
        center_frequency: The first recording's tuning, from which every offset counts.
        start_time: The zero of the survey's clock, if every recording has a time. Otherwise it is None, and
            the clock runs through the recordings in the order given.
        duration_s: The recordings' total length.
        known: The baseline's signals, which `save_baseline` keeps.
    """

    signals: Sequence[Signal]
    channels: Sequence[ChannelUse]
    sources: tuple[str, ...]
    center_frequency: float | None
    start_time: datetime | None
    duration_s: float
    pfa: float
    tests: int
    expected_false_alarms: float
    known: tuple[KnownSignal, ...] = detail()
    views: Views = detail()

    def headline(self) -> str:
        """How many signals there are, and how many of them are new."""
        count, new = len(self.signals), sum(bool(signal.new) for signal in self.signals)
        where = self.sources[0] if len(self.sources) == 1 else f"{len(self.sources):,} recordings"
        compared = f", {new:,} new" * any(signal.new is not None for signal in self.signals)
        return f"{where}: {count:,} signal{'s' * (count != 1)} in {self.duration_s:.6g} s{compared}"

    def facts(self) -> dict[str, object]:
        """How much was recorded, and how much was heard."""
        return {
            "Signals": len(self.signals),
            "Transmissions": sum(signal.count for signal in self.signals if not signal.carrier),
            "Recordings": len(self.sources),
            "Length (s)": self.duration_s,
            "Centre (Hz)": self.center_frequency,
            "Expected false alarms": self.expected_false_alarms,
        }

    def display_tables(self, most: int) -> list[Table]:
        """The signals and the channels, in at most `most` rows each."""
        signals, channels = self.signals[:most], self.channels[:most]
        columns: dict[str, list[object]] = {
            "signal": list(range(1, len(signals) + 1)),
            **self._bands(signals),
            "modulation": [s.modulation or "unsure" for s in signals],
            "symbols/s": [_figure(s.symbol_rate, ",.0f") for s in signals],
            "count": [s.count for s in signals],
            "length ms": [f"{1e3 * s.length_s:.3f}" for s in signals],
            "period s": [_figure(s.period_s, ".5g") for s in signals],
            "duty %": [f"{100 * s.duty:.3g}" for s in signals],
            "SNR dB": [_figure(s.snr_db, ".1f") for s in signals],
            "note": [_note(s) for s in signals],
        }
        used = [_figure(None if c.occupancy is None else 100 * c.occupancy, ".2f") for c in channels]
        occupancy = Table.of_columns(
            "Channels", {**self._bands(channels), "occupancy %": used}, len(self.channels)
        )
        return [Table.of_columns("Signals", columns, len(self.signals))] + [occupancy] * bool(channels)

    def _bands(self, bands: Sequence[Signal | ChannelUse]) -> dict[str, list[object]]:
        centres, tuning = [(band.low_hz + band.high_hz) / 2 for band in bands], self.center_frequency
        widths: list[object] = [f"{(band.high_hz - band.low_hz) / 1e3:.3f}" for band in bands]
        if tuning is None:
            return {"centre kHz": [f"{centre / 1e3:+.3f}" for centre in centres], "width kHz": widths}
        return {"centre MHz": [f"{(tuning + centre) / 1e6:.5f}" for centre in centres], "width kHz": widths}


def _figure(value: float | None, form: str) -> str | None:
    return None if value is None else format(value, form)


def _note(signal: Signal) -> str | None:
    notes = {"NEW": signal.new, "carrier": signal.carrier, f"{len(signal.hops_hz)} hops": signal.hops_hz}
    return ", ".join(note for note, holds in notes.items() if holds) or None
