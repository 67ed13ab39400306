"""Both phases against hardware, real or simulated: anything that applies a setting and returns snapshots."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from rfsense.core.checks import check_pfa, choose
from rfsense.core.errors import InputError
from rfsense.core.types import Array, Seed
from rfsense.recordings.opening import RecordingLike
from rfsense.ris.designing.powers import design_from_powers
from rfsense.ris.designing.result import Design
from rfsense.ris.inputs import read_channel, read_patterns
from rfsense.ris.methods import LIVE_SCHEMES
from rfsense.ris.sensing.decision import decide
from rfsense.ris.sensing.hardware import Hardware, Outcome, Setup, take_snapshots
from rfsense.ris.sensing.observation import Observation
from rfsense.ris.sensing.pipeline import DEFAULT_PFA
from rfsense.ris.sensing.result import SenseResult
from rfsense.ris.sensing.search import BeamSearch, beam_grid, plane_waves
from rfsense.ris.settings import Setting, energy
from rfsense.ris.surfaces import Surface, as_surface
from rfsense.ris.whitening import NoiseLike, as_noise

#: The default budgets of `listen` and `tune`.
SNAPSHOTS_PER_ELEMENT = 16
_PATTERNS_PER_ELEMENT = 8
#: Coefficients of beams that are kept, so that a search does not compute a setting again.
_CACHED_VALUES = 1 << 20


def listen(
    hardware: Hardware,
    *,
    noise: NoiseLike,
    channel: RecordingLike | None = None,
    elements: int | None = None,
    surface: str | Surface = "diagonal",
    snapshots: int | None = None,
    method: str = "beam-search",
    pfa: float = DEFAULT_PFA,
    groups: int | None = None,
    codebook: RecordingLike | None = None,
) -> SenseResult:
    """Find a setting (phase 1) and test for a transmitter (phase 2). H0: noise alone. H1: one source too.

    The default pools every snapshot in one `scaled-glrt` test, with the statistic and law of `sense`.

    Args:
        hardware: Applies a setting and returns new snapshots, ``(antennas, snapshots)``.
        noise: A recording with the transmitter silent, ``([captures,] antennas, snapshots)``; the noise
            covariance, ``(antennas, antennas)``; or the power of white noise at each antenna.
        channel: G, ``(antennas, elements)``. Without it the search uses power alone.
        elements: L; by default what `channel` or `codebook` gives.
        surface: `full`, `diagonal` (the default), or a `Surface`.
        snapshots: The budget for both phases; 16 for each element by default.
        method: `beam-search`, the default; the paper's `group-wise` and `group-wise-energy`; or `stacked`,
            which turns the whole surface on with the paper's estimate.
        pfa: The false-alarm probability; 1e-3 by default.
        groups: How many groups the paper's schemes switch in turn; by default each has as many elements as
            there are antennas.
        codebook: ``(entries, elements)`` settings for the search to choose among, instead of beams; none by
            default.

    Returns:
        The outcome of the one test, with the best `setting` found.

    References:
        "GLRT for Reconfigurable Intelligent Surface aided Spectrum Sensing".

    >>> from rfsense import ris
    >>> link = ris.SimulatedLink(ris.Scenario(transmitter="line-of-sight"), snr_db=-20, seed=1)
    >>> known = dict(noise=link.noise_covariance, channel=link.channel, surface="full", pfa=0.01)
    >>> ris.listen(link, **known).detected, ris.listen(link, method="group-wise", **known).detected
    (True, False)
    """
    scheme, pfa, chosen = choose(method, LIVE_SCHEMES, "method"), check_pfa(pfa), as_surface(surface)
    matrix = None if channel is None else read_channel(channel)
    entries = None if codebook is None else read_patterns(codebook, "codebook", chosen)
    elements = _count_elements(elements, matrix, entries)
    chosen.shape(elements)
    snapshots = SNAPSHOTS_PER_ELEMENT * elements if snapshots is None else snapshots
    if snapshots < 2:
        raise InputError(f"two phases need two snapshots or more, not {snapshots}")
    known = as_noise(noise, None if matrix is None else len(matrix))
    outcome = scheme.run(Setup(hardware, known, chosen, elements, snapshots, matrix, groups, entries))
    found = decide([outcome.seen], outcome.detector, pfa)
    return replace(found, method=method, setting=outcome.setting, beam_snr=outcome.beam_snr)


def _count_elements(elements: int | None, channel: Array | None, codebook: Array | None) -> int:
    """The number of elements, on which all that are given must agree."""
    counts = {each.shape[1] for each in (channel, codebook) if each is not None}
    if elements:
        counts.add(elements)
    if len(counts) != 1:
        raise InputError("give `channel`, `elements` or `codebook`, and the same number of elements in each")
    return int(counts.pop())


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

    Nothing need be known of the channels or the noise.

    Args:
        hardware: Applies a setting and returns new snapshots, ``(antennas, snapshots)``. A power meter
            returns the root of its reading.
        elements: L.
        surface: `diagonal`, the default, or a diagonal `Surface`.
        patterns: How many random settings to try; eight for each element by default.
        snapshots: For each of them; 64 by default.
        seed: Seeds the random numbers; 0 by default.

    Returns:
        The setting, and its gain.

    >>> from rfsense import ris
    >>> link = ris.SimulatedLink(ris.Scenario(antennas=1, elements=16), snr_db=10, seed=1)
    >>> ris.tune(link, 16, surface=ris.Surface(bits=1)).improvement_db > 6
    True
    """
    chosen = as_surface(surface)
    chosen.shape(elements)
    count = _PATTERNS_PER_ELEMENT * elements if patterns is None else patterns
    tried = chosen.random_settings(np.random.default_rng(seed), count, elements)
    powers = [energy(take_snapshots(hardware, each, snapshots)).mean() / snapshots for each in tried]
    return design_from_powers([each.coefficients for each in tried], powers, surface=chosen)


