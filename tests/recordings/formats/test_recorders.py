"""The formats of particular programs and instruments."""

from datetime import UTC, datetime, timedelta

import h5py
import numpy as np
import pytest

import rfsense
from rfsense.recordings import Capture, annotate, input_paths, is_recording

CODES = np.random.default_rng(2).integers(-3000, 3000, (2000, 2), dtype="<i2")
EXPECTED = CODES @ [1, 1j] / 32768
ROWS = CODES.view([("r", "<i2"), ("i", "<i2")])
START = datetime.fromtimestamp(1_700_000_000, UTC)


@pytest.mark.parametrize(("bits", "stamp"), [(16, 1_700_000_000), (24, 1_700_000_000_000)])
def test_sdriq(tmp_path, recorders, refusal, bits, stamp):
    stored = CODES if bits == 16 else CODES.astype("<i4") * 256
    content = recorders.sdriq(stored.tobytes(), stamp=stamp, bits=bits)
    (tmp_path / "x.bin").write_bytes(content)
    recording = rfsense.open(tmp_path / "x.bin")
    assert (recording.sample_rate, recording.captures) == (48000, (Capture(0, 1e10, START),))
    annotate(recording, [], tmp_path / "copy")
    for each in (recording, rfsense.open(tmp_path / "copy")):
        np.testing.assert_array_equal(each, EXPECTED)
    (tmp_path / "x.sdriq").write_bytes(b"\1" + content[1:])
    assert "header is damaged" in refusal(tmp_path / "x.sdriq")


@pytest.mark.parametrize("name", ["BBD_0001.C16", "BBD_0001.TXT"])
def test_portapack(tmp_path, name):
    CODES.tofile(samples := tmp_path / "BBD_0001.C16")
    (settings := tmp_path / "BBD_0001.TXT").write_bytes(
        b"center_frequency=433920000\r\nsample_rate=500000\r\n"
    )
    recording = rfsense.open(tmp_path / name)
    np.testing.assert_array_equal(recording, EXPECTED)
    assert (recording.sample_rate, recording.center_frequency) == (500e3, 433.92e6)
    assert set(recording.paths) == set(input_paths(tmp_path / name)) == {samples, settings}
    assert is_recording(samples) and not is_recording(settings)


def test_coco(tmp_path, recorders, iq, refusal):
    (path := tmp_path / "x.coco").write_bytes(recorders.tar({"tmp/tmpa1b2": iq.tobytes()}, "w:bz2"))
    np.testing.assert_array_equal(rfsense.open(path), iq)
    path.write_bytes(recorders.tar({"tmp/tmpa1b2": CODES.tobytes()}, "w:bz2"))
    assert "look like cs16" in refusal(path)
    np.testing.assert_array_equal(rfsense.open(path, format="cs16"), EXPECTED)
    path.write_bytes(path.read_bytes()[:-200])
    assert "cut short" in refusal(path)


POLAR = np.c_[abs(EXPECTED), np.angle(EXPECTED)]


@pytest.mark.parametrize(
    ("stored", "fields", "expected"),
    [
        (EXPECTED.astype("<c8"), {"Samples": 1500}, EXPECTED[:1500]),
        (CODES, {"DataType": "int16", "ScalingFactor": 2**-14}, 2 * EXPECTED),
        (CODES, {"DataType": "int16", "NumberOfChannels": 2}, 32768 * EXPECTED.reshape(-1, 2).T),
        (POLAR, {"DataType": "float64", "Format": "polar", "ScalingFactor": 3}, 3 * EXPECTED),
        (EXPECTED.real.astype("<f4"), {"Format": "real"}, EXPECTED.real),
    ],
)
def test_iq_tar(tmp_path, recorders, stored, fields, expected):
    content = recorders.iq_tar(stored.tobytes(), DateTime="2011-01-24T14:02:49", **fields)
    (tmp_path / "x.iq.tar").write_bytes(content)
    recording = rfsense.open(tmp_path / "x.iq.tar")
    np.testing.assert_allclose(recording, expected, atol=1e-12)
    assert (recording.sample_rate, recording.captures, recording.warnings) == (6.5e6, (Capture(0, 9e9),), [])


def test_sm2117(tmp_path, recorders, refusal):
    settings = {"RF carrier frequency (Hz)": 98e6, "Data set scaling factor": 0.5}
    settings |= {"Timestamp coarse (s)": 1_700_000_000, "Timestamp fine (ns)": 250_000_000}
    with h5py.File(path := tmp_path / "x.h5", "w") as file:
        recorders.sm2117(file, "a", CODES.reshape(-1, 2, 2), **settings)
    recording = rfsense.open(path)
    np.testing.assert_array_equal(recording, EXPECTED.reshape(-1, 2).T / 2)
    assert (recording.sample_rate, recording.full_scale) == (1e6, 0.5)
    assert recording.captures == (Capture(0, 98e6, START + timedelta(seconds=0.25)),)
    assert "recordings a; choose one" in refusal(path, var="b")
    assert rfsense.open(path, var="/a").warnings == []
    with h5py.File(path, "a") as file:
        for number, part in enumerate(np.split(CODES[:, None], 2)):
            tuning = {"RF carrier frequency (Hz)": 1e6 + number}
            recorders.sm2117(file, f"b/Multisector_IQ_{number:010d}", part, **tuning)
    assert "a, b; choose one with `var`" in refusal(path)
    recording = rfsense.open(path, var="b")
    np.testing.assert_array_equal(recording[990:1020:3], EXPECTED[990:1020:3])
    assert recording.captures == (Capture(0, 1e6), Capture(1000, 1e6 + 1))


