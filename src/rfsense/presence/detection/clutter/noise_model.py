"""The model of an empty scene's slow noise. It bounds the test for peaks, and the test for movement rests on it.

In each cell, the power expected at frequency f is the sum of three terms:

    flicker / f  +  drift / f²  +  what is left of motion that was cancelled

Flicker is the receiver's and the room's. It is measured above the breathing rates and in the other cells. Drift is
an echo's own wandering. It is measured above the breathing rates and on the solid echoes, and is a small share of
the echo.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from statistics import median_low
from typing import NamedTuple

import numpy as np

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.detection.clutter.compensation import DRIFT_SHARE, Compensated
from rfsense.presence.detection.clutter.ego_motion import motion_source
from rfsense.presence.detection.features.activity import MANY_CELLS
from rfsense.presence.detection.features.order import median, quantile
from rfsense.presence.detection.features.profile import LEAKAGE_ZONE, local_maxima, nearby_maximum
from rfsense.presence.detection.features.spectrum import HIGHEST_HZ, Spectrum

#: The band of an adult's usual breathing, and the one above all breathing in which noise is measured.
MAIN_BAND_HZ, _UPPER_BAND_HZ = (0.1, 0.7), (1.5, 6)
#: It takes this long to tell slow breathing from drift, and to be sure that a room has no flicker.
SHORTEST_FOR_SLOW_S = 14
#: Real rooms have flicker, up to a 1/f spectrum that meets the noise floor at this frequency. The bound is lower
#: where solid echoes have let the radar's own part of it be cancelled.
_CORNER_HZ, _COMPENSATED_CORNER_HZ = 12.0, 4.0
#: The share of cancelled motion that may be left behind.
_RESIDUE_SHARE = 0.05
#: A level that was measured on other cells or echoes may be this many times higher in the one under test.
_SPREAD = 4
#: Where drift is added to every cell, one cell may have this many times what the quieter ones have.
_UNEVEN = 100
#: A cell's white noise may be this many times the typical cell's without showing it.
_WHITE_MARGIN = 1.3


class Levels(NamedTuple):
    """Each cell's flicker, as power at 1 Hz, and the power of its drift summed over a band."""

    flicker: Array
    drift: Array


