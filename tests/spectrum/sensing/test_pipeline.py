import numpy as np
import pytest
from scipy.signal import firwin, lfilter

from rfsense import InputError
from rfsense.noise import blocks as blocks_module
from rfsense.signals.noise import complex_noise
from rfsense.spectrum import sense, simulate_sensing


def achieved(*results):
    return sum(len(each.detections) for each in results) / sum(each.expected_false_alarms for each in results)


def flagged(result):
    return [each.block for each in result.detections]


def warned(result, words):
    return any(words in warning for warning in result.warnings)


FLAWS = {
    "none": lambda x: x,
    "roll-off": lambda x: lfilter(firwin(63, 0.5), 1, x),
    "dc and spur": lambda x: x + 2 + 2 * np.exp(0.7j * np.arange(x.shape[-1])),
    "common": lambda x: x + 100 * np.roll(x[:1], 9999, axis=-1),
    "quantised": lambda x: np.round(1.5 * x),
    "real": lambda x: x.real,
    "real, stored as complex": lambda x: x.real + 0j,
}


@pytest.mark.parametrize("flaw", FLAWS)
@pytest.mark.parametrize("antennas", [1, 2, 4])
@pytest.mark.slow
def test_the_default_holds_its_rate(rng, flaw, antennas):
    test, noise = (FLAWS[flaw](complex_noise(rng, (antennas, 48 * 2500), dtype="F")) for _ in range(2))
    assert 0.6 < achieved(sense(test, 48, pfa=0.03)) < 1.6
    assert 0.6 < achieved(sense(1.4 * test, 48, noise=noise, pfa=0.03)) < 1.6


@pytest.mark.parametrize("antennas", [1, 4])
@pytest.mark.parametrize("method", [None, "roy", "energy"])
@pytest.mark.slow
def test_a_short_reference_is_allowed_for(rng, antennas, method):
    mixing = np.eye(antennas) + 0.5
    results = [
        sense(mixing @ test, 32, noise=mixing @ noise, method=method, pfa=0.05, jobs=1)
        for test, noise in zip(
            *(complex_noise(rng, (100, antennas, size)) for size in (640, 64)), strict=True
        )
    ]
    assert 0.6 < achieved(*results) < 1.4
    assert warned(results[0], "is short")


SETTINGS = [
    *(
        {"method": method}
        for method in ("scaled-max-eigenvalue", "eigenvalue-ratio", "sphericity", "hadamard")
    ),
    *({"method": method, "noise_power": 1.0} for method in ("energy", "max-eigenvalue")),
    *({"method": method} for method in ("energy", "max-eigenvalue")),
]


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_each_classical_method_in_ideal_noise(setting):
    scene = simulate_sensing(3, 64, 4000, snr_db=3, occupancy=0.1, ideal=True, seed=2)
    result, on = sense(scene.samples, 64, pfa=0.05, **setting), set(scene.truth["occupied_blocks"])
    assert on <= set(flagged(result))
    assert (len(result.detections) - len(on)) / 3600 == pytest.approx(0.05, rel=0.25)
    assert result.basis == ("approximate" if result.changes_only else "exact")


@pytest.mark.parametrize("antennas", [1, 3])
@pytest.mark.parametrize(("length", "noise_power"), [(64, None), (16, None), (16, 1.0)])
def test_the_matched_filter(rng, antennas, length, noise_power):
    template, samples = np.exp(2j * np.pi * rng.random(length)), complex_noise(rng, (antennas, 64 * 3000))
    options = {"template": template, "noise_power": noise_power}
    assert 0.7 < achieved(sense(samples, 64, pfa=0.05, **options)) < 1.3
    start = 640 + (64 - length) // 3
    samples[:, start : start + length] += 2 * template
    assert flagged(sense(samples, 64, pfa=1e-7, **options)) == [10]


