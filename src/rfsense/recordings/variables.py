"""Files that hold named arrays: which one is the recording, and what the others say about it."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfsense.core.errors import InputError
from rfsense.recordings.coding import count_coding, decode
from rfsense.recordings.limits import check_dimensions
from rfsense.recordings.names import iq_pairs
from rfsense.recordings.recording import Capture, Recording
from rfsense.recordings.stores import Column, Store, paired, paired_fields, whole, without_axis

#: Arrays of up to this size are metadata, up to this many of them.
_SMALL_ARRAY_BYTES, _METADATA_ARRAYS = 1 << 20, 200
#: An array that is this many times as large as any other is the recording.
_DOMINANCE = 10
#: A message lists this many arrays.
_LISTED = 20
_SYNONYMS = {
    "sample_rate": r"(baseband|iq)?(samp(le|ling)?(rate|freq|frequency)|fs|sr|fsamp)(hz|sps)?",
    "center_frequency": r"((cent(er|re)|cntr|carrier)freq(uency)?|fc|inputcenter)(hz)?",
    "frame_rate": r"(actual)?(fps|framerate)(hz)?",
}


@dataclass(frozen=True)
class Candidate:
    """An array of numbers that may be the recording."""

    store: Store
    is_iq: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return self.store.shape[:-1] if self.is_iq else self.store.shape

    @property
    def is_complex(self) -> bool:
        return self.is_iq or self.store.dtype.kind == "c"

    def __str__(self) -> str:
        return (" x ".join(map(str, self.shape)) or "scalar") + ", complex" * self.is_complex


def from_array(store: Store, format: str, drop_single_column: bool = True) -> Recording:
    """Make a recording of one array. A last axis of two real numbers is I and Q."""
    candidate = _candidate(store)
    if candidate is None:
        held = f"the fields {', '.join(store.dtype.names)}" if store.dtype.names else f"{store.dtype} values"
        raise InputError(
            f"the array holds {held}, not samples; save real or complex numbers, or I and Q fields"
        )
    return _recording(candidate, format, drop_single_column)


def from_variables(variables: Mapping[str, Store], var: str | None, format: str) -> Recording:
    """Make a recording of the variable ``var``, else of the only complex one, else of by far the largest."""
    candidates = {name: found for name, store in variables.items() if (found := _candidate(store))}
    arrays = {name: found for name, found in candidates.items() if math.prod(found.shape) > 1}
    name = _named(candidates, var) if var is not None else _obvious(_with_pairs_joined(arrays))
    parts = [name] if name in candidates else name.split(",")
    recording = _recording(candidates.get(name) or _joined(candidates, *parts), format)
    recording.variable = name
    recording.metadata = _metadata({other: store for other, store in variables.items() if other not in parts})
    _apply_metadata(recording)
    return recording


def _candidate(store: Store) -> Candidate | None:
    if store.dtype.names:
        numeric = [name for name in store.dtype.names if store.dtype[name].kind in "iuf"]
        pairs = [("f0", "f1")] if numeric == ["f0", "f1"] else iq_pairs(numeric)
        return Candidate(paired_fields(store, *pairs[0]), True) if len(pairs) == 1 else None
    return Candidate(store, False) if store.dtype.kind in "iufc" else None


def _recording(candidate: Candidate, format: str, drop_single_column: bool = True) -> Recording:
    shape, store = candidate.shape, candidate.store
    check_dimensions(len(shape))
    if not shape:
        raise InputError("it holds a single number, not an array of samples; give a recording")
    is_iq = candidate.is_iq or (not candidate.is_complex and len(shape) > 1 and shape[-1] == 2)
    if is_column := drop_single_column and len(shape) == 2 and shape[1] == 1:
        store = without_axis(store, 1)
    is_column = is_column or isinstance(store, Column)
    coding = count_coding(store.dtype, is_iq)
    return Recording(format=format, store=store, is_iq=is_iq, is_column=is_column, coding=coding)


def _joined(candidates: Mapping[str, Candidate], in_phase: str, quadrature: str) -> Candidate:
    first, second = candidates[in_phase], candidates[quadrature]
    if first.shape != second.shape or first.is_complex or second.is_complex:
        raise InputError(f"{in_phase} and {quadrature} cannot be I and Q; name two real arrays of one shape")
    return Candidate(paired(first.store, second.store), True)


def _with_pairs_joined(arrays: Mapping[str, Candidate]) -> dict[str, Candidate]:
    joined = dict(arrays)
    for first, second in iq_pairs(name for name, array in arrays.items() if not array.is_complex):
        if first in joined and second in joined and arrays[first].shape == arrays[second].shape:
            del joined[first], joined[second]
            joined[f"{first},{second}"] = _joined(arrays, first, second)
    return joined


def _named(candidates: Mapping[str, Candidate], var: str) -> str:
    """Resolve `var`: a full name, the end of one, or two of these for I and Q."""

    def steps(name: str) -> list[str]:
        return re.split(r"[./]", name.strip().strip("/"))

    def resolve(wanted: str) -> str:
        ending = steps(wanted)
        matches = [name for name in candidates if steps(name) == ending]
        matches = matches or [name for name in candidates if steps(name)[-len(ending) :] == ending]
        if len(matches) != 1:
            cause = "several arrays are" if matches else "no array of numbers is"
            raise InputError(f"{cause} named {wanted!r}; give `var` one of: {_listing(candidates)}")
        return matches[0]

    return var if var in candidates else ",".join(resolve(part) for part in var.split(",", 1))


def _obvious(arrays: Mapping[str, Candidate]) -> str:
    if not arrays:
        raise InputError("it holds no array of numbers, or only empty ones; save the samples as an array")
    complex_names = [name for name, array in arrays.items() if array.is_complex]
    if len(complex_names) == 1:
        return complex_names[0]
    sizes = {name: math.prod(array.shape) for name, array in arrays.items()}
    largest, *rest = sorted(sizes, key=sizes.__getitem__, reverse=True)
    if rest and sizes[largest] < _DOMINANCE * sizes[rest[0]]:
        raise InputError(f"it holds several arrays: {_listing(arrays)}; choose one with `var`")
    return largest


def _listing(arrays: Mapping[str, Candidate]) -> str:
    names = sorted(arrays, key=lambda name: -math.prod(arrays[name].shape))
    entries = [f"{name} ({arrays[name]})" for name in names[:_LISTED]]
    return ", ".join(entries) + (f" and {len(names) - _LISTED} more" if len(names) > _LISTED else "")


def _metadata(variables: Mapping[str, Store]) -> dict[str, Any]:
    """Every scalar and text, and the first small arrays."""
    metadata, arrays = {}, 0
    for name, store in variables.items():
        size = math.prod(store.shape)
        if 0 < size * store.dtype.itemsize <= _SMALL_ARRAY_BYTES and (size == 1 or arrays < _METADATA_ARRAYS):
            arrays += size > 1
            metadata[name] = _value(store)
    return {name: value for name, value in metadata.items() if value is not None}


def _value(store: Store) -> Any:
    """A Python scalar or text, or an array; None for anything else."""
    candidate = _candidate(store)
    values = decode(whole(candidate.store), True, None) if candidate and candidate.is_iq else whole(store)
    if values.size > 1:
        return values if values.dtype.kind in "biufcU" else None
    value = values.item()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str | int | float | complex) else None


def _apply_metadata(recording: Recording) -> None:
    """Take the rate and the tuning from the usual names, and give radar axes one name each."""
    recording.sample_rate = _setting(recording, "sample_rate")
    recording.captures = (Capture(0, _setting(recording, "center_frequency")),)
    if (frame_rate := _setting(recording, "frame_rate")) is not None:
        recording.metadata["frame_rate"] = frame_rate
    if np.shape(recording.metadata.get("range_vector", 0)) == recording.shape[-1:]:
        recording.metadata.setdefault("range_m", recording.metadata["range_vector"])


def _setting(recording: Recording, quantity: str) -> float | None:
    """The value of the scalar nearest to the recording whose name means ``quantity``."""
    own = re.split(r"[./]", (recording.variable or "").split(",")[0])

    def nearness(name: str) -> int:
        place = re.split(r"[./]", name)[:-1]
        return len(place) if place == own[: len(place)] else -1

    found = {
        name: float(value)
        for name, value in recording.metadata.items()
        if isinstance(value, int | float)
        and re.fullmatch(_SYNONYMS[quantity], re.sub(r".*[./:]|[^a-z0-9]", "", name.lower()))
    }
    nearest = max(map(nearness, found), default=0)
    found = {name: value for name, value in found.items() if nearness(name) == nearest}
    usable = {value for value in found.values() if 0 < value < math.inf}
    if len(usable) == 1:
        return usable.pop()
    if any(found.values()):
        stated = ", ".join(f"{name} = {value:g}" for name, value in found.items())
        recording.warnings.append(f"the file gives no single usable {quantity.replace('_', ' ')}: {stated}")
    return None
