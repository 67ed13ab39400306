"""How the process answers Ctrl-C and a request to terminate."""

import os
import signal
import sys
import threading
from collections.abc import Callable

#: How long the work gets to unwind. A thread that is compiling does not notice that it should.
GRACE_S = 3.0


class Interrupts:
    """Turns a signal into an exception that unwinds the work, and sees to it that the process then ends."""

    def __init__(self) -> None:
        #: The exit status that a signal has decided, as shells count it.
        self.status: int | None = None
        self._wind_up: Callable[[], None] | None = None

    def watch(self) -> None:
        """Take over the signals, except those that the parent has switched off, as `nohup` does."""
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._answer)

    def first_calls(self, wind_up: Callable[[], None] | None) -> None:
        """Have the next signal call `wind_up` instead, so that the work ends early but whole."""
        self._wind_up = wind_up

    def _answer(self, number: int, _: object) -> None:
        self.status = 128 + number
        wind_up, self._wind_up = self._wind_up, None
        if wind_up:
            wind_up()
            return
        # The exception may land in a destructor or in a callback from C, which would print it and carry on.
        sys.unraisablehook = lambda _: None
        deadline = threading.Timer(GRACE_S, _leave, [self.status])
        deadline.daemon = True
        deadline.start()
        raise KeyboardInterrupt


def _leave(status: int) -> None:
    from multiprocessing import active_children

    from rfsense.core.files import discard_partial_files

    try:
        for worker in active_children():
            worker.terminate()
        discard_partial_files()
    finally:
        os._exit(status)


interrupts = Interrupts()
