"""The whole default of `radar detect`, on K-distributed clutter over receiver noise, with all cores.

The peer does only the first step of that work: pyRiemann's Tyler estimate for each cell, from 32 training
vectors to a tolerance of 1e-4, timed on 200 cells and scaled. "FFT + CFAR" is the same command with
`--method ca-cfar`, beside NumPy's FFT with `scipy.ndimage`. The 2 GB cube must run in 1 GB of memory.
"""

from functools import partial

import numpy as np
from scipy import ndimage

from benchmarks.harness import Row, time_call, time_command
from rfsense import radar
from rfsense.signals.noise import complex_noise

RANGES, CPI = 4096, 8
AXES = "range,pulse"


def clutter(blocks, seed=0):
    return radar.simulate(RANGES, blocks * CPI, cpi=CPI, clutter=radar.Clutter(shape=1), seed=seed).samples


def pyriemann_per_cell():
    from pyriemann.geometry.covariance import covariance_mest

    cells = clutter(1).astype(complex)
    windows = [cells[start : start + 32].T for start in range(200)]

    def estimate_all():
        for window in windows:
            covariance_mest(window, "tyl", tol=1e-4, n_iter_max=200, assume_centered=True)

    return time_call(estimate_all).scaled(1 / len(windows))


def scipy_cfar(samples):
    power = abs(np.fft.fft(samples.reshape(RANGES, -1, CPI), 2 * CPI)) ** 2
    weights = np.r_[np.ones(16), np.zeros(5), np.ones(16)] / 32
    return np.argwhere(power > 32 * (1e6 ** (1 / 32) - 1) * ndimage.convolve1d(power, weights, axis=0))


def write_large_cube(path):
    """2 GiB of complex128, as 8 runs of range cells that repeat one scene."""
    part = clutter(512)
    cube = np.lib.format.open_memmap(path, "w+", np.complex128, (8 * RANGES, part.shape[1]))
    cube.reshape(8, *part.shape)[:] = part
    cube.flush()


def rows(folder):
    peer, path = pyriemann_per_cell(), folder / "cube.npy"
    command = ["radar", "detect", path, "--axes", AXES, "--cpi", CPI, "--json"]
    for blocks in (16, 160):
        samples, cells = clutter(blocks), RANGES * blocks
        size, tyler = f"N = {CPI}, {cells:,} cells", ("pyRiemann's Tyler alone", peer.scaled(cells))
        call = partial(radar.detect, samples, AXES, cpi=CPI)
        yield Row("radar.detect", size, time_call(call, 2, memory=True), *tyler, 40)
        np.save(path, samples)
        yield Row("rfsense radar detect", size, time_command(*command), *tyler)
        ours, theirs = partial(call, method="ca-cfar"), partial(scipy_cfar, samples)
        yield Row(
            "radar.detect, FFT + CFAR", size, time_call(ours, 2), "NumPy and SciPy", time_call(theirs, 2)
        )
    yield Row(
        "rfsense radar detect --pfa 0.1",
        "a million detections",
        time_command(*command, "--pfa", 0.1, repeats=1),
    )

    frame = complex_noise(np.random.default_rng(0), (128, 8, 128), dtype=np.complex64)
    call = partial(radar.detect, frame, "chirp,antenna,sample", radar=radar.Radar(fmcw=True, transmitters=2))
    yield Row("radar.detect, FMCW", "128 chirps × 8 antennas × 128", time_call(call, 2, memory=True))

    write_large_cube(path)
    yield Row("rfsense radar detect", "2 GB, 16,777,216 cells", time_command(*command, repeats=1))
    path.unlink()
