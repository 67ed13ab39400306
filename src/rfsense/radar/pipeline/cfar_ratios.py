"""The CFAR methods' measurement: each beam-Doppler bin's power over the noise level of its window."""

import numpy as np

from rfsense.core.jit import lean_kernel
from rfsense.core.types import Array
from rfsense.radar.cfar_kernels import Axis, noise_levels
from rfsense.radar.cfar_maps import rank_of
from rfsense.radar.pipeline.measurement import Measurement, Pairing
from rfsense.radar.pipeline.windows import Window

_PIECE = 1 << 15  # tests that stay in the cache


def cfar_ratios(pairing: Pairing, method: str) -> Measurement:
    """The ratios as `signal`, and as `total` whether they exist."""
    test, source = pairing.test, pairing.source
    shape = (len(source.prepared), len(test.live))
    ratios, valid = np.empty(shape, np.float32), np.empty(shape, bool)
    step = max(1, _PIECE // len(source.live))
    for start in range(0, shape[0], step):
        part = slice(start, start + step)
        power = _power(source.prepared[part], 1.0, np.empty(source.prepared[part].shape))
        noise = _levels(power.reshape(-1, 1, source.length), pairing.window, method)
        if test is not source:
            along, lines = pairing.source_places(np.arange(test.length))
            power = _power(test.prepared[part], 1.0, np.empty(ratios[part].shape))
            noise = np.ascontiguousarray(
                noise.reshape(-1, source.lines, source.length)[:, lines[:, None], along]
            )
        _divide(power, noise.reshape(power.shape), test.live, ratios[part], valid[part])
    return Measurement(valid[:, None], ratios[:, None])


def _levels(lines: Array, window: Window, method: str) -> Array:
    count, spacing = window.training_cells, window.spacing

    def of(cells: Array) -> Array:
        cells = np.ascontiguousarray(cells)
        cells.flags.writeable = False
        along = Axis(cells.shape[-1], count // 2, window.guard_cells // spacing, 0)
        return noise_levels(cells, Axis(1, 0, 0, 0), along, method, count, rank_of(count))

    if spacing == 1:
        return of(lines)
    levels = np.empty_like(lines)
    for first in range(spacing):
        levels[..., first::spacing] = of(lines[..., first::spacing])
    return levels


def single_power(spectra: Array, gain: float) -> Array:
    """The power of ``(rows, cells)`` in single precision, after a `gain` that keeps it in range."""
    return _power(spectra, gain, np.empty(spectra.shape, np.float32))


@lean_kernel
def _power(spectra: Array, gain: float, power: Array) -> Array:
    for row in range(len(spectra)):
        for cell in range(spectra.shape[1]):
            real, imag = np.float64(spectra[row, cell].real), np.float64(spectra[row, cell].imag)
            power[row, cell] = (real * real + imag * imag) * (gain * gain)
    return power


@lean_kernel
def _divide(power: Array, noise: Array, live: Array, ratios: Array, valid: Array) -> None:
    for row in range(len(power)):
        for cell in range(len(live)):
            is_valid, ratio = live[cell] & (noise[row, cell] > 0), power[row, cell] / noise[row, cell]
            ratios[row, cell], valid[row, cell] = min(ratio, 1e30) if is_valid else 0, is_valid
