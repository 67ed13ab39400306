import numpy as np
import pytest

from rfsense.stats.calibration import fit_pareto, gumbel_evidence, is_uneven


def test_gaussian_rows_are_left_alone_though_they_hold_targets(rng):
    evidence = rng.exponential(size=(16, 4000))
    evidence[3, :40] += rng.uniform(8, 200, 40)
    assert not is_uneven(evidence)
    assert np.array_equal(fit_pareto(evidence).correct(evidence), evidence)


@pytest.mark.parametrize("shape", [0.5, 2])
def test_a_spiky_tail_errs_low_far_beyond_the_fit_and_a_target_still_stands_out(rng, shape):
    evidence = rng.exponential(size=(4, 500_000)) * rng.gamma(shape, 1 / shape, 500_000)
    tail = fit_pareto(evidence[:, :2000], is_uneven(evidence[:, :2000]))
    assert np.mean(tail.correct(evidence) > np.log(1e5)) < 1e-5
    assert np.all(tail.correct(np.full((4, 1), 1e7)) > np.log(1e6))


def test_the_best_of_many_is_fitted_past_a_few_targets(rng):
    null, fresh = rng.gumbel(30, 4, 2000), rng.gumbel(30, 4, 400_000)
    null[:20] += 500
    assert 0.5e-3 < np.mean(gumbel_evidence(fresh, null) > np.log(1e3)) < 1.3e-3
