"""Which recordings belong to which transmitter, and to which day, receiver or location."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from rfsense.core.errors import InputError
from rfsense.core.types import PathLike
from rfsense.learning.folders import read_labels, recordings_under
from rfsense.recordings import RecordingLike, opening
from rfsense.recordings.recording import Recording

MANIFEST = "manifest.csv"
#: A folder with a folder of recordings per transmitter, or a mapping from each name to its recordings.
Labelled: TypeAlias = PathLike | Mapping[str, Sequence[RecordingLike] | RecordingLike]


@dataclass(frozen=True)
class Source:
    """One recording of a known transmitter, not yet opened. ``name`` is its path within the folder."""

    transmitter: str
    name: str
    data: Any

    @property
    def paths(self) -> list[Path]:
        """The files that it is read from."""
        if isinstance(self.data, str | os.PathLike):
            return opening.input_paths(self.data)
        return list(self.data.paths) if isinstance(self.data, Recording) else []

    def open(self, options: Mapping[str, Any]) -> Recording:
        """Open it, with what the options override."""
        return open_data(self.data, options)


def open_data(data: Any, options: Mapping[str, Any]) -> Recording:
    """Open a path, or wrap an array, under the ``format``, ``var`` and ``sample_rate`` of ``options``."""
    if isinstance(data, str | os.PathLike):
        data = opening.open(data, format=options.get("format"), var=options.get("var"))
    return opening.as_recording(data, options.get("sample_rate"))


def list_sources(data: Labelled, any_name: bool = False, skip: PathLike | None = None) -> list[Source]:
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
    names = [path.relative_to(folder) for path in recordings_under(folder, any_name, [skip])]
    if not names:
        raise InputError(
            f"{folder} holds no recordings; add some, or give `format` if their names do not tell it"
        )
    return [
        Source(name.parts[0] if name.parent.name else name.stem, name.as_posix(), folder / name)
        for name in names
    ]


def read_groups(
    manifest: PathLike, column: str, sources: Sequence[Source], root: PathLike | None
) -> dict[str, str]:
    """Each recording's value in ``column`` of a table that has a row per file, by the recording's name."""
    if not Path(manifest).is_file():
        raise InputError(
            f"`split` {column} needs a manifest, and there is no {manifest}; "
            f"give `manifest`, a CSV file with the columns file and {column}"
        )
    rows = read_labels(manifest, [source.name for source in sources], {column: ()}, root=root)
    groups = {name: row.cells[column] for name, row in rows.items()}
    if missing := [source.name for source in sources if not groups.get(source.name)]:
        raise InputError(
            f"{manifest} gives no {column} for {missing[0]}; add a row with that path, as a bare name may fit several"
        )
    return groups
