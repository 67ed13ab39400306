import numpy as np
import pytest

import rfsense
from rfsense.presence import detect
from rfsense.presence.sensors.timing import even_timing

TIME = np.arange(600) / 20


def test_rounded_and_late_stamps_are_an_even_time_base(rng):
    for stamps in (TIME, np.round(TIME * 2 / 3, 3) * 1.5, TIME + rng.uniform(0, 0.04, 600), np.floor(TIME)):
        timing = even_timing(stamps)
        assert timing.rows is None
        assert timing.period == pytest.approx(0.05, rel=0.005)


def test_lost_frames_leave_empty_slots():
    timing = even_timing(np.delete(TIME, [5, 6, 300]))
    assert np.flatnonzero(timing.rows < 0).tolist() == [5, 6, 300]


def test_packets_at_random_times_keep_the_rate_of_breathing(rng):
    times = np.sort(rng.uniform(0, 60, 3000))
    frames = rng.standard_normal((3000, 12)) + np.outer(
        3 * np.sin(2 * np.pi * 0.25 * times), np.arange(12) == 5
    )
    recording = rfsense.recordings.as_recording(frames)
    recording.metadata["frame_time_s"] = times
    (found,) = detect(recording).detections
    assert found.breaths_per_minute == pytest.approx(15, abs=0.3)
