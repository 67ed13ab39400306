"""The floor and the gain of a spectrogram, learnt while signals are on."""

import numpy as np
import pytest

from rfsense.noise.plateaus import separate_carriers
from rfsense.noise.spectrogram import BINS, learn_noise, quietest
from rfsense.noise.tracking import ROW_TERMS, track_gain

NO_GAPS = np.empty((0, 16), np.float32)
FREQUENCY = np.arange(BINS) / BINS - 0.5
STATIONARY = np.ones(BINS, bool)


def draw(rng, levels):
    return (levels * rng.gamma(ROW_TERMS, 1 / ROW_TERMS, np.shape(levels))).astype(np.float32)


def learnt(rows, prior=None, brief=NO_GAPS):
    return learn_noise(rows, brief, np.ones(len(rows), bool), 0.0, False, prior)


@pytest.mark.parametrize("busy", [0, 0.5, 0.95])
def test_the_quietest_cluster_is_the_noise_however_busy_a_bin_is(rng, busy):
    levels = np.where(np.arange(1001)[:, None] < busy * 1001, 30.0, np.ones(33))
    mean, count, spread = quietest(draw(rng, levels), ROW_TERMS, 5)
    assert mean.mean() == pytest.approx(1, abs=0.03)
    assert count.mean() == pytest.approx((1 - busy) * 1001, rel=0.05)
    assert spread.mean() * ROW_TERMS < 1.1


def test_a_rolled_off_floor_and_a_stepping_gain_are_told_apart(rng):
    floor, gain = 1 - 0.6 * (2 * FREQUENCY) ** 4, np.where(np.arange(999) < 400, 1.0, 5.0)
    noise = learnt(draw(rng, np.outer(gain, floor)))
    np.testing.assert_allclose(
        np.outer(noise.gain, noise.floor)[[100, 700]], np.outer([1, 5], floor), rtol=0.15
    )


def test_packets_that_fill_the_band_most_of_the_time_are_not_gain(rng):
    share = np.convolve(np.arange(1100) % 11 > 2, [0.2, 0.6, 0.2], "same")
    gain, _ = track_gain(draw(rng, 1 + 7 * np.outer(share, np.ones(BINS))), np.ones(BINS), np.arange(BINS))
    assert gain.max() < 1.2


def test_noise_is_seen_in_gaps_shorter_than_a_row(rng):
    brief = draw(rng, np.where(np.arange(1024)[:, None] % 40 == 0, 1.0, np.full(16, 300.0)))
    noise = learnt(draw(rng, np.full((200, BINS), 290.0)), brief=brief)
    assert np.median(noise.floor * noise.gain.mean()) == pytest.approx(1, rel=0.3)


def test_a_wide_signal_that_comes_on_for_good_is_not_learnt(rng):
    noise = learnt(draw(rng, np.ones((300, BINS))))
    for _ in range(3):
        noise = learnt(draw(rng, np.ones((300, 1)) + 20 * (abs(FREQUENCY) < 0.3)), noise)
    assert noise.floor.max() * noise.gain.max() < 1.3


def test_narrow_carriers_leave_the_floor_and_a_wide_one_is_listed():
    steady = 1 + 100.0 * (abs(FREQUENCY + 0.4) < 0.02) + 20 * (abs(FREQUENCY - 0.1) < 0.2)
    floor, _, (plateau,), doubt = separate_carriers(steady, STATIONARY, False)
    assert (floor[25], floor[150], plateau.beside, doubt) == (1, 21, 1, None)
    assert FREQUENCY[[plateau.first, plateau.stop]] == pytest.approx([-0.1, 0.3], abs=0.01)


def test_a_deep_band_around_the_tuning_is_the_passband_and_says_so():
    floor, is_passband, plateaus, doubt = separate_carriers(1e-7 + (abs(FREQUENCY) < 0.05), STATIONARY, False)
    assert (floor[128], is_passband.sum(), plateaus) == (pytest.approx(1), 25, ())
    assert "passband" in doubt
