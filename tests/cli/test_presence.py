import json
import subprocess
import sys
import threading

import numpy as np
import pytest

from rfsense import presence


@pytest.fixture(scope="module")
def frames():
    return presence.simulate(duration_s=15, seed=0).samples[:, :200].astype(float).round(3)


def text(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("extension", [".npz", ".mat", ".h5"])
def test_a_simulated_scene_is_found_with_its_own_metadata(cli, tmp_path, extension):
    path = tmp_path / f"scene{extension}"
    cli("simulate", "presence", "-o", path, "--person", "1.5:12", "--shake-mm", 1, "--fan-hz", 7)
    (person,) = json.loads(path.with_suffix(".truth.json").read_text())["people"]
    result = cli("presence", "detect", path, "--json").json
    (found,) = result["detections"]
    assert (result["status"], result["present"], result["tests"]) == ("detected", True, 1)
    assert abs(found["range_bin"] - person["range_bin"]) <= 2
    assert (found["range_m"], found["breaths_per_minute"]) == (
        pytest.approx(1.5, abs=0.03),
        pytest.approx(12, abs=1),
    )


def test_an_empty_scene_is_never_called_nobody(cli, tmp_path):
    cli("simulate", "presence", "-o", tmp_path / "empty.npz", "--empty")
    out = cli("presence", "detect", tmp_path / "empty.npz").out
    assert "not detected" in out
    assert "weakest breathing" in out
    assert "nobody" not in out.lower()


VARIANTS = {
    "header": lambda x: text([[f"bin{i}" for i in range(x.shape[1])], *x]),
    "index": lambda x: text([["", *range(x.shape[1])], *([i, *row] for i, row in enumerate(x))]),
    "bare index": lambda x: text([i, *row] for i, row in enumerate(x)),
    "decimal commas": lambda x: text(x, ";").replace(".", ","),
    "title": lambda x: "Run 4, east wall\n" + text(x),
    "transposed": lambda x: text(x.T),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_table_as_people_save_it_gives_the_same_result(cli, tmp_path, frames, variant):
    (tmp_path / "scan.csv").write_text(VARIANTS[variant](frames))
    (found,) = cli("presence", "detect", tmp_path / "scan.csv", "--frame-rate", 20, "--json").json[
        "detections"
    ]
    (clean,) = presence.detect(frames, 20).detections
    assert (found["range_bin"], found["breaths_per_minute"]) == (
        clean.range_bin,
        pytest.approx(clean.breaths_per_minute, abs=1e-3),
    )


def test_a_missing_frame_rate_is_an_error(cli, tmp_path, frames):
    np.save(tmp_path / "scan.npy", frames)
    run = cli("presence", "detect", tmp_path / "scan.npy")
    assert run.status == 2
    assert "scan.npy" in run.err
    assert "--frame-rate" in run.err


def test_a_detector_is_evaluated_on_the_named_array(cli, tmp_path, frames, rng):
    noise = rng.standard_normal(frames.shape)
    np.savez(tmp_path / "a_yes.npz", scan=frames, other=noise)
    np.savez(tmp_path / "a_no.npz", scan=noise, other=frames)
    run = cli(
        "presence", "evaluate", tmp_path, "--method", "breathing", "--rate", 20, "--var", "scan", "--json"
    )
    assert run.json["confusion"] == [[1, 0], [0, 1]]


@pytest.mark.parametrize("option", ["--shake-mm", "--snr-db", "--duration", "--wall"])
def test_an_impossible_scene_is_refused(cli, tmp_path, option):
    assert cli("simulate", "presence", "-o", tmp_path / "x.npz", option, 1e300).status == 2


def test_the_report_has_its_pictures(cli, tmp_path):
    cli("simulate", "presence", "-o", tmp_path / "long.npz", "--duration", 60, "--baseband")
    np.save(tmp_path / "short.npy", np.eye(10))
    files = tmp_path / "long.npz", tmp_path / "short.npy"
    assert (
        cli("presence", "detect", *files, "--frame-rate", 20, "--report", tmp_path / "page.html").status == 0
    )
    page = (tmp_path / "page.html").read_text()
    assert page.count("data:image/png") == 3
    assert "too short" in page


def test_train_evaluate_and_detect_with_the_model(cli, tmp_path, rng):
    for number in range(6):
        scan = rng.standard_normal((80, 10))
        scan[:, 4:6] += number % 2 * 9 * np.sin(np.arange(80)[:, None] / 3 + [0, np.pi / 2])
        np.save(tmp_path / f"wall{number // 2}_{['no', 'yes'][number % 2]}.npy", scan)
    scores = cli("presence", "evaluate", tmp_path, "--json", "--report", tmp_path / "page.html").json
    assert scores["split"] == "recording"
    assert min(scores[name] for name in ("accuracy", "sensitivity", "specificity", "precision", "f1")) > 0.9
    assert np.sum(scores["confusion"]) == 480
    assert "Sensitivity" in cli("presence", "evaluate", tmp_path, "--split", "obstacle").out
    model, scan = tmp_path / "model.skops", tmp_path / "wall0_yes.npy"
    assert cli("presence", "train", tmp_path, "-o", scan).status == 2
    assert cli("presence", "train", tmp_path, "-o", model).status == 0
    assert cli("presence", "detect", scan, "--model", model, "--json").json["present"] is True
    model.write_bytes(model.read_bytes()[:-40])
    assert "damaged" in cli("presence", "detect", scan, "--model", model).err


@pytest.mark.parametrize("sensor", ["cw", "fmcw", "csi"])
@pytest.mark.slow
def test_a_simulated_file_names_its_sensor_and_draws(cli, tmp_path, sensor):
    path, page = tmp_path / "scene.npz", tmp_path / "page.html"
    cli(
        "simulate",
        "presence",
        "-o",
        path,
        "--sensor",
        sensor,
        "--snr-db",
        25,
        "--pause",
        "40:",
        "--duration",
        60,
    )
    result = cli("presence", "detect", path, "--json", "--report", page).json
    assert (result["sensor"], result["detections"][0]["pauses"][0]["ongoing"]) == (sensor, True)
    assert page.read_text().count("data:image/png") == 3


def test_the_waveform_is_saved_and_replaces_no_recording(cli, tmp_path, frames):
    scan, other, table = (tmp_path / f"{name}.csv" for name in ("scan", "other", "chest"))
    for path in (scan, other):
        path.write_text(text(frames))
    assert cli("presence", "detect", "--csv", other, scan, "--rate", 20).status == 2
    assert other.read_text() == text(frames)
    assert cli("presence", "detect", scan, "--rate", 20, "--csv", table).status == 0
    times, movement = np.loadtxt(table, delimiter=",", skiprows=1, usecols=(2, 3)).T
    assert abs(np.mean(movement * np.exp(2j * np.pi * 0.25 * times))) > 0.6 * movement.std()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["table", "raw"])
def test_a_verdict_comes_while_the_pipe_is_open(frames, kind):
    command = [sys.executable, "-m", "rfsense", "presence", "detect", "-", "--events", "--step", "5"]
    if kind == "table":
        rows = np.c_[np.arange(300) / 20, frames][np.arange(300) % 50 != 44]
        content = text([["time_s", *(f"bin{i}" for i in range(200))], *rows]).encode()
    else:
        command += ["--format", "f32", "--shape", "200", "--frame-rate", "20"]
        content = frames.astype("<f4").tobytes()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        process.stdin.write(content)
        process.stdin.flush()
        lines = [json.loads(process.stdout.readline()) for _ in range(3)]
        process.stdin.close()
        watchdog.cancel()
    assert [line["end_s"] for line in lines] == pytest.approx([5, 10, 15])
    assert (process.returncode, lines[-1]["present"]) == (0, True)
    assert lines[-1]["detections"][0]["breaths_per_minute"] == pytest.approx(15, abs=1.5)


@pytest.mark.slow
def test_a_ti_capture_from_a_pipe_gives_range_and_rate_while_it_is_open(tmp_path, rng):
    config = tmp_path / "radar.cfg"
    config.write_text(
        "% Platform:xWR18xx\ndfeDataOutputMode 1\nchannelCfg 15 1 0\nadcCfg 2 1\nadcbufCfg -1 0 0 1 1\n"
        "profileCfg 0 77 60 6 40 0 0 50 1 64 4000 0 0 30\nchirpCfg 0 0 0 0 0 0 0 1\nframeCfg 0 0 2 0 50 1 0\n"
    )
    frame, _, antenna, sample = np.ogrid[:400, :2, :4, :64]
    turns = 10 * sample / 64 + 0.2 * antenna + 0.4 * np.sin(2 * np.pi * 0.3 * frame / 20)
    beats = 300 * np.exp(2j * np.pi * 25 * sample / 64) + 40 * np.exp(2j * np.pi * turns)
    # Two lanes carry two real parts and then two imaginary parts.
    pairs = np.broadcast_to(beats, (400, 2, 4, 64)).reshape(-1, 2)
    words = np.hstack([pairs.real, pairs.imag]) + rng.normal(0, 5, (len(pairs), 4))
    command = [sys.executable, "-m", "rfsense", "presence", "detect", "-", "--events", "--step", "10"]
    with subprocess.Popen(
        [*command, "--config", config], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        process.stdin.write(words.round().astype("<i2").tobytes())
        process.stdin.flush()
        lines = [json.loads(process.stdout.readline()) for _ in range(2)]
        process.stdin.close()
        watchdog.cancel()
    (found,) = lines[-1]["detections"]
    assert (process.returncode, [line["end_s"] for line in lines]) == (0, pytest.approx([10, 20]))
    assert found["breaths_per_minute"] == pytest.approx(18, abs=0.5)
    assert found["range_m"] == pytest.approx(10 * 3e8 * 4e6 / (2 * 50e12 * 64), abs=0.05)
