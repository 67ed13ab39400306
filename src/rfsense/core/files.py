"""Writing files: whole or not at all, never over an input, and unasked only over an earlier output."""

from __future__ import annotations

import csv
import os
import secrets
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rfsense.core.errors import InputError
from rfsense.core.records import plain

if TYPE_CHECKING:  # it loads NumPy, which `--help` does without
    from rfsense.core.types import PathLike

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_HEAD_BYTES = 4096
#: A table is known by its first columns, so that a release may add others.
_TELLING_COLUMNS = 3
_partial_files: set[Path] = set()
_overwrite_all = ContextVar("overwrite_all", default=False)


@dataclass(frozen=True)
class OutputKind:
    """A kind of file that rfsense writes, and how to know an earlier one by its contents.

    `name` completes "it is not ...". A file on which `recognises` fails is not of the kind.
    """

    name: str
    recognises: Callable[[Path], bool]

    def includes(self, path: Path) -> bool:
        """Whether the file at `path` is of this kind."""
        try:
            return bool(self.recognises(path))
        except Exception:  # a reader that is given any file at all can fail in any way
            return False


def marked_kind(name: str, *marks: str) -> OutputKind:
    """The kind of text file that holds every one of `marks` in its first 4 KiB."""
    return OutputKind(name, lambda path: all(mark in _head(path) for mark in marks))


def table_kind(header: Sequence[str]) -> OutputKind:
    """The kind of table that `write_csv` writes under `header`, or under its first three names."""
    start = [_cell(name) for name in header[:_TELLING_COLUMNS]]
    return OutputKind(
        f"an earlier table of {', '.join(start)}, ...",
        lambda path: next(csv.reader(_head(path).splitlines()))[: len(start)] == start,
    )


def _head(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES).decode("utf-8-sig", "replace")


#: What `rfsense.report.page.write_page` writes.
PAGE = marked_kind(
    "an earlier report", "<!doctype html>", "default-src 'none'; img-src data:;", "solid #0072b2"
)


@contextmanager
def overwriting(allowed: bool) -> Iterator[None]:
    """Within the block, every write is as if `overwrite=allowed` had been given. The command uses this."""
    token = _overwrite_all.set(allowed)
    try:
        yield
    finally:
        _overwrite_all.reset(token)


def check_output(
    path: PathLike,
    inputs: Iterable[PathLike | None] = (),
    kind: OutputKind | None = None,
    overwrite: bool = False,
) -> None:
    """Refuse an output path that is a folder, one of the inputs, or not writable. Call it before long work.

    With `kind`, also refuse to replace a file of any other kind, unless `overwrite`. With the output's name
    forgotten, as in ``--csv *.csv``, the first recording would otherwise take its place.
    """
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{path} is a folder; give a file name for the output")
    if target.exists() and any(p and Path(p).exists() and target.samefile(p) for p in inputs):
        raise InputError(f"{path} is an input and would be overwritten; choose another name for the output")
    at_stake = target.is_file() and target.stat().st_size and not (overwrite or _overwrite_all.get())
    if kind and at_stake and not kind.includes(target):
        raise InputError(
            f"{path} would be overwritten, and is not {kind.name}; "
            "choose another name for the output, or give `overwrite=True`"
        )
    nearest = next(place for place in (target, *target.resolve().parents) if place.exists())
    if nearest != target and not nearest.is_dir():
        raise InputError(f"cannot write {path}: {nearest} is not a folder; choose another place")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write {path}: {nearest} is read-only; choose a writable place")


@contextmanager
def atomic_write(
    path: PathLike,
    inputs: Iterable[PathLike | None] = (),
    kind: OutputKind | None = None,
    overwrite: bool = False,
) -> Iterator[Path]:
    """Yield a temporary path, with the same extension, that replaces `path` if the block succeeds.

    The arguments are those of `check_output`.
    """
    check_output(path, inputs, kind, overwrite)
    target = Path(path)
    try:
        if target.exists() and not target.is_file():  # a device or a pipe must not be replaced
            yield target
            return
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f".{secrets.token_hex(6)}.partial{''.join(target.suffixes[-2:])[-64:]}")
        _partial_files.add(temporary)
        try:
            yield temporary
            if target.exists():
                temporary.chmod(stat.S_IMODE(target.stat().st_mode))
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
            _partial_files.discard(temporary)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(f"cannot write {path}: {cause}; choose a writable place with free space") from error


def discard_partial_files() -> None:
    """Remove what `atomic_write` has under way, for a process that is about to end without unwinding."""
    for path in tuple(_partial_files):
        path.unlink(missing_ok=True)


def write_text(
    path: PathLike,
    text: str,
    inputs: Iterable[PathLike | None] = (),
    kind: OutputKind | None = None,
    overwrite: bool = False,
) -> None:
    """Write UTF-8 text atomically."""
    with atomic_write(path, inputs, kind, overwrite) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace")


def write_csv(
    path: PathLike,
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    inputs: Iterable[PathLike | None] = (),
    overwrite: bool = False,
) -> None:
    """Write a table atomically, and unless `overwrite` only over an earlier one with the same first columns.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    with (
        atomic_write(path, inputs, table_kind(header), overwrite) as temporary,
        temporary.open("w", newline="", encoding="utf-8", errors="replace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> Any:
    value = plain(value)
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
