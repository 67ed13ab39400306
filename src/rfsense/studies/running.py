"""Run a study by name, from a file or from a design, and write its folder."""

import os
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.files import PAGE, check_output
from rfsense.core.types import Keyword, PathLike
from rfsense.stats.montecarlo.engine import Runner
from rfsense.studies.design import Design
from rfsense.studies.findings import Experiment, StudyResult
from rfsense.studies.record import RECORD, RECORD_KIND, REPORT, changes_since_last, start_record

if TYPE_CHECKING:
    from rfsense.studies.false_alarms.check import FalseAlarmCheck

Source: TypeAlias = "PathLike | Design | FalseAlarmCheck"

#: Each has a module of its name in `rfsense.studies.papers`.
PAPERS = ("subspace", "ris", "presence", "emitters")
STORE = "chunks.sqlite"
_PACKAGES = ("rfsense", "numpy", "scipy", "numba", "scikit-learn")


@dataclass(frozen=True)
class _Study:
    name: str
    title: str
    experiments: Callable[[Runner], Sequence[Experiment]]
    settings: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    inputs: Sequence[Path] = ()
    uses_device: bool = False


def study(
    source: Source, output: PathLike | None = None, *, overwrite: bool = False, **options: Keyword
) -> StudyResult:
    """Run a paper's experiments, or a study of your own.

    Args:
        source: ``subspace``, ``ris``, ``presence``, ``emitters``, ``false-alarms``, the path of a TOML study
            file, a `Design` or a `FalseAlarmCheck`.
        output: A folder for the tables, the figures and the report. Each chunk of work is kept there as it
            ends, so that running the study again resumes it. By default nothing is written.
        overwrite: Replace files in that folder even if no study wrote them; False by default.
        **options: Those of `Runner`: `seed`, `quick`, `data`, `jobs`, `scheduler`, `device` and `progress`.

    Returns:
        The tables, the figures, a paper's claims beside what was measured, and what it takes to repeat the
        run.

    >>> from rfsense import studies
    >>> def tone(rng, trials, snr_db):
    ...     return rng.standard_normal(trials) + 10 ** (snr_db / 20)
    >>> design = studies.Design(tone, {"level": lambda x: x}, studies.Sweep(snr_db=[0, 10], pfa=0.01))
    >>> [round(row["pd"], 1) for row in studies.study(design, seed=1).tables["pd"]]
    [0.1, 0.8]
    """
    chosen = _find(source)
    folder = None if output is None else Path(output)
    if folder:
        check_output(folder / RECORD, chosen.inputs, RECORD_KIND, overwrite)
        check_output(folder / REPORT, chosen.inputs, PAGE, overwrite)
    if options.get("seed") is None:
        options["seed"] = chosen.seed
    if options.get("data") is not None:
        options["data"] = _data_folder(Path(options["data"]), folder)
    versions = {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
    with Runner(**options, store=folder and folder / STORE) as runner:
        settings = {"seed": runner.seed, "quick": runner.quick, "data": runner.data}
        settings |= {"device": getattr(runner.device, "__name__", runner.device), **chosen.settings}
        result = StudyResult(study=chosen.name, title=chosen.title, settings=settings, versions=versions)
        warnings = _watch_folder(runner, result, folder) if folder else []
        if runner.device != "cpu" and not chosen.uses_device:
            warnings.append(f"the {chosen.name} study runs on the processor, whatever `device` says")
        experiments = chosen.experiments(runner)
    result = replace(
        result,
        experiments=experiments,
        claims=[claim for experiment in experiments for claim in experiment.claims],
        computed_chunks=runner.computed,
        resumed_chunks=runner.resumed,
        warnings=(*warnings, *dict.fromkeys(text for one in experiments for text in one.warnings)),
    )
    if folder is None:
        return result
    from rfsense.studies.output import write_study

    return write_study(result, folder, chosen.inputs, overwrite)


def _find(source: Source) -> _Study:
    if isinstance(source, Design):
        return _Study("design", source.title, source.experiments, source.settings(), source.seed, (), True)
    if not isinstance(source, str | os.PathLike):
        return _Study("false-alarms", source.title, source.experiments, source.settings())
    if source == "false-alarms":
        from rfsense.studies.false_alarms.check import FalseAlarmCheck

        return _find(FalseAlarmCheck())
    path = Path(source)
    if source not in PAPERS and (path.suffix or path.is_file()):
        from rfsense.studies.study_file import load_design

        return replace(_find(load_design(path)), name=path.stem, inputs=[path])
    name = check_choice(str(source), (*PAPERS, "false-alarms", "FILE.toml"), "study")
    module = import_module(f"rfsense.studies.papers.{name}")
    return _Study(name, module.TITLE, module.experiments)


def _data_folder(data: Path, output: Path | None) -> Path:
    """The absolute path, since a cluster's workers have their own working folders."""
    if not data.exists():
        raise InputError(f"the `data` folder {data} does not exist; give the folder of recordings")
    if output and output.resolve().is_relative_to(data.resolve()):
        raise InputError(
            f"{output} is inside `data`, where results would be read as recordings; write elsewhere"
        )
    return data.resolve()


def _watch_folder(runner: Runner, result: StudyResult, folder: Path) -> list[str]:
    """Have the settings recorded as work starts, and warn if the folder's last study had others."""
    announce = runner.announce

    def record_and_announce(label: str) -> None:
        start_record(folder, result)
        if announce:
            announce(label)

    runner.announce = record_and_announce
    if changed := changes_since_last(folder, result):
        return [
            f"the last study in {folder} differed in {', '.join(changed)}; whatever depends on that was "
            "done afresh, and the earlier settings would bring the earlier results back"
        ]
    return []
