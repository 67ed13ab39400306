import array_api_strict as xp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfsense.noise.colour import learn_colour
from rfsense.signals.noise import complex_noise
from rfsense.spectrum import block_statistic, cyclic_prefix, matched_filter
from rfsense.stats.gram import STATISTICS

BLIND = ["scaled-max-eigenvalue", "eigenvalue-ratio", "sphericity"]


@pytest.mark.parametrize("antennas", [1, 2, 5])
def test_any_array_api_library_gives_the_same_values(rng, antennas):
    blocks, noise = complex_noise(rng, (2, 3, antennas, 40)), complex_noise(rng, (antennas, 30))
    calls = [
        *(lambda to, name=name: block_statistic(to(blocks), name) for name in STATISTICS),
        lambda to: block_statistic(to(blocks), "roy", noise=to(noise)),
        lambda to: matched_filter(to(blocks), noise[0, :9]),
        lambda to: matched_filter(to(blocks), noise[0, :9], covariance=np.eye(antennas)),
        lambda to: cyclic_prefix(to(blocks), 8, 2),
    ]
    for call in calls:
        result = call(lambda x: xp.asarray(x, device=xp.Device("device1")))
        assert result.shape == (2, 3)
        np.testing.assert_allclose(np.from_dlpack(xp.asarray(result, device=xp.Device())), call(np.asarray))


@given(st.integers(0, 1000), st.integers(2, 6), st.floats(-12, 12))
def test_invariances(seed, antennas, exponent):
    rng = np.random.default_rng(seed)
    block, noise = complex_noise(rng, (2, antennas, 24))
    mixing = 10**exponent * complex_noise(rng, (antennas, antennas))
    turned = 10**exponent * np.linalg.qr(mixing)[0] @ block
    for name in BLIND:
        assert block_statistic(turned, name) == pytest.approx(block_statistic(block, name))
    assert block_statistic(mixing[:, :1] * block, "hadamard") == pytest.approx(
        block_statistic(block, "hadamard")
    )
    roy = block_statistic(block, "roy", noise=noise)
    assert block_statistic(mixing @ block, "roy", noise=mixing @ noise) == pytest.approx(roy)
    assert matched_filter(mixing @ block, noise[0, :5]) == pytest.approx(matched_filter(block, noise[0, :5]))


def test_the_time_filter_whitens_every_sample_of_a_block(rng):
    blocks = complex_noise(rng, (4000, 2, 76))
    for t in range(1, 76):
        blocks[:, :, t] += np.array([0.9j, -0.5]) * blocks[:, :, t - 1]
    colour = learn_colour(blocks[..., 60:])
    white = colour.whiten(blocks[..., 60:])
    assert colour.order == 1
    for antenna in range(2):
        np.testing.assert_allclose(np.cov(white[:, antenna].T), np.eye(16), atol=0.07)
    assert learn_colour(complex_noise(rng, (100, 2, 64))).order == 0
