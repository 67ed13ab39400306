"""Findings as SigMF annotations, for viewers such as inspectrum and IQEngine."""

from __future__ import annotations

import bisect
import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from rfsense.core.errors import InputError
from rfsense.core.files import check_output
from rfsense.core.types import PathLike
from rfsense.recordings.coding import full_scale_coding
from rfsense.recordings.formats import sigmf, sigmf_output
from rfsense.recordings.recording import Recording

_BLOCK_SAMPLES = 1 << 20
# These describe the bytes of the source's dataset, which the copy does not keep.
_LAYOUT_FIELDS = (
    "core:dataset",
    "core:offset",
    "core:trailing_bytes",
    "core:header_bytes",
    "core:sha512",
    "core:metadata_only",
)
_COPY_MARK = f"{sigmf.EXTENSION}:annotated_copy"
_ANNOTATED_COPY = sigmf_output.sigmf_kind(
    "an earlier annotated copy",
    lambda document: (
        _COPY_MARK in document["global"]
        or any(entry.get("core:generator") == "rfsense" for entry in document["annotations"])
    ),
)


@dataclass(frozen=True, slots=True)
class Annotation:
    """``count`` samples from ``start``. The band's edges are offsets from the centre frequency."""

    start: int
    count: int
    low_hz: float | None = None
    high_hz: float | None = None
    label: str | None = None
    comment: str | None = None


def annotate(
    recording: Recording, annotations: Iterable[Annotation], path: PathLike, *, overwrite: bool = False
) -> None:
    """Write a SigMF copy of a recording, with annotations added to any that it has.

    Samples keep their stored type, and the input is never changed. Band edges are written as absolute
    frequencies where the tuning is known.

    Args:
        recording: What `open` returns, unless it is a pipe.
        annotations: The stretches to mark, in any order.
        path: A stem or either half of a pair, or an archive if it ends in ``.sigmf``.
        overwrite: Replace a file even if it is not an earlier annotated copy; False by default.

    Example:
        >>> import tempfile, numpy as np, rfsense
        >>> from rfsense.recordings import Annotation, annotate, as_recording
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     annotate(as_recording(np.ones(99) * 1j, 1e3), [Annotation(10, 20)], f"{folder}/marked")
        ...     rfsense.open(f"{folder}/marked").sigmf["annotations"]
        [{'core:sample_start': 10, 'core:sample_count': 20, 'core:generator': 'rfsense'}]
    """
    check_annotatable(recording, path, overwrite=overwrite)
    document = _document(recording)
    sigmf_output.add_own_field(document["global"], _COPY_MARK, True)
    added = _entries(recording, sorted(annotations, key=attrgetter("start")))
    document["annotations"] = heapq.merge(sorted(document["annotations"], key=_start), added, key=_start)
    sigmf_output.write(Path(path), document, _stored_blocks(recording), recording.paths)


def check_annotatable(recording: Recording, path: PathLike, *, overwrite: bool = False) -> None:
    """Refuse what `annotate` would refuse. Call it before long work.

    Args:
        recording: The recording to copy.
        path: Where the copy would go.
        overwrite: Replace a file even if it is not an earlier annotated copy; False by default.
    """
    if recording.samples is None:
        raise InputError(
            "a pipe's samples are not kept, so they cannot be annotated; save them to a file first"
        )
    for file in sigmf_output.output_paths(Path(path)):
        check_output(file, recording.paths, _ANNOTATED_COPY, overwrite)


def _stored_blocks(recording: Recording) -> Iterator[sigmf_output.Stored]:
    """A recorder's integers as they are; anything else as floats, which keeps its scale."""
    coding, usual = recording.coding, full_scale_coding(recording.store.dtype)
    if coding and usual and (recording.sigmf or math.isclose(coding.scale, usual.scale, rel_tol=0.01)):
        return ((block, recording.is_iq) for block in recording.blocks(_BLOCK_SAMPLES, raw=True))
    return map(sigmf_output.as_stored, recording.blocks(_BLOCK_SAMPLES))


def _document(recording: Recording) -> dict[str, Any]:
    """The recording's own SigMF document if it has one, brought up to date with what was overridden.

    Readers disagree on whether indices include ``core:offset``, so the copy counts from zero, and keeps the place
    in the original stream as ``core:global_index``.
    """
    fresh = sigmf_output.new_document(recording.sample_rate, recording.captures, {})
    if recording.sigmf is None:
        return fresh

    def kept(fields: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in fields.items() if key not in _LAYOUT_FIELDS}

    origin, annotated = sigmf.first_index(recording.sigmf), sigmf.first_annotated_index(recording.sigmf)
    offset = sigmf.stream_offset(recording.sigmf)
    old = {_start(entry) - origin: kept(entry) for entry in recording.sigmf["captures"]}
    captures, is_indexed = [], any("core:global_index" in entry for entry in old.values())
    for entry in fresh["captures"]:
        own = old.get(entry["core:sample_start"], {})
        if offset and not is_indexed:
            entry["core:global_index"] = entry["core:sample_start"] + offset
        if sigmf.SDRANGEL_RATE in own:
            entry[sigmf.SDRANGEL_RATE] = recording.sample_rate
        exact = {key: own[key] for key in ("core:datetime", "core:global_index") if key in own}
        captures.append(own | entry | exact)
    annotations = [_moved(entry, annotated) for entry in recording.sigmf["annotations"]]
    settings = fresh["global"] | kept(recording.sigmf["global"])
    if recording.sample_rate is not None:
        settings["core:sample_rate"] = recording.sample_rate
    return {**recording.sigmf, "global": settings, "captures": captures, "annotations": annotations}


def _moved(entry: dict[str, Any], origin: int) -> dict[str, Any]:
    """An annotation counted from ``origin``, less any part of it that lies before."""
    if not origin:
        return entry
    start, count = _start(entry) - origin, entry.get("core:sample_count")
    cut = {"core:sample_count": max(count + start, 0)} if start < 0 and isinstance(count, int) else {}
    return entry | {"core:sample_start": max(start, 0)} | cut


def _start(entry: dict[str, Any]) -> float:
    start = entry.get("core:sample_start")
    return start if isinstance(start, int | float) else 0


def _entries(recording: Recording, annotations: Iterable[Annotation]) -> Iterator[dict[str, Any]]:
    starts = [capture.sample_start for capture in recording.captures]
    for annotation in annotations:
        entry: dict[str, Any] = {
            "core:sample_start": int(annotation.start),
            "core:sample_count": int(annotation.count),
        }
        if annotation.low_hz is not None and annotation.high_hz is not None:
            capture = recording.captures[bisect.bisect_right(starts, annotation.start) - 1]
            tuning = capture.center_frequency or 0
            entry["core:freq_lower_edge"] = tuning + float(annotation.low_hz)
            entry["core:freq_upper_edge"] = tuning + float(annotation.high_hz)
        if annotation.label:
            entry["core:label"] = annotation.label
        if annotation.comment:
            entry["core:comment"] = annotation.comment
        entry["core:generator"] = "rfsense"
        yield entry
