import bz2
import gzip
import lzma
from pathlib import Path

import numpy as np
import pytest

import rfsense
from rfsense.recordings import input_paths, is_recording, write_recording

EXTENSIONS = ["cf32", "cf64", "sigmf", "wav", "npy", "npz", "mat", "h5", "csv"]


@pytest.mark.parametrize(
    ("extension", "dtype", "zero", "scale"),
    [
        *[(name, "u1", 127.5, 127.5) for name in ("cu8", "uc8", "data", "complex16u")],
        *[(name, "i1", 0, 128) for name in ("cs8", "c8", "complex16s")],
        *[(name, "<i2", 0, 32768) for name in ("cs16", "complex32s", "sc16", "C16")],
        *[(name, "<u2", 32767.5, 32767.5) for name in ("cu16", "complex32u")],
        ("cs32", "<i4", 0, 2**31),
        *[(name, "<f4", 0, 1) for name in ("cf32", "cfile", "complex", "fc32")],
        ("cf64", "<f8", 0, 1),
    ],
)
def test_raw_extensions(tmp_path, pairs, extension, dtype, zero, scale):
    stored = (pairs * scale + zero).astype(dtype)
    stored.tofile(tmp_path / f"x.{extension}")
    expected = (stored.astype(float) - zero) / scale @ [1, 1j]
    np.testing.assert_allclose(rfsense.open(tmp_path / f"x.{extension}"), expected, atol=1e-7)


@pytest.mark.parametrize("format", ["u8", "s8", "u16", "s16", "s32", "f32", "f64"])
def test_real_samples_keep_their_frequency(tmp_path, rng, format):
    tone = 0.2 * np.cos(2 * np.pi * 0.1 * np.arange(5000)) + 0.02 * rng.normal(size=5000)
    write_recording(path := tmp_path / f"x_48k.{format}", tone)
    assert path.stat().st_size == 5000 * int(format[1:]) // 8
    np.testing.assert_allclose(rfsense.open(path), tone, atol=0.005)
    recording = rfsense.open(path.rename(tmp_path / "x_48k.bin"), format=format)
    assert (recording.dtype.kind, recording.shape, recording.sample_rate) == ("f", (5000,), 48e3)


def test_a_real_extension_on_a_tuned_recording(tmp_path, iq, refusal):
    iq.tofile(satdump := tmp_path / "2023-05-01_12-30-45_250000SPS_433920000Hz.f32")
    np.testing.assert_array_equal(rfsense.open(satdump), iq)
    assert "cf32 for I/Q" in refusal(satdump.rename(tmp_path / "x_433.92M_250k.f32"))
    iq.tofile(demodulated := tmp_path / "x_433.92M_250k.am.f32")
    assert rfsense.open(demodulated).dtype == np.float32


def test_real_and_complex_are_not_mistaken(tmp_path, iq, refusal):
    for name in ("x.bin", "x.iq.f32", "rxIQ.f32", "x.s16", "x.data"):
        iq.tofile(tmp_path / name)
    assert "or f32 if they are real" in refusal(tmp_path / "x.bin")
    assert "cf32 for I/Q" in refusal(tmp_path / "x.iq.f32")
    assert "cf32 for I/Q" in refusal(tmp_path / "rxIQ.f32")
    assert "look like f32" in refusal(tmp_path / "x.s16")
    assert "neither name nor contents" in refusal(tmp_path / "x.data")
    with pytest.raises(rfsense.InputError, match="write cf32"):
        write_recording(tmp_path / "x.f32", iq)


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_any_name_case_and_scale(tmp_path, iq, extension, scale):
    write_recording(tmp_path / f"x.{extension}", iq * scale, sample_rate=1e3)
    path = (tmp_path / f"x.{extension}").rename(tmp_path / f"Mesure été (2).{extension.upper()}")
    np.testing.assert_allclose(rfsense.open(path), iq * scale, rtol=1e-7)


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_any_format_may_be_compressed(tmp_path, iq, extension, suffix, module):
    write_recording(tmp_path / f"x.{extension}", iq, sample_rate=1e3)
    packed = tmp_path / f"y_433M_1k.{extension}.{suffix}"
    packed.write_bytes(module.compress((tmp_path / f"x.{extension}").read_bytes()))
    recording = rfsense.open(packed)
    np.testing.assert_allclose(recording, iq, rtol=1e-7)
    assert (recording.sample_rate, recording.center_frequency, recording.warnings) == (1e3, 433e6, [])


