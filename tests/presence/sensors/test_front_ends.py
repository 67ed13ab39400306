import numpy as np
import pytest

from rfsense.core.errors import InputError
from rfsense.presence import Layout, Person, Walk, detect, simulate
from rfsense.signals.noise import complex_noise

RATES = {"cw": 200, "fmcw": 20, "csi": 100}


def look(sensor, *people, seed=0, duration_s=45):
    scene = simulate(people, duration_s=duration_s, frame_rate=RATES[sensor], sensor=sensor, seed=seed)
    return detect(scene.samples, scene.frame_rate, sensor=sensor, layout=Layout(bin_length=scene.bin_length))


@pytest.mark.parametrize("sensor", RATES)
@pytest.mark.parametrize("seed", range(2))
def test_each_sensor_finds_one_breather_and_an_empty_room(sensor, seed):
    (found,) = look(sensor, Person(1.8, 17, snr_db=25, unevenness=0.15), seed=seed).detections
    assert found.breaths_per_minute == pytest.approx(17, abs=1.5)
    assert (found.range_bin, found.range_m) == (
        (30, pytest.approx(1.8, abs=0.03)) if sensor == "fmcw" else (None, None)
    )
    assert look(sensor, seed=seed).status == "not-detected"


@pytest.mark.parametrize("sensor", RATES)
def test_each_sensor_finds_a_walker(sensor):
    (found,) = look(sensor, Person(1, snr_db=25, walk=Walk(3, 0.3)), duration_s=20).detections
    assert (found.evidence, found.breaths_per_minute) == ("motion", None)


def test_a_vector_is_cw_and_has_no_range_to_choose():
    samples = simulate([Person(snr_db=20)], frame_rate=2000, sensor="cw", seed=1).samples
    assert [
        (r.sensor, round(r.detections[0].breaths_per_minute))
        for r in (detect(samples, 2000), detect(samples[None], 2000))
    ] == [("cw", 15)] * 2
    with pytest.raises(InputError, match="no range"):
        detect(samples, 2000, within=(0, 1))


def test_fmcw_antennas_in_any_order_and_at_any_angle():
    chirps = simulate([Person(1.8, snr_db=20)], sensor="fmcw", seed=2).samples - 2048
    cube = np.stack([chirps, -chirps], axis=2)
    (found,) = detect(cube, 20, sensor="fmcw", layout=Layout(axes="frame,chirp,antenna,sample")).detections
    assert found.range_bin == 30
    with pytest.raises(InputError, match="give `sensor`"):
        detect(cube, 20)


def hum(rng, height, gains=1):
    return (
        300 * (np.arange(60) == 1)
        + complex_noise(rng, (600, 60))
        + height * np.sin(2 * np.pi * 0.4 * np.arange(600)[:, None] / 20) * gains
    )


@pytest.mark.parametrize("height", [0.1, 1, 30])
def test_hum_is_nobody_and_hides_nobody(rng, height):
    for gains in (1, rng.uniform(0.5, 1.5, 60), np.exp(2j * np.pi * rng.random(60))):
        frames = hum(rng, height, gains)
        assert detect(frames, 20).status == "not-detected"
        frames[:, 33] += np.sin(2 * np.pi * 0.22 * np.arange(600) / 20)
        assert [
            (found.range_bin, round(found.breaths_per_minute)) for found in detect(frames, 20).detections
        ] == [(33, 13)]
    assert "hum" in detect(hum(rng, 1), 20).warnings[0]


def test_a_person_whose_echo_spans_every_bin_is_not_hum(rng):
    frames = hum(rng, 5, np.exp(-0.5 * ((np.arange(60) - 25) / 22) ** 2))[:, ::4]
    assert detect(frames, 20).present


@pytest.mark.parametrize("bins", [8, 12])
def test_a_strong_breather_in_a_short_window_or_a_reverberant_room_is_not_hum(rng, bins):
    chest = 30 * np.exp(0.6j * np.sin(2 * np.pi * 0.25 * np.arange(600) / 20))[:, None]
    for shape in (np.exp(-0.5 * ((np.arange(bins) - bins / 2) / 2.2) ** 2), complex_noise(rng, (5 * bins,))):
        frames = chest * shape + complex_noise(rng, (600, len(shape)))
        assert detect(frames, 20, fixed=True).status != "not-detected"


@pytest.mark.parametrize("height", [0.3, 2, 30])
def test_uneven_hum_is_no_person_and_hides_nobody(rng, height):
    place = np.arange(60) / 60
    for gains in (
        complex_noise(rng, (60,)),
        0.3 + 2 * place,
        2 * np.exp(-2 * place),
        1 + 0.6 * np.sin(12 * place),
    ):
        frames = hum(rng, height, gains)
        assert not detect(frames, 20).present
        frames[:, 33] += 2 * np.sin(2 * np.pi * 0.22 * np.arange(600) / 20)
        assert [found.range_bin for found in detect(frames, 20).detections] == [33]


def test_multipath_that_starts_at_the_person_and_fades_is_not_hum(rng):
    shape = complex_noise(rng, (60,)) * np.exp(-np.arange(60) / 30) * (np.arange(60) > 6)
    assert detect(hum(rng, 20, shape), 20).present


@pytest.mark.parametrize("delay_spread", [0.1, 4])
def test_antennas_whose_gains_step_separately_show_nobody_and_hide_nobody(rng, delay_spread):
    tones, time = np.arange(30) / 30, np.arange(800)[:, None, None] / 20

    def path(turns=0):
        return complex_noise(rng, (3, 1)) * np.exp(
            2j * np.pi * (rng.uniform(0, delay_spread) * tones + turns)
        )

    for chance in (0.003, 0.01, 0.05):
        gains = 1.25 ** ((rng.random((800, 3, 1)) < chance).cumsum(axis=0) % 2)
        channel = sum(path() for _ in range(6)) + 0.05 * complex_noise(rng, (800, 3, 30))
        assert not detect(channel * gains, 20, sensor="csi").present
        chest = 0.2 * path(0.08 * np.sin(2 * np.pi * 0.3 * time))
        (found,) = detect((channel + chest) * gains, 20, sensor="csi").detections
        assert found.breaths_per_minute == pytest.approx(18, abs=1)


def test_a_steady_breather_whose_echo_fills_a_finely_stepped_window_is_not_hum(rng):
    for height in (1, 30):
        assert detect(
            hum(rng, height, np.exp(-0.5 * ((np.arange(60) - 33) / 17) ** 2)), 20, fixed=True
        ).present


@pytest.mark.parametrize(("name", "sensor"), [("csi", "csi"), ("CSI_data", "csi"), ("scsi", "pulsed")])
def test_an_array_that_is_named_as_channel_estimates_is_taken_for_them(tmp_path, name, sensor):
    samples = simulate([Person(snr_db=25)], sensor="csi", seed=1).samples
    np.savez(tmp_path / "link.npz", **{name: samples}, frame_rate=20)
    assert detect(tmp_path / "link.npz").sensor == sensor
