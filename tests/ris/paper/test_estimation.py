import numpy as np
import pytest
from scipy import linalg

from rfsense import ris
from rfsense.ris.designing.estimation import misalignment
from rfsense.ris.paper.estimation import estimate_groups
from rfsense.ris.paper.trials import phase_one
from rfsense.ris.settings import grouped
from rfsense.signals.noise import complex_noise


def test_the_estimates_are_those_of_eqs_9_to_12(rng):
    channel, snapshots = complex_noise(rng, (6, 4)), complex_noise(rng, (6, 30), 2.0)
    covariance = snapshots @ snapshots.conj().T / 30
    values, vectors = linalg.eigh(channel.conj().T @ covariance @ channel, channel.conj().T @ channel)
    estimate = estimate_groups(channel[None], covariance[None])
    assert estimate.snr[0] == pytest.approx(values[-1] - 1)
    assert misalignment(estimate.directions[0], vectors[:, -1]) == pytest.approx(0, abs=1e-12)
    assert np.linalg.norm(channel @ estimate.directions[0]) == pytest.approx(1)


def test_a_group_larger_than_the_array_gets_the_minimum_norm_solution(rng):
    channel, incident = complex_noise(rng, (4, 16)), complex_noise(rng, 16)
    signal = channel @ incident
    estimate = estimate_groups(channel[None], (np.eye(4) + np.outer(signal, signal.conj()))[None])
    assert estimate.rank == [4]
    assert misalignment(estimate.directions[0], np.linalg.pinv(channel) @ signal) == pytest.approx(
        0, abs=1e-12
    )


@pytest.mark.parametrize(("snapshots", "expected"), [(40, [0.82, 0.48, 0.14]), (1000, [0.43, 0.083, 0.013])])
def test_fig_2(rng, snapshots, expected):
    errors = []
    for snr_db in (0, 10, 20):
        first = phase_one(ris.Scenario(), snr_db, snapshots, rng, 300)
        errors.append(misalignment(first.estimate.directions, grouped(first.drawn.incident, 8)).mean())
    assert errors == pytest.approx(expected, rel=0.15)


def test_the_link_budget_is_the_papers_path_loss():
    assert ris.link_budget(0, 0, (10, 100), path_loss_exponent=3) == pytest.approx(-90)
