"""One scale of time and one of frequency for all the recordings of a survey."""

from bisect import bisect_right
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from rfsense.core.errors import InputError
from rfsense.spectrum.scanning.result import Event
from rfsense.spectrum.scanning.steps import Stretch

INCOMPARABLE = (
    "frequencies cannot be compared unless the tuning is known for all recordings and the baseline, or "
    "for none; give `center_frequency` for those that lack it"
)
#: Times in file names are whole seconds, so recordings that are this close follow one another without a break.
_ABUTTING_S = 1.5


class Frame(NamedTuple):
    """How a part of a recording lies in the survey.

    Attributes:
        shift_s: From its own times to those on the survey's clock, as `tuning` is from its offsets to the air.
        watch: Counts the spells of unbroken watching. It is negative where the time before it is unknown.
        recording: Counts the recordings.
    """

    shift_s: float
    tuning: float
    watch: int
    recording: int
    resolution_hz: float
    tick_s: float


class Clock:
    """Places recordings by their times if the first has one. Those without one follow the latest end.

    Attributes:
        zero: The first recording's time, from which the clock counts.
        watched: The seconds for which each set of bands was recorded.
    """

    def __init__(self, on_air: bool | None) -> None:
        self.on_air = on_air
        self.first: Stretch | None = None
        self.zero: datetime | None = None
        self.earliest_s = self.latest_s = 0.0
        self.has_guessed = False
        self.watched: defaultdict[tuple[tuple[float, float], ...], float] = defaultdict(float)
        self._recordings = self._watches = 0
        self._end_s = self._laid_s = 0.0
        self._last: Frame | None = None
        self._starts: list[float] = []
        self._frames: list[Frame] = []

    def check(self, stretches: list[Stretch]) -> None:
        """Refuse stretches whose frequencies cannot be compared with the others."""
        if len({stretch.tuning is not None for stretch in stretches} | ({self.on_air} - {None})) > 1:
            raise InputError(INCOMPARABLE)

    def next_recording(self) -> None:
        """Begin another recording."""
        self._recordings = self._recordings + 1
        self._starts = []
        self._frames = []
        self._laid_s = self.latest_s

    def place(self, stretch: Stretch) -> Frame:
        """Take the recording's next stretch."""
        if self.first is None:
            self.first, self.zero, self.on_air = stretch, stretch.time, stretch.tuning is not None
        own, last = self._frames[-1] if self._frames else None, self._last
        # A time without a zone, as in a log of sweeps, cannot be set against one that has a zone.
        if stretch.time and self.zero and bool(stretch.time.tzinfo) == bool(self.zero.tzinfo):
            shift, sign = (stretch.time - self.zero).total_seconds() - stretch.start_s, 1
            shift = own.shift_s if own and abs(shift - own.shift_s) < 2e-6 else shift
        else:
            shift, sign = (
                (own.shift_s + stretch.lost_s, 1 if own.watch > 0 else -1) if own else (self._laid_s, -1)
            )
            self.has_guessed |= self.zero is not None and not own
        abuts = (
            abs(stretch.start_s + shift - self._end_s) <= (stretch.tick_s / 2 if own else _ABUTTING_S) + 1e-5
        )
        tuning = stretch.tuning or 0.0
        self._watches += not (last and abuts and last.tuning == tuning and (own or min(sign, last.watch) > 0))
        # The time between sweeps is measured anew for each stretch.
        tick = own.tick_s if own and abs(stretch.tick_s - own.tick_s) <= own.tick_s / 2 else stretch.tick_s
        frame = Frame(shift, tuning, sign * self._watches, self._recordings, stretch.resolution_hz, tick)
        if frame != own:
            self._starts.append(stretch.start_s)
            self._frames.append(frame)
        self._last, self._end_s = self._frames[-1], stretch.end_s + shift
        self.earliest_s = min(self.earliest_s, stretch.start_s + shift)
        self.latest_s = max(self.latest_s, self._end_s)
        bands = tuple((tuning + low, tuning + high) for low, high in stretch.bands)
        self.watched[bands] += stretch.end_s - stretch.start_s
        return self._last

    def frame_of(self, event: Event) -> Frame:
        """The frame in which an event of the present recording starts."""
        return self._frames[max(bisect_right(self._starts, event.start_s + 1e-9) - 1, 0)]

    def watched_s(self, frequency: float) -> float:
        """For how long a frequency was recorded."""
        return sum(
            time
            for bands, time in self.watched.items()
            if any(low <= frequency <= high for low, high in bands)
        )

    def time_at(self, seconds: float) -> datetime | None:
        """The time of day at a reading of the clock, if that is known."""
        return self.zero and self.zero + timedelta(seconds=seconds)

    @property
    def past_the_hour_s(self) -> float:
        """How long after a full hour the clock began."""
        if self.zero is None:
            return 0.0
        time = self.zero.astimezone(UTC) if self.zero.tzinfo else self.zero
        return 60 * time.minute + time.second + time.microsecond / 1e6
