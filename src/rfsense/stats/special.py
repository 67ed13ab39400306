"""Logarithms of Gamma and Beta probabilities that stay accurate where the probabilities underflow."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

Floats = NDArray[np.float64]

_UNDERFLOW = 1e-290
#: From this count on, Stirling's series is good to double precision.
_STIRLING_FROM = 30.0


def log_gamma_tail(shape: float, x: ArrayLike) -> Floats:
    """ln P(X > x) for X ~ Gamma(shape) of unit scale."""
    x = np.asarray(x, dtype=float)
    if shape == 1:
        return -x
    tail = special.gammaincc(shape, x)
    with np.errstate(divide="ignore"):
        result: Floats = np.array(np.log(tail))
    far = (tail < _UNDERFLOW) & np.isfinite(x)
    # Two terms of Legendre's continued fraction, which is all it takes this far out.
    excess = x[far] + 1 - shape
    result[far] = log_poisson(shape - 1, x[far]) + np.log(x[far] / (excess + (shape - 1) / (excess + 2)))
    return result


def log_beta_prime_tail(a: float, b: float, x: ArrayLike) -> Floats:
    """ln P(X > x) for X the ratio of independent Gamma(a) and Gamma(b) variables."""
    x = np.asarray(x, dtype=float)
    if a == 1:
        return np.asarray(-b * np.log1p(x))
    tail = special.betainc(b, a, 1 / (1 + x))
    with np.errstate(divide="ignore"):
        result: Floats = np.array(np.log(tail))
    far = (tail < _UNDERFLOW) & np.isfinite(x)
    # The hypergeometric series of the incomplete beta function, summed as if it were geometric.
    ratio = (a + b) / ((b + 1) * (1 + x[far]))
    result[far] = log_logit_density(a, b, np.log(x[far])) - np.log(b) - np.log1p(-ratio)
    return result


def log_logit_density(a: float, b: float, u: Floats) -> Floats:
    """ln of the density of u = ln(B / (1 − B)) for B ~ Beta(a, b)."""
    return np.asarray(-a * np.logaddexp(0, -u) - b * np.logaddexp(0, u) - special.betaln(a, b))


def log_poisson(count: ArrayLike, mean: ArrayLike) -> Floats:
    """ln(mean^count · e^−mean / count!), without the cancellation of that formula at large counts.

    The count need not be whole, so this is also the Gamma(count + 1) density at `mean`, which may be complex.
    """
    count, mean = np.asarray(count, dtype=float), np.asarray(mean)
    large = np.maximum(count, _STIRLING_FROM)
    correction = (1 - (1 - 2 / (7 * large**2)) / (30 * large**2)) / (12 * large)
    stirling = 0.5 * np.log(2 * np.pi * large) + correction
    gap = mean - large
    with np.errstate(divide="ignore", invalid="ignore"):
        log_ratio = np.where(np.abs(gap) < large / 2, np.log1p(gap / large), np.log(mean / large))
        direct = special.xlogy(count, mean) - mean - special.gammaln(count + 1)
        return np.asarray(np.where(count < _STIRLING_FROM, direct, large * log_ratio - gap - stirling))
