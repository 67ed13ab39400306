"""The bytes of a recording, wherever they lie: in a file, or unpacked from one."""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rfsense.core.errors import InputError
from rfsense.recordings.limits import check_expansion

CHUNK_BYTES = 4 << 20
COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
SHRANK = "the file shrank while it was being read; wait until it is complete"
_SPOOL_MEMORY_BYTES = 32 << 20
_SIGNATURES = {
    "gzip": re.compile(rb"\x1f\x8b\x08[\x00-\x1f]"),
    "bz2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "lzma": re.compile(rb"\xfd7zXZ\x00"),
}


@dataclass(frozen=True)
class Source:
    """Seekable bytes. ``path`` is the name to take hints from: it has no compression suffix."""

    path: Path
    size: int
    open: Callable[[], AbstractContextManager[Any]]

    def read(self, offset: int, count: int) -> bytes:
        """Return ``count`` bytes from ``offset``, or fewer at the end."""
        count = min(count, self.size - offset)
        if count <= 0:
            return b""
        with self.open() as file:
            file.seek(offset)
            data: bytes = file.read(count)
        return data


def chunks_of(file: Any) -> Iterator[bytes]:
    """Yield the rest of an open binary file, piece by piece."""
    return iter(functools.partial(file.read, CHUNK_BYTES), b"")


def without_compression_suffix(path: Path) -> Path:
    """Return ``x.cu8`` for ``x.cu8.gz``, and any other name as it is."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSORS else path


def check_is_file(path: Path) -> None:
    """Refuse a folder, or a path that leads nowhere."""
    if not path.is_file():
        raise InputError("it is a folder; give a file" if path.is_dir() else "no such file; check the path")


def file_source(path: Path, warnings: list[str]) -> Source:
    """Return a file's contents, decompressed if need be.

    A plain file is opened anew for each read, so thousands of recordings can be held at once.
    """
    opener = functools.partial(path.absolute().open, "rb")
    return decompressed(Source(without_compression_suffix(path), path.stat().st_size, opener), warnings)


def decompressed(source: Source, warnings: list[str]) -> Source:
    """Return what gzip, bzip2 or xz data unpack to, and any other source as it is."""
    module = compression_of(source.read(0, 10))
    return spooled(source.path, _unpack(source, module, warnings)) if module else source


def compression_of(head: bytes) -> str | None:
    """The standard module that unpacks data which start with ``head``, if they are compressed."""
    return next((module for module, signature in _SIGNATURES.items() if signature.match(head)), None)


def _unpack(source: Source, module: str, warnings: list[str]) -> Iterator[bytes]:
    total = 0
    with source.open() as packed, importlib.import_module(module).open(packed) as file:
        while True:
            try:
                chunk = file.read1(CHUNK_BYTES)
            except EOFError:
                if not total:
                    raise InputError(
                        "the compressed data are cut short, before any sample; copy the file again"
                    ) from None
                warnings.append("the compressed data are cut short; read up to the cut")
                return
            except Exception as error:  # each decompressor has an error type of its own
                raise InputError(f"the compressed data are damaged ({error}); copy the file again") from error
            if not chunk:
                return
            total += len(chunk)
            check_expansion(packed.tell(), total)
            yield chunk


def spooled(path: Path, chunks: Iterable[bytes]) -> Source:
    """Collect ``chunks`` in memory or, past a few megabytes, in a nameless temporary file."""
    import tempfile

    file = tempfile.SpooledTemporaryFile(_SPOOL_MEMORY_BYTES)  # noqa: SIM115 (closed by the finalizer)
    lock = threading.RLock()

    @contextlib.contextmanager
    def borrow() -> Iterator[Any]:
        with lock:
            file.seek(0)
            yield file

    weakref.finalize(borrow, file.close)
    for chunk in chunks:
        file.write(chunk)
    return Source(path, file.tell(), borrow)
