"""What `sense` returns."""

from dataclasses import dataclass
from typing import NamedTuple

from rfsense.core.records import detail
from rfsense.core.result import DetectionResult
from rfsense.core.status import Status
from rfsense.core.tables import Table
from rfsense.core.types import Array
from rfsense.stats.laws.base import Law

_VERDICTS = {
    Status.OCCUPIED: "The band is occupied",
    Status.NOT_DETECTED: "No signal beyond the false alarms to be expected",
    Status.CANNOT_TELL: "No signal was detected, but one might not have shown",
}


@dataclass(frozen=True, slots=True)
class OccupiedBlock:
    """A block whose statistic passed the threshold. `start_s` counts from the start of its capture."""

    capture: int
    block: int
    start_s: float | None
    statistic: float
    p_value: float


class Run(NamedTuple):
    """Consecutive flagged blocks of one capture, with the least of their p-values."""

    capture: int
    first_block: int
    blocks: int
    start_s: float | None
    p_value: float


@dataclass(frozen=True, kw_only=True)
class SenseResult(DetectionResult[OccupiedBlock]):
    """The blocks that hold a signal.

    Attributes:
        status: `occupied` when the detections are more, or stronger, than false alarms would be. Otherwise
            `not-detected`, or `cannot-tell` when a block was not judged or a signal might not have shown.
        occupancy: The fraction of blocks flagged.
        noise: Where the noise came from: `known`, a `reference`, `learnt` from the recording, or `blind`.
        changes_only: Whether the noise was learnt from the recording, so that only changes were tested.
        effective_block: The effective sample size of a block: the independent snapshots that it amounts to.
        skipped: Blocks that could not be judged, being all zero or without a source of the noise.
        statistics: ``(captures, blocks)``; NaN where skipped.
    """

    status: Status
    occupancy: float
    threshold: float
    lower_tail: bool
    noise: str
    changes_only: bool
    antennas: int
    block: int
    effective_block: float
    skipped: int
    sample_rate: float | None
    statistics: Array = detail()
    law: Law = detail()

    def found(self) -> str:
        """The verdict and the share of blocks flagged."""
        return f"{_VERDICTS[self.status]}; {len(self.detections):,} blocks flagged, {self.occupancy:.1%}"

    def facts(self) -> dict[str, object]:
        """The verdict, the occupancy and the test."""
        share = f"{self.occupancy:.1%}"
        return {
            "Status": self.status,
            "Occupancy": f"at least {share}" if self.changes_only else share,
            "Blocks flagged": len(self.detections),
            "Blocks not judged": self.skipped,
            "Antennas": self.antennas,
        }

    def display_tables(self, most: int) -> list[Table]:
        """The runs of flagged blocks, `most` of them at most."""
        runs = self.runs()
        columns = {name: [getattr(run, name) for run in runs[:most]] for name in Run._fields}
        return [Table.of_columns("Runs of flagged blocks", columns, len(runs))] if runs else []

    def runs(self) -> list[Run]:
        """The detections, with neighbours joined."""
        runs: list[Run] = []
        for each in self.detections:
            last = runs[-1] if runs else None
            if last and (last.capture, last.first_block + last.blocks) == (each.capture, each.block):
                runs[-1] = last._replace(blocks=last.blocks + 1, p_value=min(last.p_value, each.p_value))
            else:
                runs.append(Run(each.capture, each.block, 1, each.start_s, each.p_value))
        return runs
