"""SigMF: a pair of files, in every datatype, with channels, captures and foreign datasets."""

from __future__ import annotations

import contextlib
import json
import math
import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from rfsense.core.errors import InputError
from rfsense.recordings import limits
from rfsense.recordings.captures import at_one_rate
from rfsense.recordings.coding import full_scale_coding, narrow_coding
from rfsense.recordings.faults import parsing
from rfsense.recordings.formats import raw
from rfsense.recordings.recording import Capture, Recording
from rfsense.recordings.source import COMPRESSORS, file_source
from rfsense.recordings.stores import Extents, interleaved

META, DATA, ARCHIVE = ".sigmf-meta", ".sigmf-data", ".sigmf"
COLLECTION = ".sigmf-collection"
EXTENSION = "rfsense"
SDRANGEL_RATE = "sdrangel:sample_rate"
#: Extensions that only describe the samples, or that we follow, so that it does not matter if a file requires them.
_UNDERSTOOD = re.compile(
    rf"{EXTENSION}|sdrangel|adsb|antenna|capture_details|signal|spatial|traceability|wifi"
    r"|ntia-(core|diagnostics|emitter|environment|location|scos|sensor|waveform)"
)
#: Larger data are not checked against their checksum, since opening would then read them all.
CHECKSUM_BYTES = 64 << 20
_DATATYPE = re.compile(r"([cr])(f16|f32|f64|[iu](?:8|16|32|64))(?:_([lb])e)?")


def stem_of(path: Path) -> Path:
    """The name of a recording without any of SigMF's extensions."""
    return path.with_name(re.sub(r"(?i)(?<=.)\.sigmf(-meta|-data)?(\.gz|\.bz2|\.xz|\.zip)?$", "", path.name))


def find_part(path: Path, suffix: str) -> Path | None:
    """The file with ``suffix`` that belongs to ``path``, whatever its case or compression."""
    stem = stem_of(path)
    spellings = (suffix, suffix.upper(), suffix.title().replace("Sigmf", "SigMF"))
    names = (stem.name + spelling + packing for packing in ("", *COMPRESSORS) for spelling in spellings)
    return next((found for name in names if (found := stem.with_name(name)).is_file()), None)


def files_of(path: Path) -> list[Path]:
    """The files of the recording that ``path`` is the stem or a part of."""
    files = [found for suffix in (META, DATA, ARCHIVE) if (found := find_part(path, suffix))]
    if (meta_path := find_part(path, META)) and not find_part(path, DATA):
        with contextlib.suppress(InputError):
            files.append(_dataset_path(meta_path, _document_at(meta_path, [])["global"]))
    return files


def read_pair(path: Path, raw_format: str | None = None, var: str | None = None) -> Recording:
    """Open the recording that ``path`` is one half of. ``raw_format`` overrides the stated datatype."""
    is_meta = META in path.name.lower()
    meta_path = path if is_meta else find_part(path, META)
    if meta_path is None:
        raise InputError(
            f"its metadata file {stem_of(path).name}{META} is missing; put it beside the data, "
            "or give `format` and `sample_rate`"
        )
    warnings: list[str] = []
    document = _document_at(meta_path, warnings)
    data_path = _dataset_path(meta_path, document["global"]) if is_meta else path
    recording = from_document(document, Extents.of(file_source(data_path, warnings)), raw_format, var)
    return replace(recording, paths=(meta_path, data_path), warnings=warnings + recording.warnings)


def _document_at(path: Path, warnings: list[str]) -> dict[str, Any]:
    return parse_document(Extents.of(file_source(path, warnings)))


def parse_json(text: Extents) -> Any:
    """The JSON value in ``text``."""
    limits.check_limit("bytes of metadata", text.size, limits.MAX_METADATA_BYTES, "remove some annotations")
    with parsing("SigMF metadata"):
        return json.loads(text.read(0, text.size).tobytes())


def parse_document(text: Extents) -> dict[str, Any]:
    """The metadata of one recording, with lists of captures and annotations."""
    document = parse_json(text)
    if not isinstance(document, dict) or not isinstance(document.get("global"), dict):
        raise InputError('the SigMF metadata have no "global" object; add one that gives "core:datatype"')
    for section in ("captures", "annotations"):
        entries = document[section] = document.get(section) or []
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise InputError(f'"{section}" in the SigMF metadata is not a list of objects; correct it')
    return document


