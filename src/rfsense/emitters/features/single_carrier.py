"""Flaws of any single-carrier signal: OOK, FSK, GMSK, PSK or QAM, without being told which.

Raising a signal to the first, second, fourth or eighth power strips its modulation and leaves a spectral line, or a
pair of them around the carrier. Where none appears, the carrier is the middle of the two tones or of the band.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.emitters.features.antipodal import measure_antipodal
from rfsense.emitters.features.band import Band, isolate, kurtosis
from rfsense.emitters.features.estimates import Estimates, Phasor, Score, modulator_flaws, tone, turns
from rfsense.emitters.features.keying import measure_keying
from rfsense.signals.clocks import ClockSpectrum
from rfsense.signals.levels import two_levels

#: For each power of the signal, the least share of the energy that makes a line.
_LEAST_LINE = {1: 0.12, 2: 0.002, 4: 0.002, 8: 0.002}
_CONTINUUM_BINS = 64
_EQUALISER_ROUNDS = 8
#: Below this, once echoes are undone, the envelope is that of FSK, not of shaped PSK or a keyed carrier.
_STEADY_KURTOSIS = 1.12


@dataclass(frozen=True)
class _Carrier:
    """``phase`` is known up to quarter turns, if at all; ``spacing`` lies between a pair of lines."""

    frequency: float
    error: float
    phase: float | None = None
    spacing: float | None = None


@dataclass(frozen=True)
class _Tones:
    """The two frequencies that a signal of steady envelope dwells around."""

    middle: float
    spacing: float
    are_clear: bool


def measure_single_carrier(samples: Array, band: Band) -> Estimates:
    """The flaws of one record of unit power."""
    signal, kept = isolate(samples, band)
    level = float(squared(signal).mean())
    signal /= level**0.5
    share = float(np.clip(1 - band.noise * kept / level, 0.05, 1))
    if keyed := _keyed(samples, signal, band):
        return keyed | _symbol_rate(signal, kept)
    vague = (len(signal) * kept) ** -0.5 / share
    equalised, equalised_share = _equalise(signal, share, kept)
    middle, is_steady = _middle(equalised, equalised_share, band)
    tones = _two_tones(equalised if is_steady else signal, kept, band.spread) if share > 0.7 else None
    is_fsk = tones is not None and tones.are_clear
    pulled = 0.03 if tones else 0.1  # by the channel, as a share of the spread
    rough = _Carrier(tones.middle if tones else middle, band.spread * (vague + pulled) + 0.1 / len(signal))
    carrier = _carrier_from_lines(signal, rough, band.spread * (0.15 if is_fsk else 0.75) + 2 / len(signal))
    carrier = carrier or _carrier_from_flaws(signal, rough)
    retuning = tone(-carrier.frequency, len(signal))
    signal = signal * retuning
    estimates = {"carrier_offset": (band.center + carrier.frequency, carrier.error)}
    if tones and is_fsk:
        estimates["deviation"] = (float(np.log(tones.spacing / 2)), vague / 4)
    if carrier.spacing:
        estimates["line_spacing"] = (float(np.log(carrier.spacing)), carrier.error / carrier.spacing)
    estimates |= _symbol_rate(signal, kept)
    flaws = measure_antipodal(signal, band.spread, estimates.get("symbol_rate", (None,))[0])
    if (
        not flaws and abs(signal.mean()) < 0.35
    ):  # otherwise the carrier is sent on purpose, and hides its leakage
        flaws = _modulator(equalised * retuning, equalised_share, kept)
    return estimates | flaws


def _keyed(samples: Array, signal: Array, band: Band) -> Estimates:
    """The flaws of an on-off keyed record. Its carrier is its strongest line, wherever a fade puts its band."""
    if kurtosis(signal, 1) < _STEADY_KURTOSIS:
        return {}
    size = fft.next_fast_len(2 * len(signal))
    spectrum = squared(fft.fft(signal, size))
    peak = int(spectrum.argmax())
    error = 0.4 / (len(signal) * spectrum[peak]) ** 0.5
    return measure_keying(samples, band, band.center + _interpolated(spectrum, peak), error)


def _interpolated(spectrum: Array, peak: int) -> float:
    """The frequency of a peak of a periodogram, between its points."""
    before, at, after = np.sqrt(spectrum[np.arange(peak - 1, peak + 2) % len(spectrum)])
    between = np.clip(0.5 * (before - after) / min(before - 2 * at + after, -1e-30), -0.5, 0.5)
    return float(((peak + between) / len(spectrum) + 0.5) % 1 - 0.5)


def _middle(equalised: Array, share: float, band: Band) -> tuple[float, bool]:
    """The middle of the band as sent, from ``band.center``, which the channel pulls; and if it is FSK's."""
    mean, midway = turns(complex(np.vdot(equalised[:-1], equalised[1:]))), band.midway - band.center
    # The equaliser also steadies BPSK, by keeping one sideband; that shows as a mean far from midway.
    if kurtosis(equalised, share) < _STEADY_KURTOSIS and (
        band.is_peaked or abs(mean - midway) < 0.6 * band.spread
    ):
        return mean, True
    return 0.0 if band.is_peaked else midway, False


