"""The model of an empty scene's slow noise, which bounds the tests for peaks and is itself the test for movement.

In each cell, the power expected at frequency f is the sum of three terms:

    flicker / f  +  drift / f²  +  what is left of motion that was cancelled

Flicker is the receiver's and the room's. It is measured above the breathing rates and in the other cells. Drift is
an echo's own wandering. It is measured above the breathing rates and on the solid echoes, and is a small share of
the echo.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.presence.detection.echoes import LEAKAGE_ZONE, nearby_maximum, profile_peaks
from rfsense.presence.detection.evidence import SHARES, Evidence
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
#: The weakest breathing is stated for 15 a minute. Uneven breaths put some of their power outside the band.
_TYPICAL_HZ, _WEAKEST_MARGIN = 0.25, 2
_BANDS_HZ = ((0.1, 0.7), (0.7, HIGHEST_HZ))
#: One more, for recordings long enough to tell slow breathing from drift.
_SLOW_BAND_HZ = 0.08, 0.35
#: Movement is of no interest unless it is this many times what is allowed, and restless far over the noise.
_LEAST_RATIO, _RESTLESS = 2, 1000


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

    @property
    def is_rigid(self) -> bool:
        """Whether the scene moves as one."""
        return self.shared is not None

    @property
    def is_quiet(self) -> bool:
        """Whether the room `seems_quiet` for long enough to be sure of it."""
        return self.scene.spectrum.duration_s >= _SHORTEST_FOR_QUIET_S and self.seems_quiet

    @cached_property
    def seems_quiet(self) -> bool:
        """Whether three cells in four do not stir at all."""
        spectrum = self.scene.spectrum
        if len(spectrum.floor) < 16:
            return False
        band = spectrum.band(0.05, 0.5)
        left = spectrum.power[band].mean(axis=0)
        level = max(np.sort(left)[len(left) * 3 // 4], middle(left + self.scene.removed[band].mean(axis=0)))
        return bool(level < 1.7 * spectrum.typical_floor)

    @cached_property
    def cancelled(self) -> Array:
        """The power of the machines and of the radar's motion that was taken out near each cell."""
        return np.asarray(nearby_maximum(self.scene.removed[2:].sum(axis=0)) + self.shaking)

    def bound(self, cells: Array, hz: Array, widths: Array) -> Array:
        """The most noise in one coefficient of some cells, in bands of so many coefficients around `hz`."""
        if not self.has_range:
            return np.full(len(cells), np.inf)
        flicker, drift = self._usual
        bound = self._white[cells] + flicker[cells] / hz + drift[cells] / np.maximum(widths, 4)
        # A radar in the hand can move an echo by any amount.
        return np.where(self.scene.suspect[cells], np.inf, bound)

    def find_movement(self, searched: Array) -> list[Evidence]:
        """H0: a cell moves no more than the model allows. H1: it does, with or without a rhythm."""
        spectrum = self.scene.spectrum
        searched = searched & ~(self.scene.suspect | self.scene.blind)
        bands = [band for band in _BANDS_HZ if spectrum.index(2 * band[1]) < len(spectrum.power)]
        if self.scene.echoes and spectrum.duration_s >= _SHORTEST_FOR_QUIET_S:
            bands.append(_SLOW_BAND_HZ)
        least = 2 * spectrum.typical_floor if self.is_quiet else 2 * self._faint
        if not bands or spectrum.power[2 : spectrum.index(HIGHEST_HZ) + 1, searched].max(initial=0) < least:
            return []
        found = []
        for band in bands:
            part = self._part(band)
            ratio = self._excess(part)
            (cells,) = (searched & (ratio > _LEAST_RATIO)).nonzero()
            if not cells.size:
                continue
            tails = special.fdtrc(*self._freedoms(part), ratio[cells].astype(float))
            log_counts = np.log(np.maximum(tails, 1e-300) * len(bands) * np.count_nonzero(searched))
            found += [
                Evidence("movement", cell, *band, log_count)
                for cell, log_count in zip(cells.tolist(), log_counts.tolist(), strict=True)
                if log_count < math.log(SHARES["movement"])
            ]
        return found

    def weakest(self, searched: Array, pfa: float) -> float:
        """The power of the movement that `find_movement` shows nine times in ten, in three cells of four."""
        part = self._part(_BANDS_HZ[0])
        flicker, drift = self._usual
        allowed = (part.stop - part.start) * (self._white + flicker / _TYPICAL_HZ) + drift
        tail = pfa * SHARES["movement"] / (3 * np.count_nonzero(searched))
        ratio = 1 / special.fdtri(*self._freedoms(part)[::-1], tail)
        return float(
            _WEAKEST_MARGIN * ratio * np.sort(allowed[searched])[np.count_nonzero(searched) * 3 // 4]
        )

    def is_restless(self, searched: Array) -> bool:
        """Whether one place moves far more than anything explains, however little that looks like breathing."""
        scene = self.scene
        if not self.has_range:
            # Without other echoes, only a random walk is known to be drift. It shows below and above the band too.
            part, slower = self._part((0.15, 0.5)), slice(1, scene.spectrum.index(0.15))
            power, floor = scene.spectrum.power, scene.spectrum.floor
            above = self._faster[1]
            below = self._hz[slower] ** 2 @ power[slower] / max(slower.stop - 1, 1)
            walk = np.minimum(3 * above, 5 * below) * (self._hz[part] ** -2).mean()
            return bool(
                (power[part].mean(axis=0) > walk + floor * (1 + 7 / (part.stop - part.start) ** 0.5)).any()
            )
        slow = scene.spectrum.power[2 : scene.spectrum.index(HIGHEST_HZ) + 1]
        movement = slow.sum(axis=0) * (searched & ~(scene.suspect | scene.blind))
        if movement.max() < _RESTLESS * len(slow) * scene.spectrum.typical_floor:
            return False
        cell = movement.argmax()
        elsewhere = 100 * np.sort(slow.sum(axis=0))[len(movement) // 4]
        echo = 0.2 * nearby_maximum(scene.spectrum.profile)[cell]
        return not self.is_rigid and bool(movement[cell] > max(self.cancelled[cell], elsewhere, echo))

    def _part(self, band: tuple[float, float]) -> slice:
        spectrum = self.scene.spectrum
        return slice(max(spectrum.index(band[0]), 2), min(spectrum.index(band[1]) + 1, len(spectrum.power)))

    def _freedoms(self, part: slice) -> tuple[int, int]:
        """The degrees of freedom of the power in a band, and of the fitted levels."""
        return min(part.stop - part.start, 20), min(self._above.stop - self._above.start, 100)

    def _excess(self, part: slice) -> Array:
        """Each cell's power in a band of coefficients over what is allowed, weighted to level the flicker."""
        hz, power = self._hz[part], self._power[part]
        flicker, drift = self._usual if part == self._part(_BANDS_HZ[0]) else self._levels(part)
        seen = hz @ power / len(hz)
        # The drift is taken to have the spectrum that is seen.
        return np.asarray(
            seen / (hz.mean() * self._white + flicker + drift * seen / (power.sum(axis=0) + 1e-30))
        )

    @cached_property
    def _usual(self) -> tuple[Array, Array]:
        return self._levels(self._part(_BANDS_HZ[0]))

    @cached_property
    def _white(self) -> Array:
        """The white noise that is allowed for. Where the room stirs, the flicker includes it."""
        spectrum = self.scene.spectrum
        return np.asarray(np.maximum(1.3 * spectrum.typical_floor, spectrum.floor) * self.is_quiet)

    @property
    def _faint(self) -> float:
        return _FAINT_HZ[bool(self.scene.echoes)] * self.scene.spectrum.typical_floor

    def _levels(self, band: slice) -> tuple[Array, Array]:
        """Each cell's flicker, as power at 1 Hz, and the power of its drift in a band of coefficients."""
        spectrum, hz = self.scene.spectrum, self._hz[band]
        # What stirred nearly every cell is no person, even where it could be cancelled.
        seen = hz @ (self._power[band] + self.scene.removed[band]) / len(hz)
        stirred = np.sort(seen)[len(seen) // 4] * (len(seen) >= 8)
        own = self._faster[0]
        if self.is_quiet:
            # There is no flicker but what a cell shows of it above the breathing rates.
            flicker = 2 * np.maximum(
                own - (self._hz[self._above].mean() + 1) * 1.3 * spectrum.typical_floor, 0
            )
        else:
            # Flicker is seldom exactly 1/f, and the upper band is where it steepens.
            flicker = np.maximum(own * (1 if hz[0] < 0.5 else 2), max(self._faint, _SPREAD * stirred))
        drift = self._drift(band, max(stirred - 2 * hz.mean() * spectrum.typical_floor, 0) * (1 / hz).sum())
        drift = drift + _LEFT_BEHIND_SHARE * self.cancelled
        if self.shared is not None:
            drift += DRIFT_SHARE * squared(self.shared[band.start - 1 : band.stop - 1]).sum(axis=0).max()
        return flicker, drift

    def _drift(self, band: slice, everywhere: float) -> Array:
        """Each cell's drift in a band. `everywhere` is the power by which even the calmer cells are stirred."""
        spectrum, power, echoes = self.scene.spectrum, self._power[band], self.scene.echoes
        echo = nearby_maximum(spectrum.profile)
        walk = self._faster[1] * (self._hz[band] ** -2).sum()
        if not echoes:
            return np.asarray(np.minimum(walk, DRIFT_SHARE * echo))
        over_floor = (power.sum(axis=0) - len(power) * spectrum.floor).tolist()
        unrest = sorted(max(over_floor[echo.peak], 0) / echo.power for echo in echoes)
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
        """The power of each slow coefficient, without the shared history and a straight line through the rest."""
        coefficients = self.scene.spectrum.coefficients[
            : max(self._above.start, self.scene.spectrum.index(HIGHEST_HZ)) + 1
        ].copy()
        if self.shared is not None:
            coefficients[1 : 1 + len(self.shared)] -= self.shared[: len(coefficients) - 1]
        ramp = _ramp(len(coefficients))
        return squared(coefficients - ramp[:, None] * (ramp @ coefficients))

    @cached_property
    def _faster(self) -> Array:
        """Each cell's mean power times frequency, and times its square, above the breathing rates.

        The powers are clipped to keep a weak machine out.
        """
        level = self._hz[self._above, None].astype(np.float32) * self.scene.spectrum.power[self._above]
        weights = self._hz[self._above] ** np.array([[0], [1]]) / len(level)
        return np.asarray(
            weights.astype(np.float32) @ np.minimum(level, 12 * middle(level[:: len(level) // 48 + 1]))
        )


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
