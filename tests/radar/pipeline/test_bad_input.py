"""Bad input gets a right answer, or a message that names the cause."""

import numpy as np
import pytest

from rfsense import InputError, radar
from rfsense.signals.noise import complex_noise

AXES = "range,pulse,antenna"
CUBE = complex_noise(np.random.default_rng(0), (400, 8, 3))
WITH_NAN = np.where(np.arange(400)[:, None, None] == 7, np.nan, CUBE)


@pytest.mark.parametrize(
    ("samples", "options", "cause"),
    [
        (CUBE, {"axes": None}, "name its axes"),
        (CUBE, {"axes": "range,pulse"}, "does not fit an array of shape"),
        (CUBE, {"axes": "range,pulse,pulse"}, "twice"),
        (CUBE, {"axes": "range,plse,antenna"}, "did you mean 'pulse'"),
        (CUBE, {"axes": "pulse,range,antenna"}, "too few training vectors.*check `axes"),
        (CUBE[:15], {}, "too few training vectors"),
        (CUBE, {"processing": radar.Processing(training_cells=10)}, "too few for 24 dimensions"),
        (CUBE, {"processing": radar.Processing(training_cells=900)}, "too few training vectors"),
        (CUBE[..., [0, 1, 1]], {}, "singular"),
        (np.exp(0.3j * np.arange(4000)), {"axes": "pulse"}, "no noise"),
        (CUBE.real, {}, "real-valued"),
        (CUBE.real + 0j, {}, "real-valued"),
        (CUBE.real * (1 + 1j), {}, "real-valued"),
        (WITH_NAN, {}, r"\[7, 0, 0\] is NaN"),
        (CUBE * 0, {}, "every sample is zero"),
        (CUBE, {"cpi": 9}, "`cpi"),
        (CUBE, {"cpi": 0}, "`cpi"),
        (np.ones((2, 40_000), complex), {"axes": "range,pulse"}, "32,768"),
        (CUBE, {"pfa": 0}, "`pfa"),
        (CUBE, {"pfa": 1}, "`pfa"),
        (CUBE, {"false_alarms_per_hour": 1}, "`prf"),
        (CUBE, {"method": "kely"}, "did you mean 'kelly'"),
        (CUBE, {"training": CUBE[..., :1]}, "antennas"),
        (CUBE, {"training": CUBE[:, :4]}, "`training"),
        (CUBE, {"training": WITH_NAN}, "`training.*NaN"),
        (CUBE, {"radar": radar.Radar(transmitters=2)}, "`transmitters"),
        (CUBE, {"radar": radar.Radar(waveform=np.ones(500))}, "waveform"),
        (CUBE, {"method": "ca-cfar", "interferers": [radar.Interferer(0.1)]}, "`interferer"),
        (CUBE[..., :1], {"interferers": [radar.Interferer(0.1, 0.1)]}, "`interferer"),
    ],
)
def test_the_message_names_the_cause(samples, options, cause):
    with pytest.raises(InputError, match=cause):
        radar.detect(samples, **{"axes": AXES, **options})


@pytest.mark.parametrize("pulses", [8, 32])
@pytest.mark.parametrize("dead", [np.s_[:, :, 1], np.s_[:, 2]])
def test_dead_channels_are_left_out(pulses, dead):
    target = radar.Target(range=50, doppler=0.375, spatial_frequency=-0.25, snr_db=30)
    samples = radar.simulate(300, pulses, 4, targets=[target], seed=0).samples
    samples[dead] = 0
    result = radar.detect(samples, AXES, pfa=1e-2)
    best = result.targets[0]
    assert (best.range, best.doppler, best.spatial_frequency) == (50, 0.375, -0.25)
    assert 0.7 < len(result.detections) / result.expected_false_alarms < 1.4
    assert "dead channels" in result.warnings[0]


@pytest.mark.parametrize("pulses", [8, 32])
@pytest.mark.parametrize(("offset", "noise_power"), [(0, 1e-3), (30 + 30j, 0)])
def test_an_antenna_that_is_stuck_or_holds_only_faint_noise_is_left_out(rng, pulses, offset, noise_power):
    target = radar.Target(range=50, doppler=0.375, spatial_frequency=-0.25, snr_db=30)
    samples = radar.simulate(300, pulses, 4, targets=[target], seed=0).samples
    samples[..., 1] = offset + noise_power**0.5 * complex_noise(rng, (300, pulses))
    result = radar.detect(samples, AXES)
    best = result.targets[0]
    assert (best.range, best.doppler, best.spatial_frequency) == (50, 0.375, -0.25)
    assert result.warnings[0].endswith("left out: antennas [1]")


@pytest.mark.parametrize("axes", ["range,pulse", "pulse"])
def test_blank_cells_are_neither_tested_nor_trained_on(axes):
    samples = radar.simulate(3000, 8, targets=[radar.Target(range=502, snr_db=30)], seed=0).samples
    samples[:500] = 0
    result = radar.detect(samples.ravel() if axes == "pulse" else samples, axes, pfa=1e-2)
    assert result.tests == 2500 * 16
    assert result.targets[0].range + result.targets[0].block == 502
    assert 0.7 < len(result.detections) / result.expected_false_alarms < 1.4
    assert "500 cells hold only zeros" in result.warnings[0]


def test_swapped_axes_that_still_fit_are_noticed():
    samples = radar.simulate(256, 256, clutter=radar.Clutter(spread=0.01), seed=0).samples
    assert "check the order of `axes" in radar.detect(samples, "pulse,range", cpi=8).warnings[0]


def test_a_tiny_pfa_still_finds_a_strong_target():
    scene = radar.simulate(targets=[radar.Target(range=9, doppler=0.4, snr_db=40)], seed=0)
    assert [target.range for target in radar.detect(scene.samples, scene.axes, pfa=1e-15).targets] == [9]
