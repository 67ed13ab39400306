"""The carrier leakage of BPSK, measured against its own decided symbols.

Its symbols are real, so its image is only a gain, and the leakage is nearly all that sets transmitters apart. The
data hide it from any blind average, but two points are easy to decide between.
"""

import math

import numpy as np
from scipy import fft, ndimage

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.emitters.features.estimates import VAGUEST_ANGLE, Estimates, Phasor, tone
from rfsense.signals.clocks import ClockSpectrum

#: The symbols on either side that may spill into one.
_SPILL = 3
#: The decided symbols must explain this share of the power.
_EXPLAINED = 0.8
#: The size of the line in a real-valued signal's square, over the signal's energy. MSK's two reach about a half.
_REAL_VALUED = 0.7


def real_valued_carrier(signal: Array) -> float | None:
    """The carrier of a signal whose symbols are real, within a quarter cycle per sample of zero; else None.

    Its square then has one line, with most of the power.
    """
    size = fft.next_fast_len(16 * len(signal))
    lines = abs(fft.fft(signal * signal, size))
    if lines.max() <= _REAL_VALUED * np.vdot(signal, signal).real:
        return None
    return float(fft.fftfreq(size)[lines.argmax()]) / 2


def measure_antipodal(signal: Array, spread: float, log_rate: float | None) -> Estimates:
    """The leakage of a record of unit power whose carrier is at zero; none unless it has two opposite symbols.

    ``log_rate`` is that of its strongest clock. In a spread-spectrum signal that may be the bits', so the chips' is
    sought too, near the width of a flat band with this ``spread``.
    """
    if abs(signal @ signal) < 0.4 * len(signal):
        return {}
    chip_rate = ClockSpectrum(squared(signal)).line(2.8 * spread, 4.2 * spread)
    rates = [
        rate
        for rate in (chip_rate, log_rate and math.exp(log_rate))
        if rate and rate * len(signal) >= 16 * _SPILL
    ]
    found = (_against_symbols(signal, rate) for rate in rates)
    return min(filter(None, found), key=lambda estimates: estimates["leakage"][1], default={})


def _against_symbols(signal: Array, symbol_rate: float) -> Estimates:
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
