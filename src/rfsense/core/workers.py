"""Where tasks run: in this process, in worker processes, or on a Dask cluster."""

import time
from collections.abc import Callable, Collection
from concurrent import futures
from concurrent.futures import Future
from typing import Any

from rfsense.core.errors import InputError
from rfsense.core.processes import ProcessPool

CONNECT_TIMEOUT_S = 3
#: How long a cluster may be without any worker, as while a batch queue starts them.
NO_WORKERS_TIMEOUT_S = 120


class Workers:
    """This process alone. `width` is how many tasks to have under way."""

    width = 1

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Start a task."""
        future: Future[Any] = Future()
        future.set_result(function(*arguments))
        return future

    def wait(self, running: Collection[Future[Any]]) -> None:
        """Return once any of the tasks has ended."""
        futures.wait(running, return_when=futures.FIRST_COMPLETED)

    def lost(self, future: Future[Any]) -> bool:
        """Whether an ended task was lost with its worker, and so should be tried again."""
        return False

    def close(self) -> None:
        """Abandon what is still running."""


class Processes(Workers):
    """The pool of processes of this machine."""

    def __init__(self, count: int) -> None:
        self._pool = ProcessPool(count)
        self.width = self._pool.width

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._pool.submit(function, *arguments)

    def lost(self, future: Future[Any]) -> bool:
        return isinstance(future.exception(), futures.BrokenExecutor)

    def close(self) -> None:
        self._pool.close()


class Cluster(Workers):
    """A Dask cluster. Its scheduler itself hands a dead worker's tasks to the others."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError(
                "`scheduler` needs Dask; install it with: pip install 'rfsense[dask]'"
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
            f"the cluster at {self._address} cannot go on: {cause}; start it and run the job again"
        )

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        if self._client.status != "running":
            raise self._gone("its scheduler went away")
        future: Future[Any] = self._executor.submit(function, *arguments)
        return future

    def wait(self, running: Collection[Future[Any]]) -> None:
        while True:
            ended = futures.wait(running, timeout=1, return_when=futures.FIRST_COMPLETED).done
            if time.monotonic() - self._checked >= 1:
                self._count_threads()
            if ended:
                return

    def lost(self, future: Future[Any]) -> bool:
        from distributed import KilledWorker

        return future.cancelled() or isinstance(future.exception(), KilledWorker)

    def close(self) -> None:
        self._client.close()
