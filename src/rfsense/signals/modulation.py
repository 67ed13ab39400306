"""The modulation and symbol rate of one burst, from measurements that an engineer can repeat by hand.

Frequencies are in cycles per sample throughout. The kurtosis is the mean fourth power of the envelope over
the squared mean power: 1 for a constant envelope, 1.2 to 1.6 for shaped PSK and QAM, and 2 for noise.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.signals.baseband import low_pass
from rfsense.signals.clocks import LINE_PFA, ClockSpectrum, clock_of_runs
from rfsense.signals.levels import fine_crossings, two_levels

Modulation = Literal["tone", "ook", "fsk", "psk", "chirp", "ofdm", "fm", "pulsed", "noise"]

#: A burst is filtered to this many times the band that holds 90% of its power.
_FILTER_WIDTHS = 1.6
#: The filter leaves at least this many independent samples, or cells, and half as many show no keying.
_LEAST_CELLS = 48
#: The kurtosis is under these for analogue FM, a tone, and any angle modulation behind a filter or an echo.
_FM_KURTOSIS, _TONE_KURTOSIS, _FLAT_KURTOSIS = 1.2, 1.25, 1.4
#: It lies between the first two for noise. Above the last, the signal is made of pulses.
_GAUSSIAN_KURTOSIS, _NOISE_KURTOSIS, _PULSED_KURTOSIS = 1.75, 2.3, 3.5
#: One line holds over the first share of a tone's power, and under the second of a signal without a carrier.
_TONE_SHARE, _CARRIER_SHARE = 0.85, 0.25
#: A modulating signal with this share of its variance in one line is periodic. A square wave has 0.81.
_PERIODIC_SHARE = 0.6
#: Two levels explain 81% of a sine wave's variance, so a periodic signal is keyed only if they explain this much.
_SQUARE_WAVE_FIT = 0.9
#: A carrier that a square wave switches on and off has four times this share of its power in each third harmonic.
_HARMONIC_SHARE = 0.005
#: The most of a frequency-modulated signal's change that is in its amplitude.
_ANGLE_SHARE = 0.125
#: Edges are timed in the widest band that leaves them this SNR.
_EDGE_SNR = 50
#: On-off keying needs this many edges.
_LEAST_EDGES = 6
#: A wider filter that lets in more power than this, against the usual one, has met a neighbour.
_MOST_SKIRTS = 1.12
#: Subcarriers must lower the kurtosis of the bins by this many standard errors, within so many cells.
_SUBCARRIER_SIGMAS, _MOST_CELLS = 3.5, 1 << 14
#: The kurtosis of a bin over time, in frames of so many cells, is 2 for PSK and noise, and over 3 for speech and
#: for tones that come and go.
_FRAME_CELLS, _STATIONARY_KURTOSIS = 16, 2.5
#: The kurtosis across the bins of one long transform is 2 to 4 for PSK and noise, and tens for a few steady tones.
_CONTINUOUS_KURTOSIS = 7.0


class Description(NamedTuple):
    """What a burst shows of its modulation, in samples and cycles per sample. What it does not show is None.

    Attributes:
        modulation: It is ``noise`` for a burst that is clear and long enough to show keying, and has none.
        deviation: How far the frequency of FSK or FM swings to either side.
        pulse_width: The usual length of an on-off keyed pulse at half its amplitude.
        pulse_interval: The usual time from the start of one such pulse to that of the next.
    """

    modulation: Modulation | None = None
    symbol_rate: float | None = None
    deviation: float | None = None
    pulse_width: float | None = None
    pulse_interval: float | None = None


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
    samples = (samples / np.abs(samples).max()).astype(np.complex64)
    x = low_pass(samples, band)
    x *= math.sqrt((1 + noise_ratio) / np.mean(squared(x)))  # the signal now has unit power
    kurtosis = float(np.mean(squared(x) ** 2)) - 4 * noise_ratio - 2 * noise_ratio**2
    if kurtosis < _TONE_KURTOSIS and _line_power(x) > _TONE_SHARE:
        return Description("tone")
    if width * len(x) < _LEAST_CELLS / 2:
        return Description()
    if (keyed := _on_off(x, samples, width, snr)) is not None:
        return keyed
    if kurtosis < _FLAT_KURTOSIS and (swept := _chirp(x, width)) is not None:
        return swept
    if kurtosis < _FLAT_KURTOSIS and _amplitude_share(x, band, noise_ratio) < _ANGLE_SHARE:
        return _angle_modulated(_widened(samples, x, width, snr, 2 * band), width, noise_ratio, kurtosis)
    if kurtosis < _PULSED_KURTOSIS:
        return _linearly_modulated(x, width, band, noise_ratio, kurtosis)
    return Description()


def _linearly_modulated(
    x: Array, width: float, band: float, noise_ratio: float, kurtosis: float
) -> Description:
    """OFDM or PSK, or else noise if the signal is clear enough to have shown either."""
    is_gaussian = kurtosis > _GAUSSIAN_KURTOSIS
    if is_gaussian and (multiplexed := _ofdm(x, width)) is not None:
        return multiplexed
    if _line_power(x) > _CARRIER_SHARE or not _fills_its_band(x, width):
        return Description()
    if clock := _symbol_clock(x, width, band):
        return Description("psk", clock)
    if is_gaussian and _has_subcarriers(x, width):
        return Description("ofdm")
    is_clear = noise_ratio < 0.3 and width * len(x) > 6 * _LEAST_CELLS
    return Description("noise" if is_gaussian and kurtosis < _NOISE_KURTOSIS and is_clear else None)


def _fills_its_band(x: Array, width: float) -> bool:
    """Whether every part of the band is in use all the time. Several tones beat like a clock, but leave gaps."""
    spectrum = squared(fft.fft(x, fft.next_fast_len(len(x))))
    inside = spectrum[np.abs(fft.fftfreq(len(spectrum))) <= width / 2]
    if np.mean((inside / inside.mean()) ** 2) > _CONTINUOUS_KURTOSIS:
        return False
    size = round(_FRAME_CELLS / width)
    frames = sliding_window_view(x, size)[:: size // 2] * np.hanning(size).astype(np.float32)
    cells = squared(fft.fft(frames))[:, np.abs(fft.fftfreq(size)) <= width / 2]
    return bool(np.mean((cells / cells.mean(axis=0)) ** 2) < _STATIONARY_KURTOSIS)


def _symbol_clock(x: Array, width: float, band: float) -> float | None:
    """The clock line in the power of PSK or QAM, or in that of its changes if the pulses are square."""
    for series in (squared(x), squared(np.diff(x))):
        spectrum = ClockSpectrum(series)
        clock = spectrum.line(0.3 * width, band)
        # A preamble that repeats itself has lines of its own, so the clock must show in the second half too.
        if clock and ClockSpectrum(series[len(series) // 2 :]).line(0.99 * clock, 1.01 * clock, pfa=1e-3):
            fundamental = clock > 0.6 * width and spectrum.line(0.495 * clock, 0.505 * clock, pfa=1e-3)
            return fundamental or clock
    return None


def _amplitude_share(x: Array, band: float, noise_ratio: float) -> float:
    """How much of the signal's change from sample to sample is in its amplitude, the noise's own taken out.

    It is near 0 for any frequency modulation, even behind a filter or an echo, and over 0.3 for PSK and noise.
    """
    noise = 2 * noise_ratio * (1 - np.sinc(band))
    whole, radial = (float(np.mean(np.abs(np.diff(series)) ** 2)) for series in (x, np.abs(x)))
    return float((radial - 0.48 * noise) / max(whole - noise, 1e-9))


def _widened(samples: Array, narrow: Array, width: float, snr: float, widest: float) -> Array:
    """The burst with sharper edges than `narrow` has, as far as the noise and its neighbours allow."""
    band = min(width * snr / _EDGE_SNR, widest, 1)
    if band > _FILTER_WIDTHS * width:
        power, distance = np.abs(fft.fft(samples)) ** 2, np.abs(fft.fftfreq(len(samples)))
        most = _MOST_SKIRTS * power[distance <= _FILTER_WIDTHS * width / 2].sum()
        while band > _FILTER_WIDTHS * width:
            if power[distance <= 0.55 * band].sum() <= most:
                return low_pass(samples, band)
            band /= 1.3
    return narrow


def _line_power(x: Array) -> float:
    """The power within two bins of the strongest line."""
    size = fft.next_fast_len(2 * len(x))
    spectrum = np.abs(fft.fft(x, size)) ** 2 / (size * len(x))
    return float(spectrum.take(spectrum.argmax() + np.arange(-5, 6), mode="wrap").sum())


def _is_periodic(series: Array) -> bool:
    """Whether a real series is mostly one sine wave."""
    varying = series - series.mean()
    return 2 * _line_power(varying) > _PERIODIC_SHARE * float(np.mean(varying**2))


def _has_harmonics(samples: Array, width: float) -> bool:
    """Whether lines lie beyond the band, as they do for a square wave and do not for a sine wave."""
    inside = low_pass(samples, _FILTER_WIDTHS * width)
    return _line_power(samples - inside) > _HARMONIC_SHARE * float(np.mean(squared(inside)))


def _on_off(x: Array, unfiltered: Array, width: float, snr: float) -> Description | None:
    """A burst whose envelope has two levels, of which the lower is nearly nothing."""
    envelope = np.abs(x)
    low, high, explained = two_levels(envelope)
    edges, begins_on = fine_crossings(envelope, low, high)
    on = float(np.mean(envelope > (low + high) / 2))
    if explained < 0.76 or low > 0.36 * high or on > 0.85 or not len(edges):
        return None
    starts, stops = _runs(edges, begins_on, len(x))
    lengths = stops - starts
    if np.median(lengths) * width > _LEAST_CELLS / 3:  # these may be packets, with a modulation inside
        longest = lengths.argmax()
        inside = describe(x[int(starts[longest]) : int(stops[longest])], width, snr / on)
        if inside.modulation not in (None, "tone"):
            return inside
    if len(edges) < _LEAST_EDGES:
        return None
    lag = round(1.5 / width)
    turns = x[lag:] * x[:-lag].conj()
    if explained < 0.85 and abs(turns.sum()) < 0.5 * np.abs(turns).sum():  # BPSK dips too, but has no carrier
        return None
    if explained < _SQUARE_WAVE_FIT and _is_periodic(envelope) and not _has_harmonics(unfiltered, width):
        return None  # AM by one tone
    # The carrier holds so much of the power that a filter of this band rounds the pulses. Widen it as noise allows.
    envelope = np.abs(_widened(unfiltered, x, width, snr / on, 1))
    top = float(np.median(envelope[((starts + stops) / 2).astype(int)]))
    edges, begins_on = fine_crossings(envelope, 0, top)
    if len(edges) < _LEAST_EDGES:
        return None
    starts, stops = _runs(edges, begins_on, len(x))
    pulse_width, interval = commonest(stops - starts), commonest(np.diff(starts))
    if on < 0.2 and np.mean(np.abs(np.diff(starts) / interval - 1) < 0.05) > 0.9:
        return Description("pulsed", 1 / interval, None, pulse_width, interval)
    clock = clock_of_runs(edges)
    # A carrier that fades has two levels too, but neither a clock nor clean edges.
    return Description("ook", clock, None, pulse_width, interval) if clock or explained > 0.88 else None


def _runs(edges: Array, begins_high: bool, length: int) -> tuple[Array, Array]:
    """The starts and the ends of the high runs."""
    bounds = np.concatenate([[0], edges, [length]])
    return bounds[:-1][not begins_high :: 2], bounds[1:][not begins_high :: 2]


def commonest(lengths: Array) -> float:
    """The mean of the largest cluster of lengths. A code has several, and their median may lie between two."""
    ordered = np.sort(lengths)
    stops = ordered.searchsorted(1.2 * ordered, "right")
    first = int((stops - np.arange(len(ordered))).argmax())
    return float(ordered[first : stops[first]].mean())


def _chirp(x: Array, width: float) -> Description | None:
    """A sweep of slope k turns u(t+L) u(t-L) u*(t)² by kL² cycles; other modulations leave its mean positive."""
    unit = x / np.maximum(np.abs(x), 1e-9)
    squares = unit * unit

    def bend(lag: int) -> Array:
        return np.asarray(unit[2 * lag :] * unit[: -2 * lag] * squares[lag:-lag].conj())

    longest = min(math.sqrt(len(x) / width), len(x) / 4)
    lags = np.unique(np.geomspace(min(1 / width, longest), longest, 24).astype(int).clip(1))
    sums = [np.vdot(squares[lag:-lag], unit[2 * lag :] * unit[: -2 * lag]) for lag in lags.tolist()]
    means = np.array(sums) / (len(x) - 2 * lags)
    turned = np.flatnonzero((means.real < -0.45) | (np.abs(means.imag) > 0.45))
    if not len(turned) or np.abs(means[: turned[0] + 1]).max() < 0.6:
        return None
    lag = lags[turned[0]]
    slope = abs(np.angle(means[turned[0]])) / (2 * np.pi * lag**2)
    guess = slope / (width / 0.9)
    bent = bend(min(math.ceil(3 / width), len(x) // 4))
    # Small jumps count as large ones.
    jumps = ClockSpectrum(np.abs(np.angle(bent * bent.mean().conj())).clip(max=1))
    return Description("chirp", jumps.line(0.75 * guess, 1.3 * guess, pfa=1e-2))


def _angle_modulated(x: Array, width: float, noise_ratio: float, kurtosis: float) -> Description:
    """FSK if the frequency steps with a clock or between two levels, and FM if it clearly does neither."""
    lag = max(round(0.3 / width), 1)
    frequency = np.angle(x[lag:] * x[:-lag].conj()) / (2 * np.pi * lag)
    places = (np.array([0.02, 0.125, 0.875, 0.98]) * len(frequency)).astype(int)
    lowest, lower, higher, highest = np.sort(frequency)[places].tolist()
    frequency = frequency.clip(lowest, highest)
    low, high, explained = two_levels(frequency)
    edges, begins_high = fine_crossings(frequency, low, high)
    if len(edges) > 10 and explained < _SQUARE_WAVE_FIT and _is_periodic(frequency):
        return Description("fm", None, float(frequency.std() * math.sqrt(2)))  # by one tone
    # The frequency of speech or music has long tails, which that of FSK has only under interference.
    has_tails = highest - lowest > (1.6 + 4 * noise_ratio) * (higher - lower)
    if has_tails and explained <= 0.8 and kurtosis < _FM_KURTOSIS and noise_ratio < 0.1:
        is_long = width * len(x) > 4 * _LEAST_CELLS
        return Description("fm", None, (highest - lowest) / 2) if is_long else Description()
    clock = clock_of_runs(edges)
    clock = clock if clock and clock < 3 * width else None  # no keying is so much faster than its band
    if explained > 0.8 or (clock and len(edges) >= _LEAST_CELLS / 2):
        high = _settled(frequency, *_runs(edges, begins_high, len(frequency)))
        low = _settled(frequency, *_runs(edges, not begins_high, len(frequency)))
        # With more than two levels, the long runs are of any of them.
        swing = high - low if explained > 0.8 else max(high - low, higher - lower)
        return Description("fsk", clock, swing / 2)
    steps = ClockSpectrum(squared(frequency[2 * lag :] - frequency[: -2 * lag]))
    line = steps.line(width / 50, 2 * width)
    return Description("fsk", line, (higher - lower) / 2) if line else Description()


def _settled(frequency: Array, starts: Array, stops: Array) -> float:
    """The mean frequency in the middle halves of the longest runs, which filters have rounded least."""
    longest = np.argsort(starts - stops)[: 1 + len(starts) // 4]
    margins = (stops - starts)[longest] / 4
    first, stop = (starts[longest] + margins).astype(int), np.ceil(stops[longest] - margins).astype(int)
    sums = np.concatenate([[0], np.cumsum(frequency, dtype=float)])
    return float((sums[stop] - sums[first]).sum() / max((stop - first).sum(), 1))


def _ofdm(x: Array, width: float) -> Description | None:
    """The cyclic prefix repeats at the symbol's useful length, once in every symbol."""
    size = fft.next_fast_len(2 * len(x))
    correlation = np.abs(fft.ifft(np.abs(fft.fft(x, size)) ** 2)[: len(x) // 2]) ** 2
    first = math.ceil(12 / width)
    if len(correlation) < 2 * first:
        return None
    scaled = correlation[first:] / (len(x) - np.arange(first, len(correlation)))
    if scaled.max() < np.median(scaled) / math.log(2) * math.log(width * len(scaled) / LINE_PFA):
        return None
    lag = first + int(scaled.argmax())
    product = ClockSpectrum(x[lag:] * x[:-lag].conj())
    clock = product.line(1 / (1.55 * lag), 0.98 / lag, pfa=1e-2)  # an echo repeats too, but all the time
    return Description("ofdm", clock) if clock else None


def _has_subcarriers(x: Array, width: float) -> bool:
    """Whether the bins of some frame length have a kurtosis under 2, which noise has at every length.

    Keyed subcarriers sum to noise in time, but a frame of about one symbol holds only a few in each bin.
    """
    x = x[: round(_MOST_CELLS / width)]
    for size in (round(cells / width) for cells in (16, 64, 256, 1024, 4096) if 2 * cells <= width * len(x)):
        frames = sliding_window_view(x, size)[:: size // 4]
        padded = fft.next_fast_len(2 * size)
        reach = int(0.45 * width * padded)
        power = np.abs(fft.fft(frames, padded)[:, np.arange(-reach, reach)]) ** 2
        error = 1.2 / math.sqrt(0.9 * width * len(x))  # as measured on noise
        if np.mean(power**2) / np.mean(power) ** 2 < 2 - _SUBCARRIER_SIGMAS * error:
            return True
    return False
