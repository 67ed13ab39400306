"""I/Q data for spectrum monitoring, in HDF5 as Recommendation ITU-R SM.2117 lays them out."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rfsense.core.errors import InputError
from rfsense.recordings.captures import at_one_rate, unix_time
from rfsense.recordings.formats.hdf5_datasets import dataset_store, holds_data
from rfsense.recordings.recording import Capture, Recording
from rfsense.recordings.source import Source
from rfsense.recordings.stores import Derived, Key, Store, concatenated, paired_fields, scaled, stacked

FORMAT = "sm2117"
_SECTOR = re.compile(r"Multisector_IQ_?\d+$")


def datasets_in(items: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The I/Q datasets of each recording. One whose settings change is split into numbered sectors."""
    recordings: dict[str, list[Any]] = {}
    for name in sorted(items):
        if "ITU-R data set class" in items[name].attrs and holds_data(items[name]) and _channels(items[name]):
            recordings.setdefault(_SECTOR.sub("", name).rstrip("/") or "/", []).append(items[name])
    return recordings


def read(source: Source, recordings: Mapping[str, list[Any]], var: str | None) -> Recording:
    """Open the only recording, or the one named ``var``, in the unit that its scaling factor gives.

    If there is only one and its rate changes, ``var`` is the number of a part.
    """
    chosen = [name for name in recordings if var is None or _is_named(name, var)]
    if not chosen and len(recordings) == 1 and str(var).isdecimal():
        chosen, part = list(recordings), var
    else:
        part = None
    if len(chosen) != 1:
        raise InputError(f"it holds the recordings {', '.join(list(recordings)[:20])}; choose one with `var`")
    sectors = recordings[chosen[0]]
    if any(sector.ndim != 1 or _channels(sector) != _channels(sectors[0]) for sector in sectors):
        raise InputError("its I/Q datasets are not vectors with the same channels; save it again")
    settings = [_attributes(sector) for sector in sectors]
    factors = [_number(each, "Data set scaling factor") or 1.0 for each in settings]
    stores = [_samples(source, sector, factor) for sector, factor in zip(sectors, factors, strict=True)]
    starts = [0, *np.cumsum([len(sector) for sector in sectors[:-1]]).tolist()]
    by_start = dict(zip(starts, settings, strict=True))
    is_fixed_point = sectors[0].dtype[_channels(sectors[0])[0]]["Real"].kind == "i"
    recording = Recording(
        format=FORMAT,
        store=concatenated(stores, len(stores[0].shape) - 2),
        is_iq=True,
        full_scale=max(factors) if is_fixed_point else None,
        captures=tuple(_capture(start, each) for start, each in by_start.items()),
        metadata=settings[0],
    )
    rates = {start: _number(each, "Sampling frequency (Hz)") for start, each in by_start.items()}
    return at_one_rate(replace(recording, variable=None if part else chosen[0]), rates, part)


def _is_named(path: str, var: str) -> bool:
    return var.strip("/") in (path.strip("/"), path.rpartition("/")[2])


def _channels(dataset: Any) -> list[str]:
    return [
        name for name in dataset.dtype.names or () if {"Real", "Imag"} <= set(dataset.dtype[name].names or ())
    ]


def _samples(source: Source, dataset: Any, factor: float) -> Store:
    """Integers are fixed-point numbers within ±1, before the scaling factor."""
    records, channels = dataset_store(source, dataset), []

    def field(name: str, key: Key) -> Any:
        return records[key][name]

    for name in _channels(dataset):
        pairs = paired_fields(
            Derived(records.shape, records.dtype[name], functools.partial(field, name)), "Real", "Imag"
        )
        channels.append(
            scaled(pairs, factor / -np.iinfo(pairs.dtype).min if pairs.dtype.kind == "i" else factor)
        )
    return stacked(channels) if len(channels) > 1 else channels[0]


def _attributes(dataset: Any) -> dict[str, Any]:
    values = {name: np.asarray(value) for name, value in dataset.attrs.items()}
    scalars = {name: value.item() for name, value in values.items() if value.size == 1}
    return {
        name: value.decode(errors="replace") if isinstance(value, bytes) else value
        for name, value in scalars.items()
    }


def _number(settings: Mapping[str, Any], name: str) -> float | None:
    """A positive number; zero stands for "unknown"."""
    value = settings.get(name)
    return float(value) if isinstance(value, int | float) and 0 < value < math.inf else None


def _capture(start: int, settings: Mapping[str, Any]) -> Capture:
    seconds, nanoseconds = (
        _number(settings, f"Timestamp {part}") or 0 for part in ("coarse (s)", "fine (ns)")
    )
    time = unix_time(seconds + nanoseconds / 1e9 * (nanoseconds < 1e9)) if seconds else None
    return Capture(start, _number(settings, "RF carrier frequency (Hz)"), time)
