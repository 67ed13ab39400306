"""The paper's two phases against hardware, with one group of elements on at a time."""

from functools import partial

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.ris.designing.optimisation import element_weights
from rfsense.ris.paper.estimation import GroupEstimate, estimate_groups, group_channels
from rfsense.ris.sensing.hardware import Bench, Outcome
from rfsense.ris.sensing.observation import Observation
from rfsense.ris.settings import Setting, joined
from rfsense.ris.simulation.scenarios import switched_group_size


def snapshots_per_group(snapshots: int, groups: int) -> int:
    """T, when each of the two phases gives each group as many."""
    if snapshots < 2 * groups:
        raise InputError(f"{groups} groups need {2 * groups} snapshots or more; give more, or fewer `groups`")
    return snapshots // (2 * groups)


def _estimate(bench: Bench) -> tuple[Array, GroupEstimate, Array, int]:
    """Phase 1 of the paper: whitened G, the estimates, which elements each group has on, and T."""
    if bench.channel is None or bench.codebook is not None:
        raise InputError("the paper's schemes need the channel G and take no codebook; use beam-search")
    size = switched_group_size(len(bench.channel), bench.elements, bench.groups)
    masks = np.arange(bench.elements) // size == np.arange(-(-bench.elements // size))[:, None]
    count = snapshots_per_group(bench.snapshots, len(masks))
    rest = bench.surface.nearest(np.ones(bench.elements))
    scatters = [bench.measure(Setting(rest.coefficients * on, codes=rest.codes), count) for on in masks]
    white = bench.noise.whitener @ bench.channel
    estimate = estimate_groups(group_channels(white * rest.coefficients, size), np.array(scatters) / count)
    return white, estimate, masks, count


def group_wise(bench: Bench, detector: str = "glrt") -> Outcome:
    white, estimate, masks, count = _estimate(bench)
    size = estimate.directions.shape[-1]
    assert bench.channel is not None
    combiners = bench.noise.combiner(group_channels(bench.channel, size))
    weights = joined(element_weights(combiners, group_channels(white, size)), bench.elements)
    best = bench.surface.steer(weights, joined(estimate.directions, bench.elements), size)
    scatters = [
        bench.measure(Setting(best.coefficients * on, best.mirrors, best.codes), count) for on in masks
    ]
    return Outcome(Observation(np.array([scatters]), count, bench.noise, combiners), detector, best)


group_wise_energy = partial(group_wise, detector="energy")


def stacked(bench: Bench) -> Outcome:
    white, estimate, masks, count = _estimate(bench)
    assert bench.channel is not None
    combiner, rest = bench.noise.combiner(bench.channel), bench.snapshots - len(masks) * count
    best = bench.surface.steer(combiner.conj() @ white, estimate.stacked(bench.elements))
    seen = Observation(bench.measure(best, rest)[None, None], rest, bench.noise, combiner)
    return Outcome(seen, "glrt", best)
