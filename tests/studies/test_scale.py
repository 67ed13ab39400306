"""The same seed gives the same tables wherever and however a study runs."""

import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from functools import partial

import numpy as np
import pytest

from rfsense import InputError, studies

pytestmark = pytest.mark.slow

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def design(on_draw=lambda: None):
    def scene(rng, trials, snr_db):
        on_draw()
        return rng.standard_normal((trials, 300)) + 10 ** (snr_db / 20)

    detectors = {"mean": lambda x: x @ np.ones(300), "largest": lambda x: x.max(axis=1)}
    sweep = studies.Sweep(snr_db=[-25, -15, -5, 5], pfa=0.05, precision=0.03, pfa_precision=0.2)
    return studies.Design(scene, detectors, sweep, seed=7)


def killer(mark):
    """Kills the first worker process that gets to its third draw."""
    parent, name = os.getpid(), str(mark)

    def on_draw():
        os.environ["DRAWS_SEEN"] = os.environ.get("DRAWS_SEEN", "") + "x"
        if os.getpid() != parent and len(os.environ["DRAWS_SEEN"]) >= 3:
            try:
                os.close(os.open(name, os.O_CREAT | os.O_EXCL))
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)

    return on_draw


@pytest.fixture(scope="module")
def expected():
    return studies.study(design(), jobs=1).tables


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def cluster(tmp_path):
    """A Dask scheduler and two workers, each a process of its own."""
    from distributed import Client

    contact = tmp_path / "scheduler.json"
    start = partial(subprocess.Popen, stderr=subprocess.DEVNULL, cwd=tmp_path)
    dask, shared = [sys.executable, "-m", "dask"], [*LOOPBACK, "--scheduler-file", str(contact)]
    processes = [start([*dask, "scheduler", "--port", "0", *shared])]
    processes += [start([*dask, "worker", "--nthreads", "1", "--no-nanny", *shared]) for _ in range(2)]
    try:
        with Client(scheduler_file=contact, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, processes[0], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_two_processes_of_which_one_is_killed(expected, tmp_path, monkeypatch):
    assert studies.study(design(), jobs=2).tables == expected
    monkeypatch.setenv("DRAWS_SEEN", "")
    assert studies.study(design(killer(tmp_path / "killed")), jobs=2).tables == expected
    assert (tmp_path / "killed").exists()


def test_dask_with_a_worker_and_then_the_scheduler_killed(expected, cluster, tmp_path, monkeypatch):
    address, scheduler, workers = cluster
    assert studies.study(design(), scheduler=address).tables == expected
    monkeypatch.setenv("DRAWS_SEEN", "")
    assert studies.study(design(killer(tmp_path / "killed")), scheduler=address).tables == expected
    assert {worker.poll() for worker in workers} == {None, -signal.SIGKILL}
    with pytest.raises(InputError, match="scheduler went away"):
        studies.study(design(), scheduler=address, progress=lambda *_: scheduler.kill())


def test_an_unreachable_scheduler_fails_within_seconds(cli, tmp_path):
    with socket.socket() as closed:  # bound but not listening, so nothing else can take the port
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        started = time.monotonic()
        run = cli("study", "false-alarms", "--data", __file__, "--scheduler", address, "-o", tmp_path / "out")
    assert time.monotonic() - started < 15
    assert run.status == 2
    assert f"no Dask scheduler answers at {address}" in run.err
    assert not (tmp_path / "out").exists()


STUDY = """
detectors = ["kelly"]
[scene]
kind = "radar"
[sweep]
pfa = 1e-3
trials = 20_000_000
"""


def chunks_in(store):
    try:
        with closing(sqlite3.connect(f"file:{store}?mode=ro", uri=True)) as database:
            return database.execute("SELECT count(*) FROM chunks").fetchone()[0]
    except sqlite3.OperationalError:
        return 0


def test_the_command_resumes_after_an_interrupt_and_after_a_kill(cli, command, tmp_path):
    (tmp_path / "long.toml").write_text(STUDY)
    arguments = ["study", tmp_path / "long.toml", "-o"]
    store, kept = tmp_path / "resumed" / "chunks.sqlite", 0
    for stop, status in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
        interruptible = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
        process = subprocess.Popen(
            [*command, *arguments, store.parent, "--jobs", "2"],
            stderr=subprocess.PIPE,
            preexec_fn=interruptible,
        )
        wait_for(lambda kept=kept: chunks_in(store) > kept + 5)
        process.send_signal(stop)
        # The pipe closes only when the workers have gone too.
        assert b"Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == status
        assert not list(store.parent.glob("*.csv"))
        kept = chunks_in(store)
    resumed = cli(*arguments, store.parent, "--jobs", 1, "--json").json
    assert resumed["resumed_chunks"] == kept
    assert resumed["computed_chunks"] > 0
    cli(*arguments, tmp_path / "whole", "--jobs", 1)
    table = "false-alarms.csv"
    assert (store.parent / table).read_bytes() == (tmp_path / "whole" / table).read_bytes()
