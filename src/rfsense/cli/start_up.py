"""Work that a command's process is spared, since a short command spends most of its time on imports."""

import gc
import sys
import threading

#: Imports are over by then.
_START_UP_S = 1.0
_NUMPY_TOOLS = ("f2py", "testing")


def put_off_garbage_collection() -> None:
    """Importing libraries makes many objects and no garbage, and searching them takes a fifth of a short command."""
    gc.disable()
    timer = threading.Timer(_START_UP_S, gc.enable)
    timer.daemon = True
    timer.start()


def put_off_numpy_tools() -> None:
    """SciPy's first import copies every name of NumPy, which would load NumPy's Fortran and testing tools."""
    import lazy_loader
    import numpy as np

    for name in _NUMPY_TOOLS:
        if f"numpy.{name}" not in sys.modules:
            setattr(np, name, lazy_loader.load(f"numpy.{name}", suppress_warning=True))
