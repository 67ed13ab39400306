"""Common-mode change: one history that most cells carry, as hum and added drift do and no echo does."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rfsense.core.series import squared
from rfsense.presence.detection.features.spectrum import Spectrum
from rfsense.presence.detection.segment import Segment
from rfsense.presence.sensors.hum import UNEVEN_SPREAD, Sharing, sharing
from rfsense.presence.sensors.steadiness import is_steady

#: A cell carries a history that explains this share of its slow movement.
_CARRIES = 0.3
#: An echo's profile has at least this correlation from one cell to the next.
_LEAST_SMOOTHNESS = 0.4
#: Hum that is too faint for single cells shows in sums of this many.
_SUMMED_CELLS = 5
_NOISE_ROWS = 64


def is_common_mode(segment: Segment, cell: int, hz: float | None) -> bool:
    """Whether most cells carry a cell's history, and it is too rough in range, or too steady at `hz`, for a chest's."""
    if not segment.front_end.has_range:
        return False
    rows = slice(1, segment.breathing_band.stop)
    history = segment.coefficients[rows, cell]
    profile = history.conj() @ segment.coefficients[rows] / np.linalg.norm(history)
    power = squared(profile)
    carried = power * (power > _CARRIES * segment.power[rows].sum(axis=0))
    if not sharing(carried, np.full(len(power), segment.coefficient_noise), UNEVEN_SPREAD):
        return False
    if abs(np.vdot(profile[1:], profile[:-1])) < _LEAST_SMOOTHNESS * power.sum():
        return True
    return hz is not None and is_steady(segment.cells.moving[:, cell], segment.frame_rate, hz)


def sharing_of_peak(spectrum: Spectrum, band: slice, cells: slice) -> Sharing | None:
    """How clearly most cells carry the history that some `cells` have in a `band` of coefficients, if they do."""
    rows = spectrum.coefficients[band]
    history = rows[:, cells].mean(axis=1)
    # The first row is each cell's share of the history. The others hold noise only.
    rows = np.vstack([history.conj() @ rows / np.linalg.norm(history), spectrum.coefficients[-_NOISE_ROWS:]])
    power = squared(rows)
    found = sharing(power[0], power[1:].mean(axis=0))
    if found or rows.shape[1] < _SUMMED_CELLS:
        return found
    power = squared(sliding_window_view(rows, _SUMMED_CELLS, axis=1).sum(axis=2))
    return sharing(power[0], power[1:].mean(axis=0))
