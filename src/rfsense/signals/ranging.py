"""From fast time to range: pulse compression, the range FFT of FMCW chirps, and the usual faults of raw counts."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from rfsense.core.errors import InputError
from rfsense.core.types import Array

_COUNT_BITS = (8, 12, 14, 16)
_PROBE_NUMBERS = 1 << 12
#: The range cells that hold the transmitter's leakage, and the cells around them.
_LEAKAGE_CELLS, _NEAR_CELLS = np.arange(2, 5), np.arange(3, 9)


def compress_pulses(samples: ArrayLike, waveform: ArrayLike, axis: int = -1) -> Array:
    """Correlate fast time with the transmitted pulse, by a filter of unit energy.

    Args:
        samples: Complex echoes of any shape, with fast time along `axis`.
        waveform: ``(length,)``, the transmitted pulse at the same sample rate.
        axis: The axis of fast time; the last by default.

    Returns:
        The same shape, with ``length − 1`` fewer cells along `axis`: only full overlaps are kept, so every cell
        has the same noise. Cell r is the echo that starts at sample r.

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
        raise InputError("the waveform must be one row of finite samples, not all zero; check `waveform`")
    if len(pulse) > samples:
        raise InputError(
            f"the waveform has {len(pulse)} samples but the range axis only {samples}; "
            "check `waveform` and `axes`"
        )
    return pulse


@lru_cache(maxsize=32)
def hann(length: int) -> Array:
    """The periodic Hann window, under which a constant fills bins −1, 0 and 1 and no other."""
    window = np.hanning(length + 1)[:-1].astype(np.float32)
    window.flags.writeable = False
    return window


def range_fft(samples: ArrayLike, axis: int = -1, *, remove_offset: bool = False) -> Array:
    """Turn the beat samples of FMCW chirps into range cells, under a Hann window.

    Args:
        samples: Real or complex beat samples of any shape, with a chirp's samples along `axis`.
        axis: The axis of a chirp's samples; the last by default.
        remove_offset: Take out each chirp's mean under the window, which leaves cell 0 empty; False by default.

    Returns:
        Complex cells, in the same shape. Real samples give half as many, because their negative frequencies
        repeat the positive ones. A cell is c·rate / (2·slope·samples) metres long.

    >>> abs(range_fft(np.exp(2j * np.pi * 5 * np.arange(64) / 64))).argmax().item()
    5
    """
    beats = np.asarray(samples).swapaxes(axis, -1)
    length, is_complex = beats.shape[-1], beats.dtype.kind == "c"
    if is_complex and beats.flags.c_contiguous:  # real products take a third of the time
        tapered = (beats.view(beats.real.dtype) * hann(length).repeat(2)).view(beats.dtype)
    else:
        tapered = beats * hann(length)
    cells = fft.fft(tapered, overwrite_x=True) if is_complex else fft.rfft(tapered)[..., : length // 2]
    if remove_offset:
        cells[..., 1] += cells[..., 0] / 2
        if is_complex:
            cells[..., -1] += cells[..., 0] / 2
        cells[..., 0] = 0
    return np.asarray(cells.swapaxes(axis, -1))


def wrapped_bits(samples: ArrayLike) -> int:
    """Find out whether signed counts were saved as unsigned, so that −1 became 65,535 or the like.

    Args:
        samples: Real or complex counts of any shape, such as one frame.

    Returns:
        The bits of a count if they were, for `signed_counts`; 0 if not.

    >>> wrapped_bits([3, 65534, 1, 65531]), wrapped_bits([2050, 2046, 2049, 2043])
    (16, 0)
    """
    values = np.asarray(samples)
    numbers = values.flat[: values.size : values.size // _PROBE_NUMBERS | 1]
    numbers = np.concatenate([numbers.real, numbers.imag]) if numbers.dtype.kind == "c" else numbers
    if not numbers.size or numbers.min() < 0 or np.any(numbers % 1):
        return 0
    bits = next((bits for bits in _COUNT_BITS if numbers.max() < 1 << bits), 0)
    return bits if bits and signed_counts(numbers, bits).std() < numbers.std() / 2 else 0


def signed_counts(samples: ArrayLike, bits: int) -> Array:
    """Read unsigned counts as two's complement.

    Args:
        samples: Real or complex counts of any shape.
        bits: The bits of a count, from `wrapped_bits`. With 0 the samples are left as they are.

    Returns:
        Floating-point samples of the same shape.

    >>> signed_counts([3, 65534], 16).tolist()
    [3.0, -2.0]
    """
    values = np.asarray(samples)
    values = np.ascontiguousarray(values, np.result_type(values, np.float32))
    if not bits:
        return values
    numbers = values.view(values.real.dtype)
    return np.asarray(np.where(numbers >= 1 << (bits - 1), numbers - (1 << bits), numbers).view(values.dtype))


def mirror_signs(chirps: ArrayLike) -> tuple[bool, bool]:
    """Look for the two signs of swapped I and Q, which mirror the range axis of an FMCW radar.

    Args:
        chirps: ``(chirps, ..., samples)`` complex beat samples of one frame.

    Returns:
        Whether the transmitter's leakage lies at the far end of the range axis and not at the near one; and
        whether the notch that the receiver's filter cuts in the noise lies at the near end and not at the far one.
    """
    beats = np.asarray(chirps)
    if len(beats) < 2 or beats.shape[-1] < 4 * _NEAR_CELLS[-1]:
        return False, False
    cells = range_fft(beats.reshape(len(beats), -1, beats.shape[-1])[:32, :4])
    still = cells.mean(axis=0)
    steady, noise = (
        np.mean(np.abs(each, dtype=float) ** 2, axis=axes)
        for each, axes in ((still, 0), (cells - still, (0, 1)))
    )
    leakage = steady[-_LEAKAGE_CELLS].sum() > 10 * max(steady[_LEAKAGE_CELLS].sum(), np.median(noise))
    return bool(leakage), bool(noise[_NEAR_CELLS].mean() < 0.6 * noise[-_NEAR_CELLS].mean())
