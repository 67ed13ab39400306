"""The study itself: every suitable detector on every recording, and the rates with their intervals."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rfsense.core.checks import check_choice, check_pfa, check_positive
from rfsense.core.errors import InputError
from rfsense.core.records import JsonValue
from rfsense.core.types import Array
from rfsense.recordings import opening
from rfsense.recordings.folders import files_under
from rfsense.recordings.recording import Recording
from rfsense.stats.montecarlo.engine import Runner
from rfsense.studies.estimates import rate_columns, ratio_columns
from rfsense.studies.false_alarms.jobs import DETECTORS, Reading, find_alarms, suited_detectors
from rfsense.studies.findings import Experiment, Row

#: False alarms are counted in this many stretches of a recording, to see how unevenly they fall.
_STRETCHES = 32
_MOST_SAMPLES, _MOST_SAMPLES_QUICK = 1 << 21, 1 << 16
_MOST_PANELS = 12
_MOST_WARNINGS = 10
_TEXT = """\
Every detection in a target-free recording is a false alarm. A ratio of 1 means that the detector holds the \
rate asked of it; scan promises only a ratio of at most 1. Sensing detectors take the first half of each \
recording as their noise reference, and are tested on the second. A single series could be radar pulses or a \
receiver's samples, so it gets both kinds of detector: read the rows of the kind that it is.

