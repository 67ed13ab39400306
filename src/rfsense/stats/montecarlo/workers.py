"""Where chunks run: in this process, in joblib's worker processes, or on a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent import futures
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from rfsense.core.errors import InputError

CONNECT_TIMEOUT_S = 3
#: How long a cluster may be without any worker, as while a batch queue starts them.
NO_WORKERS_TIMEOUT_S = 120


class Workers:
    """This process alone. `width` is how many chunks to have under way."""

    width = 1

    def submit(self, function: Callable[..., bytes], *arguments: Any) -> Future[bytes]:
        """Start a chunk."""
        future: Future[bytes] = Future()
        future.set_result(function(*arguments))
        return future

    def wait(self, running: Collection[Future[bytes]]) -> None:
        """Return once any of the chunks has ended."""
        futures.wait(running, return_when=futures.FIRST_COMPLETED)

    def lost(self, future: Future[bytes]) -> bool:
        """Whether an ended chunk was lost with its worker, and so should be tried again."""
        return False

    def close(self) -> None:
        """Abandon what is still running."""


class Processes(Workers):
    """joblib's pool of processes, which is replaced if one of them dies."""

    def __init__(self, count: int) -> None:
        self.width = 2 * count  # what the pool's queue holds; see `close`
        self._count = count
        self._running: set[Future[bytes]] = set()
        self._pool = self._new_pool()

    def _new_pool(self) -> Any:
        from joblib.externals.loky import ProcessPoolExecutor

        pool = ProcessPoolExecutor(self._count, initializer=_serve, initargs=(os.getpid(),))
        with _interrupt_ignored():
            self._running.add(pool.submit(bytes))  # starts the processes
        return pool

    def submit(self, function: Callable[..., bytes], *arguments: Any) -> Future[bytes]:
        self._running = {future for future in self._running if not future.done()}
        if len(self._running) > self.width:  # with chunks that an earlier consumer left
            self.wait(self._running)
        try:
            future: Future[bytes] = self._pool.submit(function, *arguments)
        except futures.BrokenExecutor:
            self._pool = self._new_pool()
            future = self._pool.submit(function, *arguments)
        self._running.add(future)
        return future

    def lost(self, future: Future[bytes]) -> bool:
        return isinstance(future.exception(), futures.BrokenExecutor)

    def close(self) -> None:
        # The pool's own thread fails if it is stopped while a task has yet to enter its queue.
        deadline = time.monotonic() + 2
        while not all(one.running() or one.done() for one in self._running) and time.monotonic() < deadline:
            time.sleep(0.005)
        self._pool.shutdown(kill_workers=True)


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


class Cluster(Workers):
    """A Dask cluster. Its scheduler itself hands a dead worker's chunks to the others."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError(
                "--scheduler needs Dask; install it with: pip install 'rfsense[dask]'"
            ) from error
        self._address = address
        try:
            self._client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"no Dask scheduler answers at {address} ({error}); "
                "start one with `dask scheduler` and give its address, such as tcp://HOST:8786"
            ) from error
        self._executor = self._client.get_executor(pure=False)
        self._checked = self._staffed = time.monotonic()
        self._count_threads()

    def _count_threads(self) -> None:
        """Follow the cluster as it grows and shrinks."""
        self._checked = time.monotonic()
        if self._client.status != "running":
            raise self._gone("its scheduler went away")
        threads = sum(self._client.nthreads().values())
        self.width = 3 * max(threads, 1)
        if threads:
            self._staffed = self._checked
        elif self._checked - self._staffed > NO_WORKERS_TIMEOUT_S:
            raise self._gone(f"it has had no worker for {NO_WORKERS_TIMEOUT_S} s")

    def _gone(self, cause: str) -> InputError:
        return InputError(
            f"the cluster at {self._address} cannot go on: {cause}; start it and run the study again"
        )

    def submit(self, function: Callable[..., bytes], *arguments: Any) -> Future[bytes]:
        if self._client.status != "running":
            raise self._gone("its scheduler went away")
        future: Future[bytes] = self._executor.submit(function, *arguments)
        return future

    def wait(self, running: Collection[Future[bytes]]) -> None:
        while True:
            ended = futures.wait(running, timeout=1, return_when=futures.FIRST_COMPLETED).done
            if time.monotonic() - self._checked >= 1:
                self._count_threads()
            if ended:
                return

    def lost(self, future: Future[bytes]) -> bool:
        from distributed import KilledWorker

        return future.cancelled() or isinstance(future.exception(), KilledWorker)

    def close(self) -> None:
        self._client.close()
