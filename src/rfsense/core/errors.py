"""The one error that means "fix your input", and how other faults become it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """A file, array or setting cannot be used. The message gives the cause, then the fix."""


def explain(error: Exception) -> str:
    """The cause and the fix of a fault that the user can mend."""
    if isinstance(error, MemoryError):
        return "out of memory; use a smaller input or smaller settings"
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror or error}; check the path, its permissions and the free disk space"
    return str(error)


@contextmanager
def naming(file: str | os.PathLike[str]) -> Iterator[None]:
    """Make a fault inside the block an input error that names `file`."""
    try:
        yield
    except (InputError, OSError, MemoryError) as error:
        message = explain(error)
        if file == "-" or not re.search(rf"(?<!\w){re.escape(Path(file).name)}(?!\w)", message):
            message = f"{'standard input' if file == '-' else file}: {message}"
        raise InputError(message) from error
