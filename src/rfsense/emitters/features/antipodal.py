"""The carrier leakage of BPSK, measured against its own decided symbols.

Its symbols are real, so its image is only a gain, and the leakage is nearly all that sets transmitters apart. The
data hide it from any blind average, but two points are easy to decide between.
"""

import numpy as np
from scipy import ndimage

from rfsense.core.types import Array
from rfsense.emitters.features.estimates import VAGUEST_ANGLE, Estimates, Phasor, tone

#: The symbols on either side that may spill into one.
_SPILL = 3
#: The decided symbols must explain this share of the power.
_EXPLAINED = 0.8


def measure_antipodal(signal: Array, symbol_rate: float) -> Estimates:
    """The leakage of a record of unit power whose carrier is at zero; none unless it has two opposite symbols."""
    if abs(signal @ signal) < 0.4 * len(signal) or symbol_rate * len(signal) < 16 * _SPILL:
        return {}
    smoothed = ndimage.gaussian_filter1d(signal, 0.25 / symbol_rate)
    clock = np.vdot(tone(symbol_rate, len(signal)), abs(smoothed) ** 2)
    times = np.arange(-np.angle(clock) / (2 * np.pi) % 1, symbol_rate * (len(signal) - 1)) / symbol_rate
    values = np.interp(times, np.arange(len(signal)), smoothed)
    decided = np.sign((values * np.exp(-0.5j * np.angle(values @ values))).real)
    windows = np.lib.stride_tricks.sliding_window_view(decided, 2 * _SPILL + 1)
    design, values = np.column_stack([windows, np.ones(len(windows))]), values[_SPILL:-_SPILL]
    inverse = np.linalg.pinv(design.T @ design)
    weights = inverse @ (design.T @ values)
    noise, gain = np.mean(abs(values - design @ weights) ** 2), weights[:-1].sum()
    if noise > (1 - _EXPLAINED) * np.mean(abs(values) ** 2) or abs(gain) <= 2 * abs(weights[-1]):
        return {}
    leakage = Phasor(complex(weights[-1] / gain), float(np.sqrt(noise * inverse[-1, -1]) / abs(gain)) + 1e-6)
    angle, error = leakage.angle
    # Nothing tells which symbol is which, so the angle is known up to half a turn.
    sure = {"leakage_axis": (2 * angle % 1, 2 * error)} if 2 * error < VAGUEST_ANGLE else {}
    return {"leakage": leakage.size, **sure}
