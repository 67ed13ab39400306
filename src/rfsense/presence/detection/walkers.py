"""Someone who walks: an echo that travels through the ranges, far faster than anything drifts."""

from itertools import pairwise

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.presence.detection.activity import Activity
from rfsense.presence.detection.echoes import LEAKAGE_ZONE, nearby_maximum
from rfsense.presence.detection.movers import Mover, combined_chance
from rfsense.presence.detection.spectrum import middle
from rfsense.presence.detection.witnesses import Testimony
from rfsense.presence.sensors.cells import Cells
from rfsense.signals.series import runs, squared

#: An echo has travelled once it has gone one way for this many windows and this many times its own width, and
#: this many cells. Its width in a window includes how far it goes in that time.
_STRIDE_WINDOWS, _STRIDE_WIDTHS, _STRIDE_CELLS = 4, 2.3, 6


def find_walker(activity: Activity, cells: Cells, fixed: bool) -> Mover | None:
    """The strongest echo that travels.

    What stays in its cell, such as a fan or a chest, is taken as that cell's floor. Someone who paces a short way
    is in each cell too often for that, and is then sought over the noise alone.
    """
    if activity.power.shape[1] < 2 * _STRIDE_WINDOWS or activity.fast_windows < _STRIDE_WINDOWS:
        return None
    usual = np.maximum(activity.quartiles, activity.noise)
    found = [_follow(activity, cells, usual[1], fixed)]
    if found[0] is None or found[0].p_value > 1e-30:
        found.append(_follow(activity, cells, activity.local_noise, fixed))
    return min(filter(None, found), key=lambda mover: mover.p_value, default=None)


