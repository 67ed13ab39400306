"""What `detect` and `evaluate` return, and its wording for people."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rfsense.core.records import detail
from rfsense.core.result import DetectionResult, Result
from rfsense.core.status import Status
from rfsense.core.tables import Table
from rfsense.core.types import Array
from rfsense.learning.metrics import Confusion, Roc
from rfsense.presence.detection.features.spectrum import Spectrum
from rfsense.presence.methods import SPLITS

CLASSES = "absent", "present"


@dataclass(frozen=True)
class Pause:
    """Ten seconds or more without a breath. An `ongoing` one lasts to the end of what was judged."""

    start_s: float
    end_s: float
    ongoing: bool = False

    def overlap_s(self, start_s: float, end_s: float) -> float:
        """The seconds of the pause that lie from `start_s` to `end_s`."""
        return max(min(self.end_s, end_s) - max(self.start_s, start_s), 0)


@dataclass(frozen=True)
class Position:
    """Where someone moved at one time."""

    time_s: float
    range_bin: int | None
    range_m: float | None


@dataclass(frozen=True, kw_only=True)
class Detection:
    """One person.

    Attributes:
        range_bin: The input's column, or for FMCW the range cell, counted from 0; None for CW and CSI. For
            someone who walks, it is where they were last seen.
        range_m: Its range, if the range axis is known.
        breaths_per_minute: None if breaths could not be counted.
        breaths_per_minute_interval: Holds the mean rate 95% of the time, also if breathing is uneven.
        p_value: The chance that an empty recording shows something this strong, anywhere.
        snr_db: The power of the movement over the noise of one frame.
        evidence: ``rhythm`` for breathing with a rate, ``movement`` for slow movement without one, and ``motion``
            for someone who walks or moves about.
        pauses: The spells without a breath; None if the breathing is too weak or too brief for one to show.
        track: Where they moved, about every half second in which they did.
        may_be_heartbeat: Whether the rate is one that a heart alone could give.
        waveform: The chest's movement, in arbitrary units and of either sign, as (samples,).
        waveform_times_s: The time of each of its samples.
    """

    range_bin: int | None
    range_m: float | None
    breaths_per_minute: float | None
    breaths_per_minute_interval: tuple[float, float] | None = None
    p_value: float | None = None
    snr_db: float | None = None
    evidence: str | None = None
    pauses: Sequence[Pause] | None = None
    track: Sequence[Position] = ()
    may_be_heartbeat: bool = False
    waveform: Array | None = detail(default=None)
    waveform_times_s: Array | None = detail(default=None)

    @property
    def stopped_s(self) -> float | None:
        """When their breathing stopped, if it has not started again."""
        return self.pauses[-1].start_s if self.pauses and self.pauses[-1].ongoing else None


@dataclass(frozen=True)
class Sensitivity:
    """The weakest uneven breathing at 15 a minute that would have shown nine times in ten, at most ranges.

    `amplitude` is half of what the echo changes by in a usual breath, in the recording's own units, and `snr_db`
    the power of that change over the noise of one frame.
    """

    amplitude: float
    snr_db: float


@dataclass(frozen=True)
class Machine:
    """A vibration faster than any breathing, at the frequency to which the frame rate folds it."""

    range_bin: int | None
    range_m: float | None
    hz: float


@dataclass(frozen=True)
class View:
    """What a report draws.

    `movement` is the power of each cell's change over the noise, as (steps, cells) from `start_s` to `end_s`.
    `spectrum` is that of the cells after motion compensation. `places` has each cell's range or bin, if any.
    """

    movement: Array
    spectrum: Spectrum
    places: Array | None
    in_metres: bool
    start_s: float
    end_s: float


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The answer for one stretch of time. `reason` says why the status is ``cannot-tell``."""

    start_s: float
    end_s: float
    status: Status
    present: bool | None = field(init=False)
    detections: Sequence[Detection] = ()
    reason: str | None = None
    weakest_breathing: Sensitivity | None = None
    machines: Sequence[Machine] = detail(default=())
    warnings: tuple[str, ...] = detail(default=())
    view: View | None = detail(default=None)

    def __post_init__(self) -> None:
        object.__setattr__(self, "present", self.status.present)

    @property
    def summary(self) -> str:
        """The answer in words."""
        if self.detections:
            return f"detected {_who(self.detections)}{_alerts(self.detections)}"
        return f"cannot tell: {self.reason}" if self.reason else "not detected"


