"""Decibels, and the speed of light."""

from typing import Any

import numpy as np

#: Metres a second.
LIGHT_SPEED = 299_792_458.0


def to_db(power: Any) -> Any:
    """A power ratio in decibels; zero gives minus infinity."""
    with np.errstate(divide="ignore"):
        return 10 * np.log10(power)


def from_db(decibels: Any) -> Any:
    """The power ratio that `decibels` stands for."""
    return 10 ** (np.asarray(decibels, dtype=float) / 10)
