import numpy as np
import pytest

from rfsense import InputError, radar


def power(samples, **options):
    return np.mean(abs(samples) ** 2, **options)


def test_clutter_has_its_power_spectrum_and_edge():
    clutter = radar.Clutter(kind="gaussian", cnr_db=30, doppler=0.1, spread=0.04, edge=2000, edge_db=20)
    near, far = np.split(radar.simulate(4000, 16, clutter=clutter, seed=0).samples, 2)
    assert (power(near), power(far)) == pytest.approx((1e3, 1e5), rel=0.05)
    for lag in (1, 5, 15):
        expected = np.exp(2j * np.pi * 0.1 * lag - 2 * (np.pi * 0.04 * lag) ** 2)
        assert np.mean(far[:, lag:] * far[:, :-lag].conj()) / 1e5 == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize(
    ("kind", "shape", "kurtosis"), [("gaussian", 1, 2), ("k", 0.5, 6), ("student", 6, 2.5)]
)
def test_clutter_is_as_spiky_as_its_shape(kind, shape, kurtosis):
    samples = radar.simulate(
        40_000, 4, clutter=radar.Clutter(kind=kind, shape=shape, cnr_db=40), seed=0
    ).samples
    assert power(samples**2) / power(samples) ** 2 == pytest.approx(kurtosis, rel=0.08)


def test_the_ridge_and_the_jammer_lie_where_asked():
    clutter = radar.Clutter(spread=0.005, ridge=1, cnr_db=30)
    ridge = power(np.fft.fft2(radar.simulate(100, 16, 16, clutter=clutter, seed=0).samples), axis=0)
    assert np.array_equal(ridge.argmax(axis=0), np.arange(16))
    jammed = radar.simulate(100, 16, 8, clutter=None, jammers=[radar.Jammer(0.25, 30)], seed=0).samples
    assert power(np.fft.fft(jammed), axis=(0, 1))[2] == pytest.approx(64 * 1000, rel=0.1)


@pytest.mark.parametrize(("swerling", "variance"), [(0, 0), (1, 1), (2, 1 / 8), (3, 1 / 2), (4, 1 / 16)])
def test_targets_fluctuate_by_their_swerling_case(swerling, variance):
    scene = radar.simulate(
        1, 80_000, clutter=None, targets=[radar.Target(snr_db=60, swerling=swerling)], seed=0
    )
    energy = 8 * power(scene.samples.reshape(-1, 8), axis=1) / 1e6
    assert (energy.mean(), energy.var()) == pytest.approx((1, variance), rel=0.08, abs=1e-3)


@pytest.mark.parametrize("name", radar.PAPER_SCENES)
def test_the_papers_scenes_can_be_detected_in(name):
    scene = radar.simulate_paper_scene(name, trials=60, snr_db=25, seed=0)
    result = radar.detect(
        scene.samples, scene.axes, cpi=scene.cpi, pfa=1e-2, interferers=[radar.Interferer(0)]
    )
    blocks = {target.block for target in result.targets if target.range == scene.truth["test_cell"]}
    assert len(blocks & set(scene.truth["target_blocks"])) > 25


@pytest.mark.parametrize(
    "make",
    [
        lambda: radar.simulate(10**6, 10**4),
        lambda: radar.simulate(10, 16, cpi=5),
        lambda: radar.simulate(10, targets=[radar.Target(range=10)]),
        lambda: radar.simulate(targets=[radar.RandomTargets(-1)]),
        lambda: radar.simulate_paper_scene("homogeneous", 0),
        lambda: radar.Target(doppler=156),
        lambda: radar.Target(swerling=5),
        lambda: radar.Clutter(kind="student", shape=1),
    ],
)
def test_impossible_scenes_are_refused(make):
    with pytest.raises(InputError):
        make()
