"""The cyclic prefix: finding an OFDM numerology blindly, and a record's symbol timing and carrier offset."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage, special

from rfsense.core.jit import kernel
from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.emitters.features.base import evenly
from rfsense.emitters.features.estimates import turns

SMALLEST_FFT, LARGEST_FFT = 16, 8192
_CANDIDATES = 6
#: In records of fewer FFT lengths than this, a preamble outweighs the cyclic prefixes.
_FEW_SYMBOLS = 24
#: Standard deviations by which a prefix must stand out of one record.
SURE = 4.0


@dataclass(frozen=True)
class Numerology:
    """Samples in the useful part of an OFDM symbol, and from the start of one symbol to the next."""

    fft_size: int
    period: float

    @property
    def prefix(self) -> int:
        """Samples in the cyclic prefix."""
        return max(round(self.period - self.fft_size), 1)

    def fits(self, length: int) -> bool:
        """Whether a record of ``length`` samples holds two whole symbols wherever it starts."""
        return length >= 3 * self.period


@dataclass(frozen=True)
class Timing:
    """What the prefixes of one record show.

    ``fraction`` is the carrier offset in subcarrier spacings, of which whole ones cannot be seen.
    ``correlation`` between a prefix and its copy is the share of the power that is signal.
    """

    start: int
    fraction: float
    fraction_error: float
    correlation: float
    significance: float


def find_timing(samples: Array, numerology: Numerology) -> Timing:
    """Fold x[n + N]·conj(x[n]) at the symbol period, and find the stretch where it adds up."""
    start, total, correlation, error, significance = _fold(
        np.ascontiguousarray(samples, np.complex64),
        numerology.fft_size,
        float(numerology.period),
        numerology.prefix,
    )
    return Timing(start, turns(total), error, correlation, significance)


@kernel
def _fold(samples: Array, lag: int, period: float, prefix: int) -> tuple[int, complex, float, float, float]:
    bins, length = math.ceil(period), len(samples) - lag
    products, powers = np.zeros(bins, np.complex64), np.zeros(bins, np.float32)
    for symbol in range(math.ceil(length / period)):
        first = math.ceil(symbol * period)
        earlier, later = samples[first:], samples[first + lag :]
        for n in range(min(math.ceil((symbol + 1) * period), length) - first):
            a, b = earlier[n], later[n]
            products[n] += b * a.conjugate()
            powers[n] += a.real * a.real + a.imag * a.imag + b.real * b.real + b.imag * b.imag
    sums, energies = np.empty(bins, np.complex128), np.empty(bins)
    total, energy, largest = 0j, 0.0, 0.0
    for n in range(-prefix, bins - 1):
        total, energy = total + products[(n + prefix) % bins], energy + powers[(n + prefix) % bins] / 2
        if n >= 0:
            total, energy = total - products[n], energy - powers[n] / 2
        if n >= -1:
            sums[n + 1], energies[n + 1], largest = total, energy, max(largest, abs(total))
    usual, start, best = energies.mean(), 0, -1e300
    for n in range(bins):
        fit = abs(sums[n]) - 0.5 * largest / usual * energies[n]
        if fit > best:
            start, best = n, fit
    count = length * prefix / period
    correlation = min(max(abs(sums[start]) / max(energies[start], 1e-30), 1e-3), 0.9999)
    error = math.sqrt((1 / correlation**2 - 1) / (2 * count)) / (2 * math.pi)
    others, mean, square = max(bins - 2 * prefix, 1), 0j, 0.0
    for n in range(others):
        elsewhere = sums[(start + prefix + n) % bins]
        mean, square = mean + elsewhere / others, square + abs(elsewhere) ** 2 / others
    scatter = max(math.sqrt(max(square - abs(mean) ** 2, 0.0)), usual / math.sqrt(count), 1e-30)
    return start, sums[start], correlation, error, abs(sums[start] - mean) / scatter


def find_numerology(records: Sequence[Array]) -> Numerology | None:
    """The numerology that many of the unit-power ``records`` share, or None if they show no cyclic prefix.

    A prefix makes a peak in the autocorrelation at the FFT size. So do pilots and preambles, but only a prefix
    switches the correlation on and off with a period a little longer than the lag.
    """
    rhythms = list(_rhythms(records))
    return _sharpen(records, max(rhythms)) if rhythms else None


def training_numerology(records: Sequence[Array]) -> Numerology | None:
    """The numerology of unit-power records that are little more than an 802.11 preamble, or else None.

    Such records have too few symbols to show a prefix. But their training fields, ten repeats of a quarter
    symbol and two and a half of a whole one, repeat over 9, 8, 7 and 12 quarters at lags of 1, 2, 3 and 4.
    """
    length = int(np.median([len(record) for record in records])) if records else 0
    if length < 4 * SMALLEST_FFT:
        return None
    spectra = (squared(fft.fft(record[: 2 * length], fft.next_fast_len(3 * length))) for record in records)
    repeated = np.median([abs(fft.ifft(spectrum)[: length // 3]) for spectrum in spectra], axis=0)
    shortest = max(SMALLEST_FFT, length // _FEW_SYMBOLS)
    if shortest >= len(repeated):
        return None
    size = shortest + int(np.argmax(repeated[shortest:]))
    quarters = repeated[np.round(size * np.arange(1, 5) / 4).astype(int)] / (size / 4) / [9, 8, 7, 12]
    typical = quarters[:3].mean()
    is_alike = np.ptp(quarters[:3]) < 0.4 * typical and quarters[3] > 0.85 * typical
    stands_out = repeated[size // 4] > 2.5 * np.median(repeated[size // 4 : size]) and 0.3 < typical < 2
    return Numerology(size, 1.25 * size) if is_alike and stands_out else None


def shows_prefix(records: Sequence[Array]) -> bool:
    """Whether `find_numerology` would find one, on enough symbols that noise seldom mimics it."""
    return any(6 * rhythm.lag <= sum(map(len, records)) for rhythm in _rhythms(records))


class _Rhythm(NamedTuple):
    strength: float
    lag: int
    period: float
    resolution: float


def _rhythms(records: Sequence[Array]) -> Iterator[_Rhythm]:
    return filter(None, (_find_period(records, lag) for lag in _correlated_lags(records)))


def _beyond_chance(count: int) -> float:
    """What the mean of ``count`` periodogram values exceeds, over its level, too rarely for a search to find."""
    return 1.3 * float(special.gammainccinv(count, 1e-5)) / count


def _correlated_lags(records: Sequence[Array]) -> list[int]:
    """The lags at which the unit-power records repeat themselves, the clearest first."""
    reach = min(int(np.quantile([len(record) for record in records], 0.75)) // 3, LARGEST_FFT)
    if reach <= SMALLEST_FFT:
        return []
    strength = np.zeros(reach + 1)
    for record in records:
        spectrum = squared(fft.fft(record, fft.next_fast_len(len(record) + reach)))
        spectrum = np.minimum(spectrum, 12 * np.quantile(spectrum, 0.98))  # a tone correlates at every lag
        strength += squared(fft.ifft(spectrum)[: reach + 1]) / len(record)
    lobe = int(np.argmax(strength < strength[0] / 4)) + 1
    contrast = strength / (ndimage.median_filter(strength, min(24 * lobe + 1, 401)) + 1e-30)
    peaks = np.flatnonzero(strength == ndimage.maximum_filter1d(strength, 2 * lobe + 1))
    peaks = peaks[(peaks >= max(SMALLEST_FFT, 4 * lobe)) & (contrast[peaks] > _beyond_chance(len(records)))]
    return [int(lag) for lag in peaks[np.argsort(-contrast[peaks])][:_CANDIDATES]]


def _find_period(records: Sequence[Array], lag: int) -> _Rhythm | None:
    """The strongest rhythm in the products at ``lag``, if it is that of a prefix."""
    usable = [record[: 256 * lag] for record in records if len(record) >= 3 * lag]
    size = fft.next_fast_len(8 * max(map(len, usable)))
    products = (record[lag:] * record[:-lag].conj() for record in usable)
    spectrum = sum(squared(fft.fft(product, size)) / len(product) for product in products)
    assert isinstance(spectrum, np.ndarray)
    bins = np.arange(int(size / (1.55 * lag)), int(size / (1.015 * lag)) + 1)
    floor = np.median(spectrum[1 : 4 * bins[-1]])
    fundamental = spectrum[bins] + spectrum[-bins] - 2 * floor
    comb = fundamental + sum(spectrum[order * bins] + spectrum[-order * bins] for order in (2, 3))
    best = int(np.argmax(comb))
    line, mean = fundamental[best] / 2, spectrum[0] - floor
    if line + floor < floor * _beyond_chance(2 * len(usable)) or not 0.3 * mean < line < 2 * mean:
        return None
    return _Rhythm(float(line), lag, size / bins[best], size / bins[best] ** 2)


def _sharpen(records: Sequence[Array], rhythm: _Rhythm) -> Numerology:
    """Refine the period by folding. A whole number of samples is kept unless it is clearly worse."""
    _, lag, period, step = rhythm
    reach = max(3 * step, 0.51)
    periods = [round(period), *np.linspace(max(period - reach, lag + 1), period + reach, 13)]
    periods += [*np.linspace(max(period - step, lag + 1), period + step, 7)]
    few = evenly((record for record in records if len(record) >= 3 * lag), 24)
    fits = np.array([np.mean([find_timing(r, Numerology(lag, p)).correlation for r in few]) for p in periods])
    fits[0] *= 1.01
    return Numerology(lag, float(periods[int(np.argmax(fits))]))
