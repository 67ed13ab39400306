"""From a seed to a piece."""

import math

import numpy as np

from rfsense.core.jit import lean_kernel
from rfsense.core.series import runs
from rfsense.core.types import Array
from rfsense.spectrum.scanning.box import (
    MEASURING_BINS,
    TIMING_BINS,
    Box,
    frame_limit,
    is_resolved,
    length_of,
    measured_span,
    noise_of,
    width_of,
)
from rfsense.spectrum.scanning.cusum import OFF, PROOF, RESUMED
from rfsense.spectrum.scanning.edges import measure_envelope
from rfsense.spectrum.scanning.growth import settle
from rfsense.spectrum.scanning.keying import frame_gap, show_pulses, take_sidebands, take_tones
from rfsense.spectrum.scanning.measuring import measure
from rfsense.spectrum.scanning.overlap import drop_overlap
from rfsense.spectrum.scanning.pieces import CONSTANT, SHARES, Piece
from rfsense.spectrum.scanning.profiles import STEP
from rfsense.spectrum.scanning.settings import MESSAGE, NOISE_UNCERTAINTY
from rfsense.spectrum.scanning.spectrograms import Spectrograms

#: A box under this SNR is also compared with this many like it on each side, at least and at most, and must
#: exceed them by this many of their own standard deviations.
_FAINT, _FEWEST, _MOST, _DEVIATIONS = 2.0, 8, 24, 5.0
#: A Gaussian signal fades for no longer than this many times its inverse bandwidth.
_FADE = 8
#: A faint edge is uncertain by the time that this much evidence takes to gather.
_EDGE_NATS = 8
#: A window is divided into this many stretches to find where a steady signal is alone.
_STRETCHES = 32
#: The SNR from which a signal is clear in a single frame.
_CLEAR = 4

_measure_envelope = lean_kernel(measure_envelope)


def fit(window: Spectrograms, box: Box) -> Piece | None:
    """Fit a box to the signal at its seed, and mask that; None if nothing is left in it."""
    return _finish(window, box) if _settle(window, box) else None


