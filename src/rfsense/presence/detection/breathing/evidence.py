"""What each test for weak breathing reports."""

import math
from dataclasses import dataclass
from functools import cached_property

from rfsense.presence.detection.budget import LEAST_LOG, SHARES


@dataclass(frozen=True)
class Evidence:
    """A test found more in one cell, between two frequencies, than noise explains.

    Attributes:
        test: Its name in `SHARES`.
        cell: Where.
        low_hz: The lower end of the band.
        high_hz: The upper end.
        log_count: The log of how many findings this strong the test makes in an empty recording, on average.
        is_peak: Whether it stands over the neighbouring frequencies, and so has a rate.
        leaves_doubt: Whether white noise would not give it, and drift seldom would. Then the scene is not known to be
            empty, even if it is not significant.
    """

    test: str
    cell: int
    low_hz: float
    high_hz: float
    log_count: float
    is_peak: bool = False
    leaves_doubt: bool = False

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
        return -math.expm1(-math.exp(max(self.log_count, LEAST_LOG)) / SHARES[self.test])
