"""The base of every result, and its JSON."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import datetime
from functools import cache
from typing import Any, Generic, TypeVar

D = TypeVar("D")


def detail(**options: Any) -> Any:
    """Declare a field for Python callers and reports that stays out of JSON, `repr` and `==`."""
    return field(repr=False, compare=False, metadata={"detail": True}, **options)


@cache
def public_fields(cls: type) -> tuple[str, ...]:
    """The names of a dataclass's fields that go into JSON and tables."""
    return tuple(f.name for f in fields(cls) if "detail" not in f.metadata)


def plain(value: Any) -> Any:
    """Convert to what strict JSON can hold. NaN and infinities become None."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if is_dataclass(value):
        return {name: plain(getattr(value, name)) for name in public_fields(value.__class__)}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, complex):
        return [plain(value.real), plain(value.imag)]
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return [plain(item) for item in value]


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON of a result, or of any nest of dataclasses, mappings, sequences and arrays."""
    return json.dumps(plain(value), allow_nan=False, indent=indent)


@dataclass(frozen=True, kw_only=True)
class Result:
    """What every job returns: plain values, and `warnings` about how far to trust them."""

    warnings: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The object that the command prints with `--json`."""
        return dict(plain(self))

    def to_json(self) -> str:
        """`to_dict` as one line of strict JSON."""
        return to_json(self)


@dataclass(frozen=True, kw_only=True)
class DetectionResult(Result, Generic[D]):
    """The outcome of `tests` tests, each with false-alarm probability `pfa`.

    `basis` says where the threshold came from: an `exact` law, an `approximate` one, or data (`calibrated`).
    """

    source: str | None
    method: str
    basis: str
    pfa: float
    tests: int
    expected_false_alarms: float = field(init=False)
    detections: Sequence[D]

    def __post_init__(self) -> None:
        object.__setattr__(self, "expected_false_alarms", self.pfa * self.tests)
