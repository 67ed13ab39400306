"""Many runs of a scheme at once, from models with the law of the snapshots but a fraction of their size."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from rfsense.core.types import Array
from rfsense.ris.detectors import DETECTORS, Evidence, Observation, default_detector
from rfsense.ris.estimation import GroupEstimate, estimate_groups, group_channels
from rfsense.ris.listening import snapshots_per_group
from rfsense.ris.noise import Noise
from rfsense.ris.optimisation import dominant_mode, element_weights
from rfsense.ris.scenarios import Channels, Scenario
from rfsense.ris.search import BeamSearch, beam_grid, plane_waves, round_sizes
from rfsense.ris.settings import energy, grouped, joined, unit
from rfsense.signals.noise import complex_noise
from rfsense.stats.laws.spiked import white_root
from rfsense.stats.registry import law
from rfsense.stats.whitening import inverse_root

_CELLS_AT_ONCE = 1 << 20
#: Transmitters that share one draw of G in a search, where preparing a G costs more than a trial.
_SHARING = 16


def whitened_draw(
    scenario: Scenario, snr_db: float, rng: np.random.Generator, count: int, channels: int | None = None
) -> Channels:
    """Channels after whitening, with the transmitter's amplitude in h and d."""
    drawn, amplitude = scenario.draw(rng, count, channels), scenario.amplitude(snr_db)
    whitener = inverse_root(scenario.noise_covariance)
    return Channels(
        whitener @ drawn.channel, amplitude * drawn.incident, amplitude * drawn.direct @ whitener.T
    )


def draw_scatters(rng: np.random.Generator, signal: Array, snapshots: int) -> Array:
    """Σ y·yᴴ for y = `signal`·x + n, with unit Gaussian symbols x and white noise n."""
    root = _colour(white_root(rng, signal.shape[:-1], signal.shape[-1], snapshots), signal)
    return np.asarray(root @ root.conj().mT)


def _colour(root: Array, signal: Array) -> Array:
    """(I + s·sᴴ)^½ · root."""
    weight = 1 / (1 + np.sqrt(1 + energy(signal)))
    return np.asarray(root + (weight[..., None] * signal)[..., None] * (signal.conj()[..., None, :] @ root))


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
    return PhaseOne(
        drawn, groups, signal, estimate_groups(groups, draw_scatters(rng, signal, snapshots) / snapshots)
    )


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


def _group_wise(
    scenario: Scenario, snr_db: float, snapshots: int, rng: np.random.Generator, count: int, detector: str
) -> list[Evidence]:
    each = snapshots_per_group(snapshots, scenario.group_count)
    return [phase_two(scenario, phase_one(scenario, snr_db, each, rng, count), each, rng)[detector]]


def _stacked(
    scenario: Scenario, snr_db: float, snapshots: int, rng: np.random.Generator, count: int
) -> list[Evidence]:
    each = snapshots_per_group(snapshots, scenario.group_count)
    first = phase_one(scenario, snr_db, each, rng, count)
    rest = snapshots - each * scenario.group_count
    return _dwell(scenario, first.drawn, first.estimate.stacked(scenario.elements), rest, rng, aligned=False)


def _known_channel(
    scenario: Scenario, snr_db: float, snapshots: int, rng: np.random.Generator, count: int
) -> list[Evidence]:
    drawn = whitened_draw(scenario, snr_db, rng, count)
    return _dwell(scenario, drawn, drawn.incident, snapshots, rng, aligned=True)


def _dwell(
    scenario: Scenario, drawn: Channels, aim: Array, snapshots: int, rng: np.random.Generator, aligned: bool
) -> list[Evidence]:
    """Aim the whole surface at the field `aim`. If `aligned`, the direct path is known and used too."""
    combiner = dominant_mode(drawn.channel)
    if aligned:
        combiner = combiner * np.exp(1j * np.angle(np.vecdot(combiner, drawn.direct)))[:, None]
    setting = scenario.surface.steer(element_weights(combiner, drawn.channel), aim)
    signal = drawn.direct + (drawn.channel @ setting.apply(drawn.incident)[..., None])[..., 0]
    snr = energy(signal) if aligned else abs(np.vecdot(combiner, signal)) ** 2
    return [Evidence(rng.standard_gamma(snapshots, len(snr)) * (1 + snr), law("ris-glrt", g=1, m=snapshots))]