def test_digital_rf_with_gaps_and_retunings(tmp_path, recorders):
    first = recorders.digital_rf(tmp_path / "ch0", ROWS[:750], [[250, 0]])
    recorders.digital_rf(tmp_path / "ch0", ROWS[750:1650], [[0, 0], [600, 500]], 1_700_000_001)
    (notes := tmp_path / "ch0/metadata/2023-11-14T22-00-00").mkdir(parents=True)
    with h5py.File(notes / "metadata@1700000000.h5", "w") as file:
        file["1700000000250/center_frequencies"], file["1700000001700/center_frequencies"] = [440e6], [441e6]
    for path in (tmp_path, tmp_path / "ch0", tmp_path / "ch0/drf_properties.h5"):
        recording = rfsense.open(path)
        np.testing.assert_array_equal(recording, EXPECTED[:1650])
        assert recording.sample_rate == 1000 and first in input_paths(path)
        assert recording.captures == (
            Capture(0, 440e6, START + timedelta(seconds=0.25)),
            Capture(1250, 440e6, START + timedelta(seconds=1.6), lost_samples=100),
            Capture(1350, 441e6, START + timedelta(seconds=1.7)),
        )
    np.testing.assert_array_equal(rfsense.open(first), EXPECTED[:750])


@pytest.mark.parametrize("is_float", [False, True])
def test_the_filler_of_continuous_digital_rf_is_no_signal(tmp_path, recorders, is_float):
    rows, expected = EXPECTED[:1000, None].copy() if is_float else ROWS[:1000].copy(), EXPECTED.copy()
    rows[:100] = rows[500:600] = rows[900:] = np.nan if is_float else (-32768, -32768)
    rows[300:303], expected[300:303] = -1 - 1j if is_float else (-32768, -32768), -1 - 1j  # clipping
    expected[500:600] = 0
    for channel in ("ch0", "ch1"):
        recorders.digital_rf(tmp_path / channel, rows, [[0, 0]], is_continuous=1)
    np.testing.assert_array_equal(rfsense.open(tmp_path), [expected[100:900]] * 2)
    recording = rfsense.open(tmp_path, var="ch1")
    np.testing.assert_array_equal(np.concatenate(list(recording.blocks(31))), expected[100:900])
    assert recording.start_time == START + timedelta(seconds=0.1)


def test_unsigned_filler_and_a_cut_file_in_digital_rf(tmp_path, recorders, refusal):
    codes = np.full((1000, 2), 130, np.uint8)
    codes[400:500] = codes[900:] = 0
    rows = codes.view([("r", "u1"), ("i", "u1")])
    recorders.digital_rf(tmp_path, rows, [[0, 0]], is_continuous=1)
    last = recorders.digital_rf(tmp_path, rows, [[0, 0]], 1_700_000_001, is_continuous=1)
    last.write_bytes(last.read_bytes()[:500])
    recording = rfsense.open(tmp_path)
    assert recording.samples == 900 and abs(recording.read()).max() < 0.03
    assert last.name in recording.warnings[0]
    assert "the folder above" in refusal(last.parent)


def test_matlab_7_3_cells_and_struct_arrays(tmp_path, iq, refusal):
    with h5py.File(path := tmp_path / "x.mat", "w", userblock_size=512) as file:

        def references(*values):
            made = [file.create_dataset(f"#refs#/{id(value)}", data=np.atleast_2d(value)) for value in values]
            return np.array([[each.ref] for each in made], h5py.ref_dtype)

        parts = iq[:1000], iq[1000:2000], iq[2000:]
        file["runs/rx"], file["runs/fs"] = references(*parts[:2]), references(1e3, 2e3)
        file["cells"] = references(7.0, parts[2])
        file["runs"].attrs["MATLAB_class"], file["cells"].attrs["MATLAB_class"] = "struct", "cell"
    assert all(name in refusal(path) for name in ("runs(1).rx", "runs(2).rx", "cells{2}"))
    second = rfsense.open(path, var="runs(2).rx")
    np.testing.assert_array_equal(second, parts[1])
    assert (second.sample_rate, second.metadata["cells{1}"]) == (2e3, 7)
    np.testing.assert_array_equal(rfsense.open(path, var="cells{2}"), parts[2])
    with h5py.File(path, "a") as file:
        file["cells"][0, 0] = file["cells"].ref
    assert "too many levels" in refusal(path)
