"""A window as compiled code sees it, and the profiles that it takes of it: sums of cells along either axis.

Times are in samples of the window, and frequencies in cycles a sample.
"""

from typing import NamedTuple

import numpy as np

from rfsense.core.jit import array_at, lean_kernel, routine
from rfsense.core.types import Array
from rfsense.noise.spectrogram import BINS, ROW_SAMPLES
from rfsense.spectrum.scanning.conditioning import BLOCK
from rfsense.spectrum.scanning.transform import TILE

#: Each scale's frames are this many times as long as those of the one before.
STEP = 4
#: What kernels take of a spectrogram: its cells; the masks' cells, and the row of those that holds each frame's,
#: or -1; each frame's gain; and the spectra of the noise that follows the gain, of the noise that does not, and of
#: the steady masks.
Cells = tuple[Array, Array, Array, Array, Array]
#: Where the arrays of a scale's `Cells` lie, with the flags of its computed tiles; and the masks painted on it.
SCALE = np.dtype(
    [(name, np.int64) for name in ("size", "power", "mask", "rows", "gain", "spectra", "done", "painted")]
)
#: The places of `View.state`: the number of masks, and the frame length and frames that were missing.
MASKS, WANTED = 0, 1


class MissingCellsError(Exception):
    """Compiled code needs cells that are not yet computed. Its caller supplies them, and calls it again."""


class View(NamedTuple):
    """One window.

    Attributes:
        shortest: With `longest`, the range of frame lengths that may be used.
        screened: The longest frames that are computed throughout.
        scales: A `SCALE` for each frame length that is in use; the rest have the size 0.
        floor: With `gain`, those of the noise model.
        clipped: For each block of samples, in how many before it the receiver clipped.
        masks: The `masking.MASK` of each piece found so far.
        profile: The latest sums of power, background and cells, and a row to work in: `(4, steps)`.
    """

    length: int
    is_real: bool
    shortest: int
    longest: int
    screened: int
    scales: Array
    floor: Array
    gain: Array
    clipped: Array
    masks: Array
    state: Array
    profile: Array


