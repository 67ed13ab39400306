"""A blind OFDM receiver that measures the transmitter's flaws with the channel divided out.

Each subcarrier is scaled to unit power, which removes the channel's gain. The fourth power of a square
constellation does not depend on the data, which gives the channel's phase. On subcarrier k there remain the
data, the image of the data on −k, the amplifier's mixing products, and at k = 0 the carrier leakage.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from rfsense.core.types import Array
from rfsense.emitters.features.band import Band
from rfsense.emitters.features.estimates import Estimates, Phasor, Score, modulator_flaws, tone
from rfsense.emitters.features.locking import lock, trim_carrier
from rfsense.emitters.features.prefix import Numerology, Timing
from rfsense.signals.series import squared

_NEIGHBOURS = np.array([-3, -2, -1, 1, 2, 3])


@dataclass(frozen=True)
class _Grid:
    """``values`` is (symbols, subcarriers), ascending in frequency; ``times`` are in FFT lengths."""

    values: Array
    times: Array
    noise: float

    @property
    def middle(self) -> int:
        return int(self.values.shape[1] // 2)

    def retuned(self, offset: float) -> "_Grid":
        """As if the carrier had been taken ``offset`` subcarriers higher: a whole number, or a tiny one."""
        turn = np.exp(-2j * np.pi * offset * self.times).astype(np.complex64)
        return _Grid(np.roll(self.values, -round(offset), axis=1) * turn[:, None], self.times, self.noise)


def measure_ofdm(samples: Array, numerology: Numerology, timing: Timing, band: Band) -> Estimates:
    """The flaws of one OFDM record of unit power."""
    in_prefix = (1 - timing.correlation) / (1 - band.share + 1e-9) * band.noise  # if no subcarrier is empty
    grid = _demodulate(samples, numerology, timing, band.noise if band.noise < 1.4 * in_prefix else in_prefix)
    shift = _find_carrier_subcarrier(grid)
    grid = grid.retuned(shift)
    levels = squared(grid.values).mean(axis=0) + 1e-12
    shares = np.clip(1 - grid.noise / levels, 0, 1)
    reach = _half_width(levels, grid)
    used = slice(grid.middle - reach, grid.middle + reach + 1)
    symbols: Array = grid.values[:, used] / np.sqrt(levels[used])
    trim, trim_error = trim_carrier(symbols, grid.times, timing.fraction_error)
    symbols *= np.exp(-2j * np.pi * trim * grid.times).astype(np.complex64)[:, None]
    weights = (shares[used] * _carries_data(symbols)).astype(np.float32)
    symbols, locked = lock(symbols, weights, np.sqrt(levels * shares)[used])
    offset = shift + timing.fraction + trim
    estimates = {
        "carrier_offset": (offset / numerology.fft_size, 0.2 / numerology.fft_size),
        "carrier_fraction": (offset % 1, trim_error),
    }
    if weights.sum() < 4:
        return estimates
    score = Score.fit(symbols[:, weights > 0.5 * np.median(weights[weights > 0])])
    scores = score(symbols)
    data_share = score.data_share(float(np.average(weights, weights=weights)))
    leakage = _leakage(symbols[:, reach], levels, grid, score)
    image = _image(symbols, scores, weights, score.variance, data_share)
    estimates |= modulator_flaws(leakage, image, locked)
    return estimates | _compression(symbols, scores, weights, score.variance, data_share)


def _demodulate(samples: Array, numerology: Numerology, timing: Timing, noise: float) -> _Grid:
    size = numerology.fft_size
    first = (timing.start + 0.6 * numerology.prefix) % numerology.period
    exact = np.arange(first, len(samples) - size, numerology.period)
    starts = np.round(exact).astype(np.intp)
    centred = samples * tone(-timing.fraction / size, len(samples))
    values = fft.fft(np.lib.stride_tricks.sliding_window_view(centred, size)[starts], norm="ortho")
    if numerology.period % 1:
        values *= np.exp(2j * np.pi * np.outer(exact - starts, fft.fftfreq(size))).astype(np.complex64)
    return _Grid(fft.fftshift(values, axes=1), exact / size, noise)


def _edges(levels: Array, noise: float) -> tuple[Array, Array]:
    """How sharply, in nepers of power, the band starts and ends at each subcarrier."""
    padded = np.log(np.maximum(levels, max(noise, 3e-3 * np.mean(levels))))[
        np.arange(-3, len(levels) + 3) % len(levels)
    ]
    triples = (padded[:-2] + padded[1:-1] + padded[2:]) / 3
    steps = triples[3:] - triples[:-3]
    return steps[:-1], -steps[1:]


def _find_carrier_subcarrier(grid: _Grid) -> int:
    """Weigh the band's edges, an empty subcarrier and a steady one, for the carrier's place in the grid."""
    count, size = grid.values.shape
    levels = squared(grid.values).mean(axis=0) + 1e-12
    rises, falls = _edges(levels, grid.noise)
    between = (int(np.argmax(rises)) + int(np.argmax(falls)) + 1) // 2 - grid.middle
    shifts = np.array(sorted({-1, 0, 1, *range(between - 2, between + 3)}))
    centres = (grid.middle + shifts) % size
    reaches = np.arange(4, size // 2 + 1)
    above = centres[:, None] + reaches
    # A band of an even number of subcarriers has one more below the carrier than above it.
    ends = np.maximum(falls[above % size], falls[(above - 1) % size])
    symmetry = (rises[(centres[:, None] - reaches) % size] + ends).max(axis=1)
    dip = np.clip(levels[centres] / levels[(centres[:, None] + _NEIGHBOURS) % size].mean(axis=1), 0.02, 1)
    steady = (grid.values[:, centres] * np.exp(-2j * np.pi * np.outer(grid.times, shifts))).mean(axis=0)
    evidence = (
        0.7 * count**0.5 * symmetry
        + 0.5 * count * (dip - 1 - np.log(dip))
        + np.minimum(0.7 * count * squared(steady) / levels[centres], 8)
        + 2 * (shifts == 0)
    )
    return int(shifts[np.argmax(evidence)])


def _half_width(levels: Array, grid: _Grid) -> int:
    """Subcarriers from the carrier to the last that holds signal on either side."""
    middle, most = grid.middle, (len(levels) - 1) // 2
    paired = levels[middle + 1 : middle + most + 1] + levels[middle - most : middle][::-1]
    floor = max(2 * grid.noise * (1 + 2 / len(grid.times) ** 0.5), 0.02 * paired.mean())
    return max(int(np.argmax(np.cumsum(np.clip(paired / floor - 1, -0.3, 1)))) + 1, 3)


def _carries_data(symbols: Array) -> Array:
    """False for the centre subcarrier and for pilots, whose values keep to one axis."""
    on_one_axis = abs(np.mean(symbols * symbols, axis=0)) > 0.3 + 3 / len(symbols) ** 0.5
    data: Array = ~on_one_axis if on_one_axis.mean() < 0.4 else np.ones(len(on_one_axis), bool)
    data[len(data) // 2] = False
    return data


def _leakage(centre: Array, levels: Array, grid: _Grid, score: Score) -> Phasor:
    """The steady part of the centre subcarrier against its neighbours, which share its channel."""
    around = float(levels[(grid.middle + _NEIGHBOURS) % len(levels)].mean())
    centre = centre * (levels[grid.middle] / around) ** 0.5
    steady, variance = complex(centre.mean()), float(centre.var(ddof=1))
    if variance > 0.6 + 0.4 * grid.noise / around:  # it carries data too, which the score explains away
        scores = score(centre - steady)
        if scores.var() < variance:
            steady, variance = steady + complex(scores.mean()), float(scores.var(ddof=1))
    scale = (len(levels) * max(1 - grid.noise / around, 0.05)) ** -0.5
    gain_error = abs(steady) ** 2 * grid.noise / around / 3
    return Phasor(steady * scale, ((variance + gain_error + 1e-6) / len(centre)) ** 0.5 * scale)


def _image(symbols: Array, scores: Array, weights: Array, variance: float, data_share: float) -> Phasor:
    """The correlation between mirrored subcarriers, which only IQ imbalance makes."""
    paired = np.sqrt(weights * weights[::-1])
    energy = max(float(paired @ paired), 1e-6)
    correlation = complex(np.mean(scores * symbols[:, ::-1], axis=0) @ paired)
    error = (variance * (1 + variance) / (len(symbols) * energy)) ** 0.5
    return Phasor(correlation / energy / (1 + data_share), error / (1 + data_share))


def _compression(
    symbols: Array, scores: Array, weights: Array, variance: float, data_share: float
) -> Estimates:
    """The amplifier's cubic term, from the correlation with the products that mix three other subcarriers."""
    size, count = fft.next_fast_len(2 * len(weights)), float(weights @ weights)
    kept = symbols * weights
    waveform = fft.ifft(kept, size, norm="forward")
    cubic = fft.fft(waveform * squared(waveform), norm="forward")[:, : len(weights)]
    products = (cubic - kept * (2 * squared(kept).sum(axis=1, keepdims=True) - squared(kept))) / count
    correlation = complex(np.mean(scores * products.conj(), axis=0) @ weights)
    # A flat band keeps two thirds of the products' power of 2 within itself.
    response = 4 / 3 * count * float(np.average(weights, weights=weights**2))
    error = (variance * 2 / 3 * count / len(symbols)) ** 0.5 / response
    gain_response, phase_response = 1 + 3 * data_share, 1 - data_share
    found = {"compression": (correlation.real / response / gain_response, error / gain_response**0.5)}
    if phase_response > 0.4:
        found["phase_compression"] = (correlation.imag / response / phase_response, error / phase_response)
    return found
