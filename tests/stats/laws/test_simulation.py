"""Each law against its statistic, computed from Gaussian samples."""

import numpy as np
import pytest

from rfsense import stats
from rfsense.signals.noise import complex_noise
from rfsense.spectrum import block_statistic

TRIALS = 40_000


def agrees(flags, probability):
    low, high = stats.rate_interval(flags.sum(), flags.size, 0.9999)
    return low <= probability <= high


def assert_rates(law, values):
    for pfa in (0.7, 0.1, 0.01):
        assert agrees(law.detects(values, pfa), pfa), pfa


def pulse_powers(rng, signal, pulses, snr):
    """The summed power of a Swerling target in noise."""
    shape, draws = {"0": (1e12, 1), "1": (1, 1), "2": (1, pulses), "3": (2, 1), "4": (2, pulses)}[signal[-1]]
    amplitude = np.sqrt(rng.gamma(shape, snr / shape, (TRIALS, draws)))
    return np.sum(np.abs(amplitude + complex_noise(rng, (TRIALS, pulses))) ** 2, axis=1)


NOISE_LEVELS = {
    "ca-cfar": lambda cells: cells.mean(axis=1),
    "go-cfar": lambda cells: cells.reshape(-1, 2, 4).mean(axis=2).max(axis=1),
    "so-cfar": lambda cells: cells.reshape(-1, 2, 4).mean(axis=2).min(axis=1),
    "os-cfar": lambda cells: np.sort(cells)[:, 5],
}


@pytest.mark.parametrize("signal", [f"swerling{case}" for case in range(5)])
@pytest.mark.parametrize("pulses", [1, 5])
def test_swerling_targets_with_pulse_integration(rng, signal, pulses):
    noise, target = (pulse_powers(rng, signal, pulses, snr) for snr in (0, 4))
    cells = rng.gamma(pulses, size=(TRIALS, 8))
    tests = [(stats.law("energy", n=pulses, signal=signal), 1)]
    for name, level in NOISE_LEVELS.items():
        rank = {"r": 6} if name == "os-cfar" else {}
        tests.append((stats.law(name, k=8, pulses=pulses, signal=signal, **rank), level(cells)))
    tests.append(
        (stats.law("estimated-energy", n=pulses, k=8 * pulses, signal=signal), cells.mean(1) / pulses)
    )
    for law, level in tests:
        assert_rates(law, noise / level)
        assert agrees(law.detects(target / level, 0.01), law.pd(0.01, 10 * np.log10(4))), law


def test_a_steady_target_over_a_steep_threshold(rng):
    law = stats.law("so-cfar", k=2, signal="swerling0")
    level = rng.exponential(size=(TRIALS, 2)).min(axis=1)
    assert agrees(law.detects(pulse_powers(rng, "0", 1, 1e6) / level, 1e-6), law.pd(1e-6, 60))


@pytest.mark.parametrize("signal", ["constant", "swerling1"])
def test_subspace_detectors(rng, signal):
    n, k, p, t = 5, 9, 2, 1
    training = complex_noise(rng, (TRIALS, n, k))
    root = np.linalg.cholesky(training @ training.conj().mT)
    basis = np.linalg.qr(np.linalg.solve(root, np.eye(n)))[0]  # the interferer first, then the signal
    for snr in (0, 10):
        test = complex_noise(rng, (TRIALS, n, 1))
        test[:, 0] += 30
        test[:, 1] += snr**0.5 * (1 if signal == "constant" else complex_noise(rng, (TRIALS, 1)))
        adapted, known = (
            np.abs(x[..., 0]) ** 2 for x in (basis.conj().mT @ np.linalg.solve(root, test), test)
        )
        d, q = adapted[:, t : t + p].sum(axis=1), adapted[:, t:].sum(axis=1)
        adaptive = {"kelly": d / (1 + q), "amf": d, "ace": d / q, "rao": d / (1 + q) / (1 + q - d)}
        tests = [(stats.law(name, n=n, k=k, p=p, t=t, signal=signal), x) for name, x in adaptive.items()]
        d, q = known[:, t : t + p].sum(axis=1), known[:, t:].sum(axis=1)
        tests.append((stats.law("nmf", n=n, p=p, t=t, signal=signal), d / q))
        tests.append((stats.law("matched-subspace", p=p, signal=signal), d))
        for law, values in tests:
            if snr:
                assert agrees(law.detects(values, 0.05), law.pd(0.05, 10)), law
            else:
                assert_rates(law, values)


