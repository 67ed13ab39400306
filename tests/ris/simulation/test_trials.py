import numpy as np
import pytest

from rfsense import ris
from rfsense.ris.methods import SCHEMES
from rfsense.ris.paper.trials import phase_one, phase_two
from rfsense.ris.sensing.observation import detects
from rfsense.ris.simulation.draws import draw_scatters

TRIALS = 1500


def within_chance(expected):
    """Three standard errors of `pds`, and the rounding of the expected figures."""
    return [pytest.approx(pd, abs=0.005 + 3 * (pd * (1 - pd) / TRIALS) ** 0.5) for pd in expected]


def pds(rng, scenario, snr_db, snapshots, optimise=True):
    first = phase_one(scenario, snr_db, snapshots[0], rng, TRIALS, scramble=not optimise)
    parts = phase_two(scenario, first, snapshots[1], rng, optimise)
    return [detects([parts[name]], 0.01).mean() for name in ("glrt", "energy")]


@pytest.mark.parametrize("snapshots", [2, 50])
def test_drawn_scatters_have_the_models_covariance(rng, snapshots):
    signal = np.array([2, 1j, 0])
    mean = draw_scatters(rng, np.tile(signal, (20_000, 1)), snapshots).mean(axis=0) / snapshots
    assert np.allclose(mean, np.eye(3) + np.outer(signal, signal.conj()), atol=0.08)


@pytest.mark.parametrize(
    ("snr_db", "expected"), [(0, [0.91, 0.54]), (-4, [0.39, 0.10]), (-8, [0.085, 0.029])]
)
def test_fig_3(rng, snr_db, expected):
    assert pds(rng, ris.Scenario(), snr_db, (16, 4)) == within_chance(expected)


@pytest.mark.parametrize(
    ("rho", "expected"),
    [(0, [0.34, 0.07, 0.05]), (0.3, [0.44, 0.10, 0.06]), (0.6, [0.77, 0.25, 0.30]), (0.9, [1, 0.99, 1])],
)
@pytest.mark.slow
def test_fig_4(rng, rho, expected):
    scenario = ris.Scenario(correlation=rho)
    found = [*pds(rng, scenario, -10, (64, 64)), pds(rng, scenario, -10, (64, 64), optimise=False)[0]]
    assert found == within_chance(expected)


@pytest.mark.parametrize("method", SCHEMES)
def test_every_scheme_holds_its_rate_within_a_tenth(method):
    scenario = ris.Scenario(antennas=4, elements=4)
    rate = ris.detection_probability(scenario, -np.inf, 64, method=method, pfa=0.1, trials=20_000)
    assert rate == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize("transmitter", ["line-of-sight", "rayleigh"])
@pytest.mark.parametrize(("elements", "papers_db", "margin_db"), [(64, -7.5, 10), (512, -13, 18)])
def test_the_default_needs_far_less_snr_than_the_paper(transmitter, elements, papers_db, margin_db):
    scenario = ris.Scenario(elements=elements, transmitter=transmitter)
    settings = {"snapshots": 16 * elements, "pfa": 0.01, "trials": 200}
    assert ris.detection_probability(scenario, papers_db, method="group-wise", **settings) < 0.9
    assert ris.detection_probability(scenario, papers_db - margin_db, **settings) > 0.9
