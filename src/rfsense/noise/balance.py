"""Several antennas' gains: telling a change in their balance from a signal.

A transmitter correlates the antennas, and gain does not. A block that differs from the noise only in the
antennas' powers is therefore judged after they have been equalised, unless some antennas switched up while
others stayed, as when only those hear the transmitter.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.noise.floor import quantile_floor
from rfsense.noise.gain import GAIN_TOLERANCE, Baseline, follow_gain
from rfsense.stats.covariance import energy, reciprocal
from rfsense.stats.gram import coherence, powers

#: Blocks over which the balance is averaged.
_SPANS = 15, 255
#: How often steady gains may look unbalanced in one block, and over a span.
_ALONE, _LASTING = 1e-6, 0.01
_RAISED = np.log(1e-4)
#: A block with a p-value under this after equalising holds a signal whatever the gains did.
CERTAIN = 1e-15
ONLY_GAIN = (
    "the antennas' powers have moved apart without becoming correlated, and this was taken for receiver gain. "
    "A weak, steady signal at one antenna alone would look the same"
)


def equalise(matrices: Array, covariance: Array) -> Array:
    """Gram matrices ``(..., n, n)``, with each antenna's gain set to give the powers of `covariance`."""
    scale = np.sqrt(powers(covariance) * reciprocal(powers(matrices)))
    return np.asarray(matrices * scale[..., :, None] * scale[..., None, :])


def is_less_coherent(matrices: Array, covariance: Array, snapshots: float) -> Array:
    """Which Gram matrices correlate the antennas less than `covariance` does, in as many `snapshots`."""
    n, squared = len(covariance), np.abs(coherence(covariance)) ** 2
    chance = np.sum((1 - squared) ** 2) / snapshots
    # With next to no coherence in the noise there is none to lose.
    has_some = squared.sum() - n > chance / 4
    return np.asarray(has_some & (energy(coherence(matrices), (-2, -1)) < squared.sum() + chance))


@dataclass(frozen=True)
class Balance:
    """Each block's `power` at each antenna over the noise's, ``(blocks, antennas)``, from `terms` snapshots."""

    power: Array
    terms: int
    baseline: Baseline

    @property
    def common_gain(self) -> float:
        """The floor of the antenna that has risen least."""
        return float(quantile_floor(self.power, self._independent, axis=0).min())

    def gains_moved(self, blocks: Array) -> Array:
        """Of the `blocks`, a mask, those in which the antennas' gains have moved apart."""
        if not blocks.any() or not (blocks := blocks & self._is_unbalanced()).any():
            return blocks
        relative = self.power / max(self.common_gain / GAIN_TOLERANCE * 2**0.5, 1)
        raised = np.array(
            [
                follow_gain(power, self.terms, self.baseline).log_p_values(power) < _RAISED
                for power in relative.T
            ]
        )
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
        count, freedom = len(self.power), self.power.shape[1] - 1
        levels = np.log(np.maximum(self.power, 1e-30))
        # Half a χ² in steady noise; the reference's own error adds the same to every block.
        imbalance = levels.var(axis=1) * (freedom + 1) / special.polygamma(1, self._independent) / 2
        error = self.terms / (self.baseline.snapshots or np.inf) * special.gammainccinv(freedom / 2, 1e-3)
        # One block is enough if it is far off, but must not pass for a lasting change in its neighbours.
        found, index = imbalance > special.gammainccinv(freedom / 2, _ALONE) + error, np.arange(count)
        sums = np.append(0, np.cumsum(np.minimum(imbalance, special.gammainccinv(freedom / 2, 0.05) + error)))
        for span in _SPANS:
            width = min(span, count)
            start = np.clip(index - width // 2, 0, count - width)
            limit = special.gammainccinv(width * freedom / 2, _LASTING) + width * error
            found |= sums[start + width] - sums[start] > limit
        return np.asarray(found)
