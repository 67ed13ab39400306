"""Which cells train the covariance of which."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from rfsense.core.types import Array

#: Training cells are spaced until their correlation falls below this, but no further than `MOST_SPACING`.
#: Over time the sea changes, and a longer window costs more than some correlation does.
_CORRELATED, _CORRELATED_IN_TIME = 0.2, 0.7
MOST_SPACING = 8
_PLAIN = 1.25  # the level of plain noise has at most this many times the variance of white noise's
_IN_STEP = 0.5  # the correlation of two recordings' local levels


@dataclass(frozen=True)
class Window:
    """`training_cells` taken every `spacing` cells, beyond `guard_cells` on each side of `shared_cells`."""

    training_cells: int
    guard_cells: int
    spacing: int
    shared_cells: int

    def capacity(self, cells: int) -> int:
        """The most training cells that every position in a line of `cells` can have.

        With spacing it is one short, so that CFAR on every `spacing`-th cell fits as well.
        """
        return max(0, (cells - self.shared_cells - 2 * self.guard_cells) // self.spacing - (self.spacing > 1))

    def fits(self, cells: int) -> bool:
        return self.capacity(cells) >= self.training_cells

    def lengthened(self, cells: int) -> "Window":
        """Three times the window where `cells` have room to spare: in plain noise, nearness gains nothing."""
        longer = replace(self, training_cells=3 * self.training_cells, shared_cells=3 * self.shared_cells)
        return longer if self.training_cells and longer.fits(cells // 4) else self

    def spread_over(self, cells: int) -> "Window":
        """As many training cells, as far from each other and from the cell under test as `cells` allow."""
        step = (cells - self.shared_cells) // (self.training_cells + 4)
        return (
            replace(self, spacing=step, guard_cells=step) if step > self.guard_cells + self.spacing else self
        )

    def members(self, cells: int) -> Array:
        """``(groups, shared_cells)``: the cells tested together. The last group repeats the last cell."""
        starts = np.arange(0, cells, self.shared_cells, dtype=np.int32)
        return np.minimum(starts[:, None] + np.arange(self.shared_cells, dtype=np.int32), cells - 1)

    def around(self, starts: Array, cells: int) -> Array:
        """``(groups, training_cells)``: half on each side of a group, sliding inward near the ends.

        >>> Window(4, 1, 1, 1).around(np.array([0, 5, 9]), 10).tolist()
        [[2, 3, 4, 5], [2, 3, 7, 8], [4, 5, 6, 7]]
        """
        before, after = starts - self.guard_cells - 1, starts + self.shared_cells + self.guard_cells
        room_before = np.maximum(before // self.spacing + 1, 0)
        room_after = np.maximum((cells - 1 - after) // self.spacing + 1, 0)
        taken = np.minimum(
            np.maximum(self.training_cells // 2, self.training_cells - room_after), room_before
        )
        steps = (np.arange(self.training_cells, dtype=starts.dtype) - taken[:, None]) * self.spacing
        return np.asarray(steps + np.where(steps < 0, (before + self.spacing)[:, None], after[:, None]))


def decorrelation_lag(samples: Array, along_time: bool) -> int:
    """The first lag along the cells of ``(lines, cells, pulses, antennas)`` at which they are uncorrelated.

    Only the phase of each beam-Doppler bin counts, so neither strong cells nor narrow clutter decide.
    """
    spectra = fft.fft2(samples) if samples.shape[3] > 1 else fft.fft(samples[..., 0])
    phases = spectra / np.maximum(np.abs(spectra), np.finfo(spectra.real.dtype).tiny)
    for lag in range(1, min(MOST_SPACING, samples.shape[1])):
        later, earlier = phases[:, lag:], phases[:, :-lag]
        correlation = abs(np.vdot(earlier, later)) / later.size
        if correlation < (_CORRELATED_IN_TIME if along_time else _CORRELATED) + 2 / np.sqrt(later.size):
            return lag
    return MOST_SPACING


def is_plain_noise(samples: Array) -> bool:
    """Whether the level of ``(lines, cells, pulses, antennas)`` varies no more than that of white noise."""
    power = np.abs(fft.fft2(samples), dtype=float).reshape(-1, samples[0, 0].size) ** 2
    levels = np.log(power + 1e-300).mean(axis=1)
    # The logarithm of an exponential has variance π²/6.
    return bool(levels.var() < _PLAIN * np.pi**2 / 6 / power.shape[1])


def in_step(test: Array, training: Array, window: Window, along_time: bool) -> bool:
    """Whether two ``(lines, cells, pulses, antennas)`` segments have the same clutter at the same place.

    The same range cells do. Over time, their power must be seen to rise and fall together.
    """
    if test.shape[1] != training.shape[1] or not along_time:
        return bool(test.shape[1] == training.shape[1])
    runs = test.shape[1] // window.training_cells
    levels = []
    for samples in (test, training):
        power = np.abs(np.fft.fft(samples[0, : runs * window.training_cells], axis=1), dtype=float) ** 2
        level = np.log(power + 1e-300).reshape(runs, window.training_cells, -1).mean(axis=1)
        levels.append((level - level.mean(axis=0)).ravel())
    return bool(levels[0] @ levels[1] > _IN_STEP * np.linalg.norm(levels[0]) * np.linalg.norm(levels[1]))
