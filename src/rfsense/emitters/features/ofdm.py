"""A blind OFDM receiver that measures the transmitter's flaws with the channel divided out.

Each subcarrier is scaled to unit power, which removes the channel's gain. The fourth power of a square
constellation does not depend on the data, which gives the channel's phase. On subcarrier k there remain the
data, the image of the data on −k, the amplifier's mixing products, and at k = 0 the carrier leakage.
"""

import numpy as np
from scipy import fft

from rfsense.core.types import Array
from rfsense.emitters.features import subcarriers
from rfsense.emitters.features.band import Band
from rfsense.emitters.features.estimates import Estimates, Phasor, Score, modulator_flaws
from rfsense.emitters.features.locking import lock, trim_carrier
from rfsense.emitters.features.prefix import Numerology, Timing


def measure_ofdm(samples: Array, numerology: Numerology, timing: Timing, band: Band) -> Estimates:
    """The flaws of one OFDM record of unit power."""
    in_prefix = (1 - timing.correlation) / (1 - band.share + 1e-9) * band.noise  # if no subcarrier is empty
    noise, size = band.noise if band.noise < 1.4 * in_prefix else in_prefix, numerology.fft_size
    values, times = _demodulate(samples, numerology, timing)
    all_levels = subcarriers.mean_levels(values)
    shift = subcarriers.find_carrier(values, all_levels, times, noise)
    symbols, levels = subcarriers.occupied(values, all_levels, times, noise, shift)
    shares, middle = np.maximum(1 - noise / levels, 0), len(levels) // 2
    trim, trim_error = trim_carrier(symbols, times, timing.fraction_error)
    weights = subcarriers.data_weights(symbols, shares)
    locked = lock(symbols, weights, np.sqrt(levels * shares))
    offset = shift + timing.fraction + trim
    estimates = {"carrier_offset": (offset / size, 0.2 / size), "carrier_fraction": (offset % 1, trim_error)}
    if (total := float(weights.sum())) < 4:
        return estimates
    ordered = np.sort(weights[weights > 0])
    score = Score.fit(symbols, weights > (ordered[len(ordered) // 2] + ordered[~(len(ordered) // 2)]) / 4)
    scores, data_share = score(symbols), score.data_share(float(weights @ weights) / total)
    around = subcarriers.around(levels, middle)
    leakage = _leakage(
        symbols[:, middle] * float(levels[middle] / around) ** 0.5, noise / around, size, score
    )
    image = _image(symbols, scores, weights, score.variance, data_share)
    estimates |= modulator_flaws(leakage, image, locked)
    return estimates | _compression(symbols, scores, weights, score.variance, data_share)


def _demodulate(samples: Array, numerology: Numerology, timing: Timing) -> tuple[Array, Array]:
    """``(symbols, subcarriers)``, ascending in frequency, and each symbol's time in FFT lengths."""
    size = numerology.fft_size
    first = (timing.start + 0.6 * numerology.prefix) % numerology.period
    exact = np.arange(first, len(samples) - size, numerology.period)
    starts = np.rint(exact).astype(np.intp)
    values = fft.fft(subcarriers.cut_symbols(samples, starts, size, timing.fraction), overwrite_x=True)
    if numerology.period % 1:
        values *= np.exp(2j * np.pi * np.outer(exact - starts, (np.arange(size) - size // 2) / size))
    return values, exact / size


def _leakage(centre: Array, noise: float, size: int, score: Score) -> Phasor:
    """The steady part of the centre subcarrier. It and the noise are relative to its neighbours."""
    steady, variance = _mean_and_variance(centre)
    if variance > 0.6 + 0.4 * noise:  # it carries data too, which the score explains away
        rest, score_variance = _mean_and_variance(score(centre - steady))
        if score_variance * (len(centre) - 1) < variance * len(centre):
            steady, variance = steady + rest, score_variance
    scale = (size * max(1 - noise, 0.05)) ** -0.5
    gain_error = abs(steady) ** 2 * noise / 3
    return Phasor(steady * scale, ((variance + gain_error + 1e-6) / len(centre)) ** 0.5 * scale)


def _mean_and_variance(values: Array) -> tuple[complex, float]:
    mean = complex(values.sum()) / len(values)
    return mean, float(np.vdot(values - mean, values - mean).real) / (len(values) - 1)


def _image(symbols: Array, scores: Array, weights: Array, variance: float, data_share: float) -> Phasor:
    """The correlation between mirrored subcarriers, which only IQ imbalance makes."""
    correlation, energy = subcarriers.mirror_correlation(symbols, scores, weights)
    error = (variance * (1 + variance) / (len(symbols) * energy)) ** 0.5
    return Phasor(correlation / energy / (1 + data_share), error / (1 + data_share))


def _compression(
    symbols: Array, scores: Array, weights: Array, variance: float, data_share: float
) -> Estimates:
    """The amplifier's cubic term, from the correlation with the products that mix three other subcarriers."""
    kept, count = (
        subcarriers.weighted(symbols, weights, fft.next_fast_len(2 * len(weights))),
        float(weights @ weights),
    )
    cubic = fft.fft(subcarriers.cube(fft.ifft(kept, norm="forward")), norm="forward", overwrite_x=True)
    correlation = subcarriers.mixing_correlation(kept, cubic, scores, weights) / count
    # A flat band keeps two thirds of the products' power of 2 within itself.
    response = 4 / 3 * float(weights @ (weights * weights))
    error = (variance * 2 / 3 * count / len(symbols)) ** 0.5 / response
    gain_response, phase_response = 1 + 3 * data_share, 1 - data_share
    found = {"compression": (correlation.real / response / gain_response, error / gain_response**0.5)}
    if phase_response > 0.4:
        found["phase_compression"] = (correlation.imag / response / phase_response, error / phase_response)
    return found
