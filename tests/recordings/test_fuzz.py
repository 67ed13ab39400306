"""Whatever the bytes, the parsers that we wrote give a consistent recording or an InputError."""

import contextlib
import io
import json
import re
import struct
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.io import netcdf_file, savemat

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


def survivor(path, content=None, **options):
    if content is not None:
        path.write_bytes(content)
    try:
        recording = rfsense.open(path, **options)
        samples = recording.read()
    except rfsense.InputError as error:
        assert str(error).startswith(str(path))
        return None
    assert (samples.shape, samples.dtype) == (recording.shape, recording.dtype)
    assert samples.size and np.isfinite(samples[~np.isnan(samples)] if recording.keeps_nan else samples).all()
    assert rfsense.recordings.info(recording).to_json()
    return recording


def intel_packet(microseconds):
    record = struct.pack("<BI4xBB5xBH2x", 0xBB, microseconds, 1, 1, 0b100100, 72) + bytes(range(72))
    return struct.pack(">H", len(record)) + record


def nexmon_packet(number):
    frame = bytes(42) + b"\x11" * 4 + struct.pack("<6x4H", number, 0, 0x1006, 0x65) + bytes(range(256))
    return struct.pack("<4I", 100, number, len(frame), len(frame)) + frame


def pulson_file():
    scans = np.array(
        [(50 * n, 1, np.arange(5.0)) for n in range(2)], [("Tstmp", "O"), ("Nfilt", "O"), ("scn", "O")]
    )
    savemat(file := io.BytesIO(), {"scn": scans})
    return file.getvalue()


def ipix_file(path):
    sizes = {"nsweep": 3, "nrange": 2, "nadc": 4}
    with netcdf_file(path, "w") as file:
        for name, size in sizes.items():
            file.createDimension(name, size)
        file.createVariable("adc_data", "b", tuple(sizes))[:] = 7
        file.createVariable("range", "f", ("nrange",))[:] = [2574, 2589]
        for name, value in {"adc_like_I": 1, "RF_frequency": 9.39}.items():
            file.createVariable(name, "d", ()).data[...] = value
    return path.read_bytes()


@pytest.fixture(scope="module")
def seeds(folder, recorders):
    """A good file of each format, by its extension."""
    samples = np.exp(1j * np.arange(200)).astype(np.complex64)
    for extension in ("wav", "mat", "npy", "npz", "sigmf", "cu8.gz", "sigmf-meta"):
        write_recording(folder / f"seed.{extension}", samples, sample_rate=1e3, center_frequency=1e6)
    with zipfile.ZipFile(folder / "seed.sigmf.zip", "w") as archive:
        archive.write(folder / "seed.sigmf-meta", "x.sigmf-meta", zipfile.ZIP_DEFLATED)
        archive.write(folder / "seed.sigmf-data", "x.sigmf-data")
    return {path.name.removeprefix("seed."): path.read_bytes() for path in folder.glob("seed.*")} | {
        "sdriq": recorders.sdriq(samples.tobytes()),
        "iq.tar": recorders.iq_tar(samples.tobytes()),
        "coco": recorders.tar({"tmp": samples.tobytes()}, "w:bz2"),
        "sigmf-collection": b'{"collection": {"core:streams": [{"name": "seed"}, ["seed", ""]]}}',
        "xethru.dat": b"".join(
            struct.pack("<II4f", frame, 4, 0.05, 2.9e9, 7.29e9, 0.3) + samples[:4].tobytes()
            for frame in range(5)
        ),
        "intel.dat": b"".join(intel_packet(1000 * number) for number in range(3)),
        "pcap": b"\xd4\xc3\xb2\xa1" + bytes(20) + b"".join(map(nexmon_packet, range(3))),
        "pulson.mat": pulson_file(),
        "cdf": ipix_file(folder / "ipix.cdf"),
    }


@pytest.mark.parametrize(
    "extension",
    [
        "wav",
        "mat",
        "npy",
        "npz",
        "sigmf",
        "cu8.gz",
        "sigmf.zip",
        "sigmf-collection",
        "sdriq",
        "iq.tar",
        "coco",
        "xethru.dat",
        "intel.dat",
        "pcap",
        "pulson.mat",
        "cdf",
    ],
)
@many
@given(
    edits=st.lists(st.tuples(st.integers(-400, 400), st.binary(max_size=4)), max_size=4),
    cut=st.just(0) | st.integers(0, 99),
)
def test_damaged_headers(folder, seeds, extension, edits, cut):
    content = bytearray(seeds[extension])
    assert edits or cut or survivor(folder / f"x.{extension}", content)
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
    return st.dictionaries(
        st.sampled_from([name if ":" in name else f"core:{name}" for name in names]), SIZES | JSON, max_size=2
    )


