"""When each sweep began and ended, from stamps that are rounded, repeat, pause or step back."""

from datetime import datetime, timedelta

import numpy as np

from rfsense.core.types import Array

#: The latest stamps, from which the usual time between sweeps is learnt.
_REMEMBERED = 256


class Timing:
    """Counts seconds from the first sweep. A sweep lasts from its stamp to the next, unless the log pauses.

    Attributes:
        tick_s: The usual time from one sweep to the next. A lone sweep is taken to last a second.
        end_s: The end of the latest sweep.
    """

    def __init__(self) -> None:
        self.tick_s, self.end_s = 1.0, 0.0
        self.warnings: list[str] = []
        #: The latest stamps as times on this clock, and the stamp at which that clock is zero.
        self._recent: list[float] = []
        self._zero: datetime | None = None
        self._skipped_s = 0.0

    def place(self, stamps: list[datetime]) -> tuple[Array, Array, Array]:
        """The starts and the ends of the next sweeps, and by how much this clock is ahead of their stamps."""
        self._zero = self._zero or stamps[0]
        logged = np.array([(stamp - self._zero).total_seconds() for stamp in stamps])
        seconds = self._without_steps_back(np.concatenate([self._recent, logged + self._skipped_s]))
        starts, ends, is_last = self._spread(seconds)
        known, self._recent = len(self._recent), seconds[-_REMEMBERED:].tolist()
        if known and not is_last[known - 1]:
            starts[known] = self.end_s
        # What was said of earlier sweeps stands, and every sweep lasts some time.
        ends = np.maximum(ends[known:], self.end_s + self.tick_s / 1000 * np.arange(1, len(stamps) + 1))
        starts = np.maximum(starts[known:], np.concatenate([[self.end_s], ends[:-1]]))
        self.end_s = float(ends[-1])
        return starts, ends, seconds[known:] - logged

    def _without_steps_back(self, seconds: Array) -> Array:
        for back in np.flatnonzero(np.diff(seconds) < 0).tolist():
            skip = seconds[back] - seconds[back + 1]
            if skip > 1 + self.tick_s:  # a pause follows, so that no transmission spans the step
                skip += 4 * max(self.tick_s, float(np.median(np.diff(seconds)))) + 2
                self.warnings = [
                    "the log's clock steps back, as at the end of summer time; seconds go on counting"
                ]
            seconds[back + 1 :] += skip
            self._skipped_s += skip
        return seconds

    def _spread(self, seconds: Array) -> tuple[Array, Array, Array]:
        """Learn `tick_s`, and return each sweep's start and end, and whether it is the last before a pause.

        Several sweeps may share a stamp, and are then spread over the time up to the next.
        """
        firsts = np.flatnonzero(np.diff(seconds, prepend=-np.inf) > 0)
        jumps, counts = np.diff(seconds[firsts]), np.diff(firsts, append=len(seconds))
        usual = float(np.median(jumps)) if len(jumps) else 1.0
        is_pause = jumps > 3 * usual + 1  # a stamp may be rounded to a second
        if len(jumps):
            self.tick_s = float(jumps[~is_pause].sum() / counts[:-1][~is_pause].sum())
        elif len(seconds) > 1:
            self.tick_s = 1 / len(seconds)
        lengths = np.append(np.where(is_pause, self.tick_s, jumps / counts[:-1]), self.tick_s).repeat(counts)
        places = np.arange(len(seconds)) - firsts.repeat(counts)
        starts = seconds[firsts].repeat(counts) + lengths * places
        is_last = np.zeros(len(seconds), bool)
        is_last[firsts[1:][is_pause] - 1] = is_last[-1] = True
        return starts, np.where(is_last, starts + lengths, np.roll(starts, -1)), is_last

    def time_at(self, logged_s: float) -> datetime:
        """The time of day, so many seconds after the first stamp."""
        assert self._zero
        return self._zero + timedelta(seconds=logged_s)
