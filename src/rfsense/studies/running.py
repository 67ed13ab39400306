"""Run a study by name, from a file or from a design, and write its folder."""

import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from rfsense.core.checks import choose
from rfsense.core.errors import InputError
from rfsense.core.types import PathLike
from rfsense.stats.montecarlo.engine import Runner
from rfsense.studies.design import Design
from rfsense.studies.findings import Experiment, StudyResult
from rfsense.studies.record import changes_since_last, start_record

#: The studies that have a name, and their modules. Each module has `TITLE` and `experiments(runner)`.
STUDIES = {
    "subspace": "papers.subspace",
    "ris": "papers.ris",
    "presence": "papers.presence",
    "emitters": "papers.emitters",
    "false-alarms": "false_alarms",
}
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


def study(source: PathLike | Design, output: PathLike | None = None, **options: Any) -> StudyResult:
    """Run a named study, a TOML study file or a `Design`.

    With `output`, a folder, the tables, figures and report are written there, and so is each chunk of work
    as it ends: running the study again resumes it. `options` are those of `Runner`: `seed`, `quick`, `data`,
    `jobs`, `scheduler`, `device` and `progress`.

    >>> from rfsense import studies
    >>> def tone(rng, trials, snr_db):
    ...     return rng.standard_normal(trials) + 10 ** (snr_db / 20)
    >>> design = studies.Design(tone, {"level": lambda x: x}, studies.Sweep(snr_db=[0, 10], pfa=0.01))
    >>> [round(row["pd"], 1) for row in studies.study(design, seed=1).tables["pd"]]
    [0.1, 0.8]
    """
    chosen = _find(source)
    folder = None if output is None else Path(output)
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

    return write_study(result, folder, chosen.inputs)


def _find(source: PathLike | Design) -> _Study:
    if isinstance(source, Design):
        return _Study("design", source.title, source.experiments, source.settings(), source.seed)
    path = Path(source)
    if source not in STUDIES and (path.suffix or path.is_file()):
        from rfsense.studies.study_file import load_design

        return replace(_find(load_design(path)), name=path.stem, inputs=[path])
    module = import_module(
        "rfsense.studies." + choose(str(source), STUDIES, "study, and no such .toml file:")
    )
    return _Study(str(source), module.TITLE, module.experiments)


def _data_folder(data: Path, output: Path | None) -> Path:
    """The absolute path, since a cluster's workers have their own working folders."""
    if not data.exists():
        raise InputError(f"--data {data} does not exist; give the folder of recordings")
    if output and output.resolve().is_relative_to(data.resolve()):
        raise InputError(
            f"{output} is inside --data, where results would be read as recordings; write elsewhere"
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
