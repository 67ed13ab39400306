import numpy as np
import pytest

from rfsense.signals.noise import complex_noise
from rfsense.stats.calibration import fit_spiky_tail, gumbel_evidence, has_spikes, is_uneven, texture_bound


def test_gaussian_rows_show_no_texture_though_they_hold_targets(rng):
    evidence = rng.exponential(size=(16, 4000))
    evidence[3, :40] += rng.uniform(8, 200, 40)
    assert not is_uneven(evidence) and not has_spikes(evidence)


@pytest.mark.parametrize("shape", [0.5, 2])
def test_a_spiky_tail_errs_low_far_beyond_the_fit_and_a_target_still_stands_out(rng, shape):
    evidence = rng.exponential(size=(4, 500_000)) * rng.gamma(shape, 1 / shape, 500_000)
    assert is_uneven(evidence[:, :2000])
    tail = fit_spiky_tail(evidence[:, :2000])
    assert np.mean(tail.correct(evidence) > np.log(1e5)) < 1e-5
    assert np.all(tail.correct(np.full((4, 1), 1e4)) > np.log(1e6))


def test_the_best_of_many_is_fitted_past_a_few_targets(rng):
    null, fresh = rng.gumbel(30, 4, 2000), rng.gumbel(30, 4, 400_000)
    null[:20] += 500
    assert 0.5e-3 < np.mean(gumbel_evidence(fresh, null) > np.log(1e3)) < 1.3e-3


def test_a_log_normal_texture_gets_nearly_its_own_law(rng):
    powers = rng.exponential(size=(1, 1_000_000)) * rng.lognormal(0, 1.5, 1_000_000)
    evidence = fit_spiky_tail(powers[:, :50_000]).correct(powers)
    assert 0.3e-4 < np.mean(evidence > np.log(1e4)) < 1.5e-4


@pytest.mark.parametrize(("shape", "low", "high"), [(1e6, 0, 0.06), (8, 0.07, np.inf), (1, np.inf, np.inf)])
def test_the_bound_on_a_texture_is_tight_where_there_is_none(rng, shape, low, high):
    blocks = complex_noise(rng, (256, 12, 1))
    blocks[:, :5] *= 30 * np.sqrt(rng.gamma(shape, 1 / shape, (256, 1, 1)))
    assert low <= texture_bound(blocks) <= high
