"""The paper's two phases against hardware, with one group of elements on at a time."""

from functools import partial

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.ris.designing.optimisation import element_weights
from rfsense.ris.paper.estimation import GroupEstimate, estimate_groups, group_channels
from rfsense.ris.sensing.hardware import Outcome, Setup
from rfsense.ris.sensing.observation import Observation
from rfsense.ris.settings import Setting, joined
from rfsense.ris.simulation.scenarios import switched_group_size


def snapshots_per_group(snapshots: int, groups: int) -> int:
    """T, when each of the two phases gives each group as many."""
    if snapshots < 2 * groups:
        raise InputError(f"{groups} groups need {2 * groups} snapshots or more; give more, or fewer `groups`")
    return snapshots // (2 * groups)


def _estimate(setup: Setup) -> tuple[Array, GroupEstimate, Array, int]:
    """Phase 1 of the paper: whitened G, the estimates, which elements each group has on, and T."""
    if setup.channel is None or setup.codebook is not None:
        raise InputError("the paper's schemes need the channel G and take no codebook; use beam-search")
    size = switched_group_size(len(setup.channel), setup.elements, setup.groups)
    masks = np.arange(setup.elements) // size == np.arange(-(-setup.elements // size))[:, None]
    count = snapshots_per_group(setup.snapshots, len(masks))
    rest = setup.surface.nearest(np.ones(setup.elements))
    scatters = [setup.measure(Setting(rest.coefficients * on, codes=rest.codes), count) for on in masks]
    white = setup.noise.whitener @ setup.channel
    estimate = estimate_groups(group_channels(white * rest.coefficients, size), np.array(scatters) / count)
    return white, estimate, masks, count


def group_wise(setup: Setup, detector: str = "glrt") -> Outcome:
    """The paper's scheme: in phase 2 as well, each group is on in turn."""
    white, estimate, masks, count = _estimate(setup)
    size = estimate.directions.shape[-1]
    assert setup.channel is not None
    combiners = setup.noise.combiner(group_channels(setup.channel, size))
    weights = joined(element_weights(combiners, group_channels(white, size)), setup.elements)
    best = setup.surface.steer(weights, joined(estimate.directions, setup.elements), size)
    scatters = [
        setup.measure(Setting(best.coefficients * on, best.mirrors, best.codes), count) for on in masks
    ]
    return Outcome(Observation(np.array([scatters]), count, setup.noise, combiners), detector, best)


group_wise_energy = partial(group_wise, detector="energy")


def stacked(setup: Setup) -> Outcome:
    """The paper's phase 1, and then the whole surface on, set for the stacked estimate (eq. 14)."""
    white, estimate, masks, count = _estimate(setup)
    assert setup.channel is not None
    combiner, rest = setup.noise.combiner(setup.channel), setup.snapshots - len(masks) * count
    best = setup.surface.steer(combiner.conj() @ white, estimate.stacked(setup.elements))
    seen = Observation(setup.measure(best, rest)[None, None], rest, setup.noise, combiner)
    return Outcome(seen, "glrt", best)
