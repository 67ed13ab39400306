"""The null law of a spectral peak, when the shape of the noise's spectrum is unknown.

Under each of some hundred spectra, from white to drift that ends abruptly, a peak has an F test against the rest of
its cell. The p-value is the mean of those tests, each weighted by how well its spectrum fits that rest and by
whether the scene's noise model allows it. White noise thus costs next to nothing, and a peak is not believed where
drift could as well have made it.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.detection.breathing.peak_screen import (
    LINE_TERMS,
    LINE_WIDTH,
    MOST_COUNTED,
    Candidates,
    running_sums,
)

#: The rest of a cell is summed in groups with these edges, as multiples of a peak's lower and upper edge.
_BELOW, _ABOVE = np.array([0.06, 0.13, 0.27, 0.5, 0.75, 1]), np.array([1, 1.3, 1.8, 2.8, 5, 12, 1e4])
GROUPS_BELOW = len(_BELOW) - 1
#: No table fits every way in which drift can fall off, so a group above the peak that stands over the floor counts
#: as only this many coefficients.
_FALLING_COUNTED = 4
#: The log odds against the free spectrum, for each group whose level it fits.
_FREE_COST = 1.7
#: A spectrum that exceeds the model's bound by some factor is less likely by this power of that factor.
_FIRMNESS, _FIRMNESS_IN_WHITE = 4, 12


class Background(NamedTuple):
    """The rest of each peak's cell, as (peaks, groups): the number of coefficients, and their mean power."""

    counts: Array
    means: Array


class LogP(NamedTuple):
    """Each peak's log p-value where the model bounds the noise, where noise may be anything, and if it is white."""

    bounded: Array
    unbounded: Array
    white: Array


class _Spectra(NamedTuple):
    """The spectra of H0, white first, against frequency over the peak's.

    Attributes:
        inverse: Their inverses, as (groups, spectra).
        logs: Their logs, likewise.
        level: Each one's level at the peak.
        log_odds: The log odds of each among those of its kind, which is white or not.
        firmness: How firmly the model's bound holds each, and last the free spectrum.
    """

    inverse: Array
    logs: Array
    level: Array
    log_odds: Array
    firmness: Array


def background(peaks: Candidates, coefficients: Array) -> Background:
    """The groups around each peak, with their power along its axis."""
    cells = np.bincount(peaks.cell).nonzero()[0]
    chosen = coefficients[:, cells]
    edges = np.hstack([np.outer(peaks.low - 0.5, _BELOW), np.outer(peaks.high - 0.5, _ABOVE)])
    edges = np.minimum(np.ceil(edges).astype(int), len(coefficients))
    at = edges, cells.searchsorted(peaks.cell)[:, None]
    powers, squares = running_sums(squared(chosen))[at], running_sums(chosen * chosen)[at]
    sums = (powers + (squares * peaks.axis.conj()[:, None]).real) / 2
    if lines := int(np.count_nonzero(peaks.terms == LINE_TERMS)):
        skirts = _skirts(peaks.first(lines), coefficients)
        sums[:lines] -= np.take_along_axis(skirts, np.minimum(edges[:lines], skirts.shape[1] - 1), axis=1)
    # The peak itself lies between the groups below and those above.
    is_group = np.arange(edges.shape[1] - 1) != GROUPS_BELOW
    counts = np.diff(edges)[:, is_group]
    return Background(counts, np.diff(sums)[:, is_group] / np.maximum(counts, 1))


def log_p_values(
    peaks: Candidates, rest: Background, floor: Array, bound: Array, white_chance: float, is_white: bool
) -> LogP:
    """Test the peaks.

    Args:
        peaks: The candidates.
        rest: Their backgrounds.
        floor: The white noise along each one's axis.
        bound: The most noise that the model allows at each, over the floor.
        white_chance: The chance beforehand that a cell's noise is white.
        is_white: Whether the room is known to have no flicker, which makes the bound firmer.
    """
    spectra = _noise_spectra()
    counted, terms = np.minimum(rest.counts, MOST_COUNTED), np.minimum(peaks.terms, MOST_COUNTED)
    is_falling = (rest.means > 2 * floor[:, None]) & (np.arange(counted.shape[1]) >= GROUPS_BELOW)
    counted[is_falling] = np.minimum(counted[is_falling], _FALLING_COUNTED)
    # The groups' energies, in units of the peak's.
    energies = rest.means * counted / (peaks.energy * terms / peaks.terms)[:, None]
    energies = np.maximum(energies, 1e-12 * counted)
    # The F test has 2a terms in the peak, and 2b in the rest.
    a = terms[:, None].astype(np.float32) / 2
    b = counted.sum(axis=1)[:, None].astype(np.float32) / 2
    whitened = energies.astype(np.float32) @ spectra.inverse
    log_tail = log_beta_tail(whitened * spectra.level, a, b)
    # The likelihood of the rest under each spectrum, with its level integrated out.
    log_weight = spectra.log_odds - b * np.log(whitened)
    log_weight[:, 0] += math.log(white_chance / (1 - white_chance))
    log_weight -= (counted / 2).astype(np.float32) @ spectra.logs

    free_weight, free_tail, free_level = _free_spectrum(energies, counted, terms, rest.means / floor[:, None])
    log_weight, log_tail = np.column_stack([log_weight, free_weight]), np.column_stack([log_tail, free_tail])
    log_level = np.column_stack([np.broadcast_to(np.log(spectra.level), whitened.shape), np.log(free_level)])
    excess = np.maximum(log_level - np.log(np.maximum(bound, 1), dtype=np.float32)[:, None], 0)
    penalty = (_FIRMNESS_IN_WHITE if is_white else _FIRMNESS) * spectra.firmness * excess
    weights = np.array([log_weight - penalty, log_weight])
    bounded, unbounded = _log_sum(weights + log_tail) - _log_sum(weights)
    return LogP(bounded, unbounded, log_tail[:, 0])


