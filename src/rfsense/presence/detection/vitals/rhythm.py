"""The rhythm of a waveform: how well it repeats from one breath to the next, whatever its shape.

H0: the waveform is Gaussian noise with any spectrum that does not rise with frequency: drift, sway or shake.
H1: it repeats, 6 to 120 times a minute.

The statistic is Fisher's z of the autocorrelation one period on, times the root of the number of periods. It has
no exact law. The p-value is an envelope of its simulated tails under those spectra, the worst of which is one that
ends abruptly among the breathing rates.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.detection.budget import LEAST_LOG
from rfsense.presence.detection.features.spectrum import FASTEST_HZ, HIGHEST_HZ, LOWEST_HZ
from rfsense.presence.detection.vitals.waveform import WAVEFORM_HZ, Waveform, running_mean
from rfsense.presence.sensors.steadiness import is_steady

#: The autocorrelation has this many lags to each sample of a waveform.
_OVERSAMPLING = 4
_LAGS_A_SECOND = _OVERSAMPLING * WAVEFORM_HZ
#: The envelopes of the null law, whose tail is exp(start - slope · statistic). The first is for any spectrum, and
#: falls with the length beyond 30 s. The second is for an echo's own drift, which rolls off smoothly.
_ABRUPT, _SMOOTH = (1.3, 3.3), (2.5, 5.5)
#: People sway too, and the period shows best once what is slower than this is damped.
SWAY_HZ = 0.25
#: A phase cannot show a harmonic as the rate, so its correlation counts this many times that of another reading.
_PHASE_PREFERENCE = 1.25
#: A reading that has this correlation repeats evenly.
_EVEN = 0.85
#: A heart beats at least once in this time, and as a rule faster than this frequency.
_LONGEST_BEAT_S, _HEART_HZ = 1.45, 1.1


@dataclass(frozen=True)
class Rhythm:
    """A waveform's period, its autocorrelation at that lag, and the number of periods that overlapped."""

    waveform: Waveform
    period_s: float
    correlation: float
    cycles: float

    @property
    def fastest_hz(self) -> float:
        """The highest frequency that it reaches, by the recording's clock."""
        return float(1 / (self.period_s * self.waveform.paces.min()))

    @property
    def statistic(self) -> float:
        """How clearly it repeats."""
        return _statistic(self.correlation, self.cycles)

    @property
    def is_countable(self) -> bool:
        """Whether someone who is known to be there can be given this rate. One sway in thirty would pass."""
        least = 0.27 if self.waveform.is_phase else 0.45
        return self.correlation > least and self.statistic > 1.15

    @property
    def is_clear(self) -> bool:
        """Whether it is worth a test of its own, and outweighs a spectral peak at another rate."""
        return self.correlation > 0.5 and self.statistic > 2

    def p_value(self, is_local: bool) -> float:
        """The chance that drift or sway repeats this well. It `is_local` if the radar's sway is ruled out."""
        if not self.is_clear:
            return 1.0
        # Without its slow part, sway would be a narrow band and so a rhythm. The test therefore keeps that part.
        correlation, _ = _levelled_correlation(self.waveform, 0.15 / self.period_s, 2, 2.5 * self.period_s)
        lag = self.period_s * _LAGS_A_SECOND
        around = correlation[int(0.9 * lag) : int(1.1 * lag) + 1]
        if not around.size or correlation[: int(lag)].min() > 0:
            return 1.0
        statistic = _statistic(float(around.max()), self.cycles)
        length_s = (self.cycles + 1) * self.period_s
        log_p = _ABRUPT[0] - _ABRUPT[1] * statistic - math.log(max(length_s / 30, 1))
        if is_local:
            log_p = min(log_p, _SMOOTH[0] - _SMOOTH[1] * statistic)
        return math.exp(min(max(log_p, LEAST_LOG), 0))


def find_rhythm(readings: list[Waveform]) -> Rhythm | None:
    """The rhythm of the reading that repeats best; None if there is none, or it is a machine's."""
    slow = [reading for reading in readings if reading.is_slow]
    found = [rhythm for rhythm in map(_without_heartbeat, slow) if rhythm]
    if not found:
        return None
    best = max(found, key=_merit)
    # Where deep breaths were left out as a disturbance, what repeats is the heartbeat in a pause.
    for rhythm in found:
        sees_more = rhythm.waveform.usable.sum() > best.waveform.usable.sum()
        if sees_more and rhythm.is_clear and rhythm.period_s > 1.5 * best.period_s:
            best = rhythm
            break
    if not best.waveform.is_phase:
        # One reading may hold only a harmonic of what another shows.
        even = [_fundamental(rhythm) for rhythm in found if rhythm.correlation > _EVEN] or [best]
        shortest_s = best.period_s
        best = max(even, key=lambda rhythm: (round(rhythm.period_s / shortest_s), rhythm.correlation))
    hz = 1 / best.period_s
    if hz > FASTEST_HZ:
        return None
    if hz > HIGHEST_HZ and is_steady(best.waveform.filtered(0, WAVEFORM_HZ)[:, 0], WAVEFORM_HZ, hz):
        return None
    return best


