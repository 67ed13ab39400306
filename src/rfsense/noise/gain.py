"""One antenna's gain: the floor under the powers of its blocks, whether it is steady, steps or drifts."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.core.units import from_db, to_db
from rfsense.noise.floor import FEWEST_TO_SORT, Floor, fit_floor, significant
from rfsense.noise.running_floor import FEWEST_TO_FOLLOW, block_scatter, follow_drift, is_unsteady
from rfsense.stats.laws.energy import Energy, EstimatedEnergy

#: A rise of up to this factor over the reference, if it does not switch, is taken for receiver gain.
GAIN_TOLERANCE = float(from_db(4.5))
_SAME_LEVEL = 0.02  # how closely a receiver repeats its gain
#: The gain has fallen in a block whose power noise would be under with this probability.
_FALLEN = 1e-4
#: The least rise in ln(power) over the reference that is reported, beyond the error of measuring it.
_LEAST_RISE = 0.05


@dataclass(frozen=True)
class Baseline:
    """What is known of the noise before a recording's blocks are judged. Its power is 1.

    Attributes:
        widening: The variance of a block's power at a steady gain, over that of white Gaussian noise.
        snapshots: How many snapshots measured the power; None if they were the recording's own.
        wander: The standard deviation of ln(gain) in the noise reference.
    """

    widening: float
    snapshots: float | None
    wander: float = 0.0


@dataclass(frozen=True)
class Gain:
    """The noise power under each block, and what was assumed to find it.

    Attributes:
        floor: One power, or one for each block.
        terms: The independent samples in a block, as it appears against that floor.
        floor_terms: Those behind the floor, if its error is not in `terms` already.
        drift_db: The range of a floor that drifts, or 0.
        rise_db: A steady rise over the reference that was taken for gain, or 0.
    """

    floor: Array | float
    terms: float
    floor_terms: float | None = None
    drift_db: float = 0.0
    rise_db: float = 0.0

    def log_p_values(self, power: Array) -> Array:
        """ln of the chance that noise has at least each power."""
        statistic = self.terms * power / self.floor
        if self.floor_terms:
            return EstimatedEnergy(self.terms, max(self.floor_terms, 1)).log_p_value(statistic)
        return Energy(self.terms).log_p_value(statistic)

    def has_fallen(self, power: Array) -> Array:
        """Which powers are too low for noise at this gain."""
        terms = 1 / (1 / self.terms + 1 / (self.floor_terms or math.inf))
        return np.asarray(power < self.floor * special.gammaincinv(terms, _FALLEN) / terms)


def measure_baseline(power: Array, terms: int, widening: float, snapshots: float) -> Baseline:
    """The baseline from the powers of a noise reference's blocks, each the mean of `terms` samples.

    `widening` is their scatter as a whole. If neighbours differ by much less, the rest is wander.
    """
    live = power[power > 0].astype(float)
    if len(live) >= FEWEST_TO_FOLLOW:
        local = max(block_scatter(live) ** 2, 1 / terms)
        # Bursts only add power, so the lower half shows the noise.
        low, middle = np.quantile(np.cbrt(live), [0.1, 0.5])
        overall = (3 * (1 - low / middle) / special.ndtri(0.9)) ** 2
        if overall > local * (1 + 12 / math.sqrt(len(live))):
            steady = significant(local * terms, 3 / math.sqrt(len(live)))
            return Baseline(steady, snapshots, math.sqrt(overall - local))
    return Baseline(widening, snapshots)


def follow_gain(power: Array, terms: int, baseline: Baseline) -> Gain:
    """The gain under `power`, the blocks' mean powers in order, each of `terms` whitened samples.

    The floor is that of the quietest blocks, unless many others are at the reference's level. It
    follows slopes. A floor too far above the reference is a signal, and the reference's is used instead.
    """
    floor = _steady_floor(power, terms, baseline)
    tolerance = GAIN_TOLERANCE * math.exp(4 * baseline.wander)
    if baseline.snapshots and floor.level > tolerance:
        variance = baseline.widening / terms + baseline.wander**2
        return Gain(1.0, max(1 / variance, 1), baseline.snapshots / baseline.widening)
    drifting = _drifting_gain(power, terms, baseline, floor, tolerance)
    return drifting or _steady_gain(power, terms, baseline, floor)


def _drifting_gain(
    power: Array, terms: int, baseline: Baseline, floor: Floor, tolerance: float
) -> Gain | None:
    """The gain if it drifts. It may rise to `tolerance` times its usual level; without a reference, the square."""
    usual, unsteady = floor.level, is_unsteady(power, terms / baseline.widening)
    if unsteady:  # the quietest blocks are not at the usual gain
        usual = max(usual, 1.0 if baseline.snapshots else float(np.median(power)))
    ceiling = usual * (tolerance if baseline.snapshots else tolerance**2)
    drift = follow_drift(power, terms, floor.kept, ceiling, expected=unsteady or baseline.wander > 0)
    if drift is None:
        return None
    independent = max(terms / drift.widening, 1)
    return Gain(drift.floor, independent, independent * drift.neighbours, float(to_db(drift.span)))


def _steady_gain(power: Array, terms: int, baseline: Baseline, floor: Floor) -> Gain:
    widening, count = baseline.widening, int(floor.kept.sum())
    if np.count_nonzero(power > 0) < FEWEST_TO_FOLLOW:  # too few to tell wander from scatter
        widening += terms * baseline.wander**2
    independent = max(terms / widening, 1)
    rise_db = 0.0
    if baseline.snapshots and math.log(floor.level) > _LEAST_RISE + _level_error(count * terms, baseline):
        rise_db = float(to_db(floor.level))
    return Gain(floor.level, in_sample(independent, count * independent), rise_db=rise_db)


def in_sample(length: float, learnt_from: float) -> float:
    """The length that a block seems to have against an estimate that it is itself part of."""
    return length * learnt_from / max(learnt_from - length, learnt_from / 2)


def _level_error(snapshots: int, baseline: Baseline) -> float:
    """How far the mean power of so many snapshots may lie from the reference's by chance."""
    return 3 * math.sqrt(baseline.widening * (1 / snapshots + 1 / (baseline.snapshots or math.inf)))


def _steady_floor(power: Array, terms: int, baseline: Baseline) -> Floor:
    """The level of the quietest blocks, or the reference's if many blocks are at that."""
    lowest = fit_floor(power, terms, baseline.widening)
    if not baseline.snapshots or lowest.level >= 1:
        return lowest
    # A signal would seldom restore exactly the reference's power, so if many blocks have it, the rest lost gain.
    near = np.abs(np.cbrt(power) - 1) < 1.1 * math.sqrt(baseline.widening / terms)
    count = int(near.sum())
    if count < max(FEWEST_TO_SORT, len(power) / 10):
        return lowest
    level, error = float(power[near].mean()), _SAME_LEVEL + _level_error(count * terms, baseline)
    return Floor(level, baseline.widening, near) if abs(level - 1) < error < 1 - lowest.level else lowest
