"""What `sense` and `listen` return."""

from dataclasses import asdict, dataclass

from rfsense.core.records import detail
from rfsense.core.result import DetectionResult
from rfsense.core.status import Status
from rfsense.core.tables import Table
from rfsense.core.types import Array
from rfsense.ris.settings import Setting

_VERDICTS = {
    Status.DETECTED: "transmitter detected",
    Status.NOT_DETECTED: "nothing detected",
    Status.CANNOT_TELL: "cannot tell",
}


@dataclass(frozen=True)
class Detection:
    """A test and its outcome. Where the method has two parts, the figures are those of the stronger."""

    capture: int
    block: int
    statistic: float
    threshold: float
    p_value: float


@dataclass(frozen=True, kw_only=True)
class SenseResult(DetectionResult[Detection]):
    """The tests that passed their threshold, and the verdict on them all.

    Attributes:
        status: `detected` when the detections are more, or stronger, than false alarms would be. Otherwise
            `not-detected`, or `cannot-tell` when a test was not judged or a transmitter might not have shown.
        detected: Whether the status is `detected`.
        strongest: The most significant test, whether or not it is a detection.
        snapshots: One test's snapshots in all groups.
        skipped: Tests that could not be judged, being all zero or without a source of the noise.
        setting: The best that `listen` found.
        beam_snr: What `listen` measured in each beam or codebook entry.
    """

    status: Status
    detected: bool
    strongest: Detection
    antennas: int
    groups: int
    snapshots: int
    directed: bool
    skipped: int
    log_p_values: Array = detail()
    setting: Setting | None = detail(default=None)
    beam_snr: Array | None = detail(default=None)

    def found(self) -> str:
        """The verdict and, among several tests, how many passed."""
        count = f"; {super().found()}" if self.tests > 1 else ""
        return _VERDICTS[self.status] + count

    def facts(self) -> dict[str, object]:
        """The verdict and the test."""
        return {
            "Transmitter": self.status.replace("-", " "),
            "Least p-value": self.strongest.p_value,
            "Snapshots in a test": self.snapshots,
            "Direction known": self.directed,
        }

    def display_tables(self, most: int) -> list[Table]:
        """The first `most` detections or, without any, the strongest test."""
        strongest = asdict(self.strongest)
        return super().display_tables(most) or [
            Table("Strongest test", list(strongest), [list(strongest.values())])
        ]
