"""A sign of life on standard error while a command works."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

#: A command may be silent for this long.
QUIET_S = 1.2


class Status:
    """Speaks up when a command has printed nothing for a while.

    A terminal gets one line that is rewritten and finally erased; a log gets one line that grows.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._stopped = threading.Event()
        self._due = 0.0
        self._fraction: float | None = None
        self._shown: str | None = None

    def start(self) -> None:
        """Start watching the clock."""
        self._due = time.monotonic() + QUIET_S
        self._stopped = threading.Event()
        threading.Thread(target=self._watch, args=(self._stopped,), daemon=True).start()

    def stop(self) -> None:
        """Fall silent for good, as a command that waits on a live stream should."""
        with self.paused():
            self._stopped.set()

    def progress(self, done: int, total: int | None) -> None:
        """The `progress` callback to hand to the library."""
        self._fraction = done / total if total else None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Get out of the way of other output."""
        with self._lock:
            if self._shown is not None:
                self._write("\r\x1b[K" if sys.stderr.isatty() else "\n")
                self._shown = None
            yield
            self._due = time.monotonic() + QUIET_S

    def _watch(self, stopped: threading.Event) -> None:
        while not stopped.wait(0.1):
            with self._lock:
                if time.monotonic() >= self._due and not stopped.is_set():
                    self._show()

    def _show(self) -> None:
        done = "" if self._fraction is None else f" {self._fraction:.0%}"
        if sys.stderr.isatty():
            self._write(f"\r\x1b[Krfsense: working{done} {'.' * (int(time.monotonic() * 2) % 4)}")
            self._due = time.monotonic() + 0.2
        else:
            opening = "rfsense: working" if self._shown is None else ""
            self._write(opening + (done if done and done != self._shown else "."))
            self._due = time.monotonic() + QUIET_S
        self._shown = done

    @staticmethod
    def _write(text: str) -> None:
        with suppress(OSError):  # nobody is reading
            print(text, end="", file=sys.stderr, flush=True)


status = Status()
