import hashlib
import json
import tarfile
from datetime import UTC, datetime

import numpy as np
import pytest
import sigmf

import rfsense

CODES = np.arange(-120, 120, dtype="<i2") * 100
EXPECTED = CODES.reshape(-1, 2) @ [1, 1j] / 32768
DATATYPES = [
    kind + number + order
    for kind in "cr"
    for number in ("f32", "f64", "i8", "u8", "i16", "u16", "i32", "u32")
    for order in ([""] if number[1] == "8" else ["_le", "_be"])
]


@pytest.fixture
def pair(tmp_path):
    def write(data=None, captures=({},), stem="x", **settings):
        def core(fields):
            return {f"core:{key}": value for key, value in fields.items()}

        document = {
            "global": core({"datatype": "ci16_le", "version": "1.2.0", "sample_rate": 1e6, **settings}),
            "captures": [core({"sample_start": 0, **capture}) for capture in captures],
            "annotations": [],
        }
        (tmp_path / f"{stem}.sigmf-data").write_bytes(CODES.tobytes() if data is None else data)
        (tmp_path / f"{stem}.sigmf-meta").write_text(json.dumps(document))
        return tmp_path / f"{stem}.sigmf-meta"

    return write


@pytest.mark.parametrize("datatype", DATATYPES)
@pytest.mark.parametrize("channels", [1, 3])
def test_every_datatype_agrees_with_the_reference_library(pair, rng, datatype, channels):
    number, _, order = datatype[1:].partition("_")
    dtype = np.dtype(f"{'>' if order == 'be' else '<'}{number[0]}{int(number[1:]) // 8}")
    stored = (
        rng.normal(size=120).astype(dtype).tobytes() if dtype.kind == "f" else rng.bytes(120 * dtype.itemsize)
    )
    path = pair(stored, datatype=datatype, num_channels=channels)
    step = 2.0 ** (1 - 8 * dtype.itemsize) * (dtype.kind == "u")  # the library puts zero half a step higher
    np.testing.assert_allclose(
        rfsense.open(path), sigmf.fromfile(path).read_samples().T, atol=1.5 * step + 1e-6
    )


@pytest.mark.parametrize("name", ["a.b 2.4.sigmf-meta", "a.b 2.4.sigmf-data", "a.b 2.4"])
@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_either_half_or_the_stem_in_any_case(pair, tmp_path, name, case):
    pair(stem="a.b 2.4")
    for path in list(tmp_path.iterdir()):
        path.rename(path.with_name(case(path.name)))
    np.testing.assert_array_equal(rfsense.open(tmp_path / case(name)), EXPECTED)


def test_header_and_trailing_bytes_of_a_foreign_dataset(pair, tmp_path):
    data = CODES.tobytes()
    captures = [{"header_bytes": 7}, {"sample_start": 50, "header_bytes": 3}]
    path = pair(
        b"7 bytes" + data[:200] + b"abc" + data[200:] + b"tail!", captures, trailing_bytes=5, dataset="y.bin"
    )
    (tmp_path / "x.sigmf-data").rename(tmp_path / "y.bin")
    recording = rfsense.open(path)
    np.testing.assert_array_equal(recording, EXPECTED)
    np.testing.assert_array_equal(recording.read(49, 51), EXPECTED[49:51])
    assert recording.warnings == [] and tmp_path / "y.bin" in rfsense.recordings.input_paths(path)


@pytest.mark.parametrize("offset", [0, 5000])
def test_retuning(pair, offset):
    first = {"sample_start": offset, "frequency": 1e8, "datetime": "2025-11-15T17:34:32.232000000Z"}
    path = pair(captures=[first, {"sample_start": offset + 60, "frequency": 2e8}], offset=offset)
    recording = rfsense.open(path)
    assert [(c.sample_start, c.center_frequency) for c in recording.captures] == [(0, 1e8), (60, 2e8)]
    assert recording.start_time == datetime(2025, 11, 15, 17, 34, 32, 232000, UTC)
    assert [c.center_frequency for c in rfsense.open(path, center_frequency=5e8).captures] == [5e8, 6e8]


def test_a_wrong_checksum_is_a_warning(pair):
    assert rfsense.open(pair(sha512=hashlib.sha512(CODES).hexdigest())).warnings == []
    recording = rfsense.open(pair(sha512="0" * 128))
    np.testing.assert_array_equal(recording, EXPECTED)
    assert "checksum" in recording.warnings[0]


def test_archives(pair, tmp_path, refusal):
    sigmf.fromfile(pair()).archive(str(tmp_path / "one.sigmf"))
    np.testing.assert_array_equal(rfsense.open(tmp_path / "one"), EXPECTED)
    pair(stem="y", sample_rate=5)
    with tarfile.open(tmp_path / "two.sigmf", "w") as archive:
        for path in tmp_path.glob("*.sigmf-*"):
            archive.add(path, f"folder/{path.name}")
    assert "`var`" in refusal(tmp_path / "two.sigmf")
    assert rfsense.open(tmp_path / "two.sigmf", var="y").sample_rate == 5


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"datatype": "complex"}, "core:datatype"),
        ({"sample_rate": 0}, "core:sample_rate"),
        ({"sample_rate": "fast"}, "core:sample_rate"),
        ({"num_channels": 0}, "core:num_channels"),
        ({"num_channels": 10**9}, "limit"),
        ({"trailing_bytes": 10**6}, "need more than"),
        ({"dataset": "../secret"}, "beside the metadata"),
        ({"captures": [{}, {"sample_start": 500}]}, "need more than"),
        ({"captures": [{"sample_start": 500}]}, "the data hold 120"),
        ({"captures": [{"sample_start": 9}, {"sample_start": 5}]}, "not in order"),
    ],
)
def test_metadata_that_are_wrong_or_contradict_the_data(pair, refusal, fields, cause):
    assert cause in refusal(pair(**fields))


def test_a_datatype_that_the_samples_contradict(pair, iq, refusal):
    path = pair(iq.tobytes())
    assert "core:datatype says cs16 but the samples look like cf32" in refusal(path)
    corrected = rfsense.open(path, format="cf32")
    np.testing.assert_array_equal(corrected, iq)
    assert "although core:datatype is ci16_le" in corrected.warnings[0]


def test_a_missing_half(pair, tmp_path, refusal):
    pair().unlink()
    assert "x.sigmf-meta is missing" in refusal(tmp_path / "x.sigmf-data")
    np.testing.assert_array_equal(rfsense.open(tmp_path / "x.sigmf-data", format="cs16"), EXPECTED)
    pair().with_suffix(".sigmf-data").unlink()
    assert "x.sigmf-data is missing" in refusal(tmp_path / "x.sigmf-meta")
