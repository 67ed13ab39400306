"""Writing files: whole or not at all, and never over an input."""

from __future__ import annotations

import csv
import os
import secrets
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rfsense.core.errors import InputError
from rfsense.core.result import plain

if TYPE_CHECKING:  # it loads NumPy, which `--help` does without
    from rfsense.core.types import PathLike

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_partial_files: set[Path] = set()


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse an output path that is a folder, one of the inputs, or not writable. Call it before long work."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{path} is a folder; give a file name for the output")
    if target.exists() and any(p and Path(p).exists() and target.samefile(p) for p in inputs):
        raise InputError(f"{path} is an input and would be overwritten; choose another name for the output")
    nearest = next(place for place in (target, *target.resolve().parents) if place.exists())
    if nearest != target and not nearest.is_dir():
        raise InputError(f"cannot write {path}: {nearest} is not a folder; choose another place")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write {path}: {nearest} is read-only; choose a writable place")


@contextmanager
def atomic_write(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Yield a temporary path, with the same extension, that replaces `path` if the block succeeds."""
    check_output(path, inputs)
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


def write_text(path: PathLike, text: str, inputs: Iterable[PathLike | None] = ()) -> None:
    """Write UTF-8 text atomically."""
    with atomic_write(path, inputs) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace")


def write_csv(
    path: PathLike,
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    inputs: Iterable[PathLike | None] = (),
) -> None:
    """Write a table atomically. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with (
        atomic_write(path, inputs) as temporary,
        temporary.open("w", newline="", encoding="utf-8", errors="replace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> Any:
    value = plain(value)
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