@routine
def frame_count(length: int, size: int) -> int:
    """How many frames of `size` samples a window of `length` has."""
    return -(-2 * length // size)


@routine
def frames_of(length: int, size: int, start: float, stop: float) -> tuple[int, int]:
    """The frames that stand for the samples from `start` to `stop`: at least one."""
    frames = frame_count(length, size)
    first = min(max(round(2 * start / size), 0), frames - 1)
    return first, min(max(round(2 * stop / size), first + 1), frames)


@routine
def bins_of(size: int, low: float, high: float, least: int) -> tuple[int, int]:
    """The bins that stand for a band, widened to `least`. They count on past either edge."""
    count = min(max(round((high - low) * size), least), size)
    first = round(((low + high) / 2 + 0.5) * size + 0.5 - count / 2)
    return first, first + count


@routine
def bins_around(is_real: bool, size: int, first: int, stop: int, reach: int) -> tuple[int, int]:
    """The bins from `first` to `stop` and `reach` more on each side, but none twice."""
    low, high = first - reach, stop + reach
    if is_real:
        return max(low, size // 2), min(high, size)
    if high - low >= size:
        low = (low + high - size) // 2
        return low, low + size
    return low, high


@routine
def frequency(size: int, edge: float) -> float:
    """The frequency at the lower edge of a bin."""
    return (edge - 0.5) / size - 0.5


@routine
def scale_over(view: View, samples: float) -> int:
    """The shortest frames that have this many samples, or else the longest."""
    size = view.shortest
    while size < samples and size < view.longest:
        size *= STEP
    return size


@routine
def scale_under(view: View, samples: float) -> int:
    """The longest frames that have no more samples than this, or else the shortest."""
    return scale_over(view, (samples + 0.5) / STEP)


@routine
def noise_under(view: View, start: float, stop: float, low: float, high: float) -> float:
    """The mean density of the noise in a box."""
    first, last = round((low + 0.5) * BINS), round((high + 0.5) * BINS)
    floor = gain = 0.0
    for b in range(first, last + 1):
        floor += view.floor[b % BINS]
    early = min(max(int(start / ROW_SAMPLES), 0), len(view.gain) - 1)
    late = min(max(int(stop / ROW_SAMPLES), early), len(view.gain) - 1)
    for row in range(early, late + 1):
        gain += view.gain[row]
    return floor / (last + 1 - first) * gain / (late + 1 - early)


@routine
def is_clipped(view: View, size: int, frame: int) -> bool:
    """Whether the receiver clipped in a frame."""
    start, last = frame * (size // 2) - size // 4, len(view.clipped) - 1
    before, after = min(max(start // BLOCK - 1, 0), last), min((start + size) // BLOCK + 2, last)
    return bool(view.clipped[after] > view.clipped[before])


@routine
def cells_at(length: int, scale: np.void) -> Cells:
    """The arrays of a `SCALE`."""
    size = scale["size"]
    frames = frame_count(length, size)
    return (
        array_at(scale["power"], (frames, size), np.float32),
        array_at(scale["mask"], (frames, size), np.float32),
        array_at(scale["rows"], (frames,), np.int32),
        array_at(scale["gain"], (frames,), np.float32),
        array_at(scale["spectra"], (3, size), np.float32),
    )


@routine
def cells_of(view: View, size: int, first: int, stop: int) -> Cells:
    """A scale whose frames from `first` to `stop` are computed, and whose masks are up to date."""
    for index in range(len(view.scales)):
        scale = view.scales[index]
        if scale["size"] == size and scale["painted"] == view.state[MASKS]:
            tile, end = first // TILE, -(-stop // TILE)
            done = array_at(scale["done"], (end,), np.bool_)
            while tile < end and done[tile]:
                tile += 1
            if tile >= end:
                return cells_at(view.length, scale)
    view.state[WANTED], view.state[WANTED + 1], view.state[WANTED + 2] = size, first, stop
    raise MissingCellsError


@lean_kernel
def sum_frames(view: View, size: int, frames: tuple[int, int], bins: tuple[int, int], limit: float) -> None:
    """Fill the profile with the power, background and number of cells of a band in each frame.

    Cells whose mask exceeds `limit` are left out; elsewhere the mask counts as background.
    """
    (first, stop), (low, high) = frames, bins
    power, mask, rows, gain, spectra = cells_of(view, size, first, stop)
    out, most, begin = view.profile, np.float32(limit), low
    while begin < high:  # twice, if the band runs over the edge
        at = begin % size
        columns = np.uint64(at), np.uint64(min(at + high - begin, size))
        level = background = used = np.float32(-1)
        row = np.int32(-1)
        for frame in range(np.uint64(first), np.uint64(stop)):
            if rows[frame] != row or gain[frame] != level:
                row, level, background, used = rows[frame], gain[frame], np.float32(0), np.float32(0)
                for b in range(*columns):
                    masked = spectra[2, b] + (mask[np.uint64(row), b] if row >= 0 else np.float32(0))
                    out[3, b] = weight = np.float32(masked <= most)
                    background += weight * (max(level * spectra[0, b], spectra[1, b]) + masked)
                    used += weight
            total, step = np.float32(0), frame - np.uint64(first)
            for b in range(*columns):
                total += out[3, b] * power[frame, b]
            if begin == low:
                out[0, step], out[1, step], out[2, step] = total, background, used
            else:
                out[0, step] += total
                out[1, step] += background
                out[2, step] += used
        begin += size - at


@lean_kernel
def sum_bins(view: View, size: int, frames: tuple[int, int], bins: tuple[int, int], limit: float) -> None:
    """Fill the profile as `sum_frames` does, but for each bin over a span."""
    (first, stop), (low, high) = frames, bins
    power, mask, rows, gain, spectra = cells_of(view, size, first, stop)
    out, most, begin = view.profile, np.float32(limit), low
    for i in range(np.uint64(high - low)):
        out[0, i] = out[1, i] = out[2, i] = 0
    while begin < high:
        at = begin % size
        column, offset, count = np.uint64(at), np.uint64(begin - low), np.uint64(min(high - begin, size - at))
        for frame in range(np.uint64(first), np.uint64(stop)):
            level, row = gain[frame], rows[frame]
            for i in range(count):
                b = column + i
                masked = spectra[2, b] + (mask[np.uint64(row), b] if row >= 0 else np.float32(0))
                weight = np.float32(masked <= most)
                out[0, offset + i] += weight * power[frame, b]
                out[1, offset + i] += weight * (max(level * spectra[0, b], spectra[1, b]) + masked)
                out[2, offset + i] += weight
        begin += size - at


@routine
def totals(profile: Array, first: int, stop: int) -> tuple[float, float, float]:
    """The power, background and cells of some steps of a profile."""
    power = background = cells = 0.0
    for i in range(np.uint64(first), np.uint64(max(stop, first))):
        power, background, cells = power + profile[0, i], background + profile[1, i], cells + profile[2, i]
    return power, background, cells
