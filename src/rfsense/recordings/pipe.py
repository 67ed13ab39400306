"""Raw samples from a pipe, handed over as they arrive."""

from __future__ import annotations

import functools
import queue
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfsense.core.errors import InputError
from rfsense.recordings.faults import reading
from rfsense.recordings.identify import check_agreement, check_raw_format, container_format
from rfsense.recordings.recording import Recording
from rfsense.recordings.source import compression_of
from rfsense.recordings.stores import cut_warning

#: How long samples that have arrived wait for their block to fill.
PATIENCE_S = 0.05
#: Up to 64 MB wait in memory.
_READ_BYTES, _QUEUED_READS = 64 << 10, 1024
#: The format of raw samples is judged by so many bytes.
_CHECKED_BYTES = 32 << 10


def is_pipe(path: Path) -> bool:
    """Whether `path` is ``-``, a named pipe or a device."""
    return str(path) == "-" or (path.exists() and not path.is_file() and not path.is_dir())


class Inflow:
    """Drains a stream on a thread of its own, so that a receiver loses nothing while its reader is busy."""

    def __init__(self, stream: Any, closes: bool) -> None:
        self._stream = stream
        self._closes = closes
        self._pending = b""
        self._ended = False

    @classmethod
    def of(cls, path: Path) -> Inflow:
        """Open what `is_pipe`."""
        is_stdin = str(path) == "-"
        stream = (
            getattr(sys.stdin.buffer, "raw", sys.stdin.buffer) if is_stdin else path.open("rb", buffering=0)
        )
        if stream.isatty():
            raise InputError("it is a terminal; pipe a recording into the command, or give a file")
        return cls(stream, closes=not is_stdin)

    @functools.cached_property
    def _arrivals(self) -> queue.Queue[bytes | OSError]:
        arrivals: queue.Queue[bytes | OSError] = queue.Queue(_QUEUED_READS)
        threading.Thread(target=self._drain, args=(arrivals,), daemon=True).start()
        return arrivals

    def _drain(self, arrivals: queue.Queue[bytes | OSError]) -> None:
        try:
            while (data := self._stream.read(_READ_BYTES)) != b"":
                if data is None:  # a stream in non-blocking mode has nothing yet
                    time.sleep(PATIENCE_S / 10)
                else:
                    arrivals.put(data)
        except OSError as error:
            arrivals.put(error)
        if self._closes:
            self._stream.close()
        arrivals.put(b"")

    def end(self) -> None:
        """Stop as if the writer had closed the pipe. Safe in a signal handler."""
        self._ended = True

    def take(self, least: int, most: int) -> bytearray:
        """Wait for ``least`` bytes, then briefly for ``most``. Return whole ``least``s, or the rest."""
        data, deadline = bytearray(self._pending), None
        while len(data) < most and not self._ended:
            if deadline is None and len(data) >= least:
                deadline = time.monotonic() + PATIENCE_S
            try:
                wait = PATIENCE_S if deadline is None else max(0.0, deadline - time.monotonic())
                arrived = self._arrivals.get(timeout=wait)
            except queue.Empty:
                if deadline is None:
                    continue
                break
            if isinstance(arrived, OSError):
                raise arrived
            if not arrived:
                self.end()
            data += arrived
        count = min(most, len(data) - len(data) % least) or len(data)
        self._pending = bytes(data[count:])
        del data[count:]
        return data

    def peek(self, count: int) -> bytes:
        """Wait for ``count`` bytes and return them without consuming them."""
        head = bytes(self.take(count, count))
        self._pending = head + self._pending
        return head

    def rest(self) -> Iterator[bytes]:
        """Yield everything up to the end of the stream."""
        while data := self.take(1, _READ_BYTES):
            yield bytes(data)


@dataclass(eq=False, repr=False, kw_only=True)
class PipeRecording(Recording):
    """A recording of unknown length that can be read once, from the front."""

    inflow: Inflow
    position: int = 0
    head: bytes = b""

    @property
    def samples(self) -> None:
        return None

    def blocks(self, size: int, raw: bool = False) -> Iterator[NDArray[Any]]:
        """Yield what has arrived, in blocks of at most ``size`` samples, until the writer closes the pipe."""
        sample_bytes = (1 + self.is_iq) * self.store.dtype.itemsize
        with reading(self.source):
            while data := self.inflow.take(sample_bytes, size * sample_bytes):
                if len(data) < sample_bytes:
                    self.warnings.append(cut_warning(len(data)))
                    break
                self._check_format(data)
                stored = np.frombuffer(data, self.store.dtype).reshape(-1, *self.store.shape[1:])
                start, self.position = self.position, self.position + len(stored)
                yield self._deliver(stored, [range(start, self.position)], raw)
            if not self.position:
                raise InputError("it is empty: no sample arrived; check the program that writes to the pipe")

    def read(self, start: int = 0, stop: int | None = None, raw: bool = False) -> NDArray[Any]:
        """Read everything up to the end of the pipe, once."""
        if start or stop is not None or self.position:
            raise self._not_seekable()
        return np.concatenate(list(self.blocks(1 << 20, raw)))

    def __getitem__(self, index: Any) -> NDArray[Any]:
        raise self._not_seekable()

    def _check_format(self, data: bytearray) -> None:
        """Judge the format by the first bytes, as soon as there are enough of them."""
        if len(self.head) < _CHECKED_BYTES:
            self.head += data[: _CHECKED_BYTES - len(self.head)]
            check_agreement(self.format, container_format(self.head))
            if compression_of(self.head):
                raise InputError(
                    "the samples in the pipe are compressed; pipe them through zcat, bzcat or xzcat"
                )
            if len(self.head) == _CHECKED_BYTES:
                check_raw_format(self.head, self.format, "`format`")

    def _not_seekable(self) -> InputError:
        return InputError("a pipe can be read only once, from the front; save it to a file")
