import numpy as np
import pytest

from rfsense.core.errors import InputError
from rfsense.presence import Person, detect, follow, simulate

GAPS = {
    "long": np.arange(200, 260),
    "at the end": np.arange(430, 600),
    "short and regular": (np.arange(0, 600, 80)[:, None] + np.arange(15)).ravel(),
}


def with_gap(people, gap, seed):
    frames = simulate(people, baseband=seed % 2 == 1, seed=seed).samples.copy()
    frames[gap] = 0
    return detect(frames, 20)


@pytest.mark.parametrize("gap", GAPS)
@pytest.mark.parametrize("seed", range(3))
def test_dropped_frames_neither_make_nor_hide_a_person(gap, seed):
    assert with_gap([], GAPS[gap], seed).status == "not-detected"
    assert with_gap([Person(2, 15)], GAPS[gap], seed).status == "detected"


@pytest.mark.parametrize("gap", [slice(0, None, 2), slice(150, 450)])
def test_too_many_dropped_frames_give_no_answer(gap):
    result = with_gap([], gap, 0)
    assert (result.status, "dropped" in result.reason) == ("cannot-tell", True)


@pytest.mark.parametrize("sensor", ["pulsed", "cw", "fmcw", "csi"])
@pytest.mark.parametrize("people", [[], [Person(2, 15, snr_db=25)]])
def test_frames_of_nan_are_lost_frames(sensor, people):
    frames = simulate(people, sensor=sensor, seed=1).samples * 1.0
    frames[[0, 70, 71, 72, 300, -1]] = np.nan
    result = detect(frames, 20, sensor=sensor)
    *_, last = follow(frames, 20, sensor=sensor, step_s=30)
    for verdict in (result, last):
        assert verdict.present is bool(people)
        assert [round(found.breaths_per_minute) for found in verdict.detections] == [15] * len(people)
        assert any("6 of 600 frames are missing" in warning for warning in verdict.warnings)


def test_rows_of_nan_in_a_table_or_columns_in_a_transposed_matrix_are_lost_frames(tmp_path):
    frames = simulate([Person(2, 15)], seed=1).samples.copy()
    (whole,) = detect(frames, 20).detections
    frames[100:104] = np.nan
    np.savetxt(tmp_path / "scan.csv", frames, "%.4f", ",")
    for recording in (tmp_path / "scan.csv", frames.T):
        assert [found.range_bin for found in detect(recording, 20).detections] == [whole.range_bin]


def test_nan_that_is_no_lost_frame_is_refused():
    frames = simulate([], seed=1).samples.copy()
    frames[40] = np.nan
    with pytest.raises(InputError, match="NaN"):
        detect(frames, 20, method="ahpd")
    frames[50, 7] = np.nan
    with pytest.raises(InputError, match="number 7 of frame 50 is NaN"):
        detect(frames, 20)
    with pytest.raises(InputError, match="every frame is NaN"):
        detect(frames * np.nan, 20)
    frames[30:] = np.nan
    assert detect(frames, 20).status == "cannot-tell"


@pytest.mark.parametrize("shape", [(6000,), (100, 60), (100, 6, 10)])
def test_bytes_in_the_wrong_format_are_no_lost_frames(rng, shape):
    with pytest.raises(InputError, match="check that the format is right"):
        detect(np.frombuffer(rng.bytes(48_000), np.complex64).reshape(shape), 20)
