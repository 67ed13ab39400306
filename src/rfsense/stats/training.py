"""Training vectors as callers give them, and what to say when they cannot give a covariance."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device, is_array_api_obj

from rfsense.core.errors import InputError
from rfsense.core.types import AnyArray
from rfsense.stats.covariance import Estimator, energy

MOST_CHANNELS = 2048


@dataclass(frozen=True)
class Windows:
    """Training sets given as row numbers of one pool of vectors, so that overlapping ones are not copied.

    Attributes:
        pool: ``(vectors, N)``.
        index: ``(..., K)`` integers: the rows that train each cell.

    >>> Windows(np.ones((100, 4)), np.arange(90)[:, None] + np.arange(10)).shape
    (90, 4, 10)
    """

    pool: AnyArray
    index: AnyArray

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the training array that this stands for."""
        return (*self.index.shape[:-1], self.pool.shape[-1], self.index.shape[-1])


def as_complex(values: Any, like: AnyArray | None = None) -> AnyArray:
    """Convert to double-precision complex, in the array library and on the device of ``like``."""
    if like is not None:
        values = array_namespace(like).asarray(values, device=device(like))
    elif not is_array_api_obj(values):
        values = np.asarray(values)
    xp = array_namespace(values)
    return xp.astype(values, xp.complex128, copy=False)


def as_columns(values: Any, name: str, like: AnyArray, channels: int) -> AnyArray:
    """Check ``(..., N, M)`` vectors; a plain ``(N,)`` vector becomes one column."""
    vectors = as_complex(values, like)
    vectors = vectors[:, None] if vectors.ndim == 1 else vectors
    if vectors.ndim < 2 or vectors.shape[-2] != channels or not vectors.shape[-1]:
        raise InputError(
            f"{name} has shape {tuple(vectors.shape)}; give vectors of {channels} channels as columns"
        )
    return vectors


def check_cells(vectors: AnyArray, batch: tuple[int, ...], name: str) -> None:
    """Refuse ``(..., N, M)`` vectors whose cells do not broadcast with the training data's."""
    pairs = zip(reversed(vectors.shape[:-2]), reversed(batch), strict=False)
    if any(own != cells and 1 not in (own, cells) for own, cells in pairs):
        raise InputError(
            f"{name} has cells of shape {tuple(vectors.shape[:-2])} but the training data has {batch}; "
            "give one training set for each cell, or one for all"
        )


def as_training(training: Any, estimator: Estimator) -> AnyArray | Windows:
    """Check the shape and number of training vectors, and convert them to complex."""
    training = _checked_windows(training) if isinstance(training, Windows) else as_complex(training)
    if len(training.shape) < 2 or not 0 < training.shape[-2] <= MOST_CHANNELS:
        raise InputError(
            f"training data has shape {tuple(training.shape)}; "
            f"give (..., channels, vectors) with 1 to {MOST_CHANNELS} channels"
        )
    n, k = training.shape[-2:]
    if k < estimator.fewest_vectors(n):
        raise InputError(
            f"{k} training vectors are too few for {n} channels; give at least "
            f"{estimator.fewest_vectors(n)}, or use the estimator 'shrunk' or 'regularised-tyler'"
        )
    if estimator.groups is not None and sum(estimator.groups) != k:
        raise InputError(f"the groups hold {sum(estimator.groups)} vectors, but the training data has {k}")
    return training


def _checked_windows(windows: Windows) -> Windows:
    pool = as_complex(windows.pool)
    xp = array_namespace(pool)
    index = xp.asarray(windows.index, device=device(pool))
    if pool.ndim != 2 or index.ndim < 1 or not xp.isdtype(index.dtype, "integral"):
        raise InputError("windows need a (vectors, channels) pool and a (..., K) array of whole numbers")
    if 0 not in index.shape and not 0 <= int(xp.min(index)) <= int(xp.max(index)) < pool.shape[0]:
        raise InputError(f"a window reaches outside the pool; use row numbers 0 to {pool.shape[0] - 1}")
    return Windows(pool, index)


def stored(training: AnyArray | Windows) -> AnyArray:
    """The array that holds the training vectors."""
    return training.pool if isinstance(training, Windows) else training


def cells_of(training: AnyArray | Windows, start: int = 0, stop: int | None = None) -> AnyArray:
    """The ``(cells, N, K)`` training vectors of a run of cells, counted along the flattened batch."""
    xp = array_namespace(stored(training))
    n, k = training.shape[-2:]
    if not isinstance(training, Windows):
        return xp.reshape(training, (-1, n, k))[start:stop, ...]
    rows = xp.reshape(xp.reshape(training.index, (-1, k))[start:stop, :], (-1,))
    return xp.reshape(xp.take(training.pool, rows, axis=0), (-1, k, n)).mT


def refuse_singular(training: AnyArray | Windows, valid: AnyArray, estimator: Estimator) -> None:
    """Raise for the first cell that is not ``valid``, naming what is wrong with its training vectors."""
    xp = array_namespace(valid)
    if xp.all(valid):
        return
    cell = int(xp.nonzero(~xp.reshape(valid, (-1,)))[0][0])
    vectors = cells_of(training, cell, cell + 1)[0, ...]
    subject = "the training data" + (f" of cell {cell}" if len(training.shape) > 2 else "")
    if not xp.all(xp.isfinite(vectors)):
        raise InputError(f"{subject} holds NaN or infinity; remove or repair those samples")
    dead = [int(channel) for channel in xp.nonzero(energy(vectors, -1) == 0)[0]]
    if len(dead) == vectors.shape[0]:
        raise InputError(f"{subject} is all zero; give vectors that hold noise")
    if dead:
        raise InputError(f"{subject} is all zero in channels {dead}; leave the dead channels out")
    raise InputError(
        f"{subject} is singular: channels or vectors repeat each other, or there is no noise"
        + (f", or Tyler's estimate needs over {estimator.max_iterations} iterations" * estimator.robust)
        + "; give more independent vectors, or use the estimator 'shrunk' or 'regularised-tyler'"
    )
