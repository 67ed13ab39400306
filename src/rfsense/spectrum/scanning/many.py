"""`scan_files`: an archive scanned side by side."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from rfsense.core.errors import InputError
from rfsense.core.types import PathLike
from rfsense.recordings import RecordingLike
from rfsense.spectrum.archives import Opener, each_recording
from rfsense.spectrum.scanning.result import ScanResult
from rfsense.spectrum.scanning.scanner import scan


def scan_files(
    paths: Iterable[PathLike],
    *,
    on_error: Callable[[InputError], None] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    **options: object,
) -> Iterator[ScanResult]:
    """Scan many files side by side. Only a few results are held at a time.

    Args:
        paths: The recordings.
        on_error: Called with the error of a file that cannot be scanned, after which the rest go on. By default
            the error is raised.
        jobs: Cores to use; all by default. The results do not depend on it.
        scheduler: The address of a Dask scheduler, whose workers then read the files; none by default.
        **options: Those of `scan`, such as `pfa` and `sample_rate`.

    Yields:
        Each file's result, in the order given.
    """
    for outcome in each_recording(partial(scan_one, Opener(), options), paths, jobs, scheduler):
        if not isinstance(outcome, InputError):
            yield outcome
        elif on_error:
            on_error(outcome)
        else:
            raise outcome


def scan_one(
    opener: Opener, options: dict[str, object], given: RecordingLike, threads: int | None
) -> ScanResult:
    """The task of one file."""
    return scan(opener(given), jobs=threads, **options)  # type: ignore[arg-type]
