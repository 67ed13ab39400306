"""Scenes that the simulator does not make: dense clutter, additive drift, and echoes that overlap."""

import numpy as np
import pytest

from rfsense.presence import detect
from rfsense.signals.noise import complex_noise

FRAMES, BINS, RATE = 600, 48, 20
TIME = np.arange(FRAMES)[:, None] / RATE


def walk(rng):
    steps = rng.standard_normal((FRAMES, 1)).cumsum(axis=0)
    return (steps - steps.mean()) / steps.std()


def echo(height, place, millimetres, baseband=True):
    """A pulse at 7.3 GHz, in bins of 50 mm."""
    envelope = height * np.exp(-0.5 * ((np.arange(BINS) - place - millimetres / 50) / 2) ** 2)
    return envelope * np.exp(-4j * np.pi * millimetres / 41) if baseband else envelope


def wave(rng, hz):
    return np.sin(2 * np.pi * (hz * TIME + rng.random()))


@pytest.mark.parametrize("place", [12, 13])
def test_a_person_in_the_skirt_of_a_drifting_wall_is_not_cancelled_with_it(rng, place):
    for _ in range(5):
        drift = 0.3 * walk(rng)
        frames = (echo(100, 7, drift) + echo(10, place, drift + 4 * wave(rng, 0.25))) * (1 + 0.02 * walk(rng))
        (found,) = detect(frames + complex_noise(rng, frames.shape), RATE).detections
        assert abs(found.range_bin - place) <= 1


def test_the_ranges_that_steadied_the_radar_are_named_when_nothing_is_found(rng):
    frames = echo(100, 7, 0.3 * walk(rng)) + complex_noise(rng, (FRAMES, BINS))
    assert any("bins 3 to 11" in warning for warning in detect(frames, RATE).warnings)
    assert not any("cancel" in warning for warning in detect(frames, RATE, within=(20, 40)).warnings)


@pytest.mark.slow
def test_drift_added_to_dense_clutter_is_neither_a_person_nor_a_moving_radar(rng):
    def status():
        clutter = 30 * rng.standard_normal(BINS) * np.exp(-np.arange(BINS) / 25)
        frames = clutter * (1 + 0.02 * walk(rng)) + 3 * rng.standard_normal(BINS) * walk(rng)
        return detect(frames + rng.standard_normal(frames.shape), RATE, pfa=0.01).status

    statuses = [status() for _ in range(100)]
    assert statuses.count("detected") <= 3
    assert statuses.count("cannot-tell") <= 8


def test_a_regular_sway_of_echoes_without_phase_is_not_breathing(rng):
    for _ in range(10):
        sway = 10 * wave(rng, 0.3)
        frames = sum(echo(height, place, sway, False) for height, place in ((100, 7), (60, 22), (40, 37)))
        assert not detect(frames + rng.standard_normal(frames.shape), RATE).present


def test_violent_movement_in_one_place_is_never_not_detected(rng):
    frames = echo(100, 7, 0) + echo(30, 25, 3 * rng.standard_normal((FRAMES, 1)).cumsum(axis=0) % 41)
    frames[:, 22:29] += 60 * complex_noise(rng, (FRAMES, 1))
    result = detect(frames + complex_noise(rng, frames.shape), RATE)
    assert [found.evidence for found in result.detections] == ["motion"]


def test_a_lone_wall_that_sways_at_breathing_rates_is_no_person(rng):
    for _ in range(30):
        spectrum = complex_noise(rng, (FRAMES + 1,)) * (np.fft.rfftfreq(2 * FRAMES, 1 / RATE) < 0.2)
        sway = np.fft.irfft(spectrum)[:FRAMES, None]
        frames = echo(300, 1, 0) + echo(60, 16, 2 * sway / sway.std())
        assert not detect(frames + complex_noise(rng, frames.shape), RATE).present


def room(rng):
    """Leakage, a wall and noise."""
    return echo(200, 1, 0) + echo(30, 40, 0) + complex_noise(rng, (FRAMES, BINS))


def people(frames, rate=RATE):
    return [
        (found.range_bin, round(found.breaths_per_minute or 0)) for found in detect(frames, rate).detections
    ]


UNLOCKED = {
    "offset": lambda rng: 2 * np.pi * 0.37 * TIME,
    "random walk": lambda rng: rng.normal(0, 0.4, TIME.shape).cumsum(axis=0),
    "new in each frame": lambda rng: rng.uniform(0, 2 * np.pi, TIME.shape),
}


@pytest.mark.parametrize("phase", UNLOCKED)
def test_an_unlocked_carrier_neither_makes_nor_hides_a_person(rng, phase):
    empty, turn = room(rng), np.exp(1j * UNLOCKED[phase](rng))
    assert detect(empty * turn, RATE).status == "not-detected"
    assert people((empty + echo(4, 20, 3 * wave(rng, 0.25))) * turn) == [(20, 15)]


@pytest.mark.parametrize("step", [1, 8])
def test_a_lone_chest_near_the_antennas_is_no_unlocked_carrier(rng, step):
    chest = 8 * wave(rng, 0.25)
    frames = echo(50, 2, chest) + echo(8, 25, chest) + complex_noise(rng, (FRAMES, BINS))
    assert people(frames[::step], RATE / step) == [(2, 15)]


CHANGES = {
    "something is put down": lambda: echo(20, 30, 0) * (TIME > 3),
    "background subtraction settles": lambda: echo(100, 30, 0) * np.exp(-TIME / 2),
}


@pytest.mark.parametrize("change", CHANGES)
def test_one_lasting_change_is_nobody_and_hides_nobody(rng, change):
    frames = CHANGES[change]() + complex_noise(rng, (FRAMES, BINS))
    assert not detect(frames, RATE).detections
    assert people(frames + echo(2, 12, 3 * wave(rng, 0.25))) == [(12, 15)]


def test_garbled_first_frames_do_not_hide_a_person(rng):
    frames = room(rng) + echo(6, 20, 3 * wave(rng, 0.25))
    frames[0] = 1000 * complex_noise(rng, BINS)
    assert people(frames) == [(20, 15)]


def test_bursts_of_interference_in_single_frames_are_no_motion():
    rng = np.random.default_rng(3)
    for _ in range(40):
        frames, is_hit = complex_noise(rng, (240, 120)), rng.random(240) < 0.06
        frames[is_hit] += 5 * complex_noise(rng, (is_hit.sum(), 120))
        assert not detect(frames, 8).detections
