"""The default on FMCW frames. An SNR is that after coherent integration without a window."""

import tracemalloc

import numpy as np
import pytest

from rfsense import InputError, radar
from rfsense.signals.noise import complex_noise

AXES = "frame,chirp,antenna,sample"
#: Metres are cells, and metres a second are cycles per chirp.
UNITS = {"fmcw": True, "bin_length": 1, "prf": 2, "center_frequency": 299_792_458, "element_spacing": 0.5}


def scene(rng, points, shape=(1, 64, 8, 128), transmitters=1):
    """Noise and `points` of (cell, Doppler, degrees, SNR)."""
    chirp, antenna, sample = np.ogrid[: shape[1], : shape[2], : shape[3]]
    sent = chirp + antenna // (shape[2] // transmitters) / transmitters
    frames = complex_noise(rng, shape, dtype=np.complex64)
    for cell, doppler, angle, snr_db in points:
        cycles = cell * sample / shape[3] + doppler * sent + np.sin(np.radians(angle)) / 2 * antenna
        phases = np.exp(2j * np.pi * rng.random((shape[0], 1, 1, 1)))
        frames += 10 ** (snr_db / 20) / np.sqrt(frames[0].size) * np.exp(2j * np.pi * cycles) * phases
    return frames


def detect(frames, transmitters=1, **options):
    return radar.detect(
        frames, AXES, radar=radar.Radar(transmitters=transmitters, **UNITS), **{"pfa": 1e-8, **options}
    )


def assert_cloud(result, points, degrees=1.0):
    found = sorted((t.range_m, t.velocity_m_s, t.angle_deg) for t in result.targets)
    assert len(found) == len(points), found
    for point in points:
        assert any(np.all(np.abs(np.subtract(each, point[:3])) < (0.15, 0.003, degrees)) for each in found), (
            found
        )


@pytest.mark.parametrize("transmitters", [1, 2])
@pytest.mark.parametrize(
    "points",
    [
        [(20.3, 0.0, -31, 40), (57.5, 0.21, 12.5, 75), (90.8, -0.497, 44, 35)],
        [(40.2, 0.1, -20, 45), (40.2, 0.1, 25, 38)],
        [(40.2, 0.0, -40, 45), (40.2, 0.0, 0, 45), (40.2, 0.0, 40, 45)],
        [(40.4, 0.0, 10, 70), (40.4, 0.035, -30, 36)],
        [(40.4, 0.11, 10, 70), (40.4, -0.2, 10, 33), (52.1, 0.11, 10, 36)],
        [(33.0, 0.006, 5, 60), (70.5, -0.0145, -9, 60)],
    ],
    ids=["apart", "two angles", "three angles", "slow beside still", "weak beside strong", "creeping"],
)
def test_each_object_is_one_point_between_the_grids(rng, points, transmitters):
    assert_cloud(detect(scene(rng, points, transmitters=transmitters), transmitters), points)


def test_transmitters_in_turn_tell_a_fast_target_from_its_alias(rng):
    points = [(30.2, 0.8, 20, 45), (80.0, -0.65, -35, 45)]
    result = detect(scene(rng, points, transmitters=2), 2)
    assert_cloud(result, points)
    assert all(-0.5 <= target.doppler < 0.5 for target in result.targets)


def test_a_poor_calibration_splits_no_target_and_a_good_one_mends_the_angle(rng):
    points, errors = [(50.3, 0.2, 15, 60)], np.exp(1j * np.array([0, 1, -0.6, 2, 0.3, -1.5, 0.9, 2.6]))
    frames = scene(rng, points) * errors[:, None]
    assert len(detect(frames).targets) == 1
    parameters = radar.Radar(calibration=1 / errors, **UNITS)
    assert_cloud(radar.detect(frames, AXES, radar=parameters, pfa=1e-8), points, 0.2)


@pytest.mark.parametrize("real", [False, True])
def test_an_offset_leaves_no_ghost(rng, real):
    frames = scene(rng, [(20.3, 0.0, 10, 50)]) + 2000 + 30 * np.exp(2j * np.pi * 0.9 * np.arange(128) / 128)
    assert [target.range for target in detect(frames.real if real else frames).targets] == [20]


def test_a_jammer_and_a_dead_antenna_hide_nothing(rng):
    points = [(50.3, 0.2, -25, 35)]
    frames = (
        scene(rng, points) + 100 * complex_noise(rng, (1, 64, 1, 128)) * np.exp(1j * np.arange(8))[:, None]
    )
    frames[:, :, 5] = 0
    result = detect(frames)
    assert_cloud(result, points, 1.5)
    assert result.warnings[0].endswith("antennas [5]")


@pytest.mark.parametrize("shape", [(40, 32, 4, 128), (20, 64, 8, 64), (60, 128, 1, 128)])
@pytest.mark.parametrize("rain_db", [-99, 3, 30])
def test_the_rate_holds_in_noise_and_in_a_patch_of_rain(rng, shape, rain_db):
    doppler, cell = np.fft.fftfreq(shape[1])[:, None, None], np.arange(shape[3]) / shape[3]
    gain = 10 ** (rain_db / 20) * np.exp(-(((doppler - 0.2) / 0.06) ** 2)) * (abs(cell - 0.6) < 0.3)
    rain = np.fft.ifft2(complex_noise(rng, shape) * gain, axes=(1, 3), norm="ortho")
    result = detect(scene(rng, [], shape) + rain, pfa=1e-3)
    assert 0.4 < len(result.detections) / result.expected_false_alarms < 1.5