def beam_search(setup: Setup) -> Outcome:
    """The default scheme: search among beams with the whole surface on, and test every snapshot taken."""
    combiner = None if setup.channel is None else setup.noise.combiner(setup.channel)
    grid, setting_of = _beams(setup, combiner)
    search = BeamSearch(grid, setup.snapshots, overlapping=setup.codebook is None)
    antennas = len(setup.noise.whitener)
    total = np.zeros((antennas, antennas), complex)

    def measure(counts: Array) -> Array:
        energies = counts.astype(float)
        for beam in np.flatnonzero(counts):
            count = int(counts[0, beam])
            heard = setup.measure(setting_of(beam), count)
            total[:] += heard
            if combiner is None:  # all antennas' energy, scaled to the spread of one's
                energies[0, beam] += (heard.trace().real - antennas * count) / math.sqrt(antennas)
            else:
                energies[0, beam] = np.vdot(combiner, heard @ combiner).real
        return energies

    search.run(measure)
    seen = Observation(total[None, None], setup.snapshots, setup.noise, combiner)
    return Outcome(seen, None, setting_of(search.best[0]), search.snr.reshape(grid))


def _beams(setup: Setup, combiner: Array | None) -> tuple[tuple[int, int], Callable[[Any], Setting]]:
    """The grid of beams, and the setting for each."""
    if (codebook := setup.codebook) is not None:
        return (1, len(codebook)), lambda entry: setup.surface.nearest(codebook[entry])
    if combiner is None or setup.channel is None:
        # If both hops are line-of-sight, their product is one plane wave and the same beams find it.
        weights = np.full(setup.elements, np.exp(0.1j))
    else:
        weights = combiner.conj() @ setup.noise.whitener @ setup.channel
    shape = setup.surface.shape(setup.elements)

    @lru_cache(_CACHED_VALUES // setup.elements)
    def setting_of(beam: Any) -> Setting:
        return setup.surface.steer(weights, plane_waves(shape, beam))

    return beam_grid(shape), setting_of
