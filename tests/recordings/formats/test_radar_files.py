"""TI, Infineon and NetCDF files, and `shape`. Each capture is written word by word, as TI describes it."""

import json
import os
import threading

import h5py
import numpy as np
import pytest
from scipy.io import netcdf_file

import rfsense
from rfsense.recordings import input_paths

LOOPS, SAMPLES = 16, 64


def write_cfg(path, platform="xWR18xx", rx=15, turns=(1, 4), is_complex=True, swap=0, frames=0, **more):
    samples, bits = more.get("samples", SAMPLES), more.get("bits", 16)
    lines = [
        f"% Platform:{platform}",
        "dfeDataOutputMode 1",
        f"channelCfg {rx} {sum(set(turns))} 0",
        f"adcCfg {(bits - 12) // 2} {int(is_complex)}",
        f"adcbufCfg -1 {int(not is_complex)} {swap} {int(platform != 'xWR14xx')} 1",
        f"profileCfg 0 77 60 6 40 0 0 50 1 {samples} 4000 0 0 30",
        *(f"chirpCfg {n} {n} 0 0 0 0 0 {mask}" for n, mask in enumerate(turns)),
        f"frameCfg 0 {len(turns) - 1} {LOOPS} {frames} 50 1 0",
        more.get("extra", ""),
    ]
    path.write_text("\r\n".join(lines))
    return path


def counts(rng, frames, antennas, is_complex=True):
    """``(frames, chirps, antennas, samples)``: a still object and a mover over noise."""
    _, chirp, antenna, sample = np.ogrid[:frames, :LOOPS, :antennas, :SAMPLES]
    echoes = 300 * np.exp(2j * np.pi * (0.16 * sample + 0.2 * antenna))
    echoes = echoes + 100 * np.exp(2j * np.pi * (0.3 * sample + 0.23 * chirp - 0.1 * antenna))
    noise = rng.normal(0, 3, (2, frames, LOOPS, antennas, SAMPLES))
    samples = (echoes + noise[0] + 1j * noise[1]).round()
    return samples if is_complex else samples.real


def words(samples, receivers, lanes, swap=0):
    out = []
    for chirp in samples.reshape(-1, receivers, SAMPLES):
        parts = [chirp.real, chirp.imag][:: -1 if swap else 1] if np.iscomplexobj(chirp) else [chirp]
        if lanes == 4:
            out += [[*part[:, n], 0, 0, 0][:4] for n in range(SAMPLES) for part in parts]
        else:
            out += [
                part[rx, n : n + 2] for rx in range(receivers) for n in range(0, SAMPLES, 2) for part in parts
            ]
    return np.array(out).astype("<i2").tobytes()


@pytest.mark.parametrize(("platform", "lanes"), [("xWR18xx", 2), ("xWR14xx", 4)])
@pytest.mark.parametrize(("is_complex", "swap"), [(True, 0), (True, 1), (False, 0)])
@pytest.mark.parametrize(("rx", "turns"), [(15, (1, 4, 2)), (3, (1,))])
def test_every_layout_gives_the_samples_back(tmp_path, rng, platform, lanes, is_complex, swap, rx, turns):
    receivers = rx.bit_count()
    samples = counts(rng, 2, receivers * len(turns), is_complex)
    (tmp_path / "a.bin").write_bytes(words(samples, receivers, lanes, swap))
    config = write_cfg(tmp_path / "a.cfg", platform, rx, turns, is_complex, swap, frames=2)
    recording = rfsense.open(tmp_path / "a.bin", config=config)
    assert np.array_equal(recording.read(), samples) and not recording.warnings
    assert np.array_equal(recording[1, 3:5], samples[1, 3:5])
    assert recording.metadata["prf"] == pytest.approx(1e4 / len(turns))
    assert (recording.sample_rate, recording.center_frequency) == pytest.approx((4e6, 77.7e9))


