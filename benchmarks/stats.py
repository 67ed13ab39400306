"""Thresholds, p-values and detection probabilities.

Thresholds are solved afresh, with no cached value. Their peer is what a user without the law would do:
simulate the statistic in NumPy until 100 trials pass the threshold, timed on a few trials and scaled.
The p-values' peer integrates the same law with `scipy.integrate.quad`, timed on 200 values and scaled; our
time includes building the table.
"""

import numpy as np
from scipy.integrate import quad
from scipy.special import beta

from benchmarks.harness import Row, time_call, time_command
from rfsense import stats
from rfsense.signals.noise import complex_noise
from rfsense.stats.laws import base

PFA = 1e-6


def afresh(call):
    def run():
        base._solve_threshold.cache_clear()
        base._table.cache_clear()
        return call()

    return time_call(run, memory=True)


def simulated(n, m, trials=200):
    def run():
        x = complex_noise(np.random.default_rng(0), (trials, n, m))
        return np.linalg.eigvalsh(x @ x.conj().mT)

    return time_call(run).scaled(100 / PFA / trials)


def amf_by_quadrature(values, n=8, k=32):
    freedom = k - n + 1
    masses = [quad(lambda b, x=x: (b / (1 + b * x)) ** freedom * (1 - b) ** (n - 2), 0, 1)[0] for x in values]
    return np.array(masses) / beta(freedom + 1, n - 1)


def rows(folder):
    for name in ("max-eigenvalue", "scaled-max-eigenvalue", "eigenvalue-ratio", "sphericity"):
        for n, m in ((4, 64), (16, 640)):
            ours = afresh(lambda name=name, n=n, m=m: stats.threshold(name, PFA, n=n, m=m))
            yield Row(f"stats.threshold {name}", f"n = {n}, m = {m}", ours, "simulation", simulated(n, m))
    for pulses in (10, 100):
        settings = {"k": 32, "r": 24, "pulses": pulses, "signal": "swerling3"}
        ours = afresh(lambda settings=settings: stats.threshold("os-cfar", PFA, pd=0.9, **settings))
        yield Row("stats.threshold os-cfar, SNR for a Swerling 3 Pd", f"{pulses} pulses", ours)
    for count in (100_000, 1_000_000):
        values = np.random.default_rng(0).exponential(0.05, count)
        ours = afresh(lambda values=values: stats.law("amf", n=8, k=32).p_value(values))
        peer = time_call(lambda values=values: amf_by_quadrature(values[:200].tolist())).scaled(count / 200)
        yield Row("p-values of the AMF", f"{count:,} values", ours, "scipy quad", peer)
    for arguments in ("kelly --n 8 --k 32 --pd 0.9", "eigenvalue-ratio --n 8 --m 1000 --pfa 1e-15"):
        yield Row("rfsense threshold", arguments, time_command("threshold", *arguments.split()))
