import lzma
from datetime import UTC, datetime

import numpy as np
import pytest

import rfsense
from rfsense.recordings import is_recording

#: Sources whose every file is a recording, and how many each holds.
FOLDERS = {
    "intel-csi/**/*": 45,
    "ipix/*": 6,
    "lora/*/*": 24,
    "lte-2antenna/*": 3,
    "mountaintop/*": 2,
    "openradar-fmcw/*": 2,
    "pluto-5g/*/*": 8,
    "rtl433/*": 8,
    "torchsig/*": 13,
    "urh/*": 3,
    "uwb-nlos/**/*": 60,
    "wifi-csi/*/*": 40,
    "x310-pair/*": 2,
}


@pytest.mark.parametrize(
    ("pattern", "format", "shape", "rate", "frequency"),
    [
        ("acconeer/breathing-sitting.h5", "acconeer", (773, 16, 21), None, None),
        ("acconeer/waste-level-empty.h5", "acconeer", (104, 32, 37), None, None),
        ("ipix/dartmouth*.npy", "npy", (131072,), None, None),
        ("kiwisdr/*.wav", "wav", (354816,), 12001, 77500),
        ("lte-2antenna/noise.npy", "npy", (113, 2, 288), None, None),
        ("mountaintop/*.mat", "mat", (6448, 14), None, None),
        ("nbiot/*.sigmf-*", "sigmf", (512000,), 640e3, 832344126),
        ("openradar-fmcw/frame.npy", "npy", (128, 8, 128), None, None),
        ("pluto-5g/*/*.mat", "mat", (20000,), 7.68e6, 3.56e9),
        ("renew-8antenna/*.mat", "mat", (8, 3846), None, None),
        ("rtl433/x10*.cu8", "cu8", (113750,), 250e3, 310e6),
        ("sigmf-logo/*.sigmf-*", "sigmf", (2, 288000), 48e3, None),
        ("urh/enocean.complex", "cf32", (49100,), None, None),
        ("urh/homematic.complex32s", "cs16", (117396,), None, None),
        ("urh/ook_overshoot.complex16s", "cs8", (146000,), None, None),
        ("uwb-nlos/*/*/los_30cm_back_yes.csv.xz", "csv", (512, 256), None, None),
        ("wifi-csi/*/*.npy", "npy", (63, 52), None, None),
        ("x310-pair/*.npz", "npz", (64, 20004), 1e9, None),
        ("xethru/belt.csv", "csv", (2000,), None, None),
        ("xethru/breathing.mat", "mat", (3006, 390), None, None),
    ],
)
def test_what_each_source_states(data, pattern, format, shape, rate, frequency):
    found = {
        (recording.format, recording.read().shape, recording.sample_rate, recording.center_frequency)
        for recording in map(rfsense.open, data.glob(pattern))
    }
    assert found == {(format, shape, rate, frequency)}


@pytest.mark.parametrize(("pattern", "count"), FOLDERS.items())
@pytest.mark.slow
def test_every_file_opens_without_a_warning(data, pattern, count):
    recordings = [rfsense.open(path) for path in data.glob(pattern) if is_recording(path)]
    assert len(recordings) >= count
    assert not {recording.source: recording.warnings for recording in recordings if recording.warnings}


def test_kiwisdr_frames(data):
    recording = rfsense.open(next(data.glob("kiwisdr/*.wav")))
    assert (recording[0] * 32768, recording[-1] * 32768) == (-10928 - 466j, -11441 + 1890j)
    assert recording.start_time == datetime(2020, 8, 13, 6, 52, 20, tzinfo=UTC)


def test_radar_axes(data):
    sitting = rfsense.open(data / "acconeer/breathing-sitting.h5").metadata
    waste = rfsense.open(data / "acconeer/waste-level-empty.h5").metadata
    assert (sitting["frame_rate"], waste["frame_rate"]) == (20, 5)
    np.testing.assert_allclose(sitting["range_m"], 0.3 + 0.06 * np.arange(21), atol=0.003)
    np.testing.assert_allclose(waste["range_m"][[0, 13, 14, 36]], [0.1, 0.36, 0.375, 1.035], atol=0.002)
    xethru = rfsense.open(data / "xethru/breathing.mat").metadata
    found = xethru["frame_rate"], xethru["bin_length"], xethru["range_m"][0]
    assert found == pytest.approx((25.04, 6.43e-3, 0.495), rel=1e-3)


def test_a_table_equals_what_numpy_reads(data):
    path = data / "uwb-nlos/static/original_measures/glass_30cm_no.csv.xz"
    with lzma.open(path, "rt") as text:
        np.testing.assert_array_equal(rfsense.open(path), np.loadtxt(text, delimiter=","))
