"""The default in noise that drifts, comes from several coloured sources, or holds impulses."""

import numpy as np
import pytest
from scipy.signal import lfilter

from rfsense.noise.colour import learn_joint_colour
from rfsense.signals.noise import complex_noise
from rfsense.spectrum import sense


def hits(result):
    return result.law.detects(result.statistics.ravel(), result.pfa)


def drifts(result):
    return any("floor drifts" in warning for warning in result.warnings)


def bursts(rng, blocks, each, share):
    return np.repeat(rng.permutation(blocks // each) < share * blocks / each, each)


def sources(rng, mixing, samples):
    white = complex_noise(rng, (len(mixing), samples))
    return mixing @ [lfilter([1], [1, -0.9 * np.exp(2j * k)], row) for k, row in enumerate(white)]


@pytest.mark.parametrize("period", [300, 3000])
@pytest.mark.parametrize("share", [0, 0.2])
def test_one_antenna_follows_a_drifting_gain(rng, period, share):
    on = bursts(rng, 6000, 10, share)
    gain = 10 ** (0.1 * np.sin(2 * np.pi * np.arange(64 * 6000) / (64 * period)))
    samples = gain * complex_noise(rng, gain.size) * np.repeat(np.where(on, 2, 1), 64)
    samples[: 64 * 3] = 0
    for noise in (None, complex_noise(rng, 64 * 200)):
        result = sense(samples, 64, noise=noise, pfa=0.02)
        assert 0.6 < hits(result)[~on].mean() / 0.02 < 1.5
        assert hits(result)[3:][on[3:]].all()
        assert result.status == ("occupied" if share else "cannot-tell")
        assert (drifts(result), result.skipped) == (True, 3)


def test_drift_in_the_reference_does_not_raise_the_threshold(rng):
    noise = complex_noise(rng, 32 * 700) * 10 ** (0.1 * np.sin(3e-4 * np.arange(32 * 700)))
    assert 0.5 < hits(sense(complex_noise(rng, 32 * 8000), 32, noise=noise, pfa=0.02)).mean() / 0.02 < 1.5


@pytest.mark.parametrize("each", [5, 25, 250])
def test_weak_bursts_are_not_taken_for_drift(rng, each):
    on = bursts(rng, 1000, each, 0.25)
    samples = complex_noise(rng, 256_000) * np.repeat(np.where(on, 1.25**0.5, 1), 256)
    result = sense(samples, noise=complex_noise(rng, 256 * 200), pfa=0.01)
    assert hits(result)[on].mean() > 0.75
    assert not drifts(result)


@pytest.mark.parametrize("antennas", [4, 8])
@pytest.mark.slow
def test_coloured_sources_from_several_directions(rng, antennas):
    mixing = np.eye(antennas) + 0.7 * complex_noise(rng, (antennas, antennas))
    samples, noise = sources(rng, mixing, 32 * 8000), sources(rng, mixing, 32 * 256)
    for reference in (None, noise):
        assert 0.5 < hits(sense(samples, 32, noise=reference, pfa=0.005)).mean() / 0.005 < 1.7
    samples[:, : 32 * 500] += complex_noise(rng, 32 * 500, 10)
    assert hits(sense(samples, 32, noise=noise, pfa=0.005))[:500].mean() > 0.95


def test_the_joint_filter_whitens_every_sample_of_a_block(rng):
    mixing = np.array([[1, 0.5], [0.3j, 1]])
    blocks = sources(rng, mixing, 8 * 8000).reshape(2, -1, 8).swapaxes(0, 1)
    joint = learn_joint_colour(blocks)
    white = np.linalg.inv(np.linalg.cholesky(joint.innovation)) @ joint.whiten(blocks)
    np.testing.assert_allclose(np.cov(white.reshape(-1, 16).T), np.eye(16), atol=0.08)
    assert learn_joint_colour(complex_noise(rng, (100, 2, 64))) is None


@pytest.mark.slow
@pytest.mark.parametrize("antennas", [1, 2, 4])
def test_impulses_are_blanked_if_the_reference_has_them(rng, antennas):
    def impulsive(samples):
        impulses = 10 * (rng.random(samples) < 1e-3) * complex_noise(rng, samples)
        return complex_noise(rng, (antennas, samples)) + impulses

    samples, noise = 0.7 * impulsive(32 * 20_000), impulsive(32 * 1000)
    samples[:, : 32 * 500] += complex_noise(rng, 32 * 500, 2)
    result = sense(samples, 32, noise=noise, pfa=1e-3)
    assert 0.4 < hits(result)[500:].mean() / 1e-3 < 2
    assert hits(result)[:500].mean() > 0.95
    assert any("blanked" in warning for warning in result.warnings)
    against_clean = sense(samples, 32, noise=complex_noise(rng, noise.shape), pfa=1e-3)
    assert hits(against_clean)[500:].mean() > 0.01
