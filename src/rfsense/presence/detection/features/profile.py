"""Peaks and lobes of a range profile, which has one value for each cell."""

import numpy as np

from rfsense.core.types import Array

#: An echo within this share of the range axis from its start may be leakage between the antennas.
LEAKAGE_ZONE = 0.08
#: A lobe ends where the profile is 20 dB under its peak.
_LOBE_FLOOR = 0.01


def local_maxima(profile: Array) -> Array:
    """The cells that exceed their neighbours."""
    rises = np.ones(len(profile) + 1, bool)
    rises[1:-1] = profile[1:] > profile[:-1]
    rises[-1] = False
    return (rises[:-1] > rises[1:]).nonzero()[0]


def nearby_maximum(profile: Array) -> Array:
    """For each cell along the first axis, the largest value among it and its two neighbours."""
    padded = np.concatenate([profile[:1], profile, profile[-1:]])
    return np.asarray(np.maximum(np.maximum(padded[:-2], padded[2:]), profile))


def climb(profile: Array, cell: int) -> int:
    """The peak that is reached by going uphill from a cell."""
    while True:
        before, after = max(cell - 1, 0), min(cell + 1, len(profile) - 1)
        higher = before if profile[before] >= profile[after] else after
        if profile[higher] <= profile[cell]:
            return cell
        cell = higher


def lobe_around(profile: Array, peak: int) -> slice:
    """The cells around a peak over which the profile keeps falling, down to 20 dB under the peak."""
    first = last = peak
    least = _LOBE_FLOOR * profile[peak]
    while first > 0 and least < profile[first - 1] <= profile[first]:
        first -= 1
    while last < len(profile) - 1 and least < profile[last + 1] <= profile[last]:
        last += 1
    return slice(first, last + 1)


def between_valleys(profile: Array, peak: int) -> slice:
    """The cells around a peak, down to the nearest valleys however deep. A level part is a valley."""
    slopes = np.diff(profile)
    before, after = np.flatnonzero(slopes[:peak] <= 0), np.flatnonzero(slopes[peak:] >= 0)
    start = before[-1] + 1 if before.size else 0
    stop = peak + after[0] + 1 if after.size else len(profile)
    return slice(start, stop)


def interpolate_peak(profile: Array, cell: int) -> float:
    """The place of a peak within its cell. A Gaussian pulse is a parabola in the logarithm."""
    if not 0 < cell < len(profile) - 1:
        return cell
    before, at, after = np.log(profile[cell - 1 : cell + 2] + 1e-6 * profile[cell]).tolist()
    offset = (after - before) / max(4 * at - 2 * before - 2 * after, 1e-9)
    return float(cell + min(max(offset, -0.49), 0.49))


def last_leakage_cell(cells: int) -> int:
    """The last cell in which the leakage may peak. Even on a short range axis it takes a few cells."""
    return max(int(LEAKAGE_ZONE * cells), 3)
