"""The modulation and symbol rate of one burst, from measurements that an engineer can repeat by hand.

Frequencies are in cycles per sample throughout. The kurtosis is the mean fourth power of the envelope over
the squared mean power: 1 for a constant envelope, 1.2 to 1.6 for shaped PSK and QAM, and 2 for noise.
"""

import math
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from scipy import fft

from rfsense.core.types import Array

Modulation = Literal["tone", "ook", "fsk", "psk", "chirp", "ofdm", "fm", "pulsed"]

#: A burst is filtered to this many times the band that holds 90% of its power.
_FILTER_WIDTHS = 1.6
#: The filter leaves at least this many independent samples, and half as many show no keying.
_LEAST_CELLS = 48
#: The chance that noise alone is taken for a spectral line, in one search.
_LINE_PFA = 1e-5
_FLAT_KURTOSIS, _GAUSSIAN_KURTOSIS = 1.15, 1.75
_PADDING = 4


class Description(NamedTuple):
    """A modulation and its symbols per sample. Each is None when the burst does not show it."""

    modulation: Modulation | None = None
    symbol_rate: float | None = None


def describe(samples: Array, width: float, snr: float) -> Description:
    """Name a burst's modulation and measure its symbol rate.

    Args:
        samples: The burst alone, `(samples,)`, centred on 0 Hz.
        width: The band that holds 90% of its power.
        snr: Its power over the noise's in that band, as a ratio.
    """
    band = min(max(_FILTER_WIDTHS * width, _LEAST_CELLS / max(len(samples), 1)), 1)
    noise_ratio = 0.9 * band / (width * snr)
    if len(samples) < _LEAST_CELLS or noise_ratio > 1 or not samples.any():
        return Description()
    x = _filtered(samples.astype(complex), band)
    x *= math.sqrt((1 + noise_ratio) / np.mean(np.abs(x) ** 2))  # the signal now has unit power
    power = np.abs(x) ** 2
    kurtosis = float(np.mean(power**2)) - 4 * noise_ratio - 2 * noise_ratio**2
    if kurtosis < 1.25 and _line_power(x) > 0.85:
        return Description("tone")
    if width * len(x) < _LEAST_CELLS / 2:
        return Description()
    if (keyed := _on_off(x, width, snr)) is not None:
        return keyed
    if kurtosis < 1.4 and (swept := _chirp(x, width)) is not None:
        return swept
    if (
        kurtosis < _FLAT_KURTOSIS
        and (shifted := _angle_modulated(x, width, kurtosis, noise_ratio)) is not None
    ):
        return shifted
    if kurtosis > _GAUSSIAN_KURTOSIS and (multiplexed := _ofdm(x, width)) is not None:
        return multiplexed
    lines = [_Spectrum(each).line(0.3 * width, band) for each in (power, np.abs(np.diff(x)) ** 2)]
    clock = next(filter(None, lines), None)
    if clock and _line_power(x) < 0.25:
        return Description("psk", clock)
    return Description("ofdm" if _GAUSSIAN_KURTOSIS < kurtosis < 2.25 and _is_flat(x, width) else None)


def _filtered(x: Array, band: float) -> Array:
    """The middle `band` of `x`, with soft edges."""
    size = fft.next_fast_len(len(x) + round(4 / band))
    gain = np.clip(5.5 - 10 * np.abs(fft.fftfreq(size)) / band, 0, 1)
    return np.asarray(fft.ifft(fft.fft(x, size) * gain)[: len(x)])


def _line_power(x: Array) -> float:
    """The power within two bins of the strongest line."""
    size = fft.next_fast_len(2 * len(x))
    spectrum = np.abs(fft.fft(x, size)) ** 2 / (size * len(x))
    return float(spectrum.take(spectrum.argmax() + np.arange(-5, 6), mode="wrap").sum())


