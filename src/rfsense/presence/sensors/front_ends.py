"""What each kind of sensor needs done to its frames before the tests, which are the same for all."""

import math
from dataclasses import dataclass

import numpy as np

from rfsense.core.types import Array
from rfsense.presence.sensors.cells import Cells, centred_cells
from rfsense.presence.sensors.hum import without_hum
from rfsense.presence.sensors.pulsed import demodulated
from rfsense.signals import range_fft
from rfsense.signals.series import squared

_CSI_COMPONENTS = 12


@dataclass(frozen=True)
class FrontEnd:
    """A sensor, one of `methods.SENSORS`. An FMCW radar's frames hold the chirps of its `antennas` end to end."""

    sensor: str = "pulsed"
    antennas: int = 1

    @property
    def has_range(self) -> bool:
        """Whether its cells lie at different ranges."""
        return self.sensor in ("pulsed", "fmcw")

    def range_bins(self, samples: int, is_complex: bool) -> int:
        """How many range bins a sweep or a chirp of so many samples gives."""
        return samples // 2 if self.sensor == "fmcw" and not is_complex else samples

    def width(self, shape: tuple[int, ...]) -> int:
        """The numbers that `flattened` keeps of each frame in a block of this shape."""
        return math.prod(shape[1:]) if self.sensor == "csi" or len(shape) < 3 else self.antennas * shape[-1]

    def flattened(self, block: Array) -> Array:
        """Frames as (frames, numbers). Sweeps and chirps are averaged; a channel's antennas lie side by side."""
        if block.ndim > 2 and self.sensor != "csi":
            block = block.mean(axis=-2)
        return block.reshape(len(block), math.prod(block.shape[1:]))

    def cells(self, frames: Array, frame_rate: float) -> Cells:
        """Turn (frames, numbers) into cells."""
        if self.sensor == "csi":
            return _channel_cells(frames)
        if self.sensor == "fmcw":
            return _beat_cells(frames, self.antennas, frame_rate)
        cells = centred_cells(frames)
        if self.sensor == "cw":
            return cells
        return demodulated(without_hum(cells, frame_rate), frame_rate)


def _beat_cells(frames: Array, antennas: int, frame_rate: float) -> Cells:
    """The range FFT of each chirp. In each range cell the antennas are steered at what moves most."""
    beats = centred_cells(frames)

    def ranges(values: Array) -> Array:
        chirps = values.reshape(*values.shape[:-1], antennas, -1)
        # Under the window, a cell is then as high as a complex beat's amplitude.
        return range_fft(chirps, remove_offset=True) * np.float32(2 / chirps.shape[-1])

    moving, still = ranges(beats.moving).transpose(2, 0, 1), ranges(beats.still).T[:, None]
    if antennas > 1:
        beams = np.linalg.eigh(moving.conj().swapaxes(1, 2) @ moving)[1][..., -1:]
        moving, still = moving @ beams, still @ beams
    steered = np.ascontiguousarray(moving[..., 0].T, np.complex64)
    return without_hum(
        Cells(steered, still[:, 0, 0], np.arange(len(still), dtype=float), beats.unit), frame_rate
    )


def _channel_cells(packets: Array) -> Cells:
    """The principal components of the magnitudes over subcarriers, and last the logarithm of their gain.

    Each packet has a phase, a timing and a gain of its own, and the magnitudes' shape depends on none of them.
    Nor do the components depend on the order of the packets, so white noise stays white in them.
    """
    sizes = np.abs(packets)
    sizes = (sizes / (sizes.max() or 1)).astype(np.float32)
    # Guard and centre subcarriers are empty, or hold a constant far above the others.
    level = sizes.mean(axis=0)
    if (live := (level > 0) & (level < 8 * np.median(level[level > 0]))).any():
        sizes = sizes[:, live]
    gain = np.sqrt(squared(sizes).sum(axis=1)) + np.float32(1e-12)
    shapes = sizes / gain[:, None]
    shapes -= shapes.mean(axis=0)
    count = max(min(_CSI_COMPONENTS, shapes.shape[1] - 1), 1)
    directions = np.linalg.eigh(shapes.T @ shapes)[1][:, ::-1][:, :count]
    moving = np.column_stack([shapes @ directions, np.log(gain) - np.log(gain).mean()])
    return Cells(moving, np.ones(count + 1), np.zeros(count + 1), 1.0)
