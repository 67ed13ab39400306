"""The exact tail of λ_max / trace of an n × n complex Wishart matrix of m ≥ n snapshots.

The trace is Gamma(N), N = nm, and independent of the ratio T. Undoing its Laplace transform gives
Γ(N) / 2πi · ∮ e^z z^−N Σ_r (−1)^(r+1) e_r(A(Tz)) dz around 0. A is the matrix of `wishart`, e_r is the r-th
symmetric polynomial of its eigenvalues, and r < 1 / T because no more eigenvalues can hold that share. On the
circle through the first term's saddle point the integrand does not cancel, so the trapezoidal rule converges
at once.
"""

import math

import numpy as np

from rfsense.core.types import Array
from rfsense.stats.laws.wishart import laguerre_overlaps
from rfsense.stats.special import Floats, log_poisson

#: Where this many eigenvalues are expected above a value, p is 1 to nine places.
_SURELY_ABOVE = 3.3
_GRID = np.linspace(0, 1, 17)
#: Matrix entries that are evaluated together. Small matrices are slow one at a time.
_ENTRIES_AT_ONCE = 1 << 17


def log_share_tail(n: int, m: int, rest: Floats) -> Floats:
    """ln P(λ_max / trace > 1 − rest), for a vector `rest`."""
    step = max(_ENTRIES_AT_ONCE // (_GRID.size * n * n), 1)
    return np.concatenate([_log_tails(n, m, rest[at : at + step]) for at in range(0, rest.size, step)])


def _log_tails(n: int, m: int, rest: Floats) -> Floats:
    # Very near the bound, the tail is this power of 1 − T.
    order = (n - 1) * (m - 1)
    nearest = np.maximum(rest, min(1e-8 * order, 0.01))
    contours = [_contour(*pair) for pair in zip(_saddle_radii(n, m, nearest), nearest, strict=True)]
    sizes = [len(z) for z, _ in contours]
    z = np.concatenate([z for z, _ in contours])
    above = laguerre_overlaps(n, m, np.repeat(1 - nearest, sizes) * z)
    log_weight = -log_poisson(n * m - 1, z) - np.repeat([math.log(points) for _, points in contours], sizes)
    tails = []
    for stop, size, share in zip(np.cumsum(sizes), sizes, 1 - nearest, strict=True):
        part = slice(stop - size, stop)
        tails.append(_log_integral(above.matrix[part], above.log_scale[part], log_weight[part], share))
    return np.asarray(tails + order * np.log(rest / nearest))


def _saddle_radii(n: int, m: int, rest: Floats) -> Floats:
    """Where z − N·ln z + ln trace A(Tz) is least, by zooming in on a grid."""
    radii, rows = np.empty(rest.size), np.arange(rest.size)
    low, high = np.full(rest.size, math.log(n * m - 1)), np.log(n * m / rest)
    while rows.size:
        grid = low[:, None] + (high - low)[:, None] * _GRID
        above = laguerre_overlaps(n, m, ((1 - rest[rows, None]) * np.exp(grid)).ravel())
        log_trace = above.log_scale + np.log(np.einsum("kii->k", above.matrix))
        best = np.argmin(log_trace.reshape(grid.shape) - log_poisson(n * m - 1, np.exp(grid)), axis=1)
        each = np.arange(rows.size)
        radii[rows] = np.exp(grid[each, best])
        low, high = grid[each, np.maximum(best - 1, 0)], grid[each, np.minimum(best + 1, _GRID.size - 1)]
        coarse = grid[:, 1] - grid[:, 0] >= (n * m) ** -0.5
        rows, low, high = rows[coarse], low[coarse], high[coarse]
    return radii


def _contour(radius: float, rest: float) -> tuple[Array, int]:
    """The nodes on the upper half circle at which the integrand matters, and how many the whole half has."""
    sharpness = math.sqrt(radius * rest)
    points = math.ceil(7 * min(math.sqrt(radius), 2 * sharpness) + 20)
    needed = min(points, math.ceil(13 / sharpness * points / np.pi))
    return radius * np.exp(1j * np.pi * (np.arange(needed) + 0.5) / points), points


def _log_integral(matrix: Array, log_scale: Floats, log_weight: Array, share: float) -> float:
    """ln of the sum over one contour's nodes, at which A = exp(log_scale)·matrix. The first is the saddle."""
    log_peak, scale = float(log_weight[0].real + log_scale[0]), math.exp(log_scale[0])
    trace = np.einsum("kii->k", matrix)
    if scale * trace[0].real > _SURELY_ABOVE:
        return 0.0
    tail, symmetric, product = 0.0, trace, matrix
    size = np.linalg.norm(matrix, axis=(1, 2))
    for r in range(1, matrix.shape[-1]):
        term = np.sum(np.exp(log_weight + r * log_scale - log_peak) * symmetric).real
        tail += term if r % 2 else -term
        # Faddeev and LeVerrier's recursion gives each symmetric polynomial from the one before.
        product = symmetric[:, None, None] * matrix - matrix @ product
        symmetric = np.einsum("kii->k", product) / (r + 1)
        symmetric[np.abs(symmetric) < 1e-14 * size ** (r + 1)] = 0  # rounding error alone
        if (r + 1) * share >= 1 or abs(symmetric[0]) * scale**r < 1e-11 * abs(trace[0]):
            break
    return log_peak + math.log(tail)