@dataclass(frozen=True)
class NoiseModel:
    """The model for one compensated scene.

    Attributes:
        scene: The scene.
        vibration: The power of machines in each cell.
        rigid_motion: The coefficients of a history that separate echoes have in common, where no solid echo was there
            to cancel it; else None.
        has_range: Whether the cells lie at different ranges. If not, there is no bound.
    """

    scene: Compensated
    vibration: Array
    rigid_motion: Array | None
    has_range: bool

    @property
    def is_rigid(self) -> bool:
        """Whether the scene moves as one."""
        return self.rigid_motion is not None

    @property
    def is_white(self) -> bool:
        """Whether the room `seems_white` for long enough to be sure of it."""
        return self.scene.spectrum.duration_s >= SHORTEST_FOR_SLOW_S and self.seems_white

    @cached_property
    def seems_white(self) -> bool:
        """Whether three cells in four have no flicker."""
        spectrum = self.scene.spectrum
        if len(spectrum.floor) < MANY_CELLS:
            return False
        band = spectrum.band(0.05, 0.5)
        left = spectrum.power[band].mean(axis=0)
        before = left + self.scene.removed[band].mean(axis=0)
        return bool(max(float(quantile(left, 0.75)), float(median(before))) < 1.7 * spectrum.typical_floor)

    @cached_property
    def cancelled(self) -> Array:
        """The power of the machines and of the radar's motion that was taken out near each cell."""
        return np.asarray(nearby_maximum(self.scene.removed[2:].sum(axis=0)) + self.vibration)

    @cached_property
    def white(self) -> Array:
        """The white noise that is allowed for. Where the room has flicker, that includes it."""
        spectrum = self.scene.spectrum
        return np.asarray(np.maximum(_WHITE_MARGIN * spectrum.typical_floor, spectrum.floor) * self.is_white)

    @property
    def least_flicker(self) -> float:
        """The flicker that any room may have, unless it `is_white`."""
        corner_hz = _COMPENSATED_CORNER_HZ if self.scene.echoes else _CORNER_HZ
        return corner_hz * self.scene.spectrum.typical_floor

    @cached_property
    def upper_band(self) -> slice:
        """The coefficients above the breathing rates; at a low frame rate, the top quarter."""
        spectrum = self.scene.spectrum
        start = min(spectrum.index(_UPPER_BAND_HZ[0]), len(spectrum.power) * 3 // 4)
        return slice(start, spectrum.index(_UPPER_BAND_HZ[1]))

    @cached_property
    def upper_levels(self) -> tuple[Array, Array]:
        """Each cell's power in the `upper_band`, read as flicker and as a random walk, both as power at 1 Hz."""
        spectrum = self.scene.spectrum
        hz = spectrum.hz[self.upper_band]
        levelled = hz[:, None].astype(np.float32) * spectrum.power[self.upper_band]
        # Clipping keeps a weak machine out.
        levelled = np.minimum(levelled, 12 * median(levelled[:: len(hz) // 48 + 1]))
        weights = np.array([np.ones(len(hz)), hz]) / len(hz)
        flicker, walk = weights.astype(np.float32) @ levelled
        return flicker, walk

    @cached_property
    def detrended_power(self) -> Array:
        """The power of each slow coefficient, without the rigid motion and a straight line through the rest."""
        spectrum = self.scene.spectrum
        coefficients = spectrum.coefficients[: max(self.upper_band.start, spectrum.index(HIGHEST_HZ)) + 1]
        if self.rigid_motion is not None:
            coefficients = coefficients.copy()
            coefficients[1 : 1 + len(self.rigid_motion)] -= self.rigid_motion[: len(coefficients) - 1]
        ramp = _ramp(len(coefficients))
        return squared(coefficients - ramp[:, None] * (ramp @ coefficients))

    @cached_property
    def main_levels(self) -> Levels:
        """The levels in the band of an adult's usual breathing."""
        return self._fit(self.rows(MAIN_BAND_HZ))

    def rows(self, band_hz: tuple[float, float]) -> slice:
        """The coefficients of a band, without the two slowest, which drift rules."""
        spectrum = self.scene.spectrum
        band = spectrum.band(*band_hz)
        return slice(max(band.start, 2), min(band.stop, len(spectrum.power)))

    def levels(self, band_hz: tuple[float, float]) -> Levels:
        """The levels in any band."""
        return self.main_levels if band_hz == MAIN_BAND_HZ else self._fit(self.rows(band_hz))

    def bound(self, cells: Array, hz: Array, widths: Array) -> Array:
        """The most noise in one coefficient of some cells, in bands of so many coefficients around `hz`."""
        if not self.has_range:
            return np.full(len(cells), np.inf)
        flicker, drift = self.main_levels
        bound = self.white[cells] + flicker[cells] / hz + drift[cells] / np.maximum(widths, 4)
        # A radar in the hand can move an echo by any amount.
        return np.where(self.scene.ambiguous[cells], np.inf, bound)

    def _fit(self, rows: slice) -> Levels:
        spectrum = self.scene.spectrum
        hz, floor = spectrum.hz[rows], spectrum.typical_floor
        # What moves nearly every cell is no person, even where it could be cancelled.
        seen = hz @ (self.detrended_power[rows] + self.scene.removed[rows]) / len(hz)
        widespread = float(quantile(seen, 0.25)) if len(seen) >= 8 else 0.0
        own, _ = self.upper_levels
        if self.is_white:
            # There is no flicker but what a cell shows of it above the breathing rates.
            as_flicker = (spectrum.hz[self.upper_band].mean() + 1) * _WHITE_MARGIN * floor
            flicker = 2 * np.maximum(own - as_flicker, 0)
        else:
            # Flicker is seldom exactly 1/f, and the faster breathing rates are where it steepens.
            own = own if hz[0] < 0.5 else 2 * own
            flicker = np.maximum(own, max(self.least_flicker, _SPREAD * widespread))
        added = max(widespread - 2 * hz.mean() * floor, 0) * (1 / hz).sum()
        drift = self._drift(rows, added) + _RESIDUE_SHARE * self.cancelled
        if self.rigid_motion is not None:
            rigid_power = squared(self.rigid_motion[rows.start - 1 : rows.stop - 1]).sum(axis=0)
            drift += DRIFT_SHARE * rigid_power.max()
        return Levels(flicker, drift)

    def _drift(self, rows: slice, added: float) -> Array:
        """Each cell's drift in a band. `added` is the power by which even the quieter cells move."""
        spectrum, power, echoes = self.scene.spectrum, self.detrended_power[rows], self.scene.echoes
        echo_power = nearby_maximum(spectrum.profile)
        walk = self.upper_levels[1] * (spectrum.hz[rows] ** -2).sum()
        if not echoes:
            return np.asarray(np.minimum(walk, DRIFT_SHARE * echo_power))
        over_floor = (power.sum(axis=0) - len(power) * spectrum.floor).tolist()
        typical_share = median_low(max(over_floor[echo.peak], 0) / echo.power for echo in echoes)
        measured = np.maximum(walk, _SPREAD * typical_share * echo_power)
        return np.asarray(np.minimum(measured, DRIFT_SHARE * echo_power + _UNEVEN * added))


def fit_noise(scene: Compensated, vibration: Array, fixed: bool, has_range: bool) -> NoiseModel:
    """The model for a scene in whose cells machines have the power `vibration`."""
    rigid_motion = _rigid_motion(scene.spectrum, bool(scene.echoes), fixed) if has_range else None
    return NoiseModel(scene, vibration, rigid_motion, has_range)


def _rigid_motion(spectrum: Spectrum, is_compensated: bool, fixed: bool) -> Array | None:
    """The slow history of the strongest mover in every cell, if separate echoes follow it.

    This stands in for motion compensation where background subtraction has left no solid echo. A person's multipath
    follows them too, but it comes after them and is weaker.
    """
    band = slice(1, spectrum.index(HIGHEST_HZ) + 1)
    movement, floor = spectrum.power[band].sum(axis=0), spectrum.typical_floor
    cell = int(movement.argmax())
    if movement[cell] < 100 * band.stop * floor:
        return None
    peaks = local_maxima(movement)
    peaks = peaks[movement[peaks] > movement[cell] / 15]
    if not peaks.size:
        return None
    has_nearer = not is_compensated and peaks[0] != cell
    is_shaken = not fixed and (len(peaks) >= 4 or has_nearer)
    is_leakage = cell <= LEAKAGE_ZONE * len(movement) and movement[cell] < spectrum.power[0, cell]
    if not (is_shaken or is_leakage):
        return None
    # One step of the power method turns the cell's history into that of all the cells.
    slow = spectrum.coefficients[band] / movement[cell] ** 0.5
    history = slow @ (slow.conj().T @ slow[:, cell])
    history /= np.linalg.norm(history)
    shares = history.conj() @ spectrum.coefficients[band]
    coherent, noise = squared(shares), (len(slow) * floor, floor)
    # Leakage that the other echoes follow shows a change of gain.
    if not is_shaken and motion_source(cell, spectrum.profile, movement, coherent, noise, False) != "radar":
        return None
    # The scene is rigid if what the history leaves in each cell is no more than an echo's own wandering.
    left = movement - coherent - 2 * len(slow) * spectrum.floor
    return np.outer(history, shares) if left.max() < _SPREAD * DRIFT_SHARE * movement[cell] else None


@lru_cache(maxsize=4)
def _ramp(size: int) -> Array:
    """The cosine transform of a straight line, at unit length."""
    k = np.arange(size)
    ramp = k % 2 / np.maximum(k, 1) ** 2
    return np.asarray(ramp / np.linalg.norm(ramp), np.float32)
