"""From fast time to range: pulse compression, and the range FFT of FMCW chirps."""

import numpy as np
from numpy.typing import ArrayLike

from rfsense.core.errors import InputError
from rfsense.core.types import Array


def compress_pulses(samples: ArrayLike, waveform: ArrayLike, axis: int = -1) -> Array:
    """Correlate fast time with the transmitted pulse. Cell r is the echo that starts at sample r.

    Only full overlaps are kept, so every cell has the same noise. The filter has unit energy.

    >>> barker = np.array([1, 1, -1])
    >>> abs(compress_pulses([0, 0, 1, 1, -1, 0], barker)).argmax().item()
    2
    """
    echoes = np.moveaxis(np.asarray(samples), axis, -1)
    pulse = checked_waveform(waveform, echoes.shape[-1])
    size = 1 << (echoes.shape[-1] - 1).bit_length()
    spectrum = np.fft.fft(echoes, size)
    spectrum *= np.fft.fft(pulse / np.linalg.norm(pulse), size).conj().astype(spectrum.dtype)
    return np.moveaxis(np.fft.ifft(spectrum)[..., : echoes.shape[-1] - len(pulse) + 1], -1, axis)


def checked_waveform(waveform: ArrayLike, samples: int) -> Array:
    """The waveform as a vector, if it can compress `samples` of fast time."""
    pulse = np.atleast_1d(np.squeeze(np.asarray(waveform, dtype=complex)))
    if pulse.ndim != 1 or not np.isfinite(pulse).all() or not pulse.any():
        raise InputError("the waveform must be one row of finite samples, not all zero; check --waveform")
    if len(pulse) > samples:
        raise InputError(
            f"the waveform has {len(pulse)} samples but the range axis only {samples}; "
            "check --waveform and --axes"
        )
    return pulse


def range_fft(samples: ArrayLike, axis: int = -1) -> Array:
    """Turn the beat samples of FMCW chirps into range cells, under a Hann window.

    Real samples give half as many cells, because their negative frequencies repeat the positive ones.

    >>> abs(range_fft(np.exp(2j * np.pi * 5 * np.arange(64) / 64))).argmax().item()
    5
    """
    beats = np.moveaxis(np.asarray(samples), axis, -1)
    length = beats.shape[-1]
    cells = np.fft.fft(beats * np.hanning(length + 1)[:-1].astype(np.float32))
    return np.moveaxis(cells if np.iscomplexobj(beats) else cells[..., : length // 2], -1, axis)
