"""Small operations on a series of samples that several jobs need."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from rfsense.core.types import Array


def squared(values: Array) -> Array:
    """Squared magnitudes."""
    return np.asarray(np.square(np.abs(values) if values.dtype.kind == "c" else values))


def runs(flags: Array) -> list[slice]:
    """The stretches where `flags` is true."""
    padded = np.zeros(len(flags) + 2, bool)
    padded[1:-1] = flags
    edges = (padded[1:] != padded[:-1]).nonzero()[0].tolist()
    return [slice(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def equal_parts(length: int, count: int) -> Iterator[tuple[int, int]]:
    """The starts and stops of `count` parts of a series, whose lengths differ by one at most."""
    return pairwise(length * part // max(count, 1) for part in range(count + 1))
