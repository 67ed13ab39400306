"""A floor that follows a drifting gain through the powers of one antenna's blocks.

Gain drifts, whereas a transmitter switches. So the floor follows slopes and passes under steps.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.noise.floor import FEWEST_TO_SORT, significant

#: Drift is not followed through fewer blocks than this.
FEWEST_TO_FOLLOW = 2 * FEWEST_TO_SORT
#: The floor grows from at least this many blocks, for at most this many rounds.
_FEWEST_SEEDS, _ROUNDS = 4, 40
#: A block that is this many standard deviations from the floor is off it.
_OUTLIER_SIGMAS = 3.5
#: A change from one block to the next is a step above the first, and may be one above the second.
_JUMP_SIGMAS, _SMOOTH_SIGMAS = 4.5, 3.0
_UNSTEADY_SIGMAS = 2.5  # a steady floor gives 1, or up to 2.5 if signals are on for most of the time
#: Drift that is not expected must have this many times the variance of the floor's own error.
_LEAST_WANDER = 8
# In variances of one block: what a step must explain to be placed, and what fitting it explains by chance.
_STEP_EVIDENCE, _STEP_COST = 12, 6


@dataclass(frozen=True)
class Drift:
    """The `floor` under each block and its `span`, from so many `neighbours`, and the blocks' `widening`."""

    floor: Array
    span: float
    neighbours: int
    widening: float


def block_scatter(power: Array) -> float:
    """The relative standard deviation of positive powers, from neighbours' differences, which drift spares."""
    roots = np.cbrt(power)  # nearly normal
    change = np.median(np.abs(np.diff(roots)) / (roots[1:] + roots[:-1]))
    return float(3 * 2**0.5 * change / special.ndtri(0.75))


def follow_drift(power: Array, terms: int, seeds: Array, ceiling: float, expected: bool) -> Drift | None:
    """The floor under powers that are each the mean of `terms` samples, or None if it does not drift.

    It starts at the blocks `seeds` and grows along slopes, up to `ceiling`. Unless drift is `expected` of
    this receiver, a smooth curve must also explain the powers better than steps do.
    """
    places = np.flatnonzero(power > 0)
    if len(places) < FEWEST_TO_FOLLOW:
        return None
    live = power[places].astype(float)
    deviation = _deviation(live, terms)
    fit = _grow_floor(live, seeds[places], deviation, ceiling)
    if fit is None or not _is_drift(fit, places, deviation, expected):
        return None
    ratios = (live / fit.floor)[fit.on_floor]
    widening = float(np.var(ratios)) * terms / (1 + 1 / (2 * fit.reach))
    # Where the floor is less certain than usual, it is moved towards the block's own power.
    cautious = live * (fit.floor / live) ** (1 / fit.neighbours.error_ratio(fit.reach))
    return Drift(
        floor=np.interp(np.arange(len(power)), places, cautious),
        span=float(fit.floor.max() / fit.floor.min()),
        neighbours=2 * fit.reach,
        widening=significant(max(widening, 1), (2 / len(ratios)) ** 0.5),
    )


def _deviation(power: Array, terms: float) -> float:
    """The relative standard deviation of positive powers, which is at least that of white Gaussian noise."""
    return float(max(block_scatter(power), terms**-0.5))


@dataclass(frozen=True)
class _Fit:
    """A `floor` made of the means of the `neighbours` within `reach`, and which blocks lie `on_floor`."""

    neighbours: "_Neighbours"
    reach: int
    floor: Array
    on_floor: Array


