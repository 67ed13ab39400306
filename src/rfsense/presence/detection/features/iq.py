"""The path that one cell's history draws in the I/Q plane. A rigid echo that moves stays on a circle."""

import numpy as np
from scipy import fft

from rfsense.core.series import runs, squared
from rfsense.core.types import Array
from rfsense.presence.detection.features.order import median

#: No breath turns the phase by this many radians, at any wavelength down to 4 mm.
WIDEST_BREATH = 16 * np.pi
#: A history goes a good way round its circle if its variance is this share of the squared radius.
WIDE_ARC = 0.3
#: A history repeats if its autocorrelation comes back up to this.
_REPEATS = 0.7
#: The direction of turning is judged over this many frames at a time, whose steps must be this coherent.
_TURN_FRAMES, _TURN_COHERENCE = 10, 0.8


def circle_centre(series: Array) -> complex:
    """The centre of the circle through complex points, by Taubin's fit, which short arcs do not shrink."""
    mean = series.mean()
    points = (series - mean).astype(complex)
    power = squared(points)
    size = 2 * np.sqrt(power.mean()) + 1e-300
    terms = np.array([(power - power.mean()) / size, points.real, points.imag])
    bend, x, y = np.linalg.eigh(terms @ terms.T)[1][:, 0]
    return complex(mean - (x + 1j * y) * size / (2 * bend or 1e-12))


def along_main_axis(values: Array, reference: Array) -> Array:
    """Complex `values`, turned so that the direction in which `reference` varies most is the real axis."""
    return np.asarray(values * np.exp(-0.5j * np.angle(reference @ reference)))


def is_on_line(series: Array) -> bool:
    """Whether a history keeps near one line through zero. A real one always does."""
    return bool(series.dtype.kind != "c" or abs(series @ series) > 0.5 * squared(series).sum())


def is_on_circle(series: Array) -> bool:
    """Whether a complex history keeps to a circle, and goes a good way round it."""
    radius, variance = np.abs(series - circle_centre(series)), series.var()
    is_thin = radius.std() < 0.3 * radius.mean()
    # A circle also fits a few spikes beside one cluster.
    is_spread = robust_variance(series) > variance / 10
    return bool(is_thin and is_spread and variance > WIDE_ARC * radius.mean() ** 2)


def robust_variance(series: Array) -> float:
    """The median of a complex history's squared distance from its median."""
    centre = complex(median(series.real), median(series.imag))
    return float(median(squared(series - centre)))


def has_lasting_doppler(series: Array) -> bool:
    """Whether a history keeps turning one way for longer than a chest or a machine could, as a walker's echo does."""
    if is_on_line(series):
        return False
    arm = series - circle_centre(series) if is_on_circle(series) else series
    steps = arm[1:] * arm[:-1].conj()
    count = len(steps) // _TURN_FRAMES
    if count < 4:
        return False
    # Noise turns at random, and an echo by about as much from one frame to the next.
    groups = steps[: count * _TURN_FRAMES].reshape(count, _TURN_FRAMES)
    sums = groups.sum(axis=1)
    is_coherent = np.abs(sums) > _TURN_COHERENCE * np.abs(groups).sum(axis=1)
    turns = np.angle(sums) * _TURN_FRAMES * is_coherent
    legs = [abs(turns[run].sum()) for sign in (1, -1) for run in runs(sign * turns > 0)]
    walked = sum(leg for leg in legs if leg > WIDEST_BREATH)
    return bool(walked > 0.3 * np.abs(turns).sum() > 0)


def repeats(series: Array, within: slice, noise: float = 0.0) -> bool:
    """Whether the fast part of a history comes back to itself at a lag `within` some frames, as a machine's does.

    `noise` is the power of the noise in one frame, which does not come back.
    """
    steps = np.diff(series)
    lags = min(within.stop, len(steps) // 2)
    power = squared(np.fft.fft(steps, fft.next_fast_len(len(steps) + lags)))
    correlation = np.fft.ifft(power)[:lags].real
    energy = max(correlation[0] - 2 * noise * len(steps), correlation[0] / 3)
    correlation /= energy * (1 - np.arange(lags) / len(steps)) + 1e-30
    # Only what follows the first zero crossing has come back.
    returned = correlation * (np.minimum.accumulate(correlation) < 0)
    return bool(returned[min(within.start, lags // 2) :].max() > _REPEATS)
