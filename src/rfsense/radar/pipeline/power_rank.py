"""The default statistic: how well a cell matches the steering vector, plus how rare its power is.

    S = −(N − 1)·ln(1 − ACE) − ln r

ACE ignores a cell's power, so its law survives spiky clutter. r is the share of the scene's cells whose
whitened power is at least this one's, so it is uniform whatever the clutter. The two are nearly independent.
"""

import numpy as np

from rfsense.core.types import Array
from rfsense.radar.pipeline.edges import Likeness, level_by_strength
from rfsense.radar.pipeline.measurement import Measurement

#: The share of target-free cells that is left out of the ranking for matching some steering vector too well.
_COHERENT_SHARE = 0.05
#: Power beyond the scene's strongest counts not at all below the first coherence, and fully above the second.
_GATE = (3.0, 6.0)
#: The least energy outside a steering vector, over (N − 1)²: the more dimensions, the more only noise reaches.
_LEAST_REST = 0.013
_CELLS_FOR_NEIGHBOURS = 256
_CELLS_FOR_STANDARD = 512


def coherence(found: Measurement, dimension: int) -> Array:
    """−(N − 1)·ln(1 − ACE), which is nearly a unit exponential without a target. Untested cells get 0.

    Where the clutter fades, receiver noise is left, and whitening by the clutter's shape makes that look like
    a faint target. So the energy outside the steering vector counts as at least a share of the N − 1 that is
    typical of the training cells. The law's tail hardly changes, as it comes from cells of high rank.
    """
    least = (dimension - 1) * min(_LEAST_REST * (dimension - 1), 0.25)
    ratio = found.signal / np.maximum(found.total - found.signal, least)
    np.log1p(np.fmax(ratio, 0, out=ratio), out=ratio)
    ratio *= dimension - 1
    return np.asarray(ratio)


def ace_power(
    found: Measurement, reference: Measurement, dimension: int, likeness: Likeness | None = None
) -> Array:
    """S for every test of `found`, with power ranked among the cells of `reference` in the same bank.

    Targets would crowd the top ranks, so coherent cells are left out of the ranking. That leaves the ranks
    of the others unbiased, as coherence says nothing about power. A rank cannot pass the number of cells,
    which would hide a target between two steering vectors however strong it is. So above the strongest cell
    the rank continues as a Pareto tail, for tests that are coherent enough not to be sidelobes or impulses.
    """
    statistic = coherence(found, dimension)
    ranked = reference.valid[:, 0] & _incoherent(
        statistic if reference is found else coherence(reference, dimension)
    )
    powers = np.sort(np.where(ranked, reference.total[:, 0], 0), axis=1)
    counts = ranked.sum(axis=1, keepdims=True)
    own = np.fmax(found.total[:, 0], 0)
    rarity = np.log((counts + 1).astype(np.float32) / (0.5 + _count_above(powers, own)))

    bank, cell = np.nonzero((own > powers[:, -1:]) & (powers[:, -1:] > 0))
    beyond = _pareto_exponent(powers, dimension)[bank] * np.log(own[bank, cell] / powers[bank, -1])
    gate = np.clip((statistic[bank, :, cell] - _GATE[0]) / (_GATE[1] - _GATE[0]), 0, 1)
    if likeness is not None:
        level_by_strength(statistic, likeness)
    statistic[bank, :, cell] += gate * np.minimum(beyond, 1e4)[:, None]
    statistic += rarity[:, None]
    return statistic


def relative_to_neighbours(found: Measurement, length: int) -> Measurement:
    """Divide out the power that a cell shares with the two beside it, in lines of `length` cells.

    Sea clutter swells and fades within a training window. The neighbours count with what their best steering
    vector leaves, so a target that lasts does not hide itself. Their weight is a least-squares fit, and so
    is zero where they tell nothing.
    """
    if length < _CELLS_FOR_NEIGHBOURS or not found.valid.all():
        return found
    rest = np.log(np.maximum(found.total - found.signal.max(axis=1, keepdims=True), 1e-30))
    rest = np.clip(rest, *np.quantile(rest, [0.01, 0.99], axis=-1, keepdims=True).astype(np.float32))
    lines = np.pad(rest.reshape(-1, length), ((0, 0), (1, 1)), mode="reflect")
    beside = (lines[:, :-2] + lines[:, 2:]).reshape(rest.shape)
    beside -= beside.mean(axis=-1, keepdims=True)
    weight = np.mean(beside * np.log(found.total)) / max(np.mean(beside**2), 1e-12)
    return found.scaled(np.exp(-np.clip(weight, 0, 0.5) * beside))


def _incoherent(coherences: Array) -> Array:
    """``(banks, cells)``: where no steering vector matches unusually well, by its own standard in this scene."""
    bar = np.full((*coherences.shape[:2], 1), np.log(coherences.shape[1] / _COHERENT_SHARE), np.float32)
    if coherences.shape[-1] >= _CELLS_FOR_STANDARD:
        sample = coherences[..., :: 1 + coherences.shape[-1] // 8192]
        bar *= np.maximum(np.quantile(sample, 0.9, axis=-1, keepdims=True) / np.log(10), 1)
    return np.asarray((coherences < bar).all(axis=1))


def _count_above(ascending: Array, values: Array) -> Array:
    """For each row, how many of `ascending` exceed each of `values`."""
    counts = np.empty(values.shape, np.float32)
    for row in range(len(values)):
        order = values[row].argsort()  # searching in order stays in the cache
        counts[row, order] = ascending.shape[1] - np.searchsorted(ascending[row], values[row, order], "right")
    return counts


def _pareto_exponent(ascending: Array, dimension: int) -> Array:
    """Hill's estimate from each row's top √n values, held below what Gaussian noise reaches.

    A large target can fill the top of a short row, so each row goes halfway to the median of all.
    """
    top = np.log(np.maximum(ascending[:, -int(np.sqrt(ascending.shape[1])) - 1 :], 1e-30))
    own = 1 / np.maximum(np.mean(top[:, 1:] - top[:, :1], axis=1), 1 / (1.5 * dimension))
    return np.asarray(np.sqrt(own * np.median(own)))
