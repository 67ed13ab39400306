"""Digital RF: a folder for each channel, with an HDF5 file for each second or so and an index of its gaps.

It is read with h5py, since the digital_rf package opens no single file, and hands on the filler of a continuous
recording (NaN, or the lowest integer) as samples.
"""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfsense.core.errors import InputError
from rfsense.recordings import limits
from rfsense.recordings.captures import as_channels, unix_time
from rfsense.recordings.coding import full_scale_coding
from rfsense.recordings.faults import parsing, reading
from rfsense.recordings.formats.hdf5_datasets import child, dataset_store, holds_data, opened
from rfsense.recordings.recording import Capture, Recording
from rfsense.recordings.source import Source, file_source
from rfsense.recordings.stores import (
    Derived,
    Key,
    Store,
    concatenated,
    paired_fields,
    section,
    transposed,
    whole,
    without_axis,
)

FORMAT = "digital_rf"
_PROPERTIES = "drf_properties.h5"
_DATA, _INDEX = "rf_data", "rf_data_index"
#: Fewer of the lowest integer in a row are clipping, not filler.
_SHORTEST_FILLER = 32
_SEARCHED_ROWS = 1 << 16


@dataclass(frozen=True)
class _File:
    """Rows ``(samples, subchannels[, 2])``, and the first row of each unbroken block with its index since 1970."""

    rows: Store
    blocks: list[tuple[int, int]]
    rate: Fraction
    is_continuous: bool


def channels_at(path: Path) -> list[Path]:
    """The channels' folders, if ``path`` is one of them, its file of properties, or the folder that holds them."""
    if path.name == _PROPERTIES and path.is_file():
        return [path.parent]
    if not path.is_dir():
        return []
    if (path / _PROPERTIES).is_file():
        return [path]
    return sorted(each.parent for each in path.glob(f"*/{_PROPERTIES}"))


def files_of(path: Path) -> list[Path]:
    """Every file of the channels at ``path``."""
    return [file for channel in channels_at(path) for file in channel.rglob("*.h5")]


def is_inside_channel(path: Path) -> bool:
    """Whether ``path`` is one of the dated folders of a channel."""
    return path.is_dir() and (path.resolve().parent / _PROPERTIES).is_file()


def is_data_file(file: Any) -> bool:
    """Whether an open HDF5 file is one of a channel's files of samples."""
    return holds_data(child(file, _DATA)) and holds_data(child(file, _INDEX))


def read_file(source: Source) -> Recording:
    """Open one file of samples by itself. The tuning is kept elsewhere, so it stays unknown."""
    return _joined([_file(source)], {})


def read_channels(folders: Sequence[Path], var: str | None) -> Recording:
    """Open channels that were recorded together as one recording. ``var`` picks one by its folder's name."""
    readers = {folder.resolve().name: functools.partial(_read_channel, folder) for folder in folders}
    return as_channels(readers, var, "folder")


def _read_channel(folder: Path) -> Recording:
    paths, files = sorted(folder.glob("*/rf@*.h5")), []
    if not paths:
        raise InputError(f"the channel {folder.name} has no rf@….h5 files; copy its dated folders too")
    faults = []
    for path in paths:
        try:
            with reading(path.name):
                files.append(_file(file_source(path, [])))
        except InputError as fault:
            faults.append(fault)
    if not files:
        raise faults[0]
    notes = sorted(folder.glob("metadata/*/metadata@*.h5"))
    tunings = dict(itertools.chain.from_iterable(map(_tunings, notes)))
    recording = _joined(sorted(files, key=lambda file: file.blocks[0][1]), tunings)
    if faults:
        recording.warnings.append(f"left out {len(faults):,} damaged file(s), the first being {faults[0]}")
    return replace(recording, paths=(folder / _PROPERTIES, *paths, *notes))


def _file(source: Source) -> _File:
    with parsing("Digital RF"), opened(source) as file:
        if not is_data_file(file):
            raise ValueError(f"it lacks {_DATA} or {_INDEX}")
        data, index = file[_DATA], file[_INDEX]
        limits.check_limit("gaps in a file", len(index), limits.MAX_VARIABLES, "record it again")
        blocks = [(row, stamp) for stamp, row in whole(dataset_store(source, index)).astype(int).tolist()]
        starts = [row for row, _ in blocks]
        rows = dataset_store(source, data)
        rows = paired_fields(rows, "r", "i") if rows.dtype.names else rows
        if (
            data.ndim != 2
            or rows.dtype.kind not in "iufc"
            or starts != sorted({0, *starts})
            or starts[-1] >= len(data)
        ):
            raise ValueError("its index does not fit its samples")
        limits.check_limit("channels", data.shape[1], limits.MAX_CHANNELS, "record it again")
        numerator = int(np.ravel(data.attrs["sample_rate_numerator"])[0])
        rate = Fraction(numerator, int(np.ravel(data.attrs["sample_rate_denominator"])[0]))
        if rate <= 0:
            raise ValueError(f"its sample rate is {rate}")
        return _File(rows, blocks, rate, bool(data.attrs.get("is_continuous")))


