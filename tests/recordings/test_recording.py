import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rfsense
from rfsense.recordings import as_recording

SHAPE = (5, 7, 1100)
INDEX = st.tuples(*(st.integers(-size, size - 1) | st.slices(size) for size in SHAPE))


@pytest.fixture(scope="module", params=["C", "F"])
def cube(request, tmp_path_factory):
    values = (np.arange(np.prod(SHAPE)).reshape(SHAPE) * (1 + 2j)).astype(">c16", order=request.param)
    path = tmp_path_factory.mktemp("cube") / "cube.npy"
    np.save(path, values)
    return values, rfsense.open(path)


@settings(max_examples=150)
@given(index=INDEX, kept=st.integers(0, 3), ellipsis=st.booleans())
@pytest.mark.slow
def test_slices_agree_with_numpy(cube, index, kept, ellipsis):
    values, recording = cube
    index = (*index[:kept], ...) if ellipsis else index[:kept]
    np.testing.assert_array_equal(recording[index], values[index])


def test_blocks_tile_the_last_axis_in_native_contiguous_arrays(cube):
    values, recording = cube
    blocks = list(recording.blocks(333))
    assert all(block.flags.c_contiguous and block.dtype == np.complex128 for block in blocks)
    np.testing.assert_array_equal(np.concatenate(blocks, axis=-1), values)
    np.testing.assert_array_equal(recording[..., 3], values[..., 3])
    np.testing.assert_array_equal(recording.read(9, 12, raw=True)[..., 1], values[..., 9:12].imag)


def test_raw_blocks_are_the_codes_that_the_coding_explains(tmp_path, rng):
    codes = rng.normal(127.5, 9, (5000, 2)).round().astype(np.uint8)
    codes.tofile(tmp_path / "x.cu8")
    recording = rfsense.open(tmp_path / "x.cu8")
    np.testing.assert_array_equal(np.concatenate(list(recording.blocks(999, raw=True))), codes)
    coding = recording.coding
    assert (coding.zero, coding.lowest, coding.highest, recording.full_scale) == (127.5, 0, 255, 1)
    np.testing.assert_allclose(recording.read(), (codes - coding.zero) * coding.scale @ [1, 1j], atol=1e-7)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, complex(0, np.nan)])
def test_a_sample_that_is_not_finite_is_named(tmp_path, iq, refusal, bad):
    iq[2345] = bad
    iq.tofile(tmp_path / "x.cf32")
    assert "sample [2345] is NaN or infinite" in refusal(tmp_path / "x.cf32")
    with pytest.raises(rfsense.InputError, match="2345"):
        list(as_recording(iq).blocks(1000))
    assert len(as_recording(iq).read(0, 2345)) == 2345


def test_samples_past_two_to_the_31_are_reached_with_little_memory(tmp_path):
    with (tmp_path / "long.cs8").open("wb") as file:
        file.seek(2 * (2**31 + 5))
        file.write(bytes([64, 32]))
    tracemalloc.start()
    recording = rfsense.open(tmp_path / "long.cs8")
    last = recording.read(2**31)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (recording.samples, last[-1], len(last)) == (2**31 + 6, 0.5 + 0.25j, 6)
    assert peak < 20e6


def test_a_file_that_shrinks_is_reported(tmp_path, iq):
    iq.tofile(tmp_path / "x.cf32")
    recording = rfsense.open(tmp_path / "x.cf32")
    iq[:10].tofile(tmp_path / "x.cf32")
    with pytest.raises(rfsense.InputError, match="shrank"):
        recording.read()


def test_arrays_are_wrapped_without_a_copy_or_a_change(iq, pairs):
    recording = as_recording(iq, 1e3)
    assert np.shares_memory(recording.read(), iq)
    assert as_recording(recording, 5).sample_rate == 5 and recording.sample_rate == 1e3
    np.testing.assert_array_equal(as_recording(pairs), iq)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(recording)), iq)
    assert as_recording([1, 2, 3]).dtype == np.float64


@pytest.mark.parametrize("bad", [[], 3.0, ["a", "b"], np.zeros((4, 0))])
def test_what_is_no_array_of_samples_is_refused(bad):
    with pytest.raises(rfsense.InputError):
        as_recording(bad)


def test_an_unknown_rate_names_the_option(iq):
    with pytest.raises(rfsense.InputError, match="`sample_rate`"):
        as_recording(iq).require_sample_rate()


def test_open_recordings_hold_no_file_descriptors(tmp_path, iq):
    for name in ("x.cf32", "x.h5", "x.npz", "x.sigmf"):
        rfsense.recordings.write_recording(tmp_path / name, iq)
    script = (
        "import glob, resource, rfsense; resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32));"
        "held = [rfsense.open(name) for name in glob.glob('x.*') * 40];"
        "print(sum(len(r.read()) for r in held))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == f"{160 * len(iq)}\n", done.stderr