def _beam_search(
    scenario: Scenario, snr_db: float, snapshots: int, rng: np.random.Generator, count: int
) -> list[Evidence]:
    tabulated = scenario.surface.levels is not None
    channels = max(1, count // (_SHARING * (1 + tabulated * scenario.elements // 32)))
    drawn, owner = whitened_draw(scenario, snr_db, rng, count, channels), np.arange(count) % channels
    strengths, modes = np.linalg.eigh(drawn.channel @ drawn.channel.conj().mT)
    weights = element_weights(modes[..., -1], drawn.channel)
    direct = np.vecdot(modes[owner].mT, drawn.direct[:, None])
    gains = 1 + abs(_beam_responses(scenario, weights, drawn.incident) + direct[:, -1:]) ** 2
    search = BeamSearch(beam_grid(scenario.surface.shape(scenario.elements)), snapshots, count)
    along, sizes = np.zeros(count), round_sizes(snapshots)
    for number, size in enumerate(sizes, 1):
        counts = search.dwell(size) if number == len(sizes) else search.plan(size)
        energies, tried = np.zeros(counts.size), np.flatnonzero(counts)
        energies[tried] = rng.standard_gamma(counts.ravel()[tried]) * gains.ravel()[tried]
        search.record(counts, energies.reshape(counts.shape))
        along += energies.reshape(counts.shape).sum(axis=1)
    # G's weaker modes hear the surface unfocused, so on average with their share of the incident power.
    leak = 1 + np.maximum(strengths[owner], 0) * energy(drawn.incident)[:, None] / scenario.elements
    leak[:, -1] = 1
    spread = np.sqrt(leak)
    root = spread[..., None] * _colour(
        white_root(rng, (count,), scenario.antennas, snapshots), direct / spread
    )
    root[:, -1] *= np.sqrt(along / energy(root[:, -1]))[:, None]
    basis = np.eye(scenario.antennas)
    seen = Observation((root @ root.conj().mT)[:, None], snapshots, Noise(basis), basis[-1])
    return DETECTORS[default_detector(scenario.antennas)](seen)


def _beam_responses(scenario: Scenario, weights: Array, incident: Array) -> Array:
    """uᴴ·G·Φ·h for the setting of every beam. Trial t goes with row t mod len(weights) of uᴴ·G."""
    surface, (count, elements), channels = scenario.surface, incident.shape, len(weights)
    shape = surface.shape(elements)
    grid = beam_grid(shape)
    if surface.levels is None:
        # Each group turns the beam's plane wave onto its weights, so the responses are a Fourier transform.
        size = surface.group_size(elements)
        taper = np.repeat(np.sqrt(energy(grouped(weights, size)) / size), size, axis=-1)
        field = (taper[np.arange(count) % channels] * incident).reshape(count, *shape)
        return np.fft.fft2(field, grid).reshape(count, -1)
    responses = np.empty((count, math.prod(grid)), complex)
    beams = np.arange(math.prod(grid))
    for some in np.array_split(beams, -(-len(beams) * elements // _CELLS_AT_ONCE)):
        waves = plane_waves(shape, some)
        for row, each in enumerate(weights):
            responses[row::channels, some] = (
                incident[row::channels] @ surface.steer(each, waves).receive(each).T
            )
    return responses


Trials = Callable[[Scenario, float, int, np.random.Generator, int], list[Evidence]]

#: Each takes the scenario, the SNR in dB, the snapshots of both phases, a generator and a number of trials.
TRIALS: dict[str, Trials] = {
    "beam-search": _beam_search,
    "group-wise": partial(_group_wise, detector="glrt"),
    "group-wise-energy": partial(_group_wise, detector="energy"),
    "stacked": _stacked,
    "known-channel": _known_channel,
}
#: The schemes that switch each group on in turn.
SWITCHING = ("group-wise", "group-wise-energy", "stacked")


def trials_at_once(scenario: Scenario) -> int:
    """A batch of trials that takes some tens of megabytes."""
    cells = scenario.antennas * max(scenario.elements, scenario.antennas * scenario.group_count)
    return max(1, _CELLS_AT_ONCE // 2 // cells)
