"""Dataclasses as plain values: JSON, and the lists of records that results hold."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import field, fields, is_dataclass
from datetime import datetime
from enum import Enum
from functools import cache
from typing import Any, TypeAlias, TypeVar, get_args, get_origin, get_type_hints

#: What `json.loads` gives: None, a number, a text, or a list or dictionary of these.
JsonValue: TypeAlias = Any


def detail(**options: Any) -> Any:
    """Declare a field for Python callers and reports that stays out of JSON, `repr` and `==`."""
    return field(repr=False, compare=False, metadata={"detail": True}, **options)


@cache
def public_fields(cls: type) -> tuple[str, ...]:
    """The names of a dataclass's fields that go into JSON and tables."""
    return tuple(f.name for f in fields(cls) if "detail" not in f.metadata)


def plain(value: Any) -> JsonValue:
    """Convert to what strict JSON can hold. NaN and infinities become None."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value.value if isinstance(value, Enum) else value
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


def is_scalar(value: object) -> bool:
    """Whether `value` is one number, text, time or path, or None."""
    single = (str, int, float, complex, datetime, os.PathLike)
    return value is None or isinstance(value, single) or getattr(value, "ndim", None) == 0


def record_type(owner: object, name: str) -> type | None:
    """The dataclass that the field `name` of `owner` is a list of, even while it is empty; else None."""
    value = getattr(owner, name)
    if not isinstance(value, Sequence) or isinstance(value, str):
        return None
    cls: type = type(owner)
    found: Any = type(value[0]) if len(value) else _declared_items(cls).get(name)
    return found if isinstance(found, type) and is_dataclass(found) else None


@cache
def _declared_items(cls: type) -> dict[str, Any]:
    hints: dict[str, Any] = {}
    with suppress(NameError):  # a name that is imported for the type checker alone
        hints = get_type_hints(cls)
    items = {name: _item_type(hint) for name, hint in hints.items()}
    return {name: _item_type(cls) if isinstance(item, TypeVar) else item for name, item in items.items()}


def _item_type(hint: Any) -> Any:
    """The X of ``Sequence[X]``, or of a class that derives from something of X."""
    generics = [hint] if get_origin(hint) else getattr(hint, "__orig_bases__", ())
    return next((get_args(generic)[0] for generic in generics if get_args(generic)), None)


def columns_of(records: Sequence[Any], cls: type) -> dict[str, Any]:
    """The public fields of `records`, a column each. A list that is stored in columns hands them over."""
    if hasattr(records, "columns"):
        return dict(records.columns())
    return {name: [getattr(record, name) for record in records] for name in public_fields(cls)}
