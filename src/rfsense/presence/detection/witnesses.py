"""Whether an echo moves by itself or with the radar. A radar that moves takes every other echo along."""

from typing import Literal

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.presence.detection.echoes import LEAKAGE_ZONE, lobe_around, nearby_maximum, profile_peaks
from rfsense.presence.detection.evidence import Evidence
from rfsense.presence.detection.spectrum import HIGHEST_HZ, LOWEST_HZ, Spectrum, to_coefficients, to_series
from rfsense.presence.detection.waveform import circle_centre

#: An echo that only weaker and later ones follow is ``echoed``, and one that nothing bears on is ``alone``.
Testimony = Literal["radar", "itself", "echoed", "alone"]

#: An echo behind the mover and this much weaker may be its multipath, which follows it too.
_MULTIPATH_SHARE, _MULTIPATH_VOTE = 0.25, 0.4
#: An echo that moves turns by this many radians at the breathing rates, and runs this many times along its arc.
_LEAST_TURN, _FEWEST_PASSES = 0.1, 4


def who_moves(
    cell: int, power: Array, movement: Array, followed: Array, noise: tuple[float, float], fixed: bool
) -> Testimony:
    """Let the other echoes vote. One follows if it changes by about the same fraction, and stands if by far less.

    Args:
        cell: Where the movement is strongest.
        power: Each cell's whole power, still and moving.
        movement: The power of each cell's change.
        followed: The part of it that goes with the change in `cell`.
        noise: What noise adds to each of the two.
        fixed: The radar is known to stand still, though its gain and its clock may wander.
    """
    own = lobe_around(movement, cell)
    peaks = profile_peaks(power)
    peaks = peaks[(peaks < own.start) | (peaks >= own.stop)]
    expected = power[peaks] * movement[cell] / power[max(cell - 1, 0) : cell + 2].max()
    is_clear = (expected > 30 * noise[1]) & (power[peaks] > 10 * noise[0])
    peaks, expected = peaks[is_clear], expected[is_clear]
    # An echo without a phase moves on its flanks and hardly at its peak.
    shown = nearby_maximum(nearby_maximum(followed))[peaks] / expected
    follows, stands = (
        (shown > 0.1) & (shown < 8),
        nearby_maximum(movement)[peaks] < 0.1 * expected + 2 * noise[0],
    )
    # Leakage between the antennas stands still in the hand. If it follows, the gain or the clock wanders.
    leakage = peaks <= max(LEAKAGE_ZONE * len(power), 3)
    is_multipath = (peaks > cell) & (power[peaks] < _MULTIPATH_SHARE * power[cell])
    if cell <= LEAKAGE_ZONE * len(power) and movement[cell] < power[cell] / 2:
        is_multipath[:] = False
    against = np.where(is_multipath, _MULTIPATH_VOTE, 1) @ (follows & leakage if fixed else follows)
    standing = np.count_nonzero(stands & ~follows & ~leakage)
    if against >= 1 and against > standing:
        return "radar"
    return "itself" if fixed or standing else "echoed" if against else "alone"


def find_turning(spectrum: Spectrum) -> list[Evidence]:
    """H0: a lone I/Q series drifts. H1: one echo in it moves to and fro while the rest, its witness, stands still.

    Drift of the offset is Gaussian, and drift of the phase turns about zero. An echo keeps to an arc about the rest.
    The test is that of the arc against a straight line, on coefficients that are whitened by what the arc leaves.
    """
    if not spectrum.is_complex:
        return []
    band = spectrum.band(LOWEST_HZ, HIGHEST_HZ)
    series = to_series(spectrum.coefficients[: 2 * band.stop, 0].astype(complex))
    arm = series - (centre := circle_centre(series))
    radius, angle = np.abs(arm), to_coefficients(np.unwrap(np.angle(arm)))[: band.stop]
    path, slow = to_series(angle), to_coefficients(series)[band]
    if (
        angle[band] @ angle[band] < _LEAST_TURN**2
        or np.abs(np.diff(path)).sum() < _FEWEST_PASSES * np.ptp(path)
        or radius.std() > 0.18 * radius.mean()
        or np.mean(np.abs(path - (path.max() + path.min()) / 2) < np.ptp(path) / 4) < 0.1
        or abs(centre) < 0.5 * radius.mean()
    ):
        return []
    across, off_arc = (
        (slow * np.exp(-0.5j * np.angle(slow @ slow))).imag ** 2,
        to_coefficients(radius)[band] ** 2,
    )
    weights = 1 / np.convolve(off_arc + across / 30, np.ones(min(9, len(across))), "same")
    left = min((weights @ off_arc) / (weights @ across), 1)
    # Neighbouring coefficients of steep drift are far from independent, so only one in three counts.
    p_value = special.betainc(len(across) / 6, 1, left)
    return [Evidence("movement", 0, LOWEST_HZ, HIGHEST_HZ, float(np.log(p_value + 1e-300)))]
