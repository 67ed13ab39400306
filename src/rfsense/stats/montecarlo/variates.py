"""Normal and Gamma variables several times quicker than NumPy's, as drawing takes most of a simulation.

Each call takes one seed from the caller's generator and expands it with SplitMix64 (Steele, Lea and Flood).
Normals come from Marsaglia and Tsang's ziggurat and Gammas from their squeeze; both are exact in the tails.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rfsense.core.jit import inline, kernel
from rfsense.core.types import Array

_LAYERS = 256
_TAIL_START = 3.6541528853610088


def _ziggurat() -> Array:
    """The falling half-widths of layers of equal area under exp(−x²/2); the first includes the tail."""
    height = math.exp(-(_TAIL_START**2) / 2)
    area = _TAIL_START * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL_START / math.sqrt(2))
    edges = [area / height, _TAIL_START]
    while len(edges) < _LAYERS:
        edges.append(math.sqrt(-2 * math.log(area / edges[-1] + math.exp(-(edges[-1] ** 2) / 2))))
    return np.array([*edges, 0.0])


_EDGES = _ziggurat()
_HEIGHTS = np.exp(-(_EDGES**2) / 2)


def white_noise(rng: np.random.Generator, shape: int | tuple[int, ...]) -> Array:
    """Circular complex Gaussian noise of unit power.

    >>> noise = white_noise(np.random.default_rng(0), (100, 1000))
    >>> round(float(np.mean(abs(noise) ** 2)), 1)
    1.0
    """
    samples = np.empty(shape, complex)
    _fill_normal(_seeds(rng, 1)[0], samples.reshape(-1).view(float), math.sqrt(0.5))
    return samples


def gammas(rng: np.random.Generator, shapes: ArrayLike, trials: int) -> Array:
    """An array `(len(shapes), trials)` of Gamma variables of unit scale. A shape of zero gives zeros."""
    shapes = np.asarray(shapes, float)
    variables = np.zeros((len(shapes), trials))
    for row, shape, seed in zip(variables, shapes, _seeds(rng, len(shapes)), strict=True):
        if shape == 1:
            rng.standard_exponential(out=row)
        elif shape > 1:
            _fill_gamma(seed, row, shape)
        elif shape > 0:  # Gamma(a) is Gamma(a + 1) times a uniform variable to the power 1/a
            _fill_gamma(seed, row, shape + 1)
            row *= np.exp(rng.standard_exponential(trials) / -shape)
    return variables


def _seeds(rng: np.random.Generator, count: int) -> Array:
    return rng.integers(2**64, size=count, dtype=np.uint64)


@inline
def _bits(state: Any) -> tuple[Any, Any]:
    state += np.uint64(0x9E3779B97F4A7C15)
    mixed = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(mixed ^ (mixed >> np.uint64(31))), state


@inline
def _uniform(state: Any) -> tuple[float, Any]:
    """Uniform on (0, 1)."""
    bits, state = _bits(state)
    return ((bits >> 12) + 0.5) * 2.0**-52 + 0.5, state


@inline
def _candidate(state: Any) -> tuple[float, Any, Any]:
    """A point in a random layer; the layer and the point come from different bits."""
    bits, state = _bits(state)
    layer = np.uint64(bits & (_LAYERS - 1))
    return (bits >> 11) * 2.0**-52 * _EDGES[layer], layer, state


@kernel
def _settle(x: float, layer: Any, state: Any) -> tuple[float, Any]:
    """The rare case of a point that is not plainly under the curve."""
    while abs(x) >= _EDGES[layer + np.uint64(1)]:
        u, state = _uniform(state)
        if layer == 0:
            v, state = _uniform(state)
            beyond = -math.log(u) / _TAIL_START
            if beyond * beyond < -2 * math.log(v):
                return math.copysign(_TAIL_START + beyond, x), state
        elif _HEIGHTS[layer] + u * (_HEIGHTS[layer + np.uint64(1)] - _HEIGHTS[layer]) < math.exp(-x * x / 2):
            break
        else:
            x, layer, state = _candidate(state)
    return x, state


@inline
def _normal(state: Any) -> tuple[float, Any]:
    x, layer, state = _candidate(state)
    if abs(x) >= _EDGES[layer + np.uint64(1)]:
        x, state = _settle(x, layer, state)
    return x, state


@kernel
def _fill_normal(state: Any, out: Array, deviation: float) -> None:
    for index in range(out.size):
        x, state = _normal(state)
        out[index] = deviation * x


@kernel
def _fill_gamma(state: Any, out: Array, shape: float) -> None:
    d = shape - 1 / 3
    c = 1 / math.sqrt(9 * d)
    # For c·x > −1/2 the acceptance probability is above 1 − 0.0157·x⁴/d, which spares most logarithms.
    squeeze = 0.0158 / d
    for index in range(out.size):
        while True:
            x, state = _normal(state)
            u, state = _uniform(state)
            v = (1 + c * x) ** 3
            if c * x > -0.5 and u < 1 - squeeze * (x * x) ** 2:
                break
            if v > 0 and math.log(u) < x * x / 2 + d * (1 - v + math.log(v)):
                break
        out[index] = d * v
