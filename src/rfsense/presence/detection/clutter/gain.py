"""The receiver's gain: a factor by which all echoes change together, whatever its rhythm.

Each still echo is a witness. The log of its size is the gain's, plus noise and any change of its own. Shake and drift
turn an echo, but hardly change its size. A person changes only the echoes that they overlap, and each by a different
share. So the gain is the witnesses' weighted mean, in which one counts for little at the frequencies where it changes
by itself. If the others follow the chief witness one to one, the frames are divided by that mean.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.detection.clutter.ego_motion import MULTIPATH_SHARE
from rfsense.presence.detection.features.order import median
from rfsense.presence.detection.features.profile import last_leakage_cell, lobe_around, local_maxima
from rfsense.presence.detection.features.spectrum import (
    LOWEST_HZ,
    REAL_MEDIAN,
    to_coefficients,
    to_series,
    upper_level,
)
from rfsense.presence.detection.vitals.tracking import clearest_rhythm
from rfsense.presence.detection.vitals.waveform import read_waveforms
from rfsense.presence.sensors.cells import Cells

_MOST_WITNESSES, _SAMPLED_FRAMES = 8, 64
#: A witness's still part has this many times the power of its changes, which allows steps of 9 dB, and of the noise.
_LEAST_STILL, _LEAST_SNR = 4, 10
#: A size counts as at least this share of its mean. Near zero, its log would be mostly noise.
_DEEPEST = 0.4
#: Spectra are smoothed over this many coefficients. Noise then exceeds this many times its mean once in 25,000.
_SMOOTHING, _OVER_NOISE = 9, 4
#: Witnesses follow if their slope is so many standard errors over zero, and within as many, or this much, of one.
_ERRORS, _MISMATCH = 3, 0.2


@dataclass(frozen=True)
class _Regression:
    """Regression on the coefficients of a `history`. A slope is the sum of a witness's own under the `weights`."""

    history: Array
    weights: Array

    def slope(self, witnesses: Array) -> tuple[float, float]:
        """The slope that some (coefficients, witnesses) have together, and its standard error."""
        slopes = self.weights @ witnesses
        variances = self.weights**2 @ _smoothed((witnesses - np.outer(self.history, slopes)) ** 2) + 1e-12
        return float(np.average(slopes, weights=1 / variances)), float((1 / variances).sum() ** -0.5)

    def is_followed_by(self, witnesses: Array) -> bool:
        """Whether there are witnesses, and their slope is one."""
        if not witnesses.size:
            return False
        slope, error = self.slope(witnesses)
        return slope > _ERRORS * error and abs(slope - 1) < max(_ERRORS * error, _MISMATCH)


def with_steady_gain(cells: Cells, frame_rate: float) -> Cells:
    """The cells divided by the gain that their echoes share, if it changes at the breathing rates or faster."""
    peaks, lobes = _witnesses(cells)
    if not lobes:
        return cells
    duration_s = len(cells.moving) / frame_rate
    energies = np.array([squared(cells.still[lobe]).sum() for lobe in lobes])
    ratios = (
        1 + np.column_stack([cells.moving[:, lobe] @ cells.still[lobe].conj() for lobe in lobes]) / energies
    )
    levels = _log_coefficients(np.abs(ratios))
    # A gain that jumps raises the strong witnesses' spectra at every frequency, so the least estimate is taken.
    noise = (upper_level(levels**2) * energies).min() / REAL_MEDIAN / energies + 1e-30
    errors = noise + _own_changes(levels, noise)
    precision = (1 / errors).sum(axis=1)
    gain = (levels / errors).sum(axis=1) / precision
    is_fast = np.arange(len(gain)) >= 2 * 0.7 * LOWEST_HZ * duration_s
    if not (changes := is_fast & (_smoothed(gain**2 * precision) > _OVER_NOISE)).any():
        return cells
    chief = int(errors[changes].sum(axis=0).argmin())
    history = levels[:, chief]
    # The chief alone picks the coefficients for the test. The mean would pick those in which others agree by chance.
    is_shown = is_fast & (_smoothed(history**2) > _OVER_NOISE * noise[chief])
    if (energy := (history[is_shown] ** 2 - noise[chief]).sum()) <= 0:
        return cells
    on_chief = _Regression(history, history * is_shown / energy)
    others, floor = np.delete(levels, chief, axis=1), _noise_level(cells)
    # Noise that arises after the amplifier does not follow its gain, so the noise can only confirm.
    if not (on_chief.is_followed_by(others) or on_chief.is_followed_by(np.hstack([others, floor]))):
        return cells
    may_be_chest = _may_be_multipath(cells, peaks) and not on_chief.is_followed_by(floor)
    return replace(
        # A chest's phase goes with its size too, and is then all that is left to find it by.
        _divided(cells, to_series(gain) * (1 if may_be_chest else _with_phase(on_chief, ratios))),
        gain_witness=lobes[chief],
        gain_may_be_chest=may_be_chest and _has_rhythm(gain, duration_s),
    )


