import numpy as np
import pytest

from rfsense import presence
from rfsense.core.errors import InputError
from rfsense.presence import Fan, Flaws, Layout, Person, Room, detect, simulate
from rfsense.presence.detection import stitching
from rfsense.presence.simulation import _uneven_breaths
from rfsense.signals.noise import complex_noise


def look(*people, pfa=None, within=None, **scene_options):
    scene = simulate(people, **scene_options)
    return detect(
        scene.samples, scene.frame_rate, pfa=pfa, within=within, layout=Layout(bin_length=scene.bin_length)
    )


def tone(rng, seconds, amplitude, per_minute=15, width=1e-3, bins=64):
    wave = np.sin(2 * np.pi * (per_minute / 60 * np.arange(20 * seconds) / 20 + rng.random()))
    pulse = np.exp(-0.5 * ((np.arange(bins) - 40) / width) ** 2)
    return rng.standard_normal((len(wave), bins)) + amplitude * np.outer(wave, pulse)


@pytest.mark.parametrize("baseband", [False, True])
@pytest.mark.parametrize("per_minute", [6, 14, 33, 70])
def test_breathing_is_found_beside_a_fan(per_minute, baseband):
    fan = Fan(range_m=2.2, hz=[3.1, 12.5, 24.7, 47.3][per_minute % 4])
    result = look(Person(2.0, per_minute), duration_s=45, fan=fan, baseband=baseband, seed=per_minute)
    (found,) = result.detections
    low, high = found.breaths_per_minute_interval
    assert found.range_m == pytest.approx(2.0, abs=0.05)
    assert low < per_minute < high < low + 0.1 * per_minute + 2
    assert result.machines[0].range_m == pytest.approx(2.2, abs=0.1)


@pytest.mark.parametrize("hz", [1.4, 2.5, 6.55, 9.87, 25, 49.85])
@pytest.mark.parametrize("duration_s", [7, 40])
def test_a_machine_alone_is_not_a_person_even_if_a_harmonic_folds_among_the_rates(hz, duration_s):
    assert look(fan=Fan(hz=hz, depth_mm=5, snr_db=35), duration_s=duration_s, seed=1).status == "not-detected"


def test_two_people_are_listed_strongest_first_and_a_range_leaves_one_out():
    people = Person(1.3, 12, snr_db=10), Person(2.6, 20, snr_db=20)
    assert [round(found.range_m, 1) for found in look(*people, seed=2).detections] == [2.6, 1.3]
    assert [round(found.range_m, 1) for found in look(*people, within=(0.9, 2), seed=2).detections] == [1.3]
    assert look(*people, within=(3, 4), seed=2).status == "not-detected"


def test_multipath_is_not_a_second_person(rng):
    frames = tone(rng, 40, 20)
    frames[:, 55] += frames[:, 40] / 4
    assert [found.range_bin for found in detect(frames, 20).detections] == [40]


@pytest.mark.parametrize("seed", range(4))
def test_breathing_is_found_under_hand_shake_as_deep_as_the_breath(seed):
    (found,) = look(
        Person(), duration_s=40, flaws=Flaws(shake_mm=3), room=Room(furniture=1), seed=seed
    ).detections
    assert (found.range_m, found.breaths_per_minute) == (pytest.approx(2, abs=0.05), pytest.approx(15, abs=1))


@pytest.mark.parametrize(("per_minute", "depth_mm"), [(15, 5), (7, 4), (60, 1.5)])
def test_rate_at_60_ghz_is_not_a_harmonic(rng, per_minute, depth_mm):
    chest = depth_mm * np.sin(2 * np.pi * per_minute / 60 * np.arange(600) / 20)
    frames = complex_noise(rng, (600, 32))
    frames[:, 5] += 30
    frames[:, 18] += 10 * np.exp(4j * np.pi * chest / 5)
    (found,) = detect(frames, 20).detections
    assert found.breaths_per_minute == pytest.approx(per_minute, abs=0.5)


@pytest.mark.parametrize(
    ("seconds", "is_complex", "trials"), [(7, False, 400), (7, True, 400), (40, True, 250)]
)
@pytest.mark.slow
def test_white_noise_gives_about_the_requested_rate(rng, seconds, is_complex, trials):
    noise = complex_noise(rng, (trials, 10 * seconds, 16))
    alarms = np.mean([detect(x if is_complex else x.real, 10, pfa=0.1).present is True for x in noise])
    assert 0.6 < alarms / 0.1 < 1.45


@pytest.mark.parametrize(("seconds", "trials"), [(7, 150), (40, 60), (600, 4)])
@pytest.mark.slow
def test_drift_gain_wander_and_shake_do_not_raise_the_rate(rng, seconds, trials):
    def status():
        flaws = Flaws(*rng.random(3) * [1, 0.05, 5])
        return look(duration_s=seconds, frame_rate=10, flaws=flaws, baseband=True, pfa=0.1, seed=rng).status

    statuses = [status() for _ in range(trials)]
    assert statuses.count("detected") <= max(0.14 * trials, 1)
    assert statuses.count("cannot-tell") <= 0.1 * trials


