"""The noise of a log of sweeps: a level for each bin, a gain for each sweep and hop, and a spread."""

from typing import NamedTuple

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.core.units import to_db
from rfsense.spectrum.scanning.settings import NOISE_UNCERTAINTY
from rfsense.spectrum.sweeping.gamma import quantile, shape_of_differences, spread_db
from rfsense.spectrum.sweeping.thresholds import BOXES, MOST_SAMPLED, box_thresholds

#: The noise is learnt from the latest sweeps: this many, or fewer if they have more than this many cells.
_HISTORY, _HISTORY_CELLS = 128, 1 << 22
#: It is learnt again when one in so many of those is new.
_RELEARN = 8
#: With fewer sweeps than this, nothing can be seen to come and go.
LEAST_SWEEPS = 4
#: Levels that differ by less than this factor are the same noise, drifting.
_DRIFT = 1.5
#: A gain is followed if it is known this well, and if it is no larger than a hop's or a sweep's usually is.
_KNOWN_DB, _HOP_GAIN_DB, _SWEEP_GAIN_DB = 0.25, 1.0, 3.0
#: A gain is read from this quantile of the bins, which signals seldom reach, and needs this many bins.
_GAIN_SHARE, _FEWEST_HOP_BINS, _FEWEST_SWEEP_BINS = 0.25, 8, 16
#: An even rise across so many hops is the receiver's gain, however large.
_WIDE_HOPS = 8
#: Cells of this shape scatter by about 1 dB.
_SHARP_SHAPE = 24
#: A bin has a quieter cluster if the number of its cells under one of these quantiles has this chance in noise.
_LOW_SHARES, _CLUSTER_CHANCE = (1e-6, 1e-3, 3e-2), 1e-9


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
            self.shape = _cell_shape(levels)
            self.level = quiet_level(_power(levels), self.shape)[0]
        gains = self._sweep_gains(levels - to_db(self.level).astype(np.float32))
        rises = np.diff(gains, prepend=gains[0] if is_first else before)
        kept = max(min(_HISTORY, _HISTORY_CELLS // levels.shape[1]), 2 * LEAST_SWEEPS, len(levels))
        self._history = np.concatenate([self._history, levels - gains[:, None]])[-kept:]
        self._unlearnt += len(levels)
        if learns := _RELEARN * self._unlearnt >= len(self._history):
            # The usual gain moves into the levels, so that the two cannot drift apart without end.
            usual = np.median(gains)
            self._history, self.level = self._history + usual, self.level * _power(usual)
            gains, self._gain_db = gains - usual, self._gain_db - float(usual)
            ratios = self._learn(cell_pfa, is_first)[-len(levels) :]
        else:
            ratios = self._ratios(self._history[-len(levels) :], self.level)
        return Whitened(np.nan_to_num(ratios, nan=1.0), _power(gains), rises, learns)

    def _gain_error_db(self, bins: int) -> float:
        """How well so many bins tell a gain."""
        return float(2 * spread_db(self.shape) / bins**0.5)

    def _sweep_gains(self, rises: Array) -> Array:
        """Each sweep's gain, from its quietest bins."""
        error, gains = self._gain_error_db(rises.shape[1]), np.zeros(len(rises), np.float32)
        if rises.shape[1] < _FEWEST_SWEEP_BINS:
            return gains
        shares = np.array([0.1, _GAIN_SHARE, 0.9])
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
        sizes = np.diff(self._hops)
        gains = np.zeros((len(rises), len(sizes)), np.float32)
        of_noise = to_db(quantile(self.shape, _GAIN_SHARE))
        for size in np.unique(sizes).tolist():
            if size >= _FEWEST_HOP_BINS and self._gain_error_db(size) < _KNOWN_DB:
                cells = rises[:, self._hops[:-1][sizes == size, None] + np.arange(size)]
                gains[:, sizes == size] = _quantiles(cells, np.array([_GAIN_SHARE]))[0] - of_noise
        return np.nan_to_num(gains)

    def _ratios(self, levels: Array, level: Array, gains: Array | None = None) -> Array:
        """Decibels as powers over `level`, less the gains of the hops. A rise past the limit is a signal."""
        rises = levels - to_db(level).astype(np.float32)
        gains = self._hop_gains(rises) if gains is None else gains
        followed = gains * (np.abs(gains) < self._hop_limit)
        return _power(rises - np.repeat(followed, np.diff(self._hops), axis=1))

    def _learn(self, cell_pfa: float, is_first: bool) -> Array:
        """Learn the shape, the levels and the thresholds from the history, and return its ratios."""
        history, self._unlearnt = self._history, 0
        self.shape = _cell_shape(history)
        rough = quiet_level(_power(history), self.shape)[0]
        gains = self._hop_gains(history - to_db(rough).astype(np.float32))
        usual = float(np.quantile(np.abs(np.diff(gains, axis=0)), 0.5)) if len(gains) > 1 else 0.0
        self._hop_limit = min(max(_HOP_GAIN_DB, 5 * usual), 2 * _SWEEP_GAIN_DB)
        level, quiet = _pooled_quiet_level(self._ratios(history, rough, gains), self.shape)
        level *= rough
        if not is_first:  # a level falls at once, but does not rise under a signal
            error = 5 * np.sqrt((1 / quiet + 1 / self.quiet) / self.shape)
            is_covered = (level > self.level * _DRIFT * (1 + error)) | np.isnan(level)
            level, quiet = np.where(is_covered, self.level, level), np.where(is_covered, self.quiet, quiet)
        self.level, self.quiet = level, quiet
        ratios = self._ratios(history, level)
        if len(history) >= LEAST_SWEEPS:
            self.thresholds = box_thresholds(ratios, self.shape, float(np.quantile(quiet, 0.1)), cell_pfa)
            if self._gain_error_db(len(level)) > _KNOWN_DB:  # the gain is followed only with a lag
                self.thresholds *= 1 + NOISE_UNCERTAINTY
        return ratios


def _cell_shape(levels: Array) -> float:
    """Differences between sweeps take out the bins' levels, and those between bins the gains."""
    if len(levels) < 2:
        return shape_of_differences(levels[:, 2:] - levels[:, :-2], 2)
    if levels.shape[1] < 3:
        return shape_of_differences(np.diff(levels, axis=0), 2)
    rows = np.arange(1, len(levels), 1 + levels.size // MOST_SAMPLED)
    changes = levels[rows] - levels[rows - 1]
    return shape_of_differences(changes[:, 2:] - changes[:, :-2], 4)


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


def _pooled_quiet_level(power: Array, shape: float) -> tuple[Array, Array]:
    """Like `quiet_level`. Where single cells scatter too widely to show two clusters, means of several sweeps do."""
    level, quiet = quiet_level(power, shape)
    pooled = round(_SHARP_SHAPE / shape)
    if not 1 < pooled <= len(power) // 8:
        return level, quiet
    means = power[: len(power) // pooled * pooled].reshape(-1, pooled, power.shape[1]).mean(axis=1)
    lower, count = quiet_level(means, shape * pooled, start=0.2)
    is_lower = lower * (1 + 4 / np.sqrt(shape * pooled * count)) < level
    return np.where(is_lower, lower, level), np.where(is_lower, pooled * count, quiet)


def quiet_level(power: Array, shape: float, start: float = 0.5) -> tuple[Array, Array]:
    """The mean of each bin's lowest cluster of cells, and their number. A signal may be on most of the time.

    The mean is first guessed from the quantile `start` of the cluster. It is then that of the cells under a cut,
    corrected for the noise that the cut leaves out.
    """
    ordered = np.sort(np.ascontiguousarray(power.T))
    sums, bins = np.cumsum(ordered, axis=1, dtype=float), np.arange(len(ordered))
    cut = max(float(special.fdtri(2 * shape, shape * max(len(power), 2), 0.999)), _DRIFT**0.5)
    kept_share = special.gammainc(shape + 1, shape * cut) / special.gammainc(shape, shape * cut)
    level = ordered[bins, (start * _lowest_cluster(ordered, shape)).astype(int)] / quantile(shape, start)
    for _ in range(2):
        quiet = np.count_nonzero(ordered <= (cut * level)[:, None], axis=1).clip(min=1)
        level = sums[bins, quiet - 1] / quiet / kept_share
    return level, quiet.astype(float)


def _lowest_cluster(ordered: Array, shape: float) -> Array:
    """How many of each row's sorted cells are its lowest cluster.

    Far more low cells than the noise about the median would give are a quieter cluster.
    """
    count = np.count_nonzero(~np.isnan(ordered), axis=1)
    for _ in range(3):
        before, count = count, count.copy()
        level = ordered[np.arange(len(ordered)), before // 2] / quantile(shape, 0.5)
        for share in _LOW_SHARES:
            low = np.count_nonzero(ordered < (level * quantile(shape, share) / _DRIFT)[:, None], axis=1)
            doubtful = np.flatnonzero((low >= np.maximum(before // 32, 3)) & (low > share * before))
            lower = doubtful[special.bdtrc(low[doubtful] - 1, before[doubtful], share) < _CLUSTER_CHANCE]
            count[lower] = low[lower]
        if (count == before).all():
            break
    return np.asarray(count)
