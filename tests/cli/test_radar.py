import json

import numpy as np
import pytest

from rfsense import radar
from rfsense.signals.noise import complex_noise
from rfsense.studies.demo import radar as demo

FIELDS = {"range", "block", "doppler", "spatial_frequency", "statistic", "p_value"}


@pytest.mark.parametrize(
    "scene",
    [[], ["--ranges", 1], ["--antennas", 4, "--jammer", "0.3,20", "--snr-db", 35, "--clutter", "student"]],
)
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
    assert (row["range"], row["range_m"], row["velocity_m_s"]) == ("100", "14,990", "12.49")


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
