"""A receiver that is not locked to its transmitter turns all echoes together: steadily, or at random.

Then no echo stands still, and each would pass for a mover. The leakage shows the turn, and it is undone.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.detection.clutter.references import may_be_solid
from rfsense.presence.detection.features.profile import between_valleys, last_leakage_cell
from rfsense.presence.detection.features.spectrum import HIGHEST_HZ, LOWEST_HZ, to_coefficients, to_series
from rfsense.presence.sensors.cells import Cells

_SAMPLED_FRAMES = 64
#: The chance that an oscillator's steps are taken for a chest's.
_MISTAKEN = 1e-3


def with_locked_carrier(cells: Cells, frame_rate: float) -> Cells:
    """The cells with the leakage's phase turned back, if no echo stood still before and separate ones do after."""
    if cells.moving.dtype.kind != "c":
        return cells
    sampled = cells.moving[:: max(len(cells.moving) // _SAMPLED_FRAMES, 1)]
    power = squared(sampled + cells.still).mean(axis=0)
    if (squared(cells.still) > power / 2).any():
        return cells
    leakage = int(power[: last_leakage_cell(len(power)) + 1].argmax())
    history = cells.moving[:, leakage] + cells.still[leakage]
    if not may_be_solid(history):
        return cells
    turn = np.exp(-1j * _oscillator_phase(history.astype(complex), frame_rate))
    frames = (cells.moving + cells.still) * turn[:, None]
    still = frames.mean(axis=0)
    is_still = squared(still) > power / 2
    if not is_still[leakage]:
        return cells
    is_still[between_valleys(power, leakage)] = False
    if not is_still.any():
        return cells
    return replace(cells, moving=(frames - still).astype(np.complex64), still=still)


def _oscillator_phase(history: Array, frame_rate: float) -> Array:
    """The part of the leakage's phase that is the oscillator's.

    An oscillator's steps are independent about a slowly changing offset, so their spectrum is level. If they are larger
    at the breathing rates, the echo may be a chest near the antennas, and only what is slower is put down to it.
    The same holds at a frame rate that leaves no band above the breathing rates to compare them with.
    """
    turns = history[1:] * history[:-1].conj()
    offset = np.angle(turns.sum())
    coefficients = to_coefficients(np.angle(turns * np.exp(-1j * offset)))
    per_hz = 2 * len(turns) / frame_rate
    first = max(int(0.7 * LOWEST_HZ * per_hz), 1)
    split = round(HIGHEST_HZ * per_hz)
    breathing, above = coefficients[first:split] ** 2, coefficients[split : 2 * split] ** 2
    if len(above) < split or (
        breathing.mean() > special.fdtri(len(breathing), len(above), 1 - _MISTAKEN) * above.mean()
    ):
        coefficients[first:] = 0
    return np.cumsum(np.r_[np.angle(history[0]), offset + to_series(coefficients)])