def _tunings(path: Path) -> Iterator[tuple[int, float | None]]:
    """The tuning from each index on. Subchannels that are tuned differently have no single one."""
    with reading(path.name), parsing("Digital RF metadata"), opened(source := file_source(path, [])) as file:
        for index in file:
            entry = child(file, index)
            if hasattr(entry, "keys") and holds_data(stated := child(entry, "center_frequencies")):
                values = np.unique(whole(dataset_store(source, stated)).astype(float))
                yield int(index), float(values[0]) if len(values) == 1 and np.isfinite(values[0]) else None


def _joined(files: list[_File], tunings: dict[int, float | None]) -> Recording:
    first = files[0]
    if len({(file.rate, file.rows.dtype, file.rows.shape[1:]) for file in files}) > 1:
        raise InputError(
            "its files differ in sample rate or type; keep each recording in a folder of its own"
        )
    rows = concatenated([file.rows for file in files], 0)
    offsets = itertools.accumulate((file.rows.shape[0] for file in files), initial=0)
    blocks = [
        (offset + row, stamp)
        for file, offset in zip(files, offsets, strict=False)
        for row, stamp in file.blocks
    ]
    start, stop = 0, rows.shape[0]
    if first.is_continuous and (rows.dtype.kind != "u" or len(rows.shape) == 3):  # real zeros may be samples
        start, stop = _recorded_span(rows)
        rows = section(_with_filler_as_zeros(rows), 0, start, stop)
    is_iq = len(rows.shape) == 3
    coding = full_scale_coding(rows.dtype)
    return Recording(
        format=FORMAT,
        store=without_axis(rows, 1) if rows.shape[1] == 1 else transposed(rows, (1, 0, 2)[: 2 + is_iq]),
        is_iq=is_iq,
        coding=coding,
        full_scale=1.0 if coding else None,
        sample_rate=float(first.rate),
        captures=_captures(blocks, tunings, range(start, stop), first.rate),
    )


def _captures(
    blocks: list[tuple[int, int]], tunings: dict[int, float | None], kept: range, rate: Fraction
) -> tuple[Capture, ...]:
    """A capture from the first kept row, and from each gap and retuning."""
    retuned, captures, last_shift = sorted(tunings), list[Capture](), 0
    for (row, stamp), (end, _) in itertools.pairwise([*blocks, (kept.stop, 0)]):
        shift = stamp - row  # from a row to its index since 1970, which grows by what was lost
        low, high = max(row, kept.start) + shift, min(end, kept.stop) + shift
        if low >= high:
            continue
        for index in [low, *retuned[bisect.bisect_right(retuned, low) : bisect.bisect_left(retuned, high)]]:
            tuning = tunings[retuned[max(bisect.bisect_right(retuned, index) - 1, 0)]] if retuned else None
            lost = shift - last_shift if captures else 0
            last_shift = shift
            if not captures or lost or tuning != captures[-1].center_frequency:
                time = unix_time(float(index / rate))
                captures.append(Capture(index - shift - kept.start, tuning, time, max(lost, 0)))
    return tuple(captures) or (Capture(0),)


def _filler(rows: Store, start: int, stop: int) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Some rows, and which of them were never written."""
    margin = _SHORTEST_FILLER if rows.dtype.kind in "iu" else 0
    low = max(start - margin, 0)
    values = rows[(slice(low, stop + margin), *[slice(None)] * (len(rows.shape) - 1))]
    is_blank = values == np.iinfo(values.dtype).min if margin else np.isnan(values)
    is_filler = np.zeros(len(values), bool)
    if is_blank.any():  # which is seldom, and is far quicker to ask
        is_filler = np.asarray(is_blank.all(axis=tuple(range(1, values.ndim))))
    if margin and is_filler.any():
        lengths = np.diff(np.flatnonzero(np.diff(is_filler, prepend=~is_filler[0], append=~is_filler[-1])))
        is_filler &= np.repeat(lengths >= _SHORTEST_FILLER, lengths)
    return values[start - low : stop - low], is_filler[start - low : stop - low]


def _recorded_span(rows: Store) -> tuple[int, int]:
    """From the first to the last row that is not filler: the first and last files are padded to their full time."""

    def recorded(starts: range) -> Iterator[NDArray[np.intp]]:
        found = (start + np.flatnonzero(~_filler(rows, start, start + _SEARCHED_ROWS)[1]) for start in starts)
        return (each for each in found if len(each))

    starts = range(0, rows.shape[0], _SEARCHED_ROWS)
    if (first := next(recorded(starts), None)) is None:
        return 0, 0
    return int(first[0]), int(next(recorded(starts[::-1]))[-1]) + 1


def _with_filler_as_zeros(rows: Store) -> Store:
    def read(key: Key) -> NDArray[Any]:
        wanted = range(rows.shape[0])[key[0]]
        values, is_filler = _filler(rows, wanted.start, max(wanted.start, wanted.stop))
        values[is_filler] = 1 << (8 * values.itemsize - 1) if values.dtype.kind == "u" else 0
        return values[(slice(None, None, wanted.step), *key[1:])]

    return Derived(rows.shape, rows.dtype, read)