@pytest.mark.parametrize("extension", ["sigmf", "wav", "npy", "npz", "mat", "h5", "csv"])
def test_contents_tell_the_format_and_contradict_a_wrong_option(tmp_path, iq, refusal, extension):
    write_recording(tmp_path / f"x.{extension}", iq, sample_rate=1e3)
    assert "leave `format` out" in refusal(tmp_path / f"x.{extension}", format="cu8")
    np.testing.assert_allclose(
        rfsense.open((tmp_path / f"x.{extension}").rename(tmp_path / "x.dat")), iq, 1e-7
    )


def test_the_file_beats_its_name_and_an_option_beats_both(tmp_path, iq):
    path = tmp_path / "x_433M_250k.npz"
    write_recording(path, iq, sample_rate=1e6)
    assert (rfsense.open(path).sample_rate, rfsense.open(path).center_frequency) == (1e6, 433e6)
    given = rfsense.open(path, sample_rate=5, center_frequency=7)
    assert (given.sample_rate, given.center_frequency) == (5, 7)


def test_a_count_in_the_name_of_an_array_is_no_rate(tmp_path, iq):
    np.save(tmp_path / "noise_100k.npy", iq)
    assert rfsense.open(tmp_path / "noise_100k.npy").sample_rate is None


@pytest.mark.parametrize("extension", ["cs16", "cf32", "npy", "wav", "cf32.gz", "sigmf-data"])
def test_a_file_cut_inside_a_sample_is_read_up_to_the_cut(tmp_path, iq, extension):
    write_recording(path := tmp_path / f"x.{extension}", iq, sample_rate=1e3)
    path.write_bytes(path.read_bytes()[:-801])
    recording = rfsense.open(path)
    assert 2000 < recording.samples < len(iq)
    assert any("cut" in warning for warning in recording.warnings)
    np.testing.assert_allclose(recording, iq[: recording.samples], atol=3e-5)


@pytest.mark.parametrize("extension", [*EXTENSIONS, "cu8", "cu8.gz"])
def test_empty_files(tmp_path, refusal, extension):
    (tmp_path / f"x.{extension}").touch()
    assert "empty" in refusal(tmp_path / f"x.{extension}")


def test_other_refusals(tmp_path, iq, refusal):
    iq.tofile(tmp_path / "x.bin")
    iq.tofile(tmp_path / "x.wav")
    (tmp_path / "half.cs16").write_bytes(b"\x01\x02")
    (tmp_path / "x.cu8.zst").write_bytes(b"\x28\xb5\x2f\xfd" + bytes(100))
    (tmp_path / "x.cu8.gz").write_bytes(gzip.compress(iq.tobytes())[:20] + bytes(500))
    assert "no such file" in refusal(tmp_path / "missing.cu8")
    assert "folder" in refusal(tmp_path)
    assert "look like cf32" in refusal(tmp_path / "x.bin")
    assert "unknown `format` 'cf23'" in refusal(tmp_path / "x.bin", format="cf23")
    assert "does not start as wav" in refusal(tmp_path / "x.wav")
    assert "empty" in refusal(tmp_path / "half.cs16")
    assert "unzstd" in refusal(tmp_path / "x.cu8.zst", format="cu8")
    assert "damaged" in refusal(tmp_path / "x.cu8.gz")
    for rate in (0, -1, np.nan):
        with pytest.raises(rfsense.InputError, match="`sample_rate`"):
            rfsense.open(tmp_path / "x.bin", format="cf32", sample_rate=rate)


def test_the_files_that_an_input_stands_for(tmp_path, iq):
    write_recording(tmp_path / "x", iq)
    (tmp_path / "README.txt").touch()
    halves = {tmp_path / "x.sigmf-meta", tmp_path / "x.sigmf-data"}
    assert all(halves <= set(input_paths(path)) for path in (tmp_path / "x", *halves))
    assert set(rfsense.open(tmp_path / "x").paths) == halves
    assert input_paths("-") == [Path("/dev/stdin")]
    assert [path.name for path in tmp_path.iterdir() if is_recording(path)] == ["x.sigmf-meta"]


@pytest.mark.parametrize("name", ["x.cf32", "x.wav", "x.npy", "x.sigmf-meta"])
def test_var_is_not_ignored_in_silence(tmp_path, iq, name):
    rfsense.recordings.write_recording(tmp_path / name, iq, sample_rate=1e3)
    assert rfsense.open(tmp_path / name, var="2").warnings == [
        "it holds a single recording, so `var='2'` was ignored"
    ]
