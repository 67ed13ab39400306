"""The noise's covariance across antennas, from the Gram matrices of blocks of which some hold a signal."""

import math

import numpy as np
from scipy import special

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.noise.floor import FEWEST_TO_SORT, quiet_blocks, significant
from rfsense.stats.covariance import invert_root
from rfsense.stats.gram import congruence, eigenvalues, gram, needs_double, powers

#: The share of noise blocks that are left out for their shape.
_OUTLIER = 3e-4
#: The first estimate is from this share of the blocks, the quietest, but from this many at least.
_CORE_SHARE, _CORE_BLOCKS = 0.08, 8
_ROUNDS = 4


def whitened_gram(blocks: Array, covariance: Array) -> Array:
    """The Gram matrix of each block, after whitening across antennas."""
    return np.asarray(congruence(whitener_of(covariance), gram(blocks, needs_double(covariance))))


def whitener_of(covariance: Array) -> Array:
    """W, with W · covariance · Wᴴ = I."""
    root = invert_root(covariance)
    if np.isnan(root).any():
        raise InputError(
            "the noise covariance is singular: antennas repeat each other, or there is no noise, or "
            "the noise is too short for so many antennas; leave duplicates out, or give more noise"
        )
    return np.asarray(root)


def quiet_at_all_antennas(power: Array, length: int) -> Array:
    """Which blocks are quiet, from their powers ``(blocks, antennas)``.

    Antennas count alike, whatever their gains. Their noise may be all in common, so the sum is allowed the
    scatter of one antenna's.
    """
    return quiet_blocks(power @ (1 / power.mean(axis=0)), length)


def fit_covariance(matrices: Array, quiet: Array, length: int) -> tuple[Array, float]:
    """Which blocks have the covariance of the quietest up to a gain, and the widening of their scatter about it.

    `quiet` is a first guess from the powers alone, and `length` the snapshots behind each Gram matrix.
    """
    n = matrices.shape[-1]
    usable = _at_noise_level(matrices, quiet, length)
    # Σ(λ / mean λ − 1)² has this mean in white noise, and is nearly Gamma of half its degrees of freedom.
    ideal, shape = n * (n * n - 1) / (n * length + 1), (n * n - 1) / 2
    can_sort = usable.sum() >= FEWEST_TO_SORT
    kept = _quietest_core(matrices, usable, length) if can_sort else usable
    scatter = _scatter(matrices, kept)
    for _ in range(_ROUNDS if can_sort else 0):
        scale = max(np.median(scatter[kept]) / special.gammaincinv(shape, 0.5), ideal / shape)
        alike = usable & (scatter <= scale * special.gammainccinv(shape, _OUTLIER))
        if np.array_equal(alike, kept):
            break
        kept, scatter = alike, _scatter(matrices, alike)
    freedom = int(kept.sum()) - 1
    if not freedom:
        return kept, 1.0
    widening = float(scatter[kept].sum() / freedom / ideal)
    return kept, significant(widening, 1 / math.sqrt(shape * freedom))


def _at_noise_level(matrices: Array, quiet: Array, length: int) -> Array:
    """The blocks that, whitened by the `quiet` ones, are neither loud nor have lost gain."""
    values = eigenvalues(congruence(whitener_of(matrices[quiet].mean(axis=0)), matrices))
    # A block that is below a typical block's smallest eigenvalue in every direction has lost gain.
    has_gain = values[:, -1] >= np.median(values[:, 0])
    usable = quiet_blocks(values.sum(axis=1), length * matrices.shape[-1]) & has_gain
    return usable if usable.any() else quiet


def _quietest_core(matrices: Array, usable: Array, length: int) -> Array:
    """The `usable` blocks of least whitened power, which weak signals are least likely to be among.

    In noise a block's whitened power is independent of its shape, so choosing by power biases nothing.
    """
    fewest = max(_CORE_BLOCKS, 8 * matrices.shape[-1] / length)
    share = min(max(_CORE_SHARE, fewest / usable.sum()), 1)
    rank = int(share * (usable.sum() - 1))
    core = usable
    for _ in range(_ROUNDS):
        inverse = np.linalg.inv(matrices[core].mean(axis=0))
        power = (matrices.reshape(len(matrices), -1) @ inverse.T.ravel()).real  # trace(inverse · matrix)
        core = usable & (power <= np.partition(power[usable], rank)[rank])
    return core


def _scatter(matrices: Array, kept: Array) -> Array:
    """Σ(λ / mean λ − 1)² of each matrix, after whitening by the mean of those `kept`."""
    n = matrices.shape[-1]
    white = congruence(whitener_of(matrices[kept].mean(axis=0)), matrices)
    entries = white.reshape(len(white), -1)
    with np.errstate(invalid="ignore"):
        return np.asarray(n * n * np.vecdot(entries, entries).real / powers(white).sum(axis=1) ** 2 - n)
