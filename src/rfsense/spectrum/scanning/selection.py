"""What the caller of a scan asks for, and which events they want."""

import math
from dataclasses import dataclass
from typing import Literal

from rfsense.core.checks import resolve_pfa
from rfsense.core.errors import InputError
from rfsense.spectrum.scanning.result import Event

DEFAULT_PFA = 1e-6


@dataclass(frozen=True)
class Selection:
    """Keep events that touch `band_hz`, last as `duration_s` allows and reach `min_snr_db`; None keeps all.

    A band is read as offsets from the centre frequency, or as frequencies on the air if the centre frequency
    is known and only that reading touches the recording.
    """

    band_hz: tuple[float, float] | None = None
    duration_s: tuple[float, float] | None = None
    min_snr_db: float | None = None

    def __post_init__(self) -> None:
        for name, ends in (("`band_hz`", self.band_hz), ("`duration_s`", self.duration_s)):
            if ends is not None and not ends[0] < ends[1]:
                raise InputError(f"{name} takes a lower and then a higher limit, not {ends}")
        if self.min_snr_db is not None and math.isnan(self.min_snr_db):
            raise InputError("`min_snr_db` must be a number of decibels")

    def is_absolute(self, sample_rate: float, centres: list[float | None]) -> bool:
        """Whether the band is given on the air. A band that misses the recording either way is refused."""
        low, high = self.band_hz or (-math.inf, math.inf)
        half = sample_rate / 2
        offsets_fit = low < half and high > -half
        on_air = any(c is not None and low < c + half and high > c - half for c in centres)
        if not offsets_fit and not on_air:
            raise InputError(
                f"`band_hz` {low:g}:{high:g} lies outside the recording, which spans ±{half:g} Hz; give offsets from "
                "the centre, or frequencies on the air together with the right `center_frequency`"
            )
        return on_air and (not offsets_fit or half < high < math.inf)

    def in_band(self, event: Event, is_absolute: bool) -> bool:
        """Whether the event touches the band."""
        low, high = (
            (event.absolute_low_hz, event.absolute_high_hz) if is_absolute else (event.low_hz, event.high_hz)
        )
        if self.band_hz is None or low is None or high is None:
            return True
        return low < self.band_hz[1] and high > self.band_hz[0]

    def keeps(self, event: Event, is_absolute: bool) -> bool:
        """Whether the event passes every filter. One without an SNR, for want of noise, is strong enough."""
        shortest, longest = self.duration_s or (0, math.inf)
        is_strong = self.min_snr_db is None or event.snr_db is None or event.snr_db >= self.min_snr_db
        return (
            is_strong
            and shortest <= event.end_s - event.start_s <= longest
            and self.in_band(event, is_absolute)
        )


@dataclass(frozen=True)
class Request:
    """The options of `scan`, which explains them."""

    pfa: float | None = None
    false_alarms_per_hour: float | None = None
    bridge_s: float | Literal["auto"] = "auto"
    resolution_hz: float | None = None
    selection: Selection = Selection()
    channel: int | None = None
    keep: bool = True

    def pfa_at(self, tests_per_second: float) -> float:
        """The false-alarm probability of one test."""
        return resolve_pfa(self.pfa, self.false_alarms_per_hour, tests_per_second, DEFAULT_PFA)
