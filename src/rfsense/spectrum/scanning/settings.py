"""What every stage of a scan needs to know of the recording and of the caller's wishes."""

import math
from dataclasses import dataclass
from typing import Literal

from rfsense.core.checks import check_positive
from rfsense.core.errors import InputError
from rfsense.spectrum.scanning.conditioning import CLICK_SAMPLES

#: A gap under this many times the inverse bandwidth is keying. Wi-Fi leaves three times as much between
#: packets, and pulse-position codes about a quarter.
KEYING_GAP = 60
#: A pulse whose length times its bandwidth is under this is plain: too simple to carry a message.
PLAIN = 32
#: Over this, it is long enough to be a message of its own.
MESSAGE = 4 * PLAIN
#: The fewest pulses that make a train, or a code.
LEAST_PULSES = 8
#: A gap of so many plain pulses is keying too.
_PULSE_GAP = 10
#: Slower keying, as Morse is, leaves fewer between its letters.
_MORSE_GAP = 4
#: The pulse codes of sensors and remote controls leave no longer gap within a packet.
_LONGEST_CODE_GAP_S = 0.01
#: The shortest frames make a click look this many samples longer.
SMEAR = 24
#: No gap longer than this is keying, which also bounds how long a live event waits for more of itself.
LONGEST_WAIT_S = 0.3
#: Nothing counts with less than this share over the noise, since no real noise is known better.
NOISE_UNCERTAINTY = 0.1
#: The frame lengths, in samples.
SCALES = (16, 64, 256, 1024, 4096, 16384, 65536)
#: The scales at which the whole window is tested. The others are computed only around what these find.
SCREENED = (256, 4096)


@dataclass(frozen=True)
class Settings:
    """The settings of one scan.

    Attributes:
        bridge: The longest gap within an event, in samples, or None to follow the signal.
        scales: The frame lengths that may be used, of which `screened` are tested throughout.
    """

    sample_rate: float
    pfa: float
    bridge: float | None = None
    scales: tuple[int, ...] = SCALES
    screened: tuple[int, ...] = SCREENED
    is_real: bool = False

    @classmethod
    def of(
        cls,
        sample_rate: float,
        pfa: float,
        bridge_s: float | Literal["auto"],
        resolution_hz: float | None,
    ) -> "Settings":
        """Check the caller's settings and turn them into samples."""
        if bridge_s != "auto" and (isinstance(bridge_s, str) or not 0 <= bridge_s < math.inf):
            raise InputError(f"`bridge_s` must be 'auto', or 0 or more seconds, not {bridge_s!r}")
        bridge = None if bridge_s == "auto" else bridge_s * sample_rate
        if resolution_hz is None:
            return cls(sample_rate, pfa, bridge)
        check_positive(resolution_hz, "`resolution_hz`")
        size = 2 ** round(math.log2(sample_rate / resolution_hz))
        if not SCALES[0] <= size <= SCALES[-1]:
            raise InputError(
                f"`resolution_hz` must lie between {sample_rate / SCALES[-1]:.6g} and "
                f"{sample_rate / SCALES[0]:.6g} at this sample rate, not {resolution_hz:g}"
            )
        return cls(sample_rate, pfa, bridge, (size,), (size,))

    @property
    def longest_wait(self) -> float:
        """The most samples by which anything that belongs to an event can follow it."""
        return max(LONGEST_WAIT_S * self.sample_rate, self.bridge or 0)

    def keying(self, gap: float) -> float:
        """A gap that is judged by the lengths of pulses, limited to the longest that their codes use."""
        return min(gap, _LONGEST_CODE_GAP_S * self.sample_rate)

    def longest_gap(self, bandwidth: float, pulse: float) -> float:
        """The longest gap, in samples, within a transmission whose pulses have this bandwidth and length."""
        if self.bridge is not None:
            return self.bridge
        # A cheap transmitter's pulse chirps and splatters, so its length is a better unit than its band.
        gap = KEYING_GAP / bandwidth
        if pulse * bandwidth < PLAIN and pulse >= CLICK_SAMPLES + SMEAR:
            gap = max(self.keying(max(gap, _PULSE_GAP * pulse)), _MORSE_GAP * pulse)
        return min(gap, self.longest_wait)