def test_the_sign_of_twelve_bit_counts_is_extended(tmp_path, rng):
    samples = counts(rng, 1, 8)
    (np.frombuffer(words(samples, 4, 2), "<i2") & 0xFFF).tofile(tmp_path / "a.bin")
    recording = rfsense.open(tmp_path / "a.bin", config=write_cfg(tmp_path / "a.cfg", bits=12))
    assert np.array_equal(recording.read(), samples)


def test_split_files_are_one_capture_and_a_cut_frame_is_left_out(tmp_path, rng):
    samples = counts(rng, 4, 8)
    stream = words(samples, 4, 2)[:-1001]
    parts = [tmp_path / f"adc_data_Raw_{n}.bin" for n in range(3)]
    for n, part in enumerate(parts):
        part.write_bytes(stream[n * 50_001 : (n + 1) * 50_001])
    recording = rfsense.open(parts[0], config=write_cfg(tmp_path / "a.cfg", frames=4))
    assert np.array_equal(recording.read(), samples[:3])
    assert "the last frame is cut short" in recording.warnings[0]
    assert set(parts) <= set(input_paths(parts[0]))


@pytest.mark.parametrize(
    "wrong",
    [{"frames": 7}, {"frames": 2}, {"samples": 48}, {"samples": 32}, {"samples": 512}, {"turns": (1, 4, 2)}],
)
def test_a_configuration_that_does_not_fit_is_refused_with_both_sizes(tmp_path, rng, refusal, wrong):
    (tmp_path / "a.bin").write_bytes(words(counts(rng, 5, 8), 4, 2))
    message = refusal(tmp_path / "a.bin", config=write_cfg(tmp_path / "a.cfg", **wrong))
    frame = LOOPS * 4 * len(wrong.get("turns", "ab")) * wrong.get("samples", SAMPLES) * 4
    assert "163,840 bytes" in message and f"{frame:,} bytes" in message


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ("dfeDataOutputMode 3", "advanced frames"),
        ("lvdsStreamCfg -1 1 1 0", "headers"),
        ("frameCfg 0 5 16 0 50 1 0", "chirp 2"),
        ("profileCfg 0 77", "not a valid"),
    ],
)
def test_a_configuration_that_cannot_be_read_is_named(tmp_path, refusal, extra, cause):
    (tmp_path / "a.bin").write_bytes(bytes(1 << 16))
    message = refusal(tmp_path / "a.bin", config=write_cfg(tmp_path / "a.cfg", extra=extra))
    assert "a.cfg" in message and cause in message


def test_studios_json_says_the_same_as_a_cfg(tmp_path, rng):
    profile = {
        "profileId": 0,
        "startFreqConst_GHz": 77,
        "idleTimeConst_usec": 60,
        "adcStartTimeConst_usec": 6,
        "rampEndTime_usec": 40,
        "freqSlopeConst_MHz_usec": 50,
        "numAdcSamples": SAMPLES,
        "digOutSampleRate": 4000,
    }
    chirps = [
        {"rlChirpCfg_t": {"chirpStartIdx": n, "chirpEndIdx": n, "profileId": 0, "txEnable": mask}}
        for n, mask in enumerate(["0x1", "0x4"])
    ]
    frame = {
        "chirpStartIdx": 0,
        "chirpEndIdx": 1,
        "numLoops": LOOPS,
        "numFrames": 1,
        "framePeriodicity_msec": 50,
    }
    radio = {
        "rlChanCfg_t": {"rxChannelEn": "0xF"},
        "rlAdcOutCfg_t": {"fmt": {"b2AdcBits": 2, "b2AdcOutFmt": 1}},
        "rlProfiles": [{"rlProfileCfg_t": profile}],
        "rlChirps": chirps,
        "rlFrameCfg_t": frame,
    }
    capture = {
        "rlDevDataFmtCfg_t": {"iqSwapSel": 0, "chInterleave": 0},
        "rlDevLaneEnable_t": {"laneEn": "0xF"},
    }
    document = {"mmWaveDevices": [{"rfConfig": radio, "rawDataCaptureConfig": capture}]}
    (tmp_path / "a.json").write_text(json.dumps(document))
    (tmp_path / "a.bin").write_bytes(words(counts(rng, 1, 8), 4, 4))
    one, other = (
        rfsense.open(tmp_path / "a.bin", config=config)
        for config in (tmp_path / "a.json", write_cfg(tmp_path / "a.cfg", "xWR14xx"))
    )
    assert np.array_equal(one.read(), other.read())
    np.testing.assert_equal(one.metadata, other.metadata)


