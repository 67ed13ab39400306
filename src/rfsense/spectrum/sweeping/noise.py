"""The noise of a log of sweeps: a level for each bin, a gain for each sweep and hop, and a spread.

A cell is the mean of some number of exponential variables, so it follows a gamma law. That number, the law's
shape, is learnt: a log's own count of samples means something else in each tool.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.core.units import to_db
from rfsense.spectrum.scanning.settings import NOISE_UNCERTAINTY

#: The sweeps and bins of the boxes that are tested, smallest first.
BOXES = sorted(((rows, bins) for rows in (1, 4, 16, 64) for bins in (1, 3, 10, 32, 128)), key=np.prod)
#: The noise is learnt from at least this many of the latest sweeps, as far as there are so many.
_HISTORY, _HISTORY_CELLS = 128, 1 << 22
#: With fewer sweeps than this, nothing can be seen to come and go.
LEAST_SWEEPS = 4
#: Levels that differ by less than this factor are the same noise, drifting.
_DRIFT = 1.5
#: A gain is followed if it is known this well, and if it is no larger than a hop's or a sweep's usually is.
_KNOWN_DB, _HOP_GAIN_DB, _SWEEP_GAIN_DB = 0.25, 1.0, 3.0
#: An even rise across so many hops is the receiver's gain, however large.
_WIDE_HOPS = 8
#: Cells of this shape scatter by about 1 dB.
_SHARP_SHAPE = 24
_SAMPLED = 1 << 17
_SHAPES = np.geomspace(0.3, 1e6, 200)


def quantile(shape: Array | float, share: Array | float) -> Array:
    """The value under which `share` of a gamma law of mean one lies."""
    return np.asarray(special.gammaincinv(shape, share) / shape)


def spread_db(shape: float) -> float:
    """The standard deviation of a gamma variable in decibels."""
    return float(10 / np.log(10) * np.sqrt(special.polygamma(1, shape)))


def shape_of_differences(differences: Array, cells: int) -> float:
    """The shape that explains the smaller of sums and differences of `cells` levels each; signals add large ones."""
    sizes = np.abs(differences[np.abs(differences) > 1e-4])
    if len(sizes) < 8:
        return 1.0
    spread = np.quantile(sizes, 0.4) / special.ndtri(0.7) / np.sqrt(cells) * (1.05 + 3 / np.sqrt(len(sizes)))
    return float(np.interp(-spread, -_table()[0], _SHAPES))


@cache
def _table() -> tuple[Array, Array]:
    """For each of `_SHAPES`, the spread in decibels and the ratio of its 16th percentile to its median."""
    return np.array([spread_db(shape) for shape in _SHAPES]), quantile(_SHAPES, 0.16) / quantile(_SHAPES, 0.5)


class Whitened(NamedTuple):
    """Sweeps over their noise, each one's gain and its rise in decibels, and whether the noise was learnt anew."""

    ratios: Array
    gains: Array
    rises_db: Array
    is_fresh: bool


