"""Decibels, and numbers as people read them."""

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


def readable(value: Any) -> str:
    """A table cell: text as it is, numbers to four significant digits or whole, None as a dash."""
    if value is None or value != value:
        return "–"
    if isinstance(value, (bool, np.bool_)):
        return "yes" if value else "no"
    if isinstance(value, (int, np.integer)):
        return f"{value:,}"
    if isinstance(value, (float, np.floating)):
        return f"{value:,.0f}" if 1e4 <= abs(float(value)) < 1e12 else f"{value:.4g}"
    return str(value)
