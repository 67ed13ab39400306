"""Several antennas' gains: telling a change in their balance from a signal.

A transmitter correlates the antennas, and gain does not. A block that differs from the noise only in the
antennas' powers is therefore judged after they have been equalised, unless some antennas switched up while
others stayed, as when only those hear the transmitter.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.noise.floor import quantile_floor
from rfsense.noise.gain import GAIN_TOLERANCE, Baseline, follow_gain
from rfsense.stats.covariance import reciprocal
from rfsense.stats.gram import powers

#: The numbers of blocks over which the balance is averaged.
_SPANS = 15, 255
#: How often steady gains may look unbalanced in one block, and over a span.
_ALONE, _LASTING = 1e-6, 0.01
#: An antenna's power has switched up if its p-value is under this.
_RAISED = 1e-4
#: A block with a p-value under this after equalising holds a signal whatever the gains did.
CERTAIN = 1e-15


def about_imbalance(cleared: Array, pfa: float) -> Iterator[str]:
    """A warning if equalising `cleared` more blocks, a mask, than twice the false alarms that are due."""
    if np.count_nonzero(cleared) > 2 * pfa * len(cleared):
        yield (
            "the antennas' powers have moved apart without becoming correlated, and this was taken for "
            "receiver gain. A weak, steady signal at one antenna alone would look the same"
        )


def equalise(matrices: Array, covariance: Array) -> Array:
    """Gram matrices ``(..., n, n)``, with each antenna's gain set to give the powers of `covariance`."""
    scale = np.sqrt(powers(covariance) * reciprocal(powers(matrices)))
    return np.asarray(matrices * scale[..., :, None] * scale[..., None, :])


def is_less_coherent(matrices: Array, covariance: Array, snapshots: float) -> Array:
    """Which Gram matrices correlate the antennas less than `covariance` does, in as many `snapshots`."""
    n, squared = len(covariance), _squared_coherence(covariance)
    chance = np.sum((1 - squared) ** 2) / snapshots
    if squared.sum() - n <= chance / 4:  # with next to no coherence in the noise there is none to lose
        return np.zeros(matrices.shape[:-2], bool)
    return np.asarray(_squared_coherence(matrices).sum(axis=(-2, -1)) < squared.sum() + chance)


def _squared_coherence(matrices: Array) -> Array:
    """The magnitude-squared coherence of each pair of antennas. A silent antenna is coherent with none."""
    roots = np.sqrt(powers(matrices))
    scale = roots[..., :, None] * roots[..., None, :]
    silent = np.zeros(matrices.shape) + np.eye(matrices.shape[-1])
    return np.asarray(np.divide(np.abs(matrices), scale, out=silent, where=scale > 0) ** 2)


@dataclass(frozen=True)
class Balance:
    """Each block's `power` at each antenna over the noise's, ``(blocks, antennas)``, from `terms` snapshots."""

    power: Array
    terms: int
    baseline: Baseline

    @cached_property
    def common_gain(self) -> float:
        """The floor of the antenna that has risen least."""
        return float(quantile_floor(self.power, self._independent, axis=0).min())

    def gains_moved(self, blocks: Array) -> Array:
        """Of the `blocks`, a mask, those in which the antennas' gains have moved apart."""
        if blocks.any():
            blocks = blocks & self._is_unbalanced()
        if not blocks.any():
            return blocks
        # A large common gain is brought to within the tolerance, so that it does not count as a signal.
        relative = self.power / max(self.common_gain / GAIN_TOLERANCE * 2**0.5, 1)
        log_p = [follow_gain(power, self.terms, self.baseline).log_p_values(power) for power in relative.T]
        raised = np.array(log_p) < np.log(_RAISED)
        return np.asarray(blocks & (raised.all(axis=0) | ~raised.any(axis=0)))

    def has_fallen(self, blocks: Array) -> Array:
        """Of the `blocks`, a mask, those that are far quieter than usual at some antenna."""
        if not blocks.any():
            return blocks
        median = np.median(self.power[self.power.all(axis=1)], axis=0)
        level = np.minimum(median, GAIN_TOLERANCE * max(self.common_gain, 1))  # most may hold a signal
        least = special.gammaincinv(self._independent, 1e-3) / self._independent
        return np.asarray(blocks & (self.power < least * level).any(axis=1))

    @property
    def _independent(self) -> float:
        return max(self.terms / self.baseline.widening, 1)

    def _is_unbalanced(self) -> Array:
        """Which blocks' powers differ between the antennas, by themselves or with their neighbours."""
        count, antennas = self.power.shape
        levels = np.log(np.maximum(self.power, 1e-30))
        # In steady noise the imbalance is Gamma(shape). The reference's own error adds the same to every block.
        imbalance = levels.var(axis=1) * antennas / special.polygamma(1, self._independent) / 2
        shape = (antennas - 1) / 2
        error = self.terms / (self.baseline.snapshots or np.inf) * special.gammainccinv(shape, 1e-3)
        found = imbalance > special.gammainccinv(shape, _ALONE) + error
        # One block that is far off must not pass for a lasting change in its neighbours.
        capped = np.minimum(imbalance, special.gammainccinv(shape, 0.05) + error)
        sums = np.append(0, np.cumsum(capped))
        for span in _SPANS:
            width = min(span, count)
            start = np.clip(np.arange(count) - width // 2, 0, count - width)
            limit = special.gammainccinv(width * shape, _LASTING) + width * error
            found |= sums[start + width] - sums[start] > limit
        return np.asarray(found)
