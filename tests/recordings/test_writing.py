import json
from datetime import UTC, datetime

import numpy as np
import pytest
import sigmf
import soundfile

import rfsense
from rfsense.recordings import Annotation, annotate, as_recording, write_recording

ERRORS = {"cu8": 6e-3, "cs8": 6e-3, "cs16": 3e-5}
KEEP_METADATA = ["sigmf-meta", "sigmf", "npz", "mat", "h5"]


@pytest.mark.parametrize(
    "extension", [*ERRORS, *KEEP_METADATA, "cf32", "cf64", "wav", "npy", "csv", "csv.xz"]
)
@pytest.mark.parametrize("in_blocks", [False, True])
def test_round_trip(tmp_path, iq, extension, in_blocks):
    path = tmp_path / f"x.{extension}"
    write_recording(
        path, iter(np.array_split(iq, 7)) if in_blocks else iq, sample_rate=2e6, center_frequency=1e8
    )
    recording = rfsense.open(path)
    np.testing.assert_allclose(recording.read(), iq, atol=ERRORS.get(extension, 1e-8), rtol=0)
    if extension in (*KEEP_METADATA, "wav"):
        assert (recording.sample_rate, recording.center_frequency) == (2e6, 1e8)


@pytest.mark.parametrize("extension", [*KEEP_METADATA, "npy", "csv"])
@pytest.mark.parametrize("part", [np.asarray, np.real])
def test_channels_in_blocks_and_metadata(tmp_path, iq, extension, part):
    values = part(iq[:3000].reshape(30, 100))
    write_recording(tmp_path / f"x.{extension}", np.split(values, 4, axis=1), metadata={"frame_rate": 20.0})
    recording = rfsense.open(tmp_path / f"x.{extension}")
    np.testing.assert_allclose(recording.read(), values, rtol=1e-7)
    assert recording.metadata.get("frame_rate") == (20 if extension in KEEP_METADATA else None)


@pytest.mark.parametrize("name", ["x.sigmf-meta", "x.sigmf"])
def test_other_programs_read_our_sigmf(tmp_path, iq, name):
    when = datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC)
    write_recording(tmp_path / name, iq, sample_rate=np.int64(48000), start_time=when, metadata={"gain": 3})
    theirs = sigmf.fromfile(tmp_path / name)
    theirs.validate()
    np.testing.assert_array_equal(theirs.read_samples(), iq)
    assert rfsense.open(tmp_path / name).start_time == when


def test_other_programs_read_our_wav(tmp_path, iq, pairs):
    write_recording(tmp_path / "x.wav", iq, sample_rate=48000, center_frequency=7e6)
    np.testing.assert_array_equal(soundfile.read(tmp_path / "x.wav", dtype="float32")[0], pairs)


@pytest.mark.parametrize(
    ("name", "samples", "cause"),
    [
        ("x.cu8", np.full(9, 2j), "within ±1"),
        ("x.cf32", np.ones((3, 9)), "one channel"),
        ("x.sigmf-meta", np.ones((3, 3, 9)), "3 axes"),
        ("x.wav", np.ones(9), "sample rate"),
        ("x.doc", np.ones(9), "names no format"),
        ("x.npy", [], "no samples"),
        ("x.npy", [np.ones(9), np.ones(9) * 1j], "blocks differ"),
    ],
)
def test_a_refusal_leaves_nothing_behind(tmp_path, name, samples, cause):
    with pytest.raises(rfsense.InputError, match=cause):
        write_recording(tmp_path / name, samples)
    assert list(tmp_path.iterdir()) == []


def test_an_input_is_never_replaced(tmp_path, iq):
    write_recording(tmp_path / "x", iq)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    recording = rfsense.open(tmp_path / "x")
    for name in ("x", "x.sigmf-meta", "x.sigmf-data"):
        with pytest.raises(rfsense.InputError, match="is an input"):
            annotate(recording, [Annotation(0, 1)], tmp_path / name)
        with pytest.raises(rfsense.InputError, match="is an input"):
            write_recording(tmp_path / name, recording)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("extension", ["cu8", "cs16", "wav", "npy", "mat", "csv", "sigmf"])
def test_any_input_can_be_annotated(tmp_path, iq, extension):
    write_recording(tmp_path / f"x_100M_1000k.{extension}", iq, sample_rate=1e6)
    recording = rfsense.open(tmp_path / f"x_100M_1000k.{extension}")
    marks = [Annotation(np.int64(900), np.int64(5), np.float32(-8), 16, "b", 'say "é"'), Annotation(3, 4)]
    annotate(recording, marks, tmp_path / "out.sigmf-meta")
    theirs = sigmf.fromfile(tmp_path / "out.sigmf-meta")
    theirs.validate()
    first, second = theirs.get_annotations()
    assert (first["core:sample_start"], second["core:comment"]) == (3, 'say "é"')
    assert (second["core:freq_lower_edge"], second["core:freq_upper_edge"]) == (1e8 - 8, 1e8 + 16)
    np.testing.assert_array_equal(rfsense.open(tmp_path / "out"), recording)


def test_annotating_keeps_what_the_metadata_held(tmp_path, iq):
    old = {"core:sample_start": 150, "core:sample_count": 9, "core:label": "theirs"}
    captures = [
        {"core:sample_start": 100, "core:frequency": 1e6, "core:header_bytes": 4, "core:global_index": 7},
        {"core:sample_start": 600, "core:frequency": 2e6, "core:datetime": "2025-01-01T00:00:00.123456789Z"},
    ]
    settings = {"core:datatype": "cf32_le", "core:version": "1.2.0", "core:offset": 100, "core:author": "A"}
    document = {"global": settings | {"core:dataset": "x.bin"}, "captures": captures, "annotations": [old]}
    (tmp_path / "x.sigmf-meta").write_text(json.dumps(document))
    (tmp_path / "x.bin").write_bytes(b"head" + iq.tobytes())
    recording = rfsense.open(tmp_path / "x", sample_rate=5e3)
    annotate(recording, [Annotation(700, 9, -1, 1), Annotation(0, 9, -1, 1)], tmp_path / "out")
    sigmf.fromfile(tmp_path / "out").validate()
    copy = rfsense.open(tmp_path / "out")
    early, kept, late = copy.sigmf["annotations"]
    assert (early["core:freq_upper_edge"], late["core:freq_upper_edge"]) == (1e6 + 1, 2e6 + 1)
    assert kept == old | {"core:sample_start": 50} and "core:offset" not in copy.metadata
    assert (early["core:sample_start"], copy.metadata["core:author"], copy.sample_rate) == (0, "A", 5e3)
    assert copy.sigmf["captures"][0]["core:global_index"] == 7 and copy.sigmf["captures"][1] == captures[
        1
    ] | {"core:sample_start": 500}
    np.testing.assert_array_equal(copy, iq)
    assert recording.sigmf == document


def test_many_annotations_come_out_in_order(tmp_path, iq, rng):
    starts = rng.integers(0, len(iq), 20_000)
    annotate(as_recording(iq), (Annotation(start, 1) for start in starts), tmp_path / "out")
    written = rfsense.open(tmp_path / "out").sigmf["annotations"]
    assert [entry["core:sample_start"] for entry in written] == sorted(starts)
