import numpy as np
import pytest

from rfsense.core.errors import InputError
from rfsense.presence import Layout, detect, simulate
from rfsense.presence.sensors.frames import open_frames
from rfsense.presence.sensors.range_axis import range_axis


@pytest.mark.parametrize("baseband", [False, True])
@pytest.mark.parametrize("duration_s", [8, 40])
def test_a_transposed_matrix_is_turned_back(baseband, duration_s):
    frames = simulate(duration_s=duration_s, baseband=baseband, seed=0).samples
    assert not open_frames(frames).warnings
    turned = open_frames(frames.T)
    np.testing.assert_array_equal(turned.read(), frames)
    assert "transposed" in turned.warnings[0]


def test_a_matrix_that_may_be_transposed_says_so_and_axes_settles_it(rng):
    noise = rng.standard_normal((200, 600))
    assert "`axes" in detect(noise, 20).warnings[0]
    settled = detect(noise, 20, layout=Layout(axes="range,frame"))
    assert (settled.duration_s, settled.warnings) == (30, ())


def test_sweeps_are_averaged_and_a_vector_is_one_bin(rng):
    sweeps = rng.standard_normal((50, 4, 6))
    np.testing.assert_allclose(open_frames(sweeps).read(), sweeps.mean(axis=1))
    assert open_frames(sweeps[:, 0, 0]).read().shape == (50, 1)
    with pytest.raises(InputError, match="not a matrix"):
        open_frames(np.zeros((5, 5, 5, 5)))


def test_options_override_the_stored_range_axis():
    stored = {"range_m": np.array([1.0, 1.1, 1.5])}
    np.testing.assert_allclose(range_axis(3, Layout(), stored), [1, 1.1, 1.5])
    np.testing.assert_allclose(range_axis(3, Layout(range_start=0), stored), [0, 0.1, 0.5])
    np.testing.assert_allclose(range_axis(3, Layout(bin_length=2), stored), [1, 3, 5])
    assert range_axis(3, Layout(), {}) is None


@pytest.mark.parametrize(
    "stored",
    [
        {"frame_start": 0.7, "bin_length": 0.1},
        {"frame_start": 0.7, "frame_stop": 1.0, "bin_length": 0.0125},
        {"range_axis": np.array([0.7, 0.8, 0.9])},
        {"range_axis": np.array([0, 0.1, 0.2]), "frame_start": 0.7},
    ],
)
def test_xethru_scripts_state_the_range_in_several_ways(stored):
    np.testing.assert_allclose(range_axis(3, Layout(), stored), [0.7, 0.8, 0.9])
