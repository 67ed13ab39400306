"""Folders of recordings, and the tables that say what each one is."""

import csv
import io
import os
from pathlib import Path

from rfsense.core.types import PathLike


def files_under(folder: Path) -> list[Path]:
    """Every file that is not hidden, in order. Linked folders are followed, each once."""
    files, seen = [], set()
    for root, folders, names in os.walk(folder, followlinks=True):
        is_new = Path(root).resolve() not in seen
        seen.add(Path(root).resolve())
        folders[:] = sorted(name for name in folders if is_new and not name.startswith((".", "__MACOSX")))
        files += [Path(root, name) for name in names if is_new and not name.startswith(".")]
    return sorted(files)


#: What `read_listing` raises if the file is missing or is not such a table.
UNREADABLE = (OSError, UnicodeError, csv.Error)


def read_listing(path: PathLike) -> list[list[str]]:
    """The rows of a UTF-8 table of text, with commas, semicolons or tabs between its cells."""
    text = Path(path).read_text("utf-8-sig")
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    return [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(text), delimiter=delimiter)]