@dataclass(frozen=True, kw_only=True)
class PresenceResult(DetectionResult[Detection]):
    """Whether anyone breathes or moves in a recording. ``not-detected`` does not mean that nobody is there.

    `timeline` has a verdict for about every 30 s of a recording of a minute or more. `score` is the share of
    frames that a trained model called a person.
    """

    status: Status
    present: bool | None = field(init=False)
    reason: str | None = None
    weakest_breathing: Sensitivity | None = None
    sensor: str = "pulsed"
    frame_rate: float | None
    duration_s: float | None
    machines: Sequence[Machine] = ()
    timeline: Sequence[Verdict] = ()
    score: float | None = None
    view: View | None = detail(default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "present", self.status.present)

    def _fading(self) -> str:
        """Whether the last steps of the timeline show nobody, where no pause says so already."""
        seen = [step.end_s for step in self.timeline if step.present]
        if (
            not seen
            or self.timeline[-1].present is not False
            or any(found.stopped_s is not None for found in self.detections)
        ):
            return ""
        return f"; no breathing or motion was seen from {seen[-1]:.0f} s to the end"

    @property
    def summary(self) -> str:
        """The answer in words."""
        how = self.method if self.basis != "approximate" else f"pfa {self.pfa:.3g}"
        if self.score is not None:
            how += f"; {self.score:.0%} of frames look like a person"
        if self.present:
            return f"detected {_who(self.detections)} ({how}){_alerts(self.detections)}{self._fading()}"
        if self.present is None:
            return f"cannot tell: {self.reason}"
        if (weakest := self.weakest_breathing) is None:
            return f"not detected ({how}); how weak a person would have shown is not known"
        return (
            f"not detected ({how}); the weakest breathing that would have shown changes the echo by "
            f"{weakest.amplitude:.2g}, or {weakest.snr_db:+.0f} dB against one frame's noise"
        )

    def headline(self) -> str:
        """The source and the answer."""
        return f"{self.source}: {self.summary}"

    def facts(self) -> dict[str, object]:
        """The answer and the settings."""
        return {
            "Answer": self.status.replace("-", " "),
            "Method": self.method,
            "Sensor": self.sensor,
            "False-alarm rate": self.pfa,
            "Length (s)": self.duration_s,
            "Frames a second": self.frame_rate,
        }

    def display_tables(self, most: int) -> list[Table]:
        """The people, their pauses, the machines and the timeline, each cut to `most` rows."""
        place = ["Range bin", "Range (m)"]
        person = [*place, "Breaths a minute", "p-value", "SNR (dB)", "Evidence"]
        steps = [
            [step.start_s, step.end_s, step.status.replace("-", " "), *cells]
            for step in self.timeline
            for cells in [_cells(found) for found in step.detections] or [[None] * len(person)]
        ]
        tables: dict[str, tuple[list[str], list[list[Any]]]] = {
            "People, strongest first": (person, [_cells(found) for found in self.detections]),
            "Pauses in breathing": (
                [*place, "From (s)", "To (s)", "To the end"],
                [
                    [found.range_bin, found.range_m, pause.start_s, pause.end_s, pause.ongoing]
                    for found in self.detections
                    for pause in found.pauses or ()
                ],
            ),
            "Machines": ([*place, "Vibration (Hz)"], [[m.range_bin, m.range_m, m.hz] for m in self.machines]),
            "Timeline": (["From (s)", "To (s)", "Answer", *person], steps),
        }
        return [
            Table.of_columns(
                caption, dict(zip(header, zip(*rows[:most], strict=True), strict=True)), len(rows)
            )
            for caption, (header, rows) in tables.items()
            if rows
        ]


def _who(detections: Sequence[Detection]) -> str:
    moving = sum(found.evidence == "motion" for found in detections)
    if len(detections) == 1:
        return "1 person" + ", moving" * moving
    return f"{len(detections)} people" + f", {moving} moving" * bool(moving)


def _alerts(detections: Sequence[Detection]) -> str:
    """What a rescuer must not have to look for in a table."""
    alerts = []
    for found in detections:
        place = f" at {found.range_m:.2f} m" if found.range_m is not None else f" in bin {found.range_bin}"
        place *= len(detections) > 1
        if found.stopped_s is not None:
            alerts.append(
                f"; breathing stopped{place}, with no breath from {found.stopped_s:.0f} s to the end"
            )
        if found.may_be_heartbeat:
            alerts.append(f"; the rhythm{place} may be a heartbeat alone")
    return "".join(alerts)


def _cells(found: Detection) -> list[Any]:
    uncounted = "no breath" if found.pauses else "not counted"
    rate = uncounted if found.breaths_per_minute is None else f"{found.breaths_per_minute:.1f}"
    if found.breaths_per_minute_interval:
        rate += " ({:.1f} to {:.1f})".format(*found.breaths_per_minute_interval)
    rate += ", or a heartbeat" * found.may_be_heartbeat
    return [found.range_bin, found.range_m, rate, found.p_value, found.snr_db, found.evidence]


@dataclass(frozen=True, kw_only=True)
class Evaluation(Result):
    """How a method did on recordings that it had not seen.

    `confusion` has the true classes in its rows. It counts frames for a trained pipeline and recordings for a
    detector, as `unit` says. `recording_accuracy` gives each recording the majority of its frames.
    """

    source: str
    method: str
    split: str
    unit: str
    recordings: int
    accuracy: float
    sensitivity: float | None
    specificity: float | None
    precision: float | None
    f1: float | None
    recording_accuracy: float
    classes: tuple[str, ...] = CLASSES
    confusion: Array
    roc: Roc
    matrix: Confusion = detail()

    @property
    def summary(self) -> str:
        """What was evaluated, in words."""
        how = SPLITS[self.split] if self.unit == "frame" else "nothing is trained"
        return f"{self.method} on {self.recordings} recordings, counted in {self.unit}s; {how}"

    def headline(self) -> str:
        """The folder, and what was evaluated on it."""
        return f"{self.source}: {self.summary}"

    def display_tables(self, most: int) -> list[Table]:
        """The scores and the confusion matrix."""
        scores = self.scores()
        counts = [
            [f"truly {name}", *row] for name, row in zip(self.classes, self.confusion.tolist(), strict=True)
        ]
        return [
            Table("Scores", list(scores), [list(scores.values())]),
            Table("Confusion", ["", *(f"called {name}" for name in self.classes)], counts),
        ]

    def scores(self) -> dict[str, float | None]:
        """The headline figures by name."""
        return {
            "Accuracy": self.accuracy,
            "Sensitivity": self.sensitivity,
            "Specificity": self.specificity,
            "Precision": self.precision,
            "F1": self.f1,
            "ROC area": self.roc.area,
            "Recordings right": self.recording_accuracy,
        }
