"""Activity: each cell's variance within each half second. Drift and still echoes are too slow to show in it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import special

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.detection.features.order import median

_WINDOW_S, _FEWEST_FRAMES = 0.5, 4
#: A cell's local noise is measured over this many cells on either side, which is wider than any echo.
_NEIGHBOURS = 24
#: With this many cells or more, most of them are free of any one person's echo.
MANY_CELLS = 16
#: Real noise is seldom white over more frames than this, however many a window has.
_MOST_WHITE_FRAMES = 12
#: It takes this many windows to measure how much the noise scatters.
_WINDOWS_FOR_SCATTER = 24
#: A Gamma variable of so many terms has this ratio of its 40th to its 10th percentile.
_TERMS = np.geomspace(0.5, 16, 21)
_SPREADS = special.gammaincinv(_TERMS, 0.4) / special.gammaincinv(_TERMS, 0.1)


@dataclass(frozen=True)
class Activity:
    """The variance in each window and cell.

    Attributes:
        power: The variances, as (windows, cells).
        means: Each window's mean, as (windows, cells).
        size: The frames in a window.
        step_s: The length of a window.
        terms: In noise, each variance is a Gamma variable with this shape.
    """

    power: Array
    means: Array
    size: int
    step_s: float
    terms: float

    @cached_property
    def profile(self) -> Array:
        """Each cell's mean over the windows."""
        return np.asarray(self.power.sum(axis=0) / len(self.power))

    @cached_property
    def quartiles(self) -> Array:
        """Each cell's lower and upper quartile over time, each as the noise level that would give it."""
        ordered = self.power.T.copy()
        ordered.sort()
        count = len(self.power)
        levels = ordered.T[[count // 4, count * 3 // 4]] * _quartile_scales(self.terms)
        return np.asarray(levels + np.float32(1e-10 * ordered[:, -1].max() + 1e-30))

    @cached_property
    def noise(self) -> float:
        """The noise power of one frame in the typical cell."""
        live = self.profile > 0
        if not live.any():
            return float(self.quartiles.max())
        noise, means = float(median(self.quartiles[0, live])), self.profile[live]
        # Noise under one step of the converter leaves many windows without any change.
        if noise < 1e-4 * means.min() and len(means) >= MANY_CELLS:
            return float(np.quantile(means, 0.9))
        return noise

    @cached_property
    def local_noise(self) -> Array:
        """Each cell's noise from its neighbours: the quietest on each side, and of those two the louder.

        Noise that rises with range or steps from one sweep to the next is then not taken for an echo.
        """
        before, after = self.quartiles[0][_neighbours(self.power.shape[1])].min(axis=0)
        return np.asarray(np.maximum(np.maximum(before, after), self.noise))

    @cached_property
    def variance(self) -> Array:
        """Each cell's variance over the whole segment."""
        return np.asarray((self.power + squared(self.means)).sum(axis=0) / len(self.power))

    @cached_property
    def fast_windows(self) -> int:
        """The number of windows in which some cell exceeds the noise, and a tenth of its whole variance."""
        over_noise = (1 + 3.5 / self.terms**0.5) * self.noise
        least = np.maximum(0.1 * self.variance, over_noise)
        return int(np.count_nonzero((self.power > least).any(axis=1)))

    def by_window(self, series: Array) -> Array:
        """(frames, ...) as (windows, frames of a window, ...), without the frames that are left over."""
        count = len(self.power)
        return series[: count * self.size].reshape(count, self.size, *series.shape[1:])

    def frames(self, windows: slice, count: int) -> slice:
        """The frames of some windows, of `count` in all. The last window takes those that are left over."""
        stop = count if windows.stop >= len(self.power) else windows.stop * self.size
        return slice(windows.start * self.size, stop)

    def tail(self, ratio: Array) -> Array:
        """The chance that noise exceeds `ratio` times its level in one window and cell."""
        return np.asarray(special.gammaincc(self.terms, self.terms * ratio.astype(float)))


def measure_activity(moving: Array, frame_rate: float) -> Activity:
    """The activity of (frames, cells) in single precision."""
    size = max(round(_WINDOW_S * frame_rate), _FEWEST_FRAMES)
    count, is_complex = len(moving) // size, moving.dtype.kind == "c"
    # I and Q are taken as separate real columns, which spares complex products.
    windows = moving[: count * size].view(np.float32).reshape(count, size, -1)
    means = np.full(size, 1 / size, np.float32) @ windows
    windows = windows - means[:, None]
    power = np.einsum("wfc,wfc->wc", windows, windows) / np.float32(size - 1)
    if is_complex:
        power = power[:, ::2] + power[:, 1::2]
    terms = min(size - 1, _MOST_WHITE_FRAMES) * (1 if is_complex else 0.5)
    if count >= _WINDOWS_FOR_SCATTER and power.shape[1] >= MANY_CELLS:
        terms = min(terms, _measured_terms(power))
    return Activity(power, means.view(moving.dtype), size, size / frame_rate, round(terms, 1))


def interference_level(ratio: Array) -> Array:
    """The factor by which all cells rise together in each row of (moments, cells), from their `ratio` to the noise."""
    return np.asarray(np.maximum(np.sort(ratio)[:, ratio.shape[1] // 4, None], 1))


def _measured_terms(power: Array) -> float:
    """The Gamma shape of the quiet windows in the quieter cells. Noise that the sensor has smoothed has fewer terms."""
    tenth, fortieth = np.sort(power.T)[:, [len(power) // 10, len(power) * 4 // 10]].T
    quieter = (fortieth <= median(fortieth)) & (tenth > 0)
    spread = float(median(fortieth[quieter] / tenth[quieter])) if quieter.any() else np.inf
    return float(np.interp(-spread, -_SPREADS, _TERMS))


@lru_cache(maxsize=8)
def _quartile_scales(terms: float) -> Array:
    return np.asarray(terms / special.gammaincinv(terms, [[0.25], [0.75]]), np.float32)


@lru_cache(maxsize=8)
def _neighbours(cells: int) -> Array:
    """Each cell and every second one near it, as (steps, 2 sides, cells)."""
    steps = np.arange(0, _NEIGHBOURS + 1, 2)[:, None, None] * np.array([[-1], [1]])
    return np.asarray(np.clip(np.arange(cells) + steps, 0, cells - 1))