def fit_steady(window: Spectrograms, box: Box) -> Piece | None:
    """`fit` for what never stops, which is measured between the stronger bursts that cross it."""
    box.is_steady, scale = True, window[box.seed_size]
    first, stop = scale.bins_of(box.low, box.high)
    sums = window.sums(scale.size, (0, scale.frames), (first - TIMING_BINS, stop + TIMING_BINS), np.inf, 0)
    _keep_to_quiet(box, sums, scale.hop)
    frames, limit = scale.frames_of(*measured_span(box)), frame_limit(box, scale.size)
    power, background, cells = window.sums(scale.size, frames, (first, stop), limit, 0).sum(axis=1)
    if power - background <= cells * box.seed_density / 4:  # it is the quiet that is real
        return None
    # A short stretch of a clear signal shows as well whether it stops.
    if box.seed_density > _CLEAR * noise_of(window.view, box):
        quiet, (early, late) = (box.quiet_start, box.quiet_stop), measured_span(box)
        box.quiet_stop = min(early + max((late - early) / _STRETCHES, MEASURING_BINS * scale.size), late)
        is_left = _settle(window, box)
        box.quiet_start, box.quiet_stop = quiet
        if not (is_left and box.is_early and box.is_late):
            return _finish(window, box) if is_left else None
    while _settle(window, box):
        if not (
            box.is_early and box.is_late and _keep_to_quiet(box, _envelope(window, box), box.time_size // 2)
        ):
            return _finish(window, box)
    return None


def _settle(window: Spectrograms, box: Box, *, is_span_only: bool = False) -> bool:
    return window.run(settle, box, is_span_only)


def _finish(window: Spectrograms, box: Box) -> Piece | None:
    """Widen a settled box to all of its signal, bridge its gaps, and measure it."""
    is_whole = is_resolved(box) and box.time_size == window.scales[0]
    for widen in () if is_whole else (show_pulses, take_sidebands):
        wider = Box.from_buffer_copy(box)
        if widen(window, wider) and _settle(window, wider) and _is_same_signal(wider, box):
            box.restore(bytes(wider))
    _drop_neighbours(window, box)
    bandwidth, settings = width_of(box), window.settings
    # One unresolved pulse has no unit of time to measure its gaps by, until the linker has found its other parts.
    if box.keyed_size or is_resolved(box):
        frame = frame_gap(window, box) if box.is_steady and not (box.is_early and box.is_late) else 0.0
        gap = settings.longest_gap(bandwidth, length_of(box))
        # It may be one part of a wider signal, whose gaps are shorter.
        if not (box.keyed_size or box.is_steady):
            gap = min(gap, _FADE / bandwidth)
        if not _bridge(window, box, max(gap, frame)):
            return None
        if frame and max(box.start, window.length - box.stop) < frame:
            box.is_early = box.is_late = True
    if box.keyed_size and take_tones(window, box):
        bandwidth = width_of(box)
        if not _bridge(window, box, settings.longest_gap(bandwidth, 0)):
            return None
    box.is_overlapped = (
        is_resolved(box) and not (box.is_steady or box.keyed_size) and drop_overlap(window, box)
    )
    if (box.is_steady and not _is_as_seeded(window, box)) or not _stands_out(window, box):
        return None
    return _measured(window, box, bandwidth)


def _is_same_signal(wider: Box, line: Box) -> bool:
    """Whether a widened box holds the signal of its line.

    A line's own pulses and sidebands are on no longer than it is, and can only add to its power. A box that is
    far longer has taken in other signals, and one with far less power has slid off behind a neighbour's mask.
    """
    return length_of(wider) < 1.5 * length_of(line) + line.time_size and wider.power > line.power / 2


def _drop_neighbours(window: Spectrograms, box: Box) -> None:
    """Short frames blur neighbours together. If longer ones show a whole transmission within the box, keep to that."""
    finer = Box.from_buffer_copy(box)
    while 0 < finer.keyed_size < min(box.seed_size, length_of(box) / MEASURING_BINS):
        finer.keyed_size *= STEP
        if not _settle(window, finer):
            return
        if width_of(finer) < width_of(box) / 2 and finer.power < 0.9 * box.power:
            if _is_constant_message(window, finer) or _has_neighbour(window, finer, box):
                box.restore(bytes(finer))
            return
        if _is_line(finer):
            return


def _is_line(box: Box) -> bool:
    """Whether a band is only a few bins wide, so that its frames may be longer than its keying."""
    return width_of(box) * box.band_size < MEASURING_BINS / 2


def _is_constant_message(window: Spectrograms, box: Box) -> bool:
    """Whether a box holds a message with a constant envelope, which no part of a signal has."""
    is_message = not _is_line(box) and length_of(box) * width_of(box) > MESSAGE
    return is_message and _swing(window, box) < CONSTANT / 2


def _has_neighbour(window: Spectrograms, inner: Box, box: Box) -> bool:
    """Whether the rest of a box, beside the band of `inner`, is another transmission.

    Sidebands would lie on both sides of that band, and other tones would keep the whole envelope constant. That
    shows only if no earlier piece hides any of the box.
    """
    near, far = sorted((inner.low - box.low, box.high - inner.high))
    return far > 2 * near and box.seen >= 1 and _swing(window, box) > CONSTANT


def _swing(window: Spectrograms, box: Box) -> float:
    """The variance of a box's envelope over that of a Gaussian signal."""
    measured = Box.from_buffer_copy(box)
    window.run(_measure_envelope, measured)
    return measured.swing


def _bridge(window: Spectrograms, box: Box, gap: float) -> bool:
    """Let a box cross gaps of up to `gap` samples, and say whether anything is left in it."""
    box.bridge, before = gap, length_of(box)
    if gap < box.time_size:
        return True
    if not _settle(window, box, is_span_only=True):
        return False
    return length_of(box) <= 1.2 * before or _settle(window, box)


def _measured(window: Spectrograms, box: Box, bandwidth: float) -> Piece:
    """The piece of a box, one pulse of which is `bandwidth` wide."""
    quantiles = np.empty(len(SHARES))
    window.make_room()
    window.run(measure, box, quantiles)
    window.cells(window.view.screened)  # paints its mask
    length = length_of(box)
    return Piece(
        box.start,
        box.stop,
        box.low,
        box.high,
        quantiles,
        energy=box.energy,
        on=box.duty * length,
        pulses=box.pulses,
        longest=length if box.pulses == 1 else min(box.longest, length),
        bandwidth=max(bandwidth, quantiles.item(-2) - quantiles.item(1)),
        blur=box.blur + min(_EDGE_NATS * (box.noise / box.power) ** 2 * width_of(box), length / 4),
        noise=box.noise,
        slowest_fade=max(box.fade_in, box.fade_out),
        fades=(box.fade_in, box.fade_out),
        swing=box.swing,
        is_open=(box.is_early, box.is_late),
        is_flat=box.is_flat,
        is_restless=box.is_restless,
    )


def _envelope(window: Spectrograms, box: Box) -> Array:
    """The sums of a box's band in each frame of the window."""
    scale = window[box.time_size]
    bins = scale.bins_of(box.low, box.high, 3)
    return window.sums(scale.size, (0, scale.frames), bins, frame_limit(box, scale.size), 0)


def _stretches(profile: Array) -> tuple[Array, Array]:
    """The first step of each of a profile's stretches, and their sums."""
    edges = np.arange(0, profile.shape[1], max(profile.shape[1] // _STRETCHES, 1))
    return edges, np.add.reduceat(profile, edges, axis=1)


def _keep_to_quiet(box: Box, profile: Array, hop: int) -> bool:
    """Narrow a box's quiet span to the longest part that nothing far stronger crosses; False if it stays."""
    edges, (power, _, cells) = _stretches(profile)
    is_seen = cells > 0.9 * np.diff(edges, append=profile.shape[1]) * profile[2].max()
    density = np.where(is_seen, power / np.maximum(cells, 1), np.inf)
    times, (early, late) = hop * np.append(edges, profile.shape[1]), measured_span(box)
    is_quiet = (
        (density <= 3 * np.sort(density)[len(density) // 4]) & (times[1:] > early) & (times[:-1] < late)
    )
    if not (spells := runs(is_quiet)):
        return False
    longest = max(spells, key=lambda spell: spell.stop - spell.start)
    first, stop = longest.start, longest.stop
    guard = (times[stop] - times[first]) / 8  # frames reach beyond their hops
    box.quiet_start = max(times[first] + guard * (first > 0), early)
    box.quiet_stop = min(times[stop] - guard * (stop < len(density)), late)
    return 0 < box.quiet_stop - box.quiet_start < 0.9 * (late - early)


def _is_as_seeded(window: Spectrograms, box: Box) -> bool:
    """Whether a box never stops, and is level throughout or has not grown into something far denser than its seed."""
    if not (box.is_early and box.is_late):
        return False
    density = box.power * box.duty / max(width_of(box), TIMING_BINS / box.seed_size)
    power, background, cells = _stretches(_envelope(window, box))[1]
    if np.count_nonzero(power - background < OFF * density * cells) > len(cells) / 4 and box.snr > 1:
        return False
    (start, stop), scale = measured_span(box), window[box.seed_size]
    frames, bins = scale.frames_of(start, stop), scale.bins_of(box.low, box.high)
    power, background, cells = window.sums(scale.size, frames, bins, np.inf, 1)
    if (
        OFF * np.max((power - background) / cells) > box.seed_density
    ):  # it has taken in signals that come and go
        return False
    return stop - start > 0.75 * window.length or RESUMED * density < box.seed_density


def _stands_out(window: Spectrograms, box: Box) -> bool:
    """Whether the fitted box is significant, also against how much the noise of its band is seen to wander."""
    if box.snr < NOISE_UNCERTAINTY or box.terms * (box.snr - math.log1p(box.snr)) < PROOF:
        return False
    if box.snr > _FAINT or box.is_early or box.is_late:
        return True
    scale = window[box.time_size]
    first, stop = scale.frames_of(box.start, box.stop)
    step = stop - first
    before, after = min(first // step, _MOST), min((scale.frames - stop) // step, _MOST)
    frames, bins = (first - before * step, stop + after * step), scale.bins_of(box.low, box.high, 3)
    sums = (
        window.sums(scale.size, frames, bins, frame_limit(box, scale.size), 0)
        .reshape(3, -1, step)
        .sum(axis=2)
    )
    power, background, _ = sums[:, sums[2] > sums[2, before] / 2]
    if len(power) <= _FEWEST:
        return True
    lower, median = np.quantile(power / background, [0.16, 0.5])
    return bool(1 + box.snr > median + _DEVIATIONS * (median - lower))
