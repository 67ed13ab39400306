"""Each method as a detector, set up for what is known about the noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import special

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.core.units import from_db, to_db
from rfsense.noise.colour import learn_colour
from rfsense.noise.floor import fit_floor
from rfsense.noise.gain import Drift, follow_drift
from rfsense.noise.model import Noise, learn_noise, refine_noise, weakest_level, whitened_gram
from rfsense.spectrum.sensing import statistics
from rfsense.stats.detector import Detector
from rfsense.stats.gram import STATISTICS, eigenvalues, gram
from rfsense.stats.laws.base import Law
from rfsense.stats.laws.best_of import BestOf
from rfsense.stats.laws.hotelling import hotelling_trace
from rfsense.stats.registry import law

#: A steady rise of up to this much over the reference is taken for receiver gain.
GAIN_TOLERANCE_DB = 4.5
FEWEST_BLOCKS = 4
_PREDICTABLE = 0.9


@dataclass
class Setting:
    """What a method may use, and what it has to tell.

    `sample` is blocks of the recording under test, and `reference` pieces of the noise recording.
    """

    sample: Array
    reference: Array | None = None
    covariance: Array | None = None
    template: Array | None = None
    ofdm: tuple[int, int] | None = None
    prewhiten: bool = False
    #: Set once the noise has been learnt, from the reference or else from the sample.
    learnt: Noise | None = None
    #: The recording's power gain over the reference's, for the methods that follow it.
    gain: float = 1.0
    exact: bool = True
    #: Whether that gain is high enough to be a signal that the method cannot tell from gain.
    louder: bool = False
    #: Whether the statistic is a power over the recording's own floor, and how far that was seen to drift.
    own_floor: bool = False
    drift_db: float = 0.0
    reference_drifts: bool = False

    @property
    def antennas(self) -> int:
        return int(self.sample.shape[1])

    @property
    def length(self) -> int:
        return int(self.sample.shape[2])

    def on_reference(self, detector: Detector) -> Detector:
        """The detector for blocks of the reference, which it brings to the recording's gain."""
        return Detector(lambda blocks: detector.statistic(blocks * math.sqrt(self.gain)), detector.law)

    @cached_property
    def noise(self) -> Noise:
        blocks = self.sample if self.reference is None else self.reference
        if self.reference is None and len(blocks) < FEWEST_BLOCKS:
            raise InputError(
                f"{len(blocks)} blocks are too few to learn the noise from; give a noise recording with "
                f"--noise, or a --block short enough to make {FEWEST_BLOCKS}"
            )
        self._check_enough(len(blocks) * blocks.shape[-1])
        self.learnt = learn_noise(blocks, in_time=self.prewhiten)
        self._check_enough(self.learnt.snapshots)
        if self.prewhiten:
            self.learnt = refine_noise(blocks, self.learnt, noise_only=self.reference is not None)
        self.exact = self.exact and self.reference is not None
        return self.learnt

    def _check_enough(self, snapshots: int) -> None:
        if snapshots < (fewest := 4 * self.antennas):
            raise InputError(
                f"the noise is too short: {snapshots} quiet snapshots for {self.antennas} "
                f"antennas; give at least {fewest}, and better {20 * max(self.length, fewest):,}"
            )


def _in_sample(length: float, learnt_from: float) -> float:
    """The length that a block seems to have against an estimate that it is itself part of."""
    return length * learnt_from / max(learnt_from - length, learnt_from / 2)


def _whitened_eigenvalue(setting: Setting) -> Detector:
    _need_antennas(setting)
    setting.prewhiten, setting.exact = True, False
    noise, n = setting.noise, setting.antennas
    least_top, least_total = _quiet_limits(setting)

    def statistic(blocks: Array) -> Array:
        values = eigenvalues(noise.whitened_gram(blocks))
        top, total = values[:, -1], values.sum(axis=1)
        return np.where((top < least_top) & (total < least_total), np.nan, top / total)

    m, k = setting.length / noise.widening, noise.snapshots / noise.widening
    least = min(n, setting.length)
    if setting.reference is None:
        return Detector(statistic, law("scaled-max-eigenvalue", n=n, m=max(round(_in_sample(m, k)), least)))
    return Detector(
        statistic, law("whitened-eigenvalue", n=n, m=max(round(m), least), k=max(round(k), 4 * n))
    )


