"""From a seed to a piece."""

import math
from dataclasses import replace

import numpy as np

from rfsense.spectrum.scanning.cusum import OFF, PROOF, RESUMED
from rfsense.spectrum.scanning.growth import TIMING_BINS, Box, grow_span, quietest, settle, stretches
from rfsense.spectrum.scanning.keying import frame_gap, show_pulses, take_sidebands, take_tones
from rfsense.spectrum.scanning.masking import Mask
from rfsense.spectrum.scanning.measuring import measure
from rfsense.spectrum.scanning.overlap import drop_overlap
from rfsense.spectrum.scanning.pieces import Piece
from rfsense.spectrum.scanning.settings import NOISE_UNCERTAINTY

#: A box under this SNR is also compared with this many like it on each side, at least and at most, and must
#: exceed them by this many of their own standard deviations.
_FAINT, _FEWEST, _MOST, _DEVIATIONS = 2.0, 8, 24, 5.0
#: A Gaussian signal fades for no longer than this many times its inverse bandwidth.
_FADE = 8


def fit(box: Box, is_steady: bool = False) -> tuple[Piece, Mask] | None:
    """Fit a box to the signal at its seed; None if nothing is left in it.

    What `is_steady` is fitted before the stronger bursts that cross it. So it is measured between them, and is
    no piece unless it never stops.
    """
    if is_steady:
        scale = box.window[box.seed.size]
        first, stop = scale.bins_of(box.low, box.high)
        sums = box.window.sums(
            scale.size, (0, scale.frames), (first - TIMING_BINS, stop + TIMING_BINS), np.inf, 0
        )
        box.quiet = quietest((box.start, box.stop), sums, 0, scale.hop)
        power, background, cells = box.sums(scale.size, scale.frames_of(*box.view), (first, stop), 0).sum(
            axis=1
        )
        if power - background <= cells * box.seed.density / 4:  # it is the quiet that is real
            return None
    if not settle(box):
        return None
    for widen in () if box.is_resolved and box.time_size == box.scales[0] else (show_pulses, take_sidebands):
        # Its own pulses or sidebands are never on for longer than the line; if the box is, it has taken in others.
        wider = replace(box)
        if widen(wider) and settle(wider) and wider.length < 1.5 * box.length + box.time_size:
            vars(box).update(vars(wider))
    bandwidth = box.width
    # One unresolved pulse has no unit of time to measure its gaps by, until the linker has found its other parts.
    if box.keyed_size or box.is_resolved:
        frame = frame_gap(box) if is_steady and not all(box.is_open) else 0.0
        gap = box.settings.longest_gap(bandwidth, box.length)
        if not (box.keyed_size or is_steady):  # it may be one part of a wider signal, whose gaps are shorter
            gap = min(gap, _FADE / bandwidth)
        if not _bridge(box, max(gap, frame)):
            return None
        if frame and max(box.start, box.window.length - box.stop) < frame:
            box.is_open = True, True
    if box.keyed_size and take_tones(box):
        bandwidth = box.width
        if not _bridge(box, box.settings.longest_gap(bandwidth, 0)):
            return None
    is_overlapped = box.is_resolved and not (is_steady or box.keyed_size) and drop_overlap(box)
    if (is_steady and not _is_as_seeded(box)) or not _stands_out(box):
        return None
    return measure(box, bandwidth, is_overlapped)


def _bridge(box: Box, gap: float) -> bool:
    box.bridge, before = gap, box.length
    return gap < box.time_size or (grow_span(box) and (box.length <= 1.2 * before or settle(box)))


def _is_as_seeded(box: Box) -> bool:
    """Whether a box never stops, and is level throughout or has not grown into something far denser than its seed."""
    density = box.power * box.duty / max(box.width, TIMING_BINS / box.seed.size)
    power, background, cells = stretches(box.profile)[1]
    if np.count_nonzero(power - background < OFF * density * cells) > len(cells) / 4 and box.snr > 1:
        return False
    start, stop = box.view
    return all(box.is_open) and (
        stop - start > 0.75 * box.window.length or RESUMED * density < box.seed.density
    )


def _stands_out(box: Box) -> bool:
    """Whether the fitted box is significant, also against how much the noise of its band is seen to wander."""
    if box.snr < NOISE_UNCERTAINTY or box.terms * (box.snr - math.log1p(box.snr)) < PROOF:
        return False
    if box.snr > _FAINT or any(box.is_open):
        return True
    scale = box.window[box.time_size]
    first, stop = scale.frames_of(box.start, box.stop)
    step = stop - first
    before, after = min(first // step, _MOST), min((scale.frames - stop) // step, _MOST)
    frames = first - before * step, stop + after * step
    sums = (
        box.sums(scale.size, frames, scale.bins_of(box.low, box.high, 3), 0).reshape(3, -1, step).sum(axis=2)
    )
    power, background, _ = sums[:, sums[2] > sums[2, before] / 2]
    if len(power) <= _FEWEST:
        return True
    lower, median = np.quantile(power / background, [0.16, 0.5])
    return bool(1 + box.snr > median + _DEVIATIONS * (median - lower))
