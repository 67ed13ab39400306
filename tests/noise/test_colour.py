import numpy as np
import pytest
from scipy.signal import lfilter

from rfsense.noise import colour
from rfsense.signals.noise import complex_noise


@pytest.mark.parametrize("length", [3, 9, 37, 1031, 2500])
@pytest.mark.parametrize("dtype", ["F", "D"])
def test_the_compiled_filter_equals_the_plain_one(rng, monkeypatch, length, dtype):
    learnt = colour.learn_colour(lfilter([1, 0.9j], [1, -0.5], complex_noise(rng, (50, 3, 256))))
    blocks = complex_noise(rng, (3, 5, length), dtype=dtype).swapaxes(0, 1)
    plain = learnt.whiten(blocks)
    monkeypatch.setattr(colour, "KERNEL_FROM_NUMBERS", 0)
    assert learnt.order == 8
    np.testing.assert_allclose(learnt.whiten(blocks), plain, atol=1e-5)


@pytest.mark.parametrize(("length", "taps"), [(37, 9), (4, 1), (8, 2)])
def test_the_covariance_from_lags_is_that_of_the_windows(rng, length, taps):
    rows = complex_noise(rng, (3, 5, length)).cumsum(axis=-1)
    windows = np.stack([rows[..., tap : length - taps + 1 + tap] for tap in range(taps)]).reshape(
        3 * taps, -1
    )
    covariance, count = colour._window_covariance(rows, taps)
    np.testing.assert_allclose(covariance, windows @ windows.conj().T / count, atol=1e-12)
    assert count == windows.shape[1]
