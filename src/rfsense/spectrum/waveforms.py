"""The waveforms of simulated transmissions: `count` samples around 0 Hz, about `width` cycles a sample wide."""

from collections.abc import Callable

import numpy as np

from rfsense.core.types import Array
from rfsense.signals.noise import complex_noise


def _noise_like(count: int, width: float, rng: np.random.Generator) -> Array:
    return np.fft.ifft(complex_noise(rng, count) * (np.abs(np.fft.fftfreq(count)) <= width / 2))


def _bits(count: int, rate: float, rng: np.random.Generator) -> Array:
    symbol = (np.arange(count) * rate).astype(int)
    bits = rng.integers(2, size=symbol[-1] + 1)
    bits[[0, -1]] = 1
    return np.asarray(bits[symbol])


def _swept(frequency: Array) -> Array:
    return np.asarray(np.exp(2j * np.pi * np.cumsum(frequency)))


def _psk(count: int, width: float, rng: np.random.Generator) -> Array:
    """Quadrature phase keying in rectangular pulses, whose sidelobes reach far."""
    return np.asarray(_bits(count, width / 2, rng) + 1j * _bits(count, width / 2, rng) - (0.5 + 0.5j))


def _ofdm(count: int, width: float, rng: np.random.Generator) -> Array:
    """52 subcarriers around an unused one, with a cyclic prefix of a quarter."""
    size = max(round(53 / width), 54)
    grid = np.zeros((count // size + 1, size), complex)
    grid[:, np.r_[-26:0, 1:27]] = 1j ** rng.integers(4, size=(len(grid), 52))
    symbols = np.fft.ifft(grid)
    return np.hstack([symbols[:, -(size // 4) :], symbols]).ravel()[:count]


def _fm(count: int, width: float, rng: np.random.Generator) -> Array:
    """A programme whose loudness swings."""
    audio = _noise_like(count, max(width / 8, 2 / count), rng).real
    loudness = 1 + 0.8 * np.sin(np.arange(count) * width / 4000)
    return _swept(0.4 * width * np.clip(audio / audio.std() * loudness / 3, -1, 1))


def _ppm(count: int, width: float, rng: np.random.Generator) -> Array:
    """A pulse in the first or the second half of each bit, as transponders send."""
    chips = np.arange(count) * width
    first = _bits(int(chips[-1]) // 2 + 1, 1, rng)
    first[-1] = 0
    return np.asarray(first[chips.astype(int) // 2] != chips.astype(int) % 2, float)


def _pulses(count: int, width: float, rng: np.random.Generator) -> Array:
    """A radar's train, on for a hundredth of the time, with a pulse at each end."""
    length = max(round(2 / width), 1)
    gaps = max(round((count - length) / (100 * length)), 1)
    return np.asarray(np.arange(count) % (max(count - length, 1) / gaps) < length, float)


WAVEFORMS: dict[str, Callable[[int, float, np.random.Generator], Array]] = {
    "noise-like": _noise_like,
    "ook": lambda count, width, rng: _bits(count, width / 4, rng),
    "fsk": lambda count, width, rng: _swept(0.6 * width * (_bits(count, width / 4, rng) - 0.5)),
    "chirp": lambda count, width, _: _swept(width * (np.arange(count) / 2000 % 1 - 0.5)),
    "tone": lambda count, *_: np.ones(count),
    "psk": _psk,
    "ofdm": _ofdm,
    "fm": _fm,
    "ppm": _ppm,
    "pulses": _pulses,
}
