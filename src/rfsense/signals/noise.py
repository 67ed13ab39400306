"""Receiver noise. Throughout rfsense, the power of a complex sample is E|x|², both components together."""

import numpy as np
from numpy.typing import DTypeLike

from rfsense.core.types import Array


def complex_noise(
    rng: np.random.Generator,
    shape: int | tuple[int, ...],
    power: float = 1.0,
    dtype: DTypeLike = np.complex128,
) -> Array:
    """White circular Gaussian noise of the given power.

    Args:
        rng: The source of random numbers.
        shape: The shape of the result.
        power: E|x|², both components together; 1 by default.
        dtype: ``complex128``, the default, or ``complex64``.

    Returns:
        Independent samples of shape `shape`.
    """
    samples = np.empty(shape, dtype)
    parts = samples.reshape(-1).view(samples.real.dtype)
    rng.standard_normal(out=parts, dtype=parts.dtype)
    parts *= (power / 2) ** 0.5
    return samples