def _witnesses(cells: Cells) -> tuple[Array, list[slice]]:
    """The peaks and lobes of the strongest echoes that are mostly still, in order of range."""
    step = max(len(cells.moving) // _SAMPLED_FRAMES, 1)
    noise = median(squared(cells.moving[1::step] - cells.moving[:-1:step]).mean(axis=0)) / 2
    still, moving = squared(cells.still), squared(cells.moving[::step]).mean(axis=0)
    peaks = local_maxima(still)
    peaks = peaks[still[peaks] > np.maximum(_LEAST_STILL * moving[peaks], _LEAST_SNR * noise)]
    peaks = np.sort(peaks[np.argsort(-still[peaks])[:_MOST_WITNESSES]])
    return peaks, [lobe_around(still, peak) for peak in peaks]


def _log_coefficients(sizes: Array) -> Array:
    """The cosine transform of the log of some (frames, sizes), without its mean."""
    coefficients = to_coefficients(
        np.log(np.maximum(sizes, _DEEPEST * sizes.mean(axis=0) + 1e-30), dtype=float)
    )
    coefficients[0] = 0
    return coefficients


def _smoothed(power: Array) -> Array:
    return np.asarray(ndimage.convolve1d(power, np.full(_SMOOTHING, 1 / _SMOOTHING), axis=0))


def _own_changes(levels: Array, noise: Array) -> Array:
    """The power by which each witness differs from a steadier one beyond their noise, as (coefficients, witnesses)."""
    change = _smoothed(levels**2) - noise
    apart = _smoothed((levels[:, :, None] - levels[:, None]) ** 2)
    is_own = (apart > _OVER_NOISE * (noise[:, None] + noise)) & (change[:, :, None] > change[:, None])
    return np.asarray((apart * is_own).max(axis=2))


def _noise_level(cells: Cells) -> Array:
    """One more witness, as (coefficients, 1): the change from frame to frame in the weaker half of the cells."""
    power = squared(cells.still) + squared(cells.moving).mean(axis=0)
    quiet = cells.moving[:, power <= median(power)]
    steps = squared(np.diff(quiet, axis=0)).mean(axis=1, keepdims=True)
    return _log_coefficients(np.sqrt(np.vstack([steps[:1], steps]) + np.vstack([steps, steps[-1:]])))


def _with_phase(on_chief: _Regression, ratios: Array) -> complex:
    """The factor that makes the log of the gain complex: an amplifier may shift the phase in step with it."""
    if ratios.dtype.kind != "c":
        return 1
    turn, error = on_chief.slope(to_coefficients(np.angle(ratios)))
    # Drift and shake turn all witnesses alike, so together they know no more than one does.
    return 1 + 1j * turn if abs(turn) > _ERRORS * error * ratios.shape[1] ** 0.5 else 1


def _may_be_multipath(cells: Cells, peaks: Array) -> bool:
    """Whether the first witness is no leakage, and all others are so much weaker that they may be its multipath."""
    first, *later = squared(cells.still[peaks])
    is_leakage = peaks[0] <= last_leakage_cell(len(cells.still))
    return bool(not is_leakage and max(later, default=0) < MULTIPATH_SHARE * first)


def _has_rhythm(coefficients: Array, duration_s: float) -> bool:
    readings = read_waveforms(coefficients[:, None], duration_s)
    rhythm = clearest_rhythm(readings)
    return rhythm is not None and rhythm.is_countable


def _divided(cells: Cells, log_gain: Array) -> Cells:
    change = np.expm1(-log_gain).astype(cells.moving.dtype)[:, None]
    moving = cells.moving + change * (cells.moving + cells.still.astype(cells.moving.dtype))
    shift = moving.mean(axis=0)
    return replace(cells, moving=moving - shift, still=cells.still + shift)