False alarms come in bursts, so the 95% intervals are widened by how unevenly they are spread."""


@dataclass(frozen=True)
class FalseAlarmCheck:
    """The `false-alarms` study, of the recordings in `data` and its subfolders.

    `detectors` narrows it to jobs or to single detectors, such as `["sense", "radar kelly"]`.
    """

    title: ClassVar[str] = "False alarms on target-free recordings"
    pfa: Sequence[float] = (1e-2, 1e-3)
    detectors: Sequence[str] = ()
    reading: Reading = Reading()  # noqa: RUF009 - it is frozen

    def __post_init__(self) -> None:
        object.__setattr__(self, "pfa", tuple(sorted({check_pfa(pfa) for pfa in np.atleast_1d(self.pfa)})))
        for name in self.detectors:
            check_choice(name, ("radar", "sense", *DETECTORS), "`detector`")
        for option in ("cpi", "block", "frame_rate"):
            if (value := getattr(self.reading, option)) is not None:
                check_positive(value, f"`{option}`")

    def settings(self) -> dict[str, JsonValue]:
        """The check as plain values."""
        return {"pfa": self.pfa, "detectors": self.detectors, **asdict(self.reading)}

    def experiments(self, runner: Runner) -> list[Experiment]:
        """Run the detectors, and pool each one's counts over the recordings."""
        if runner.data is None:
            raise InputError(
                "false-alarms needs recordings that hold no target; give their folder with `data`"
            )
        faults: list[str] = []
        tasks = list(self._tasks(runner.data, faults))
        most = _MOST_SAMPLES_QUICK if runner.quick else _MOST_SAMPLES
        work = partial(_count, self.reading, tuple(self.pfa), most)
        outcomes = runner.map("detectors on the recordings", work, [(files, one) for _, files, one in tasks])
        counted: dict[tuple[str, str], dict[str, Any]] = {}
        for (name, _, detector), outcome in zip(tasks, outcomes, strict=True):
            if "fault" in outcome:
                faults.append(f"{name}: {detector} was left out: {outcome['fault']}")
            else:
                counted[name, detector] = outcome
        if not counted:
            unsuited = f"no detector suits what is in {runner.data}; check `data` and `detector`"
            raise InputError(faults[0] if faults else unsuited)
        if len(faults) > _MOST_WARNINGS:
            faults[_MOST_WARNINGS:] = [f"{len(faults) - _MOST_WARNINGS} more were left out"]
        return self._report(counted, faults)

    def _tasks(self, data: Path, faults: list[str]) -> Iterator[tuple[str, list[Path], str]]:
        """Each recording's name and files, with each detector that suits it."""
        listed = files_under(data) if data.is_dir() else [data]
        for path in listed:
            name = path.relative_to(data if data.is_dir() else data.parent)
            told = self.reading.format and path.suffix.lower() not in (".md", ".txt", ".json")
            known = told or path == data or opening.is_recording(path)
            if not path.is_file() or not known:
                continue
            try:
                recording = _open(path, self.reading)
            except InputError as error:
                faults.append(str(error))
                continue
            for detector in suited_detectors(recording, self.reading):
                if not self.detectors or {detector, detector.split()[0]} & set(self.detectors):
                    yield name.as_posix(), [path, *recording.paths], detector

    def _report(self, counted: dict[tuple[str, str], dict[str, Any]], faults: list[str]) -> list[Experiment]:
        from rfsense.studies.figures import ratio_figure

        each = [
            {"recording": name, "detector": detector, "setup": outcome["setup"], **row}
            for (name, detector), outcome in counted.items()
            for row in self._rows([outcome])
        ]
        pooled = list(self._pooled_rows(counted, each))
        figures = {"false-alarms": ratio_figure(pooled)}
        first = Experiment("All recordings", _TEXT, {"false-alarms": pooled}, figures, warnings=faults)
        names = list(dict.fromkeys(name for name, _ in counted))
        several = 1 < len(names) <= _MOST_PANELS
        figures = {"by-recording": ratio_figure(each, "recording")} if several else {}
        return [first, Experiment("Each recording", "", {"by-recording": each}, figures)]

    def _pooled_rows(self, counted: dict[tuple[str, str], dict[str, Any]], each: list[Row]) -> Iterator[Row]:
        """Each detector over all recordings, with the median and the worst of its rows in `each`."""
        for detector in dict.fromkeys(detector for _, detector in counted):
            outcomes = [outcome for (_, one), outcome in counted.items() if one == detector]
            own = [row for row in each if row["detector"] == detector]
            for row in self._rows(outcomes):
                ratios = [one["ratio"] for one in own if one["pfa"] == row["pfa"]]
                spread = {"median_ratio": float(np.median(ratios)), "worst_ratio": max(ratios)}
                yield {"detector": detector, "recordings": len(outcomes), **row, **spread}

    def _rows(self, outcomes: Sequence[dict[str, Any]]) -> Iterator[Row]:
        """The achieved rate at each pfa, over all of these outcomes."""
        stretches = np.array([one["alarms"].shape[1] for one in outcomes])
        tests = np.repeat([one["tests"] for one in outcomes] / stretches, stretches)
        total = sum(one["tests"] for one in outcomes)
        for pfa, alarms in zip(self.pfa, np.hstack([one["alarms"] for one in outcomes]), strict=True):
            spread = _dispersion(alarms, tests)
            achieved = rate_columns("achieved", min(alarms.sum(), total) / spread, total / spread)
            counts = {"pfa": pfa, "tests": total, "false_alarms": int(alarms.sum())}
            yield counts | achieved | ratio_columns(achieved, pfa)


def _dispersion(alarms: Array, tests: Array) -> float:
    """The variance of the counts in stretches of recording, over what independent tests would give."""
    rate = alarms.sum() / tests.sum()
    if len(alarms) < 2 or not 0 < rate < 1:
        return 1.0
    variance = np.sum((alarms - rate * tests) ** 2) * len(alarms) / (len(alarms) - 1)
    return max(float(variance / (rate * (1 - rate) * tests.sum())), 1.0)


def _open(path: Path, reading: Reading) -> Recording:
    return opening.open(path, format=reading.format, sample_rate=reading.sample_rate, var=reading.var)


def _count(
    reading: Reading,
    rates: tuple[float, ...],
    most: int,
    _: np.random.Generator,
    task: tuple[list[Path], str],
) -> dict[str, Any]:
    files, detector = task
    try:
        found = find_alarms(detector, _open(files[0], reading), reading, rates, most)
    except InputError as error:
        return {"fault": str(error)}
    if not found.tests:
        return {"fault": "it could not judge this recording"}
    alarms = [np.histogram(places, min(_STRETCHES, found.tests), (0, 1))[0] for places in found.places]
    return {"tests": found.tests, "alarms": np.array(alarms), "setup": found.setup}
