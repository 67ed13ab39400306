"""Strong breathing as people really do it: uneven, with pauses, alone in the beam, at any wavelength."""

import numpy as np
import pytest

from rfsense.presence import Fan, Flaws, Person, Room, detect, simulate
from rfsense.presence.detection.features.activity import measure_activity
from rfsense.presence.detection.features.iq import circle_centre
from rfsense.presence.detection.features.spectrum import to_coefficients
from rfsense.presence.detection.motion.gasps import gasping_cells
from rfsense.presence.detection.vitals.rhythm import find_rhythm
from rfsense.presence.detection.vitals.waveform import read_waveforms
from rfsense.presence.simulation import _uneven_breaths
from rfsense.signals.noise import complex_noise

BARE = Room(walls_m=(), furniture=0)
TIME = np.arange(1200) / 20


def look(*people, duration_s=60, fixed=False, **options):
    return detect(simulate(people, duration_s=duration_s, baseband=True, **options).samples, 20, fixed=fixed)


@pytest.mark.parametrize("wavelength_m", [0.005, 0.0125, 0.07])
@pytest.mark.parametrize("seed", range(3))
def test_a_lone_uneven_breather_is_not_taken_for_the_wall(wavelength_m, seed):
    person = Person(1.5, 16, snr_db=30, unevenness=0.2)
    (found,) = look(person, room=BARE, wavelength_m=wavelength_m, seed=seed).detections
    assert (found.evidence, found.pauses, found.may_be_heartbeat) == ("rhythm", (), False)
    assert found.breaths_per_minute == pytest.approx(16, abs=1.5)


@pytest.mark.slow
def test_the_interval_holds_the_mean_rate_of_uneven_breathing(rng):
    intervals = []
    for per_minute in rng.uniform(10, 25, 100):
        scene = simulate(
            [Person(2, per_minute, snr_db=25, unevenness=0.2)],
            duration_s=50,
            frame_rate=10,
            baseband=True,
            seed=rng,
        )
        intervals.append(
            np.divide(detect(scene.samples, 10).detections[0].breaths_per_minute_interval, per_minute)
        )
    low, high = np.transpose(intervals)
    assert np.mean((low < 1) & (high > 1)) >= 0.93
    assert np.median(high - low) < 0.2


@pytest.mark.parametrize("seed", range(6))
def test_magnitudes_give_the_fundamental_though_a_harmonic_is_stronger(seed):
    rng = np.random.default_rng(seed)
    phase = 5 * np.sin(2 * np.pi * 13 / 60 * TIME)[:, None] + np.array([0.05, 0.1, 0.15])
    frames = complex_noise(rng, (1200, 40))
    frames[:, 20:23] += np.array([0.6, 1, 0.6]) * (60 + 30 * np.exp(1j * phase))
    (found,) = detect(np.abs(frames), 20).detections
    assert found.breaths_per_minute == pytest.approx(13, abs=0.4)


@pytest.mark.parametrize("wavelength_m", [0.005, 0.07])
@pytest.mark.parametrize("pause", [(30, 48), (45, 90), (18, 90)])
def test_a_pause_is_listed_and_one_to_the_end_stands_in_the_summary(wavelength_m, pause):
    person = Person(2, 15, snr_db=25, unevenness=0.1, pauses=[pause])
    result = look(person, duration_s=90, wavelength_m=wavelength_m, seed=1)
    (found,) = result.detections
    (listed,) = found.pauses
    assert (listed.start_s, listed.end_s) == pytest.approx(pause, abs=3)
    assert found.breaths_per_minute == pytest.approx(15, abs=1)
    assert listed.ongoing == ("breathing stopped" in result.summary) == (pause[1] == 90)


def test_a_pause_through_whole_stretches_lasts_to_the_end(monkeypatch):
    monkeypatch.setattr("rfsense.presence.detection.stitching._LONGEST_S", 60)
    result = look(Person(snr_db=25, unevenness=0.1, pauses=[(70, 240)]), duration_s=240, seed=2)
    (pause,) = result.detections[0].pauses
    assert (pause.start_s, pause.end_s, pause.ongoing) == (pytest.approx(70, abs=3), 240, True)


