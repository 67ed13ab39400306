"""Regular breathing: a sinusoid in noise whose colour is unknown.

H0: a cell holds Gaussian noise with one of many smooth spectra (white, drift, low-pass sway), at any level.
H1: it also holds a sinusoid of 6 to 70 cycles a minute.

For each spectrum, weighted least squares gives an exact F test. The p-value is the mean of those tests,
weighted by how well each spectrum explains what is left once the sinusoid is taken out. White noise therefore
costs next to nothing, and a sinusoid is not believed where drift could as well have made it.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from rfsense.core.types import Array
from rfsense.presence.detection.evidence import Evidence
from rfsense.presence.detection.screening import WINDOW, screen, search_band
from rfsense.presence.detection.spectrum import Spectrum

#: How likely a cell's noise is to be white, beforehand: where most cells' is, and where they drift.
_WHITE_PRIOR = {False: 0.98, True: 0.05}
#: The noise above the floor is taken to be this much stronger than fitted, since the spectra form a grid.
_GRID_MARGIN = 1.3
_POOLING = np.exp(-0.5 * (np.arange(-4, 5) / 2) ** 2).astype(np.float32)
_POWERS_OVER_FLOOR = np.geomspace(4, 4e7, 12)


@dataclass(frozen=True)
class _Fit:
    """Sinusoids fitted under every noise spectrum; the arrays are (candidates, spectra)."""

    log_weight: Array
    #: The weighted energy of what is left, and of a fitted sinusoid of unit power.
    residual: Array
    unit_energy: Array
    energy: Array
    freedom: int

    def log_p(self, energy: Array) -> Array:
        """The log of the weighted mean tail of F(2, freedom), which is (1 + energy/residual)^(-freedom/2)."""
        tails = self.log_weight - self.freedom / 2 * np.log1p(energy / self.residual)
        return _log_sum(tails)


def find_lines(spectrum: Spectrum, searched: Array, pfa: float) -> list[Evidence]:
    """The likeliest lines in the `searched` cells, if they may reach `pfa` over the whole search."""
    if (candidates := screen(spectrum, searched, pfa)) is None:
        return []
    cells, indices, directions, noise = candidates
    window = _window(spectrum, indices)
    values = (spectrum.coefficients[window, cells[:, None]] * directions.conj()[:, None]).real.astype(float)
    noise = noise[np.minimum(window, len(noise) - 1), np.arange(len(cells))[:, None]]
    indices = _refine(values, window, indices, noise, spectrum)
    fit = _fit(_without_harmonics(values, window, indices, spectrum, cells), window, indices, spectrum, cells)
    log_p = _over_search(fit.log_p(fit.energy), spectrum, int(searched.sum()))
    low, high = search_band(spectrum)
    # A fit that runs into the end of the band is the skirt of something outside it.
    log_p[(indices < low + 1e-3) | (indices > high - 1e-3)] = np.log(1e3)
    resolution = 1 / spectrum.duration_s
    return [
        Evidence("line", int(cell), hz - resolution, hz + resolution, float(value))
        for cell, hz, value in zip(cells, (indices * resolution / 2).tolist(), log_p, strict=True)
    ]


def find_wide_lines(spectrum: Spectrum, searched: Array, pfa: float) -> list[Evidence]:
    """`find_lines` on weighted sums of neighbouring cells, for pulses that are many bins long."""
    reach = len(_POOLING) // 2
    centres = np.arange(reach, len(searched) - reach, 3)
    neighbours = centres + np.arange(-reach, reach + 1)[:, None]
    if len(centres) < 2:
        return []
    by_cell = np.ascontiguousarray(spectrum.coefficients.T)
    sums = _POOLING @ by_cell.view(by_cell.real.dtype)[neighbours].reshape(len(_POOLING), -1)
    pooled = spectrum.holding(sums.reshape(len(centres), -1).view(by_cell.dtype).T)
    found = []
    for line in find_lines(pooled, searched[neighbours].all(axis=0), pfa):
        near = neighbours[2:-2, line.cell]
        power = spectrum.power[spectrum.band(*line.band), near].sum(axis=0)
        found.append(replace(line, test="wide line", cell=int(near[power.argmax()])))
    return found


def weakest_line(spectrum: Spectrum, cell: int, hz: float, cells: int, pfa: float) -> float:
    """The power of a sinusoid in `cell` that a search of `cells` cells would find nine times in ten."""
    indices = np.array([2 * hz * spectrum.duration_s + 1e-6])
    window = _window(spectrum, indices)
    fit = _fit(
        spectrum.coefficients[window, cell].real.astype(float), window, indices, spectrum, np.array([cell])
    )
    powers = spectrum.floor[cell] * _POWERS_OVER_FLOOR
    log_p = _over_search(fit.log_p(powers[:, None] * fit.unit_energy), spectrum, cells)
    on_threshold = np.exp(np.interp(-np.log(pfa), -log_p, np.log(powers)))
    # Noise shifts the amplitude by a standard deviation near a fifth of the threshold; 1.28 of them is 90%.
    return float(on_threshold * (1 + 1.28 / 5) ** 2)


def _window(spectrum: Spectrum, indices: Array) -> Array:
    """For each line, the numbers of the coefficients that judge it."""
    size = min(WINDOW, len(spectrum.coefficients) - 1) // 2 * 2
    first = np.minimum(np.maximum(indices.astype(int) - size // 2, 1), len(spectrum.coefficients) - size)
    return np.asarray(first[:, None] + np.arange(size))


def _sinusoid(window: Array, indices: Array, frames: int) -> Array:
    """The cosine transform of a sinusoid, as (..., pairs, 2): even and odd coefficients scale separately."""
    angle = np.pi / frames * window
    shape = np.cos(angle / 2) / (np.cos(angle) - np.cos(np.pi / frames * indices)[..., None])
    return np.asarray(shape.reshape(*shape.shape[:-1], -1, 2))


def _refine(values: Array, window: Array, indices: Array, noise: Array, spectrum: Spectrum) -> Array:
    """Move each line to the frequency that fits best, by a parabola through a small grid."""
    step = 0.125
    trials = indices + step * np.arange(-4, 5)[:, None] + 1e-4
    shape = _sinusoid(window, trials, spectrum.frames)
    weighted = shape / noise.reshape(len(values), -1, 2)
    overlap = np.einsum("tcpq,cpq->tcq", weighted, values.reshape(len(values), -1, 2))
    energy = (overlap**2 / np.einsum("tcpq,tcpq->tcq", weighted, shape)).sum(axis=-1)
    best, line = energy[1:-1].argmax(axis=0) + 1, np.arange(len(values))
    before, at, after = energy[best - 1, line], energy[best, line], energy[best + 1, line]
    shift = np.clip((after - before) / np.maximum(4 * at - 2 * before - 2 * after, 1e-300), -1, 1)
    return np.asarray(np.clip(trials[best, line] + step * shift, *search_band(spectrum)) + 1e-6)


def _without_harmonics(
    values: Array, window: Array, indices: Array, spectrum: Spectrum, cells: Array
) -> Array:
    """Take out clear second and third harmonics, which every chest has and which would pass for drift."""
    harmonics = indices * np.array([[2], [3]])
    shapes = _sinusoid(window, harmonics, spectrum.frames)
    shapes /= np.sqrt((shapes**2).sum(axis=2, keepdims=True))
    amplitudes = np.einsum("hcpq,cpq->hcq", shapes, values.reshape(len(values), -1, 2))
    # A harmonic is brought down to the level of its neighbours, not to zero, so that it leaves no hole.
    offsets = np.array([-6, -5, -4, -3, 3, 4, 5, 6])
    places = np.rint(harmonics).astype(int)[..., None] + offsets - window[:, :1]
    neighbours = values[np.arange(len(values))[:, None], places.clip(0, window.shape[1] - 1)] ** 2
    level = np.maximum(2 * np.sort(neighbours)[..., 4], spectrum.floor[cells])
    energy = (amplitudes**2).sum(axis=-1) + 1e-300
    clear = (energy > 8 * level) & (indices >= 4) & (places[..., 4] < window.shape[1])
    amplitudes *= (clear * (1 - np.sqrt(2 * level / energy)))[..., None]
    return np.asarray(values - np.einsum("hcpq,hcq->cpq", shapes, amplitudes).reshape(values.shape))


def _fit(values: Array, window: Array, indices: Array, spectrum: Spectrum, cells: Array) -> _Fit:
    inverse, log_prior = _noise_spectra(window.shape[1], _WHITE_PRIOR[spectrum.drifts])
    shape = _sinusoid(window, indices, spectrum.frames)
    shape /= np.sqrt((shape**2).sum(axis=1, keepdims=True))
    pairs = values.reshape(shape.shape)
    products = np.array([shape * pairs, shape * shape, pairs * pairs]).transpose(3, 0, 1, 2)
    overlap, norm, total = (
        (products.reshape(2, -1, shape.shape[1]) @ inverse).reshape(2, 3, len(cells), -1).swapaxes(0, 1)
    )
    energy, total = np.add(*(overlap**2 / norm)), total[0] + total[1]
    residual = np.maximum(total - energy, 1e-12 * total + 1e-3 * spectrum.floor[cells, None] * norm[0])
    freedom = window.shape[1] - 2
    # The likelihood of the residual, with the level and the two amplitudes integrated out.
    log_weight = log_prior - 0.5 * np.log(norm[0] * norm[1]) - freedom / 2 * np.log(residual)
    unit_energy = (norm[0] + norm[1]) / 2
    residual = residual * (_GRID_MARGIN - (_GRID_MARGIN - 1) * unit_energy)
    return _Fit(log_weight - _log_sum(log_weight)[:, None], residual, unit_energy, energy, freedom)


@cache
def _noise_spectra(size: int, white: float) -> tuple[Array, Array]:
    """The inverse spectra as (2, pairs, spectra), and their log priors less half their log determinants."""
    k = np.arange(1, size + 1)
    coarse, fine = np.r_[4:36:4, 40, 48, 58, 70], np.r_[2:62:2, 70]
    families: list[tuple[int, float, Array]] = [(1, 1, coarse), (2, 1, fine), (4, 1, np.r_[4:84:5])]
    families += [(2, knee, coarse) for knee in (4, 12, 36)] + [(4, knee, coarse) for knee in (3, 7, 16)]
    families += [(8, knee, coarse) for knee in (2, 3, 4.5, 6.5, 9, 13, 19, 28, 40, 58, 84)]
    families += [(-8, knee, coarse[:6]) for knee in (20, 40, 58)]
    spectra = [np.ones((1, size))] + [
        1 + 10 ** (levels_db[:, None] / 10) / (1 + (k / knee) ** slope) for slope, knee, levels_db in families
    ]
    table = np.vstack(spectra)
    # Drift is common; sway that ends as abruptly as the steepest spectra do is rare.
    odds = np.concatenate(
        [np.full(len(levels), 1 if abs(slope) < 8 else 0.1) for slope, _, levels in families]
    )
    prior = np.r_[white, (1 - white) * odds / odds.sum()]
    inverse = (1 / table).reshape(len(table), -1, 2).transpose(2, 1, 0).copy()
    return inverse, np.log(prior) - 0.5 * np.log(table).sum(axis=1)


def _over_search(log_p: Array, spectrum: Spectrum, cells: int) -> Array:
    """Allow for the search over cells, frequency and direction: the expected number of peaks this high."""
    low, high = search_band(spectrum)
    # In white noise the slowest few cycles are so easily put down to drift that they raise no false alarms.
    length = np.pi * max(high - low - (0 if spectrum.drifts else 6.5), 0.4 * (high - low)) / 12**0.5
    height = np.maximum(-log_p, 1)
    # The Euler characteristic densities of a chi-square field with two degrees of freedom.
    along_one_axis = np.sqrt(height / np.pi)
    along_two = length * (height - 0.5) + np.pi * along_one_axis
    peaks = along_two if spectrum.is_complex else length * along_one_axis + 1
    return np.asarray(log_p + np.log(cells * peaks))


def _log_sum(logs: Array) -> Array:
    top = logs.max(axis=-1)
    terms = np.exp(np.maximum(logs - top[..., None], -50), dtype=np.float32)
    return np.asarray(top + np.log(terms.sum(axis=-1)))
