"""The textbook detectors, each set up for what is known about the noise."""

from functools import partial

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.noise.gain import in_sample
from rfsense.noise.spatial import whitened_gram
from rfsense.spectrum.sensing import statistics
from rfsense.spectrum.sensing.setting import Setting
from rfsense.stats.detector import Detector
from rfsense.stats.gram import STATISTICS, gram
from rfsense.stats.laws.best_of import BestOf
from rfsense.stats.laws.hotelling import hotelling_trace
from rfsense.stats.registry import law


def energy(setting: Setting) -> Detector:
    """The whitened energy: a Gamma law if the noise is known, Hotelling's if it is estimated."""
    n, m = setting.antennas, setting.length
    if setting.covariance is not None:
        return Detector(
            partial(_whitened_statistic, "energy", setting.covariance, 1.0), law("energy", n=n * m)
        )
    k, covariance = setting.noise.snapshots, setting.noise.covariance
    if setting.reference is None:
        terms = n * in_sample(m, k)
        return Detector(
            partial(_whitened_statistic, "energy", covariance, terms / (n * m)), law("energy", n=terms)
        )
    setting.exact = n == 1
    factor, null = hotelling_trace(n, m, k)
    return Detector(partial(_whitened_statistic, "energy", covariance, factor), null)


def largest_root(setting: Setting) -> Detector:
    """The largest whitened eigenvalue: Khatri's law if the noise is known, Roy's if it is estimated."""
    n, m = setting.antennas, setting.length
    if setting.covariance is not None:
        covariance, scale, null = setting.covariance, 1.0, law("max-eigenvalue", n=n, m=m)
    elif setting.reference is not None:
        k = setting.noise.snapshots
        covariance, scale, null = setting.noise.covariance, 1 / k, law("roy", n=n, m=m, k=k)
    else:
        count = round(in_sample(m, setting.noise.snapshots))
        covariance, scale, null = setting.noise.covariance, count / m, law("max-eigenvalue", n=n, m=count)
    return Detector(partial(_whitened_statistic, "max-eigenvalue", covariance, scale), null)


def _whitened_statistic(name: str, covariance: Array, scale: float, blocks: Array) -> Array:
    return np.asarray(scale * STATISTICS[name](whitened_gram(blocks, covariance)))


def blind(setting: Setting) -> Detector:
    """A test of the block's own covariance, which needs no noise level."""
    name = setting.method
    setting.need_antennas()
    if name != "scaled-max-eigenvalue" and setting.length < setting.antennas:
        raise InputError(f"{name} needs as many snapshots in a block as antennas; give a longer `block`")
    null = law(name, n=setting.antennas, m=setting.length)
    return Detector(lambda blocks: STATISTICS[name](gram(blocks)), null)


def matched_filter(setting: Setting) -> Detector:
    """The whitened energy along a known waveform, at its best start."""
    if setting.template is None:
        raise InputError("matched-filter needs the waveform to look for; give `template`")
    n, m = setting.antennas, setting.length
    if setting.covariance is None and m <= n:
        raise InputError(
            "matched-filter needs more snapshots in a block than antennas; give a longer `block`"
        )
    single = law("nmf", n=m, p=n) if setting.covariance is None else law("matched-subspace", p=n)
    statistic = partial(statistics.matched_filter, template=setting.template, covariance=setting.covariance)
    return Detector(statistic, BestOf(single, len(statistics.template_starts(m, len(setting.template)))))


def cyclic_prefix(setting: Setting) -> Detector:
    """The coherence of OFDM prefixes with the samples that they repeat, at the best timing."""
    if setting.ofdm is None:
        raise InputError(
            "cyclic-prefix needs the symbol's and the prefix's samples; give such as `ofdm=(64, 16)`"
        )
    useful, prefix = setting.ofdm
    symbols, timings = statistics.prefix_layout(setting.length, useful, prefix)
    pairs = setting.antennas * symbols * prefix
    statistic = partial(statistics.cyclic_prefix, useful=useful, prefix=prefix)
    return Detector(statistic, BestOf(law("nmf", n=pairs), len(timings)))
