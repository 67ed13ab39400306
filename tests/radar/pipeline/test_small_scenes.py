"""Scenes of a few hundred cells, in which no tail can be measured: their rate, and their weak and long echoes."""

import numpy as np
import pytest

from rfsense import radar
from rfsense.signals.noise import complex_noise
from rfsense.signals.steering_vectors import steering

CELLS = 256
CELL = np.arange(CELLS)[:, None]


def speckle(rng, pulses, doppler, spread):
    """Gaussian clutter of unit power, whose Doppler may differ from cell to cell."""
    clutter = radar.Clutter(kind="gaussian", cnr_db=80, doppler=0, spread=spread)
    still = radar.simulate(CELLS, pulses, clutter=clutter, seed=rng).samples / 1e4
    return still * np.exp(2j * np.pi * doppler * np.arange(pulses))


def clipped(samples, rail):
    return samples.real.clip(-rail, rail) + 1j * samples.imag.clip(-rail, rail)


def scene(rng, kind):
    noise, patch = complex_noise(rng, (CELLS, 16)), abs(CELL - 128) < 18
    if kind == "partial jammer":
        jammer = 30 * patch[..., None] * complex_noise(rng, (CELLS, 8, 1)) * steering(2, 0.2)
        return noise.reshape(CELLS, 8, 2) + jammer
    if kind == "under one step":
        return np.round(0.4 * noise)
    if kind == "clipped":
        return clipped(noise + 30 * speckle(rng, 16, 0.1, 0.01), 25)
    if kind == "clipped spikes":
        return clipped(noise + 10 * speckle(rng, 16, 0.1, 0.02) * rng.weibull(2, (CELLS, 1)), 20)
    added = {
        "partial-band jammer": lambda: 30 * patch * speckle(rng, 16, 0.2, 0.06),
        "shower": lambda: 10 * (abs(CELL - 128) < 10) * speckle(rng, 16, 0.25, 0.04),
        "Weibull land": lambda: 30 * speckle(rng, 16, 0, 0.01) * rng.weibull(0.6, (CELLS, 1)),
        "jump": lambda: 20 * speckle(rng, 16, 0.2 * (CELL > 128), 0.03),
        "shear": lambda: 20 * speckle(rng, 16, 0.002 * CELL, 0.02),
        "impulses": lambda: 30 * complex_noise(rng, noise.shape) * (rng.random(noise.shape) < 0.003),
    }
    return noise + added[kind]()


def detect(samples, **options):
    return radar.detect(samples, ["range", "pulse", "antenna"][: samples.ndim], **options)


@pytest.mark.parametrize(
    "kind",
    [
        "partial jammer",
        "partial-band jammer",
        "shower",
        "Weibull land",
        "clipped",
        "clipped spikes",
        "jump",
        "shear",
        "impulses",
        "under one step",
    ],
)
def test_the_rate_holds_by_itself(rng, kind):
    results = [detect(scene(rng, kind), pfa=1e-3) for _ in range(30)]
    due = sum(result.expected_false_alarms for result in results)
    cells = np.concatenate([result.detections.columns()["range"] for result in results])
    assert 0.2 < len(cells) / due < 1.4
    assert np.bincount(cells // 16).max() < 3 * due * 16 / CELLS
    assert sum(target.p_value < 1e-6 for result in results for target in result.targets) <= 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pulses", "dopplers", "sweep_bins"),
    [(8, (-0.32, 0.35), 0), (8, (-0.32,), 2.5), (32, (0.09, 0.02), 0), (32, (0.07,), 5)],
    ids=["pair beside", "spread beside", "pair within", "spread within"],
)
def test_weak_echoes_about_gaussian_clutter_are_at_most_a_decibel_behind_os_cfar(
    rng, pulses, dopplers, sweep_bins
):
    scenes = [complex_noise(rng, (CELLS, pulses)) + 18 * speckle(rng, pulses, 0.07, 0.04) for _ in range(16)]
    cells, time = np.arange(25, CELLS, 60), np.arange(pulses) / pulses - 0.5
    echo = (
        steering(pulses, dopplers).sum(axis=1) * np.exp(1j * np.pi * sweep_bins * time**2) / np.sqrt(pulses)
    )

    def share_found(snr_db, **options):
        added = 10 ** (snr_db / 20) * np.isin(CELL, cells) * echo
        found = (detect(each + added, pfa=1e-5, **options).targets.columns()["range"] for each in scenes)
        return np.mean([np.isin(cells, each) for each in found])

    level = 32.0
    for step in 16 / 2.0 ** np.arange(7):
        level += step if share_found(level, method="os-cfar") < 0.7 else -step
    assert share_found(level + 1) >= share_found(level, method="os-cfar")