def test_a_heartbeat_does_not_hide_a_pause_and_alone_is_not_simply_called_breathing():
    heart = Person(2, 62, depth_mm=0.15, snr_db=30)
    (found,) = look(Person(2, 14, snr_db=30, unevenness=0.1, pauses=[(35, 60)]), heart, seed=3).detections
    assert found.stopped_s == pytest.approx(35, abs=3)
    alone = look(heart, seed=3)
    assert alone.detections[0].may_be_heartbeat
    assert "heartbeat" in alone.summary
    assert "heartbeat" in look(fan=Fan(hz=1.5, depth_mm=0.3), seed=3).warnings[0]


def test_a_brief_lone_breather_is_never_nobody_and_is_found_by_a_fixed_radar():
    for seed in range(6):
        scene = {"duration_s": 12, "room": BARE, "seed": seed}
        person = Person(snr_db=30, unevenness=0.3)
        assert look(person, **scene).status != "not-detected"
        assert look(person, fixed=True, **scene).present


def test_a_fixed_radar_whose_gain_and_clock_wander_sees_nobody(rng):
    flaws = Flaws(drift_mm=1, gain_wander=0.05)
    assert {look(duration_s=30, flaws=flaws, fixed=True, seed=rng).status for _ in range(20)} == {
        "not-detected"
    }


def test_multipath_at_60_ghz_is_not_a_second_person(rng):
    chest = 5 * np.sin(np.cumsum(0.08 + 0.02 * np.sin(TIME / 3)))
    frames = complex_noise(rng, (1200, 60))
    for cell, height, depth in ((15, 40, 1), (30, 12, 0.7), (45, 8, 1.2)):
        frames[:, cell] += height * np.exp(1j * depth * chest)
    assert [found.range_bin for found in detect(frames, 20).detections] == [15]


def test_the_circle_of_a_short_noisy_arc(rng):
    arc = 3 + 2j + 100 * np.exp(1j * np.linspace(0, 0.7, 2000)) + complex_noise(rng, (2000,))
    assert abs(circle_centre(arc) - (3 + 2j)) < 5


@pytest.mark.parametrize(("is_abrupt", "is_local"), [(True, False), (False, True)])
def test_the_rhythm_of_sway_is_no_more_often_significant_than_its_law_says(rng, is_abrupt, is_local):
    hz = np.fft.rfftfreq(1200, 0.1)

    def p_value():
        corner = np.exp(rng.uniform(np.log(0.1), 0))
        shape = hz < corner if is_abrupt else 1 / np.hypot(1, (hz / corner) ** 2)
        sway = np.fft.irfft(shape * complex_noise(rng, hz.shape))[:300]
        echo = 100 * np.exp(0.5j * sway / sway.std()) + complex_noise(rng, (300,))
        rhythm = find_rhythm(read_waveforms(to_coefficients(echo[:, None]), 30))
        return 1 if rhythm is None else rhythm.p_value(is_local)

    assert np.mean([p_value() < 0.02 for _ in range(600)]) < 0.03


@pytest.mark.parametrize("wavelength_m", [0.005, 0.07])
def test_a_heartbeat_through_a_long_pause_is_not_the_rate(wavelength_m):
    people = (
        Person(2, 20, snr_db=35, unevenness=0.1, pauses=[(20, 100)]),
        Person(2, 66, depth_mm=0.1, snr_db=35),
    )
    (found,) = look(*people, duration_s=100, wavelength_m=wavelength_m, seed=4).detections
    assert (found.breaths_per_minute, found.stopped_s) == (pytest.approx(20, abs=2), pytest.approx(20, abs=3))


@pytest.mark.parametrize("seed", range(6))
def test_breathing_is_not_copied_into_echoes_that_shake_with_the_person(seed):
    people = Person(1.6, 14), Person(2.3, 36)
    result = detect(simulate(people, flaws=Flaws(shake_mm=1), fan=Fan(hz=7), seed=seed).samples, 20)
    assert sorted(round(found.range_bin * 0.012, 1) for found in result.detections) == [1.6, 2.3]


@pytest.mark.parametrize(("per_minute", "depth_mm", "heart_mm"), [(15, 2, 0.3), (45, 0.5, 0.03)])
def test_a_heartbeat_moves_neither_the_rate_nor_the_pause(rng, per_minute, depth_mm, heart_mm):
    time = np.arange(1800) / 20
    chest = depth_mm * _uneven_breaths(rng, time, per_minute, 0.1)[np.minimum(np.arange(1800), 900)]
    frames = complex_noise(rng, (1800, 30))
    frames[:, 15] += 30 * np.exp(4j * np.pi / 5 * (chest + heart_mm * np.sin(7.3 * time)))
    result = detect(frames, 20)
    (found,) = result.detections
    assert (found.breaths_per_minute, found.stopped_s) == (
        pytest.approx(per_minute, rel=0.06),
        pytest.approx(45, abs=3),
    )
    assert [person.breaths_per_minute for person in result.timeline[-1].detections] == [None]


