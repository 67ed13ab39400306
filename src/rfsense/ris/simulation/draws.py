"""Draws that have the law of the snapshots but a fraction of their size."""

import numpy as np

from rfsense.core.types import Array
from rfsense.ris.designing.optimisation import dominant_mode, element_weights
from rfsense.ris.sensing.observation import Evidence
from rfsense.ris.settings import energy
from rfsense.ris.simulation.scenarios import Channels, Scenario
from rfsense.stats.laws.spiked import white_root
from rfsense.stats.registry import law
from rfsense.stats.whitening import inverse_root

CELLS_AT_ONCE = 1 << 20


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
    root = add_source(white_root(rng, signal.shape[:-1], signal.shape[-1], snapshots), signal)
    return np.asarray(root @ root.conj().mT)


def add_source(root: Array, signal: Array) -> Array:
    """(I + s·sᴴ)^½ · root."""
    weight = 1 / (1 + np.sqrt(1 + energy(signal)))
    return np.asarray(root + (weight[..., None] * signal)[..., None] * (signal.conj()[..., None, :] @ root))


def dwell(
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


def trials_at_once(scenario: Scenario) -> int:
    """A batch of trials that takes some tens of megabytes."""
    cells = scenario.antennas * max(scenario.elements, scenario.antennas * scenario.group_count)
    return max(1, CELLS_AT_ONCE // 2 // cells)
