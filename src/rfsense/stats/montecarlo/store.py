"""Finished chunks on disk. SQLite commits each one whole, so a kill loses only the chunks still running."""

import io
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rfsense.core.errors import InputError
from rfsense.stats.montecarlo.devices import to_host

#: One table `chunks(key, arrays)`: a digest of the work, and what it returned as a NumPy .npz archive.
FORMAT_VERSION = 1


def pack(outcome: Mapping[str, Any]) -> bytes:
    """Serialise what a chunk returned: names mapped to arrays, numbers or text."""
    arrays = {name: to_host(value) for name, value in outcome.items()}
    for name, array in arrays.items():
        if array.dtype.hasobject:
            raise InputError(f"a chunk returned an object as {name!r}; return arrays, numbers or text")
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack(packed: bytes) -> dict[str, Any]:
    """The reverse of `pack`."""
    with np.load(io.BytesIO(packed)) as archive:
        return {name: array if array.ndim else array.item() for name, array in archive.items()}


class Store:
    """A file of finished chunks, each under the digest of the work that made it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._explained():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, isolation_level=None, timeout=30)
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                self.close()
                raise InputError(f"{path} was written by a newer rfsense (format {version}); upgrade rfsense")
            # With a write-ahead log, commits survive a kill without waiting for the disk each time.
            self._database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS chunks (key TEXT PRIMARY KEY, arrays BLOB NOT NULL);"
                f"PRAGMA user_version = {FORMAT_VERSION};"
            )
            (self._last_before,) = self._database.execute("SELECT max(rowid) FROM chunks").fetchone()
        #: How many chunks of earlier runs have been read.
        self.resumed = 0

    def get(self, key: str) -> bytes | None:
        """The chunk stored under `key`, if it has been finished."""
        with self._explained():
            row = self._database.execute("SELECT arrays, rowid FROM chunks WHERE key = ?", (key,)).fetchone()
        if row is None:
            return None
        self.resumed += row[1] <= (self._last_before or 0)
        return bytes(row[0])

    def put(self, key: str, packed: bytes) -> None:
        """Keep a finished chunk."""
        with self._explained():
            self._database.execute("INSERT OR REPLACE INTO chunks VALUES (?, ?)", (key, packed))

    def close(self) -> None:
        """Fold the log into the file."""
        self._database.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            raise InputError(
                f"cannot write {self._path}: {error}; choose a writable place with free space"
            ) from error
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self._path} is damaged ({error}); delete it to start afresh") from error
