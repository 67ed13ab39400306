"""Draws of an eigenvalue statistic with one Gaussian source present, for detection probabilities."""

from functools import lru_cache

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.stats.gram import STATISTICS, gram

TRIALS = 10_000
_MOST_CHANNELS = 16


def white_root(rng: np.random.Generator, batch: tuple[int, ...], n: int, m: int) -> Array:
    """Triangular L such that LLᴴ is the Gram matrix of m white snapshots (Bartlett's decomposition)."""
    rank = min(n, m)
    roots = np.tril(rng.normal(0, 0.5**0.5, (*batch, n, 2 * rank)).view(complex), -1)
    roots[..., range(rank), range(rank)] = np.sqrt(rng.gamma(m - np.arange(rank), size=(*batch, rank)))
    return roots


@lru_cache(maxsize=4)
def _wishart_roots(n: int, m: int, seed: int) -> Array:
    return white_root(np.random.default_rng(seed), (TRIALS,), n, m)


@lru_cache(maxsize=16)
def simulate_statistic(name: str, n: int, m: int, k: int | None, snr: float) -> Array:
    """The statistic at this SNR per channel, after whitening by k noise snapshots if k is given."""
    if n > _MOST_CHANNELS:
        raise InputError(
            f"this Pd is simulated for up to {_MOST_CHANNELS} channels; use `rfsense study` for more"
        )
    roots = _wishart_roots(n, m, 0)
    roots = roots + (np.sqrt(1 + n * snr) - 1) * roots.mean(axis=1, keepdims=True)
    if k is not None:
        roots = np.linalg.solve(_wishart_roots(n, k, 1), roots)
    return np.asarray(STATISTICS[name](gram(roots)))
