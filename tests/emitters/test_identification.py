import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.io import savemat
from scipy.signal import lfilter, resample

import rfsense
from rfsense import emitters, spectrum
from rfsense.core.errors import InputError
from rfsense.recordings import write_recording
from rfsense.signals import complex_noise, gmsk, ofdm


def capture(rng, records, gap=4000):
    """The records as bursts in one stream, with as much noise between them as they have."""
    stream = np.r_[np.pad(records, ((0, 0), (gap, 0))).ravel(), np.zeros(gap)]
    return stream + complex_noise(rng, len(stream), 0.063) * (stream == 0)


def test_known_transmitters_are_named_and_a_stranger_is_not(scene, known):
    for name, recordings in scene.recordings.items():
        result = emitters.identify(known, recordings[4], scene.sample_rate)
        expected = None if name == "tx4" else name
        assert [result.emitter, *(burst.emitter for burst in result.bursts)] == [expected] * 6
        assert (
            max(result.scores.values())
            == result.scores[result.nearest]
            == pytest.approx(np.log(result.p_value))
        )
        assert result.warnings == ()


def test_a_model_at_chance_names_nobody(scene):
    records = emitters.simulate(transmitters=1, recordings=9, records=5, samples=2000).samples[0]
    enrolled = emitters.enroll({"a": list(records[:4]), "b": list(records[4:8])})
    result = emitters.identify(enrolled, records[8])
    assert {(each.status, each.emitter) for each in (result, *result.bursts)} == {("unsure", None)}
    assert "a, b will mostly be unsure" in enrolled.warnings[0]


def test_a_single_transmitter_is_named_once_its_drift_is_known(scene):
    own, other = scene.recordings["tx1"], scene.recordings["tx2"]
    often, once = emitters.enroll({"a": own[:4]}), emitters.enroll({"a": own[0]})
    assert [emitters.identify(often, x).status for x in (own[4], other[0])] == ["known", "unknown"]
    assert emitters.identify(once, own[0]).status == "unsure"


@pytest.mark.slow
def test_twelve_real_strangers(data):
    known = emitters.enroll(data / "intel-csi" / "known")
    statuses = [
        emitters.identify(known, file).status for file in (data / "intel-csi").glob("strangers/*.npy")
    ]
    assert statuses.count("known") == 0
    assert statuses.count("unknown") >= 8


@pytest.mark.slow
def test_a_learnt_template_survives_saving_and_adding(tmp_path):
    scene = emitters.simulate(
        transmitters=3, recordings=4, records=4, samples=900, waveform="chirp", preamble=512
    )
    known = {name: own[:3] for name, own in scene.recordings.items()}
    added = {"tx3": known.pop("tx3")}
    enrolled = emitters.enroll(known)
    enrolled.save(tmp_path / "two")
    assert emitters.load_model(tmp_path / "two").stranger_recordings_named == 0
    three = emitters.enroll(added, add_to=tmp_path / "two")
    assert [emitters.identify(three, own[3]).emitter for own in scene.samples] == ["tx1", "tx2", "tx3"]
    no_preamble = scene.samples[0, 3, :, 512:]
    assert emitters.identify(three, no_preamble).status == "unsure"


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_scale_changes_nothing(scene, known, scale):
    for samples in (scene.samples[0, 4], scene.samples[0, 4].ravel()):
        plain, scaled = (emitters.identify(known, samples * np.float32(factor)) for factor in (1, scale))
        assert scaled.scores == pytest.approx(plain.scores, abs=0.01)


def test_bursts_of_two_transmitters_in_one_capture_are_annotated(scene, known, rng, tmp_path):
    stream = capture(rng, np.vstack([scene.samples[0, 4], scene.samples[1, 4, :3], scene.samples[3, 4, :1]]))
    result = emitters.identify(known, stream + 0.3, scene.sample_rate, annotate=tmp_path / "marked")
    assert result.emitter == "tx1"
    assert "also holds bursts of tx2" in result.warnings[0]
    marks = rfsense.open(tmp_path / "marked").sigmf["annotations"]
    assert [mark["core:label"] for mark in marks] == ["tx1"] * 5 + ["tx2"] * 3 + ["unknown"]
    assert [mark["core:sample_start"] for mark in marks] == pytest.approx(4000 + 7000 * np.arange(9), abs=200)


