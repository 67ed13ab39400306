"""The phase-2 tests. H0: y = n. H1: y = s·x + n, with x a Gaussian symbol of unknown power (eq. 2).

Each takes whitened scatter matrices Σ y·yᴴ, (..., groups, antennas, antennas). Noise does not depend on the
surface's setting, so the laws hold for any settings that were chosen from earlier snapshots.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.ris.laws import GroupLikelihood, group_likelihood
from rfsense.ris.noise import Noise
from rfsense.stats.laws.base import Law
from rfsense.stats.registry import law

#: The share of the false alarms that the default spends on directions other than the surface's.
BLIND_SHARE = 0.1
_TINY = 1e-300


@dataclass(frozen=True)
class Observation:
    """Whitened `scatters` of `snapshots` snapshots a group, and the `combiners` u that phase 1 chose."""

    scatters: Array
    snapshots: int
    noise: Noise
    combiners: Array | None = None

    @property
    def groups(self) -> int:
        return int(self.scatters.shape[-3])

    @property
    def antennas(self) -> int:
        return int(self.scatters.shape[-1])

    @property
    def independent(self) -> float:
        """The independent snapshots in all groups together."""
        return self.groups * max(self.snapshots / self.noise.widening, 1)

    @property
    def total(self) -> Array:
        """Σ‖y‖²."""
        return np.asarray(np.einsum("...gii->...", self.scatters).real)

    @cached_property
    def eigenvalues(self) -> Array:
        """Those of all groups' scatter together, ascending."""
        return np.asarray(np.linalg.eigvalsh(self.scatters.sum(axis=-3)))

    @property
    def along(self) -> Array:
        """Σ|uᴴy|²."""
        if self.combiners is None:
            raise InputError("this method needs the direction from phase 1; give --channel or --direction")
        heard = (self.scatters @ self.combiners[..., None])[..., 0]
        return np.asarray(np.vecdot(self.combiners, heard).real.sum(axis=-1))


@dataclass(frozen=True)
class Evidence:
    """A statistic, its law under H0, and the share of the false-alarm rate that it may spend."""

    statistic: Array
    law: Law
    share: float = 1.0


def _power_ratio(ratio: Array, above: float, below: float, share: float = 1.0) -> Evidence:
    """Evidence from a `ratio` that under H0 is one of two mean powers, of `above` and `below` snapshots."""
    above = max(above, 1)
    return Evidence(above * ratio, law("estimated-energy", n=above, k=max(below, 1)), share)


def glrt(seen: Observation) -> list[Evidence]:
    """The paper's test: T·Σ uᴴR̂u over the groups."""
    if (reference := seen.noise.snapshots) is None:
        return [Evidence(seen.along, law("ris-glrt", g=seen.groups, m=seen.snapshots))]
    spare = reference - seen.antennas + 1
    # The error of the reference's power along u, and the mean loss of Reed, Mallett and Brennan.
    scale = seen.groups * seen.snapshots * (reference / spare) ** 2
    return [_power_ratio(seen.along / scale, seen.independent, spare**2 / reference)]


def blind_glrt(seen: Observation) -> list[Evidence]:
    """The GLRT with each group's channel and power estimated from the same snapshots."""
    largest = np.linalg.eigvalsh(seen.scatters)[..., -1] / seen.snapshots
    if (reference := seen.noise.snapshots) is None:
        statistic = group_likelihood(largest, seen.snapshots).sum(axis=-1)
        return [Evidence(statistic, GroupLikelihood(seen.antennas, seen.snapshots, seen.groups))]
    # Groups that share a reference are dependent, so the strongest is tested against Roy's law instead.
    count, known = round(seen.independent / seen.groups), round(reference)
    roy = law("roy", n=seen.antennas, m=count, k=known)
    return [Evidence(largest.max(axis=-1) * count / known, roy, 1 / seen.groups)]


