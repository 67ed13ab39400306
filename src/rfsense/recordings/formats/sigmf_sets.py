"""SigMF's ways to keep recordings together: archives, in tar or zip, and collections."""

from __future__ import annotations

import functools
from dataclasses import replace
from pathlib import Path, PurePath, PurePosixPath
from typing import TypeVar

from rfsense.core.errors import InputError
from rfsense.recordings import archives, limits
from rfsense.recordings.captures import as_channels
from rfsense.recordings.faults import parsing
from rfsense.recordings.formats.sigmf import (
    COLLECTION,
    DATA,
    META,
    files_of,
    from_document,
    parse_document,
    parse_json,
    read_pair,
)
from rfsense.recordings.recording import Recording
from rfsense.recordings.source import Source, file_source
from rfsense.recordings.stores import Extents

PathT = TypeVar("PathT", bound=PurePath)


def read_collection(path: Path, var: str | None) -> Recording:
    """Open the recordings that a collection names, as channels. ``var`` picks one of them."""
    metas = _streams(path, Extents.of(file_source(path, [])))
    if missing := [meta for meta in metas.values() if not meta.is_file()]:
        raise InputError(f"the collection's {missing[0].name} is missing; put it beside the collection")
    readers = {name: functools.partial(read_pair, meta) for name, meta in metas.items()}
    recording = as_channels(readers, var, "collection")
    return replace(recording, paths=(path, *recording.paths))


def files_of_collection(path: Path) -> list[Path]:
    """The files of the recordings that a collection names."""
    metas = _streams(path, Extents.of(file_source(path, [])))
    return [file for meta in metas.values() for file in files_of(meta)]


def _streams(path: PathT, text: Extents) -> dict[str, PathT]:
    """The metadata file of each recording of the collection at ``path``, by its name."""
    with parsing("SigMF collection"):
        streams = parse_json(text)["collection"]["core:streams"]
        names = [stream["name"] if isinstance(stream, dict) else stream[0] for stream in streams]
        metas = {name: path.parent / (name.removesuffix(META) + META) for name in names}
    limits.check_limit("recordings", len(metas), limits.MAX_CHUNKS, "give one of them")
    if not metas or any(PurePath(name).anchor or ".." in PurePath(name).parts for name in metas):
        raise InputError("core:streams must name recordings in the collection's own folder; correct it")
    return metas


def read_archive(source: Source, var: str | None) -> Recording:
    """Open a tar or zip archive in place. ``var`` names the recording if it holds several."""
    members = archives.members(source)
    stems = [name.removesuffix(META) for name in members if name.endswith(META)]
    if not stems:
        raise InputError(f"the archive holds no {META} file; unpack it and give the recording inside")
    collections = [name for name in members if name.endswith(COLLECTION)]
    if len(collections) == 1 and var is None:
        metas = _streams(PurePosixPath(collections[0]), members[collections[0]]())
        wanted = {name: _in_archive(stems, meta.name.removesuffix(META)) for name, meta in metas.items()}
        readers = {
            name: functools.partial(_read_member, members, stem, None) for name, stem in wanted.items()
        }
        return as_channels(readers, None, "collection")
    if len(stems) == 1 and var and var.isdecimal() and var != PurePosixPath(stems[0]).name:
        return _read_member(members, stems[0], var)
    return replace(_read_member(members, _in_archive(stems, var), None), variable=var)


def _in_archive(stems: list[str], name: str | None) -> str:
    chosen = [stem for stem in stems if name in (None, stem, PurePosixPath(stem).name)]
    if len(chosen) != 1:
        raise InputError(f"the archive holds the recordings {', '.join(stems[:20])}; choose one with `var`")
    return chosen[0]


def _read_member(members: archives.Members, stem: str, var: str | None) -> Recording:
    document = parse_document(members[stem + META]())
    names = (stem + DATA, str(PurePosixPath(stem).parent / str(document["global"].get("core:dataset"))))
    data = next((members[name] for name in names if name in members), None)
    if data is None:
        raise InputError(f"the archive lacks {stem}{DATA}; pack it again with its samples")
    return from_document(document, data(), None, var)
