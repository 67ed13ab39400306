"""A gain that all echoes share is the radar's own, whatever its rhythm."""

import numpy as np
import pytest

from rfsense.presence import Person, detect, simulate
from rfsense.presence.detection.clutter.gain import with_steady_gain
from rfsense.presence.sensors.cells import centred_cells
from rfsense.signals.noise import complex_noise

RATE = 20
TIME = np.arange(40 * RATE)[:, None] / RATE
WAVES = {"square": TIME // 2.7 % 2, "sine": 0.5 * np.sin(TIME), "sawtooth": TIME / 6 % 1}
BREATHS = np.exp(0.7j * np.sin(2 * np.pi * 17 / 60 * TIME))


def echo(height, place):
    return height * np.exp(-0.5 * ((np.arange(64) - place) / 1.5) ** 2 + 1j * place)


def noise(rng):
    return complex_noise(rng, (len(TIME), 64))


def gain(wave, db):
    return 10 ** (db * WAVES[wave] / 20)


def people(frames, **options):
    found = detect(frames, RATE, **options).detections
    return [(person.range_bin, round(person.breaths_per_minute or 0)) for person in found]


ROOM = echo(56, 10) + echo(40, 25) + echo(25, 55)


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("db", [0.3, 1, 6])
@pytest.mark.parametrize("wave", WAVES)
def test_a_hunting_gain_neither_makes_nor_hides_a_person(rng, wave, db, fixed):
    empty = ROOM + noise(rng)
    assert detect(empty * gain(wave, db), RATE, fixed=fixed).status == "not-detected"
    assert people((empty + echo(3, 40) * BREATHS) * gain(wave, db), fixed=fixed) == [(40, 17)]


@pytest.mark.parametrize("place", [10, 25])
def test_a_person_within_a_still_echo_is_not_divided_out_with_the_gain(rng, place):
    assert people((ROOM + 1j * echo(10, place) * BREATHS + noise(rng)) * gain("sine", 1)) == [(place, 17)]


def test_a_gain_that_shifts_the_phase_and_leaves_the_noise_alone_is_nobody(rng):
    frames = ROOM * gain("square", 1) ** (1 + 1.5j) + noise(rng)
    assert detect(frames, RATE, fixed=True).status == "not-detected"


def test_the_gain_of_dense_clutter_is_not_taken_for_hum(rng):
    frames = (30 * complex_noise(rng, (64,)) + noise(rng)) * gain("sine", 1)
    result = detect(frames, RATE)
    assert result.status == "not-detected"
    assert not any("hum" in warning for warning in result.warnings)


def test_hum_beside_a_changing_gain_is_still_taken_for_hum():
    for seed in range(4):
        samples = simulate([], duration_s=40, seed=seed).samples * gain("square", 1)
        result = detect(samples + 4 * np.sin(3 * TIME), RATE)
        assert not result.present
        assert any("taken for hum" in warning for warning in result.warnings)


def test_the_noise_shows_the_gain_of_a_lone_echo_whose_range_is_then_named(rng):
    result = detect((echo(56, 10) + noise(rng)) * gain("sine", 1), RATE, fixed=True)
    assert result.status == "not-detected"
    assert any("someone there may not show" in warning for warning in result.warnings)


@pytest.mark.parametrize("sensor", ["pulsed", "fmcw"])
def test_real_samples_with_a_hunting_gain(sensor):
    def look(*present):
        samples = simulate(present, duration_s=40, sensor=sensor, seed=1).samples
        return detect((samples.T * gain("square", 1).T).T, RATE, sensor=sensor)

    assert look().status == "not-detected"
    assert [round(found.breaths_per_minute) for found in look(Person()).detections] == [15]


def test_a_chest_and_its_multipath_alone_are_never_nobody(rng):
    frames = (echo(30, 20) + echo(9, 35)) * (2j + BREATHS) + noise(rng)
    assert detect(np.abs(frames), RATE, fixed=True).status != "not-detected"


def test_nothing_is_divided_out_if_one_echo_stands_still(rng):
    cells = centred_cells(echo(100, 2) + (echo(56, 20) + echo(40, 40)) * gain("sine", 1) + noise(rng))
    assert with_steady_gain(cells, RATE) is cells
