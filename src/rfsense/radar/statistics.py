"""The subspace detectors' statistics, each written once as a function of two whitened energies.

``total`` (q) is what is left of a test vector after whitening and projecting out the interference, and
``signal`` (d) is its part in the signal subspace. For Kelly, AMF and Rao the whitening is by the *sum* of the
K training outer products, as in their laws: divide energies from a covariance estimate by K. A test vector
that is all zero scores as no evidence, never as NaN.
"""

import math

from array_api_compat import array_namespace

from rfsense.core.types import AnyArray
from rfsense.stats.covariance import reciprocal


def kelly(signal: AnyArray, total: AnyArray) -> AnyArray:
    """Kelly's GLRT, d / (1 + q)."""
    return signal / (1 + total)


def amf(signal: AnyArray, total: AnyArray) -> AnyArray:
    """The adaptive matched filter, d; with a known covariance, the matched subspace filter."""
    return signal


def ace(signal: AnyArray, total: AnyArray) -> AnyArray:
    """The adaptive coherence estimator, d / q; with a known covariance, the normalised matched filter."""
    share = signal * reciprocal(total)
    return array_namespace(share).where(share > 1, 1.0, share)


def rao(signal: AnyArray, total: AnyArray) -> AnyArray:
    """Rao's test, d / ((1 + q)(1 + q − d))."""
    return kelly(signal, total) / (1 + array_namespace(signal).abs(total - signal))


def signal_to_rest(signal: AnyArray, total: AnyArray) -> AnyArray:
    """d / (q − d). With the neighbours' energy added to q it is the power-pooling test."""
    xp = array_namespace(signal)
    return xp.where((signal >= total) & (signal > 0), math.inf, signal * reciprocal(total - signal))


def residual_ratio(signal: AnyArray, total: AnyArray) -> AnyArray:
    """q / (q − d) = 1 / (1 − ACE): Rekavandi's eq. 5, which that paper calls AMF."""
    return 1 + signal_to_rest(signal, total)
