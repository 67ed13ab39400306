"""Whether an echo moves by itself or with the radar. A radar that moves takes every other echo along."""

from typing import Literal

import numpy as np

from rfsense.core.types import Array
from rfsense.presence.detection.features.profile import (
    LEAKAGE_ZONE,
    last_leakage_cell,
    lobe_around,
    local_maxima,
    nearby_maximum,
)

#: What moves. It is ``multipath`` if the only echoes that follow may be the target's own later ones, and ``unknown``
#: if no other echo either follows or stands still.
MotionSource = Literal["radar", "target", "multipath", "unknown"]

#: An echo with under this share of the mover's power may be its multipath, and so has only this much of a vote.
MULTIPATH_SHARE, MULTIPATH_VOTE = 0.25, 0.4
#: An echo follows if it changes by between these multiples of what a moving radar would give, in power.
_FOLLOWS = 0.1, 8


def motion_source(
    cell: int, power: Array, movement: Array, coherent: Array, noise: tuple[float, float], fixed: bool
) -> MotionSource:
    """Let the other echoes vote. One follows if it changes by about the same fraction, and stands if by far less.

    Args:
        cell: Where the movement is strongest.
        power: Each cell's whole power, still and moving.
        movement: The power of each cell's change.
        coherent: The part of that which goes with the change in `cell`.
        noise: What noise adds to `movement` and to `coherent`.
        fixed: The radar is known to stand still, though its gain and its clock may wander.
    """
    movement_noise, coherent_noise = noise
    own = lobe_around(movement, cell)
    peaks = local_maxima(power)
    peaks = peaks[(peaks < own.start) | (peaks >= own.stop)]
    expected = power[peaks] * movement[cell] / power[max(cell - 1, 0) : cell + 2].max()
    can_tell = (expected > 30 * coherent_noise) & (power[peaks] > 10 * movement_noise)
    peaks, expected = peaks[can_tell], expected[can_tell]
    # An echo without a phase moves on its flanks and hardly at its peak.
    shown = nearby_maximum(nearby_maximum(coherent))[peaks] / expected
    follows = (shown > _FOLLOWS[0]) & (shown < _FOLLOWS[1])
    stands = nearby_maximum(movement)[peaks] < _FOLLOWS[0] * expected + 2 * movement_noise
    # Leakage between the antennas stands still in the hand. If it follows, the gain or the clock wanders.
    is_leakage = peaks <= last_leakage_cell(len(power))
    mover_is_leakage = cell <= LEAKAGE_ZONE * len(power) and movement[cell] < power[cell] / 2
    may_be_multipath = (
        (peaks > cell) & (power[peaks] < MULTIPATH_SHARE * power[cell]) & (not mover_is_leakage)
    )
    voters = follows & is_leakage if fixed else follows
    following = np.where(may_be_multipath, MULTIPATH_VOTE, 1) @ voters
    standing = np.count_nonzero(stands & ~follows & ~is_leakage)
    if following >= 1 and following > standing:
        return "radar"
    if fixed or standing:
        return "target"
    return "multipath" if following else "unknown"