@pytest.mark.parametrize("antennas", [1, 2])
def test_the_cyclic_prefix(rng, antennas):
    samples = (np.eye(antennas) + 1) @ complex_noise(rng, (antennas, 400 * 1500))
    assert 0.5 < achieved(sense(samples, 400, ofdm=(32, 8), pfa=0.05)) < 1.3
    symbols = complex_noise(rng, (11, 32), 100)
    samples[:, 800:1200] += np.hstack([symbols[:, -8:], symbols]).ravel()[13:413] * np.exp(
        0.1j * np.arange(400)
    )
    assert flagged(sense(samples, 400, ofdm=(32, 8), pfa=1e-6)) == [2]


@pytest.mark.parametrize(("antennas", "snr_db"), [(1, 0), (2, -3), (8, -7), (2, 40)])
@pytest.mark.parametrize("occupancy", [0.05, 0.6])
@pytest.mark.slow
def test_bursts_are_found_with_or_without_a_reference(antennas, snr_db, occupancy):
    scene = simulate_sensing(antennas, 256, 200, snr_db=snr_db, occupancy=occupancy, gain_db=-3, seed=5)
    for noise in (None, scene.noise):
        result = sense(scene.samples, noise=noise, pfa=1e-5)
        assert flagged(result) == scene.truth["occupied_blocks"]
        assert result.status == "occupied"


def test_a_busy_band_is_not_mistaken_for_its_gaps():
    scene = simulate_sensing(2, 256, 400, snr_db=-3, occupancy=0.85, seed=6)
    assert flagged(sense(scene.samples, pfa=1e-5)) == scene.truth["occupied_blocks"]


def test_one_antenna_and_a_signal_that_never_stops(rng):
    noise, more, signal = complex_noise(rng, (3, 256 * 100))
    assert sense(more, noise=noise).status == "not-detected"
    assert sense(more + 2 * signal, noise=noise).occupancy == 1
    assert sense(more + np.exp(1j * np.arange(more.size)), noise=noise).occupancy == 1
    like_gain = sense(more + signal, noise=noise)
    assert like_gain.status == "cannot-tell"
    assert warned(like_gain, "taken for receiver gain")
    assert sense(more + signal, noise=noise, method="energy").occupancy == 1


@pytest.mark.parametrize("antennas", [1, 3])
def test_a_signal_inside_the_reference_is_left_out(antennas):
    scene = simulate_sensing(antennas, 256, 200, snr_db=10, seed=7)
    result = sense(scene.samples, noise=np.roll(scene.samples, 100, axis=-1), pfa=1e-5)
    assert flagged(result) == scene.truth["occupied_blocks"]
    assert warned(result, "was left out")


@pytest.mark.parametrize("antennas", [1, 2])
def test_calibration_holds_the_rate_in_impulsive_noise_at_another_gain(rng, antennas):
    shape = (2, antennas, 32 * 8000)
    test, noise = complex_noise(rng, shape) * np.where(rng.random(shape) < 2e-3, 6, 1)
    assert 0.6 < achieved(sense(0.7 * test, 32, noise=noise, pfa=0.01, calibrate=True)) < 1.5


@pytest.mark.parametrize("antennas", [1, 4])
@pytest.mark.slow
def test_scale_threads_and_chunks_change_nothing(antennas, monkeypatch):
    scene = simulate_sensing(antennas, 64, 1500, seed=8)
    expected = sense(scene.samples, 64, noise=scene.noise, jobs=1)
    monkeypatch.setattr(blocks_module, "_CHUNK", 5000)
    for scale in (1e-24, 1e-12, 1e12, 1e24):
        result = sense(scene.samples * scale, 64, noise=scene.noise * scale, jobs=2)
        assert flagged(result) == flagged(expected)
        np.testing.assert_allclose(result.statistics, expected.statistics, rtol=1e-4)


def test_a_long_recording_is_learnt_from_all_over(monkeypatch):
    monkeypatch.setattr(blocks_module, "_SAMPLE", 1 << 15)
    scene = simulate_sensing(2, 64, 2000, snr_db=10, occupancy=0.0, seed=9)
    scene.samples[:, :64_000] += 5 * scene.noise[0, :64_000]
    captures = np.stack(np.split(scene.samples, 4, axis=-1))
    result = sense(captures, 64, pfa=1e-7, sample_rate=64.0)
    assert result.runs() == [(capture, 0, 500, 0.0, pytest.approx(0)) for capture in (0, 1)]
    assert result.detections[-1].start_s == 499


