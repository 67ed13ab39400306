"""Adaptive detectors and CFAR maps through the Python API, in double precision. Only the GLRT uses several cores.

Kelly, AMF and ACE slide a window of 32 training cells along range; batched NumPy gathers the same windows and
calls `matmul` and `solve`. The rows marked "own training" give each cell K = 4N vectors of its own. Tyler's
estimator has K = 4N vectors of spiky clutter, and pyRiemann a tolerance of 1e-4, which leaves a like error.
The constrained GLRT and the printed ADMM (batched NumPy, 2,000 steps) start from the same covariances: the
paper's scene at N = 5, else white noise with K = 4N. CFAR has 8 reference and 2 guard cells a side. OpenRadar
has no 2-D window, so it is timed on the lesser job of one pass along each axis. Slow peers run on part of the
input and are scaled.
"""

from functools import partial

import numpy as np
from scipy import ndimage

from benchmarks.harness import Row, time_call
from rfsense import radar, stats
from rfsense.radar.paper.scenes import INTERFERENCE, SIGNAL
from rfsense.signals.noise import complex_noise
from rfsense.signals.steering_vectors import steering

REFERENCE, GUARD = 8, 2
NUMPY_STATISTICS = {
    "kelly": lambda signal, total: signal / (1 + total),
    "amf": lambda signal, total: signal,
    "ace": lambda signal, total: signal / total,
}


def numpy_detector(method, test, vector, training):
    """In chunks that stay in the cache, which is quicker than one batch."""
    found = []
    for start in range(0, len(test), 256):
        y, part = test[start : start + 256], slice(start, start + 256)
        x = training.pool[training.index[part]].mT if isinstance(training, stats.Windows) else training[part]
        solved = np.linalg.solve(x @ x.conj().mT, np.stack([y, np.broadcast_to(vector, y.shape)], axis=-1))
        total = np.vecdot(y, solved[..., 0]).real
        signal = abs(solved[..., 0] @ vector.conj()) ** 2 / (solved[..., 1] @ vector.conj()).real
        found.append(NUMPY_STATISTICS[method](signal, total))
    return np.concatenate(found)


def detector_row(method, test, training, note):
    cells, n = test.shape
    vector = steering(n, 0.2)
    ours = partial(radar.SubspaceDetector(method, vector).statistic, test, training)
    peer = partial(numpy_detector, method, test, vector, training)
    np.testing.assert_allclose(ours(), peer(), rtol=1e-6)
    size = f"N = {n}, K = {training.shape[-1]}, {cells:,} cells"
    return Row(f"{method}, {note}", size, time_call(ours, memory=True), "batched NumPy", time_call(peer))


def detector_rows(rng):
    for n in (8, 16):
        for method, cells in [("kelly", 5_000), ("kelly", 50_000), ("amf", 5_000), ("ace", 5_000)]:
            pool = complex_noise(rng, (cells + 36, n))
            windows = stats.Windows(pool, np.arange(cells)[:, None] + np.r_[0:16, 21:37])
            yield detector_row(method, pool[18:-18], windows, "sliding window")
        test, training = complex_noise(rng, (5_000, n)), complex_noise(rng, (5_000, n, 4 * n))
        yield detector_row("kelly", test, training, "own training")


def tyler_rows(rng):
    from pyriemann.geometry.covariance import covariance_mest

    for n in (8, 16):
        root = np.linalg.cholesky(0.9 ** abs(np.subtract.outer(range(n), range(n))))
        clutter = (
            root @ complex_noise(rng, (10_000, n, 4 * n)) * rng.gamma(0.5, size=(10_000, 1, 4 * n)) ** 0.5
        )
        estimate = partial(covariance_mest, m_estimator="tyl", tol=1e-4, assume_centered=True)
        peer = time_call(lambda few=clutter[:100], estimate=estimate: [estimate(each) for each in few])
        for cells in (1_000, 10_000):
            ours = time_call(partial(stats.estimate_covariance, clutter[:cells], "tyler"), memory=True)
            size = f"N = {n}, {cells:,} matrices"
            yield Row("Tyler's estimator", size, ours, "pyRiemann", peer.scaled(cells / 100))