def test_the_bursts_are_the_scanners_events_as_they_are(scene, known, rng):
    fading = np.pad(ofdm(rng, (5, 3000)) * np.linspace(1, 0.3, 3000), ((0, 0), (4000, 1000))).ravel()
    stream = fading + complex_noise(rng, len(fading), 0.03)
    events = spectrum.scan(stream, scene.sample_rate).detections
    bursts = emitters.identify(known, stream, scene.sample_rate).bursts
    assert len(bursts) >= 5
    places = [[(x.start_s, x.end_s, x.low_hz, x.high_hz) for x in own] for own in (bursts, events)]
    np.testing.assert_allclose(*places, atol=0.5 / scene.sample_rate)


def test_a_signal_that_fills_the_capture_is_cut_evenly_though_it_wavers(known, rng):
    swelling = 1 + 0.15 * (np.arange(60000) // 3000 == 7)
    stream = swelling * ofdm(rng, (60000,)) + complex_noise(rng, 60000, 0.01)
    assert [(b.start, b.count) for b in emitters.identify(known, stream).bursts] == [
        (n, 5000) for n in range(0, 60000, 5000)
    ]


def test_a_model_of_the_first_release_names_no_stranger():
    model = emitters.load_model(Path(__file__).parents[1] / "stored" / "0.1.0" / "emitters-hardware.model")
    strangers = emitters.simulate(transmitters=6, recordings=1, records=4, seed=77).samples[:, 0]
    assert {emitters.identify(model, records).status for records in strangers} <= {"unknown", "unsure"}


def test_bursts_are_found_beside_a_louder_signal_that_fills_the_capture(scene, known, rng):
    stream = capture(rng, scene.samples[0, 4])
    steady = 3 * gmsk(rng, stream.shape, 128) * np.exp(2j * np.pi * 0.46 * np.arange(len(stream)))
    result = emitters.identify(known, stream + steady, scene.sample_rate)
    assert [burst.count for burst in result.bursts] == pytest.approx([3000] * 5, abs=100)
    assert result.emitter == "tx1"


@pytest.mark.slow
def test_keyed_sensors_that_swap_places_keep_their_names(rng):
    def record(carrier, echoes):
        keyed = rng.integers(2, size=(6, 100)).repeat(16, axis=1) * np.exp(2j * np.pi * rng.random((6, 1)))
        sent = keyed * np.exp(2j * np.pi * (carrier + rng.normal(0, 1e-5)) * np.arange(1600))
        return lfilter([1, *echoes], 1, sent) + complex_noise(rng, sent.shape, 0.005)

    carriers, places = 0.01 + 3e-4 * np.arange(4), complex_noise(rng, (4, 3), 0.04)
    known = emitters.enroll({f"t{n}": [record(carriers[n], places[n]) for _ in range(4)] for n in range(4)})
    names = [emitters.identify(known, record(carriers[n], places[n - 1])).emitter for n in range(4)]
    assert names == ["t0", "t1", "t2", "t3"]


def test_a_stranger_in_the_same_file_is_reported_and_costs_no_name(scene, known):
    stranger = scene.samples[3, 4, :4]
    nearest = emitters.identify(known, stranger).nearest
    result = emitters.identify(known, np.vstack([scene.recordings[nearest][4], stranger]))
    assert [result.emitter, *(burst.emitter for burst in result.bursts)] == [nearest] * 6 + [None] * 4
    assert "4 of its bursts fit no known" in result.warnings[-1]


def test_a_receiver_that_clips_makes_nobody_a_stranger(scene, known, tmp_path):
    def heard(gain):
        codes = (gain * scene.samples[3, 4, 0]).view(np.float32).clip(-127, 127).round()
        codes.astype(np.int8).tofile(tmp_path / "heard.cs8")
        return emitters.identify(known, tmp_path / "heard.cs8", scene.sample_rate)

    clean, clipped = heard(30), heard(80)
    assert (clean.status, clipped.status) == ("unknown", "unsure")
    assert "clips" in clipped.warnings[-1]


def test_a_file_of_ready_cut_noise_is_not_enrolled(scene, rng):
    enrolled = emitters.enroll({"a": [complex_noise(rng, (5, 3000)), *scene.samples[0, :3]]})
    assert (enrolled.records, "left out a/1: no burst" in enrolled.warnings[-1]) == (15, True)


def test_noise_is_no_signal(scene, known, rng):
    result = emitters.identify(known, complex_noise(rng, 50000) + 0.5, scene.sample_rate)
    assert (result.status, result.emitter, result.bursts) == ("no-signal", None, [])
    assert "no burst" in result.warnings[0]
    quiet = complex_noise(rng, 30000)
    assert "left out a/2: no burst" in emitters.enroll({"a": [scene.samples[0, 0], quiet]}).warnings[-1]
    with pytest.raises(InputError, match=r"no burst.*leaves no recording of b"):
        emitters.enroll({"a": scene.samples[0, 0], "b": quiet})


@pytest.mark.parametrize("shape", [4000, (6, 3000)])
def test_ready_cut_noise_is_no_signal(known, rng, shape):
    assert emitters.identify(known, complex_noise(rng, shape)).status == "no-signal"


@pytest.mark.slow
def test_another_waveform_is_never_a_known_transmitter(data):
    plutos = emitters.enroll(data / "pluto-5g")
    fsk = np.exp(0.15j * np.cumsum(np.random.default_rng(0).choice([-1, 1], (6, 200)).repeat(20, 1), axis=1))
    result = emitters.identify(plutos, fsk, 7.68e6)
    assert [result.emitter, *(burst.emitter for burst in result.bursts)] == [None] * 7
    assert "the model does not fit" in result.warnings[-1]


def test_a_real_receivers_noise_and_spurs_are_no_signal(known, data):
    quiet = rfsense.open(data / "rtl433" / "ec3k_868.3M_250k.cu8").read(1000, 30000)
    assert emitters.identify(known, quiet).status == "no-signal"


def test_a_higher_rate_and_another_tuning_are_undone(scene, tmp_path):
    for name, recordings in list(scene.recordings.items())[:2]:
        for number, records in enumerate(recordings[:4]):
            factor, shift = (1.5, 50e3) if number == 3 else (1, 0)
            faster = resample(records, round(factor * records.shape[1]), axis=1)
            faster = faster * np.exp(
                -2j * np.pi * shift / (factor * scene.sample_rate) * np.arange(faster.shape[1])
            )
            settings = {"sample_rate": factor * scene.sample_rate, "center_frequency": 900e6 + shift}
            write_recording(tmp_path / name / f"{number}.npz", faster, **settings)
    enrolled = emitters.enroll(tmp_path)
    assert enrolled.accuracy == 1
    assert enrolled.separation["carrier_fraction"] > 10
    assert "sample rate was lowered" in enrolled.warnings[0]
    assert emitters.identify(enrolled, tmp_path / "tx2" / "3.npz").emitter == "tx2"


def test_input_that_the_model_does_not_fit_is_refused(scene, known):
    records = scene.samples[0, 4]
    for data, rate, cause in [
        (records, 1e6, "below the model's"),
        (records, 4 * scene.sample_rate, "too wide"),
        (records.real, None, "real samples"),
        (records[:, :52], None, "holds CSI"),
        (records.T, None, "transpose"),
        (records[:, :20], None, "too short"),
    ]:
        with pytest.raises(InputError, match=cause):
            emitters.identify(known, data, rate)
    for pfa in (0, 1):
        with pytest.raises(InputError, match="`pfa`"):
            emitters.identify(known, records, pfa=pfa)
    assert emitters.identify(known, records, pfa=1e-15).emitter == "tx1"


def test_a_transmitter_is_added_to_a_saved_model_without_the_others(scene, known, tmp_path):
    known.save(tmp_path / "three")
    stranger = scene.recordings["tx4"]
    assert (
        emitters.identify(tmp_path / "three", stranger[4]).scores
        == emitters.identify(known, stranger[4]).scores
    )
    four = emitters.enroll({"tx4": stranger[:4]}, add_to=tmp_path / "three", sample_rate=scene.sample_rate)
    assert [emitters.identify(four, own[4]).emitter for own in scene.samples] == ["tx1", "tx2", "tx3", "tx4"]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["csi", "given", "sib"])
