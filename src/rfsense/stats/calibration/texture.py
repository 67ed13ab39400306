"""How much the power of clutter may vary from cell to cell, where it seems not to.

Compound-Gaussian clutter is a Gaussian speckle times a *texture*. One Doppler's powers hardly tell a mild texture
from none. But a cell's texture is common to all d dimensions of its clutter, so the energy in those shows it d times
as well: without a texture it has a gamma law, whose logarithm has variance ψ′(d), and a texture adds its own.
"""

import numpy as np
from scipy import special

from rfsense.core.types import Array

_PULSES, _ANTENNAS, _CELLS = 32, 4, 8192
#: A dimension holds clutter if it has this many times the power of the weakest, beyond their sampling error.
_CLUTTER = 3.0
#: A cell that Gaussian clutter would give in one scene of so many holds a target.
_RARELY = 3
#: A texture is plain from this many standard errors on. Below that, the bound lies so many over the estimate.
_PLAIN, _MARGIN = 3.0, 0.7
#: A looser bound than this says less than a fit of the tail does.
_USEFUL = 0.2


def texture_bound(blocks: Array) -> float:
    """The relative variance of texture that ``(cells, pulses, antennas)`` may hide; infinity if that is much."""
    vectors = blocks[:: 1 + len(blocks) // _CELLS, :_PULSES, :_ANTENNAS]
    vectors = vectors.reshape(len(vectors), -1).astype(complex)
    vectors = vectors[:, vectors.any(axis=0)]
    if len(vectors) < 2 * vectors.shape[1]:
        vectors = vectors[:, : len(vectors) // 2]
    if vectors.shape[1] < 2:
        return np.inf
    powers, directions = np.linalg.eigh(vectors.T @ vectors.conj() / len(vectors))
    root = np.sqrt(vectors.shape[1] / len(vectors))
    bar = max(powers[0] / (1 - root) ** 2 * max(_CLUTTER, (1 + root) ** 2), 1e-12 * powers[-1])
    is_clutter = powers >= min(bar, powers[-1])
    count = int(is_clutter.sum())
    energy = np.abs(vectors @ directions[:, is_clutter].conj()) ** 2 @ (1 / powers[is_clutter])
    energy *= special.gammaincinv(count, 0.5) / np.median(energy)
    usual = energy[(energy > 0) & (energy < special.gammainccinv(count, 1 / (_RARELY * len(energy))))]
    variance, fourth = special.polygamma([1, 3], count)
    error = np.sqrt((fourth + 2 * variance**2) / len(usual))
    excess = np.log(usual).var() - variance
    bound = max(excess, 0) + _MARGIN * error
    return float(bound if excess < _PLAIN * error and bound < _USEFUL else np.inf)
