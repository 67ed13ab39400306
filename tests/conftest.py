import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(20270102)


@pytest.fixture(scope="session")
def data():
    """The folder of public recordings."""
    folder = os.environ.get("RFSENSE_DATA")
    if not folder:
        pytest.skip("RFSENSE_DATA does not point to the public recordings (see docs/data.md)")
    return Path(folder).resolve()


def _refuse(constant):
    raise AssertionError(f"{constant} is not strict JSON")


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line, parse_constant=_refuse) for line in self.out.splitlines()]

    @property
    def json(self):
        assert self.status == 0, self.err
        (only,) = self.lines
        return only


@pytest.fixture
def cli(capsys):
    """Run the command in this process: cli("info", path, "--json").json"""
    from rfsense.cli.commands import run

    def invoke(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Run(status, *capsys.readouterr())

    return invoke


@pytest.fixture(scope="session")
def command():
    """The start of a command line that runs rfsense in a process of its own."""
    return [sys.executable, "-m", "rfsense"]