def energy_detector(seen: Observation) -> list[Evidence]:
    """The paper's energy detector: Σ‖y‖²."""
    antennas, count = seen.antennas, seen.independent
    if (reference := seen.noise.snapshots) is None:
        return [Evidence(seen.total, law("ris-energy", g=seen.groups, m=seen.snapshots, n=antennas))]
    # Hotelling's trace, by the ratio of powers that has its mean and variance.
    spare, terms = reference - antennas, antennas * count
    below = 2 + (terms + 1) / (reference * (count + spare) / (spare**2 - 1) - 1)
    scale = antennas * seen.groups * seen.snapshots * reference / spare * (below - 1) / below
    return [_power_ratio(seen.total / scale, terms, below)]


def scaled_glrt(seen: Observation) -> list[Evidence]:
    """The GLRT for noise whose level is unknown, so that a drift in gain raises no alarm.

    The power along u is compared with the power in the other directions. A second test, of the largest
    eigenvalue over the trace, catches what arrives from elsewhere, such as a direct path.
    """
    if seen.antennas < 2:
        raise InputError("scaled-glrt needs two antennas or more; use --method energy")
    if seen.combiners is None:
        return [_any_direction(seen, 1.0)]
    if seen.groups * seen.snapshots < 2:
        return [_one_direction(seen, 1.0)]
    return [_one_direction(seen, 1 - BLIND_SHARE), _any_direction(seen, BLIND_SHARE)]


def _one_direction(seen: Observation, share: float) -> Evidence:
    others, count, along = seen.antennas - 1, seen.independent, seen.along
    ratio = others * along / np.maximum(seen.total - along, 1e-16 * along + _TINY)
    if (reference := seen.noise.snapshots) is None:
        return _power_ratio(ratio, count, others * count, share)
    spare = reference - others
    above, below = 1 / (1 / count + 1 / (others * spare)), 1 / (reference / spare**2 + 1 / (others * count))
    return _power_ratio(ratio * spare / reference, above, below, share)


def _any_direction(seen: Observation, share: float) -> Evidence:
    if seen.groups * seen.snapshots < 2:
        raise InputError("a test without a direction needs two snapshots or more; give a longer --block")
    statistic = seen.eigenvalues[..., -1] / (seen.total + _TINY)
    count = max(round(seen.independent), min(seen.antennas, seen.groups * seen.snapshots))
    if (reference := seen.noise.snapshots) is None:
        return Evidence(statistic, law("scaled-max-eigenvalue", n=seen.antennas, m=count), share)
    return Evidence(
        statistic, law("whitened-eigenvalue", n=seen.antennas, m=count, k=round(reference)), share
    )


DETECTORS: dict[str, Callable[[Observation], list[Evidence]]] = {
    "scaled-glrt": scaled_glrt,
    "glrt": glrt,
    "blind-glrt": blind_glrt,
    "energy": energy_detector,
}


def default_detector(antennas: int) -> str:
    """One antenna has no other direction to measure the noise in."""
    return "scaled-glrt" if antennas > 1 else "energy"


def detects(evidence: list[Evidence], pfa: float) -> Array:
    """Whether any part passes the threshold for its share of `pfa`."""
    return np.asarray(
        np.any([part.law.detects(part.statistic, pfa * part.share) for part in evidence], axis=0)
    )


def log_p_values(evidence: list[Evidence]) -> Array:
    """For each part, ln of the least `pfa` at which it would detect: (parts, ...)."""
    return np.minimum([part.law.log_p_value(part.statistic) - math.log(part.share) for part in evidence], 0)


def basis_of(evidence: list[Evidence], seen: Observation) -> str:
    """Whether the rate is exact, or rests on an estimated covariance, a saddlepoint or a union bound."""
    summed = isinstance(evidence[0].law, GroupLikelihood) and seen.groups > 1
    return "approximate" if summed or len(evidence) > 1 or seen.noise.snapshots else "exact"
