"""How much each cell changes within each half second. Drift and still echoes are too slow to show in it."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.presence.detection.spectrum import middle
from rfsense.signals.series import squared

_WINDOW_S, _FEWEST_FRAMES = 0.5, 4
_NEIGHBOURS = 24
#: A gasp is over within this time on either side of its crest.
_GASP_S = 1.5
#: A Gamma variable of so many terms has this ratio of its 40th to its 10th percentile.
_TERMS = np.geomspace(0.5, 16, 21)
_SPREADS = special.gammaincinv(_TERMS, 0.4) / special.gammaincinv(_TERMS, 0.1)


@dataclass(frozen=True)
class Activity:
    """The variance in each window and cell, as (windows, cells).

    `means` holds each window's mean. A window has `size` frames and lasts `step_s`.
    In white noise each value is a Gamma variable of `terms` terms.
    """

    power: Array
    means: Array
    size: int
    step_s: float
    terms: float

    @cached_property
    def quartiles(self) -> Array:
        """Each cell's lower and upper quartile over time, as the noise level that would give it."""
        ordered = self.power.T.copy()
        ordered.sort()
        count = len(self.power)
        levels = ordered.T[[count // 4, count * 3 // 4]] * _quartile_scales(self.terms)
        return np.asarray(levels + np.float32(1e-10 * ordered[:, -1].max() + 1e-30))

    @cached_property
    def noise(self) -> float:
        """The noise power of one frame in the typical cell."""
        live = self.power.any(axis=0)
        if not live.any():
            return float(self.quartiles.max())
        noise = float(middle(self.quartiles[0, live]))
        means = self.power.sum(axis=0)[live] / len(self.power)
        # Noise under one step of the converter leaves many windows without any change.
        is_rounded = noise < 1e-4 * means.min() and len(means) >= 16
        return float(np.quantile(means, 0.9)) if is_rounded else noise

    @cached_property
    def local_noise(self) -> Array:
        """Each cell's noise as its neighbours tell it: the quietest on each side, and of those two the louder.

        Noise that rises with range or steps from one sweep to the next is then not taken for an echo.
        """
        quietest = self.quartiles[0][_neighbours(self.power.shape[1])].min(axis=0)
        return np.asarray(np.maximum(np.maximum(*quietest), self.noise))

    @cached_property
    def variance(self) -> Array:
        """Each cell's variance over the whole stretch."""
        return np.asarray((self.power + squared(self.means)).sum(axis=0) / len(self.power))

    @cached_property
    def fast_windows(self) -> int:
        """The windows in which some cell changes by more than noise, and by a fair share of all that it does."""
        least = np.maximum(0.1 * self.variance, (1 + 3.5 / self.terms**0.5) * self.noise)
        return int(np.count_nonzero((self.power > least).any(axis=1)))

    def gasps(self) -> Array:
        """Which cells leave their place for about a second and come back to it, twice or more.

        Rubble that slips does not come back, an impulse is far briefer, and interference reaches most cells.
        """
        lag = max(round(_GASP_S / self.step_s), 1)
        steps = self.means[lag:] - self.means[:-lag]
        if len(steps) < 6 * lag:
            return np.zeros(self.power.shape[1], bool)
        swing = -(steps[lag:] * steps[:-lag].conj()).real
        # Sway runs along a line, and so has longer tails than noise.
        usual = middle(squared(steps))
        usual = np.maximum(np.maximum(usual, 4 * usual - 6 * self.noise / self.size), self.noise / self.size)
        # Noise exceeds this twice in any one cell in about one recording of a thousand.
        least = (1.9 if steps.dtype.kind == "c" else 3.6) * math.log(25 * len(steps) * len(usual) ** 0.5)
        is_away = swing > np.maximum(least * usual, self.power[lag:-lag] / 1.5)
        if is_away.shape[1] >= 16:
            is_away &= is_away.mean(axis=1, keepdims=True) < 0.25
        span = len(is_away) - 1 - is_away[::-1].argmax(axis=0) - is_away.argmax(axis=0)
        return np.asarray(is_away.any(axis=0) & (span > 2 * lag))

    def frames(self, windows: slice, count: int) -> slice:
        """The frames of some windows, of `count` in all. The last window takes those that are left over."""
        return slice(
            windows.start * self.size, count if windows.stop >= len(self.power) else windows.stop * self.size
        )

    def tail(self, ratio: Array) -> Array:
        """The chance that noise exceeds `ratio` times its level in one window and cell."""
        return np.asarray(special.gammaincc(self.terms, self.terms * ratio.astype(float)))


@lru_cache(maxsize=8)
def _quartile_scales(terms: float) -> Array:
    return np.asarray(terms / special.gammaincinv(terms, [[0.25], [0.75]]), np.float32)


@lru_cache(maxsize=8)
def _neighbours(cells: int) -> Array:
    """Each cell and every other one near it, as (steps, 2 sides, cells)."""
    steps = np.arange(0, _NEIGHBOURS + 1, 2)[:, None, None] * np.array([[-1], [1]])
    return np.asarray(np.clip(np.arange(cells) + steps, 0, cells - 1))


def measure_activity(moving: Array, frame_rate: float) -> Activity:
    """The activity of (frames, cells)."""
    size = max(round(_WINDOW_S * frame_rate), _FEWEST_FRAMES)
    count, parts = len(moving) // size, 1 + (moving.dtype.kind == "c")
    windows = moving[: count * size].view(np.float32).reshape(count, size, -1)
    means = np.full(size, 1 / size, np.float32) @ windows
    windows = windows - means[:, None]
    power = np.einsum("wfc,wfc->wc", windows, windows) / np.float32(size - 1)
    # Real noise is seldom white over more than ten frames or so, however many a window has.
    terms = min(size - 1, 12) * parts / 2
    power = power if parts == 1 else power[:, ::2] + power[:, 1::2]
    if count >= 24 and power.shape[1] >= 16:
        # Noise that the sensor has smoothed scatters more. The quiet windows of the calmer cells show how much.
        low, higher = np.sort(power.T)[:, [count // 10, count * 4 // 10]].T
        calmer = (higher <= middle(higher)) & (low > 0)
        spread = float(middle(higher[calmer] / low[calmer])) if calmer.any() else np.inf
        terms = min(terms, float(np.interp(-spread, -_SPREADS, _TERMS)))
    return Activity(power, means.view(moving.dtype), size, size / frame_rate, round(terms, 1))
