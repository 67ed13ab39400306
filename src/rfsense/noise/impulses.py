"""Impulses: snapshots that stand far above the rest of their block."""

import numpy as np
from scipy import special

from rfsense.core.types import Array

#: With fewer snapshots in a block, an impulse cannot be told from a signal.
_SHORTEST_BLOCK = 8
_BLANKED, _SURE = 1e-3, 1e-6  # shares of Gaussian snapshots
_FEWEST = 3


def is_impulsive(white: Array) -> bool:
    """Whether whitened blocks of unit noise power hold impulses that Gaussian noise cannot explain."""
    energy, level = _energies(white)
    limit = np.maximum(level, 1) * special.gammainccinv(white.shape[1], _SURE)
    hit = np.count_nonzero((energy > limit).any(axis=1))
    return bool(white.shape[-1] >= _SHORTEST_BLOCK and hit >= _FEWEST + 5 * _SURE * energy.size)


def blank(blocks: Array, whitener: Array) -> Array:
    """Bring each impulse down to the power of the rest of its block, so that gain has no say.

    Impulses are found after multiplying by `whitener`, but the blocks are returned without it.
    """
    if blocks.shape[-1] < _SHORTEST_BLOCK:
        return blocks
    energy, level = _energies(whitener.astype(blocks.dtype) @ blocks)
    antennas = blocks.shape[1]
    impulse = (energy > level * special.gammainccinv(antennas, _BLANKED)) & (level > 0)
    weights = np.divide(level * antennas, energy, out=np.ones_like(energy), where=impulse)
    return np.asarray(blocks * np.sqrt(weights)[:, None])


def _energies(white: Array) -> tuple[Array, Array]:
    """Each snapshot's energy, and each block's power at one antenna, judged by its upper quartile."""
    energy = np.sum(white.real**2 + white.imag**2, axis=1)
    rank = 3 * energy.shape[-1] // 4
    quartile = np.partition(energy, rank)[:, rank, None]
    return energy, quartile / float(special.gammaincinv(white.shape[1], (rank + 0.5) / energy.shape[-1]))
