"""Sensing with several antennas.

The peer is batched NumPy: `x @ x.conj().mT`, `numpy.linalg.eigvalsh`, and the largest eigenvalue over the
sum, on complex64 blocks and one core. `sense` also learns the noise, whitens in time and across antennas,
and lists its detections; its peer does the same filtering with `scipy.signal.lfilter` and a matrix product,
but is given the filter (of the same length) and the covariance instead of learning them.
"""

import numpy as np
from scipy.signal import lfilter

from benchmarks.harness import Row, time_call, time_command
from rfsense.noise.colour import learn_colour
from rfsense.signals.noise import complex_noise
from rfsense.spectrum import block_statistic, sense, simulate_sensing


def plain_share(blocks):
    values = np.linalg.eigvalsh(blocks @ blocks.conj().mT)
    return values[:, -1] / values.sum(axis=1)


def plain_sense(samples, block, taps):
    antennas = len(samples)
    white = np.eye(antennas, dtype=samples.dtype) @ lfilter(
        np.ones(taps, samples.dtype), np.ones(1, "f"), samples
    )
    return plain_share(white.reshape(antennas, -1, block).swapaxes(0, 1))


def rows(folder):
    rng = np.random.default_rng(0)
    for antennas in (2, 4, 8):
        for block, count in ((32, 2000), (32, 20_000), (256, 2000), (1024, 500)):
            blocks = complex_noise(rng, (count, antennas, block), dtype=np.complex64)
            ours = time_call(lambda x=blocks: block_statistic(x, "scaled-max-eigenvalue"), 5, memory=True)
            peer = time_call(lambda x=blocks: plain_share(x), 5)
            size = f"{count:,} blocks of {antennas} × {block}"
            yield Row("spectrum.block_statistic", size, ours, "NumPy eigvalsh", peer)
    for count in (3000, 30_000):
        scene = simulate_sensing(4, 256, count, seed=0)
        size, path, noise = f"4 × {256 * count:,} samples", folder / "band.npy", folder / "noise.npy"
        ours = time_call(lambda s=scene: sense(s.samples, noise=s.noise, jobs=1), memory=True)
        taps = learn_colour(scene.noise[None]).order + 1
        peer = time_call(lambda s=scene, taps=taps: plain_sense(s.samples, 256, taps), 1, warm=False)
        yield Row("spectrum.sense", size, ours, "SciPy and NumPy", peer)
        np.save(path, scene.samples)
        np.save(noise, scene.noise)
        yield Row("rfsense spectrum sense", size, time_command("spectrum", "sense", path, "--noise", noise))
