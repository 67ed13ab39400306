"""Which tracks are by-products of another: its second tone, its image, its splatter or its tail."""

import numpy as np

from rfsense.core.types import Array
from rfsense.spectrum.scanning.grid import BINS, Grid
from rfsense.spectrum.scanning.tracks import Track, band_gap, is_dc, time_gap


def same_timing(a: Track, b: Track, slack: float) -> bool:
    """Whether two tracks start and stop together, give or take `slack` frames or a twentieth of their length."""
    slack = max(min(slack, a.length / 2, b.length / 2), 3, min(a.length, b.length) / 20)
    return abs(a.start - b.start) <= slack and abs(a.stop - b.stop) <= slack


def are_one_signal(a: Track, b: Track, bridge: float, grid: Grid) -> bool:
    """Whether two tracks are the tones of one frequency-keyed signal, or one band with a notch in it."""
    short, long = (a, b) if a.length < b.length else (b, a)
    slack = max(min(bridge, short.length / 2), 4)
    is_inside = long.start - slack <= short.start and short.stop <= long.stop + slack
    if not (is_inside and 1 / 20 < a.power / b.power < 20):
        return False
    if min(abs(a.start - b.start), abs(a.stop - b.stop)) > slack:  # a preamble may hold one tone
        return False
    notch = band_gap(a, b) <= 2 or is_dc(min(a.high, b.high), max(a.low, b.low), grid)
    if band_gap(a, b) < 0 or notch:
        return same_timing(a, b, 0) or (notch and _correlation(short, long) < -0.3)
    if _correlation(short, long) < -0.3 or _fills_gap(short, long):
        return True
    # Noise hides both signs, so less is asked of weak tones that lie close together.
    is_weak = max(t.power / t.noise[t.low : t.high].sum() for t in (a, b)) < 10
    is_pair = band_gap(a, b) <= BINS // 16 and 1 / 3 < a.power / b.power < 3 and same_timing(a, b, bridge)
    return bool(is_weak and is_pair and _correlation(a, b, sigmas=1) < 0)


def cause(child: Track, others: list[Track], bridge: float, grid: Grid) -> str | None:
    """How the tracks around `child` gave rise to it, or None if it is a signal of its own."""
    for parent in others:
        if found := _cause_in(child, parent, bridge, grid):
            return found
    # A faint by-product of several events in a row may have been traced straight through the gaps between them.
    loud = [
        p for p in others if p.power > (30 if p.clipped else 1e3) * child.power and time_gap(child, p) < 0
    ]
    covered = -sum(time_gap(child, parent) for parent in loud)
    is_traced = covered > 0.55 * child.length and not any(
        time_gap(child, p) <= -0.99 * child.length for p in loud
    )
    return "splatter" if is_traced else None


def _cause_in(child: Track, parent: Track, bridge: float, grid: Grid) -> str | None:
    ratio = parent.power / child.power
    if ratio <= 1:
        inside = (
            parent.start <= child.start and child.stop <= parent.stop and child.length < parent.length / 4
        )
        return "clipping" if inside and parent.clipped and child.width > BINS // 8 else None
    slack = max(min(bridge, parent.length / 4), 8)
    if parent.start - slack <= child.start and child.stop <= parent.stop + slack:
        return _cause_within(child, parent, ratio, bridge, grid)
    if ratio < 30 or time_gap(child, parent) > max(bridge, 8):
        return None
    if is_dc(child.low, child.high, grid) and parent.start - slack <= child.start:
        return "tail"
    is_attached = time_gap(child, parent) <= 16 and child.length <= 1.5 * parent.length + 16
    return (
        "tail" if band_gap(child, parent) < 0 and (is_attached or child.length < parent.length / 4) else None
    )


