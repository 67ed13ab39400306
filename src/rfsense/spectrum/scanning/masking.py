"""What a piece accounts for at any scale: its band, its skirts, the window's leakage and its edges' clicks."""

import math
from typing import NamedTuple

import numpy as np

from rfsense.core.jit import inline, kernel
from rfsense.core.types import Array

#: A mask is left out where it is under this share of the noise.
_NEGLIGIBLE = 0.01
#: The noise bandwidth of the Hann window, in bins.
HANN_BINS = 1.5
NO_SKIRTS = np.zeros((2, 1))


class Mask(NamedTuple):
    """An upper estimate of one piece's spectral density, in a form that suits every scale.

    Attributes:
        box: Its start, end, and the lower and upper edge of its band.
        source: The band from which the window leaks.
        power: Its power while it is on.
        density: The highest density in its band.
        keyed_scale: If it is keyed, the frame length beyond which its spectrum may gather into lines; else 0.
        lines: The most by which those lines exceed the mean density.
        skirts: The density `(below and above, octaves)` at up to 1/4, 1/2, 1, 2 … widths from its band.
        noise: The density of the noise.
    """

    box: tuple[float, float, float, float]
    source: tuple[float, float]
    power: float
    density: float
    keyed_scale: int
    lines: float
    skirts: Array
    noise: float


@inline
def _leakage(bins: float) -> float:
    """The envelope of the Hann window's power response."""
    return math.exp(-1.4 * bins * bins) if bins < 2 else 1 / (math.pi * bins * (bins * bins - 1)) ** 2


@inline
def _window_share(place: float) -> float:
    """The share of a Hann frame's weight that lies before `place`, from 0 to 1 along it."""
    angle = 2 * math.pi * min(max(place, 0.0), 1.0)
    return (angle - 4 / 3 * math.sin(angle) + math.sin(2 * angle) / 6) / (2 * math.pi)


@kernel
def paint(
    cells: tuple[Array, Array, Array, Array, Array],
    length: int,
    box: tuple[float, float, float, float],
    source: tuple[float, float],
    power: float,
    density: float,
    keyed_scale: int,
    lines: float,
    skirts: Array,
    noise: float,
) -> None:
    """Add a `Mask` to the background of one spectrogram of `length` samples."""
    _, mask, is_masked, _, spectra = cells
    start, stop, low, high = box
    size, width, centre = mask.shape[1], high - low, (low + high) / 2
    gathering = min(max(size / keyed_scale, 1.0), lines) if keyed_scale else 1.0
    peak = min(density * gathering, power * size / HANN_BINS)
    is_steady = start <= 0 and stop >= length
    # A jump in amplitude has this density at a distance of one cycle a sample, and it falls with the square.
    click = 0.0 if is_steady and not keyed_scale else power * 8 / 3 / size / 16
    least = _NEGLIGIBLE * noise
    reach = max(3 * (peak / least) ** (1 / 6) / size, math.sqrt(click / least))
    for octave in range(skirts.shape[1]):
        if max(skirts[0, octave], skirts[1, octave]) * gathering > least:
            reach = max(reach, width * 2.0 ** (octave - 2) + 2 / size)
    count = min(int((width + 2 * reach) * size) + 2, size)
    first = round((centre + 0.5) * size) - count // 2
    body, edge = np.empty(count, np.float32), np.empty(count, np.float32)
    for i in range(count):
        frequency = (first + i) / size - 0.5
        outside = abs(frequency - centre) - width / 2
        if outside <= 0:
            body[i] = edge[i] = peak
            continue
        value = peak * _leakage(max(source[0] - frequency, frequency - source[1], 0.0) * size)
        octave = math.frexp(max(4 * (outside - 1 / size) / width, 0.5))[1]
        if octave < skirts.shape[1]:
            value += skirts[int(frequency > centre), octave] * gathering
        edge[i] = min(click / (outside * (outside + width)), peak)
        body[i] = min(value + (edge[i] if keyed_scale else 0), peak)
    if is_steady:
        for i in range(count):
            spectra[2, (first + i) % size] += body[i]
        return
    hop = size // 2
    for frame in range(max(int(start / hop) - 2, 0), min(int(stop / hop) + 3, len(mask))):
        begins = max(min(frame * hop - size // 4, length - size), 0)
        before, after = (start - begins) / size, (stop - begins) / size
        if after <= 0 or before >= 1:
            continue
        share, clicks = np.float32(1), np.float32(0)
        if before > 0 or after < 1:
            share = np.float32(_window_share(after) - _window_share(before))
            clicks = np.float32(min(8 * float(share), 1.0))
        row = mask[frame]
        if not is_masked[frame]:
            is_masked[frame] = True
            for b in range(size):
                row[b] = 0
        at = first % size
        wraps = min(size - at, count)
        for i in range(wraps):
            row[np.uint64(at + i)] += share * body[i] + clicks * edge[i]
        for i in range(count - wraps):
            row[i] += share * body[np.uint64(wraps + i)] + clicks * edge[np.uint64(wraps + i)]
