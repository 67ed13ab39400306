"""A piece while it is fitted: one record that interpreted and compiled code both work on."""

import ctypes
import math
from typing import Any

import numpy as np

from rfsense.core.jit import routine
from rfsense.spectrum.scanning.profiles import View, noise_under

#: A band is timed with at least this many bins, and measured with at least this many if frames can be so long.
TIMING_BINS, MEASURING_BINS = 4, 16


class Box(ctypes.Structure):
    """Times are in samples of the window, and frequencies in cycles a sample.

    Attributes:
        seed_size: The frame length in which the box `seed_start` … `seed_high` passed its test, with a mean
            of `seed_density` over the noise.
        power: Its power while it is on.
        band_size: The frame length in which its band was measured; `time_size` is that for its span.
        keyed_size: For a keyed signal, the longest frame that shows its pulses and not the lines of their
            rhythm; else 0.
        bridge: The longest gap that its span may cross.
        quiet_start: With `quiet_stop`, the part of a steady signal's span that no stronger burst crosses.
        is_band_fixed: Whether its band holds tones that take turns, and so is not to be fitted again.
        is_overlapped: Whether a narrower signal lies on top of it, which its mask must leave standing.
        is_early: Whether it was not seen to be off before its start; `is_late` is that for its end.
        snr: Its mean power over the background; `terms` independent values show that.
        seen: The share of its cells that no mask hides.
        blur: From here on, what `measuring.measure` finds for the `Piece`.
    """

    seed_size: int
    seed_start: float
    seed_stop: float
    seed_low: float
    seed_high: float
    seed_density: float
    start: float
    stop: float
    low: float
    high: float
    power: float
    band_size: int
    time_size: int
    keyed_size: int
    bridge: float
    quiet_start: float
    quiet_stop: float
    is_steady: bool
    is_band_fixed: bool
    is_overlapped: bool
    is_early: bool
    is_late: bool
    pulses: int
    duty: float
    longest: float
    snr: float
    seen: float
    terms: float
    blur: float
    fade_in: float
    fade_out: float
    noise: float
    energy: float
    swing: float
    is_flat: bool
    is_restless: bool

    @classmethod
    def around(cls, size: int, start: float, stop: float, low: float, high: float, density: float) -> "Box":
        """The box of a seed."""
        seed = start, stop, low, high
        box = cls(size, *seed, density, *seed, density * (high - low), size, size)
        box.quiet_stop, box.pulses, box.duty = math.inf, 1, 1.0
        return box

    def restore(self, state: bytes) -> None:
        """Become the box whose bytes these are."""
        ctypes.memmove(ctypes.addressof(self), state, len(state))

    def record(self) -> Any:
        """The same memory as a kernel's argument."""
        return np.frombuffer(memoryview(self), _RECORD)[0]


_C_TYPES: dict[type, Any] = {int: ctypes.c_int64, float: ctypes.c_double, bool: ctypes.c_bool}
Box._fields_ = [(name, _C_TYPES[kind]) for name, kind in Box.__annotations__.items()]
_RECORD = np.dtype(Box)


@routine
def length_of(box: Box) -> float:
    """Samples from its start to its end."""
    return box.stop - box.start


@routine
def width_of(box: Box) -> float:
    """The width of its band."""
    return box.high - box.low


@routine
def noise_of(view: View, box: Box) -> float:
    """The density of the noise under it."""
    return noise_under(view, box.start, box.stop, box.low, box.high)


@routine
def is_resolved(box: Box) -> bool:
    """Whether the signal sets the width of the band, and not the frames or the box's own length."""
    return width_of(box) * min(box.band_size, length_of(box) / 2) >= MEASURING_BINS


@routine
def measured_span(box: Box) -> tuple[float, float]:
    """The span in which its spectrum and level are measured."""
    start, stop = max(box.quiet_start, box.start), min(box.quiet_stop, box.stop)
    return (start, stop) if start < stop else (box.start, box.stop)


@routine
def frame_limit(box: Box, size: int) -> float:
    """The mask over which a cell hides the box, where that is on."""
    return box.power / max(width_of(box), TIMING_BINS / size) / 2


@routine
def bin_limit(box: Box, size: int) -> float:
    """The mask over which a cell hides the mean of the box over its span."""
    return min(length_of(box) / size, 1.0) * box.duty * frame_limit(box, size)
