"""Whatever goes wrong while reading becomes one message that names the file, the cause and the fix."""

import contextlib
from collections.abc import Iterator

from rfsense.core.errors import InputError


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Put a file's ``name`` in front of input errors, and turn failures of the system into input errors."""
    prefix = "" if name in ("-", "<array>") else f"{name}: "
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}{error}") from error
    except MemoryError as error:
        raise InputError(
            f"{prefix}too large for this machine's memory; cut it, or save it as SigMF, .npy or HDF5"
        ) from error
    except OSError as error:
        raise InputError(
            f"{prefix}cannot be read ({error.strerror or error}); check the file and the free disk space"
        ) from error


@contextlib.contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Wrap a call to another library's parser, which may answer a damaged file with any exception."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(
            f"not a valid {kind} file, or a damaged one ({detail}); save or copy it again"
        ) from error
