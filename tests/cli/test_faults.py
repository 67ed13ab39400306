"""The real process, when the world around it fails."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from subprocess import PIPE

import pytest

pytestmark = pytest.mark.slow

resource = pytest.importorskip("resource", reason="signals and limits are those of POSIX")

# A shell starts background jobs with Ctrl-C ignored, and children inherit that.
INTERRUPTIBLE = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
CAPTURE = "capture_250k.cu8"
PIPED = ["spectrum", "scan", "-", "--format", "cu8", "--rate", "250k"]

KERNEL = """
import sys
import numpy as np
from rfsense.core.jit import kernel

@kernel
def total(values):
    return values[0] + values[1]

print(*(total(np.array([1, 2], kind)) for kind in sys.argv[1:]), sum(total.stats.cache_hits.values()))
"""

STUCK = """
import sys, time
from concurrent.futures import ThreadPoolExecutor
from rfsense.cli import commands, interrupts, main
from rfsense.core.files import atomic_write

def run():
    with atomic_write("out.txt") as temporary, ThreadPoolExecutor() as pool:
        temporary.write_text("half")
        stuck = pool.submit(time.sleep, 600)
        print("started", flush=True)
        stuck.result()

commands.run, interrupts.GRACE_S = run, 0.2
main.main()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def capture(cli):
    assert cli("simulate", "spectrum", "-o", CAPTURE, "--duration", 2, "--bursts", 4).status == 0
    Path(CAPTURE).with_suffix(".truth.json").unlink()
    return Path(CAPTURE)


def finished(line, **settings):
    return subprocess.run(line, **{"stdout": PIPE, "stderr": PIPE, "text": True, "timeout": 300} | settings)


def started(line, **settings):
    return subprocess.Popen(line, stdout=PIPE, stderr=PIPE, preexec_fn=INTERRUPTIBLE, **settings)


def messages(errors):
    return [line for line in os.fsdecode(errors).splitlines() if not line.startswith("rfsense: working")]


def files():
    return sorted(str(path) for path in Path().rglob("*") if path.is_file())


def file_size_limit(size):
    return partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_writing_keeps_the_old_file(command, stop):
    Path("out.cu8").write_text("old")
    with started([*command, "simulate", "spectrum", "-o", "out.cu8", "--duration", "600"]) as process:
        while len(files()) < 2 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(stop)
        out, errors = process.communicate(timeout=60)
    assert (process.returncode, out, messages(errors)) == (128 + stop, b"", [])
    assert (files(), Path("out.cu8").read_text()) == (["out.cu8"], "old")


def test_ctrl_c_does_not_wait_for_a_thread_that_cannot_stop():
    with started([sys.executable, "-c", STUCK]) as process:
        assert process.stdout.readline() == b"started\n"
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, messages(errors), files()) == (130, [], [])


def test_ctrl_c_on_a_stalled_pipe_keeps_what_was_found(command, capture):
    with started([*command, *PIPED, "--events", "--csv", "events.csv"], stdin=PIPE) as process:
        process.stdin.write(capture.read_bytes())
        process.stdin.flush()
        printed = [process.stdout.readline()]
        process.send_signal(signal.SIGINT)
        printed += process.stdout.readlines()
        assert process.wait(timeout=60) == 130
    rows = csv.DictReader(Path("events.csv").read_text().splitlines())
    assert [float(row["start_s"]) for row in rows] == sorted(json.loads(line)["start_s"] for line in printed)


def test_a_redirected_input_is_not_replaced(command, capture):
    table = capture.rename("samples.csv")
    with table.open() as samples:
        done = finished([*command, *PIPED, "--csv", table], stdin=samples)
    assert (done.returncode, "is an input" in done.stderr) == (2, True)


def test_a_reader_that_has_left_ends_the_command_quietly(command, capture):
    reader, writer = os.pipe()
    os.close(reader)
    done = finished([*command, "info", capture], stdout=writer)
    assert (done.returncode, messages(done.stderr)) == (141, [])
    done = finished([*command, "info", "absent.cu8", capture, "--json"], stderr=writer)
    os.close(writer)
    assert (done.returncode, json.loads(done.stdout)["format"]) == (2, "cu8")


