"""A digest of a piece of work that changes when its code, its settings or its input files do."""

import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from joblib.hashing import NumpyHasher

from rfsense.core.errors import InputError

_INSTALLED = {"site-packages", "dist-packages"}


def fingerprint(work: object) -> str:
    """Digest `work`, following the user's own functions into the variables and functions that they use.

    A `pathlib.Path` stands for the size and time of change of its files. Installed code counts by name.

    >>> fingerprint(lambda x: x + 1) == fingerprint(lambda x: x + 2)
    False
    """
    try:
        return str(_Hasher().hash(work))
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"the study's functions hold something that cannot be stored ({error.args[0]}); "
            "open files and connections inside the function instead"
        ) from error


class _Hasher(NumpyHasher):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(hash_name="sha256")
        self._visited: set[int] = set()

    def save(self, value: Any) -> None:
        super().save(self._contents(value))

    def _contents(self, value: Any) -> Any:
        """What to digest in place of `value`, where pickling would keep only its name."""
        if isinstance(value, Path):
            files = sorted(value.rglob("*")) if value.is_dir() else [value]
            return str(value), [
                (f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.is_file()
            ]
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, frozenset):
            return sorted(map(repr, value))
        if isinstance(value, ModuleType):
            source = getattr(value, "__file__", None) if _is_users(value.__name__) else None
            return value.__name__, source and Path(source).read_bytes()
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, FunctionType) or (isinstance(value, type) and _is_users(value.__module__)):
            return self._definition(value)
        if callable(value) and not isinstance(value, type) and hasattr(value, "__wrapped__"):
            return self._contents(value.__wrapped__)  # a Numba kernel or a cache
        return value

    def reducer_override(self, value: Any) -> Any:
        """Pickling insists that an instance's class be importable; the user's classes need not be."""
        if isinstance(value, type) or not _is_users(type(value).__module__):
            return NotImplemented
        return tuple, ((type(value), *value.__reduce_ex__(2)[1:3]),)

    def _definition(self, value: Any) -> Any:
        name = value.__module__, value.__qualname__
        if id(value) in self._visited:
            return name
        self._visited.add(id(value))
        if isinstance(value, type):
            return name, value.__bases__, _members(value)
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        used = set(_names(value.__code__)) if _is_users(value.__module__) else set()
        variables = {key: value.__globals__[key] for key in used & value.__globals__.keys()}
        return name, value.__code__, value.__defaults__, value.__kwdefaults__, closure, variables


def _members(cls: type) -> dict[str, Any]:
    """A class's methods, properties and constants."""
    return {
        key: getattr(member, "fget", None) or getattr(member, "func", member)
        for key, member in vars(cls).items()
        if (key == "__call__" or not key.startswith(("__", "_abc_"))) and not hasattr(member, "__objclass__")
    }


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_users(module: str | None) -> bool:
    """Whether a module is the user's own, rather than Python's, rfsense's or an installed package's."""
    package = (module or "__main__").partition(".")[0]
    if package == "__main__":  # an installed launcher, such as a debugger, may lend the script its own file
        return True
    if package == "rfsense" or package in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return not _INSTALLED & set(Path(file).parts)
