"""Many runs of the paper's schemes at once."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from rfsense.core.types import Array
from rfsense.ris.designing.optimisation import element_weights
from rfsense.ris.paper.estimation import GroupEstimate, estimate_groups, group_channels
from rfsense.ris.paper.schemes import snapshots_per_group
from rfsense.ris.sensing.observation import Evidence
from rfsense.ris.settings import energy, grouped, joined, unit
from rfsense.ris.simulation.draws import draw_scatters, dwell, whitened_draw
from rfsense.ris.simulation.scenarios import Channels, Scenario
from rfsense.signals.noise import complex_noise
from rfsense.stats.registry import law


@dataclass(frozen=True)
class PhaseOne:
    """The paper's phase 1 for a batch of trials. `signal` is what each group delivered."""

    drawn: Channels
    groups: Array
    signal: Array
    estimate: GroupEstimate


def phase_one(
    scenario: Scenario,
    snr_db: float,
    snapshots: int,
    rng: np.random.Generator,
    count: int,
    scramble: bool = False,
) -> PhaseOne:
    """Switch each group on in turn for `snapshots` snapshots, and estimate its channel."""
    drawn, size = whitened_draw(scenario, snr_db, rng, count), scenario.group_size
    groups, incident = group_channels(drawn.channel, size), grouped(drawn.incident, size)
    if scramble:  # a random unitary Φ points h anywhere
        incident = unit(complex_noise(rng, incident.shape)) * np.sqrt(energy(incident))[..., None]
    signal = (groups @ incident[..., None])[..., 0] + drawn.direct[:, None]
    covariances = draw_scatters(rng, signal, snapshots) / snapshots
    return PhaseOne(drawn, groups, signal, estimate_groups(groups, covariances))


def phase_two(
    scenario: Scenario, first: PhaseOne, snapshots: int, rng: np.random.Generator, optimise: bool = True
) -> dict[str, Evidence]:
    """The `glrt` and the `energy` detector, on new snapshots of each group.

    Without `optimise` the surface keeps its phase-1 setting, and u is the direction heard then.
    """
    estimate, elements, size = first.estimate, scenario.elements, scenario.group_size
    if optimise:
        weights = joined(element_weights(estimate.modes, first.groups), elements)
        setting = scenario.surface.steer(weights, joined(estimate.directions, elements), size)
        reflected = grouped(setting.apply(first.drawn.incident), size)
        signal = (first.groups @ reflected[..., None])[..., 0] + first.drawn.direct[:, None]
        combiners = estimate.modes
    else:
        signal, combiners = first.signal, unit((first.groups @ estimate.directions[..., None])[..., 0])
    count, groups, antennas = signal.shape
    draws = rng.standard_gamma(snapshots, (count, groups))
    rest = rng.standard_gamma((antennas - 1) * snapshots * groups, count)
    along = (draws * (1 + abs(np.vecdot(combiners, signal)) ** 2)).sum(axis=1)
    return {
        "glrt": Evidence(along, law("ris-glrt", g=groups, m=snapshots)),
        "energy": Evidence(
            (draws * (1 + energy(signal))).sum(axis=1) + rest,
            law("ris-energy", g=groups, m=snapshots, n=antennas),
        ),
    }


def group_wise(
    scenario: Scenario,
    snr_db: float,
    snapshots: int,
    rng: np.random.Generator,
    count: int,
    detector: str = "glrt",
) -> list[Evidence]:
    """Trials of `schemes.group_wise`."""
    each = snapshots_per_group(snapshots, scenario.group_count)
    first = phase_one(scenario, snr_db, each, rng, count)
    return [phase_two(scenario, first, each, rng)[detector]]


group_wise_energy = partial(group_wise, detector="energy")


def stacked(
    scenario: Scenario, snr_db: float, snapshots: int, rng: np.random.Generator, count: int
) -> list[Evidence]:
    """Trials of `schemes.stacked`."""
    each = snapshots_per_group(snapshots, scenario.group_count)
    first = phase_one(scenario, snr_db, each, rng, count)
    rest = snapshots - each * scenario.group_count
    return dwell(scenario, first.drawn, first.estimate.stacked(scenario.elements), rest, rng, aligned=False)
