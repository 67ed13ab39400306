"""Tables as loggers write them give the clean table's samples."""

import numpy as np
import pytest

import rfsense

ROWS = 300
VALUES = np.random.default_rng(5).normal(size=(ROWS, 6)).round(4)
COMPLEX = VALUES[:, :3] + 1j * VALUES[:, 3:]
TIME, BINS = np.arange(ROWS) / 20, ",".join(f"bin{column}" for column in range(6))
WARMTH = 21 + np.sin(TIME)
LONG = np.c_[np.indices(VALUES.shape).reshape(2, -1).T, VALUES.ravel()]


@pytest.fixture
def opened(tmp_path):
    def write_and_open(header, rows):
        np.savetxt(tmp_path / "log.csv", rows, "%s", ",", header=header, comments="")
        return rfsense.open(tmp_path / "log.csv")

    return write_and_open


def stamps(start):
    return np.datetime_as_string(np.datetime64(start) + (1000 * TIME).round().astype("m8[ms]"))


TABLES = {
    "a counter that wraps": (
        f"timestamp,frame_counter,{BINS}",
        np.c_[1.7e9 + TIME, np.arange(ROWS) % 256, VALUES],
    ),
    "an unnamed counter last": ("", np.c_[VALUES, np.arange(ROWS) % 128]),
    "temperature": ("a,b,c,Temperature (°C),d,e,f", np.insert(VALUES, 3, WARMTH, axis=1)),
    "any other measurement": (f"{BINS},vbat,rssi", np.c_[VALUES, WARMTH, -WARMTH]),
    "newest first": (f"Time (s),{BINS}", np.c_[TIME, VALUES][::-1]),
    "newest first, unnamed": ("", np.c_[1.7e9 + TIME, VALUES][::-1]),
    "newest first, over midnight": (f"when,{BINS}", np.c_[stamps("2024-03-01T23:59:55"), VALUES][::-1]),
    "long": ("frame,bin,value", LONG),
    "long, unnamed": ("", LONG),
    "long, by bin": ("Range bin,amplitude,frame", LONG[np.argsort(LONG[:, 1], kind="stable")][:, [1, 2, 0]]),
}


@pytest.mark.parametrize("name", TABLES)
def test_only_the_samples_are_read_oldest_first(opened, name):
    np.testing.assert_allclose(opened(*TABLES[name]).read(), VALUES)


@pytest.mark.parametrize("name", ["a counter that wraps", "newest first", "newest first, over midnight"])
def test_times_give_the_rate(opened, name):
    assert opened(*TABLES[name]).metadata["frame_rate"] == pytest.approx(20)


def test_lost_rows_keep_their_times_and_give_no_even_rate(opened):
    kept = np.arange(ROWS) % 7 != 3
    metadata = opened(f"time_ms,{BINS}", np.c_[1000 * TIME, VALUES][kept]).metadata
    np.testing.assert_allclose(metadata["frame_time_s"], TIME[kept])
    assert "frame_rate" not in metadata
    numbers = opened(f"frame,{BINS}", np.c_[np.arange(ROWS) % 256, VALUES][kept]).metadata["frame_number"]
    np.testing.assert_array_equal(numbers, np.flatnonzero(kept))


def test_a_long_table_in_metres_with_i_and_q(opened):
    rows = np.c_[
        np.repeat(TIME, 3), np.tile([0.5, 0.6, 0.7], ROWS), COMPLEX.real.ravel(), COMPLEX.imag.ravel()
    ]
    recording = opened("time_s,range_m,I,Q", rows[:-1])
    np.testing.assert_allclose(recording.read(), COMPLEX[:-1])
    np.testing.assert_allclose(recording.metadata["range_m"], [0.5, 0.6, 0.7])


@pytest.mark.parametrize(
    ("size", "phase", "sizes", "phases"),
    [
        ("mag{}", "phase{}", abs(COMPLEX), np.angle(COMPLEX)),
        ("amp_{}", "phase_{}", abs(COMPLEX), np.angle(COMPLEX, deg=True)),
        ("Magnitude {} (dB)", "Angle {} (deg)", 20 * np.log10(abs(COMPLEX)), np.angle(COMPLEX, deg=True)),
        ("Amplitude {} [V]", "Phase {} [rad]", abs(COMPLEX), np.angle(COMPLEX)),
        ("S21 Magnitude {} (linear)", "S21 Phase {} (°)", abs(COMPLEX), np.angle(COMPLEX, deg=True)),
        ("LogMag{}", "Phase{}", 20 * np.log10(abs(COMPLEX)), np.angle(COMPLEX, deg=True)),
        ("Power {} (dBm)", "Phase {}", 20 * np.log10(abs(COMPLEX)), np.angle(COMPLEX)),
        ("power{}", "phase{}", abs(COMPLEX) ** 2, np.angle(COMPLEX)),
        ("dB {}", "deg {}", 20 * np.log10(abs(COMPLEX)), np.angle(COMPLEX, deg=True)),
        ("RSSI {}", "Phase {}", 20 * np.log10(abs(COMPLEX)), np.angle(COMPLEX)),
        ("r{}", "theta{}", abs(COMPLEX), np.angle(COMPLEX)),
    ],
)
def test_magnitude_and_phase_are_one_number(opened, size, phase, sizes, phases):
    header = ",".join(name.format(column) for name in (size, phase) for column in range(3))
    np.testing.assert_allclose(opened(header, np.c_[sizes, phases]).read(), COMPLEX)
    np.testing.assert_allclose(
        opened(f"{size},{phase}".format("", ""), np.c_[sizes[:, 0], phases[:, 0]]).read(), COMPLEX[:, 0]
    )


def test_a_magnitude_below_zero_is_in_decibels_or_refused(opened):
    decibels, phase = 20 * np.log10(abs(COMPLEX[:, 0])), np.angle(COMPLEX[:, 0])
    np.testing.assert_allclose(opened("Magnitude,Phase", np.c_[decibels - 60, phase]), COMPLEX[:, 0] / 1000)
    with pytest.raises(rfsense.InputError, match="below zero"):
        opened("Magnitude,Phase", np.c_[decibels, phase])


def test_a_phase_is_never_q(opened):
    with pytest.raises(rfsense.InputError, match="not I and Q"):
        opened("signal,phase", VALUES[:, :2])


def test_a_phase_of_either_unit_is_refused(opened):
    with pytest.raises(rfsense.InputError, match="degrees or in radians"):
        opened("magnitude,phase", np.c_[abs(VALUES[:, 0]), 20 * np.sin(TIME)])
