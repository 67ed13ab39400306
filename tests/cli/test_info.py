import json
import subprocess
import sys

import numpy as np
import pytest


@pytest.fixture
def capture(tmp_path, rng):
    rng.normal(127.5, 5, 10_000).astype(np.uint8).tofile(path := tmp_path / "x_433.92M_250k.cu8")
    return path


def test_json(cli, capture):
    expected = {"format": "cu8", "shape": [5000], "dtype": "complex64", "samples": 5000, "warnings": []}
    expected |= {"sample_rate": 250e3, "center_frequency": 433.92e6, "duration_s": 0.02}
    assert expected.items() <= cli("info", capture, "--json").json.items()
    assert cli("info", capture, "--rate", "2.4M", "--json").json["sample_rate"] == 2.4e6


def test_text_and_unknowns(cli, tmp_path):
    np.savez(tmp_path / "x.npz", x=np.ones((4, 1000), np.complex64), site="roof\x1b[2J", gain=np.nan)
    out = cli("info", tmp_path / "x.npz").out
    assert "4 x 1,000, complex64" in out and "unknown" in out and "roof" in out and "\x1b" not in out
    assert cli("info", tmp_path / "x.npz", "--json").json["sample_rate"] is None


def test_a_bad_input_does_not_stop_the_rest(cli, capture, tmp_path):
    run = cli("info", tmp_path / "missing.cu8", capture, "--json")
    assert (run.status, len(run.lines)) == (2, 1)
    assert run.err.count("missing.cu8") == 1


def test_a_cut_file_warns_and_succeeds(cli, capture):
    capture.write_bytes(capture.read_bytes()[:-1])
    run = cli("info", capture, "--json")
    assert run.json["samples"] == 4999 and "cut" in run.json["warnings"][0] and "cut" in run.err


def test_a_pipe_is_counted(command, capture):
    arguments = [*command, "info", "-", "--format", "cu8", "--json"]
    done = subprocess.run(arguments, input=capture.read_bytes(), capture_output=True, check=True)
    assert json.loads(done.stdout)["samples"] == 5000


def test_no_heavy_library_is_loaded(capture):
    script = (
        "import sys; from rfsense.cli.commands import run; assert run(['info', sys.argv[1]]) == 0;"
        "heavy = {'numba', 'scipy', 'h5py', 'pandas', 'matplotlib'} & set(sys.modules);"
        "assert not heavy, heavy"
    )
    done = subprocess.run([sys.executable, "-c", script, capture], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
