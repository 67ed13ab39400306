"""A fitted box's spectrum and skirts: what its piece reports, and the mask that accounts for it."""

import math

import numpy as np

from rfsense.core.jit import lean_kernel, routine
from rfsense.core.types import Array
from rfsense.spectrum.scanning.box import (
    MEASURING_BINS,
    Box,
    bin_limit,
    is_resolved,
    length_of,
    measured_span,
    width_of,
)
from rfsense.spectrum.scanning.edges import measure_envelope
from rfsense.spectrum.scanning.masking import HANN_BINS, OCTAVES, octave_edge
from rfsense.spectrum.scanning.profiles import (
    MASKS,
    STEP,
    View,
    bins_around,
    bins_of,
    cells_of,
    frames_of,
    frequency,
    scale_over,
    scale_under,
    sum_bins,
    totals,
)
from rfsense.spectrum.scanning.seeds import MARGIN

#: No skirts are higher than this share of the level at one width's distance: three times those of rectangular
#: pulses. They fall with the square of the distance.
_SKIRTS = 0.1
#: The octave that holds the first null is at most this far under the next, and the null itself twice that. A guard
#: band is deeper.
_NULL = 8
#: So many frames show a spectrum well enough.
_MOST_FRAMES = 512
#: The mean square of a stationary Gaussian signal's cells is twice their squared mean. A restless one's is more.
_RESTLESS = 2.5


@lean_kernel
def measure(view: View, box: Box, quantiles: Array) -> None:
    """Finish a box, add its mask, and give the frequencies under which even shares of its power lie."""
    measure_envelope(view, box)
    size, width, mask = box.band_size, width_of(box), view.masks[view.state[MASKS]]
    frames, (first, stop) = (
        frames_of(view.length, size, *measured_span(box)),
        bins_of(size, box.low, box.high, 1),
    )
    is_steady, is_clear = box.is_early and box.is_late, is_resolved(box)
    box.is_flat = width > 0.3 and box.snr < 1e3 and _is_flat(view, size, frames)
    box.is_restless = box.keyed_size > 0 or (
        is_clear and box.seen > 0.9 and (box.snr > 100 or is_steady) and _is_restless(view, box)
    )
    reach = min(math.sqrt(_SKIRTS * box.power * width / (0.02 * box.noise)), 1.0) + width
    low, high = bins_around(view.is_real, size, first, stop, int(reach * size) + 1)
    first, stop = max(first, low), min(stop, high)
    core = first - low, stop - low
    sum_bins(view, size, frames, (low, high), bin_limit(box, size))
    total, highest = _excess(view.profile, high - low, core, 1e-9 * box.power / width)
    level, error = total / (stop - first), box.noise * math.sqrt(2 / (frames[1] - frames[0]))
    spread = _skirts(view.profile, high - low, core, error, level, mask.skirts)
    band = frequency(size, first), frequency(size, stop)
    _quantiles(view.profile, core, band, quantiles)
    mask.source_low, mask.source_high = quantiles[1], quantiles[-2]
    bins = _finer_spectrum(view, box)
    if bins > 0:
        _quantiles(view.profile, (0, bins), band, quantiles)
    if is_clear:  # the few bins that timed it lose some of it to leakage
        box.power = max(box.power, total / size / box.duty)
    if is_steady:
        box.start, box.stop = 0, view.length
    box.energy = box.power * box.duty * length_of(box) * (1 + 2 * spread)
    gain = box.power * size / total  # from the mean over these frames to the level while it is on
    # Noise with a hump, as around DC, is masked in steps, so that bursts on its slopes still show. Elsewhere the
    # seed was the densest box, so a mask that accounts for it does so for all the others.
    is_uneven = box.is_overlapped or (box.is_steady and is_clear and not box.is_restless)
    peak = level * gain if is_uneven else max(highest * gain, box.seed_density / (2 * MARGIN))
    mask.density = max(peak, box.power / max(width, HANN_BINS / size))
    mask.start, mask.stop, mask.low, mask.high = box.start - box.blur, box.stop + box.blur, box.low, box.high
    mask.power, mask.noise, mask.skirt_gain = box.power, box.noise, 2 * gain
    mask.keyed_scale = box.keyed_size if box.keyed_size or box.pulses == 1 else size
    mask.lines = max(box.seed_density * 4 / HANN_BINS / mask.density, 1.0)  # a line fills only part of a seed
    view.state[MASKS] += 1


