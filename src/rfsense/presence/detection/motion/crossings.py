"""Cells that an echo only passes through. Pacing gives them a rhythm, which is not that of breathing."""

from rfsense.presence.detection.features.iq import is_on_circle, robust_variance
from rfsense.presence.detection.segment import Segment


def is_only_crossed(segment: Segment, cell: int) -> bool:
    """Whether a cell is mostly empty, and now and then changes fast."""
    activity, series = segment.activity, segment.cells.moving[:, cell]
    if series.dtype.kind != "c" or not segment.front_end.has_range:
        return False
    variance = activity.variance[cell]
    if activity.profile[cell] < max(0.6 * variance, 2 * segment.noise):
        return False
    # Where a walker is known to cross, the cell may hold someone far weaker between the crossings.
    negligible = 0 if segment.walker else 0.1 * variance
    is_mostly_empty = robust_variance(series) < max(negligible, 1.5 * segment.noise)
    # A deep breath with a long rest is mostly still too, but it keeps to a circle.
    return bool(is_mostly_empty and not is_on_circle(series))