@pytest.mark.parametrize(("n", "m"), [(2, 5), (3, 3), (6, 11), (5, 3)])
@pytest.mark.slow
def test_eigenvalue_detectors(rng, n, m):
    noise = complex_noise(rng, (TRIALS, n, m))
    occupied = noise + complex_noise(rng, (TRIALS, 1, m), 2.0)
    names = ["max-eigenvalue", "scaled-max-eigenvalue"] + ["eigenvalue-ratio", "sphericity", "hadamard"] * (
        m >= n
    )
    for name in names:
        law = stats.law(name, n=n, m=m)
        assert_rates(law, block_statistic(noise, name))
        found = law.detects(block_statistic(occupied, name), 0.05).mean()
        assert law.pd(0.05, 10 * np.log10(2)) == pytest.approx(found, abs=0.02)


def roots(rng, n, m, k):
    test, noise = complex_noise(rng, (TRIALS // 2, n, m)), complex_noise(rng, (TRIALS // 2, n, k))
    return np.linalg.solve(np.linalg.cholesky(noise @ noise.conj().mT), test)


@pytest.mark.parametrize(("n", "m", "k"), [(1, 4, 3), (3, 6, 5), (4, 2, 9)])
def test_roys_largest_root(rng, n, m, k):
    assert_rates(stats.law("roy", n=n, m=m, k=k), block_statistic(roots(rng, n, m, k), "max-eigenvalue"))


@pytest.mark.parametrize(("n", "m", "k"), [(2, 32, 16), (2, 4, 16), (3, 40, 12), (4, 16, 40), (8, 32, 70)])
@pytest.mark.slow
def test_the_whitened_share_is_near_its_approximate_law(rng, n, m, k):
    p_values = stats.law("whitened-eigenvalue", n=n, m=m, k=k).p_value(
        block_statistic(roots(rng, n, m, k), "scaled-max-eigenvalue")
    )
    for pfa in (0.1, 0.01):
        assert 0.5 < np.mean(p_values < pfa) / pfa < 1.5


def test_surface_detectors(rng):
    noise = complex_noise(rng, (TRIALS, 3, 8))
    occupied = noise + complex_noise(rng, (TRIALS, 1, 8)) * np.array([[1], [0], [0]])
    for law, channels in (stats.law("ris-glrt", g=2, m=4), 1), (stats.law("ris-energy", n=3, g=2, m=4), 3):
        quiet, loud = (np.sum(np.abs(x[:, :channels]) ** 2, axis=(1, 2)) for x in (noise, occupied))
        assert_rates(law, quiet)
        assert agrees(law.detects(loud, 0.01), law.pd(0.01, 0))


def test_the_model_behind_tyler_ace_with_a_power_rank(rng):
    n, k, cells = 4, 20, 50
    freedom = k * n / (n + 1) - n + 1
    loss, tau = rng.beta(freedom + 1, n - 1, TRIALS), rng.pareto(freedom, TRIALS)
    stronger = stats.law("estimated-energy", n=n, k=freedom).p_value(freedom * (1 - loss + tau) / loss)
    score = (n - 1) * np.log1p(tau / (1 - loss)) - np.log(stronger / (1 - (1 - stronger) ** cells))
    assert_rates(stats.law("tyler-ace-power", n=n, k=k, cells=cells), score)
