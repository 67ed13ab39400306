"""The whole default of `radar detect`, on K-distributed clutter over receiver noise, with all cores.

The peer does only the first step of that work: pyRiemann's Tyler estimate for each cell, from 32 training
vectors to a tolerance of 1e-4, timed on 200 cells and scaled. "FFT + CFAR" is the same command with
`--method ca-cfar`, beside NumPy's FFT with `scipy.ndimage`. On FMCW frames the peers make two windowed FFTs, a CA-CFAR
and an angle FFT, on one core, and do not group or place their detections. The real frame is OpenRadar's, if
`RFSENSE_DATA` has it.
"""

import os
from functools import partial
from pathlib import Path

import numpy as np
from scipy import fft, ndimage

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
    power = (
        abs(
            np.fft.fft(
                samples.reshape(len(samples), -1, CPI) * np.hanning(CPI + 2)[1:-1].astype("f4"), 2 * CPI
            )
        )
        ** 2
    )
    weights = np.r_[np.ones(16), np.zeros(5), np.ones(16)] / 32
    return np.argwhere(power > 32 * (1e6 ** (1 / 32) - 1) * ndimage.convolve1d(power, weights, axis=0))


def fmcw_frames(count):
    """128 chirps × 8 antennas × 128 samples, with five still objects and five movers of 30 to 55 dB."""
    rng = np.random.default_rng(0)
    chirp, antenna, sample = np.ogrid[:128, :8, :128]
    frames = complex_noise(rng, (count, 128, 8, 128), dtype=np.complex64)
    for number in range(10):
        doppler = rng.uniform(-0.4, 0.4) * (number % 2)
        cycles = (10.3 + 11 * number) * sample / 128 + doppler * (chirp + antenna // 4 / 2)
        level = 10 ** (rng.uniform(30, 55) / 20) / np.sqrt(frames[0].size)
        frames += level * np.exp(2j * np.pi * (cycles + rng.uniform(-0.4, 0.4) * antenna))
    return frames


def plain_chain(frames, transform):
    taper = np.hanning(128).astype(np.float32)
    for frame in frames:
        spectra = transform(transform(frame * taper) * taper[:, None, None], axis=0)
        power = np.sum(abs(spectra) ** 2, axis=1)
        level = (21 * ndimage.uniform_filter1d(power, 21) - 5 * ndimage.uniform_filter1d(power, 5)) / 16
        doppler, cell = np.nonzero(power > 5 * level)
        abs(transform(spectra[doppler, :, cell], 64)).argmax(axis=1)


def openradar_chain(frames):
    from mmwave import dsp
    from mmwave.dsp.utils import Window

    for frame in frames:
        cells = dsp.range_processing(frame.reshape(256, 4, 128), Window.HANNING)
        power, spectra = dsp.doppler_processing(cells, 2, window_type_2d=Window.HANNING)
        levels = [
            np.apply_along_axis(dsp.ca_, axis, power, l_bound=8, guard_len=2, noise_len=8) for axis in (0, 1)
        ]
        cell, doppler = np.nonzero((power > levels[0][0]) & (power > levels[1][:, 0]))
        abs(np.fft.fft(spectra[cell, :, doppler], 64)).argmax(axis=1)


def fmcw_rows(folder):
    detect = partial(
        radar.detect, axes="frame,chirp,antenna,sample", radar=radar.Radar(fmcw=True, transmitters=2)
    )
    peers = {
        "NumPy chain": partial(plain_chain, transform=np.fft.fft),
        "the same with SciPy's FFT": partial(plain_chain, transform=fft.fft),
        "OpenRadar": openradar_chain,
    }
    inputs = {f"{count} simulated frames": fmcw_frames(count) for count in (30, 300)}
    if (real := Path(os.environ.get("RFSENSE_DATA", folder), "openradar-fmcw", "frame.npy")).exists():
        inputs["30 real frames"] = np.stack(30 * [np.load(real)])
    for size, frames in inputs.items():
        ours = time_call(partial(detect, frames), memory=True)
        for name, peer in list(peers.items())[: 3 if len(frames) == 30 else 1]:
            yield Row("radar.detect, FMCW", size, ours, name, time_call(partial(peer, frames), 2))
    one = inputs["30 simulated frames"][:1]
    ours, peer = (time_call(partial(each, one), 10) for each in (detect, peers["NumPy chain"]))
    yield Row("radar.detect, FMCW", "one simulated frame", ours, "NumPy chain", peer)


def cfar_rows():
    for samples in (clutter(1)[:512], clutter(1), clutter(16), clutter(160)):
        repeats = 2 if samples.size > 1e6 else 10
        ours = time_call(partial(radar.detect, samples, AXES, cpi=CPI, method="ca-cfar"), repeats)
        size, peer = (
            f"N = {CPI}, {samples.size // CPI:,} cells",
            time_call(partial(scipy_cfar, samples), repeats),
        )
        yield Row("radar.detect, FFT + CFAR", size, ours, "NumPy and SciPy", peer)


def write_large_cube(path):
    """512 MiB of complex128, as 8 runs of range cells that repeat one scene."""
    part = clutter(128)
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
        yield Row("radar.detect", size, time_call(call, 2, memory=True), *tyler)
        np.save(path, samples)
        yield Row("rfsense radar detect", size, time_command(*command), *tyler)
    yield Row(
        "rfsense radar detect --pfa 0.1",
        "a million detections",
        time_command(*command, "--pfa", 0.1, repeats=1),
    )

    yield from cfar_rows()
    yield from fmcw_rows(folder)

    write_large_cube(path)
    yield Row("rfsense radar detect", "512 MB, 4,194,304 cells", time_command(*command, repeats=1))
    path.unlink()
