"""The one pool of worker processes, for work that holds the interpreter lock."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, Self, TypeVar

from rfsense.core.parallel import in_order, worker_count

T = TypeVar("T")
R = TypeVar("R")

#: The workers share out the cores, so the libraries in each keep to one thread.
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
#: Otherwise glibc hands each task's arrays back to the system, and part of the next goes on page faults.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}


class ProcessPool:
    """`count` processes that leave Ctrl-C to their parent, end with it, and are replaced if one dies.

    Functions and arguments travel by cloudpickle, and callers need no ``if __name__ == "__main__"``.
    """

    def __init__(self, count: int) -> None:
        #: How many tasks to have under way, which is what the pool's queue holds; see `close`.
        self.width = 2 * count
        self._count = count
        self._running: set[Future[Any]] = set()
        self._pool = self._new_pool()

    def _new_pool(self) -> Any:
        from joblib.externals.loky import ProcessPoolExecutor

        pool = ProcessPoolExecutor(
            self._count, initializer=_serve, initargs=(os.getpid(),), env=_ONE_THREAD | _KEEP_MEMORY
        )
        with _interrupt_ignored():
            self._running.add(pool.submit(bytes))  # starts the processes
        return pool

    def submit(self, function: Callable[..., R], *arguments: Any) -> Future[R]:
        """Start a task. It ends in `BrokenExecutor` if a worker dies meanwhile."""
        self._running = {future for future in self._running if not future.done()}
        if len(self._running) > self.width:  # with tasks that an earlier consumer left
            futures.wait(self._running, return_when=futures.FIRST_COMPLETED)
        try:
            future: Future[R] = self._pool.submit(function, *arguments)
        except futures.BrokenExecutor:
            self._pool = self._new_pool()
            future = self._pool.submit(function, *arguments)
        self._running.add(future)
        return future

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """The results in order, computed only a little ahead of their consumer."""
        try:
            yield from in_order((self.submit(function, item) for item in items), self.width)
        except futures.BrokenExecutor as error:
            raise MemoryError from error  # the usual reason for the system to end a worker

    def close(self) -> None:
        """Abandon what is still running, and end the processes."""
        # The pool's own thread fails if it is stopped while a task has yet to enter its queue.
        deadline = time.monotonic() + 2
        while not all(one.running() or one.done() for one in self._running) and time.monotonic() < deadline:
            time.sleep(0.005)
        self._pool.shutdown(kill_workers=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def process_map(function: Callable[[T], R], items: Iterable[T], jobs: int | None = None) -> Iterator[R]:
    """`map` on a pool of `jobs` processes, or in this process if that is one."""
    if (workers := worker_count(jobs)) == 1:
        yield from map(function, items)
        return
    with ProcessPool(workers) as pool:
        yield from pool.map(function, items)


@contextmanager
def _interrupt_ignored() -> Iterator[None]:
    """Processes started meanwhile ignore Ctrl-C from birth, and leave it to their parent."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _serve(parent: int) -> None:
    """Make a worker leave once its parent has gone, since a parent that is killed cannot dismiss it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":  # elsewhere a launcher can stand between the two
        threading.Thread(target=watch, daemon=True).start()
