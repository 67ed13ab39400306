"""The bispectrum and its four integrals, for arrays of any Array API library.

B(k, l) = mean over Hann-windowed segments of X(k)·X(l)·conj(X(k + l)), where X is the DFT over its length.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import scipy.fft
import scipy.sparse
from array_api_compat import array_namespace, device, is_numpy_array

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.types import AnyArray, Array

INTEGRALS = ("aib", "rib", "cib", "sib")
SIGNALS = ("envelope", "real")
#: Records worked on at a time: few enough for the processor's cache, or enough to keep a GPU busy.
_CPU_BATCH, _DEVICE_BATCH = 32, 1024


def bispectrum(samples: AnyArray, fft_size: int = 128, window: bool = True) -> AnyArray:
    """The bispectrum of real or complex ``(..., samples)``: ``(..., fft_size, fft_size)``, in FFT order.

    It is large where the phase at k + l is locked to the sum of those at k and l, as a square law makes it,
    and averages to zero where the three are independent. Each segment's mean is removed first.

    Args:
        samples: ``(..., samples)``, in any Array API library.
        fft_size: Samples in each segment, an even number from 8 to 1,024; 128 by default.
        window: Taper each segment with a Hann window. True by default.

    Returns:
        The mean over segments of X(k)·X(l)·conj(X(k + l)), where X is the DFT over its length.

    >>> n = np.arange(64)
    >>> coupled = sum(np.cos(2 * np.pi * k * n / 64) for k in (5, 9, 14))
    >>> round(float(abs(bispectrum(coupled, 64, window=False)[9, 5])), 3)  # (1/2)³
    0.125
    """
    xp = array_namespace(samples)
    _check_size(samples, fft_size)
    segments = _segments(xp.astype(samples, xp.complex128), fft_size, window)
    spectra = xp.fft.fft(segments, axis=-1)
    twice = xp.concat([spectra, spectra], axis=-1)
    return xp.stack([_row(twice, k, 0, fft_size) for k in range(fft_size)], axis=-2)


def integrated_bispectra(samples: AnyArray, fft_size: int = 128, of: str = "envelope") -> dict[str, AnyArray]:
    """The logarithm of the mean of |B| along each path of the four integrals, for ``(..., samples)``.

    The paths are lines parallel to an axis (``aib``), rays from the origin (``rib``), and circles (``cib``)
    and squares (``sib``) around it. Records are scaled to [−1, 1] first. The bispectrum of IQ samples averages
    to zero, so a complex record is taken as its ``envelope`` |x|², or as its ``real`` part.

    Args:
        samples: ``(..., samples)``, in any Array API library.
        fft_size: Samples in each segment, an even number from 8 to 1,024; 128 by default.
        of: What stands for a complex record: ``envelope`` (the default) or ``real``.

    Returns:
        For each integral's name, an array of ``(..., paths)``.

    >>> found = integrated_bispectra(np.random.default_rng(0).normal(size=(3, 5000)))
    >>> {name: values.shape for name, values in found.items()}
    {'aib': (3, 63), 'rib': (3, 32), 'cib': (3, 63), 'sib': (3, 63)}
    """
    xp = array_namespace(samples)
    paths, ends = _paths(fft_size)
    on_device = paths if is_numpy_array(samples) else xp.asarray(paths.toarray(), device=device(samples))
    means = xp.concat([on_device @ magnitudes for magnitudes in _magnitudes(samples, fft_size, of)], axis=1)
    features = xp.reshape(xp.log(means.T + 1e-30), (*samples.shape[:-1], -1))
    return {name: features[..., ends[index] : ends[index + 1]] for index, name in enumerate(INTEGRALS)}


def mean_magnitude(samples: Array, fft_size: int = 128, of: str = "envelope") -> Array:
    """|B| averaged over ``(records, samples)``, for positive frequencies; NaN where k + l is past Nyquist."""
    total = sum(magnitudes.sum(axis=1) for magnitudes in _magnitudes(samples, fft_size, of))
    plane, (first, second) = np.full((fft_size // 2, fft_size // 2), np.nan), _pairs(fft_size)
    plane[first, second] = plane[second, first] = total / len(samples)
    return plane


def _check_size(samples: AnyArray, fft_size: int) -> None:
    if not 8 <= fft_size <= 1024 or fft_size % 2:
        raise InputError(f"the bispectrum's FFT size must be even and from 8 to 1024, not {fft_size}")
    if samples.shape[-1] < fft_size:
        raise InputError(f"a record of {samples.shape[-1]} samples is shorter than the FFT of {fft_size}")


def _segments(samples: AnyArray, fft_size: int, window: bool = True) -> AnyArray:
    xp, count = array_namespace(samples), samples.shape[-1] // fft_size
    segments = xp.reshape(samples[..., : count * fft_size], (*samples.shape[:-1], count, fft_size))
    taper = np.hanning(fft_size + 1)[:-1] if window else np.ones(fft_size)
    ones, taper = (
        xp.asarray(values / fft_size, dtype=samples.dtype, device=device(samples))
        for values in (np.ones((fft_size, 1)), taper)
    )
    segments = segments - segments @ ones
    segments *= taper
    return segments


def _row(spectra: AnyArray, k: int, start: int, stop: int) -> AnyArray:
    """B(k, l) for l from ``start`` to ``stop``, from ``(..., segments, bins)``."""
    xp = array_namespace(spectra)
    pairs = spectra[..., start:stop] * xp.conj(spectra[..., k + start : k + stop])
    return (xp.matrix_transpose(spectra[..., k : k + 1]) @ pairs)[..., 0, :] / spectra.shape[-2]


def _magnitudes(samples: AnyArray, fft_size: int, of: str) -> Iterator[AnyArray]:
    """|B| over the triangle that symmetry does not repeat: ``(pairs, records)``, batch by batch."""
    check_choice(of, SIGNALS, "signal for the bispectrum")
    _check_size(samples, fft_size)
    xp, half = array_namespace(samples), fft_size // 2
    records = xp.reshape(samples, (-1, samples.shape[-1]))
    batch = _CPU_BATCH if is_numpy_array(samples) else _DEVICE_BATCH
    for start in range(0, records.shape[0], batch):
        segments = _segments(
            _unit_peak(records[start : min(start + batch, records.shape[0]), :], of), fft_size
        )
        if is_numpy_array(samples):
            from rfsense.emitters.paper.triple_products import triangle_magnitudes

            yield triangle_magnitudes(scipy.fft.rfft(segments), half)
        else:
            spectra = xp.fft.rfft(segments, axis=-1)
            yield xp.abs(
                xp.concat([_row(spectra, k, 1, min(k, half - k) + 1) for k in range(1, half)], axis=1)
            ).T


def _unit_peak(records: AnyArray, of: str) -> AnyArray:
    xp = array_namespace(records)
    squared = of == "envelope" and xp.isdtype(records.dtype, "complex floating")
    if xp.isdtype(records.dtype, "complex floating"):
        records = xp.abs(records) if squared else xp.real(records)
    elif not xp.isdtype(records.dtype, "real floating"):
        records = xp.astype(records, xp.float32)
    peak = xp.maximum(xp.max(records, axis=1, keepdims=True), -xp.min(records, axis=1, keepdims=True))
    scaled = xp.astype(records * (1 / xp.where(peak > 0, peak, xp.ones_like(peak))), xp.float32, copy=False)
    return scaled * scaled if squared else scaled


def _pairs(fft_size: int) -> tuple[Array, Array]:
    """Every (k, l) with 1 ≤ l ≤ k and k + l ≤ fft_size / 2, in the order of `_magnitudes`."""
    first, second = np.tril_indices(fft_size // 2 - 1)
    inside = first + second + 2 <= fft_size // 2
    return first[inside] + 1, second[inside] + 1


@cache
def _paths(fft_size: int) -> tuple[Any, list[int]]:
    """The sparse matrix that averages the pairs along every path, and where each integral's rows end."""
    first, second = _pairs(fft_size)
    pair, rays = np.arange(len(first)), fft_size // 4
    off_diagonal = first != second
    ray = np.minimum(np.arctan2(second, first) / (np.pi / 4) * rays, rays - 1).astype(int)
    memberships = (
        (np.r_[first, second[off_diagonal]], np.r_[pair, pair[off_diagonal]]),  # B(k, l) = B(l, k)
        (ray, pair),
        (np.round(np.hypot(first, second)), pair),
        (first, pair),
    )
    blocks = []
    for paths, members in memberships:
        _, path, sizes = np.unique(paths, return_inverse=True, return_counts=True)
        blocks.append(scipy.sparse.csr_array((1 / sizes[path], (path, members)), dtype=np.float32))
    return scipy.sparse.vstack(blocks).tocsr(), np.cumsum([0, *(block.shape[0] for block in blocks)]).tolist()
