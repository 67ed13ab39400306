"""Whatever the bytes, the parsers that we wrote give a consistent recording or an InputError."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rfsense
from rfsense.recordings import Annotation, annotate, write_recording
from rfsense.recordings.names import hints_in_name

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::RuntimeWarning")]
many = settings(max_examples=100)
SIZES = st.sampled_from([0, 1, 2, 3, 4, 8, 16, 24, 32, 255, 2**16 - 2, 2**31, 2**32 - 1])
JSON = st.recursive(
    st.none() | st.booleans() | SIZES | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def survivor(path, content):
    path.write_bytes(content)
    try:
        recording = rfsense.open(path)
        samples = recording.read()
    except rfsense.InputError as error:
        assert str(error).startswith(str(path))
        return None
    assert (samples.shape, samples.dtype) == (recording.shape, recording.dtype)
    assert samples.size and np.isfinite(samples).all()
    assert rfsense.recordings.info(recording).to_json()
    return recording


@pytest.mark.parametrize("extension", ["wav", "mat", "npy", "npz", "sigmf", "cu8.gz"])
@many
@given(
    edits=st.lists(st.tuples(st.integers(-200, 200), st.binary(max_size=4)), max_size=4),
    cut=st.integers(0, 99),
)
def test_damaged_headers(folder, extension, edits, cut):
    if not (seed := folder / f"seed.{extension}").exists():
        write_recording(seed, np.exp(1j * np.arange(200)), sample_rate=1e3, center_frequency=1e6)
    content = bytearray(seed.read_bytes())
    for position, replacement in edits:
        content[position : position + len(replacement) or None] = replacement
    survivor(folder / f"x.{extension}", content[: len(content) * (100 - cut) // 100])


@many
@given(
    fmt=st.tuples(
        st.sampled_from([1, 3, 0xFFFE]), st.integers(0, 4), st.sampled_from([0, 8, 16, 24, 32, 64])
    ),
    chunks=st.lists(
        st.tuples(
            st.sampled_from([b"data", b"auxi", b"ds64", b"kiwi", b"JUNK", b"fmt "]),
            st.binary(max_size=60),
            st.none() | SIZES,
            st.booleans(),
        ),
        max_size=5,
    ),
)
def test_wav_chunks(folder, riff, fmt, chunks):
    parts = [riff.chunk(*chunk) for chunk in chunks]
    parts.insert(len(parts) // 2, riff.fmt(code=fmt[0], channels=fmt[1], bits=fmt[2]))
    survivor(folder / "x.wav", riff.file(*parts))


def fields(*names):
    return st.dictionaries(st.sampled_from([f"core:{name}" for name in names]), SIZES | JSON, max_size=2)


@many
@given(
    overrides=fields(
        "datatype", "num_channels", "sample_rate", "offset", "trailing_bytes", "dataset", "sha512"
    ),
    captures=st.lists(fields("sample_start", "header_bytes", "frequency", "datetime"), max_size=3) | JSON,
    annotations=st.lists(fields("sample_start", "sample_count"), max_size=2) | JSON,
)
def test_sigmf_fields(folder, overrides, captures, annotations):
    (folder / "x.sigmf-data").write_bytes(bytes(range(240)))
    document = {
        "global": {"core:datatype": "ci16_le"} | overrides,
        "captures": captures,
        "annotations": annotations,
    }
    if recording := survivor(folder / "x.sigmf-meta", json.dumps(document).encode()):
        annotate(recording, [Annotation(0, 1)], folder / "out")
        np.testing.assert_array_equal(rfsense.open(folder / "out"), recording)


@many
@given(tags=st.lists(st.tuples(st.sampled_from([14, 15, 99]), SIZES, st.binary(max_size=20)), max_size=3))
def test_matlab_tags(folder, tags):
    body = b"".join(struct.pack("<II", kind, size) + data for kind, size, data in tags)
    assert survivor(folder / "x.mat", b"MATLAB 5.0".ljust(124) + b"\0\1IM" + body) is None


CELLS = [
    "0",
    "1",
    "2",
    "-1.5",
    "2,5",
    "1.234",
    "1e308",
    "-1e308",
    "nan",
    "1+2i",
    "",
    " ",
    '"',
    "t",
    "I",
    "Q",
    "#",
]


@settings(max_examples=400)
@given(
    rows=st.lists(st.lists(st.sampled_from(CELLS) | st.text(max_size=2), max_size=4), max_size=6),
    delimiter=st.sampled_from(",;\t "),
    repeats=st.integers(1, 4),
)
def test_tables(folder, rows, delimiter, repeats):
    survivor(folder / "x.csv", "\n".join(delimiter.join(row) for row in rows + rows[1:] * repeats).encode())


@many
@given(
    st.lists(
        st.sampled_from([*"_-.0kMGZ", "Hz", "sps", "433", "20200101", "999999", "9" * 400, "gqrx", "fc"])
    )
)
def test_names(parts):
    hints = hints_in_name(Path("x" + "".join(parts) + ".cu8"))
    assert all(value is None or 0 < value < np.inf for value in (hints.sample_rate, hints.center_frequency))
