"""What `sense` and `listen` return."""

from dataclasses import dataclass

from rfsense.core.result import DetectionResult, detail
from rfsense.core.status import Status
from rfsense.core.types import Array
from rfsense.ris.settings import Setting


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
    """`strongest` is the most significant test, whether or not it is a detection.

    `snapshots` counts one test's snapshots in all groups. `setting` is the best that `listen` found, and
    `beam_snr` what it measured in each beam or codebook entry.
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
