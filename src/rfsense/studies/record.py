"""The record of how a study was run, which tells a later run in the same folder what has changed."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rfsense.core.files import marked_kind, write_text
from rfsense.core.records import plain, to_json
from rfsense.studies.findings import StudyResult

RECORD, REPORT = "study.json", "report.html"
RECORD_KIND = marked_kind("the record of an earlier study", '"format_version"', '"study"')
FORMAT_VERSION = 1


def write_record(folder: Path, result: StudyResult) -> None:
    """Write the study's name, settings, versions and files."""
    write_text(folder / RECORD, to_json(_record(result), indent=1) + "\n")


def start_record(folder: Path, result: StudyResult) -> None:
    """Record a study that is starting, unless that would disown an earlier one's files."""
    if not (folder / RECORD).exists():
        write_record(folder, result)


def read_record(folder: Path) -> dict[str, Any]:
    """The folder's record, or nothing if it has none."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and "format_version" in record else {}


def changes_since_last(folder: Path, result: StudyResult) -> list[str]:
    """The names of the settings and versions that differ from the folder's record."""
    last = read_record(folder)
    before, now = (
        dict(leaves({"study": one.get("study"), **one.get("settings", {}), **one.get("versions", {})}))
        for one in (last, plain(_record(result)))
    )
    return sorted(key for key in before.keys() | now.keys() if last and before.get(key) != now.get(key))


def leaves(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings under dotted names."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _record(result: StudyResult) -> dict[str, Any]:
    fields = {name: getattr(result, name) for name in ("study", "settings", "versions", "files")}
    return {"format_version": FORMAT_VERSION, **fields}
