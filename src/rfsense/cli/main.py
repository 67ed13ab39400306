"""The process of the `rfsense` command: how it starts and ends. It imports little, so that it is soon in charge."""

import gc
import os
import sys
import warnings

from rfsense.cli.interrupts import interrupts
from rfsense.cli.start_up import put_off_garbage_collection
from rfsense.cli.status import status


def main() -> None:
    """The entry point of the process."""
    code = 0
    try:
        interrupts.watch()
        put_off_garbage_collection()
        _prepare_streams()
        status.start()
        from rfsense.cli.commands import run

        code = run()
    except BaseException:
        if interrupts.status is None:  # an interrupted import or compilation can end in any exception
            raise
    finally:
        status.stop()
    _release_streams()
    gc.freeze()  # or Python would search every library for cycles once more, on its way out
    sys.exit(interrupts.status or code)


def _prepare_streams() -> None:
    """Standard error carries rfsense's own messages only, unless `PYTHONWARNINGS` asks for libraries' too."""
    import logging

    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the parent
            setattr(sys, name, open(os.devnull, "r" if name == "stdin" else "w"))  # noqa: PTH123, SIM115
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
        os.environ["PYTHONWARNINGS"] = "ignore"  # for worker processes
        logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it remarks on a read-only home and on fonts


def _release_streams() -> None:
    """A stream that has failed must not fail again, aloud, when Python flushes it."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
