"""The defaults of `spectrum.sense` and `ris.sense` in receivers whose gain moves."""

from functools import partial

import numpy as np
import pytest
from scipy.signal import firwin, lfilter

from rfsense import ris, spectrum
from rfsense.signals.noise import complex_noise

BLOCK, BLOCKS = 128, 1000
SAMPLES = BLOCK * BLOCKS
INDEX = np.arange(BLOCKS)
ON = (INDEX >= 400) & (INDEX < 600)
NEVER = np.zeros(BLOCKS, bool)
sense = partial(spectrum.sense, block=BLOCK)
both = pytest.mark.parametrize("job", [sense, partial(ris.sense, block=BLOCK)], ids=["spectrum", "ris"])


def gain(decibels):
    return np.repeat(10 ** (np.asarray(decibels) / 20), BLOCK, axis=-1)


def wander(rng, memory, deviation_db):
    walk = np.convolve(rng.normal(size=BLOCKS + 2 * memory), np.hanning(2 * memory + 1), "valid")
    return deviation_db * walk / walk.std()


def narrow(rng, width):
    band = lfilter(firwin(129, width), 1, complex_noise(rng, SAMPLES))
    return band / band.std() * np.exp(1.1j * np.arange(SAMPLES)) * ON.repeat(BLOCK)


def source(rng, antennas):
    return np.exp(1j * np.arange(antennas))[:, None] * complex_noise(rng, SAMPLES) * ON.repeat(BLOCK)


def check(result, on):
    """All but a few of the signal's blocks, and at most 5 others where one is due."""
    flagged = np.isin(INDEX, [each.block for each in result.detections])
    assert flagged[~on].sum() <= 5
    assert flagged[on].sum() >= 0.97 * on.sum()
    assert bool(result.status.present) == on.any()


@pytest.mark.parametrize("has_reference", [True, False])
def test_one_antenna_hears_through_automatic_gain_control(rng, has_reference):
    samples = (complex_noise(rng, SAMPLES) + 1.5 * narrow(rng, 0.2)) / np.sqrt(1 + 2.25 * ON.repeat(BLOCK))
    check(sense(samples, noise=complex_noise(rng, SAMPLES) if has_reference else None), ON)


def test_the_recovery_of_automatic_gain_control_is_no_signal(rng):
    held = np.where(ON, -10, np.where(INDEX >= 600, -10 * np.exp(-np.abs(INDEX - 600) / 80), 0))
    samples = (complex_noise(rng, SAMPLES) + 3 * narrow(rng, 0.2)) * gain(held)
    check(sense(samples, noise=complex_noise(rng, SAMPLES)), ON)


def test_a_narrow_signal_is_heard_far_under_the_energy_detectors_limit(rng):
    samples, noise = complex_noise(rng, (2, SAMPLES))
    samples += 0.5 * np.exp(0.25j * np.pi * np.arange(SAMPLES)) * ON.repeat(BLOCK)
    check(sense(samples, noise=noise), ON)
    assert sense(samples, noise=noise, method="energy").occupancy < 0.1


def test_a_fall_in_one_antennas_gain_is_neither_a_signal_nor_an_empty_band(rng):
    samples, noise = complex_noise(rng, (2, SAMPLES))
    result = sense(samples * gain(-6.0 * (INDEX > 600)), noise=noise)
    check(result, NEVER)
    assert result.status == "cannot-tell"


def test_a_spur_that_does_not_follow_the_gain_is_no_signal(rng):
    samples, noise = complex_noise(rng, (2, SAMPLES))
    spur = 0.3 * np.exp(1j * np.arange(SAMPLES))
    check(sense(0.5 * samples + spur, noise=noise + spur), NEVER)


@both
@pytest.mark.parametrize("memory", [6, 60])
def test_one_antenna_in_a_wandering_gain(rng, job, memory):
    samples, noise = (complex_noise(rng, SAMPLES) * gain(wander(rng, memory, 1.2)) for _ in range(2))
    check(job(samples, noise=noise), NEVER)
    check(job(samples * gain(10.0 * ON), noise=noise), ON)


@pytest.mark.slow
@both
@pytest.mark.parametrize("antennas", [2, 4])
def test_a_signal_is_found_where_the_common_gain_is_lower(rng, job, antennas):
    samples, noise = complex_noise(rng, (2, antennas, SAMPLES))
    check(job((samples + source(rng, antennas)) * gain(-10.0 * ON), noise=noise), ON)


@pytest.mark.slow
@both
@pytest.mark.parametrize("change", ["offset", "fall", "wander"])
def test_antennas_whose_gains_move_apart(rng, job, change):
    samples, noise = complex_noise(rng, (2, 3, SAMPLES))
    decibels = {
        "offset": np.outer([2, 0, -1], np.ones(BLOCKS)),
        "fall": np.outer([-5, 0, 0], INDEX > 300),
        "wander": [wander(rng, 40, 0.8) for _ in range(3)],
    }[change]
    result = job(samples * gain(decibels), noise=noise)
    check(result, NEVER)
    assert result.status == "cannot-tell"
    check(job((samples + 0.7 * source(rng, 3)) * gain(decibels), noise=noise), ON)


@both
def test_a_burst_at_one_antenna_alone_is_still_a_signal(rng, job):
    samples, noise = complex_noise(rng, (2, 2, SAMPLES))
    check(job(samples + [[1.5], [0]] * source(rng, 1), noise=noise), ON)


@pytest.mark.slow
@both
def test_blocks_that_were_not_judged_never_give_not_detected(rng, job):
    samples, noise = complex_noise(rng, (2, 2, SAMPLES))
    assert job(samples, noise=noise).status == "not-detected"
    samples[:, :BLOCK] = 0
    result = job(samples, noise=noise)
    assert (result.status, result.skipped) == ("cannot-tell", 1)


@both
def test_an_interferer_that_pauses_is_no_signal(rng, job):
    samples, noise = complex_noise(rng, (2, 2, SAMPLES))
    interferer = complex_noise(rng, (2, SAMPLES), 1.5)
    result = job(samples + interferer[0] * ~ON.repeat(BLOCK), noise=noise + interferer[1])
    check(result, NEVER)
    assert result.status == "cannot-tell"
    assert result.skipped >= 195


@pytest.mark.slow
@both
def test_impulses_and_false_alarms_that_are_due_give_no_verdict(rng, job):
    samples, noise = complex_noise(rng, (2, 4, SAMPLES)) * np.where(rng.random((2, 1, SAMPLES)) < 1e-3, 10, 1)
    result = job(samples, noise=noise, pfa=0.02)
    assert 8 <= len(result.detections) <= 32
    assert result.status == "not-detected"
    check(job(samples + 0.7 * source(rng, 4), noise=noise), ON)
