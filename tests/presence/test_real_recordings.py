import json

import h5py
import numpy as np
import pytest

import rfsense
from rfsense.core.errors import InputError
from rfsense.learning import cross_predict, make_folds
from rfsense.presence import detect, make_pipeline, pulse_rows

FRAME_RATE = 1 / 0.014


@pytest.fixture(scope="module")
def nlos(data):
    return {path: np.asarray(rfsense.open(path)) for path in sorted(data.glob("uwb-nlos/*/*/*.xz"))}


@pytest.mark.slow
def test_through_obstacles(nlos):
    wrong = [
        path.name for path, x in nlos.items() if detect(x, FRAME_RATE).present is not ("_yes" in path.name)
    ]
    assert len(nlos) == 60
    assert len(wrong) <= 3
    assert len([name for name in wrong if "_no" in name and name != "double_glazing_30cm_no.csv.xz"]) <= 1


def test_the_papers_detector_is_right_about_half_the_time(nlos):
    right = [
        detect(x, FRAME_RATE, method="ahpd").present == ("_yes" in path.name) for path, x in nlos.items()
    ]
    assert sum(right) == 34


def test_a_transposed_recording_gives_the_same_answer_or_a_message(nlos):
    for frames in nlos.values():
        try:
            turned = detect(frames.T, FRAME_RATE)
        except InputError as error:
            assert "`axes" in str(error)
            continue
        if turned.status != "cannot-tell" or "`axes" not in turned.reason:
            bins = [[found.range_bin for found in r.detections] for r in (turned, detect(frames, FRAME_RATE))]
            assert bins[0] == bins[1]


def test_xethru_agrees_with_its_belt(data):
    result = detect(data / "xethru" / "breathing.mat")
    (found,) = result.detections
    assert found.range_m == pytest.approx(1.74, abs=0.1)
    # The belt's figure leaves out the first 30 s.
    later = [step.detections[0].breaths_per_minute for step in result.timeline[1:]]
    assert np.mean(later) == pytest.approx(14.65, abs=1)
    assert found.breaths_per_minute == pytest.approx(np.mean(later), abs=0.7)
    assert len(result.timeline) == 4


def test_acconeer_person_and_empty_bin(data):
    (found,) = detect(data / "acconeer" / "breathing-sitting.h5").detections
    assert found.range_m == pytest.approx(0.66, abs=0.1)
    assert 17 <= found.breaths_per_minute <= 19.5
    assert detect(data / "acconeer" / "waste-level-empty.h5").status == "not-detected"


@pytest.mark.parametrize(
    ("method", "step", "least"), [("envelope-svm", 1, 0.95), ("ga-svm", 4, 0.8578), ("ica-svm", 4, 0.792)]
)
@pytest.mark.slow
def test_the_papers_protocol_on_the_dynamic_part(nlos, method, step, least):
    dynamic = {path: frames for path, frames in nlos.items() if "dynamic" in path.parts}
    table = np.vstack([pulse_rows(frames)[::step] for frames in dynamic.values()])
    labels = np.repeat(["_yes" in path.name for path in dynamic], 512 // step)
    pipeline = make_pipeline(method)
    if method == "ga-svm":
        pipeline.set_params(ga__generations=4)
    assert cross_predict(pipeline, table, labels, make_folds(labels, None)[:1]).confusion.accuracy >= least


def test_acconeer_person_is_found_backwards_and_in_one_sweep(data):
    frames = np.asarray(rfsense.open(data / "acconeer" / "breathing-sitting.h5"))
    for changed in (frames[::-1], frames[:, 0]):
        assert [found.range_bin for found in detect(changed, 20).detections] == [6]
    for start in range(0, 600, 100):
        assert detect(frames[start : start + 150], 20).status != "not-detected"


@pytest.mark.parametrize("name", ["presence-default", "presence-short_range", "smart_presence"])
def test_acconeer_movers(data, name):
    assert [found.evidence for found in detect(data / "acconeer" / f"{name}.h5").detections] == ["motion"]


def test_pulson_walker_comes_and_goes(data):
    result = detect(data / "breathing" / "pulson_walker.mat")
    (found,) = result.detections
    ranges = [point.range_m for point in found.track]
    assert (found.breaths_per_minute, result.frame_rate) == (None, pytest.approx(30.49, abs=0.02))
    assert min(ranges[0], ranges[-1]) > min(ranges) + 2


def test_continuous_wave_minute_by_minute(data):
    minutes = np.asarray(rfsense.open(data / "breathing" / "cw.npz")).reshape(5, -1)
    found = [detect(samples, 128).detections[0] for samples in minutes]
    first, *later = (one.breaths_per_minute for one in found)
    assert first == pytest.approx(17, abs=2)  # a shift of the body hides breaths in this minute
    assert later == pytest.approx([16.5, 14, 16, 15.5], abs=1.5)
    assert not any(one.pauses for one in found)


def test_channels(data):
    for per_minute in (12, 19, 27):
        (found,) = detect(data / "breathing" / f"csi28_mover_{per_minute}.npz", sensor="csi").detections
        assert found.breaths_per_minute == pytest.approx(per_minute, abs=0.3)
    assert detect(data / "breathing" / "csi28_empty.npz", sensor="csi").status == "not-detected"
    (found,) = detect(data / "breathing" / "intel5300_person.dat.xz").detections
    assert (found.range_bin, found.breaths_per_minute) == (None, pytest.approx(14.6, abs=1))


def test_empty_scenes_made_from_real_ones(data, rng):
    assert (
        detect(np.asarray(rfsense.open(data / "acconeer" / "waste-level-empty.h5")).mean(axis=1), 5).present
        is False
    )
    # Out of order, the packets keep the receiver's jumps in timing and mode, and lose the breathing.
    packets = np.asarray(rfsense.open(data / "breathing" / "intel5300_person.dat.xz"))[:-60]
    assert {detect(rng.permutation(packets), 28, sensor="csi").status for _ in range(10)} == {"not-detected"}


def test_no_half_minute_of_the_cw_recording_is_nobody(data):
    halves = np.asarray(rfsense.open(data / "breathing" / "cw.npz")).reshape(10, -1)
    assert "not-detected" not in {detect(samples, 128).status for samples in halves}


def test_someone_in_a_smaller_session_is_found(data, tmp_path):
    path = tmp_path / "sessions.h5"
    path.write_bytes((data / "acconeer" / "presence-default.h5").read_bytes())
    with h5py.File(path, "r+") as file, h5py.File(data / "acconeer" / "waste-level-empty.h5") as empty:
        empty.copy("sessions/session_0", file, "sessions/session_1")
        ticks = file["sessions/session_1/group_0/entry_0/result/tick"]
        ticks[:] = (
            200 * np.arange(len(ticks)) * json.loads(file["server_info"][()])["ticks_per_second"] // 1000
        )
    result = detect(path)
    assert (rfsense.open(path).shape[0], result.present) == (104, True)
    assert "session_0" in result.warnings[0]
