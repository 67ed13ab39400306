import bz2
import gzip
import lzma
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

import rfsense
from rfsense.recordings import input_paths, is_recording, write_recording
from rfsense.recordings.names import hints_in_name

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


@pytest.mark.parametrize(
    ("name", "rate", "frequency"),
    [
        ("g001_433.92M_250k.cu8", 250e3, 433.92e6),
        ("G001_868.3M_1024K.CU8.GZ", 1024e3, 868.3e6),
        ("g001_433.92m_250k copy.cu8", 250e3, 433.92e6),
        ("adsb_1090M_2.4M.cu8", 2.4e6, 1090e6),
        ("x_2.4Msps_1.09GHz.cs16", 2.4e6, 1.09e9),
        ("x_433.92M.cu8", None, 433.92e6),
        ("x_250k.cu8", 250e3, None),
        ("gqrx_20210304_050607_145800000_1800000_fc.raw", 1.8e6, 145.8e6),
        ("SDRSharp_20200101_120000Z_433920000Hz_IQ.wav", None, 433.92e6),
        ("SDRuno_20200907_184033Z_88110kHz.wav", None, 88.11e6),
        ("HackRF-20170101_120000-433_920MHz-2MSps-2MHz.complex16s", 2e6, 433.92e6),
        ("wall_2m_5ms_60cm_run12.cf32", None, None),
        ("x_250k_500k.cu8", None, None),
        ("lora_125k_868.1M_1M.cf32", None, 868.1e6),
        ("lora_868.1M_1M_125k.cf32", None, 868.1e6),
        ("lora_125k_868.1M_1Msps.cf32", 1e6, 868.1e6),
        ("lora_bw_125k_868.1M_1M.cf32", 1e6, 868.1e6),
        ("4G_uplink_1.92Msps.cs16", 1.92e6, None),
        ("5G_3.5G_30.72M.cs16", 30.72e6, 3.5e9),
        ("lte_10MHz_30.72Msps.cs16", 30.72e6, None),
        ("lte_806MHz_10MHz_30.72Msps.cs16", 30.72e6, 806e6),
        ("fob_433.92M_315M.cu8", None, None),
        ("capture_2.4M.cu8", None, None),
        ("hf_7.1M_250k.cu8", 250e3, 7.1e6),
        ("g001_915m_1000k.cu8", 1e6, 915e6),
        ("meter_915m.cu8", None, 915e6),
        ("drone_100m_2Msps.cu8", 2e6, None),
        ("drone_433.92M_100m_250k.cu8", 250e3, 433.92e6),
        ("range_32.5m.cu8", None, None),
        ("tx.433.92M.250k.cu8", 250e3, 433.92e6),
        ("g001.433.92M.250k.cu8", 250e3, 433.92e6),
        ("2024-01-15_433MHz_2Msps.cu8", 2e6, 433e6),
        ("2024-01-15_2MSps.cs8", 2e6, None),
        ("2024_01_15_433MHz-2MSps.cs8", 2e6, 433e6),
        ("rx-2_915MHz_1Msps.cu8", 1e6, 915e6),
        ("RTL-20170101_120000-868MHz-2_500MSps.cu8", 2.5e6, 868e6),
        ("cap_433_92MHz_2_4Msps.cu8", None, None),
        ("cap_433_920MHz_2_048Msps.cu8", None, None),
        ("adsb_1090M_2_4M.cu8", None, 1090e6),
        ("cap_2_4GHz_20Msps.cu8", 20e6, None),
        ("cap_868_3M_1024k.cu8", 1024e3, None),
        ("run_1_433.92M_250k.cu8", 250e3, 433.92e6),
        ("run_1_915M_250k.cu8", 250e3, 915e6),
        ("80m_192k.cs16", 192e3, None),
        ("lora_500m_125k.cs16", 125e3, None),
        ("g001_145.8m_250k.cu8", 250e3, 145.8e6),
        ("run.1.433M.250k.cu8", 250e3, None),
        ("x_fs_100M_fc_70M.cu8", 100e6, 70e6),
        ("x_sr_30.72MHz.cu8", 30.72e6, None),
        ("cap_433.92M_10M_samples.cu8", None, 433.92e6),
        ("x_1,090MHz_2,400ksps.cu8", None, None),
        ("x_433,92MHz_2,4Msps.cu8", 2.4e6, 433.92e6),
        ("hf_7.1MHz_10Msps.cs16", 10e6, 7.1e6),
        ("2023-05-01_12-30-45_2000000SPS_1000000Hz.s16", 2e6, 1e6),
        ("lte_20MHz_1.92Msps.cs16", 1.92e6, None),
        ("wifi_80MHz_100Msps.cs16", 100e6, None),
        ("lora_SF7_125kHz.cs16", None, None),
        ("SDRuno_20200907_184033Z_10000kHz.wav", None, 10e6),
        ("f433.92M.cu8", None, None),
    ],
)
def test_names(name, rate, frequency):
    hints = hints_in_name(Path(name))
    assert (hints.sample_rate, hints.center_frequency) == (rate, frequency)


def test_the_file_beats_its_name_and_an_option_beats_both(tmp_path, iq):
    path = tmp_path / "x_433M_250k.npz"
    write_recording(path, iq, sample_rate=1e6)
    assert (rfsense.open(path).sample_rate, rfsense.open(path).center_frequency) == (1e6, 433e6)
    given = rfsense.open(path, sample_rate=5, center_frequency=7)
    assert (given.sample_rate, given.center_frequency) == (5, 7)


def test_a_count_in_the_name_of_an_array_is_no_rate(tmp_path, iq):
    np.save(tmp_path / "noise_100k.npy", iq)
    assert rfsense.open(tmp_path / "noise_100k.npy").sample_rate is None


def test_gqrx_names_tell_the_format_and_time(tmp_path, iq):
    iq.tofile(path := tmp_path / "gqrx_20210304_050607_145800000_1800000_fc.raw")
    recording = rfsense.open(path)
    assert (recording.format, recording.start_time) == ("cf32", datetime(2021, 3, 4, 5, 6, 7, tzinfo=UTC))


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
