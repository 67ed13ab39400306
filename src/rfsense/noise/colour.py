"""Whitening in time: autoregressive filters, applied to each block by itself."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from rfsense.core.types import Array
from rfsense.noise.floor import FEWEST_TO_SORT
from rfsense.stats.covariance import adjoint, reciprocal
from rfsense.stats.gram import KERNEL_FROM_NUMBERS
from rfsense.stats.whitening import inverse_root

_MOST_TAPS = 9
#: The snapshots that each antenna's own filter, and the joint one, are fitted to. More add little accuracy.
_OWN_SNAPSHOTS, _JOINT_SNAPSHOTS = 1 << 15, 1 << 13
#: The joint filter predicts from at most this many samples, and needs this many snapshots for each.
_MOST_JOINT_TERMS, _SNAPSHOTS_PER_TERM = 96, 30
#: A stop band deeper than this is not lifted, since there may be only rounding error in it.
_LOAD = 1e-4
#: A block's spectrum is unusual if one of so many bands has this many standard deviations too much power.
_BANDS, _UNUSUAL_SIGMAS = 8, 4.5
#: Samples that NumPy filters at a time, so that they stay in cache.
_CACHED = 1 << 15


@dataclass(frozen=True)
class Colour:
    """Row j of ``filters[antenna]`` turns j + 1 consecutive samples into the last one's innovation.

    The last row gives the newest sample a weight of one, so a wideband signal keeps its direction.
    The first samples of a block use the shorter rows, so a burst in one block cannot ring into the next.
    """

    filters: Array

    @property
    def order(self) -> int:
        """How many earlier samples predict each one; 0 for white noise."""
        return int(self.filters.shape[-1]) - 1

    def spectrum(self, points: int = 1024) -> Array:
        """The power spectrum that the filters undo, ``(antennas, points)``."""
        return np.asarray(np.abs(np.fft.fft(self.filters[:, -1, ::-1], points)) ** -2.0)

    def whiten(self, blocks: Array) -> Array:
        """Filter ``(blocks, antennas, length)``. White noise is left as it is."""
        if not self.order:
            return blocks
        filters = self.filters.astype(blocks.dtype)
        if blocks.size >= KERNEL_FROM_NUMBERS and blocks.shape[-1] > self.order:
            from rfsense.noise.colour_kernel import filter_blocks

            return filter_blocks(blocks, filters)
        white, step = np.empty(blocks.shape, blocks.dtype), max(_CACHED // blocks.shape[-1], 1)
        for antenna, rows in enumerate(filters):
            for first in range(0, len(blocks), step):
                white[first : first + step, antenna] = _filter(blocks[first : first + step, antenna], rows)
        return white


def _filter(blocks: Array, rows: Array) -> Array:
    """One antenna's ``(blocks, length)`` are filtered end to end, and the samples that mixed two replaced."""
    order = min(len(rows), blocks.shape[-1]) - 1
    samples, white = blocks.reshape(-1), np.empty(blocks.shape, blocks.dtype)
    body = white.reshape(-1)[order:]
    np.multiply(samples[order:], rows[order, order], out=body)
    for tap in range(order):
        body += rows[order, tap] * samples[tap : tap - order]
    white[:, :order] = blocks[:, :order] @ rows[:order, :order].T
    return white


def _thin(blocks: Array, kept: Array | None, snapshots: int) -> Array:
    """About so many `snapshots`, spread evenly over the blocks `kept`: ``(antennas, blocks, length)``."""
    places = np.arange(len(blocks)) if kept is None else np.flatnonzero(kept)
    step = math.ceil(len(places) * blocks.shape[-1] / snapshots)
    return blocks[places[::step], :, :snapshots].swapaxes(0, 1)


def _window_covariance(rows: Array, taps: int) -> tuple[Array, int]:
    """The covariance of every `taps` consecutive snapshots of ``(..., antennas, blocks, length)``, and their number.

    It is ``(..., taps · antennas, taps · antennas)``. Were the blocks padded with zeros, it would depend on the lag
    alone, which is `taps` times less work; the few windows that reach into the padding are then taken away.
    """
    *batch, antennas, count, length = rows.shape
    reach = taps - 1
    padded = np.zeros((*batch, antennas, count, length + 2 * reach), complex)
    padded[..., reach : reach + length] = rows
    flat = padded.reshape(*batch, antennas, -1)

    shifted = sliding_window_view(flat, flat.shape[-1] - reach, axis=-1)
    by_lag = np.moveaxis(np.vecdot(shifted[..., None, :, :1, :], shifted[..., :, None, :, :]), -1, -3)
    both_signs = np.concatenate([adjoint(by_lag)[..., :0:-1, :, :], by_lag], axis=-3)
    lags = np.subtract.outer(range(taps), range(taps))
    toeplitz = both_signs[..., reach + lags, :, :].swapaxes(-3, -2).reshape(*batch, taps * antennas, -1)

    edges = sliding_window_view(padded, taps, axis=-1)[..., np.r_[:reach, length : length + reach], :]
    edges = np.moveaxis(edges, -1, -4).reshape(*batch, taps * antennas, 2 * reach * count)
    windows = count * (length - reach)
    return (toeplitz - edges @ adjoint(edges)) / windows, windows


