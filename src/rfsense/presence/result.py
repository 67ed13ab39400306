"""What `detect` and `evaluate` return, and its wording for people."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rfsense.core.result import DetectionResult, Result, detail
from rfsense.core.status import Status
from rfsense.core.tables import Table
from rfsense.core.types import Array
from rfsense.learning.metrics import Confusion, Roc
from rfsense.presence.detection.spectrum import Spectrum
from rfsense.presence.methods import SPLITS

CLASSES = "absent", "present"


@dataclass(frozen=True, kw_only=True)
class Detection:
    """One person.

    Attributes:
        range_bin: The input's column, counted from 0.
        range_m: Its range, if the range axis is known.
        breaths_per_minute: None if too few breaths were seen to count them.
        breaths_per_minute_interval: Covers the error from noise and the rate's own variation.
        p_value: The chance that an empty recording shows something this strong, anywhere.
        snr_db: The power of the movement over the noise of one frame.
        evidence: ``rhythm`` for a spectral peak; ``movement`` for slow movement without a clear one.
        waveform: The chest's movement over the frames analysed, in arbitrary units and of either sign.
    """

    range_bin: int
    range_m: float | None
    breaths_per_minute: float | None
    breaths_per_minute_interval: tuple[float, float] | None = None
    p_value: float | None = None
    snr_db: float | None = None
    evidence: str | None = None
    waveform: Array | None = detail(default=None)


@dataclass(frozen=True)
class Sensitivity:
    """The weakest breathing at 15 a minute that would have shown nine times in ten, at most ranges.

    `amplitude` is the peak change of the echo in the recording's own units, and `snr_db` its power over the
    noise of one frame.
    """

    amplitude: float
    snr_db: float


@dataclass(frozen=True)
class Machine:
    """A vibration faster than any breathing, at the frequency to which the frame rate folds it."""

    range_bin: int
    range_m: float | None
    hz: float


@dataclass(frozen=True)
class View:
    """What a report draws: the cells as recorded and once steadied, and where each lies."""

    recorded: Spectrum
    steadied: Spectrum
    places: Array
    in_metres: bool
    start_s: float


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The answer for one stretch of time. `reason` says why the status is ``cannot-tell``."""

    start_s: float
    end_s: float
    status: Status
    detections: Sequence[Detection] = ()
    reason: str | None = None
    weakest_breathing: Sensitivity | None = None
    machines: Sequence[Machine] = detail(default=())
    warnings: tuple[str, ...] = detail(default=())
    view: View | None = detail(default=None)


@dataclass(frozen=True, kw_only=True)
class PresenceResult(DetectionResult[Detection]):
    """Whether anyone is breathing in a recording. ``not-detected`` does not mean that nobody is there.

    `timeline` has a verdict for about every 30 s of a recording of a minute or more. `score` is the share of
    frames that a trained model called a person.
    """

    status: Status
    present: bool | None = field(init=False)
    reason: str | None = None
    weakest_breathing: Sensitivity | None = None
    frame_rate: float | None
    duration_s: float | None
    machines: Sequence[Machine] = ()
    timeline: Sequence[Verdict] = ()
    score: float | None = None
    view: View | None = detail(default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "present", self.status.present)

    @property
    def summary(self) -> str:
        """The answer in words."""
        how = self.method if self.basis != "approximate" else f"pfa {self.pfa:.3g}"
        if self.score is not None:
            how += f"; {self.score:.0%} of frames look like a person"
        if self.present:
            count = len(self.detections)
            return f"detected {count} {'person' if count == 1 else 'people'} ({how})"
        if self.present is None:
            return f"cannot tell: {self.reason}"
        if (weakest := self.weakest_breathing) is None:
            return f"not detected ({how}); this method cannot say how weak a person it would have found"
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
            "False-alarm rate": self.pfa,
            "Length (s)": self.duration_s,
            "Frames a second": self.frame_rate,
        }

    def display_tables(self, most: int) -> list[Table]:
        """The people, the machines and the timeline, each cut to `most` rows."""
        place = ["Range bin", "Range (m)"]
        person = [*place, "Breaths a minute", "p-value", "SNR (dB)", "Evidence"]
        steps = [
            [step.start_s, step.end_s, step.status.replace("-", " "), *cells]
            for step in self.timeline
            for cells in [_cells(found) for found in step.detections] or [[None] * len(person)]
        ]
        tables: dict[str, tuple[list[str], list[list[Any]]]] = {
            "People, strongest first": (person, [_cells(found) for found in self.detections]),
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


def _cells(found: Detection) -> list[Any]:
    rate = "too few to count" if found.breaths_per_minute is None else f"{found.breaths_per_minute:.1f}"
    if found.breaths_per_minute_interval:
        rate += " ({:.1f} to {:.1f})".format(*found.breaths_per_minute_interval)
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
