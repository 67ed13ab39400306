"""A simulated measurement: everything that `design` and `sense` read, and the truth."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.records import JsonValue
from rfsense.core.types import Array, Seed
from rfsense.core.units import to_db
from rfsense.ris.designing.channels import design
from rfsense.ris.inputs import MOST_VALUES
from rfsense.ris.settings import Setting, energy
from rfsense.ris.simulation.scenarios import Scenario, SimulatedLink

DEFAULT_SNR_DB = -20.0
#: Phase 1 is a calibration, at which the transmitter is strong enough to be heard at once.
_CALIBRATION_SNR_DB = 10.0
_PATTERN_SNAPSHOTS = 8
_MOST_PATTERNS = 1024


@dataclass(frozen=True)
class Scene:
    """Phase-2 `samples`, (antennas, snapshots), taken with `setting`, and what a lab would have beside them.

    `noise` is a recording with the transmitter silent. `phase1` was recorded with the random `patterns` while
    the transmitter was strong. `channel`, `incident` and `direct` are G, h and d.
    """

    samples: Array
    noise: Array
    channel: Array
    incident: Array
    direct: Array
    phase1: Array
    patterns: Array
    setting: Setting
    truth: dict[str, JsonValue]


def simulate(
    scenario: Scenario | None = None,
    *,
    snr_db: float | None = DEFAULT_SNR_DB,
    snapshots: int = 1024,
    seed: Seed = None,
) -> Scene:
    """Record through a surface that is set optimally for the transmitter; `snr_db=None` keeps it silent.

    Args:
        scenario: The receiver, surface and channels; `Scenario()` by default.
        snr_db: The paper's SNR; −20 by default.
        snapshots: In the recording; 1,024 by default.
        seed: Seeds the random numbers; fresh ones by default.

    Returns:
        The recording, ``(antennas, snapshots)``, with a noise reference, the channels, phase-1 recordings and
        the truth.

    >>> from rfsense import ris
    >>> scene = ris.simulate(ris.Scenario(antennas=4, elements=16), snapshots=100, seed=0)
    >>> scene.samples.shape, scene.channel.shape, scene.truth["present"]
    ((4, 100), (4, 16), True)
    """
    scenario, rng = scenario or Scenario(), np.random.default_rng(seed)
    most = MOST_VALUES // 8 // scenario.antennas
    if not 1 <= snapshots <= most or scenario.elements > MOST_VALUES // _MOST_PATTERNS:
        raise InputError(
            f"give 1 to {most:,} `snapshots`, and up to {MOST_VALUES // _MOST_PATTERNS:,} `elements`"
        )
    link = SimulatedLink(scenario, _CALIBRATION_SNR_DB, rng)
    known: dict[str, Any] = {
        "noise": link.noise_covariance,
        "direct": None if scenario.direct_db is None else link.direct,
    }
    setting = design(link.channel, link.incident, surface=scenario.surface, **known).setting
    assert setting is not None
    tried = scenario.surface.random_settings(
        rng, min(4 * scenario.elements, _MOST_PATTERNS), scenario.elements
    )
    phase1 = np.array([link(pattern, _PATTERN_SNAPSHOTS) for pattern in tried])
    scale = 1 / scenario.amplitude(_CALIBRATION_SNR_DB)
    incident, direct = scale * link.incident, scale * link.direct
    amplitude = 0.0 if snr_db is None else scenario.amplitude(snr_db)
    link.incident, link.direct = amplitude * incident, amplitude * direct
    received = energy(np.linalg.solve(np.linalg.cholesky(link.noise_covariance), link.response(setting)))
    truth = {
        "present": snr_db is not None,
        "snr_db": snr_db,
        "element_snr_db": None if snr_db is None else scenario.element_snr_db(snr_db),
        "received_snr_db": None if snr_db is None else float(to_db(received)),
        "antennas": scenario.antennas,
        "elements": scenario.elements,
        "snapshots": snapshots,
        "surface": scenario.surface.kind,
        "bits": scenario.surface.bits,
        "transmitter": scenario.transmitter,
        "correlation": scenario.correlation,
        "noise_power": scenario.noise_power,
    }
    samples, noise = link(setting, snapshots), link.noise(max(8 * snapshots, 64 * scenario.antennas))
    patterns = np.array([pattern.coefficients for pattern in tried])
    return Scene(samples, noise, link.channel, incident, direct, phase1, patterns, setting, truth)
