"""A fitted box's spectrum and skirts: the piece that it is, and the mask that accounts for it."""

import math

import numpy as np

from rfsense.core.types import Array
from rfsense.spectrum.scanning.edges import ramp_length, sharpen
from rfsense.spectrum.scanning.growth import MEASURING_BINS, Box
from rfsense.spectrum.scanning.masking import HANN_BINS, Mask
from rfsense.spectrum.scanning.pieces import SHARES, Piece
from rfsense.spectrum.scanning.seeds import MARGIN

#: A faint edge is uncertain by the time that this much evidence takes to gather.
_EDGE_NATS = 8
#: No skirts are higher than this share of the level at one width's distance: three times those of rectangular
#: pulses. They fall with the square of the distance.
_SKIRTS = 0.1
#: The octave that holds the first null is at most this far under the next, unlike a guard band.
_NULL = 8
#: So many frames show a spectrum well enough.
_MOST_FRAMES = 512
#: The mean square of a stationary Gaussian signal's cells is twice their squared mean. A restless one's is more.
_RESTLESS = 2.5


def measure(box: Box, bandwidth: float, is_overlapped: bool) -> tuple[Piece, Mask]:
    """The piece and the mask of a box, one pulse of which is `bandwidth` wide.

    The mask of a box that `is_overlapped` leaves the other signal standing.
    """
    ramp, blur = ramp_length(box), sharpen(box)
    size, window = box.band_size, box.window
    scale = window[size]
    noise = box.noise
    frames, (first, stop) = scale.frames_of(*box.view), scale.bins_of(box.low, box.high)
    reach = min(math.sqrt(_SKIRTS * box.power * box.width / (0.02 * noise)), 1) + box.width
    low, high = box.bins_around(size, (first, stop), int(reach * size) + 1)
    first, stop = max(first, low), min(stop, high)
    power, background, cells = box.sums(size, frames, (low, high), 1)
    excess = (power - background) / np.maximum(cells, 1)
    core = np.maximum(excess[first - low : stop - low], 1e-9 * box.power / box.width, dtype=float)
    total = float(core.sum())
    sides = excess[: first - low][::-1], excess[stop - low :]
    skirts, own, offsets = _skirts(
        sides, stop - first, noise * math.sqrt(2 / (frames[1] - frames[0])), total / len(core)
    )
    spread = np.diff(offsets) * np.minimum(skirts.min(axis=0), own)

    def quantiles_of(shape: Array) -> Array:
        inner = np.linspace(first, stop, len(shape) + 1)
        edges = np.concatenate([first - offsets[:0:-1], inner, stop + offsets[1:]])
        below = np.cumsum(np.concatenate([[0], spread[::-1], shape * total / shape.sum(), spread]))
        return np.asarray((np.interp(SHARES * below[-1], below, edges) - 0.5) / size - 0.5)

    blurred = quantiles_of(core)
    finer = _finer_spectrum(box)
    quantiles = blurred if finer is None else quantiles_of(finer)
    if box.is_resolved:  # the few bins that timed it lose some of it to leakage
        box.power = max(box.power, total / size / box.duty)
    start, end = (0.0, float(window.length)) if all(box.is_open) else (float(box.start), float(box.stop))
    on = box.duty * (end - start)
    piece = Piece(
        start,
        end,
        box.low,
        box.high,
        quantiles,
        energy=box.power * on * (1 + 2 * float(spread.sum()) / total),
        on=on,
        pulses=box.pulses,
        longest=end - start if box.pulses == 1 else min(box.longest, end - start),
        bandwidth=max(bandwidth, float(quantiles[-2] - quantiles[1])),
        blur=blur + min(_EDGE_NATS * (noise / box.power) ** 2 * box.width, (end - start) / 4),
        noise=noise,
        ramp=ramp,
        is_open=box.is_open,
        is_flat=box.width > 0.3 and box.snr < 1e3 and _is_flat(box, frames),
        is_restless=box.keyed_size > 0
        or (box.is_resolved and (box.snr > 100 or all(box.is_open)) and _is_restless(box)),
    )
    # Noise with a hump, as around DC, is masked in steps, so that bursts on its slopes still show.
    is_uneven = is_overlapped or (box.quiet is not None and box.is_resolved and not piece.is_restless)
    gain = box.power * size / total  # from the mean over these frames to the level while it is on
    peak = max(
        float(np.median(core) if is_uneven else core.max()) * gain,
        box.power / max(box.width, HANN_BINS / size),
    )
    if not is_uneven:  # the seed was the densest box in it, so this accounts for all the others
        peak = max(peak, box.seed.density / (2 * MARGIN))
    keyed_size = box.keyed_size or (size if box.pulses > 1 else 0)
    # The seed is the densest box, and a line fills only part of one.
    lines = max(box.seed.density * 4 / HANN_BINS / peak, 1.0)
    corners = (start - blur, end + blur, box.low, box.high)
    return piece, Mask(
        corners, (blurred[1], blurred[-2]), box.power, peak, keyed_size, lines, 2 * gain * skirts, noise
    )