def test_other_methods_survive_saving(rng, tmp_path, method):
    ripples = 1 + 0.2 * complex_noise(rng, (2, 1, 1, 52))
    samples = {
        "csi": ripples + complex_noise(rng, (2, 3, 12, 52), 1e-3),
        "given": np.arange(2).reshape(2, 1, 1, 1) * 9 + rng.normal(size=(2, 3, 12, 3)),
        "sib": rng.exponential(size=(2, 3, 12, 512)) ** np.reshape([0.2, 1], (2, 1, 1, 1)),
    }[method]
    enrolled = emitters.enroll({"a": list(samples[0, :2]), "b": list(samples[1, :2])}, method=method)
    enrolled.save(tmp_path / "model")
    assert [emitters.identify(tmp_path / "model", own[2]).nearest for own in samples] == ["a", "b"]
    if method != "sib":
        with pytest.raises(InputError, match=r"but the model"):
            emitters.identify(enrolled, np.tile(samples[0, 2], 2))


def save_matlab_73(path, values):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=values.T).attrs["MATLAB_class"] = "double"


@pytest.mark.slow
@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("suffix", ["npy", "csv", "v4.mat", "v5.mat", "v73.mat"])
def test_one_or_two_given_features_stay_features(rng, tmp_path, width, suffix):
    savers = {
        "npy": np.save,
        "csv": np.savetxt,
        "v4.mat": lambda path, values: savemat(path, {"x": values}, format="4"),
        "v5.mat": lambda path, values: savemat(path, {"x": values}),
        "v73.mat": save_matlab_73,
    }
    for name, centre in (("a", 0), ("b", 50)):
        (tmp_path / name).mkdir()
        for number in range(4):
            savers[suffix](
                tmp_path / name / f"{number}.{suffix}", centre + rng.normal(size=(9 + number, width))
            )
    enrolled = emitters.enroll(tmp_path, method="given")
    assert enrolled.model.table.features.shape == (84, width)
    for data in (tmp_path / "b" / f"0.{suffix}", 50 + rng.normal(size=(9, width))):
        result = emitters.identify(enrolled, data)
        assert (result.emitter, [burst.row for burst in result.bursts]) == ("b", list(range(9)))


