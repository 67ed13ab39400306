import csv
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import sigmf

import rfsense


@pytest.fixture
def capture(cli, tmp_path):
    path = tmp_path / "=scène 1_433.92M_250k.cu8"
    truth = cli("simulate", "spectrum", "-o", path, "--duration", 2, "--bursts", 4, "--json").json["truth"]
    assert truth["sample_rate"] == 250e3
    return path


def test_json_keeps_the_contract(cli, capture):
    result = cli("spectrum", "scan", capture, "--json").json
    assert (result["source"], result["pfa"], result["tests"]) == (str(capture), 1e-6, 489)
    assert result["expected_false_alarms"] == pytest.approx(489e-6)
    truth = json.loads(capture.with_suffix(".truth.json").read_text())["transmissions"]
    assert [e["start_s"] for e in result["detections"]] == pytest.approx(
        [t["start_s"] for t in truth], abs=2e-3
    )
    assert {"low_hz", "high_hz", "snr_db"} <= result["carriers"][0].keys()
    assert "4 transmissions" in cli("spectrum", "scan", capture).out


def test_a_bad_input_does_not_stop_the_rest(cli, capture, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("empty_250k.cu8").touch()
    run = cli("spectrum", "scan", "empty_250k.cu8", capture.name, "--json", "--csv", "events.csv")
    assert (run.status, len(run.lines)) == (2, 1)
    assert "empty_250k.cu8" in run.err
    rows = list(csv.DictReader(Path("events.csv").read_text().splitlines()))
    assert [row["source"] for row in rows] == [f"'{capture.name}"] * 4


def test_a_file_cut_in_a_sample_is_read_with_a_warning(cli, capture):
    capture.write_bytes(capture.read_bytes()[:-1])
    result = cli("spectrum", "scan", capture, "--json").json
    assert len(result["detections"]) == 4
    assert any("sample" in warning for warning in result["warnings"])


@pytest.mark.parametrize("option", ["--csv", "--report"])
def test_no_output_replaces_an_input(cli, capture, option):
    before = capture.read_bytes()
    run = cli("spectrum", "scan", capture, option, capture)
    assert (run.status, capture.read_bytes() == before) == (2, True)


def test_annotations_are_valid_and_add_to_existing_ones(cli, capture, tmp_path):
    assert cli("spectrum", "scan", capture, "--annotate", tmp_path / "once").status == 0
    assert cli("spectrum", "scan", tmp_path / "once.sigmf-meta", "--annotate", tmp_path / "twice").status == 0
    marked = sigmf.sigmffile.fromfile(str(tmp_path / "twice.sigmf-meta"))
    marked.validate()
    assert len(marked.get_annotations()) == 8
    assert all(abs(a["core:freq_lower_edge"] - 433.92e6) < 125e3 for a in marked.get_annotations())


def test_an_extracted_event_holds_its_own_signal_alone(cli, tmp_path):
    bursts = [rfsense.spectrum.Burst(0.1, 0.2, f, f, 10, "tone") for f in (-60e3, 25e3)]
    scene = rfsense.spectrum.simulate(duration_s=0.4, sample_rate=250e3, bursts=bursts, flaws=(), seed=1)
    np.save(tmp_path / "two.npy", scene.samples)
    cli(
        "spectrum",
        "scan",
        tmp_path / "two.npy",
        "--rate",
        "250k",
        "--frequency",
        "100M",
        "--extract",
        tmp_path / "x",
    )
    found = []
    for path in (tmp_path / "x").glob("*.sigmf-meta"):
        event = rfsense.open(path)
        samples = event.read()
        assert event.duration_s == pytest.approx(0.1, abs=1e-3)
        assert np.mean(np.abs(samples) ** 2) == pytest.approx(10 * 0.04**2, rel=0.05)
        turn = np.angle(np.vdot(samples[:-1], samples[1:])) / (2 * np.pi)
        found.append(event.center_frequency + turn * event.sample_rate)
    assert sorted(found) == pytest.approx([100e6 - 60e3, 100e6 + 25e3], abs=20)


@pytest.mark.slow
def test_a_pipe_prints_events_while_it_is_still_open(cli, command, capture):
    expected = cli("spectrum", "scan", capture, "--json").json["detections"]
    line = [*command, "spectrum", "scan", "-", "--format", "cu8", "--rate", "250k", "--events"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(capture.read_bytes())
        process.stdin.flush()
        lines = [process.stdout.readline()]
        process.stdin.close()
        lines += process.stdout.readlines()
    assert process.returncode == 0
    assert [json.loads(line)["end_s"] for line in lines] == [event["end_s"] for event in expected]


def test_a_rerun_of_extract_leaves_only_its_own_events(cli, capture, tmp_path):
    folder = tmp_path / "events"
    assert cli("spectrum", "scan", capture, "--extract", folder).status == 0
    assert len(list(folder.glob("*.sigmf-meta"))) == 4
    (folder / "notes.txt").write_text("mine")
    assert cli("spectrum", "scan", capture, "--extract", folder, "--min-snr-db", 200).status == 0
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


def test_extract_replaces_another_recording_only_if_told_to(cli, capture, tmp_path):
    other = tmp_path / "events" / f"{capture.stem}-event0009.sigmf-meta"
    rfsense.recordings.write_recording(other, np.ones(10, np.complex64), sample_rate=1.0)
    run = cli("spectrum", "scan", capture, "--extract", other.parent)
    assert (run.status, "--overwrite" in run.err, other.exists()) == (2, True, True)
    assert cli("spectrum", "scan", capture, "--extract", other.parent, "--overwrite").status == 0
    assert not other.exists()


def test_the_options_of_scale_reach_the_scanner(cli, capture):
    def events(*options):
        return cli("spectrum", "scan", capture, "--json", *options).json["detections"]

    found = events("--bridge", "auto")
    assert len(events("--bridge", "0")) > len(found) == len(events("--resolution", "1k")) == 4
    assert len(events("--min-snr-db", np.median([event["snr_db"] for event in found]))) == 2
    for bad in (("--bridge", "soon"), ("--resolution", "1")):
        assert cli("spectrum", "scan", capture, *bad).status == 2
