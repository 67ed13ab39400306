"""Where in the sampled band a record's signal lies, and how far it stands above the noise."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from rfsense.core.types import Array
from rfsense.emitters.features.estimates import tone
from rfsense.signals.series import squared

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
    window = np.hanning(size + 2)[1:-1].astype(np.float32)
    segments = np.lib.stride_tricks.sliding_window_view(samples, size)[:: size // 2]
    spectrum: Array = fft.fftshift(squared(fft.fft(segments * window)).mean(axis=0)) / (window @ window)
    return spectrum.astype(float)


def find_band(samples: Array) -> Band:
    """Measure the band of a complex record of at least 32 samples."""
    size = int(np.clip(2 ** int(np.log2(len(samples) / 24)), 16, 4096))
    spectrum = welch(samples, size)
    scatter = (size / len(samples) / 1.8) ** 0.5  # relative, of one bin
    positive = spectrum[size // 2 + 1 :]
    is_analytic = np.median(spectrum[: size // 2]) < 1e-3 * np.median(positive)  # made from real samples
    noise = max(_noise_floor(positive if is_analytic else spectrum, scatter), 1e-12 * spectrum.max())
    total = float(spectrum.mean())
    excess = np.where(spectrum > max(noise * (1 + 4 * scatter), _SKIRT * spectrum.max()), spectrum - noise, 0)
    # Noise has a kurtosis of 2. A steadier envelope proves this share of signal, be the spectrum ever so flat.
    steadiness = 2 - kurtosis(samples, 1) - 6 / len(samples) ** 0.5 if total and not is_analytic else 0
    least_share = max(steadiness, 0) ** 0.5
    if excess.sum() < 0.02 * spectrum.sum() or total - noise < total * least_share / 2:
        share = max(least_share, 0.5)
        return Band(-0.5, 0.5, 0.0, 12**-0.5, total * share, total * (1 - share), share, 0.0)
    frequency = (np.arange(size) - size // 2) / size
    shares = excess / excess.sum()
    low, high = frequency[np.searchsorted(np.cumsum(shares), [0.004, 0.996])]
    shares = np.where((frequency >= low) & (frequency <= high), shares, 0)
    center = np.average(frequency, weights=shares**0.5)  # compressed, so that a tilted channel pulls it less
    spread = np.sqrt(np.average((frequency - center) ** 2, weights=shares))
    signal = max(total - noise / (1 + is_analytic), float(excess.mean()))
    filled = np.clip((spectrum - noise) / max(noise, 1e-3 * spectrum.max()) - 0.5, 0, 1)
    filled[(frequency < low - spread) | (frequency > high + spread)] = 0
    full = np.flatnonzero(filled == 1)
    if len(full):
        filled[full[0] : full[-1]] = 1  # across any fade
    midway = float(np.average(frequency, weights=filled) if spectrum.max() > 8 * noise else center)
    low, high = low - 1 / size, high + 1 / size
    return Band(low, high, float(center), float(spread), signal, noise, signal / total, midway)


def _noise_floor(spectrum: Array, scatter: float) -> float:
    """The mean of the lowest bins, each of which has the relative standard deviation ``scatter``."""
    lowest = np.partition(spectrum, len(spectrum) // 10)[len(spectrum) // 10]
    return float(spectrum[spectrum <= lowest * (1 + 5 * scatter)].mean())


def isolate(samples: Array, band: Band) -> tuple[Array, float]:
    """Filter to the band and a margin, and shift its centre to zero; also give the share of the band kept."""
    size = fft.next_fast_len(len(samples))
    centred = fft.fft(samples * tone(-band.center, len(samples)), size)
    reach = 1.25 * max(band.high - band.center, band.center - band.low)
    kept = abs(fft.fftfreq(size)) <= reach
    return fft.ifft(centred * kept)[: len(samples)], float(kept.mean())


def kurtosis(samples: Array, signal_share: float) -> float:
    """E|s|⁴ / (E|s|²)² of the signal within noise: 1 for a constant envelope, 2 for a Gaussian one."""
    envelope = squared(samples)
    return float(2 + (np.mean(envelope**2) / np.mean(envelope) ** 2 - 2) / signal_share**2)
