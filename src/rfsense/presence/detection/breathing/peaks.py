"""Breathing as a peak in the slow spectrum: a line if it is regular, and a band if its rate wanders.

H0: along any direction of the I/Q plane, a cell holds Gaussian noise whose spectrum does not rise with frequency.
H1: it also holds a sinusoid, or more power in one band.

`peak_screen` picks the candidates, `peak_law` gives each its p-value, and this module allows for the search over
cells, frequencies and directions.
"""

import math

import numpy as np

from rfsense.core.types import Array
from rfsense.presence.detection.breathing.evidence import Evidence
from rfsense.presence.detection.breathing.peak_law import (
    GROUPS_BELOW,
    Background,
    background,
    log_beta_tail,
    log_p_values,
)
from rfsense.presence.detection.breathing.peak_screen import (
    LINE_TERMS,
    LINE_WIDTH,
    Candidates,
    line_range,
    screen,
)
from rfsense.presence.detection.budget import CLEAR
from rfsense.presence.detection.clutter.noise_model import NoiseModel
from rfsense.presence.detection.features.spectrum import Spectrum, real_product

#: Beforehand, a cell is as likely to be white as the others are. This many drift for each that is seen to.
_DRIFTING_PER_SEEN, _LEAST_WHITE, _MOST_WHITE = 2, 0.05, 0.98
#: A peak that white noise does not explain leaves a doubt if it has such a p-value against all that is slower.
_RISES = 0.02
#: Neighbouring cells are pooled with these Gaussian weights, around every third cell.
_POOL_OFFSETS, _POOL_STEP = np.arange(-4, 5), 3
_POOL_WEIGHTS = np.exp(-0.5 * (_POOL_OFFSETS / 2) ** 2).astype(np.float32)
#: What neighbouring cells have in common gains this much over white noise in their sum.
_POOL_GAIN = _POOL_WEIGHTS.sum() ** 2 / (_POOL_WEIGHTS @ _POOL_WEIGHTS)


def find_peaks(noise: NoiseModel, searched: Array, pooled: Array, pfa: float) -> list[Evidence]:
    """The likeliest peaks in the `searched` cells, and in sums of neighbours among the `pooled` ones."""
    spectrum, cells = noise.scene.spectrum, np.count_nonzero(searched)
    if not cells:
        return []
    coefficients, floor, centres = _with_pools(spectrum, searched, pooled)
    if (peaks := screen(coefficients, floor, spectrum, pfa / (cells + len(centres)))) is None:
        return []
    is_pool, is_line = peaks.cell >= len(searched), peaks.terms == LINE_TERMS
    places, per_hz = _places(peaks, spectrum, centres), 2 * spectrum.duration_s

    bound = noise.bound(places, peaks.centre / per_hz, peaks.high - peaks.low) / spectrum.floor[places]
    bound = np.where(is_pool, 1 + (bound - 1) * _POOL_GAIN, bound)
    white_chance = min(max(1 - _DRIFTING_PER_SEEN * spectrum.drifting_share, _LEAST_WHITE), _MOST_WHITE)
    floor = floor[peaks.cell] / (2 if spectrum.is_complex else 1)
    rest = background(peaks, coefficients)
    log_p = log_p_values(peaks, rest, floor, bound, white_chance, noise.is_white)

    log_searches = np.log(_searches(peaks, log_p.bounded, spectrum) * np.where(is_pool, len(centres), cells))
    log_count = log_p.bounded + log_searches
    leaves_doubt = log_p.white + log_searches < math.log(min(pfa, CLEAR))
    if leaves_doubt.any():
        leaves_doubt &= _rises(peaks, rest, floor, noise.scene.removed[:, places])
    half_width = np.where(is_line, LINE_WIDTH, peaks.high - peaks.low) / 2
    return [
        Evidence(
            ("pooled " if is_pool[at] else "") + ("line" if is_line[at] else "band"),
            int(places[at]),
            float((peaks.centre[at] - half_width[at]) / per_hz),
            float((peaks.centre[at] + half_width[at]) / per_hz),
            float(log_count[at]),
            is_peak=bool(log_p.unbounded[at] < math.log(CLEAR)),
            leaves_doubt=bool(leaves_doubt[at]),
        )
        for at in np.flatnonzero((log_count < 0) | leaves_doubt)
    ]


def _with_pools(spectrum: Spectrum, searched: Array, pooled: Array) -> tuple[Array, Array, Array]:
    """The coefficients and floors of the cells followed by those of the pools, and the pools' middle cells."""
    coefficients, floor = spectrum.coefficients, np.where(searched, spectrum.floor, np.inf)
    centres = np.arange(_POOL_OFFSETS[-1], len(searched) - _POOL_OFFSETS[-1], _POOL_STEP)
    centres = centres[pooled[centres + _POOL_OFFSETS[:, None]].all(axis=0)]
    if len(centres) < 2:
        return coefficients, floor, centres
    neighbours = np.ascontiguousarray(coefficients.T)[centres + _POOL_OFFSETS[:, None]]
    pools = spectrum.with_coefficients(real_product(_POOL_WEIGHTS[None], neighbours)[0].T)
    return np.hstack([coefficients, pools.coefficients]), np.append(floor, pools.floor), centres


def _places(peaks: Candidates, spectrum: Spectrum, centres: Array) -> Array:
    """Each peak's cell. For a pool it is the strongest of the middle five."""
    places, count = peaks.cell.copy(), len(spectrum.floor)
    for at in np.flatnonzero(peaks.cell >= count).tolist():
        first = centres[peaks.cell[at] - count] - 2
        near = spectrum.power[peaks.low[at] : peaks.high[at], first : first + 5]
        places[at] = first + near.sum(axis=0).argmax()
    return places


def _rises(peaks: Candidates, rest: Background, floor: Array, removed: Array) -> Array:
    """Whether each peak stands over all that is slower. A hole that compensation left there does not count."""
    counts = rest.counts[:, :GROUPS_BELOW]
    means = np.maximum(rest.means[:, :GROUPS_BELOW], floor[:, None] / 2)
    is_slower = np.arange(len(removed))[:, None] < peaks.low
    below = (counts * means).sum(axis=1) + (removed * is_slower).sum(axis=0) / 10
    log_p = log_beta_tail(below / peaks.energy + 1e-12, peaks.terms / 2, (counts.sum(axis=1) + 1e-3) / 2)
    return np.asarray(log_p < math.log(_RISES))


def _searches(peaks: Candidates, log_p: Array, spectrum: Spectrum) -> Array:
    """How many independent tests the search of one cell over frequency and direction comes to, at these heights."""
    first, last = line_range(spectrum.duration_s, len(spectrum.coefficients))
    span = last - first
    if spectrum.drifting_share < 0.1:
        # In white noise the slowest few cycles are so easily put down to drift that they raise no false alarms.
        span = max(span - 7, 0.4 * span)
    # The Euler characteristic densities of a chi-square field with two degrees of freedom.
    length, height = np.pi * span / 12**0.5, np.maximum(-log_p, 1)
    density = np.sqrt(height / np.pi)
    if spectrum.is_complex:
        directions = np.pi * density
        lines, bands = length * (height - 0.5) + directions, peaks.searches * directions
    else:
        lines, bands = length * density + 1, peaks.searches
    return np.where(peaks.terms == LINE_TERMS, lines, bands)