def _fundamental(rhythm: Rhythm) -> Rhythm:
    """An even rhythm at twice or three times its period, if faint lines lie between its harmonics."""
    waveform = rhythm.waveform
    power, per_hz = waveform.coefficients**2, 2 * waveform.duration_s
    for order in (2, 3):
        period_s = order * rhythm.period_s
        spacing = per_hz / period_s
        if spacing >= 12 and period_s * LOWEST_HZ < 1:
            centres = np.rint(spacing * np.array([1, order + 1])).astype(int)[:, None]
            lines = power[centres + np.arange(-1, 2)]
            flanks = power[centres + np.array([-6, -5, -4, 4, 5, 6])]
            if (lines.mean(axis=(0, 1)) > 12 * flanks.mean(axis=(0, 1))).any():
                return Rhythm(waveform, period_s, rhythm.correlation, (rhythm.cycles + 1) / order - 1)
    return rhythm


def _merit(rhythm: Rhythm) -> float:
    return rhythm.correlation * (_PHASE_PREFERENCE if rhythm.waveform.is_phase else 1)


def _statistic(correlation: float, cycles: float) -> float:
    return math.atanh(min(max(correlation, 0), 0.998)) * math.sqrt(cycles)


def _without_heartbeat(waveform: Waveform) -> Rhythm | None:
    """A waveform's rhythm, once any heartbeat is filtered out. That is faint, but far more regular than breathing."""
    rhythm = _rhythm_of(waveform)
    # A reading that is no phase, and repeats well as it is, may hold nothing but harmonics.
    if rhythm is None or (not waveform.is_phase and rhythm.correlation >= _EVEN):
        return rhythm
    if rhythm.period_s < _LONGEST_BEAT_S:
        # This may be the heart itself. It is if most of the movement is slower.
        slower = replace(waveform, limit_hz=0.55 / rhythm.period_s)
        below, whole = (each.filtered(0.12, each.top_hz).var() for each in (slower, waveform))
        breathing = _rhythm_of(slower) if below > 0.75 * whole else None
        if (breathing and breathing.is_countable) or below > 0.97 * whole:
            return breathing
    # The breath's second harmonic is kept, and what lies above it is cut off.
    limit_hz = 2.6 / rhythm.period_s
    if limit_hz < min(waveform.top_hz, _HEART_HZ):
        return _rhythm_of(replace(waveform, limit_hz=limit_hz)) or rhythm
    return rhythm


def _rhythm_of(waveform: Waveform) -> Rhythm | None:
    """The first peak of the autocorrelation that is nearly as high as the best, since multiples repeat as well."""
    correlation, active_s = _levelled_correlation(waveform, SWAY_HZ, 1, 5)
    inner = correlation[1:-1]
    follows_trough = np.minimum.accumulate(inner) < np.maximum(inner - 0.5, 0)
    lags = ((inner > correlation[:-2]) & (inner >= correlation[2:]) & follows_trough).nonzero()[0] + 1
    best = correlation[lags].max(initial=0)
    if best <= 0:
        return None
    least = 0.7 * best
    if not waveform.is_phase:
        # Harmonics can outweigh the fundamental here, so what is left unexplained must be nearly as little too.
        least = max(least, 1 - 2.5 * (1 - best) - 0.01)
    lag = int(lags[np.argmax(correlation[lags] >= least)])
    period_s = lag / _LAGS_A_SECOND
    return Rhythm(waveform, period_s, float(correlation[lag]), active_s / period_s - 1)


def _levelled_correlation(
    waveform: Waveform, low_hz: float, order: int, span_s: float
) -> tuple[Array, float]:
    """The autocorrelation above `low_hz` once the depth is levelled over `span_s`, and the seconds that count.

    Levelling gives deep and shallow breaths, and a shift of posture, the same weight. Pauses stay quiet.
    """
    values = waveform.filtered(low_hz, waveform.top_hz, order) * waveform.usable[:, None]
    local = running_mean((values**2).sum(axis=1), round(span_s * WAVEFORM_HZ))
    # This is reached for an eighth of the time, or for 15 s.
    deep = np.sort(local)[-min(len(local) // 8 + 1, 150)]
    weight = 1 / (local + 0.03 * deep + 1e-300)
    level = local * weight * waveform.usable
    active_s = level.sum() ** 2 / ((level**2).sum() + 1e-300) / WAVEFORM_HZ
    # A period must fit a little over twice.
    longest = max(int(min(1 / LOWEST_HZ, active_s / 2.2) * WAVEFORM_HZ), 2)
    return _autocorrelation(values * np.sqrt(weight)[:, None], longest + 1), float(active_s)


def _autocorrelation(values: Array, lags: int) -> Array:
    """The correlation of the overlapping parts, at `_OVERSAMPLING` steps to each of the first `lags` samples."""
    length = fft.next_fast_len(len(values) + lags, real=True)
    power = squared(np.fft.rfft(values.T, length)).sum(axis=0)
    products = np.fft.irfft(power, _OVERSAMPLING * length)[: _OVERSAMPLING * lags] * _OVERSAMPLING
    energy = np.concatenate([[0], np.cumsum((values**2).sum(axis=1))])
    of_earlier, of_later = energy[: -lags - 2 : -1], energy[-1] - energy[: lags + 1]
    norms = np.sqrt(of_earlier * of_later) + 1e-300
    return np.asarray(
        products / np.interp(np.arange(len(products)) / _OVERSAMPLING, np.arange(lags + 1), norms)
    )