def find_lines(signal: Array, least_share: float) -> list[float]:
    """The frequencies of up to three spectral lines with ``least_share`` of the energy, strongest first."""
    size = _CONTINUUM_BINS * fft.next_fast_len(-(-2 * len(signal) // _CONTINUUM_BINS))
    spectrum = squared(fft.fft(signal, size)) + 1e-30
    continuum = np.median(spectrum.reshape(-1, _CONTINUUM_BINS), axis=1)
    continuum = np.repeat(ndimage.maximum_filter1d(continuum, 3, mode="wrap"), _CONTINUUM_BINS)
    least = np.maximum((np.log(size) + 9) * continuum, least_share * spectrum.sum() * len(signal) / size)
    remaining = np.where(spectrum > least, spectrum, 0)
    lines: list[float] = []
    weakest = 0.015 * remaining.max()
    while len(lines) < 3 and remaining.max() > weakest:
        peak = int(np.argmax(remaining))
        lines.append(_interpolated(spectrum, peak))
        remaining[np.arange(peak - 12, peak + 13) % size] = 0
    return lines


def _carrier_from_lines(signal: Array, rough: _Carrier, tolerance: float) -> _Carrier | None:
    """The carrier by the lowest power whose lines are not dwarfed by a higher one's, as those of flaws are."""
    best, best_share, raised = None, 0.0, signal
    for order, least_share in _LEAST_LINE.items():
        if best_share > 0.06 or (best and order == 8):
            break
        lines = np.array(find_lines(raised, least_share))
        phasors = np.array([np.vdot(tone(line, len(signal)), raised) for line in lines])
        own = _carriers_own(lines / order - rough.frequency, squared(phasors), order, tolerance)
        lines, phasors = lines[own], phasors[own]
        snr = squared(phasors) / squared(raised).sum()
        if own and (share := snr.sum() / len(signal)) > 2 * best_share:
            # The angles of a pair are known to a turn each, so their sum holds 2·order times the phase.
            phase = float(np.angle(phasors).mean()) / order if order * len(lines) <= 4 else None
            error, spacing = 0.4 / (order * len(signal) * snr.min() ** 0.5), abs(lines[0] - lines[-1]) / order
            best, best_share = _Carrier(float(np.mean(lines)) / order, error, phase, spacing), share
        raised = raised * raised
    return best


def _carriers_own(offsets: Array, strengths: Array, order: int, tolerance: float) -> list[int]:
    """The line that is the carrier's own, or the two that flank it, if any. The strongest comes first."""
    if not len(offsets):
        return []
    single, pair = abs(offsets[0]), abs(offsets[:2].mean())
    if order > 1 and len(offsets) > 1 and abs(offsets[1]) < min(single / 2, pair, tolerance):
        return [1]  # the channel has lifted a sideband above it
    is_weak = strengths[:2].min() < 0.2 * strengths[0]  # one of a pair in a fade, or a mere sideband
    has_sidebands = len(offsets) == 3 and abs(offsets[1:].mean() - offsets[0]) < 0.01 * np.ptp(offsets)
    # In the fourth power only π/4-QPSK makes a pair, while a channel can lift one sideband of any QAM.
    if (order == 4 or not has_sidebands) and pair < min(single / (1 + (is_weak or order == 4)), tolerance):
        return [0, 1]
    return [0] if single < tolerance * (1.6 if order == 4 else 1) else []


def _carrier_from_flaws(signal: Array, rough: _Carrier) -> _Carrier:
    """Near the rough carrier, look for the line of the leakage and that of the image at twice its offset."""
    scores, size = Score.fit(signal)(signal), fft.next_fast_len(4 * len(signal))
    reach = min(int(4 * rough.error * size) + 1, size // 4)
    bins = round(rough.frequency * size) + np.arange(-reach, reach + 1)
    evidence = np.zeros(len(bins))
    for order, series in ((1, scores), (2, scores * signal)):
        spectrum = squared(fft.fft(series, size))
        around = np.median(spectrum[(order * bins[reach] + np.arange(-reach - 64, reach + 64)) % size])
        evidence += spectrum[order * bins % size] * np.log(2) / (around + 1e-30)
    found = evidence.max() > np.log(len(bins)) + 7
    return _Carrier(float(bins[np.argmax(evidence)]) / size, 1 / size) if found else rough


def _two_tones(signal: Array, kept: float, spread: float) -> _Tones | None:
    """Split the instantaneous frequency in two. The middle does not move with the data, as its mean does."""
    steps = ndimage.uniform_filter1d(signal[1:] * signal[:-1].conj(), max(round(1 / kept), 1))
    frequency = np.angle(steps[abs(steps) >= 0.4 * np.mean(abs(steps))]) / (2 * np.pi)
    low, high, _ = two_levels(frequency.clip(*np.quantile(frequency, [0.05, 0.95])))
    above = frequency > (low + high) / 2
    if not 0.08 < above.mean() < 0.92:
        return None
    low, high = np.median(frequency[~above]), np.median(frequency[above])
    if high - low < 1.4 * spread:  # as for a signal whose phase only wanders
        return None
    scatter = np.median(abs(frequency - np.where(above, high, low)))
    return _Tones(float(low + high) / 2, float(high - low), bool(high - low > 8 * scatter))


def _equalise(signal: Array, share: float, kept: float) -> tuple[Array, float]:
    """Undo the echoes that make the envelope waver, by the constant-modulus algorithm; give the new share too."""
    delays = max(round(0.7 / kept), 1) * np.arange(-3, 4)
    if len(signal) * kept < 30 * len(delays):
        return signal, share
    taps = np.stack([np.roll(signal, delay) for delay in delays])
    conjugate = taps.conj() / len(signal)
    inverse = np.linalg.inv(conjugate @ taps.T + 1e-3 * np.eye(len(delays))).astype(np.complex64)
    for _ in range(_EQUALISER_ROUNDS):
        weights = inverse @ (conjugate @ (signal / (abs(signal) + 1e-9)))
        signal = weights @ taps
    level = float(squared(signal).mean()) + 1e-30
    noise_gain = np.vdot(weights, np.sinc(kept * np.subtract.outer(delays, delays)) @ weights).real
    return signal / level**0.5, float(np.clip(1 - (1 - share) * noise_gain / level, 0.05, 1))


def _modulator(signal: Array, share: float, kept: float) -> Estimates:
    """The leakage and image of a signal whose carrier is at zero.

    Their angles against the constellation are not given: the phase of a pair of lines is many-valued.
    """
    carrier = _carrier_from_lines(signal, _Carrier(0.0, 0.0), 2 / len(signal))
    if carrier and carrier.phase is not None:
        signal = signal * tone(-carrier.frequency, len(signal)) * complex(np.exp(-1j * carrier.phase))
    score = Score.fit(signal)
    scores, (linear, cubic, _) = score(signal), score.weights.real
    # How the mean of ψ·z answers to an image: E[ψ'·z·conj(data)] + E[ψ·conj(data)].
    response = linear * share + 2 * cubic * (np.mean(squared(signal) ** 2) - 2 * (1 - share))
    response = max(float(response) + share * score.data_share(share), 0.5 * share)
    leakage = _steady_part(scores, kept, share**0.5)
    return modulator_flaws(leakage, _steady_part(scores * signal, kept, response), locked=False)


def _steady_part(series: Array, kept: float, response: float) -> Phasor:
    """The mean, with an error from the means of stretches long enough to be independent."""
    count = int(np.clip(len(series) * kept / 8, 4, 64))
    means = series[: len(series) // count * count].reshape(count, -1).mean(axis=1)
    return Phasor(complex(series.mean()) / response, float(means.std(ddof=1) / count**0.5 + 1e-6) / response)


def _symbol_rate(signal: Array, kept: float) -> Estimates:
    """The rhythm of the changes in amplitude or frequency, which follows the transmitter's clock."""
    lag = max(round(0.5 / kept), 1)
    if len(signal) < 64 * lag:
        return {}
    steps = signal[lag:] * signal[:-lag].conj()
    changes = squared(steps[lag:] - steps[:-lag])
    changes = (changes - changes.mean()) * np.hanning(len(changes)).astype(np.float32)
    rate = ClockSpectrum(changes).line(8 / len(signal), 0.5)
    return {"symbol_rate": (float(np.log(rate)), 0.1 / (rate * len(signal)))} if rate else {}