def _grow_floor(power: Array, kept: Array, deviation: float, ceiling: float) -> _Fit | None:
    """Fit a floor to the blocks `kept`, add those that lie on it or on a slope from it, and repeat."""
    if kept.any():  # seeds that were chosen under drift may reach up to the bursts
        kept = kept & (power < np.quantile(power[kept], 0.1) * (1 + 1.5 * deviation) ** 3)
    changes = _steps(np.log(power)) / (2 * special.polygamma(1, deviation**-2)) ** 0.5
    for _ in range(_ROUNDS):
        if kept.sum() < _FEWEST_SEEDS:
            return None
        neighbours = _Neighbours(power, kept, np.abs(changes) > _JUMP_SIGMAS)
        floor, reach = neighbours.best()
        floor = np.minimum(floor, ceiling)
        residuals = 3 * (np.cbrt(power / floor) - 1) / deviation
        side = np.sign(residuals) * (np.abs(residuals) > _OUTLIER_SIGMAS)
        before, kept = kept, (side == 0) | (_is_slope(side, changes) & (power < ceiling))
        if np.mean(kept != before) < 1e-3:
            break
    on_floor = side == 0
    return _Fit(neighbours, reach, floor, on_floor) if on_floor.sum() >= FEWEST_TO_SORT else None


