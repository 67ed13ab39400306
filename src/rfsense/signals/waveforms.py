"""Random baseband waveforms of unit mean power, shaped ``(..., samples)``."""

import numpy as np
from scipy import fft, special

from rfsense.core.types import Array


def qam(rng: np.random.Generator, shape: tuple[int, ...], order: int = 4) -> Array:
    """Symbols drawn evenly from a square constellation of ``order`` points."""
    side = round(order**0.5)
    levels = (2 * rng.integers(side, size=(2, *shape)) - (side - 1)).astype(np.float32)
    symbols: Array = (levels[0] + 1j * levels[1]) / (2 * (order - 1) / 3) ** 0.5
    return symbols


def ofdm(
    rng: np.random.Generator,
    shape: tuple[int, ...],
    fft_size: int = 128,
    prefix: int = 16,
    subcarriers: int = 96,
    order: int = 4,
) -> Array:
    """OFDM with a cyclic prefix and an empty centre subcarrier, starting anywhere in a symbol.

    Args:
        rng: The source of random numbers.
        shape: ``(..., samples)``; each row is a signal of its own.
        fft_size: Samples in a symbol without its prefix; 128 by default.
        prefix: Samples in the cyclic prefix; 16 by default.
        subcarriers: How many are used, half on each side of the centre; 96 by default.
        order: Points of the square QAM constellation; 4 by default.

    Returns:
        Complex samples of shape `shape` and unit mean power.

    >>> x = ofdm(np.random.default_rng(0), (2, 5000))
    >>> x.shape, round(float(np.mean(abs(x) ** 2)), 1)
    ((2, 5000), 1.0)
    """
    *batch, length = shape
    period = fft_size + prefix
    grid = np.zeros((*batch, length // period + 2, fft_size), np.complex64)
    used = np.r_[-(subcarriers // 2) : 0, 1 : subcarriers // 2 + 1]
    grid[..., used] = qam(rng, (*grid.shape[:-1], len(used)), order)
    symbols = fft.ifft(grid) * (fft_size / len(used) ** 0.5)
    stream = np.concatenate([symbols[..., fft_size - prefix :], symbols], axis=-1).reshape(*batch, -1)
    return _from_any_start(rng, stream, length, period)


def gmsk(
    rng: np.random.Generator,
    shape: tuple[int, ...],
    samples_per_symbol: int = 4,
    bandwidth_time: float = 0.3,
    index: float = 0.5,
) -> Array:
    """Gaussian minimum-shift keying, as in GSM.

    Args:
        rng: The source of random numbers.
        shape: ``(..., samples)``; each row is a signal of its own.
        samples_per_symbol: 4 by default.
        bandwidth_time: The Gaussian filter's bandwidth times a symbol's length; 0.3 by default.
        index: The modulation index. 0.5, the default, is GMSK, and any other Gaussian FSK.

    Returns:
        Complex samples of shape `shape` and unit modulus.

    >>> bool(np.allclose(abs(gmsk(np.random.default_rng(0), (100,))), 1))
    True
    """
    *batch, length = shape
    bits = 2.0 * rng.integers(2, size=(*batch, length // samples_per_symbol + 2)) - 1
    held = np.repeat(bits, samples_per_symbol, axis=-1)
    frequency = fft.rfftfreq(held.shape[-1]) * samples_per_symbol / bandwidth_time
    smoothed = fft.irfft(fft.rfft(held) * special.exp2(-(frequency**2) / 2), held.shape[-1])
    phase = np.pi * index / samples_per_symbol * np.cumsum(smoothed, axis=-1)
    return _from_any_start(rng, np.exp(1j * phase).astype(np.complex64), length, samples_per_symbol)


def _from_any_start(rng: np.random.Generator, stream: Array, length: int, period: int) -> Array:
    start = rng.integers(period, size=(*stream.shape[:-1], 1))
    return np.take_along_axis(stream, start + np.arange(length), axis=-1)
