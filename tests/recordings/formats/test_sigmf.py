import hashlib
import json
import tarfile
import zipfile
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import sigmf

import rfsense
from rfsense.recordings import Annotation, annotate, input_paths, write_recording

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
            return {key if ":" in key else f"core:{key}": value for key, value in fields.items()}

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


def test_times_allow_for_lost_samples(pair, tmp_path):
    first = {"global_index": 1000, "datetime": "2025-01-01T00:00:00Z"}
    later = [
        {"sample_start": 50, "global_index": 2_001_050},
        {"sample_start": 100, "global_index": 2_001_100},
    ]
    recording = rfsense.open(pair(captures=[first, *later]))
    assert [capture.lost_samples for capture in recording.captures] == [0, 2_000_000, 0]
    elapsed = [capture.start_time - recording.start_time for capture in recording.captures]
    assert elapsed == [timedelta(seconds=seconds) for seconds in (0, 2.00005, 2.0001)]
    assert "lost 2,000,000 samples" in recording.warnings[0]
    write_recording(tmp_path / "copy", recording)
    assert rfsense.open(tmp_path / "copy").captures == recording.captures


@pytest.mark.parametrize("capture_start", [0, 5000])
@pytest.mark.parametrize("annotation_start", [30, 5030])
def test_annotations_land_on_their_samples_whatever_the_offset(
    pair, tmp_path, capture_start, annotation_start
):
    path = pair(captures=[{"sample_start": capture_start}], offset=5000)
    document = json.loads(path.read_text())
    path.write_text(json.dumps(document | {"annotations": [{"core:sample_start": annotation_start}]}))
    annotate(rfsense.open(path), [Annotation(10, 5)], tmp_path / "out")
    copy = sigmf.fromfile(tmp_path / "out")
    assert [entry["core:sample_start"] for entry in copy.get_annotations()] == [10, 30]
    assert (copy.offset, copy.get_captures()) == (0, [{"core:sample_start": 0, "core:global_index": 5000}])


def test_a_required_extension_must_be_known(pair, refusal):
    def declaring(name, optional):
        return pair(extensions=[{"name": name, "version": "1.0.0", "optional": optional}])

    assert (
        rfsense.open(declaring("packed", True)).samples == rfsense.open(declaring("antenna", False)).samples
    )
    assert rfsense.open(declaring("ntia-algorithm", False)).samples == len(EXPECTED)
    assert "extension 'packed'" in refusal(declaring("packed", False))
    np.testing.assert_array_equal(rfsense.open(declaring("packed", False), format="cs16"), EXPECTED)


def test_written_names_follow_the_naming_rules(tmp_path, iq):
    names = ["gain (dB)", "gain-dB", "2nd", "class", "double", "lab:run.id", "start_s", "höhe"]
    write_recording(tmp_path / "x", iq, metadata={name: number for number, name in enumerate(names)})
    settings = json.loads((tmp_path / "x.sigmf-meta").read_text())["global"]
    assert [key.removeprefix("rfsense:") for key in settings][:8] == (
        ["gain_dB", "gain_dB_", "_2nd", "class_", "double_", "lab:run_id", "start_s", "h_he"]
    )
    assert [extension["name"] for extension in settings["core:extensions"]] == ["lab", "rfsense"]
    sigmf.fromfile(tmp_path / "x").validate()


def test_sdrangel_gives_each_capture_its_rate(pair, refusal):
    rate = "sdrangel:sample_rate"
    assert rfsense.open(pair(captures=[{rate: 48000}])).sample_rate == 48000
    path = pair(
        captures=[{rate: 48000}, {"sample_start": 20, rate: 48000}, {"sample_start": 50, rate: 96000}]
    )
    assert "1 (48,000 Hz), 2 (96,000 Hz)" in refusal(path)
    first, second = (rfsense.open(path, var=part) for part in "12")
    assert (first.sample_rate, len(first.captures), second.sample_rate) == (48000, 2, 96000)
    np.testing.assert_array_equal(np.r_[first.read(), second.read()], EXPECTED)


def test_sdrangel_keeps_24_bits_in_32(pair):
    path = pair((CODES.astype("<i4") * 256).tobytes(), datatype="ci32_le", **{"sdrangel:rx_bits": 24})
    np.testing.assert_array_equal(rfsense.open(path), EXPECTED)


@pytest.fixture
def collection(pair, tmp_path):
    def write(**second):
        metas = [pair(stem="a").name, pair((-CODES).tobytes(), stem="b", **second).name]
        sigmf.SigMFCollection(metas, base_path=tmp_path).tofile(tmp_path / "both", overwrite=True)
        return tmp_path / "both.sigmf-collection"

    return write


def test_a_collection_is_a_recording_of_several_channels(collection, tmp_path, refusal):
    np.testing.assert_array_equal(rfsense.open(collection()), [EXPECTED, -EXPECTED])
    np.testing.assert_array_equal(rfsense.open(collection())[1, 5:50:7], -EXPECTED[5:50:7])
    assert tmp_path / "b.sigmf-data" in input_paths(collection())
    path = collection(sample_rate=5)
    assert "differ in sample rate" in refusal(path)
    assert rfsense.open(path, var="b").sample_rate == 5
    path.write_text('{"collection": {"core:streams": [["../a", ""]]}}')
    assert "own folder" in refusal(path)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_zip_archives(collection, tmp_path, compression):
    collection()
    for name, pattern in (("one.sigmf.zip", "a.*"), ("all.zip", "*.sigmf-*")):
        with zipfile.ZipFile(tmp_path / name, "w", compression) as archive:
            for path in tmp_path.glob(pattern):
                archive.write(path, f"folder/{path.name}")
    np.testing.assert_array_equal(rfsense.open(tmp_path / "one.sigmf.zip"), EXPECTED)
    np.testing.assert_array_equal(rfsense.open(tmp_path / "all.zip"), [EXPECTED, -EXPECTED])
    np.testing.assert_array_equal(rfsense.open(tmp_path / "all.zip", var="b"), -EXPECTED)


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
