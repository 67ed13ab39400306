"""A correction of a model's p-values, fitted to data that the model has not seen."""

from dataclasses import dataclass

import numpy as np

from rfsense.core.types import Array

_LEVELS = np.array([0.5, 0.1, 0.01, 0.001])


@dataclass(frozen=True)
class HeldOutTail:
    """Maps a model's log p-values to those that held-out data bore out, but never to smaller ones.

    ``claimed`` and ``observed`` are matching values of −log p, ascending. Beyond the last, which is as far
    as the data reach, the model's own tail continues.
    """

    claimed: Array
    observed: Array

    @classmethod
    def of(cls, held_out: Array) -> "HeldOutTail":
        """Fit to the ``(values,)`` log p-values of held-out data for which the null hypothesis is true."""
        if len(held_out) < 4:
            return cls(np.ones(1), np.ones(1))
        levels = np.unique(np.maximum(_LEVELS, 2 / len(held_out)))[::-1]
        return cls(np.maximum(np.quantile(-held_out, 1 - levels), -np.log(levels)), -np.log(levels))

    def __call__(self, log_p: Array) -> Array:
        """The corrected log p-values, in the shape of ``log_p``."""
        beyond = np.maximum(-log_p - self.claimed[-1], 0)
        return np.asarray(-np.interp(-log_p, np.r_[0, self.claimed], np.r_[0, self.observed]) - beyond)
