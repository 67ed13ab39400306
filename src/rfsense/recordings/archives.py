"""The members of tar and zip archives, read in place unless they are compressed."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any, TypeAlias

from rfsense.core.errors import InputError
from rfsense.recordings import limits
from rfsense.recordings.faults import parsing
from rfsense.recordings.source import Source, chunks_of, spooled
from rfsense.recordings.stores import Extents

#: For each file's name, a call that gives its bytes.
Members: TypeAlias = dict[str, Callable[[], Extents]]
_LOCAL_HEADER = struct.Struct("<26xHH")


def is_tar(source: Source) -> bool:
    """Whether the source is a tar archive."""
    return source.read(257, 5) == b"ustar"


def members(source: Source) -> Members:
    """The files in an archive, but for those that macOS adds."""
    found = _tar_members(source) if is_tar(source) else _zip_members(source)
    return {name: member for name, member in found.items() if not PurePosixPath(name).name.startswith("._")}


def only_member(source: Source) -> Source:
    """The one file in a tar archive, which is how Universal Radio Hacker compresses samples."""
    found = list(members(source).values()) if is_tar(source) else []
    if len(found) != 1:
        raise InputError("it is not an archive of one file, as a .coco is; save or copy it again")
    return spooled(source.path, found[0]().pieces())


def _tar_members(source: Source) -> Members:
    import tarfile

    found: Members = {}
    with source.open() as file, parsing("tar"), tarfile.open(fileobj=file, mode="r:") as archive:
        for count, member in enumerate(archive):
            limits.check_limit("archive members", count, limits.MAX_CHUNKS, "unpack the archive")
            if member.isfile() and not member.issparse():
                found[member.name] = functools.partial(_stored, source, member.offset_data, member.size)
    return found


def _zip_members(source: Source) -> Members:
    import zipfile

    with source.open() as file, parsing("zip"), zipfile.ZipFile(file) as archive:
        return {each.filename: functools.partial(zip_member, source, each) for each in archive.infolist()}


def zip_member(source: Source, member: Any) -> Extents:
    """The bytes of the member that a `zipfile.ZipInfo` describes."""
    import zipfile

    with (
        source.open() as file,
        parsing("zip"),
        zipfile.ZipFile(file) as archive,
        archive.open(member) as stream,
    ):
        if member.compress_type == zipfile.ZIP_STORED:
            file.seek(member.header_offset)
            lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
            return _stored(source, member.header_offset + _LOCAL_HEADER.size + sum(lengths), member.file_size)
        limits.check_expansion(source.size, member.file_size)
        unpacked = spooled(source.path, chunks_of(stream))
    return _stored(unpacked, 0, member.file_size)


def _stored(source: Source, offset: int, size: int) -> Extents:
    if not 0 <= size <= source.size - offset:
        raise InputError("the archive is cut short or damaged; copy it again")
    return Extents(source, [(offset, size)])
