"""Both phases against hardware, real or simulated: anything that applies a setting and returns snapshots."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from rfsense.core.checks import check_pfa, choose
from rfsense.core.errors import InputError
from rfsense.core.types import Array, Seed
from rfsense.ris.designing import Design, design_from_powers
from rfsense.ris.detectors import Observation
from rfsense.ris.estimation import GroupEstimate, estimate_groups, group_channels
from rfsense.ris.inputs import read_channel, read_patterns
from rfsense.ris.noise import Noise, as_noise
from rfsense.ris.optimisation import element_weights
from rfsense.ris.scenarios import switched_group_size
from rfsense.ris.search import BeamSearch, beam_grid, plane_waves, round_sizes
from rfsense.ris.sensing import DEFAULT_PFA, SenseResult, decide
from rfsense.ris.settings import Setting, energy, joined
from rfsense.ris.surfaces import Surface, as_surface

SNAPSHOTS_PER_ELEMENT = 16
_PATTERNS_PER_ELEMENT = 8
_CACHED_VALUES = 1 << 20


class Hardware(Protocol):
    """Put the surface in `setting`, then return that many new snapshots as (antennas, snapshots).

    Neither the phase nor the timing has to be kept from one call to the next.
    """

    def __call__(self, setting: Setting, snapshots: int, /) -> ArrayLike: ...


@dataclass(frozen=True)
class _Bench:
    """What a scheme works with. `channel` is G before whitening."""

    hardware: Hardware
    noise: Noise
    surface: Surface
    elements: int
    snapshots: int
    channel: Array | None
    groups: int | None
    codebook: Array | None

    def measure(self, setting: Setting, snapshots: int) -> Array:
        """The whitened scatter matrix of new snapshots."""
        samples = _snapshots(self.hardware, setting, snapshots)
        if len(samples) != len(self.noise.whitener):
            raise InputError(
                f"the hardware returned {len(samples)} antennas but the noise describes "
                f"{len(self.noise.whitener)}; give its covariance, or a recording of it"
            )
        return self.noise.scatter(samples)


@dataclass(frozen=True)
class _Outcome:
    seen: Observation
    detector: str | None
    setting: Setting
    beam_snr: Array | None = None


def listen(
    hardware: Hardware,
    *,
    noise: Any,
    channel: Any = None,
    elements: int | None = None,
    surface: str | Surface = "diagonal",
    snapshots: int | None = None,
    method: str = "beam-search",
    pfa: float = DEFAULT_PFA,
    groups: int | None = None,
    codebook: Any = None,
) -> SenseResult:
    """Find a setting (phase 1) and test for a transmitter (phase 2). H0: noise alone. H1: one source too.

    Args:
        noise: a recording with the transmitter silent, the noise covariance, or each antenna's noise power.
        channel: G, (antennas, elements). Without it give `elements`, and the search uses power alone.
        snapshots: the budget for both phases; 16 for each element by default.
        method: `beam-search`; the paper's `group-wise` and `group-wise-energy`, with `groups` groups; or
            `stacked`, which turns the whole surface on with the paper's estimate.
        codebook: (entries, elements) settings for the search to choose among, instead of beams.

    >>> from rfsense import ris
    >>> link = ris.SimulatedLink(ris.Scenario(transmitter="line-of-sight"), snr_db=-20, seed=1)
    >>> known = dict(noise=link.noise_covariance, channel=link.channel, surface="full", pfa=0.01)
    >>> ris.listen(link, **known).detected, ris.listen(link, method="group-wise", **known).detected
    (True, False)
    """
    scheme, pfa, chosen = choose(method, SCHEMES, "method"), check_pfa(pfa), as_surface(surface)
    matrix = None if channel is None else read_channel(channel)
    entries = None if codebook is None else read_patterns(codebook, "codebook", chosen)
    sizes = {each.shape[1] for each in (matrix, entries) if each is not None} | (
        {elements} if elements else set()
    )
    if len(sizes) != 1:
        raise InputError("give channel, elements or codebook, and the same number of elements in each")
    elements = sizes.pop()
    chosen.shape(elements)
    snapshots = SNAPSHOTS_PER_ELEMENT * elements if snapshots is None else snapshots
    if snapshots < 2:
        raise InputError(f"two phases need two snapshots or more, not {snapshots}")
    known = as_noise(noise, None if matrix is None else len(matrix))
    outcome = scheme(_Bench(hardware, known, chosen, elements, snapshots, matrix, groups, entries))
    found = decide([outcome.seen], outcome.detector, pfa)
    return replace(found, method=method, setting=outcome.setting, beam_snr=outcome.beam_snr)


def tune(
    hardware: Hardware,
    elements: int,
    *,
    surface: str | Surface = "diagonal",
    patterns: int | None = None,
    snapshots: int = 64,
    seed: Seed = 0,
) -> Design:
    """Find a diagonal surface's best setting from received power alone, for a transmitter that is on.

    It tries `patterns` random settings, eight for each element by default, for `snapshots` snapshots each.
    Nothing need be known of the channels or the noise. A power meter returns the root of its reading.

    >>> from rfsense import ris
    >>> link = ris.SimulatedLink(ris.Scenario(antennas=1, elements=16), snr_db=10, seed=1)
    >>> ris.tune(link, 16, surface=ris.Surface(bits=1)).improvement_db > 6
    True
    """
    chosen = as_surface(surface)
    chosen.shape(elements)
    count = _PATTERNS_PER_ELEMENT * elements if patterns is None else patterns
    tried = chosen.random_settings(np.random.default_rng(seed), count, elements)
    powers = [energy(_snapshots(hardware, each, snapshots)).mean() / snapshots for each in tried]
    return design_from_powers([each.coefficients for each in tried], powers, surface=chosen)


def _snapshots(hardware: Hardware, setting: Setting, count: int) -> Array:
    samples = np.atleast_2d(np.asarray(hardware(setting, count), complex))
    if samples.shape[1:] != (count,):
        raise InputError(
            f"the hardware returned shape {samples.shape} for {count} snapshots; return (antennas, snapshots)"
        )
    if not np.isfinite(samples).all():
        raise InputError("the hardware returned NaN or infinity; measure again before returning")
    return samples


def _beam_search(bench: _Bench) -> _Outcome:
    combiner = None if bench.channel is None else bench.noise.combiner(bench.channel)
    grid, setting_of = _beams(bench, combiner)
    search = BeamSearch(grid, bench.snapshots, overlapping=bench.codebook is None)
    antennas = len(bench.noise.whitener)
    total, excess = np.zeros((antennas, antennas), complex), 0.0
    sizes = round_sizes(bench.snapshots)
    for number, size in enumerate(sizes, 1):
        # Once the transmitter is beyond doubt, the rest of phase 1 only looks for a better beam.
        certain = excess > bench.snapshots + 100
        counts = search.dwell(size) if number == len(sizes) else search.plan(size, evenly=certain)
        energies = counts.astype(float)
        for beam in np.flatnonzero(counts):
            count = int(counts[0, beam])
            total += (heard := bench.measure(setting_of(beam), count))
            if combiner is None:  # all antennas' energy, scaled to the spread of one's
                energies[0, beam] += (heard.trace().real - antennas * count) / math.sqrt(antennas)
            else:
                energies[0, beam] = np.vdot(combiner, heard @ combiner).real
        search.record(counts, energies)
        excess += energies.sum() - size
    seen = Observation(total[None, None], bench.snapshots, bench.noise, combiner)
    return _Outcome(seen, None, setting_of(search.best[0]), search.snr.reshape(grid))


def _beams(bench: _Bench, combiner: Array | None) -> tuple[tuple[int, int], Callable[[Any], Setting]]:
    """The grid of beams, and the setting for each."""
    if (codebook := bench.codebook) is not None:
        return (1, len(codebook)), lambda entry: bench.surface.nearest(codebook[entry])
    if combiner is None or bench.channel is None:
        # If both hops are line-of-sight, their product is one plane wave and the same beams find it.
        weights = np.full(bench.elements, np.exp(0.1j))
    else:
        weights = combiner.conj() @ bench.noise.whitener @ bench.channel
    shape = bench.surface.shape(bench.elements)
    remembered = lru_cache(_CACHED_VALUES // bench.elements)
    return beam_grid(shape), remembered(lambda beam: bench.surface.steer(weights, plane_waves(shape, beam)))


def snapshots_per_group(snapshots: int, groups: int) -> int:
    """T, when each of the two phases gives each group as many."""
    if snapshots < 2 * groups:
        raise InputError(f"{groups} groups need {2 * groups} snapshots or more; give more, or fewer --groups")
    return snapshots // (2 * groups)


def _estimate(bench: _Bench) -> tuple[Array, GroupEstimate, Array, int]:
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


def _group_wise(bench: _Bench, detector: str) -> _Outcome:
    white, estimate, masks, count = _estimate(bench)
    size = estimate.directions.shape[-1]
    assert bench.channel is not None
    combiners = bench.noise.combiner(group_channels(bench.channel, size))
    weights = joined(element_weights(combiners, group_channels(white, size)), bench.elements)
    best = bench.surface.steer(weights, joined(estimate.directions, bench.elements), size)
    scatters = [
        bench.measure(Setting(best.coefficients * on, best.mirrors, best.codes), count) for on in masks
    ]
    return _Outcome(Observation(np.array([scatters]), count, bench.noise, combiners), detector, best)


def _stacked(bench: _Bench) -> _Outcome:
    white, estimate, masks, count = _estimate(bench)
    assert bench.channel is not None
    combiner, rest = bench.noise.combiner(bench.channel), bench.snapshots - len(masks) * count
    best = bench.surface.steer(combiner.conj() @ white, estimate.stacked(bench.elements))
    seen = Observation(bench.measure(best, rest)[None, None], rest, bench.noise, combiner)
    return _Outcome(seen, "glrt", best)


SCHEMES: dict[str, Callable[[_Bench], _Outcome]] = {
    "beam-search": _beam_search,
    "group-wise": partial(_group_wise, detector="glrt"),
    "group-wise-energy": partial(_group_wise, detector="energy"),
    "stacked": _stacked,
}
