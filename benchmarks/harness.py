"""Timing tools. A benchmark module defines `rows(folder)`, which yields `Row`s; `folder` is scratch space."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

# A child inherits its parent's peak memory, so commands are started by a small process that reports on them.
_LAUNCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Timing:
    """Seconds, and peak memory: resident for a command, allocated for a call."""

    seconds: float
    megabytes: float | None = None

    def scaled(self, factor: float) -> "Timing":
        """The time of `factor` times the work, for peers too slow to run in full."""
        return Timing(self.seconds * factor)


@dataclass(frozen=True)
class Row:
    """One line of the table."""

    job: str
    size: str
    ours: Timing
    peer_name: str | None = None
    peer: Timing | None = None


def time_call(
    call: Callable[[], object], repeats: int = 3, memory: bool = False, warm: bool = True
) -> Timing:
    """The best of `repeats` runs with BLAS on one thread, after one untimed run if `warm`."""
    with threadpool_limits(1):
        if warm:
            call()
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        if not memory:
            return Timing(min(times))
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return Timing(min(times), peak / 2**20)


def time_program(*arguments: object, repeats: int = 2, env: dict[str, str] | None = None) -> Timing:
    """The best of `repeats` runs of any program, start-up included."""
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryFile("w+") as errors:
            launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, arguments)]
            done = subprocess.run(launch, stdout=subprocess.PIPE, stderr=errors, env=os.environ | (env or {}))
            if done.returncode:
                errors.seek(0)
                raise RuntimeError(f"{arguments} failed: {errors.read()[-2000:]}")
        runs.append(Timing(*map(float, done.stdout.split())))
    return min(runs, key=lambda run: run.seconds)


def time_command(*arguments: object, repeats: int = 2, env: dict[str, str] | None = None) -> Timing:
    """`time_program` for `rfsense ARGUMENTS`."""
    return time_program(sys.executable, "-m", "rfsense", *arguments, repeats=repeats, env=env)
