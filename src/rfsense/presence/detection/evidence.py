"""What each test for breathing reports."""

import math
from dataclasses import dataclass

#: How the false-alarm probability is shared out. Only the line tests use up theirs, and only in white noise.
#: The rhythm test uses its share on a strong echo that sways, where the line tests are blind.
SHARES = {"line": 0.85, "wide line": 0.15, "bump": 0.05, "movement": 0.05, "rhythm": 0.5, "motion": 0.01}


@dataclass(frozen=True)
class Evidence:
    """A test found more in one cell, between two frequencies, than noise explains.

    `log_count` is the log of how many findings this strong the test makes in an empty recording, on average.
    """

    test: str
    cell: int
    low_hz: float
    high_hz: float
    log_count: float

    @property
    def hz(self) -> float:
        """The middle of the band."""
        return (self.low_hz + self.high_hz) / 2

    @property
    def band(self) -> tuple[float, float]:
        """Both ends of the band."""
        return self.low_hz, self.high_hz

    @property
    def p_value(self) -> float:
        """The chance that an empty recording gives evidence this strong, from any test."""
        return -math.expm1(-math.exp(max(self.log_count, -690)) / SHARES[self.test])
