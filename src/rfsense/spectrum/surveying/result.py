"""What a survey returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from rfsense.core.records import detail
from rfsense.core.result import Result
from rfsense.core.tables import Table
from rfsense.core.types import Array
from rfsense.spectrum.scanning.result import Overview
from rfsense.spectrum.surveying.likeness import Known


@dataclass(frozen=True, slots=True)
class Signal:
    """Transmissions that look alike, or a carrier.

    Attributes:
        low_hz: With `high_hz`, the band that holds 90% of a transmission's power, as offsets from the survey's
            centre frequency. A hopper's band spans all its channels.
        modulation: tone, ook, fsk, psk (with QAM), chirp, ofdm, fm or pulsed; None when unsure.
        symbol_rate: Symbols a second: sweeps for a chirp, pulses for pulsed. None when unsure.
        noise_like: Whether it is clear and long enough to show keying, and looks like filtered noise instead.
        deviation_hz: How far the frequency of fsk or fm swings to either side.
        pulse_width_s: The commonest length of an ook or pulsed signal's pulses, at half their amplitude.
        pulse_interval_s: The commonest time from the start of one pulse to that of the next.
        low99_hz: With `high99_hz`, the band that holds 99% of the power; None under 15 dB.
        count: How many transmissions were heard.
        period_s: The interval at which it repeats, even if some transmissions were lost; None if irregular.
        length_s: The median length of a transmission.
        duty: The fraction of the time for which it was on, while its band was being recorded.
        first_s: Its first start on the survey's clock, as `last_s` is its last end.
        snr_db: The median over its transmissions, in their own band, as is `power_dbfs`.
        power_dbm: `power_dbfs` plus the survey's `dbm_offset`, if one was given.
        carrier: Whether it was never seen to start or stop, in any recording that it is in.
        hops_hz: The centres of a hopper's channels; empty for any other signal.
        absolute_low_hz: With `absolute_high_hz`, the band on the air, if the centre frequency is known.
        first_time: With `last_time`, `first_s` and `last_s` as times of day, if the recordings have times.
        new: Whether the baseline lacks it; None without a baseline.
        emitter: The known transmitter that sent most of the bursts that were recognised or found strange.
        emitters: Every known transmitter that was recognised in it, the commonest first.
        strangers: How many of its bursts fitted no known transmitter; None without a model.
        whole_band: Only as first heard: the whole band has risen by `snr_db`, through a jammer at least as wide
            or through the receiver's own gain.
    """

    low_hz: float
    high_hz: float
    modulation: str | None
    symbol_rate: float | None
    noise_like: bool
    deviation_hz: float | None
    pulse_width_s: float | None
    pulse_interval_s: float | None
    low99_hz: float | None
    high99_hz: float | None
    count: int
    period_s: float | None
    length_s: float
    duty: float
    first_s: float
    last_s: float
    snr_db: float | None
    power_dbfs: float | None
    power_dbm: float | None
    carrier: bool
    hops_hz: tuple[float, ...]
    absolute_low_hz: float | None
    absolute_high_hz: float | None
    first_time: datetime | None
    last_time: datetime | None
    new: bool | None
    emitter: str | None
    emitters: tuple[str, ...]
    strangers: int | None
    whole_band: bool = False


@dataclass(frozen=True, slots=True)
class ChannelUse:
    """A channel, and the fraction of the time for which it was in use; None if no recording holds its centre."""

    low_hz: float
    high_hz: float
    occupancy: float | None
    absolute_low_hz: float | None
    absolute_high_hz: float | None


@dataclass(frozen=True, slots=True)
class Hour:
    """An hour of the day if the recordings have times, and else an hour of the survey's clock.

    Attributes:
        start_s: Its start on the survey's clock, which is negative if the first recording began within it.
        recorded_s: How much of it was recorded.
        occupancy: The fraction of that time for which any transmission was on. Carriers do not count.
        channels: The occupancy of each channel, as in `ChannelUse`.
    """

    start_s: float
    start_time: datetime | None
    recorded_s: float
    occupancy: float | None
    channels: tuple[float | None, ...]


@dataclass(frozen=True)
class Portrait:
    """The start of a transmission, centred on 0 Hz."""

    samples: Array
    sample_rate: float


@dataclass(frozen=True)
class Views:
    """What the page draws.

    Attributes:
        overview: The recording with the most transmissions, which is `source` and was tuned `shift_hz` above the
            survey's centre frequency.
        portraits: Each signal's strongest transmission, if the recording has samples.
        activity: Each signal's `(spans, 2)` of starts and ends, with the gaps closed that are too fine to draw.
    """

    overview: Overview
    source: str
    span_s: tuple[float, float]
    shift_hz: float
    portraits: tuple[Portrait | None, ...]
    activity: tuple[Array, ...]


@dataclass(frozen=True, kw_only=True)
class SurveyResult(Result):
    """The signals of one or many recordings, in order of frequency, with the carriers last.

    Attributes:
        channels: The occupancy of the channels that were asked for.
        hours: The occupancy in each hour in which something was recorded.
        sources: The recordings that were surveyed.
        left_out: Those that could not be.
        center_frequency: The first recording's tuning, from which every offset counts.
        start_time: The zero of the survey's clock, which is the earliest recording's start. If the first
            recording has no time it is None, and the clock runs through the recordings in the order given.
        duration_s: The recordings' total length.
        known: The baseline's signals and the new ones, which `save_baseline` keeps.
    """

    signals: Sequence[Signal]
    channels: Sequence[ChannelUse]
    hours: Sequence[Hour]
    sources: tuple[str, ...]
    left_out: tuple[str, ...] = ()
    center_frequency: float | None
    start_time: datetime | None
    duration_s: float
    pfa: float
    tests: int
    expected_false_alarms: float
    known: tuple[Known, ...] = detail()
    views: Views = detail()

    def headline(self) -> str:
        """How many signals come and go, how many stay on, and how many of all these are new."""
        carriers, new = (sum(bool(getattr(s, name)) for s in self.signals) for name in ("carrier", "new"))
        count = len(self.signals) - carriers
        where = self.sources[0] if len(self.sources) == 1 else f"{len(self.sources):,} recordings"
        steady = f" and {carriers:,} carrier{'s' * (carriers != 1)}" * bool(carriers)
        compared = f", {new:,} new" * any(signal.new is not None for signal in self.signals)
        return f"{where}: {count:,} signal{'s' * (count != 1)}{steady} in {self.duration_s:.6g} s{compared}"

    def facts(self) -> dict[str, object]:
        """How much was recorded, and how much was heard."""
        return {
            "Signals": len(self.signals),
            "Transmissions": sum(signal.count for signal in self.signals if not signal.carrier),
            "Recordings": len(self.sources),
            "Left out": len(self.left_out) or None,
            "Length (s)": self.duration_s,
            "Centre (Hz)": self.center_frequency,
            "Start": self.start_time and clock_time(self.start_time),
            "Expected false alarms": self.expected_false_alarms,
        }

    def display_tables(self, most: int) -> list[Table]:
        """The signals, the channels and, if there are several, the hours, in at most `most` rows each."""
        channels, hours = self.channels[:most], self.hours[:most]
        used: dict[str, list[object]] = {
            **_bands(channels, self.center_frequency),
            "occupancy %": [_percent(c.occupancy) for c in channels],
        }
        hourly: dict[str, list[object]] = {
            "hour": [clock_time(h.start_time) if h.start_time else round(h.start_s / 3600) for h in hours],
            "recorded s": [hour.recorded_s for hour in hours],
            "in use %": [_percent(hour.occupancy) for hour in hours],
        }
        tables = [signal_table(self.signals, self.center_frequency, most)]
        tables += [Table.of_columns("Channels", used, len(self.channels))] * bool(channels)
        return tables + [Table.of_columns("Hours", hourly, len(self.hours))] * (len(self.hours) > 1)


def signal_table(signals: Sequence[Signal], tuning: float | None, most: int) -> Table:
    """The first `most` signals for people, without the columns that none of them has."""
    shown = signals[:most]
    unit, scale = ("s", 1) if all(signal.length_s >= 1 for signal in shown) else ("ms", 1e3)
    columns: dict[str, list[object]] = {
        "signal": list(range(1, len(shown) + 1)),
        **_bands(shown, tuning),
        "modulation": [s.modulation for s in shown],
        "symbols/s": [
            _figure(s.symbol_rate, ",.0f" if (s.symbol_rate or 0) >= 100 else ".3g") for s in shown
        ],
        "count": [s.count for s in shown],
        f"length {unit}": [f"{scale * s.length_s:,.3f}" for s in shown],
        "period s": [_figure(s.period_s, ".5g") for s in shown],
        "duty %": [f"{100 * s.duty:.3g}" for s in shown],
        "SNR dB": [_figure(s.snr_db, ".1f") for s in shown],
        "dBm": [_figure(s.power_dbm, ".1f") for s in shown],
        "sender": [", ".join([*s.emitters, *["a stranger"] * bool(s.strangers)]) or None for s in shown],
        "note": [_note(s) for s in shown],
    }
    return Table.of_columns("Signals", columns, len(signals))


def clock_time(time: datetime) -> str:
    """A time to the second: in UTC if its zone is known, and else as it was logged."""
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if time.tzinfo else f"{time:%Y-%m-%d %H:%M:%S}"


def _bands(bands: Sequence[Signal | ChannelUse], tuning: float | None) -> dict[str, list[object]]:
    centres = [(band.low_hz + band.high_hz) / 2 for band in bands]
    widths: list[object] = [f"{(band.high_hz - band.low_hz) / 1e3:,.3f}" for band in bands]
    if tuning is None:
        return {"centre kHz": [f"{centre / 1e3:+.3f}" for centre in centres], "width kHz": widths}
    return {"centre MHz": [f"{(tuning + centre) / 1e6:.5f}" for centre in centres], "width kHz": widths}


def _figure(value: float | None, form: str) -> str | None:
    return None if value is None else format(value, form)


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{100 * share:.2f}"


def _note(signal: Signal) -> str | None:
    notes = ["NEW"] * bool(signal.new) + ["carrier"] * signal.carrier + ["noise-like"] * signal.noise_like
    notes += ["the whole band rose: a wide jammer, or the receiver's gain"] * signal.whole_band
    notes += [f"{len(signal.hops_hz)} hops"] * bool(signal.hops_hz)
    if signal.deviation_hz:
        notes.append(f"deviation {signal.deviation_hz / 1e3:.3g} kHz")
    if signal.pulse_width_s and signal.pulse_interval_s:
        notes.append(
            f"pulses of {1e3 * signal.pulse_width_s:.3g} ms every {1e3 * signal.pulse_interval_s:.4g} ms"
        )
    return ", ".join(notes) or None
