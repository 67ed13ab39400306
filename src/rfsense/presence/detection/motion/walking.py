"""Someone who walks: an echo that travels through the ranges, far faster than anything drifts.

H0: the place of the strongest change, from one moment to the next, stays put or hops at random.
H1: it moves on at about the speed that it had.

A stride is two equal steps of that place in one direction. Strides are counted at every scale of time, so that no
speed is special, and their number has a binomial law.
"""

import math
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from rfsense.core.series import runs, squared
from rfsense.core.types import Array
from rfsense.presence.detection.clutter.ego_motion import MULTIPATH_SHARE, MULTIPATH_VOTE, MotionSource
from rfsense.presence.detection.features.activity import Activity, interference_level
from rfsense.presence.detection.features.order import median, quantile
from rfsense.presence.detection.features.profile import last_leakage_cell, nearby_maximum
from rfsense.presence.detection.motion.mover import Mover
from rfsense.presence.sensors.cells import Cells

#: A track visits this many cells, on a range axis of at least so many.
_FEWEST_VISITED, _FEWEST_CELLS = 6, 8
#: A step is this many cells or more, and the next may differ from it by one cell and this share.
_LEAST_STEP, _SLACK = 2, 0.25
#: Someone who passes many cells within a window is followed in single frames, this many of each window.
_FRAMES_A_WINDOW = 4
_LONGEST_STEP_S = 16
#: While the echo is at one end of its track, it has this many times the power that is seen at the other.
_LEAST_CONTRAST = 2.2
#: With windows this long, a walker may turn before a stride is over.
_SLOW_WINDOW_S = 2
#: The strides of one scale are put on the track if chance gives so many less often than this.
_SCALE_P_VALUE = 0.01
#: The searches that the p-value allows for: in windows and in single frames, each against two floors at most.
_SEARCHES = 4
#: A walker disturbs this many windows before and after each point, and any gap in the track shorter than this.
_WAKE_WINDOWS, _LONGEST_GAP_S = 3, 2.5


class _Track(NamedTuple):
    """The moments on a track, as fractional windows, with their cells and powers."""

    times: Array
    places: Array
    heights: Array
    log_p: float


def find_walker(activity: Activity, cells: Cells, fixed: bool) -> Mover | None:
    """The strongest echo that seems to travel, significant or not."""
    if activity.power.shape[1] < _FEWEST_CELLS or activity.fast_windows < 2:
        return None
    in_frames, floor = _track_in_frames(activity, cells.moving)
    tracks = [in_frames] if in_frames else []
    # What stays in its cell, such as a fan or a chest, is first taken as that cell's floor. Someone who paces a short
    # way is in each cell too often for that, and is then sought over the noise alone.
    for level in (np.maximum(activity.quartiles[1], activity.noise), activity.local_noise):
        if in_windows := _track(activity.power, level, activity.terms, 1, activity.step_s):
            tracks, floor = [in_windows, *tracks], level
            break
    if not tracks:
        return None
    windows, path = _merged(tracks)
    passing = activity.power / floor > _threshold(activity.terms, len(floor))
    is_radar = not fixed and _radar_travels(activity, cells, passing, windows, path)
    source: MotionSource = "radar" if is_radar else "target"
    power = float(median(np.concatenate([track.heights for track in tracks])))
    p_value = _SEARCHES * math.exp(min(track.log_p for track in tracks))
    return Mover(windows, path, power, p_value, source, _crossed(activity, floor, passing, windows, path))


def _track_in_frames(activity: Activity, moving: Array) -> tuple[_Track | None, Array]:
    """The track in a few single frames of each window, and each cell's floor in those frames."""
    chosen = np.arange(_FRAMES_A_WINDOW) * activity.size // _FRAMES_A_WINDOW
    frames = activity.by_window(moving)[:, chosen]
    # A passing echo stands out both from its window's mean and from the whole segment's.
    power = np.minimum(squared(frames - activity.means[:, None]), squared(frames)).reshape(
        -1, moving.shape[1]
    )
    terms = 1 if moving.dtype.kind == "c" else 0.5
    mean_over_median = 2 / terms**0.6
    floor = median(power) * mean_over_median
    floor = np.maximum(floor, median(floor) + 1e-30)
    return _track(power, floor, terms, _FRAMES_A_WINDOW, activity.step_s), floor


