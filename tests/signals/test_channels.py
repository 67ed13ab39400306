import numpy as np
import pytest

from rfsense.signals.channels import cylinder, uav_channel


def test_neighbouring_elements_are_half_a_wavelength_apart():
    places = cylinder(rings=2, per_ring=8)
    assert np.linalg.norm(places[[1, 8]] - places[0], axis=1) == pytest.approx([0.5, 0.5])


def test_the_direct_path_has_its_rice_factor(rng):
    powers = abs(uav_channel(rng, 900e6, rice_factor_db=10).gains[0]) ** 2
    assert powers[0] / powers[1:].sum() == pytest.approx(10)


def test_each_draw_is_another_channel_of_unit_gain(rng):
    impulse = np.eye(1, 256)[0]
    first, second = (abs(np.fft.fft(uav_channel(rng, 900e6).receive(impulse, 7.68e6))) for _ in range(2))
    assert np.mean(first**2) == pytest.approx(1, rel=1e-4)
    assert abs(first - second).max() > 0.1