def _cause_within(child: Track, parent: Track, ratio: float, bridge: float, grid: Grid) -> str | None:
    if parent.clipped and (ratio > 10 or child.width > BINS // 8):
        return "clipping"
    if ratio < 4:
        return None
    if child.over_skirt < 3 or child.is_spiky or (ratio > 10 and child.width > BINS // 2):
        return "splatter"
    together, apart = same_timing(child, parent, bridge), band_gap(child, parent)
    if together and apart <= 1:
        return "splatter"
    if ratio > 25:
        is_sidelobe = child.over_skirt < np.inf or (ratio > 40 and apart <= max(2 * parent.width, BINS // 10))
        if apart <= 1 or (together and is_sidelobe):
            return "splatter"
        if not grid.is_real and _is_multiple(child, parent, -1, grid):
            return "image"
        if together and any(_is_multiple(child, parent, factor, grid) for factor in (0, -2, 2, -3, 3, 5)):
            return "harmonic"
        if (ratio > 200 and same_timing(child, parent, 0)) or (ratio > 1e3 and together):
            return "splatter"
        # With its own timing, it is blamed on the parent only as a far fainter spur, or a bump on the skirt.
        is_near = apart < max(3 * parent.width, BINS // 10)
        if (child.width <= 12 or child.over_skirt < np.inf) and ratio > (1e3 if is_near else 3e3):
            return "splatter"
    return "splatter" if _is_sideband(child, parent) or _correlation(child, parent) > 0.4 else None


def _is_multiple(child: Track, parent: Track, factor: int, grid: Grid) -> bool:
    """Whether the child's centre lies within the parent's band times `factor`, after aliasing."""
    child_centre, parent_centre = ((t.low + t.high - 1) / 2 - grid.zero_bin for t in (child, parent))
    period = 2 * grid.hop
    distance = abs((child_centre - factor * parent_centre + period / 2) % period - period / 2)
    return distance <= abs(factor) * parent.width / 2 + 1.5


def _shared_frames(a: Track, b: Track) -> Array:
    """The last frames in view in which both tracks are on, without the clicks of their edges."""
    if a.window is None:
        return np.empty((0, BINS))
    origin = a.window.first_frame
    first, last = max(int(max(a.start, b.start)) - origin + 2, 0), int(min(a.stop, b.stop)) - origin - 1
    return a.window.frames[first : max(last, 0)][-1024:]


def _excess(frames: Array, noise: Array, low: float, high: float) -> float:
    """The mean power over `noise` in a band, which may wrap round; 0 unless it is clearly there."""
    bins = np.arange(round(low), max(round(high), round(low) + 1)) % BINS
    cells = np.abs(frames[:, bins]) / noise[bins]
    mean = float(cells.mean()) if cells.size else 0.0
    return (mean - 1) * float(noise[bins].mean()) if mean > 1.05 + 4 / np.sqrt(cells.size + 1) else 0.0


def _fills_gap(a: Track, b: Track) -> bool:
    """Whether there is more power between two tracks than beside them, as when a carrier moves between both."""
    frames, (lower, upper) = _shared_frames(a, b), sorted((a, b), key=lambda track: track.low)
    margin = max((upper.low - lower.high) / 4, 1)
    inner = (lower.high + margin, upper.low - margin)
    outer = [(lower.low - 3 * margin, lower.low - margin), (upper.high + margin, upper.high + 3 * margin)]
    between = _excess(frames, a.noise, *inner)
    return between > 0 and between > 3.5 * min(_excess(frames, a.noise, *band) for band in outer)


def _is_sideband(child: Track, parent: Track) -> bool:
    """Whether the child has a twin on the other side of the parent, as the sidebands of keying do."""
    frames, mirror = _shared_frames(child, parent), sum(parent.occupied_bins())
    if not child.high <= mirror <= child.low + BINS:
        return False
    twin = _excess(frames, child.noise, mirror - child.high, mirror - child.low)
    return 1 / 5 < twin * child.width / child.power < 5


def _correlation(a: Track, b: Track, sigmas: float = 4) -> float:
    """The correlation of two tracks' envelopes; 0 unless it lies `sigmas` standard errors from chance."""
    frames = _shared_frames(a, b)
    if len(frames) < 12 or band_gap(a, b) < 0:
        return 0.0
    envelopes = np.array([np.abs(frames[:, t.low : t.high]).sum(axis=1, dtype=float) for t in (a, b)])
    envelopes -= envelopes.mean(axis=1, keepdims=True)
    products = envelopes @ envelopes.T
    correlation = float(products[0, 1] / max(np.sqrt(products[0, 0] * products[1, 1]), 1e-300))
    return correlation if abs(correlation) > np.tanh(sigmas / np.sqrt(len(frames) - 3)) else 0.0