def _dataset_path(meta_path: Path, settings: dict[str, Any]) -> Path:
    dataset = settings.get("core:dataset")
    if dataset is not None and (not isinstance(dataset, str) or Path(dataset).name != dataset):
        raise InputError(f"core:dataset is {dataset!r}; it must be the name of a file beside the metadata")
    if dataset and (meta_path.parent / dataset).is_file():
        return meta_path.parent / dataset
    found = find_part(meta_path, DATA)
    if found is None:
        name = dataset or stem_of(meta_path).name + DATA
        raise InputError(f"its data file {name} is missing; put it beside the metadata")
    return found


def from_document(
    document: dict[str, Any], data: Extents, raw_format: str | None, var: str | None
) -> Recording:
    """The recording that ``document`` describes. ``var`` picks a part, if the rate changes."""
    settings = document["global"]
    if raw_format:
        dtype, is_iq = raw.DTYPES[raw_format], raw_format in raw.COMPLEX
    else:
        dtype, is_iq = parse_datatype(settings.get("core:datatype"))
        _check_extensions(settings.get("core:extensions"), is_iq)
    channels = _count(settings, "core:num_channels", 1, least=1)
    limits.check_limit("channels", channels, limits.MAX_CHANNELS, "correct core:num_channels")
    origin = first_index(document)
    starts = [_count(capture, "core:sample_start", origin) - origin for capture in document["captures"]]
    if starts != sorted(starts):
        raise InputError("the captures are not in order of core:sample_start; sort them")
    warnings: list[str] = []
    extents = _extents(document, starts, data, channels * dtype.itemsize * (1 + is_iq))
    is_narrow = dtype.str[1:] == "i4" and settings.get("sdrangel:rx_bits") == 24
    coding = narrow_coding(24) if is_narrow else full_scale_coding(dtype)
    recording = Recording(
        format="sigmf",
        store=interleaved(extents, dtype, channels, is_iq, warnings),
        is_iq=is_iq,
        coding=coding,
        full_scale=1.0 if coding else None,
        sample_rate=_number(settings, "core:sample_rate", positive=True),
        captures=_captures(document["captures"], starts, warnings),
        metadata={key.removeprefix(f"{EXTENSION}:"): value for key, value in settings.items()},
        warnings=warnings,
        sigmf=document,
    )
    _check_against_data(recording, document, data)
    rates = [_number(capture, SDRANGEL_RATE, positive=True) for capture in document["captures"]]
    return at_one_rate(recording, dict(zip(starts, rates, strict=True)), var) if any(rates) else recording


def _check_extensions(declared: Any, is_iq: bool) -> None:
    """NTIA's `algorithm` describes the filters of I/Q samples, but its real data are spectra and the like."""
    for extension in declared if isinstance(declared, list) else ():
        if not isinstance(extension, dict) or extension.get("optional") is not False:
            continue
        name = extension.get("name")
        if not (_UNDERSTOOD.fullmatch(str(name)) or (name == "ntia-algorithm" and is_iq)):
            raise InputError(
                f"it requires the SigMF extension {name!r:.40}, which rfsense does not know and "
                "which may change what the samples mean; if they are plain samples, give their `format`, "
                "which is the value of core:datatype"
            )


def stream_offset(document: dict[str, Any]) -> int:
    """The place of the first sample in a stream that was split over several files."""
    return _count(document["global"], "core:offset", 0)


def first_index(document: dict[str, Any]) -> int:
    """The index that the metadata give to the first sample: ``core:offset``, if the captures heed it."""
    offset = stream_offset(document)
    heeded = all(_count(capture, "core:sample_start", offset) >= offset for capture in document["captures"])
    return offset if heeded else 0


def first_annotated_index(document: dict[str, Any]) -> int:
    """Like `first_index`, for the annotations: some writers heed the offset in only one of the two lists."""
    offset = stream_offset(document)
    starts = (annotation.get("core:sample_start") for annotation in document["annotations"])
    heeded = {start >= offset for start in starts if isinstance(start, int | float)} if offset else set()
    if len(heeded) != 1:
        return first_index(document)
    return offset if heeded.pop() else 0


