"""What a piece accounts for at any scale: its band, its skirts, the window's leakage and its edges' clicks."""

import math
from typing import Any

import numpy as np

from rfsense.core.jit import lean_kernel, routine
from rfsense.core.types import Array
from rfsense.spectrum.scanning.profiles import MASKS, Cells, View, cells_at

#: A mask is left out where it is under this share of the noise.
_NEGLIGIBLE = 0.01
#: The noise bandwidth of the Hann window, in bins.
HANN_BINS = 1.5
#: Skirts are measured up to 1/4, 1/2, 1, 2 … widths from their band: far enough for one bin of the longest frames.
OCTAVES = 18
#: An upper estimate of one piece's spectral density, in a form that suits every scale.
MASK = np.dtype(
    [
        *((edge, float) for edge in ("start", "stop", "low", "high")),
        *((edge, float) for edge in ("source_low", "source_high")),  # the band from which the window leaks
        ("power", float),  # while it is on
        ("density", float),  # the highest in its band
        ("noise", float),  # the density of the noise
        (
            "keyed_scale",
            int,
        ),  # if it is keyed, the frame length beyond which its spectrum may gather into lines
        ("lines", float),  # the most by which those lines exceed the mean density
        ("skirt_gain", float),  # from `skirts` to their upper estimate
        ("skirts", float, (2, OCTAVES)),  # the density below and above the band
    ]
)


@routine
def octave_edge(octave: int) -> float:
    """Where an octave of the skirts begins, in widths from the band."""
    return (1 << octave) / 8 if octave else 0.0


@routine
def _leakage(bins: float) -> float:
    """The envelope of the Hann window's power response."""
    return math.exp(-1.4 * bins * bins) if bins < 2 else 1 / (math.pi * bins * (bins * bins - 1)) ** 2


@routine
def _window_share(place: float) -> float:
    """The share of a Hann frame's weight that lies before `place`, from 0 to 1 along it."""
    angle = 2 * math.pi * min(max(place, 0.0), 1.0)
    return (angle - 4 / 3 * math.sin(angle) + math.sin(2 * angle) / 6) / (2 * math.pi)


@lean_kernel
def paint(view: View, also: int) -> None:
    """Add the new masks to the background of each scale up to the screened ones, and of that with frames of `also`."""
    for index in range(len(view.scales)):
        scale = view.scales[index]
        while (0 < scale.size <= view.screened or scale.size == also) and scale.painted < view.state[MASKS]:
            mask = view.masks[scale.painted]
            is_steady = mask.start <= 0 and mask.stop >= view.length
            first, count = _shape(mask, scale.size, is_steady, view.profile)
            cells = cells_at(view.length, scale)
            if is_steady:
                for i in range(count):
                    cells[4][2, (first + i) % scale.size] += view.profile[0, i]
            else:
                _add(cells, view.length, mask, first, count, view.profile)
            scale.painted += 1


@routine
def _shape(mask: Any, size: int, is_steady: bool, out: Array) -> tuple[int, int]:
    """Put a mask's spectrum and that of its edges' clicks in two rows, and return their first bin and their length."""
    width, centre = mask.high - mask.low, (mask.low + mask.high) / 2
    gathering = min(max(size / mask.keyed_scale, 1.0), mask.lines) if mask.keyed_scale else 1.0
    peak, skirt_gain = (
        min(mask.density * gathering, mask.power * size / HANN_BINS),
        mask.skirt_gain * gathering,
    )
    # A jump in amplitude has this density at a distance of one cycle a sample, and it falls with the square.
    click = 0.0 if is_steady and not mask.keyed_scale else mask.power * 8 / 3 / size / 16
    least = _NEGLIGIBLE * mask.noise
    reach = max(3 * (peak / least) ** (1 / 6) / size, math.sqrt(click / least))
    for octave in range(OCTAVES):
        if max(mask.skirts[0, octave], mask.skirts[1, octave]) * skirt_gain > least:
            reach = max(reach, width * octave_edge(octave + 1) + 2 / size)
    count = min(int(min(width + 2 * reach, 1.0) * size) + 2, size)
    first, octave = round((centre + 0.5) * size) - count // 2, OCTAVES - 1
    for i in range(count):
        frequency = (first + i) / size - 0.5
        outside, body, edge = abs(frequency - centre) - width / 2, peak, peak
        if outside > 0:
            while octave > 0 and width * octave_edge(octave) > outside - 1 / size:
                octave -= 1
            while octave < OCTAVES - 1 and width * octave_edge(octave + 1) <= outside - 1 / size:
                octave += 1
            body = peak * _leakage(max(mask.source_low - frequency, frequency - mask.source_high, 0.0) * size)
            edge = min(click / (outside * (outside + width)), peak)
            body += mask.skirts[int(frequency > centre), octave] * skirt_gain + (
                edge if mask.keyed_scale else 0.0
            )
        out[0, i], out[1, i] = min(body, peak), edge
    return first, count


@routine
def _add(cells: Cells, length: int, mask: Any, first: int, count: int, shape: Array) -> None:
    """Add the rows of `_shape` to each frame that a mask touches. Frames that lie within it share a row."""
    _, painted, rows, _, _ = cells
    size, hop, shared = painted.shape[1], painted.shape[1] // 2, -1
    at, wraps = np.uint64(first % size), np.uint64(min(size - first % size, count))
    early, late = max(int(mask.start / hop) - 2, 0), min(int(mask.stop / hop) + 3, len(rows))
    inside = early + 4, late - 5
    for frame in range(min(late, len(rows) - 1), early - 1, -1):
        if not inside[0] < frame < inside[1] and 0 <= rows[frame] < frame:
            _give_row(painted, rows, frame)
    for frame in range(early, late):
        if 0 <= rows[frame] < frame or (rows[frame] < 0 <= shared and frame < inside[1]):
            rows[frame], shared = max(rows[frame], shared), shared if rows[frame] < 0 else -1
            continue
        begins = max(min(frame * hop - size // 4, length - size), 0)
        before, after = (mask.start - begins) / size, (mask.stop - begins) / size
        if after <= 0 or before >= 1:
            continue
        row, share = np.uint64(frame), np.float32(_window_share(after) - _window_share(before))
        clicks = np.float32(min(8 * float(share), 1.0) if before > 0 or after < 1 else 0.0)
        shared = frame if rows[frame] < 0 and frame >= inside[0] else -1
        for b in range(np.uint64(size if rows[frame] < 0 else 0)):
            painted[row, b] = 0
        rows[frame] = frame
        for i in range(wraps):
            painted[row, at + i] += share * shape[0, i] + clicks * shape[1, i]
        for i in range(wraps, np.uint64(count)):
            painted[row, i - wraps] += share * shape[0, i] + clicks * shape[1, i]


@routine
def _give_row(painted: Array, rows: Array, first: int) -> None:
    """Give a frame, and those after it that share its row, a copy of that."""
    old, frame = rows[first], first
    for b in range(np.uint64(painted.shape[1])):
        painted[np.uint64(first), b] = painted[np.uint64(old), b]
    while frame < len(rows) and rows[frame] == old:
        rows[frame], frame = first, frame + 1
