"""Whitening in time: autoregressive filters, applied to each block by itself."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, special

from rfsense.core.types import Array
from rfsense.noise.floor import FEWEST_TO_SORT
from rfsense.stats.covariance import adjoint, reciprocal
from rfsense.stats.whitening import inverse_root

MOST_TAPS = 9
_MOST_WINDOWS = 1 << 15
_LOAD = 1e-4  # a stop band deeper than this is not lifted, since there may be only rounding error in it
_BANDS = 8
_UNUSUAL_SIGMAS = 4.5
_KERNEL_FROM = 1 << 17  # as for Gram matrices, so that both or neither load Numba
_CACHED = 1 << 15
_JOINT_WINDOWS = 1 << 13
_MOST_JOINT_TERMS = 96
_WINDOWS_PER_TERM = 30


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
        filters, length = self.filters.astype(blocks.dtype), blocks.shape[-1]
        order, white = min(self.order, length - 1), np.empty_like(blocks)
        if blocks.size >= _KERNEL_FROM and order == self.order:
            from rfsense.noise.colour_kernel import filter_blocks

            parts, white = blocks.real.dtype, np.empty(blocks.shape, blocks.dtype)
            filter_blocks(np.ascontiguousarray(blocks).view(parts), filters, white.view(parts))
            return white
        step = max(_CACHED // length, 1)
        for antenna, rows in enumerate(filters):
            for first in range(0, len(blocks), step):
                part = np.ascontiguousarray(blocks[first : first + step, antenna])
                # The blocks are filtered end to end, and the samples that mixed two are then replaced.
                flat, out = part.reshape(-1), np.empty_like(part)
                body = out.reshape(-1)[order:]
                np.multiply(flat[order:], rows[order, order], out=body)
                for tap in range(order):
                    body += rows[order, tap] * flat[tap : tap - order]
                out[:, :order] = part[:, :order] @ rows[:order, :order].T
                white[first : first + step, antenna] = out
        return white


def _window_covariance(rows: Array, taps: int) -> tuple[Array, int]:
    """The covariance of every `taps` consecutive snapshots of ``(..., antennas, blocks, length)``, and their number.

    It is ``(..., taps · antennas, taps · antennas)``. Were the blocks padded with zeros, it would depend on the lag
    alone, which is `taps` times less work; the few windows that reach into the padding are then taken away.
    """
    *batch, antennas, count, length = rows.shape
    padded = np.zeros((*batch, antennas, count, length + 2 * (reach := taps - 1)), complex)
    padded[..., reach : reach + length] = rows
    flat = padded.reshape(*batch, antennas, -1)
    later = sliding_window_view(flat, flat.shape[-1] - reach, axis=-1)
    lagged = np.moveaxis(np.vecdot(later[..., None, :, :1, :], later[..., :, None, :, :]), -1, -3)
    both_ways = np.concatenate([adjoint(lagged)[..., :0:-1, :, :], lagged], axis=-3)
    total = both_ways[..., reach + np.subtract.outer(range(taps), range(taps)), :, :].swapaxes(-3, -2)
    edges = sliding_window_view(padded, taps, axis=-1)[..., np.r_[:reach, length : length + reach], :]
    edges = np.moveaxis(edges, -1, -4).reshape(*batch, taps * antennas, 2 * reach * count)
    windows = count * (length - reach)
    return (total.reshape(*batch, taps * antennas, -1) - edges @ adjoint(edges)) / windows, windows


def learn_colour(blocks: Array) -> Colour:
    """Fit the filters to blocks of noise, with the order that the Bayesian information criterion picks."""
    count, antennas, length = blocks.shape
    taps = max(min(MOST_TAPS, length // 4), 1)
    used = blocks[:: math.ceil(count * length / _MOST_WINDOWS), :, :_MOST_WINDOWS]
    forward, observations = _window_covariance(used.swapaxes(0, 1)[:, None], taps)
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
        order, white = min(len(filters), length) - 1, np.zeros_like(blocks)
        for tap in range(order + 1):
            white[..., order:] += filters[order, :, tap] @ blocks[..., tap : length - order + tap]
        white[..., :order] = np.einsum("ratb,kbt->kar", filters[:order, :, :order], blocks[..., :order])
        return white


def learn_joint_colour(blocks: Array) -> JointColour | None:
    """Fit a vector autoregression to blocks of noise; None if they are too few, or show no memory."""
    count, antennas, length = blocks.shape
    used = blocks[:: math.ceil(count * length / _JOINT_WINDOWS), :, :_JOINT_WINDOWS]
    terms = min(_MOST_JOINT_TERMS, used[:, 0].size // _WINDOWS_PER_TERM)
    taps = min(MOST_TAPS, length // 4, terms // antennas)
    if taps < 2:
        return None
    covariance, observations = _window_covariance(used.swapaxes(0, 1), taps)
    root = inverse_root(covariance + _LOAD * np.diag(covariance.diagonal().real))
    # Each order's error in predicting one and the same snapshot, as in `learn_colour`.
    rows = root[:, :antennas].reshape(taps, antennas, antennas)
    log_error = -np.linalg.slogdet(np.cumsum(adjoint(rows) @ rows, axis=0))[1]
    order = int(np.argmin(observations * log_error + antennas**2 * np.arange(taps) * math.log(observations)))
    filters = root.reshape(taps, antennas, taps, antennas)[: order + 1, :, : order + 1]
    undo = np.linalg.inv(filters[-1, :, -1])
    return JointColour(np.einsum("ac,rctb->ratb", undo, filters), undo @ adjoint(undo)) if order else None


def has_usual_spectrum(blocks: Array, among: Array) -> Array:
    """Which of one antenna's blocks, ``(blocks, length)``, share their power among bands as most `among` do."""
    bands = min(_BANDS, blocks.shape[-1] // _BANDS)
    if bands < 2 or among.sum() < FEWEST_TO_SORT:
        return np.ones(len(blocks), bool)
    bins = blocks.shape[-1] // bands * bands
    power = np.abs(fft.fft(blocks[:, :bins])).reshape(len(blocks), bands, -1).astype(float) ** 2
    shares = np.cbrt(power.sum(axis=2) * reciprocal(power.sum(axis=(1, 2)))[:, None])  # nearly normal
    usual = among
    for _ in range(3):
        excess = shares - np.median(shares[usual], axis=0)
        deviation = np.median(np.abs(excess[usual]), axis=0) / special.ndtri(0.75)
        alike = (excess <= _UNUSUAL_SIGMAS * deviation).all(axis=1)
        usual = among & alike if (among & alike).any() else usual
    return np.asarray(alike)
