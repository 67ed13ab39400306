"""Noise-only trials through the study runner, from start to finished table, beside the usual NumPy script:
draw a batch of samples with `standard_normal`, form the covariance, call `solve` or `eigvalsh`, and count.
The script is timed on fewer trials and scaled. Importance sampling is set beside the plain trials that the
same precision needs, at the speed of our own low-dimensional model. One core, except where two are named.
"""

import shutil
import sys
from functools import partial
from importlib.util import find_spec

import numpy as np

from benchmarks.harness import Row, time_call, time_command, time_program
from rfsense import stats, studies
from rfsense.radar.detectors import SubspaceDetector
from rfsense.radar.statistics import kelly
from rfsense.stats.montecarlo.devices import resolve_device, to_device, to_host

PFA = 1e-3
BATCH = 1000
SCRIPT_TRIALS = 20_000
PEER = "batched NumPy"

STUDY = """
detectors = ["kelly", "amf", "ace"]
[scene]
kind = "radar"
[sweep]
snr_db = {{start = 0, stop = 20, step = 2}}
trials = {trials}
"""

SCRIPT = """
import numpy as np
rng, n, k = np.random.default_rng(0), 8, 32
s = np.exp(0.5j * np.pi * np.arange(n)) / n**0.5
noise = lambda *shape: (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / 2**0.5
for amplitude in [0, *10 ** (np.arange(0, 21, 2) / 20)]:
    for _ in range(10):
        x, y = noise(1000, n, k), noise(1000, n) + amplitude * s
        w = np.linalg.solve(x @ x.conj().mT, np.stack([y, np.broadcast_to(s, y.shape)], axis=-1))
        q = np.sum(y.conj() * w[..., 0], axis=1).real
        d = abs(w[..., 0] @ s.conj()) ** 2 / (w[..., 1] @ s.conj()).real
        counts = [np.sum(statistic > 0.24) for statistic in (d / (1 + q), d, d / q)]
"""