@pytest.mark.parametrize("method", [None, "hadamard", "energy"])
def test_dropped_samples_are_counted_and_not_flagged(rng, method):
    samples = complex_noise(rng, (3, 6400))
    samples[:, :1280] = 0
    result = sense(samples, 64, method=method, pfa=1e-5)
    assert (result.skipped, result.detections) == (20, [])
    assert warned(result, "not judged")


def test_a_rate_of_1e_15_and_a_rate_per_hour():
    scene = simulate_sensing(4, 256, 100, snr_db=5, seed=1)
    assert flagged(sense(scene.samples, noise=scene.noise, pfa=1e-15)) == scene.truth["occupied_blocks"]
    assert sense(scene.samples, false_alarms_per_hour=36, sample_rate=256).pfa == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: sense(x[[0, 0]], 64), "singular"),
        (lambda x: sense(x, 64, noise=x[[0, 1, 1]]), "singular"),
        (lambda x: sense(x * [[1], [0], [1]], 64), r"antennas \[1\]"),
        (lambda x: sense(x, 64, noise=0 * x), "in the noise reference, the samples are all zero"),
        (lambda x: sense(x, 64, noise=x[:2]), "has 2 antennas"),
        (lambda x: sense(x, 64, noise=x.real), "one is real"),
        (lambda x: sense(x, 64, noise=x[:, :8]), "too short"),
        (lambda x: sense(x, 64, noise=x[:, :2]), "too short: 2 quiet snapshots"),
        (lambda x: sense(x.T, 64), "transposed"),
        (lambda x: sense(x[None, None], 64), "has shape"),
        (lambda x: sense(x, 0), "`block` is 0"),
        (lambda x: sense(x, 5000), "longer than"),
        (lambda x: sense(x, 2000), "too few to learn"),
        (lambda x: sense(x, 2, method="sphericity"), "longer `block`"),
        (lambda x: sense(x[0], 64, method="hadamard"), "only one"),
        (lambda x: sense(x, 64, method="sphericity", noise_power=1), "no use for `noise_power`"),
        (lambda x: sense(x, 64, noise_power=-1), "positive"),
        (lambda x: sense(x, 64, noise_power=np.ones((3, 3))), "positive definite"),
        (lambda x: sense(x, 64, method="matched-filter"), "`template`"),
        (lambda x: sense(x, 64, template=x[0, :65]), "no longer than the block"),
        (lambda x: sense(x, 64, ofdm=(64, 16)), "`block` 160"),
        (lambda x: sense(x, 64, calibrate=True), "give `noise`"),
        (lambda x: sense(x, 64, noise=x, calibrate=True), "too few to calibrate"),
        (lambda x: sense(x, 64, pfa=0), "cannot be met"),
        (lambda x: sense(x * np.where(np.arange(4096) == 9, np.nan, 1), 64), "NaN"),
    ],
)
def test_bad_input_names_its_cause(rng, call, message):
    with pytest.raises(InputError, match=message):
        call(complex_noise(rng, (3, 4096)))


@pytest.mark.parametrize("antennas", [1, 4])
def test_the_gaps_of_a_nearly_constant_signal_are_not_flagged(antennas):
    scene = simulate_sensing(antennas, 64, 300, snr_db=20, occupancy=0.96, seed=3)
    result = sense(scene.samples, 64, pfa=1e-5)
    assert (result.status, result.detections) == ("cannot-tell", [])
    assert warned(result, "looks like a signal")


def test_a_strong_signal_in_every_direction_does_not_hide_a_weak_one(rng):
    samples, noise = complex_noise(rng, (2, 2, 256 * 100))
    samples[:, : 256 * 70] += np.array([[1, 0.1], [1, -0.1]]) @ complex_noise(rng, (2, 256 * 70), 1e4)
    samples[:, 256 * 90 :] += complex_noise(rng, 256 * 10, 2)
    assert flagged(sense(samples, noise=noise, pfa=1e-6)) == [*range(70), *range(90, 100)]
