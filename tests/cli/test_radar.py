import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rfsense
from rfsense import radar
from rfsense.signals.noise import complex_noise
from rfsense.studies.demo import radar as demo

FIELDS = {"range", "block", "doppler", "spatial_frequency", "statistic", "p_value"}


@pytest.mark.parametrize(
    "scene",
    [[], ["--ranges", 1], ["--antennas", 4, "--jammer", "0.3,20", "--snr-db", 35, "--clutter", "student"]],
)
@pytest.mark.slow
def test_what_is_simulated_is_detected_and_drawn(cli, tmp_path, scene):
    path, page = tmp_path / "scene.npy", tmp_path / "radar.html"
    truth = cli("simulate", "radar", "-o", path, *scene, "--json").json["truth"]
    assert truth == json.loads((tmp_path / "scene.truth.json").read_text())
    found = cli("radar", "detect", path, "--axes", truth["axes"], "--json", "--report", page).json
    placed = {(t["range"], t["block"]) for t in truth["targets"]}
    assert {(t["range"], t["block"]) for t in found["targets"][:3]} == placed
    assert all(
        set(each) >= FIELDS and each["p_value"] < 1e-6 for each in found["detections"] + found["targets"]
    )
    assert found | {"warnings": []} == radar.detect(path, truth["axes"]).to_dict() | {"warnings": []}
    assert page.read_text().count("data:image/png") == 2 + ("antenna" in truth["axes"])


def test_waveform_units_and_the_table(cli, tmp_path, rng):
    chirp = np.exp(1j * np.pi * 0.025 * (np.arange(40) - 20) ** 2)
    echoes = complex_noise(rng, (300, 8))
    echoes[100:140] += np.outer(chirp, np.exp(2j * np.pi * 0.25 * np.arange(8)))
    np.save(tmp_path / "raw.npy", echoes)
    np.save(tmp_path / "chirp.npy", chirp)
    units = ["--rate", "1M", "--prf", "1k", "--frequency", "3G", "--waveform", tmp_path / "chirp.npy"]
    header, best = cli(
        "radar", "detect", tmp_path / "raw.npy", "--axes", "range,pulse", *units
    ).out.splitlines()[1:3]
    row = dict(zip(header.split(), best.split(), strict=True))
    assert (row["range"], row["doppler"]) == ("100", "0.25")
    assert float(row["range_m"].replace(",", "")) == pytest.approx(14_990, abs=30)  # a cell is 150 m
    assert float(row["velocity_m_s"]) == pytest.approx(12.49, abs=0.3)  # a bin is 6.2 m/s


def test_settings_reach_the_detector(cli, tmp_path):
    path = tmp_path / "paper.npy"
    cli("simulate", "radar", "-o", path, "--scene", "partially-homogeneous")
    settings = ["--training-cells", 12, "--guard-cells", 0, "--spacing", 2, "--train-along", "range"]
    options = ["--axes", "range,pulse", "--cpi", 5, "--interferer", 0, "--method", "ace", "--training", path]
    found = cli("radar", "detect", path, *options, *settings, "--json").json
    assert [found["setup"][name] for name in ("training_cells", "guard_cells", "spacing")] == [12, 0, 2]
    assert (found["method"], found["steering_vectors"], found["setup"]["training"]) == ("ace", 9, str(path))


def test_a_bad_file_does_not_stop_the_rest(cli, tmp_path, rng):
    np.save(tmp_path / "real.npy", rng.normal(size=4000))
    np.save(tmp_path / "good.npy", complex_noise(rng, 4000))
    run = cli("radar", "detect", tmp_path / "real.npy", tmp_path / "good.npy", "--axes", "pulse", "--json")
    assert (run.status, len(run.lines)) == (2, 1)
    assert "real.npy: the samples are real-valued" in run.err
    assert "never leaves" in run.lines[0]["warnings"][0]


