"""What each test for breathing reports."""

from dataclasses import dataclass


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
