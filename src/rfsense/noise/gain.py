"""A floor that follows slow changes of gain through the powers of one antenna's blocks.

Gain drifts, whereas a transmitter switches. The floor therefore moves only if a smooth curve explains the
powers better than steps do.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.noise.floor import FEWEST_TO_SORT, fit_floor, significant

_LEAST_REACH = 4
_ROUNDS = 40
_OUTLIER_SIGMAS = 3.5
_LEAST_WANDER = 8
# In variances of one block: what a step must explain to be placed, and what fitting it explains by chance.
_STEP_EVIDENCE, _STEP_COST = 12, 6


@dataclass(frozen=True)
class Drift:
    """The `floor` under each block, from so many `neighbours`, and the `widening` of the blocks about it."""

    floor: Array
    neighbours: int
    widening: float


def follow_drift(power: Array, terms: int, most_rise: float) -> Drift | None:
    """The floor under powers that are each the mean of `terms` samples, or None if it does not drift.

    It starts at the quietest blocks and grows along slopes, to `most_rise` times their power at most.
    """
    places = np.flatnonzero(power > 0)
    if len(places) < 2 * FEWEST_TO_SORT:
        return None
    live = power[places].astype(float)
    roots = np.cbrt(live)  # nearly normal; neighbours' differences show their scatter whatever the drift
    variation = np.median(np.abs(np.diff(roots)) / (roots[1:] + roots[:-1])) * 2**0.5 / special.ndtri(0.75)
    variance = max(9 * float(variation) ** 2, 1 / terms)
    start = fit_floor(live, terms, min(variance * terms, terms))
    kept, ceiling = start.kept, start.level * most_rise
    for _ in range(_ROUNDS):
        if kept.sum() < FEWEST_TO_SORT:
            return None
        floor, reach = _smooth(live, kept)
        floor = np.minimum(floor, ceiling)
        before, kept = kept, np.abs(np.cbrt(live / floor) - 1) < _OUTLIER_SIGMAS * variance**0.5 / 3
        if np.mean(kept != before) < 1e-3:
            break
    levels, errors = (
        np.log([live[kept], live[kept] / floor[kept]]) / special.polygamma(1, 1 / variance) ** 0.5
    )
    # Weak bursts make a floor wander too, but by little more than the error of its estimate.
    if (levels.var() - errors.var()) * 2 * reach < _LEAST_WANDER:
        return None
    stretches = np.array_split(levels, len(levels) // (32 * reach) + 1)
    if errors.var() * len(errors) + _STEP_COST / 2 > sum(map(_misfit_of_steps, stretches)):
        return None
    widening = float(np.var(live[kept] / floor[kept])) * terms / (1 + 1 / (2 * reach))
    everywhere = np.interp(np.arange(len(power)), places, floor)
    return Drift(everywhere, 2 * reach, significant(widening, (2 / len(errors)) ** 0.5))


def _smooth(power: Array, kept: Array) -> tuple[Array, int]:
    """The mean of each block's kept neighbours, and the reach to either side that predicts them best."""
    places, values = np.flatnonzero(kept), power[kept]
    best, reach = (np.inf, values, 0), _LEAST_REACH
    while reach < len(values):
        sums = np.cumsum(np.pad(values, (reach + 1, reach), "reflect"))
        means = (sums[2 * reach + 1 :] - sums[: len(values)] - values) / (2 * reach)
        misfit = float(np.var(np.log(values / means)))
        if misfit > 1.05 * best[0]:
            break
        best, reach = (misfit, means, reach) if misfit < best[0] else best, 2 * reach
    return np.interp(np.arange(len(power)), places, best[1]), best[2]


def _misfit_of_steps(levels: Array) -> float:
    """The squared error of a fit by steps (binary segmentation), with a charge for each step."""
    misfit, pending = 1.0, [levels]  # the mean explains one variance by chance
    while pending:
        part = pending.pop()
        part, left = part - part.mean(), np.arange(1, len(part))
        explained = np.cumsum(part)[:-1] ** 2 * len(part) / (left * left[::-1])
        if explained.max(initial=0) > _STEP_EVIDENCE:
            pending += np.split(part, [explained.argmax() + 1])
            misfit += _STEP_COST
        else:
            misfit += float(part @ part)
    return misfit
