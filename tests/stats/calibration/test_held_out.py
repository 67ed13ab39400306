import numpy as np
import pytest

from rfsense.stats.calibration import HeldOutTail


def test_p_values_that_are_too_small_are_put_right(rng):
    held_out, fresh = 3 * np.log(rng.random((2, 50_000)))
    corrected = HeldOutTail.of(held_out)(fresh)
    assert np.mean(corrected < np.log(0.01)) == pytest.approx(0.01, rel=0.2)


def test_cautious_p_values_are_left_alone(rng):
    log_p = np.log(rng.random(5000)) / 2
    assert np.allclose(HeldOutTail.of(log_p)(log_p), log_p)
