"""Where the eigenvalues of complex Wishart matrices lie, through orthonormal polynomials.

The n eigenvalues form a determinantal process. With fᵢ the orthonormal functions of the ensemble's weight
and A(x)ᵢⱼ = ∫ fᵢ fⱼ from x upwards, no eigenvalue exceeds x with probability det(I − A(x)). Unlike the
textbook determinants of incomplete gamma or beta functions, A is well conditioned.
"""

import math
from dataclasses import dataclass

import numpy as np

from rfsense.core.types import Array
from rfsense.stats.special import (
    Floats,
    log_beta_prime_tail,
    log_gamma_tail,
    log_logit_density,
    log_poisson,
)


@dataclass(frozen=True)
class Overlaps:
    """A(x) = exp(log_scale)·matrix and σ·fᵢfⱼ = exp(log_value_scale)·valuesᵢ·valuesⱼ, for a vector of x."""

    log_scale: Array
    matrix: Array
    log_value_scale: Array
    values: Array


@dataclass(frozen=True)
class _Family:
    """Polynomials with x·pᵢ = aᵢ₊₁·pᵢ₊₁ + bᵢ·pᵢ + aᵢ·pᵢ₋₁ and (σ·w·pᵢ′)′ = −λᵢ·w·pᵢ for their weight w."""

    a: Floats
    b: Floats
    eigenvalues: Floats

    def overlaps(self, x: Array, log_flux: Array, log_tail: Array) -> Overlaps:
        """A(x), given ln σ(x)w(x) and the log of the weight's mass above x."""
        values, slopes, log_size = self._evaluate(x)
        log_value_scale = log_flux + 2 * log_size
        log_scale = np.maximum(log_value_scale.real, log_tail.real)
        # Off the diagonal, the differential equation turns the integral into a Wronskian.
        cross = (np.exp(log_value_scale - log_scale)[:, None] * values)[:, :, None] * slopes[:, None, :]
        gaps = self.eigenvalues - self.eigenvalues[:, None] + np.eye(self.b.size)
        matrix = (cross - cross.swapaxes(1, 2)) / gaps
        # On it, ∫ x·fᵢ·fᵢ₊₁ can be expanded in either factor, which gives Aᵢ₊₁,ᵢ₊₁ − Aᵢᵢ.
        n = self.b.size - 1
        i = np.arange(n - 1)
        steps = (
            (self.b[i + 1] - self.b[i]) * matrix[:, i, i + 1]
            + self.a[i + 2] * matrix[:, i, i + 2]
            - self.a[i] * matrix[:, i - 1, i + 1]
        ) / self.a[i + 1]
        first = np.exp(log_tail - log_scale)[:, None]
        matrix[:, np.arange(n), np.arange(n)] = np.cumsum(np.concatenate([first, steps], axis=1), axis=1)
        return Overlaps(log_scale, matrix[:, :n, :n], log_value_scale, values[:, :n])

    def _evaluate(self, x: Array) -> tuple[Array, Array, Floats]:
        """The polynomials and their slopes, divided by exp(the third result) so that they cannot overflow."""
        both = np.zeros((self.b.size, 2, x.size), x.dtype)
        both[0, 0] = 1
        log_size = np.zeros(x.size)
        for i in range(self.b.size - 1):
            following = (x - self.b[i]) * both[i] - self.a[i] * both[i - 1]
            following[1] += both[i, 0]
            both[i + 1] = following / self.a[i + 1]
            size = np.abs(both[i + 1, 0])
            if size.max() > 1e30 or i == self.b.size - 2:
                size = np.maximum(size, 1)
                both /= size
                log_size += np.log(size)
        return both[:, 0].T, both[:, 1].T, log_size


def laguerre_overlaps(n: int, m: int, x: Array) -> Overlaps:
    """A(x) for an n × n Wishart matrix of m ≥ n snapshots, with σ = x. A complex x needs |x| > m − n."""
    c, i = m - n, np.arange(n + 1.0)
    log_weight = log_poisson(c, x)
    if np.iscomplexobj(x):
        factors = np.arange(c, max(c - 9 * math.sqrt(c) - 30, 0), -1) / x[:, None]
        log_tail = log_weight + np.log(1 + np.cumprod(factors, axis=1).sum(axis=1))
    else:
        log_tail = log_gamma_tail(c + 1, x)
    return _Family(np.sqrt(i * (i + c)), 2 * i + c + 1, i).overlaps(x, log_weight + np.log(x), log_tail)


def jacobi_overlaps(n: int, m: int, k: int, root: Floats) -> Overlaps:
    """A(x) at x = root / (1 + root) for the roots of one Wishart matrix (m ≥ n) against another (k ≥ n)."""
    c, d, i = m - n, k - n, np.arange(n + 1.0)
    j, s = i[1:], 2 * i[1:] + c + d
    a = np.sqrt(j * (j + c) * (j + d) * (j + c + d) / (s**2 - 1)) / s
    b = (j * (j + c + d + 1) * 2 + (c + 1) * (c + d)) / (s * (s + 2))
    family = _Family(np.append(0, a), np.append((c + 1) / (c + d + 2), b), i * (i + c + d + 1))
    log_flux = log_logit_density(c + 1, d + 1, np.log(root))
    return family.overlaps(root / (1 + root), log_flux, log_beta_prime_tail(c + 1, d + 1, root))


def log_any_above(log_scale: Floats, matrix: Floats) -> Floats:
    """ln(1 − det(I − A)) for A = exp(log_scale)·matrix: the chance that some eigenvalue is in A's range."""
    scale, trace = np.exp(log_scale), np.maximum(np.einsum("kii->k", matrix), 1e-300)
    # Where the determinant is all but 1, two terms of its expansion lose no digits.
    pairs = (trace**2 - np.einsum("kij,kji->k", matrix, matrix)) / 2
    result: Floats = log_scale + np.log(np.maximum(trace - scale * pairs, 1e-300))
    likely = scale * trace > 1e-5
    none = np.linalg.det(np.eye(matrix.shape[-1]) - scale[likely, None, None] * matrix[likely])
    result[likely] = np.log1p(-np.clip(none, 0, 1 - 1e-6))
    return result
