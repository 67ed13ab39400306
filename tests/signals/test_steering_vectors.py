import numpy as np

from rfsense.signals.steering_vectors import array_steering, frequency_grid, space_time_steering, steering


def test_grid_steering_is_the_conjugate_of_the_dft():
    for length in (7, 8):
        bank = steering(length, frequency_grid(length))
        assert np.allclose(bank.conj().T, np.fft.fftshift(np.fft.fft(np.eye(length)), axes=0))


def test_array_phase_is_the_path_difference():
    places = np.random.default_rng(0).uniform(-1, 1, (5, 3))
    azimuth, elevation = np.deg2rad([20, -35])
    source = 1e7 * np.array(
        [np.sin(azimuth) * np.cos(elevation), np.sin(elevation), np.cos(azimuth) * np.cos(elevation)]
    )
    shorter = 1e7 - np.linalg.norm(source - places, axis=1)
    expected = np.exp(2j * np.pi * shorter / 0.7)
    assert np.allclose(array_steering(places, 20, -35, wavelength=0.7), expected, atol=1e-4)


def test_space_time_matches_a_flattened_block():
    pulse, antenna = np.mgrid[:6, :3]
    block = np.exp(2j * np.pi * (0.1 * pulse - 0.2 * antenna))
    assert np.allclose(space_time_steering(steering(6, 0.1), steering(3, -0.2)), block.ravel())
