"""A PortaPack's captures: raw samples in ``.C16`` or ``.C8``, and their rate and tuning in a ``.TXT`` beside them."""

from __future__ import annotations

import re
from pathlib import Path

from rfsense.recordings.names import NameHints
from rfsense.recordings.source import without_compression_suffix

_SAMPLES, _SETTINGS = (".C16", ".C8"), (".TXT",)
_SETTINGS_BYTES = 4096


def files_of(path: Path) -> list[Path]:
    """The samples and the settings of the capture that ``path`` is one file of; nothing if it is not."""
    name = without_compression_suffix(path)
    if name.suffix.upper() in _SAMPLES:
        files = [path, *_beside(name, _SETTINGS)[:1]]
    else:
        files = [*_beside(name, _SAMPLES)[:1], path] if name.suffix.upper() in _SETTINGS else []
    return files if len(files) == 2 and files[1].is_file() and settings(files[1]) != NameHints() else []


def _beside(path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    files = (path.with_suffix(spelling) for suffix in suffixes for spelling in (suffix, suffix.lower()))
    return [file for file in files if file.is_file()]


def settings(path: Path) -> NameHints:
    """The rate and the tuning, from lines such as ``sample_rate=500000``."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        values = dict(re.findall(r"(?m)^ *(\w+) *= *(\d{1,12}(?:\.\d+)?) *$", file.read(_SETTINGS_BYTES)))
    rate, tuning = (float(values.get(name, 0)) or None for name in ("sample_rate", "center_frequency"))
    return NameHints(rate, tuning)
