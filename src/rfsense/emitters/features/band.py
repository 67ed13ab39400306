"""Where in the sampled band a record's signal lies, and how far it stands above the noise."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import fft

from rfsense.core.jit import kernel
from rfsense.core.types import Array
from rfsense.emitters.features.estimates import tone

#: The band reaches down to this share of the strongest part of the spectrum.
_SKIRT = 3e-3


@dataclass(frozen=True)
class Band:
    """Frequencies in cycles per sample, and powers per sample.

    ``center`` and ``spread`` are the middle and the standard deviation of the signal's spectrum. ``noise`` is
    the floor's level, as the power it would have over the whole sampled band; it is too high for a signal that
    leaves nothing empty. ``share`` is the part of the record's power that is signal. ``midway`` lies between
    the points where the spectrum sinks into the noise, which a channel moves less than it does ``center``.
    """

    low: float
    high: float
    center: float
    spread: float
    signal: float
    noise: float
    share: float
    midway: float

    @property
    def width(self) -> float:
        """From edge to edge."""
        return self.high - self.low

    @property
    def is_peaked(self) -> bool:
        """Whether it has a peak and long skirts. A flat band is 3.5 deviations wide."""
        return self.width > 6 * self.spread


def welch(samples: Array, size: int) -> Array:
    """The mean periodogram of half-overlapping Hann segments, ascending in frequency, as power per sample."""
    segments = _segments(np.ascontiguousarray(samples, np.complex64), _window(size))
    return _mean_power(fft.fft(segments, overwrite_x=True))


@cache
def _window(size: int) -> Array:
    window = np.hanning(size + 2)[1:-1]
    return np.asarray(window / np.linalg.norm(window), np.float32)


@kernel
def _segments(samples: Array, window: Array) -> Array:
    size = len(window)
    segments = np.empty(((len(samples) - size) // (size // 2) + 1, size), np.complex64)
    for row in range(len(segments)):
        part = samples[row * (size // 2) :]
        for n in range(size):
            segments[row, n] = complex(part[n].real * window[n], part[n].imag * window[n])
    return segments


@kernel
def _mean_power(spectra: Array) -> Array:
    count, size = spectra.shape
    sums, spectrum = np.zeros(size, np.float32), np.empty(size)
    for row in range(count):
        for k in range(size):
            sums[k] += (
                spectra[row, k].real * spectra[row, k].real + spectra[row, k].imag * spectra[row, k].imag
            )
    for k in range(size):
        spectrum[(k + size // 2) % size] = sums[k] / count
    return spectrum


def find_band(samples: Array) -> Band:
    """Measure the band of a complex record of at least 32 samples."""
    size = min(max(2 ** int(math.log2(len(samples) / 24)), 16), 4096)
    spectrum = welch(samples, size)
    scatter = (size / len(samples) / 1.8) ** 0.5  # relative, of one bin
    negative, positive = np.sort(spectrum[: size // 2]), np.sort(spectrum[size // 2 + 1 :])
    is_analytic = bool(negative[size // 4] < 1e-3 * positive[size // 4 - 1])  # made from real samples
    ordered = positive if is_analytic else np.sort(spectrum)
    # Noise has a kurtosis of 2. A steadier envelope proves this share of signal, be the spectrum ever so flat.
    steadiness = 0 if is_analytic else 2 - kurtosis(samples, 1) - 6 / len(samples) ** 0.5
    return Band(*_describe(spectrum, ordered, scatter, is_analytic, max(steadiness, 0.0) ** 0.5))


@kernel
def _describe(
    spectrum: Array, ordered: Array, scatter: float, is_analytic: bool, least_share: float
) -> tuple[float, ...]:
    """The fields of a `Band`. The floor is the mean of the lowest of the ``ordered`` bins."""
    size, total, top, quiet = len(spectrum), spectrum.mean(), 0.0, 1
    for level in spectrum:
        top = max(top, level)
    while quiet < len(ordered) and ordered[quiet] <= ordered[len(ordered) // 10] * (1 + 5 * scatter):
        quiet += 1
    noise = max(ordered[:quiet].mean(), 1e-12 * top)
    excess = np.empty(size)
    for k in range(size):
        excess[k] = spectrum[k] - noise if spectrum[k] > max(noise * (1 + 4 * scatter), _SKIRT * top) else 0.0
    mean_excess = excess.mean()
    if mean_excess <= 0.02 * total or total - noise < total * least_share / 2:
        share = max(least_share, 0.5)
        return -0.5, 0.5, 0.0, 12**-0.5, total * share, total * (1 - share), share, 0.0
    low, high, running = 0, 0, 0.0
    for k in range(size):
        running += excess[k] / (size * mean_excess)
        low, high = low + (running < 0.004), high + (running < 0.996)
    weight = center = mass = spread = 0.0
    for k in range(low, high + 1):  # compressed, so that a tilted channel pulls the centre less
        weight, center = weight + math.sqrt(excess[k]), center + k * math.sqrt(excess[k])
    center /= weight
    for k in range(low, high + 1):
        mass, spread = mass + excess[k], spread + (k - center) ** 2 * excess[k]
    spread = math.sqrt(spread / mass)
    filled, first, last = np.zeros(size), size, 0
    for k in range(max(math.ceil(low - spread), 0), min(int(high + spread) + 1, size)):
        filled[k] = min(max((spectrum[k] - noise) / max(noise, 1e-3 * top) - 0.5, 0.0), 1.0)
        if filled[k] == 1:
            first, last = min(first, k), k
    weight = midway = 0.0
    for k in range(size):
        share = 1.0 if first <= k <= last else filled[k]  # across any fade
        weight, midway = weight + share, midway + k * share
    midway = midway / weight if top > 8 * noise else center
    signal = max(total - noise / (1 + is_analytic), mean_excess)
    low_edge, high_edge = (low - 1) / size - 0.5, (high + 1) / size - 0.5
    return (
        low_edge,
        high_edge,
        center / size - 0.5,
        spread / size,
        signal,
        noise,
        signal / total,
        midway / size - 0.5,
    )


def isolate(samples: Array, band: Band) -> tuple[Array, float]:
    """Filter to the band and a margin, and shift its centre to zero; also give the share of the band kept."""
    size = fft.next_fast_len(len(samples))
    centred = fft.fft(samples * tone(-band.center, len(samples)), size)
    reach = 1.25 * max(band.high - band.center, band.center - band.low)
    kept = abs(fft.fftfreq(size)) <= reach
    return fft.ifft(centred * kept)[: len(samples)], float(kept.mean())


def kurtosis(samples: Array, signal_share: float) -> float:
    """E|s|⁴ / (E|s|²)² of the signal within noise: 1 for a constant envelope, 2 for a Gaussian one."""
    return 2 + (_kurtosis(np.ascontiguousarray(samples, np.complex64)) - 2) / signal_share**2


@kernel
def _kurtosis(samples: Array) -> float:
    second = fourth = 0.0
    for n in range(len(samples)):
        power = samples[n].real * samples[n].real + samples[n].imag * samples[n].imag
        second, fourth = second + power, fourth + power * power
    return len(samples) * fourth / second**2 if second else 2.0
