"""The runner: seeded chunks of work whose results do not depend on where, or in how many goes, they ran."""

import hashlib
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sized
from concurrent.futures import Future
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.parallel import single_threaded, worker_count
from rfsense.core.types import Array, PathLike, Progress, Seed
from rfsense.core.workers import Cluster, Processes, Workers
from rfsense.stats.montecarlo.devices import Device, resolve_device
from rfsense.stats.montecarlo.store import Store, pack, unpack

#: A chunk of work: given its own generator and an item, it returns arrays, numbers or text by name.
Work = Callable[[np.random.Generator, Any], Mapping[str, Any]]
#: What a chunk returned.
Outcome = dict[str, Any]

#: Unless `jobs` is given, worker processes start only once the work has taken longer than starting them.
_SERIAL_S = 2.0
#: How often a chunk is started again after its worker has died.
_MOST_ATTEMPTS = 4


@dataclass
class _Chunk:
    key: str
    arguments: tuple[Any, ...]
    future: Future[bytes] | None = None
    packed: bytes | None = None
    error: BaseException | None = None
    attempts: int = 0


@dataclass
class Runner:
    """Runs chunks of work here, on `jobs` processes or on the Dask cluster at `scheduler`.

    A chunk's random numbers follow from `seed`, the work's label and the chunk's place, and from nothing
    else. With `store`, a file, finished chunks are kept and not computed again. `quick`, `data` and `device`
    are settings for the studies that use the runner. `progress` counts within one label; `announce` is told
    each label as its work starts.

    >>> def heads(rng, count):
    ...     return {"heads": rng.random(count) < 0.5}
    >>> with Runner(seed=1, jobs=1) as runner:
    ...     tosses = runner.trials("coin", heads, 2500, chunk=1000)["heads"]
    >>> tosses.shape, bool(0.45 < tosses.mean() < 0.55)
    ((2500,), True)
    """

    seed: Seed = 0
    quick: bool = False
    data: Path | None = None
    jobs: int | None = None
    scheduler: str | None = None
    device: Device = "cpu"
    store: PathLike | None = None
    progress: Progress | None = None
    announce: Callable[[str], None] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.seed, int | np.integer):
            self.seed = int(np.random.default_rng(self.seed).integers(2**53))
        self._entropy = int(self.seed)
        if self._entropy < 0:
            raise InputError(f"seed must not be negative, not {self.seed}")
        #: Chunks computed, and chunks taken from earlier runs instead.
        self.computed = self.resumed = 0
        one_gpu = self.device == "cuda" and self.jobs is None
        self._processes = 1 if one_gpu else worker_count(self.jobs)
        if self.scheduler is None:  # a cluster's GPUs are on its workers
            resolve_device(self.device)
        self._workers = Workers() if self.scheduler is None else Cluster(self.scheduler)
        self._store: Store | None = None
        self._serial_s = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the workers and close the store."""
        self._workers.close()
        if self._store:
            self._store.close()
        self._workers, self._store = Workers(), None

    def map(self, label: str, function: Work, items: Iterable[object]) -> list[Outcome]:
        """Run one chunk for each item.

        Args:
            label: Names the work. Work of the same label and seed sees the same random numbers.
            function: ``(rng, item)`` to arrays, numbers or text by name.
            items: What tells the chunks apart.

        Returns:
            What each chunk returned, in the order of `items`.
        """
        return list(self.stream(label, function, list(items)))

    def trials(self, label: str, function: Work, trials: int, chunk: int = 1000) -> dict[str, Array]:
        """Run independent trials in chunks.

        Args:
            label: Names the work. Work of the same label and seed sees the same random numbers.
            function: ``(rng, count)`` to arrays ``(count, ...)`` by name.
            trials: How many in all.
            chunk: Trials in a chunk; 1,000 by default.

        Returns:
            Each name's arrays, joined along the first axis.
        """
        parts = self.map(label, function, [min(chunk, trials - done) for done in range(0, trials, chunk)])
        return {name: np.concatenate([np.atleast_1d(part[name]) for part in parts]) for name in parts[0]}

    def stream(self, label: str, function: Work, items: Iterable[object]) -> Generator[Outcome]:
        """Like `map`, but only a little ahead of the consumer, which may stop at any point.

        Results come in the order of `items`, so a rule that stops on them stops at the same chunk anywhere.
        """
        if self.announce:
            self.announce(label)
        total = len(items) if isinstance(items, Sized) else None
        waiting = self._chunks(label, function, items)
        window: deque[_Chunk] = deque()
        done = 0
        while True:
            self._start_processes_if_worthwhile()
            while len(window) < self._workers.width and (chunk := next(waiting, None)):
                window.append(self._start(chunk))
            if not window:
                return
            packed = self._finish_first(window)
            done += 1
            if self.progress and total:
                self.progress(done, total)
            yield unpack(packed)

    def _chunks(self, label: str, function: Work, items: Iterable[Any]) -> Generator[_Chunk]:
        from rfsense.stats.montecarlo.fingerprint import fingerprint

        if self.store is not None and self._store is None:
            self._store = Store(Path(self.store))
        stream = int.from_bytes(hashlib.sha256(label.encode()).digest()[:8])
        work = self._store and fingerprint((_releases(), self._entropy, label, function))
        for index, item in enumerate(items):
            key = fingerprint((work, index, item)) if work else ""
            seed = np.random.SeedSequence(self._entropy, spawn_key=(stream, index))
            yield _Chunk(key, (function, seed, item))

    def _start_processes_if_worthwhile(self) -> None:
        worthwhile = self.jobs is not None or self._serial_s > _SERIAL_S
        if type(self._workers) is Workers and self._processes > 1 and worthwhile:
            self._workers = Processes(self._processes)

    def _start(self, chunk: _Chunk) -> _Chunk:
        if self._store:
            chunk.packed, self.resumed = self._store.get(chunk.key), self._store.resumed
        if chunk.packed is not None:
            return chunk
        chunk.attempts += 1
        if chunk.attempts > _MOST_ATTEMPTS:
            raise InputError(
                f"worker processes died {_MOST_ATTEMPTS} times on one chunk, most likely for want of memory; "
                "use fewer `jobs` or smaller sizes, and run again to resume"
            )
        started = time.monotonic()
        chunk.future = self._workers.submit(_run_chunk, *chunk.arguments)
        self._serial_s += time.monotonic() - started
        return chunk

    def _finish_first(self, window: deque[_Chunk]) -> bytes:
        """Wait for the oldest chunk, storing the others as they end."""
        while window[0].packed is None:
            if window[0].error:
                raise window[0].error
            self._workers.wait([chunk.future for chunk in window if chunk.future])
            for chunk in window:
                if chunk.future and chunk.future.done():
                    self._collect(chunk, chunk.future)
        return window.popleft().packed or b""

    def _collect(self, chunk: _Chunk, future: Future[bytes]) -> None:
        chunk.future = None
        if self._workers.lost(future):
            self._start(chunk)
            return
        chunk.error = future.exception()
        if chunk.error is None:
            chunk.packed = future.result()
            self.computed += 1
            if self._store:
                self._store.put(chunk.key, chunk.packed)


def _run_chunk(function: Work, seed: np.random.SeedSequence, item: Any) -> bytes:
    # One BLAS thread: processes do not multiply threads, and sums round alike whatever the core count.
    with single_threaded():
        return pack(function(np.random.Generator(np.random.SFC64(seed)), item))


@lru_cache(maxsize=1)
def _releases() -> tuple[str, str]:
    """Chunks from other releases are not mixed in: their methods or their random streams may differ."""
    return version("rfsense"), np.__version__
