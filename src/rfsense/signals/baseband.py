"""One band of a wide capture, moved to 0 Hz and resampled. Frequencies are in cycles per sample."""

import math

import numpy as np
from scipy import fft

from rfsense.core.types import Array

#: Samples of a burst for each hertz and second of its band.
OVERSAMPLING = 4
#: How many of its widths are kept around a band, for its skirts.
_SPAN = 32
#: Under this SNR, more than 1% of the power can hide in the noise right beside the band.
_LEAST_SNR = 10**1.5


class Baseband:
    """The spectrum around a band of `([channels,] samples)`, on the channel where it is strongest.

    Args:
        samples: The burst, with whatever else is on.
        centre: The middle of the band that holds 90% of its power.
        width: The width of that band.
    """

    def __init__(self, samples: Array, centre: float, width: float) -> None:
        rows, step = samples.reshape(-1, samples.shape[-1]), max(int(1 / (_SPAN * width)), 1)
        if step > 1:
            rows = _decimated(rows, centre, step)
        size = fft.next_fast_len(rows.shape[1] + math.ceil(2 / (width * step)))
        spectra = fft.fft(rows, size)
        if rows.dtype.kind != "c":
            spectra[:, size // 2 + 1 :] = 0
        spectra = np.roll(spectra, size // 2 - round(centre * step * size), axis=1)
        self._bins = width * step * size
        self._inside = slice(
            max(size // 2 - math.ceil(self._bins / 2), 0), size // 2 + math.ceil(self._bins / 2)
        )
        self._spectrum = spectra[np.abs(spectra[:, self._inside]).sum(axis=1).argmax()]
        self._bin_width, self._filled = 1 / (step * size), rows.shape[1] / size

    def resampled(self) -> tuple[Array, float]:
        """The burst at `OVERSAMPLING` times its width, and that rate as a share of the capture's."""
        size, middle = fft.next_fast_len(math.ceil(OVERSAMPLING * self._bins)), len(self._spectrum) // 2
        reach, kept = min(size // 2, middle), np.zeros(size, self._spectrum.dtype)
        kept[:reach] = self._spectrum[middle : middle + reach]
        kept[size - reach :] = self._spectrum[middle - reach : middle]
        return fft.ifft(kept)[: max(int(size * self._filled), 1)], size * self._bin_width

    def band99(self, snr: float) -> tuple[float, float] | None:
        """The offsets from the centre between which 99% of the power lies, or None if the noise hides that.

        The skirts are followed outwards, a width at a time, until they sink into the noise or meet a neighbour.
        """
        if snr < _LEAST_SNR:
            return None
        magnitude = np.abs(self._spectrum)
        power = (magnitude / (magnitude.max() or 1)).astype(float) ** 2
        first, stop, _ = self._inside.indices(len(power))
        noise, block = power[first:stop].mean() / (1 + snr), stop - first
        first -= _skirt(power[:first][::-1], block, noise)
        stop += _skirt(power[stop:], block, noise)
        below = np.cumsum(power[first:stop] - noise)
        low, high = (first + int(np.argmax(below >= share * below[-1])) for share in (0.005, 0.995))
        middle = len(power) // 2
        return (low - middle - 0.5) * self._bin_width, (high - middle + 0.5) * self._bin_width


def low_pass(samples: Array, band: float) -> Array:
    """The part of `samples` that lies in a `band` around 0 Hz, behind a filter with soft edges."""
    size = fft.next_fast_len(len(samples) + round(4 / band))
    gain = np.clip(5.5 - 10 * np.abs(fft.fftfreq(size)) / band, 0, 1).astype(np.float32)
    return np.asarray(fft.ifft(fft.fft(samples, size) * gain)[: len(samples)])


def _decimated(rows: Array, centre: float, step: int) -> Array:
    """Every `step`th sample behind a triangular filter at `centre`, which leaves aliases 50 dB down."""
    blocks = rows[:, : rows.shape[1] // step * step].reshape(len(rows), -1, step)
    places = np.arange(2 * step)
    taps = (1 - np.abs(places + 0.5 - step) / step) / step * np.exp(-2j * np.pi * centre * places)
    halves = taps.astype(np.result_type(rows.dtype, np.complex64)).reshape(2, step)
    return np.asarray(blocks[:, :-1] @ halves[0] + blocks[:, 1:] @ halves[1])


def _skirt(power: Array, block: int, noise: float) -> int:
    """How many of the bins beside a band, nearest first, belong to it."""
    starts, lowest = np.arange(0, len(power), block), math.inf
    means = np.add.reduceat(power, starts) / np.diff(starts, append=len(power)) if len(power) else power
    for start, mean in zip(starts.tolist(), means, strict=True):
        if mean > 4 * lowest:
            return int(start)
        if mean < 1.25 * noise:
            return min(int(start) + block, len(power))
        lowest = min(lowest, mean)
    return len(power)
