"""Folders of recordings, and the tables that label them."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.types import PathLike
from rfsense.recordings import is_recording
from rfsense.recordings.folders import files_under

_PAPERWORK = ("readme", "license", "licence", "manifest", "labels", "truth")
_FILE_HEADINGS = ("file", "filename", "file name", "path", "recording")
_SEPARATOR_LINE = re.compile(r'\s*"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)


def recordings_under(
    folder: PathLike, any_name: bool = False, skip: Iterable[PathLike | None] = ()
) -> list[Path]:
    """List the recordings in a folder and its subfolders.

    Args:
        folder: The top folder. Hidden files, and paperwork such as ``labels.csv`` or a README, are left out.
        any_name: Count a file whether or not its extension names a format, as when the format is given; False by
            default.
        skip: Files that are no recordings, such as a table of labels under another name; none by default.

    Returns:
        The sorted paths, each beginning with `folder`. A SigMF pair counts once.
    """
    if not Path(folder).is_dir():
        raise InputError(f"{folder} is not a folder; give the folder that holds the labelled recordings")
    skipped = {Path(path).resolve() for path in skip if path}
    return [
        path
        for path in files_under(Path(folder))
        if is_recording(path, any_name)
        and path.stem.lower() not in _PAPERWORK
        and path.resolve() not in skipped
    ]


@dataclass(frozen=True)
class Labels:
    """One recording's row of a table: its ``line`` in the file, and its cell in each column asked for."""

    line: int
    cells: dict[str, str]


def read_labels(
    table: PathLike,
    names: Sequence[str],
    columns: Mapping[str, Sequence[str]],
    *,
    root: PathLike | None = None,
    listed_only: bool = False,
) -> dict[str, Labels]:
    """Read a CSV table that has a row for each recording, as a spreadsheet or a script saves it.

    The columns may come in any order under a header, which may follow a ``sep=`` line or a title. A recording
    may be listed by its path, or by its bare name or stem where no other has the same.

    Args:
        table: The file, with commas, semicolons or tabs between its cells.
        names: Each recording's path within the folder, with forward slashes.
        columns: Each column to read, with the other headings that it goes by. The first must be there; the
            others read as empty if they are not.
        root: The folder, so that the table may also give longer paths. None by default.
        listed_only: The table chooses the recordings, as a list of labels does. A row that matches none is then
            an error, and without a header the columns follow the file in the order of `columns`. By default the
            table describes the recordings, as a manifest does: it needs a header, and may list others too.

    Returns:
        The row of each recording that the table lists, by its entry in `names`.
    """
    rows, spellings = _read_rows(table), _spellings(names, root)
    hits = [(line, place) for line, row in rows for place, cell in enumerate(row) if _key(cell) in spellings]
    if not hits:
        raise InputError(f"{table} lists none of the recordings; give each a row, such as {names[0]}")
    wanted = {column: [name.lower() for name in (column, *others)] for column, others in columns.items()}
    known = {*_FILE_HEADINGS, *(heading for headings in wanted.values() for heading in headings)}
    above = [(line, [cell.lower() for cell in row]) for line, row in rows if line < hits[0][0]]
    header_line, header = max(above, key=lambda row: len(known & set(row[1])), default=(0, []))
    if not known & set(header):
        header_line, header = hits[0][0] - 1, above[-1][1] if above else []
    counts = Counter(place for _, place in hits)
    file_place = max(counts, key=lambda at: (at < len(header) and header[at] in _FILE_HEADINGS, counts[at]))
    places = _places(table, header, wanted, file_place, listed_only)

    found: dict[str, Labels] = {}
    for line, row in rows:
        file = row[file_place] if line > header_line and file_place < len(row) else ""
        matches = spellings.get(_key(file), [])
        if not file or (len(matches) != 1 and not listed_only):
            continue
        if len(matches) != 1:
            fault = "fits several recordings" if matches else "is not among the recordings"
            raise InputError(f"{table}, line {line}: {file!r} {fault}; give its path within the folder")
        cells = {column: dict(enumerate(row)).get(places.get(column, -1), "") for column in columns}
        if found.setdefault(matches[0], Labels(line, cells)).cells != cells:
            raise InputError(f"{table}, line {line}: {file!r} is listed twice, differently; keep one row")
    return found


def _places(
    table: PathLike, header: list[str], wanted: Mapping[str, list[str]], file_place: int, by_position: bool
) -> dict[str, int]:
    """Where each column stands: under its heading, or else in the next column that nothing has claimed."""
    places = {
        column: header.index(heading)
        for column, headings in wanted.items()
        for heading in reversed(headings)
        if heading in header
    }
    first = next(iter(wanted))
    if first in places:
        return places
    if not by_position:
        if not header:
            raise InputError(f"{table} has no header; begin it with the line file,{first}")
        check_choice(first.lower(), header, f"column of {table}")
    free = (at for at in range(len(wanted) + 1) if at != file_place and at not in places.values())
    return dict(zip((column for column in wanted if column not in places), free, strict=False)) | places


def _read_rows(table: PathLike) -> list[tuple[int, list[str]]]:
    """The line number and the cells of each row that is not empty."""
    try:
        content = Path(table).read_bytes()
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = "\n".join(content.decode("utf-16" if is_wide else "utf-8-sig").splitlines()) + "\n"
        if stated := _SEPARATOR_LINE.match(text):
            separator, text = stated[1], "\n" * stated[0].count("\n") + text[stated.end() :]
        else:
            lines = text.splitlines()
            separator = max("\t;,", key=lambda mark: sum(mark in line for line in lines))
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        return [(reader.line_num, [cell.strip() for cell in row]) for row in reader if any(row)]
    except (OSError, UnicodeError, csv.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"{table} cannot be read ({cause}); give a CSV file saved as UTF-8") from error


def _spellings(names: Sequence[str], root: PathLike | None) -> dict[str, list[str]]:
    """The recordings that each way of writing a name may mean. A whole path wins over another's bare name."""
    spellings: dict[str, list[str]] = {}
    for name in names:
        path = PurePosixPath(name)
        for short in {_key(path.name), path.stem, path.name.partition(".")[0], str(path.with_suffix(""))}:
            spellings.setdefault(short, []).append(name)
    for name in names:
        longer = [] if root is None else [Path(root, name), Path(root, name).absolute()]
        spellings |= {_key(str(path)): [name] for path in (name, *longer)}
    return spellings


def _key(name: str) -> str:
    """A path as any system spells it, and either half of a SigMF pair alike."""
    return name.replace("\\", "/").removeprefix("./").removesuffix(".sigmf-meta").removesuffix(".sigmf-data")
