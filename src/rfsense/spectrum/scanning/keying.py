"""What a box that is only part of its signal has missed: the gaps in a line, its sidebands, its other tones.

The densest point of a keyed signal is a line of its spectrum, so that is where its box starts.
"""

import math

import numpy as np
from scipy import ndimage

from rfsense.core.types import Array
from rfsense.spectrum.scanning.box import (
    MEASURING_BINS,
    TIMING_BINS,
    Box,
    bin_limit,
    is_resolved,
    length_of,
    measured_span,
    noise_of,
    width_of,
)
from rfsense.spectrum.scanning.profiles import bins_around
from rfsense.spectrum.scanning.settings import NOISE_UNCERTAINTY
from rfsense.spectrum.scanning.spectrograms import Spectrograms

#: A Gaussian signal is over an eighth of its mean for 88% of the time. One that is for less than this is keyed.
_KEYED_DUTY = 0.75
#: Sidebands have between these shares of their carrier's power. Weaker ones do not count in its band, and
#: stronger ones come with gaps.
_SIDEBANDS = 0.15, 4.0
#: The two sidebands have at least this share of their spectra in common. Separate neighbours have less.
_MIRRORED = 0.3
#: Tones are compared over this many frames, and must take turns this many times.
_MOST_FRAMES, _LEAST_TURNS = 2048, 4
#: Pilots come back within this time. Packets that keep a schedule, as in Bluetooth and GSM, are slower.
_LONGEST_FRAME_S = 0.55e-3
#: A line of an envelope's spectrum stands this far above the median of its neighbours.
_LINE = 50


def show_pulses(window: Spectrograms, box: Box) -> bool:
    """If a narrow band has gaps, limit the box to the longest frames that show them.

    Shorter frames take in other signals too, but those only add power: a gap that they show is real.
    """
    start, stop = measured_span(box)
    middle = min(max((box.seed_start + box.seed_stop) / 2, start), stop)
    half, edge = 4 * min(box.band_size, 4 * box.seed_size), box.time_size / 4
    start, stop = max(start + edge, middle - half), min(stop - edge, middle + half)
    noise = noise_of(window.view, box)
    longest, duties = box.time_size if is_resolved(box) else box.band_size, {}
    for size in reversed([size for size in window.scales if size < min(longest, (stop - start) / 2)]):
        scale, signal = window[size], box.power * size
        frames, bins = scale.frames_of(start, stop), scale.bins_of(box.low, box.high, 3)
        background = noise * (bins[1] - bins[0])
        if signal < 4 * background:
            break
        power = window.sums(size, frames, bins, np.inf, 0)[0]
        duties[size] = np.count_nonzero(power > background + signal / 8) / len(power)
    least = float(min(duties.values(), default=1))
    if least < _KEYED_DUTY:
        box.keyed_size = next(size for size, duty in duties.items() if duty <= 1.3 * least)
    return least < _KEYED_DUTY


