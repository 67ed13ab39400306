"""Metres, metres a second, degrees and seconds, as far as the radar's parameters give them."""

from dataclasses import dataclass

from rfsense.core.units import LIGHT_SPEED
from rfsense.radar.pipeline.cube import Cube


@dataclass(frozen=True)
class Units:
    """The size of one step along each axis; None where it is unknown.

    Attributes:
        range_start: Metres to range cell 0.
        bin_length: Metres per range cell.
        speed: Metres a second at a Doppler of one cycle per pulse.
        element_spacing: Wavelengths between antennas.
        block_s: Seconds per block, if blocks follow each other without a gap.
    """

    range_start: float = 0.0
    bin_length: float | None = None
    speed: float | None = None
    element_spacing: float | None = None
    block_s: float | None = None

    @classmethod
    def of(cls, cube: Cube) -> "Units":
        """The recording's sample rate is that of fast time or, without a range axis, the pulse rate."""
        radar, rate = cube.radar, cube.recording.sample_rate
        prf, bin_length = radar.prf, radar.bin_length
        if "range" not in cube.axes:
            prf = prf or rate
        elif bin_length is None and rate and not radar.fmcw:
            bin_length = LIGHT_SPEED / (2 * rate)
        elif bin_length is None and rate and radar.chirp_slope:
            bin_length = LIGHT_SPEED * rate / (2 * radar.chirp_slope * cube.fast_time)
        carrier = radar.center_frequency or cube.recording.center_frequency
        speed = LIGHT_SPEED / carrier * prf / 2 if prf and carrier else None
        block_s = cube.pulses / prf if prf and cube.blocks == cube.blocks_per_frame else None
        return cls(radar.range_start, bin_length, speed, radar.element_spacing, block_s)
