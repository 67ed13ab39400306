"""Low-dimensional models: a few Gamma variables with the same law as a whole matrix of Gaussian samples."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from rfsense.core.jit import kernel
from rfsense.core.types import Array
from rfsense.stats.montecarlo.importance import GammaModel
from rfsense.stats.subspace import Energies

_BLOCK = 64
_MOST_STEPS = 60


def bartlett_shapes(n: int, k: int, p: int = 1, t: int = 0) -> tuple[int, int, int, int]:
    """The Gamma variables behind the adaptive detectors in homogeneous Gaussian noise.

    There are `n` channels, `k` training vectors, a signal subspace of rank `p` and interference of rank `t`.
    Bartlett's decomposition of the sample covariance leaves the subspace's energy and its divisor,
    then the residual energy and its divisor.
    """
    spare = k - n + t + 1
    return p, spare, n - t - p, spare + p


def bartlett_energies(variables: Array, k: int, in_subspace: Array | None = None) -> Energies:
    """Whitened energies from variables of `bartlett_shapes`. `in_subspace` replaces the first of them.

    With a target of SNR s, that energy is |√(b·s) + z|² + Gamma(p − 1), b being `bartlett_loss`.

    >>> from rfsense.stats.montecarlo.variates import gammas
    >>> found = bartlett_energies(gammas(np.random.default_rng(0), bartlett_shapes(8, 32), 100_000), 32)
    >>> bool(abs(found.total.mean() - 8 * 32 / (32 - 8)) < 0.05)  # E[yᴴR⁻¹y] = nk / (k − n)
    True
    """
    residual = variables[2] / variables[3]
    signal = (variables[0] if in_subspace is None else in_subspace) * k
    signal /= variables[1]
    signal *= 1 + residual
    return Energies(k * residual + signal, signal, np.ones(signal.shape, bool))


def bartlett_loss(variables: Array) -> Array:
    """The share of a target's SNR left after estimating the covariance (Reed, Mallett and Brennan)."""
    return np.asarray(variables[3] / (variables[2] + variables[3]))


def bidiagonal_shapes(n: int, m: int) -> tuple[int, ...]:
    """The Gamma variables behind the eigenvalues of W = XXᴴ, X being `n` × `m` white noise, with m ≥ n.

    They are the squared diagonal and then the squared subdiagonal of a bidiagonal B such that BBᵀ has the
    eigenvalues of W (Dumitriu and Edelman). A Gaussian source of SNR s, summed over the channels,
    multiplies the first variable by 1 + s.
    """
    return (*range(m, m - n, -1), *range(n - 1, 0, -1))


@dataclass(frozen=True)
class Bidiagonal:
    """What the eigenvalue detectors need of W, from variables of `bidiagonal_shapes`.

    >>> matrix = Bidiagonal(np.array([[4.0], [1.0], [0.0]]))
    >>> matrix.largest.round(9), matrix.smallest.round(9), matrix.trace
    (array([4.]), array([1.]), array([5.]))
    """

    variables: Array

    @property
    def size(self) -> int:
        """The number of channels."""
        return (len(self.variables) + 1) // 2

    @cached_property
    def trace(self) -> Array:
        """The sum of the eigenvalues."""
        return np.asarray(self.variables.sum(axis=0))

    @cached_property
    def largest(self) -> Array:
        """The largest eigenvalue."""
        return _extreme_eigenvalue(self.variables, True)

    @cached_property
    def smallest(self) -> Array:
        """The smallest eigenvalue."""
        return _extreme_eigenvalue(self.variables, False)

    @property
    def sphericity(self) -> Array:
        """The determinant over the mean eigenvalue to the power n."""
        return np.asarray(np.prod(self.variables[: self.size] * (self.size / self.trace), axis=0))


def energy_model(n: int) -> GammaModel:
    """The energy of white noise of unit power, for importance sampling.

    Args:
        n: How many complex samples are summed.

    Returns:
        What `importance_threshold` takes.
    """
    return GammaModel([n], _first)


def adaptive_model(
    statistic: Callable[[Energies], Array], n: int, k: int, p: int = 1, t: int = 0
) -> GammaModel:
    """Kelly's test, or any other function of the whitened energies, for importance sampling.

    Args:
        statistic: Takes `Energies` whose arrays are ``(trials,)``, and returns ``(trials,)``.
        n: Channels.
        k: Training vectors, at least `n`.
        p: The rank of the signal subspace; 1 by default.
        t: The rank of the known interference; 0 by default.

    Returns:
        What `importance_threshold` takes.
    """
    return GammaModel(
        bartlett_shapes(n, k, p, t), lambda variables: statistic(bartlett_energies(variables, k))
    )