class SweepNoise:
    """Learns the noise of one plan's sweeps as they come.

    Attributes:
        level: Each bin's power when nothing comes and goes in it, steady carriers included.
        quiet: How many sweeps each level is the mean of.
        thresholds: For each of `BOXES`, the mean over the level that noise passes at the given rate.
    """

    def __init__(self, hops: Array) -> None:
        self._hops, self._history = hops, np.empty((0, hops[-1]), np.float32)
        self.level, self.quiet = np.ones((2, hops[-1]))
        self.shape, self.thresholds = 1.0, np.full(len(BOXES), np.inf)
        self._hop_limit, self._gain_db, self._unlearnt = _HOP_GAIN_DB, 0.0, 0

    def whiten(self, levels: Array, cell_pfa: float) -> Whitened:
        """Take the next `(sweeps, bins)` in decibels."""
        is_first, before = not len(self._history), self._gain_db
        if is_first:
            self.shape = self._shape(levels)
            self.level = _quiet_level(_power(levels), self.shape)[0]
        gains = self._sweep_gains(levels - to_db(self.level).astype(np.float32))
        rises = np.diff(gains, prepend=gains[0] if is_first else before)
        kept = max(min(_HISTORY, _HISTORY_CELLS // levels.shape[1]), 2 * LEAST_SWEEPS, len(levels))
        self._history = np.concatenate([self._history, levels - gains[:, None]])[-kept:]
        self._unlearnt += len(levels)
        if learns := 8 * self._unlearnt >= len(self._history):
            # The usual gain moves into the levels, so that the two cannot drift apart without end.
            usual = np.median(gains)
            self._history, self.level = self._history + usual, self.level * _power(usual)
            gains, self._gain_db = gains - usual, self._gain_db - float(usual)
            ratios = self._learn(cell_pfa, is_first)[-len(levels) :]
        else:
            ratios = self._ratios(self._history[-len(levels) :], self.level)
        return Whitened(np.nan_to_num(ratios, nan=1.0), _power(gains), rises, learns)

    def _shape(self, levels: Array) -> float:
        """Differences between sweeps take out the bins' levels, and those between bins the gains."""
        if len(levels) < 2 or levels.shape[1] < 3:
            return shape_of_differences(
                np.diff(levels, axis=0) if len(levels) > 1 else levels[:, 2:] - levels[:, :-2], 2
            )
        rows = np.arange(1, len(levels), 1 + levels.size // _SAMPLED)
        changes = levels[rows] - levels[rows - 1]
        return shape_of_differences(changes[:, 2:] - changes[:, :-2], 4)

    def _gain_error_db(self, bins: int) -> float:
        return float(2 * spread_db(self.shape) / bins**0.5)

    def _sweep_gains(self, rises: Array) -> Array:
        """Each sweep's gain, from its quietest bins."""
        error, gains = self._gain_error_db(rises.shape[1]), np.zeros(len(rises), np.float32)
        if rises.shape[1] < 16:
            return gains
        shares = np.array([0.1, 0.25, 0.9])
        low, measured, high = _quantiles(rises, shares) - to_db(quantile(self.shape, shares))[:, None]
        is_even = (np.abs(high - low) < _SWEEP_GAIN_DB + 6 * error) & (len(self._hops) > _WIDE_HOPS)
        for row, gain in enumerate(measured.tolist()):
            change = abs(gain - self._gain_db)
            if change < _SWEEP_GAIN_DB or is_even[row]:  # few bins tell it only together with earlier sweeps
                weight = 1 if change > 5 * error else min((_KNOWN_DB / error) ** 2, 1)
                self._gain_db += weight * (gain - self._gain_db)
            gains[row] = self._gain_db
        return gains

    def _hop_gains(self, rises: Array) -> Array:
        """Each hop's gain in each sweep, `(sweeps, hops)`, or 0 where too few bins tell it."""
        sizes, gains = np.diff(self._hops), np.zeros((len(rises), len(self._hops) - 1), np.float32)
        for size in np.unique(sizes).tolist():
            if size >= 8 and self._gain_error_db(size) < _KNOWN_DB:
                cells = rises[:, self._hops[:-1][sizes == size, None] + np.arange(size)]
                gains[:, sizes == size] = _quantiles(cells, np.array([0.25]))[0] - to_db(
                    quantile(self.shape, 0.25)
                )
        return np.nan_to_num(gains)

    def _ratios(self, levels: Array, level: Array, gains: Array | None = None) -> Array:
        rises = levels - to_db(level).astype(np.float32)
        gains = self._hop_gains(rises) if gains is None else gains
        return _power(
            rises - np.repeat(gains * (np.abs(gains) < self._hop_limit), np.diff(self._hops), axis=1)
        )

    def _learn(self, cell_pfa: float, is_first: bool) -> Array:
        history, self._unlearnt = self._history, 0
        self.shape = self._shape(history)
        rough = _quiet_level(_power(history), self.shape)[0]
        gains = self._hop_gains(history - to_db(rough).astype(np.float32))
        usual = float(np.quantile(np.abs(np.diff(gains, axis=0)), 0.5)) if len(gains) > 1 else 0.0
        self._hop_limit = min(max(_HOP_GAIN_DB, 5 * usual), 2 * _SWEEP_GAIN_DB)
        ratios = self._ratios(history, rough, gains)
        level, quiet = _quiet_level(ratios, self.shape)
        # Where single cells scatter too widely to show two clusters, means of several sweeps do.
        if 1 < (pooled := round(_SHARP_SHAPE / self.shape)) <= len(ratios) // 8:
            means = ratios[: len(ratios) // pooled * pooled].reshape(-1, pooled, ratios.shape[1]).mean(axis=1)
            lower, count = _quiet_level(means, self.shape * pooled, 0.2)
            is_lower = lower * (1 + 4 / np.sqrt(self.shape * pooled * count)) < level
            level, quiet = np.where(is_lower, lower, level), np.where(is_lower, pooled * count, quiet)
        level *= rough
        if not is_first:  # a level falls at once, but does not rise under a signal
            error = 5 * np.sqrt((1 / quiet + 1 / self.quiet) / self.shape)
            is_covered = (level > self.level * _DRIFT * (1 + error)) | np.isnan(level)
            level, quiet = np.where(is_covered, self.level, level), np.where(is_covered, self.quiet, quiet)
        self.level, self.quiet = level, quiet
        ratios = self._ratios(history, level)
        if len(history) >= LEAST_SWEEPS:
            self.thresholds = _thresholds(ratios, self.shape, float(np.quantile(quiet, 0.1)), cell_pfa)
            if self._gain_error_db(len(level)) > _KNOWN_DB:  # the gain is followed only with a lag
                self.thresholds *= 1 + NOISE_UNCERTAINTY
        return ratios


def _power(decibels: Array) -> Array:
    return np.asarray(np.exp(decibels * np.float32(np.log(10) / 10)))


def _quantiles(values: Array, shares: Array) -> Array:
    """Quantiles along the last axis, of the values that are not NaN, stacked along a new first axis."""
    ordered, counts = np.sort(values), np.count_nonzero(~np.isnan(values), axis=-1)
    places = (counts[..., None] * shares - 0.5).clip(0, np.maximum(counts - 1, 0)[..., None])
    below, above = (
        np.take_along_axis(ordered, rounded(places).astype(int), -1) for rounded in (np.floor, np.ceil)
    )
    return np.asarray(np.moveaxis(below + places % 1 * (above - below), -1, 0))


def _quiet_level(power: Array, shape: float, start: float = 0.5) -> tuple[Array, Array]:
    """The mean of each bin's lowest cluster of cells, and their number. A signal may be on most of the time.

    The mean is first guessed from the quantile `start` of the cluster.
    """
    ordered = np.sort(np.ascontiguousarray(power.T))
    sums, bins = np.cumsum(ordered, axis=1, dtype=float), np.arange(len(ordered))
    cut = max(float(special.fdtri(2 * shape, shape * max(len(power), 2), 0.999)), _DRIFT**0.5)
    kept_share = special.gammainc(shape + 1, shape * cut) / special.gammainc(shape, shape * cut)
    count = np.count_nonzero(~np.isnan(ordered), axis=1)
    for _ in range(3):
        # Far more low cells than the noise about the median would give are a quieter cluster.
        level, before = ordered[bins, count // 2] / quantile(shape, 0.5), count
        for share in (1e-6, 1e-3, 3e-2):
            low = np.count_nonzero(ordered < (level * quantile(shape, share) / _DRIFT)[:, None], axis=1)
            doubtful = np.flatnonzero((low >= np.maximum(before // 32, 3)) & (low > share * before))
            lower = doubtful[special.bdtrc(low[doubtful] - 1, before[doubtful], share) < 1e-9]
            count = count.copy()
            count[lower] = low[lower]
        if (count == before).all():
            break
    level = ordered[bins, (start * count).astype(int)] / quantile(shape, start)
    for _ in range(2):
        quiet = np.count_nonzero(ordered <= (cut * level)[:, None], axis=1).clip(min=1)
        level = sums[bins, quiet - 1] / quiet / kept_share
    return level, quiet.astype(float)


def _thresholds(ratios: Array, shape: float, quiet: float, cell_pfa: float) -> Array:
    """Each box's threshold: an F quantile, since the level is itself a mean of `quiet` sweeps.

    A box is given no more degrees of freedom than the lower half of such boxes shows in the log, which takes
    in the correlation of neighbouring bins and whatever drift the gains have left.
    """
    thresholds, losses, heavier = np.full(len(BOXES), np.inf), dict[tuple[int, int], float](), 0.0
    for index, (rows, bins) in enumerate(BOXES):
        if 4 * rows > len(ratios) + 3 or bins > ratios.shape[1]:
            continue
        cells = ratios[: len(ratios) // rows * rows, : ratios.shape[1] // bins * bins]
        boxes = cells.reshape(-1, rows, cells.shape[1])[:: 1 + cells.size // (_SAMPLED * rows * bins)]
        means = boxes.sum(axis=1).reshape(-1, bins).sum(axis=1) / (rows * bins)
        means = means[~np.isnan(means)]
        loss = max((loss for (r, b), loss in losses.items() if r <= rows and b <= bins), default=1.0)
        if len(means) >= 100:
            lowest, low, middle = np.quantile(means, [0.02, 0.16, 0.5]).tolist()
            shown = float(np.interp(low / middle, _table()[1], _SHAPES)) / (1 + 3 / len(means) ** 0.5) ** 2
            loss = max(loss, shape * rows * bins / shown / (1 - rows / (len(ratios) + 1)))
        elif rows * bins > 1:
            loss *= 2
        losses[rows, bins] = loss
        own = max(shape * rows * bins / loss, min(shape, 1))
        pfa = min(cell_pfa / len(BOXES) * max(rows // 2, 1) * max(bins // 2, 1), 0.1)
        thresholds[index] = 1 / special.fdtri(2 * own * quiet / rows, 2 * own, pfa)
        if rows * bins == 1 and len(means) >= 100 and _is_peak_hold(lowest, low, middle, own):
            heavier = max(
                middle + (middle - low) / 0.97 * -np.log(pfa) * (1 + 2 / quiet) - thresholds[index], 0
            )
        thresholds[index] += heavier / (rows * bins) ** 0.75
    return np.asarray(thresholds * (1 + NOISE_UNCERTAINTY))


def _is_peak_hold(lowest: float, low: float, middle: float, shape: float) -> bool:
    """Whether the 2nd, 16th and 50th percentiles lie more as those of maxima (Gumbel's law) than of means."""
    first, second, third = quantile(shape, np.array([0.02, 0.16, 0.5])).tolist()
    of_means = (third - second) / (second - first)
    return 3 < shape < 200 and middle - low > (low - lowest) * min((of_means + 1.28) / 2, 1.28)
