"""The model of an empty scene's slow noise, against which a few uneven breaths are tested.

In each cell, the power expected at frequency f is the sum of three terms:

    flicker / f  +  drift / f²  +  what is left of motion that was cancelled

Flicker is the receiver's and the room's. It is measured above the breathing rates and in the other cells. Drift is
an echo's own wandering. It is measured above the breathing rates and on the solid echoes, and is a small share of
the echo.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from rfsense.core.types import Array
from rfsense.presence.detection.echoes import LEAKAGE_ZONE, nearby_maximum, profile_peaks
from rfsense.presence.detection.spectrum import HIGHEST_HZ, Spectrum, middle
from rfsense.presence.detection.steadying import DRIFT_SHARE, Steadied
from rfsense.presence.detection.witnesses import who_moves
from rfsense.signals.series import squared

#: Real rooms stir faintly and without rhythm: up to a 1/f spectrum that meets the noise floor here.
#: The bound is lower where solid echoes have let the radar's own part of it be cancelled.
_FAINT_HZ = {False: 12.0, True: 4.0}
_SHORTEST_FOR_QUIET_S = 14
#: The share of cancelled motion that may be left behind.
_LEFT_BEHIND_SHARE = 0.05
#: A level that was measured on other cells or echoes may be this many times higher in the one under test.
_SPREAD = 4
#: Where drift is added to every cell, one cell may have this many times what the calmer ones have.
_UNEVEN = 100


@dataclass(frozen=True)
class SlowNoise:
    """The model for one steadied scene.

    `shaking` is the power of machines in each cell. `shared` holds the coefficients of a history that separate
    echoes have in common, where no solid echo was there to cancel it.
    """

    scene: Steadied
    shaking: Array
    shared: Array | None
    has_range: bool
    #: For a sensor without range, whether its still part may wander smoothly as well as in a random walk.
    wanders: bool = True

    @property
    def is_rigid(self) -> bool:
        """Whether the scene moves as one."""
        return self.shared is not None

    @property
    def faint(self) -> float:
        """The least flicker, as power at 1 Hz."""
        return (
            0.5 if self.is_quiet else _FAINT_HZ[bool(self.scene.echoes)]
        ) * self.scene.spectrum.typical_floor

    @cached_property
    def is_quiet(self) -> bool:
        """Whether the recording is long enough to show that three cells in four do not stir at all."""
        spectrum = self.scene.spectrum
        if not self.has_range or spectrum.duration_s < _SHORTEST_FOR_QUIET_S or len(spectrum.floor) < 16:
            return False
        band = spectrum.band(0.05, 0.5)
        slow = (spectrum.power[band] + self.scene.removed[band]).mean(axis=0)
        return bool(np.sort(slow)[len(slow) * 3 // 4] < 1.7 * spectrum.typical_floor)

    @property
    def freedom(self) -> int:
        """The degrees of freedom of the fitted levels."""
        return min(self._above.stop - self._above.start, 100)

    @cached_property
    def cancelled(self) -> Array:
        """The power of the machines and of the radar's motion that was taken out near each cell."""
        return np.asarray(nearby_maximum(self.scene.removed[2:].sum(axis=0)) + self.shaking)

    def excess(self, band: slice) -> Array:
        """Each cell's power in a band of coefficients over what is expected, weighted to level the flicker."""
        spectrum, hz, power = self.scene.spectrum, self._hz[band], self._power[band]
        seen = hz @ power / len(hz)
        # What stirred nearly every cell is no person, even where it could be cancelled.
        stirred = np.sort(seen + hz @ self.scene.removed[band] / len(hz))[len(seen) // 4] * (len(seen) >= 8)
        stirred *= self.has_range
        # Flicker is seldom exactly 1/f, and the upper band is where it steepens.
        flicker = np.maximum(
            self._faster.mean(axis=0) * (1 if hz[0] < 0.5 else 2), max(self.faint, _SPREAD * stirred)
        )
        if self.is_quiet:
            # There is no flicker but what a cell shows of it above the breathing rates.
            white = 1.3 * spectrum.typical_floor
            own = self._faster.mean(axis=0) - self._hz[self._above].mean() * white
            flicker = hz.mean() * np.maximum(white, spectrum.floor) + np.maximum(2 * own - 2 * white, 0)
        # The other terms are powers in the whole band, which are taken to have the spectrum that is seen.
        per_power = seen / (power.sum(axis=0) + 1e-30)
        drift = self._drift(band, max(stirred - 2 * hz.mean() * spectrum.typical_floor, 0) * (1 / hz).sum())
        left = _LEFT_BEHIND_SHARE * self.cancelled
        if self.shared is not None:
            left = left + DRIFT_SHARE * squared(self.shared[band.start - 1 : band.stop - 1]).sum(axis=0).max()
        return np.asarray(seen / (flicker + per_power * (drift + left)))

    def _drift(self, band: slice, everywhere: float) -> Array:
        """Each cell's drift in a band. `everywhere` is the power by which even the calmer cells are stirred."""
        spectrum, power, echoes = self.scene.spectrum, self._power[band], self.scene.echoes
        echo = nearby_maximum(spectrum.profile)
        walk = self._hz[self._above] @ self._faster / len(self._faster) * (self._hz[band] ** -2).sum()
        if not self.has_range:
            # Without other echoes to compare with, either kind of drift may be there.
            return np.asarray(self.wanders * DRIFT_SHARE * echo + walk)
        if not echoes:
            return np.asarray(np.minimum(walk, DRIFT_SHARE * echo))
        unrest = sorted(max((power[:, e.peak] - spectrum.floor[e.peak]).sum(), 0) / e.power for e in echoes)
        measured = np.maximum(walk, _SPREAD * unrest[(len(unrest) - 1) // 2] * echo)
        return np.asarray(np.minimum(measured, DRIFT_SHARE * echo + _UNEVEN * everywhere))

    @cached_property
    def _hz(self) -> Array:
        return np.arange(len(self.scene.spectrum.power)) / (2 * self.scene.spectrum.duration_s)

    @cached_property
    def _above(self) -> slice:
        spectrum = self.scene.spectrum
        return slice(min(spectrum.index(1.5), len(spectrum.power) * 3 // 4), spectrum.index(6))

    @cached_property
    def _power(self) -> Array:
        """The power of each coefficient, without the shared history and a straight line through the rest."""
        coefficients = self.scene.spectrum.coefficients.copy()
        if self.shared is not None:
            coefficients[1 : 1 + len(self.shared)] -= self.shared
        ramp = _ramp(len(coefficients))
        return squared(coefficients - ramp[:, None] * (ramp @ coefficients))

    @cached_property
    def _faster(self) -> Array:
        """Power times frequency above the breathing rates, clipped to keep a weak machine out."""
        level = self._hz[self._above, None] * self._power[self._above]
        return np.asarray(np.minimum(level, 12 * middle(level)))


def fit_noise(scene: Steadied, shaking: Array, fixed: bool, has_range: bool) -> SlowNoise:
    """The model for a scene in which machines have the power `shaking`."""
    shared = _shared_history(scene.spectrum, bool(scene.echoes), fixed) if has_range else None
    return SlowNoise(scene, shaking, shared, has_range)


def _shared_history(spectrum: Spectrum, is_steadied: bool, fixed: bool) -> Array | None:
    """The slow history of the strongest mover in every cell, if separate echoes follow it.

    This stands in for `steadying` where background subtraction has left no solid echo. A person's multipath
    follows them too, but it comes after them and is weaker.
    """
    band = slice(1, spectrum.index(HIGHEST_HZ) + 1)
    total = spectrum.power[band].sum(axis=0)
    strongest = int(total.argmax())
    if total[strongest] < 100 * band.stop * spectrum.typical_floor:
        return None
    peaks = profile_peaks(total)
    peaks = peaks[total[peaks] > total[strongest] / 15]
    if not peaks.size:
        return None
    is_shaken = not fixed and (len(peaks) >= 4 or not (is_steadied or peaks[0] == strongest))
    is_leakage = strongest <= LEAKAGE_ZONE * len(total) and total[strongest] < spectrum.power[0, strongest]
    if not (is_shaken or is_leakage):
        return None
    slow = spectrum.coefficients[band] / total[strongest] ** 0.5
    history = slow @ (slow.conj().T @ slow[:, strongest])
    history /= np.linalg.norm(history)
    shares = history.conj() @ spectrum.coefficients[band]
    # Leakage that the other echoes follow shows a change of gain.
    noise = len(slow) * spectrum.typical_floor, spectrum.typical_floor
    if (
        not is_shaken
        and who_moves(strongest, spectrum.profile, total, squared(shares), noise, False) != "radar"
    ):
        return None
    # The scene is rigid if what the history leaves in each cell is no more than an echo's own wandering.
    left = total - squared(shares) - 2 * len(slow) * spectrum.floor
    return np.outer(history, shares) if left.max() < _SPREAD * DRIFT_SHARE * total[strongest] else None


@lru_cache(maxsize=4)
def _ramp(size: int) -> Array:
    """The cosine transform of a straight line, at unit length."""
    k = np.arange(size)
    ramp = k % 2 / np.maximum(k, 1) ** 2
    return np.asarray(ramp / np.linalg.norm(ramp), np.float32)
