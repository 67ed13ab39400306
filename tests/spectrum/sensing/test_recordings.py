"""The default on public recordings."""

import numpy as np
import pytest

import rfsense
from rfsense.spectrum import sense


@pytest.fixture(scope="module")
def noise(data):
    return np.load(data / "lte-2antenna" / "noise.npy")


@pytest.fixture(scope="module")
def handset(data):
    return np.load(data / "lte-2antenna" / "ue_on.npy")


def achieved(*results):
    return sum(len(each.detections) for each in results) / sum(each.expected_false_alarms for each in results)


@pytest.mark.parametrize(("block", "pfa"), [(32, 0.02), (256, 0.1)])
@pytest.mark.parametrize("antennas", [[0, 1], [0], [1]])
@pytest.mark.slow
def test_the_rate_holds_on_real_noise_at_any_gain(noise, block, pfa, antennas):
    noise = noise[:, antennas]
    assert 0.5 <= achieved(sense(noise, block, pfa=pfa)) <= 2
    for one, other in (noise[::2], noise[1::2]), (noise[:56], noise[56:]):
        ratios = {
            achieved(
                sense(one * gain, block, noise=other, pfa=pfa), sense(other * gain, block, noise=one, pfa=pfa)
            )
            for gain in (1, 2**0.5, 2**-0.5)
        }
        assert len(ratios) == 1
        assert 0.5 <= ratios.pop() <= 2


@pytest.mark.parametrize("block", [32, 256])
@pytest.mark.parametrize("antennas", [[0, 1], [1]])
def test_the_handset_is_flagged(noise, handset, block, antennas):
    result = sense(handset[:, antennas], block, noise=noise[:, antennas])
    assert result.occupancy >= 0.95
    assert (result.status, result.warnings) == ("occupied", ())


@pytest.mark.parametrize("block", [16, 64, 256])
def test_eight_antennas_against_seventy_samples(data, block):
    samples = np.asarray(rfsense.open(data / "renew-8antenna" / "mimo_60_145_try_2.mat"))
    assert sense(samples[:, 77:3758], block, noise=samples[:, :70]).occupancy >= 0.95
    assert not sense(samples[:, 3770:], min(block, 64), noise=samples[:, :70]).detections


def test_a_transmitter_that_never_stops_is_not_called_vacant(noise, handset):
    result = sense(handset, 32)
    assert (result.status, result.changes_only) == ("cannot-tell", True)
    assert "only changes were tested" in result.warnings[0]
    assert "looks like a signal" in result.warnings[1]
    assert not any("looks like a signal" in warning for warning in sense(noise, 32).warnings)
    assert any("looks like a signal" in warning for warning in sense(noise, 32, noise=handset).warnings)


@pytest.mark.parametrize("method", ["sphericity", "hadamard", "eigenvalue-ratio"])
def test_textbook_tests_are_warned_of_and_mended_by_calibration(noise, method):
    textbook = sense(noise[::2], 32, noise=noise[1::2], method=method, pfa=0.05)
    assert achieved(textbook) > 5
    assert "`calibrate=True`" in textbook.warnings[-1]
    calibrated = sense(noise[::2], 32, noise=noise[1::2], method=method, pfa=0.05, calibrate=True)
    assert calibrated.basis == "calibrated"
    assert 0.5 <= achieved(calibrated) <= 2