def test_real_configurations(data, tmp_path):
    (tmp_path / "a.bin").write_bytes(bytes(32 * 12 * 64 * 4))
    raised = rfsense.open(tmp_path / "a.bin", config=data / "ti-configs" / "xWR1843_profile_3D.cfg")
    assert raised.shape == (1, 32, 12, 64)
    across, up = (2 * raised.metadata["positions"].T).tolist()
    assert (across, up) == ([0, 1, 2, 3, 4, 5, 6, 7, 2, 3, 4, 5], [1] * 8 + [0] * 4)
    (tmp_path / "a.bin").write_bytes(bytes(32 * 8 * 304 * 4))
    indoor = rfsense.open(tmp_path / "a.bin", config=data / "ti-configs" / "indoor_human_rcs.cfg")
    assert (indoor.shape, indoor.metadata["frame_rate"]) == ((1, 32, 8, 304), pytest.approx(30, rel=1e-3))


def test_frames_come_from_a_pipe(tmp_path, rng):
    samples, pipe = counts(rng, 3, 8), tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[words(samples, 4, 2)[:-8]], daemon=True).start()
    recording = rfsense.open(pipe, config=write_cfg(tmp_path / "a.cfg"))
    assert np.array_equal(np.concatenate(list(recording.blocks(1))), samples[:2])
    assert "cut short" in recording.warnings[0]


@pytest.mark.parametrize("inside", ["", "RadarIfxAvian_00", "RadarIfxAvian_00/radar.npy"])
def test_an_infineon_folder(data, inside):
    recording = rfsense.open(data / "infineon" / "two_reflectors" / inside)
    assert (recording.format, recording.shape, recording.center_frequency) == (
        "infineon",
        (24, 3, 64, 64),
        60.75e9,
    )
    assert recording.metadata["chirp_slope"] == pytest.approx(5.5e9 / 32e-6)


def test_a_shape_for_raw_files_and_flat_matrices(tmp_path, rng, refusal):
    samples = counts(rng, 3, 2).astype(np.complex64)
    samples.tofile(tmp_path / "a.cf32")
    samples.real.astype("<i2").tofile(tmp_path / "real.bin")
    np.save(tmp_path / "flat.npy", np.asfortranarray(samples.reshape(-1, 96)))
    for name, format in [("a.cf32", None), ("real.bin", "s16"), ("flat.npy", None)]:
        recording = rfsense.open(tmp_path / name, format=format, shape=(LOOPS, 2, SAMPLES))
        assert np.array_equal(recording[1:, 5], (samples.real if format else samples)[1:, 5])
    message = refusal(tmp_path / "flat.npy", shape=(17, 2, SAMPLES))
    assert "6,144" in message and "2,176" in message


def test_netcdf_values_are_unpacked(tmp_path, rng):
    stored = rng.integers(-100, 100, (50, 3)).astype(np.int16)
    with netcdf_file(tmp_path / "a.nc", "w") as file:
        file.createDimension("time", 50), file.createDimension("range", 3)
        variable = file.createVariable("echo", "h", ("time", "range"))
        variable[:], variable.scale_factor, variable.add_offset = stored, 0.5, 7.0
    with h5py.File(tmp_path / "b.nc", "w") as file:
        file.create_dataset("echo", data=stored).attrs.update(scale_factor=[0.5], add_offset=[7.0])
    for name in ("a.nc", "b.nc"):
        assert np.array_equal(rfsense.open(tmp_path / name).read(), stored / 2 + 7)