@routine
def _excess(profile: Array, bins: int, core: tuple[int, int], least: float) -> tuple[float, float]:
    """Turn a profile's power into densities over the background, and return their sum and peak in its `core`."""
    total = highest = 0.0
    for b in range(bins):
        density = (profile[0, b] - profile[1, b]) / max(profile[2, b], 1.0)
        if core[0] <= b < core[1]:
            density = max(density, least)
            total, highest = total + density, max(highest, density)
        profile[0, b] = density
    return total, highest


@routine
def _finer_spectrum(view: View, box: Box) -> int:
    """Take the spectrum of a band whose frames were too short to resolve it, as those of keying are.

    Returns its number of bins, or 0 if there is none.
    """
    longest = scale_under(view, min(4 * length_of(box), view.screened))
    size = min(scale_over(view, 2 * MEASURING_BINS / width_of(box)), longest)
    if size < STEP * box.band_size:
        return 0
    first, stop = frames_of(view.length, size, *measured_span(box))
    low, high = bins_of(size, box.low, box.high, 1)
    sum_bins(view, size, (first, min(stop, first + _MOST_FRAMES)), (low, high), bin_limit(box, size))
    for b in range(high - low):
        if view.profile[2, b] == 0:
            return 0
    least = 1e-9 * box.power / width_of(box)
    return high - low if _excess(view.profile, high - low, (0, high - low), least)[1] > least else 0


@routine
def _mean_beside(profile: Array, edge: int, way: int, near: float, far: float) -> float:
    """The mean density from `near` to `far` bins beyond an edge of the band."""
    total = 0.0
    for k in range(int(near), math.ceil(far)):
        total += profile[0, edge + way * k] * (min(k + 1.0, far) - max(float(k), near))
    return total / (far - near)


@routine
def _skirts(
    profile: Array, bins: int, core: tuple[int, int], error: float, level: float, found: Array
) -> float:
    """Find the density `(2, octaves)` on both sides of a band, and return the share of its power on each.

    Beyond the first octave, only what shows on both sides and keeps falling is a skirt; the rest may be a neighbour.
    It may rise again after a null only as sidelobes do: evenly on both sides, and well under the band.
    What is no wider signal's of each octave's power, over that of the band, is left in the profile's last row.
    """
    width, below, above = core[1] - core[0], core[0], bins - core[1]
    is_even = True
    for octave in range(OCTAVES):
        near = width * octave_edge(octave)
        for side in range(2):
            far, found[side, octave] = min(width * octave_edge(octave + 1), above if side else below), np.inf
            if far > near:
                mean = _mean_beside(profile, core[1] if side else core[0] - 1, 2 * side - 1, near, far)
                found[side, octave] = mean - error / math.sqrt(max(far - near, 2.0))
        lower, higher = min(found[0, octave], found[1, octave]), max(found[0, octave], found[1, octave])
        if octave == 1:
            is_even = higher == np.inf or (higher < 2 * lower + error and higher < _SKIRTS * level)
        for side in range(2):
            value = lower if octave else found[side, 0]
            found[side, octave] = value if value < np.inf else 0
    is_wide = max(below, above) > width
    pedestal = max(min(found[0, 1], found[0, 2], found[0, 3], found[0, 4]), 0.0) if is_wide else 0.0
    spread, most, dip = 0.0, np.inf, np.inf
    for step in range(14):  # the deepest dip within half a width, on either side
        near, is_above = step // 2 * width / 16, step % 2
        far = near + max(width / 8, 2.0)
        if far <= (above if is_above else below):
            dip = min(
                dip, _mean_beside(profile, core[1] if is_above else core[0] - 1, 2 * is_above - 1, near, far)
            )
    for octave in range(OCTAVES):
        near, far = octave_edge(octave), min(octave_edge(octave + 1), max(below, above) / width)
        own, limit = found[0, octave] - pedestal, _SKIRTS * level / (0.5 + (near + far) / 2) ** 2
        # The first sidelobe lies in the second octave or the third.
        after = min(found[0, octave], found[1, octave], most) * (
            _NULL if octave == 0 else 1 if octave == 1 else 0.6
        )
        after = after if octave else min(after, (2 * _NULL if is_even else 1) * max(dip, 0.0))
        for side in range(2):
            found[side, octave] = max(min(found[side, octave], most, limit), 0.0)
        profile[3, octave] = (
            max(far - near, 0.0) * max(min(found[0, octave], found[1, octave], own), 0.0) / level
        )
        spread, most = spread + profile[3, octave], after
    return spread


