"""Faults of raw samples that would give wrong targets or a wrong rate."""

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array

#: The converter's step is judged on about so many samples, of which so many numbers must not be 0.
_PROBE_NUMBERS, _FEWEST_COUNTS = 2048, 32


def lacks_quadrature(samples: Array) -> bool:
    """Whether complex samples are real ones in disguise: I or Q is empty, or one is a copy of the other."""
    head = samples.flat[:64]
    if head.real.any() and head.imag.any() and not np.array_equal(head.real, head.imag):
        return False
    parts = samples.real, samples.imag
    return bool(samples.any()) and (not all(part.any() for part in parts) or np.array_equal(*parts))


def coarse_step(samples: Array) -> float:
    """The converter's step, if the noise is so far under it that most numbers are 0 and the rest one step; else 0."""
    values = samples.flat[: samples.size : samples.size // _PROBE_NUMBERS | 1]
    sizes = np.abs(np.concatenate([values.real, values.imag]))
    counts = sizes[sizes > 0]
    is_coarse = _FEWEST_COUNTS <= len(counts) < len(sizes) / 3 and np.mean(counts == counts.min()) > 0.8
    return float(counts.min()) if is_coarse else 0.0


def refuse_copies(chirps: Array) -> None:
    """Copies of an antenna in ``(chirps, antennas, samples)`` would be nulled as a jammer is, with every echo."""
    rows = [row.tobytes() for row in chirps[:2].swapaxes(0, 1) if np.any(row != row[0, 0])]
    if len(set(rows)) < len(rows):
        raise InputError(
            "some antennas' samples repeat each other; remove repeated channels, or check `axes` and `shape`"
        )