def log_beta_tail(rest: Array, a: Array, b: Array) -> Array:
    """The log chance that 2a terms of noise exceed 2b others by 1 : `rest`. Mills's bound, exact for two terms."""
    log_share = -np.log1p(rest)
    slope = (a + b - 1) / (1 + rest) - (a - 1)
    tail = (a + b) * log_share + b * np.log(rest) - np.log(np.abs(slope) + 1e-9) - special.betaln(a, b)
    return np.asarray(np.minimum(tail, 0) * (slope > 0))


def _skirts(lines: Candidates, coefficients: Array) -> Array:
    """The power that each line's own skirt adds to the first rows, summed up to each row.

    This matters for a line of a few cycles, which has only a few rows below it to show that there is no drift.
    """
    rows = np.arange(min(MOST_COUNTED, len(coefficients)) // 2 * 2)
    values = (coefficients[: len(rows), lines.cell].T / np.sqrt(lines.axis)[:, None]).real.astype(float)
    shapes = (rows > 0) / (rows**2 - lines.centre[:, None] ** 2)
    near = shapes * (np.abs(rows - lines.centre[:, None]) < LINE_WIDTH)
    # The even and the odd rows each have an amplitude of their own.
    overlap = (near * values).reshape(len(values), -1, 2).sum(axis=1)
    norm = (near * shapes).reshape(len(values), -1, 2).sum(axis=1)
    fitted = shapes * np.tile(overlap / (norm + 1e-300), len(rows) // 2)
    added = fitted * (2 * values - fitted) * (lines.high[:, None] < len(rows))
    return np.asarray(running_sums(added.T).T)


def _free_spectrum(energies: Array, counted: Array, terms: Array, levels: Array) -> Array:
    """The log weight, the log tail and the level of a spectrum that is flat from just below a peak, and else free.

    It takes over where the table has nothing that fits, and pays for each group that it fits.
    """
    total = counted.sum(axis=1)
    fit = (counted * np.log(energies / np.maximum(counted, 1) + 1e-30)).sum(axis=1) + total * np.log(total)
    weight = -fit / 2 - _FREE_COST * (counted > 0).sum(axis=1)
    near = slice(GROUPS_BELOW - 2, GROUPS_BELOW)
    count, energy = counted[:, near].sum(axis=1) + 1e-3, energies[:, near].sum(axis=1) + 1e-12
    level = np.maximum((counted * levels)[:, near].sum(axis=1) / count, 1)
    return np.array([weight, log_beta_tail(energy, terms / 2, count / 2), level], np.float32)


@cache
def _noise_spectra() -> _Spectra:
    """White noise, and white noise plus each shape of drift at each level."""
    above = np.minimum(_ABOVE, 25)
    # The middle of each group, and last the peak itself.
    u = np.sqrt(np.r_[_BELOW[1:] * _BELOW[:-1], above[1:] * above[:-1], 1])
    power_laws = [u**-slope for slope in (1, 2, 4)]
    smooth = [1 / (1 + (u / knee) ** slope) for knee in (0.4, 1, 2.5) for slope in (2, 4)]
    steep = [1 / (1 + (u / knee) ** 10) for knee in (0.3, 0.6, 1.1, 1.5, 2.2, 4)]
    shelves = [1 / (1 + (u / 1.5) ** 6) + (u / knee) ** -3 for knee in (0.25, 0.5)]
    abrupt = [np.where(u <= 1, 1, tail * u**-4) for tail in (0, 0.001, 0.01, 0.1)] + [u < 1.8]
    shapes = power_laws + smooth + steep + shelves + abrupt
    levels = 10 ** (np.r_[-3:30:2, 30:80:3] / 10)
    drifts = [np.outer(levels, shape / shape[2]) for shape in shapes]
    table = (1 + np.vstack([0 * u, *drifts])).astype(np.float32).T
    # Power laws are the commonest drift. The first two, flicker and a random walk, are likeliest to exceed the bound.
    odds = np.repeat(np.where(np.arange(len(shapes)) < len(power_laws), 4.0, 1), len(levels))
    firmness = np.where(np.arange(table.shape[1] + 1) > 2 * len(levels), 1, 0.4).astype(np.float32)
    log_odds = np.log(np.r_[1, odds / odds.sum()], dtype=np.float32)
    return _Spectra(1 / table[:-1], np.log(table[:-1]), table[-1], log_odds, firmness)


def _log_sum(logs: Array) -> Array:
    """`scipy.special.logsumexp` over the last axis, without its cost of setting up or its denormal numbers."""
    top = logs.max(axis=-1)
    return np.asarray(top + np.log(np.exp(np.maximum(logs - top[..., None], -50)).sum(axis=-1)))
