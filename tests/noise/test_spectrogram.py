"""The floor and the gain of a spectrogram, learnt while signals are on."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from rfsense.noise.gaps import quietest
from rfsense.noise.plateaus import separate_carriers
from rfsense.noise.spectrogram import BINS, learn_noise
from rfsense.noise.tracking import ROW_TERMS, track_gain

NO_GAPS = np.empty((0, 16), np.float32)
FREQUENCY = np.arange(BINS) / BINS - 0.5
NO_VALLEYS = np.full(BINS, np.inf)
STATIONARY = np.ones(BINS, bool)


def draw(rng, levels):
    return (levels * rng.gamma(ROW_TERMS, 1 / ROW_TERMS, np.shape(levels))).astype(np.float32)


def learnt(rows, prior=None, brief=NO_GAPS, fine=NO_GAPS):
    others = SimpleNamespace(brief=lambda: brief, fine=lambda: fine)
    return learn_noise(rows, others, np.ones(len(rows), bool), 0.0, False, prior)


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
    floor, _, (plateau,), doubt = separate_carriers(steady, NO_VALLEYS, STATIONARY, False)
    assert (floor[25], floor[150], plateau.beside, doubt) == (1, 21, 1, None)
    assert FREQUENCY[[plateau.first, plateau.stop]] == pytest.approx([-0.1, 0.3], abs=0.01)


def test_a_deep_band_around_the_tuning_is_the_passband_and_says_so():
    floor, is_passband, plateaus, doubt = separate_carriers(
        1e-7 + (abs(FREQUENCY) < 0.05), NO_VALLEYS, STATIONARY, False
    )
    assert (floor[128], is_passband.sum(), plateaus) == (pytest.approx(1), 25, ())
    assert "passband" in doubt


@pytest.mark.parametrize(
    "colour",
    [
        1 + 0.05 / (abs(FREQUENCY) + 0.005),
        1 / abs(1 - 0.9 * np.exp(2j * np.pi * (FREQUENCY - 0.2))) ** 2,
        10 ** (0.4 * np.sin(2 * np.pi * FREQUENCY)),
    ],
    ids=["flicker", "resonance", "tilt"],
)
def test_noise_of_any_gentle_shape_is_floor(rng, colour):
    noise = learnt(draw(rng, np.tile(colour, (500, 1))))
    assert (noise.plateaus, noise.doubt) == ((), None)
    is_away = abs(FREQUENCY) > 0.02
    np.testing.assert_allclose(noise.floor[is_away], colour[is_away], rtol=0.15)


@pytest.mark.parametrize("db", [6, 30])
def test_a_hump_that_ends_is_a_signal_however_smooth(db):
    steady = 1 + 10 ** (db / 10) * np.exp(-((FREQUENCY / 0.03) ** 2))
    assert separate_carriers(steady, NO_VALLEYS, STATIONARY, False)[0].max() < 1.2


@pytest.mark.parametrize(("gaps", "expected"), [(np.arange(0, 4096, 40), 1), (np.array([900, 1300]), 100)])
def test_noise_is_seen_between_close_channels_but_not_in_two_notches(rng, gaps, expected):
    spectrum = np.full(4096, 100.0)
    spectrum[gaps[:, None] + np.arange(10)] = 1
    rows = draw(rng, np.tile(ndimage.uniform_filter1d(spectrum, 40, mode="wrap")[::16], (300, 1)))
    noise = learnt(rows, fine=spectrum * rng.exponential(size=(64, 4096)))
    assert np.quantile(noise.floor, [0.05, 0.95]) == pytest.approx([expected] * 2, rel=0.25)


def test_a_level_that_swings_within_a_few_rows_is_followed(rng):
    gain = 1 + np.sin(np.pi * np.arange(600) / 11) ** 2
    noise = learnt(draw(rng, np.outer(gain, np.ones(BINS))))
    assert noise.doubt is None
    assert np.ptp(noise.lasting_gain()[20:-20]) < 0.4
    assert np.quantile(noise.gain * noise.floor.mean() / gain, 0.02) > 0.88


@pytest.mark.parametrize("gains", [(1, 8), (8, 1)])
@pytest.mark.parametrize("row", [300, 600])
def test_the_floor_covers_a_shape_that_changes_with_the_gain(rng, gains, row):
    gain = np.where(np.arange(1200) < row, *gains)
    levels = np.outer(gain, 1 / (1 + (FREQUENCY / 0.38) ** 8)) + 0.4
    noise = None
    for part in levels[:600], levels[600:]:
        noise = learnt(draw(rng, part), noise)
        expected = np.maximum(np.outer(noise.gain, noise.floor), noise.fixed)
        assert (expected / part)[[100, 500]].min() > 0.8


def test_noise_that_a_strong_signal_presses_down_is_not_the_floor(rng):
    levels = np.ones((200, BINS))
    levels[50:90] = 0.1 + 1e3 * (abs(FREQUENCY - 0.1) < 0.02)
    noise = learnt(draw(rng, levels))
    assert np.outer(noise.gain, noise.floor) == pytest.approx(np.ones_like(levels), rel=0.15)


def test_a_floor_that_still_holds_is_kept_and_one_that_has_fallen_is_not(rng):
    levels = np.ones((500, 1)) + 0.7 * (abs(FREQUENCY) < 0.15)
    first = learnt(draw(rng, levels))
    second = learnt(draw(rng, 1.5 * levels), first)
    np.testing.assert_allclose(second.floor / first.floor, second.floor[0] / first.floor[0])
    assert second.floor[128] == pytest.approx(1.5 * 1.7, rel=0.03)
    third = learnt(draw(rng, np.ones_like(levels)), second)
    assert third.floor[128] / third.floor[0] < 1.2


@pytest.mark.parametrize("pauses", [0, 12])
def test_the_floor_covers_a_plateau_s_skirt_though_it_comes_in_clicks(rng, pauses):
    outside = np.maximum(abs(FREQUENCY - 0.1) - 0.2, 1e-9)
    clicks = np.outer(np.arange(600) % 3 == 0, np.minimum(0.003 / outside**2, 300))
    levels = 1 + 500 * (outside < 1e-6) + clicks
    levels[300 : 300 + pauses] = 1
    noise = learnt(draw(rng, levels))
    assert (noise.floor * noise.gain.mean() / levels.mean(axis=0))[outside > 0.01].min() > 0.93