def test_closed_streams_do_not_stop_the_work(command):
    line = [*command, "simulate", "radar", "-o", "cube.npy"]
    assert finished(line, preexec_fn=partial(os.closerange, 0, 3)).returncode == 0
    assert files() == ["cube.npy", "cube.truth.json"]


def test_a_full_standard_output_is_one_message(command, capture):
    with Path("out.json").open("w") as full:
        done = finished([*command, "info", capture, "--json"], stdout=full, preexec_fn=file_size_limit(10))
    (message,) = messages(done.stderr)
    assert (done.returncode, "standard output" in message) == (2, True)


@pytest.mark.parametrize(
    "line",
    [
        "simulate spectrum --duration 0.1 --bursts 1 -o out.sigmf",
        "simulate radar -o out.h5",
        f"spectrum scan {CAPTURE} --annotate out",
    ],
)
def test_a_full_disk_leaves_nothing_behind(command, capture, line):
    done = finished([*command, *line.split()], preexec_fn=file_size_limit(4096))
    (message,) = messages(done.stderr)
    assert (done.returncode, "cannot write out" in message, files()) == (2, True, [CAPTURE])


def test_a_report_needs_no_home_and_shows_no_librarys_remarks(command, cli):
    cli("simulate", "ris", "-o", "電波 $_$.npy")
    Path("blocked").touch()  # nothing can be made under a file, even by root
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "MPL"))}
    line = [*command, "ris", "sense", "電波 $_$.npy", "--report", "page.html"]
    done = finished(line, env=environment | {"HOME": str(Path("blocked/home").resolve())})
    assert (done.returncode, messages(done.stderr), Path("page.html").exists()) == (0, [], True)


def test_jobs_binds_the_linear_algebra_too():
    script = (
        "import threadpoolctl; from rfsense.cli.commands import run;"
        "run('ris size --elements 4 --snapshots 32 --method known-channel --jobs 1'.split());"
        "print({pool['num_threads'] for pool in threadpoolctl.threadpool_info()} <= {1})"
    )
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    assert finished([sys.executable, "-c", script], env=environment).stdout.endswith("True\n")


def test_a_page_says_when_it_has_no_room_for_every_input(cli, capture, monkeypatch):
    monkeypatch.setattr("rfsense.cli.output.MOST_SECTIONS", 1)
    done = cli("spectrum", "scan", capture, capture, "--json", "--report", "page.html")
    assert (len(done.lines), "first 1 of 2" in done.err) == (2, True)
    assert "Only the first 1" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_cached_code_runs_without_loading_the_compiler(folder):
    Path("kernels.py").write_text(KERNEL + 'print("numba.np.linalg" in sys.modules)')
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    runs = [finished([sys.executable, "kernels.py", "f8"], env=environment) for _ in range(2)]
    assert [run.stdout.split() for run in runs] == [["3.0", "0", "True"], ["3.0", "1", "False"]]


def test_whatever_is_wrong_with_the_compile_cache_costs_one_compilation(folder):
    def totals(*kinds, cache="cache", **settings):
        environment = os.environ | {
            "NUMBA_CACHE_DIR": str(folder / cache),
            "HOME": str(folder / "kernels.py"),
        }
        done = finished([sys.executable, "kernels.py", *kinds], env=environment, **settings)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.split()

    Path("kernels.py").write_text(KERNEL)
    Path("__pycache__").touch()
    assert totals("f8", cache="kernels.py/read-only") == ["3.0", "0"]
    assert totals("f8", preexec_fn=file_size_limit(2000)) == ["3.0", "0"]
    assert totals("f8", "i8") == ["3.0", "3", "0"]
    # Two first runs with different sample types can leave one's code under the other's name.
    floats, integers = sorted(Path("cache").rglob("*.nbc"))
    floats.write_bytes(integers.read_bytes())
    assert totals("f8", "i8") == ["3.0", "3", "1"]
    next(Path("cache").rglob("*.nbi")).write_bytes(b"damaged")
    assert totals("f8") == ["3.0", "0"]
    assert totals("f8") == ["3.0", "1"]
