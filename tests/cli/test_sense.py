import json
import subprocess

import numpy as np
import pytest
import scipy.io

from rfsense.report.page import Picture
from rfsense.spectrum import simulate_sensing
from rfsense.studies.demo.sense import section


def test_from_simulation_to_report(cli, tmp_path):
    scene, page = tmp_path / "band.npy", tmp_path / "band.html"
    truth = cli("simulate", "sense", "-o", scene, "--blocks", 100, "--snr-db", -3, "--json").json["truth"]
    arguments = "spectrum", "sense", scene, "--noise", tmp_path / truth["noise_file"], "--pfa", "1e-6"
    result = cli(*arguments, "--rate", "256k", "--json", "--report", page).json
    assert [each["block"] for each in result["detections"]] == truth["occupied_blocks"]
    first = result["detections"][0]
    assert (first["capture"], first["start_s"]) == (0, first["block"] / 1000)
    assert first["statistic"] > result["threshold"]
    assert first["p_value"] < result["pfa"]
    assert (result["tests"], result["expected_false_alarms"]) == (100, pytest.approx(1e-4))
    assert "30.0%" in page.read_text()
    assert "The band is occupied" in cli(*arguments).out


@pytest.mark.slow
def test_a_long_recording_keeps_the_report_small(cli, rng, tmp_path):
    np.save(tmp_path / "long.npy", simulate_sensing(1, 8, 60_000, snr_db=10, seed=0).samples)
    run = cli("spectrum", "sense", tmp_path / "long.npy", "--block", 8, "--report", tmp_path / "long.html")
    assert run.status == 0
    assert (tmp_path / "long.html").stat().st_size < 1e6


def test_recording_and_noise_in_one_matlab_file(cli, tmp_path):
    scene, path = simulate_sensing(2, 256, 50, snr_db=3, seed=0), tmp_path / "both.mat"
    scipy.io.savemat(path, {"on": scene.samples, "off": scene.noise})
    run = cli("spectrum", "sense", path, "--var", "on", "--noise", path, "--noise-var", "off", "--json")
    assert run.json["occupancy"] == 0.3


def test_a_bad_file_does_not_stop_the_rest(cli, tmp_path):
    scene = simulate_sensing(2, 256, 50, occupancy=0, seed=0)
    np.save(tmp_path / "good.npy", scene.samples)
    np.save(tmp_path / "short.npy", scene.samples[:, :100])
    run = cli("spectrum", "sense", tmp_path / "short.npy", tmp_path / "good.npy", "--json")
    assert run.status == 2
    assert "short.npy" in run.err
    assert [line["status"] for line in run.lines] == ["cannot-tell"]


@pytest.mark.slow
def test_a_pipe(command):
    scene = simulate_sensing(1, 1000, 700, snr_db=0, seed=0)
    arguments = ["spectrum", "sense", "-", "--format", "cf32", "--block", "1000", "--pfa", "1e-6", "--json"]
    done = subprocess.run(command + arguments, input=scene.samples.tobytes(), capture_output=True, check=True)
    result = json.loads(done.stdout)
    assert result["tests"] == 700
    assert [each["block"] for each in result["detections"]] == scene.truth["occupied_blocks"]


def test_the_demo_finds_its_transmitter():
    drawn = section(0)
    assert "Of the 36 blocks that hold it, 36 were flagged" in drawn.blocks[0]
    assert any(isinstance(block, Picture) for block in drawn.blocks)