def parse_datatype(datatype: Any) -> tuple[np.dtype[Any], bool]:
    """The type of one stored number, and whether the numbers pair up as I and Q."""
    found = _DATATYPE.fullmatch(datatype) if isinstance(datatype, str) else None
    if found is None:
        raise InputError(
            f"core:datatype is {datatype!r}; set it to a SigMF datatype such as cf32_le or ci16_le"
        )
    order = ">" if found[3] == "b" else "<"
    return np.dtype(f"{order}{found[2][0]}{int(found[2][1:]) // 8}"), found[1] == "c"


def datatype_of(dtype: np.dtype[Any], is_iq: bool) -> str:
    """SigMF's name for stored numbers of type ``dtype``."""
    order = {"<": "_le", ">": "_be", "|": ""}[dtype.str[0]]
    return f"{'c' if is_iq else 'r'}{dtype.kind}{8 * dtype.itemsize}{order}"


def _number(fields: dict[str, Any], key: str, positive: bool = False) -> float | None:
    value = fields.get(key)
    if value is None:
        return None
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number) or (positive and number <= 0):
        raise InputError(
            f"{key} is {value!r:.40}; set it to a {'positive ' * positive}number in the metadata"
        )
    return number


def _count(fields: dict[str, Any], key: str, default: int, least: int = 0) -> int:
    number = _number(fields, key)
    if number is None:
        return default
    if number < least or not number.is_integer():
        raise InputError(f"{key} is {number:g}; set it to a whole number of at least {least}")
    return fields[key] if isinstance(fields[key], int) else int(number)


def _extents(document: dict[str, Any], starts: list[int], data: Extents, frame_bytes: int) -> Extents:
    """The bytes that are samples: all but each capture's header and the trailing bytes."""
    ((position, size),) = data.stretches
    end = position + size - _count(document["global"], "core:trailing_bytes", 0)
    stretches, done = [], 0
    for index, (capture, start) in enumerate(zip(document["captures"], starts, strict=True)):
        length = (start - done) * frame_bytes if index else 0
        stretches.append((position, length))
        position += length + _count(capture, "core:header_bytes", 0)
        done += length // frame_bytes
    if position > end:
        raise InputError(
            f"the captures, header and trailing bytes need more than the {size:,} bytes of data; "
            "check core:datatype, and that the two files belong together"
        )
    return Extents(data.source, [*stretches, (position, end - position)])


def _captures(
    entries: Iterable[dict[str, Any]], starts: list[int], warnings: list[str]
) -> tuple[Capture, ...]:
    """A capture's `skipped` is its place in the stream less its place in the file. It grows by what was lost."""
    captures, skipped = {0: Capture(0)}, None
    for entry, start in zip(entries, starts, strict=True):
        time, lost = _start_time(entry, warnings), 0
        if entry.get("core:global_index") is not None:
            earlier, skipped = skipped, _count(entry, "core:global_index", 0) - start
            lost = max(skipped - earlier, 0) if earlier is not None else 0
        elif skipped is None:
            skipped = _count(entry, "core:sample_start", start) - start
        captures[start] = Capture(start, _number(entry, "core:frequency"), time, lost)
    return tuple(captures.values())


def _start_time(entry: dict[str, Any], warnings: list[str]) -> datetime | None:
    if not (stamp := entry.get("core:datetime")):
        return None
    try:
        time = datetime.fromisoformat(stamp)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (TypeError, ValueError, OverflowError):
        warnings.append(f"core:datetime {stamp!r:.40} is not an ISO 8601 time and was ignored")
        return None


def _check_against_data(recording: Recording, document: dict[str, Any], dataset: Extents) -> None:
    samples, last_start = recording.shape[-1], recording.captures[-1].sample_start
    if samples and last_start > samples:
        raise InputError(
            f"a capture starts at sample {last_start:,} but the data hold {samples:,}; "
            "check core:datatype, and that the two files belong together"
        )
    last = document["annotations"][-1].get("core:sample_start") if document["annotations"] else None
    if isinstance(last, int) and last - first_annotated_index(document) > samples:
        recording.warnings.append(
            f"an annotation starts after the last of the {samples:,} samples: the data may be cut short"
        )
    checksum = document["global"].get("core:sha512")
    if checksum and dataset.size <= CHECKSUM_BYTES:
        import hashlib

        digest = hashlib.sha512()
        for piece in dataset.pieces():
            digest.update(piece)
        if digest.hexdigest() != str(checksum).lower():
            recording.warnings.append(
                "the data do not match the checksum core:sha512: they were changed or cut"
            )
