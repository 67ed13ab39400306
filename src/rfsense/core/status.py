"""The verdict of a job, in the words that scripts compare it with."""

from enum import StrEnum


class Status(StrEnum):
    """A result's answer. Each member is its word: ``result.status == "not-detected"`` holds.

    A job that detects answers `DETECTED` (`OCCUPIED` for a band), `NOT_DETECTED` or `CANNOT_TELL`. One that
    identifies answers `KNOWN`, `UNSURE`, `UNKNOWN` or `NO_SIGNAL`.

    >>> Status.of(False, conclusive=False), Status.OCCUPIED.present
    ('cannot-tell', True)
    """

    DETECTED = "detected"
    OCCUPIED = "occupied"
    NOT_DETECTED = "not-detected"
    CANNOT_TELL = "cannot-tell"
    KNOWN = "known"
    UNSURE = "unsure"
    UNKNOWN = "unknown"
    NO_SIGNAL = "no-signal"

    def __repr__(self) -> str:
        return repr(self.value)

    @classmethod
    def of(cls, detected: bool, *, conclusive: bool, found: "Status | None" = None) -> "Status":
        """The verdict of a detection job.

        Args:
            detected: Whether there is more than false alarms would explain.
            conclusive: Whether all of the input was judged, by a test that a signal would have passed.
            found: The job's word for a detection; `DETECTED` by default.

        Returns:
            `found` for a detection. Without one, `NOT_DETECTED` if the test was conclusive, else `CANNOT_TELL`.
        """
        if detected:
            return found or cls.DETECTED
        return cls.NOT_DETECTED if conclusive else cls.CANNOT_TELL

    @property
    def present(self) -> bool | None:
        """Whether something is there; None if the job cannot tell."""
        if self is Status.CANNOT_TELL:
            return None
        return self not in (Status.NOT_DETECTED, Status.NO_SIGNAL)
