"""Motion is presence, and the radar's own is not."""

import numpy as np
import pytest
from scipy.signal import lfilter

from rfsense.presence import Fan, Flaws, Layout, Person, Room, Walk, detect, simulate
from rfsense.signals.noise import complex_noise


def look(*people, within=None, **options):
    scene = simulate(people, **{"baseband": True} | options)
    return detect(scene.samples, scene.frame_rate, within=within, layout=Layout(bin_length=scene.bin_length))


@pytest.mark.parametrize("baseband", [False, True])
@pytest.mark.parametrize("speed", [0.15, 0.5, 1.2])
def test_a_walker_has_a_track_and_no_rate(speed, baseband):
    (found,) = look(Person(1, snr_db=18, walk=Walk(3.4, speed)), baseband=baseband, seed=1).detections
    assert (found.evidence, found.breaths_per_minute) == ("motion", None)
    times, ranges = np.transpose([(point.time_s, point.range_m) for point in found.track])
    assert len(times) >= 36
    assert np.median(np.abs(ranges - 1 - np.abs(speed * times % 4.8 - 2.4))) < 0.05 + 0.15 * speed


@pytest.mark.parametrize("wavelength_m", [0.005, 0.07])
def test_someone_who_walks_in_and_rests_is_one_person_with_a_rate(wavelength_m):
    person = Person(1.4, 13, snr_db=25, unevenness=0.1, walk=Walk(3.4, 0.15, rests=True))
    (found,) = look(person, duration_s=60, wavelength_m=wavelength_m, seed=2).detections
    assert (found.range_m, found.breaths_per_minute) == (
        pytest.approx(1.4, abs=0.06),
        pytest.approx(13, abs=1),
    )
    assert found.pauses == ()
    assert found.track[0].range_m > 3


def test_someone_who_gets_up_and_leaves_has_not_stopped_breathing():
    scene = simulate(
        [Person(1.4, snr_db=25, walk=Walk(6, 0.5, rests=True))], duration_s=60, baseband=True, seed=3
    )
    (found,) = detect(scene.samples[::-1], 20).detections
    assert (round(found.breaths_per_minute), found.pauses) == (15, ())


def test_a_walker_and_a_breather_are_two_and_a_range_leaves_the_walker_out():
    people = Person(1, snr_db=25, walk=Walk(2.2, 0.4)), Person(3.2, 12, snr_db=20)
    assert sorted(found.evidence for found in look(*people, duration_s=45, seed=4).detections) == [
        "motion",
        "rhythm",
    ]
    assert [
        found.evidence for found in look(*people, within=(2.8, 3.8), duration_s=45, seed=4).detections
    ] == ["rhythm"]
    assert look(people[0], within=(2.9, 3.8), seed=4).status == "not-detected"


def test_a_body_that_churns_in_one_place_is_motion_even_in_three_seconds(rng):
    frames = complex_noise(rng, (64, 20))
    frames[:, 9:12] += (
        20 * np.convolve(complex_noise(rng, (66,)), np.ones(3), "valid")[:, None] * [0.5, 1, 0.5]
    )
    (found,) = detect(frames, 20).detections
    assert (found.range_bin, found.evidence) == (10, "motion")


@pytest.mark.parametrize("wavelength_m", [0.005, 0.07])
def test_the_shake_of_a_hand_and_a_fan_are_no_motion(rng, wavelength_m):
    shaken = [
        look(room=Room(furniture=furniture), flaws=Flaws(shake_mm=4), wavelength_m=wavelength_m, seed=rng)
        for furniture in (0, 0, 2, 4) * 3
    ]
    # The false-alarm rate allows a faint line in the noise now and then, but nothing that is the shake.
    people = [found for result in shaken for found in result.detections]
    assert len(people) <= 1
    assert all(found.evidence == "rhythm" and found.snr_db < -10 for found in people)
    assert (
        look(fan=Fan(hz=6.3, depth_mm=0.5, snr_db=35), wavelength_m=wavelength_m, seed=rng).status
        == "not-detected"
    )


def test_bursts_of_interference_and_steps_of_gain_are_nobody(rng):
    for _ in range(10):
        frames = simulate([], baseband=True, seed=rng).samples
        bursts = 30 * complex_noise(rng, frames.shape) * (rng.random((600, 1)) < 0.02)
        assert not detect(frames + bursts, 20).present
        assert not detect(frames * (1 + (rng.random((600, 1)) < 0.005).cumsum(axis=0) % 2), 20).present


def test_three_seconds_of_modest_motion_in_a_minute_are_found(rng):
    frames = complex_noise(rng, (1200, 40))
    frames[600:660, 19:22] += 5 * np.exp(2j * np.pi * rng.random((60, 1))) * [0.7, 1, 0.7]
    assert [found.evidence for found in detect(frames, 20, fixed=True).detections] == ["motion"]


def test_noise_that_the_sensor_has_smoothed_is_no_motion(rng):
    for _ in range(10):
        frames = lfilter([1], [1, -0.9], complex_noise(rng, (700, 60)), axis=0)[100:]
        assert not detect(frames + 300 * (np.arange(60) == 2), 20).present


@pytest.mark.parametrize(("frame_rate", "speed"), [(1, 0.4), (2, 1), (5, 1.2), (5, 2), (20, 3)])
def test_a_walker_who_passes_many_cells_between_frames_is_motion(frame_rate, speed):
    for seed in range(3):
        result = look(Person(1, snr_db=18, walk=Walk(3.4, speed)), frame_rate=frame_rate, seed=seed)
        assert [(found.evidence, found.breaths_per_minute) for found in result.detections] == [
            ("motion", None)
        ]


def test_a_walker_who_turns_within_three_frames_is_never_nobody():
    for seed in range(4):
        person = Person(1, snr_db=25, walk=Walk(3.4, 1.07))
        assert look(person, frame_rate=1, seed=seed).status != "not-detected"


@pytest.mark.parametrize("frame_rate", [2, 5])
def test_spikes_in_random_bins_draw_no_track_and_no_motion(rng, frame_rate):
    for _ in range(15):
        frames = complex_noise(rng, (60 * frame_rate, 64))
        frames[rng.integers(len(frames), size=40), rng.integers(64, size=40)] *= 30
        assert not detect(frames, frame_rate, layout=Layout(axes="frame,range")).present


def test_someone_who_waves_on_the_spot_is_given_no_rate(rng):
    for _ in range(10):
        frames = complex_noise(rng, (800, 30))
        arm = lfilter([1], [1, -1.6, 0.68], rng.standard_normal(800))
        frames[200:600, 14:17] += 4 * np.exp(2j * arm[200:600, None]) * [0.6, 1, 0.6]
        assert [found.evidence for found in detect(frames, 20, fixed=True).detections] == ["motion"]