def _quiet_limits(setting: Setting) -> tuple[float, float]:
    """The largest eigenvalue and the trace under which a block has lost power, which no signal causes."""
    noise = setting.noise
    values = eigenvalues(noise.whitened_gram(setting.sample))
    if setting.reference is None:
        terms = setting.antennas * setting.length / noise.widening
        lowest = special.gammaincinv(terms, 1e-4) * noise.widening
        return float(np.median(values[noise.kept, -1])), float(lowest)
    # With a reference most blocks may hold a signal, so only their weakest direction shows the gain.
    ours = weakest_level(values)
    if ours and setting.reference.shape[-1] == setting.length >= setting.antennas:
        setting.gain = ours / weakest_level(eigenvalues(noise.whitened_gram(setting.reference[noise.kept])))
    elif ours:
        setting.gain = ours / setting.length
    setting.louder = setting.gain > from_db(GAIN_TOLERANCE_DB)
    return min(ours, float(from_db(GAIN_TOLERANCE_DB)) * setting.length), math.inf


def _whitened_energy(setting: Setting) -> Detector:
    """One antenna's power against the recording's own floor, unless the reference shows that is a signal."""
    if setting.antennas > 1:
        raise InputError("whitened-energy is for one antenna; use whitened-eigenvalue or energy")
    setting.prewhiten, setting.exact = True, False
    if setting.reference is not None:  # the reference's own drift is not scatter from block to block
        drift = _drift(_mean_power(setting.noise, setting.reference), setting.reference.shape[-1])
        if drift:
            setting.learnt = setting.noise = replace(setting.noise, widening=drift.widening)
            setting.reference_drifts = True
    noise = setting.noise
    m, k = max(setting.length / noise.widening, 1), max(noise.snapshots / noise.widening, 1)
    floor_from = k if setting.reference is None else _follow_gain(setting, setting.reference)
    if floor_from is None:
        null = law("estimated-energy", n=m, k=k)
    else:
        m, setting.own_floor = _in_sample(m, floor_from), True
        null = law("energy", n=m)
    return Detector(lambda blocks: m / setting.gain * _mean_power(noise, blocks), null)


def without_drift(values: Array, null: Law, setting: Setting) -> tuple[Array, Law]:
    """The values of `whitened-energy` and their law, against a running floor if the gain has drifted."""
    drift = _drift(values, setting.length)
    if drift is None:
        return values, null
    setting.learnt = replace(setting.noise, widening=drift.widening)
    setting.drift_db = float(to_db(drift.floor.max() / drift.floor.min()))
    m = max(setting.length / drift.widening, 1)
    return m * values / drift.floor, law("estimated-energy", n=m, k=m * drift.neighbours)


def _drift(power: Array, length: int) -> Drift | None:
    return follow_drift(power, length, float(from_db(GAIN_TOLERANCE_DB)))


def _mean_power(noise: Noise, blocks: Array) -> Array:
    return np.asarray(noise.whitened_gram(blocks)[:, 0, 0].real / blocks.shape[-1])


def _follow_gain(setting: Setting, reference: Array) -> float | None:
    """Set the gain from the recording's floor, and return the snapshots behind it; None if it is too high."""
    noise = setting.noise
    floor = fit_floor(_mean_power(noise, setting.sample), setting.length, noise.widening)
    # Gain does not change the spectrum's shape, so power that has become predictable is a signal's.
    ours, theirs = (
        float(learn_colour(noise.colour.whiten(quiet)).unpredictable[0])
        for quiet in (setting.sample[floor.kept], reference[noise.kept])
    )
    gain = floor.level * (ours / theirs if ours < _PREDICTABLE * theirs and theirs > _PREDICTABLE else 1)
    if gain > from_db(GAIN_TOLERANCE_DB):
        return None
    setting.gain, snapshots = gain, int(floor.kept.sum()) * setting.length
    if math.log(gain) > 0.05 + 3 * math.sqrt(noise.widening * (1 / snapshots + 1 / noise.snapshots)):
        setting.louder = True
    return snapshots / noise.widening


def _energy(setting: Setting) -> Detector:
    n, m = setting.antennas, setting.length
    if setting.covariance is not None:
        return Detector(partial(_known, "energy", setting.covariance, 1.0), law("energy", n=n * m))
    k, covariance = setting.noise.snapshots, setting.noise.covariance
    if setting.reference is None:
        terms = n * _in_sample(m, k)
        return Detector(partial(_known, "energy", covariance, terms / (n * m)), law("energy", n=terms))
    setting.exact = n == 1
    factor, null = hotelling_trace(n, m, k)
    return Detector(partial(_known, "energy", covariance, factor), null)


