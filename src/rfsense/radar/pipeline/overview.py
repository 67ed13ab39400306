"""What a report draws, gathered segment by segment in bounded memory: maps, and the measured tail."""

import math
from threading import Lock

import numpy as np

from rfsense.core.jit import lean_kernel
from rfsense.core.types import Array
from rfsense.radar.pipeline.beams import Beams
from rfsense.radar.pipeline.measurement import Cells
from rfsense.radar.pipeline.segments import Segment

_MOST_PIXELS = 384
#: The tail is counted at p = 10^(−step / STEPS_PER_DECADE).
STEPS_PER_DECADE = 8
_DECADES = 16
_CHUNK = 4096
#: Successive tests go to different histograms, so that no count waits for the one before.
_COUNTERS = 4


class Overview:
    """Maps over position (range, or time for a single cell), Doppler and angle, and a count of the evidence.

    Attributes:
        power: ``(positions, dopplers)`` before any adaptation: the mean over blocks, strongest over angles.
        evidence: ``(positions, dopplers)``, the greatest −ln p.
        angle_power: ``(angles, dopplers)``, the mean over all cells.
        angle_evidence: ``(angles, dopplers)``, the greatest −ln p.
        over_time: Whether positions are blocks, not range cells.
        positions: How many range cells or blocks the maps' rows cover.
        highest_rate: The measured tail starts at this rate.
    """

    def __init__(self, ranges: int, blocks: int, shape: tuple[int, int], highest_rate: float = 1.0) -> None:
        self.highest_rate = highest_rate
        self.over_time = ranges == 1
        self.positions = blocks if self.over_time else ranges
        dopplers, angles = (min(size, _MOST_PIXELS) for size in shape)
        self.power, self.evidence = np.zeros((2, min(self.positions, _MOST_PIXELS), dopplers))
        self.angle_power, self.angle_evidence = np.zeros((2, angles, dopplers))
        self._counts = np.zeros(STEPS_PER_DECADE * _DECADES + 1, np.int64)
        self._lock = Lock()

    def __getstate__(self) -> dict[str, object]:
        """What drawing needs; the lock serves only `add`."""
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def exceedances(self) -> tuple[Array, Array]:
        """False-alarm probabilities, falling from just under 1, and how many tests passed each; −1 if unknown."""
        steps = np.arange(1, len(self._counts))
        rates, passed = 10.0 ** (-steps / STEPS_PER_DECADE), np.cumsum(self._counts[::-1])[::-1][1:]
        return rates, np.where(rates <= self.highest_rate * (1 + 1e-9), passed, -1)

    def add(self, segment: Segment, kept: Array, cells: Cells, beams: Beams, evidence: Array) -> None:
        """Take in a segment's `kept` cells, with their ``(banks, steering vectors, cells)`` evidence."""
        by_line = segment.along_time != self.over_time
        first = (segment.blocks if self.over_time else segment.ranges).start
        pixels = (first + (np.arange(cells.lines) if by_line else kept)) * len(self.power) // self.positions
        shape = (*beams.grid.shape, cells.lines, cells.length)
        spectra, evidence = (
            beams.spectra(cells.prepared).reshape(shape),
            beams.on_grid(evidence).reshape(shape),
        )
        room = np.empty(cells.length), np.empty(cells.length, np.float32)
        maps = self.power, self.evidence, self.angle_power, self.angle_evidence
        with self._lock:
            _fold(spectra, evidence, pixels, by_line, *room, *maps)
        self.count(evidence)

    def hold_maps(self, power: Array, evidence: Array) -> None:
        """Set the range-Doppler maps from ``(positions, dopplers)`` ones, keeping each pixel's greatest value."""
        self.power, self.evidence = (_shrunk(each, self.power.shape) for each in (power, evidence))

    def count(self, evidence: Array) -> None:
        """Add tests to the measured tail."""
        counts = np.zeros((_COUNTERS, len(self._counts)), np.int64)
        _count(evidence.ravel(), counts, np.empty(_CHUNK, np.uint8))
        with self._lock:
            self._counts += counts.sum(axis=0)


def _shrunk(values: Array, shape: tuple[int, ...]) -> Array:
    """The greatest of the `values` that fall on each pixel of a picture of this `shape`."""
    for axis, (size, pixels) in enumerate(zip(values.shape, shape, strict=True)):
        if size > pixels:
            values = np.maximum.reduceat(values, -(-np.arange(pixels) * size // pixels), axis=axis)
    return np.array(values, float)


@lean_kernel
def _count(evidence: Array, counts: Array, places: Array) -> None:
    scale, last = np.float32(STEPS_PER_DECADE / math.log(10)), np.float32(counts.shape[1] - 1)
    for start in range(0, len(evidence), _CHUNK):
        part = evidence[start : start + _CHUNK]
        for k in range(len(part)):
            step = part[k] * scale
            step = step if step < last else last
            places[k] = np.int32(step if part[k] > 0 else np.float32(0))
        for k in range(len(part)):
            counts[k & _COUNTERS - 1, places[k]] += 1


@lean_kernel
def _fold(
    spectra: Array,
    evidence: Array,
    pixels: Array,
    by_line: bool,
    sums: Array,
    tops: Array,
    power: Array,
    best: Array,
    angle_power: Array,
    angle_best: Array,
) -> None:
    """Take ``(dopplers, angles, lines, cells)`` into the pictures. The `pixels` are the lines' or the cells'.

    `sums` and `tops` are room for each cell's power and evidence over the lines that share its pixel.
    """
    dopplers, angles, lines, length = spectra.shape
    mean = 0.0
    for number in range(dopplers * angles * lines):
        doppler, angle, line = number // (angles * lines), number // lines % angles, number % lines
        if by_line or not line:
            for cell in range(length):
                sums[cell] = tops[cell] = 0
        row, found = spectra[doppler, angle, line], evidence[doppler, angle, line]
        for cell in range(length):
            real, imag = np.float64(row[cell].real), np.float64(row[cell].imag)
            sums[cell] += real * real + imag * imag
            tops[cell] = found[cell] if found[cell] > tops[cell] else tops[cell]
        if not by_line and line < lines - 1:
            continue
        column = doppler * power.shape[1] // dopplers
        total = top = strongest = likeliest = 0.0
        for cell in range(length):
            total += sums[cell]
            strongest, likeliest = max(strongest, sums[cell]), max(likeliest, np.float64(tops[cell]))
            if cell == length - 1 or (not by_line and pixels[cell + 1] != pixels[cell]):
                pixel = pixels[line if by_line else cell]
                level = total / length if by_line else strongest / lines
                power[pixel, column] = max(power[pixel, column], level)
                best[pixel, column], top = max(best[pixel, column], likeliest), max(top, likeliest)
                strongest = likeliest = 0.0
        beam = angle * len(angle_power) // angles
        mean = (mean if by_line and line else 0.0) + total / (lines * length)
        angle_power[beam, column] = max(angle_power[beam, column], mean)
        angle_best[beam, column] = max(angle_best[beam, column], top)