def learn_colour(blocks: Array, kept: Array | None = None) -> Colour:
    """Fit the filters to the blocks `kept`, or all, with the order that the Bayesian information criterion picks."""
    _, antennas, length = blocks.shape
    taps = max(min(_MOST_TAPS, length // 4), 1)
    forward, observations = _window_covariance(_thin(blocks, kept, _OWN_SNAPSHOTS)[:, None], taps)
    covariance = (forward + forward[:, ::-1, ::-1].conj()) / 2
    level = covariance[:, 0, 0].real
    filters = inverse_root(covariance + _LOAD * level[:, None, None] * np.eye(taps))
    # Each order's error in predicting one and the same sample, the window's first, from those after it.
    log_error = -np.log(np.cumsum(np.abs(filters[:, :, 0]) ** 2, axis=1)).sum(axis=0)
    order = int(np.argmin(observations * log_error + antennas * np.arange(taps) * math.log(2 * observations)))
    return Colour(filters[:, : order + 1, : order + 1] / filters[:, order, order, None, None].real)


@dataclass(frozen=True)
class JointColour:
    """Like `Colour`, but predicting each antenna from the past of all: ``filters[row, :, tap]`` is a matrix.

    Sources with different spectra from different directions need this. `innovation` is the covariance of
    what is left.
    """

    filters: Array
    innovation: Array

    def whiten(self, blocks: Array) -> Array:
        """Filter ``(blocks, antennas, length)``."""
        filters, length = self.filters.astype(blocks.dtype), blocks.shape[-1]
        order, white = min(len(filters), length) - 1, np.zeros(blocks.shape, blocks.dtype)
        for tap in range(order + 1):
            white[..., order:] += filters[order, :, tap] @ blocks[..., tap : length - order + tap]
        white[..., :order] = np.einsum("ratb,kbt->kar", filters[:order, :, :order], blocks[..., :order])
        return white


def learn_joint_colour(blocks: Array, kept: Array | None = None) -> JointColour | None:
    """Fit a vector autoregression to the blocks `kept`, or all; None if they are too few, or show no memory."""
    _, antennas, length = blocks.shape
    used = _thin(blocks, kept, _JOINT_SNAPSHOTS)
    terms = min(_MOST_JOINT_TERMS, used[0].size // _SNAPSHOTS_PER_TERM)
    taps = min(_MOST_TAPS, length // 4, terms // antennas)
    if taps < 2:
        return None
    covariance, observations = _window_covariance(used, taps)
    root = inverse_root(covariance + _LOAD * np.diag(covariance.diagonal().real))
    # Each order's error in predicting one and the same snapshot, as in `learn_colour`.
    rows = root[:, :antennas].reshape(taps, antennas, antennas)
    log_error = -np.linalg.slogdet(np.cumsum(adjoint(rows) @ rows, axis=0))[1]
    order = int(np.argmin(observations * log_error + antennas**2 * np.arange(taps) * math.log(observations)))
    if not order:
        return None
    filters = root.reshape(taps, antennas, taps, antennas)[: order + 1, :, : order + 1]
    undo = np.linalg.inv(filters[-1, :, -1])
    return JointColour(np.einsum("ac,rctb->ratb", undo, filters), undo @ adjoint(undo))


def has_usual_spectrum(blocks: Array, among: Array) -> Array:
    """Which of one antenna's blocks, ``(blocks, length)``, share their power among bands as most `among` do."""
    bands = min(_BANDS, blocks.shape[-1] // _BANDS)
    if bands < 2 or among.sum() < FEWEST_TO_SORT:
        return np.ones(len(blocks), bool)
    bins = blocks.shape[-1] // bands * bands
    power = np.abs(np.fft.fft(blocks[:, :bins])).reshape(len(blocks), bands, -1).astype(float) ** 2
    shares = np.cbrt(power.sum(axis=2) * reciprocal(power.sum(axis=(1, 2)))[:, None])  # nearly normal
    usual = among
    for _ in range(3):
        excess = shares - np.median(shares[usual], axis=0)
        deviation = np.median(np.abs(excess[usual]), axis=0) / special.ndtri(0.75)
        alike = (excess <= _UNUSUAL_SIGMAS * deviation).all(axis=1)
        usual = among & alike if (among & alike).any() else usual
    return np.asarray(alike)