def plain_chain(frames):
    """Two Hann FFTs, beams, and OS-CFAR along range: power over level, ``(frames, dopplers, beams, ranges)``."""
    _, chirps, antennas, samples = frames.shape
    taper = np.hanning(chirps + 1)[:-1, None, None] * np.hanning(samples + 1)[:-1]
    power = np.abs(np.fft.fftn(frames * taper, (chirps, 2 * antennas, samples), axes=(1, 2, 3))) ** 2
    return power / radar.cfar(power, "os-cfar", axes=-1, reference=16).noise


@pytest.mark.slow
@pytest.mark.parametrize("chirps", [8, 16, 64])
def test_it_is_at_most_a_decibel_behind_the_plain_chain(rng, chirps):
    shape = (6400 // chirps, chirps, 2, 128)
    quiet = scene(rng, [], shape)
    result = detect(quiet, pfa=1e-4)
    threshold = np.quantile(plain_chain(quiet), 1 - len(result.detections) / result.tests)
    row = chirps // 4
    ours = detect(scene(rng, [(60.3, 0.25 + 0.2 / chirps, 0, 16.5)], shape), pfa=1e-4).targets
    theirs = plain_chain(scene(rng, [(60.3, 0.25 + 0.2 / chirps, 0, 15.5)], shape))[:, row, :, 60:62]
    found = {target.block for target in ours if abs(target.range - 60) <= 1}
    assert len(found) / shape[0] > (theirs.max(axis=(1, 2)) > threshold).mean() > 0.4


@pytest.mark.parametrize("limbs", [1, 8])
def test_more_signal_never_detects_less(rng, limbs):
    for snr_db in range(30, 100, 10):
        body = [(50.4, 0.1 + 1.2 * limb / 64, 10, snr_db) for limb in range(limbs)]
        targets = detect(scene(rng, body)).targets
        assert 1 <= len(targets) <= 1 + (limbs > 1) and {target.range for target in targets} <= {50, 51}


def test_gates_leave_out_targets_and_their_tests(rng):
    frames = scene(rng, [(20, 0.0, 0, 40), (40, 0.2, 0, 40), (90, 0.2, 0, 40)])
    result = detect(frames, moving_only=True, range_m=(10, 59.5))
    assert [target.range for target in result.targets] == [40]
    assert result.tests == 50 * 63 * 16
    with pytest.raises(InputError, match="no range cell"):
        detect(frames, range_m=(200, 300))


def test_signed_counts_that_were_saved_as_unsigned_are_put_right(rng):
    frames = (20 * scene(rng, [(40.2, 0.2, 10, 40)])).round()
    result = detect(frames.real % 65536 + 1j * (frames.imag % 65536))
    assert result.targets == detect(frames).targets
    assert "saved as unsigned" in result.warnings[0]


def test_swapped_i_and_q_are_named_and_can_be_put_right(rng):
    points = [(20.3, 0.2, 10, 40), (30.0, -0.1, 0, 40), (45.0, 0.0, -20, 40)]
    frames = scene(rng, points)
    swapped = frames.imag + 1j * frames.real
    assert not detect(frames).warnings
    assert "I and Q are swapped" in detect(swapped).warnings[0]
    assert_cloud(radar.detect(swapped, AXES, radar=radar.Radar(swap_iq=True, **UNITS), pfa=1e-8), points)


def test_a_cfar_method_makes_one_target_of_one_still_point(rng):
    frames = scene(rng, [(40.4, 0.0, 17, 70)])
    assert_cloud(detect(frames, method="os-cfar", pfa=1e-10), [(40.4, 0.0, 17)], 1.5)


def test_memory_is_flat_and_threads_change_nothing(tmp_path, rng):
    frame, peaks = scene(rng, [(40.2, 0.2, 10, 40)], (1, 32, 4, 128)), []
    for count in (20, 20, 200):
        np.save(tmp_path / "a.npy", np.repeat(frame, count, axis=0))
        tracemalloc.start()
        result = detect(tmp_path / "a.npy", jobs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
    assert detect(tmp_path / "a.npy", jobs=2).to_json() == result.to_json()


def test_the_real_reflectors_are_in_every_frame(data):
    result = radar.detect(data / "infineon" / "two_reflectors")
    for range_m in (0.30, 0.457):
        assert len({t.block for t in result.targets if abs(t.range_m - range_m) < 0.01}) == 24
    assert len(result.targets) <= 4 * 24
    assert max(target.start_s for target in result.targets) == pytest.approx(23 * 0.07727, rel=1e-3)


def test_the_real_walker_is_found_from_unsigned_counts(data):
    path = data / "openradar-fmcw" / "unsigned_frame.npy"
    best = radar.detect(path, "chirp,sample", radar=radar.Radar(fmcw=True), moving_only=True).targets[0]
    assert (best.range, best.doppler) == (41, -8 / 128) and best.snr_db > 45


def test_a_real_frame_with_swapped_i_and_q_gives_the_same_targets(data):
    frame = np.load(data / "openradar-fmcw" / "frame.npy")[None]
    clean, swapped = (detect(each, 2) for each in (frame, frame.imag + 1j * frame.real))
    assert swapped.targets == clean.targets and not clean.warnings
    assert "swapped back" in swapped.warnings[0]
