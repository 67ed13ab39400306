"""Someone who walks: an echo that travels through the ranges, far faster than anything drifts.

H0: the place of the strongest change, from one moment to the next, stays put or hops at random.
H1: it moves on at about the speed that it had.

A stride is two equal steps in one direction. Strides are counted at every scale of time, so that no speed is special,
and their number has a binomial law.
"""

import math
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.presence.detection.activity import Activity
from rfsense.presence.detection.echoes import LEAKAGE_ZONE, nearby_maximum
from rfsense.presence.detection.movers import Mover
from rfsense.presence.detection.spectrum import middle
from rfsense.presence.detection.witnesses import Testimony
from rfsense.presence.sensors.cells import Cells
from rfsense.signals.series import runs, squared

#: A track has this many points, and visits this many cells.
_FEWEST_POINTS, _FEWEST_CELLS = 4, 6
#: A step is this many cells or more, and the next may differ from it by one cell and this share.
_LEAST_STEP, _SLACK = 2, 0.25
#: Someone who passes many cells within a window is followed in single frames, this many of each window.
_FRAMES_A_WINDOW = 4
_LONGEST_STEP_S, _SLOW_WINDOW_S = 16, 2


class _Track(NamedTuple):
    """The moments on a track, as fractional windows, with their cells and powers."""

    times: Array
    places: Array
    heights: Array
    log_p: float


def find_walker(activity: Activity, cells: Cells, fixed: bool) -> Mover | None:
    """The strongest echo that seems to travel, however unsure that is.

    What stays in its cell, such as a fan or a chest, is taken as that cell's floor. Someone who paces a short way
    is in each cell too often for that, and is then sought over the noise alone.
    """
    power, count = activity.power, activity.power.shape[1]
    if count < 2 * _FEWEST_POINTS or activity.fast_windows < 2:
        return None
    chosen = (np.arange(_FRAMES_A_WINDOW) * activity.size) // _FRAMES_A_WINDOW
    frames = cells.moving[: len(power) * activity.size].reshape(len(power), activity.size, count)[:, chosen]
    # A passing echo stands out both from its window's mean and from the whole stretch's.
    single = np.minimum(squared(frames - activity.means[:, None]), squared(frames)).reshape(-1, count)
    terms = 1 if cells.moving.dtype.kind == "c" else 0.5
    level = middle(single) * (2 / terms**0.6)
    level = np.maximum(level, middle(level) + 1e-30)
    in_frames = _follow(single, terms, level, _FRAMES_A_WINDOW, activity.step_s)
    for usual in (np.maximum(activity.quartiles[1], activity.noise), activity.local_noise):
        if (in_windows := _follow(power, activity.terms, usual, 1, activity.step_s)) is not None:
            break
    tracks = [track for track in (in_windows, in_frames) if track]
    return _walker(tracks, activity, cells, usual if in_windows else level, fixed) if tracks else None


@lru_cache(maxsize=16)
def _least(terms: float, cells: int) -> float:
    """The multiple of its level that noise exceeds, in any of so many cells, one time in ten."""
    return max(float(special.gammainccinv(terms, 0.1 / cells)) / terms, 2)


