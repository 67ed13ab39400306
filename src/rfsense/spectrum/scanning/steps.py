"""What a scan hands over as it goes, whether it reads samples or a log of sweeps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Protocol

from rfsense.recordings.recording import Recording
from rfsense.spectrum.scanning.result import Event, GainStep, ScanResult


class Stretch(NamedTuple):
    """A part of a recording in which some bands were watched without a break.

    Attributes:
        bands: Their lower and upper edges, as offsets from `tuning`.
        time: When it began, if that is known.
        resolution_hz: Narrower bands cannot be told apart.
        tick_s: The time from one sweep to the next; 0 for samples.
        lost_s: The time that the recorder says it dropped just before, which `start_s` leaves out.
    """

    start_s: float
    end_s: float
    bands: tuple[tuple[float, float], ...]
    tuning: float | None
    time: datetime | None
    resolution_hz: float
    tick_s: float = 0.0
    lost_s: float = 0.0


@dataclass(frozen=True)
class Step:
    """The next part of a scan.

    Attributes:
        over: The transmissions that have ended, as `carriers` are those carriers whose tuning has.
        ongoing: Gives what is still on, each with whether it is a carrier. Call it before the next step.
        done: How much of the recording's length has been scanned, in its own units.
    """

    stretches: Sequence[Stretch]
    over: Sequence[Event]
    carriers: Sequence[Event]
    gain_steps: Sequence[GainStep]
    ongoing: Callable[[], list[tuple[Event, bool]]]
    done: tuple[int, int | None]


class Run(Protocol):
    """One scan of one recording."""

    def steps(self, jobs: int | None) -> Iterator[Step]:
        """Scan the whole recording."""

    def samples(self) -> tuple[Recording, int] | None:
        """The samples that can be read again, and the number of the first; None for a log of sweeps."""

    def result(self) -> ScanResult:
        """The result, once every step has been taken."""
