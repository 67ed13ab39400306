"""The inner loop of the bispectrum for NumPy arrays, with one record in each lane of the vector unit."""

import numpy as np

from rfsense.core.jit import kernel
from rfsense.core.types import Array

_LANES = 32
#: Segments summed in registers before the sums go back to memory.
_AT_ONCE = 4
#: Rows a power of two long would all fall on the same few lines of the processor's cache.
_SKEW = 16


@kernel
def triangle_magnitudes(spectra: Array, half: int) -> Array:
    """|B| as ``(pairs, records)``, from complex64 ``(records, segments, bins)``."""
    records, segments, bins = spectra.shape
    pairs = (half // 2) * ((half + 1) // 2)
    magnitudes = np.empty((pairs, records), np.float32)
    for first in range(0, records, _LANES):
        lanes = min(_LANES, records - first)
        sums = np.zeros((pairs, 2 * _LANES), np.float32)
        for segment in range(0, segments, _AT_ONCE):
            x = np.zeros((bins, _AT_ONCE * 2 * _LANES + _SKEW), np.float32)
            for step in range(min(_AT_ONCE, segments - segment)):
                for lane in range(lanes):
                    place = np.uint64(2 * step * _LANES + lane)
                    for k, value in enumerate(spectra[first + lane, segment + step]):
                        x[k, place], x[k, place + np.uint64(_LANES)] = value.real, value.imag
            _accumulate(x, sums, half)
        for pair in range(pairs):
            total, out = sums[pair], magnitudes[pair, first:]
            for lane in range(lanes):
                real, imag = np.float64(total[lane]), np.float64(total[_LANES + lane])
                out[lane] = np.sqrt(real * real + imag * imag) / segments
    return magnitudes


@kernel
def _accumulate(x: Array, sums: Array, half: int) -> None:
    """Rows hold real parts, then imaginary ones, at fixed offsets: that lets the compiler vectorise."""
    pair = 0
    for k in range(1, half):
        for m in range(1, min(k, half - k) + 1):
            a, b, c, total = x[k], x[m], x[k + m], sums[pair]
            for lane in range(_LANES):
                real, imag = total[lane], total[_LANES + lane]
                for step in range(_AT_ONCE):
                    re = 2 * step * _LANES + lane
                    im = re + _LANES
                    u, v = a[re] * b[re] - a[im] * b[im], a[re] * b[im] + a[im] * b[re]
                    real += u * c[re] + v * c[im]
                    imag += v * c[re] - u * c[im]
                total[lane], total[_LANES + lane] = real, imag
            pair += 1
