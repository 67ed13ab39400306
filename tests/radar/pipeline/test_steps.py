"""The pipeline's steps: layout, windows, front ends, interferers, peaks and streaming."""

import json
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from rfsense import radar
from rfsense.radar.hits import HIT
from rfsense.radar.pipeline import segments
from rfsense.radar.pipeline.peaks import find_peaks
from rfsense.radar.pipeline.windows import Window
from rfsense.signals.noise import complex_noise
from rfsense.signals.steering_vectors import steering

TARGET = radar.Target(range=77, doppler=-0.25, spatial_frequency=0.125, snr_db=35)


def places(result):
    return [(d.range, d.block, d.doppler, d.spatial_frequency) for d in result.detections]


@pytest.fixture(scope="module")
def cube():
    return radar.simulate(200, 8, 4, targets=[TARGET], seed=5).samples


@given(st.integers(2, 40), st.integers(0, 4), st.integers(1, 4), st.integers(1, 4), st.integers(30, 400))
def test_windows_keep_their_size_spacing_and_guards_up_to_the_ends(count, guard, spacing, shared, cells):
    near = Window(count, guard, spacing, shared)
    assume(near.fits(cells))
    for window in (near, near.spread_over(cells)):
        members = window.members(cells)
        index = window.around(members[:, 0], cells)
        assert set(members.ravel()) == set(range(cells))
        assert index.shape[1] == count and index.min() >= 0 and index.max() < cells
        assert np.diff(index).min() >= min(spacing, 2 * guard + 2)
        assert abs(index[:, None] - members[:, :, None]).min() > guard


def test_the_order_of_axes_does_not_matter(cube):
    expected = places(radar.detect(cube, "range,pulse,antenna", pfa=1e-3))
    assert places(radar.detect(cube.transpose(2, 0, 1), ["antenna", "range", "pulse"], pfa=1e-3)) == expected
    assert places(radar.detect(cube[:, None], "Range, Pulses, Antenna", pfa=1e-3)) == expected


def test_frames_are_blocks(cube):
    joined = radar.detect(cube, "range,pulse,antenna", cpi=4, pfa=1e-3)
    framed = radar.detect(np.stack(np.split(cube, 2, axis=1)), "frame,range,pulse,antenna", pfa=1e-3)
    assert places(framed) == places(joined) != []


@pytest.mark.parametrize("scale", [1e-12, 1e12])
@pytest.mark.parametrize("options", [{}, {"processing": radar.Processing(beams=2)}, {"method": "os-cfar"}])
def test_the_scale_does_not_matter(cube, scale, options):
    plain, scaled = (
        radar.detect(x, "range,pulse,antenna", pfa=1e-3, **options) for x in (cube, cube * scale)
    )
    assert places(scaled) == places(plain)
    assert scaled.targets[0].statistic == pytest.approx(plain.targets[0].statistic, rel=1e-3)


def test_few_range_cells_train_along_time():
    scene = radar.simulate(6, 4096, cpi=8, targets=[radar.Target(range=4, block=300, doppler=-0.375)], seed=0)
    result = radar.detect(scene.samples, scene.axes, cpi=8)
    assert result.setup.train_along == "time"
    assert (result.targets[0].range, result.targets[0].block, result.targets[0].doppler) == (4, 300, -0.375)


