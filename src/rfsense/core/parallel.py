"""Threads for work that releases the interpreter lock."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from rfsense.core.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

#: Each worker holds blocks of its own, so a mistyped `jobs` must not decide the memory.
MOST_WORKERS = 4 * (os.cpu_count() or 1)


def worker_count(jobs: int | None) -> int:
    """The workers that `jobs` asks for. None and -1 mean every core that this process may use."""
    if jobs is None or jobs == -1:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if jobs < 1:
        raise InputError(f"`jobs` must be at least 1, or -1 for every core, not {jobs}")
    return min(jobs, MOST_WORKERS)


def ordered_map(function: Callable[[T], R], items: Iterable[T], jobs: int | None = None) -> Iterator[R]:
    """`map` on threads. It runs only a little ahead of its consumer, so memory stays bounded.

    BLAS is held to one thread meanwhile, so that the two kinds of thread do not multiply and its rounding
    is the same for every `jobs`.
    """
    workers = worker_count(jobs)
    with single_threaded("blas"):
        if workers == 1:
            yield from map(function, items)
            return
        pool = ThreadPoolExecutor(workers)
        try:
            yield from in_order((pool.submit(function, item) for item in items), 2 * workers + 1)
        finally:
            pool.shutdown(cancel_futures=True)


def single_threaded(user_api: str | None = None) -> AbstractContextManager[Any]:
    """A context in which the libraries of one kind, or all, use one thread."""
    limit: AbstractContextManager[Any] = _thread_pools(len(sys.modules)).limit(limits=1, user_api=user_api)
    return limit


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> Any:
    """Looking for thread pools takes milliseconds, so it is done again only after an import."""
    return ThreadpoolController()


def in_order(tasks: Iterable[Future[R]], most: int) -> Iterator[R]:
    """The results of `tasks`, each of which starts as it is taken, with at most `most` under way."""
    pending: deque[Future[R]] = deque()
    for task in tasks:
        pending.append(task)
        if len(pending) >= most:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
