"""Many recordings side by side, on this machine's cores or on a Dask cluster, with their results in order."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from operator import length_hint
from pathlib import Path
from typing import TypeVar

from rfsense.core.errors import InputError, naming
from rfsense.core.parallel import worker_count
from rfsense.core.workers import Cluster, Processes, Workers
from rfsense.recordings import RecordingLike, opening
from rfsense.recordings.recording import Recording

R = TypeVar("R")

#: What a process spends on imports and on loading compiled code. Processes must save twice that.
_START_S = 1.5


@dataclass(frozen=True)
class Opener:
    """How to open each input, with the options of `rfsense.open`, in this process or in any other."""

    sample_rate: float | None = None
    center_frequency: float | None = None
    format: str | None = None
    var: str | None = None
    folder: Path = field(default_factory=Path.cwd)

    def __call__(self, given: RecordingLike) -> Recording:
        if not isinstance(given, str | os.PathLike):
            return opening.as_recording(given, self.sample_rate, sweeps=True)
        recording = opening.open(
            given if Path.cwd() == self.folder else self.folder / given,
            format=self.format,
            sample_rate=self.sample_rate,
            center_frequency=self.center_frequency,
            var=self.var,
        )
        recording.source = os.fspath(given)
        return recording


def name_of(given: RecordingLike) -> str:
    """What messages call an input."""
    return os.fspath(given) if isinstance(given, str | os.PathLike) else getattr(given, "source", "<array>")


def is_stream(given: RecordingLike) -> bool:
    """Whether an input can be read only once, and only here."""
    if isinstance(given, str | os.PathLike):
        return os.fspath(given) == "-" or Path(given).is_fifo() or Path(given).is_char_device()
    return isinstance(given, Recording) and given.samples is None


def each_recording(
    work: Callable[[RecordingLike, int | None], R],
    inputs: Iterable[RecordingLike],
    jobs: int | None,
    scheduler: str | None,
    work_on_stream: Callable[[RecordingLike, int | None], R] | None = None,
) -> Iterator[R | InputError]:
    """What `work(input, threads)` gives for each input, or the error that names it.

    Files go to other processes once that is worth their start. Only a few are under way at a time.
    """
    processes, waiting, spent, done = worker_count(jobs), iter(inputs), -_START_S, 0

    def here(given: RecordingLike) -> R | InputError:
        return _attempt(work_on_stream or work if is_stream(given) else work, given, jobs)

    while not scheduler:
        left = length_hint(waiting, done)
        if processes > 1 and left > 1 and done and spent / done * left > 4 * _START_S:
            break
        if (given := next(waiting, None)) is None:
            return
        started = time.monotonic()
        outcome = here(given)
        spent, done = max(spent + time.monotonic() - started, 0), done + 1
        yield outcome
    workers = Cluster(scheduler) if scheduler else Processes(min(processes, left))
    try:
        yield from _side_by_side(work, waiting, workers, here)
    finally:
        workers.close()


def _side_by_side(
    work: Callable[[RecordingLike, int | None], R],
    waiting: Iterator[RecordingLike],
    workers: Workers,
    here: Callable[[RecordingLike], R | InputError],
) -> Iterator[R | InputError]:
    pending: deque[tuple[RecordingLike, Future[R | InputError] | None]] = deque()
    while True:
        # A worker's death loses every task under way. Each is then tried alone, to find the one to blame.
        is_calm = not any(task and task.done() and workers.lost(task) for _, task in pending)
        while is_calm and len(pending) < workers.width and (given := next(waiting, None)) is not None:
            is_file = isinstance(given, str | os.PathLike) and not is_stream(given)
            pending.append((given, workers.submit(_attempt, work, given, 1) if is_file else None))
        if not pending:
            return
        given, task = pending.popleft()
        if task is None:
            yield here(given)
            continue
        workers.wait([task])
        if workers.lost(task):
            workers.wait([task := workers.submit(_attempt, work, given, 1)])
        if workers.lost(task):
            yield InputError(
                f"{name_of(given)}: the worker died on it, probably for want of memory; give it alone, or fewer `jobs`"
            )
        else:
            yield task.result()


def _attempt(
    work: Callable[[RecordingLike, int | None], R], given: RecordingLike, threads: int | None
) -> R | InputError:
    try:
        with naming(name_of(given)):
            return work(given, threads)
    except InputError as error:
        return error