def test_a_pause_is_kept_across_lost_frames_and_across_the_seam_of_two_stretches(monkeypatch):
    frames = simulate([Person(snr_db=25, pauses=[(60, 90)])], duration_s=90, baseband=True, seed=5).samples
    frames[1080:1120] = frames[1500:1540] = 0
    assert detect(frames, 20).detections[0].stopped_s == pytest.approx(60, abs=3)
    monkeypatch.setattr("rfsense.presence.detection.stitching._LONGEST_S", 100)
    (pause,) = look(Person(snr_db=25, pauses=[(92, 108)]), duration_s=200, seed=5).detections[0].pauses
    assert (pause.start_s, pause.end_s) == pytest.approx((92, 108), abs=3)


def test_someone_who_rolls_over_has_not_stopped_breathing(rng):
    frames = complex_noise(rng, (1800, 40))
    chest = 20 * np.exp(0.6j * _uneven_breaths(rng, np.arange(1800) / 20, 15, 0.1))
    frames[:900, 15] += chest[:900]
    frames[900:, 20] += chest[900:]
    assert [found.stopped_s for found in detect(frames, 20, fixed=True).detections] == [None]


def test_faint_uneven_breathing_in_a_quiet_room_is_found(rng):
    for _ in range(8):
        frames = complex_noise(rng, (600, 40))
        frames[:, 20] += 1.2 * _uneven_breaths(rng, np.arange(600) / 20, 15, 0.35)
        assert detect(frames, 20).present


@pytest.mark.parametrize("wavelength_m", [0.005, 0.07])
@pytest.mark.parametrize("per_minute", [78, 95, 115])
def test_an_infant_is_found_and_a_machine_at_the_same_rate_is_not(per_minute, wavelength_m):
    scene = {"duration_s": 30, "wavelength_m": wavelength_m, "seed": per_minute}
    (found,) = look(Person(2, per_minute, depth_mm=0.6, snr_db=28, unevenness=0.15), **scene).detections
    assert (found.breaths_per_minute, found.may_be_heartbeat) == (pytest.approx(per_minute, rel=0.05), True)
    assert look(fan=Fan(hz=per_minute / 60, depth_mm=0.6, snr_db=28), **scene).status == "not-detected"


def one_echo(rng, height, radians):
    frames = complex_noise(rng, (len(radians), 40)) + 60 * (np.arange(40) == 8)
    frames[:, 19:22] += height * np.exp(1j * radians)[:, None] * [0.7, 1, 0.7]
    return frames


def test_gasps_are_never_nobody_and_a_slip_of_rubble_is_no_gasp(rng):
    for _ in range(5):
        times = np.array([8, 23, 38, 52]) + rng.uniform(-4, 4, 4)
        gasps = np.exp(-0.5 * ((TIME[:, None] - times) / 0.35) ** 2).sum(axis=1)
        assert detect(one_echo(rng, 10, 0.6 * gasps), 20, fixed=True).status != "not-detected"
        slips = (TIME[:, None] > times[:2]).sum(axis=1)
        assert detect(one_echo(rng, 10, 0.1 * slips), 20, fixed=True).status == "not-detected"


def test_a_fan_that_runs_down_is_no_infant(rng):
    turns = np.cumsum(1.9 + 7 * np.exp(-TIME / 12)) / 20
    assert not detect(one_echo(rng, 18, 0.6 * np.sin(2 * np.pi * turns)), 20, fixed=True).present


def test_the_summary_says_when_faint_breathing_was_last_seen(rng):
    time = np.arange(1800) / 20
    result = detect(one_echo(rng, 1, 0.4 * np.sin(2 * np.pi * 0.25 * time) * (time < 30)), 20, fixed=True)
    assert "seen from 30 s to the end" in result.summary


def test_a_short_empty_recording_warns_of_slow_breathing(rng):
    assert "slower than 13 a minute" in detect(complex_noise(rng, (120, 40)), 20).warnings[0]


def test_ten_minutes_of_noise_hold_no_gasps(rng):
    for _ in range(6):
        noise = complex_noise(rng, (4800, 64), dtype=np.complex64)
        assert not any(
            gasping_cells(measure_activity(frames, 8)).any() for frames in (noise, noise.real.copy())
        )
