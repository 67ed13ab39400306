"""The random powers of targets and of clutter, which the radar scenes share."""

import math

import numpy as np

from rfsense.core.types import Array
from rfsense.signals.texture import texture_of_gammas
from rfsense.stats.laws.fluctuation import snr_shape
from rfsense.stats.montecarlo.variates import gammas


def target_powers(rng: np.random.Generator, signal: str, trials: int) -> Array:
    """A target's power in each trial, over its mean."""
    shape = snr_shape(signal, 1)
    return np.ones(trials) if math.isinf(shape) else np.asarray(gammas(rng, [shape], trials)[0] / shape)


def clutter_powers(rng: np.random.Generator, clutter: str, shape: float, cells: int) -> Array:
    """Each cell's texture, of mean 1."""
    if clutter == "gaussian":
        return np.ones(cells)
    return texture_of_gammas(gammas(rng, [shape], cells)[0], clutter, shape)
