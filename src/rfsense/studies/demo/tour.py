"""The demo: every job on a simulated scene, on one page."""

from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

from rfsense.core.files import PAGE, check_output
from rfsense.core.parallel import worker_count
from rfsense.core.processes import process_map
from rfsense.core.result import Result
from rfsense.core.types import PathLike, Progress
from rfsense.report.page import Section, write_page

#: The module of this package behind each section.
_SECTIONS = {
    "scan": "Spectrum",
    "survey": "Spectrum, surveyed",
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

    def headline(self) -> str:
        return f"Wrote {self.report}; open it in a browser."


def demo(
    report: PathLike = "rfsense-demo.html",
    *,
    overwrite: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> DemoResult:
    """Simulate a scene for each job, run the job on it, and write one page.

    Args:
        report: Where to write the page; ``rfsense-demo.html`` by default.
        overwrite: Replace a file even if it is not an earlier report; False by default.
        seed: The seed of every scene; 0 by default.
        jobs: Processes; every core by default.
        progress: Called with the work done and the total; nothing by default.

    Returns:
        Where the page is, and the titles of its sections.
    """
    check_output(report, kind=PAGE, overwrite=overwrite)
    # Processes, because a first run spends most of its time compiling, which threads cannot share out.
    workers = min(worker_count(jobs), len(_SECTIONS))
    sections = []
    for section in process_map(partial(_section, seed=seed), _SECTIONS, workers):
        sections.append(section)
        if progress:
            progress(len(sections), len(_SECTIONS))
    write_page(report, "rfsense demo", sections, overwrite=overwrite)
    return DemoResult(report=report, sections=tuple(_SECTIONS.values()))


def _section(module: str, seed: int) -> Section:
    section: Section = import_module(f"{__package__}.{module}").section(seed)
    return replace(section, title=_SECTIONS[module])