@lru_cache(maxsize=16)
def _threshold(terms: float, cells: int) -> float:
    """The multiple of its level that noise exceeds, in any of so many cells, one time in ten; at least 2."""
    return max(float(special.gammainccinv(terms, 0.1 / cells)) / terms, 2)


def _track(power: Array, floor: Array, terms: float, per_window: int, window_s: float) -> _Track | None:
    """The track in the `power` of (moments, cells), with `per_window` moments to a window."""
    ratio, threshold = power / floor, _threshold(terms, power.shape[1])
    loud = power * (ratio > threshold)
    if not _visits_enough(loud.argmax(axis=1)[loud.any(axis=1)]):
        return None
    ratio /= interference_level(ratio)
    moments, places = _strongest_peaks(power, ratio, threshold, smooth=per_window == 1)
    if not _visits_enough(places):
        return None
    # Noise has peaks too, which would break up a clear track.
    clarity = nearby_maximum(ratio.T)[places, moments]
    is_clear = clarity > min(2 * threshold, float(quantile(clarity, 0.9)) / 10)
    moments, places = moments[is_clear], places[is_clear]
    on_track, log_p = _strides(moments, places, _LONGEST_STEP_S / window_s * per_window)
    # At a frame a second or so, the points are kept without strides. They prove nothing, but leave a doubt.
    is_undersampled = window_s >= _SLOW_WINDOW_S and len(moments) >= 0.6 * len(power)
    if on_track.any() or not is_undersampled:
        moments, places = moments[on_track], places[on_track]
    if not (_visits_enough(places) and _leaves_its_ends(power, moments, places)):
        return None
    return _Track((moments + 0.5) / per_window, places, power[moments, places], log_p)


def _visits_enough(places: Array) -> bool:
    return bool(np.count_nonzero(np.bincount(places)) >= _FEWEST_VISITED)


def _leaves_its_ends(power: Array, moments: Array, places: Array) -> bool:
    """Whether each end of a track is quiet while the echo is at the other. The flanks of one echo change together."""
    quarter = len(places) // 4 + 1
    near, far = np.argsort(places)[:quarter], np.argsort(-places)[:quarter]
    ratios = []
    for end, other in ((near, far), (far, near)):
        at_other_end = nearby_maximum(power[moments[end]].T)[int(median(places[other]))]
        ratios.append(power[moments[end], places[end]] / (at_other_end + 1e-30))
    return bool(np.log(ratios).mean() > math.log(_LEAST_CONTRAST))


def _strongest_peaks(power: Array, ratio: Array, threshold: float, smooth: bool) -> tuple[Array, Array]:
    """The moments that have a peak in range above the threshold, and the cell of the strongest in each."""
    profiles = power * (ratio > threshold / 2)
    if smooth:
        # An echo that crosses some cells within a window is thus placed at their middle.
        for _ in range(2):
            profiles[:, 1:-1] = profiles[:, :-2] + profiles[:, 1:-1] + profiles[:, 2:]
    is_loud = nearby_maximum(threshold < ratio.T).T
    is_peak = profiles >= nearby_maximum(profiles.T).T
    peaks = profiles * is_loud * is_peak
    (moments,) = peaks.any(axis=1).nonzero()
    return moments, peaks[moments].argmax(axis=1)