@pytest.mark.parametrize("option", [["--interferer", "left"], ["--interferer", "1,2,3"], ["--spacing", 0]])
def test_a_bad_option_is_named(cli, option):
    run = cli("radar", "detect", "any.npy", *option)
    assert run.status == 2 and option[0] in run.err


def test_the_demo_finds_its_targets():
    assert {row[0] for row in demo.section(0).blocks[-1].rows} == {120, 126, 400}


@pytest.fixture
def room(cli, tmp_path):
    """The arguments that read a simulated TI capture, and its truth."""
    truth = cli("simulate", "radar", "--fmcw", "-o", tmp_path / "room.bin", "--frames", 3, "--json").json[
        "truth"
    ]
    return [tmp_path / "room.bin", "--config", tmp_path / "room.cfg", "--pfa", 1e-9], truth["reflectors"]


@pytest.mark.parametrize("method", ["tyler-ace-power", "os-cfar"])
@pytest.mark.slow
def test_a_capture_becomes_a_point_cloud(cli, room, tmp_path, method):
    table, page = tmp_path / "cloud.csv", tmp_path / "cloud.html"
    outputs = ["--csv", table, *["--report", page] * (method != "os-cfar")]
    assert cli("radar", "detect", *room[0], "--method", method, *outputs).status == 0
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [float(row["start_s"]) for row in rows] == pytest.approx(np.repeat([0, 0.1, 0.2], 4))
    for row in rows:
        places = [
            np.add(each["position"], np.multiply(each["velocity"], float(row["start_s"]))) for each in room[1]
        ]
        errors = np.linalg.norm(
            np.subtract(places, [float(row[name]) for name in ("x_m", "y_m", "z_m")]), axis=1
        )
        speed = np.dot(room[1][errors.argmin()]["velocity"], places[errors.argmin()]) / float(row["range_m"])
        assert errors.min() < 0.3 and float(row["velocity_m_s"]) == pytest.approx(speed, abs=0.02)
    assert method == "os-cfar" or page.read_text().count("data:image/png") == 4


@pytest.mark.slow
def test_frames_from_a_pipe_are_answered_one_by_one(room):
    path, *arguments = map(str, room[0])
    command = [
        sys.executable,
        "-m",
        "rfsense",
        "radar",
        "detect",
        "-",
        *arguments,
        "--events",
        "--moving-only",
    ]
    frames = Path(path).read_bytes()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for number in range(3):
            process.stdin.write(frames[number * len(frames) // 3 : (number + 1) * len(frames) // 3])
            process.stdin.flush()
            assert [json.loads(process.stdout.readline())["block"] for _ in range(2)] == [number] * 2
    assert process.returncode == 0


@pytest.mark.slow
def test_a_raw_file_with_a_shape_positions_and_a_calibration(cli, room, tmp_path):
    recording = rfsense.open(room[0][0], config=room[0][2])
    errors = np.exp(1j * np.arange(12) ** 2)
    (recording.read() * errors[:, None]).astype(np.complex64).tofile(tmp_path / "room.cf32")
    np.savetxt(
        tmp_path / "array.csv", recording.metadata["positions"], delimiter=",", header="x,z", comments=""
    )
    np.savetxt(tmp_path / "gains.txt", np.column_stack([errors.real, -errors.imag]))
    raw = [
        "--shape",
        "64,12,128",
        "--axes",
        "chirp,antenna,sample",
        "--fmcw",
        "--transmitters",
        3,
        "--pfa",
        1e-9,
    ]
    array = ["--positions", tmp_path / "array.csv", "--calibration", tmp_path / "gains.txt"]
    found = cli("radar", "detect", tmp_path / "room.cf32", *raw, *array, "--range", "80:", "--json").json[
        "targets"
    ]
    expected = cli("radar", "detect", *room[0], "--range", "6.25:", "--json").json["targets"]
    assert len(found) == 6
    for name in ("angle_deg", "elevation_deg"):
        assert [each[name] for each in found] == pytest.approx([each[name] for each in expected], abs=0.01)
