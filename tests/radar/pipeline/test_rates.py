"""The achieved false-alarm rate, over the requested one."""

import numpy as np
import pytest

from rfsense import radar
from rfsense.radar.methods import METHODS
from rfsense.signals.noise import complex_noise
from rfsense.stats.calibration.scene import fit_tail


def ratio(result, pfa):
    return np.sum(result.detections.columns()["p_value"] < pfa) / (pfa * result.tests)


@pytest.mark.parametrize("cpi", [8, 16])
@pytest.mark.slow
def test_the_rate_holds_on_every_ipix_series(data, cpi):
    files = sorted((data / "ipix").glob("*_clutter.npy"))
    assert len(files) >= 4
    results = [radar.detect(file, "pulse", cpi=cpi, pfa=1e-2) for file in files]
    for pfa in (1e-2, 1e-3):
        ratios = np.array([ratio(result, pfa) for result in results])
        assert np.all((ratios > 0.5) & (ratios < 2)), ratios
        assert 0.8 < np.median(ratios) < 1.25
    for result in results:
        _, counts = np.unique(result.detections.columns()["doppler"], return_counts=True)
        assert counts.max() < 3 * 1e-2 * result.blocks


@pytest.mark.parametrize(("cnr_db", "spread"), [(10, 0.07), (30, 0.03), (50, 0.07)])
@pytest.mark.slow
def test_the_rate_holds_in_spiky_clutter_over_noise(cnr_db, spread):
    clutter = radar.Clutter(kind="k", shape=0.5, cnr_db=cnr_db, spread=spread, doppler=0.1)
    scene = radar.simulate(4096, 512, cpi=8, clutter=clutter, seed=cnr_db)
    result = radar.detect(scene.samples, scene.axes, cpi=8, pfa=1e-2)
    for pfa in (1e-2, 1e-3, 1e-4, 1e-5):
        assert 0.5 < ratio(result, pfa) < 2


@pytest.mark.parametrize("kind", ["gaussian", "k"])
def test_the_rate_holds_across_edges(kind):
    clutter = radar.Clutter(kind=kind, cnr_db=15, edge=64, edge_db=20)
    scene = radar.simulate(128, 2048, cpi=8, clutter=clutter, seed=1)
    result = radar.detect(scene.samples, scene.axes, cpi=8, pfa=1e-2)
    assert 0.8 < ratio(result, 1e-2) < 1.25
    assert 0.5 < ratio(result, 1e-3) < 2


@pytest.mark.slow
def test_the_rate_holds_in_scenes_too_small_to_recalibrate(rng):
    results = [radar.detect(complex_noise(rng, (128, 8)), "range,pulse", pfa=1e-2) for _ in range(60)]
    assert 0.7 < np.mean([ratio(result, 1e-2) for result in results]) < 1.3


@pytest.mark.parametrize("method", [name for name in METHODS if name != "constrained-glrt"])
@pytest.mark.parametrize("shape", [(3000, 8, 1), (150, 24, 3)])
def test_every_method_holds_its_rate_in_gaussian_noise(rng, method, shape):
    result = radar.detect(complex_noise(rng, shape), "range,pulse,antenna", pfa=1e-2, method=method)
    assert 0.75 < ratio(result, 1e-2) < 1.3
    assert result.basis == ("exact" if METHODS[method].exact else "calibrated")
    assert not result.warnings


def test_the_constrained_glrt_finds_a_target():
    scene = radar.simulate(80, 4, clutter=None, targets=[radar.Target(range=30, snr_db=35)], seed=0)
    result = radar.detect(scene.samples, scene.axes, method="constrained-glrt", pfa=1e-3)
    assert (result.targets[0].range, result.targets[0].doppler) == (30, 0.25)
    assert len(result.targets) < 5


def test_kelly_is_exact_with_as_few_training_cells_as_channels(rng):
    few = radar.Processing(training_cells=8)
    result = radar.detect(
        complex_noise(rng, (8000, 8)), "range,pulse", pfa=1e-2, method="kelly", processing=few
    )
    assert 0.8 < ratio(result, 1e-2) < 1.2


def test_a_method_that_does_not_suit_the_clutter_is_not_silent():
    scene = radar.simulate(4096, 8, clutter=radar.Clutter(shape=0.5, cnr_db=50), seed=0)
    result = radar.detect(scene.samples, scene.axes, method="amf")
    assert "false-alarm rate may be off" in result.warnings[0]


def test_recalibration_straightens_each_row_and_ignores_a_group_of_targets(rng):
    evidence = rng.exponential(size=(4, 1, 100_000)).astype(np.float32) * np.float32(
        [[[1]], [[1.8]], [[1]], [[1]]]
    )
    evidence[2, 0, :3000] = rng.normal(13, 4, 3000)
    evidence[3, 0, :3000] = rng.normal(60, 4, 3000)
    corrected = fit_tail(evidence, 100_000).correct(evidence)[:, 0, 3000:]
    assert np.mean(corrected > np.log(1e3), axis=1) == pytest.approx(1e-3, rel=0.5)


@pytest.mark.parametrize("gain", [1, 0.03, 1000])
def test_the_rate_holds_with_a_training_recording_of_any_gain(gain):
    clutter = radar.Clutter(shape=1, cnr_db=30)
    test, training = (radar.simulate(1, 65_536, clutter=clutter, seed=seed).samples for seed in (1, 2))
    result = radar.detect(test, training=training[:50_000] * gain, pfa=1e-2)
    assert 0.7 < ratio(result, 1e-2) < 1.4
    assert 0.5 < ratio(result, 1e-3) < 2
    assert not result.warnings


