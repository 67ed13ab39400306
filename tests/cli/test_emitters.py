from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def folder(cli, tmp_path):
    path = tmp_path / "radios"
    options = ["--transmitters", 2, "--recordings", 3, "--records", 3, "--samples", 2000, "--bursts"]
    assert len(cli("simulate", "emitters", "-o", path, *options, "--json").json["truth"]["bursts"]) == 3
    (path / "tx2").rename(path / "<b>$é")
    return path


@pytest.mark.slow
def test_from_a_simulation_to_a_name(cli, folder, tmp_path):
    model, page = tmp_path / "radios.model", tmp_path / "page.html"
    enrolled = cli("emitters", "enroll", folder, "-o", model, "--json").json
    assert (enrolled["split"], enrolled["accuracy"], enrolled["confusion"]) == (
        "recording",
        1,
        [[9, 0], [0, 9]],
    )
    good = folder / "tx1" / "rec1.sigmf-meta"
    run = cli("emitters", "identify", model, tmp_path / "absent.npy", good, "--json", "--report", page)
    (line,) = run.lines
    assert (run.status, line["emitter"], set(line["scores"])) == (2, "tx1", {"tx1", "<b>$é"})
    assert [burst["start_s"] * 7.68e6 for burst in line["bursts"]] == pytest.approx(
        [2000, 6000, 10000], abs=200
    )
    assert "absent.npy" in run.err
    assert "Fingerprints" in page.read_text()
    assert "tx1 (p = " in cli("emitters", "identify", model, good).out


@pytest.mark.slow
def test_the_evaluation_report(cli, folder, tmp_path):
    page = tmp_path / "page.html"
    assert "Accuracy from noise alone" in cli("emitters", "evaluate", folder, "--report", page).out
    text = page.read_text()
    assert all(caption in text for caption in ("were named", "against SNR", "two dimensions", "Bispectra"))
    assert "<b>$" not in text


@pytest.mark.slow
def test_a_forgotten_output_name_destroys_no_recording(cli, folder, tmp_path):
    np.save(other := tmp_path / "rec.npy", np.ones(9))
    before = other.read_bytes()
    run = cli("emitters", "enroll", folder, "-o", other)
    assert (run.status, other.read_bytes(), "--overwrite" in run.err) == (2, before, True)
    assert cli("emitters", "enroll", folder, "-o", other, "--overwrite").status == 0
    assert "strangers' recordings named" in cli("emitters", "enroll", folder, "-o", other).out


def test_discovered_devices_can_be_enrolled_and_a_bad_file_stops_nothing(cli, folder, tmp_path):
    files, found, page = sorted(folder.glob("*/*.sigmf-*")), tmp_path / "found", tmp_path / "page.html"
    run = cli(
        "emitters", "discover", tmp_path / "absent.npy", *files, "-o", found, "--json", "--report", page
    )
    (line,) = run.lines
    assert (run.status, "absent.npy" in run.err) == (2, True)
    assert [len({Path(burst["source"]).parent for burst in each["bursts"]}) for each in line["devices"]] == [
        1,
        1,
    ]
    assert "carrier offset" in page.read_text()
    assert cli("emitters", "enroll", found, "-o", tmp_path / "model", "--json").json["confusion"] == [
        [9, 0],
        [0, 9],
    ]


def test_faults_are_one_message(cli, folder, tmp_path):
    recording = folder / "tx1" / "rec1.sigmf-data"
    for arguments, cause in [
        (["emitters", "enroll", folder, "-o", recording], "would be overwritten"),
        (["emitters", "evaluate", tmp_path / "absent"], "not a folder"),
        (["emitters", "evaluate", folder, "--method", "cib-aab"], "did you mean"),
        (["emitters", "evaluate", folder, "--split", "day"], "needs a manifest"),
        (["emitters", "identify", recording, recording], "not an rfsense model"),
        (["simulate", "emitters", "-o", folder], "not an empty folder"),
    ]:
        run = cli(*arguments)
        assert (run.status, run.out) == (2, "")
        assert cause in run.err