@pytest.mark.slow
def test_a_random_walk_in_every_bin_is_not_breathing(rng):
    walks = rng.standard_normal((100, 200, 24)).cumsum(axis=1) + 3 * rng.standard_normal((100, 200, 24))
    assert np.mean([detect(x, 10, pfa=0.05).status != "not-detected" for x in walks]) <= 0.1


@pytest.mark.parametrize("seconds", [10, 30, 90])
@pytest.mark.slow
def test_uneven_breathing_as_weak_as_stated_is_found_and_a_twentieth_of_it_is_not(rng, seconds):
    weakest = np.median([detect(tone(rng, seconds, 0), 20).weakest_breathing.amplitude for _ in range(5)])

    def found(share):
        frames = tone(rng, seconds, 0)
        frames[:, 40] += share * weakest * _uneven_breaths(rng, np.arange(len(frames)) / 20, 15, 0.2)
        return detect(frames, 20).present is True

    assert np.mean([found(1) for _ in range(30)]) >= 0.85
    assert np.mean([found(0.05) for _ in range(20)]) <= 0.3


def test_a_wide_pulse_is_found_when_no_single_bin_shows_it(rng):
    assert np.mean([detect(tone(rng, 30, 0.28, width=3), 20).present is True for _ in range(20)]) >= 0.8


@pytest.mark.parametrize("scale", [1e-30, 1e-12, 1e12, 1e30])
def test_scale_changes_nothing(scale):
    frames = simulate(flaws=Flaws(shake_mm=1), seed=3).samples.astype(float)
    (usual,), (scaled,) = detect(frames, 20).detections, detect(frames * scale, 20).detections
    assert scaled.range_bin == usual.range_bin
    assert scaled.breaths_per_minute == pytest.approx(usual.breaths_per_minute, abs=1e-3)
    assert np.log(scaled.p_value) == pytest.approx(np.log(usual.p_value), rel=1e-2)


def test_cannot_tell_gives_its_cause():
    results = {
        "too short": look(Person(), duration_s=3, seed=0),
        "moved too much": look(duration_s=20, flaws=Flaws(shake_mm=40), seed=0),
        "every frame is the same": detect(np.ones((400, 8)), 20),
    }
    for cause, result in results.items():
        assert (result.status, result.present) == ("cannot-tell", None)
        assert cause in result.reason


def test_the_timeline_shows_when_someone_is_there(rng):
    frames = np.vstack([tone(rng, 60, 0), tone(rng, 30, 2), tone(rng, 30, 0)])
    result = detect(frames, 20)
    assert result.present
    assert [(step.start_s, step.status) for step in result.timeline if step.detections] == [(60, "detected")]


def test_a_recording_of_several_stretches_lists_everyone_once(rng, monkeypatch):
    monkeypatch.setattr(stitching, "_LONGEST_S", 40)
    frames = tone(rng, 120, 2)
    frames[1600:, 10] = tone(rng, 40, 1, per_minute=30)[:, 40]
    assert [found.range_bin for found in detect(frames, 20).detections] == [40, 10]


def test_a_monitor_does_not_depend_on_how_frames_arrive(rng):
    frames = np.vstack([tone(rng, 20, 0), tone(rng, 20, 3)])

    def verdicts(size):
        monitor = presence.Monitor(20, window_s=20, step_s=20)
        return [
            v for start in range(0, len(frames), size) for v in monitor.feed(frames[start : start + size])
        ]

    assert [verdict.status for verdict in verdicts(1)] == ["not-detected", "detected"]
    assert verdicts(1) == verdicts(333)


def test_a_monitor_refuses_frames_that_change_or_are_not_numbers():
    monitor = presence.Monitor(20)
    monitor.feed(np.zeros(8))
    for frame in (np.zeros(9), np.zeros(8, complex), np.full(8, np.nan)):
        with pytest.raises(InputError, match="frames must"):
            monitor.feed(frame)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frame_rate": None}, "`frame_rate`"),
        ({"frame_rate": 0.014}, "not the time between frames"),
        ({"pfa": 0}, "`pfa`"),
        ({"pfa": 1}, "`pfa`"),
        ({"within": (0.5, 2)}, "needs the range axis"),
        ({"within": (100, 200)}, "leaves nothing"),
        ({"layout": Layout(range_start=1)}, "`bin_length`"),
        ({"method": "ahdp"}, "ahpd"),
    ],
)
def test_bad_settings_are_named(rng, options, message):
    with pytest.raises(InputError, match=message):
        detect(tone(rng, 10, 0), **{"frame_rate": 20} | options)


def test_a_very_small_pfa_still_finds_strong_breathing():
    assert look(Person(snr_db=25), duration_s=60, pfa=1e-15, seed=0).present


@pytest.mark.slow
def test_what_steadying_leaves_of_two_minutes_of_shake_is_no_band(rng):
    def is_found():
        flaws = Flaws(*rng.random(3) * [1, 0.05, 5])
        return look(duration_s=120, frame_rate=8, flaws=flaws, baseband=True, seed=rng).present

    assert not any(is_found() for _ in range(60))
