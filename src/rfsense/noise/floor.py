"""The noise floor among the powers of blocks, some of which hold a signal."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from rfsense.core.types import Array

#: With fewer blocks than this, a spread cannot be measured and no block is an outlier by its shape.
FEWEST_TO_SORT = 24
_OUTLIER = 5e-4
_ROUNDS = 8


@dataclass(frozen=True)
class Floor:
    """The mean power of the blocks `kept` as noise, and its variance over that of white Gaussian noise."""

    level: float
    widening: float
    kept: Array


def quantile_floor(power: Array, terms: float, share: float = 0.1, axis: int | None = None) -> Array:
    """The mean power of the noise, from a low quantile of powers of which some hold a signal.

    Each power is the mean of `terms` independent squared complex samples, and `share` is the quantile's
    probability. Zeros, as after dropped samples, are left out; where there is nothing else the floor is zero.

    >>> power = np.random.default_rng(0).gamma(16, 2 / 16, 10_000)
    >>> power[:500] *= 100
    >>> round(float(quantile_floor(power, 16)), 1)
    2.0
    """
    ordered = np.sort(power.ravel() if axis is None else np.moveaxis(power, axis, -1))
    count = ordered.shape[-1]
    zeros = np.count_nonzero(ordered <= 0, axis=-1, keepdims=True)
    place = np.minimum(zeros + share * (count - 1 - zeros), count - 1).clip(zeros.clip(max=count - 1))
    low, high = (np.take_along_axis(ordered, end(place).astype(int), -1) for end in (np.floor, np.ceil))
    return np.asarray((low + (high - low) * (place % 1))[..., 0] * terms / special.gammaincinv(terms, share))


def quiet_blocks(power: Array, terms: int) -> Array:
    """Blocks within 3 dB of the 10th percentile of power, or within the scatter of `terms` samples."""
    tenth, outlier = special.gammaincinv(terms, [0.1, 1 - _OUTLIER]) / terms
    return np.asarray((power > 0) & (power <= quantile_floor(power, terms) * max(2 * tenth, 1.3 * outlier)))


def fit_floor(power: Array, terms: int, widening: float | None = None) -> Floor:
    """Fit a Gamma law to the lower part of the powers, each the mean of `terms` samples.

    Unless the `widening` is known, quantiles give the spread, so that weak signals hardly add to it.
    """
    kept = quiet_blocks(power, terms)
    shape = terms / (widening or 1)
    if kept.sum() >= FEWEST_TO_SORT or widening:
        probabilities = np.array([0.1, 0.35])
        for _ in range(_ROUNDS):
            quantiles = np.quantile(power[kept], probabilities)
            shape = shape if widening else _matching_shape(quantiles, probabilities, terms)
            low, anchor, high = special.gammaincinv(shape, [_OUTLIER, probabilities[0], 1 - _OUTLIER])
            within = (power >= quantiles[0] * low / anchor) & (power <= quantiles[0] * high / anchor)
            kept, probabilities = within if within.any() else kept, np.array([0.1, 0.8])
    found = significant(terms / shape, 2.3 / math.sqrt(kept.sum()))
    return Floor(float(power[kept].mean()), widening or found, kept)


def significant(widening: float, error: float) -> float:
    """A measured widening, or 1 if ideal noise could show it, given its standard `error`.

    Spurs have a steady envelope and can take it a little below 1. That lowers the threshold, so it needs
    more evidence.
    """
    if widening < 1 - 2 * error and error < 0.05:
        return max(widening, 0.9)
    return widening if widening > 1 + error else 1.0


def _matching_shape(quantiles: Array, probabilities: Array, terms: int) -> float:
    """The shape, at most `terms`, of a Gamma law. Its cube root is nearly normal (Wilson and Hilferty)."""
    (low, high), (z_low, z_high) = np.cbrt(quantiles), special.ndtri(probabilities)
    spread = (high - low) / (z_high - z_low)
    variation = spread / (low - z_low * spread)
    return float(np.clip(1 / (9 * variation**2 + 1e-300) + 2 / 9, 0.5, terms))
