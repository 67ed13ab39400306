"""Rohde & Schwarz's ``.iq.tar``: an archive of one XML description and one file of interleaved samples."""

from __future__ import annotations

import math
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from rfsense.core.errors import InputError
from rfsense.recordings import archives, limits
from rfsense.recordings.faults import parsing
from rfsense.recordings.recording import Capture, Recording
from rfsense.recordings.source import Source
from rfsense.recordings.stores import Derived, Key, Store, interleaved, scaled

FORMAT = "iqtar"
_TYPES = {"int8": "i1", "int16": "<i2", "int32": "<i4", "float32": "<f4", "float64": "<f8"}
_MOST_XML_BYTES = 64 << 20


def read(source: Source, var: str | None) -> Recording:
    """Open a recording in place, in volts. Its ``DateTime`` is the instrument's local time, so it stays metadata."""
    members = archives.members(source)
    fields = _description(members)
    layout, stored = fields.get("Format"), fields.get("DataType", "")
    if layout not in ("complex", "real", "polar") or stored not in _TYPES:
        raise InputError(
            f"Format {layout!r:.40} of DataType {stored!r:.40} is not one of iq.tar's; save it again"
        )
    data = [
        member for name, member in members.items() if PurePosixPath(name).name == fields.get("DataFilename")
    ]
    if not data:
        raise InputError(f"the archive lacks its samples, {fields.get('DataFilename')!r:.80}; save it again")
    dtype, is_iq = np.dtype(_TYPES[stored]), layout != "real"
    channels, samples = (int(_number(fields, name, least=1) or 0) for name in ("NumberOfChannels", "Samples"))
    limits.check_limit("channels", channels := channels or 1, limits.MAX_CHANNELS, "save it again")
    extents, warnings = data[0](), []
    stated = samples * channels * (1 + is_iq) * dtype.itemsize or extents.size
    if stated > extents.size:
        warnings.append(f"the description gives {samples:,} samples but fewer are there; read those")
    store = interleaved(extents.within(0, min(stated, extents.size)), dtype, channels, is_iq, warnings)
    volts = _number(fields, "ScalingFactor") or 1.0
    return Recording(
        format=FORMAT,
        store=scaled(_cartesian(store) if layout == "polar" else store, volts),
        is_iq=is_iq,
        full_scale=-volts * np.iinfo(dtype).min if dtype.kind == "i" else None,
        sample_rate=_number(fields, "Clock") or None,
        captures=(Capture(0, _number(fields, "CenterFrequency") or None),),
        metadata={name: fields[name] for name in ("Name", "Comment", "DateTime") if name in fields},
        warnings=warnings,
    )


def _description(members: archives.Members) -> dict[str, str]:
    """The texts of the XML file's top elements, and the tuning, which each instrument keeps somewhere below."""
    from xml.etree import ElementTree

    texts = [member() for name, member in members.items() if name.lower().endswith(".xml")]
    limits.check_limit("bytes of XML", texts[0].size, _MOST_XML_BYTES, "save it again")
    with parsing("iq.tar"):
        root = ElementTree.fromstring(b"".join(texts[0].pieces()))
    if len(texts) > 1 or root.tag != "RS_IQ_TAR_FileFormat":
        raise InputError(
            "the archive is neither SigMF nor an iq.tar; unpack it and give the recording inside"
        )
    elements = [*root.findall(".//CenterFrequency")[:1], *root]
    return {element.tag: text for element in elements if (text := (element.text or "").strip())}


def _number(fields: dict[str, str], name: str, least: float = 0) -> float | None:
    if name not in fields:
        return None
    with parsing("iq.tar"):
        number = float(fields[name])
    if not least <= number < math.inf:
        raise InputError(f"{name} is {fields[name]:.40}; save the recording again")
    return number


def _cartesian(polar: Store) -> Store:
    """Turn pairs of magnitude and phase, in radians, into I and Q."""
    dtype = np.result_type(polar.dtype, np.float32)

    def read(key: Key) -> Any:
        size, phase = np.moveaxis(polar[(*key[:-1], slice(None))].astype(dtype, copy=False), -1, 0)
        with np.errstate(invalid="ignore"):  # NaN is refused with its index
            return np.stack([size * np.cos(phase), size * np.sin(phase)], axis=-1)

    return Derived(polar.shape, dtype, read)
