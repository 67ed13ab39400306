"""Writing SigMF: a pair of files, or an archive if the name ends in ``.sigmf``."""

from __future__ import annotations

import json
import keyword
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rfsense.core.errors import InputError
from rfsense.core.files import OutputKind, atomic_write
from rfsense.core.records import JsonValue, plain
from rfsense.core.types import PathLike
from rfsense.recordings.coding import as_pairs, decode
from rfsense.recordings.formats.sigmf import ARCHIVE, DATA, EXTENSION, META, datatype_of, stem_of
from rfsense.recordings.recording import Capture

VERSION = "1.2.0"
_OWN_EXTENSION = {"name": EXTENSION, "version": "1.0.0", "optional": True}
_CPP_KEYWORDS = """
    alignas alignof and_eq asm auto bitand bitor bool case catch char char8_t char16_t char32_t compl concept const
    const_cast consteval constexpr constinit co_await co_return co_yield decltype default delete do double
    dynamic_cast enum explicit export extern false float friend goto inline int long mutable namespace new noexcept
    not_eq nullptr operator or_eq private protected public register reinterpret_cast requires short signed sizeof
    static static_assert static_cast struct switch template this thread_local throw true typedef typeid typename
    union unsigned using virtual void volatile wchar_t xor xor_eq
"""
#: Numbers as they go into the file, with a last axis of I/Q pairs if the flag is set.
Stored = tuple[NDArray[Any], bool]


def new_document(
    sample_rate: float | None, captures: Sequence[Capture], metadata: Mapping[str, Any]
) -> dict[str, Any]:
    """Start a metadata document. Names without a namespace go into our own, optional, extension."""
    settings: dict[str, Any] = {}
    for name, value in metadata.items():
        key = _field_name(name)
        while key in settings:
            key += "_"
        settings[key] = plain(value)
    if namespaces := sorted({key.partition(":")[0] for key in settings} - {"core"}):
        settings.setdefault("core:extensions", [_OWN_EXTENSION | {"name": name} for name in namespaces])
    if sample_rate is not None:
        settings["core:sample_rate"] = float(sample_rate)
    settings["core:version"] = VERSION
    return {
        "global": settings,
        "captures": _capture_entries(captures),
        "annotations": [],
    }


def _field_name(name: str) -> str:
    """SigMF's names are ASCII identifiers in a namespace, and no keyword of Python or C++."""
    namespace, field = EXTENSION, name
    if re.match(r"[A-Za-z][\w-]*:\S", name, re.ASCII):
        namespace, field = name.split(":", 1)
    if not (field.isascii() and field.isidentifier()):
        field = re.sub(r"\W+", "_", field, flags=re.ASCII).strip("_")
    if not field.isidentifier():
        field = f"_{field}"
    if keyword.iskeyword(field) or field in _CPP_KEYWORDS.split():
        field += "_"
    return f"{namespace}:{field}"


def add_own_field(settings: dict[str, Any], key: str, value: Any) -> None:
    """Set a field of our extension among a document's global ``settings``, and declare the extension."""
    settings[key] = value
    declared = settings.get("core:extensions", [])
    if isinstance(declared, list) and _OWN_EXTENSION not in declared:
        settings["core:extensions"] = [*declared, _OWN_EXTENSION]


def sigmf_kind(name: str, recognises: Callable[[dict[str, JsonValue]], bool]) -> OutputKind:
    """A kind of SigMF output that is known by its metadata, whichever of its files is asked about.

    Args:
        name: What to call such a file, such as "an earlier annotated copy".
        recognises: Says whether a metadata document is of the kind.

    Returns:
        What `rfsense.core.files.check_output` takes.
    """
    return OutputKind(name, lambda path: recognises(_stored_document(path)))


def _stored_document(path: Path) -> JsonValue:
    if path.suffix.lower() != ARCHIVE:
        return json.loads(output_paths(path)[0].read_bytes())
    import tarfile

    with tarfile.open(path) as archive:
        (member,) = (each for each in archive if each.name.endswith(META))
        return json.load(archive.extractfile(member))  # type: ignore[arg-type]


def _capture_entries(captures: Sequence[Capture]) -> list[dict[str, Any]]:
    entries, lost = [], 0
    has_gaps = any(capture.lost_samples for capture in captures)
    for capture in captures:
        lost += capture.lost_samples
        entry: dict[str, Any] = {"core:sample_start": capture.sample_start}
        if has_gaps:
            entry["core:global_index"] = capture.sample_start + lost
        if capture.center_frequency is not None:
            entry["core:frequency"] = float(capture.center_frequency)
        if capture.start_time is not None:
            entry["core:datetime"] = plain(capture.start_time.astimezone(UTC))
        entries.append(entry)
    return entries


def as_stored(samples: NDArray[Any]) -> Stored:
    """Samples as floats of their own precision."""
    values = decode(samples, False, None)
    return (as_pairs(values), True) if values.dtype.kind == "c" else (values, False)


def output_paths(path: Path) -> list[Path]:
    """The files that `write` makes for ``path``: an archive, or the metadata and the data."""
    if path.suffix.lower() == ARCHIVE:
        return [path]
    if path.exists() and not path.is_file():
        raise InputError(
            f"{path} is a folder or a device; give a file name for the output, such as out.sigmf-meta"
        )
    stem = stem_of(path)
    return [stem.with_name(stem.name + META), stem.with_name(stem.name + DATA)]


def write(
    path: Path, document: dict[str, Any], blocks: Iterable[Stored], inputs: Sequence[PathLike | None]
) -> None:
    """Write ``blocks`` and their ``document``, to which the datatype and the channels are added."""
    if path.suffix.lower() == ARCHIVE:
        with atomic_write(path, inputs) as temporary:
            _write_archive(temporary, stem_of(path).name, document, blocks)
        return
    meta_path, data_path = output_paths(path)
    with atomic_write(meta_path, inputs) as meta, atomic_write(data_path, inputs) as data:
        _write_pair(meta, data, document, blocks)


def _write_archive(path: Path, name: str, document: dict[str, Any], blocks: Iterable[Stored]) -> None:
    import tarfile

    with tempfile.TemporaryDirectory(dir=path.parent) as folder, tarfile.open(path, "w") as archive:
        _write_pair(Path(folder, name + META), Path(folder, name + DATA), document, blocks)
        Path(folder).chmod(0o755)
        archive.add(folder, name)


def _write_pair(meta: Path, data: Path, document: dict[str, Any], blocks: Iterable[Stored]) -> None:
    with data.open("wb") as file:
        for numbers, is_iq in blocks:
            axes = numbers.ndim - is_iq
            if axes > 2:
                raise InputError(
                    f"SigMF holds (channels, samples), not {axes} axes; write .npz, .mat or .npy"
                )
            file.write(np.ascontiguousarray(numbers.swapaxes(0, axes - 1)).data)
            document["global"]["core:datatype"] = datatype_of(numbers.dtype, is_iq)
            document["global"]["core:num_channels"] = len(numbers) if axes == 2 else 1
    with meta.open("w", encoding="utf-8") as text:
        dump(document, text)


def dump(document: dict[str, Any], file: IO[str]) -> None:
    """Write a document with one annotation a line: readable, and far faster than indenting them."""
    others = {key: value for key, value in document.items() if key != "annotations"}
    file.write(json.dumps(others, indent=2).removesuffix("\n}") + ',\n  "annotations": [')
    for index, annotation in enumerate(document["annotations"]):
        file.write(("," * bool(index)) + "\n    " + json.dumps(annotation))
    file.write("\n  ]\n}\n")
