"""Weak breathing beside the plain periodogram, and the drift that must not pass for it."""

import numpy as np
import pytest
from scipy import signal, special

from rfsense.presence import detect
from rfsense.presence.detection.breathing.peak_law import log_beta_tail
from rfsense.presence.simulation import _uneven_breaths
from rfsense.signals.noise import complex_noise

RATE, FRAMES = 20, 600
TIME = np.arange(FRAMES) / RATE
DRIFTS = {
    "walk": lambda hz: 1 / (hz + 0.01),
    "smooth": lambda hz: 1 / np.hypot(1, hz**2),
    "steep": lambda hz: np.exp(-(hz**2)),
    "abrupt": lambda hz: hz < 1,
}


def drift(rng, kind):
    """Unit drift whose spectrum has its corner anywhere from 0.03 to 0.6 Hz."""
    hz = np.fft.rfftfreq(4 * FRAMES, 1 / RATE) / (0.03 * 20 ** rng.random())
    values = np.fft.irfft(DRIFTS[kind](hz) * complex_noise(rng, hz.shape))[:FRAMES]
    return values / np.sqrt(np.mean(values**2))


def periodogram_finds(frames, pfa=1e-3):
    hz, power = signal.periodogram(frames, RATE, "hann", axis=0, return_onesided=False)
    band = power[(np.abs(hz) >= 0.1) & (np.abs(hz) <= 1.2)] / np.mean(np.median(power, axis=0) / np.log(2))
    return band.max() > np.log(band.size / pfa)


@pytest.mark.parametrize("terms", [2, 7, 40])
def test_the_tail_bounds_the_f_law_closely_and_is_one_below_the_mean(terms):
    rest = np.array([60, 6, 0.1]) * 2 / terms**0.6
    exact = np.log(special.betainc(50, terms / 2, rest / (1 + rest)))
    found = log_beta_tail(rest, np.array(terms / 2), np.array(50.0))
    assert (found >= exact - 1e-6).all()
    assert found[1:] == pytest.approx(exact[1:], abs=0.1)
    assert log_beta_tail(np.array(1e4), np.array(30.0), np.array(50.0)) == 0


@pytest.mark.slow
@pytest.mark.parametrize("per_minute", [12, 25])
def test_faint_uneven_breathing_is_found_as_often_as_by_a_periodogram(rng, per_minute):
    ours = plain = 0
    for _ in range(40):
        frames = complex_noise(rng, (FRAMES, 48))
        chest = np.exp(0.5j * _uneven_breaths(rng, TIME, per_minute, 0.35))
        frames += 0.9 * np.outer(chest, np.exp(-0.5 * (np.arange(48) - 20) ** 2))
        status, is_plain = detect(frames, RATE).status, periodogram_finds(frames)
        ours, plain = ours + (status == "detected"), plain + is_plain
    assert ours >= plain >= 10


@pytest.mark.slow
@pytest.mark.parametrize("kind", DRIFTS)
def test_drift_of_a_cw_radar_keeps_the_rate(rng, kind):
    def series(number):
        size = 0.2 * 150 ** rng.random()
        offset, phase = size * (drift(rng, kind) + 1j * drift(rng, kind)), size / 100 * drift(rng, kind)
        return (100 + offset if number % 2 else 100 * np.exp(1j * phase)) + complex_noise(rng, (FRAMES,))

    assert sum(detect(series(number), RATE, pfa=0.02).present is True for number in range(150)) <= 5


def test_steps_of_a_cw_radars_offset_are_no_motion(rng):
    for _ in range(20):
        steps = 15 * ((rng.random(FRAMES) < 0.01).cumsum() % 2)
        assert not detect(50 + steps + complex_noise(rng, (FRAMES,)), RATE).present


def test_a_cw_echo_that_moves_on_its_arc_is_someone_however_unevenly(rng):
    for _ in range(5):
        chest = 0.6 * _uneven_breaths(rng, TIME, 12, 0.45) + 0.5 * drift(rng, "walk")
        assert detect(100 + 30 * np.exp(1j * chest) + complex_noise(rng, (FRAMES,)), RATE).present


def test_faint_uneven_breathing_in_a_cw_series_is_never_nobody(rng):
    for _ in range(20):
        series = 50 + 0.8 * _uneven_breaths(rng, TIME, 15, 0.35) + complex_noise(rng, (FRAMES,))
        assert detect(series, RATE).status != "not-detected"
