"""Splitting a steady spectrum into the receiver's noise floor and the carriers that stand on it."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rfsense.core.types import Array
from rfsense.core.units import from_db, to_db
from rfsense.signals.series import runs
from rfsense.spectrum.scanning.grid import BINS

#: Bins at each end of the band where a receiver's filter is expected to fall away.
_EDGE = 36
_FLAT_BINS = 12


@dataclass(frozen=True)
class Floor:
    """The noise under every bin, its level in the passband, and the bins of each steady carrier."""

    power: Array
    level: float
    carriers: list[slice]


def find_floor(spectrum: Array, error: Array) -> Floor:
    """Find the floor under `spectrum`, whose bins have the relative standard error `error`.

    A receiver's response changes gently, or falls towards the band's ends. A signal, however wide, rises
    steeply from a flat stretch of noise. So the floor follows the spectrum outwards from its lowest flat
    stretch, and passes level under whatever rises steeply.
    """
    # A running median calms the noise, and an opening (least, then greatest) shaves off narrow carriers.
    smooth = to_db(_around(_around(np.median(_around(spectrum, 3), axis=1), 7).min(axis=1), 7).max(axis=1))
    slack = 1.0 + 10 * float(np.median(error))
    start = _lowest_shelf(smooth, slack)
    power = from_db(
        np.concatenate([_follow(smooth[start::-1], slack)[:0:-1], _follow(smooth[start:], slack)])
    )
    # Channels packed side by side leave only slits, too narrow for the above, through which the noise shows.
    slits = [
        spectrum[slit].min()
        for slit in runs(spectrum < from_db(smooth - 3 - slack))
        if _EDGE < slit.start < BINS - _EDGE
    ]
    if len(slits) >= 3:
        power = np.minimum(power, np.median(slits))
    level = float(np.quantile(power, 0.75))
    excess = (spectrum - power) / np.maximum(power, level / 10)
    bands = [band for band in runs(excess > 0.15 + 2 * error) if np.any(excess[band] > 0.4 + 5 * error[band])]
    return Floor(power, level, bands)


def _around(values: Array, reach: int) -> Array:
    return sliding_window_view(np.pad(values, reach, "edge"), 2 * reach + 1)


def _lowest_shelf(decibels: Array, slack: float) -> int:
    """The middle of the lowest flat stretch that is not a filter's stop band."""
    stretches = sliding_window_view(decibels, _FLAT_BINS)
    centres = np.arange(len(stretches)) + _FLAT_BINS // 2
    spread, height = np.ptp(stretches, axis=1), stretches.mean(axis=1)
    inner = (centres >= _EDGE) & (centres < BINS - _EDGE)
    flat = inner & (spread <= max(slack, spread[inner].min()))
    best = int(centres[flat][np.argmin(height[flat])])
    # What lies beyond a cliff too sharp for a receiver's filter is noise too, even near the band's end.
    top = decibels[best]
    for inward in (np.arange(BINS), np.arange(BINS)[::-1]):
        brow = int(np.argmax(decibels[inward] > top - slack))
        if (foot := brow - 3) >= 4:
            beyond = decibels[inward[max(foot - 6, 0) : foot + 1]]
            drop = top - beyond[-1]
            if drop > 3 + slack and np.ptp(beyond) < min(drop / 2, 3 + slack):
                return int(inward[foot])
    return best


def _follow(decibels: Array, slack: float) -> Array:
    floor, held, under_signal = [], float(decibels[0]), False
    ahead = sliding_window_view(np.pad(decibels, (0, 12), "edge"), 13).max(axis=1)
    for value, peak in zip(decibels.tolist(), ahead.tolist(), strict=True):
        if peak > held + 1 + slack:
            under_signal = True
        elif value < held + slack / 2:
            under_signal = False
        if not under_signal or value < held - slack / 2:
            held = value
        floor.append(held)
    return np.array(floor)