def glrt_rows(rng):
    for n, few in [(5, 100), (8, 50), (16, 20)]:
        signal, interference = steering(n, [-0.1, -0.15]), steering(n, [0.0])
        test, training = complex_noise(rng, (500, n)), complex_noise(rng, (500, n, 4 * n))
        if n == 5:
            signal, interference = SIGNAL, INTERFERENCE
            test, training = radar.PAPER_SCENES["heterogeneous"].draw(500, rng)
        covariance = stats.estimate_covariance(training, "tyler")
        # Every step costs the same whatever ε is, so a tenth of them is timed once.
        admm = partial(radar.printed_admm, test[:few], signal, covariance[:few], interference=interference)
        peer = time_call(partial(admm, iterations=200), repeats=2).scaled(10 * 500 / few)
        for epsilon in (0.05, 0.2):
            options = {"interference": interference, "epsilon": epsilon}
            ours = partial(radar.constrained_glrt, test, signal, covariance, **options)
            timing = time_call(ours, repeats=1 if n == 16 else 3)
            yield Row(f"constrained GLRT, ε = {epsilon}", f"N = {n}, 500 cells", timing, "printed ADMM", peer)


def ndimage_cfar(power, factor):
    outer, inner = 2 * (REFERENCE + GUARD) + 1, 2 * GUARD + 1
    sums = outer**2 * ndimage.uniform_filter(power, outer) - inner**2 * ndimage.uniform_filter(power, inner)
    return power > sums * (factor / (outer**2 - inner**2))


def cfar_rows(rng):
    from mmwave.dsp.cfar import ca_, os_
    from pyapril.caCfar import CA_CFAR

    def openradar(power):
        along, across = (ca_(each, GUARD, REFERENCE, l_bound=0)[0] for each in (power, power.T))
        return (power > 10 * along) & (power > 10 * across.T)

    for shape in [(512, 256), (2048, 640)]:
        power, size = rng.exponential(size=shape), f"{shape[0]:,} × {shape[1]} cells"
        ours = time_call(partial(radar.cfar, power), repeats=7, memory=True)
        april = CA_CFAR([REFERENCE + GUARD] * 2 + [GUARD] * 2, 11.5, power[:256].shape)
        peers = {
            "scipy.ndimage": time_call(partial(ndimage_cfar, power, 14.0), repeats=7),
            "OpenRadar": time_call(partial(openradar, power), repeats=7),
            "pyAPRiL": time_call(partial(april, power[:256])).scaled(shape[0] / 256),
        }
        for name, peer in peers.items():
            yield Row("2-D CA-CFAR", size, ours, name, peer)
    power = rng.exponential(size=(256, 256))
    ring = np.pad(np.zeros((2 * GUARD + 1,) * 2, bool), REFERENCE, constant_values=True)
    peer = time_call(partial(ndimage.rank_filter, power, 311, footprint=ring), repeats=1)
    yield Row(
        "2-D OS-CFAR",
        "256 × 256 cells",
        time_call(partial(radar.cfar, power, "os-cfar")),
        "scipy.ndimage",
        peer,
    )
    line = rng.exponential(size=1_000_000)
    for method, peer in [
        ("ca-cfar", time_call(lambda: line > 10 * ca_(line, GUARD, REFERENCE, l_bound=0)[0])),
        ("os-cfar", time_call(partial(os_, line[:10_000], GUARD, REFERENCE)).scaled(100)),
    ]:
        ours = time_call(partial(radar.cfar, line, method), memory=True)
        yield Row(f"1-D {method.upper()}", "1,000,000 cells", ours, "OpenRadar", peer)


def rows(folder):
    rng = np.random.default_rng(0)
    for group in (detector_rows, tyler_rows, glrt_rows, cfar_rows):
        yield from group(rng)
