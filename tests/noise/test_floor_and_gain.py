import numpy as np
import pytest

from rfsense.noise.floor import fit_floor, quantile_floor
from rfsense.noise.gain import Baseline, follow_gain, measure_baseline


def powers(rng, count, terms=64):
    return rng.gamma(terms, 1 / terms, count)


def test_the_floor_of_each_row_ignores_zeros_and_most_of_a_signal(rng):
    power = powers(rng, (3, 5001)) * [[1], [7], [0]]
    power[0, :3000] = 0
    power[1, :1000] *= 30
    assert quantile_floor(power, 64, axis=1) == pytest.approx([1, 7, 0], rel=0.03)


def test_the_fitted_floor_sorts_bursts_from_noise(rng):
    on = rng.random(3000) < 0.6
    floor = fit_floor(2 * powers(rng, 3000) * np.where(on, 3, 1), 64)
    assert floor.level == pytest.approx(2, rel=0.01)
    assert np.mean(floor.kept != on) > 0.995


def test_wander_is_told_from_scatter_and_from_bursts(rng):
    power = powers(rng, 2000)
    assert measure_baseline(power, 64, 1.0, 1e5).wander == 0
    assert measure_baseline(power * np.where(np.arange(2000) < 300, 10, 1), 64, 1.0, 1e5).wander == 0
    walk = np.convolve(rng.normal(size=2020), np.hanning(21), "valid")
    wandering = measure_baseline(power * np.exp(0.25 * walk / walk.std()), 64, 5.0, 1e5)
    assert (wandering.wander, wandering.widening) == pytest.approx((0.25, 1), rel=0.25)


@pytest.mark.parametrize("count", [49, 997])
def test_the_floor_follows_a_swing_and_passes_under_a_burst(rng, count):
    swing = np.exp(0.4 * np.sin(2 * np.pi * np.arange(count) / min(count, 200)))
    on = np.abs(np.arange(count) - count // 2) < 3
    power = powers(rng, count, 1024) * swing * np.where(on, 4, 1)
    gain = follow_gain(power, 1024, Baseline(1.0, 1e6))
    assert gain.floor[~on] == pytest.approx(swing[~on], rel=0.12)
    assert np.flatnonzero(gain.log_p_values(power) < np.log(1e-6)).tolist() == np.flatnonzero(on).tolist()


@pytest.mark.parametrize("period", [12_000, 40_000])
def test_a_slow_trend_is_not_taken_for_a_staircase_of_signals(rng, period):
    power = powers(rng, 12_000, 32) * 10 ** (0.2 * np.sin(2 * np.pi * np.arange(12_000) / period))
    p_values = np.exp(follow_gain(power, 32, Baseline(1.0, 1e6)).log_p_values(power))
    assert np.mean(p_values < 0.01) == pytest.approx(0.01, rel=0.3)
