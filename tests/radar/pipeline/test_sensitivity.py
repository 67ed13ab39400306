"""How strong a target must be, against the classical detectors at the same measured false-alarm rate."""

import numpy as np
import pytest

from rfsense import radar, stats
from rfsense.signals.noise import complex_noise
from rfsense.signals.steering_vectors import steering

CPI, PFA, EVERY = 8, 1e-3, 49


def detection_probability(series, doppler, scr_db, rng, **options):
    """Put a steady target in every 49th block, and count those found at the nearest steering vector."""
    blocks = series.reshape(-1, CPI).astype(complex)
    chosen = np.arange(rng.integers(EVERY), len(blocks), EVERY)
    dopplers = rng.uniform(-0.5, 0.5, len(chosen)) if doppler is None else np.full(len(chosen), doppler)
    amplitude = np.sqrt(np.mean(abs(series) ** 2) * 10 ** (scr_db / 10))
    blocks[chosen] += amplitude * (steering(CPI, dopplers) * np.exp(2j * np.pi * rng.random(len(chosen)))).T
    found = radar.detect(blocks.ravel(), **options).detections.columns()

    def key(block, frequency):
        return block * 2 * CPI + np.round(frequency * 2 * CPI) % (2 * CPI)

    return np.isin(key(chosen, dopplers), key(found["block"], found["doppler"])).mean()


def cfar_at_the_defaults_rate(series):
    """The options that give FFT + CA-CFAR as many false alarms on this series as the default has."""
    count = len(radar.detect(series, pfa=PFA).detections)
    plain = {"method": "ca-cfar", "processing": radar.Processing(window="none")}
    p_values = radar.detect(series, pfa=10 * PFA, **plain).detections.columns()["p_value"]
    return {**plain, "pfa": np.sort(p_values)[count]}


def required_scr_db(series, doppler, rng, **options):
    """Where the detection probability reaches 0.9, by bisection."""
    level = -4.0
    for step in 16 / 2.0 ** np.arange(8):
        level += step if detection_probability(series, doppler, level, rng, **options) < 0.9 else -step
    return level


@pytest.mark.parametrize(
    ("name", "doppler", "gain_db"),
    [
        ("dartmouth17_clutter", -0.125, 5),
        ("dartmouth30_clutter", -0.125, 12),
        ("dartmouth30_clutter", None, 5),
        ("dartmouth_hi_clutter", -0.125, 18),
        ("grimsby214317_vv_clutter", 0.25, -1),
        ("grimsby214317_hh_noise", 0.25, -1),
    ],
)
@pytest.mark.slow
def test_gain_over_fft_and_cfar_on_real_clutter(data, rng, name, doppler, gain_db):
    series = np.load(data / "ipix" / f"{name}.npy")
    options = cfar_at_the_defaults_rate(series)
    level = np.mean([required_scr_db(series, doppler, rng, **options) for _ in range(2)]) - gain_db
    assert np.mean([detection_probability(series, doppler, level, rng, pfa=PFA) for _ in range(3)]) > 0.89


@pytest.mark.parametrize("pfa", [1e-3, 1e-6])
def test_in_gaussian_noise_it_is_within_half_a_decibel_of_kelly(rng, pfa):
    snr_db = stats.law("kelly", n=CPI, k=4 * CPI).required_snr_db(0.9, pfa) + 0.5
    noise = complex_noise(rng, 1 << 18)
    assert detection_probability(noise, 0.25, snr_db - 10 * np.log10(CPI), rng, pfa=pfa) > 0.9


@pytest.mark.parametrize("extent", [1, 3, 8])
def test_a_stronger_target_in_the_training_cells_masks_nothing(rng, extent):
    samples, echo = complex_noise(rng, (16_384, CPI)), steering(CPI, 0.25) / np.sqrt(CPI)
    weak = np.arange(100, 16_300, 200)
    samples[weak] += 10 ** (13 / 20) * echo
    samples[weak[:, None] + 8 + np.arange(extent)] += 10 ** (45 / 20) * echo

    def found(method):
        hits = radar.detect(samples, "range,pulse", pfa=PFA, method=method).detections.columns()
        return np.isin(weak, hits["range"][hits["doppler"] == 0.25]).mean()

    assert found("tyler-ace-power") > 0.93
    assert found("kelly") < 0.1


def test_a_far_stronger_target_next_door_masks_nothing(rng):
    samples, weak = complex_noise(rng, (8000, CPI)), np.arange(50, 7900, 100)
    samples[weak] += 10 ** (13 / 20) * steering(CPI, 0.25) / np.sqrt(CPI)
    samples[weak + 3] += 10 ** (73 / 20) * steering(CPI, 0.28) / np.sqrt(CPI)
    hits = radar.detect(samples, "range,pulse", pfa=PFA).detections.columns()
    assert np.isin(weak, hits["range"][hits["doppler"] == 0.25]).mean() > 0.9


@pytest.mark.parametrize("shape", [(128, 8, 1), (256, 16, 1), (128, 64, 1), (128, 16, 4)])
@pytest.mark.parametrize("snr_db", [25, 60])
def test_a_target_between_steering_vectors_is_found_in_a_small_scene(shape, snr_db):
    between = {"doppler": 0.25 + 0.24 / shape[1], "spatial_frequency": 0.24 / shape[2] * (shape[2] > 1)}
    scene = radar.simulate(
        *shape, clutter=None, targets=[radar.Target(range=70, snr_db=snr_db, **between)], seed=3
    )
    best = radar.detect(scene.samples, scene.axes).targets[0]
    assert best.range == 70
    assert best.doppler == pytest.approx(between["doppler"], abs=0.3 / shape[1])


def test_a_target_that_never_leaves_needs_a_training_recording(data):
    target, clutter = (data / "ipix" / f"dartmouth30_{name}.npy" for name in ("target", "clutter"))
    alone, trained = radar.detect(target, pfa=PFA), radar.detect(target, training=clutter, pfa=PFA)
    assert "never leaves" in alone.warnings[0]
    assert len(alone.targets) < 0.02 * alone.blocks
    assert np.sum(trained.targets.columns()["doppler"] == 0) > 0.2 * trained.blocks


def test_a_signal_inside_the_training_recording_is_named_and_masks_nothing():
    weak, strong = (
        radar.Target(range=200, snr_db=20),
        [radar.Target(range=r, snr_db=50) for r in range(206, 212)],
    )
    test, training = radar.simulate(targets=[weak], seed=1), radar.simulate(targets=strong, seed=2)
    result = radar.detect(test.samples, test.axes, training=training.samples, pfa=1e-5)
    assert result.targets[0].range == 200
    assert "cells of `training` seem to hold a signal" in result.warnings[0]