def test_ipix_bytes_are_unsigned_and_pair_up(tmp_path, rng):
    stored = rng.normal(128, 20, (100, 2, 3, 4)).astype(np.uint8)
    with netcdf_file(tmp_path / "a.cdf", "w") as file:
        names = ("nsweep", "ntxpol", "nrange", "nadc")
        for name, size in zip(names, stored.shape, strict=True):
            file.createDimension(name, size)
        file.createVariable("adc_data", "b", names)[:] = stored.view(np.int8)
        file.createVariable("range", "f", ("nrange",))[:] = [2574, 2589, 2604]
        for name, value in {"adc_like_I": 1, "adc_like_Q": 0, "PRF": 1000, "RF_frequency": 9.39}.items():
            file.createVariable(name, "d", ()).data[...] = value
    like, cross = (rfsense.open(tmp_path / "a.cdf", var=var) for var in (None, "cross"))
    assert np.array_equal(like.read(), stored[..., 1] + 1j * stored[..., 0])
    assert np.array_equal(cross.read(), stored[..., 2] + 1j * stored[..., 3])
    assert (like.center_frequency, like.metadata["prf"], like.metadata["bin_length"]) == (9.39e9, 1000, 15)


def test_a_wrong_chirp_length_shows_in_weak_echoes_too(tmp_path, rng, refusal):
    samples = (counts(rng, 5, 8) / 20 + rng.normal(0, 20, (5, LOOPS, 8, SAMPLES, 2)) @ [1, 1j]).round()
    (tmp_path / "a.bin").write_bytes(words(samples, 4, 2))
    assert "64 samples a chirp" in refusal(
        tmp_path / "a.bin", config=write_cfg(tmp_path / "a.cfg", samples=52)
    )


@pytest.mark.parametrize("kept", [2.25, 2.5, 2.75])
def test_a_capture_that_is_cut_at_a_round_size_is_not_taken_for_another_layout(tmp_path, rng, kept):
    (tmp_path / "a.bin").write_bytes(words(counts(rng, 3, 8), 4, 2)[: int(kept * 32_768)])
    recording = rfsense.open(tmp_path / "a.bin", config=write_cfg(tmp_path / "a.cfg"))
    assert recording.shape[0] == 2 and "cut short" in recording.warnings[0]


def test_angles_are_those_of_tis_demo(tmp_path, rng):
    """It takes the slope of the phase along the row of eight, and that row's lead over the raised row of four."""
    across, up = 0.4, -0.25
    phases = np.pi * np.r_[across * np.arange(8), across * np.arange(2, 6) - up]
    echo = 200 * np.exp(1j * (phases[:, None] + 2 * np.pi * 0.25 * np.arange(SAMPLES)))
    noise = rng.normal(0, 3, (2, 1, LOOPS, 12, SAMPLES))
    (tmp_path / "a.bin").write_bytes(words((echo + noise[0] + 1j * noise[1]).round(), 4, 2))
    recording = rfsense.open(tmp_path / "a.bin", config=write_cfg(tmp_path / "a.cfg", turns=(1, 4, 2)))
    (target,) = rfsense.radar.detect(recording, pfa=1e-8).targets
    assert np.array([target.x_m, target.z_m]) / target.range_m == pytest.approx([across, up], abs=0.01)


def test_angles_are_those_of_infineons_monopulse(data):
    """The sines are the leads of the first and of the second receiver's phase over the third's, in half turns."""
    folder = data / "infineon" / "two_reflectors"
    cells = np.fft.rfft(
        np.load(folder / "RadarIfxAvian_00" / "radar.npy")[0].mean(axis=1) * np.hanning(65)[:-1]
    )
    targets = [
        each for each in rfsense.radar.detect(folder).targets if each.block == 0 and each.range in (11, 17)
    ]
    assert len(targets) == 2
    for target in targets:
        sines = np.angle(cells[:2, target.range] / cells[2, target.range]) / np.pi
        assert np.array([target.x_m, target.z_m]) / target.range_m == pytest.approx(sines, abs=0.03)
