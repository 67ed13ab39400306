"""What the tests for motion report."""

from dataclasses import dataclass

from rfsense.core.types import Array
from rfsense.presence.detection.clutter.ego_motion import MotionSource


@dataclass(frozen=True)
class Mover:
    """An echo that changes fast.

    Attributes:
        windows: The windows of the activity in which it does.
        cells: Its cell in each of those.
        power: Its typical activity there.
        p_value: The chance of so much motion in an empty segment.
        source: Whether the target moves, or the radar.
        crossed: For a walker, flags of the (windows, cells) that they disturb; else None.
    """

    windows: Array
    cells: Array
    power: float
    p_value: float
    source: MotionSource
    crossed: Array | None = None
