"""The SNRs at which measured curves of Pd reach a goal, and where to measure next to place them better."""

import math

import numpy as np
from scipy import special

from rfsense.core.types import Array

#: A required SNR is interpolated between measured points no further apart than this.
_FINE_DB = 0.5


def find_crossings(snr_db: Array, curves: Array, goal: float, trials: int) -> Array:
    """Where each of the curves ``(SNRs, ...)``, measured in `trials` trials, first reaches `goal`; or NaN."""
    return np.apply_along_axis(_crossing, 0, curves, snr_db, goal, trials)


def _crossing(pd: Array, snr_db: Array, goal: float, trials: int) -> float:
    """On the probit scale such curves are nearly straight."""
    after = int(np.argmax(pd >= goal))
    if after == 0:
        return math.nan
    pair = slice(after - 1, after + 1)
    probits = special.ndtri(np.clip(pd[pair], 0.25 / trials, 1 - 0.25 / trials))
    return float(np.interp(special.ndtri(goal), probits, snr_db[pair]))


def points_to_add(crossings: Array, snr_db: Array) -> list[float]:
    """The SNRs still to measure so that each crossing has close points on both sides."""
    crossings = crossings[np.isfinite(crossings)]
    after = np.clip(np.searchsorted(snr_db, crossings), 1, len(snr_db) - 1)
    loose = crossings[snr_db[after] - snr_db[after - 1] > _FINE_DB + 1e-9]
    below = np.floor(loose / _FINE_DB)
    points = np.concatenate([below, below + 1]) * _FINE_DB
    return sorted({float(x) for x in points if snr_db[0] < x < snr_db[-1]} - set(snr_db))
