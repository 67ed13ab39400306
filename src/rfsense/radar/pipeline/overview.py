"""What a report draws, gathered segment by segment in bounded memory: maps, and the measured tail."""

from threading import Lock

import numpy as np

from rfsense.core.jit import kernel
from rfsense.core.types import Array
from rfsense.radar.pipeline.beams import Beams
from rfsense.radar.pipeline.measurement import Cells
from rfsense.radar.pipeline.segments import Segment

_MOST_PIXELS = 384
#: The tail is counted at p = 10^(−step / STEPS_PER_DECADE).
STEPS_PER_DECADE = 8
_DECADES = 16
_CHUNK = 4096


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
        with self._lock:
            _fold(
                spectra,
                evidence,
                pixels,
                by_line,
                self.power,
                self.evidence,
                self.angle_power,
                self.angle_evidence,
            )
        self.count(evidence)

    def hold_maps(self, positions: Array, power: Array, evidence: Array) -> None:
        """Keep the greatest of ``(positions, dopplers)`` maps, whose `positions` ascend."""
        pixels = positions * len(self.power) // self.positions
        with self._lock:
            _hold(self.power, pixels, np.ascontiguousarray(power, float))
            _hold(self.evidence, pixels, np.ascontiguousarray(evidence, float))

    def count(self, evidence: Array) -> None:
        """Add tests to the measured tail."""
        counts = _count(evidence.ravel(), len(self._counts))
        with self._lock:
            self._counts += counts


@kernel
def _count(evidence: Array, steps: int) -> Array:
    counts, places = np.zeros((4, steps), np.int64), np.empty(_CHUNK, np.uint8)
    scale, last = np.float32(STEPS_PER_DECADE / np.log(10)), np.float32(steps - 1)
    for start in range(0, len(evidence), _CHUNK):
        part = evidence[start : start + _CHUNK]
        for k in range(len(part)):
            step = part[k] * scale
            places[k] = np.int32((step if step < last else last) if step > 0 else np.float32(0))
        for k in range(len(part)):  # four rows, so that no count waits for the one before
            counts[k & 3, places[k]] += 1
    return np.asarray(counts.sum(axis=0))


@kernel
def _hold(picture: Array, pixels: Array, values: Array) -> None:
    """Keep the greatest of the ``(positions, dopplers)`` `values` that fall on each pixel."""
    columns = np.arange(values.shape[1]) * picture.shape[1] // values.shape[1]
    for position, row in enumerate(pixels):
        for doppler, column in enumerate(columns):
            picture[row, column] = max(picture[row, column], values[position, doppler])


@kernel
def _fold(
    spectra: Array,
    evidence: Array,
    pixels: Array,
    by_line: bool,
    power: Array,
    best: Array,
    angle_power: Array,
    angle_best: Array,
) -> None:
    """Take ``(dopplers, angles, lines, cells)`` into the pictures. The `pixels` are the lines' or the cells'."""
    dopplers, angles, lines, length = spectra.shape
    sums, tops, mean = np.empty(length), np.empty(length, np.float32), 0.0
    for doppler, angle, line in np.ndindex(dopplers, angles, lines):
        if by_line or not line:
            sums[:], tops[:] = 0, 0
        row, found = spectra[doppler, angle, line], evidence[doppler, angle, line]
        for cell in range(length):
            real, imag = np.float64(row[cell].real), np.float64(row[cell].imag)
            sums[cell] += real * real + imag * imag
            tops[cell] = found[cell] if found[cell] > tops[cell] else tops[cell]
        if not by_line and line < lines - 1:
            continue
        column, total, top = doppler * power.shape[1] // dopplers, sums.sum(), np.float32(0)
        strongest, likeliest = 0.0, np.float32(0)
        for cell in range(length):
            strongest, likeliest = max(strongest, sums[cell]), max(likeliest, tops[cell])
            if cell == length - 1 or (not by_line and pixels[cell + 1] != pixels[cell]):
                pixel = pixels[line if by_line else cell]
                power[pixel, column] = max(
                    power[pixel, column], total / length if by_line else strongest / lines
                )
                best[pixel, column], top = max(best[pixel, column], likeliest), max(top, likeliest)
                strongest, likeliest = 0.0, np.float32(0)
        beam = angle * len(angle_power) // angles
        mean = (mean if by_line and line else 0.0) + total / (lines * length)
        angle_power[beam, column] = max(angle_power[beam, column], mean)
        angle_best[beam, column] = max(angle_best[beam, column], top)
