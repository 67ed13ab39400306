"""One self-contained HTML page, made of sections of text, facts, tables and figures."""

import base64
import io
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import jinja2
from matplotlib.figure import Figure
from matplotlib.image import imsave

from rfsense.core.files import PAGE, write_text
from rfsense.core.result import DetectionResult
from rfsense.core.tables import Table as Table
from rfsense.core.tables import readable
from rfsense.core.types import Array, PathLike

#: Colours that stay apart for colour-blind readers (Okabe and Ito).
BLUE, ORANGE, GREEN, RED, PURPLE, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#666666"

MOST_ROWS = 500
#: Sections that would take the page past this many bytes are left out, and the page says so.
MOST_BYTES = 9_000_000
_LONGEST_LABEL = 40


@dataclass(frozen=True)
class Facts:
    """Headline values under their labels."""

    values: Mapping[str, Any]


@dataclass(frozen=True)
class Picture:
    """A figure and what to see in it."""

    caption: str
    figure: Figure


@dataclass(frozen=True)
class Thumbnail:
    """A small picture for a cell of a table: `(rows, columns)` from 0 to 1, with the first row at the bottom."""

    description: str
    cells: Array

    @property
    def png(self) -> str:
        """The picture, encoded for a page."""
        buffer = io.BytesIO()
        imsave(buffer, self.cells, vmin=0, vmax=1, origin="lower", format="png")
        return base64.b64encode(buffer.getvalue()).decode()


@dataclass(frozen=True)
class Section:
    """A titled part of a page. A block that is a string is a paragraph."""

    title: str
    blocks: Sequence[str | Facts | Table | Picture]
    source: str | None = None
    warnings: Sequence[str] = ()


class _NotebookFigure(Figure):
    """A figure that a notebook shows although pyplot has never been loaded."""

    def _repr_png_(self) -> bytes:
        return base64.b64decode(_png(self))


def new_figure(width: float = 10, height: float = 4) -> Figure:
    """A figure, in inches, that needs no display and touches no global state."""
    return _NotebookFigure(figsize=(width, height), dpi=100, layout="constrained")


def literal(text: object) -> str:
    """Users' text for a figure: printable, short enough to leave room for the plot, and never a formula."""
    shown = "".join(character if character.isprintable() else "?" for character in str(text))
    if len(shown) > _LONGEST_LABEL:
        shown = f"{shown[: _LONGEST_LABEL // 2]}…{shown[1 - _LONGEST_LABEL // 2 :]}"
    # A legend leaves out a label that starts with an underscore.
    return (" " * shown.startswith("_") + shown).replace("$", r"\$")


def detection_facts(result: DetectionResult[Any]) -> dict[str, Any]:
    """The facts that every detection result shows."""
    return {
        "Method": result.method,
        "Threshold": result.basis,
        "False-alarm rate": result.pfa,
        "Tests": result.tests,
        "Expected false alarms": result.expected_false_alarms,
    }


def write_page(
    path: PathLike,
    title: str,
    sections: Iterable[Section],
    inputs: Iterable[PathLike | None] = (),
    total: int = 0,
    overwrite: bool = False,
) -> int:
    """Write the page, and return how many sections it shows. If that is not all, or under `total`, it says so.

    `sections` is read one at a time, and no further than the page has room.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rfsense.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(readable=readable, png=_png)
    titles, bodies, size, full = [], [], 0, False
    for section in sections:
        body = environment.get_template("section.html").render(section=section, most_rows=MOST_ROWS)
        size += len(body.encode(errors="replace"))
        if full := size > MOST_BYTES:
            break
        titles.append((section.title, section.source))
        bodies.append(body)
    page = environment.get_template("page.html").render(
        title=title,
        titles=titles,
        bodies=bodies,
        full=full or len(bodies) < total,
        version=version("rfsense"),
    )
    write_text(path, page, inputs, PAGE, overwrite)
    return len(bodies)


def _png(figure: Figure) -> str:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # drawn as a box
        figure.savefig(buffer, format="png", dpi="figure", metadata={"Software": None})
    return base64.b64encode(buffer.getvalue()).decode()
