"""Breathing whose rate changes: the rate is that of the breaths taken, and never a common subharmonic."""

import numpy as np
import pytest

from rfsense.presence import detect
from rfsense.presence.detection.features.spectrum import to_coefficients
from rfsense.presence.detection.vitals.rhythm import find_rhythm
from rfsense.presence.detection.vitals.tracking import tracked_rhythm
from rfsense.presence.detection.vitals.waveform import read_waveforms
from rfsense.signals.noise import complex_noise

RATE = 20
TIME = np.arange(60 * RATE) / RATE
COURSES = {
    "two to three": np.where(TIME < 30, 13, 19.5),
    "doubles": np.where(TIME < 30, 12, 24),
    "falls to a third": np.where(TIME < 20, 33, 11),
    "ramp": 10 + TIME / 4,
    "several": np.array([12, 22, 15, 26])[(TIME // 15).astype(int)],
}


def chest(rng, per_minute):
    """From 0 to 1 and back with each breath. They differ by up to 8% in length."""
    even = np.cumsum(per_minute) / 60 / RATE
    count = np.interp(even, np.arange(99) + rng.uniform(-0.04, 0.04, 99), np.arange(99))
    return np.sin(np.pi * count) ** 4


def pulsed(rng, radians):
    frames = complex_noise(rng, (len(radians), 24)) + 60 * (np.arange(24) == 2)
    frames[:, 11:14] += 10 * np.exp(1j * radians)[:, None] * [0.7, 1, 0.7]
    return frames


def channel(rng, radians):
    tones = np.arange(30) / 32
    paths = 1 + 0.5 * np.exp(-9j * tones) + 0.2 * np.exp(1j * (radians[:, None] - 20 * tones))
    return paths + 0.03 * complex_noise(rng, paths.shape)


SENSORS = {
    "pulsed": lambda rng, breaths: pulsed(rng, 1.2 * breaths),
    "cw": lambda rng, breaths: 80 + 20 * np.exp(6j * breaths) + complex_noise(rng, breaths.shape),
    "csi": lambda rng, breaths: channel(rng, breaths),
}


@pytest.mark.parametrize("sensor", SENSORS)
@pytest.mark.parametrize("course", COURSES)
def test_the_rate_is_the_mean_of_the_breaths_taken(rng, course, sensor):
    per_minute = COURSES[course]
    (found,) = detect(SENSORS[sensor](rng, chest(rng, per_minute)), RATE, sensor=sensor).detections
    low, high = found.breaths_per_minute_interval
    assert found.breaths_per_minute == pytest.approx(per_minute.mean(), rel=0.06)
    assert low < per_minute.mean() < high
    assert not found.pauses


def test_fast_shallow_breaths_are_no_pause(rng):
    per_minute = np.where(TIME < 40, 9, 30)
    (found,) = detect(pulsed(rng, 2 * chest(rng, per_minute) * np.where(TIME < 40, 1, 0.5)), RATE).detections
    assert (found.breaths_per_minute, found.pauses) == (pytest.approx(16, abs=1), ())


def test_a_pause_between_two_rates_keeps_its_time_and_is_not_counted(rng):
    per_minute = np.repeat([12, 0, 24], 30 * RATE)
    (found,) = detect(pulsed(rng, 2 * chest(rng, per_minute)), RATE).detections
    (pause,) = found.pauses
    assert (pause.start_s, pause.end_s) == pytest.approx((30, 60), abs=2)
    assert found.breaths_per_minute == pytest.approx(18, abs=1)


def test_a_stronger_harmonic_is_not_the_rate_when_that_changes(rng):
    phase = 2 * np.pi * np.cumsum(COURSES["two to three"]) / 60 / RATE
    series = 10 * np.sin(phase) + 15 * np.cos(2 * phase) + rng.standard_normal(len(phase))
    assert detect(series, RATE).detections[0].breaths_per_minute == pytest.approx(16.25, abs=0.5)


def test_steady_breathing_is_tracked_as_steady(rng):
    series = 30 * np.sin(2 * np.pi * 0.25 * TIME[:1187]) + rng.standard_normal(1187)
    readings = read_waveforms(to_coefficients(series[:, None]), 1187 / RATE)
    rhythm = tracked_rhythm(readings, find_rhythm(readings))
    assert (1 / rhythm.period_s, rhythm.fastest_hz) == pytest.approx((0.25, 0.25), rel=0.03)


def test_the_rate_of_a_long_recording_is_the_mean_over_its_segments(rng, monkeypatch):
    monkeypatch.setattr("rfsense.presence.detection.stitching._LONGEST_S", 40)
    (found,) = detect(pulsed(rng, chest(rng, np.repeat([12, 12, 24], 40 * RATE))), RATE).detections
    assert found.breaths_per_minute == pytest.approx(16, abs=0.5)