def _strides(moments: Array, places: Array, longest: float) -> tuple[Array, float]:
    """Which points are part of a stride, at those scales where chance would not give so many, and that log chance."""
    on_track, least_log_p = np.zeros(len(places), bool), 0.0
    span = int(np.ptp(places)) + 1
    longest = max(min(longest, len(places) / 2.5), 1)
    lags = [2**octave for octave in range(int(math.log2(longest)) + 1)]
    for lag in lags:
        # The rows are a stride's start, its middle and its end, and the two points halfway between those.
        offsets = np.array([0, lag, 2 * lag, lag // 2, lag + lag // 2])
        points = offsets[:, None] + np.arange(len(places) - 2 * lag)
        distance = places[points[1:]] - places[points[0]]
        time = moments[points[1:]] - moments[points[0]]
        slack = 1 + _SLACK * np.abs(distance[0])
        is_step = (np.abs(distance[0]) >= _LEAST_STEP) & (time[1] <= 6 * lag)
        speed = distance[0] / time[0]
        is_stride = is_step & (np.abs(distance - time * speed) <= slack).all(axis=0)
        if not is_stride.any():
            continue
        chance = min(float((2 * slack[is_step] + 1).mean()) / span, 0.9)
        tail = special.bdtrc(np.count_nonzero(is_stride) - 1, np.count_nonzero(is_step), chance)
        log_p = math.log(len(lags) * tail + 1e-300)
        if log_p < math.log(_SCALE_P_VALUE):
            on_track[points[:, is_stride]] = True
            least_log_p = min(least_log_p, log_p)
    return on_track, least_log_p


def _merged(tracks: list[_Track]) -> tuple[Array, Array]:
    """The windows that have a point on any track, and the cell of the point nearest to the middle of each."""
    times = np.concatenate([track.times for track in tracks])
    places = np.concatenate([track.places for track in tracks])
    order = np.lexsort([np.abs(times % 1 - 0.5), times.astype(int)])
    windows, first = np.unique(times[order].astype(int), return_index=True)
    return windows, places[order[first]]


def _radar_travels(activity: Activity, cells: Cells, passing: Array, windows: Array, path: Array) -> bool:
    """Whether other echoes travel at the same time, and none stands still but the leakage."""
    is_still = squared(cells.still) > 10 * np.maximum(activity.profile, activity.noise)
    if is_still[last_leakage_cell(len(is_still)) + 3 :].any():
        return False
    votes = [
        _other_echoes(activity.power[window] * passing[window], cell)
        for window, cell in zip(windows, path, strict=True)
    ]
    return bool(median(np.array(votes)) >= 1)


def _other_echoes(profile: Array, cell: int) -> float:
    """The votes of the echoes in one window's `profile` that are apart from `cell` and within 30 dB of it."""
    lobes = runs(nearby_maximum(profile) > profile[cell] / 1000)
    heights = np.array([profile[lobe].max() for lobe in lobes if not lobe.start <= cell < lobe.stop])
    return float(np.where(heights < MULTIPATH_SHARE * profile[cell], MULTIPATH_VOTE, 1).sum())


def _crossed(activity: Activity, floor: Array, passing: Array, windows: Array, path: Array) -> Array:
    """Flags of the (windows, cells) that a walker disturbs."""
    crossed = np.zeros(activity.power.shape, bool)
    for start, stop in pairwise([*windows, windows[-1] + 1]):
        if (stop - start - 1) * activity.step_s < _LONGEST_GAP_S:
            crossed[max(start - _WAKE_WINDOWS, 0) : stop + _WAKE_WINDOWS] = True
    quiet_level = np.maximum(np.minimum(activity.quartiles[0], floor), activity.noise)
    places = np.interp(np.arange(len(crossed)), windows, path)
    return np.asarray(crossed & (passing | _run_around(activity.power > 3 * quiet_level, places)))


def _run_around(active: Array, places: Array) -> Array:
    """In each window, the run of `active` cells around a place, and one more cell on either side."""
    offsets = np.arange(active.shape[1]) - np.rint(places)[:, None]
    to_quiet = np.where(active, np.inf, np.abs(offsets))
    before = np.where(offsets < 0, to_quiet, np.inf).min(axis=1, keepdims=True)
    after = np.where(offsets > 0, to_quiet, np.inf).min(axis=1, keepdims=True)
    return np.asarray((offsets >= -before) & (offsets <= after))
