"""Impulses: snapshots that stand far above the rest of their block.

They are looked for after multiplying by a `whitener` across the antennas, which gives the noise unit power.
"""

import numpy as np
from scipy import special

from rfsense.core.types import Array

#: With fewer snapshots in a block, an impulse cannot be told from a signal.
_SHORTEST_BLOCK = 8
#: The shares of Gaussian snapshots that are blanked, and that count as proof of impulses.
_BLANKED, _SURE = 1e-3, 1e-6
#: Blocks with an impulse, beyond five times what chance gives, that make the noise impulsive.
_FEWEST = 3


def is_impulsive(blocks: Array, whitener: Array) -> bool:
    """Whether blocks that are white in time hold impulses that Gaussian noise cannot explain."""
    _, antennas, length = blocks.shape
    if length < _SHORTEST_BLOCK:
        return False
    energy, limit = _energies(blocks, whitener), special.gammainccinv(antennas, _SURE)
    peaks = energy.max(axis=1, keepdims=True)
    loud = peaks[:, 0] > limit
    hits = np.count_nonzero(peaks[loud] > limit * _levels(energy[loud], antennas))
    return bool(hits >= _FEWEST + 5 * _SURE * energy.size)


def blank(blocks: Array, whitener: Array) -> Array:
    """Bring each impulse down to the power of the rest of its block, whatever the gain."""
    _, antennas, length = blocks.shape
    if length < _SHORTEST_BLOCK:
        return blocks
    energy = _energies(blocks, whitener)
    level = _levels(energy, antennas)
    impulse = (energy > level * special.gammainccinv(antennas, _BLANKED)) & (level > 0)
    weights = np.divide(level * antennas, energy, out=np.ones_like(energy), where=impulse)
    return np.asarray(blocks * np.sqrt(weights)[:, None])


def _energies(blocks: Array, whitener: Array) -> Array:
    """Each snapshot's whitened energy, ``(blocks, length)``."""
    numbers = (whitener.astype(blocks.dtype) @ blocks).view(blocks.real.dtype)
    squares = np.einsum("bat,bat->bt", numbers, numbers)
    return np.asarray(squares[:, ::2] + squares[:, 1::2])


def _levels(energy: Array, antennas: int) -> Array:
    """Each block's power at one antenna, ``(blocks, 1)``, judged by the upper quartile of its energies."""
    length = energy.shape[-1]
    rank = 3 * length // 4
    quartile = np.partition(energy, rank)[:, rank, None]
    return np.asarray(quartile / float(special.gammaincinv(antennas, (rank + 0.5) / length)))
