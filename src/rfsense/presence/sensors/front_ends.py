"""What each kind of sensor needs done to its frames before the tests, which are the same for all."""

import math
from dataclasses import dataclass

import numpy as np

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.sensors.cells import Cells, centred_cells
from rfsense.presence.sensors.hum import without_hum
from rfsense.presence.sensors.pulsed import demodulated
from rfsense.signals import range_fft

_CSI_COMPONENTS = 12
#: A change of gain is a jump at this many times the median change, which is five standard deviations.
_JUMP = 7.5


@dataclass(frozen=True)
class FrontEnd:
    """A sensor, one of `methods.SENSORS`. Its frames hold the chirps or subcarriers of its `antennas` end to end."""

    sensor: str = "pulsed"
    antennas: int = 1

    @property
    def has_range(self) -> bool:
        """Whether its cells lie at different ranges."""
        return self.sensor in ("pulsed", "fmcw")

    @property
    def gain_cells(self) -> int:
        """How many of its cells, the last, hold the receiver's gain."""
        return self.antennas if self.sensor == "csi" else 0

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

    def cells(self, frames: Array, frame_rate: float, keep_hum: bool = False) -> Cells:
        """Turn (frames, numbers) into cells. Those at different ranges lose their hum, unless `keep_hum`."""
        if self.sensor == "csi":
            return _channel_cells(frames, self.antennas)
        cells = _beat_cells(frames, self.antennas) if self.sensor == "fmcw" else centred_cells(frames)
        if self.has_range and not keep_hum:
            cells = without_hum(cells, frame_rate)
        return demodulated(cells, frame_rate) if self.sensor == "pulsed" else cells


def _beat_cells(frames: Array, antennas: int) -> Cells:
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
    return Cells(steered, still[:, 0, 0], np.arange(len(still), dtype=float), beats.unit)


def _channel_cells(packets: Array, antennas: int) -> Cells:
    """The principal components of the magnitudes over subcarriers, and last those of each antenna's log gain.

    Each packet has a phase and a timing of its own, and each antenna a gain. The magnitudes' shape depends on none of
    them. Nor do the components depend on the order of the packets, so white noise stays white in them.
    """
    sizes = np.abs(packets)
    sizes = (sizes / (sizes.max() or 1)).astype(np.float32).reshape(len(sizes), antennas, -1)
    # Guard and centre subcarriers are empty, or hold a constant far above the others.
    level = sizes.mean(axis=(0, 1))
    if (live := (level > 0) & (level < 8 * np.median(level[level > 0]))).any():
        sizes = sizes[..., live]
    gains = np.sqrt(squared(sizes).sum(axis=2)) + np.float32(1e-12)
    # A weak antenna keeps its small say, and so its noise the level of the others'.
    weights = gains.mean(axis=0) / np.linalg.norm(gains.mean(axis=0))
    shapes = (sizes * (weights / gains)[..., None]).reshape(len(sizes), -1)
    count = max(min(_CSI_COMPONENTS, shapes.shape[1] - antennas), 1)
    levels = _without_steps(np.log(gains)) * weights
    moving = np.hstack([_components(shapes, count), _components(levels, antennas)])
    return Cells(moving, np.ones(moving.shape[1]), np.zeros(moving.shape[1]), 1.0)


def _components(values: Array, count: int) -> Array:
    centred = values - values.mean(axis=0)
    return np.asarray(centred @ np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :count])


def _without_steps(levels: Array) -> Array:
    """Log gains as (packets, antennas), less the jumps from one packet to the next that stand far out of the rest."""
    steps = np.diff(levels, axis=0, prepend=levels[:1])
    jumps = steps * (np.abs(steps) > _JUMP * np.median(np.abs(steps), axis=0))
    return np.asarray(levels - np.cumsum(jumps, axis=0))
