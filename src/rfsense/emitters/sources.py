"""Which recordings belong to which transmitter, and to which day, receiver or location."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.types import PathLike
from rfsense.recordings import opening
from rfsense.recordings.folders import UNREADABLE, files_under, read_listing
from rfsense.recordings.recording import Recording

MANIFEST = "manifest.csv"
_PAPERWORK = ("readme", "license", "licence", "manifest", "truth")
_FILE_COLUMNS = ("file", "path", "recording", "filename")


@dataclass(frozen=True)
class Source:
    """One recording of a known transmitter, not yet opened. ``name`` is its path within the folder."""

    transmitter: str
    name: str
    data: Any

    def open(self, options: Mapping[str, Any]) -> Recording:
        """Open it, with what the options override."""
        return open_data(self.data, options)


def open_data(data: Any, options: Mapping[str, Any]) -> Recording:
    """Open a path, or wrap an array, under the ``format``, ``var`` and ``sample_rate`` of ``options``."""
    if isinstance(data, str | os.PathLike):
        data = opening.open(data, format=options.get("format"), var=options.get("var"))
    return opening.as_recording(data, options.get("sample_rate"))


def list_sources(data: Any, any_name: bool = False, skip: PathLike | None = None) -> list[Source]:
    """The recordings of a folder, or of a mapping from each transmitter to its list of recordings.

    With ``any_name``, files count whether or not their extension names a format. ``skip`` is never one.
    """
    if isinstance(data, Mapping):
        sources = [
            Source(str(name), f"{name}/{number}", item)
            for name, own in data.items()
            for number, item in enumerate(own if isinstance(own, list | tuple) else [own], 1)
        ]
        if not sources:
            raise InputError("there are no recordings; give each transmitter's name a list of them")
        return sources
    if not isinstance(data, str | os.PathLike):
        raise InputError(
            "give a folder, or a mapping from each transmitter's name to a list of its recordings"
        )
    folder = Path(data)
    if not folder.is_dir():
        raise InputError(
            f"{folder} is not a folder; give one that holds a folder of recordings per transmitter"
        )
    names = [path.relative_to(folder) for path in files_under(folder) if _is_recording(path, any_name, skip)]
    if not names:
        raise InputError(
            f"{folder} holds no recordings; add some, or give --format if their names do not tell it"
        )
    return [
        Source(name.parts[0] if name.parent.name else name.stem, name.as_posix(), folder / name)
        for name in names
    ]


def _is_recording(path: Path, any_name: bool, skip: PathLike | None) -> bool:
    if path.stem.lower() in _PAPERWORK or (
        skip and Path(skip).exists() and path.exists() and path.samefile(skip)
    ):
        return False
    return opening.is_recording(path, any_name)


def read_groups(manifest: PathLike, column: str, sources: Sequence[Source]) -> dict[str, str]:
    """Each recording's value in ``column`` of a table that has a row per file, by the recording's name."""
    try:
        header, *rows = read_listing(manifest) or [[]]
    except UNREADABLE as error:
        raise InputError(
            f"--split {column} needs a manifest, and {manifest} cannot be read; "
            f"give --manifest, a UTF-8 CSV file with the columns file and {column}"
        ) from error
    header = [name.lower() for name in header]
    files = next((index for index, name in enumerate(header) if name in _FILE_COLUMNS), 0)
    wanted = header.index(check_choice(column.lower(), header, f"column of {manifest}"))
    values = {_key(row[files]): row[wanted] for row in rows if len(row) > max(files, wanted) and row[wanted]}
    bare_names, counts = np.unique([Path(source.name).name for source in sources], return_counts=True)
    unique = set(bare_names[counts == 1])
    groups = {}
    for source in sources:
        bare = Path(source.name).name
        spellings = [source.name, *([bare] if bare in unique else [])]
        spellings += [str(source.data), str(source.data.absolute())] if isinstance(source.data, Path) else []
        found = next((values[key] for key in map(_key, spellings) if key in values), None)
        if found is None:
            raise InputError(f"{manifest} gives no {column} for {source.name}; add a row for it")
        groups[source.name] = found
    return groups


def _key(name: str) -> str:
    """A path as any system spells it, and either half of a SigMF pair alike."""
    return name.replace("\\", "/").removeprefix("./").removesuffix(".sigmf-meta").removesuffix(".sigmf-data")