def _finer_spectrum(box: Box) -> Array | None:
    """The spectrum in a band that was fitted in frames too short to resolve it, as that of keying is."""
    longest = min(4 * box.length, box.settings.screened[-1])
    sizes = [size for size in box.scales if box.band_size < size <= longest]
    if box.width * box.band_size >= 2 * MEASURING_BINS or not sizes:
        return None
    scale = box.window[next((size for size in sizes if box.width * size >= 2 * MEASURING_BINS), sizes[-1])]
    first, stop = scale.frames_of(*box.view)
    frames = first, min(stop, first + _MOST_FRAMES)
    power, background, cells = box.sums(scale.size, frames, scale.bins_of(box.low, box.high), 1)
    excess = np.maximum(power - background, 0, dtype=float) / np.maximum(cells, 1)
    return excess + 1e-9 * excess.max() if cells.all() and excess.any() else None


def _skirts(sides: tuple[Array, Array], width: int, error: float, level: float) -> tuple[Array, Array, Array]:
    """The density `(2, octaves)` on both sides of a band of `width` bins; the part of it that is not a wider
    signal's; and the octaves' edges in bins.

    Beyond the first octave, only what shows on both sides and keeps falling is a skirt; the rest may be a neighbour.
    """
    longest = max(map(len, sides))
    octaves = max(math.ceil(math.log2(max(4 * longest / width, 1))) + 1, 1)
    offsets = np.concatenate([[0], np.minimum(width * 2.0 ** np.arange(-2, octaves - 2), longest)])
    found = np.full((2, octaves), np.inf)
    for side, excess in zip(found, sides, strict=True):
        sums = np.interp(offsets, np.arange(len(excess) + 1), np.concatenate([[0], np.cumsum(excess)]))
        spans = np.diff(np.minimum(offsets, len(excess)))
        seen = spans > 0
        side[seen] = np.diff(sums)[seen] / spans[seen] - error / np.sqrt(np.maximum(spans[seen], 2))
    found[:, 1:] = found[:, 1:].min(axis=0)
    found[np.isinf(found)] = 0
    own = (
        np.maximum(found[0] - max(found[0, 1:5].min(initial=np.inf), 0) * (octaves > 4), 0)
        if octaves > 1
        else found[0].clip(0)
    )
    found[:, 1:2] = np.minimum(found[:, 1:2], _NULL * found[:, 0].min())
    for octave in range(2, octaves):  # the first sidelobe lies in the second octave or the third
        found[:, octave] = np.minimum(found[:, octave], found[:, octave - 1] * (1 if octave == 2 else 0.6))
    most = _SKIRTS * level / (0.5 + (offsets[1:] + offsets[:-1]) / 2 / width) ** 2
    return np.clip(found, 0, most), own, offsets


def _is_flat(box: Box, frames: tuple[int, int]) -> bool:
    """Whether every eighth of the band rises, each by a third of the mean rise or more."""
    size = box.band_size
    bins = (size // 2, size) if box.settings.is_real else (-size // 16, size - size // 16)
    power, background, cells = box.window.sums(size, frames, bins, np.inf, 1).reshape(3, 8, -1).sum(axis=2)
    ratios = power / background
    return bool(np.min(ratios * (1 + 3 / np.sqrt(cells))) - 1 > (ratios.mean() - 1) / 3)


def _is_restless(box: Box) -> bool:
    """Whether its power moves about within its band, as that of a hopping, swept or keyed signal does."""
    size = min([box.band_size, *(size for size in box.scales if size * box.width >= MEASURING_BINS / 2)])
    scale = box.window[size]
    first, stop = scale.frames_of(*box.view)
    cells = scale.power(first, min(stop, first + _MOST_FRAMES)).take(
        range(*scale.bins_of(box.low, box.high)), 1, mode="wrap"
    )
    cells = cells / (cells.sum(axis=1, keepdims=True) + 1e-30)
    return bool(
        np.sum(cells**2, dtype=float) > _RESTLESS * np.sum(cells.sum(axis=0, dtype=float) ** 2) / len(cells)
    )