def noise(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


def numpy_kelly(rng, n, k, spiky=False):
    vectors = noise(rng, BATCH, n, k + 1)
    if spiky:
        root = np.linalg.cholesky(0.9 ** abs(np.subtract.outer(np.arange(n), np.arange(n))))
        vectors = root @ vectors * np.sqrt(rng.gamma(2, 1 / 2, (BATCH, 1, k + 1)))
    test, training, steer = vectors[..., 0], vectors[..., 1:], np.exp(0.5j * np.pi * np.arange(n))
    both = np.stack([test, np.broadcast_to(steer, test.shape)], axis=-1)
    solved = np.linalg.solve(training @ training.conj().mT, both)
    signal = abs(solved[..., 0] @ steer.conj()) ** 2 / (solved[..., 1] @ steer.conj()).real
    return signal / (1 + np.sum(test.conj() * solved[..., 0], axis=1).real)


def numpy_largest(rng, n, m, spread_db=0):
    samples = noise(rng, BATCH, n, m)
    if spread_db:
        samples *= 10 ** (rng.uniform(-spread_db, spread_db, (BATCH, n, 1)) / 20)
    return np.linalg.eigvalsh(samples @ samples.conj().mT)[:, -1]


def numpy_cfar(rng, k):
    powers = abs(noise(rng, BATCH, k + 1)) ** 2 * rng.gamma(2, 1 / 2, (BATCH, k + 1))
    return powers[:, 0] / powers[:, 1:].mean(axis=1)


def script(statistic):
    rng = np.random.default_rng(0)
    return sum(np.count_nonzero(statistic(rng) > 1) for _ in range(SCRIPT_TRIALS // BATCH))


def run(scene, detector, trials, runner=None):
    sweep = studies.Sweep(pfa=PFA, trials=trials)
    return studies.measure(runner or stats.Runner(jobs=1), scene, [detector], sweep)


def trial_rows():
    radar, block = studies.RadarCell, studies.SensingBlock
    spiky = radar(clutter="k", correlation=0.9)
    cases = [
        ("Kelly, Bartlett, N = 8, K = 32", radar(8, 32), "kelly", partial(numpy_kelly, n=8, k=32), 2_000_000),
        (
            "Kelly, Bartlett, N = 16, K = 64",
            radar(16, 64),
            "kelly",
            partial(numpy_kelly, n=16, k=64),
            2_000_000,
        ),
        (
            "λmax, bidiagonal, 8 × 16",
            block(8, 16),
            "max-eigenvalue",
            partial(numpy_largest, n=8, m=16),
            2_000_000,
        ),
        (
            "λmax, bidiagonal, 8 × 64",
            block(8, 64),
            "max-eigenvalue",
            partial(numpy_largest, n=8, m=64),
            2_000_000,
        ),
        ("Kelly in K clutter, N = 8", spiky, "kelly", partial(numpy_kelly, n=8, k=32, spiky=True), 200_000),
        (
            "λmax with unequal gains, 4 × 64",
            block(4, 64, gain_spread_db=1),
            "max-eigenvalue",
            partial(numpy_largest, n=4, m=64, spread_db=1),
            200_000,
        ),
        (
            "CA-CFAR in K clutter",
            studies.CfarWindow(clutter="k"),
            "ca-cfar",
            partial(numpy_cfar, k=16),
            200_000,
        ),
    ]
    for name, scene, detector, statistic, trials in cases:
        ours = time_call(partial(run, scene, detector, trials), memory=True)
        peer = time_call(partial(script, statistic)).scaled(trials / SCRIPT_TRIALS)
        yield Row(f"study: {name}", f"{trials:,} trials", ours, PEER, peer)


def importance_rows():
    plain_trials = round((1.96 / 0.02) ** 2 / 1e-8)
    cases = [
        ("energy", stats.energy_model(64), studies.SensingBlock(1, 64)),
        (
            "kelly",
            stats.adaptive_model(lambda e: kelly(e.signal / 32, e.total / 32), 8, 32),
            studies.RadarCell(),
        ),
        ("max-eigenvalue", stats.largest_eigenvalue_model(8, 64), studies.SensingBlock(8, 64)),
    ]
    for name, model, scene in cases:
        sample = partial(stats.importance_threshold, model, 1e-8, seed=0)
        plain = time_call(partial(run, scene, name, 10**6), repeats=1).scaled(plain_trials / 10**6)
        size = f"±2% at 1e-8, {sample().trials:,} trials"
        yield Row(f"importance sampling: {name}", size, time_call(sample), "plain sampling", plain)


def scale_rows():
    large = time_call(partial(run, studies.RadarCell(), "kelly", 2 * 10**7), 1, memory=True, warm=False)
    yield Row("study: Kelly, Bartlett, N = 8, K = 32", "20,000,000 trials", large)
    tyler, trials = partial(run, studies.RadarCell(clutter="k"), "ace/tyler"), 500_000
    tyler(10_000)
    one = time_call(partial(tyler, trials), 1, warm=False)
    with stats.Runner(jobs=2) as runner:
        start = time_call(partial(tyler, 10_000, runner), 1, warm=False)
        two = time_call(partial(tyler, trials, runner), 1, warm=False)
    yield Row("study: starting two worker processes", "once a study", start)
    yield Row("study: Tyler-ACE on two running workers", f"2 × {trials:,} trials", two, "one core", one)


def command_rows(folder):
    peer = time_program(sys.executable, "-c", SCRIPT, repeats=1)
    for trials in (100_000, 1_000_000):
        (folder / "curves.toml").write_text(STUDY.format(trials=trials))
        shutil.rmtree(folder / "curves", ignore_errors=True)
        ours = time_command("study", folder / "curves.toml", "-o", folder / "curves", "--jobs", 1, repeats=1)
        size = f"3 detectors, 12 × {trials:,} trials"
        yield Row("`rfsense study`, with figures", size, ours, PEER, peer.scaled(trials / 10_000))


def device_rows(device):
    """Kelly's statistic of cells already on the device. The aim on an H100 is 30 million a second."""
    library, rng, cells = resolve_device(device), np.random.default_rng(0), 100_000
    test, training = to_device((noise(rng, cells, 16), noise(rng, cells, 16, 32)), library)
    detector = SubspaceDetector("kelly", np.ones(16))
    timing = time_call(lambda: to_host(detector.statistic(test, training)))
    yield Row(f"Kelly, N = 16, K = 32, on {device}", f"{cells:,} cells", timing)


def rows(folder):
    yield from trial_rows()
    yield from importance_rows()
    yield from scale_rows()
    yield from command_rows(folder)
    if find_spec("cupy"):
        yield from device_rows("cuda")
