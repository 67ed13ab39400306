"""What each test for breathing reports."""

import math
from dataclasses import dataclass
from functools import cached_property

#: How the false-alarm probability is shared out. The shares add up to more than one, since no scene uses them all:
#: lines and bands do in white noise, where they overlap, and the rhythm does on a strong echo that sways.
SHARES = {"line": 0.9, "band": 0.5, "movement": 0.05, "rhythm": 0.5, "motion": 0.1}
SHARES |= {"wide line": 0.15, "wide band": 0.05}
#: What may be a person, and has a p-value under this, is never called nobody.
NEAR_MISS = 0.05


@dataclass(frozen=True)
class Evidence:
    """A test found more in one cell, between two frequencies, than noise explains.

    `log_count` is the log of how many findings this strong the test makes in an empty recording, on average.
    It `is_peak` if it stands over the neighbouring frequencies, and so has a rate. It `is_suspect` if it rises
    from them as drift seldom does, and white noise would not give it: then the scene is not known to be empty.
    """

    test: str
    cell: int
    low_hz: float
    high_hz: float
    log_count: float
    is_peak: bool = False
    is_suspect: bool = False

    @property
    def hz(self) -> float:
        """The middle of the band."""
        return (self.low_hz + self.high_hz) / 2

    @property
    def band(self) -> tuple[float, float]:
        """Both ends of the band."""
        return self.low_hz, self.high_hz

    @cached_property
    def p_value(self) -> float:
        """The chance that an empty recording gives evidence this strong, from any test."""
        return -math.expm1(-math.exp(max(self.log_count, -690)) / SHARES[self.test])
