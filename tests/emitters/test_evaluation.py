import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from rfsense import emitters
from rfsense.core.errors import InputError
from rfsense.signals import complex_noise


def simulated(**settings):
    return emitters.evaluate(emitters.simulate(recordings=4, records=6, seed=11, **settings).recordings)


def leaks(result):
    return [warning for warning in result.warnings if "leak" in warning]


@pytest.mark.parametrize("waveform", ["ofdm", "gmsk"])
@pytest.mark.slow
def test_seven_simulated_transmitters_at_12_db(waveform):
    result = simulated(waveform=waveform)
    assert (result.split, result.warnings, result.confusion.sum()) == ("recording", (), 7 * 4 * 6)
    assert result.accuracy >= 0.97
    assert result.stranger_auroc >= 0.95


@pytest.mark.slow
def test_seven_simulated_transmitters_at_0_db():
    assert simulated(snr_db=0).accuracy >= 0.9


@pytest.mark.slow
def test_equal_carrier_offsets():
    result = simulated(equal_carriers=True)
    assert min(result.accuracy, result.accuracy_without_carrier_offset) >= 0.93


@pytest.mark.slow
def test_plutos_with_under_half_the_errors_of_the_papers_best(data):
    ours = emitters.evaluate(data / "pluto-5g")
    assert (ours.split, ours.waveforms) == ("recording", ["ofdm:512:36"])
    assert ours.accuracy >= 31 / 32
    assert ours.stranger_recordings_named == ours.known_recordings_misnamed == 0
    papers = emitters.evaluate(
        data / "pluto-5g", method="cib-rib", classifier="naive-bayes"
    )  # best of the 30
    assert 1 - ours.accuracy <= (1 - papers.accuracy) / 2


@pytest.mark.slow
def test_lora_boards_across_sessions(data):
    result = emitters.evaluate(data / "lora", split="session")
    assert (result.templates, next(iter(result.separation))) == (2, "template1_carrier_offset")
    assert result.accuracy >= 0.97
    assert result.known_recordings_named >= 0.75
    assert result.stranger_recordings_named <= 0.05


@pytest.mark.slow
def test_few_recordings_do_not_widen_what_earns_a_name(data):
    """Boards A and C lie four drifts apart, which three recordings of each measure only roughly."""
    result = emitters.enroll({board: sorted((data / "lora" / board).glob("wired*")) for board in "ABC"})
    assert result.stranger_recordings_named == 0


@pytest.mark.slow
@pytest.mark.parametrize("waveform", ["ofdm", "gmsk", "chirp"])
def test_a_preamble_tells_transmitters_with_equal_carriers_apart(waveform):
    result = simulated(waveform=waveform, preamble=1000, samples=2000, equal_carriers=True)
    assert result.templates == 1
    assert result.accuracy_without_carrier_offset >= 0.95


@pytest.mark.slow
def test_wifi_csi_by_location(data, tmp_path):
    files = sorted((data / "wifi-csi").glob("*/*.npy"))
    rows = [f"{file.parent.name}\\{file.name};{file.stem}" for file in files]
    (tmp_path / "where.csv").write_text("\n".join(["File;Location", *rows]), "utf-8-sig")
    result = emitters.evaluate(data / "wifi-csi", split="location", manifest=tmp_path / "where.csv")
    assert (result.method, result.split) == ("csi", "location")
    assert result.accuracy >= 0.99
    assert result.stranger_recordings_named == 0


@pytest.mark.slow
def test_the_x310_labels_leak(data):
    result = emitters.evaluate(data / "x310-pair")
    assert result.split == "random"
    assert result.noise_only_accuracy > 0.9
    assert result.stranger_recordings_named == result.known_recordings_named == 0
    assert leaks(result)
    assert any("only one recording" in warning for warning in result.warnings)


@pytest.mark.slow
def test_the_noise_control_fires_only_when_the_noise_differs(rng):
    recordings = emitters.simulate(
        transmitters=2, recordings=4, records=4, samples=2000, bursts=True
    ).recordings
    clean = emitters.evaluate(recordings)
    assert (clean.records, leaks(clean)) == (32, [])
    assert clean.noise_only_accuracy < 0.8
    recordings["tx1"] = [x + complex_noise(rng, len(x), 0.03) for x in recordings["tx1"]]
    assert leaks(emitters.evaluate(recordings))


def test_every_copied_recording_is_named_as_a_leak(scene):
    first, second, *_ = scene.recordings.values()
    found = leaks(emitters.evaluate({"a": [*first[:2], first[0]], "b": [*second[:2], first[1]]}))
    assert [warning.split()[3] for warning in found] == ["a/3", "b/3"]


@pytest.mark.slow
def test_unequal_classes_and_a_transmitter_recorded_once(scene):
    big, small, once, _ = scene.recordings.values()
    result = emitters.evaluate(
        {"big": big, "small": [small[0][:2], small[1][:1]], "once": once[0]}, snr_db=[-15, 9]
    )
    assert result.classes == ["big", "once", "small"]
    assert result.confusion.tolist() == [[25, 0, 0], [0, 0, 0], [0, 0, 3]]
    assert "only one recording of once" in result.warnings[0]
    low, high = (point["accuracy"] for point in result.accuracy_by_snr)
    assert low < 0.9 < high


@pytest.mark.slow
def test_own_features_and_classifier_get_the_same_splits(scene):
    def spectrum(record):
        return np.log(np.mean(abs(np.fft.fft(record[:2992].reshape(-1, 16))) ** 2, axis=0))

    own = {name: recordings[:2] for name, recordings in scene.recordings.items()}
    result = emitters.evaluate(own, features=spectrum, classifier=LogisticRegression(C=1e3, max_iter=1000))
    assert (result.method, result.classifier, result.split) == ("custom", "LogisticRegression", "recording")
    assert result.accuracy < 0.6 < result.random_split_accuracy
    assert "describe the recording" in result.warnings[0]


@pytest.mark.parametrize("classifier", ["knn", "svm"])
@pytest.mark.slow
def test_hardware_features_suit_other_classifiers(scene, classifier):
    own = {name: recordings[:4] for name, recordings in list(scene.recordings.items())[:2]}
    assert emitters.evaluate(own, classifier=classifier).accuracy > 0.9


def test_too_few_records_for_the_papers_pipeline(scene):
    with pytest.raises(InputError, match="cannot learn from these records"):
        emitters.evaluate({"a": scene.samples[0, 0], "b": scene.samples[1, 0]}, method="sib")


def test_manifest_faults_are_named(scene, tmp_path):
    manifest = tmp_path / "days.csv"
    manifest.write_text("file,day\ntx1/1,Monday\n")
    with pytest.raises(InputError, match="no day for tx1/2"):
        emitters.evaluate(scene.recordings, split="day", manifest=manifest)
    with pytest.raises(InputError, match="did you mean 'day'"):
        emitters.evaluate(scene.recordings, split="days", manifest=manifest)
