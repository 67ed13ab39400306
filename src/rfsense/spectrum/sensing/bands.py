"""The test of a block's spectrum: does some band hold more than its share? No gain changes the answer."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft, special

from rfsense.core.types import Array
from rfsense.noise.floor import FEWEST_TO_SORT, significant
from rfsense.noise.model import Noise
from rfsense.stats.laws.best_of import log_any_of
from rfsense.stats.special import log_beta_prime_tail

#: The fewest bins worth testing, and the longest transform; a longer block is cut into several.
_FEWEST_BINS, _MOST_BINS = 12, 4096
#: The passband, as multiples of the noise spectrum's upper quartile.
_PASSBAND = 0.2, 3.0
_SKIRT = 2  # bins to either side that a spur leaks into
#: Bands overlap, within a width and between widths, so they amount to this share as many independent tests.
_INDEPENDENT = 0.7


@dataclass(frozen=True)
class BandTest:
    """Each band's power over that of the rest of the passband, against the same ratio in the noise.

    Bands are 1, 2, 4, … bins wide, up to half the passband, and overlap by half. Spurs and stop bands are left
    out, since they may arise after the amplifier and then do not follow its gain.

    Attributes:
        size: The length of the transform.
        bins: Its bins that are in the passband, by rising frequency.
        odds: For each width, each band's ratio in the noise.
        segments: How many transforms of the noise measured those.
        widenings: For each width, the ratio's variance in the noise over that in Gaussian noise.
    """

    size: int
    bins: Array
    odds: list[Array]
    segments: int
    widenings: list[float]

    def measure(self, white: Array) -> Array:
        """For whitened blocks ``(blocks, length)``, the greatest ratio at each width."""
        spectra = _periodograms(white, self.size)[:, self.bins]
        pairs = zip(_band_odds(spectra), self.odds, strict=True)
        return np.stack([(ours / theirs.astype(ours.dtype)).max(axis=1) for ours, theirs in pairs], axis=1)

    def log_p_values(self, ratios: Array, length: int) -> Array:
        """ln of the chance that noise in blocks of `length` does as well at any width, from `measure`."""
        least = np.zeros(len(ratios))
        for octave, (odds, widening) in enumerate(zip(self.odds, self.widenings, strict=True)):
            above, below = _terms(1 << octave, len(self.bins), length // self.size, self.segments) / widening
            log_p = log_beta_prime_tail(above, below, ratios[:, octave] * above / below)
            least = np.minimum(least, log_p + math.log(len(odds)))
        return log_any_of(least, _INDEPENDENT * len(self.odds))


def learn_bands(blocks: Array, noise: Noise) -> BandTest | None:
    """The test for the `noise` that was learnt from one antenna's `blocks`; None if they are too short."""
    size = blocks.shape[-1] // math.ceil(blocks.shape[-1] / _MOST_BINS)
    if size < _FEWEST_BINS:
        return None
    white = noise.filtered(blocks[noise.kept])[:, 0]
    spectra, per_block = _periodograms(white, size), white.shape[-1] // size
    segments, mean = len(white) * per_block, spectra.mean(axis=0, dtype=float)
    bins = _passband(noise.colour.spectrum(size)[0], mean, segments)
    if len(bins) < _FEWEST_BINS:
        return None
    odds = [row[0] for row in _band_odds(mean[None, bins])]
    widenings = [
        _widening(ratios, _terms(1 << octave, len(bins), per_block, math.inf))
        for octave, ratios in enumerate(_band_odds(spectra[:, bins]))
    ]
    return BandTest(size, bins, odds, segments, widenings)


def _passband(colour: Array, whitened: Array, segments: int) -> Array:
    """The bins outside stop bands and spurs, by rising frequency.

    `colour` is the spectrum that the filter undoes, and `whitened` the mean of so many `segments` after it.
    """
    low, high = np.multiply(_PASSBAND, np.quantile(colour, 0.75))
    spur = np.median(whitened) * 1.5 * special.gammainccinv(segments, 1e-3) / segments
    is_spur = (colour >= high) | (whitened >= spur)
    near_spur = np.any([np.roll(is_spur, shift) for shift in range(-_SKIRT, _SKIRT + 1)], axis=0)
    order = fft.fftshift(np.arange(len(colour)))
    return np.asarray(order[((colour > low) & ~near_spur)[order]])


def _widening(ratios: Array, shapes: Array) -> float:
    """The variance of the noise's ln `ratios`, ``(blocks, bands)``, over that of a Beta prime law of these shapes."""
    if len(ratios) < FEWEST_TO_SORT:
        return 1.0
    measured = np.log(ratios + 1e-30).var(axis=0).mean() / special.polygamma(1, shapes).sum()
    return significant(max(float(measured), 1), 3 / math.sqrt(ratios.size))


def _terms(width: int, bins: int, ours: float, theirs: float) -> Array:
    """The two shapes of the Beta prime law of a band's ratio, from so many transforms of block and noise."""
    rest = bins - width
    return np.array([ours * width, 1 / (1 / (ours * rest) + 1 / (theirs * width) + 1 / (theirs * rest))])


def _periodograms(white: Array, size: int) -> Array:
    segments = white[:, : white.shape[-1] // size * size].reshape(len(white), -1, size)
    spectra = fft.fft(segments, norm="ortho")
    return np.asarray((spectra.real**2 + spectra.imag**2).sum(axis=1))


def _band_odds(spectra: Array) -> Iterator[Array]:
    """For each width, every band's power over the rest: ``(blocks, bands)``."""
    total = spectra.sum(axis=1, keepdims=True)
    bands = halves = spectra
    while True:
        yield bands / np.maximum(total - bands, 1e-6 * total)
        if halves.shape[1] < 4:
            return
        bands = halves[:, :-1] + halves[:, 1:]
        halves = bands[:, ::2]
