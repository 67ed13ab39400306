"""Metres, metres a second, degrees and seconds, as far as the radar's parameters give them."""

from dataclasses import dataclass

import numpy as np

from rfsense.core.types import Array
from rfsense.core.units import LIGHT_SPEED
from rfsense.radar.aperture import ELEMENT_SPACING
from rfsense.radar.pipeline.cube import Cube


@dataclass(frozen=True)
class Units:
    """The size of one step along each axis; None where it is unknown.

    Attributes:
        range_start: Metres to range cell 0.
        bin_length: Metres per range cell.
        speed: Metres a second at a Doppler of one cycle per pulse.
        element_spacing: Wavelengths between antennas.
        block_s: Seconds from one block of a frame to the next.
        frame_s: Seconds from one frame to the next; 0 if there is only one.
        blocks_per_frame: How many blocks each frame is cut into.
    """

    range_start: float = 0.0
    bin_length: float | None = None
    speed: float | None = None
    element_spacing: float | None = None
    block_s: float | None = None
    frame_s: float | None = None
    blocks_per_frame: int = 1

    @property
    def mean_block_s(self) -> float | None:
        """Seconds per block, with any pause between frames."""
        if self.frame_s is None:
            return None
        return self.frame_s / self.blocks_per_frame if self.frame_s else self.block_s

    def start_s(self, blocks: Array) -> Array:
        """When each of the `blocks` starts; NaN if that is unknown."""
        frames, within = np.divmod(blocks, self.blocks_per_frame)
        if self.frame_s is None or not self.mean_block_s:
            return np.full(len(blocks), np.nan)
        return np.asarray(frames * self.frame_s + np.where(within, within * (self.block_s or np.nan), 0))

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
        block_s = cube.pulses / prf if prf else None
        frame_s = 0.0 if cube.blocks == cube.blocks_per_frame else None
        if radar.frame_rate:
            frame_s = 1 / radar.frame_rate
        spacing = radar.element_spacing if radar.positions is None else ELEMENT_SPACING
        return cls(radar.range_start, bin_length, speed, spacing, block_s, frame_s, cube.blocks_per_frame)
