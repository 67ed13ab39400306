"""The far tails, against textbook formulas in 60 digits that share no code or method with the laws."""

from collections import Counter
from fractions import Fraction
from itertools import permutations
from math import factorial

import mpmath as mp
import numpy as np
import pytest

from rfsense import stats


@pytest.fixture(autouse=True)
def sixty_digits():
    with mp.workdps(60):
        yield


def hankel(n, entry):
    values = [entry(s) for s in range(2 * n - 1)]
    return mp.matrix([[values[i + j] for j in range(n)] for i in range(n)])


def beta_prime_tail(a, b, x):
    return mp.betainc(b, a, 0, 1 / (1 + x), regularized=True)


def max_eigenvalue(t, n, m):
    def mass(x):
        return mp.det(hankel(n, lambda s: mp.gammainc(m - n + s + 1, 0, x)))

    return 1 - mass(t) / mass(mp.inf)


def roy(t, n, m, k):
    def mass(x):
        return mp.det(hankel(n, lambda s: mp.betainc(m - n + s + 1, k - n + 1, 0, x)))

    return 1 - mass(t / (1 + t)) / mass(1)


def scaled_max_eigenvalue(t, n, m):
    """Khatri's determinant is expanded exactly, in terms x^s·e^(−rx), and each term is inverted."""
    terms = Counter()
    for order in permutations(range(n)):
        product = {(0, 0): Fraction(round(np.linalg.det(np.eye(n)[list(order)])))}
        for i, j in enumerate(order):
            a, grown = m - n + i + j, Counter()
            for (r, s), c in product.items():
                grown[r, s] += c * factorial(a)
                for power in range(a + 1):
                    grown[r + 1, s + power] -= c * factorial(a) / factorial(power)
            product = grown
        terms.update(product)
    total = n * m - 1
    return -sum(
        mp.mpf((c / terms[0, 0]).numerator)
        / (c / terms[0, 0]).denominator
        * mp.ff(total, s)
        * t**s
        * (1 - r * t) ** (total - s)
        for (r, s), c in terms.items()
        if c and r and r * t < 1
    )


def eigenvalue_ratio(t, n, m):
    c = m - n
    norm = mp.fprod(mp.factorial(m - i) * mp.factorial(n - i) for i in range(1, n + 1))

    def density(x, top):
        moments = [mp.gammainc(c + s + 1, x) - mp.gammainc(c + s + 1, top) for s in range(2 * n - 1)]
        rest = hankel(n - 1, lambda s: moments[s + 2] - 2 * x * moments[s + 1] + x**2 * moments[s])
        return x ** (c + 1) * mp.exp(-x) * mp.det(rest) / norm

    points = [m / t * mp.exp(mp.mpf(step) / 10) for step in range(-40, 30)]
    return sum(density(x, mp.inf) - density(x, t * x) for x in points) / 10


def beta_product(t, n, m, b):
    a = [m - j for j in range(1, n)]
    total = [x + y for x, y in zip(a, b, strict=True)]
    scale = mp.fprod(mp.gamma(y) / mp.gamma(x) for x, y in zip(a, total, strict=True))
    return scale * mp.meijerg([[1], total], [a, [0]], t)


def over_loss(level, n, k, p, t):
    freedom, spare = k - n + t + 1, n - t - p
    with mp.workdps(20):
        return (
            mp.quad(
                lambda b: (
                    1e15
                    * b ** (freedom + p - 1)
                    * (1 - b) ** (spare - 1)
                    * beta_prime_tail(p, freedom, level(b))
                    / mp.beta(freedom + p, spare)
                ),
                [0, 0.1, 0.5, 0.9, 0.99, 1],
            )
            / 1e15
        )


CASES = [
    ("energy", {"n": 7}, lambda t, n: mp.gammainc(n, t, regularized=True)),
    ("os-cfar", {"k": 20, "r": 15}, lambda t, k, r: mp.fprod((k - i) / (k - i + t) for i in range(r))),
    ("go-cfar", {"k": 6}, lambda t, k: 2 * (1 + t / 3) ** -3 * beta_prime_tail(3, 3, 1 + t / 3)),
    ("amf", {"n": 6, "k": 20, "p": 2, "t": 1}, lambda x, **s: over_loss(lambda b: b * x, **s)),
    (
        "ace",
        {"n": 12, "k": 30, "p": 2, "t": 1},
        lambda x, **s: over_loss(lambda b: (1 - b) * x / (1 - x), **s),
    ),
    ("max-eigenvalue", {"n": 3, "m": 3}, max_eigenvalue),
    ("max-eigenvalue", {"n": 6, "m": 200}, max_eigenvalue),
    ("roy", {"n": 3, "m": 5, "k": 4}, roy),
    ("roy", {"n": 5, "m": 40, "k": 70}, roy),
    ("scaled-max-eigenvalue", {"n": 3, "m": 3}, scaled_max_eigenvalue),
    ("scaled-max-eigenvalue", {"n": 3, "m": 40}, scaled_max_eigenvalue),
    ("scaled-max-eigenvalue", {"n": 4, "m": 9}, scaled_max_eigenvalue),
    ("eigenvalue-ratio", {"n": 3, "m": 14}, eigenvalue_ratio),
    ("hadamard", {"n": 3, "m": 5}, lambda t, n, m: beta_product(t, n, m, range(1, n))),
    ("sphericity", {"n": 3, "m": 9}, lambda t, n, m: beta_product(t, n, m, [mp.mpf(4) / 3, mp.mpf(8) / 3])),
]


@pytest.mark.parametrize(("name", "parameters", "tail"), CASES, ids=[f"{c[0]}{c[1]}" for c in CASES])
@pytest.mark.parametrize("pfa", [1e-3, 1e-15])
@pytest.mark.slow
def test_threshold_has_its_rate(name, parameters, tail, pfa):
    threshold = stats.law(name, **parameters).threshold(pfa)
    assert float(tail(mp.mpf(threshold), **parameters)) / pfa == pytest.approx(1, rel=1e-6)


def test_a_small_pd_keeps_its_digits():
    law = stats.law("energy", n=4, signal="constant")
    threshold, mean = mp.mpf(law.threshold(1e-15)), mp.mpf(4) / 10
    terms = (mean**j / mp.factorial(j) * mp.gammainc(4 + j, threshold, regularized=True) for j in range(60))
    assert law.pd(1e-15, -10) / float(mp.exp(-mean) * sum(terms)) == pytest.approx(1, rel=1e-9)


def test_log_p_values_stay_right_where_p_underflows():
    gamma = mp.log(mp.gammainc(16, 2000, regularized=True))
    assert stats.law("energy", n=16).log_p_value(2000) == pytest.approx(float(gamma), abs=1e-4)
    beta = mp.log(beta_prime_tail(3, 393, mp.mpf(9)))
    assert stats.law("kelly", n=8, k=400, p=3).log_p_value(0.9) == pytest.approx(float(beta), abs=1e-4)
