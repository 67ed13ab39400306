"""A setting of a surface: the matrix Φ, held in O(L) numbers so that it never has to be formed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfsense.core.types import Array

_CELLS_AT_ONCE = 1 << 16


def grouped(values: Array, size: int) -> Array:
    """Cut the last axis into groups of `size`, padding a shorter last group with zeros."""
    if missing := -values.shape[-1] % size:
        values = np.concatenate([values, np.zeros((*values.shape[:-1], missing), values.dtype)], axis=-1)
    return values.reshape(*values.shape[:-1], -1, size)


def joined(groups: Array, elements: int) -> Array:
    """Undo `grouped`."""
    return groups.reshape(*groups.shape[:-2], -1)[..., :elements]


def energy(vectors: Array) -> Array:
    """‖v‖² along the last axis."""
    return np.asarray(np.vecdot(vectors, vectors).real)


def unit(vectors: Array) -> Array:
    """Scale to length one along the last axis; zero vectors stay zero."""
    length = np.sqrt(energy(vectors))
    return np.asarray(vectors * (1 / (length + (length == 0)))[..., None])


@dataclass(frozen=True, eq=False)
class Setting:
    """Φ = diag(`coefficients`) · (I − 2wwᴴ), with one unit vector w, a *mirror*, per group of elements.

    A diagonal surface has no mirrors, and a coefficient of zero is an element that is switched off.
    `codes` numbers each element's state, on a surface that has a fixed set of them.

    >>> swap = reflection(np.array([1, 0j]), np.array([0, 1j]), group_size=2)
    >>> bool(np.allclose(swap.matrix() @ [1, 0], [0, 1j]))
    True
    """

    coefficients: Array
    mirrors: Array | None = None
    codes: Array | None = None

    def apply(self, incident: Array) -> Array:
        """Φ·h, along the last axis."""
        return np.asarray(self.coefficients * _mirror(incident, self.mirrors))

    def receive(self, weights: Array) -> Array:
        """g·Φ for a row g: how much of each incident element reaches an output that weights them by g."""
        return _mirror((weights * self.coefficients).conj(), self.mirrors).conj()

    def rows(self) -> Iterator[Array]:
        """The rows of Φ, a few at a time."""
        elements = len(self.coefficients)
        step = max(1, _CELLS_AT_ONCE // elements)
        for start in range(0, elements, step):
            yield self.receive(np.eye(min(step, elements - start), elements, start))

    def matrix(self) -> Array:
        """Φ as an L × L array."""
        return np.concatenate(list(self.rows()))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        """A diagonal surface's L coefficients, or the matrix of any other."""
        return np.array(self.coefficients if self.mirrors is None else self.matrix(), dtype)


def _mirror(vectors: Array, mirrors: Array | None) -> Array:
    if mirrors is None:
        return vectors
    groups = grouped(vectors, mirrors.shape[-1])
    return joined(groups - 2 * np.vecdot(mirrors, groups)[..., None] * mirrors, vectors.shape[-1])


def reflection(source: Array, target: Array, group_size: int) -> Setting:
    """The lossless setting that turns each group's part of `source` to the direction of its part of `target`.

    This is the paper's eq. 16 as one Householder reflection per group.
    """
    if group_size == 1:
        return Setting(np.exp(1j * np.angle(target * source.conj())))
    start, end = unit(grouped(source, group_size)), unit(grouped(target, group_size))
    phase = np.exp(1j * np.angle(np.vecdot(start, end)))[..., None]
    # Reflecting to −end rather than +end adds two vectors in phase, so nothing cancels.
    mirrors = unit(start + end * phase.conj())
    return Setting(joined(np.repeat(-phase, group_size, axis=-1), source.shape[-1]), mirrors)
