"""The tail of a statistic that is the best of many, fitted to few values of which some may be targets."""

import numpy as np

from rfsense.core.types import Array
from rfsense.stats.calibration.spiky import fit_spiky_tail, has_spikes

#: Values this many robust standard deviations over the median are left out of the fit.
_OUTLYING = 6.0
_DEVIATIONS_PER_MAD = 1.4826  # of a Gaussian


def gumbel_evidence(values: Array, null: Array) -> Array:
    """−ln p of `values`, under a Gumbel law with the moments of the `null` values.

    The spread is raised by its standard error, and the tail is bent if the `null` values show a heavier one.
    """
    median = np.median(null)
    usual = null[null <= median + _OUTLYING * _DEVIATIONS_PER_MAD * np.median(np.abs(null - median))]
    scale = max(float(usual.std()), 1e-30) * np.sqrt(6) / np.pi * (1 + 1 / np.sqrt(len(usual)))

    def evidence(each: Array) -> Array:
        reduced = np.maximum((each - usual.mean()) / scale + np.euler_gamma, -3)
        exact = -np.log(-np.expm1(-np.exp(-np.minimum(reduced, 20))))
        return np.atleast_2d(np.where(reduced > 20, reduced, exact))

    found, empty = evidence(values), evidence(null)
    if has_spikes(empty):
        found = np.minimum(fit_spiky_tail(empty).correct(found), found)
    return np.asarray(found[0])