@pytest.mark.slow
def test_training_on_another_minute_of_sea_holds_the_rate(data):
    for file in sorted((data / "ipix").glob("*_clutter.npy")):
        halves = np.split(np.load(file), 2)
        for test, training in (halves, halves[::-1]):
            result = radar.detect(test, training=training, pfa=1e-2)
            assert 0.4 < ratio(result, 1e-2) < 1.3
            assert 0.3 < ratio(result, 1e-3) < 2.5


@pytest.mark.parametrize("change", [{"doppler": 0.09}, {"doppler": 0.15}, {"spread": 0.06}, {"cnr_db": 36}])
def test_training_that_has_gone_stale_is_set_aside(change):
    then = {"kind": "gaussian", "doppler": 0.07, "spread": 0.04, "cnr_db": 26}
    training, test = (
        radar.simulate(1, 32_768, clutter=radar.Clutter(**each), seed=n).samples
        for n, each in enumerate((then, then | change))
    )
    result = radar.detect(test, training=training, pfa=1e-2)
    assert 0.7 < ratio(result, 1e-2) < 1.3
    assert "the clutter has changed" in result.warnings[0]


@pytest.mark.parametrize("dopplers", [(-0.25,), (-0.25, 0.37)])
@pytest.mark.parametrize("blocks", [np.s_[:], np.s_[1000:1500]], ids=["always", "a while"])
def test_fresh_training_finds_targets_that_stay(dopplers, blocks):
    clutter = radar.Clutter(kind="gaussian", doppler=0.07, spread=0.04, cnr_db=26)
    training, test = (
        radar.simulate(1, 32_768, clutter=clutter, seed=n).samples.reshape(-1, 8) for n in (0, 1)
    )
    test[blocks] += sum(8 * np.exp(2j * np.pi * doppler * np.arange(8)) for doppler in dopplers)
    found = radar.detect(test.ravel(), training=training.ravel(), pfa=1e-3).targets.columns()
    assert np.isin(np.arange(4096)[blocks], found["block"][found["doppler"] == -0.25]).mean() > 0.9


@pytest.mark.parametrize("frames", [200, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", ["edge", "slope", "shear"])
def test_the_rate_holds_in_the_worst_cells(kind, frames):
    smooth = radar.Clutter(kind="gaussian", cnr_db=90, spread=0.04)
    speckle = radar.simulate(200 * 256, 8, clutter=smooth, seed=0).samples.reshape(200, 256, 8) / 10**4.5
    cell = np.arange(256)[:, None]
    gain, worst = {
        "edge": (np.where(cell < 128, 10, 100), 128),
        "slope": (10 * (280 / (cell + 24)) ** 2, 0),
        "shear": (20 * np.exp(2j * np.pi * 0.001 * cell * np.arange(8)), 0),
    }[kind]
    cube = speckle * gain + complex_noise(np.random.default_rng(1), speckle.shape)
    parts = (radar.detect(part, "frame,range,pulse", pfa=1e-3) for part in np.split(cube, 200 // frames))
    cells = np.concatenate([part.detections.columns()["range"] for part in parts])
    assert np.sum((cells >= worst) & (cells < worst + 8)) < 2 * 1e-3 * 200 * 8 * 16


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dartmouth30_clutter", "dartmouth_hi_clutter", "grimsby214317_vv_clutter"])
def test_an_empty_sea_is_quiet_at_the_default_rate(data, name):
    for cpi in (8, 16, 20, 32, 64):
        assert len(radar.detect(data / "ipix" / f"{name}.npy", cpi=cpi).targets) <= 2


@pytest.mark.slow
@pytest.mark.parametrize(("ranges", "pulses", "spread"), [(100, 32, 0.05), (256, 8, 0.15), (128, 512, 0.01)])
def test_small_scenes_of_mildly_spiky_clutter_are_quiet(ranges, pulses, spread):
    clutter = radar.Clutter(kind="student", shape=3, cnr_db=30, spread=spread)
    scenes = (
        radar.simulate(ranges, pulses, clutter=clutter, seed=seed) for seed in range(2000 // pulses // 4 + 2)
    )
    results = [radar.detect(scene.samples, scene.axes, pfa=1e-7) for scene in scenes]
    assert sum(len(result.targets) for result in results) <= 1


def test_clutter_that_has_come_since_training_is_no_target():
    training = radar.simulate(500, 16, clutter=None, seed=0).samples
    rain = radar.simulate(
        500, 16, clutter=radar.Clutter(cnr_db=14, doppler=0.3, spread=0.005), seed=1
    ).samples
    result = radar.detect(rain, "range,pulse", training=training)
    assert not result.targets and "the clutter has changed" in result.warnings[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dartmouth30_clutter", "dartmouth_hi_clutter", "grimsby214317_vv_clutter"])
def test_a_few_long_blocks_of_empty_sea_are_quiet(data, name):
    test, training = np.split(np.load(data / "ipix" / f"{name}.npy"), 2)
    for cpi in (128, 1024):
        targets = radar.detect(test, cpi=cpi, training=training, pfa=1e-3 / (2 * cpi)).targets
        assert len({target.block for target in targets}) <= 1
