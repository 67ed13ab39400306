"""A target whose Doppler wanders during a long block, as that of anything afloat does.

Coherent integration loses it, and the longer the block the more. So the block is cut into half-overlapping
pieces, and a narrow line is followed through their spectra. The line counts by its contrast with the bins beside
it, which the clutter's own rise and fall does not change.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from rfsense.core.types import Array
from rfsense.radar.pipeline.peaks import hann_sidelobes
from rfsense.signals.ranging import hann
from rfsense.stats.calibration import gumbel_evidence

_SHORTEST_PIECE, _FEWEST_PIECES = 64, 4
FEWEST_PULSES = _SHORTEST_PIECE * _FEWEST_PIECES
FEWEST_CELLS = 32
#: The bins, of a spectrum oversampled twice, that a line is compared with: just beyond its main lobe.
_BESIDE = range(4, 8)
#: A line wanders if it swings by this many times its width.
_WANDERING = 1.2


@dataclass(frozen=True)
class Ridges:
    """For each cell: −ln p of its best line, that line's mean `doppler`, its `swing` about that, and its `width`."""

    evidence: Array
    doppler: Array
    swing: Array
    width: Array


def find_ridges(blocks: Array, reference: Array | None) -> Ridges:
    """Search ``(cells, pulses)`` blocks. The null law comes from `reference` blocks, or else from these."""
    pieces = _SHORTEST_PIECE << np.arange((blocks.shape[1] // FEWEST_PULSES).bit_length())
    found = []
    for piece in pieces.tolist():
        contrast, is_line = _contrast(blocks, piece)
        usual, is_usual_line = (contrast, is_line) if reference is None else _contrast(reference, piece)
        # At the foot of the clutter the mean is negative, but a cell where the clutter fades holds no line for that.
        mean, spread = np.maximum(usual.mean(axis=(0, 1)), 0), usual.std(axis=(0, 1)) + 1e-6
        sums, path = _best_paths(is_line * (contrast - mean) / spread)
        null = sums if reference is None else _best_paths(is_usual_line * (usual - mean) / spread)[0]
        centre = path.mean(axis=0)
        steps = np.stack([centre, np.abs(path - centre).max(axis=0), np.ones(len(sums))])
        found.append(np.vstack([gumbel_evidence(sums, null) - np.log(len(pieces)), steps / (2 * piece)]))
    table = np.stack(found)
    return Ridges(*table[table[:, 0].argmax(axis=0), :, np.arange(len(blocks))].T)


def _contrast(blocks: Array, piece: int) -> tuple[Array, Array]:
    """``(pieces, cells, bins)``: each bin's log amplitude less that beside it, and whether it tops both sides.

    The flank of the clutter has a contrast too, and so has a sidelobe of its peak, but they are no lines.
    """
    parts = sliding_window_view(blocks, piece, axis=1)[:, :: piece // 2].swapaxes(0, 1)
    amplitude = np.abs(fft.fft(parts * hann(piece), 2 * piece))
    logs = np.log(np.maximum(amplitude / amplitude.max(), 1e-15), dtype=np.float32)
    apart = np.abs((np.arange(2 * piece) - logs.argmax(axis=-1, keepdims=True) + piece) % (2 * piece) - piece)
    lobes = np.log(hann_sidelobes(np.arange(piece + 1) / 2, 2)) / 2 - 40 * (np.arange(piece + 1) < _BESIDE[0])
    leakage = logs.max(axis=-1, keepdims=True) + lobes.astype(np.float32)[apart]
    below, above = (
        sum(np.roll(logs, sign * step, axis=-1) for step in _BESIDE) / len(_BESIDE) for sign in (1, -1)
    )
    is_line = logs > np.maximum(np.maximum(below, above), leakage)
    return np.asarray(logs - (below + above) / 2), np.asarray(is_line)


def _best_paths(scores: Array) -> tuple[Array, Array]:
    """Viterbi's search over paths that move a bin a piece at most: each cell's best sum, and its unwrapped bins."""
    sums = np.square(np.maximum(scores, 0))
    for step in range(1, len(sums)):
        last = sums[step - 1]
        sums[step] += np.maximum(last, np.maximum(np.roll(last, 1, axis=-1), np.roll(last, -1, axis=-1)))
    path, cells, moves = [sums[-1].argmax(axis=-1)], np.arange(sums.shape[1]), np.array([0, -1, 1])
    for earlier in sums[-2::-1]:
        reachable = earlier[cells, (path[-1] + moves[:, None]) % sums.shape[2]]
        path.append(path[-1] + moves[reachable.argmax(axis=0)])
    return sums[-1].max(axis=-1), np.array(path)


def one_for_each_line(
    lines: Ridges, doppler: Array, cells: Array, evidence: Array, threshold: np.float64
) -> Array:
    """Which of the peaks in these `cells` to keep: along a line that wanders, only the one of most `evidence`.

    Along a line that does not, the peaks are targets of their own, and the line's hit is not another.
    """
    apart = np.abs((doppler - lines.doppler[cells] + 0.5) % 1 - 0.5)
    is_along = (lines.evidence[cells] > threshold) & (apart <= (lines.swing + 2 * lines.width)[cells])
    is_line = is_along & (evidence == lines.evidence[cells].astype(evidence.dtype))
    has_others = np.bincount(cells[is_along & ~is_line], minlength=len(lines.swing))[cells] > 0
    best = np.zeros(len(lines.swing), evidence.dtype)
    np.maximum.at(best, cells[is_along], evidence[is_along])
    wanders = (lines.swing > _WANDERING * lines.width)[cells]
    return np.asarray(np.where(wanders, ~is_along | (evidence == best[cells]), ~(is_line & has_others)))
