"""Writing samples in the format that a file's extension names."""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import IO

import numpy as np

from rfsense.core.checks import check_positive
from rfsense.core.errors import InputError
from rfsense.core.files import atomic_write
from rfsense.core.types import Array, PathLike
from rfsense.recordings.captures import overridden
from rfsense.recordings.formats import hdf5, matlab, numpy_files, raw, sigmf_output, table, wav
from rfsense.recordings.names import format_of_name
from rfsense.recordings.recording import Capture, Recording
from rfsense.recordings.source import COMPRESSORS

_BLOCK_SAMPLES = 1 << 20
_WITH_VARIABLES = {"npz": numpy_files.write_npz, "mat": matlab.write, "hdf5": hdf5.write}
_WRITTEN = ("sigmf", "wav", "npy", "csv", *_WITH_VARIABLES, *raw.DTYPES)
_READ_ONLY = (".coco", ".zip", ".sigmf-collection")


def write_recording(
    path: PathLike,
    samples: Array | Recording | Iterable[Array],
    *,
    sample_rate: float | None = None,
    center_frequency: float | None = None,
    start_time: datetime | None = None,
    metadata: Mapping[str, object] | None = None,
    inputs: Iterable[PathLike | None] = (),
) -> None:
    """Write samples in the format that the extension names. The file appears whole or not at all.

    SigMF, ``.npz``, ``.mat`` and HDF5 keep the rate, the tuning and `metadata`; WAV keeps the first two; raw
    files, ``.npy`` and CSV keep samples only. Like `numpy.save`, this replaces an existing file.

    Args:
        path: Where to write. A path without an extension is a SigMF pair.
        samples: An array ``(..., samples)``, a recording, or blocks that follow one another along the last
            axis.
        sample_rate: Samples per second; by default a recording's own.
        center_frequency: The tuning in hertz; by default a recording's own.
        start_time: The time of the first sample, for SigMF; by default a recording's own.
        metadata: Other values to keep, by name; none by default.
        inputs: Files that must never be replaced; none by default. A recording's own files always count.

    Example:
        >>> import tempfile, numpy as np, rfsense
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     rfsense.recordings.write_recording(f"{folder}/tone", np.ones(8) * 1j, sample_rate=1e6)
        ...     rfsense.open(f"{folder}/tone.sigmf-meta").sample_rate
        1000000.0
    """
    target, protected = Path(path), list(inputs)
    captures: Sequence[Capture] = [Capture(0, center_frequency, start_time)]
    if isinstance(samples, Recording):
        protected += samples.paths
        sample_rate = sample_rate or samples.sample_rate
        captures = overridden(samples, None, center_frequency).captures
        if start_time:
            captures = _starting_at(captures, start_time)
        samples = samples.blocks(_BLOCK_SAMPLES)
    if sample_rate is not None:
        check_positive(sample_rate, "`sample_rate`")
    blocks = _blocks(samples)
    format = _written_format(target)
    if format == "sigmf":
        document = sigmf_output.new_document(sample_rate, captures, metadata or {})
        sigmf_output.write(target, document, (sigmf_output.as_stored(block) for block in blocks), protected)
        return
    with atomic_write(target, protected) as temporary:
        compressor = COMPRESSORS.get(target.suffix.lower())
        opened = (
            importlib.import_module(compressor).open(temporary, "wb") if compressor else temporary.open("w+b")
        )
        with opened as file:
            _write(file, format, blocks, sample_rate, captures[0], metadata or {})


def _written_format(path: Path) -> str:
    format = format_of_name(path) if path.suffix else "sigmf"
    if format is None or format not in _WRITTEN or path.suffix.lower() in _READ_ONLY:
        raise InputError(
            f"{path}: the extension names no format that is written; use .sigmf-meta, .npz, .mat, .h5, .npy, .wav, "
            ".csv or a raw one such as .cu8, .cs16 or .cf32"
        )
    if path.suffix.lower() in COMPRESSORS and format not in (*raw.DTYPES, "csv"):
        raise InputError(f"{path}: only raw files and tables are written compressed; leave out {path.suffix}")
    return format


def _starting_at(captures: Sequence[Capture], start_time: datetime) -> list[Capture]:
    """Later captures keep their distance in time from the first, or lose their times if that is unknown."""
    first, *later = captures
    moved = [replace(first, start_time=start_time)]
    for capture in later:
        time = None
        if capture.start_time and first.start_time and start_time.tzinfo:
            time = start_time + (capture.start_time - first.start_time)
        moved.append(replace(capture, start_time=time))
    return moved


def _blocks(samples: Array | Iterable[Array]) -> Iterator[Array]:
    blocks = map(np.asarray, [samples] if isinstance(samples, np.ndarray) else samples)
    first = next(blocks, None)
    if first is None or not first.ndim:
        raise InputError("there are no samples to write; give an array, or at least one block")
    for block in itertools.chain([first], blocks):
        if block.shape[:-1] != first.shape[:-1] or not np.can_cast(block.dtype, first.dtype, "same_kind"):
            raise InputError("the blocks differ in their type or leading axes; give blocks of one kind")
        yield block.astype(first.dtype, copy=False)


def _write(
    file: IO[bytes],
    format: str,
    blocks: Iterator[Array],
    sample_rate: float | None,
    capture: Capture,
    metadata: Mapping[str, object],
) -> None:
    if format in _WITH_VARIABLES:
        variables = {**metadata, "sample_rate": sample_rate, "center_frequency": capture.center_frequency}
        known = {name: value for name, value in variables.items() if value is not None}
        _WITH_VARIABLES[format](file, {**known, "samples": np.concatenate(list(blocks), axis=-1)})
    elif format == "wav":
        wav.write(file, blocks, sample_rate, capture)
    elif format == "npy":
        numpy_files.write_npy(file, blocks)
    elif format == "csv":
        table.write(file, blocks)
    else:
        raw.write(file, blocks, format)