@routine
def _quantiles(profile: Array, core: tuple[int, int], band: tuple[float, float], out: Array) -> None:
    """The frequencies under which even shares of the power lie, of a band's bins and the skirts of `_skirts`."""
    bins, total, whole = core[1] - core[0], totals(profile, core[0], core[1])[0], 1.0
    for octave in range(OCTAVES):
        whole += 2 * profile[3, octave]
    below, k = 0.0, 0
    for step in range(-OCTAVES, bins + OCTAVES):
        if step < 0:
            share, left, right = profile[3, -1 - step], -octave_edge(-step), -octave_edge(-1 - step)
        elif step < bins:
            share, left, right = profile[0, core[0] + step] / total, step / bins, (step + 1) / bins
        else:
            octave = step - bins
            share, left, right = profile[3, octave], 1 + octave_edge(octave), 1 + octave_edge(octave + 1)
        while share > 0 and k < len(out) and whole * k / (len(out) - 1) <= below + share + 1e-6:
            wanted = whole * k / (len(out) - 1) - below
            out[k] = band[0] + (band[1] - band[0]) * (left + (right - left) * min(wanted / share, 1.0))
            k += 1
        below += share


@routine
def _is_flat(view: View, size: int, frames: tuple[int, int]) -> bool:
    """Whether every eighth of the band rises, each by a third of the mean rise or more.

    The eighth that holds 0 Hz is left out, since the DC offset moves with the gain.
    """
    first, step = (size // 2, size // 16) if view.is_real else (-size // 16, size // 8)
    sum_bins(view, size, frames, (first, first + 8 * step), np.inf)
    lowest, mean = np.inf, 0.0
    for after_dc in range(1, 8):
        part = after_dc if view.is_real else (after_dc + 4) % 8
        power, background, cells = totals(view.profile, part * step, (part + 1) * step)
        lowest = min(lowest, power / background * (1 + 3 / math.sqrt(cells)))
        mean += power / background / 7
    return lowest - 1 > (mean - 1) / 3


@routine
def _is_restless(view: View, box: Box) -> bool:
    """Whether its power moves about within its band, as that of a hopping, swept or keyed signal does."""
    size = min(scale_over(view, MEASURING_BINS / 2 / width_of(box)), box.band_size)
    (first, stop), (low, high) = (
        frames_of(view.length, size, *measured_span(box)),
        bins_of(size, box.low, box.high, 1),
    )
    stop = min(stop, first + _MOST_FRAMES)
    power, shares, squares = cells_of(view, size, first, stop)[0], view.profile[0], 0.0
    for b in range(high - low):
        shares[b] = 0
    for frame in range(first, stop):
        total = 1e-30
        for b in range(low, high):
            total += power[frame, b & (size - 1)]
        for b in range(low, high):
            share = power[frame, b & (size - 1)] / total
            shares[b - low] += share
            squares += share * share
    for b in range(high - low):
        squares -= _RESTLESS * shares[b] * shares[b] / (stop - first)
    return squares > 0