def _is_drift(fit: _Fit, places: Array, deviation: float, expected: bool) -> bool:
    """Whether the floor moves by more than chance and, unless that is `expected`, smoothly and not in steps."""
    places, power = places[fit.on_floor], fit.neighbours.power[fit.on_floor]
    unit = special.polygamma(1, deviation**-2) ** 0.5  # the standard deviation of one block's ln(power)
    levels, errors = np.log(power) / unit, np.log(power / fit.floor[fit.on_floor]) / unit
    wander = (levels.var() - errors.var()) * 2 * fit.reach
    if expected:
        return bool(wander >= 0)
    if wander < _LEAST_WANDER:  # weak bursts make a floor wander too, but by little more than its error
        return False
    # A slow trend, as in warming up, is fitted more closely by one cubic than by a running mean.
    off_cubic = levels - np.polynomial.Polynomial.fit(places, levels, 3)(places)
    by_mean = errors.var() * len(errors) + _STEP_COST * fit.neighbours.steps
    by_cubic = float(off_cubic @ off_cubic) + 3
    stretches = np.array_split(levels, len(levels) // (32 * max(fit.reach, 4)) + 1)
    return bool(min(by_mean, by_cubic) + _STEP_COST <= _misfit_of_steps(stretches))


def _steps(levels: Array) -> Array:
    """Each change from one level to the next, less the slope that the changes on both sides of it share."""
    changes = np.diff(levels)
    before, after = np.append(0, changes[:-1]), np.append(changes[1:], 0)
    return np.asarray(changes - np.clip(0, np.minimum(before, after), np.maximum(before, after)))


def _is_slope(side: Array, changes: Array) -> Array:
    """Which blocks lie in a run off the floor that was not switched on or off by steps."""
    starts = np.flatnonzero(np.append(True, (np.diff(side) != 0) | (np.abs(changes) > _JUMP_SIGMAS)))
    lengths, steps = np.diff(starts, append=len(side)), np.pad(changes, 1)
    on, off = side[starts] * steps[starts], -side[starts] * steps[starts + lengths]
    is_level = (lengths > 1) & ((on + off) / 2**0.5 < _JUMP_SIGMAS)
    # With a step at one end, a run may be part slope and part burst. Only what leads back to the floor is slope.
    stretch = np.cumsum(np.append(False, np.abs(changes) > _SMOOTH_SIGMAS))
    leads_back = np.bincount(stretch, side == 0)[stretch] > 0
    has_no_step = np.repeat(np.maximum(on, off) < _JUMP_SIGMAS, lengths)
    return np.asarray(np.repeat(is_level, lengths) & (leads_back | has_no_step))


class _Neighbours:
    """Means of the powers of each block's `kept` neighbours, which never straddle a step in gain."""

    def __init__(self, power: Array, kept: Array, jumps: Array) -> None:
        self.power, self.kept, self.index = power, kept, np.arange(len(power))
        stretch = np.cumsum(np.append(False, jumps))
        is_noise = 2 * np.bincount(stretch, kept) > np.bincount(stretch)
        edges = np.r_[0, np.flatnonzero(jumps)[is_noise[:-1] & is_noise[1:]] + 1, len(power)]
        self.steps = len(edges) - 2
        self.first, self.stop = (np.repeat(each, np.diff(edges)) for each in (edges[:-1], edges[1:]))
        self.sums, self.counts = (np.append(0, np.cumsum(each)) for each in (power * kept, kept))

    def mean(self, before: int, after: int) -> tuple[Array, Array]:
        """The means over so many blocks to either side, interpolated where few are kept, and the counts."""
        low, high = np.maximum(self.index - before, self.first), np.minimum(self.index + after + 1, self.stop)
        count = self.counts[high] - self.counts[low] - self.kept
        known = np.flatnonzero((count > 0) & (4 * count >= high - low - 1))
        if not len(known):
            return np.full(len(count), self.power[self.kept].mean()), count
        sums = self.sums[high] - self.sums[low] - self.power * self.kept
        return np.interp(self.index, known, sums[known] / count[known]), count

    def misfit(self, means: Array) -> float:
        """The mean squared error of ln(`means`) in the kept blocks."""
        return float(np.mean(np.log(self.power[self.kept] / means[self.kept]) ** 2))

    def best(self) -> tuple[Array, int]:
        """The means that predict the kept blocks best, and their reach."""
        least, best_means, best_reach = np.inf, self.power, 1
        reach = 1
        while reach < len(self.power):
            means, _ = self.mean(reach, reach)
            misfit = self.misfit(means)
            if misfit > 1.05 * least:
                break
            if misfit < least:
                least, best_means, best_reach = misfit, means, reach
            reach *= 2
        return best_means, best_reach

    def error_ratio(self, reach: int) -> Array:
        """How many times further off each mean may be than usual, for having neighbours on one side only."""
        (left, before), (_, after) = self.mean(reach, 0), self.mean(0, reach)
        ratio = (self.misfit(left) / max(self.misfit(self.mean(reach, reach)[0]), 1e-12)) ** 0.5
        return np.where(2 * np.minimum(before, after) >= reach, 1, max(ratio, 1))


def is_unsteady(power: Array, terms: float) -> bool:
    """Whether even the quietest blocks have no one level, which signals cannot cause if they ever pause."""
    live = power[power > 0].astype(float)
    if len(live) < FEWEST_TO_FOLLOW:
        return False
    lowest, tenth = np.quantile(np.cbrt(live), [max(0.01, 2 / len(live)), 0.1])
    return bool(3 * (1 - lowest / tenth) > _UNSTEADY_SIGMAS * _deviation(live, terms))


def _misfit_of_steps(stretches: list[Array]) -> float:
    """The squared error of a fit by steps (binary segmentation), with a charge for each step.

    A transmitter's steps go up and down in turn, so a staircase is charged more.
    """
    levels = np.concatenate(stretches)
    sums, cuts = np.append(0, np.cumsum(levels)), np.cumsum([0, *map(len, stretches)])
    places = np.arange(1, len(levels))  # where a cut might go; every part is split in the same pass
    while len(places):
        part = np.searchsorted(cuts, places) - 1
        start, stop = cuts[part], cuts[part + 1]
        left, size = places - start, stop - start
        excess = sums[places] - sums[start] - (sums[stop] - sums[start]) * left / size
        explained = excess**2 * size / np.maximum(left * (size - left), 1)
        firsts = np.flatnonzero(np.diff(part, prepend=-1))
        most = np.repeat(np.maximum.reduceat(explained, firsts), np.diff(firsts, append=len(part)))
        is_split = most > _STEP_EVIDENCE
        cuts, places = np.union1d(cuts, places[is_split & (explained == most)]), places[is_split]
    heights = np.diff(sums[cuts]) / np.diff(cuts)
    misfit = float(np.sum((levels - np.repeat(heights, np.diff(cuts))) ** 2))
    steps = np.diff(heights)
    return misfit + _STEP_COST * len(heights) + _STEP_EVIDENCE * int(np.sum(steps[1:] * steps[:-1] > 0))
