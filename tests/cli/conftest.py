import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from rfsense.cli.commands import run

SIMULATIONS = [
    "spectrum -o capture --duration 0.1 --bursts 3",
    "sense -o antennas --blocks 40",
    "radar -o cube --ranges 128",
    "ris -o surface --elements 16 --snapshots 256 --snr-db -5",
    "presence -o room",
    *(f"presence -o rooms/{seed}_yes.npz --duration 4 --seed {seed}" for seed in (1, 2)),
    *(f"presence -o rooms/{seed}_no.npz --duration 4 --seed {seed} --empty" for seed in (3, 4)),
    "emitters -o radios --transmitters 2 --recordings 3 --records 5 --samples 2000",
]


@pytest.fixture(scope="session")
def simulations(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulations")
    with chdir(folder):
        for line in SIMULATIONS:
            assert run(["simulate", *line.split()]) == 0
        assert run(["emitters", "enroll", "radios", "-o", "radios.model"]) == 0
    return folder


@pytest.fixture(scope="module")
def scenes(simulations, tmp_path_factory):
    """A working folder with a simulation for every job, each under a bare name."""
    with chdir(shutil.copytree(simulations, tmp_path_factory.mktemp("scenes"), dirs_exist_ok=True)):
        yield Path.cwd()