def largest_eigenvalue_model(n: int, m: int, over_trace: bool = False) -> GammaModel:
    """The largest eigenvalue x of W, or its ratio to the trace, for importance sampling.

    No one entry of the bidiagonal model makes x large, so tilting those works badly. Here x is a variable of
    its own, beside the bidiagonal model of the other eigenvalues λ, which is that for n − 1 and m − 1. The
    Wishart density is theirs times Γ(m + n − 1) / (Γ(m)·Γ(n)) · ∏(1 − λ/x)², wherever x is the largest.

    Args:
        n: Channels: W = XXᴴ, where X is `n` × `m` white noise of unit power.
        m: Snapshots, at least `n`.
        over_trace: Divide the eigenvalue by the trace; False by default.

    Returns:
        What `importance_threshold` takes.
    """
    shapes = (m + n - 1, *bidiagonal_shapes(n - 1, m - 1))
    edge = (math.sqrt(m) + math.sqrt(n - 1)) ** 2
    scales = [edge / shapes[0], *[1.0] * (len(shapes) - 1)]
    return GammaModel(
        shapes, _first_over_all if over_trace else _first, partial(_log_repulsion, n, m), scales
    )


def _first(variables: Array) -> Array:
    return np.asarray(variables[0])


def _first_over_all(variables: Array) -> Array:
    return np.asarray(variables[0] / variables.sum(axis=0))


def _log_repulsion(n: int, m: int, variables: Array) -> Array:
    """The pivots of I − BBᵀ/x multiply to ∏(1 − λ/x), and are all positive just when x is the largest."""
    scaled = variables[1:] / variables[0]
    total = np.full(variables.shape[1], math.lgamma(m + n - 1) - math.lgamma(m) - math.lgamma(n))
    carried = 0.0
    for i in range(n - 1):
        pivot = 1 - scaled[i] - carried
        total[pivot <= 0] = -np.inf
        pivot[pivot <= 0] = 1.0
        total += 2 * np.log(pivot)
        if i < n - 2:
            carried = scaled[n - 1 + i] * (1 + scaled[i] / pivot)
    return total


@kernel
def _extreme_eigenvalue(variables: Array, largest: bool) -> Array:
    """Laguerre's iteration, which from outside the spectrum closes on its nearer end, cubically.

    Trials go a block at a time, with the trial in the inner loop so that it is vectorised.
    """
    n, trials = (variables.shape[0] + 1) // 2, variables.shape[1]
    found = np.empty(trials)
    diagonal, coupling = np.empty((n, _BLOCK)), np.zeros((n, _BLOCK))
    x, work = np.empty(_BLOCK), np.empty((5, _BLOCK))
    for start in range(0, trials, _BLOCK):
        count = min(_BLOCK, trials - start)
        _load(variables, start, count, diagonal, coupling, x)
        for lane in range(count):
            x[lane] *= 1.001 if largest else -1e-9
        for _ in range(_MOST_STEPS):
            if not _laguerre_step(diagonal, coupling, x, work, count, 1.0 if largest else -1.0):
                break
        for lane in range(count):
            found[start + lane] = x[lane]
    return found


@kernel
def _load(variables: Array, start: int, count: int, diagonal: Array, coupling: Array, bound: Array) -> None:
    """The diagonal and squared off-diagonal of BBᵀ, and Gershgorin's upper bound on its eigenvalues."""
    n = len(diagonal)
    first = variables[0, start:]
    for lane in range(count):
        diagonal[0, lane] = bound[lane] = first[lane]
    for i in range(1, n):
        own, before, link = variables[i, start:], variables[i - 1, start:], variables[n + i - 1, start:]
        for lane in range(count):
            diagonal[i, lane] = own[lane] + link[lane]
            coupling[i, lane] = before[lane] * link[lane]
    for i in range(n):
        following = coupling[(i + 1) % n]  # row 0 is zero
        for lane in range(count):
            reach = diagonal[i, lane] + math.sqrt(coupling[i, lane]) + math.sqrt(following[lane])
            bound[lane] = max(bound[lane], reach)


@kernel
def _laguerre_step(diagonal: Array, coupling: Array, x: Array, work: Array, count: int, side: float) -> int:
    """Move each x towards its eigenvalue, and count those not yet there.

    The characteristic polynomial is the product of the pivots q_i = x − d_i − c_i / q_(i−1). Their
    derivatives give s1 = Σ 1/(x − λ) and s2 = Σ 1/(x − λ)², and unlike the polynomial do not overflow.
    """
    n = len(diagonal)
    inverse, slope, bend, s1, s2 = work[0], work[1], work[2], work[3], work[4]
    work.fill(0.0)
    for i in range(n):
        for lane in range(count):
            ratio = coupling[i, lane] * inverse[lane]
            pivot = 1 / (x[lane] - diagonal[i, lane] - ratio)
            second = ratio * (bend[lane] - 2 * slope[lane] ** 2) * pivot
            first = (1 + ratio * slope[lane]) * pivot
            inverse[lane], slope[lane], bend[lane] = pivot, first, second
            s1[lane] += first
            s2[lane] += first * first - second
    moving = 0
    for lane in range(count):
        step = n / (s1[lane] + side * math.sqrt(max((n - 1) * (n * s2[lane] - s1[lane] ** 2), 0.0)))
        # At the root, rounding can put x on the wrong side or make a pivot zero: it then stays.
        step = step if (side * s1[lane] > 0) & (side * step > 0) else 0.0
        x[lane] -= step
        moving += abs(step) > 1e-6 * abs(x[lane])
    return moving
