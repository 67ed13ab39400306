"""The demo: every job on a simulated scene, on one page."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import import_module

from rfsense.core.files import check_output
from rfsense.core.result import Result
from rfsense.core.types import PathLike, Progress
from rfsense.report.page import Section, write_page

#: The module of this package behind each section.
_SECTIONS = {
    "scan": "Spectrum",
    "sense": "Spectrum, with several antennas",
    "radar": "Radar",
    "ris": "Surface",
    "presence": "Presence",
    "emitters": "Emitters",
}


@dataclass(frozen=True, kw_only=True)
class DemoResult(Result):
    """Where the demo's page is, and its sections."""

    report: PathLike
    sections: tuple[str, ...]


def demo(
    report: PathLike = "rfsense-demo.html", *, seed: int = 0, progress: Progress | None = None
) -> DemoResult:
    """Simulate a scene for each job, run the job on it, and write one page."""
    check_output(report)

    def sections() -> Iterator[Section]:
        for done, (module, title) in enumerate(_SECTIONS.items()):
            if progress:
                progress(done, len(_SECTIONS))
            yield replace(import_module(f"{__package__}.{module}").section(seed), title=title)

    write_page(report, "rfsense demo", sections())
    return DemoResult(report=report, sections=tuple(_SECTIONS.values()))