@pytest.mark.parametrize("cells", [6, 16, 30, 60])
@pytest.mark.parametrize("snr_db", [25, 50])
def test_a_ship_is_one_target_and_hides_no_boat(rng, cells, snr_db):
    samples, tone = complex_noise(rng, (CELLS, 32)), steering(32, 0.207) / np.sqrt(32)
    samples[100 : 100 + cells] += 10 ** (snr_db / 20) * complex_noise(rng, (cells, 1)) * tone
    samples[90] += 10 * tone
    boat, ship = sorted(detect(samples, pfa=1e-7).targets, key=lambda target: target.range)
    assert boat.range == 90 and 100 <= ship.range < 100 + cells
    assert ship.doppler == pytest.approx(0.207, abs=0.01)


def test_a_convoy_is_no_ship(rng):
    samples, cells = complex_noise(rng, (CELLS, 32)), list(range(100, 118, 3))
    samples[cells] += 10 * steering(32, 0.207)
    assert sorted(target.range for target in detect(samples, pfa=1e-7).targets) == cells


@pytest.mark.parametrize("snr_db", [30, 45, 60, 80])
def test_an_echo_that_was_compressed_elsewhere_is_one_target_of_its_own_strength(rng, snr_db):
    for _ in range(4):
        echo = 10 ** (snr_db / 20) * np.sinc(CELL - 50.3) * steering(32, 0.207) / np.sqrt(32)
        (target,) = detect(complex_noise(rng, echo.shape) + echo, pfa=1e-7).targets
        assert (target.range, target.doppler) == (50, pytest.approx(0.207, abs=0.01))
        assert target.snr_db == pytest.approx(snr_db - 2, abs=3)


@pytest.mark.parametrize("pulses", [8, 32])
def test_a_strong_enough_echo_is_found_in_the_midst_of_spiky_clutter(rng, pulses):
    texture = np.sqrt(rng.gamma(0.5, 2, (CELLS, 1)))
    samples = complex_noise(rng, (CELLS, pulses)) + 10 * texture * speckle(rng, pulses, 0.07, 0.04)
    chirp = steering(pulses, 0.07) * np.exp(3j * np.pi * (np.arange(pulses) / pulses - 0.5) ** 2)
    found = [
        any(
            target.range == 99
            for target in detect(samples + 10 ** (level / 20) * (CELL == 99) * chirp).targets
        )
        for level in range(20, 100, 10)
    ]
    assert found == sorted(found) and found[5]


def test_land_in_some_ranges_neither_floods_the_list_nor_blinds_the_water(rng):
    false = 0
    for _ in range(8):
        land = 100 * speckle(rng, 16, 0, 0.01) * rng.lognormal(0, 1, (CELLS, 1)) * (CELL < 100)
        samples = complex_noise(rng, (CELLS, 16)) + land + 10 ** (19 / 20) / 4 * (CELL == 180)
        cells = [target.range for target in detect(samples).targets]
        assert 180 in cells
        false += len(cells) - 1
    assert false <= 1


def test_targets_three_doppler_bins_apart_are_two(rng):
    samples = complex_noise(rng, (CELLS, 32))
    samples[80] += 10 * steering(32, [0.1, 0.1 + 3 / 32]) @ [1, 1j]
    assert len(detect(samples, pfa=1e-7).targets) == 2
