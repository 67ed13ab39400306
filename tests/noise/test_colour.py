import numpy as np
import pytest

from rfsense.noise import colour
from rfsense.signals.noise import complex_noise


@pytest.mark.parametrize("length", [3, 9, 37, 1031, 2500])
@pytest.mark.parametrize("dtype", ["F", "D"])
@pytest.mark.parametrize("order", [3, 8])
def test_the_compiled_filter_equals_the_plain_one(rng, monkeypatch, length, dtype, order):
    filters = complex_noise(rng, (3, order + 1, order + 1))
    filters[:, -1, -1] = 1
    learnt = colour.Colour(np.tril(filters))
    blocks = complex_noise(rng, (3, 5, length), dtype=dtype).swapaxes(0, 1)
    plain = learnt.whiten(blocks)
    monkeypatch.setattr(colour, "KERNEL_FROM_NUMBERS", 0)
    for layout in blocks, np.ascontiguousarray(blocks):
        np.testing.assert_allclose(learnt.whiten(layout), plain, atol=1e-5)


@pytest.mark.parametrize(("length", "taps"), [(37, 9), (4, 1), (8, 2)])
def test_the_covariance_from_lags_is_that_of_the_windows(rng, length, taps):
    rows = complex_noise(rng, (3, 5, length)).cumsum(axis=-1)
    windows = np.stack([rows[..., tap : length - taps + 1 + tap] for tap in range(taps)]).reshape(
        3 * taps, -1
    )
    covariance, count = colour._window_covariance(rows, taps)
    np.testing.assert_allclose(covariance, windows @ windows.conj().T / count, atol=1e-12)
    assert count == windows.shape[1]