def _follow(activity: Activity, cells: Cells, usual: Array, fixed: bool) -> Mover | None:
    power = activity.power
    count = power.shape[1]
    ratio = power / usual
    least = max(special.gammainccinv(activity.terms, 0.1 / count) / activity.terms, 2)
    if np.count_nonzero(ratio.max(axis=1) > least) < _STRIDE_WINDOWS:
        return None
    # Interference raises all cells at once.
    ratio /= np.maximum(np.sort(ratio)[:, count // 4, None], 1)
    passing = power * (ratio > least)
    crests = passing * (power >= nearby_maximum(power.T).T)
    (windows,) = crests.any(axis=1).nonzero()
    if len(windows) < _STRIDE_WINDOWS:
        return None
    places, heights = crests[windows].argmax(axis=1), crests[windows].max(axis=1)
    # Noise has crests too, which would prolong a clear track.
    clarity = ratio[windows, places]
    is_clear = clarity > min(2 * least, np.sort(clarity)[len(clarity) * 9 // 10] / 10)
    windows, places, heights = windows[is_clear], places[is_clear], heights[is_clear]
    if len(windows) < _STRIDE_WINDOWS or places.max() - places.min() < _STRIDE_CELLS:
        return None
    widths = _around(power[windows] > heights[:, None] / 2, places).sum(axis=1) - 2
    on_track = _travelling(windows, places, np.maximum(widths, 1.5), activity.step_s)
    if on_track.sum() < _STRIDE_WINDOWS or not _leaves(power, windows[on_track], places[on_track]):
        return None
    windows, places, heights = windows[on_track], places[on_track], heights[on_track]
    # Noise can draw a stride beside a spike or two, so the two clearest points do not count.
    p_value = combined_chance(np.sort(activity.tail(ratio[windows, places]))[2:] * count, len(power))
    # The radar's own travel shows as other echoes that travel at the same time, and none that stands.
    still = squared(cells.still) > np.maximum(10 * power.mean(axis=0), 10 * activity.noise)
    others = np.sort([_other_echoes(passing[w], c) for w, c in zip(windows, places, strict=True)])
    is_carried = others[len(others) // 2] >= 1 and not (fixed or still[_beyond_leakage(count) :].any())
    crossed = np.zeros(power.shape, bool)
    stirred = power > 3 * np.maximum(np.minimum(activity.quartiles[0], usual), activity.noise)
    for first, last in pairwise([*windows, windows[-1] + 1]):
        if (last - first) * activity.step_s < 3:
            crossed[max(first - 3, 0) : last + 3] = True
    crossed &= (ratio > least) | _around(stirred, np.interp(np.arange(len(power)), windows, places))
    mover: Testimony = "radar" if is_carried else "itself"
    return Mover(windows, places, float(middle(heights)), p_value, mover, crossed=crossed)


def _travelling(windows: Array, places: Array, widths: Array, step_s: float) -> Array:
    """Which points lie on a continuous track that has a stride in it, without the rest at either end."""
    tracks: list[list[int]] = []
    times, cells, sizes = windows.tolist(), places.tolist(), widths.tolist()
    for point, (window, cell) in enumerate(zip(times, cells, strict=True)):
        for track in sorted(tracks[-6:], key=len, reverse=True):
            gap, reach = window - times[track[-1]], max(sizes[point], sizes[track[-1]])
            if (
                gap * step_s <= max(2.5, 2 * step_s)
                and abs(cell - cells[track[-1]]) <= (gap + 1.5) * reach + 1
            ):
                track.append(point)
                tracks.append(tracks.pop(tracks.index(track)))
                break
        else:
            tracks.append([point])
    on_track = np.zeros(len(windows), bool)
    for points in (np.array(track) for track in tracks if len(track) >= _STRIDE_WINDOWS):
        path, width = places[points], float(middle(widths[points]))
        if path.max() - path.min() < _STRIDE_CELLS:
            continue
        if _has_stride(windows[points], path, width) or _paces(windows[points], path, width):
            first, last = (int(np.argmax(np.abs(ends - ends[0]) > width)) for ends in (path, path[::-1]))
            on_track[points[max(first - 2, 0) : len(points) - max(last - 2, 0)]] = True
    return on_track


def _has_stride(windows: Array, path: Array, width: float) -> bool:
    for direction in (1, -1):
        steps = direction * np.diff(path)
        for run in runs((steps >= -width / 2) & (np.diff(windows) <= 3)):
            leg = path[run.start : run.stop + 1]
            if len(leg) < _STRIDE_WINDOWS:
                continue
            # Hopping between two echoes covers the distance too, but never visits the ranges between.
            is_even = steps[run].max() <= 0.45 * np.ptp(leg)
            if is_even and np.ptp(leg) >= max(_STRIDE_WIDTHS * width, _STRIDE_CELLS):
                return True
    return False


def _leaves(power: Array, windows: Array, path: Array) -> bool:
    """Whether each end of a track is quiet while the echo is at the other. The flanks of one echo stir together."""
    ends = np.argsort(path)[: len(path) // 4 + 1], np.argsort(-path)[: len(path) // 4 + 1]
    here = np.concatenate([power[windows[end], path[end]] for end in ends])
    there = [
        nearby_maximum(power[windows[end]].T)[int(middle(path[other]))] for end, other in (ends, ends[::-1])
    ]
    return bool(np.mean(np.log(here / (np.concatenate(there) + 1e-30))) > np.log(2.2))


def _paces(windows: Array, path: Array, width: float) -> bool:
    """Whether a long, unbroken track sweeps to and fro, in legs too brief for a stride."""
    if len(path) < max(3 * _STRIDE_WINDOWS, 0.8 * np.ptp(windows)):
        return False
    near, far = np.sort(path)[[len(path) // 10, len(path) * 9 // 10]]
    is_between = np.abs(path - (near + far) / 2) < (far - near) / 4
    return bool(far - near >= max(width, _STRIDE_CELLS) and is_between.mean() > 0.15)


def _other_echoes(passing: Array, cell: int) -> float:
    """The votes of the other echoes that pass in the same window. A weak one may be multipath."""
    lobes = [
        run
        for run in runs(nearby_maximum(passing) > passing[cell] / 1000)
        if not run.start <= cell < run.stop
    ]
    heights = np.array([passing[run].max() for run in lobes])
    return float(np.where(heights < passing[cell] / 4, 0.4, 1).sum())


def _around(stirred: Array, places: Array) -> Array:
    """In each window, the run of stirred cells around a place, and one more cell on either side."""
    offsets = np.arange(stirred.shape[1]) - np.rint(places)[:, None]
    calm = np.where(stirred, np.inf, np.abs(offsets))
    before, after = (
        np.where(side, calm, np.inf).min(axis=1, keepdims=True) for side in (offsets < 0, offsets > 0)
    )
    return np.asarray((offsets >= -before) & (offsets <= after))


def _beyond_leakage(count: int) -> int:
    return int(max(LEAKAGE_ZONE * count, 3)) + 3
