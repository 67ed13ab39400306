"""Many runs of a scheme at once, from models with the law of the snapshots but a fraction of their size."""

import math

import numpy as np

from rfsense.core.types import Array
from rfsense.ris.designing.optimisation import element_weights
from rfsense.ris.methods import DETECTORS
from rfsense.ris.sensing.detectors import default_detector
from rfsense.ris.sensing.observation import Evidence, Observation
from rfsense.ris.sensing.search import BeamSearch, beam_grid, plane_waves
from rfsense.ris.settings import energy, grouped
from rfsense.ris.simulation.draws import (
    CELLS_AT_ONCE,
    add_source,
    dwell,
    whitened_draw,
)
from rfsense.ris.simulation.scenarios import Scenario
from rfsense.ris.whitening import Noise
from rfsense.stats.laws.spiked import white_root

#: Transmitters that share one draw of G in a search, where preparing a G costs more than a trial.
_SHARING = 16


def known_channel(
    scenario: Scenario, snr_db: float, snapshots: int, rng: np.random.Generator, count: int
) -> list[Evidence]:
    """The bound: every snapshot is taken through the best setting for the true channels."""
    drawn = whitened_draw(scenario, snr_db, rng, count)
    return dwell(scenario, drawn, drawn.incident, snapshots, rng, aligned=True)


def beam_search(
    scenario: Scenario, snr_db: float, snapshots: int, rng: np.random.Generator, count: int
) -> list[Evidence]:
    """The default scheme, with each beam's energy drawn in place of its snapshots."""
    # Quantising every beam's setting costs more with more elements, so more transmitters then share a G.
    sharing = _SHARING if scenario.surface.levels is None else _SHARING * (1 + scenario.elements // 32)
    channels = max(1, count // sharing)
    drawn, owner = whitened_draw(scenario, snr_db, rng, count, channels), np.arange(count) % channels
    strengths, modes = np.linalg.eigh(drawn.channel @ drawn.channel.conj().mT)
    weights = element_weights(modes[..., -1], drawn.channel)
    direct = np.vecdot(modes[owner].mT, drawn.direct[:, None])
    gains = 1 + abs(_beam_responses(scenario, weights, drawn.incident) + direct[:, -1:]) ** 2
    search = BeamSearch(beam_grid(scenario.surface.shape(scenario.elements)), snapshots, count)

    def measure(counts: Array) -> Array:
        energies, tried = np.zeros(counts.size), np.flatnonzero(counts > 0)
        energies[tried] = rng.standard_gamma(counts.ravel()[tried]) * gains.ravel()[tried]
        return energies.reshape(counts.shape)

    along = search.run(measure)
    # G's weaker modes hear the surface unfocused, so on average with their share of the incident power.
    leak = 1 + np.maximum(strengths[owner], 0) * energy(drawn.incident)[:, None] / scenario.elements
    leak[:, -1] = 1
    spread = np.sqrt(leak)
    root = spread[..., None] * add_source(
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
    for some in np.array_split(beams, -(-len(beams) * elements // CELLS_AT_ONCE)):
        waves = plane_waves(shape, some)
        for row, each in enumerate(weights):
            responses[row::channels, some] = (
                incident[row::channels] @ surface.steer(each, waves).receive(each).T
            )
    return responses
