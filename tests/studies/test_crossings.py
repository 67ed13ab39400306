import numpy as np
import pytest
from scipy import special

from rfsense.studies.crossings import find_crossings, points_to_add


def test_a_curve_that_is_straight_in_probits_is_crossed_exactly():
    snr_db = np.arange(0.0, 10, 3)
    curves = special.ndtr((snr_db[:, None] - [4.2, -20, 30]) / 3)
    found = find_crossings(snr_db, curves, 0.5, 10_000)
    assert found == pytest.approx([4.2, np.nan, np.nan], nan_ok=True)
    assert points_to_add(found, snr_db) == [4, 4.5]
    assert points_to_add(found, np.array([0, 4, 4.5, 9])) == []