@pytest.mark.slow
def test_a_long_file_streams_and_threads_change_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_TESTS", 1 << 15)
    targets = [
        radar.Target(range=r, block=b, doppler=0.375, snr_db=30) for r, b in [(0, 0), (2999, 39), (1500, 7)]
    ]
    scene = radar.simulate(3000, 640, cpi=8, targets=targets, seed=0)
    np.save(tmp_path / "long.npy", scene.samples)
    steps = []
    two = radar.detect(scene.samples, scene.axes, cpi=8, jobs=2, progress=lambda *step: steps.append(step))
    tracemalloc.start()
    one = radar.detect(tmp_path / "long.npy", scene.axes, cpi=8, jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < scene.samples.nbytes * 0.7
    assert one.detections == two.detections
    assert {(t.range, t.block) for t in one.targets[:3]} == {(t.range, t.block) for t in targets}
    assert steps[-1] == (80, 80)


def test_pulse_compression_is_a_correlation(rng):
    echoes, pulse = complex_noise(rng, (3, 100)), complex_noise(rng, 17)
    expected = [np.correlate(row, pulse / np.linalg.norm(pulse)) for row in echoes]
    assert np.allclose(radar.compress_pulses(echoes.T, pulse, axis=0).T, expected)


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize(("chirps", "transmitters", "receivers"), [(32, 2, 4), (4, 3, 2)])
def test_a_mover_at_a_known_angle_under_time_multiplexed_transmitters(
    rng, chirps, transmitters, receivers, real
):
    """The beat signal is built from the geometry: each transmitter sees the target a little further on."""
    carrier, slope, rate, interval, light = 77e9, 30e12, 10e6, 120e-6, 299_792_458
    distance, speed, angle = 9.76, 6.1, np.deg2rad(30)
    element = np.arange(transmitters * receivers)
    sent = (np.arange(chirps)[:, None] + element // receivers / transmitters) * interval
    phase = 2 * carrier / light * speed * sent + element / 2 * np.sin(angle)
    beat = 2 * slope * distance / light * np.arange(256) / rate
    frame = 0.3 * np.exp(2j * np.pi * (phase[..., None] + beat)) + complex_noise(rng, (*phase.shape, 256))
    known = {"chirp_slope": slope, "prf": 1 / interval, "center_frequency": carrier, "element_spacing": 0.5}

    def targets(transmitters):
        parameters = radar.Radar(transmitters=transmitters, **known)
        samples = frame.real if real else frame
        return radar.detect(samples, "chirp,antenna,sample", radar=parameters, sample_rate=rate).targets

    best = targets(transmitters)[0]
    assert (best.range_m, best.velocity_m_s) == pytest.approx((distance, speed), abs=0.06)
    assert best.angle_deg == pytest.approx(30, abs=1)  # the grid's step is 8 to 11 degrees
    assert all(abs(target.angle_deg - 30) > 4 for target in targets(1)[:1])


@pytest.mark.parametrize("pulses", [8, 32])
@pytest.mark.parametrize("known", [(0.1, 0.3), (None, 0.3), (0.1, None), (0.125, 0.25)])
@pytest.mark.slow
def test_a_known_interferer_is_ignored_even_in_the_targets_cell(rng, pulses, known):
    samples = radar.simulate(200, pulses, 4, clutter=None, targets=[TARGET], seed=1).samples
    in_time = complex_noise(rng, pulses) if known[0] is None else steering(pulses, known[0])
    in_space = complex_noise(rng, 4) if known[1] is None else steering(4, known[1])
    samples[[20, 77]] += 1000 * np.outer(in_time, in_space)
    result = radar.detect(samples, "range,pulse,antenna", interferers=[radar.Interferer(*known)])
    assert {target.range for target in result.targets} == {77}
    assert (result.targets[0].doppler, result.targets[0].spatial_frequency) == (-0.25, 0.125)
    assert places(radar.detect(samples, "range,pulse,antenna")) != places(result)


def test_peaks_are_the_local_maxima(rng):
    from scipy.ndimage import maximum_filter

    evidence = rng.exponential(size=(3, 40, 8, 6)).astype(np.float32)
    evidence[evidence < 3] = 0
    block, cell, doppler, angle = np.nonzero(evidence)
    hits = np.zeros(len(block), HIT)
    hits["block"], hits["range"], hits["steering"] = block, cell, doppler * 6 + angle
    hits["evidence"] = evidence[evidence > 0]
    highest = maximum_filter(evidence, (1, 5, 5, 5), mode=("constant", "constant", "wrap", "wrap"))
    expected = evidence[(evidence == highest) & (evidence > 0)]
    assert np.array_equal(hits["evidence"][find_peaks(hits, hits["evidence"], (8, 6), 2)], expected)


def test_the_quick_json_is_the_plain_one(cube):
    parameters = radar.Radar(prf=1e3, center_frequency=1e9, element_spacing=0.3, bin_length=15)
    result = radar.detect(cube, "range,pulse,antenna", pfa=0.9, radar=parameters)
    assert len(result.detections) > 1 << 14
    assert json.loads(result.to_json()) == result.to_dict()
    assert {d.angle_deg is None for d in result.detections[:500]} == {True, False}
    assert result.detections[-1] == list(result.detections)[-1]


def test_a_result_pickles(cube):
    result = radar.detect(cube, "range,pulse,antenna", pfa=1e-3)
    copy = pickle.loads(pickle.dumps(result))
    assert copy.to_json() == result.to_json()
    assert np.array_equal(copy.overview.exceedances(), result.overview.exceedances())


def test_false_alarms_per_hour_count_every_test(cube):
    result = radar.detect(cube, "range,pulse,antenna", false_alarms_per_hour=90, radar=radar.Radar(prf=800))
    assert result.expected_false_alarms * 3600 / (8 / 800) == pytest.approx(90)
