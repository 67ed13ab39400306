"""Each stage of the scan of a log, on arrays whose answer is known."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from rfsense.spectrum.sweeping.gamma import shape_of_differences
from rfsense.spectrum.sweeping.noise import quiet_level
from rfsense.spectrum.sweeping.search import find_boxes
from rfsense.spectrum.sweeping.thresholds import BOXES, box_thresholds
from rfsense.spectrum.sweeping.timing import Timing
from rfsense.spectrum.sweeping.tracks import Track, joined

START = datetime(2024, 5, 1)


@pytest.mark.parametrize("shape", [4, 50, 1000])
def test_the_shape_is_learnt_a_little_low(rng, shape):
    levels = 10 * np.log10(rng.gamma(shape, size=50_001))
    assert 0.8 * shape < shape_of_differences(np.diff(levels), 2) < shape


@pytest.mark.parametrize("duty", [0, 0.3, 0.8])
def test_the_quiet_level_is_found_under_a_signal(rng, duty):
    power = 3 * rng.gamma(20, 1 / 20, (127, 33))
    power[: int(duty * 127)] *= 30
    level, quiet = quiet_level(power, 20)
    assert level == pytest.approx(3, rel=0.15)
    assert quiet == pytest.approx(127 * (1 - duty), abs=3)


def test_thresholds_fall_with_size_and_rise_with_correlation(rng):
    independent = rng.gamma(8, 1 / 8, (64, 1000))
    alone, paired = (
        dict(zip(BOXES, box_thresholds(ratios, 8, 64, 1e-9), strict=True))
        for ratios in (independent, independent[:, :500].repeat(2, axis=1))
    )
    assert alone[1, 1] > alone[1, 10] > alone[4, 32] > 1
    assert paired[1, 10] > 1.1 * alone[1, 10]
    assert alone[64, 1] == np.inf


def test_a_box_grows_to_its_transmission_and_a_fading_carrier_is_none(rng):
    ratios = rng.gamma(20, 1 / 20, (41, 97))
    ratios[7:18, 30:53] *= 6
    ratios[20:25, 80:83] *= 10
    (box,) = find_boxes(ratios, [((1, 1), 4.0), ((4, 3), 2.0)], 20.0, [(80, 83)])
    assert (box.start, box.stop, box.bins) == (7, 18, slice(30, 53))
    assert box.excess.mean() == pytest.approx(11 * 5, rel=0.05)


def test_sweeps_that_share_a_stamp_are_spread_and_a_pause_is_kept():
    starts, ends, _ = Timing().place([START + timedelta(seconds=s) for s in (0, 0, 1, 1, 2, 2, 60, 60)])
    assert starts.tolist() == [0, 0.5, 1, 1.5, 2, 2.5, 60, 60.5]
    assert (ends - starts).tolist() == [0.5] * 8


def test_a_track_is_continued_only_without_a_gap():
    def track(start_s, end_s, first):
        return Track(start_s, end_s, START, end_s - start_s, first, np.ones(4), 1.0, is_carrier=False)

    still_on, over = joined(
        [track(2, 10, 0), track(5, 10, 50)], [track(10, 20, 1), track(12, 15, 50)], 10, 20
    )
    assert [(each.start_s, each.end_s, each.first, each.stop) for each in still_on] == [(2, 20, 0, 5)]
    assert sorted((each.start_s, each.end_s) for each in over) == [(5, 10), (12, 15)]
