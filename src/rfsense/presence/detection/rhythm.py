"""Strong breathing of any shape and evenness: a waveform that repeats from one breath to the next.

H0: the waveform is Gaussian noise with any spectrum that does not rise with frequency: drift, sway or shake.
H1: it repeats, 6 to 120 times a minute.

The statistic is Fisher's z of the autocorrelation one period on, times the root of the number of periods. It has
no exact law. The p-value is an envelope of its simulated tails under those spectra, the worst of which is one that
ends abruptly among the breathing rates.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import fft

from rfsense.core.types import Array
from rfsense.presence.detection.spectrum import FASTEST_HZ, HIGHEST_HZ, LOWEST_HZ
from rfsense.presence.detection.waveform import WAVEFORM_HZ, Waveform
from rfsense.presence.sensors.steadiness import is_steady
from rfsense.signals.series import squared

_OVERSAMPLING = 4
_LONGEST_BEAT_S = 1.45
#: The envelopes of the null law, whose tail is exp(start - slope · statistic). The first is for any spectrum, and
#: falls with the length beyond 30 s. The second is for an echo's own drift, which rolls off smoothly.
_ABRUPT, _SMOOTH = (1.3, 3.3), (2.5, 5.5)


@dataclass(frozen=True)
class Rhythm:
    """A waveform's period, its autocorrelation at that lag, and the number of periods that overlapped."""

    waveform: Waveform
    period_s: float
    correlation: float
    cycles: float

    @property
    def is_countable(self) -> bool:
        """Whether someone who is known to be there can be given this rate. One sway in thirty would pass."""
        least = 0.27 if self.waveform.angle else 0.45
        return self.correlation > least and _statistic(self.correlation, self.cycles) > 1.15

    @property
    def is_clear(self) -> bool:
        """Whether it outweighs a spectral peak at another rate."""
        return self.correlation > 0.5 and _statistic(self.correlation, self.cycles) > 2

    def p_value(self, is_local: bool) -> float:
        """The chance that drift or sway repeats this well. It `is_local` if the radar's sway is ruled out."""
        if not self.is_clear:
            return 1.0
        # Without its slow part, sway would be a narrow band and so a rhythm. The test therefore keeps that part.
        correlation, _ = _levelled_correlation(self.waveform, 0.15 / self.period_s, 2, 2.5 * self.period_s)
        lag = self.period_s * _OVERSAMPLING * WAVEFORM_HZ
        around = correlation[int(0.9 * lag) : int(1.1 * lag) + 1]
        if not around.size or correlation[: int(lag)].min() > 0:
            return 1.0
        statistic = _statistic(float(around.max()), self.cycles)
        log_p = _ABRUPT[0] - _ABRUPT[1] * statistic - math.log(max((self.cycles + 1) * self.period_s / 30, 1))
        if is_local:
            log_p = min(log_p, _SMOOTH[0] - _SMOOTH[1] * statistic)
        return math.exp(min(max(log_p, -690), 0))


def find_rhythm(readings: list[Waveform]) -> Rhythm | None:
    """The rhythm of the reading that repeats best. A direct reading is kept unless another does far better."""
    found = [
        rhythm for reading in readings if reading.slow_share > 0.4 and (rhythm := _breathing_of(reading))
    ]
    best = max(
        found, key=lambda rhythm: rhythm.correlation * (1.25 if rhythm.waveform.angle else 1), default=None
    )
    if best is not None:
        # What is left when deep breaths are masked as violent is the heartbeat in a pause.
        seen, slowest_s = best.waveform.usable.sum(), 1.5 * best.period_s
        fuller = (
            r for r in found if r.is_clear and r.period_s > slowest_s and r.waveform.usable.sum() > seen
        )
        best = next(fuller, best)
    if best is not None and not best.waveform.angle:
        # One reading may hold only a harmonic of what another shows.
        even = [_fundamental(rhythm) for rhythm in found if rhythm.correlation > 0.85] or [best]
        shortest_s = best.period_s
        best = max(even, key=lambda rhythm: (round(rhythm.period_s / shortest_s), rhythm.correlation))
    if best is None or (hz := 1 / best.period_s) > FASTEST_HZ:
        return None
    is_machine = hz > HIGHEST_HZ and is_steady(best.waveform.filtered(0, WAVEFORM_HZ)[:, 0], WAVEFORM_HZ, hz)
    return None if is_machine else best


def _fundamental(rhythm: Rhythm) -> Rhythm:
    """An even rhythm at twice or three times its period, if faint lines lie between its harmonics."""
    waveform = rhythm.waveform
    power, per_hz = waveform.coefficients**2, 2 * waveform.duration_s
    for order in (2, 3):
        period_s = order * rhythm.period_s
        spacing = per_hz / period_s
        if spacing >= 12 and period_s * LOWEST_HZ < 1:
            centres = np.rint(spacing * np.array([1, order + 1])).astype(int)[:, None]
            lines, flanks = (
                power[centres + np.arange(-1, 2)],
                power[centres + np.array([-6, -5, -4, 4, 5, 6])],
            )
            if (lines.mean(axis=(0, 1)) > 12 * flanks.mean(axis=(0, 1))).any():
                return Rhythm(waveform, period_s, rhythm.correlation, (rhythm.cycles + 1) / order - 1)
    return rhythm


