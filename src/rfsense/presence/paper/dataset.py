"""A folder of recordings with their labels."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from rfsense.core.errors import InputError
from rfsense.core.types import PathLike
from rfsense.recordings import opening
from rfsense.recordings.folders import UNREADABLE, files_under, read_listing
from rfsense.recordings.recording import Recording

LABELS_FILE = "labels.csv"

_WORDS = dict.fromkeys(("yes", "true", "present", "person", "human", "occupied"), True) | dict.fromkeys(
    ("no", "false", "absent", "empty", "nobody"), False
)
_DIGITS = {"1": True, "0": False}
_IN_NAME = re.compile(r"(?:^|[_\- ])(yes|no)\d*(?=$|[_\-. ])", re.IGNORECASE)
_DISTANCE = re.compile(r"[_\- ]\d+(\.\d+)?[cm]?m(?=$|[_\-. ])")


@dataclass(frozen=True)
class Labelled:
    """One recording, whether it holds a person, and what they are behind, if that is known."""

    path: Path
    present: bool
    obstacle: str | None
    format: str | None = None
    var: str | None = None

    def open(self) -> Recording:
        """The recording; `var` names its array, in a file that holds several."""
        return opening.open(self.path, format=self.format, var=self.var)


def find_labelled(
    folder: PathLike, labels: PathLike | None = None, format: str | None = None, var: str | None = None
) -> tuple[list[Labelled], list[str]]:
    """Every labelled recording under `folder`, and warnings about the rest.

    Labels come from the table `labels` or the folder's ``labels.csv`` (file, label and optionally obstacle);
    without one, from ``_yes`` or ``_no`` in a file's name, or from a folder named so.
    """
    root = Path(folder)
    if not root.is_dir():
        raise InputError(f"{folder} is not a folder; give the folder that holds the labelled recordings")
    table = Path(labels) if labels else root / LABELS_FILE
    files = [
        path
        for path in recordings_under(root, format)
        if path.name != LABELS_FILE and path.resolve() != table.resolve()
    ]
    if labels or table.is_file():
        found = _from_table(table, root, files)
    else:
        found = [
            Labelled(path, label, _obstacle(path))
            for path in files
            if (label := _label(path, root)) is not None
        ]
    for label, example in ((True, "_yes"), (False, "_no")):
        if all(item.present != label for item in found):
            raise InputError(
                f"{folder} has no recording labelled {example[1:]}; end names in {example}, "
                f"use folders named yes and no, or give --labels"
            )
    skipped = sorted(set(files) - {item.path for item in found})
    return [replace(item, format=format, var=var) for item in found], [
        f"{len(skipped)} file(s) have no label and were left out, such as {path.name}" for path in skipped[:1]
    ]


def recordings_under(folder: Path, format: str | None) -> list[Path]:
    """The files that are named like recordings, or may be ones if their `format` is given."""
    return [
        path for path in files_under(folder) if path.is_file() and opening.is_recording(path, bool(format))
    ]


def _label(path: Path, root: Path) -> bool | None:
    if in_name := _IN_NAME.findall(path.name):
        return _WORDS[in_name[-1].lower()]
    folders = (part.lower() for part in reversed(path.relative_to(root).parts[:-1]))
    return next((_WORDS[name] for name in folders if name in _WORDS), None)


def _obstacle(path: Path) -> str | None:
    """The start of a name such as ``wooden_door_30cm_front_yes``."""
    end = _DISTANCE.search(path.name) or _IN_NAME.search(path.name)
    return (path.name[: end.start()].lower() or None) if end else None


def _from_table(table: Path, root: Path, files: list[Path]) -> list[Labelled]:
    try:
        rows = read_listing(table)
    except UNREADABLE as error:
        raise InputError(f"{table} cannot be read ({error}); save it as UTF-8 CSV: file, label") from error
    by_name: dict[str, set[Path]] = {}
    for path in files:
        for name in (path.relative_to(root).as_posix(), path.name, path.stem, path.name.partition(".")[0]):
            by_name.setdefault(name, set()).add(path)
    found: dict[Path, Labelled] = {}
    for number, row in enumerate(rows, 1):
        name, word, obstacle = (*row, "", "", "")[:3]
        label, paths = (_WORDS | _DIGITS).get(word.lower()), by_name.get(name.replace("\\", "/"), set())
        if label is None and not paths and (number == 1 or not name):
            continue
        if label is None:
            raise InputError(
                f"{table}, line {number}: {word!r} is not a label; write yes or no after the file"
            )
        if len(paths) != 1 or paths <= found.keys():
            raise InputError(
                f"{table}, line {number}: {name!r} is missing, ambiguous or listed twice; "
                f"give each recording's path within {root} once"
            )
        (path,) = paths
        found[path] = Labelled(path, label, obstacle or _obstacle(path))
    return list(found.values())