def _largest_root(setting: Setting) -> Detector:
    """The largest whitened eigenvalue: Khatri's law if the noise is known, Roy's if it is estimated."""
    n, m = setting.antennas, setting.length
    if setting.covariance is not None:
        covariance, scale, null = setting.covariance, 1.0, law("max-eigenvalue", n=n, m=m)
    elif setting.reference is not None:
        k = setting.noise.snapshots
        covariance, scale, null = setting.noise.covariance, 1 / k, law("roy", n=n, m=m, k=k)
    else:
        seeming = round(_in_sample(m, setting.noise.snapshots))
        covariance, scale, null = setting.noise.covariance, seeming / m, law("max-eigenvalue", n=n, m=seeming)
    return Detector(partial(_known, "max-eigenvalue", covariance, scale), null)


def _known(name: str, covariance: Array, scale: float, blocks: Array) -> Array:
    return np.asarray(scale * STATISTICS[name](whitened_gram(blocks, covariance)))


def _blind(name: str, setting: Setting) -> Detector:
    _need_antennas(setting)
    if name != "scaled-max-eigenvalue" and setting.length < setting.antennas:
        raise InputError(f"{name} needs as many snapshots in a block as antennas; give a longer --block")
    null = law(name, n=setting.antennas, m=setting.length)
    return Detector(lambda blocks: STATISTICS[name](gram(blocks)), null)


def _need_antennas(setting: Setting) -> None:
    if setting.antennas < 2:
        raise InputError("this method compares antennas, and there is only one; leave out --method")
    if setting.length < 2:
        raise InputError("this method needs at least 2 snapshots in a block; give a longer --block")


def _matched_filter(setting: Setting) -> Detector:
    if setting.template is None:
        raise InputError("matched-filter needs the waveform to look for; give --template FILE")
    n, m = setting.antennas, setting.length
    if setting.covariance is None and m <= n:
        raise InputError(
            "matched-filter needs more snapshots in a block than antennas; give a longer --block"
        )
    single = law("nmf", n=m, p=n) if setting.covariance is None else law("matched-subspace", p=n)
    statistic = partial(statistics.matched_filter, template=setting.template, covariance=setting.covariance)
    return Detector(statistic, BestOf(single, len(statistics.template_starts(m, len(setting.template)))))


def _cyclic_prefix(setting: Setting) -> Detector:
    if setting.ofdm is None:
        raise InputError(
            "cyclic-prefix needs the symbol's and the prefix's samples; give such as --ofdm 64:16"
        )
    useful, prefix = setting.ofdm
    symbols, timings = statistics.prefix_layout(setting.length, useful, prefix)
    pairs = setting.antennas * symbols * prefix
    statistic = partial(statistics.cyclic_prefix, useful=useful, prefix=prefix)
    return Detector(statistic, BestOf(law("nmf", n=pairs), len(timings)))


_BLIND = ("scaled-max-eigenvalue", "eigenvalue-ratio", "sphericity", "hadamard")
METHODS: dict[str, Callable[[Setting], Detector]] = {
    "whitened-eigenvalue": _whitened_eigenvalue,
    "whitened-energy": _whitened_energy,
    "energy": _energy,
    "max-eigenvalue": _largest_root,
    "roy": _largest_root,
    **{name: partial(_blind, name) for name in _BLIND},
    "matched-filter": _matched_filter,
    "cyclic-prefix": _cyclic_prefix,
}
_TAKE_KNOWN_NOISE = ("energy", "max-eigenvalue", "roy", "matched-filter")


def choose_method(method: str | None, setting: Setting) -> str:
    """The method asked for, if it uses all that was given; or else the best one for that."""
    several = setting.antennas > 1
    if method is None:
        if setting.template is not None or setting.ofdm is not None:
            method = "cyclic-prefix" if setting.template is None else "matched-filter"
        elif setting.covariance is not None:
            method = "max-eigenvalue" if several else "energy"
        else:
            method = "whitened-eigenvalue" if several else "whitened-energy"
    for option, given, users in (
        ("--noise-power", setting.covariance, _TAKE_KNOWN_NOISE),
        ("--template", setting.template, ("matched-filter",)),
        ("--ofdm", setting.ofdm, ("cyclic-prefix",)),
    ):
        if given is not None and method not in users:
            raise InputError(f"{method} has no use for {option}; leave it out, or use {' or '.join(users)}")
    return method