def running_mean(values: Array, length: int) -> Array:
    """The mean of the `length` samples around each, or of as many as there are at the ends."""
    sums = np.zeros(len(values) + 1)
    np.cumsum(values, out=sums[1:])
    first, last = _spans(len(values), length)
    return np.asarray((sums[last] - sums[first]) / (last - first))


@lru_cache(maxsize=16)
def _spans(count: int, length: int) -> tuple[Array, Array]:
    return np.maximum(np.arange(count) - length // 2, 0), np.minimum(
        np.arange(count) + (length + 1) // 2, count
    )


def _statistic(correlation: float, cycles: float) -> float:
    return math.atanh(min(max(correlation, 0), 0.998)) * math.sqrt(cycles)


def _levelled_correlation(
    waveform: Waveform, low_hz: float, order: int, span_s: float
) -> tuple[Array, float]:
    """The autocorrelation above `low_hz` once the depth is levelled over `span_s`, and the seconds that count.

    Levelling gives deep and shallow breaths, and a shift of posture, the same say. Pauses stay quiet.
    """
    values = waveform.filtered(low_hz, waveform.top_hz, order) * waveform.usable[:, None]
    local = running_mean((values**2).sum(axis=1), round(span_s * WAVEFORM_HZ))
    weight = 1 / (local + 0.03 * np.sort(local)[-min(len(local) // 8 + 1, 150)] + 1e-300)
    level = local * weight * waveform.usable
    active_s = level.sum() ** 2 / ((level**2).sum() + 1e-300) / WAVEFORM_HZ
    longest = max(int(min(1 / LOWEST_HZ, active_s / 2.2) * WAVEFORM_HZ), 2)
    return _autocorrelation(values * np.sqrt(weight)[:, None], longest + 1), float(active_s)


def _breathing_of(waveform: Waveform) -> Rhythm | None:
    """A waveform's rhythm, once any heartbeat is left out. That is faint, but far more regular than breathing."""
    rhythm = _rhythm_of(waveform)
    # Readings other than an angle may hold nothing but harmonics.
    if rhythm is None or not (waveform.angle or rhythm.correlation < 0.85):
        return rhythm
    if rhythm.period_s < _LONGEST_BEAT_S:
        slower = replace(waveform, limit_hz=0.55 / rhythm.period_s)
        below, whole = (each.filtered(0.12, each.top_hz).var() for each in (slower, waveform))
        breathing = _rhythm_of(slower) if below > 0.75 * whole else None
        if (breathing and breathing.is_countable) or below > 0.97 * whole:
            return breathing
    if (limit_hz := 2.6 / rhythm.period_s) < min(waveform.top_hz, 1.1):
        return _rhythm_of(replace(waveform, limit_hz=limit_hz)) or rhythm
    return rhythm


def _rhythm_of(waveform: Waveform) -> Rhythm | None:
    # People sway too, and the period shows best once that is damped.
    correlation, active_s = _levelled_correlation(waveform, 0.25, 1, 5)
    inner = correlation[1:-1]
    is_peak = (
        (inner > correlation[:-2])
        & (inner >= correlation[2:])
        & (np.minimum.accumulate(inner) < np.maximum(inner - 0.5, 0))
    )
    lags = is_peak.nonzero()[0] + 1
    if not lags.size or (best := correlation[lags].max()) <= 0:
        return None
    # Multiples of the period repeat as well as the period, so the first peak that is nearly the best counts.
    # Where harmonics can outweigh the fundamental, "nearly" must be close.
    least = 0.7 * best if waveform.angle else max(0.7 * best, 1 - 2.5 * (1 - best) - 0.01)
    lag = int(lags[np.argmax(correlation[lags] >= least)])
    period_s = lag / (_OVERSAMPLING * WAVEFORM_HZ)
    return Rhythm(waveform, period_s, float(correlation[lag]), active_s / period_s - 1)


def _autocorrelation(values: Array, lags: int) -> Array:
    """The correlation of the overlapping parts, at `_OVERSAMPLING` steps to each of the first `lags` samples."""
    length = fft.next_fast_len(len(values) + lags, real=True)
    power = squared(np.fft.rfft(values.T, length)).sum(axis=0)
    products = np.fft.irfft(power, _OVERSAMPLING * length)[: _OVERSAMPLING * lags] * _OVERSAMPLING
    energy = np.concatenate([[0], np.cumsum((values**2).sum(axis=1))])
    overlap = np.sqrt(energy[: -lags - 2 : -1] * (energy[-1] - energy[: lags + 1])) + 1e-300
    return np.asarray(
        products / np.interp(np.arange(len(products)) / _OVERSAMPLING, np.arange(lags + 1), overlap)
    )
