"""Folders of recordings."""

import os
from pathlib import Path


def files_under(folder: Path) -> list[Path]:
    """Every file that is not hidden, in order. Linked folders are followed, each once."""
    files, seen = [], set()
    for root, folders, names in os.walk(folder, followlinks=True):
        is_new = Path(root).resolve() not in seen
        seen.add(Path(root).resolve())
        folders[:] = sorted(name for name in folders if is_new and not name.startswith((".", "__MACOSX")))
        files += [Path(root, name) for name in names if is_new and not name.startswith(".")]
    return sorted(files)
