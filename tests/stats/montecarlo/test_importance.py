import numpy as np
import pytest

from rfsense import InputError, stats
from rfsense.stats.montecarlo.models import Bidiagonal, bidiagonal_shapes
from rfsense.stats.montecarlo.variates import gammas

MODELS = [
    ("energy", {"n": 16}, stats.energy_model(16)),
    ("energy", {"n": 100_000}, stats.energy_model(100_000)),
    ("kelly", {"n": 8, "k": 32}, stats.adaptive_model(lambda e: e.signal / (32 + e.total), 8, 32)),
    ("ace", {"n": 8, "k": 14}, stats.adaptive_model(lambda e: e.signal / e.total, 8, 14)),
    ("amf", {"n": 5, "k": 9, "p": 3, "t": 2}, stats.adaptive_model(lambda e: e.signal / 9, 5, 9, 3, 2)),
    ("max-eigenvalue", {"n": 8, "m": 16}, stats.largest_eigenvalue_model(8, 16)),
    ("max-eigenvalue", {"n": 8, "m": 1000}, stats.largest_eigenvalue_model(8, 1000)),
    ("scaled-max-eigenvalue", {"n": 4, "m": 32}, stats.largest_eigenvalue_model(4, 32, over_trace=True)),
]


@pytest.mark.parametrize(("name", "parameters", "model"), MODELS)
def test_threshold_at_1e_8_is_within_5_percent_with_a_thousandth_of_the_trials(name, parameters, model):
    plain_trials = (1.96 / 0.05) ** 2 / 1e-8
    for seed in range(3):
        found = stats.importance_threshold(model, 1e-8, seed=seed)
        assert stats.law(name, **parameters).p_value(found.threshold) == pytest.approx(1e-8, rel=0.05)
        assert found.trials < plain_trials / 1000


def test_intervals_cover_the_exact_values():
    exact = stats.law("energy", n=8).threshold(1e-15)
    runs = [
        stats.importance_threshold(stats.energy_model(8), 1e-15, precision=0.1, check=exact, seed=seed)
        for seed in range(60)
    ]
    assert np.mean([run.threshold_low <= exact <= run.threshold_high for run in runs]) >= 0.85
    assert 0.7 < np.std([(run.rate - 1e-15) / run.rate_error * 1.96 for run in runs]) < 1.3


def test_a_statistic_without_such_a_tail_is_refused():
    with pytest.raises(InputError, match="cannot reach"):
        stats.importance_threshold(stats.GammaModel([1], lambda g: np.minimum(g[0], 3)), 1e-8, seed=0)


@pytest.mark.parametrize(("n", "m"), [(1, 3), (2, 2), (7, 9), (64, 64), (150, 10_000)])
def test_extreme_eigenvalues_match_lapack(rng, n, m):
    variables = gammas(rng, bidiagonal_shapes(n, m), 70)
    variables[0, :20] *= 1e4
    matrices = np.array([np.diag(g[:n] ** 0.5) + np.diag(g[n:] ** 0.5, -1) for g in variables.T])
    exact = np.linalg.svd(matrices, compute_uv=False) ** 2
    assert Bidiagonal(variables).largest == pytest.approx(exact[:, 0], rel=1e-12)
    assert Bidiagonal(variables).smallest == pytest.approx(exact[:, -1], rel=1e-8)