def take_sidebands(window: Spectrograms, box: Box) -> bool:
    """If a line is the carrier of sidebands, widen the box to them, and limit it to frames that show one band.

    Sidebands stand on both sides of their carrier, are less dense than it, and are not there before and after.
    """
    size = min(box.band_size, box.seed_size)
    scale = window[size]
    low, high = scale.bins_of(box.low, box.high)
    half = min(low - size // 2, size - high) if window.settings.is_real else (size - (high - low)) // 2
    is_line = high - low <= MEASURING_BINS / 2 or width_of(box) * length_of(box) < 2 * MEASURING_BINS
    if (box.is_early and box.is_late) or is_resolved(box) or not is_line or half < high - low:
        return False
    flank = min(length_of(box), 16 * size)
    around = [(box.start - size - flank, box.start - size), (box.stop + size, box.stop + size + flank)]
    spans = [
        (box.start, box.stop),
        *(span for span, is_open in zip(around, (box.is_early, box.is_late), strict=True) if not is_open),
    ]
    sums = np.array(
        [
            window.sums(size, scale.frames_of(*span), (low - half, high + half), bin_limit(box, size), 1)
            for span in spans
        ]
    )
    excess = (sums[:, 0] - sums[:, 1]) / np.maximum(sums[:, 2], 1)
    line = excess[0, half:-half].sum()
    edges = np.unique(np.geomspace(1, half + 1, 2 * half.bit_length()).astype(int) - 1)
    sides = np.add.reduceat([excess[:, half - 1 :: -1], excess[:, -half:]], edges[:-1], axis=2)
    sides = sides[:, 0] - np.maximum(sides[:, 1:].min(axis=1), 0)
    own, widths = np.minimum(sides.mean(axis=0), 2 * sides.min(axis=0)), np.diff(edges)
    error = 2.5 * np.sqrt(2 * widths / max(length_of(box) / scale.hop, 1)) + NOISE_UNCERTAINTY * widths
    error *= noise_of(window.view, box)
    sidebands = np.cumsum(2 * own * ((own > error) & (own < line * widths / 8)))
    if not _SIDEBANDS[0] * line < sidebands[-1] < _SIDEBANDS[1] * line:
        return False
    reach = edges[1 + np.searchsorted(sidebands, 0.9 * sidebands[-1])]
    if 2 * reach / size * length_of(box) < 2 * MEASURING_BINS:  # no more than the sidelobes of one pulse
        return False
    lower, upper = np.maximum([excess[0, half - 1 :: -1][:reach], excess[0, -half:][:reach]], 0)
    if (
        np.max([lower[2:], upper[2:]], initial=0) > excess[0, half:-half].max() / 2
    ):  # the carrier of a neighbouring channel
        return False
    if np.minimum(lower, upper).sum() < _MIRRORED * (lower + upper).sum() / 2:
        return False
    box.low, box.high = scale.frequency(low - reach), scale.frequency(high + reach)
    box.power *= 1 + sidebands[-1] / line
    box.keyed_size = min(
        [size, *(shorter for shorter in window.scales if shorter * width_of(box) >= TIMING_BINS)]
    )
    return True


def take_tones(window: Spectrograms, box: Box) -> bool:
    """If a keyed box's power moves to other frequencies in its gaps, widen it to them for good."""
    size = box.keyed_size
    scale = window[size]
    first, stop = scale.frames_of(*measured_span(box))
    first = min(
        max(int(box.seed_start / scale.hop) - _MOST_FRAMES // 2, first), max(stop - _MOST_FRAMES, first)
    )
    low, high = scale.bins_of(box.low, box.high, 3)
    lowest, highest = bins_around(window.settings.is_real, size, low, high, min(size, 16 * MEASURING_BINS))
    stop = min(stop, first + _MOST_FRAMES)
    cells = scale.power(first, stop).take(range(lowest, highest), axis=1, mode="wrap")
    own = cells[:, max(low - lowest, 0) : high - lowest].sum(axis=1)
    level = np.sort(own)[-1 - len(own) // 32]
    is_on, is_off = own > level / 2, own < level / 6
    is_between = is_off & ndimage.maximum_filter1d(is_on, 2 * TIMING_BINS + 1)
    if np.count_nonzero(is_on[1:] & ~is_on[:-1]) < _LEAST_TURNS or not is_between.any():
        return False
    with_it, without = _mean(cells, is_on), _mean(cells, is_off)
    level = float(own[is_on].mean())
    gained = np.where(
        without - with_it
        > np.maximum(with_it * (1 + 8 / math.sqrt(min(is_on.sum(), is_off.sum()))), level / size),
        without - with_it,
        0,
    )
    gained *= (
        window.sums(size, (first, stop), (lowest, highest), bin_limit(box, size), 1)[2] > (stop - first) / 2
    )  # not another piece's
    others = cells @ (gained > 0).astype(np.float32)
    if not level / 3 < np.median(others[is_between]) - np.median(others[is_on]) < 3 * level:
        return False
    below = np.cumsum(gained)
    ends = lowest + np.searchsorted(below, np.array([0.01, 0.99]) * below[-1])
    box.low, box.high = scale.frequency(min(ends[0], low)), scale.frequency(max(ends[1] + 1, high))
    box.power, box.duty, box.band_size, box.is_band_fixed = level / size, 1.0, size, True
    return True


def _mean(cells: Array, is_chosen: Array) -> Array:
    return np.asarray(is_chosen.astype(np.float32) @ cells / np.count_nonzero(is_chosen))


def frame_gap(window: Spectrograms, box: Box) -> float:
    """The longest gap in a band whose envelope keeps a short period throughout the window; else 0.

    Such is a lightly loaded cellular downlink, which never stops but is silent between its pilots.
    """
    settings = window.settings
    longest = _LONGEST_FRAME_S * settings.sample_rate
    sizes = [size for size in window.scales if 2 / width_of(box) <= size <= longest / 8]
    if settings.bridge is not None or not sizes or window.length < 32 * longest:
        return 0.0
    scale = window[settings.screened[0] if settings.screened[0] in sizes else sizes[-1]]
    sums = window.sums(scale.size, (0, scale.frames), scale.bins_of(box.low, box.high), np.inf, 0)
    envelope = np.log(sums[0] + 1e-30)
    spectrum = abs(np.fft.rfft((envelope - envelope.mean()) * np.hanning(len(envelope)))) ** 2
    lines = spectrum * (spectrum > _LINE * ndimage.median_filter(spectrum, 31))
    # Slow packets with brief gaps have harmonics as strong as their fundamental, so the lowest strong line counts.
    cycles = int(np.argmax(lines > lines.max() / 2))
    return longest if cycles * longest >= window.length else 0.0
