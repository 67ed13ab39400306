"""The texture of compound-Gaussian clutter: the random power that multiplies each cell's Gaussian speckle."""

import math

import numpy as np

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.types import Array

CLUTTERS = ("gaussian", "k", "student")


def check_texture(clutter: str, shape: float) -> None:
    """Refuse an unknown kind of clutter, or a shape that gives it no finite mean power."""
    least = 1 if check_choice(clutter, CLUTTERS, "clutter") == "student" else 0
    if clutter != "gaussian" and not least < shape < math.inf:
        raise InputError(f"the shape of {clutter} clutter cannot be {shape:g}; give a number above {least}")


def texture(rng: np.random.Generator, clutter: str, shape: float, size: int | tuple[int, ...]) -> Array:
    """Independent powers of mean 1: Gamma for K clutter, inverse Gamma for Student. Small shapes are spiky.

    >>> round(float(texture(np.random.default_rng(0), "k", 0.5, 100_000).mean()), 1)
    1.0
    """
    check_texture(clutter, shape)
    if clutter == "gaussian":
        return np.ones(size)
    return texture_of_gammas(rng.standard_gamma(shape, size), clutter, shape)


def texture_of_gammas(draws: Array, clutter: str, shape: float) -> Array:
    """The K or Student texture that Gamma variables of this shape stand for."""
    return np.asarray(draws / shape if clutter == "k" else (shape - 1) / draws)
