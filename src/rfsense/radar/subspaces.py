"""Signal and interference subspaces estimated from data, by principal components."""

import math

from array_api_compat import array_namespace

from rfsense.core.errors import InputError
from rfsense.core.types import AnyArray
from rfsense.stats.covariance import SINGULAR
from rfsense.stats.training import as_complex


def principal_subspace(vectors: AnyArray, rank: int | None = None) -> AnyArray:
    """An orthonormal ``(..., N, rank)`` basis of the strongest directions in ``(..., N, K)`` vectors.

    No mean is removed. Without ``rank``, it is the number of components that stand above white noise, by
    the minimum description length of Wax and Kailath, which needs one data set with K > N.

    Args:
        vectors: ``(..., N, K)``: K vectors of N channels.
        rank: How many directions to keep; by default found from the data.

    Returns:
        ``(..., N, rank)``, strongest direction first.

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> jammed = 10 * rng.normal(size=(6, 2)) @ rng.normal(size=(2, 200)) + rng.normal(size=(6, 200))
    >>> principal_subspace(jammed).shape
    (6, 2)
    """
    vectors = as_complex(vectors)
    xp = array_namespace(vectors)
    if vectors.ndim < 2 or 0 in vectors.shape:
        raise InputError(f"the data has shape {tuple(vectors.shape)}; give (..., channels, vectors)")
    if not xp.all(xp.isfinite(vectors)):
        raise InputError("the data holds NaN or infinity; remove or repair those samples")
    n, k = vectors.shape[-2:]
    basis, sizes, _ = xp.linalg.svd(vectors, full_matrices=False)
    present = int(xp.min(xp.count_nonzero(sizes > SINGULAR**0.5 * sizes[..., :1], axis=-1)))
    if rank is None:
        if vectors.ndim > 2 or k <= n:
            raise InputError(
                "the rank can be found only from one set of more vectors than channels; give rank"
            )
        rank = present if present < n else _shortest_description((sizes / sizes[0]) ** 2, k)
        if not rank:
            raise InputError("no direction in the data stands above the noise; give stronger data, or rank")
    if not 1 <= rank <= present:
        raise InputError(f"the data spans {present} dimensions; give a rank from 1 to that, not {rank}")
    return basis[..., :rank]


def _shortest_description(eigenvalues: AnyArray, count: int) -> int:
    xp = array_namespace(eigenvalues)
    n = eigenvalues.shape[0]

    def length(rank: int) -> float:
        noise = eigenvalues[rank:]
        misfit = float(xp.log(xp.mean(noise)) - xp.mean(xp.log(noise)))
        return float(count * (n - rank) * misfit + rank * (2 * n - rank) * math.log(count) / 2)

    return min(range(n), key=length)
