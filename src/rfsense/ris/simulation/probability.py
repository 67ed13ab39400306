"""The detection probability of a scheme, by simulation."""

import math

import numpy as np

from rfsense.core.checks import choose
from rfsense.core.errors import InputError
from rfsense.core.types import Seed
from rfsense.ris.methods import SCHEMES
from rfsense.ris.sensing.observation import detects
from rfsense.ris.sensing.pipeline import DEFAULT_PFA
from rfsense.ris.simulation.draws import trials_at_once
from rfsense.ris.simulation.scenarios import Scenario

MOST_SNAPSHOTS = 10**8
#: The distance in decibels between the points of a plotted curve, and how many it has on each side at most.
_CURVE_STEP, _MOST_CURVE_STEPS = 2.5, 24


def detection_probability(
    scenario: Scenario,
    snr_db: float,
    snapshots: int,
    *,
    method: str = "beam-search",
    pfa: float = DEFAULT_PFA,
    trials: int = 1000,
    seed: Seed = 0,
) -> float:
    """The share of simulated runs that detect the transmitter; at an SNR of −∞, the false-alarm rate.

    Args:
        scenario: The receiver, surface and channels.
        snr_db: The paper's SNR, which counts a group's elements and every antenna.
        snapshots: For both phases together.
        method: A scheme of `size`; `beam-search` by default.
        pfa: The false-alarm probability; 1e-3 by default.
        trials: How many runs; 1,000 by default.
        seed: Seeds the random numbers; 0 by default.

    Returns:
        That share, from 0 to 1.

    >>> from rfsense import ris
    >>> ris.detection_probability(ris.Scenario(), -16, 1024, pfa=0.01, trials=200) > 0.95
    True
    """
    run = choose(method, SCHEMES, "method").trials
    rng, step = np.random.default_rng(seed), trials_at_once(scenario)
    if trials < 1 or not 2 <= snapshots <= MOST_SNAPSHOTS:
        raise InputError(f"give 2 to {MOST_SNAPSHOTS:,} `snapshots`, and at least one trial")
    hits = 0
    for start in range(0, trials, step):
        evidence = run(scenario, snr_db, snapshots, rng, min(step, trials - start))
        hits += int(detects(evidence, pfa).sum())
    return hits / trials


def pd_curve(
    scenario: Scenario, snapshots: int, method: str, pfa: float, start_db: float
) -> tuple[list[float], list[float]]:
    """Pd at SNRs 2.5 dB apart, outwards from `start_db` until it levels off at each end; good for a plot."""
    trials = trials_for(scenario, method, pd=0.5, effort=0.25)
    curve: dict[float, float] = {}

    def measure(level: float) -> float:
        curve[level] = detection_probability(
            scenario, level, snapshots, method=method, pfa=pfa, trials=trials
        )
        return curve[level]

    for steps in range(_MOST_CURVE_STEPS):
        if measure(start_db - steps * _CURVE_STEP) < pfa + 0.02:
            break
    for steps in range(1, _MOST_CURVE_STEPS + 1):
        if measure(start_db + steps * _CURVE_STEP) > 0.99:
            break
    return sorted(curve), [curve[level] for level in sorted(curve)]


def trials_for(scenario: Scenario, method: str, pd: float, effort: float) -> int:
    """Enough trials to see 60 to 400 misses, the fewer the more each costs; times `effort`."""
    cost = scenario.elements * (1 if method == "beam-search" else max(1, scenario.antennas / 2))
    misses = float(np.clip(80_000 / cost, 60, 400))
    rare = min(pd, 1 - pd)
    return math.ceil(effort * max(misses / max(rare, 0.04), 40 / rare))