def _follow(power: Array, terms: float, usual: Array, parts: int, window_s: float) -> _Track | None:
    """The track in the `power` of (moments, cells), with so many moments to a window."""
    count, ratio = power.shape[1], power / usual
    least = _least(terms, count)
    loud = power * (ratio > least)
    if np.count_nonzero(np.bincount(loud.argmax(axis=1), loud.any(axis=1))) < _FEWEST_CELLS:
        return None
    # Interference raises all cells at once.
    ratio /= np.maximum(np.sort(ratio)[:, count // 4, None], 1)
    # An echo that crosses some cells within a window is placed at their middle.
    wide = power * (ratio > least / 2)
    for _ in range(2 if parts == 1 else 0):
        wide[:, 1:-1] = wide[:, :-2] + wide[:, 1:-1] + wide[:, 2:]
    crests = wide * nearby_maximum(least < ratio.T).T * (wide >= nearby_maximum(wide.T).T)
    (moments,) = crests.any(axis=1).nonzero()
    places = crests[moments].argmax(axis=1)
    if np.count_nonzero(np.bincount(places)) < _FEWEST_CELLS:
        return None
    # Noise has crests too, which would break up a clear track.
    clarity = nearby_maximum(ratio.T)[places, moments]
    is_clear = clarity > min(2 * least, np.sort(clarity)[len(clarity) * 9 // 10] / 10)
    moments, places = moments[is_clear], places[is_clear]
    on_track, log_p = _strides(moments, places, _LONGEST_STEP_S / window_s * parts)
    # At a frame a second or so, a walker has turned before a stride is over. What is left proves nothing.
    if on_track.any() or window_s < _SLOW_WINDOW_S or len(moments) < 0.6 * len(power):
        moments, places = moments[on_track], places[on_track]
    if np.count_nonzero(np.bincount(places)) < _FEWEST_CELLS or not _leaves(power, moments, places):
        return None
    return _Track((moments + 0.5) / parts, places, power[moments, places], log_p)


def _strides(moments: Array, places: Array, longest: float) -> tuple[Array, float]:
    """Which points are part of a stride, at those scales where chance would not give so many, and that log chance."""
    on_track, least, span = np.zeros(len(places), bool), 0.0, int(np.ptp(places)) + 1
    lags = 2 ** np.arange(int(math.log2(max(min(longest, len(places) / 2.5), 1))) + 1)
    for lag in lags.tolist():
        # Each row is a stride's start, its middle and its end, and the points halfway between.
        at = np.arange(len(places) - 2 * lag) + np.array(
            [[0], [lag], [2 * lag], [lag // 2], [lag + lag // 2]]
        )
        gone, waited = places[at[1:]] - places[at[0]], moments[at[1:]] - moments[at[0]]
        slack = 1 + _SLACK * np.abs(gone[0])
        is_step = (np.abs(gone[0]) >= _LEAST_STEP) & (waited[1] <= 6 * lag)
        is_stride = is_step & (np.abs(gone - waited * (gone[0] / waited[0])) <= slack).all(axis=0)
        if strides := np.count_nonzero(is_stride):
            chance = min(float((2 * slack[is_step] + 1).mean()) / span, 0.9)
            log_p = math.log(
                len(lags) * special.bdtrc(strides - 1, np.count_nonzero(is_step), chance) + 1e-300
            )
            if log_p < math.log(0.01):
                on_track[at[:, is_stride]], least = True, min(least, log_p)
    return on_track, least


def _walker(tracks: list[_Track], activity: Activity, cells: Cells, usual: Array, fixed: bool) -> Mover:
    """One walker from their tracks in windows and in single frames."""
    power, count = activity.power, activity.power.shape[1]
    times, places, heights = (np.concatenate(values) for values in list(zip(*tracks, strict=True))[:3])
    # Of the points in one window, the one nearest to its middle stands for it.
    order = np.lexsort([np.abs(times % 1 - 0.5), times.astype(int)])
    windows, first = np.unique(times[order].astype(int), return_index=True)
    path, ratio = places[order[first]], power / usual
    passing = ratio > _least(activity.terms, count)
    # The radar's own travel shows as other echoes that travel at the same time, and none that stands.
    still = squared(cells.still) > np.maximum(10 * power.mean(axis=0), 10 * activity.noise)
    mover: Testimony = "itself"
    if not (fixed or still[_beyond_leakage(count) :].any()):
        others = sorted(_other_echoes(power[w] * passing[w], c) for w, c in zip(windows, path, strict=True))
        mover = "radar" if others[len(others) // 2] >= 1 else mover
    crossed = np.zeros(power.shape, bool)
    stirred = power > 3 * np.maximum(np.minimum(activity.quartiles[0], usual), activity.noise)
    for start, stop in pairwise([*windows, windows[-1] + 1]):
        if (stop - start - 1) * activity.step_s < 2.5:
            crossed[max(start - 3, 0) : stop + 3] = True
    crossed &= passing | _around(stirred, np.interp(np.arange(len(power)), windows, path))
    p_value = 4 * math.exp(min(track.log_p for track in tracks))
    return Mover(windows, path, float(middle(heights)), p_value, mover, crossed=crossed)


def _leaves(power: Array, windows: Array, path: Array) -> bool:
    """Whether each end of a track is quiet while the echo is at the other. The flanks of one echo stir together."""
    ends = np.argsort(path)[: len(path) // 4 + 1], np.argsort(-path)[: len(path) // 4 + 1]
    here = np.concatenate([power[windows[end], path[end]] for end in ends])
    there = [
        nearby_maximum(power[windows[end]].T)[int(middle(path[other]))] for end, other in (ends, ends[::-1])
    ]
    return bool(np.mean(np.log(here / (np.concatenate(there) + 1e-30))) > np.log(2.2))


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