@many
@given(
    overrides=fields(
        "datatype",
        "num_channels",
        "sample_rate",
        "offset",
        "trailing_bytes",
        "dataset",
        "sha512",
        "extensions",
    ),
    captures=st.lists(
        fields(
            "sample_start", "header_bytes", "frequency", "datetime", "global_index", "sdrangel:sample_rate"
        ),
        max_size=3,
    )
    | JSON,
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


NUMBERS = SIZES | st.sampled_from([-1, 0.5, 1e-320, 1e308, np.nan, np.inf, "", "x"])


@many
@given(rate=SIZES, tuning=SIZES, stamp=st.integers(0, 2**64 - 1), bits=SIZES, size=st.integers(0, 20))
def test_sdriq_fields(folder, recorders, rate, tuning, stamp, bits, size):
    survivor(folder / "x.sdriq", recorders.sdriq(bytes(size), rate, tuning, stamp, bits))


@many
@given(
    st.dictionaries(
        st.sampled_from(["Samples", "Clock", "Format", "DataType", "ScalingFactor", "NumberOfChannels"]),
        NUMBERS | st.sampled_from(["polar", "real", "int8", "float64", "<"]),
        max_size=3,
    )
)
def test_iq_tar_fields(folder, recorders, fields):
    survivor(folder / "x.iq.tar", recorders.iq_tar(bytes(range(240)), **fields))


@many
@given(
    st.lists(st.sampled_from([b"sample_rate", b"center_frequency", b"=", b"\r\n", b"0", b"9" * 400, b"\xff"]))
)
def test_portapack_settings(folder, parts):
    (folder / "x.TXT").write_bytes(b"".join(parts))
    assert survivor(folder / "x.C16", bytes(40))


@many
@given(
    index=st.lists(st.tuples(SIZES, SIZES), min_size=1, max_size=3),
    attributes=st.dictionaries(
        st.sampled_from(["sample_rate_numerator", "sample_rate_denominator", "is_continuous"]), NUMBERS
    ),
    rows=st.sampled_from(
        [np.ones((40, 1)), np.full((40, 2), np.nan), np.ones(40), np.ones((0, 1)), np.ones((40, 0))]
    ),
)
def test_digital_rf_fields(folder, recorders, index, attributes, rows):
    recorders.digital_rf(folder / "channel", rows, index, **attributes)
    survivor(folder / "channel")


@many
@given(
    attributes=st.dictionaries(
        st.sampled_from(["Sampling frequency (Hz)", "Data set scaling factor", "Timestamp coarse (s)"]),
        NUMBERS,
    ),
    lengths=st.lists(st.integers(0, 2), min_size=1, max_size=3),
)
def test_sm2117_fields(folder, recorders, attributes, lengths):
    with h5py.File(folder / "x.h5", "w") as file:
        for number, length in enumerate(lengths):
            recorders.sm2117(
                file, f"Multisector_IQ_{number:010d}", np.ones((length, 1, 2), "<i2"), **attributes
            )
    survivor(folder / "x.h5")


#: Each replaces a number of a text, chosen by its place.
MISPRINTS = st.lists(
    st.tuples(
        st.integers(0, 200),
        st.sampled_from(
            ["", "0", "1", "3", "-1", "0.5", "99999", "1e-320", "1e308", "1e999", "9" * 30, "null", "[]"]
        ),
    ),
    max_size=3,
)


def misprinted(text, misprints):
    parts = re.split(r"(?<![\w.])(\d+(?:\.\d+)?)(?![\w.])", text)
    for place, replacement in misprints:
        parts[1 + 2 * (place % (len(parts) // 2))] = replacement
    return "".join(parts).encode()


SWEEPS = "".join(
    f"2024-05-01, 12:00:0{second}, {low}, {low + 1000}, 500.00, 16, -30.{second}, -3{second}.5, -3{second}.5\n"
    for second in range(5)
    for low in (1000, 2000)
)
ESP32 = "".join(
    f'CSI_DATA,7,aa:01,-23,11,-96,32,4,11,{n}00,47,0,8,0,"[1,2,3,4,5,6,7,{n}]"\n' for n in (1, 2, 3)
)
TI_COMMANDS = """% Platform:xWR18xx
channelCfg 3 5 0
adcCfg 2 1
adcbufCfg -1 0 0 1 1
profileCfg 0 77 60 6 40 0 0 50 1 16 4000 0 0 30
chirpCfg 0 0 0 0 0 0 0 1
chirpCfg 1 1 0 0 0 0 0 4
frameCfg 0 1 4 0 50 1 0
compRangeBiasAndRxChanPhase 0.1 1 0 1 0
"""
TI_STUDIO = """{"mmWaveDevices": [{"rfConfig": {
    "rlChanCfg_t": {"rxChannelEn": 15}, "rlAdcOutCfg_t": {"fmt": {"b2AdcBits": 2, "b2AdcOutFmt": 1}},
    "rlProfiles": [{"rlProfileCfg_t": {"profileId": 0, "startFreqConst_GHz": 77, "idleTimeConst_usec": 60,
        "adcStartTimeConst_usec": 6, "rampEndTime_usec": 40, "freqSlopeConst_MHz_usec": 50, "numAdcSamples": 16,
        "digOutSampleRate": 4000}}],
    "rlChirps": [{"rlChirpCfg_t": {"chirpStartIdx": 0, "chirpEndIdx": 0, "profileId": 0, "txEnable": 1}}],
    "rlFrameCfg_t": {"chirpStartIdx": 0, "chirpEndIdx": 0, "numLoops": 4, "numFrames": 0, "framePeriodicity_msec": 50}},
    "rawDataCaptureConfig": {"rlDevDataFmtCfg_t": {"iqSwapSel": 0, "chInterleave": 0}}}]}"""
INFINEON = """{"device_config": {"fmcw_single_shape": {"rx_antennas": [1, 2], "tx_antennas": [1],
    "num_samples_per_chirp": 8, "num_chirps_per_frame": 4, "sample_rate_Hz": 2000000, "start_frequency_Hz": 58000000000,
    "end_frequency_Hz": 63000000000, "chirp_repetition_time_s": 0.0005, "frame_repetition_time_s": 0.1}}}"""
ACCONEER = """{"update_rate": 10, "groups": [{"a": {"frame_rate": 10, "sweep_rate": 100,
    "subsweeps": [{"start_point": 80, "step_length": 2, "num_points": 4}]}}]}
    |{"ticks_per_second": 1000}|{"base_step_length_m": 0.0025}"""


@many
@given(MISPRINTS)
def test_logs_of_sweeps(folder, misprints):
    recording = survivor(folder / "log.csv", misprinted(SWEEPS, misprints))
    assert recording or misprints
    if recording and recording.format == "rtl_power":
        with contextlib.suppress(rfsense.InputError):
            assert rfsense.spectrum.scan(recording).to_json()


@many
@given(MISPRINTS)
def test_esp32_lines(folder, misprints):
    assert survivor(folder / "esp32.csv", misprinted(ESP32, misprints)) or misprints


@pytest.mark.parametrize("text", [TI_COMMANDS, TI_STUDIO], ids=["commands", "studio"])
@many
@given(MISPRINTS)
@example([(49, "1e999")])
def test_ti_configurations(folder, text, misprints):
    (config := folder / "radar.cfg").write_bytes(misprinted(text, misprints))
    assert survivor(folder / "adc.bin", np.random.default_rng(0).bytes(2048), config=config) or misprints


@many
@given(MISPRINTS)
def test_infineon_configurations(folder, misprints):
    np.save(folder / "radar.npy", np.ones((3, 2, 4, 8), np.uint16))
    (folder / "config.json").write_bytes(misprinted(INFINEON, misprints))
    assert survivor(folder / "radar.npy") or misprints


@many
@given(MISPRINTS)
def test_acconeer_settings(folder, misprints):
    with h5py.File(folder / "a121.h5", "w") as file:
        entry = file.create_group("session/group_0/entry_0")
        entry["result/frame"], entry["result/tick"] = np.ones((5, 2, 4), complex), 100 * np.arange(5)
        texts = misprinted(ACCONEER, misprints).split(b"|")
        file["session/session_config"], file["server_info"], entry["metadata"] = texts
    assert survivor(folder / "a121.h5") or misprints


def test_a_broken_hdf5_heap_is_refused_and_does_not_hang(folder):
    with h5py.File(path := folder / "heap.h5", "w") as file:
        file["iq"], file.attrs["note"] = np.ones(9), "8 bytes."
    content = bytearray(path.read_bytes())
    free_space = content.index(b"GCOL") + 40
    content[free_space : free_space + 16] = bytes(16)
    assert survivor(path) and survivor(path, content) is None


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
        st.sampled_from(
            [*"_-.0kMGZ", "Hz", "sps", "433", "20200101", "999999", "9" * 400, "gqrx", "fc", "fs", "bw"]
        )
    )
)
def test_names(parts):
    hints = hints_in_name(Path("x" + "".join(parts) + ".cu8"))
    assert all(value is None or 0 < value < np.inf for value in (hints.sample_rate, hints.center_frequency))