class _Spectrum:
    """The periodogram of a series that repeats with the symbols, in which to look for their clock."""

    def __init__(self, series: Array) -> None:
        self._size = fft.next_fast_len(_PADDING * len(series))
        self._power = np.abs(fft.fft(series - series.mean(), self._size)[: self._size // 2]) ** 2

    def line(self, low: float, high: float, pfa: float = _LINE_PFA) -> float | None:
        """The strongest peak between two frequencies that stands out from the spectrum on both its sides."""
        first = max(int(low * self._size), 3 * _PADDING)
        stop = min(math.ceil(high * self._size) + 1, len(self._power))
        if stop <= first:
            return None
        # The floor slopes, so each eighth of an octave has its own candidate.
        parts = np.unique(np.geomspace(first, stop, 2 + int(8 * math.log2(stop / first))).round().astype(int))
        peaks = [int(start + self._power[start:end].argmax()) for start, end in pairwise(parts)]
        threshold = math.log(max((stop - first) / _PADDING, 1) / pfa)
        for peak in sorted(peaks, key=lambda peak: -self._power[peak]):
            reach = max(32 * _PADDING, peak // 10)
            sides = self._power[max(peak - reach, 0) : peak], self._power[peak : peak + reach]
            if self._power[peak] > threshold * max(np.median(side) for side in sides) / math.log(2):
                return float(peak / self._size)
        return None


def _two_levels(values: Array) -> tuple[float, float, float]:
    """The two levels that fit `values` best, and the share of the variance that they explain (Otsu)."""
    ordered = np.sort(values)
    below, sums = np.arange(1, len(ordered)), np.cumsum(ordered)
    above = len(ordered) - below
    low, high = sums[:-1] / below, (sums[-1] - sums[:-1]) / above
    between = below * above * (high - low) ** 2 / len(ordered) ** 2
    best = between.argmax()
    return float(low[best]), float(high[best]), float(between[best] / (ordered.var() or 1))


def _crossings(values: Array, low: float, high: float) -> tuple[Array, bool]:
    """Where `values` pass from one level to the other, with hysteresis, and whether they begin high."""
    side = (values - (low + high) / 2) / (high - low or 1)
    sure = np.flatnonzero(np.abs(side) > 0.15)
    is_high = side[sure] > 0
    changes = np.flatnonzero(np.diff(is_high))
    return (sure[changes] + sure[changes + 1]) // 2, bool(is_high[:1].any())


def _clock_of_runs(edges: Array, steps: _Spectrum) -> float | None:
    """The line nearest to the shortest common run. Repeated data puts stronger lines at other places."""
    if len(edges) < 8:
        return None
    run = max(float(np.quantile(np.diff(edges), 0.2)), 1)
    clock = steps.line(0.75 / run, 1.25 / run, pfa=1e-2)
    # From one edge to the next of its kind is a whole number of symbols, wherever the threshold lies.
    fits = clock and np.mean(np.cos(2 * np.pi * clock * (edges[2:] - edges[:-2]))) > 0.3
    return clock if fits else None


def _on_off(x: Array, width: float, snr: float) -> Description | None:
    """A burst whose envelope has two levels, of which the lower is nearly nothing."""
    envelope = np.abs(x)
    low, high, explained = _two_levels(envelope)
    edges, begins_on = _crossings(envelope, low, high)
    on = float(np.mean(envelope > (low + high) / 2))
    if explained < 0.76 or low > 0.36 * high or on > 0.85 or not len(edges):
        return None
    bounds = np.r_[0, edges, len(x)]
    starts, stops = bounds[:-1][not begins_on :: 2], bounds[1:][not begins_on :: 2]
    lengths = stops - starts
    if np.median(lengths) * width > _LEAST_CELLS / 3:  # these may be packets, with a modulation inside
        longest = lengths.argmax()
        inside = describe(x[starts[longest] : stops[longest]], width, snr / on)
        if inside.modulation not in (None, "tone"):
            return inside
    if len(edges) < 6:
        return None
    lag = round(1.5 / width)
    turns = x[lag:] * x[:-lag].conj()
    if explained < 0.85 and abs(turns.sum()) < 0.5 * np.abs(turns).sum():  # BPSK dips too, but has no carrier
        return None
    intervals = np.diff(starts)
    usual = np.median(intervals)
    if on < 0.2 and np.mean(np.abs(intervals / usual - 1) < 0.05) > 0.9:
        return Description("pulsed", float(1 / np.mean(intervals[np.abs(intervals / usual - 1) < 0.05])))
    steps = np.zeros(len(x))
    steps[edges] = 1
    return Description("ook", _clock_of_runs(edges, _Spectrum(steps)))


def _chirp(x: Array, width: float) -> Description | None:
    """A sweep of slope k turns u(t+L) u(t-L) u*(t)² by kL² cycles; other modulations leave its mean positive."""
    unit = np.exp(1j * np.angle(x))

    def bend(lag: int) -> Array:
        return np.asarray(unit[2 * lag :] * unit[: -2 * lag] * unit[lag:-lag].conj() ** 2)

    longest = min(math.sqrt(len(x) / width), len(x) / 4)
    lags = np.unique(np.geomspace(min(1 / width, longest), longest, 24).astype(int).clip(1))
    means = np.array([bend(lag).mean() for lag in lags])
    turned = np.flatnonzero((means.real < -0.45) | (np.abs(means.imag) > 0.45))
    if not len(turned) or np.abs(means[: turned[0] + 1]).max() < 0.6:
        return None
    lag = lags[turned[0]]
    slope = abs(np.angle(means[turned[0]])) / (2 * np.pi * lag**2)
    guess = slope / (width / 0.9)
    bent = bend(min(math.ceil(3 / width), len(x) // 4))
    jumps = _Spectrum(
        np.abs(np.angle(bent * bent.mean().conj())).clip(max=1)
    )  # small ones count as large ones
    return Description("chirp", jumps.line(0.75 * guess, 1.3 * guess, pfa=1e-2))


def _angle_modulated(x: Array, width: float, kurtosis: float, noise_ratio: float) -> Description | None:
    """FSK if the frequency steps with a clock or between two levels, and FM if it clearly does neither."""
    lag = max(round(0.3 / width), 1)
    frequency = np.angle(x[lag:] * x[:-lag].conj()) / (2 * np.pi * lag)
    lowest, low, high, highest = np.quantile(frequency, [0.02, 0.2, 0.8, 0.98])
    frequency = frequency.clip(lowest, highest)
    low_level, high_level, explained = _two_levels(frequency)
    is_binary = explained > 0.8
    # PSK can be nearly as flat. Its envelope ripples a little, or its frequency rests at the centre and leaps.
    if not is_binary and (kurtosis > 1.09 or high - low < 0.2 * width):
        return None
    steps = _Spectrum(np.abs(frequency[2 * lag :] - frequency[: -2 * lag]) ** 2)
    edges, _ = _crossings(frequency, low_level, high_level)
    if is_binary:
        return Description("fsk", _clock_of_runs(edges, steps))
    if clock := steps.line(width / 50, 2 * width):
        return Description("fsk", _clock_of_runs(edges, steps) or clock)
    return Description("fm" if width * len(x) > 1000 and noise_ratio < 0.05 else None)


def _ofdm(x: Array, width: float) -> Description | None:
    """The cyclic prefix repeats at the symbol's useful length, once in every symbol."""
    size = fft.next_fast_len(2 * len(x))
    correlation = np.abs(fft.ifft(np.abs(fft.fft(x, size)) ** 2)[: len(x) // 2]) ** 2
    first = math.ceil(12 / width)
    if len(correlation) < 2 * first:
        return None
    scaled = correlation[first:] / (len(x) - np.arange(first, len(correlation)))
    if scaled.max() < np.median(scaled) / math.log(2) * math.log(width * len(scaled) / _LINE_PFA):
        return None
    lag = first + int(scaled.argmax())
    product = _Spectrum(x[lag:] * x[:-lag].conj())
    clock = product.line(1 / (1.55 * lag), 1 / lag, pfa=1e-2)  # an echo repeats too, but all the time
    return Description("ofdm", clock) if clock else None


def _is_flat(x: Array, width: float) -> bool:
    """Whether the spectrum is level across the band, as that of many equal subcarriers is."""
    if width * len(x) < 10 * _LEAST_CELLS:
        return False
    inside = fft.fftshift(np.abs(fft.fft(x)) ** 2)[np.abs(fft.fftshift(fft.fftfreq(len(x)))) < width / 2]
    levels = [part.mean() for part in np.array_split(inside, 8)]
    return bool(max(levels) < 1.8 * min(levels))