def test_own_code_is_not_saved(scene, tmp_path):
    enrolled = emitters.enroll(scene.recordings, features=lambda record: [record.std()])
    with pytest.raises(InputError, match="holds no code"):
        enrolled.save(tmp_path / "model")


@pytest.mark.slow
def test_real_ook_remotes_are_told_apart(data):
    names = ["acurite_433.92M_250k", "cresta_433.92M_250k", "upm_433.92M_250k"]
    captures = {name: np.asarray(rfsense.open(data / "rtl433" / f"{name}.cu8")) for name in names}
    result = emitters.enroll(captures, sample_rate=250e3)
    assert result.waveforms == ["single-carrier"]
    assert result.accuracy > 0.9


@pytest.mark.slow
def test_features_that_follow_the_channel_earn_strangers_no_name():
    scene = emitters.simulate(transmitters=8, recordings=4, records=6, samples=1500, snr_db=25, seed=1)
    first, second, *strangers = scene.recordings.values()
    known = emitters.enroll({"tx1": first[1:], "tx2": second[1:]}, method="cib-aib")
    assert {emitters.identify(known, each).emitter for own in strangers for each in own} == {None}


@pytest.mark.slow
def test_naming_with_the_default_method_does_not_wait_for_scikit_learn_to_load():
    stored = Path(__file__).parents[1] / "stored" / "0.1.0"
    program = (
        "import sys; from rfsense import emitters;"
        "print(emitters.identify(*sys.argv[1:]).emitter, {'sklearn', 'skops'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", program, stored / "emitters-hardware.model", stored / "tx1.npz"]
    assert subprocess.check_output(command, text=True) == "tx1 set()\n"
