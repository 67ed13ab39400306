"""The default for several antennas: the share of the whitened power that lies in its strongest direction."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfsense.core.types import Array
from rfsense.core.units import to_db
from rfsense.noise.balance import CERTAIN, Balance, about_imbalance, equalise, is_less_coherent
from rfsense.noise.gain import GAIN_TOLERANCE, Baseline, in_sample
from rfsense.noise.model import Noise
from rfsense.spectrum.sensing.setting import GainFollowing, Judgement, Setting
from rfsense.stats.detector import Detector
from rfsense.stats.gram import congruence, eigenvalues, powers
from rfsense.stats.laws.base import Law
from rfsense.stats.registry import law

#: Blocks with a p-value under this, or under `pfa`, are tried with the antennas' gains equalised too.
_SUSPECT = 0.05
# The columns of a block's measurements. The rest are each antenna's power over the noise's.
_PLAIN, _EQUALISED, _LESS_COHERENT, _POWERS = range(4)


def whitened_eigenvalue(setting: Setting) -> Detector:
    """The largest eigenvalue over the trace, after whitening in time and across antennas."""
    setting.need_antennas()
    noise, baseline = setting.learn_receiver()
    n, rank = setting.antennas, min(setting.antennas, setting.length)
    m, k = setting.length / baseline.widening, noise.snapshots / baseline.widening
    if setting.reference is None:
        null = law("scaled-max-eigenvalue", n=n, m=max(round(in_sample(m, k)), rank))
    else:
        null = law("whitened-eigenvalue", n=n, m=max(round(m), rank), k=max(round(k), 4 * n))
    test = _EigenvalueTest(noise, baseline, setting.length, null, setting.pfa)
    return GainFollowing(
        lambda blocks: test.measure(noise.gram(blocks)),
        null,
        test.judge,
        lambda: test.measure(noise.matrices),
    )


@dataclass(frozen=True)
class _EigenvalueTest:
    """The test of blocks of `length` snapshots, whose statistic follows `null` in this noise."""

    noise: Noise
    baseline: Baseline
    length: int
    null: Law
    pfa: float

    @cached_property
    def _suspect(self) -> float:
        return self.null.threshold(max(self.pfa, _SUSPECT))

    def measure(self, matrices: Array) -> Array:
        """A row of measurements for each block, from its Gram matrix after filtering in time."""
        covariance, independent = self.noise.covariance, self.length / self.baseline.widening
        measured = np.zeros((len(matrices), _POWERS + len(covariance)))
        measured[:, _PLAIN] = measured[:, _EQUALISED] = self._share(matrices, len(matrices))
        measured[:, _POWERS:] = powers(matrices) / (powers(covariance) * self.length)
        is_suspect = measured[:, _PLAIN] > self._suspect
        if is_suspect.any():
            suspects = matrices[is_suspect]
            measured[is_suspect, _EQUALISED] = self._share(equalise(suspects, covariance), len(matrices))
            measured[is_suspect, _LESS_COHERENT] = is_less_coherent(suspects, covariance, independent)
        return measured

    def judge(self, measured: Array) -> Judgement:
        """Each block's statistic: the equalised one where only the antennas' gains have moved."""
        plain, equalised = measured[:, _PLAIN], measured[:, _EQUALISED]
        threshold, certain = self.null.threshold(self.pfa), self.null.threshold(min(self.pfa, CERTAIN))
        balance = Balance(np.nan_to_num(measured[:, _POWERS:]), self.length, self.baseline)
        moved = balance.gains_moved((plain > self._suspect) & (equalised < np.minimum(plain, certain)))
        values = np.where(moved, equalised, plain)
        # Less power and less coherence mean that a source of the noise has stopped, so the model does not hold.
        values[balance.has_fallen((values > threshold) & (measured[:, _LESS_COHERENT] > 0))] = np.nan
        cleared = moved & (plain > threshold) & (equalised <= threshold)
        doubts = list(about_imbalance(cleared, self.pfa))
        if np.mean(values > threshold) <= 0.5:  # else the floor may be a signal's
            doubts += self._about_rise(balance)
        return Judgement(values, tuple(doubts))

    def _share(self, matrices: Array, part_of: int) -> Array:
        white = congruence(self.noise.whitener, matrices)
        return np.asarray(eigenvalues(white, part_of)[:, -1] / powers(white).sum(axis=1))

    def _about_rise(self, balance: Balance) -> Iterator[str]:
        if self.baseline.snapshots and balance.common_gain > GAIN_TOLERANCE:
            yield (
                f"the recording's floor is {to_db(balance.common_gain):.1f} dB above the noise reference, and "
                "this was taken for receiver gain. Signals that never stop and come from every direction "
                "would look the same; if the gain is fixed, use `method='energy'`"
            )
