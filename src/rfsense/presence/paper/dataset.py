"""A folder of recordings with their labels."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from rfsense.core.errors import InputError
from rfsense.core.types import PathLike
from rfsense.learning import read_labels, recordings_under
from rfsense.recordings import opening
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
    table = Path(labels) if labels else root / LABELS_FILE
    files = recordings_under(root, bool(format), skip=[table])
    if files and (labels or table.is_file()):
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
                f"use folders named yes and no, or give `labels`"
            )
    skipped = sorted(set(files) - {item.path for item in found})
    return [replace(item, format=format, var=var) for item in found], [
        f"{len(skipped)} file(s) have no label and were left out, such as {path.name}" for path in skipped[:1]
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
    names = [path.relative_to(root).as_posix() for path in files]
    columns = {"label": ["present", "class", "person"], "obstacle": []}
    found = []
    for name, row in read_labels(table, names, columns, root=root, listed_only=True).items():
        word = row.cells["label"]
        if (label := (_WORDS | _DIGITS).get(word.lower())) is None:
            raise InputError(
                f"{table}, line {row.line}: {word!r} is not a label; write yes or no after the file"
            )
        found.append(Labelled(root / name, label, row.cells["obstacle"] or _obstacle(root / name)))
    return found
