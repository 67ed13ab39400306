"""The paper's phase-2 tests."""

import numpy as np

from rfsense.ris.paper.laws import GroupLikelihood, group_likelihood
from rfsense.ris.sensing.observation import Evidence, Observation, power_ratio
from rfsense.stats.laws.hotelling import hotelling_trace
from rfsense.stats.registry import law


def glrt(seen: Observation) -> list[Evidence]:
    """The paper's test: T·Σ uᴴR̂u over the groups."""
    if (reference := seen.noise.snapshots) is None:
        return [Evidence(seen.along, law("ris-glrt", g=seen.groups, m=seen.snapshots))]
    spare = reference - seen.antennas + 1
    # The error of the reference's power along u, and the mean loss of Reed, Mallett and Brennan.
    scale = seen.groups * seen.snapshots * (reference / spare) ** 2
    return [power_ratio(seen.along / scale, seen.independent, spare**2 / reference)]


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
    factor, null = hotelling_trace(antennas, count, reference)
    return [Evidence(seen.total * factor * count / (seen.groups * seen.snapshots), null)]
