"""The default phase-2 test, which no change of the receiver's gain disturbs."""

import numpy as np

from rfsense.core.errors import InputError
from rfsense.ris.paper.laws import GroupLikelihood
from rfsense.ris.sensing.observation import Evidence, Observation, power_ratio
from rfsense.stats.registry import law

#: The share of the false alarms that the default spends on directions other than the surface's.
BLIND_SHARE = 0.1
_TINY = 1e-300


def scaled_glrt(seen: Observation) -> list[Evidence]:
    """The GLRT for noise whose level is unknown, so that a drift in gain raises no alarm.

    The power along u is compared with the power in the other directions. A second test, of the largest
    eigenvalue over the trace, catches what arrives from elsewhere, such as a direct path.
    """
    if seen.antennas < 2:
        raise InputError("scaled-glrt needs two antennas or more; use `method='energy'`")
    if seen.combiners is None:
        return [_any_direction(seen, 1.0)]
    if seen.groups * seen.snapshots < 2:
        return [_one_direction(seen, 1.0)]
    return [_one_direction(seen, 1 - BLIND_SHARE), _any_direction(seen, BLIND_SHARE)]


def _one_direction(seen: Observation, share: float) -> Evidence:
    others, count, along = seen.antennas - 1, seen.independent, seen.along
    ratio = others * along / np.maximum(seen.total - along, 1e-16 * along + _TINY)
    if (reference := seen.noise.snapshots) is None:
        return power_ratio(ratio, count, others * count, share)
    # The error of the estimated covariance lowers the effective sample size of both powers.
    spare = reference - others
    above = 1 / (1 / count + 1 / (others * spare))
    below = 1 / (reference / spare**2 + 1 / (others * count))
    return power_ratio(ratio * spare / reference, above, below, share)


def _any_direction(seen: Observation, share: float) -> Evidence:
    if seen.groups * seen.snapshots < 2:
        raise InputError("a test without a direction needs two snapshots or more; give a longer `block`")
    statistic = seen.eigenvalues[..., -1] / (seen.total + _TINY)
    count = max(round(seen.independent), min(seen.antennas, seen.groups * seen.snapshots))
    if (reference := seen.noise.snapshots) is None:
        return Evidence(statistic, law("scaled-max-eigenvalue", n=seen.antennas, m=count), share)
    return Evidence(
        statistic, law("whitened-eigenvalue", n=seen.antennas, m=count, k=round(reference)), share
    )


def default_detector(antennas: int) -> str:
    """One antenna has no other direction to measure the noise in."""
    return "scaled-glrt" if antennas > 1 else "energy"


def basis_of(evidence: list[Evidence], seen: Observation) -> str:
    """Whether the rate is exact, or rests on an estimated covariance, a saddlepoint or a union bound."""
    summed = isinstance(evidence[0].law, GroupLikelihood) and seen.groups > 1
    return "approximate" if summed or len(evidence) > 1 or seen.noise.snapshots else "exact"
